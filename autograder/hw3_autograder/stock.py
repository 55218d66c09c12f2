"""What the hidden block of a test cell imports: `define`, `score`, and the parts of a definition.

While `hw3 release` compiles the source notebook, the two functions record an item's definition.
In a kernel, as under stock nbgrader, they mark the item and return its points.
"""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from hw3.homework.session import get_session
from hw3.homework.specs import Homework, parse_homework
from hw3.marking.capture import suppress_output
from hw3.marking.engine import MarkSheet
from hw3.marking.helper_calls import watch_helper
from hw3.marking.introspection import Namespace
from hw3.marking.spec import Examples, Function, FunctionSpec
from hw3_autograder import settings
from hw3_autograder.authoring.assignment import get_max_points
from hw3_autograder.authoring.definitions import (
    Definition,
    Mistake,
    active_definitions,
    draw_embeddings,
    draw_sentence,
    draw_words,
)
from hw3_autograder.course import Course
from hw3_autograder.files import MASTER, NOTEBOOK, read_notebook
lazy from hw3_autograder.authoring.release import load_compiled
lazy from hw3_autograder.marking.execution import add_assisted_trials
lazy from hw3_autograder.sandbox.driver import run_program

__all__ = [
    "Function",
    "Mistake",
    "define",
    "draw_embeddings",
    "draw_sentence",
    "draw_words",
    "score",
]

#: The marks of the test cells that have run in this kernel.
_sheet = MarkSheet({}, {})


def define(name: str, **options: Any) -> float:
    """Give the item `name` its inputs, known mistakes, other solutions or hints.

    docs/homework.md describes the options, which are the fields of `Definition`.
    """
    return _record_or_score(name, options, sys._getframe(1).f_globals)


def score(name: str, unseen: Examples = (), *, mistake_cost: float | None = None) -> float:
    """End a hidden block that needs no `define`. `unseen` are hidden (arguments, result) pairs."""
    options = {"hidden_examples": unseen} if unseen else {}
    return _record_or_score(name, options, sys._getframe(1).f_globals, mistake_cost)


def _record_or_score(
    name: str, options: dict[str, Any], namespace: Namespace, mistake_cost: float | None = None
) -> float:
    """Print the item's verdict and return its points, unless the notebook is being compiled.

    nbgrader takes a cell's value as the score only if it is a plain float from 0 to the maximum.
    Anything else earns full marks, and any text on stderr earns none.
    """
    if (definitions := active_definitions.get()) is not None:
        definitions.setdefault(name, Definition()).update(**options)
        return 0.0
    directory = Path(namespace.get("_dh", ["."])[0]).absolute()  # where IPython started
    with watch_helper(), suppress_output():
        course = _find_course(directory)
        # nbgrader has restored the gradebook's points in the notebook that it runs.
        running, points = _find_running_notebook(directory, name)
        renamed = (root / "source" / directory.name / running for root in directory.parents)
        source = next(path for path in (*renamed, course.source, MASTER) if path.is_file())
        homework, source_points = _load_homework(course.root, source, source.stat().st_mtime_ns)
        if name not in homework.items:
            raise ValueError(f"{source} has no item {name!r}. Save it, and run this cell again.")
        session, item = get_session(namespace), homework.items[name]
        session.homework, session.state.items = homework, homework.items
        _sheet.givens = session.get_givens()
        _sheet.max_points = points or source_points
        _sheet.mistake_cost = (
            settings.load_settings(course.settings_file).mistake_cost
            if mistake_cost is None
            else mistake_cost
        )
        answer = session.capture_answer(item)
        session.state.convert_to_array(item)
        if isinstance(item, FunctionSpec):
            answer = add_assisted_trials(item, answer, homework, run_program)
        mark = _sheet.add_answer(item, answer)
    print("\n".join([f"{name}: {mark.verdict}.", *mark.explanation(), mark.example]).strip())
    return float(_sheet.points[name])


@cache
def _find_course(directory: Path) -> Course:
    """Return the course that contains `directory`. Outside any, its files do not exist."""
    markers = ("hw3-records", "nbgrader_config.py", "gradebook.db")
    roots = (path for path in directory.parents if any((path / each).exists() for each in markers))
    courses = (course for course in map(Course, roots) if course.source.is_file())
    return next(courses, Course(directory))


def _find_running_notebook(directory: Path, name: str) -> tuple[str, dict[str, float]]:
    """Return the file name and the points of the notebook in `directory` that has this item."""
    for path in sorted(directory.glob("*.ipynb"), key=lambda path: path.name != NOTEBOOK):
        with suppress(ValueError, LookupError):  # an unrelated notebook
            if name in (points := _read_max_points(path, path.stat().st_mtime_ns)):
                return path.name, points
    return NOTEBOOK, {}


@cache
def _read_max_points(path: Path, modified_at: int) -> dict[str, float]:
    return get_max_points(read_notebook(path))


@cache
def _load_homework(root: Path, source: Path, modified_at: int) -> tuple[Homework, dict[str, float]]:
    notebook = read_notebook(source)
    compiled = load_compiled(Course(root), notebook, save=False)
    return parse_homework(compiled.homework), get_max_points(notebook)
