"""Decide whether lost points are surely the student's own. If not, a person is asked.

The grader knows less than the student did. It has another Python, other packages and files, limits
of its own, and perhaps a later handout. Each reason here rests on what happened in the run.
"""

from collections.abc import Collection
from itertools import dropwhile

from hw3.marking.spec import FunctionSpec, Mark, Verdict
from hw3_autograder.marking.execution import ExecutionResult
from hw3_autograder.marking.feedback import ReviewReason
from hw3_autograder.notebook import RecoveredNotebook, try_parse

#: Under these reasons, two answers with the same results may deserve different marks.
UNRELIABLE_RESULTS = {
    ReviewReason.EXECUTION_STOPPED,
    ReviewReason.ENVIRONMENT_ERROR,
    ReviewReason.REASSIGNED_AFTER_TEST,
    ReviewReason.HELPER_USED,
}


def get_review_reason(
    name: str,
    mark: Mark | None,
    *,
    is_attempted: bool,
    has_own_code: bool,
    used_names: Collection[str],
    notebook: RecoveredNotebook,
    result: ExecutionResult,
) -> tuple[ReviewReason | None, str]:
    """Return why a person must review an item that has lost points, and a detail to display.

    `mark` is None for an item that the rules do not mark. `used_names` are the names that the
    answer is computed from. `has_own_code` says that the student wrote in its answer cell.
    """
    release, check_passed = notebook.release, notebook.saved_checks.get(name)
    is_value = mark and not isinstance(mark.item, FunctionSpec)
    if name in release.missing_items:
        return ReviewReason.NOT_IN_RELEASE, ""
    if not result.finished:
        return ReviewReason.EXECUTION_STOPPED, ""
    if release.has_unknown_givens and is_value:
        return ReviewReason.UNKNOWN_GIVENS, ""
    if mark and mark.helper_call and mark.needs_person:
        return ReviewReason.HELPER_USED, f"`{mark.helper_call}` ran on the way to it."
    # A check that failed for the student too, or a repaired syntax error, shows whose fault it is.
    is_typo = mark and mark.edit and not mark.edit.changes and not try_parse(mark.edit.before)
    error = _find_environment_error(mark, used_names, result)
    if error and check_passed is not False and not is_typo:
        return ReviewReason.ENVIRONMENT_ERROR, f"Here it met this: `{error}`"
    if mark and mark.fails_hidden_cases:
        return ReviewReason.HIDDEN_CASES_FAILED, ""
    if check_passed:
        return ReviewReason.SAVED_CHECK_PASSED, ""
    if is_attempted and name in release.changed_wording:
        return ReviewReason.QUESTION_REWORDED, ""
    if is_value and _is_reassigned_after_test(name, notebook):
        return ReviewReason.REASSIGNED_AFTER_TEST, ""
    if mark and mark.needs_person:
        return ReviewReason.UNEXPLAINED if is_attempted else ReviewReason.POSSIBLE_ATTEMPT, ""
    if mark and not is_attempted and mark.value is None and has_own_code:
        return ReviewReason.ANSWER_NOT_ASSIGNED, f"That variable is `{name}`."
    return None, ""


def _find_environment_error(
    mark: Mark | None, used_names: Collection[str], result: ExecutionResult
) -> str:
    """Return an error or a limit that the item's code met and another machine may not, or ""."""
    by_name = result.environment_errors
    errors = [error for name, error in by_name.items() if name in used_names]
    if mark and isinstance(mark.item, FunctionSpec):
        outcomes = (each for each in mark.value or () if each.get("is_environment_error"))
        errors += [str(outcome.get("error"))[:300] for outcome in outcomes]
    if mark and mark.verdict is not Verdict.BLANK and "*" in by_name:
        errors.append(by_name["*"])  # a failed star import may have been meant to set any name
    return errors[0] if errors else ""


def _is_reassigned_after_test(name: str, notebook: RecoveredNotebook) -> bool:
    """Return whether `name` is assigned and checked again below its test cell."""
    test_cell, *below = dropwhile(lambda cell: cell.graded_item != name, notebook.cells)
    statements = (statement for cell in below for statement in cell.statements)
    later = dropwhile(lambda statement: name not in statement.bound_names, statements)
    return not test_cell.is_restored and any(each.checked_item == name for each in later)
