// Keyboard shortcuts.

import { openFirstMatch } from "./cards.js";
import { select } from "./dom.js";
import * as marking from "./marking.js";
import { navigateTo, openAdjacentRow, openNextTab, skipCard } from "./router.js";
import { config, isMarking, state } from "./state.js";

function getMarkingHandler({ key, code, shiftKey }, card) {
  const letter = key.toLowerCase(), isEssay = state.view === "essays";
  const halfIndex = [...marking.HALF_KEYS].indexOf(letter), commentIndex = [...marking.COMMENT_KEYS].indexOf(letter);
  if (/^(Digit|Numpad)\d$/.test(code) && !/^(Arrow|Page|[?/])/.test(key)) {
    const digit = Number(code.at(-1));
    if (!isEssay) return () => marking.toggleQuarters(card, digit);
    return () => (digit ? marking.toggleCriterion(card, digit - 1, shiftKey ? 1 : 2) : marking.clearCriteria(card));
  }
  if (isEssay && halfIndex >= 0) return () => marking.toggleCriterion(card, halfIndex, 1);
  if (commentIndex >= 0) return () => marking.toggleComment(card, marking.getKeyedComments(card)[commentIndex]);
  const handler = { enter: marking.saveMark, c: marking.writeComment, x: marking.enterPoints, b: isEssay && marking.editWeights }[letter];
  return handler && (() => handler(card));
}

function focusStudentSearch() {
  navigateTo({ view: "students", item: "" });
  select("#search").focus();
}

function getHandler(event) {
  const { card } = state, canEdit = !config.is_read_only, hasList = !select("#list").hidden;
  return (canEdit && isMarking() && getMarkingHandler(event, card)) || {
    x: canEdit && card?.marks && (() => marking.editStudentMark(card)),
    z: canEdit && hasList && !state.isLoading && marking.undoLastChange,
    m: () => select("#guide")?.toggleAttribute("open"),
    n: focusStudentSearch,
    v: openNextTab,
    "?": () => select("#help").click(),
    "/": () => select("#search").select(),
    arrowdown: hasList && (() => openAdjacentRow(1)),
    arrowup: hasList && (() => openAdjacentRow(-1)),
    arrowleft: hasList && (() => openAdjacentRow(state.view === "essays" ? 1 : -1)),
    arrowright: hasList && skipCard,
  }[event.key.toLowerCase()];
}

export function handleKey(event) {
  const { key, target } = event, hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (select("dialog[open]") || event.defaultPrevented || !state.view || (hasModifier && key !== "z")) return;
  if (target === select("#search")) {
    if (["Enter", "ArrowDown", "Escape"].includes(key)) select("#main").focus();
    if (["Enter", "ArrowDown"].includes(key)) openFirstMatch();
    return;
  }
  if (target.matches("input, select, textarea") || (key === "Enter" && target.matches("a, summary, button:focus-visible"))) return;
  const handler = getHandler(event);
  if (!handler) return;
  event.preventDefault();
  if (!event.repeat || key === "ArrowDown" || key === "ArrowUp") handler();
}
