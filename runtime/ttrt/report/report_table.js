// The table of ops and its filter. It makes elements only for the rows in view.

const ROW_HEIGHT = 24; // As in report.css.

const errorColumn = (title, kind, width) => ({
  title,
  width,
  number: true,
  kind,
  key: (row, slot) => rank(row[kind][slot]),
  text: (row, slot) => severityText(row[kind][slot]),
  tone: (row, slot) => tone(row[kind][slot]),
});

function standing(row, slot) {
  if (row.own[slot]?.failure) return row.isHarmless ? "harmless" : "adds error";
  const verdict = row.accumulated[slot] ?? row.own[slot];
  return !verdict ? "–" : verdict.failure ? "past limit" : "ok";
}
const STANDINGS = ["adds error", "past limit", "harmless", "ok", "–"];

const COLUMNS = [
  { title: "#", width: 48, number: true, key: (row) => row.step },
  {
    title: "Op",
    width: 150,
    key: (row) => row.label,
    text: (row) => (row.isCause ? `${row.label} (cause)` : row.label),
    tone: (row) => (row.isCause ? "bad" : ""),
  },
  {
    title: "Verdict",
    width: 84,
    key: (row, slot) => STANDINGS.indexOf(standing(row, slot)),
    text: standing,
    tone: (row, slot) => (isPastLimit(row, slot) ? "bad" : "quiet"),
  },
  devices.length > 1 && { title: "Device", width: 70, number: true, key: (_, at) => devices[at] },
  hasOwn && errorColumn("Own", "own", 70),
  errorColumn("Accumulated", "accumulated", 112),
  {
    title: "PCC",
    minor: true,
    width: 80,
    number: true,
    key: (row, slot) => row.accumulated[slot]?.pcc ?? 2,
    text: (row, slot) => row.accumulated[slot]?.pcc.toFixed(6) ?? "–",
  },
  { title: "Source", key: (row) => row.source },
  { title: "Type", minor: true, width: 170, key: (row) => row.type },
].filter(Boolean);
const classOf = ({ number, minor }) => `${number ? "number" : ""} ${minor ? "minor" : ""}`;

/** Any name that the page or the console prints for an op finds it. Numbers must match whole. */
function parseFilter(text) {
  const numbers = {};
  const rest = text.toLowerCase().replace(/(?:^|[\s(])(#|op\s+|device\s+)(\d+)\b/g, (_, name, n) => {
    numbers[name.trim()] = Number(n);
    return " ";
  });
  const words = rest.split(/[\s(),]+/).map((word) => word.replace(/:$/, ""));
  const matches = (row) =>
    (numbers["#"] ?? row.step) === row.step &&
    [row.index, row.counterpart?.index].includes(numbers.op ?? row.index) &&
    words.every((word) => ["", "#", "op", "of", "at"].includes(word) || has(row, word));
  return { matches, slot: devices.includes(numbers.device) ? devices.indexOf(numbers.device) : null };
}

/** `%66` is not `%660`. */
const has = (row, word) =>
  word.startsWith("%") ? wordsOf(row).match(/%\w+/g)?.includes(word) : wordsOf(row).includes(word);

function wordsOf(row) {
  const operands = row.operands.map((operand) => operand.name);
  const names = [row.label, `program ${row.program}:${row.index}`, row.id, ...operands];
  const facts = [row.type, row.source, row.location, row.note, standing(row, row.worstSlot)];
  for (const op of [row, row.counterpart]) facts.push(op?.title, ...(op?.mlir.match(/%\w+/g) ?? []));
  if (row.isCause) facts.push("the cause");
  return (row.words ??= [...names, ...facts].join(" ").toLowerCase());
}

class OpTable {
  viewport = $("#viewport");
  sorting = { column: COLUMNS[0], direction: 1 };

  constructor() {
    $("#ops thead tr").append(...COLUMNS.map((column) => this.heading(column)));
    $("#device").append(...devices.map((device, slot) => new Option(`device ${device}`, slot)));
    for (const input of ["#search", "#device", "#failing"]) $(input).oninput = () => this.filter();
    this.viewport.onscroll = () => this.render();
    listeners.push((change) => "step" in change && this.reveal());
    this.filter();
  }

  heading(column) {
    const button = element("button", "", column.title);
    button.onclick = () => {
      const again = this.sorting.column === column;
      const direction = again ? -this.sorting.direction : column.kind ? -1 : 1;
      this.sorting = { column, direction };
      update({ sortedKind: column.kind ?? null });
      this.sort();
    };
    column.heading = element("th", classOf(column), button);
    if (column.width) column.heading.style.width = `${column.width}px`;
    return column.heading;
  }

  filter() {
    const { matches, slot } = parseFilter($("#search").value);
    const before = state.onlySlot;
    state.onlySlot = $("#device").value ? Number($("#device").value) : slot;
    const selected = rows[state.step];
    if (selected && state.onlySlot !== before) state.slot = slotOf(selected);
    const anyVerdict = !$("#failing").checked;
    const kept = rows.filter((row) => matches(row) && (anyVerdict || isPastLimit(row)));
    const some = kept.length < rows.length ? `${kept.length.toLocaleString("en")} of ` : "";
    $("#count").textContent = some + count(rows.length, "result");
    update({ matches: new Set(kept) });
    this.sort();
  }

  sort() {
    const { column, direction } = this.sorting;
    state.listed = [...state.matches]
      .map((row) => [column.key(row, slotOf(row)), row])
      .sort(([a], [b]) => direction * ((a > b) - (a < b)))
      .map(([, row]) => row);
    for (const { heading } of COLUMNS) heading.removeAttribute("aria-sort");
    column.heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    $("#extent").style.height = `${(state.listed.length + 1) * ROW_HEIGHT}px`;
    this.viewport.scrollTop = 0;
    this.render();
  }

  get pageSize() {
    return Math.floor(this.viewport.clientHeight / ROW_HEIGHT) - 1;
  }

  get firstInView() {
    return Math.ceil(this.viewport.scrollTop / ROW_HEIGHT);
  }

  render() {
    const page = state.listed.slice(this.firstInView, this.firstInView + this.pageSize);
    $("#viewport tbody").replaceChildren(...page.map((row) => this.line(row)));
  }

  line(row) {
    const selected = row.step === state.step;
    const slot = selected ? state.slot : slotOf(row);
    const cells = COLUMNS.map((column) => {
      const { key, text = key, tone } = column;
      const className = `${classOf(column)} ${tone?.(row, slot) ?? ""}`;
      return Object.assign(element("td", className, text(row, slot)), { title: text(row, slot) });
    });
    const line = element("tr", selected ? "selected" : "", ...cells);
    line.onclick = () => select(row, slot);
    return line;
  }

  reveal() {
    if (!state.matches.has(rows[state.step])) {
      $("#search").value = ""; // A chart or a link has selected a row that the filter hides.
      $("#failing").checked = false;
      this.filter();
    }
    const at = state.listed.indexOf(rows[state.step]);
    if (at < this.firstInView || at >= this.firstInView + this.pageSize) {
      this.viewport.scrollTop = (at - 2) * ROW_HEIGHT;
    }
    this.render();
  }
}
