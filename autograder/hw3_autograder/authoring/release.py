"""Create a course, build what students receive, and load the released assignment."""

import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
lazy import sqlalchemy as sa

import hw3
from hw3.files import check_overwrite
from hw3.homework.session import get_installed_versions
from hw3.homework.specs import CHECKS_FILE, Homework, Problem, parse_homework, serialize_homework
from hw3.marking.spec import FunctionSpec
from hw3_autograder import settings
from hw3_autograder.authoring import handout, migration
from hw3_autograder.authoring.assignment import (
    Assignment,
    get_item_name,
    get_max_points,
    get_nbgrader_metadata,
    get_title,
    list_headings,
    parse_problem,
)
from hw3_autograder.authoring.source_notebook import STAMP, update_notebook
from hw3_autograder.course import Course
from hw3_autograder.errors import KitError
from hw3_autograder.files import (
    MASTER,
    NOTEBOOKS,
    Json,
    compute_sha256,
    read_notebook,
    read_versioned_json,
    serialize_notebook,
    write_file,
)
lazy from hw3.practice import format_solution, new_problem
lazy from hw3_autograder.authoring.compiler import compile_notebook
lazy from hw3_autograder.authoring.generate import generate_notebook, validate_cells
lazy from hw3_autograder.database import snapshots

FORMAT = 2
HOOK = "import hw3_autograder.hook\n\nhw3_autograder.hook.install()\n"
STUB = "# YOUR CODE HERE"
CONFIG = f"""\
# For hw3, nbgrader's commands and Formgrader's buttons then do what the `hw3` command does.
{HOOK}
c = get_config()
c.ClearSolutions.code_stub = {{"python": "{STUB}"}}
"""


class Compiled(msgspec.Struct):
    """The cache of a compiled source notebook. It is rebuilt whenever its key differs."""

    key: str
    homework: bytes
    public: bytes
    warnings: list[str]


_compiled_by_key: dict[str, Compiled] = {}


def release_assignment(
    course: Course, verify: Callable[[Course, Json], None], new_numbers: bool = False
) -> list[str]:
    """Add what the course lacks, and build the student's notebook, the handout and the key.

    Only this function writes the source notebook. Nothing is handed out if `verify` raises for that
    notebook. Returns messages for the instructor.
    """
    with course.locked():
        messages = snapshots.restore_files(course)
        state = _read_state(course)
        _create_missing_files(course, was_released=bool(state["handed_out"]))
        saved = _read_source(course)
        fingerprint = None if new_numbers else state.get("fingerprint")
        if fingerprint and fingerprint == _compute_fingerprint(course, saved):
            messages += load_compiled(course, saved).warnings
        else:
            messages += _build_release(course, saved, state, verify, new_numbers)
        snapshots.save_release(course)
    siblings = {path.name for path in course.source.parent.glob("[!.]*")}
    if others := sorted(siblings - {course.source.name, CHECKS_FILE}):
        messages.append(
            f"Only {course.source.name} and its checks are handed out, since any other file beside"
            f" it may hold solutions. Left out: {', '.join(others)}."
        )
    return messages


def _create_missing_files(course: Course, was_released: bool) -> None:
    if was_released and not course.source.exists():
        raise KitError(
            f"{course.source} is missing. Restore it from a backup or from JupyterLab's"
            f" .ipynb_checkpoints. To go back to the default homework, copy {MASTER} there."
        )
    if not course.config_file.exists() and not (course.root / "gradebook.db").exists():
        write_file(course.config_file, CONFIG)
    if not course.settings_file.exists():
        write_file(course.settings_file, settings.TEMPLATE)
    if not course.source.exists():
        write_file(course.source, MASTER.read_bytes())


