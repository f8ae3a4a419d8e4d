// Puts the page together from the parts that the run has.

function showHeader() {
  const [text, className] =
    data.passed === null ? ["NOT COMPARED", ""] : data.passed ? ["PASS", "good"] : ["FAIL", "bad"];
  Object.assign($("#status"), { textContent: text, className });
  document.title = `${text} · ${document.title}`;

  const format = { dateStyle: "medium", timeStyle: "long" };
  const written = new Date(data.time).toLocaleString(undefined, format);
  Object.assign($("#origin time"), { textContent: written, dateTime: data.time });
  Object.assign($("#origin code"), { textContent: data.command, title: data.command });
}

function pointer({ step, device, isCause }) {
  const target = link(rows[step], devices.indexOf(device), `${opText(rows[step])}, device ${device}`);
  return element("p", "", isCause ? "the cause: " : "look first at ", target);
}

function showFindings() {
  const [lead, ...rest] = data.conclusions;
  $("#findings").append(
    element("h2", data.passed === false ? "bad" : "", ...prose(lead)),
    ...rest.map((text) => element("p", "", ...prose(text))),
    ...(data.focus ? [pointer(data.focus)] : []),
    ...data.warnings.map((text) => element("p", "warning", `warning: ${text}`)),
    ...data.notes.map((text) => element("p", "quiet", text)),
  );
  const passed = data.checks.filter((check) => !check.verdicts[check.device].failure).length;
  const phrases = [
    rows.length &&
      `compared ${count(rows.length, "op result")} on ${count(devices.length, "device")} ` +
        `with ${data.reference}`,
    data.checks.length && `${passed} of ${count(data.checks.length, "output check")} passed`,
    data.checks.length && !rows.length && "no op was compared",
  ];
  $("#scope").textContent = phrases.filter(Boolean).join("; ");
}

/** The op that departs beside the one that it stands for, and what to do next. */
function showCause({ step, evidence, command }) {
  const row = rows[step];
  const side = (heading, { title, mlir }) =>
    element("div", "", element("h4", "", heading), element("pre", "", mlir || title));
  const sides = row.counterpart && [
    side(`In ${data.reference}${row.source && `, from ${row.source}`}`, row.counterpart),
    side("In the binary", row),
  ];
  const parts = [
    ...evidence.map((text) => element("p", "", text)),
    sides && element("div", "sides", ...sides),
    command && element("p", "", "To cut it out as a case: ", element("code", "command", command)),
  ].filter(Boolean);
  Object.assign($("#cause"), { hidden: !parts.length }).append(...parts);
}

function outputLine({ name, against, device, verdicts }) {
  const verdict = verdicts[device];
  const cell = (text, className = "") => element("td", className, text);
  const failing = [...verdicts.keys()].filter((each) => verdicts[each].failure);
  const others = failing.length > 1 ? `; devices ${runs(failing)} fail` : "";
  return element(
    "tr",
    "",
    cell(name),
    verdict.failure ? cell("fail", "bad") : cell("pass", "good"),
    cell(against),
    cell(device, "number"),
    element("td", "wide", ...prose(verdict.finding + others)),
  );
}

function showOutputs() {
  $("#outputs").hidden = false;
  const badness = ({ verdicts, device }) => rank(verdicts[device]);
  const worstFirst = data.checks.toSorted((a, b) => badness(b) - badness(a));
  $("#outputs tbody").append(...worstFirst.map(outputLine));
}

function showRanking({ total, effects }) {
  $("#ranking").hidden = false;
  $("#ranking span").textContent =
    `The relative error if only these ops erred. In all it is ${figure(total ?? Infinity)}.`;
  const lines = effects.map(({ name, ops, source, error, step }) => {
    const row = rows[step];
    const bar = Object.assign(element("meter", ""), { value: error / effects[0].error || 0 });
    const worst = row && link(row, row.worstSlot, opText(row));
    const cells = [bar, ops > 1 ? count(ops, `${name} op`) : name, source, worst];
    const size = element("td", "number", error?.toExponential(1) ?? "∞");
    return element("tr", "", size, ...cells.map((content) => element("td", "", content)));
  });
  $("#ranking tbody").append(...lines);
}

function showOps() {
  $("#errors").hidden = $("#ops").hidden = $("aside").hidden = false;
  for (const each of document.querySelectorAll(".needs-own")) each.hidden = !hasOwn;
  for (const each of document.querySelectorAll(".needs-devices, #device, #by-device")) {
    each.hidden = devices.length === 1;
  }
  const first = data.focus;
  $("#kind").value = first?.kind ?? kinds[0];
  $("#kind").oninput = () => update({});
  $("#unzoom").onclick = () => {
    zoomTo(rows.length);
    $("#plot").focus();
  };
  listeners.push(showDetail, () => ($("#unzoom").hidden = zoomWidth() === rows.length));
  new ErrorPlot($("#plot"));
  if (devices.length > 1) new HeatMap($("#map"));
  startNavigation(new OpTable());
  if (!followAddress() && first) select(rows[first.step], devices.indexOf(first.device));
}

showHeader();
showFindings();
if (data.focus) showCause(data.focus);
if (data.checks.length) showOutputs();
if (data.ranking) showRanking(data.ranking);
if (rows.length) showOps();
if (regions.length) showMemory();
