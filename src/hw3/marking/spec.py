"""The kinds of item, a student's answer to one, and its mark.

A spec is plain data that `hw3 release` compiles from the source notebook. A function's spec holds
results, so marking never runs a reference solution.
"""

import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import hw3
from hw3.marking import parsers
from hw3.marking.graph import MODULES, Formula, Mistake, Steps, Variant

Givens = Mapping[str, Any]  # the values that the questions state, by name
Outcome = Mapping[str, Any]  # of one call: {"value": plain data} or {"error": text}
Examples = Sequence[tuple[Sequence[Any], Any]]  # each is (arguments, result)
Trial = dict[str, Any]  # see `Answer`


@dataclass(frozen=True, eq=False)
class ValueSpec:
    """An item that is answered by assigning a value to `name`."""

    name: str
    question: str
    steps: Steps  # the step called `name` is the expected answer
    variants: Sequence[Variant]


@dataclass(frozen=True, eq=False)
class ShapeSpec(ValueSpec):
    """The answer is (rows, columns)."""


@dataclass(frozen=True, eq=False)
class MatrixSpec(ValueSpec):
    """The answer is a matrix, a vector or a number."""

    is_marked: bool = True  # if False, it can be checked, but no marked item follows from it


class Failed(str):
    """The reason why an outcome has no parsed result."""


class KnownError(NamedTuple):
    """What a function returns on each case if it has one known mistake, or two at once."""

    variants: Sequence[Variant]
    results: Sequence[Any]


class Function:
    """A function as an argument of a test case: `Function("lambda X: X.sum()")`."""

    def __init__(self, source: str) -> None:
        self._source, self._function = source, eval(source, dict(MODULES))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Function, (self._source,)

    def __repr__(self) -> str:
        return self._source


def format_literal(value: Any) -> str:
    """Return Python source from which `evaluate_literal` rebuilds `value` exactly."""

    def join(elements: Iterable[Any]) -> str:
        return ", ".join(map(format_literal, elements))

    match value:
        case np.ndarray() if value.size:
            dtype = "" if value.dtype in (int, float) else f", {value.dtype.str!r}"
            return f"np.array({value.tolist()!r}{dtype})"
        case np.ndarray():
            return f"np.zeros({value.shape}, {value.dtype.str!r})"
        case np.generic():
            return repr(value.item())
        case None | int() | float() | complex() | str() | bytes() | range():
            return repr(value)
        case list():
            return f"[{join(value)}]"
        case tuple():
            return f"({join(value)},)" if value else "()"
        case set() | frozenset():
            return f"set([{join(sorted(value, key=repr))}])"
        case Mapping():
            return (
                "{"
                + ", ".join(": ".join(map(format_literal, pair)) for pair in value.items())
                + "}"
            )
        case Function():
            return f"Function({repr(value)!r})"
        case _ if is_dataclass(value) and type(value).__name__ in hw3.__all__:
            return f"hw3.{type(value).__name__}({join(vars(value).values())})"
    advice = ' Write a function as Function("lambda x: ...").' if callable(value) else ""
    raise ValueError(
        f"a {type(value).__name__} cannot be an input or a given: use numbers, text, lists, tuples,"
        f" sets, dictionaries and NumPy arrays.{advice}"
    )


def evaluate_literal(source: str) -> Any:
    """Return the value of an argument or a given, from the Python source that a spec stores."""
    return eval(source, {**MODULES, "Function": Function, "nan": np.nan, "inf": np.inf})


def _parse_record(value: Any) -> list[Any]:
    fields = sorted(parsers.parse_mapping(value).items())
    return [parsers.parse_matrix(entry) for _, entry in fields if not isinstance(entry, str)]


def _parse_unordered(value: Any) -> list[Any]:
    return sorted(parsers.parse_sequence(parsers.parse_any(value)), key=repr)


#: For each type of result, the parser after which two correct results are equal.
PARSERS: Mapping[str, Callable[[Any], Any]] = {
    "matrix": parsers.parse_matrix,
    "word": parsers.parse_word,
    "words": parsers.parse_words,
    "pairs": parsers.parse_pairs,
    "mapping": lambda value: sorted(parsers.parse_mapping(value).items()),
    "record": _parse_record,
    "unordered": _parse_unordered,
    "any": parsers.parse_any,
}


