"""The stored result of one marked item: its explanation, the answer and the right answer."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import lru_cache
from typing import Any

import numpy as np

from hw3.marking import display, parsers, tolerance
from hw3.marking.spec import Answer, Failed, FunctionSpec, Mark, ShapeSpec, ValueSpec, Verdict
from hw3.marking.values import CacheKey
from hw3.practice import format_steps
from hw3_autograder.files import compute_sha256

MAX_SHOWN = 12  # rows or columns of a matrix
MAX_TEXT = 5_000


class ReviewReason(StrEnum):
    """Why an answer needs a person. The values are stored, so they must not change."""

    MANUAL_ITEM = auto()
    UNREADABLE = auto()
    NOT_IN_RELEASE = auto()
    EXECUTION_STOPPED = auto()
    UNKNOWN_GIVENS = auto()
    ENVIRONMENT_ERROR = auto()
    SAVED_CHECK_PASSED = auto()
    QUESTION_REWORDED = auto()
    REASSIGNED_AFTER_TEST = auto()
    POSSIBLE_ATTEMPT = auto()
    UNEXPLAINED = auto()
    ANSWER_NOT_ASSIGNED = auto()
    INVALID_TEST_SCORE = auto()
    WORK_IN_OTHER_FILE = auto()
    ANSWER_CHANGED = auto()
    HELPER_USED = auto()
    HIDDEN_CASES_FAILED = auto()

    @property
    def message(self) -> str:
        return _MESSAGES[self]


_MESSAGES = {
    ReviewReason.MANUAL_ITEM: "It awaits marking.",
    ReviewReason.UNREADABLE: "The submission could not be read.",
    ReviewReason.NOT_IN_RELEASE: "The student's release of the homework did not ask for this.",
    ReviewReason.EXECUTION_STOPPED: (
        "The notebook was stopped for good before it had run to its end."
    ),
    ReviewReason.UNKNOWN_GIVENS: "The notebook holds other given numbers than the course's.",
    ReviewReason.ENVIRONMENT_ERROR: "It may have worked on the student's machine.",
    ReviewReason.SAVED_CHECK_PASSED: (
        "The notebook holds a saved check that called this answer right."
    ),
    ReviewReason.QUESTION_REWORDED: (
        "The question was worded otherwise in the student's release of the homework."
    ),
    ReviewReason.REASSIGNED_AFTER_TEST: (
        "The student gave it a new value below its test cell, and checked that one."
    ),
    ReviewReason.POSSIBLE_ATTEMPT: (
        "It looks like no attempt, but the student's earlier work may lead there."
    ),
    ReviewReason.UNEXPLAINED: "It is a real attempt, and nothing that was tried explains it.",
    ReviewReason.ANSWER_NOT_ASSIGNED: (
        "Its cell holds code of the student's, which does not set the answer's variable."
    ),
    ReviewReason.INVALID_TEST_SCORE: "The test cell does not end in a valid score.",
    ReviewReason.WORK_IN_OTHER_FILE: (
        "The notebook is blank or nearly so, and the student's work may be in another file."
    ),
    ReviewReason.ANSWER_CHANGED: (
        "The answer or its automatic mark has changed since a person gave a mark or extra credit."
    ),
    ReviewReason.HELPER_USED: "The answer was computed with the helper's own version of this step.",
    ReviewReason.HIDDEN_CASES_FAILED: "It passes the check, but fails most of the unseen inputs.",
}


@dataclass(frozen=True)
class Feedback:
    """Everything that is stored about one item, except its points. Field names are stored too."""

    verdict: str
    explanation: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)
    matrix: list[list[str]] = field(default_factory=list)  # the answer, if it is a small matrix
    off: list[list[int]] = field(default_factory=list)  # the indexes of its wrong entries
    text: str = ""  # any other answer: an essay, a shape or a function's result
    example: str = ""  # for a function, a call on which it fails
    reason: ReviewReason | None = None  # why this item needs a person, if it does
    reason_detail: str = ""  # a sentence about this answer, such as the error that it raised
    answer_hash: str = ""  # see `compute_answer_hash`
    images: list[str] = field(default_factory=list)  # an essay's pictures, as data URIs
    code: str = ""  # the student's code for this item, with their own functions that it calls
    fixed: str = ""  # that code after the small edits that make it right, if some were found
    right_matrix: list[list[str]] = field(default_factory=list)  # where points were lost
    right_text: str = ""  # likewise, in place of `text`
    given: str = ""  # the student's own earlier answers that the right one follows from, if any
    behaviour: str = ""  # the same for answers that give the same results, in any course
    wording: str = ""  # the question as the student saw it, if it has been reworded since
    working: str = ""  # Markdown that derives the right shape or matrix

    @property
    def question(self) -> str:
        """The review reason as text, for display only."""
        return f"{self.reason.message} {self.reason_detail}".strip() if self.reason else ""

    def as_text(self) -> str:
        """The verdict and its reasons, without the right answer."""
        lines = [f"{self.verdict.capitalize()}.", *self.explanation, self.question, self.example]
        return "\n".join(filter(None, lines))


def compute_answer_hash(code: str, value: Any = None) -> str:
    """Hash a student's answer. Manual grades are stored under it, so it must not change.

    `code` is the answer's source, or an essay's text. `value` is a value question's entries, or an
    essay's images. Neither may depend on the test cases, the points or the diagnosis.
    """
    return compute_sha256(json.dumps([code[:MAX_TEXT], value or None]).encode())[:16]


@np.errstate(all="ignore")
def build_feedback(mark: Mark, answer: Answer, code: str, lost: bool) -> Feedback:
    """Return the feedback on `mark`. It includes the right answer only if points were `lost`."""
    item, edit, explanation = mark.item, mark.edit, mark.explanation()
    if mark.verdict is Verdict.MISTAKE and not lost:
        explanation.append("This mistake has cost marks already, so it costs none here.")
    example, actual, expected, working = mark.example, mark.gave, mark.right, ""
    if isinstance(item, FunctionSpec):
        if lost and not example:
            example = display.format_call(item.name, item.build_arguments(0))
            actual, expected = None, item.expected_values[0]
        actual, expected = _try_parse_matrix(actual), _try_parse_matrix(expected)
    else:
        actual = mark.value if isinstance(mark.value, np.ndarray) else answer.value
        expected = expected if lost else None
    (matrix, text), (right_matrix, right_text) = (
        _format_result(value, isinstance(item, ShapeSpec)) for value in (actual, expected)
    )
    mismatches = []
    if matrix and np.shape(matrix) == np.shape(right_matrix):
        compare = (
            tolerance.compare_entries if isinstance(item, FunctionSpec) else tolerance.is_close
        )
        mismatches = np.argwhere(~np.atleast_2d(compare(actual, expected))).tolist()
    if lost and isinstance(item, ValueSpec) and mark.known:
        working = _format_working(CacheKey(id(mark), (mark, tuple(*mismatches[:1]))))
    return Feedback(
        mark.verdict.value,
        explanation,
        [mistake.cause for mistake in mark.causes],
        matrix,
        mismatches,
        text,
        example,
        code=(edit.before if edit else code)[:MAX_TEXT],
        fixed=edit.after[:MAX_TEXT] if edit else "",
        right_matrix=right_matrix,
        right_text=right_text,
        given=mark.given,
        behaviour=_hash_behaviour(mark),
        working=working,
    )


@lru_cache(maxsize=512)
def _format_working(request: CacheKey) -> str:
    mark, first_mismatch = request.arguments
    return format_steps(mark.item, mark.known, first_mismatch)


def _hash_behaviour(mark: Mark) -> str:
    """Hash a wrong answer's results with the expected ones. Saved decisions are keyed by this."""
    item, results = mark.item, mark.value
    if mark.verdict is Verdict.RIGHT or results is None:
        return ""
    if isinstance(item, FunctionSpec):
        if all("error" in outcome or outcome.get("value") is None for outcome in results):
            return ""
        results = [  # an outcome that cannot be parsed is compared as it was returned
            outcome if isinstance(result := item.parse_outcome(outcome), Failed) else result
            for outcome in results
        ]
    signature = tolerance.compute_signature([item.name, results, mark.right])
    return compute_sha256(signature.encode())[:16]


def _try_parse_matrix(plain: Any) -> Any:
    with suppress(parsers.FormError):
        return parsers.parse_matrix(plain) if isinstance(plain, list) else plain
    return plain


def _format_result(value: Any, is_shape: bool) -> tuple[list[list[str]], str]:
    """Return a small matrix as its entries, or anything else as text."""
    if not isinstance(value, np.ndarray):
        return [], "" if value is None else display.format_value(value)[:MAX_TEXT]
    if is_shape:
        return [], "(" + ", ".join(f"{size:g}" for size in value) + ")"
    rows = np.atleast_2d(value)
    if rows.ndim > 2 or max(rows.shape) > MAX_SHOWN:
        return [], f"an array of shape {value.shape}"
    return [[f"{entry + 0:.6g}" for entry in row] for row in rows.tolist()], ""
