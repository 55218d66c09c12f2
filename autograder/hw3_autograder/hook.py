"""Route nbgrader's commands and Formgrader's buttons through the kit, for this homework only.

nbgrader's configurable preprocessors run too late for this: by then it has skipped a renamed file
and failed on a corrupt one. So a course's nbgrader_config.py calls `install`, which wraps methods.
"""

import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

lazy from nbgrader.api import Grade, Gradebook
lazy from nbgrader.apps import ExportApp, NbGraderAPI
lazy from nbgrader.converters import (
    Autograde,
    GenerateAssignment,
    GenerateFeedback,
    NbGraderException,
)
lazy from nbgrader.coursedir import CourseDirectory
lazy from nbgrader.exchange.abc import ExchangeReleaseAssignment, ExchangeReleaseFeedback
lazy from nbgrader.server_extensions.formgrader import apihandlers
lazy from nbgrader.utils import temp_attrs

from hw3_autograder.course import Course, build_sqlite_url
from hw3_autograder.errors import KitError
from hw3_autograder.files import ASSIGNMENT, NOTEBOOK
lazy from hw3_autograder.authoring.release import load_assignment, release_assignment
lazy from hw3_autograder.grading.batch import Options, grade_course, refresh_reports
lazy from hw3_autograder.lms.identity import Result
lazy from hw3_autograder.marking.verification import verify_solutions
lazy from hw3_autograder.store import open_store

type Original = Callable[[], Any]  # nbgrader's own method, bound to its application
type Replacement = Callable[[Any, Course, Original], Any]


def install() -> None:
    if "nbgrader" in sys.modules:  # otherwise `hw3` itself is reading the configuration
        _patch_nbgrader()


@cache
def _patch_nbgrader() -> None:
    _wrap_method(GenerateAssignment, "start", _generate_assignment)
    _wrap_method(ExchangeReleaseAssignment, "start", _release_assignment)
    _wrap_method(Autograde, "start", _autograde_course)
    _wrap_method(GenerateFeedback, "start", lambda app, course, _: _grade_selected(app, course))
    _wrap_method(ExchangeReleaseFeedback, "start", _release_feedback)
    _wrap_method(ExportApp, "init_plugin", _export_grades, any_assignment=True)
    NbGraderAPI.get_assignment = _count_downloaded_submissions(NbGraderAPI.get_assignment)
    Grade.to_dict = _enable_resolve_button(Grade.to_dict)
    apihandlers.GradeHandler.on_finish = _journal_edit(Gradebook.find_grade_by_id)
    apihandlers.CommentHandler.on_finish = _journal_edit(Gradebook.find_comment_by_id)
    find_notebook = Gradebook.find_submission_notebook_by_id
    apihandlers.FlagSubmissionHandler.on_finish = _journal_edit(find_notebook)
    # nbgrader's default URL is wrong for a directory whose name contains a question mark.
    CourseDirectory._db_url_default = lambda self: build_sqlite_url(Path(self.root), "gradebook.db")


def _wrap_method(
    cls: Any, name: str, replacement: Replacement, any_assignment: bool = False
) -> None:
    """Replace a method, for this homework in a course that the kit has released."""
    original = getattr(cls, name)

    def wrapper(app: Any) -> Any:
        root = Path(app.coursedir.root)
        pattern = ASSIGNMENT if any_assignment else app.coursedir.assignment_id
        if not ((root / "hw3-records").exists() and fnmatch(ASSIGNMENT, pattern)):
            return original(app)
        try:
            if pattern != ASSIGNMENT:
                raise KitError(f"`{pattern}` also matches {ASSIGNMENT}. Name one assignment.")
            course = (Course if any_assignment else Course.open)(root, app.config)
            return replacement(app, course, partial(original, app))
        except KitError as error:  # it is reported as this part of nbgrader reports its own
            getattr(app, "fail", app.log.error)(str(error))
            raise NbGraderException(str(error)) from error

    setattr(cls, name, wrapper)


def _generate_assignment(app: Any, course: Course, original: Original) -> None:
    for message in [*release_assignment(course, verify_solutions), f"Released {course.released}."]:
        app.log.info("%s", message)


