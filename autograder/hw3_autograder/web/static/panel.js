// Renders the panel beside a card: criteria or quarters, comments, and the save button.

import { createButton, createElement, createKey, formatNumber, parseHtml, select, updateChildren } from "./dom.js";
import * as marking from "./marking.js";
import { skipCard } from "./router.js";
import { config, getDraft, getQuestion, isMarking, state } from "./state.js";

const QUARTER_NAMES = ["Nothing", "A quarter", "Half", "Three quarters", "Full marks"];
let renderedCard = null;

const createOption = (tone, onclick, ...children) =>
  createElement("button", { type: "button", className: `option ${tone}`, ariaPressed: String(Boolean(tone)), onclick }, ...children);
const createPoints = (points, ...children) => createElement("span", { className: "n" }, formatNumber(points), ...children);

function createCriteria(card, { halves }) {
  const { criteria } = getQuestion(card), weightSum = criteria.reduce((sum, { weight }) => sum + weight, 0);
  const rows = criteria.map(({ html, weight, rate }, index) => createElement("div", { className: "option-row" },
    createOption(["", "half", "full"][halves?.[index] ?? 0], () => marking.toggleCriterion(card, index, 2),
      createKey(index < 9 ? index + 1 : ""), createElement("span", { innerHTML: html }),
      createPoints(weight, createElement("small", { title: "The share of this criterion's points that the marked essays got" }, rate != null && `${Math.round(100 * rate)}%`))),
    createOption(halves?.[index] === 1 ? "half" : "", () => marking.toggleCriterion(card, index, 1), createKey(marking.HALF_KEYS[index]?.toUpperCase()), "½")));
  const tools = createElement("div", { className: "tools" },
    createButton("0", "None", () => marking.clearCriteria(card), { className: halves && !halves.some(Boolean) ? "on" : "" }),
    createButton("X", "Other points", () => marking.enterPoints(card)), createButton("B", "Weights", () => marking.editWeights(card)));
  const warning = `The criteria add up to only ${formatNumber(weightSum)}, so nobody can get ${card.max_points}.`;
  return [...rows, tools, weightSum < card.max_points - 0.001 && createElement("p", { className: "note" }, warning)];
}

function createQuarters(card, { points }) {
  const rows = QUARTER_NAMES.map((name, count) => createOption(points === (count / 4) * card.max_points ? "full" : "",
    () => marking.toggleQuarters(card, count), createKey(count), createElement("span", {}, name), createPoints((count / 4) * card.max_points)));
  return [...rows, createElement("div", { className: "tools" }, createButton("X", "Other points", () => marking.enterPoints(card)))];
}

function createComments(card, { comments }) {
  const keyed = marking.getKeyedComments(card);
  const rows = [...keyed, ...comments.filter((text) => !keyed.includes(text))].map((text, index) => text && createElement("div", { className: "option-row" },
    createOption(comments.includes(text) ? "comment" : "", () => marking.toggleComment(card, text),
      createKey(marking.COMMENT_KEYS[index]?.toUpperCase()), createElement("span", {}, text)),
    state.view === "essays" && createElement("button",
      { type: "button", className: "option edit", title: "Reword this comment for everyone", onclick: () => marking.rewordComment(card, text) }, "Edit")));
  return [createElement("h2", {}, "Comments"), ...rows,
    createElement("div", { className: "tools" }, createButton("C", "New comment", () => marking.writeComment(card)))];
}

function getDraftPoints(card, { halves, points }) {
  if (!halves) return points ?? (card.proposed_points || null);
  const earned = getQuestion(card).criteria.reduce((sum, { weight }, index) => sum + (weight * (halves[index] ?? 0)) / 2, 0);
  return Math.min(card.max_points, earned);
}

function getSaveLabel(card, { points }) {
  if (state.view === "essays") return "Save and next";
  if (points != null) return `Give ${formatNumber(points)} to ${card.member_count > 1 ? `all ${card.member_count}` : "this answer"}`;
  return card.proposed_points ? `Accept ${formatNumber(card.proposed_points)}` : "Choose a mark";
}

export function renderPanel() {
  const { card } = state, panel = select("#panel"), isNewCard = card !== renderedCard;
  renderedCard = card;
  panel.hidden = !(isMarking() || card?.panel_html || (state.isLoading && ["essays", "groups", "students"].includes(state.view)));
  if (isNewCard) panel.replaceChildren(parseHtml(isMarking() ? '<fieldset class="scrolling"></fieldset><footer></footer>' : card?.panel_html ?? ""));
  if (!isMarking()) return;
  const draft = getDraft(card), [controls, footer] = panel.children;
  const total = createElement("p", { className: "total" }, createElement("b", { id: "total" }, formatNumber(getDraftPoints(card, draft))), ` / ${card.max_points}`);
  const options = state.view === "essays" ? createCriteria(card, draft) : createQuarters(card, draft);
  controls.disabled = config.is_read_only;
  updateChildren(controls, total, ...[...options, ...createComments(card, draft)].filter(Boolean));
  updateChildren(footer,
    createButton("Enter", getSaveLabel(card, draft), () => marking.saveMark(card), { id: "save", className: "primary", disabled: config.is_read_only || !state.isSeen }),
    createButton("→", "Skip", skipCard), createButton("Z", "Undo", marking.undoLastChange, { disabled: config.is_read_only }));
}
