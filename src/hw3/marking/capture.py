"""Capture an answer from a notebook's namespace as plain data. This runs the student's code."""

import ast
import builtins
import io
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hw3.marking import helper_calls, parsers
from hw3.marking.edit_search import extract_program
from hw3.marking.graph import evaluate_step
from hw3.marking.introspection import (
    Namespace,
    describe_error,
    find_free_names,
    find_modified_names,
    find_used_names,
    get_source,
    is_environment_error,
)
from hw3.marking.serialise import to_plain
from hw3.marking.spec import Answer, FunctionSpec, Givens, ItemSpec, MatrixSpec, Outcome, Trial
from hw3.marking.tolerance import are_equal
from hw3.marking.values import recover_typed_matrix


class LastAssignment(NamedTuple):
    """The last statement that assigned a name, or that should have."""

    source: str = ""
    error: str = ""  # why it did not run to its end
    value: Any = None  # what the name held afterwards
    is_recovered: bool = False  # `value` was parsed from a mistyped matrix in `source`


@dataclass
class NotebookState:
    """A running notebook: its variables, and how each got its value.

    A kernel's hooks and the sandbox both report each top-level statement to `record_statement`.
    """

    namespace: Namespace
    items: Mapping[str, ItemSpec]
    get_givens: Callable[[], Givens]
    assignments: dict[str, LastAssignment] = field(default_factory=dict)  # the latest is last
    #: For each variable whose value comes from one of the helper's passes, that function.
    helper_results: dict[str, str] = field(default_factory=dict)
    #: For each item, the version of its function that last passed the check.
    passing: dict[str, object] = field(default_factory=dict)
    #: By id, each function that has returned the helper's results, which it may have cached.
    delegating: dict[int, tuple[object, str]] = field(default_factory=dict)

    def record_statement(self, source: str, names: Collection[str], error: str = "") -> bool:
        """Record that `source` assigned `names`, or would have but for `error`.

        Returns True if it was a mistyped matrix. That gets its value, so later answers can use it.
        """
        rows = None
        for name in names:
            spec, value = self.items.get(name), self.namespace.get(name)
            if isinstance(spec, MatrixSpec) and (error or parsers.is_ragged(value)):
                rows = recover_typed_matrix(spec, source, self.get_givens())
            if rows:
                self.namespace[name], error = np.array(rows), ""
            self.assignments.pop(name, None)
            self.assignments[name] = LastAssignment(
                source, error, self.namespace.get(name), bool(rows)
            )
        return bool(rows)

    def track_helper_results(
        self, source: str, names: Collection[str], helper_call: str, before: Namespace
    ) -> None:
        """Update `helper_results` after the statement `source`, which assigned `names`.

        `helper_call` is the pass that ran during it, if any, and `before` the earlier namespace.
        """
        origins = self.helper_results
        if not helper_call and origins.keys() & {*re.findall(r"\w+", source)}:
            with suppress(SyntaxError):
                inputs = filter(self._passes_origin_on, origins.keys() & {*find_free_names(source)})
                helper_call = min((origins[name] for name in inputs), default="")
        if not helper_call:
            for name in names:
                origins.pop(name, None)
            return
        changed = {name for name, value in self.namespace.items() if before.get(name) is not value}
        changed.update(names, find_modified_names(ast.parse(source)))
        changed.update(
            name for name in self.namespace if find_used_names(name, self.namespace) & changed
        )
        origins |= dict.fromkeys(changed - {"PROBLEM"}, helper_call)

    def _passes_origin_on(self, name: str) -> bool:
        """A marked matrix is reviewed itself, so a step that builds on it is the student's own."""
        spec, value = self.items.get(name), self.namespace.get(name)
        return not (isinstance(spec, MatrixSpec) and spec.is_marked and type(value) is np.ndarray)

    def get_assignment(self, name: str) -> LastAssignment:
        """Return the last one, unless `name` has got a value in another way since (a magic)."""
        assignment = self.assignments.get(name, LastAssignment())
        return assignment if assignment.value is self.namespace.get(name) else LastAssignment()

    def capture_answer(self, spec: ItemSpec) -> Answer:
        """Return the current answer. After an error in its statement, an old value is ignored."""
        source, error, _, is_recovered = self.get_assignment(name := spec.name)
        if error:
            program = self.get_program(name, source) if isinstance(spec, FunctionSpec) else None
            return Answer(error=error, program=program)
        with suppress_output(), helper_calls.watch_helper():
            try:
                value = eval(name, self.namespace) if name in self.namespace else None
            except Exception as failure:  # `eval` runs a lazy import
                value = partial(_raise_error, failure) if isinstance(spec, FunctionSpec) else None
            if isinstance(spec, FunctionSpec):
                return Answer([self._run_trial(spec, value)] if callable(value) else None)
            typed, helper_call = source if is_recovered else "", self.helper_results.get(name, "")
            return Answer(to_plain(value), typed=typed, helper_call=helper_call)

    def convert_to_array(self, spec: ItemSpec) -> bool:
        """Replace a matrix that is a list or text by an array, which later formulas can use."""
        value = self.namespace.get(spec.name)
        if isinstance(spec, MatrixSpec) and type(value) in (list, tuple, str) and self.get_givens():
            with suppress(parsers.FormError), helper_calls.watch_helper():
                array = parsers.parse_matrix(to_plain(value))
                expected = np.asarray(evaluate_step(spec.name, spec.steps, self.get_givens()))
                fits = array.squeeze().shape == expected.squeeze().shape
                self.namespace[spec.name] = array.reshape(expected.shape) if fits else array
                return True
        return False

    def get_program(self, name: str, source: str = "") -> tuple[str, str]:
        function_names = [key for key, spec in self.items.items() if isinstance(spec, FunctionSpec)]
        return extract_program(name, self.namespace, function_names, source)

    def _run_trial(self, spec: FunctionSpec, function: Callable[..., Any]) -> Trial:
        name, namespace = spec.name, self.namespace
        calls: list[str] = []
        with helper_calls.watch_helper(spec.off_limits, calls.append):
            trial: Trial = {"outcomes": run_cases(spec, function), "stand_ins": []}
        if calls and self._depends_on_helper(spec, trial["outcomes"]):
            self.delegating[id(function)] = function, calls[0]
        if id(function) in self.delegating:
            return trial | {"helper_call": self.delegating[id(function)][1]}
        original = helper_calls.find_copied_function(name, function)
        if original and not get_source([name], namespace):  # the helper's text, run by `exec`
            return trial | {"helper_call": original}
        if passes_check(spec, trial["outcomes"]):
            self.passing[name] = function
            return trial
        self.passing.pop(name, None)
        used_names = sorted(find_used_names(name, namespace))
        callees = [key for key in used_names if isinstance(self.items.get(key), FunctionSpec)]
        broken = [key for key in callees if not self.is_passing(key)] + [
            key
            for key in used_names
            if callable(vars(builtins).get(key)) and not callable(namespace.get(key, print))
        ]
        return trial | {
            "program": self.get_program(name),
            "calls": callees,
            "broken_calls": broken,
            "calls_are_right": bool(callees) and not broken,
            "outside": [
                key for key in used_names if type(namespace.get(key)) in (list, dict, np.ndarray)
            ],
        }

    def is_passing(self, name: str) -> bool:
        """Return whether function `name` passes its check. A version that has is not run again."""
        spec, function = self.items[name], self.namespace.get(name)
        assert isinstance(spec, FunctionSpec)
        if name in self.passing and self.passing[name] is function:
            return True
        return callable(function) and passes_check(spec, run_cases(spec.public, function))

    def _depends_on_helper(self, spec: FunctionSpec, outcomes: list[Outcome]) -> bool:
        """Return whether the results change without the statements that call the helper."""
        names = [*sorted(find_used_names(spec.name, self.namespace)), spec.name]
        source = get_source(names, self.namespace)
        refused: list[str] = []  # if none is, the helper's results have come from a cache

        def refuse_call(name: str) -> None:
            refused.append(name)
            helper_calls.raise_disabled(name)

        with suppress(SyntaxError), helper_calls.watch_helper(spec.off_limits, refuse_call):
            function = helper_calls.define_without_helper(spec.name, source, self.namespace)
            return repr(run_cases(spec, function)) != repr(outcomes) or not refused
        return True


