"""Align a submission's cells with the handout's, and identify the release that it came from."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from hw3.homework.specs import Problem
from hw3.marking.spec import ValueSpec
from hw3_autograder.authoring.assignment import (
    Assignment,
    ManualItem,
    get_nbgrader_metadata,
    parse_problem,
    strip_point_spans,
)
from hw3_autograder.files import Json
from hw3_autograder.notebook.parser import (
    MAX_INVALID_CELL_LENGTH,
    Statement,
    SubmittedCell,
    split_statements,
    strip_images,
    try_parse,
)

POINTS_SPAN = re.compile(r"<span title=[^>]*>[^<]*</span>")


@dataclass(frozen=True)
class TemplateCell:
    """A cell of the handout."""

    index: int
    cell: Json
    source: str
    is_code: bool
    is_answer: bool
    item: str  # the item that this cell answers or tests, or else the next item
    is_graded: bool
    is_programming: bool


@dataclass(eq=False)
class AlignedCell:
    """A submitted cell that corresponds to the handout's cell `anchor`, or was added after it."""

    anchor: TemplateCell | None
    submitted: SubmittedCell
    template_cell: TemplateCell | None = None  # `anchor`, unless the student added this cell
    is_restored: bool = False  # the submission lacks it, so it was copied from the handout
    statements: Sequence[Statement] = ()
    prose: str = ""  # the student's own text that is not code
    images: Sequence[str] = ()
    is_programming: bool = False

    @property
    def graded_item(self) -> str:
        """The item whose test cell, or essay cell, this is. Otherwise ""."""
        cell = self.template_cell
        return cell.item if cell and cell.is_graded else ""


@dataclass(frozen=True)
class Release:
    """How the release that a submission came from differs from the current one."""

    is_earlier: bool
    missing_items: set[str]  # absent from it, or worth 0 points in it
    changed_wording: dict[str, str]  # by item, its question, if that has since been reworded
    problem: Problem  # the given numbers to mark by
    problem_statement: Statement | None  # its assignment to PROBLEM, if that has since changed
    has_unknown_givens: bool  # the submission's numbers are not the current release's


class Template:
    """The handout's cells and the indexes that recognise them. Build it once for a class."""

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.cells: list[TemplateCell] = []
        self.by_grade_id: dict[str, TemplateCell] = {}
        item, is_programming = "", False
        for index, raw in reversed(list(enumerate(assignment.released["cells"]))):
            metadata, is_code = get_nbgrader_metadata(raw), raw["cell_type"] == "code"
            is_graded = metadata.get("grade_id") in assignment.items
            item = metadata["grade_id"] if is_graded else item
            is_programming = assignment.is_programming(item) if item else is_programming or is_code
            source, is_answer = strip_images(raw["source"]), bool(metadata.get("solution"))
            cell = TemplateCell(
                index, raw, source, is_code, is_answer, item, is_graded, is_programming
            )
            self.cells.insert(0, cell)
            if "grade_id" in metadata:
                self.by_grade_id[metadata["grade_id"]] = cell
        self.by_id = {cell.cell["id"]: cell for cell in self.cells if "id" in cell.cell}
        counts = Counter(cell.source.strip() for cell in self.cells)
        self.by_source = {
            source: cell for cell in self.cells if counts[source := cell.source.strip()] == 1
        }
        self.answer_cells = {cell.item: cell for cell in self.cells if cell.is_answer}
        items = assignment.items
        self.manual_items = [name for name in items if isinstance(items[name], ManualItem)]
        self.statements = _split_code_cells(self.cells)
        checked_items = {statement.checked_item for statement in self.statements} - {""}
        #: The shapes and matrices, including the optional ones that have a check but no points.
        self.value_items = {name for name in items if isinstance(items[name], ValueSpec)}
        self.value_items |= checked_items - items.keys()

        # Text from any release, current or earlier, is not the student's own.
        self.earlier_sources: set[str] = set()
        self.released_lines: set[str] = set()
        self.released_prose: set[str] = set()
        self.released_code: set[str] = set()
        for cell_type, raw_source, *ids in assignment.handed_out:
            source = strip_images(raw_source)
            lines = {line.strip() for line in source.split("\n")}
            self.released_lines |= lines
            if cell_type == "code":
                self.released_code |= {statement.code for statement in split_statements(source)}
            else:
                self.released_prose |= lines
            if source.strip() not in counts:
                self.earlier_sources.add(source.strip())
                if ids and ids[0] in self.by_id:
                    self.by_source[source.strip()] = self.by_id[ids[0]]

    def find_cell(self, cell: SubmittedCell) -> TemplateCell | None:
        """Match `cell` by its nbgrader ID if it has one, else by its cell ID, else by source."""
        if cell.grade_id:
            return self.by_grade_id.get(cell.grade_id)
        by_id = next(filter(None, map(self.by_id.get, cell.ids)), None)
        return by_id or self.by_source.get(cell.source.strip())


