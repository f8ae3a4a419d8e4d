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
  return element("p", "", isCause ? "the cause: " : "it first shows in ", target);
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

function outputLines({ name, against, device, verdicts }) {
  const verdict = verdicts[device];
  const cell = (text, className = "") => element("td", className, text);
  const line = element(
    "tr",
    "",
    cell(name),
    verdict.failure ? cell("fail", "bad") : cell("pass", "good"),
    cell(against),
    cell(device, "number"),
    ...Object.values(FIGURES).map((text) => cell(text(verdict), "number")),
    cell(verdict.limits, "wide"),
  );
  const failing = [...verdicts.keys()].filter((each) => verdicts[each].failure);
  const remarks = [verdict.failure, failing.length > 1 && `devices ${runs(failing)} fail`];
  const text = [...remarks, verdict.remark].filter(Boolean).join("; ");
  const why = Object.assign(element("td", "wide quiet", ...prose(text)), { colSpan: 7 });
  return text ? [line, element("tr", "", cell(""), why)] : [line];
}

function showOutputs() {
  $("#outputs").hidden = false;
  const fails = (check) => Boolean(check.verdicts[check.device].failure);
  const failuresFirst = data.checks.toSorted((a, b) => fails(b) - fails(a));
  $("#outputs tbody").append(...failuresFirst.flatMap(outputLines));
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

function showMemory({ regions, samples, leaks }) {
  const section = Object.assign($("#memory"), { hidden: false });
  if (!regions.length) section.append(element("p", "", "The program uses no device memory."));
  for (const region of regions) {
    const { name, peak, capacity, banks, used } = region;
    const percent = Number(((100 * peak) / capacity).toPrecision(2));
    const at = samples[used.indexOf(peak)];
    const summary =
      `${bytesText(peak)} of ${bytesText(capacity)} (${percent}%) ` +
      `in each of ${count(banks, "bank")}${at ? `, at ${at.op}` : ""}`;
    section.append(element("p", "", element("b", "", `Peak ${name}: `), summary));
    if (!samples.length) continue;
    const ariaLabel = `${name} in use. Left and right arrows go through the ops`;
    const canvas = Object.assign(element("canvas", ""), { role: "img", tabIndex: 0, ariaLabel });
    new MemoryPlot(section.appendChild(canvas), region, samples);
  }
  if (leaks.length) {
    const text = `The program neither frees nor returns ${count(leaks.length, "tensor")}`;
    section.append(element("p", "", `${text}; the first is ${leaks[0]}.`));
  }
}

showHeader();
showFindings();
if (data.checks.length) showOutputs();
if (data.ranking) showRanking(data.ranking);
if (rows.length) showOps();
if (data.memory) showMemory(data.memory);
