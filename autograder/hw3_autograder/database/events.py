"""The event log: every input to grading, in the gradebook and again in a journal file.

Events are immutable and have unique IDs, so the two copies are reconciled by set union. Either
may be lost, truncated, duplicated or replaced by an older version.
"""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from hw3_autograder.course import Course
from hw3_autograder.database import EVENTS, JOURNAL_STATE, connect_database
from hw3_autograder.files import compute_sha256, decode_json, encode_json, write_file

#: The `student` of an event that concerns the whole class.
CLASS_WIDE = ""
#: With more values than this, `select` filters in Python instead of listing them in the query.
MAX_FILTER_SIZE = 500


class EventKind(StrEnum):
    """The values are stored. docs/store.md lists each kind's key and value."""

    ATTEMPT = auto()
    GRADE = auto()
    COMMENT = auto()
    OVERRIDE = auto()
    DECISION = auto()
    WEIGHTS = auto()
    UNDO = auto()
    NBGRADER = auto()
    REMOVAL = auto()
    ERASURE = auto()
    IMPORT = auto()
    FILE = auto()
    PREFERENCE = auto()
    TOTAL = auto()
    MIGRATION = auto()


class Event(msgspec.Struct, frozen=True, gc=False):
    """Sets the value of (`kind`, `student`, `key`). The value `null` deletes it."""

    id: int  # microseconds since the epoch, strictly increasing
    kind: str
    student: str
    key: str
    change_id: str  # shared by the events that one undo reverts
    author: str
    reason: str
    value: str  # JSON

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.id / 1e6, UTC)

    def decode[T](self, value_type: type[T]) -> T:
        return decode_json(self.value, value_type)


class EventLog:
    def __init__(self, course: Course, connection: sa.Connection, warnings: list[str]) -> None:
        self.course, self.connection, self.warnings = course, connection, warnings
        self._journal = course.state / "journal.jsonl"
        self._pending: list[Event] | None = None  # None outside a transaction
        self._last_id = 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock, and commit the journal and the database together. Re-entrant."""
        if self._pending is not None:
            yield
            return
        self._pending = []
        try:
            # The first write takes the lock, so later reads see the last commit.
            self.connection.execute(
                JOURNAL_STATE.update().values(signature=JOURNAL_STATE.c.signature)
            )
            if not self.is_reconciled():
                self._reconcile()
            self._last_id = self.connection.scalar(sa.func.max(EVENTS.c.id)) or 0
            yield
            if self._pending:
                with self._journal.open("ab") as journal:
                    journal.write(msgspec.json.encode(self._pending) + b"\n")
                    journal.flush()
                    os.fsync(journal.fileno())
            self.connection.execute(JOURNAL_STATE.update(), {"signature": self._get_signature()})
            self.connection.commit()
        finally:
            self._pending = None
            self.connection.rollback()

    def append(
        self, kind: EventKind, student: str, key: str, value: Any, **attribution: Any
    ) -> None:
        """`attribution` may set the event's `change_id`, `author`, `reason` and `id`."""
        with self.transaction():
            self._last_id = max(self._last_id + 1, time.time_ns() // 1000)
            fields = {"id": self._last_id, "change_id": "", "author": "", "reason": ""}
            fields |= {"kind": kind.value, "student": student, "key": key}
            fields |= attribution | {"value": encode_json(value).decode()}
            self.connection.execute(EVENTS.insert(), fields)
            assert self._pending is not None
            self._pending.append(Event(**fields))  # type: ignore[arg-type]

    def select(self, query: sa.Select, column: Any, values: Collection[str] | None) -> list[Any]:
        """Return the rows of `query` whose `column` is in `values`. None selects all rows."""
        if values is None:
            return list(self.connection.execute(query))
        if len(values) <= MAX_FILTER_SIZE:
            return list(self.connection.execute(query.where(column.in_(list(values)))))
        index, included = query.selected_columns.keys().index(column.name), set(values)
        return [row for row in self.connection.execute(query).all() if row[index] in included]

    def find_events(
        self, kinds: Collection[str], students: Collection[str] | None = None, **equal: Any
    ) -> list[Event]:
        """Return the events of these `kinds`, oldest first. `equal` filters by other columns."""
        query = EVENTS.select().where(EVENTS.c.kind.in_(kinds)).filter_by(**equal)
        rows = self.select(query, EVENTS.c.student, students)
        return sorted((Event(*row) for row in rows), key=lambda event: event.id)

    def get_values[T](self, kind: EventKind, value_type: type[T], **equal: str) -> dict[str, T]:
        """Return the current values by key or, if `equal` fixes the key, by student."""
        events = self.find_events([kind], **equal)
        latest = {event.student if "key" in equal else event.key: event for event in events}
        return {
            name: event.decode(value_type)
            for name, event in latest.items()
            if event.value != "null"
        }

    def delete_events(self, events: Iterable[Event]) -> None:
        """Remove `events` from both copies. Only erasing a student does this."""
        with self.transaction():
            for event in events:
                self.connection.execute(EVENTS.delete().where(EVENTS.c.id == event.id))
            self._write_journal(self.find_events(list(EventKind)))
            self._pending = []

    def is_reconciled(self) -> bool:
        return self.connection.scalar(JOURNAL_STATE.select()) == self._get_signature()

    def _reconcile(self) -> None:
        """Make both copies the union of their events, without those of erased students."""
        stored = {event.id: event for event in self.find_events(list(EventKind))}
        paths, union = self._list_journals(), dict(stored)
        for line in (line for path in paths for line in path.read_bytes().splitlines()):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a truncated line
                union |= {event.id: event for event in msgspec.json.decode(line, type=list[Event])}
        events = [union[event_id] for event_id in sorted(union)]
        erased_at = {event.key: event.id for event in events if event.kind == EventKind.ERASURE}
        events = [event for event in events if event.id > erased_at.get(hash_id(event.student), 0)]
        for event_id in stored.keys() - {event.id for event in events}:
            self.connection.execute(EVENTS.delete().where(EVENTS.c.id == event_id))
        if missing := [msgspec.structs.asdict(event) for event in events if event.id not in stored]:
            self.connection.execute(EVENTS.insert(), missing)
            self.warnings.append("the gradebook was out of date, and is updated from the journal")
        self._write_journal(events)
        for duplicate in set(paths) - {self._journal}:
            duplicate.unlink()

    def _write_journal(self, events: Iterable[Event]) -> None:
        write_file(self._journal, msgspec.json.Encoder().encode_lines([event] for event in events))

    def _list_journals(self) -> list[Path]:
        """Return the journal and any copies of it that a synchronisation tool has made."""
        return sorted(self.course.state.glob("journal*.jsonl"))

    def _get_signature(self) -> str:
        stats = {path.name: path.stat() for path in self._list_journals()}
        return repr([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()])


@contextmanager
def open_event_log(course: Course) -> Iterator[EventLog]:
    warnings: list[str] = []
    with connect_database(course, warnings) as connection:
        log = EventLog(course, connection, warnings)
        if not log.is_reconciled():
            with log.transaction():  # a transaction begins by reconciling
                pass
        yield log


def hash_id(student: str) -> str:
    """Return the form in which an erased student's ID is kept."""
    return compute_sha256(student.encode())
