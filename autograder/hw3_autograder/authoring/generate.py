"""Have nbgrader generate the student's notebook and enter the assignment in its gradebook."""

import contextlib
import filecmp
import logging
import math
import os
import sysconfig
import tempfile
from copy import deepcopy
from pathlib import Path

from nbformat import from_dict
from nbgrader.api import Gradebook, MissingEntry
from nbgrader.converters import GenerateAssignment
from nbgrader.coursedir import CourseDirectory
from nbgrader.nbgraderformat import MetadataValidator, ValidationError
from nbgrader.nbgraderformat.common import SchemaMismatchError
from nbgrader.utils import capture_log, is_grade, is_locked, is_solution, is_task
from traitlets.config import Config

from hw3_autograder.authoring.assignment import get_nbgrader_metadata
from hw3_autograder.authoring.source_notebook import remove_definitions
from hw3_autograder.course import Course
from hw3_autograder.database import translate_database_errors
from hw3_autograder.errors import KitError
from hw3_autograder.files import ASSIGNMENT, NOTEBOOK, Json, serialize_notebook, write_file


def validate_cells(course: Course, source: Json) -> None:
    """Raise KitError, naming the cell, if nbgrader cannot use a cell's type, ID or points."""
    validator, cells = MetadataValidator(), from_dict(source).cells
    try:
        for number, cell in enumerate(cells, start=1):
            location = f"Cell {number} of {course.source}, which begins {cell.source[:40]!r},"
            validator.validate_cell(cell)
            if not math.isfinite(get_nbgrader_metadata(cell).get("points", 0)):
                raise ValidationError("its points are not a number")
        location = str(course.source)
        validator.validate_nb(from_dict(source))
    except (ValidationError, SchemaMismatchError) as error:
        field = "".join(f"{key}: " for key in getattr(error, "path", ()))
        raise KitError(
            f"{location} cannot be released: {field}{getattr(error, 'message', error)}.\nIn the"
            " Create Assignment panel, give each graded cell its points, and its own ID made of"
            " letters, digits, - and _."
        ) from error


def generate_notebook(course: Course, source: Json, stub: str) -> None:
    """Write the released notebook. nbgrader works in a directory that holds only `source`.

    In the course it would copy every file beside that notebook to students, and one may be a backup
    of the solutions. It would also read a name such as `NLP [Fall]` as a glob pattern.
    """
    with tempfile.TemporaryDirectory() as root, translate_database_errors():
        content = serialize_notebook(remove_definitions(source))
        write_file(Path(root, "source", ASSIGNMENT, NOTEBOOK), content)
        _run_converter(root, course, source, stub)
        write_file(course.released, Path(root, "release", ASSIGNMENT, NOTEBOOK).read_bytes())
    for path in course.released.parent.rglob("*"):  # copies that stock nbgrader has made
        original = course.source.parent / path.relative_to(course.released.parent)
        if path != course.released and original.is_file() and filecmp.cmp(path, original, False):
            path.unlink()


def _run_converter(root: str, course: Course, source: Json, stub: str) -> None:
    config = Config({"ClearSolutions": {"code_stub": {"python": stub}}})
    config.merge(deepcopy(course.config))
    config.CourseDirectory.update(
        root=root,
        db_url=course.db_url,
        assignment_id=ASSIGNMENT,
        source_directory="source",
        release_directory="release",
        directory_structure=str(Path("{nbgrader_step}", "{student_id}", "{assignment_id}")),
    )
    directory = CourseDirectory(config=config)
    # nbgrader runs `alembic` to make a gradebook, and this environment may not be activated.
    os.environ["PATH"] = os.pathsep.join(
        [sysconfig.get_path("scripts"), os.environ.get("PATH", "")]
    )
    with (
        Gradebook(directory.db_url, directory.course_id) as gradebook,
        contextlib.suppress(MissingEntry),
    ):
        _register_new_cells(gradebook, source)

    log = logging.Logger("nbgrader", logging.ERROR)
    outcome = capture_log(GenerateAssignment(directory, config=config, force=True, log=log))
    if not outcome["success"]:
        lines = outcome.get("log", outcome["error"]).splitlines()
        cause = [line.strip() for line in lines if "Error: " in line] or lines[-1:]
        raise KitError(f"nbgrader cannot release {course.source}: {cause[-1]}")


def _register_new_cells(gradebook: Gradebook, source: Json) -> None:
    """Once there are submissions, nbgrader refuses any cell that its gradebook does not know."""
    notebook = gradebook.find_notebook(ASSIGNMENT, ASSIGNMENT)
    known = {cell.name for cell in notebook.source_cells}
    for cell in from_dict(source).cells if notebook.submissions else []:
        name = cell.metadata.get("nbgrader", {}).get("grade_id")
        if name in known or not (is_locked(cell) or is_solution(cell) or is_task(cell)):
            continue
        key = (name, ASSIGNMENT, ASSIGNMENT)
        gradebook.update_or_create_source_cell(*key, cell_type=cell.cell_type)
        if is_solution(cell):
            gradebook.update_or_create_solution_cell(*key)
        if is_grade(cell):
            gradebook.update_or_create_grade_cell(*key, cell_type=cell.cell_type, max_score=0)
        if is_task(cell):
            gradebook.update_or_create_task_cell(*key, cell_type=cell.cell_type, max_score=0)
