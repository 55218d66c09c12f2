"""An instructor's own shape or matrix gets the same rules, with no known mistakes defined."""

import numpy as np
import pytest

from hw3.marking.engine import MarkSheet
from hw3.marking.graph import Formula
from hw3.marking.serialise import to_plain
from hw3.marking.spec import Answer, MatrixSpec, ShapeSpec, Verdict
from hw3.practice import format_solution
from hw3_autograder.marking.feedback import build_feedback

TOKENS = [
    "the",
    "cat",
    "saw",
    "the",
    "dog",
    "and",
    "the",
    "dog",
    "saw",
    "a",
    "cat",
    "and",
    "the",
    "cat",
    "ran",
]
VOCAB = ["the", "cat", "saw", "dog", "and"]
COUNT = """\
pairs = [
    (a, b) for i, a in enumerate(tokens) for j, b in enumerate(tokens) if 0 < abs(i - j) <= window
]
np.array([[pairs.count((a, b)) for b in vocab] for a in vocab])"""
GIVENS = {"tokens": TOKENS, "vocab": VOCAB, "window": 2, "depth": 7, "u": np.array([0.3, 1.7, 2.2])}
STEPS = {
    "C": Formula(COUNT, ("tokens", "vocab", "window")),
    "P": Formula("np.exp(u) / np.exp(u).sum()", ("u",)),
    "loss": Formula("-np.log(P[0])", ("P",)),
    "T_shape": Formula("(len(vocab), depth, window)", ("vocab", "depth", "window")),
}
ITEMS = [(ShapeSpec if name == "T_shape" else MatrixSpec)(name, "Q5", STEPS, []) for name in STEPS]


def mark_answers(**answers):
    sheet = MarkSheet(GIVENS, dict.fromkeys(STEPS, 4))
    for item in ITEMS:
        sheet.add_answer(item, Answer(to_plain(answers.get(item.name))))
    return sheet


def count_pairs(offsets=(-2, -1, 1, 2), vocab=VOCAB):
    counts = np.zeros((len(vocab), len(vocab)))
    for index, word in enumerate(TOKENS):
        for other in (TOKENS[index + step] for step in offsets if 0 <= index + step < len(TOKENS)):
            if word in vocab and other in vocab:
                counts[vocab.index(word), vocab.index(other)] += 1
    return counts


C = count_pairs()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (count_pairs((-1, 1)), "`window` is taken as 1"),
        (count_pairs((-3, -2, -1, 1, 2, 3)), "`window` is taken as 3"),
        (count_pairs((1, 2)), "one direction only"),
        (np.triu(C), "one direction only"),
        (count_pairs((-2, -1, 0, 1, 2)), "diagonal"),
        (count_pairs(vocab=sorted(VOCAB)), "another order"),
        (C > 0, "replaced by 1"),
        (2 * C, "constant factor"),
        (C + 1, "one constant is added"),
        ((C / C.sum(axis=1, keepdims=True)).round(2), "divided by its sum"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_honest_wrong_count_matrix_is_explained(answer, words):
    sheet = mark_answers(C=answer)
    assert words in " ".join(sheet.marks["C"].explanation())
    assert (sheet.points["C"], sheet.marks["C"].needs_person) == (2, False)


def test_several_unexplained_entries_go_to_a_person():
    mark = mark_answers(C=C + np.eye(5, k=3)).marks["C"]
    assert mark.needs_person and mark.share > 0.8


def test_a_miscount_is_a_slip_and_non_work_earns_nothing():
    sheet = mark_answers(C=C + np.eye(5, k=4))
    assert sheet.points["C"] > 3.7 and "row 1, column 5" in sheet.marks["C"].reason
    for answer in (np.zeros((5, 5)), np.ones((5, 5)), np.eye(5)):
        assert mark_answers(C=answer).points["C"] == 0


@pytest.mark.parametrize("loss", [2.46, 2.463, 2.41, np.log(1 / 0.09)])
def test_a_result_from_exact_or_rounded_earlier_answers_is_right(loss):
    assert mark_answers(P=[0.09, 0.35, 0.57], loss=loss).marks["loss"].verdict is Verdict.RIGHT


def test_a_number_is_carried_forward_and_a_guessed_one_earns_nothing():
    assert mark_answers(P=[0.2, 0.35, 0.57], loss=1.61).points["loss"] == 4
    sheet = mark_answers(P=[0.09, 0.35, 0.57], loss=7)
    assert (sheet.points["loss"], sheet.marks["loss"].needs_person) == (0, True)


@pytest.mark.parametrize(
    ("shape", "points"), [((5, 7, 2), 4), ("5 x depth x 2", 4), ((5, 2, 7), 0), ((2, 7, 5), 2)]
)
def test_a_shape_may_have_three_sizes(shape, points):
    assert mark_answers(T_shape=shape).points["T_shape"] == points


def test_the_key_and_the_feedback_show_the_working():
    key = format_solution(ITEMS, GIVENS)
    assert COUNT in key and r"\mathrm{exp}\left(u\right)" in key and "(5, 7, 2)" in key
    feedback = build_feedback(mark_answers().marks["C"], Answer(), "", lost=True)
    assert COUNT in feedback.working and "'the', 'cat', 'saw', 'the'" in feedback.working
    assert np.array_equal(np.array(feedback.right_matrix, float), C)
