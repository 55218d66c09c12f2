"""Compiling a source notebook: what is inferred, what is refused, and what is warned about."""

import gzip
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from authoring_helpers import make_item_cells, make_notebook, make_test
from hw3.homework.specs import DEFAULT_CHECKS, parse_homework, serialize_homework
from hw3.marking.graph import evaluate_step
from hw3.marking.spec import ShapeSpec, evaluate_literal, format_literal
from hw3_autograder.authoring.compiler import compile_notebook
from hw3_autograder.errors import KitError
from hw3_autograder.files import MASTER, read_notebook
from in_process import mark_in_grading, run_cell
from kit import find_cell_index, make_code_cell

SCALE = "def scale(X, k):\n    return k * X / X.sum(axis=0)"
INPUTS = "inputs=lambda rng: (rng.integers(1, 9, (2, 3)), int(rng.integers(2, 9)))"


def compile_item(name, solution, options="", *above):
    return compile_notebook(
        make_notebook(*above, *make_item_cells(name, solution, make_test(name, options)))
    )


def select_from_master(*names):
    master = read_notebook(MASTER)
    ids = [cell_id for name in names for cell_id in (f"{name}-answer", name)]
    return [master["cells"][find_cell_index(master, cell_id)] for cell_id in ids]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "it has no inputs"),
        ("input=[]", "no option 'input'"),
        ("inputs=[(1,)]", "its solution fails on the input"),
        ("inputs=[(lambda: 1, 2)]", 'Function("lambda'),
        (f"{INPUTS}, mistakes=[Mistake('a', 'b')]", 'needs NAME="expression"'),
        (f"{INPUTS}, mistakes=[Mistake('a', 'b', scale=lambda X: X)]", "in quotes"),
        (f"{INPUTS}, mistakes=[Mistake('a', 'b', scale='Y')]", "uses 'Y', which is none of X, k"),
        (f"{INPUTS}, mistakes=[Mistake('a', 'b', skale='X')]", "replaces 'skale'"),
        (f"{INPUTS}, mistakes=[Mistake('a', 'b', k='k.no_such')]", "raises AttributeError"),
        (f"{INPUTS}, steps={{'scale': 'X'}}", "its steps and its solution disagree"),
    ],
)
def test_a_faulty_function_is_refused_with_the_cause(options, words):
    with pytest.raises(KitError, match=re.escape(words)):
        compile_item("scale", SCALE, options)


@pytest.mark.parametrize(
    ("solution", "options", "words"),
    [
        ("M = W_1 @ A_0", "", "'A_0' is not defined"),
        ("N = W_1", "", "no solution above it defines 'M'"),
        ("M = np.random.rand(2)", "", "its value is random"),
        ("M = 'cat'", "", "Numbers are expected"),
        ("M = W_1 +", "", "SyntaxError"),
        ("M = 2 * W_1", "mistakes=[Mistake('a', 'b', N='W_1')]", "replaces none of"),
        ("M = 2 * W_1", "mistakes=[Mistake('a', 'b', M='bias')]", "'bias' is not defined"),
    ],
)
def test_a_faulty_matrix_is_refused_with_the_cause(solution, options, words):
    with pytest.raises(KitError, match=re.escape(words)):
        compile_item("M", solution, options)


def test_an_example_that_the_solution_fails_is_refused():
    cells = make_item_cells(
        "double", "def double(n): return 2 * n", 'hw3.check("double", [((2,), 5)])'
    )
    with pytest.raises(KitError, match="an example and its solution disagree"):
        compile_notebook(make_notebook(*cells))


def test_weak_inputs_are_reported_with_an_edit_that_they_miss():
    [warning] = compile_item("scale", SCALE, "inputs=[(np.array([[1, 2], [2, 1]]), 3)]").warnings
    assert "inputs of scale are too weak" in warning and "scale(" in warning
    assert compile_item("scale", SCALE, INPUTS).warnings == []


