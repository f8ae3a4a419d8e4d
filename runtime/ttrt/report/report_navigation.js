// The keyboard, and the address, which holds the selection so that a link can be sent.

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const row = rows[parseInt(asked.get("step"))];
  const slot = devices.indexOf(parseInt(asked.get("device")));
  if (row) select(row, slot < 0 ? undefined : slot);
  return Boolean(row);
}

function keepAddress() {
  // Browsers limit how often a page may do this, and a held key would pass that.
  clearTimeout(keepAddress.timer);
  keepAddress.timer = setTimeout(() => {
    if (state.step !== null) history.replaceState(null, "", address(rows[state.step], state.slot));
  }, 50);
}

/** Move through `list`. With nothing in it selected, any move starts from its top. */
function move(list, distance, slot) {
  const at = list.indexOf(rows[state.step]);
  const to = at < 0 && Number.isFinite(distance) ? 0 : at + distance;
  const row = list[clamp(to, 0, list.length - 1)];
  if (row) select(row, slot);
}

function moveDevice(distance) {
  if (state.step === null) return;
  select(rows[state.step], clamp(state.slot + distance, 0, devices.length - 1));
}

function moveToFailure(direction) {
  const beyond = (row) => state.step === null || (row.step - state.step) * direction > 0;
  const row = [...state.matches].filter((row) => beyond(row) && isPastLimit(row));
  if (row.length) select(row.at(direction > 0 ? 0 : -1));
}

/** Show `width` steps around the selection. */
function zoomTo(width) {
  const span = clamp(Math.round(width), Math.min(8, rows.length), rows.length);
  const middle = state.step ?? (state.zoom[0] + state.zoom[1]) / 2;
  const from = clamp(Math.round(middle - span / 2), 0, rows.length - span);
  update({ zoom: [from, from + span] });
}
const zoomWidth = () => state.zoom[1] - state.zoom[0];

function keyBindings(table) {
  const inTable = (distance) => () => {
    move(state.listed, distance);
    $("#viewport .selected")?.scrollIntoView({ block: "nearest" });
  };
  const inChart = (keepsDevice) => {
    const along = (distance) => () =>
      move([...state.matches], distance, keepsDevice ? state.slot : undefined);
    return {
      ...{ ArrowLeft: along(-1), ArrowRight: along(1), Home: along(-Infinity), End: along(Infinity) },
      ...{ ArrowUp: () => moveDevice(-1), ArrowDown: () => moveDevice(1) },
    };
  };
  const enterTable = () => {
    $("#viewport").focus();
    inTable(-Infinity)();
  };
  return {
    anywhere: {
      ...{ j: () => move(state.listed, 1), k: () => move(state.listed, -1) },
      ...{ h: () => moveDevice(-1), l: () => moveDevice(1) },
      ...{ n: () => moveToFailure(1), p: () => moveToFailure(-1) },
      ...{ "+": () => zoomTo(zoomWidth() / 2), "-": () => zoomTo(zoomWidth() * 2) },
      "=": () => zoomTo(zoomWidth() / 2),
      "/": () => $("#search").focus(),
      Escape: () => zoomTo(rows.length),
    },
    search: { Enter: enterTable, ArrowDown: enterTable },
    plot: inChart(false),
    map: inChart(true),
    viewport: {
      ...{ ArrowUp: inTable(-1), ArrowDown: inTable(1) },
      ...{ Home: inTable(-Infinity), End: inTable(Infinity) },
      ...{ PageUp: inTable(-table.pageSize), PageDown: inTable(table.pageSize) },
      ...{ ArrowLeft: () => moveDevice(-1), ArrowRight: () => moveDevice(1) },
    },
  };
}

function startNavigation(table) {
  addEventListener("hashchange", followAddress);
  listeners.push(keepAddress, (change) => {
    const hidden = state.step < state.zoom[0] || state.step >= state.zoom[1];
    if ("step" in change && hidden) zoomTo(zoomWidth());
  });
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const bindings = keyBindings(table);
    const typing = event.target.matches("#search, select");
    const action = bindings[event.target.id]?.[event.key] ?? (!typing && bindings.anywhere[event.key]);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
