// Renders the header (tabs, progress and save status) and the list beside the card.

import { openCard } from "./cards.js";
import { createElement, formatNumber, select, updateChildren } from "./dom.js";
import { getTabAddress } from "./router.js";
import { config, getCurrentTab, getDraftKey, hasUnsavedForm, isCurrentTab, listTabs, state } from "./state.js";

function getSaveStatus() {
  const { pendingChanges, drafts, card } = state;
  if (config.is_read_only) return ["soft", "Read-only"];
  if (pendingChanges.size) return state.connectionError || select("dialog .refusal") ? ["bad", "Not saved"] : ["soft", "Saving…"];
  if (hasUnsavedForm() || (drafts.size === 1 && card && drafts.has(getDraftKey(card)))) return ["part", "Not saved yet"];
  if (drafts.size) return ["part", `${drafts.size} begun, not saved`];
  return ["good", state.hasSaved ? "Saved" : ""];
}

function getProblem() {
  const count = state.pendingChanges.size;
  const publishError = state.summary?.publish_error;
  if (!state.connectionError) return publishError ? `Marks are saved, but grades.csv and the feedback lag behind: ${publishError}` : "";
  const unsaved = count ? `${count === 1 ? "1 change is" : `${count} changes are`} NOT saved. ` : "";
  return `${unsaved}${state.connectionError} Trying again…`;
}

export function renderHeader() {
  const [className, textContent] = getSaveStatus(), problem = getProblem(), { summary } = state;
  Object.assign(select("#status"), { className, textContent, disabled: !state.drafts.size });
  Object.assign(select("#problem"), { textContent: problem, hidden: !problem });
  select("#author").textContent = state.author;
  if (!summary) return;
  const finalCount = summary.tag_counts.final ?? 0, title = summary.title || "hw3";
  updateChildren(select("#tabs"), ...listTabs().map((tab) =>
    createElement("a", { href: getTabAddress(tab), ariaCurrent: isCurrentTab(tab) ? "page" : null }, tab.title,
      Boolean(tab.count || tab.badge) && createElement("span", { className: tab.count ? "count due" : "count" }, tab.count || tab.badge))));
  Object.assign(select("#progress"), { max: summary.student_count || 1, value: finalCount });
  select("#final").textContent = `${finalCount} of ${summary.student_count} final`;
  select("#totals").hidden = !summary.student_count;
  select("#title").textContent = title;
  document.title = `${getCurrentTab()?.title ?? "Desk"} · ${title}`;
}

export function renderList() {
  const tab = getCurrentTab();
  select("#list").hidden = !tab?.emptyText;
  select("#search").placeholder = { essays: "Search the essays", students: "Find by name or ID" }[state.view] ?? "Search";
  select("#list-title").textContent = tab?.listTitle ?? "";
  const buttons = state.rows.map((row) => createElement("button", {
    type: "button", tabIndex: -1, value: row.id, onclick: () => openCard(row.id),
    className: `row ${row.is_waiting ? "waiting" : ""} ${row.id === state.selectedId ? "current" : ""}`,
  }, createElement("b", {}, row.title), createElement("span", { className: "n" }, row.points == null ? "" : formatNumber(row.points)), createElement("small", {}, row.detail)));
  if (updateChildren(select("#rows"), ...buttons)) select("#rows .current")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}
