"""Work that takes the course's lock. It runs in a worker process, so that pages stay responsive."""

import logging
import multiprocessing
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from filelock import Timeout

from hw3_autograder import reports
from hw3_autograder.course import Course
from hw3_autograder.errors import KitError
from hw3_autograder.files import Json, validate_data
from hw3_autograder.lms.questions import Choice, InputRequiredError
from hw3_autograder.store import open_store
lazy from hw3_autograder.authoring.release import release_assignment
lazy from hw3_autograder.gradescope.build import build_autograder_zip, describe_setup
lazy from hw3_autograder.grading import batch, export
lazy from hw3_autograder.grading.erase import erase_student
lazy from hw3_autograder.marking.verification import verify_solutions
lazy from hw3_autograder.reports.quiz import write_quiz

GRADESCOPE_ZIP = "hw3-gradescope.zip"


@dataclass(frozen=True)
class Failure:
    """An exception as plain data. With `choices` or `free_option`, a person can answer it."""

    message: str
    choices: Sequence[Choice] = ()
    free_option: str = ""

    @property
    def is_question(self) -> bool:
        return bool(self.choices or self.free_option)

    @classmethod
    def from_error(cls, error: Exception) -> Failure:
        if isinstance(error, InputRequiredError):
            return cls(error.question, list(error.choices), error.free_option)
        if not isinstance(error, KitError | OSError):
            logging.getLogger(__name__).error("A job failed", exc_info=error)
            return cls(f"An error in hw3 itself: {error!r}. The server's log has the traceback.")
        return cls(str(error))


@dataclass
class Job:
    """One call of `function(course, report_progress, **options)`, and its outcome."""

    page: str  # the page that shows it
    title: str
    function: Callable[..., Any]
    options: Json = field(default_factory=dict)
    id: str = ""  # the change ID of the request that started it
    is_running: bool = False
    progress: tuple[int, int] | None = None  # (done, total)
    result: Any = None
    failure: Failure | None = None
    revision: int = 0  # of the class's statuses when it finished


type ProgressCallback = Callable[[int, int], None]
type Runner = Callable[[Course, Job], Any]


def run_job(course: Course, job: Job, report_progress: ProgressCallback = lambda *_: None) -> Any:
    """Run `job` in this process. Return its result, or a Failure."""
    try:
        return job.function(course, report_progress, **job.options)
    except Exception as error:
        return Failure.from_error(error)


class WorkerProcess:
    """A Runner that runs one job at a time in a child process, which is started on first use."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._connection: Connection | None = None

    def __call__(self, course: Course, job: Job) -> Any:
        with self._lock:
            try:
                self._connection = self._connection or self._start_process()
                self._connection.send((course.root, job))
                while True:
                    is_finished, value = self._connection.recv()
                    if is_finished:
                        return value
                    job.progress = value
            except EOFError, OSError:
                self._connection = None
                return Failure("The worker process was killed. Try again: finished work is kept.")

    def _start_process(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        with theirs:
            context.Process(target=_serve_jobs, args=[theirs], daemon=True).start()
        return ours


def _serve_jobs(connection: Connection) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # Jupyter asks before it stops on Ctrl-C
    with suppress(EOFError, OSError):  # the server has exited
        while True:
            root, job = connection.recv()
            result = run_job(Course(root), job, lambda *counts: connection.send((False, counts)))
            connection.send((True, result))


def publish_reports(course: Course, _: ProgressCallback) -> bool:
    """Update grades.csv, the report and the feedback. Return False if the course is locked."""
    with suppress(Timeout), course.locked(blocking=False), open_store(course) as store:
        statuses = store.load_statuses()
        # After an upgrade every status is stale, and the old grades.csv says more than a new one.
        if not all(status.stale for status in statuses.values()):
            reports.publish(store, statuses)
        return True
    return False


def release_homework(course: Course, _: ProgressCallback, new_numbers: bool) -> list[str]:
    return release_assignment(course, verify_solutions, new_numbers)


def build_quiz(course: Course, _: ProgressCallback, variant_count: int) -> None:
    write_quiz(course, variant_count)


def build_gradescope_zip(course: Course, _: ProgressCallback) -> list[str]:
    return describe_setup(build_autograder_zip(course, course.root / GRADESCOPE_ZIP))


def grade_submissions(
    course: Course,
    report_progress: ProgressCallback,
    download: Path | None = None,
    student: str = "",
    **options: Any,
) -> Json:
    """Do what `hw3 grade [DOWNLOAD] [--student STUDENT]` does, and describe the outcome."""
    if student:
        options |= {"students": (student,), "force": True}
    result = batch.grade_course(
        course, download, batch.Options(on_progress=report_progress, **options)
    )
    if download:  # the store has its own copy of each file
        download.unlink()
    return {
        "count": result.graded_count,
        "messages": result.summary.warnings,
        "changes": result.changes,
    }


def export_grades(
    course: Course,
    _: ProgressCallback,
    grade_file: Path,
    output_path: Path | None = None,
    **options: Any,
) -> Any:
    """Without `output_path`, this is a preview that writes and remembers nothing."""
    export_options = validate_data(options, export.ExportOptions, "The answer", strict=False)
    return export.export_grades(course, grade_file, export_options, output_path)


def erase_records(course: Course, _: ProgressCallback, student: str) -> Json:
    return {"messages": erase_student(course, student)}
