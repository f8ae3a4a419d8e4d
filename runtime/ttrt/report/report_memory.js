// Device memory: its peak, its course along the program, and the tensors that are live at an op.

const { moments = [], regions = [] } = data.memory ?? {};
const GROUPS_SHOWN = 8;
moments.forEach(({ step }, moment) => rows[step] && (rows[step].moment = moment));

function bytesText(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 3);
  return `${(bytes / 1024 ** power).toFixed(power ? 2 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** The largest first. Tensors that differ only in the numbers of layers share a line. */
function liveTensors(region, moment) {
  const live = region.tensors.filter((tensor) => tensor[5] <= moment && moment <= tensor[6]);
  const groups = [...Map.groupBy(live, (tensor) => tensor.slice(1, 4).join()).values()]
    .map(([[name, group, kind, type, size], ...more]) => ({
      name: more.length ? `${more.length + 1} × ${group}` : name,
      size: size * (more.length + 1),
      facts: `${kind}, ${type}`,
    }))
    .sort((a, b) => b.size - a.size);
  const rest = groups.splice(GROUPS_SHOWN);
  const size = rest.reduce((total, group) => total + group.size, 0);
  if (rest.length) groups.push({ name: "the rest", size });
  const line = (tag, bytes, ...words) =>
    element("tr", "", element(tag, "wide", ...words), element(tag, "number", bytesText(bytes)));
  return element(
    "table",
    "live",
    line("th", region.used[moment], `Live in ${region.name}`),
    ...groups.map(({ name, size, facts }) => line("td", size, name, " ", element("span", "quiet", facts))),
  );
}

const allLiveTensors = (moment) =>
  regions.filter(({ used }) => used[moment]).map((region) => liveTensors(region, moment));

function selectMoment(moment) {
  const row = rows[moments[moment].step];
  update({ moment, ...(row && { step: row.step, slot: slotOf(row) }) });
}

class MemoryPlot extends Chart {
  constructor(canvas, region) {
    super(canvas);
    Object.assign(this, { region, span: [0, moments.length] });
    canvas.onkeydown = (event) => this.press(event);
  }

  press(event) {
    const moves = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    selectMoment(clamp(state.moment + moves[event.key], 0, moments.length - 1));
  }

  paint() {
    const { pen, region } = this;
    const peak = region.used[region.peakMoment];
    const y = (bytes) => 8 + (this.height - 16) * (1 - bytes / peak);
    for (const bytes of [0, peak / 2, peak]) this.rule(bytesText(bytes), y(bytes));
    pen.beginPath();
    pen.moveTo(LEFT, y(0));
    region.used.forEach((bytes, at) => {
      pen.lineTo(this.x(at - 0.5), y(bytes));
      pen.lineTo(this.x(at + 0.5), y(bytes));
    });
    pen.lineTo(this.width - RIGHT, y(0));
    Object.assign(pen, { strokeStyle: colours.accumulated, fillStyle: colours.accumulated });
    pen.stroke();
    pen.globalAlpha = 0.14;
    pen.fill();
    this.box("own", this.x(region.peakMoment) - 3, 5, 6, 6);
    this.cursor(state.moment, this.height);
  }

  /** The fullest moment under the pointer. */
  pick({ offsetX: x }) {
    const { used } = this.region;
    const near = range(this.stepAt(x - 1), this.stepAt(x + 1) + 1);
    const moment = near.reduce((best, at) => (used[at] > used[best] ? at : best));
    return { moment, text: `${bytesText(used[moment])} in ${moments[moment].op}` };
  }

  release(event) {
    selectMoment(this.pick(event).moment);
  }
}

function peakLine({ summary, overflows, peakMoment }) {
  const text = Object.assign(element("a", overflows ? "bad" : "", summary), { href: "#memory" });
  text.onclick = () => moments.length && selectMoment(peakMoment);
  return element("p", "", text);
}

function showMemory() {
  $("#peaks").append(...regions.map(peakLine));
  $("#memory").hidden = false;
  for (const region of regions) {
    const parts = Object.entries(region.kinds).map(([kind, size]) => `${kind} ${bytesText(size)}`);
    const heading = element("b", "", `${region.name} at its peak: `);
    $("#regions").append(element("p", "", heading, parts.join(", ")));
    if (!moments.length) continue;
    const ariaLabel = `${region.name} in use. Left and right arrows go through the ops`;
    const canvas = Object.assign(element("canvas", ""), { role: "img", tabIndex: 0, ariaLabel });
    new MemoryPlot($("#regions").appendChild(canvas), region);
  }
  const { leaks } = data.memory;
  if (leaks.length) {
    const text = `The program neither frees nor returns ${count(leaks.length, "tensor")}`;
    $("#regions").append(element("p", "", `${text}; the first is ${leaks[0]}.`));
  }
  if (!moments.length) return;
  listeners.push((change) => {
    if (!("moment" in change)) return;
    const heading = element("h3", "", `In ${moments[state.moment].op}`);
    $("#live").replaceChildren(heading, ...allLiveTensors(state.moment));
  });
  update({ moment: rows[state.step]?.moment ?? regions[0].peakMoment });
}
