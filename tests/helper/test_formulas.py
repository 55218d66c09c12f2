"""The small formulas around the passes: loss, pairs, frequency vectors, CBOW, descent, display."""

from math import log

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.feature_extraction.text import CountVectorizer

import hw3
from hw3.cbow import cbow_step
from hw3.descent import train_epoch
from hw3.pairs import one_hot
from hw3_autograder.authoring.assignment import get_nbgrader_metadata
from hw3_autograder.files import MASTER, read_notebook
from in_process import run_cell

FOX = "The quick brown fox jumped over the lazy dog"
#: The source notebook's solutions are the reference of every exercise.
SOLUTIONS = run_cell(
    "\n".join(
        cell["source"]
        for cell in read_notebook(MASTER)["cells"]
        if get_nbgrader_metadata(cell).get("solution") and cell["source"].startswith("def ")
    )
)
build_vocab, skipgram_pairs = SOLUTIONS["build_vocab"], SOLUTIONS["skipgram_pairs"]
count_vectors, tf_idf = SOLUTIONS["count_vectors"], SOLUTIONS["tf_idf"]


def test_softmax_and_loss_on_worked_numbers():
    A_out = hw3.softmax([[0, log(3)], [0, 0]])
    assert_allclose(A_out, [[0.5, 0.75], [0.5, 0.25]])
    assert hw3.cross_entropy(A_out, [[1, 0], [0, 1]]) == pytest.approx((log(2) + log(4)) / 2)
    assert hw3.cross_entropy(A_out, np.eye(2), [3, 1]) == pytest.approx((3 * log(2) + log(4)) / 4)
    assert hw3.cross_entropy([[1.0], [0.0]], [[1], [0]]) == 0
    assert_array_equal(hw3.predicted_labels([[0.1, 0.7, 0.6], [0.9, 0.3, 0.4]]), [1, 0, 0])


@pytest.mark.filterwarnings("error")
def test_huge_whole_number_scores_do_not_overflow():
    Z = np.array([[1000, -1000], [3000, -1000]])
    assert_allclose(hw3.softmax(Z), [[0, 0.5], [1, 0.5]])
    expected = -log_softmax(Z, axis=0)[0].mean()
    assert hw3.softmax_cross_entropy(Z, one_hot([0, 0], 2)) == pytest.approx(expected)


def test_the_fox_sentence():
    pairs = skipgram_pairs(FOX.split(), 2)
    assert len(pairs) == 30
    assert pairs[:3] == [("The", "quick"), ("The", "brown"), ("quick", "The")]
    assert list(build_vocab(FOX.split()).items())[::7] == [("brown", 0), ("the", 7)]


@settings(derandomize=True)
@given(st.integers(0, 12), st.integers(0, 14))
def test_pairs_are_all_the_positions_within_the_window(n, window):
    expected = [(i, j) for i in range(n) for j in range(n) if 0 < abs(i - j) <= window]
    assert skipgram_pairs(range(n), window) == expected


def test_one_hot():
    assert_array_equal(one_hot([2, 0], 3).toarray(), [[0, 1], [0, 0], [1, 0]])
    for indices in [[3], [-1], [0.5]]:
        with pytest.raises(ValueError, match="whole numbers from 0 to 2"):
            one_hot(indices, 3)


def test_count_and_tf_idf_vectors():
    texts = ["the cat saw the cat", "the dog", "the dog saw"]
    counts = count_vectors([text.split() for text in texts], build_vocab(" ".join(texts).split()))
    assert_array_equal(counts, CountVectorizer().fit_transform(texts).toarray().T)
    rare, common = log(3), log(3 / 2)
    expected = [[2 * rare, 0, 0], [0, common, common], [common, 0, common], [0, 0, 0]]
    assert_allclose(tf_idf(counts), expected)


def test_a_cbow_step_follows_the_lectures_equations_entry_by_entry():
    rng, V, N, k, j_star, eta = np.random.default_rng(0), 6, 10, 4, 1, 0.3
    W, W_prime = rng.normal(size=(V, N)), rng.normal(size=(N, V))
    exps = [np.exp(sum(W_prime[i, j] * W[k, i] for i in range(N))) for j in range(V)]
    e = [exps[j] / sum(exps) - (j == j_star) for j in range(V)]
    expected, expected_prime = W.copy(), W_prime.copy()
    for i, j in np.ndindex(N, V):
        expected_prime[i, j] -= eta * e[j] * W[k, i]
        expected[k, i] -= eta * e[j] * W_prime[i, j]

    W_new, W_prime_new = cbow_step(W, W_prime, k, j_star, eta)
    assert_allclose(W_new, expected)
    assert_allclose(W_prime_new, expected_prime)


def test_descent_reports_the_loss_before_each_step():
    """From zero weights only b_out moves: by -(1/2 - 1, 1/2), so the scores differ by 1."""
    network = hw3.Network(np.zeros((1, 2)), [[0.0]], np.zeros((2, 1)), [[0.0], [0.0]], "identity")
    batch = one_hot([1], 2), one_hot([0], 2)
    trained, losses = train_epoch(network, [batch, batch], lr=1)
    assert losses == pytest.approx([log(2), log(1 + 1 / np.e)])
    assert trained.b_out[0, 0] == pytest.approx(0.5 + 1 / (1 + np.e))


def test_the_numerical_gradient_confirms_the_softmax_formula():
    Z, Y = np.random.default_rng(0).normal(size=(4, 3)), np.eye(4)[:, [2, 0, 2]]
    measured = SOLUTIONS["numerical_gradient"](lambda Z: hw3.softmax_cross_entropy(Z, Y), Z, 1e-5)
    assert_allclose(measured, (hw3.softmax(Z) - Y) / 3, atol=1e-8)


def test_negative_sampling_by_hand_and_by_finite_differences():
    solve, measure = SOLUTIONS["negative_sampling"], SOLUTIONS["numerical_gradient"]
    loss, _, _ = solve(np.array([1.0]), np.log([[3], [4]]), 0, [1, 1])
    assert loss == pytest.approx(-np.log(3 / 4) - 2 * np.log(1 / 5))

    rng = np.random.default_rng(0)
    h, W_out, words = rng.normal(size=3), rng.normal(size=(5, 3)), (2, [0, 4, 0])
    _, dh, dW_out = solve(h, W_out, *words)
    assert_allclose(dh, measure(lambda h: solve(h, W_out, *words)[0], h, 1e-5))
    assert_allclose(dW_out, measure(lambda W: solve(h, W, *words)[0], W_out, 1e-5))


def test_every_intermediate_is_typeset_under_its_name():
    network = hw3.Network([[1, 2]], [[0]], [[3], [0.5]], [[0], [0]], "relu", "relu")
    shown = hw3.forward(network, [[1], [1]])._repr_markdown_()
    assert shown.count(r"\begin{bmatrix}") == 5
    assert r"Z_{\mathrm{out}} = \begin{bmatrix} 9 \\ 1.5 \end{bmatrix}" in shown


def test_a_large_matrix_is_typeset_in_outline():
    shown = hw3.show(A_in=one_hot([0] * 100, 5000))._repr_markdown_()
    assert r"1 & 1 & 1 & \cdots & 1" in shown
    assert r"5000 \times 100" in shown
    assert len(shown) < 400
