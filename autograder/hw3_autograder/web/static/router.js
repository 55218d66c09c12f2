// Tabs and their addresses: #VIEW[/ITEM][/ID][?query=TEXT].

import { sendRequest } from "./api.js";
import { loadRows, openCard, showMessage } from "./cards.js";
import { select } from "./dom.js";
import { renewLeases, showLeasedEssay, showNextEssay } from "./leases.js";
import { openPage, refreshPage } from "./pages.js";
import { config, getCurrentTab, hasUnsavedForm, isCurrentTab, listTabs, state } from "./state.js";

const isLeasing = () => state.view === "essays" && !config.is_read_only;
export const getTabAddress = (tab) => `#${tab.view}${tab.item && "/" + encodeURIComponent(tab.item)}`;
let listedRevision;

/** Open the row that a tab starts on. A student is opened only by a search, a link or a click. */
function openDefaultRow() {
  const row = state.view === "students" ? null : state.view === "groups" ? state.rows.find((group) => group.is_waiting) : state.rows[0];
  const text = getCurrentTab().emptyText;
  if (row) return openCard(row.id);
  if (select("#main .empty h1")?.textContent !== text) showMessage(text);
}

async function openTab({ view, item }, id = "", query = "") {
  if (hasUnsavedForm() && !confirm("The late policy is not saved. Leave this page, and discard it?")) {
    return history.replaceState(null, "", `#${state.view}`);
  }
  const hadLeases = isLeasing();
  Object.assign(state, { view, item, leasedCards: [], rows: [] });
  select("#search").value = query;
  if (hadLeases && !isLeasing()) renewLeases();
  if (!getCurrentTab().emptyText) return openPage();
  if (id) return Promise.all([openCard(id), loadRows()]);
  const isStillShown = showMessage("Opening…", true);
  if (isLeasing()) return Promise.all([renewLeases(), loadRows()]);
  await loadRows();
  if (isStillShown()) await (query && state.rows.length ? openCard(state.rows[0].id) : openDefaultRow());
}

export function openAddress() {
  const [path, parameters] = location.hash.slice(1).split("?");
  const [view, ...parts] = path.split("/").map(decodeURIComponent);
  const tabs = listTabs().filter((tab) => tab.view === view);
  const tab = tabs.find(({ item }) => item === parts[0]) ?? tabs[0] ?? listTabs()[0];
  return openTab(tab, parts[tab.item ? 1 : 0], new URLSearchParams(parameters).get("query") ?? "");
}

export function navigateTo(tab, id) {
  if (!listTabs().some(({ view }) => view === tab.view)) return;
  history.pushState(null, "", getTabAddress(tab));
  return openTab(tab, id);
}

export function openNextTab() {
  const tabs = listTabs();
  return navigateTo(tabs[(tabs.findIndex(isCurrentTab) + 1) % tabs.length]);
}

export function openAdjacentRow(offset) {
  const row = state.rows[state.rows.findIndex(({ id }) => id === state.selectedId) + offset];
  if (row) openCard(row.id);
  else if (isLeasing() && offset < 0) showLeasedEssay();
}

export const skipCard = () => (isLeasing() ? showNextEssay() : openAdjacentRow(1));

/** Show what other markers and running jobs have changed. An essay or a group that is open is never replaced. */
export async function pollServer() {
  const wasJobRunning = state.summary.is_job_running;
  await (isLeasing() ? renewLeases() : sendRequest("get_summary"));
  const hasNewResults = wasJobRunning && !state.summary.is_job_running;
  if (hasNewResults && state.view === "students" && state.card && !select("dialog")) openCard(state.card.id);
  if (!getCurrentTab()) return openAddress();
  if (!getCurrentTab().emptyText) return refreshPage();
  if (state.summary.revision === listedRevision) return;
  listedRevision = state.summary.revision;
  await loadRows();
  const isIdle = !state.selectedId && !state.isLoading && !state.pendingChanges.size && !select("#search").value;
  if (isIdle && !isLeasing() && getCurrentTab()?.emptyText) await openDefaultRow();
}
