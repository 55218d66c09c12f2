"""A student's status and total, as a pure function of the stored events and results.

This module alone decides whether a total is final.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct

from hw3_autograder.database.events import Event, EventKind
from hw3_autograder.files import compute_short_hash
from hw3_autograder.lms.identity import Identity
from hw3_autograder.lms.late import Lateness, LatePolicy
from hw3_autograder.marking.feedback import ReviewReason
from hw3_autograder.store import attempts as rules
from hw3_autograder.store.attempts import Attempt, AttemptConflict
from hw3_autograder.store.manual_grades import (
    Annotation,
    Comment,
    Criterion,
    GroupDecision,
    ItemResult,
    ManualGrade,
    build_criteria,
    get_weights_key,
    sum_criteria,
)

MAX_LISTED_ACCIDENTS = 3
CHOOSE_ATTEMPT = "a person should choose the attempt"

#: The events that have not been undone, oldest first, by kind and then by key.
type EventIndex = Mapping[str, Mapping[str, list[Event]]]


class BlockerCode(StrEnum):
    STALE = auto()
    UNREADABLE = auto()
    MARKING = auto()
    REVIEW = auto()
    ATTEMPT = auto()
    FLAGGED = auto()
    TIME = auto()
    OVERRIDE = auto()


class Blocker(NamedTuple):
    """One reason why a total is not final."""

    code: BlockerCode
    text: str


class ResultSummary(Struct, frozen=True):
    """The automatic results of one attempt, without the feedback."""

    attempt_key: str = ""
    sha256: str = ""
    items: dict[str, ItemResult] = {}
    automatic_total: float = 0
    unreadable: str = ""  # the cause
    notes: list[str] = []
    accidents: list[str] = []
    notebook_size: int = 0  # of the copy in autograded/, in bytes
    packages_hash: str = ""  # set if a missing package may have cost points

    def get_reference(self, item: str) -> dict[str, Any]:
        """Return the fields of an `Annotation` on this answer, or none if `item` is unknown."""
        if not (result := self.items.get(item)):
            return {}
        automatic = result.to_fraction(result.points)
        return {"notebook": self.sha256, "answer_hash": result.answer_hash, "automatic": automatic}


class TotalOverride(Struct, frozen=True):
    total: float
    reason: str
    author: str
    attempts_hash: str  # see `GradeStatus.attempts_hash`


class PublishedTotal(Struct, frozen=True):
    """A total in grades.csv: one that became final, or the first after a final one."""

    total: float | None
    status: str = ""  # empty if the total is final


class NbgraderInput(Struct, frozen=True, omit_defaults=True):
    """What is entered through nbgrader alone, for one student or for the class."""

    flagged: bool = False
    extension_seconds: float = 0
    due_date: datetime | None = None  # naive, in UTC


class AppliedGrade(Struct, frozen=True):
    """A manual grade or a group decision, in the item's current points."""

    points: float | None  # None keeps the automatic mark
    author: str
    entry_id: int  # the ID of its event, which increases with time
    extra: float | None = None
    group_key: str = ""
    criteria: list[Criterion] = []
    by_criteria: bool = False
    is_reviewed: bool = True  # the answer needs no further review
    is_outdated: bool = False  # it was given to another answer, and awaits confirmation


NO_GRADE = AppliedGrade(None, "", 0, is_reviewed=False)