def _build_release(
    course: Course,
    saved: Json,
    state: Json,
    verify: Callable[[Course, Json], None],
    new_numbers: bool,
) -> list[str]:
    check_overwrite(course.handout, "an hw3 handout", rb"hw3-handout/")
    check_overwrite(course.key, "an hw3 key", rb'"id": "key"')
    check_overwrite(handout.get_wheel_path(course), "a wheel", zipfile.is_zipfile)
    validate_cells(course, saved)
    points, problem = migration.merge_points_and_numbers(course, saved, state)
    messages = []
    if new_numbers and problem.as_data() != parse_problem(read_notebook(MASTER)).as_data():
        messages.append("This course has numbers of its own already, and keeps them.")
    elif new_numbers:
        problem = _draw_new_numbers(course)
    mistake_cost = settings.load_settings(course.settings_file).mistake_cost
    source = update_notebook(migration.add_definitions(saved), points, mistake_cost, problem)
    compiled = load_compiled(course, source, save=False)
    verify(course, source)
    if source != saved:
        write_file(course.source, serialize_notebook(source))
    messages += migration.remove_copies(course)

    generate_notebook(course, source, STUB)
    load_compiled(course, source)
    for notebook in (course.source, course.released):  # nbgrader's exchange hands this file out
        write_file(notebook.with_name(CHECKS_FILE), compiled.public)
    handout.write_handout(course, get_title(source), problem, compiled.public)
    handout.write_wheel(course, compiled.public)
    _write_key(course, source, parse_homework(compiled.homework), problem)
    cells = [
        [cell["cell_type"], cell["source"], cell.get("id", "")]
        for cell in read_notebook(course.released)["cells"]
    ]
    state = {
        "format": FORMAT,
        "source": _hash_cells(source),
        "handed_out": [cell for cell in state["handed_out"] if cell not in cells] + cells,
        "fingerprint": _compute_fingerprint(course, source),
    }
    write_file(course.state / "release.json", json.dumps(state))
    return [*messages, *compiled.warnings]


def _write_key(course: Course, source: Json, homework: Homework, problem: Problem) -> None:
    """Write each shape and matrix with its working, and each function's solution."""
    parts = [
        str(format_solution(homework.items.values(), homework.get_givens(problem), homework.hints))
    ]
    parts += [
        f"### {name}\n\n```python\n{item.solutions[0]}\n```"
        for name, item in homework.items.items()
        if isinstance(item, FunctionSpec)
    ]
    cell = {"cell_type": "markdown", "id": "key", "metadata": {}, "source": "\n\n".join(parts)}
    write_file(course.key, serialize_notebook(source | {"cells": [cell]}))


def _draw_new_numbers(course: Course) -> Problem:
    if _query_gradebook(course, _SUBMISSION_QUERY):
        raise KitError(
            "This course has graded work, which new numbers would turn wrong. "
            "Release the new term into a new directory."
        )
    return new_problem()


def load_assignment(course: Course) -> Assignment:
    """Return the assignment as it was last released. Raises KitError if it has changed since."""
    state, source = _read_state(course), _read_source(course)
    points, problem = migration.merge_points_and_numbers(course, source, state)
    is_released = state.get("source") == _hash_cells(source) or (
        state.get("source") == compute_sha256(serialize_notebook(source).encode())  # format 1
    )
    in_source = get_max_points(source), parse_problem(source).as_data()
    if not is_released or (points, problem.as_data()) != in_source:
        raise KitError(
            "The homework or its points have changed since the last release.\n"
            f"First run: hw3 release --course {course.root}"
        )
    try:
        released = read_notebook(course.released)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise KitError(
            f"{course.released} is missing or damaged.\n"
            f"To make it again, run: hw3 release --course {course.root}"
        ) from error
    mistake_cost = settings.load_settings(course.settings_file).mistake_cost
    compiled = load_compiled(course, source).homework
    return Assignment(source, released, state["handed_out"], mistake_cost, compiled)