@dataclass(frozen=True, eq=False)
class FunctionSpec:
    """An item that is answered by a function, and marked by calling it on test cases."""

    name: str
    question: str
    parameters: Sequence[str]
    cases: Sequence[str]  # each is the source of a list of arguments
    expected_values: Sequence[Any]  # for each case, as plain data
    result_type: str | Mapping[str, str] = "any"  # a key of PARSERS, or one for each part
    normalize: str = ""  # an expression of `result` that maps all correct results to one
    #: For each known mistake and then each pair of them, its outcome on each case.
    mistaken_outcomes: Sequence[tuple[Sequence[Variant], Sequence[Outcome]]] = ()
    off_limits: Sequence[str] = ()  # names of the helper's functions that would do the work
    hidden_case_count: int = 0  # the last cases, which the check does not have
    solutions: Sequence[str] = ()  # source of correct solutions; empty on the student's side

    def read(self, value: Any) -> Any:
        """Parse a return value, given as plain data. Raises FormError."""
        if isinstance(self.result_type, str):
            result = PARSERS[self.result_type](value)
        else:
            parts = parsers.parse_sequence(value, len(self.result_type))
            result = {
                label: PARSERS[part_type](part)
                for (label, part_type), part in zip(self.result_type.items(), parts, strict=True)
            }
        try:
            return Formula(self.normalize or "result").evaluate({"result": result})
        except (ValueError, LookupError, TypeError):  # the result has the wrong shape
            return result

    def parse_outcome(self, outcome: Outcome) -> Any:
        """Return the parsed result of a call, or Failed."""
        if "error" in outcome:
            return Failed(f"{outcome['error']!s:.300}")
        try:
            return self.read(outcome.get("value"))
        except parsers.FormError as error:
            return Failed(error)

    def build_arguments(self, index: int) -> list[Any]:
        """Return a new copy of the positional arguments of case `index`."""
        return pickle.loads(self.pickled_arguments[index])

    @cached_property
    def pickled_arguments(self) -> list[bytes]:
        return [pickle.dumps(evaluate_literal(case)) for case in self.cases]

    @cached_property
    def expected_results(self) -> list[Any]:
        return [self.parse_outcome({"value": value}) for value in self.expected_values]

    @cached_property
    def known_errors(self) -> list[KnownError]:
        with np.errstate(all="ignore"):
            return [
                KnownError(variants, [*map(self.parse_outcome, outcomes)])
                for variants, outcomes in self.mistaken_outcomes
            ]

    @cached_property
    def public(self) -> "FunctionSpec":
        """This item without its hidden cases."""
        count = len(self.cases) - self.hidden_case_count
        return replace(
            self,
            cases=self.cases[:count],
            expected_values=self.expected_values[:count],
            mistaken_outcomes=[(key, outcomes[:count]) for key, outcomes in self.mistaken_outcomes],
            hidden_case_count=0,
        )


ItemSpec = ValueSpec | FunctionSpec


@dataclass(frozen=True)
class Answer:
    """What the student made, as plain data.

    A function's `value` is a list of trials, one for each version of it. A trial has the keys
        outcomes        an Outcome for each case
        stand_ins       the names that were bound to a correct function during the trial
        helper_call     the helper's function that computed the results, if one did
    and, if it fails a case of the check,
        program         its source and prelude, as in `edit_search.Program`
        calls           the other exercises that it calls
        broken_calls    those of them that fail their own check, and overwritten built-ins
        calls_are_right whether it has calls, and no broken ones
        outside         the notebook's data that it reads in place of its arguments
    A trial of the function after a repair also has `edit`, the fields of an Edit.
    """

    value: Any = None
    error: str = ""  # what the code that should have given the answer raised
    typed: str = ""  # the line that `value` was parsed from, if a typo kept Python from running it
    helper_call: str = ""  # the helper's function that computed a value, if one did
    program: tuple[str, str] | None = None  # of a function that could not be defined, or hung


class Verdict(StrEnum):
    RIGHT = "right"
    BLANK = "no answer"
    CARRIED = "carried forward"
    MISTAKE = "known mistake"
    NEARLY = "a small change away"
    SLIPS = "partly right"
    WRONG = "wrong"


@dataclass(frozen=True)
class Edit:
    """Small changes to the student's own code, after which it works."""

    before: str
    after: str
    changes: int = 0  # to what the code does
    typos: int = 0  # such as a missing bracket or import, which leave no doubt of what was meant


#: One thing that went wrong, as each known mistake that would give the same results.
#: It is empty if part of a result is wrong and no cause was shown.
Fault = Mapping[Mistake, Steps]


@dataclass(frozen=True)
class Mark:
    """The judgement of one answer. A student may see its explanation and example at any time."""

    item: ItemSpec
    verdict: Verdict
    reason: str = ""
    value: Any = None  # the answer as it was read. For a function, its result on each case.
    faults: Sequence[Fault] = ()
    edit: Edit | None = None
    share: float = 1.0  # of the entries that are right, apart from the faults
    example: str = ""  # a call that fails, and what it gave
    gave: Any = None  # that result, as plain data
    right: Any = None  # what the answer, or that result, should have been
    given: str = ""  # the student's own wrong answers that `right` follows from, if any
    revealed: Mapping[str, Any] = field(default_factory=dict)  # the student's values of other steps
    known: Mapping[str, Any] = field(default_factory=dict)  # the values that `right` follows from
    needs_person: bool = False
    helper_call: str = ""  # the helper's function that computed the answer, if one did
    fails_hidden_cases: bool = False  # it passes the check, but fails most hidden cases

    @property
    def earned(self) -> bool:
        return self.verdict not in (Verdict.BLANK, Verdict.WRONG)

    @property
    def causes(self) -> list[Mistake]:
        return [mistake for fault in self.faults for mistake in fault]

    def explanation(self) -> list[str]:
        """Each cause with the idea to revisit, and then the reason. `Code` is in backticks."""
        lines: list[str] = []
        for i, fault in enumerate(self.faults):
            lead = "On top of that," if i else "This is what you get if"
            for mistake in fault:
                revisit = f" Revisit: {mistake.revisit}."
                is_new = not any(line.endswith(revisit) for line in lines)
                lines.append(f"{lead} {mistake.cause}.{revisit if is_new else ''}")
                lead = "You get the same if"
        return [*lines, self.reason] if self.reason else lines
