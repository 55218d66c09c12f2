"""`GradeStore`: reads and writes a course's attempts, results and statuses."""

import gzip
import time
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from datetime import timedelta
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from hw3_autograder.authoring.assignment import ManualItem
from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.course import Course
from hw3_autograder.database import EVENTS, LEASES, RESULTS
from hw3_autograder.database.events import CLASS_WIDE, Event, EventKind, EventLog, open_event_log
from hw3_autograder.database.snapshots import Snapshots
from hw3_autograder.errors import KitError
from hw3_autograder.files import (
    Json,
    compute_sha256,
    compute_short_hash,
    decode_json,
    encode_json,
    write_file,
)
from hw3_autograder.lms.late import LatePolicy
from hw3_autograder.marking.feedback import Feedback
from hw3_autograder.settings import edit_settings, load_late_policy, load_settings
from hw3_autograder.store import manual_grades, migrations
from hw3_autograder.store.attempts import Attempt, select_attempt
from hw3_autograder.store.autograded import contains_answer
from hw3_autograder.store.decisions import preserve_decisions, synchronize_decisions
from hw3_autograder.store.nbgrader_sync import EditableRows, Mirror, NbgraderTables, build_mirror
from hw3_autograder.store.rubric import compute_rubric_hash
from hw3_autograder.store.status import (
    ClassState,
    EventIndex,
    GradeStatus,
    NbgraderInput,
    ResultSummary,
    compute_status,
    decode_current,
    index_events,
)

#: An open page renews its leases every few seconds, and at least once a minute in the background.
LEASE_SECONDS = 180
#: The kinds of event that a status depends on.
STATUS_KINDS = {EventKind.ATTEMPT, EventKind.GRADE, EventKind.COMMENT, EventKind.OVERRIDE}
STATUS_KINDS |= {EventKind.DECISION, EventKind.WEIGHTS, EventKind.UNDO, EventKind.NBGRADER}

type Statuses = dict[str, GradeStatus]


class GradedAttempt(NamedTuple):
    summary: ResultSummary
    feedback: dict[str, Feedback]
    features: Any  # for the search for shared work
    notebook: bytes  # for Formgrader
    answered: float | None  # see `Attempt`; None if the attempt's file is lost

    @property
    def columns(self) -> Json:
        summary, feedback = encode_json(self.summary), encode_json(self.feedback)
        return {
            "version": compute_sha256(summary + feedback)[:20],
            "features": encode_json(self.features).decode(),
            "summary": summary.decode(),
            "feedback": zlib.compress(feedback, 1),
        }