def passes_check(spec: FunctionSpec, outcomes: Sequence[Outcome]) -> bool:
    """Return whether `outcomes` are right on the public cases, which come first."""
    with np.errstate(all="ignore"):
        cases = zip(outcomes, spec.expected_values, spec.public.expected_results, strict=False)
        return all(
            outcome == {"value": value} or are_equal(spec.parse_outcome(outcome), result)
            for outcome, value, result in cases
        )


def run_cases(spec: FunctionSpec, function: Callable[..., Any]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    with np.errstate(all="ignore"):
        for index in range(len(spec.cases)):
            try:
                outcomes.append({"value": to_plain(function(*spec.build_arguments(index)))})
            except MemoryError:
                raise
            except NotImplementedError:
                outcomes.append({"value": None})
            except (Exception, SystemExit) as error:
                is_external = is_environment_error(error)
                outcomes.append(
                    {"error": describe_error(error), "is_environment_error": is_external}
                )
    return outcomes


def _raise_error(error: Exception, *arguments: Any) -> NoReturn:
    raise error


def find_cell_line(namespace: Namespace) -> int:
    """Return the line of the top-level statement that is running in `namespace`, or 0."""
    line, frame = 0, sys._getframe()
    while frame := frame.f_back:  # type: ignore[assignment]
        line = frame.f_lineno if frame.f_globals is namespace else line
    return line


@contextmanager
def suppress_output() -> Iterator[None]:
    """Discard output and warnings. Under nbgrader, any text on stderr would cost the item."""
    sink = _NullStream()
    with redirect_stdout(sink), redirect_stderr(sink), warnings.catch_warnings(action="ignore"):
        yield


class _NullStream(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)
