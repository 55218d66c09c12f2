"""What a source notebook asks: its items, their points and headings, and the given numbers."""

import ast
import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby

from hw3.homework.specs import Homework, Problem, parse_homework
from hw3.marking.spec import FunctionSpec, ItemSpec, evaluate_literal
from hw3_autograder.errors import KitError
from hw3_autograder.files import Json

HIDDEN_BLOCK = re.compile(r"(?s)\n?[ \t]*### BEGIN HIDDEN TESTS.*?### END HIDDEN TESTS")


@dataclass(frozen=True)
class ManualItem:
    """An item that a person marks, such as Q4."""

    name: str
    guide: str


@dataclass(frozen=True)
class AssertItem:
    """An instructor's ordinary nbgrader test cell. It runs beside the student's code."""

    name: str
    source: str


def get_nbgrader_metadata(cell: Json) -> Json:
    return cell["metadata"].get("nbgrader", {})


def get_item_name(cell: Json) -> str:
    """Return the name of the item whose points stand on `cell`, or ""."""
    metadata = get_nbgrader_metadata(cell)
    return metadata["grade_id"] if metadata.get("grade") or metadata.get("task") else ""


def get_max_points(notebook: Json) -> dict[str, float]:
    """Return each item's points, in notebook order."""
    cells = filter(get_item_name, notebook["cells"])
    return {get_item_name(cell): get_nbgrader_metadata(cell)["points"] for cell in cells}


def list_heading_lines(notebook: Json) -> list[list[str]]:
    """Return for each cell the Markdown headings above it, from the outermost to the nearest."""
    by_cell: list[list[str]] = []
    stack: list[str] = []
    for cell in notebook["cells"]:
        by_cell.append(stack)
        if cell["cell_type"] == "markdown" and not get_item_name(cell):
            for line in re.findall(r"(?m)^#+ .*", cell["source"]):
                stack = [*(each for each in stack if each.index(" ") < line.index(" ")), line]
    return by_cell


def list_headings(notebook: Json) -> list[list[str]]:
    """Return the same headings as plain titles, without their points."""
    markup = re.compile(r"^#+ +| ?\(?<span.*| ?\([\d.]+ points?\)\s*$")
    return [[markup.sub("", line) for line in lines] for lines in list_heading_lines(notebook)]


def get_title(notebook: Json) -> str:
    """Return the notebook's first heading, without its points."""
    return next((titles[0] for titles in list_headings(notebook) if titles), "hw3")


def strip_point_spans(markdown: str) -> str:
    """Remove the tags around the numbers of points that a release updates."""
    return re.sub(r"</?span[^>]*>", "", markdown)


@lru_cache(maxsize=512)
def parse_cell(source: str) -> list[ast.stmt]:
    """Return a code cell's statements, without magics and shell commands. Raises SyntaxError."""
    try:
        return ast.parse(source).body
    except SyntaxError:
        return ast.parse(re.sub(r"(?m)^([ \t]*)[%!].*", r"\1pass", source)).body


def find_problem_call(source: str) -> ast.Call | None:
    """Return the `hw3.Problem(...)` in a code cell, if it has one."""
    for statement in parse_cell(source) if "hw3.Problem(" in source else ():
        match statement:
            case ast.Assign(value=ast.Call(func=ast.Attribute(attr="Problem")) as call):
                return call
    return None


def parse_problem(notebook: Json) -> Problem:
    """Return the numbers in the notebook's `PROBLEM = hw3.Problem(...)`."""
    try:
        for cell in notebook["cells"]:
            if cell["cell_type"] == "code" and (call := find_problem_call(cell["source"])):
                return evaluate_literal(ast.unparse(call))
    except (TypeError, ValueError, NameError, SyntaxError) as error:
        raise KitError(f"the source notebook's given numbers are faulty: {error}") from error
    raise KitError("the source notebook has lost its cell with PROBLEM = hw3.Problem(...)")


@dataclass(frozen=True, eq=False)
class Assignment:
    source: Json
    released: Json
    handed_out: Sequence[Sequence[str]]  # [type, source, id] of each cell of every release so far
    mistake_cost: float
    compiled: bytes  # `homework`, serialized

    def to_json(self) -> Json:
        names = ("source", "released", "handed_out", "mistake_cost")
        compiled = b64encode(self.compiled).decode()
        return {name: getattr(self, name) for name in names} | {"compiled": compiled}

    @classmethod
    def from_json(cls, data: Json) -> Assignment:
        fields: Json = data | {"compiled": b64decode(data["compiled"])}
        return cls(**fields)

    @cached_property
    def homework(self) -> Homework:
        """The compiled items, with their hidden cases and solutions."""
        return _parse_homework(self.compiled)

    @cached_property
    def worth(self) -> dict[str, float]:
        return get_max_points(self.source)

    @cached_property
    def problem(self) -> Problem:
        return Problem(**self.homework.problem)

    @cached_property
    def title(self) -> str:
        return get_title(self.source)

    @cached_property
    def items(self) -> dict[str, ItemSpec | ManualItem | AssertItem]:
        """The items that have a graded cell."""
        items: dict[str, ItemSpec | ManualItem | AssertItem] = {}
        for cell in filter(get_item_name, self.source["cells"]):
            name, metadata = get_item_name(cell), get_nbgrader_metadata(cell)
            if metadata.get("solution") or metadata.get("task"):
                items[name] = ManualItem(name, cell["source"])
            else:
                items[name] = self.homework.items.get(name) or AssertItem(name, cell["source"])
        return items

    @cached_property
    def sections(self) -> list[tuple[str, list[str]]]:
        """The items in groups, each under its question's heading or else its part's."""
        names = map(get_item_name, self.source["cells"])
        headings = dict(zip(names, list_headings(self.source), strict=True))

        def get_section_title(name: str) -> str:
            questions = [title for title in headings[name] if re.match(r"Q\d", title)]
            return (questions or headings[name][:2] or [name])[-1]

        return [(title, list(group)) for title, group in groupby(self.worth, get_section_title)]

    def is_programming(self, name: str) -> bool:
        item = self.items[name]
        return isinstance(item, AssertItem) or (
            isinstance(item, FunctionSpec) and item.question == name
        )


_parse_homework = lru_cache(maxsize=4)(parse_homework)
