// Puts the page together from the parts that the run has.

function showStatus() {
  const [text, className] =
    data.passed === null ? ["NOT COMPARED", ""] : data.passed ? ["PASS", "good"] : ["FAIL", "bad"];
  Object.assign($("#status"), { textContent: text, className });
  document.title = `${text} · ${document.title}`;

  const failed = data.checks.filter((check) => check.verdicts[check.device].failure).length;
  const sentences = [
    data.passed === null && "Nothing was checked, so this is not a pass. Try --compare or --expected.",
    rows.length &&
      `${count(rows.length, "op result")} on ${count(devices.length, "device")}, ` +
        `compared with ${data.reference}.`,
    data.checks.length &&
      `${data.checks.length - failed} of ${count(data.checks.length, "output check")} passed.`,
    data.checks.length && !rows.length && "No op was compared.",
  ];
  $("#scope").textContent = sentences.filter(Boolean).join(" ");
}

function finding(title, className, { step, device, kind, verdict }) {
  const row = rows[step];
  const link = element("button", "link", `#${step} ${opText(row)}, device ${device}`);
  link.onclick = () => {
    select(row, devices.indexOf(device));
    $("#ops").scrollIntoView({ block: "nearest" });
  };
  return element(
    "div",
    "",
    element("h2", "", element("span", className, `${title}: `), link),
    element("p", "", element("code", "", row.location)),
    element("p", "", `Its ${kind} error: ${verdict}.`),
    element("p", "", row.note && `${row.note}.`),
  );
}

function showVerdict() {
  $("#verdict").hidden = false;
  const { firstFailure, firstDifference } = data;
  const harmless = data.passed ? ", though the outputs are within theirs" : "";
  $("#findings").append(
    firstFailure
      ? finding(`First op past the limit${harmless}`, data.passed ? "" : "bad", firstFailure)
      : element("h2", "", "No op is past the limit."),
  );
  // Against float64 nearly any op differs; against another run, the first that does is a clue.
  if (!hasOwn && firstDifference && firstDifference.step !== firstFailure?.step) {
    $("#findings").append(finding("First op that differs", "", firstDifference));
  }
  for (const kind of kinds) {
    const used = new Set(rows.flatMap((row) => row[kind].map((verdict) => verdict?.limits.text)));
    $("#limits").append(
      element("dt", "", `Limits, ${kind}`),
      element("dd", "", [...used].filter(Boolean).sort().join("\n")),
    );
  }
}

function outputLines({ index, against, device, verdicts }) {
  const verdict = verdicts[device];
  const cell = (text, className = "") => element("td", className, text);
  const line = element(
    "tr",
    "",
    cell(index),
    verdict.failure ? cell("fail", "bad") : cell("pass", "good"),
    cell(against),
    cell(device),
    ...Object.values(FIGURES).map((text) => cell(text(verdict), "number")),
    cell(verdict.limits.text),
  );
  if (!verdict.failure) return [line];
  const failing = [...verdicts.keys()].filter((each) => verdicts[each].failure);
  const others = failing.length > 1 ? `Devices ${runs(failing)} fail. ` : "";
  const why = cell(`${others}On device ${device}: ${verdict.failure}.`, "wide quiet");
  return [line, element("tr", "", cell(""), Object.assign(why, { colSpan: 8 }))];
}

function showOutputs() {
  $("#outputs").hidden = false;
  const fails = (check) => Boolean(check.verdicts[check.device].failure);
  const failuresFirst = data.checks.toSorted((a, b) => fails(b) - fails(a));
  $("#outputs tbody").append(...failuresFirst.flatMap(outputLines));
}

function showOps() {
  $("#errors").hidden = $("#ops").hidden = false;
  for (const each of document.querySelectorAll(".needs-own")) each.hidden = !hasOwn;
  $("#kind").value = data.firstFailure?.kind ?? kinds[0];
  $("#kind").oninput = () => update({});
  $("#unzoom").onclick = () => update({ zoom: [0, rows.length] });
  listeners.push(showDetail, () => {
    $("#unzoom").hidden = state.zoom[1] - state.zoom[0] === rows.length;
  });
  new ErrorPlot($("#plot"));
  new HeatMap($("#map"));
  new OpTable();
  const first = data.firstFailure ?? (hasOwn ? null : data.firstDifference);
  if (first) select(rows[first.step], devices.indexOf(first.device));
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
    const canvas = Object.assign(element("canvas", ""), { role: "img", ariaLabel: `${name} in use` });
    new MemoryPlot(section.appendChild(canvas), region, samples);
  }
  if (leaks.length) {
    const text = `The program neither frees nor returns ${count(leaks.length, "tensor")}`;
    section.append(element("p", "bad", `${text}; the first is ${leaks[0]}.`));
  }
}

showStatus();
if (data.checks.length) showOutputs();
if (rows.length) {
  showVerdict();
  showOps();
}
if (data.memory) showMemory(data.memory);
