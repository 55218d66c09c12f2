"""Edit a source notebook as an instructor does in JupyterLab."""

import re
from pathlib import Path

from hw3_autograder.files import MASTER, read_notebook, serialize_notebook
from kit import find_cell_index, make_code_cell

METADATA = {"grade": False, "locked": False, "solution": False, "schema_version": 3}
#: The code blocks of the manual's page, in order.
DOCUMENTED_CELLS = re.findall(
    r"(?s)```python\n(.*?)\n```",
    (Path(__file__).parents[1] / "docs/homework.md").read_text(encoding="utf-8"),
)


def make_item_cells(name, solution, test, points=2):
    """Return an Autograded answer cell and an Autograder tests cell."""
    tags = [
        {"grade_id": f"{name}-answer", "solution": True},
        {"grade_id": name, "grade": True, "locked": True, "points": points},
    ]
    return [
        make_code_cell(source) | {"id": tag["grade_id"], "metadata": {"nbgrader": METADATA | tag}}
        for source, tag in zip((solution, test), tags, strict=True)
    ]


def make_test(name, options=""):
    return (
        f'hw3.check("{name}")\n### BEGIN HIDDEN TESTS\n'
        f'from hw3_autograder.stock import *\ndefine("{name}", {options})\n### END HIDDEN TESTS'
    )


def make_notebook(*cells):
    """Return a source notebook with the master's givens and then only `cells`."""
    master = read_notebook(MASTER)
    start = [master["cells"][find_cell_index(master, name)] for name in ("setup", "givens")]
    return master | {"cells": [*start, *cells]}


def edit_source(course, change):
    path = course / "source/hw3/hw3.ipynb"
    change(notebook := read_notebook(path))
    path.write_text(serialize_notebook(notebook), encoding="utf-8")


def add_cells(course, *cells):
    """Insert `cells` above the last two, which tell students how to hand in."""
    edit_source(course, lambda notebook: notebook["cells"].__setitem__(slice(-2, -2), cells))
