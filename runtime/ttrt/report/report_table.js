// The table of ops, which makes elements only for the rows in view, and the selected op's details.

const ROW_HEIGHT = 26; // As in report.css.

const errorColumn = (title, kind, width) => ({
  title,
  width,
  number: true,
  worstFirst: -1,
  key: (row) => shown(row, kind)?.error ?? -1,
  text: (row) => errorText(shown(row, kind)),
  tone: (row) => tone(shown(row, kind)),
});
const deviceOf = (row) => devices[slotOf(row, tellingKind(row))];
const pccOf = (row) => shown(row, "accumulated")?.pcc;

function standing(row) {
  if (shown(row, "own")?.failure) return row.overflowed ? "overflow" : "adds error";
  const verdict = shown(row, "accumulated");
  return !verdict ? "–" : verdict.failure ? "past limit" : "ok";
}
const STANDINGS = ["adds error", "overflow", "past limit", "ok", "–"];
const isPastLimit = (row) => kinds.some((kind) => shown(row, kind)?.failure);

const COLUMNS = [
  { title: "#", width: 50, number: true, key: (row) => row.step },
  { title: "Op", width: 116, key: (row) => row.label },
  {
    title: "Verdict",
    width: 92,
    key: (row) => STANDINGS.indexOf(standing(row)),
    text: standing,
    tone: (row) => (isPastLimit(row) ? "bad" : "quiet"),
  },
  ...(hasOwn ? [errorColumn("Own", "own", 74)] : []),
  errorColumn("Accumulated", "accumulated", 112),
  {
    title: "PCC",
    width: 80,
    number: true,
    key: (row) => pccOf(row) ?? 2,
    text: (row) => pccOf(row)?.toFixed(6) ?? "–",
  },
  ...(devices.length > 1 ? [{ title: "Device", width: 72, number: true, key: deviceOf }] : []),
  { title: "Location", key: (row) => row.location },
  { title: "Type", width: 150, key: (row) => row.type },
];

class OpTable {
  viewport = $("#viewport");
  sorting = { column: COLUMNS[0], direction: 1 };
  listed = rows;

  constructor() {
    $("#ops thead tr").append(...COLUMNS.map((column) => this.heading(column)));
    $("#device").append(...devices.map((device, slot) => new Option(`device ${device}`, slot)));
    $("#device").hidden = devices.length === 1;
    for (const input of ["#search", "#device", "#failing"]) $(input).oninput = () => this.filter();
    this.viewport.onscroll = () => this.render();
    this.viewport.onkeydown = (event) => this.press(event);
    listeners.push((change) => "step" in change && this.reveal());
    this.filter();
  }

  heading(column) {
    const button = element("button", "link", column.title);
    button.onclick = () => {
      const again = this.sorting.column === column;
      const direction = again ? -this.sorting.direction : (column.worstFirst ?? 1);
      this.sorting = { column, direction };
      this.sort();
    };
    column.heading = element("th", column.number ? "number" : "", button);
    if (column.width) column.heading.style.width = `${column.width}px`;
    return column.heading;
  }

  filter() {
    state.onlySlot = $("#device").value ? Number($("#device").value) : null;
    const words = $("#search").value.toLowerCase().split(/\s+/);
    const anyVerdict = !$("#failing").checked;
    const matches = rows.filter(
      (row) => words.every((word) => row.words.includes(word)) && (anyVerdict || isPastLimit(row)),
    );
    const total = count(rows.length, "result");
    const some = matches.length < rows.length ? `${matches.length.toLocaleString("en")} of ` : "";
    $("#count").textContent = some + total;
    update({ matches: new Set(matches), slot: state.onlySlot ?? state.slot });
    this.sort();
  }

  sort() {
    const { column, direction } = this.sorting;
    this.listed = [...state.matches]
      .map((row) => [column.key(row), row])
      .sort(([a], [b]) => direction * ((a > b) - (a < b)))
      .map(([, row]) => row);
    for (const { heading } of COLUMNS) heading.removeAttribute("aria-sort");
    column.heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    $("#extent").style.height = `${(this.listed.length + 1) * ROW_HEIGHT}px`;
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
    const page = this.listed.slice(this.firstInView, this.firstInView + this.pageSize);
    $("#viewport tbody").replaceChildren(...page.map((row) => this.line(row)));
  }

  line(row) {
    const cells = COLUMNS.map(({ key, text = key, number, tone }) => {
      const cell = element("td", `${number ? "number" : ""} ${tone?.(row) ?? ""}`, text(row));
      return Object.assign(cell, { title: text(row) });
    });
    const line = element("tr", row.step === state.step ? "selected" : "", ...cells);
    line.onclick = () => select(row);
    return line;
  }

  reveal() {
    if (!state.matches.has(rows[state.step])) {
      $("#search").value = ""; // A chart has selected a row that the filter hides.
      $("#failing").checked = false;
      this.filter();
    }
    const at = this.listed.indexOf(rows[state.step]);
    if (at < this.firstInView || at >= this.firstInView + this.pageSize) {
      this.viewport.scrollTop = (at - Math.floor(this.pageSize / 3)) * ROW_HEIGHT;
    }
    this.render();
  }

  press(event) {
    const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!move) return;
    event.preventDefault();
    const next = this.listed[this.listed.indexOf(rows[state.step]) + move];
    if (next) select(next);
  }
}

function showDetail() {
  const row = rows[state.step];
  if (!row) return $("#detail").replaceChildren(element("p", "quiet", "Select an op."));
  const present = kinds.filter((kind) => row[kind][state.slot]);
  const line = (tag, title, text) => {
    const cells = present.map((kind) => element(tag, "number", text(row[kind][state.slot], kind)));
    return element("tr", "", element("th", "", title), ...cells);
  };
  const figures = element(
    "table",
    "",
    line("th", `Device ${devices[state.slot]}`, (_, kind) => kind),
    ...Object.entries(FIGURES).map(([title, text]) => line("td", title, text)),
  );
  $("#detail").replaceChildren(
    element("h3", "", `#${row.step} ${opText(row)}`),
    element("p", "", element("code", "", row.location), element("div", "quiet", row.type)),
    ...(row.note ? [element("p", "", row.note)] : []),
    present.length ? figures : element("p", "", `Not compared on device ${devices[state.slot]}.`),
    ...kinds.flatMap((kind) => explanation(row, kind)),
    ...(row.mlir ? [element("pre", "", row.mlir)] : []),
  );
}

function explanation(row, kind) {
  const verdict = row[kind][state.slot];
  if (!verdict) return [];
  const failing = devices.filter((_, slot) => row[kind][slot]?.failure);
  const where = `device${failing.length > 1 ? "s" : ""} ${runs(failing)}`;
  const outcome = failing.length ? `past its limits on ${where}` : "within its limits";
  const lead = element("span", failing.length ? "bad" : "", `The ${kind} error is ${outcome}`);
  const why = verdict.failure ? `: ${verdict.failure}` : "";
  return [element("p", "", lead, ` (${verdict.limits.text})${why}.`)];
}
