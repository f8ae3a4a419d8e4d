// The error plot and the heat map, drawn on canvases.

const LEFT = 76; // Room for labels. It is the same in all charts, so that they line up.
const RIGHT = 8;
const AXIS = 20;
const theme = getComputedStyle(document.documentElement);
const colours = {};

function readColours() {
  const names = ["ink", "quiet", "line", "wash", "bad", "nonfinite", "own", "accumulated", "exact"];
  for (const name of names) colours[name] = theme.getPropertyValue(`--${name}`);
}
readColours();
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  readColours();
  update({});
};

const range = (from, to) => Array.from({ length: to - from }, (_, at) => from + at);

/** A canvas whose x axis is a span of steps. Subclasses give `span`, `paint` and `pick`. */
class Chart {
  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    new ResizeObserver(() => this.draw()).observe(canvas);
    listeners.push(() => this.draw());
    canvas.onpointermove = (event) => this.hover(event);
    canvas.onpointerleave = canvas.onblur = () => ($("#tip").hidden = true);
    canvas.onpointerup = (event) => this.release(event);
  }

  get pitch() {
    return (this.width - LEFT - RIGHT) / (this.span[1] - this.span[0]);
  }

  x(step) {
    return LEFT + (step - this.span[0] + 0.5) * this.pitch;
  }

  stepAt(x) {
    const [from, to] = this.span;
    return clamp(from + Math.floor((x - LEFT) / this.pitch), from, to - 1);
  }

  draw() {
    ({ clientWidth: this.width, clientHeight: this.height } = this.canvas);
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = `11px ${getComputedStyle(this.canvas).fontFamily}`;
    this.pen.textBaseline = "middle";
    this.paint();
  }

  box(colour, x, y, width, height, opacity = 1) {
    Object.assign(this.pen, { fillStyle: colours[colour], globalAlpha: opacity });
    this.pen.fillRect(x, y, width, height);
    this.pen.globalAlpha = 1;
  }

  label(text, x, y, textAlign = "right") {
    Object.assign(this.pen, { fillStyle: colours.quiet, textAlign });
    this.pen.fillText(text, x, y);
  }

  rule(text, y, colour = "line", thickness = 1) {
    this.box(colour, LEFT, Math.round(y - thickness / 2), this.width - LEFT - RIGHT, thickness);
    this.label(text, LEFT - 8, y);
  }

  cursor(step, height) {
    if (step === null || step < this.span[0] || step >= this.span[1]) return;
    this.box("ink", Math.floor(this.x(step)), 0, 1, height, 0.55);
  }

  hover(event) {
    this.showTip(this.pick(event).text, event.clientX, event.clientY);
  }

  showTip(text, x, y) {
    const tip = Object.assign($("#tip"), { hidden: false, textContent: text });
    const above = y + 16 + tip.offsetHeight > innerHeight;
    tip.style.left = `${clamp(x + 12, 0, innerWidth - tip.offsetWidth - 24)}px`;
    tip.style.top = `${y + (above ? -12 - tip.offsetHeight : 16)}px`;
  }

  release(event) {
    const { row, slot } = this.pick(event);
    if (row) select(row, slot);
  }
}

/** A chart of the rows. All of these zoom together. */
class RowChart extends Chart {
  dragStart = null;

  constructor(canvas) {
    super(canvas);
    canvas.onpointerdown = (event) => {
      this.dragStart = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onlostpointercapture = () => (this.dragStart = null);
    canvas.ondblclick = () => update({ zoom: [0, rows.length] });
  }

  get span() {
    return state.zoom;
  }

  isDrag(event) {
    return this.dragStart !== null && Math.abs(event.offsetX - this.dragStart) > 5;
  }

  hover(event) {
    super.hover(event);
    if (!this.isDrag(event)) return;
    this.draw();
    this.box("accumulated", this.dragStart, 0, event.offsetX - this.dragStart, this.height, 0.15);
  }

  release(event) {
    if (!this.isDrag(event)) return super.release(event);
    const ends = [this.stepAt(this.dragStart), this.stepAt(event.offsetX)];
    update({ zoom: [Math.min(...ends), Math.max(...ends) + 1] });
  }

  target(row, slot) {
    const errors = kinds.map((kind) => `${kind} ${severityText(row[kind][slot])}`).join(", ");
    const heading = `${opText(row)}, device ${devices[slot]}`;
    return { row, slot, text: [heading, errors, row.source.slice(0, 200)].join("\n") };
  }
}

/** The powers of ten around the limit and all finite errors. One speck must not flatten the rest. */
const decades = (() => {
  const powers = verdicts.map((verdict) => Math.log10(verdict.severity)).filter(Number.isFinite);
  const low = powers.reduce((a, b) => Math.min(a, b), -1);
  const high = powers.reduce((a, b) => Math.max(a, b), 1);
  return [Math.max(Math.floor(low), -4), Math.min(Math.ceil(high), 4)];
})();
const share = (severity, top = decades[1]) =>
  clamp((Math.log10(severity) - decades[0]) / (top - decades[0]), 0, 1);

class ErrorPlot extends RowChart {
  /** Zero and infinity have no place on a log scale, so each has a lane beyond it. */
  y(severity) {
    const bottom = this.height - AXIS - 7;
    if (severity === 0) return bottom;
    return severity === Infinity ? 8 : bottom - 16 - share(severity) * (bottom - 40);
  }

