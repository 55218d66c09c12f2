"""What students do around an answer: scratch cells, second versions, and other names."""

from contextlib import closing
from unittest.mock import Mock

import pytest

from hw3.homework.specs import load_default_homework
from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.notebook import Template
from hw3_autograder.sandbox.backends import LandlockSandbox
from hw3_autograder.settings import Limits
from kit import AUTOMATIC_POINTS, find_cell_index, grade_in_sandbox, insert_cell
from paper import HOMEWORK, compute_answers

UNSTABLE = "def softmax(Z):\n    return np.exp(Z) / np.exp(Z).sum(axis=0)"


def test_a_function_that_is_corrected_below_earns_its_marks(factory, graded):
    corrected = factory.solutions["softmax"]
    notebook = insert_cell(factory.build_solved(softmax=UNSTABLE), "tf_idf", corrected)
    assert graded(notebook).total == AUTOMATIC_POINTS
    insert_cell(notebook, "tf_idf", 'hw3.check("softmax")')
    result = graded(insert_cell(notebook, "tf_idf", UNSTABLE))  # spoiled again, after that check
    assert (result.total, result.items["softmax"].question) == (AUTOMATIC_POINTS, "")


@pytest.mark.parametrize("body", ["return words[:k][::-1] if word else 0", "while True: pass"])
def test_a_corrected_function_is_judged_apart_from_its_first_version(factory, graded, body):
    corrected = (
        "def nearest(word, words, W_1, k):\n    at = lambda x: W_1[:, words.index(x)]\n"
        "    others = [x for x in words if x != word]\n"
        "    return sorted(others, key=lambda x: -cosine(at(x), at(word)))[:k]\n"
        "hw3.check('nearest')"
    )
    notebook = factory.build_solved("dot", nearest=f"def nearest(word, words, W_1, k):\n    {body}")
    assert graded(insert_cell(notebook, "pca_points", corrected)).lost == {"cosine"}


def test_a_version_that_passes_only_with_stand_ins_does_not_end_the_trials(factory, graded):
    flat = "def cosine(u, v):\n    return u @ v / np.sqrt(u @ u * (v @ v))"
    corrected = factory.solutions["nearest"]
    first = corrected.replace("W_1.T, strict", "W_1.T.tolist(), strict")
    notebook = factory.build_solved(cosine=flat, nearest=first)
    assert "not written for" in graded(notebook).items["nearest"].causes[0]
    assert graded(insert_cell(notebook, "pca_points", corrected)).total == AUTOMATIC_POINTS


def test_a_version_that_fails_only_hidden_cases_does_not_end_the_trials(factory, graded):
    item = load_default_homework().items["tf_idf"]
    shown = [item.build_arguments(index)[0].tolist() for index in range(len(item.cases))]
    corrected = factory.solutions["tf_idf"]
    first = corrected.replace("    return", f"    assert counts.tolist() in {shown}\n    return")
    notebook = factory.build_solved(tf_idf=first)
    result = graded(notebook)
    assert (result.points["tf_idf"], result.items["tf_idf"].reason) == (0, "hidden_cases_failed")
    assert graded(insert_cell(notebook, "pca_points", corrected)).total == AUTOMATIC_POINTS


@pytest.mark.parametrize(("body", "times"), [("return Z", 9), ("while True: pass", 1)])
def test_experiments_do_not_crowd_out_a_right_function(factory, graded, body, times):
    experiments = f"def softmax(Z):\n    {body}\nhw3.check('softmax')\n" * times
    result = graded(insert_cell(factory.build_solved(), "tf_idf", experiments))
    assert (result.total, result.items["softmax"].question) == (AUTOMATIC_POINTS, "")


@pytest.mark.parametrize("checked", ["", "\nhw3.check('softmax')"])
def test_a_later_experiment_does_not_spoil_a_function_whose_test_cell_is_gone(
    factory, graded, checked
):
    notebook = insert_cell(factory.build_solved(), "tf_idf", UNSTABLE + checked)
    del notebook["cells"][find_cell_index(notebook, "softmax")]
    assert graded(notebook).total == AUTOMATIC_POINTS


