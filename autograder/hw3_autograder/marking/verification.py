"""Before a release, grade the source notebook's own solutions as a student's would be graded."""

import json
from contextlib import closing

from hw3_autograder import settings
from hw3_autograder.authoring.assignment import (
    HIDDEN_BLOCK,
    Assignment,
    ManualItem,
    get_nbgrader_metadata,
)
from hw3_autograder.authoring.release import load_compiled
from hw3_autograder.authoring.source_notebook import STAMP
from hw3_autograder.course import Course
from hw3_autograder.errors import KitError
from hw3_autograder.files import MASTER, Json, read_notebook
lazy from hw3_autograder.marking.pipeline import grade_notebook
lazy from hw3_autograder.notebook import Template
lazy from hw3_autograder.sandbox.backends import UnconfinedSandbox


def verify_solutions(course: Course, source: Json) -> None:
    """Raise KitError if a solution is not marked right. Students who wrote it would lose marks."""
    if _list_code(source) == _list_code(read_notebook(MASTER)):  # the test suite verifies these
        return
    course_settings = settings.load_settings(course.settings_file)
    solved = [cell | {"source": HIDDEN_BLOCK.sub("", cell["source"])} for cell in source["cells"]]
    blank = [
        cell | {"source": ""} if get_nbgrader_metadata(cell).get("solution") else cell
        for cell in solved
    ]
    compiled = load_compiled(course, source, save=False).homework
    released = source | {"cells": blank}
    assignment = Assignment(source, released, [], course_settings.mistake_cost, compiled)
    if not assignment.items:
        raise KitError(f"{course.source} has no graded cells.")
    with closing(UnconfinedSandbox(course_settings.limits)) as sandbox:
        notebook = json.dumps({"cells": solved}).encode()
        _, _, scorecard = grade_notebook(notebook, Template(assignment), sandbox)
    for name, item in assignment.items.items():
        if not isinstance(item, ManualItem) and scorecard.items[name].verdict != "right":
            raise KitError(
                f"Nothing was released, because the solution of {name} in {course.source} does not"
                f" pass its own test.\n\n{scorecard.items[name].as_text()}"
            )


def _list_code(notebook: Json) -> list[str]:
    cells = (cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    return [STAMP.sub("", cell["source"]) for cell in cells]
