// What a marker does. Each function takes the card that was on screen when the marker began it.

import { saveChange } from "./api.js";
import { loadRows, openCard, restartSeenTimer, showMessage } from "./cards.js";
import { createElement, createField, formatNumber, select, showDialog, showToast } from "./dom.js";
import { showNextEssay } from "./leases.js";
import { navigateTo } from "./router.js";
import { getCurrentTab, getDraft, getDraftKey, getQuestion, requestRender, state } from "./state.js";

export const HALF_KEYS = "qwertyuio", COMMENT_KEYS = "asdfghjkl";
const keyedComments = new Map(); // by item

function updateDraft(card, change) {
  state.drafts.set(getDraftKey(card), { ...getDraft(card), ...change });
  requestRender();
}

export function toggleCriterion(card, index, halfCount) {
  const halves = getQuestion(card).criteria.map((_, other) => getDraft(card).halves?.[other] ?? 0);
  if (index < halves.length) updateDraft(card, { halves: halves.with(index, halves[index] === halfCount ? 0 : halfCount) });
}

export const clearCriteria = (card) => updateDraft(card, { halves: getQuestion(card).criteria.map(() => 0) });

export function toggleQuarters(card, quarterCount) {
  const points = (quarterCount / 4) * card.max_points;
  if (quarterCount <= 4) updateDraft(card, { points: getDraft(card).points === points ? null : points });
}

export function toggleComment(card, text) {
  const { comments } = getDraft(card);
  if (text) updateDraft(card, { comments: comments.includes(text) ? comments.filter((other) => other !== text) : [...comments, text] });
}

/** The comment of each key. A comment keeps its key, and one that nobody uses any longer frees it. */
export function getKeyedComments(card) {
  const drafts = [...state.drafts.values()].filter(({ item }) => item === card.item);
  const pending = [...state.pendingChanges].flatMap(({ item, comment }) => (item === card.item && comment ? comment.split("\n\n") : []));
  const inUse = new Set([...getQuestion(card).comments, ...pending, ...drafts.flatMap(({ comments }) => comments)]);
  const previous = keyedComments.get(card.item) ?? [];
  const unassigned = [...inUse].filter((text) => !previous.includes(text));
  const current = [...COMMENT_KEYS].map((_, index) => (inUse.has(previous[index]) ? previous[index] : unassigned.shift()));
  keyedComments.set(card.item, current);
  return current;
}

export async function saveMark(card) {
  const draft = getDraft(card), { view, item } = state, { id, title } = card, { halves } = draft;
  const points = draft.points ?? card.proposed_points;
  if (!state.isSeen) return showToast("Not saved: this answer has only just appeared.");
  if (!halves && !points && draft.points !== 0) return showToast("Choose a mark first, or press 0 for no points.");
  const common = { id, item: card.item, version: draft.version, comment: draft.comments.join("\n\n") };
  const [name, values] = view === "groups" ? ["decide_group", { points }]
    : halves ? ["mark_essay", { halves }] : ["set_points", { points, reason: "points given directly" }];
  const saving = saveChange(name, { ...common, ...values }, title, { view, item, id, title, draft });
  state.drafts.delete(getDraftKey(card));
  if (view === "essays") showNextEssay();
  else {
    state.rows = state.rows.map((row) => (row.id === id ? { ...row, is_waiting: false } : row));
    const nextRow = state.rows.find((row) => row.is_waiting);
    if (nextRow) openCard(nextRow.id);
    else showMessage(getCurrentTab().emptyText);
  }
  const reply = await saving;
  if (reply.error && !reply.is_conflict) state.drafts.set(getDraftKey(card), draft); // to be saved once the cause is gone
  if (!state.pendingChanges.size) await loadRows();
}

export async function undoLastChange() {
  const entry = state.undoStack.pop();
  if (!entry) return showToast("There is nothing to undo.");
  const undoing = saveChange("undo_change", { target_id: entry.changeId, id: entry.draft && entry.id }, `undoing ${entry.title}`);
  const [reply] = await Promise.all([undoing, navigateTo(entry, entry.id)]);
  if (reply.error) return;
  showToast(`Undone: ${entry.title}`);
  const { card } = state;
  if (entry.draft && card?.id === entry.id && card.is_waiting) updateDraft(card, { ...entry.draft, version: card.version });
}

/** Save a change that may alter `card`, and show `card` as it is afterwards. */
async function saveAndReload(card, name, parameters, title) {
  await saveChange(name, parameters, title, { view: state.view, item: state.item, id: card.id, title });
  await Promise.all([state.card === card && openCard(card.id), loadRows()]);
}

