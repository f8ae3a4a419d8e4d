// The data of data.py, and the state that the charts, the table and the details share.

const $ = (selector) => document.querySelector(selector);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/** An element. Strings become text nodes: nothing on this page is ever parsed as markup. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

const data = JSON.parse($("#data").textContent);
const { rows, devices } = data;

const verdicts = data.verdicts.map(([severity, maxAbs, pcc, rowError, limits, failure, remark]) => ({
  severity: severity ?? Infinity, // The error as a multiple of its limit.
  maxAbs: maxAbs ?? Infinity,
  nonfinite: maxAbs === null,
  limits: data.limits[limits],
  ...{ pcc, rowError, failure, remark },
}));
const lookUp = (numbers) => numbers.map((number) => verdicts[number]);

/** Whether verdict `a` is worse than `b`. Either may be missing. */
function worse(a, b) {
  if (!a || !b) return Boolean(a);
  if (Boolean(a.failure) !== Boolean(b.failure)) return Boolean(a.failure);
  return a.severity === b.severity ? a.maxAbs > b.maxAbs : a.severity > b.severity;
}

/** The position of the worst verdict; the first, among equals. */
const worstAt = (list) => list.reduce((at, each, next) => (worse(each, list[at]) ? next : at), 0);

// A slot is a position in `devices`. A row has a verdict in each, unless it was not compared there.
for (const check of data.checks) check.verdicts = lookUp(check.verdicts);
rows.forEach((row, step) => {
  row.step = step;
  row.own = lookUp(row.own);
  row.accumulated = lookUp(row.accumulated);
  row.isCause = data.focus?.isCause && data.focus.step === step;
  row.label = row.result ? `${row.name}, result ${row.result}` : row.name;
  // An op's own fault says more than the error that it inherited.
  const ownTells = row.own.some((verdict) => verdict?.failure) || !row.accumulated.some(Boolean);
  row.worstSlot = worstAt(ownTells ? row.own : row.accumulated);
});
const hasOwn = rows.some((row) => row.own.some(Boolean));
const kinds = hasOwn ? ["own", "accumulated"] : ["accumulated"];

const state = {
  step: null, // The selected row,
  slot: 0, // and the selected device.
  onlySlot: null, // The device that the plot and the table show, or null for each row's worst.
  listed: rows, // The rows that pass the filter, in the table's order.
  matches: new Set(rows),
  zoom: [0, rows.length],
};
const listeners = [];

function update(change) {
  Object.assign(state, change);
  for (const listener of listeners) listener(change);
}

/** The one device that all of a row's figures come from. */
const slotOf = (row) => state.onlySlot ?? row.worstSlot;
const isPastLimit = (row, slot = slotOf(row)) => kinds.some((kind) => row[kind][slot]?.failure);
const select = (row, slot = slotOf(row)) => update({ step: row.step, slot });

/** Text in which no flag is broken over two lines. */
const prose = (text) =>
  text.split(/(--[a-z-]+)/).map((part, at) => (at % 2 ? element("span", "flag", part) : part));

const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const opText = (row) => `#${row.step} ${row.label} (program ${row.program}, op ${row.index})`;
const address = (row, slot) => `#step=${row.step}&device=${devices[slot]}`;
const link = (row, slot, text) => Object.assign(element("a", "", text), { href: address(row, slot) });

function figure(value) {
  if (value === Infinity) return "∞";
  const plain = value === 0 || (value >= 0.01 && value < 1e4);
  return plain ? String(value) : value.toExponential(1).replace("e+", "e");
}

function severityText(verdict) {
  if (!verdict) return "–";
  if (verdict.nonfinite) return "NaN/Inf";
  return verdict.maxAbs || verdict.failure ? `${figure(verdict.severity)}×` : "exact";
}

const tone = (verdict) => (verdict?.nonfinite ? "nonfinite" : verdict?.failure ? "bad" : "");

const FIGURES = {
  "Error ÷ limit": severityText,
  PCC: (verdict) => verdict.pcc.toFixed(6),
  "Max abs": (verdict) => figure(verdict.maxAbs),
};

/** Device numbers in runs, as "0–3, 6". */
function runs(numbers) {
  const starts = numbers.filter((n) => !numbers.includes(n - 1));
  const ends = numbers.filter((n) => !numbers.includes(n + 1));
  return starts.map((start, at) => (start === ends[at] ? start : `${start}–${ends[at]}`)).join(", ");
}
