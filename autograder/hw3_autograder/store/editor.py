"""What a marker or an instructor can change, with optimistic locking, history and undo."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from hw3_autograder.database.events import CLASS_WIDE, Event, EventKind
from hw3_autograder.errors import ConflictError, KitError
from hw3_autograder.store import attempts as rules
from hw3_autograder.store.decisions import synchronize_decisions
from hw3_autograder.store.manual_grades import (
    Comment,
    Criterion,
    GroupDecision,
    ManualGrade,
    get_weights_key,
    split_paragraphs,
    sum_criteria,
)
from hw3_autograder.store.repository import STATUS_KINDS, GradeStore
from hw3_autograder.store.status import NO_GRADE, GradeStatus, TotalOverride

GROUP_REASON = "decided for the group"
UNDOABLE_KINDS = STATUS_KINDS - {EventKind.ATTEMPT, EventKind.UNDO}


class HistoryEntry(NamedTuple):
    time: datetime
    author: str
    reason: str
    item: str  # empty for a change to the whole submission
    description: str


class GradeEditor:
    """Makes one change, which `undo` reverts as a whole. Each method is one transaction.

    After a change to the whole class, nbgrader's rows follow when the statuses are next loaded.
    """

    def __init__(self, store: GradeStore, author: str, change_id: str = "") -> None:
        self.store, self.author, self.change_id = store, author, change_id or uuid.uuid4().hex
        self._append = partial(store.log.append, author=author, change_id=self.change_id)

    def grade_by_criteria(
        self,
        student: str,
        item: str,
        version: str,
        met: list[float],
        comment: str,
        reason: str = "",
    ) -> None:
        with self._edit(student, version, item) as status:
            pairs = zip(self._get_criteria(item, len(met)), met, strict=True)
            criteria = [replace(criterion, met=level) for criterion, level in pairs]
            points = sum_criteria(criteria, status.results[item].max_points)
            self._append_grade(status, item, points, reason, criteria=criteria, by_criteria=True)
            self._append_comment(status, item, comment, reason)

    def set_points(
        self, student: str, item: str, version: str, points: float | None, comment: str, reason: str
    ) -> None:
        """Give any item `points`. None restores the automatic mark, and any review of it."""
        _require_reason(reason)
        with self._edit(student, version, item) as status:
            old = status.manual.get(item, NO_GRADE)
            if old.is_outdated or points != (None if old.group_key else old.points):
                criteria = [] if old.is_outdated or points is None else old.criteria
                self._append_grade(status, item, points, reason, criteria=criteria)
            self._append_comment(status, item, comment, reason)

    def decide_group(
        self,
        item: str,
        key: str,
        members: list[str],
        version: str,
        points: float | None,
        comment: str,
    ) -> None:
        """Give `points` to every answer in the group `key`. None accepts the automatic mark."""
        with self.store.transaction():
            statuses = self.store.load_statuses(students=members).values()
            if not (current := [status for status in statuses if status.groups.get(item) == key]):
                raise ConflictError("These answers have just been replaced, or marked one by one.")
            if version != (current_version := self.store.get_group_version(key)):
                raise ConflictError(_describe_conflict(current[0], item), current_version)
            if (result := current[0].results[item]).reason and key == result.group_key:
                self._validate(item, points, comment)
                fraction = result.to_fraction(points)
                decision = GroupDecision(item, result.reason, fraction, comment, self.author)
                self._append(EventKind.DECISION, CLASS_WIDE, key, decision, reason=GROUP_REASON)
            else:  # no other answer can have this key
                for status in current:
                    self._append_grade(status, item, points, "", is_accepted=True, group_key=key)
                    self._append_comment(status, item, comment, "")
            self.store.load_statuses(students=members)
        synchronize_decisions(self.store.log)

    def set_criteria_points(self, item: str, points: list[float], seen: list[float] | None) -> None:
        """Set each criterion's points, provided that they are still `seen`."""
        with self.store.transaction():
            criteria = self._get_criteria(item, len(points))
            if seen not in (None, [criterion.points for criterion in criteria]):
                raise ConflictError("Another marker has just changed the points. Look again.")
            fractions = (value / self.store.assignment.worth[item] for value in points)
            weights = dict(zip((criterion.text for criterion in criteria), fractions, strict=True))
            self._append(EventKind.WEIGHTS, CLASS_WIDE, get_weights_key(item, len(points)), weights)

    def reword_comment(self, item: str, old: str, new: str) -> None:
        """Replace the paragraph `old` by `new` in every comment on `item` that students can see."""
        with self.store.transaction():
            for status in self.store.load_statuses().values():
                if old in (paragraphs := split_paragraphs(status.comments.get(item, ""))):
                    paragraphs = [new if text == old else text for text in paragraphs]
                    comment = "\n\n".join(filter(None, paragraphs))
                    self._append_comment(status, item, comment, "a reusable comment was reworded")

    def select_attempt(self, student: str, number: int, version: str | None = None) -> None:
        """Make the attempt with this `number`, from 1, count. It may then need grading."""
        with self._edit(student, version) as status:
            if not 1 <= number <= len(status.attempts):
                labels = "\n".join(status.list_attempt_labels())
                raise KitError(f"{student} has no attempt {number}. Their attempts are:\n{labels}")
            attempts = rules.add_selection(status.all_attempts, status.attempts[number - 1])
            self._save_attempts(status, attempts, f"selected attempt {number}")

    def set_time(
        self, student: str, time: datetime, version: str | None = None, is_confirmed: bool = False
    ) -> None:
        """Set when the attempt that counts was submitted.

        Unless `is_confirmed`, an emailed file that precedes another attempt needs a selection.
        """
        with self._edit(student, version) as status:
            others = rules.list_other_times(status.all_attempts, status.attempt)
            is_latest = self.store.late_policy.is_latest(student, status.identity, time, others)
            attempts = rules.set_manual_time(status.all_attempts, time, is_confirmed or is_latest)
            self._save_attempts(status, attempts, f"set the time to {time:%Y-%m-%d %H:%M}")

    def override_total(
        self, student: str, total: float | None, reason: str, version: str | None = None
    ) -> None:
        """Replace the total, late penalty included, until another attempt arrives. None cancels."""
        with self._edit(student, version) as status:
            override, limit = None, 2 * status.max
            if total is not None:
                _require_reason(reason)
                if not 0 <= total <= limit:
                    raise KitError(f"The total must be from 0 to {limit:g}, and is {total:g}.")
                override = TotalOverride(total, reason, self.author, status.attempts_hash)
            self._append(EventKind.OVERRIDE, student, "", override, reason=reason)

    def undo(self, change_id: str) -> None:
        """Revert a change. A value that has been changed again since keeps its later value."""
        with self.store.transaction():
            events = self.store.log.find_events(UNDOABLE_KINDS, change_id=change_id)
            if not (change_id and events):
                raise KitError("That change cannot be undone. Enter the earlier value again.")
            owners = {event.student for event in events}
            self.store.load_statuses(students=owners)  # imports any later edit from Formgrader
            index = self.store.load_events(owners)
            marks = [event for event in events if event.kind != EventKind.COMMENT] or events
            if all(index[each.student][each.kind][each.key][-1:] != [each] for each in marks):
                raise ConflictError("That mark has been changed again since, so it was not undone.")
            for owner in owners:
                self._append(EventKind.UNDO, owner, change_id, True, reason="undone")
            self.store.load_statuses(students=owners)
        synchronize_decisions(self.store.log)

    @contextmanager
    def _edit(self, student: str, version: str | None, item: str = "") -> Iterator[GradeStatus]:
        """Yield the status inside a transaction, provided that the caller saw this `version`."""
        with self.store.transaction():
            status = self.store.get_status(student)
            if not item and version not in (None, status.version):
                raise ConflictError("This student's attempts or marks have changed. Look again.")
            if item and item not in status.results:
                raise ConflictError("This student awaits regrading. Let `hw3 grade` finish.")
            if item and str(version).partition("/")[0] != status.results[item].answer_hash:
                raise ConflictError("`hw3 grade` has just replaced this answer. Look at it again.")
            if item and version != status.get_version(item):
                raise ConflictError(_describe_conflict(status, item), status.get_version(item))
            yield status
            self.store.get_status(student)  # updates nbgrader's rows

    def _get_criteria(self, item: str, expected_count: int) -> list[Criterion]:
        if len(criteria := self.store.get_criteria(item)) != expected_count:
            raise KitError("The guide's criteria have changed. Reload the page.")
        return criteria

    def _validate(self, item: str, points: float | None = None, comment: str = "") -> None:
        if not 0 <= (points or 0) <= (maximum := self.store.assignment.worth[item]):
            raise KitError(f"{item} is worth at most {maximum:g}. Give extra credit in Formgrader.")
        if comment and item not in self.store.nbgrader.commented_items.values():
            raise KitError(f"{item} has no answer cell, so nbgrader cannot store a comment on it.")

    def _append_grade(
        self, status: GradeStatus, item: str, points: float | None, reason: str, **fields: Any
    ) -> None:
        self._validate(item, points)
        fields["criteria"] = [(each.text, each.met) for each in fields.get("criteria", ())]
        fields |= status.summary.get_reference(item)
        fraction = status.results[item].to_fraction(points)
        grade = ManualGrade(fraction, status.manual.get(item, NO_GRADE).extra, **fields)
        self._append(EventKind.GRADE, status.student, item, grade, reason=reason)

    def _append_comment(self, status: GradeStatus, item: str, text: str, reason: str) -> None:
        if text != status.comments.get(item, "") or item in status.outdated_comments:
            self._validate(item, comment=text)
            comment = Comment(text, **status.summary.get_reference(item))
            self._append(EventKind.COMMENT, status.student, item, comment, reason=reason)

    def _save_attempts(self, status: GradeStatus, new: list[rules.Attempt], reason: str) -> None:
        attribution = {"author": self.author, "change_id": self.change_id, "reason": reason}
        self.store.save_attempts(status.student, status.all_attempts, new, **attribution)