export async function writeComment(card) {
  const input = createElement("textarea", { rows: 3, required: true, maxLength: 2000 });
  const matches = createElement("div", { className: "stack" });
  const useComment = (text) => {
    input.value = text;
    input.form.requestSubmit(input.form.querySelector(".primary"));
  };
  input.oninput = () => matches.replaceChildren(...getQuestion(card).comments
    .filter((text) => text.toLowerCase().includes(input.value.toLowerCase())).slice(0, 5)
    .map((text) => createElement("button", { type: "button", onclick: () => useComment(text) }, text)));
  const label = "The student sees this. Markdown and $formulas$ work, and you can use it again with one key.";
  if (!(await showDialog("New comment", [createField(label, input), matches], { ok: "Add", "": "Cancel" }))) return;
  if (card.proposed_points && getDraft(card).points == null) restartSeenTimer(); // a doubled Enter accepts nothing
  const paragraphs = input.value.split(/\n\s*\n/).map((text) => text.trim()).filter(Boolean);
  updateDraft(card, { comments: [...new Set([...getDraft(card).comments, ...paragraphs])] });
}

export async function rewordComment(card, oldText) {
  const input = createElement("textarea", { rows: 3, value: oldText, maxLength: 2000 });
  if (!(await showDialog("Reword this comment for everyone", [createField("Leave it empty to remove it from every essay.", input)]))) return;
  const newText = input.value.trim().replace(/\n\s*\n/g, "\n");
  for (const draft of state.drafts.values()) draft.comments = draft.comments.map((text) => (text === oldText ? newText : text)).filter(Boolean);
  await saveAndReload(card, "reword_comment", { item: card.item, old_text: oldText, new_text: newText }, "a comment's wording");
}

export async function editWeights(card) {
  const { criteria } = getQuestion(card), total = createElement("p", { className: "soft" });
  const getWeights = () => inputs.map((input) => input.valueAsNumber || 0);
  const updateTotal = () => {
    total.textContent = `Together ${formatNumber(getWeights().reduce((sum, weight) => sum + weight))} of ${card.max_points}. Every marked essay follows.`;
  };
  const inputs = criteria.map(({ weight }) => createElement("input",
    { type: "number", min: 0, step: "any", required: true, value: weight, oninput: updateTotal, onfocus: ({ target }) => target.select() }));
  const fields = criteria.map(({ html }, index) => createElement("label", { className: "inline" }, createElement("span", { innerHTML: html }), inputs[index]));
  updateTotal();
  if (!(await showDialog("What each criterion is worth", [...fields, total]))) return;
  const parameters = { item: card.item, weights: getWeights(), seen_weights: criteria.map(({ weight }) => weight) };
  await saveAndReload(card, "set_weights", parameters, "the criteria's weights");
}

export async function enterPoints(card) {
  const input = createElement("input", { type: "number", min: 0, max: card.max_points, step: "any", required: true });
  if (!(await showDialog("Other points", [createField(`Out of ${card.max_points}`, input)], { ok: "Set", "": "Cancel" }))) return;
  updateDraft(card, { points: input.valueAsNumber, halves: null });
}

/** Change the points or the comment of one of a student's items. */
export async function editStudentMark(card, item = select("#panel .marks button")?.dataset.editItem ?? Object.keys(card.marks)[0]) {
  const options = Object.entries(card.marks).map(([name, mark]) => new Option(`${name}  (${formatNumber(mark.points)} / ${mark.max_points})`, name));
  if (!options.length) return showToast("This submission is not graded yet.");
  const itemInput = createElement("select", {}, ...options);
  const pointsInput = createElement("input", { type: "number", min: 0, step: "any", onfocus: ({ target }) => target.select() });
  const reasonInput = createElement("input", { required: true, pattern: ".*\\S.*" });
  const commentInput = createElement("textarea", { rows: 2 });
  itemInput.value = item;
  itemInput.onchange = () => {
    const mark = card.marks[itemInput.value];
    Object.assign(pointsInput, { value: mark.manual_points ?? "", max: mark.max_points, placeholder: `automatic: ${formatNumber(mark.automatic_points)}` });
    commentInput.value = mark.comment;
  };
  itemInput.onchange();
  const fields = [createField("Item", itemInput), createField("Points. Leave this empty to give no mark of your own.", pointsInput),
    createField("Reason, for the history", reasonInput), createField("Comment, for the student", commentInput)];
  if (!(await showDialog(`Change a mark of ${card.title}`, fields))) return;
  await saveAndReload(card, "set_points", {
    id: card.id, item: itemInput.value, version: card.marks[itemInput.value].version,
    points: pointsInput.value === "" ? null : pointsInput.valueAsNumber, comment: commentInput.value.trim(), reason: reasonInput.value,
  }, `${itemInput.value} of ${card.title}`);
}

/** List the marks that were begun and not saved, to reopen or discard them. */
export async function listDrafts() {
  const drafts = [...state.drafts.values()];
  const buttons = drafts.map(({ title }, index) => createElement("button", { value: index }, `Open ${title}`));
  const choice = await showDialog("Begun, not saved", [createElement("div", { className: "stack" }, ...buttons)], { "": "Close", discard: "Discard all" });
  if (choice === "discard") state.drafts.clear();
  else if (choice) {
    const { view, item, id } = drafts[choice];
    await navigateTo({ view, item: view === "essays" ? item : "" }, id);
  }
  requestRender();
}
