"""Generated problems, and the typeset working."""

import re
from dataclasses import replace

import numpy as np
import pytest

from hw3.homework.specs import MATRICES, Problem
from hw3.practice import new_problem, separates_mistakes, worked_solution
from hw3.typeset import format_bmatrix, format_working
from paper import HOMEWORK, compute_answers


def test_generated_problems_are_small_and_separate_the_mistakes():
    assert not separates_mistakes(HOMEWORK)
    problems = [new_problem(seed) for seed in range(12)]
    assert len({str(problem.as_data()) for problem in problems}) == 12
    assert new_problem(3).as_data() == problems[3].as_data()
    for problem in problems:
        assert Problem(**problem.as_data()).as_data() == problem.as_data()
        assert all(getattr(problem, name).dtype.kind == "i" for name in MATRICES)
        assert max(abs(getattr(problem, name)).max() for name in MATRICES) <= 9
        assert max(abs(answer).max() for answer in compute_answers(problem).values()) < 300


def test_the_worked_solution_ends_each_step_with_the_right_matrix():
    problem = new_problem(2)
    solution = worked_solution(problem)
    for answer in compute_answers(problem).values():
        assert f"= {format_bmatrix(answer)}}}$\n" in f"{solution}\n"


@pytest.mark.parametrize(
    "problem",
    [
        HOMEWORK,
        replace(HOMEWORK, lr=0.1, vocab_size=7),
        replace(new_problem(1), vocab_size=5000, batch_size=100, hd_1=128),
    ],
)
def test_the_courses_numbers_are_never_worked_out(problem):
    with pytest.raises(ValueError, match="own numbers"):
        worked_solution(problem)


@pytest.mark.parametrize(
    "source",
    [
        "W @ X + b",
        "W.T @ (X * (Y > 0))",
        "X - 0.5 * (W @ Y)",
        "(X + Y) * W / 2",
        "X - (Y - W)",
        "X / (Y * W)",
        "-X * Y",
        "(X * Y).sum(axis=1, keepdims=True)",
        "np.maximum(W @ X, 0)",
    ],
)
def test_the_arithmetic_shown_for_an_entry_gives_that_entry(source):
    rng = np.random.default_rng(0)
    values = {name: rng.choice([-3, -2, 2, 4], (3, 3)) for name in "WXY"} | {"b": [[1], [-2], [3]]}
    result = eval(source, {"np": np}, values)
    for index in np.ndindex(result.shape):
        latex = format_working("Z", source, values | {"Z": result}, index).split("$")[-2]
        python = re.sub(r"\\left|\\right|\\mathrm|[{}]", "", latex).replace(r"\cdot", "*")
        arithmetic, shown = python.split("=")
        assert eval(arithmetic, {"relu": lambda z: max(z, 0)}) == pytest.approx(result[index])
        assert float(shown) == pytest.approx(result[index], abs=1e-3)