@dataclass
class GradeStatus:
    student: str
    identity: Identity
    all_attempts: list[Attempt]  # as stored, with an entry for each selection
    attempt: Attempt  # the one that counts
    submitted_at: datetime | None
    lateness: Lateness
    nbgrader_input: NbgraderInput
    override: TotalOverride | None
    max: float
    points: dict[str, float | None]
    summary: ResultSummary = field(default_factory=ResultSummary)  # empty if stale
    attempt_conflict: AttemptConflict | None = None
    manual: dict[str, AppliedGrade] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    outdated_comments: dict[str, str] = field(default_factory=dict)  # hidden from the student
    to_mark: list[str] = field(default_factory=list)  # essays without a current grade
    to_check: dict[str, ReviewReason] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)  # keys of answers in review or decided
    earned: float | None = None  # the sum of `points`; None if stale or unreadable
    total: float | None = None  # after any late penalty or override
    version: str = ""  # changes with the student's own events
    results_version: str = ""
    class_version: str = ""  # changes with the rubric, the settings and class-wide events

    @cached_property
    def attempts(self) -> list[Attempt]:
        """The attempts as they are numbered for the instructor."""
        return rules.list_distinct(self.all_attempts, self.attempt)

    @property
    def name(self) -> str:
        return self.identity.name or self.student

    @property
    def results(self) -> dict[str, ItemResult]:
        return self.summary.items

    @property
    def stale(self) -> bool:
        return not self.summary.attempt_key

    @property
    def is_blank(self) -> bool:
        return self.earned == 0 and self.attempt.answered == 0 and not self.summary.unreadable

    @property
    def conflict_text(self) -> str:
        text = self.attempt_conflict.message if self.attempt_conflict else ""
        if self.attempt_conflict is AttemptConflict.LATER_UNREADABLE:
            text += f" ({[each.unreadable for each in self.attempts if each.unreadable][-1]})"
        return text

    @property
    def attempts_hash(self) -> str:
        """Changes when an attempt is added, or another one counts."""
        return compute_short_hash(len(self.attempts), self.attempt.sha256)

    @property
    def is_overridden(self) -> bool:
        return bool(self.override and self.override.attempts_hash == self.attempts_hash)

    @cached_property
    def blocking_reasons(self) -> list[Blocker]:
        if self.stale:
            return [Blocker(BlockerCode.STALE, "not graded yet: run hw3 grade")]
        if self.is_overridden:
            return []
        if self.total is None:
            return [Blocker(BlockerCode.UNREADABLE, f"unreadable: {self.summary.unreadable}")]
        blockers = [Blocker(BlockerCode.MARKING, f"{item} awaits marking") for item in self.to_mark]
        for code, applies, text in [
            (
                BlockerCode.REVIEW,
                self.to_check,
                f"a person should check {', '.join(self.to_check)}",
            ),
            (BlockerCode.ATTEMPT, self.attempt_conflict, f"{CHOOSE_ATTEMPT}: {self.conflict_text}"),
            (BlockerCode.FLAGGED, self.nbgrader_input.flagged, "flagged in Formgrader"),
            (BlockerCode.TIME, self.lateness.problem, self.lateness.message),
            (BlockerCode.OVERRIDE, self.override, "the total was overridden for other attempts"),
        ]:
            blockers += [Blocker(code, text)] if applies else []
        return blockers

    @property
    def final(self) -> bool:
        return not self.blocking_reasons

    @cached_property
    def text(self) -> str:
        """The `status` column of grades.csv."""
        parts = [blocker.text for blocker in self.blocking_reasons] or ["graded"]
        if self.total is None:
            return parts[0]
        parts.append("total set by the instructor" if self.is_overridden else self.lateness.text)
        accidents = self.summary.accidents[:MAX_LISTED_ACCIDENTS]
        parts += [accident.rstrip(".").replace("`", "") for accident in accidents]
        return "; ".join(filter(None, parts))

    def list_attempt_labels(self) -> list[str]:
        return [f"  {number}. {each.label}" for number, each in enumerate(self.attempts, start=1)]

    def get_version(self, item: str) -> str:
        """Return `{answer_hash}/{grade_hash}` for optimistic locking."""
        grade = self.manual.get(item, NO_GRADE)
        terms = [grade.points, grade.extra, grade.criteria, grade.is_reviewed]
        grade_hash = compute_short_hash(terms, self.comments.get(item, ""))
        return f"{self.results[item].answer_hash}/{grade_hash}"


@dataclass(frozen=True)
class ClassState:
    """The inputs that every student's status shares."""

    max_points: Mapping[str, float]
    late_policy: LatePolicy
    decisions: Mapping[str, Event]  # by group key
    weights: Mapping[str, Mapping[str, float]]  # by `get_weights_key`
    version: str


def index_events(events: Sequence[Event]) -> EventIndex:
    """Index the events of one student, or the class-wide ones, without those that were undone."""
    undone = {event.key for event in events if event.kind == EventKind.UNDO}
    index: dict[str, dict[str, list[Event]]] = defaultdict(lambda: defaultdict(list))
    for event in events:
        if event.change_id not in undone:
            index[event.kind][event.key].append(event)
    return index


def decode_current[T](events: EventIndex, kind: EventKind, value_type: type[T]) -> dict[str, T]:
    """Return the current value of each key of `kind`."""
    latest = [versions[-1] for versions in events[kind].values() if versions]
    return {event.key: event.decode(value_type) for event in latest if event.value != "null"}