class GradeStore:
    def __init__(self, log: EventLog) -> None:
        self.log, self.course, self.warnings = log, log.course, log.warnings
        self.connection, self.transaction = log.connection, log.transaction
        snapshots = Snapshots(log)
        snapshots.restore_all()
        self.settings = load_settings(self.course.settings_file, required=True)
        self.assignment = load_assignment(self.course)
        self.nbgrader = NbgraderTables(log)
        if self.nbgrader.max_points != self.assignment.worth:
            raise KitError(
                "The gradebook is older than the last release, and has other items or points."
                " Run `hw3 release`, and then `hw3 grade`."
            )
        self._due_date = self.nbgrader.synchronize_due_date()
        self.late_policy = self._build_late_policy(self.settings.late)
        self.rubric_hash = compute_rubric_hash(self.assignment, self.settings)
        snapshots.save_all()

    @property
    def excluded(self) -> set[str]:
        """The students in `leave_out`, and those who were removed with nbgrader."""
        return {*self.settings.leave_out, *self.log.get_values(EventKind.REMOVAL, bool, key="")}

    def list_students(self, include_excluded: bool = False) -> list[str]:
        query = sa.select(EVENTS.c.student).where(EVENTS.c.kind == EventKind.ATTEMPT).distinct()
        students = set(self.connection.scalars(query))
        return sorted(students if include_excluded else students - self.excluded)

    def get_status(self, student: str) -> GradeStatus:
        if not (statuses := self.load_statuses(students=[student])):
            raise KitError(f"There is no student {student} in this course.")
        return statuses[student]

    def load_statuses(
        self,
        cache: Mapping[str, GradeStatus] | None = None,
        students: Collection[str] | None = None,
    ) -> Statuses:
        """Synchronise nbgrader's rows, and return the statuses of `students` in order of ID.

        The default is everyone who is not excluded. Statuses in `cache` are reused if unchanged.
        """
        mirrors, rows = self.nbgrader.read_mirrors(students), self.nbgrader.read_rows(students)
        if edited := [name for name, mirror in mirrors.items() if mirror.rows != rows.get(name)]:
            mirrors |= self._import_edits(edited)
        students = self.list_students() if students is None else students
        statuses = self._compute_statuses(students, cache or {})
        current = (status for status in statuses.values() if not status.stale)
        changed = [
            each.student for each in current if build_mirror(each) != mirrors.get(each.student)
        ]
        return statuses | self._write_statuses(changed) if changed else statuses

    def preview_late_policy(self, table: Json) -> list[tuple[GradeStatus, GradeStatus]]:
        """Return (before, after) for each status that `table`, as [late] of hw3.toml, changes."""
        before, preview = self.load_statuses(), copy(self)
        preview.late_policy = self._build_late_policy(table)
        pairs = zip(before.values(), preview._compute_statuses(before, {}).values(), strict=True)
        return [
            (old, new) for old, new in pairs if (old.total, old.final) != (new.total, new.final)
        ]

    def load_events(self, students: Collection[str]) -> dict[str, EventIndex]:
        by_student: dict[str, list[Event]] = {student: [] for student in students}
        for event in self.log.find_events(STATUS_KINDS, students):
            by_student[event.student].append(event)
        return {student: index_events(events) for student, events in by_student.items()}

    def load_attempts(self, students: Collection[str]) -> dict[str, list[Attempt]]:
        return {
            student: list(decode_current(events, EventKind.ATTEMPT, Attempt).values())
            for student, events in self.load_events(students).items()
        }

    def save_attempts(
        self, student: str, old: Sequence[Attempt], new: Sequence[Attempt], **attribution: str
    ) -> None:
        """Log the attempts of `new` that differ from `old`, which was read in this transaction."""
        for previous, attempt in zip_longest(old, new):
            if attempt != previous:
                attempt = replace(attempt, id=previous.id if previous else uuid.uuid4().hex)
                self.log.append(EventKind.ATTEMPT, student, attempt.id, attempt, **attribution)

    def save_results(self, graded: Mapping[str, Mapping[str, GradedAttempt]]) -> None:
        """Store results, given by student and attempt key, and update nbgrader's rows."""
        with self.transaction():
            mirrors = self._import_edits(graded)
            unmirrored = self.nbgrader.read_rows(graded.keys() - mirrors.keys())
            rows = []
            for student, attempts in self.load_attempts(graded).items():
                updated = apply_results(attempts, graded[student].values())
                self.save_attempts(student, attempts, updated)
                if current := graded[student].get(select_attempt(updated).attempt.key):
                    if student in unmirrored:
                        self._adopt_rows(student, unmirrored[student], current, updated)
                    elif student in mirrors:
                        old = self._load_mirrored_summary(student, mirrors[student])
                        preserve_decisions(self.log, student, old, current.summary)
                    write_file(self.course.get_autograded_path(student), current.notebook)
                    self.course.pass_on_receipts(student)
                for key, result in graded[student].items():
                    rubric_hash = self.rubric_hash if result is current else ""
                    keys = {"student": student, "attempt_key": key, "rubric_hash": rubric_hash}
                    rows.append(keys | result.columns)
            name, key_name = sa.bindparam("name", type_=sa.Text), sa.bindparam("key", type_=sa.Text)
            values = [{"name": row["student"], "key": row["attempt_key"]} for row in rows]
            self.connection.execute(
                RESULTS.delete().filter_by(student=name, attempt_key=key_name), values
            )
            statement = RESULTS.update().filter_by(student=name).values(rubric_hash="")
            self.connection.execute(statement, values)
            self.connection.execute(RESULTS.insert(), rows)
            feedback = (each.feedback for results in graded.values() for each in results.values())
            migrations.rekey_decisions(self.log, feedback)
            self._write_statuses(graded)

    def load_feedback(self, student: str, attempt: Attempt | None = None) -> dict[str, Feedback]:
        """Return the feedback on `attempt`, by default the one that counts. Empty if ungraded."""
        key = {"attempt_key": attempt.key} if attempt else {"rubric_hash": self.rubric_hash}
        data = self.connection.scalar(
            sa.select(RESULTS.c.feedback).filter_by(student=student, **key)
        )
        return decode_json(zlib.decompress(data), dict[str, Feedback]) if data else {}

    def iter_feedback(self, statuses: Iterable[GradeStatus]) -> Iterator[tuple[str, Any]]:
        """Yield the student and the feedback of each of `statuses` that is not stale."""
        for status in (each for each in statuses if not each.stale):
            yield status.student, self.load_feedback(status.student, status.attempt)

    def load_features[T](self, students: Collection[str], features_type: type[T]) -> dict[str, T]:
        rows = self._select_results(students, RESULTS.c.features)
        return {student: decode_json(data, features_type) for student, data in sorted(rows)}

    def write_notebook(self, data: bytes) -> str:
        """Keep a submitted file, so that a regrade needs no download. Return its SHA-256."""
        if not (path := self.get_notebook_path(sha256 := compute_sha256(data))).exists():
            write_file(path, gzip.compress(data, 1))
        return sha256

    def read_notebook(self, sha256: str) -> bytes | None:
        """Return a kept file, or None if it is lost. A damaged copy is deleted."""
        path = self.get_notebook_path(sha256)
        with suppress(FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
            if compute_sha256(data := gzip.decompress(path.read_bytes())) == sha256:
                return data
        path.unlink(missing_ok=True)
        return None

    def get_notebook_path(self, sha256: str) -> Path:
        return self.course.state / "notebooks" / f"{sha256}.ipynb.gz"

    def get_submission_id(self, student: str) -> str | None:
        """Return the ID under which Formgrader shows the student's notebook."""
        row = self.nbgrader.find_submissions([student]).get(student)
        return row.notebook_id if row else None

    def get_criteria(self, item: str) -> list[manual_grades.Criterion]:
        spec = self.assignment.items.get(item)
        if not isinstance(spec, ManualItem):
            raise KitError(f"{item} is not marked by criteria. Reload the page.")
        unmet = [(text, 0) for text in manual_grades.split_guide(spec.guide)[0]]
        weights = self._load_class_state().weights.get(
            manual_grades.get_weights_key(item, len(unmet)), {}
        )
        return manual_grades.build_criteria(unmet, weights, self.assignment.worth[item])

    def get_group_version(self, key: str) -> str:
        """Changes when someone decides the group, and not when an answer joins it."""
        decision = self._load_class_state().decisions.get(key)
        return str(decision.id if decision else 0)

    def has_change(self, change_id: str) -> bool:
        return bool(change_id and self.log.find_events(STATUS_KINDS, change_id=change_id))

    def get_preference[T](self, name: str, value_type: type[T], default: T) -> T:
        return self.get_student_preferences(name, value_type).get(CLASS_WIDE, default)

    def get_student_preferences[T](self, name: str, value_type: type[T]) -> dict[str, T]:
        return self.log.get_values(EventKind.PREFERENCE, value_type, key=name)

    def set_preference(self, name: str, value: Any, student: str = CLASS_WIDE) -> None:
        """Remember `value` for the class or for one student. None deletes it."""
        events = self.log.find_events([EventKind.PREFERENCE], key=name, student=student)
        if encode_json(value).decode() != (events[-1].value if events else "null"):
            self.log.append(EventKind.PREFERENCE, student, name, value)

    def get_skipped(self) -> list[tuple[str, str]]:
        """Return the entries of the last download that were not graded, each with the reason."""
        return self.get_preference("skipped", list[tuple[str, str]], [])

    def get_leases(self, item: str, page: str) -> dict[str, str]:
        """Return the author of each unexpired lease on `item` that another page holds."""
        is_held = (LEASES.c.page != page) & (LEASES.c.expires_at > int(time.time()))
        query = sa.select(LEASES.c.student, LEASES.c.author).filter_by(item=item).where(is_held)
        return dict(self.connection.execute(query).all())

    def acquire_leases(self, item: str, page: str, author: str, students: list[str]) -> list[str]:
        """Take or renew a lease on each essay that no other page holds. Return those students."""
        expires_at = int(time.time()) + LEASE_SECONDS
        lease = {"item": item, "page": page, "author": author, "expires_at": expires_at}
        with self.transaction():
            held = self.get_leases(item, page)
            granted = [student for student in students if student not in held]
            for student in granted:
                self.connection.execute(LEASES.delete().filter_by(item=item, student=student))
                self.connection.execute(LEASES.insert(), lease | {"student": student})
        return granted

    def release_leases(self, page: str) -> None:
        with self.transaction():
            self.connection.execute(LEASES.delete().filter_by(page=page))

    def update_settings(self, changes: Mapping[tuple[str, ...], Any]) -> None:
        """Write settings, each given by its path of keys, to hw3.toml. None deletes one."""
        with self.transaction():
            self.settings = edit_settings(self.course.settings_file, changes)
            self.late_policy = self._build_late_policy(self.settings.late)
            self.rubric_hash = compute_rubric_hash(self.assignment, self.settings)
            Snapshots(self.log).save_all()

    def set_extension(self, student: str, days_or_deadline: float | str | None) -> None:
        self.update_settings({("late", "extensions", student): days_or_deadline})

    def set_excluded(self, student: str, is_excluded: bool) -> None:
        with self.transaction():
            others = load_settings(self.course.settings_file).leave_out - {student}
            names = sorted(others | {student} if is_excluded else others)
            self.update_settings({("leave_out",): names or None})
            if not is_excluded:
                self.cancel_removal([student])

    def cancel_removal(self, students: Collection[str]) -> None:
        """Include again those of `students` who were removed with nbgrader."""
        for student in self.log.get_values(EventKind.REMOVAL, bool, key="").keys() & students:
            self.log.append(EventKind.REMOVAL, student, "", None)

    def _build_late_policy(self, table: Json) -> LatePolicy:
        inputs = self.log.get_values(EventKind.NBGRADER, NbgraderInput, key="").items()
        seconds = {name: each.extension_seconds for name, each in inputs if each.extension_seconds}
        extensions = {name: timedelta(seconds=value) for name, value in seconds.items()}
        policy = load_late_policy(table, self.course.root)
        return policy.with_nbgrader(self._due_date, extensions, self.course.config)

    def _load_class_state(self) -> ClassState:
        events = self.load_events([CLASS_WIDE])[CLASS_WIDE]
        decisions = {key: versions[-1] for key, versions in events[EventKind.DECISION].items()}
        weights = decode_current(events, EventKind.WEIGHTS, dict[str, float])
        last_file = sa.select(sa.func.max(EVENTS.c.id)).filter_by(kind=EventKind.FILE)
        nbgrader = self._due_date, self.late_policy.nbgrader_extensions, self.course.config
        settings = self.connection.scalar(last_file), repr(nbgrader)
        version = compute_short_hash(self.rubric_hash, settings, weights, decisions)
        return ClassState(self.assignment.worth, self.late_policy, decisions, weights, version)

    def _select_results(self, students: Collection[str], *columns: Any) -> list[Any]:
        query = sa.select(RESULTS.c.student, *columns).filter_by(rubric_hash=self.rubric_hash)
        return self.log.select(query, RESULTS.c.student, students)

    def _compute_statuses(self, students: Collection[str], cache: Mapping[str, Any]) -> Statuses:
        query = sa.select(EVENTS.c.student, sa.func.count(), sa.func.max(EVENTS.c.id))
        query = query.where(EVENTS.c.kind.in_(STATUS_KINDS)).group_by(EVENTS.c.student)
        results = dict(self._select_results(students, RESULTS.c.version))
        state, statuses, changed = self._load_class_state(), {}, {}
        for student, count, last_id in self.log.select(query, EVENTS.c.student, students):
            versions, old = (
                (f"{count}-{last_id}", results.get(student, ""), state.version),
                cache.get(student),
            )
            if old and versions == (old.version, old.results_version, old.class_version):
                statuses[student] = old
            else:
                changed[student] = versions
        summaries = dict(self._select_results(changed, RESULTS.c.summary))
        for student, events in self.load_events(changed).items():
            if events[EventKind.ATTEMPT]:
                summary = decode_json(summaries.get(student, "{}"), ResultSummary)
                status = statuses[student] = compute_status(student, events, summary, state)
                status.version, status.results_version, status.class_version = changed[student]
        return dict(sorted(statuses.items()))

    def _import_edits(self, students: Collection[str]) -> dict[str, Mirror]:
        """Log what was edited outside the kit. Return the mirrors, which then equal the rows."""
        with self.transaction():
            mirrors, rows = self.nbgrader.read_mirrors(students), self.nbgrader.read_rows(students)
            for student in mirrors.keys() - rows.keys():
                self.nbgrader.save_mirrors({student: None})
                if not self.nbgrader.has_student(student):
                    self.log.append(EventKind.REMOVAL, student, "", True)
                    self.warnings.append(f"{student} was removed with nbgrader, and is left out")
            mirrors = {student: mirror for student, mirror in mirrors.items() if student in rows}
            for student, mirror in mirrors.items():
                if mirror.rows != rows[student]:
                    seen = self._load_mirrored_summary(student, mirror)
                    self.nbgrader.import_edits(student, mirror.rows, rows[student], seen)
                    mirror.rows = rows[student]
                    self.nbgrader.save_mirrors({student: mirror})
            self.late_policy = self._build_late_policy(self.settings.late)  # with new extensions
        return mirrors

    def _load_mirrored_summary(self, student: str, mirror: Mirror) -> ResultSummary:
        """Return the results that Formgrader shows, under whichever rubric."""
        keys = {"student": student, "attempt_key": mirror.attempt_key}
        summary = self.connection.scalar(sa.select(RESULTS.c.summary).filter_by(**keys))
        return decode_json(summary or "{}", ResultSummary)

    def _write_statuses(self, students: Collection[str]) -> Statuses:
        with self.transaction():
            mirrors, statuses = self._import_edits(students), self._compute_statuses(students, {})
            removed = self.log.get_values(EventKind.REMOVAL, bool, key="")
            current = [
                each for name, each in statuses.items() if not (each.stale or name in removed)
            ]
            self.nbgrader.write_statuses(current, mirrors)
        return statuses

    def _adopt_rows(
        self, student: str, rows: EditableRows, graded: GradedAttempt, attempts: Sequence[Attempt]
    ) -> None:
        """Import the manual grades on a submission that stock nbgrader graded.

        One is confirmed only if its automatic mark is the same, and Formgrader showed this essay.
        """
        if self.log.find_events([EventKind.GRADE, EventKind.COMMENT], [student]):
            return  # the log is later than the rows
        automatic, seen = self.nbgrader.read_automatic_points(student), {}
        has_one_file = len({attempt.sha256 for attempt in attempts}) == 1
        for item in graded.feedback.keys() & {*rows.grades, *rows.comments} if has_one_file else ():
            result, path = graded.summary.items[item], self.course.get_autograded_path(student)
            essay = graded.feedback[item].text if result.points is None else ""
            if automatic.get(item) == result.points and contains_answer(path, item, essay):
                seen[item] = result
        self.nbgrader.import_edits(
            student, EditableRows(), rows, replace(graded.summary, items=seen)
        )


@contextmanager
def open_store(course: Course) -> Iterator[GradeStore]:
    """Open a course, restoring lost files and migrating earlier formats. Takes no course lock."""
    with open_event_log(course) as log:
        store = GradeStore(log)
        migrations.migrate_course(log, store.nbgrader)
        if synchronize_decisions(log):
            graded = store.iter_feedback(store.load_statuses().values())
            migrations.rekey_decisions(log, (feedback for _, feedback in graded))
        yield store


def apply_results(attempts: Sequence[Attempt], results: Iterable[GradedAttempt]) -> list[Attempt]:
    """Return `attempts` with what grading has shown about each file."""
    found = {}
    for summary, answered in ((each.summary, each.answered) for each in results):
        if answered is not None:
            points = None if summary.unreadable else summary.automatic_total
            found[summary.sha256] = {
                "unreadable": summary.unreadable,
                "answered": answered,
                "points": points,
            }
    return [replace(attempt, **found.get(attempt.sha256, {})) for attempt in attempts]