def test_a_generator_adds_the_cases_that_a_small_edit_needs():
    solution = "def is_large(n):\n    return n > 7"
    homework = compile_item(
        "is_large", solution, "inputs=lambda rng: int(rng.integers(12))"
    ).homework
    assert {"[7]", "[8]"} <= set(homework.items["is_large"].public.cases)


def test_a_changed_built_in_solution_changes_what_is_right():
    answer, test = select_from_master("tf_idf")
    original, answer["source"] = answer["source"], answer["source"].replace("log(", "log10(")
    homework, _, warnings = compile_notebook(make_notebook(answer, test))
    assert mark_in_grading("tf_idf", run_cell(answer["source"]), homework).verdict == "right"
    mark = mark_in_grading("tf_idf", run_cell(original), homework)
    assert mark.earned and mark.verdict != "right"
    assert "base 10' changes no input's result" in warnings[0] and "disagree" in warnings[1]
    assert len(homework.items["tf_idf"].solutions) == 1


def test_a_mistake_with_a_formula_of_its_own_is_named_when_the_task_changes():
    answer, test = select_from_master("cosine")
    answer["source"] = answer["source"].replace("return ", "return 1 - ")
    warnings = compile_notebook(make_notebook(answer, test)).warnings
    assert any("'the square roots are left out' still fits" in warning for warning in warnings)


def test_a_cell_that_depends_on_a_dropped_item_is_named():
    plot = make_code_cell('if hw3.solved("cosine", "pca_points"):\n    pass')
    [warning] = compile_notebook(make_notebook(*select_from_master("cosine"), plot)).warnings
    assert warning.startswith("Cell 5 of the source notebook depends on pca_points")
    with pytest.raises(KitError, match=r"nearest.*'cosine' is not defined"):
        compile_notebook(make_notebook(*select_from_master("nearest")))


def test_a_givens_name_may_be_reused_for_another_question():
    homework = compile_item(
        "C_shape", "C_shape = (vocab_size, n)", "", make_code_cell("%time 1\nvocab_size, n = 6, 2")
    ).homework
    item = homework.items["C_shape"]
    assert isinstance(item, ShapeSpec)
    assert evaluate_step("C_shape", item.steps, homework.givens | homework.problem) == (6, 2)


def test_a_mistake_may_name_a_given_of_the_answer_cell():
    solution = (
        "size = 3\nM = np.zeros((2, 2))\n### BEGIN SOLUTION\n"
        "for index in range(2):\n    M[index] = size + index\n### END SOLUTION"
    )
    test = make_test("M", 'mistakes=[Mistake("the size is 1", "the size", size="1")]')
    homework = compile_notebook(make_notebook(*make_item_cells("M", solution, test))).homework
    item = homework.items["M"]
    [(_, changes)] = item.variants
    assert evaluate_step("M", item.steps, homework.givens, changes).tolist() == [[1, 1], [2, 2]]


def test_a_cell_that_no_solution_needs_is_not_run():
    assert (
        "M" in compile_item("M", "M = 2 * W_1", "", make_code_cell("slow = 1 / 0")).homework.items
    )


def test_the_helpers_default_checks_are_those_of_the_master(pristine):
    def round_numbers(content):
        text = gzip.decompress(content).decode()
        return re.sub(r"-?\d+\.\d+(e-?\d+)?", lambda match: f"{float(match[0]) + 0.1234:.4g}", text)

    released = pristine.released.with_name("hw3-checks.json.gz").read_bytes()
    is_current = round_numbers(released) == round_numbers(DEFAULT_CHECKS.read_bytes())
    assert is_current, "make notebook"
    assert serialize_homework(parse_homework(released)) == released


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(
    st.recursive(
        SCALARS,
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
    )
)
def test_a_literal_gives_back_its_value(value):
    assert evaluate_literal(format_literal(value)) == value


@given(
    arrays(st.sampled_from([int, float, bool, np.float32]), array_shapes(min_dims=0, min_side=0))
)
def test_a_literal_gives_back_an_array_with_its_type_and_shape(array):
    np.testing.assert_array_equal(evaluate_literal(format_literal(array)), array, strict=True)
