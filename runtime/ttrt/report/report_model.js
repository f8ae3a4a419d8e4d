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

const verdicts = data.verdicts.map(([severity, maxAbs, pcc, limits, passed, finding]) => ({
  severity: severity ?? Infinity, // The error as a multiple of its limit.
  maxAbs: maxAbs ?? Infinity,
  nonfinite: maxAbs === null,
  limits: data.limits[limits],
  failure: !passed,
  ...{ pcc, finding },
}));
const lookUp = (numbers) => numbers.map((number) => verdicts[number]);

/** Orders verdicts from the missing and the best to the worst: any failure is above any pass. */
function rank(verdict) {
  if (!verdict) return -1;
  return 2 * verdict.failure + Math.atan(Math.log1p(verdict.severity));
}

/** The position of the worst verdict; the first, among equals. */
const worstAt = (list) => list.reduce((at, each, next) => (rank(each) > rank(list[at]) ? next : at), 0);

// A slot is a position in `devices`. A row has a verdict in each, unless it was not compared there.
for (const check of data.checks) check.verdicts = lookUp(check.verdicts);
rows.forEach((row, step) => {
  row.step = step;
  row.own = lookUp(row.own);
  row.accumulated = lookUp(row.accumulated);
  row.isCause = data.focus?.isCause && data.focus.step === step;
  row.label = row.result ? `${row.name}, result ${row.result}` : row.name;
  // An op's own fault says more than the error that it inherited.
  const ownTells = row.own.some((verdict) => verdict?.failure);
  row.worstSlot = (ownTells ? row.worst.own : row.worst.accumulated) ?? row.worst.own ?? 0;
});
const hasOwn = rows.some((row) => row.own.some(Boolean));
const kinds = hasOwn ? ["own", "accumulated"] : ["accumulated"];

const state = {
  step: null, // The selected row,
  slot: 0, // and the selected device.
  onlySlot: null, // The device that the plot and the table show, or null for each row's worst.
  sortedKind: null, // The kind of error that the table is sorted by, which then chooses that worst.
  moment: null, // The op whose tensors are listed, as report_memory.js numbers them.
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
function slotOf(row) {
  const [sorted, at] = [row[state.sortedKind] ?? [], row.worst[state.sortedKind]];
  return state.onlySlot ?? (rank(sorted[at]) > rank(sorted[row.worstSlot]) ? at : row.worstSlot);
}
const isPastLimit = (row, slot = state.onlySlot ?? row.worstSlot) =>
  kinds.some((kind) => row[kind][slot]?.failure);
const select = (row, slot = slotOf(row)) =>
  update({ step: row.step, slot, ...(state.moment !== null && row.moment >= 0 && { moment: row.moment }) });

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
