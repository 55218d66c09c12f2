// The main pane and its list: loading and showing one essay, group, pair or student.

import { sendRequest } from "./api.js";
import { createElement, MIN_DISPLAY_TIME, parseHtml, select, showToast } from "./dom.js";
import { getDraftKey, requestRender, state } from "./state.js";

let generation = 0; // a reply is shown only if nothing else was shown or requested since
let seenTimer;

export function setMain(content, card = null, isLoading = false) {
  const main = select("#main");
  Object.assign(state, { card, isLoading, isSeen: false, selectedId: card?.id ?? null });
  main.dataset.id = card?.id ?? "";
  main.replaceChildren(content);
  main.scrollTop = 0;
  if (!document.activeElement.matches("#search, dialog *")) main.focus({ preventScroll: true });
  clearTimeout(seenTimer);
  generation++;
  requestRender();
}

/** Show `text` in place of the card. Return a function that says whether it is still shown. */
export function showMessage(text, isLoading = false) {
  const link = !isLoading && state.view !== "students" && createElement("a", { href: "#overview", className: "button" }, "See what is next");
  setMain(createElement("div", { className: isLoading ? "empty loading" : "empty" }, createElement("h1", {}, text), link), null, isLoading);
  const shownGeneration = generation;
  return () => generation === shownGeneration;
}

export function showCard(card) {
  const getAnswerHash = ({ version }) => version.split("/")[0];
  const draft = state.drafts.get(getDraftKey(card));
  if (state.view === "essays" && draft && getAnswerHash(draft) !== getAnswerHash(card)) state.drafts.delete(getDraftKey(card));
  if (state.view === "essays" && card.is_waiting) state.leasedCards = [card, ...state.leasedCards.filter(({ id }) => id !== card.id)];
  setMain(parseHtml(card.html), card);
  restartSeenTimer();
}

export function restartSeenTimer() {
  clearTimeout(seenTimer);
  state.isSeen = false;
  seenTimer = setTimeout(() => {
    state.isSeen = true;
    requestRender();
  }, MIN_DISPLAY_TIME);
}

export async function openCard(id) {
  const isStillShown = showMessage("Opening…", true);
  state.selectedId = id;
  requestRender();
  const reply = await sendRequest("get_card", { view: state.view, item: state.item, id });
  if (!isStillShown()) return;
  if (reply.card) return showCard(reply.card);
  showMessage(reply.error);
  state.selectedId = id; // polling leaves the message on screen
}

export async function loadRows() {
  if (select("#list").hidden) return;
  const { view, item } = state;
  let query;
  const reply = await sendRequest("list_rows", () => ({ view, item, query: (query = select("#search").value) }));
  if (view !== state.view || item !== state.item || query !== select("#search").value) return;
  if (reply.error) showToast(reply.error);
  state.rows = reply.rows ?? [];
  requestRender();
}

/** Open the first row that matches the search. Until then no card is open. */
export async function openFirstMatch() {
  const query = select("#search").value, isStillShown = showMessage("Searching…", true);
  const { rows } = await sendRequest("list_rows", { view: state.view, item: state.item, query });
  if (!isStillShown()) return;
  if (rows?.length) await openCard(rows[0].id);
  else showMessage(`Nothing matches “${query}”.`);
}
