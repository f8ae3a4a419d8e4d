// All that is known of the selected op, on the selected device.

let textIsOpen = false;

function showDetail() {
  const { step, slot } = state;
  const row = rows[step];
  const parts = !row
    ? [element("p", "quiet", "Select an op in a chart or in the table.")]
    : [
        element("h3", "", opText(row)),
        element("p", "", element("code", "", row.source), element("div", "quiet", row.type)),
        row.note && element("p", "", `${row.note}${row.counterpart ? ` (op ${row.counterpart.index})` : ""}.`),
        figures(row, slot),
        row.operands.length && operands(row, slot),
        // An op's own fault explains its accumulated error too.
        ...(row.own[slot]?.failure ? ["own"] : kinds).map((kind) => explanation(row, kind, slot)),
        ...allLiveTensors(row.moment),
        fullText(row),
      ];
  // An operand's link is about to go, and the keyboard must not lose its place.
  if ($("#detail").contains(document.activeElement)) $("#detail").focus();
  $("#detail").replaceChildren(...parts.filter(Boolean));
}

function figures(row, slot) {
  const present = kinds.filter((kind) => row[kind][slot]);
  if (!present.length) return element("p", "", `Not compared on device ${devices[slot]}.`);
  const line = (tag, title, text) => {
    const cells = present.map((kind) => element(tag, "number", text(row[kind][slot], kind)));
    return element("tr", "", element("th", "", title), ...cells);
  };
  const lines = Object.entries(FIGURES);
  const heading = line("th", `Device ${devices[slot]}`, (_, kind) => kind);
  return element("table", "", heading, ...lines.map(([title, text]) => line("td", title, text)));
}

function operands(row, slot) {
  const lines = row.operands.map(({ name, type, step, isInput }) => {
    const maker = rows[step];
    const verdict = maker?.accumulated[slot];
    const origin = maker ? link(maker, slot, `#${maker.step} ${maker.label}`) : name;
    const error = isInput ? "exact" : severityText(verdict);
    return element(
      "tr",
      "",
      element("td", "wide", origin, element("div", "quiet", type)),
      element("td", `number ${tone(verdict)}`, error),
    );
  });
  const heading = [element("th", "", "Operands"), element("th", "number", "accumulated")];
  return element("table", "operands", element("tr", "", ...heading), ...lines);
}

function explanation(row, kind, slot) {
  const verdict = row[kind][slot];
  if (!verdict) return null;
  const failing = devices.filter((_, each) => row[kind][each]?.failure);
  const others = failing.length > Boolean(verdict.failure);
  return element(
    "p",
    "",
    verdict.failure
      ? element("span", "bad", `The ${kind} error is past its limit: `)
      : `The ${kind} error is within its limit: `,
    ...prose(`${verdict.finding}. `),
    others && `It is past it on device${failing.length > 1 ? "s" : ""} ${runs(failing)}. `,
    element("span", "quiet", `Limit: ${verdict.limits}.`),
  );
}

function fullText(row) {
  const texts = [row.mlir, row.location, row.counterpart?.mlir].filter(Boolean).map((text) => element("pre", "", text));
  if (!texts.length) return null;
  const details = element("details", "", element("summary", "", "MLIR and location"), ...texts);
  details.ontoggle = () => (textIsOpen = details.open);
  return Object.assign(details, { open: textIsOpen });
}
