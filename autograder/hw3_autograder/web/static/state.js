// What the browser tab knows. The header, the list and the panel are functions of this state.

export const config = JSON.parse(document.body.dataset.config);
export const createId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export const state = {
  pageId: sessionStorage.getItem("hw3-page") ?? createId(), // kept over a reload, with its leases
  author: config.hub_user || localStorage.getItem("hw3-marker") || "",
  summary: null, // counts, criteria and reusable comments; every reply carries it
  view: "",
  item: "", // the question, if `view` is "essays"
  rows: [],
  selectedId: null, // the row that is open or loading
  card: null, // what is on screen; null while another card loads, so that no key acts on it
  isLoading: false,
  isSeen: false, // `card` has been on screen for MIN_DISPLAY_TIME
  leasedCards: [],
  drafts: new Map(), // unsaved marks, each with the version that it was begun on
  pendingChanges: new Set(),
  undoStack: [],
  connectionError: "",
  hasSaved: false,
};
sessionStorage.removeItem("hw3-page"); // a duplicated tab gets its own id

export const requestRender = () => dispatchEvent(new Event("render"));

const createTab = (view, title, properties) => ({ view, item: "", title, ...properties });

/** A tab with `emptyText` has a list beside its main pane. */
export function listTabs() {
  if (!state.summary) return [];
  const { title, essay_counts, doubt_count, tag_counts, student_count, grading } = state.summary;
  const [done, total] = grading.at(-1) ?? [];
  const markingTabs = [
    ...Object.entries(essay_counts).map(([item, count]) => createTab("essays", item, {
      item, count, listTitle: config.is_read_only ? "Essays" : "Marked, newest first",
      emptyText: student_count > (tag_counts.stale ?? 0) ? "Every essay is marked." : "Nothing is graded yet.",
    })),
    createTab("groups", "Doubts", { count: doubt_count, listTitle: "Largest first", emptyText: "No answer is in doubt." }),
    createTab("shared", "Shared work", { listTitle: "Pairs", emptyText: "No shared work was found." }),
    createTab("students", "Students", { count: tag_counts.attention, emptyText: "Choose a student from the list." }),
  ];
  return [
    createTab("overview", "Overview"), createTab("release", "Release"),
    createTab("grade", "Grade", { badge: total ? `${Math.floor((100 * done) / total)}%` : grading.length ? "…" : "" }),
    ...(title ? markingTabs : []), createTab("deadline", "Deadline"), createTab("export", "Export"),
  ];
}

export const isCurrentTab = (tab) => tab.view === state.view && tab.item === state.item;
export const getCurrentTab = () => listTabs().find(isCurrentTab);
export const hasUnsavedForm = () => Boolean(document.querySelector("#main [data-preview][data-edited]"));
export const isMarking = () => Boolean(state.card) && ["essays", "groups"].includes(state.view);
export const getQuestion = (card) => ({ criteria: state.summary.criteria[card.item] ?? [], comments: state.summary.comments[card.item] ?? [] });
export const getDraftKey = (card) => `${card.item}/${card.id}`;

export function getDraft(card) {
  const { id, item, title, version, halves, points, comments } = card;
  return state.drafts.get(getDraftKey(card)) ?? { view: state.view, id, item, title, version, halves, points, comments };
}
