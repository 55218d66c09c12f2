"""Grade one student's attempts. This runs in a worker thread, and does not use the database."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from hw3.marking.spec import Verdict
from hw3_autograder.authoring.assignment import AssertItem, Assignment, ManualItem
from hw3_autograder.errors import UnreadableSubmissionError
from hw3_autograder.marking.execution import ExecutionResult
from hw3_autograder.marking.feedback import ReviewReason
from hw3_autograder.marking.scorecard import NOT_ASKED, Scorecard, build_unreadable_scorecard
from hw3_autograder.notebook import RecoveredNotebook, Template
from hw3_autograder.similarity import extract_features
from hw3_autograder.store.attempts import Attempt, select_attempt
from hw3_autograder.store.autograded import build_notebook
from hw3_autograder.store.manual_grades import ItemResult, compute_group_key
from hw3_autograder.store.repository import GradedAttempt, apply_results
from hw3_autograder.store.rubric import compute_packages_hash
from hw3_autograder.store.status import ResultSummary

#: If a notebook answers a smaller fraction of the items, the work may be in another file.
NEARLY_BLANK = 0.25
LOST_COPY = "the copy kept in hw3-records is lost or damaged, so grade its download again"

#: Runs and marks one file, as `pipeline.grade_notebook` does in a sandbox.
type Runner = Callable[[bytes, Template], tuple[RecoveredNotebook, ExecutionResult, Scorecard]]


def grade_student(
    attempts: Sequence[Attempt],
    read_file: Callable[[str], bytes | None],
    template: Template,
    runner: Runner,
    grade_all: bool = False,
) -> dict[str, GradedAttempt]:
    """Return results by attempt key. `read_file` takes a SHA-256, and gives None for a lost file.

    Which attempt counts depends on how much each one answers, which only grading shows. So this
    continues until the attempt that counts has been graded. In a conflict, all are graded.
    """
    results: dict[str, GradedAttempt] = {}
    while True:
        current, conflict = select_attempt(attempts)
        others = [each for each in attempts if grade_all or (conflict and each.answered is None)]
        if not (
            attempt := next((each for each in (current, *others) if each.key not in results), None)
        ):
            return results
        results[attempt.key] = _grade_attempt(attempt, read_file(attempt.sha256), template, runner)
        attempts = apply_results(attempts, [results[attempt.key]])


def _grade_attempt(
    attempt: Attempt, data: bytes | None, template: Template, runner: Runner
) -> GradedAttempt:
    assignment, cause, notes, accidents, answered = template.assignment, "", [], [], 0.0
    try:
        if data is None:
            raise UnreadableSubmissionError(attempt.unreadable or LOST_COPY)
        recovered, execution, scorecard = runner(data, template)
    except UnreadableSubmissionError as error:
        scorecard = build_unreadable_scorecard(assignment, cause := str(error))
        notebook = build_notebook(None, {}, scorecard, [f"Not read: {cause}."], template)
    else:
        answered = _compute_answered_fraction(scorecard, assignment)
        if attempt.other_files and answered < NEARLY_BLANK:
            _request_file_review(attempt.other_files, scorecard, assignment)
        notes, accidents = recovered.notes + execution.notes, execution.accidents
        all_notes = [*attempt.notes, *notes, *accidents]
        notebook = build_notebook(recovered, execution.output, scorecard, all_notes, template)
    items = {
        item: ItemResult(
            scorecard.points[item],
            assignment.worth[item],
            feedback.verdict,
            attempt.key if cause else feedback.answer_hash,
            feedback.reason,
            feedback.reason_detail,
            compute_group_key(item, feedback),
            tuple(feedback.causes),
        )
        for item, feedback in scorecard.items.items()
    }
    has_environment_error = any(
        each.reason is ReviewReason.ENVIRONMENT_ERROR for each in items.values()
    )
    summary = ResultSummary(
        attempt.key,
        attempt.sha256,
        items,
        round(sum(filter(None, scorecard.points.values())), 6),
        cause,
        notes,
        accidents,
        len(notebook),
        compute_packages_hash() if has_environment_error else "",
    )
    features = extract_features(scorecard.items, assignment)
    return GradedAttempt(
        summary, scorecard.items, features, notebook, None if data is None else answered
    )


def _compute_answered_fraction(scorecard: Scorecard, assignment: Assignment) -> float:
    """Return the fraction of the items that have an answer. A failed `assert` is not one."""
    is_answered = [
        bool(scorecard.points[name])
        if isinstance(item, AssertItem)
        else scorecard.items[name].verdict not in (Verdict.BLANK, NOT_ASKED)
        for name, item in assignment.items.items()
    ]
    return round(sum(is_answered) / len(is_answered), 4)


def _request_file_review(
    files: Sequence[str], scorecard: Scorecard, assignment: Assignment
) -> None:
    """Queue the first automatic item without points, so that a person looks at `files`."""
    reason, detail = ReviewReason.WORK_IN_OTHER_FILE, f"They handed in: {', '.join(files)}."
    for name, item in assignment.items.items():
        if not isinstance(item, ManualItem) and not scorecard.points[name]:
            scorecard.items[name] = replace(
                scorecard.items[name], reason=reason, reason_detail=detail
            )
            return