def load_compiled(course: Course, source: Json, save: bool = True) -> Compiled:
    """Return `source` compiled, from the course's cache if possible. `save` updates that cache."""
    source = migration.add_definitions(source)
    content = [
        [STAMP.sub("", cell["source"]), get_item_name(cell), metadata.get("solution"), titles]
        for cell, titles in zip(source["cells"], list_headings(source), strict=True)
        if cell["cell_type"] == "code"
        for metadata in [get_nbgrader_metadata(cell)]
    ]
    key = compute_sha256(json.dumps([content, _hash_compiler()]).encode())
    path = course.state / "compiled.msgpack"
    with suppress(OSError, msgspec.DecodeError):
        if (cached := msgspec.msgpack.decode(path.read_bytes(), type=Compiled)).key == key:
            return _compiled_by_key.setdefault(key, cached)
    if key not in _compiled_by_key:
        homework, public, warnings = compile_notebook(source)
        files = serialize_homework(homework), serialize_homework(public)
        _compiled_by_key[key] = Compiled(key, *files, warnings)
    if save:
        with suppress(OSError):  # a read-only user compiles again next time
            write_file(path, msgspec.msgpack.encode(_compiled_by_key[key]))
    return _compiled_by_key[key]


@cache
def _hash_compiler() -> str:
    """Return a hash of the code that a compiled notebook depends on."""
    helper = Path(hw3.__file__).parent
    directories = [helper, helper / "marking", helper / "homework", Path(__file__).parent]
    paths = [path for directory in directories for path in sorted(directory.glob("*.py"))]
    return compute_sha256(b"".join(map(Path.read_bytes, paths)))


_SUBMISSION_QUERY = """
    SELECT 1 FROM submitted_assignment JOIN assignment ON assignment.id = assignment_id
    WHERE assignment.name = 'hw3' LIMIT 1"""


def _query_gradebook(course: Course, query: str) -> list[list[Any]]:
    """Return the rows of `query`, or none if there is no readable gradebook."""
    if course.gradebook_file and not course.gradebook_file.is_file():
        return []
    engine = sa.create_engine(course.db_url, poolclass=sa.NullPool)
    with suppress(sa.exc.DatabaseError), engine.connect() as connection:
        return [*map(list, connection.execute(sa.text(query)))]
    return []


def _compute_fingerprint(course: Course, source: Json) -> str:
    """Return a hash of all that a release reads and writes."""
    outputs = [course.released, course.handout, course.key, handout.get_wheel_path(course)]
    outputs += [path.with_name(CHECKS_FILE) for path in (course.source, course.released)]
    course_settings = settings.load_settings(course.settings_file)
    inputs = [course.config_file, course.numbers_file]
    inputs += [*handout.list_helper_files().values(), *NOTEBOOKS.glob("*.ipynb")]
    inputs += handout.list_files(handout.DIRECTORY, "").values()
    content = [
        _hash_cells(source),
        _hash_compiler(),
        [course_settings.mistake_cost, course_settings.points],
        get_installed_versions(handout.PINNED),
        sorted(compute_sha256(path.read_bytes()) for path in inputs + outputs if path.is_file()),
        _query_gradebook(course, "SELECT name, checksum FROM source_cell ORDER BY 1, 2"),
    ]
    return compute_sha256(json.dumps(content).encode())


def _read_state(course: Course) -> Json:
    def validate_state(state: Json) -> Json:
        msgspec.convert(state["handed_out"], list[list[str]])
        return state

    advice = (
        "It holds the text of every release so far, so restore it if you can.\n"
        f"If not, delete it and run: hw3 release --course {course.root}"
    )
    state = read_versioned_json(course.state / "release.json", validate_state, advice, FORMAT)
    return state or {"handed_out": []}


def _read_source(course: Course) -> Json:
    try:
        get_max_points(source := read_notebook(course.source))
    except (ValueError, LookupError, TypeError) as error:
        raise KitError(
            f"{course.source} is damaged ({error!r}). Restore it from a backup or from JupyterLab's"
            f" .ipynb_checkpoints. If you never changed it, copy {MASTER} there."
        ) from error
    return source


def _hash_cells(source: Json) -> str:
    """Return a hash that running or saving the notebook leaves unchanged."""
    cells = [
        [cell["cell_type"], cell["source"], get_nbgrader_metadata(cell)] for cell in source["cells"]
    ]
    return compute_sha256(json.dumps(cells, sort_keys=True).encode())
