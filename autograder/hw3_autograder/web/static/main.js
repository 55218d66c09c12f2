// The entry point: connects events to the other modules, and polls the server.

import { sendRequest } from "./api.js";
import { loadRows, showMessage } from "./cards.js";
import { createElement, createField, select, showDialog, sleep } from "./dom.js";
import { handleKey } from "./keys.js";
import { renderHeader, renderList } from "./layout.js";
import { releaseLeases } from "./leases.js";
import { editStudentMark, listDrafts } from "./marking.js";
import { installFormHandlers } from "./pages.js";
import { renderPanel } from "./panel.js";
import { openAddress, pollServer } from "./router.js";
import { config, hasUnsavedForm, requestRender, state } from "./state.js";

const POLL_INTERVAL = 3000, JOB_POLL_INTERVAL = 700;

async function askForAuthor() {
  const input = createElement("input", { required: true, maxLength: 80, value: state.author || config.default_author, onfocus: () => input.select() });
  do await showDialog("Who is marking?", [createField("The history shows this name beside your changes.", input)], { ok: "Start" });
  while (!input.value.trim());
  state.author = input.value.trim();
  localStorage.setItem("hw3-marker", state.author);
  requestRender();
}

addEventListener("render", () => {
  renderHeader();
  renderList();
  renderPanel();
});
addEventListener("keydown", handleKey);
// A click in the feedback preview moves the focus into its document.
document.addEventListener("load", ({ target }) => target.contentDocument?.addEventListener("keydown", handleKey), true);
addEventListener("beforeunload", (event) => (state.pendingChanges.size || state.drafts.size || hasUnsavedForm()) && event.preventDefault());
addEventListener("pagehide", () => {
  sessionStorage.setItem("hw3-page", state.pageId);
  if (state.leasedCards.length && !config.is_read_only) releaseLeases();
});
addEventListener("click", ({ target }) => {
  const button = target.closest("[data-edit-item]");
  if (button) editStudentMark(state.card, button.dataset.editItem || undefined);
  if (target.closest("a[href^='#']")?.hash === location.hash) openAddress(); // no hashchange follows
});
installFormHandlers();
select("#search").oninput = loadRows;
select("#status").onclick = listDrafts;
select("#author").onclick = config.hub_user ? null : askForAuthor;

history.replaceState(null, "", location.pathname + location.hash); // without the login token
showMessage("Opening the course…", true);
const [reply] = await Promise.all([sendRequest("get_summary"), state.author || config.is_read_only || askForAuthor()]);
if (reply.error) showMessage(reply.error);
else {
  addEventListener("hashchange", openAddress);
  await openAddress();
  for (let lastPollTime = performance.now(); ; await sleep(JOB_POLL_INTERVAL)) {
    if (!state.summary.is_job_running && performance.now() - lastPollTime < POLL_INTERVAL) continue;
    await pollServer();
    lastPollTime = performance.now();
  }
}