def get_history(store: GradeStore, status: GradeStatus) -> list[HistoryEntry]:
    """Return what people have changed for one student, oldest first."""
    group_keys = {result.group_key for result in status.results.values()}
    events = store.log.find_events(STATUS_KINDS, [status.student, CLASS_WIDE])
    entries: list[tuple[str, HistoryEntry]] = []  # each with its change ID
    marks: list[tuple[str, str, str]] = []  # the change ID, item and text of each standing mark
    for event in (each for each in events if each.author):
        create_entry = partial(HistoryEntry, event.time, event.author, event.reason)
        if event.kind == EventKind.UNDO:
            marks = [mark for mark in marks if mark[0] != event.key]
            for old in [entry for change_id, entry in entries if change_id == event.key]:
                entries.append(("", create_entry(old.item, f"undid: {old.description}")))
        elif event.kind == EventKind.GRADE or event.key in group_keys - {""}:
            item, mark, automatic = _describe_mark(event, status)
            replaced = [automatic, *(text for _, name, text in marks if name == item)][-1]
            marks.append((event.change_id, item, mark))
            entries.append((event.change_id, create_entry(item, f"{replaced} → {mark}")))
        elif event.student != CLASS_WIDE:
            item = event.key if event.kind == EventKind.COMMENT else ""
            entries.append((event.change_id, create_entry(item, _describe_event(event))))
    return [entry for _, entry in entries]