def compute_status(
    student: str, events: EventIndex, summary: ResultSummary, state: ClassState
) -> GradeStatus:
    """`summary` has the student's results under the current rubric, for whichever attempt."""
    attempts = list(decode_current(events, EventKind.ATTEMPT, Attempt).values())
    attempt, conflict = rules.select_attempt(attempts)
    identity, time = rules.get_identity(attempts, attempt), rules.get_time(attempts, attempt)
    order = rules.get_upload_order(student, attempts, attempt)
    is_late = rules.is_marked_late(attempts, attempt)
    status = GradeStatus(
        student,
        identity,
        attempts,
        attempt,
        state.late_policy.get_submission_time(student, identity, time, order),
        state.late_policy.get_lateness(student, identity, time, is_late, order),
        decode_current(events, EventKind.NBGRADER, NbgraderInput).get("", NbgraderInput()),
        decode_current(events, EventKind.OVERRIDE, TotalOverride).get(""),
        sum(state.max_points.values()),
        dict.fromkeys(state.max_points),
    )
    if summary.attempt_key != attempt.key:
        return status
    status.summary, status.attempt_conflict = summary, conflict
    status.points = {item: result.points for item, result in summary.items.items()}
    for item, result in summary.items.items():
        if result.reason or item in events[EventKind.GRADE] or item in events[EventKind.COMMENT]:
            _apply_grade(status, item, events[EventKind.GRADE][item], state)
            _apply_comment(status, item, events[EventKind.COMMENT][item], state)
    for cell, comment in decode_current(events, EventKind.COMMENT, Comment).items():
        if comment.text and cell not in summary.items:  # an answer cell without points
            status.comments[cell] = comment.text
    # An unreadable submission has a total only once a person has graded every item.
    if not (summary.unreadable and (status.to_mark or status.to_check)):
        status.earned = round(sum(filter(None, status.points.values())), 6)
        status.total = status.lateness.apply(status.earned, status.max)
    if status.override and status.is_overridden:
        status.total, status.attempt_conflict = status.override.total, None
        status.to_mark, status.to_check = [], {}
    return status


def _apply_grade(status: GradeStatus, item: str, events: list[Event], state: ClassState) -> None:
    """Set the item's points, and queue it if it needs a person."""
    result, grade = status.results[item], NO_GRADE
    decision = state.decisions.get(result.group_key)
    if found := _find_annotation(events, ManualGrade, status, item, decision):
        event, own, is_same_answer = found
        weights = state.weights.get(get_weights_key(item, len(own.criteria)), {})
        criteria = build_criteria(own.criteria, weights, result.max_points)
        points = result.to_points(own.fraction)
        if own.by_criteria:
            points = sum_criteria(criteria, result.max_points)
        is_outdated = not (is_same_answer and own.is_current(result, status.attempt.sha256))
        is_reviewed = points is not None or (own.is_accepted and result.points is not None)
        has_left_group = own.group_key and not is_same_answer
        if not is_outdated or ((points is not None or own.extra) and not has_left_group):
            flags = own.by_criteria, is_reviewed, is_outdated
            grade = AppliedGrade(
                points, event.author, event.id, own.extra, own.group_key, criteria, *flags
            )
    if decision and not (grade.is_reviewed or grade.is_outdated):
        points = result.to_points(decision.decode(GroupDecision).fraction)
        grade = AppliedGrade(points, decision.author, decision.id, grade.extra, decision.key)
    if grade is not NO_GRADE:
        status.manual[item] = grade
        points = result.points if grade.points is None else grade.points
        status.points[item] = None if points is None else points + (grade.extra or 0)
    reason = None if grade.is_reviewed else result.reason
    reason = ReviewReason.ANSWER_CHANGED if grade.is_outdated else reason
    if reason and result.reason is ReviewReason.MANUAL_ITEM:
        status.to_mark.append(item)
    elif reason:
        status.to_check[item] = reason
    if item in status.to_check and not status.summary.unreadable:
        shared_key = "" if grade.is_outdated else result.group_key
        status.groups[item] = shared_key or compute_short_hash(status.student, item, result)
    elif grade.group_key:
        status.groups[item] = grade.group_key


def _apply_comment(status: GradeStatus, item: str, events: list[Event], state: ClassState) -> None:
    decision = state.decisions.get(status.results[item].group_key)
    found = _find_annotation(events, Comment, status, item, decision)
    text, is_same_answer = (found[1].text, found[2]) if found else ("", False)
    if decision and not is_same_answer:
        text, is_same_answer = decision.decode(GroupDecision).comment, True
    if text:
        (status.comments if is_same_answer else status.outdated_comments)[item] = text


def _find_annotation[T: Annotation](
    events: list[Event], value_type: type[T], status: GradeStatus, item: str, decision: Event | None
) -> tuple[Event, T, bool] | None:
    """Return the last annotation of this answer and True, or else the last of any and False.

    One that was given as a group's decision is replaced by a later `decision`.
    """
    found = None
    for event in events:
        annotation = event.decode(value_type)
        is_same_answer = annotation.refers_to(status.results[item], status.attempt.sha256)
        if is_same_answer or not (found and found[2]):
            found = event, annotation, is_same_answer
    return (
        None if found and found[1].group_key and decision and found[0].id < decision.id else found
    )
