"""The check and the hints, outside a kernel."""

import re

import numpy as np
import pytest

import hw3
from hw3.homework.specs import MATRICES, load_default_homework
from hw3.practice import new_problem
from hw3.typeset import format_bmatrix
from in_process import FUNCTION_NAMES, mark_in_check, run_cell
from paper import HOMEWORK, compute_answers


@pytest.fixture
def run(capsys):
    """Runs code in a namespace with the homework's givens, and returns what it printed."""

    def run_code(code, **variables):
        exec(code, {"hw3": hw3, "np": np, "PROBLEM": HOMEWORK, **variables})
        return capsys.readouterr().out

    return run_code


def test_a_check_gives_the_cause_and_not_the_value(run):
    assert "is right" in run("hw3.check('db_out')", db_out=[3, 0])
    output = run("hw3.check('db_out')", db_out=[8, 0])
    assert "not yet" in output and "slope at 0 is taken as 1" in output and "3" not in output


@pytest.mark.parametrize("answer", [..., [[71, 72], [73, 74], [75, 76], [77, 78]]])
def test_a_blank_or_far_off_answer_points_to_the_hint(run, answer):
    assert 'hw3.hint("Z_1")' in run("hw3.check('Z_1')", Z_1=answer)


def test_a_check_follows_the_notebooks_problem(run):
    problem = new_problem(5)
    assert "is right" in run("hw3.check('Z_1')", PROBLEM=problem, **compute_answers(problem))
    assert "not yet" in run("hw3.check('Z_1')", PROBLEM=problem, **compute_answers(HOMEWORK))


def test_an_overwritten_given_is_pointed_out(run):
    assert "`W_1` no longer holds" in run("hw3.check('Z_1')", Z_1=0, W_1=np.zeros((128, 5000)))
    assert "no longer" not in run("hw3.check('Z_1')", Z_1=0, W_1=HOMEWORK.W_1.astype(float))


def test_a_typed_list_becomes_an_array_of_the_right_shape(run):
    output = run("hw3.check('db_out')\nprint(db_out.shape)", db_out=[3, 0])
    assert "now a NumPy array" in output and output.endswith("(2, 1)\n")


def test_a_faulty_name_is_explained(run):
    assert "Did you mean 'tf_idf'?" in run("hw3.hint('tfidf')")
    with pytest.raises(ValueError, match="in quotes"):
        hw3.check(np.zeros((4, 2)))


def test_examples_are_used_even_if_the_helper_has_another_item_of_that_name(run):
    code = "hw3.check('cosine', [((0.0,), 1), ((3.14159,), -1)])"
    assert "is right" in run(code, cosine=np.cos)
    assert "not yet" in run(code, cosine=np.sin)


def test_a_check_says_which_function_to_fix_first(factory, capsys):
    run_cell(f"cosine = np.dot\n{factory.solutions['nearest']}\nhw3.check('nearest')")
    assert "First fix `cosine`" in capsys.readouterr().out


def test_the_givens_are_read_only():
    for name in MATRICES:
        with pytest.raises(ValueError, match="read-only"):
            getattr(HOMEWORK, name)[0, 0] = 0


def test_each_call_shows_one_more_hint(run):
    output = run("hw3.hint('dW_1')\nprint('=====')\nhw3.hint('dW_1')").split("=====")
    assert "Hint 2" not in output[0] and "The backward pass" in output[0]
    assert "the answer must be an array of shape (4, 6)" in output[1] and "Hint 3" not in output[1]


@pytest.mark.parametrize("name", load_default_homework().items)
def test_every_item_has_three_hints_and_none_gives_the_answer(run, factory, name):
    output = run(f"hw3.hint({name!r}, 9)")
    assert "Hint 3 of 3" in output
    if name in FUNCTION_NAMES:
        assert factory.solutions[name].splitlines()[-1].strip() not in output
    elif name.endswith("_shape"):
        assert not re.search(r"\b(5000|128|100)\b", output)
    elif name in (answers := compute_answers(HOMEWORK)):
        assert format_bmatrix(answers[name]) not in output


@pytest.mark.parametrize(
    ("name", "body"),
    [
        (
            "softmax(Z)",
            "A = np.zeros_like(Z)\n    A[:] = np.exp(Z - Z.max(0)) / np.exp(Z - Z.max(0)).sum(0)\n"
            "    return A",
        ),
        (
            "build_vocab(tokens)",
            "words = sorted({token.lower() for token in tokens if token.isalpha()})\n"
            "    return dict(zip(words, range(99)))",
        ),
        (
            "analogy(a, b, c, words, W)",
            "U = dict(zip(words, (W / abs(W).sum(0)).T))\n    t = U[b] - U[a] + U[c]\n"
            "    score = lambda w: t @ U[w] / np.linalg.norm(U[w])\n"
            "    return max(set(words) - {a, b, c}, key=score)",
        ),
    ],
)
def test_a_subtle_error_gets_no_tick_and_its_cause(name, body):
    mark = mark_in_check(name.partition("(")[0], run_cell(f"def {name}:\n    {body}"))
    assert mark.verdict == "known mistake"


@pytest.mark.parametrize(
    "code",
    [
        "lazy from scipy.special import softmax as scipy_softmax\n"
        "def softmax[T](Z: T) -> T:\n    return scipy_softmax(Z, **frozendict(axis=0))",
        "lazy from own_module import softmax",
    ],
)
def test_python_3_15_syntax_is_marked(code, tmp_path, monkeypatch):
    source = "import scipy.special\ndef softmax(Z): return scipy.special.softmax(Z, axis=0)"
    (tmp_path / "own_module.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert mark_in_check("softmax", run_cell(code)).verdict == "right"


def test_a_lazy_import_that_fails_is_an_environment_error():
    mark = mark_in_check("tf_idf", run_cell("lazy from no_such_module import tf_idf"))
    assert "ModuleNotFoundError" in mark.example and mark.value[0]["is_environment_error"]
