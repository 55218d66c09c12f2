"""Erase a student from a course: files, rows, journal, snapshots and backups."""

import shutil
from contextlib import suppress

import msgspec
import sqlalchemy as sa

from hw3_autograder import reports
from hw3_autograder.course import Course
from hw3_autograder.database import LEASES, RESULTS, create_backup, list_backups
from hw3_autograder.database.events import CLASS_WIDE, Event, EventKind, hash_id
from hw3_autograder.database.snapshots import Snapshots
from hw3_autograder.errors import KitError
from hw3_autograder.store import GradeStore, open_store

STUDENT_STEPS = ("submitted", "autograded", "feedback")


def erase_student(course: Course, student: str) -> list[str]:
    """Erase `student`. Return a note on each place where a person must remove them.

    Only a hash of the ID is kept, so that a later download or a restored file does not bring the
    student back. An interrupted erasure can be repeated.
    """
    with course.locked(), open_store(course) as store:
        reports.check_outputs(course)
        names = _list_names(store, student)
        mentions = [
            event
            for event in store.log.find_events([EventKind.PREFERENCE])
            if _drop_names(event, names) is not None
        ]
        is_erased = hash_id(student) in store.log.get_values(EventKind.ERASURE, bool)
        if not (is_erased or mentions or student in store.list_students(include_excluded=True)):
            raise KitError(f"There is no student {student} in this course. grades.csv lists them.")
        extensions = [
            name for name in store.settings.late.get("extensions") or () if name.casefold() in names
        ]
        store.update_settings({("late", "extensions", name): None for name in extensions})
        store.set_excluded(student, False)
        _delete_rows(store, student, names)
        _delete_files(store, student)
        reports.update_similar_pairs(store, statuses := store.load_statuses())
        reports.publish(store, statuses)
        if course.gradebook_file:  # SQLite keeps deleted rows in its free pages
            store.log.connection.execute(sa.text("VACUUM"))
        for backup in list_backups(course):
            backup.unlink()
        create_backup(course)
        notes = ["Downloads, time sheets and exported files are yours, and are unchanged."]
        if store.nbgrader.has_student(student):
            notes.append(f"{student} has other assignments in the gradebook, which are unchanged.")
    return notes


def _list_names(store: GradeStore, student: str) -> set[str]:
    """Return the IDs and names, case-folded, by which other data may refer to `student`."""
    names = {student, *store.get_student_preferences("matches", list[str]).get(student, ())}
    for attempt in store.load_attempts([student])[student]:
        names |= {attempt.identity.name, *attempt.identity.ids.values()}
    return {name.casefold() for name in names if name}


def _drop_names(preference: Event, names: set[str]) -> list[str] | None:
    """Return a list of rows or group members without `names`, or None if it has none of them."""
    with suppress(msgspec.ValidationError):
        members = preference.decode(list[str])
        if len(kept := [name for name in members if name.casefold() not in names]) < len(members):
            return kept
    return None


def _delete_rows(store: GradeStore, student: str, names: set[str]) -> None:
    log, course = store.log, store.course
    release_files = [course.source, *Snapshots(log).list_generated()]

    def is_trace(event: Event) -> bool:
        if event.kind == EventKind.FILE:  # earlier settings and time sheets
            return not event.key.endswith(tuple(map(course.get_relative_path, release_files)))
        if event.kind == EventKind.IMPORT:
            return student in event.value
        is_mention = event.kind == EventKind.PREFERENCE and _drop_names(event, names) is not None
        return is_mention or event.student == student or event.key == "skipped"

    with store.transaction():
        current = {
            (each.student, each.key): each for each in log.find_events([EventKind.PREFERENCE])
        }
        for event in current.values():
            if (kept := _drop_names(event, names)) is not None:
                store.set_preference(event.key, kept or None, event.student)
        log.append(EventKind.ERASURE, CLASS_WIDE, hash_id(student), True)
        log.delete_events(filter(is_trace, log.find_events(list(EventKind))))
        Snapshots(log).save_all()
        store.nbgrader.delete_student(student)
        for table in (RESULTS, LEASES):
            log.connection.execute(table.delete().filter_by(student=student))


def _delete_files(store: GradeStore, student: str) -> None:
    course = store.course
    attempts = store.load_attempts(store.list_students(include_excluded=True)).values()
    used = {store.get_notebook_path(attempt.sha256) for each in attempts for attempt in each}
    for path in set(course.state.glob("notebooks/*")) - used:
        path.unlink()
    for directory in (course.get_directory(step, student) for step in STUDENT_STEPS):
        if directory.exists():
            shutil.rmtree(directory)
        with suppress(OSError):  # it has other assignments
            directory.parent.rmdir()
    shutil.rmtree(course.state / "replaced", ignore_errors=True)