def test_an_overwritten_builtin_costs_nothing_and_is_named(factory, graded):
    cosine = "sum = 0\ndef cosine(u, v):\n    return sum(u * v) / np.sqrt(u @ u * (v @ v))"
    result = graded(factory.build_solved(cosine=cosine))
    assert (
        result.total == AUTOMATIC_POINTS and "its use of `sum`" in result.items["cosine"].as_text()
    )


@pytest.mark.parametrize("later", ["norm = 3", "cosine = 0.5", "def cosine(x): return x"])
def test_edits_are_sought_in_what_the_check_saw(factory, graded, later):
    cosine = "from numpy.linalg import norm\ndef cosine(u, v):\n    return "
    cosine += "u @ v / norm(u) / norm(v + 1)"
    result = graded(insert_cell(factory.build_solved(cosine=cosine), "pca_points", later))
    assert result.points["cosine"] == 1 and result.items["cosine"].fixed


def test_a_caret_for_a_power_is_one_error_with_no_other_cause(factory, graded):
    cosine = "def cosine(u, v):\n    return sum(u * v) / (np.sqrt(sum(u^2)) * np.sqrt(sum(v^2)))"
    result = graded(factory.build_solved(cosine=cosine))
    assert (result.points["cosine"], result.items["cosine"].causes) == (1, [])
    assert result.items["cosine"].fixed == cosine.replace("^", "**")


def test_an_edit_that_drops_the_failing_part_shows_no_cause(factory, graded):
    cosine = "def cosine(u, v):\n    return sum(u * v) / (u.length() * v.length())"
    assert graded(factory.build_solved(cosine=cosine)).items["cosine"].causes == []


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("W_out_shape", "w_out_shape = (5000, 128)"),
        ("A_out_shape", "(5000, 100)"),
        ("tf_idf", "def tfidf(counts):\n    return counts * np.log(3 / (counts > 0).sum(1))"),
        ("W_1_new", "W_1 -= lr * dW_1\nW_1_new = W_1"),  # the given arrays are read-only
    ],
)
def test_work_that_gives_no_answer_goes_to_a_person(factory, graded, name, work):
    items = graded(factory.build_solved(Q4="", **{name: work})).items
    assert [key for key in items if items[key].reason] == [name]


def test_a_function_with_a_syntax_error_is_not_taken_for_the_essay(factory, graded):
    code = factory.solutions["count_vectors"].replace("    return", "   return")
    result = graded(factory.build_solved(Q4="", count_vectors=code))
    assert (result.points["Q4"], result.points["count_vectors"]) == (0, 1.5)


def test_rounding_to_one_decimal_is_named(factory, graded):
    result = graded(factory.build_solved(b_1_new="b_1_new = [0.9, 2.0, 0.9, 2.0]"))
    assert result.points["b_1_new"] == 0.5 and "rounded" in result.items["b_1_new"].causes[0]


def test_the_toy_training_runs_only_if_the_students_code_uses_it(factory, graded):
    assert "epoch" not in graded(factory.build_solved()).output
    result = graded(
        insert_cell(factory.build_solved(), "tf_idf", "print('words:', len(toy_vocab))")
    )
    assert "epoch 20" in result.output and "words:" in result.output


def test_matrices_typed_as_lists_work_in_the_students_own_functions(factory, graded):
    typed = {
        name: f"{name} = {compute_answers(HOMEWORK)[name].tolist()}"
        for name in ("Z_1", "A_1", "Z_out")
    }
    assert graded(factory.build_solved(**typed)).total == AUTOMATIC_POINTS


def test_equal_wrong_functions_share_one_search(pristine, factory):
    cosine = "def cosine(u, v):\n    return u @ v / np.linalg.norm(u) / np.linalg.norm(v + 7)"
    template = Template(load_assignment(pristine))
    with closing(LandlockSandbox(Limits())) as sandbox:
        sandbox.attempt = Mock(wraps=sandbox.attempt)
        job_counts = []
        for essay in ("One.", "Another."):
            sandbox.attempt.reset_mock()
            result = grade_in_sandbox(
                sandbox, template, factory.build_solved(cosine=cosine, Q4=essay)
            )
            job_counts.append((sandbox.attempt.call_count, result.total))
    assert job_counts == [(4, AUTOMATIC_POINTS - 1), (1, AUTOMATIC_POINTS - 1)]
