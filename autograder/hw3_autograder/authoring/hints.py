"""Write the hints that follow an instructor's own: the shapes, and a worked example."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import FrameType
from typing import Any

import numpy as np

from hw3.marking.display import format_call, format_value
from hw3.marking.graph import evaluate_step, find_upstream_steps
from hw3.marking.serialise import to_plain
from hw3.marking.spec import FunctionSpec, Givens, MatrixSpec, ValueSpec, evaluate_literal
from hw3.typeset import format_values, format_working
from hw3_autograder.authoring.function_compiler import FunctionCompiler, perturb_value

SEED, MAX_ATTEMPTS = 5, 20
MAX_VARIABLES, MAX_VALUE_LENGTH = 6, 240


def describe_value(
    spec: ValueSpec, givens: Givens, item_names: Sequence[str], section: Sequence[str]
) -> list[str]:
    """Return the hints of a shape or a matrix, as Markdown."""
    own_steps = find_upstream_steps(spec.name, spec.steps, item_names) & spec.steps.keys()
    inputs = sorted({key for step in own_steps for key in spec.steps[step].inputs} - own_steps)
    values = {name: evaluate_step(name, spec.steps, givens) for name in inputs}
    expected = evaluate_step(spec.name, spec.steps, givens)
    shapes = [f"It follows from {', '.join(f'`{name}`' for name in values)}."] if values else []
    if not isinstance(spec, MatrixSpec):  # a shape with other sizes would give it away
        return ["\n".join([*shapes, "", *_refer_to(section)])]
    shapes += [f"- `{name}` is {_describe_type(value)}" for name, value in values.items()]
    shapes += [f"- the answer must be {_describe_type(np.asarray(expected))}"]
    hints = ["\n".join([*shapes, "", *_refer_to(section)])]
    formula, rng = spec.steps[spec.name], np.random.default_rng(SEED)
    is_printable = {*formula.inputs} == {*inputs}  # it shows no private step of the solution
    for _ in range(MAX_ATTEMPTS):
        shown = {name: perturb_value(value, rng) for name, value in values.items()}
        with suppress(Exception):  # the formula need not accept every input
            shown[spec.name] = result = evaluate_step(spec.name, spec.steps, {**givens, **shown})
            if (
                np.isfinite(result).all()
                and np.any(result)
                and np.any(np.not_equal(result, expected))
            ):
                working = format_working(
                    spec.name, formula.source if is_printable else "", shown, ()
                )
                return [
                    *hints,
                    f"The same step, on other numbers:\n\n{working or format_values(shown)}",
                ]
    return hints


def describe_function(
    spec: FunctionSpec, compiler: FunctionCompiler, section: Sequence[str]
) -> list[str]:
    """Return the hints of a function, as Markdown."""
    case = compiler.draw_cases(np.random.default_rng(SEED))[:1] or spec.cases
    arguments = evaluate_literal(case[0])
    result, variables = _trace_call(compiler.solution, evaluate_literal(case[0]))
    shapes = [
        "For one small input,",
        *(
            f"- `{key}` is {_describe_type(each)}"
            for key, each in zip(spec.parameters, arguments, strict=False)
        ),
        f"- the result is {_describe_type(result)}",
    ]
    known = compiler.globals | dict(zip(spec.parameters, arguments, strict=False))
    steps = {key: evaluate_step(key, compiler.steps, known) for key in compiler.definition.steps}
    texts = {
        name: format_value(to_plain(value))
        for name, value in (steps or variables).items()
        if name not in spec.parameters and isinstance(value, np.ndarray | list | dict)
    }
    answer = format_value(to_plain(result))
    lines = [
        f"#   {name} = {text}"
        for name, text in texts.items()
        if text != answer and len(text) < MAX_VALUE_LENGTH
    ]
    example = [
        format_call(spec.name, arguments),
        *(["# One solution computes these on its way:", *lines[:MAX_VARIABLES]] if lines else []),
        f"# It returns {answer}",
    ]
    return [
        "\n".join([*shapes, "", *_refer_to(section)]),
        "Work this call out by hand, then compare:\n```python\n" + "\n".join(example) + "\n```",
    ]


def _trace_call(function: Callable[..., Any], arguments: list[Any]) -> tuple[Any, dict[str, Any]]:
    """Return the result of a call, and the function's local variables when it returns."""
    variables: dict[str, Any] = {}

    def record_locals(frame: FrameType, event: str, argument: Any) -> None:
        if event == "return" and frame.f_code is getattr(function, "__code__", None):
            variables.update(frame.f_locals)

    previous = sys.getprofile()
    sys.setprofile(record_locals)
    try:
        return function(*arguments), variables
    finally:
        sys.setprofile(previous)


def _refer_to(section: Sequence[str]) -> list[str]:
    return [f'The section "{title}" states what is asked.' for title in section]


def _describe_type(value: Any) -> str:
    match value:
        case np.ndarray() if value.ndim:
            return f"an array of shape {value.shape}"
        case int() | float() | np.number() | np.ndarray():
            return "a number"
        case tuple():
            return f"a tuple: {'; '.join(map(_describe_type, value))}"
        case list() | set() | Mapping():
            return f"a {type(value).__name__} of length {len(value)}"
    return "a function" if callable(value) else f"a `{type(value).__name__}`"