def _release_assignment(app: Any, course: Course, original: Original) -> None:
    load_assignment(course)  # raises if the released notebook is older than the source
    original()


def _grade_selected(app: Any, course: Course, force: bool = False) -> list[Result]:
    """Grade the new work of the students that the command selects, and update their pages."""
    pattern, excluded = app.coursedir.student_id or "*", app.coursedir.student_id_exclude.split(",")

    def is_selected(student: str) -> bool:
        return fnmatch(student, pattern) and student not in excluded

    batch = grade_course(course, None, Options(is_selected, force=force))
    results = [result for result in batch.results if is_selected(result.student)]
    for result in results:
        app.log.info("%s: %s", result.student, result.status)
    for change in batch.changes:
        app.log.warning("A final total has changed. %s", change)
    return results


def _autograde_course(app: Any, course: Course, original: Original) -> None:
    results = _grade_selected(app, course, app.force)
    if unreadable := [result for result in results if result.total is None]:
        raise KitError("\n".join(f"{result.student}: {result.status}" for result in unreadable))


def _release_feedback(app: Any, course: Course, original: Original) -> None:
    """Send the current pages to the students who submitted through the exchange."""
    excluded = [app.coursedir.student_id_exclude]
    with ExitStack() as stack:
        for student in (result.student for result in _grade_selected(app, course)):
            directory, page = (
                course.get_directory("submitted", student),
                course.get_feedback_path(student),
            )
            if not course.pass_on_receipts(student):
                app.log.warning("%s did not submit through the exchange, so gets no page.", student)
                excluded.append(student)
            elif not (directory / NOTEBOOK).exists():
                for renamed in directory.glob("*.ipynb"):  # a page is fetched by notebook name
                    stack.callback(Path(shutil.copy(page, page.with_stem(renamed.stem))).unlink)
        stack.enter_context(temp_attrs(app.coursedir, student_id_exclude=",".join(excluded)))
        original()


def _export_grades(app: Any, course: Course, original: Original) -> None:
    """Bring hw3's totals up to date if they are exported, and never overwrite its grades.csv."""
    original()
    if Path(app.plugin_inst.to or "grades.csv").resolve() == course.grades:
        app.plugin_inst.to = str(course.root / "nbgrader-grades.csv")
    if ASSIGNMENT in (app.plugin_inst.assignment or [ASSIGNMENT]):
        for result in refresh_reports(course).results:
            if not result.final:
                app.log.warning("The total of %s is not final: %s", result.student, result.status)


def _journal_edit(find_row: Callable[[Any, str], Any]) -> Callable[[Any], None]:
    """Return an `on_finish` method that imports a Formgrader edit, so that a restore keeps it."""

    def on_finish(handler: Any) -> None:
        if handler.request.method != "GET" and handler.get_status() == 200:
            row, root = (
                find_row(handler.gradebook, *handler.path_args),
                Path(handler.coursedir.root),
            )
            if row.assignment.name == ASSIGNMENT and (root / "hw3-records").exists():
                with open_store(Course.open(root, handler.coursedir.config)) as store:
                    store.load_statuses(students=[row.student.id])

    return on_finish


def _count_downloaded_submissions(original: Callable[..., Any]) -> Callable[..., Any]:
    """Manage Assignments counts only submitted/, which has no work from an LMS."""

    @wraps(original)
    def get_assignment(api: Any, assignment_id: str, *args: Any, **kwargs: Any) -> Any:
        assignment = original(api, assignment_id, *args, **kwargs)
        if assignment and assignment_id == ASSIGNMENT:
            with api.gradebook as gradebook:
                graded = {row.student_id for row in gradebook.assignment_submissions(ASSIGNMENT)}
            assignment["num_submissions"] = len(graded | api.get_submitted_students(ASSIGNMENT))
        return assignment

    return get_assignment


def _enable_resolve_button(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Formgrader shows Resolve only beside a manual score, so offer the automatic one as that."""

    def to_dict(grade: Any) -> Any:
        fields = original(grade)
        is_pending = grade.needs_manual_grade and grade.manual_score is None
        if is_pending and fields["assignment"] == ASSIGNMENT:
            fields["manual_score"] = grade.auto_score
        return fields

    return to_dict
