"""Turn a notebook's answers into points and reasons, outside the student's process."""

from dataclasses import dataclass, replace

from hw3.marking.engine import MarkSheet
from hw3.marking.spec import Answer, FunctionSpec, MatrixSpec, Verdict
from hw3_autograder.authoring.assignment import AssertItem, Assignment, ManualItem
from hw3_autograder.marking.execution import ExecutionResult
from hw3_autograder.marking.feedback import (
    MAX_TEXT,
    Feedback,
    ReviewReason,
    build_feedback,
    compute_answer_hash,
)
from hw3_autograder.marking.review_reasons import UNRELIABLE_RESULTS, get_review_reason
from hw3_autograder.notebook import Dependencies, RecoveredNotebook, Template

#: The verdicts that grading has beside those of the marking rules.
BY_HAND, NOT_ASKED, NOT_READ = "marked by a person", "not asked", "not read"


@dataclass(frozen=True)
class Scorecard:
    items: dict[str, Feedback]
    points: dict[str, float | None]  # None where only a person can say


def mark_notebook(
    notebook: RecoveredNotebook, result: ExecutionResult, template: Template
) -> Scorecard:
    assignment, release = template.assignment, notebook.release
    dependencies, scorecard = Dependencies(notebook, template), Scorecard({}, {})
    givens = assignment.homework.get_givens(release.problem)
    sheet = MarkSheet(givens, assignment.worth, assignment.mistake_cost)
    matrices = [name for name, item in assignment.items.items() if isinstance(item, MatrixSpec)]
    for name, item in assignment.items.items():
        answer, max_points = result.answers.get(name, Answer()), assignment.worth[name]
        code, mark = dependencies.get_code(name, stop=assignment.items), None
        points: float | None
        if isinstance(item, ManualItem):
            feedback, points = _mark_essay(name, notebook, max_points)
        elif isinstance(item, AssertItem):
            feedback, points = _mark_test_cell(answer, max_points, code)
        else:
            mark, points = sheet.add_answer(item, answer), sheet.points[name]
            lost = points < max_points or not (max_points or mark.verdict is Verdict.RIGHT)
            feedback = build_feedback(mark, answer, code, lost=lost)

        is_essay = isinstance(item, ManualItem) and name not in release.missing_items
        has_lost = points is not None and points < max_points and not is_essay
        # Replaced numbers may be last year's, so even right answers to them are reviewed once.
        if has_lost or (release.has_unknown_givens and [name] == matrices[:1]):
            earned = [key for key, each in sheet.marks.items() if each.earned]
            reason, detail = get_review_reason(
                name,
                mark,
                is_attempted=feedback.verdict != Verdict.BLANK,
                has_own_code=name in dependencies.attempted_items,
                used_names=dependencies.find_names(name, stop=earned),
                notebook=notebook,
                result=result,
            )
            feedback = (
                replace(feedback, reason=reason, reason_detail=detail) if reason else feedback
            )
        if feedback.reason in UNRELIABLE_RESULTS:
            feedback = replace(feedback, behaviour="")
        if feedback.reason is ReviewReason.NOT_IN_RELEASE and feedback.verdict == Verdict.BLANK:
            feedback = Feedback(
                NOT_ASKED, reason=feedback.reason, behaviour=f"{name} was not asked"
            )

        images = _list_images(name, notebook) if isinstance(item, ManualItem) else []
        if isinstance(item, ManualItem):
            answer_hash = compute_answer_hash(feedback.text, images)
        else:  # a function's displayed result depends on the test cases, so it is not hashed
            value = None if isinstance(item, FunctionSpec) else feedback.matrix or feedback.text
            answer_hash = compute_answer_hash(code, value)
        scorecard.points[name] = points
        scorecard.items[name] = replace(
            feedback,
            answer_hash=answer_hash,
            images=images,
            wording=release.changed_wording.get(name, "")[:MAX_TEXT],
        )
    return scorecard


def build_unreadable_scorecard(assignment: Assignment, cause: str) -> Scorecard:
    feedback = Feedback(
        NOT_READ,
        reason=ReviewReason.UNREADABLE,
        reason_detail=f"Cause: {cause}.",
    )
    return Scorecard(dict.fromkeys(assignment.items, feedback), dict.fromkeys(assignment.items))


def _mark_essay(
    name: str, notebook: RecoveredNotebook, max_points: float
) -> tuple[Feedback, float | None]:
    essay = notebook.essays[name]
    anchors = (cell.anchor for cell in notebook.cells if cell.anchor)
    is_task = not any(anchor.item == name and anchor.is_answer for anchor in anchors)
    if essay and not max_points:
        return Feedback(BY_HAND, text=essay), 0.0
    if max_points and (essay or is_task):
        return Feedback(BY_HAND, text=essay, reason=ReviewReason.MANUAL_ITEM), None
    return Feedback(Verdict.BLANK.value), 0.0


def _mark_test_cell(answer: Answer, max_points: float, code: str) -> tuple[Feedback, float]:
    """An instructor's own test cell earns what it ends in: nothing or True, False, or a number."""
    value, wrong = answer.value, Feedback(Verdict.WRONG.value, code=code[:MAX_TEXT])
    if value is None or value is False:
        cause = answer.error or ("it did not run" if value is None else "it gave False")
        return replace(wrong, explanation=[f"A test failed: `{cause}`"]), 0.0
    if value is True or value == max_points:
        return replace(wrong, verdict=Verdict.RIGHT.value), float(max_points)
    if isinstance(value, int | float) and 0 <= value < max_points:
        return replace(wrong, verdict=Verdict.SLIPS.value) if value else wrong, float(value)
    detail = f"It ends in `{value!s:.40}`, and not in a score from 0 to {max_points:g}."
    return replace(wrong, reason=ReviewReason.INVALID_TEST_SCORE, reason_detail=detail), 0.0


def _list_images(name: str, notebook: RecoveredNotebook) -> list[str]:
    cells = (cell for cell in notebook.cells if cell.anchor and cell.anchor.item == name)
    return [uri for cell in cells for uri in cell.images]
