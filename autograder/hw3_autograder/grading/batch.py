"""Grade a class: import the files, grade what is new or out of date, and publish the reports.

Worker threads run and mark the notebooks, each in its own sandbox. The calling thread stores the
results in short transactions, so marking can continue meanwhile.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from hw3_autograder import reports
from hw3_autograder.course import Course
from hw3_autograder.database import create_backup
from hw3_autograder.errors import KitError
from hw3_autograder.grading.imports import Importer, ImportRequest, require_students
from hw3_autograder.grading.worker import Runner, grade_student
from hw3_autograder.marking.pipeline import grade_notebook
from hw3_autograder.notebook import Template
from hw3_autograder.reports import Publication
from hw3_autograder.sandbox import pool
from hw3_autograder.sandbox.backends import UnconfinedSandbox, select_sandbox
from hw3_autograder.sandbox.runner import Sandbox
from hw3_autograder.store import GradeStatus, GradeStore, open_store
from hw3_autograder.store.editor import GradeEditor
from hw3_autograder.store.repository import GradedAttempt
from hw3_autograder.store.rubric import compute_packages_hash

COMMIT_INTERVAL_SECONDS = 0.5

type ProgressCallback = Callable[[int, int], object]  # takes the graded count and the total
type StudentResults = tuple[str, dict[str, GradedAttempt]]


@dataclass(frozen=True)
class Options:
    is_selected: Callable[[str], bool] = lambda student: True
    force: bool = False  # grade the selected students even if nothing has changed
    unconfined: bool = False
    jobs: int | None = None
    students: tuple[str, ...] = ()  # grade only these; their files in the download count
    attempt: int | None = None  # the number of the attempt of `students` that counts, from 1
    time: datetime | None = None  # when that attempt was submitted
    depth: int | None = None  # the number of directories above the students in the download
    name_format: str = ""  # how to parse ambiguous Canvas file names
    grade_all_attempts: bool = False  # also those that do not count, to compare them
    on_progress: ProgressCallback = lambda done, total: None
    runner: Runner | None = None  # replaces the sandboxes

    def includes(self, student: str) -> bool:
        return student in self.students if self.students else self.is_selected(student)


@dataclass(frozen=True)
class BatchResult(Publication):
    graded_count: int
    has_unassigned_work: bool  # a skipped entry may be a student's work
    skipped: list[tuple[str, str]]  # entries of the download that do not count, with the reason


def grade_course(course: Course, download: Path | None, options: Options) -> BatchResult:
    """Grade what is new or has changed, in `download` or else in the course's submitted/.

    This also finishes an interrupted run, and regrades earlier students if the rubric has changed.
    """
    path = course.get_relative_path(download.resolve()) if download else ""
    request = ImportRequest(path, options.students, options.depth, options.name_format)
    with course.locked(), open_store(course) as store, ExitStack() as stack:
        reports.check_outputs(course)
        for student in store.settings.leave_out & set(options.students):
            raise KitError(f"To grade {student}, first take them out of leave_out in hw3.toml.")
        store.cancel_removal(options.students)
        importer = Importer(store, stack)
        importer.import_all(request, options.includes)
        if not download and not store.list_students(include_excluded=True):
            raise KitError(f"There is nothing to grade in {course.submitted}. Name a download.")
        require_students(options.students, students := store.list_students(), "in this course")
        if options.force and not any(map(options.includes, students)):
            raise KitError("There is no submission from that student. grades.csv lists the names.")
        _apply_selection(store, options)

        statuses = store.load_statuses(students=options.students or None)
        is_forced = options.force or options.grade_all_attempts
        included = (status for status in statuses.values() if options.includes(status.student))
        if due := [each.student for each in included if is_forced or _is_due(course, each)]:
            with _start_workers(store, due, importer, options) as finished:
                statuses = store.load_statuses(statuses)  # while the sandboxes start
                _save_results(store, finished, len(due), options.on_progress)
        statuses = store.load_statuses(statuses)
        skipped = importer.list_skipped(statuses.values())
        if importer.sources:
            store.set_preference("skipped", skipped)
        reports.update_similar_pairs(store, statuses)
        publication = reports.publish(store, statuses)
        create_backup(course)
    return BatchResult(
        **vars(publication),
        graded_count=len(due),
        skipped=skipped,
        has_unassigned_work=importer.has_unassigned_work,
    )


def refresh_reports(course: Course) -> Publication:
    """Bring grades.csv, the report and the feedback up to date, without running any notebook.

    Raise KitError if anything is still to be graded.
    """
    advice = f"First run: hw3 grade --course {course.root}"
    with course.locked(), open_store(course) as store, ExitStack() as stack:
        importer = Importer(store, stack)
        for request in importer.list_unfinished().values():
            raise KitError(f"The grading of {Path(request.path).name} was not finished.\n{advice}")
        importer.import_files(ImportRequest(), lambda student: False)
        statuses = store.load_statuses()
        if stale_count := sum(status.stale for status in statuses.values()):
            raise KitError(
                f"The marks of {stale_count} students are out of date, because there is new work, a"
                f" run was interrupted, or the rubric or the gradebook has changed.\n{advice}"
            )
        return reports.publish(store, statuses)


def _apply_selection(store: GradeStore, options: Options) -> None:
    """Store the attempt and the submission time that the instructor has given."""
    for student in options.students if options.attempt or options.time else ():
        editor = GradeEditor(store, os.environ.get("USER", "the instructor"))
        with store.transaction():
            if options.attempt:
                editor.select_attempt(student, options.attempt)
            if options.time:
                editor.set_time(student, options.time, is_confirmed=bool(options.attempt))


def _is_due(course: Course, status: GradeStatus) -> bool:
    """Return whether grading the student again may give other results."""
    path, summary = course.get_autograded_path(status.student), status.summary
    has_ungraded = any(attempt.answered is None for attempt in status.all_attempts)
    return bool(
        status.stale
        or (status.attempt_conflict and has_ungraded)
        or (summary.unreadable and not status.attempt.unreadable)  # its kept copy was lost
        or summary.packages_hash not in ("", compute_packages_hash())
        or not (path.exists() and path.stat().st_size == summary.notebook_size)
    )


def _save_results(
    store: GradeStore, finished: Iterator[StudentResults], total: int, on_progress: ProgressCallback
) -> None:
    pending, last_commit = {}, time.monotonic()
    on_progress(0, total)
    for count, (student, results) in enumerate(finished, start=1):
        pending[student] = results
        if count == total or time.monotonic() - last_commit > COMMIT_INTERVAL_SECONDS:
            store.save_results(pending)
            pending, last_commit = {}, time.monotonic()
        on_progress(count, total)


@contextmanager
def _start_workers(
    store: GradeStore, students: Sequence[str], importer: Importer, options: Options
) -> Iterator[Iterator[StudentResults]]:
    template, attempts = Template(store.assignment), store.load_attempts(students)
    grade_all = options.grade_all_attempts

    def grade(student: str, runner: Runner) -> StudentResults:
        read_file = partial(importer.read_notebook, student)
        return student, grade_student(attempts[student], read_file, template, runner, grade_all)

    if options.runner:
        yield (grade(student, options.runner) for student in students)
        return
    limits = store.settings.limits
    backend = None if options.unconfined or store.settings.unconfined else select_sandbox()
    if backend is None:
        store.warnings.append("students' code was run unconfined, with your own rights")

    def create_sandbox(cancelled: threading.Event) -> Sandbox:
        if backend is None:
            return UnconfinedSandbox(limits, cancelled=cancelled)
        return backend(limits, [store.course.root, *importer.sources], cancelled)

    def grade_in_sandbox(student: str, sandbox: Sandbox) -> StudentResults:
        return grade(student, partial(grade_notebook, sandbox=sandbox))

    with pool.run_in_pool(grade_in_sandbox, students, create_sandbox, options.jobs) as finished:
        yield finished
