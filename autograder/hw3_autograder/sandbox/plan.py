"""The steps that the sandbox takes. Student code can read them, so they hold no hidden result."""

from dataclasses import dataclass, field

from hw3.marking.edit_search import Program
from hw3.marking.spec import FunctionSpec


@dataclass(frozen=True)
class Execute:
    """Run one top-level statement."""

    cell: int
    code: str
    bound_names: frozenset[str]
    is_programming: bool


@dataclass(frozen=True)
class EndCell:
    """Send the cell's output and, outside the programming part, any value that it changed."""

    cell: int
    is_programming: bool


@dataclass(frozen=True)
class Capture:
    """Send an answer. A value is then final, and a function is run once for each version."""

    name: str
    version: int = 0  # rises each time that the notebook assigns the name


@dataclass(frozen=True)
class Assert:
    """Run an ordinary nbgrader test cell."""

    name: str
    code: str


@dataclass(frozen=True)
class RunProgram:
    """Run a wrong function apart from its notebook, in a job of its own.

    `stand_ins` defines correct versions of the functions that it calls. If `item` has solutions,
    the function is repaired toward them. That earns part marks at most, so no process from which
    full marks can come ever holds the item's own solution.
    """

    item: FunctionSpec
    program: Program
    stand_ins: str


Step = Execute | EndCell | Capture | Assert | RunProgram


@dataclass(frozen=True)
class Job:
    steps: list[Step]
    memory_mb: float
    homework: bytes = b""  # a pickled Homework, with only the results that the handout has
    files: dict[str, bytes] = field(default_factory=dict)  # the handout's text files, by path
    skip: set[int] = field(default_factory=set)  # the indices of steps that hung or crashed before
