"""The parts of the source notebook that a release fills in. The rest is the instructor's."""

import ast
import copy
import json
import re
import textwrap
from collections.abc import Mapping

from hw3.homework.session import get_installed_versions
from hw3.homework.specs import MATRICES, Problem
from hw3_autograder.authoring.assignment import (
    HIDDEN_BLOCK,
    find_problem_call,
    get_item_name,
    get_nbgrader_metadata,
    list_heading_lines,
    parse_problem,
)
from hw3_autograder.authoring.handout import PINNED
from hw3_autograder.files import Json, compute_sha256

STAMP = re.compile(r"\n*(?:# This release .*\n)?EDITION = \{(?s:.*?)\n\}")
#: The last statement of a hidden block gives stock nbgrader the score.
SCORE_CALL = 'import hw3_autograder.stock\n\nhw3_autograder.stock.score("{name}")\n'
BEGIN, END = "### BEGIN HIDDEN TESTS\n", "### END HIDDEN TESTS"


def is_check_cell(cell: Json) -> bool:
    """Return whether `cell` is a test cell whose item the kit's rules mark."""
    is_test = get_item_name(cell) and not get_nbgrader_metadata(cell).get("solution")
    return bool(is_test and cell["cell_type"] == "code" and "hw3.check(" in cell["source"])


def update_notebook(
    notebook: Json, points: Mapping[str, float], mistake_cost: float, problem: Problem
) -> Json:
    """Return a copy of `notebook` with these points and givens, and a stamp of its release."""
    notebook = copy.deepcopy(notebook)
    names = map(get_item_name, notebook["cells"])
    headings = dict(zip(names, list_heading_lines(notebook), strict=True))
    has_new_numbers = parse_problem(notebook).as_data() != problem.as_data()
    for cell in notebook["cells"]:
        source = STAMP.sub("", cell["source"])
        if name := get_item_name(cell):
            get_nbgrader_metadata(cell)["points"] = points[name]
        if cell["cell_type"] == "markdown":
            source = "\n".join(_fill_points(line, points, headings) for line in source.split("\n"))
        elif is_check_cell(cell):
            source = _add_score_call(source, name)
        elif has_new_numbers and (call := find_problem_call(source)):
            source = source.replace(
                str(ast.get_source_segment(source, call)), _format_problem(problem)
            )
        cell["source"] = source
    content = [[cell["source"], get_nbgrader_metadata(cell)] for cell in notebook["cells"]]
    release_id = compute_sha256(json.dumps([content, mistake_cost], sort_keys=True).encode())[:8]
    first_code_cell = next(
        cell
        for cell in notebook["cells"]
        if cell["cell_type"] == "code" and not get_nbgrader_metadata(cell).get("solution")
    )
    first_code_cell["source"] += _format_stamp(release_id, points, mistake_cost)
    return notebook


def remove_definitions(notebook: Json) -> Json:
    """Reduce each check's hidden block to its score call. nbgrader's feedback pages print it."""
    cells = [
        cell
        | {"source": _add_score_call(HIDDEN_BLOCK.sub("", cell["source"]), get_item_name(cell))}
        if is_check_cell(cell)
        else cell
        for cell in notebook["cells"]
    ]
    return notebook | {"cells": cells}


def _add_score_call(source: str, name: str) -> str:
    last_line = re.findall(r"(?m)^[^\s#)\]}].*", source)[-1]
    if re.match(r"[\w.]*\b(define|score)\(", last_line):
        return source
    return f"{source.rstrip()}\n{BEGIN}{SCORE_CALL.format(name=name)}{END}".replace(
        f"{END}\n{BEGIN}", ""
    )


def _format_stamp(release_id: str, points: Mapping[str, float], mistake_cost: float) -> str:
    """Return Python that tells the checks, and later the grader, which release a notebook is."""
    entries = ", ".join(f'"{name}":\0{value:g}' for name, value in points.items())
    lines = textwrap.wrap(entries, 88, break_on_hyphens=False, break_long_words=False)
    return (
        "\n\n# This release of the homework. The checks read it, so leave it as it is.\n"
        f'EDITION = {{\n    "id": "{release_id}",\n    "mistake_cost": {mistake_cost:g},\n'
        f'    "versions": {json.dumps(get_installed_versions(PINNED))},\n    "points": {{\n'
        + "".join(f"        {line}\n" for line in lines).replace("\0", " ")
        + "    },\n}"
    )


def _format_problem(problem: Problem) -> str:
    """Return Python for `problem`, with each row of a wide matrix on its own line."""
    lines = []
    for name, value in problem.as_data().items():
        if name in MATRICES and len(value[0]) > 2:
            lines += [f"{name}=[", *(f"    {row}," for row in value), "],"]
        else:
            lines.append(f"{name}={value},")
    return "hw3.Problem(\n" + "".join(f"    {line}\n" for line in lines) + ")"


def _fill_points(line: str, points: Mapping[str, float], headings: Mapping[str, list[str]]) -> str:
    """Update "(N points)" in a heading, and each <span title="ITEMS">N points</span>.

    A heading gets the total of the items under it. Elsewhere, the title names the items.
    """
    names_below = [name for name in points if line in headings[name]]

    def format_span(match: re.Match[str]) -> str:
        total = sum(points.get(name, 0) for name in names_below or match[1].split())
        return f'<span title="{match[1]}">{total:g} point{"" if total == 1 else "s"}</span>'

    if names_below:
        line = re.sub(r"\(([\d.]+ points?)\)", r'(<span title="section">\1</span>)', line)
    return re.sub(r'<span title="([^"]+)">[\d.]+ points?</span>', format_span, line)