  paint() {
    this.axes();
    const visible = rows.slice(...this.span);
    for (const kind of kinds.toReversed()) for (const row of visible) this.point(row, kind);
    this.cursor(state.step, this.height - AXIS);
  }

  axes() {
    this.rule("∞", this.y(Infinity), "wash", 14);
    this.rule("exact", this.y(0), "wash", 14);
    const stride = decades[1] - decades[0] > 5 ? 2 : 1;
    for (const power of range(decades[0], decades[1] + 1).filter((p) => p % stride === 0)) {
      const text = power ? `${Number(`1e${power}`)}×` : "limit";
      this.rule(text, this.y(10 ** power), power ? "line" : "quiet");
    }
    const [from, to] = this.span;
    const least = Math.max(1, 70 / this.pitch);
    const unit = 10 ** Math.floor(Math.log10(least));
    const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= least);
    for (let step = Math.ceil(from / gap) * gap; step < to; step += gap) {
      this.label(`#${step}`, Math.min(this.x(step), this.width - 20), this.height - 9, "center");
    }
  }

  point(row, kind) {
    const verdict = row[kind][slotOf(row)];
    if (!verdict) return;
    const { pen } = this;
    const circle = (radius) => {
      pen.beginPath();
      pen.arc(this.x(row.step), this.y(verdict.severity), radius, 0, 2 * Math.PI);
    };
    // Own error is the smaller dot, so that both show where they are equal.
    const radius = clamp(this.pitch / 2, 1.8, 3.2) * (kind === "own" ? 0.7 : 1);
    Object.assign(pen, { fillStyle: colours[kind], strokeStyle: colours.bad, lineWidth: 1.3 });
    pen.globalAlpha = state.matches.has(row) ? 1 : 0.1;
    circle(radius);
    pen.fill();
    if (verdict.failure) {
      circle(kind === "own" ? 7 : radius + 1.5);
      pen.stroke();
    }
    pen.globalAlpha = 1;
  }

  /** The nearest point, since there may be several ops to a pixel. */
  pick({ offsetX: x, offsetY: y }) {
    let best = { row: rows[this.stepAt(x)], distance: 12 };
    for (const row of rows.slice(this.stepAt(x - 12), this.stepAt(x + 12) + 1)) {
      for (const kind of kinds) {
        const verdict = row[kind][slotOf(row)];
        const distance = verdict && Math.hypot(this.x(row.step) - x, this.y(verdict.severity) - y);
        if (distance < best.distance) best = { row, distance };
      }
    }
    return this.target(best.row, slotOf(best.row));
  }
}

class HeatMap extends RowChart {
  lane = clamp(Math.floor(96 / devices.length), 4, 14);

  constructor(canvas) {
    super(canvas);
    canvas.style.height = `${this.lane * devices.length + 6}px`;
  }

  /** Ops share a cell when there are too many, so that a lone fault is never too thin to see. */
  get opsPerCell() {
    return Math.ceil(3 / Math.max(this.pitch, 1e-3));
  }

  /** The worst row of the cell that starts at `from`, among those that match the filter if any do. */
  cell(from, slot) {
    const all = rows.slice(from, Math.min(from + this.opsPerCell, this.span[1]));
    const matching = all.filter((row) => state.matches.has(row));
    const members = matching.length ? matching : all;
    const row = members[worstAt(members.map((each) => each[this.kind][slot]))];
    return { row, verdict: row[this.kind][slot], size: all.length };
  }

  paint() {
    this.kind = $("#kind").value;
    const gap = this.pitch > 6 ? 1 : 0;
    devices.forEach((device, slot) => {
      const y = 3 + slot * this.lane;
      if (slot % Math.ceil(12 / this.lane) === 0) {
        this.label(`device ${device}`, LEFT - 8, y + this.lane / 2);
      }
      for (let from = this.span[0]; from < this.span[1]; from += this.opsPerCell) {
        const { row, verdict, size } = this.cell(from, slot);
        if (!verdict) continue;
        const [left, right] = [from, from + size].map((step) => Math.round(this.x(step - 0.5)));
        const colour = tone(verdict) || (verdict.maxAbs ? "accumulated" : "exact");
        const depth = colour === "accumulated" ? 0.15 + 0.85 * share(verdict.severity, 0) ** 3 : 1;
        const opacity = depth * (state.matches.has(row) ? 1 : 0.12);
        this.box(colour, left, y, right - left - gap, this.lane - 1, opacity);
      }
    });
    this.outlineSelection();
  }

  outlineSelection() {
    if (state.step === null || state.step < this.span[0] || state.step >= this.span[1]) return;
    const width = Math.max(this.pitch, 7) + 2;
    Object.assign(this.pen, { strokeStyle: colours.ink, lineWidth: 1.5 });
    const [x, y] = [this.x(state.step) - width / 2, 1.5 + state.slot * this.lane];
    this.pen.strokeRect(x, y, width, this.lane + 2);
  }

  pick({ offsetX: x, offsetY: y }) {
    const slot = clamp(Math.floor((y - 3) / this.lane), 0, devices.length - 1);
    const step = this.stepAt(x);
    return this.target(this.cell(step - ((step - this.span[0]) % this.opsPerCell), slot).row, slot);
  }
}
