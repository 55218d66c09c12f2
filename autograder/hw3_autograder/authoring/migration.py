"""Bring what an earlier version kept elsewhere into a course's source notebook.

Versions up to 0.2 defined the built-in items in the package. Version 0.1 also kept points and given
numbers in files, and its release.json records the last released values of both.
"""

import json
import re
from typing import Any

lazy import tomlkit

from hw3.homework.specs import Problem
from hw3_autograder import settings
from hw3_autograder.authoring.assignment import (
    HIDDEN_BLOCK,
    get_item_name,
    get_max_points,
    parse_problem,
)
from hw3_autograder.authoring.source_notebook import is_check_cell
from hw3_autograder.course import Course
from hw3_autograder.errors import KitError
from hw3_autograder.files import MASTER, Json, read_notebook, write_file

#: A line of the master that tests something which earlier wordings of its question did not state.
NEEDS_WORDING = re.compile(r"\n.*  # as the question allows")


def add_definitions(source: Json) -> Json:
    """If no cell of `source` defines an item, give each built-in item the master's hidden block."""
    if any("define(" in cell["source"] for cell in filter(is_check_cell, source["cells"])):
        return source
    blocks = {
        get_item_name(cell): NEEDS_WORDING.sub("", "".join(HIDDEN_BLOCK.findall(cell["source"])))
        for cell in filter(is_check_cell, read_notebook(MASTER)["cells"])
    }

    def migrate_cell(cell: Json) -> Json:
        has_examples = re.search(
            r"""(check|score)\(\s*["']\w+["'],\s*+(?!mistake_cost)""", cell["source"]
        )
        if not is_check_cell(cell) or get_item_name(cell) not in blocks or has_examples:
            return cell
        return cell | {"source": HIDDEN_BLOCK.sub("", cell["source"]) + blocks[get_item_name(cell)]}

    return source | {"cells": [*map(migrate_cell, source["cells"])]}


def merge_points_and_numbers(
    course: Course, source: Json, last_release: Json
) -> tuple[dict[str, float], Problem]:
    """Return the points and the givens, each from the notebook or the file that changed them."""
    in_source, released = get_max_points(source), last_release.get("points", {})
    in_file = settings.load_settings(course.settings_file).points
    for name in in_file.keys() - in_source.keys() - released.keys():
        raise KitError(f"{course.settings_file} gives points to {name!r}, which is not an item.")
    points = {
        name: _select_changed(f"The points of {name}", value, in_file.get(name), released.get(name))
        for name, value in in_source.items()
    }
    numbers = _select_changed(
        "The given numbers",
        parse_problem(source).as_data(),
        _read_numbers(course),
        last_release.get("numbers"),
    )
    return points, Problem(**numbers)


def remove_copies(course: Course) -> list[str]:
    """Delete the points and numbers that the source notebook now holds. Returns messages."""
    removed = []
    if settings.load_settings(course.settings_file).points:
        document = tomlkit.parse(course.settings_file.read_text(encoding="utf-8-sig"))
        del document["points"]
        write_file(course.settings_file, tomlkit.dumps(document))
        removed.append(f"The [points] of {course.settings_file.name}")
    if course.numbers_file.exists():
        course.numbers_file.unlink()
        removed.append(f"The numbers of {course.numbers_file.name}")
    return [f"{subject} are now in the source notebook. Change them there." for subject in removed]


def _select_changed(subject: str, in_source: Any, in_file: Any, released: Any) -> Any:
    if in_file is None or in_file in (released, in_source):
        return in_source
    if released not in (None, in_source):
        raise KitError(
            f"{subject} changed in both the source notebook and a file. Make them agree."
        )
    return int(in_file) if isinstance(in_file, float) and in_file.is_integer() else in_file


def _read_numbers(course: Course) -> Json | None:
    if not course.numbers_file.exists():
        return None
    try:
        return Problem(**json.loads(course.numbers_file.read_bytes())).as_data()
    except (TypeError, ValueError) as error:
        raise KitError(f"{course.numbers_file} is faulty: {error}") from error