def align_cells(
    submitted: Sequence[SubmittedCell], template: Template, notes: list[str]
) -> list[AlignedCell]:
    """Return the cells in the handout's order, with every missing one restored."""
    submitted = _join_split_statements(submitted, notes)
    matches = [template.find_cell(cell) for cell in submitted]
    _match_by_bound_name(submitted, matches, template)
    test_indexes = {match.item: i for i, match in enumerate(matches) if match and match.is_graded}

    matched: dict[int, list[SubmittedCell]] = {}  # both by the index of a template cell
    added: dict[int, list[SubmittedCell]] = {}
    anchor, duplicate_count = -1, 0
    for i, (cell, match) in enumerate(zip(submitted, matches, strict=True)):
        if match and match.index in matched and _has_only_checks(cell):
            match = None  # the student repeats a check further down
        if match and match.index in matched:
            duplicate_count += 1
            if any(cell.source == other.source for other in matched[match.index]):
                anchor = match.index
                continue
            # A copy of an answer cell may have been reused for something else.
            is_above_test = i < test_indexes.get(match.item, len(submitted))
            is_second_answer = is_above_test and match.item in _get_bound_names(cell)
            if match.is_answer and not (is_second_answer or match.item in template.manual_items):
                match = None
        if match:
            matched.setdefault(anchor := match.index, []).append(cell)
        else:
            added.setdefault(anchor, []).append(cell)

    if duplicate_count:
        notes.append(f"Cells were pasted twice or split ({duplicate_count}).")
    if any(first > second for first, second in pairwise(matched)):
        notes.append("Cells were out of order. They were run in the handout's.")
    if not any(cell.grade_id in template.by_grade_id for cell in submitted):
        notes.append("The nbgrader metadata is gone. Cells were recognised by their content.")

    aligned = [AlignedCell(None, cell) for cell in added.get(-1, [])]
    for target in template.cells:
        cell, *rest = matched.get(target.index) or [SubmittedCell(target.is_code, target.source)]
        for part in rest:
            source = f"{cell.source}\n{part.source}"
            cell = replace(cell, source=source, images=cell.images + part.images)
        aligned.append(AlignedCell(target, cell, target, is_restored=target.index not in matched))
        aligned += [AlignedCell(target, cell) for cell in added.get(target.index, [])]
    return aligned


def _join_split_statements(cells: Sequence[SubmittedCell], notes: list[str]) -> list[SubmittedCell]:
    joined = list(cells[:1])
    for cell in cells[1:]:
        previous = joined[-1]
        if previous.is_code and cell.is_code and len(previous.source) < MAX_INVALID_CELL_LENGTH:
            may_continue = cell.source.lstrip("\n").startswith((" ", "\t")) or any(
                statement.has_syntax_error for statement in split_statements(previous.source)
            )
            if may_continue and try_parse(source := f"{previous.source}\n{cell.source}"):
                joined[-1] = replace(previous, source=source)
                notes.append("A statement was split across two cells.")
                continue
        joined.append(cell)
    return joined


