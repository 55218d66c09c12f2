"""Manual grades, comments, essay criteria and group decisions, and the answers they apply to."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from hw3_autograder.files import compute_short_hash
from hw3_autograder.marking.feedback import Feedback, ReviewReason

DEFAULT_CRITERION = "The answer does what the question asks."
#: Automatic marks are rounded, so their fractions move slightly when an item's points change.
FRACTION_TOLERANCE = 0.01
_LIST_ENTRY = re.compile(r"(?m)^ {0,2}(\d+)[.)]\s+(.+(?:\n(?!\s*$| {0,2}\d+[.)]\s|#).+)*)")


class ItemResult(Struct, frozen=True, array_like=True, gc=False):
    """The part of an item's automatic result that statuses and the class report need."""

    points: float | None  # None if only a person can give them
    max_points: float
    verdict: str
    answer_hash: str
    reason: ReviewReason | None = None
    reason_detail: str = ""
    group_key: str = ""  # see `compute_group_key`
    causes: tuple[str, ...] = ()

    def to_fraction(self, points: float | None) -> float | None:
        return None if points is None else points / (self.max_points or 1)

    def to_points(self, fraction: float | None) -> float | None:
        return None if fraction is None else round(fraction * self.max_points, 4)


class Annotation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A person's input on one answer. The defaults refer to an unknown answer."""

    notebook: str = ""  # the SHA-256 of the file that the person saw
    answer_hash: str = ""
    automatic: float | None = None  # the automatic mark then, as a fraction
    group_key: str = ""  # set if it was given as a group's decision

    def refers_to(self, result: ItemResult, notebook: str) -> bool:
        return self.answer_hash == result.answer_hash or self.notebook == notebook


class Comment(Annotation, frozen=True):
    text: str = ""


class ManualGrade(Annotation, frozen=True):
    fraction: float | None = None  # of the item's points; None keeps the automatic mark
    extra: float | None = None  # Formgrader's extra credit, in points
    is_accepted: bool = False  # a person has reviewed the automatic mark
    criteria: list[tuple[str, float]] = []  # each criterion's text, and how far it is met
    by_criteria: bool = False  # the criteria's current weights determine `fraction`

    def is_current(self, result: ItemResult, notebook: str) -> bool:
        """Return whether this grade stands, although the automatic mark may have changed.

        In the same file it stands unless the answer has become fully right. In another file,
        a change means that code that the answer depends on has changed.
        """
        automatic = result.to_fraction(result.points)
        if automatic is None or self.automatic is None:
            return automatic is self.automatic
        if math.isclose(automatic, self.automatic, abs_tol=FRACTION_TOLERANCE):
            return True
        is_contradicted = automatic >= 1 and self.fraction is not None and self.fraction < 1
        return self.notebook == notebook and not is_contradicted


class GroupDecision(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One mark for all answers with the same group key, in this course or another."""

    item: str
    reason: ReviewReason
    fraction: Annotated[float, Meta(ge=0, le=1)] | None  # None accepts the automatic mark
    comment: str
    author: str
    key_salt: str = ""  # set while the key is of an earlier format; see `migrations`


class Criterion(Struct, frozen=True):
    text: str  # Markdown
    points: float
    met: float = 0  # 0, 0.5 or 1


def compute_group_key(item: str, feedback: Feedback) -> str:
    """Hash an answer's results and review reason. Return "" if no other answer can share it.

    Answers without results are alike only if their code is. Saved decisions have these keys.
    """
    signature = feedback.behaviour or feedback.code
    if not signature or feedback.reason in (None, ReviewReason.WORK_IN_OTHER_FILE):
        return ""
    return compute_short_hash(item, feedback.reason, feedback.wording, signature)


def split_guide(guide: str) -> tuple[list[str], str]:
    """Return the entries of the last numbered list in `guide`, and `guide` without them."""
    entries = list(_LIST_ENTRY.finditer(guide))
    for index in reversed(range(1, len(entries))):
        if guide[entries[index - 1].end() : entries[index].start()].strip():
            entries = entries[index:]
            break
    if not entries:
        return [DEFAULT_CRITERION], guide
    rest = guide[: entries[0].start()] + "*(the criteria)*" + guide[entries[-1].end() :]
    return [" ".join(entry[2].split()) for entry in entries], rest


def get_weights_key(item: str, criterion_count: int) -> str:
    """Weights are stored by count, so essays graded before a criterion was added keep theirs."""
    return f"{item}/{criterion_count}"


def build_criteria(
    met: Sequence[tuple[str, float]], weights: Mapping[str, float], max_points: float
) -> list[Criterion]:
    """Give each (text, met) pair its points. Without `weights`, all criteria have equal points."""
    fractions = match_reworded_criteria(weights, [text for text, _ in met])
    pairs = zip(met, fractions or [1 / len(met) for _ in met], strict=True)
    return [Criterion(text, round(max_points * share, 9), level) for (text, level), share in pairs]


def match_reworded_criteria(values: Mapping[str, float], texts: Sequence[str]) -> list[float]:
    """Return the value of each of `texts`. A reworded criterion has the value of its old text.

    The list is empty if criteria have been added or removed.
    """
    if len(values) != len(set(texts)) or len(values) != len(texts):
        return []
    reworded = iter([value for text, value in values.items() if text not in texts])
    return [values[text] if text in values else next(reworded) for text in texts]


def sum_criteria(criteria: Sequence[Criterion], max_points: float) -> float:
    """The criteria may exceed `max_points`, as for "any four of these five"."""
    return round(min(max_points, sum(each.points * each.met for each in criteria)), 4)


def split_paragraphs(comment: str) -> list[str]:
    """Split a comment into the parts that can be reused separately."""
    return [part.strip() for part in comment.split("\n\n") if part.strip()]
