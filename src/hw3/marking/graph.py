"""A computation as named steps, so that any one step can be replaced.

A step is a Python expression over given values and other steps. To carry an error forward, a step
is replaced by the student's own value. To try a known mistake, it is replaced by a wrong formula.
"""

import ast
import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from types import CodeType, MappingProxyType
from typing import Any, NamedTuple

import numpy as np

import hw3

#: The modules that every formula may use without an import.
MODULES = MappingProxyType({"np": np, "hw3": hw3})
NOTHING: Mapping[str, Any] = MappingProxyType({})


class Formula(NamedTuple):
    """An expression, which statements may precede, and the names that it reads."""

    source: str
    inputs: tuple[str, ...] = ()

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """Return the value of the expression. `values` has an entry for each input."""
        statements, expression = _compile_formula(self.source)
        if statements is None:
            return eval(expression, {**MODULES, **values})
        namespace = {**MODULES, **values}
        for name, value in values.items():  # the statements may modify their inputs
            if isinstance(value, np.ndarray | list | dict | set):
                namespace[name] = copy.deepcopy(value)
        exec(statements, namespace)
        return eval(expression, namespace)


@dataclass(frozen=True, eq=False)
class Mistake:
    """A known way to go wrong. Two instances are the same mistake only if they are identical."""

    cause: str  # completes the sentence "This is what you get if ..."
    revisit: str  # the idea to go over again


Steps = Mapping[str, Formula]
#: A mistake, and the steps that it replaces in one item.
Variant = tuple[Mistake, Steps]


@cache
def _compile_formula(source: str) -> tuple[CodeType | None, CodeType]:
    *statements, last = ast.parse(source).body
    expression = compile(ast.unparse(last), "<formula>", "eval")
    if not statements:
        return None, expression
    return compile(ast.Module(statements, []), "<formula>", "exec"), expression


def evaluate_step(
    name: str, steps: Steps, known: Mapping[str, Any], changes: Steps = NOTHING
) -> Any:
    """Return the value of step `name`.

    An entry of `known` overrides a step, and an entry of `changes` overrides both. A change that
    has its own name among its inputs receives the unchanged value.
    """
    values: dict[str, Any] = {}

    def evaluate(step: str, formula: Formula) -> Any:
        return formula.evaluate(
            {key: get_unchanged(key) if key == step else get_value(key) for key in formula.inputs}
        )

    def get_unchanged(step: str) -> Any:
        return known[step] if step in known else evaluate(step, steps[step])

    def get_value(step: str) -> Any:
        if step not in values:
            values[step] = evaluate(step, changes[step]) if step in changes else get_unchanged(step)
        return values[step]

    with np.errstate(all="ignore"):
        return get_value(name)


def combine_changes(first: Steps, second: Steps) -> Steps:
    """Return both sets of changes. Where both replace a step, one is applied to the other."""
    shared = first.keys() & second.keys()
    return {**first, **second} | {
        key: _compose_formulas(key, first[key], second[key]) for key in shared
    }


@cache
def _compose_formulas(name: str, inner: Formula, outer: Formula) -> Formula:
    if name not in outer.inputs:  # it ignores the step's value, so it must be applied first
        inner, outer = outer, inner
    *statements, last = map(ast.unparse, ast.parse(inner.source).body)
    inputs = [*inner.inputs, *(key for key in outer.inputs if key != name)]
    source = "\n".join([*statements, f"{name} = {last}", outer.source])
    return Formula(source, tuple(dict.fromkeys(inputs)))


def find_upstream_steps(name: str, steps: Steps, stop: Collection[str] = ()) -> set[str]:
    """Return `name` and every name that it is computed from, without those in `stop` and beyond."""
    inputs = steps[name].inputs if name in steps else ()
    return {name}.union(
        *(find_upstream_steps(key, steps, stop) for key in inputs if key not in stop)
    )
