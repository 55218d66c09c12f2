// The explorer's two hosts: a notebook, through anywidget, and a standalone page.
import { createButton, createHtml } from "./dom.js";
import { Explorer } from "./explorer.js";
import { clamp } from "./vectors.js";

const SYNCED_KEYS = ["query", "table", "compare", "view"];
/** Browsers limit the rate of history updates. */
const ADDRESS_DELAY_MS = 200;

function mountWidget({ model, el }) {
  const root = el.appendChild(createHtml("div"));
  const readState = () => Object.fromEntries(SYNCED_KEYS.map((key) => [key, model.get(key)]));
  let isSending = false;
  const save = createButton("Save picture", undefined, () => {
    explorer.status.textContent = "Waiting for the kernel to save the picture…";
    model.send("save");
  });
  const explorer = new Explorer(root, {
    names: model.get("names"),
    menu: model.get("menu"),
    hasKernel: true,
    buttons: [save],
    onChange(state) {
      save.disabled = !explorer.answer?.query;
      isSending = true;
      for (const key of SYNCED_KEYS) model.set(key, state[key]);
      model.set("status", "");
      isSending = false;
      model.save_changes();
    },
  });
  // The model is mid-update in a change event, so these handlers do not write to it.
  const receiveState = () => {
    if (isSending) return;
    explorer.addTables(model.get("encoded"));
    Object.assign(explorer.state, readState(), { camera: null });
    explorer.render();
    save.disabled = !explorer.answer?.query;
  };
  for (const key of [...SYNCED_KEYS, "encoded"]) model.on(`change:${key}`, receiveState);
  model.on("change:status", () => (explorer.status.textContent = model.get("status")));
  receiveState();
}

/** Return the state in the address's fragment. Missing and invalid values come from `defaults`. */
function readAddress(defaults, tableNames) {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const read = (key, allowed) => {
    const value = parameters.get(key);
    return value !== null && (!allowed || allowed.includes(value)) ? value : defaults[key];
  };
  const [x, y, zoom] = (parameters.get("camera") ?? "").split("_").map(Number);
  const progress = Number(parameters.get("progress") ?? 1);
  return {
    query: read("query"),
    table: read("table", tableNames),
    compare: read("compare", ["", ...tableNames]),
    view: read("view", ["query", "pca", "tsne"]),
    progress: Number.isFinite(progress) ? clamp(progress, 0, 1) : 1,
    camera: Number.isFinite(x + y + zoom) ? { x, y, zoom: clamp(zoom, 0.5, 500) } : null,
  };
}

function formatAddress(state, defaults) {
  const changed = SYNCED_KEYS.filter((key) => state[key] !== defaults[key]);
  const parameters = new URLSearchParams(changed.map((key) => [key, state[key]]));
  if (state.progress < 1) parameters.set("progress", state.progress.toFixed(3));
  if (state.camera) {
    const { x, y, zoom } = state.camera;
    parameters.set("camera", [x, y, zoom].map((value) => value.toPrecision(6)).join("_"));
  }
  return `#${parameters}`;
}

export function mountPage(root, data) {
  let timer;
  /** Whether the current history entry holds a committed query, which must not be replaced. */
  let isEntryCommitted = true;
  let entryQuery;
  const writeAddress = () => {
    clearTimeout(timer);
    const { state } = explorer;
    const address = formatAddress(state, data);
    const isNewQuery = state.query !== entryQuery;
    try {
      if (isNewQuery && isEntryCommitted) history.pushState(null, "", address);
      else if (address !== (location.hash || "#")) history.replaceState(null, "", address);
    } catch (error) {
      // A srcdoc iframe has no writable history, and Safari throws above its rate limit.
      if (error.name !== "SecurityError") throw error;
    }
    if (isNewQuery) [entryQuery, isEntryCommitted] = [state.query, false];
  };
  const toggleTheme = () => {
    const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
    root.style.colorScheme = root.style.colorScheme ? "" : isDark ? "light" : "dark";
  };
  const explorer = new Explorer(root, {
    ...data,
    buttons: [createButton("◐", "Switch theme", toggleTheme)],
    onChange() {
      clearTimeout(timer);
      timer = setTimeout(writeAddress, ADDRESS_DELAY_MS);
    },
    onCommit() {
      writeAddress();
      isEntryCommitted = true;
    },
  });
  explorer.addTables(data.encoded);
  const showAddress = () => {
    const state = readAddress(data, Object.keys(data.encoded));
    [entryQuery, isEntryCommitted, explorer.isTyping] = [state.query, true, false];
    explorer.update(state);
  };
  // Unlike hashchange, popstate fires before `timer` can write the old state to the new entry.
  addEventListener("popstate", showAddress);
  showAddress();
}

export default { render: mountWidget };
