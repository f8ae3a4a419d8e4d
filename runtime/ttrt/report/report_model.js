// The data of report_data.py, and the state that the charts and the table share.

const $ = (selector) => document.querySelector(selector);

/** An element. Strings become text nodes: nothing on this page is ever parsed as markup. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const data = JSON.parse($("#data").textContent);
const { rows, devices } = data;

const verdicts = data.verdicts.map(([error, maxAbs, maxRel, pcc, limits, failure]) => ({
  error: error ?? Infinity,
  maxAbs: maxAbs ?? Infinity,
  maxRel: maxRel ?? Infinity,
  nonfinite: maxAbs === null,
  pcc,
  limits: data.limits[limits],
  failure,
}));
const lookUp = (numbers) => numbers.map((number) => verdicts[number]);

for (const check of data.checks) check.verdicts = lookUp(check.verdicts);
rows.forEach((row, step) => {
  row.step = step;
  row.own = lookUp(row.own); // By position in `devices`, and undefined where not compared.
  row.accumulated = lookUp(row.accumulated);
  row.label = row.result ? `${row.name}, result ${row.result}` : row.name;
  row.place = `${row.program}:${row.index}`;
  row.words = [row.label, row.place, row.type, row.location, row.note].join(" ").toLowerCase();
});
const hasOwn = rows.some((row) => row.own.some(Boolean));
const kinds = hasOwn ? ["own", "accumulated"] : ["accumulated"];

/** Whether verdict `a` is worse than `b`. Either may be missing. */
function worse(a, b) {
  if (!a || !b) return Boolean(a);
  if (Boolean(a.failure) !== Boolean(b.failure)) return Boolean(a.failure);
  return a.nonfinite === b.nonfinite ? a.error > b.error : a.nonfinite;
}

/** The position of the worst verdict; the first, among equals. */
const worstAt = (list) => list.reduce((at, each, next) => (worse(each, list[at]) ? next : at), 0);

const state = {
  step: null, // The selected row,
  slot: 0, // and the selected position in `devices`.
  onlySlot: null, // The device that the plot and the table show, or null for each row's worst.
  matches: new Set(rows),
  zoom: [0, rows.length],
};
const listeners = [];

function update(change) {
  Object.assign(state, change);
  for (const listener of listeners) listener(change);
}

const slotOf = (row, kind) => state.onlySlot ?? worstAt(row[kind]);
const shown = (row, kind) => row[kind][slotOf(row, kind)];
/** An op's own fault says more than the error that it inherited. */
const tellingKind = (row) => (shown(row, "own")?.failure ? "own" : "accumulated");
const select = (row, slot = slotOf(row, tellingKind(row))) => update({ step: row.step, slot });

const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const opText = (row) => `${row.label} (program ${row.program}, op ${row.index})`;

function figure(value) {
  if (value === Infinity) return "∞";
  return value === 0 ? "0" : value.toExponential(2).replace("e+", "e");
}

const errorText = (verdict) => (!verdict ? "–" : verdict.nonfinite ? "NaN/Inf" : figure(verdict.error));
const tone = (verdict) => (verdict?.nonfinite ? "nonfinite" : verdict?.failure ? "bad" : "");

const FIGURES = {
  Error: errorText,
  PCC: (verdict) => verdict.pcc.toFixed(6),
  "Max abs": (verdict) => figure(verdict.maxAbs),
  "Max rel": (verdict) => figure(verdict.maxRel),
};

/** Device numbers in runs, as "0–3, 6". */
function runs(numbers) {
  const starts = numbers.filter((n) => !numbers.includes(n - 1));
  const ends = numbers.filter((n) => !numbers.includes(n + 1));
  return starts.map((start, at) => (start === ends[at] ? start : `${start}–${ends[at]}`)).join(", ");
}