def _describe_event(event: Event) -> str:
    match event.kind, json.loads(event.value):
        case EventKind.COMMENT, {"text": text}:
            return f"comment: “{text}”"
        case EventKind.COMMENT, _:
            return "removed the comment"
        case EventKind.OVERRIDE, value:
            return f"set the total to {value['total']:g}" if value else "cancelled the override"
        case EventKind.NBGRADER, _:
            return "changed the flag or the extension"
    return "changed an attempt"


def _describe_mark(event: Event, status: GradeStatus) -> tuple[str, str, str]:
    """Return the item of a grade or a decision, its mark, and the automatic mark, as text."""
    value = json.loads(event.value)
    if not (result := status.results.get(item := value.get("item", event.key))):
        return item, "a mark", "a mark"  # the item was removed, or awaits regrading
    points = result.points if "item" in value else result.to_points(value.get("automatic"))
    automatic = "no mark" if points is None else f"{round(points, 2):g} (automatic)"
    points = result.to_points(value.get("fraction"))
    mark = automatic if points is None else f"{round(points, 2):g}"
    return item, f"{mark} + {extra:g} extra" if (extra := value.get("extra")) else mark, automatic


def _describe_conflict(status: GradeStatus, item: str) -> str:
    grade, comment = status.manual.get(item, NO_GRADE), status.comments.get(item, "")
    mark = "no mark of their own" if grade.points is None else f"{grade.points:g} points"
    suffix = comment and f", with the comment “{comment}”"
    return f"While you had this open, {grade.author or 'someone'} gave it {mark}{suffix}."


def _require_reason(reason: str) -> None:
    if not reason.strip():
        raise KitError("Give a reason for the change.")
