// The essays that are reserved for this browser tab, prefetched so that the next appears at once.

import { postJson, sendRequest } from "./api.js";
import { showCard, showMessage } from "./cards.js";
import { select, showToast } from "./dom.js";
import { getCurrentTab, state } from "./state.js";

const PREFETCH_COUNT = 3;
let lastLeasedId = null;

/** Renew the leases, and top them up if an essay tab is open. Any other tab releases them. */
export async function renewLeases() {
  let sent;
  const reply = await sendRequest("lease_essays", () => {
    const isOpen = state.view === "essays";
    const heldIds = isOpen ? [...state.leasedCards, ...state.pendingChanges].map(({ id }) => id).filter(Boolean) : [];
    const isServerBehind = state.pendingChanges.size > PREFETCH_COUNT; // so that unsaved marks cannot pile up
    const count = isOpen && !isServerBehind ? Math.max(0, PREFETCH_COUNT - state.leasedCards.length) : 0;
    return (sent = { item: state.item, held_ids: heldIds, last_id: lastLeasedId, count });
  });
  if (state.view !== "essays" || sent.item !== state.item) return;
  const isIdle = !state.selectedId && !select("#search").value;
  if (reply.error) return isIdle ? showMessage(reply.error) : showToast(reply.error);
  const isLost = (card) => reply.lost_ids.includes(card?.id);
  state.leasedCards = [...state.leasedCards.filter((card) => !isLost(card)), ...reply.cards];
  lastLeasedId = reply.cards.at(-1)?.id ?? lastLeasedId;
  if (isLost(state.card)) showToast("Another marker has taken that essay.");
  if ((isIdle && (sent.count || state.leasedCards.length)) || isLost(state.card)) showLeasedEssay();
}

export function showLeasedEssay() {
  if (state.leasedCards.length) return showCard(state.leasedCards[0]);
  const tab = getCurrentTab();
  const text = tab.count > state.pendingChanges.size ? "Other markers have the essays that are left." : tab.emptyText;
  if (select("#main .empty h1")?.textContent !== text) showMessage(text);
}

export function showNextEssay() {
  state.leasedCards = state.leasedCards.filter(({ id }) => id !== state.card?.id);
  if (state.leasedCards.length) showLeasedEssay();
  else showMessage("Looking for the next essay…", true);
  renewLeases();
}

export function releaseLeases() {
  postJson("lease_essays", { item: "", held_ids: [], last_id: null, count: 0 }, { keepalive: true }).catch(() => {});
}
