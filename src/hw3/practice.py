"""New numbers for the shape and matrix questions, and their worked solution."""

import re
from collections.abc import Iterable, Mapping
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from hw3.arrays import Array
from hw3.homework.specs import Homework, Problem, load_default_homework, load_homework
from hw3.marking.graph import NOTHING, evaluate_step, find_upstream_steps
from hw3.marking.matrix_diff import EvaluationPath
from hw3.marking.spec import Givens, MatrixSpec, ValueSpec
from hw3.typeset import Markdown, format_values, format_working

__all__ = ["new_problem", "worked_solution"]

MAX_DRAWS = 5_000  # a few dozen usually suffice
LAYER_SIZES, SAMPLE_COUNT = (5, 4, 2), 2


def new_problem(seed: int | None = None) -> Problem:
    """Return a problem in small integers, on which each known mistake has a result of its own.

    The same `seed` gives the same problem. It never has the course's numbers.
    """
    rng, homework = np.random.default_rng(seed), load_homework()
    for _ in range(MAX_DRAWS):
        problem = _draw_problem(rng)
        if problem and not shares_numbers(problem, homework) and separates_mistakes(problem):
            return problem
    raise ValueError("no numbers separate the known mistakes: two are alike, or one is no mistake")


def worked_solution(problem: Problem) -> Markdown:
    """Return every formula with the numbers of `problem` put in, unless they are the course's."""
    homework = load_homework()
    if shares_numbers(problem, homework):
        raise ValueError("These are the homework's own numbers. Use new_problem() to practise.")
    return format_solution(list_problem_items(homework), vars(problem), homework.hints)


def shares_numbers(problem: Problem, homework: Homework) -> bool:
    """Return whether `problem` has all the sizes, a weight matrix or the input of `homework`."""
    same = {
        key for key, each in homework.problem.items() if np.array_equal(each, vars(problem)[key])
    }
    return same >= {"vocab_size", "batch_size", "hd_1"} or bool(same & {"W_1", "W_out", "A_in"})


def list_problem_items(homework: Homework) -> list[ValueSpec]:
    """Return the shapes and matrices that depend on no other givens than PROBLEM's."""
    items = [item for item in homework.items.values() if isinstance(item, ValueSpec)]
    return [item for item in items if find_givens(item) <= homework.problem.keys()]


def find_givens(item: ValueSpec) -> set[str]:
    return find_upstream_steps(item.name, item.steps) - item.steps.keys()


def format_solution(
    items: Iterable[Any], givens: Givens, hints: Mapping[str, Any] = NOTHING
) -> Markdown:
    """Return the working of each shape and matrix in `items`, after a sentence of its `hints`."""
    blocks, known = [], dict(givens)
    value_items = (item for item in items if isinstance(item, ValueSpec))
    for question, group in groupby(value_items, key=lambda item: item.question):
        blocks.append(f"### {question}")
        for item in group:
            ideas = [re.split(r"(?<=\.)\s", hint)[0] for hint in hints.get(item.name, ())]
            blocks += [*ideas[:1], format_steps(item, known)]
            known[item.name] = evaluate_step(item.name, item.steps, known)
    return Markdown("\n\n".join(dict.fromkeys(blocks)))


def format_steps(item: ValueSpec, known: Givens, index: tuple[int, ...] | None = None) -> str:
    """Return the working of `item` and of each step between it and the `known` values.

    `index` is passed to `format_working`.
    """
    steps = find_upstream_steps(item.name, item.steps, stop=known.keys() - {item.name})
    ordered = sorted(steps, key=lambda step: (len(find_upstream_steps(step, item.steps)), step))
    blocks = []
    for step in ordered:
        source, inputs = item.steps[step]
        values = {name: evaluate_step(name, item.steps, known) for name in (*inputs, step)}
        working = format_working(step, source, values, index if step == item.name else None)
        blocks.append(working or f"```python\n{source}\n```\n\n{format_values(values)}")
    return "\n\n".join(blocks)


def _draw_problem(rng: np.random.Generator) -> Problem | None:
    """Draw numbers for which each Z has one zero, a negative entry and no inactive unit."""

    def draw_nonzero(limit: int, *shape: int) -> Array:
        return rng.integers(1, limit + 1, shape) * rng.choice([-1, 1], shape)

    A_in = A = rng.integers(0, 4, (LAYER_SIZES[0], SAMPLE_COUNT))
    weights: list[Any] = []
    for input_count, unit_count in pairwise(LAYER_SIZES):
        for _ in range(50):
            W, b = draw_nonzero(3, unit_count, input_count), draw_nonzero(4, unit_count, 1)
            unit = rng.integers(unit_count)
            b[unit] = -W[unit] @ A[:, rng.integers(SAMPLE_COUNT)]
            Z = W @ A + b
            is_active = (Z > 0).any(axis=0).all() and (Z > 0).any(axis=1).all()
            if is_active and (Z == 0).sum() == 1 and Z.min() < 0 and 0 < abs(b[unit, 0]) <= 9:
                break
        else:
            return None
        weights += [W, b]
        A = np.maximum(Z, 0)
    choices = range(2000, 20000, 1000), (32, 64, 250), (50, 96, 300)
    arguments: list[Any] = [int(rng.choice(sizes)) for sizes in choices]
    arguments += [*weights, A_in, draw_nonzero(5, *A.shape), 0.01]
    return Problem(*arguments)


def separates_mistakes(problem: Problem) -> bool:
    """Return whether each built-in mistake changes every item that it reaches, in its own way.

    No right answer may be constant either, since that looks like no attempt.
    """
    items = list_problem_items(load_default_homework())
    matrices = (item for item in items if isinstance(item, MatrixSpec) and item.is_marked)
    for _, group in groupby(matrices, key=lambda item: item.question):
        right: dict[str, object] = {}
        wrong: dict[object, dict[str, object]] = {}
        for item in group:
            path = EvaluationPath(item, vars(problem))
            right[item.name] = _to_hashable(path.result)
            for mistake, changes in item.variants:  # a mistake's first variant is in both layers
                if item.name not in wrong.setdefault(mistake, {}):
                    wrong[mistake][item.name] = _to_hashable(path.evaluate(changes))
            if not np.ptp(path.result) or any(
                right.items() & each.items() for each in wrong.values()
            ):
                return False
        if len({tuple((right | each).values()) for each in wrong.values()}) < len(wrong):
            return False
    return True


def _to_hashable(matrix: Array) -> tuple[object, ...]:
    return matrix.squeeze().shape, *matrix.round(2).flat