def _match_by_bound_name(
    cells: Sequence[SubmittedCell], matches: list[TemplateCell | None], template: Template
) -> None:
    """Match an unrecognised cell to the missing answer cell that it defines, if in order."""
    used_indexes = {match.index for match in matches if match}
    lower, upper, upper_bounds = -1, len(template.cells), []
    for match in reversed(matches):
        upper_bounds.append(upper)
        upper = match.index if match else upper
    for i, (cell, upper) in enumerate(zip(cells, reversed(upper_bounds), strict=True)):
        if matches[i] is None and cell.is_code and not cell.grade_id:
            candidates = [
                target
                for target in filter(None, map(template.answer_cells.get, _get_bound_names(cell)))
                if target.is_code and lower < target.index < upper
                if target.index not in used_indexes
            ]
            matches[i] = min(candidates, key=lambda target: target.index, default=None)
        if match := matches[i]:
            used_indexes.add(lower := match.index)


def _has_only_checks(cell: SubmittedCell) -> bool:
    statements = split_statements(cell.source) if cell.is_code and not cell.grade_id else ()
    return bool(statements) and all(statement.checked_item for statement in statements)


def _get_bound_names(cell: SubmittedCell) -> set[str]:
    return {*statement.bound_names for statement in split_statements(cell.source)}


def _split_code_cells(cells: Iterable[SubmittedCell | TemplateCell]) -> list[Statement]:
    return [*split_statements(cell.source) for cell in cells if cell.is_code]


def identify_release(
    submitted: Sequence[SubmittedCell], aligned: Sequence[AlignedCell], template: Template
) -> Release:
    """Identify the release by its EDITION or, without one, by cells that have changed since."""
    statements = _split_code_cells(submitted)
    edition = _parse_edition(statements)
    is_earlier = bool(edition) and edition != _parse_edition(template.statements)
    is_earlier |= any(cell.source.strip() in template.earlier_sources for cell in submitted)
    if edition:
        present = {name for name, points in edition["points"].items() if points}
    else:
        found = filter(None, (cell.template_cell for cell in aligned if not cell.is_restored))
        present = {cell.item for cell in found if cell.is_answer or cell.is_graded}
        present |= {*statement.bound_names for cell in aligned for statement in cell.statements}

    current = _index_problem_statements(template.statements)
    submitted_givens = _index_problem_statements(statements)
    changed = [submitted_givens[code] for code in submitted_givens if code not in current]
    released = next((given for given in changed if given.code in template.released_code), None)
    problem = template.assignment.problem
    if released:
        problem = parse_problem({"cells": [{"cell_type": "code", "source": released.code}]})
    return Release(
        is_earlier,
        template.assignment.items.keys() - present,
        _find_changed_wording(aligned) if is_earlier else {},
        problem,
        released,
        bool(changed),
    )


def _parse_edition(statements: Iterable[Statement]) -> dict[str, Any]:
    try:
        code = next(found.code for found in statements if "EDITION" in found.bound_names)
        edition = ast.literal_eval(code.partition("=")[2].strip())
        return {"id": edition["id"], "points": dict(edition["points"])}
    except StopIteration, LookupError, TypeError, ValueError, SyntaxError:
        return {}  # deleted or edited


def _index_problem_statements(statements: Iterable[Statement]) -> dict[str, Statement]:
    """Key the assignments to PROBLEM by their code, without what a formatter may change."""
    return {
        re.sub(r"\s|,\s*(?=[])])", "", statement.code): statement
        for statement in statements
        if "PROBLEM" in statement.bound_names
    }


def _find_changed_wording(cells: Sequence[AlignedCell]) -> dict[str, str]:
    """An item's wording is the nearest text above it, or a test cell that lists examples."""
    changed, text_above = {}, ""
    for cell in cells:
        if not (target := cell.template_cell):
            continue
        old, new = (POINTS_SPAN.sub("", side.source).split() for side in (cell.submitted, target))
        source = cell.submitted.source if old != new else ""
        if target.is_graded:
            has_examples = "[" in target.source and not target.is_answer
            if text := text_above or (source if has_examples else ""):
                changed[target.item] = text
        elif not (target.is_code or target.is_answer):
            text_above = strip_point_spans(source)
    return changed
