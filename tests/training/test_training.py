"""Both trainers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hw3 import backward, cross_entropy, forward, one_hot, random_network
from hw3.embeddings import score_analogies
from hw3.files import DATA
from hw3.training import DivergenceError, count_pairs, load_counts, plain, train, train_plain
from hw3.training.grouped import Optimizer, compute_gradients

TOY = (DATA / "toy.txt").read_text()
CATEGORIES = ["king queen prince princess", "cat dog fox wolf", "bread cake pie soup"]


def train_toy_grouped(dim=10, **options):
    return train(count_pairs(TOY, window=2), dim, progress=False, **options)


def train_toy_plain(dim=10, **options):
    return train_plain(TOY, dim, progress=False, **options)


TRAINERS = pytest.mark.parametrize("trainer", [train_toy_grouped, train_toy_plain])


def test_grouped_columns_give_the_loss_and_gradients_of_one_column_a_pair():
    counts = count_pairs(TOY, window=3)
    V, inputs, network = len(counts.words), np.array([7, 0, 12]), random_network(25, 4)
    pairs = [(a, b) for a in inputs for b in range(V) for _ in range(int(counts.pairs[a, b]))]
    A_in, Y = (one_hot(side, V) for side in zip(*pairs, strict=True))
    values = forward(network, A_in)
    expected = backward(network, values, Y)

    loss, gradients = compute_gradients(network, counts.pairs.T, inputs)
    assert loss == pytest.approx(cross_entropy(values.A_out, Y))
    assert_allclose(gradients.dW_1, expected.dW_1[:, inputs], atol=1e-7)
    for name in ["db_1", "dW_out", "db_out"]:
        assert_allclose(getattr(gradients, name), getattr(expected, name), atol=1e-7)


def test_a_first_step_from_two_parts_is_the_whole_gradient_over_its_root_mean_square():
    table, network = count_pairs(TOY).pairs.T, random_network(25, 4)
    W_1, W_out, inputs = network.W_1.copy(), network.W_out.copy(), np.array([0, 9, 20])
    _, whole = compute_gradients(network, table, inputs)
    parts = [compute_gradients(network, table, part)[1] for part in (inputs[:1], inputs[1:])]
    first = table[:, [0]].sum() / table[:, inputs].sum()
    Optimizer(network, 0.6).step(inputs, parts, [first, 1 - first], lr=0.1)

    W_1[:, inputs] -= 0.1 * whole.dW_1 / np.sqrt((whole.dW_1**2).mean(axis=0))
    W_out -= 0.06 * whole.dW_out / np.sqrt((whole.dW_out**2).mean(axis=1, keepdims=True))
    assert_allclose(network.W_1, W_1, atol=1e-6)
    assert_allclose(network.W_out, W_out, atol=1e-6)


def test_fast_training_reaches_the_least_possible_loss():
    """No model beats the entropy of the contexts given the centre word, in damped counts."""
    pairs = count_pairs(TOY, window=2).pairs.toarray() ** 0.65
    p = pairs / pairs.sum(axis=1, keepdims=True)
    entropy = -(pairs[p > 0] * np.log(p[p > 0])).sum() / pairs.sum()
    assert entropy < train_toy_grouped(25, epochs=60, lr=0.03).epoch_losses[-1] < entropy + 0.03


@TRAINERS
@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_words_cluster_by_category(trainer, model):
    vectors = trainer(model=model).input_embeddings
    category = {word: k for k, words in enumerate(CATEGORIES) for word in words.split()}
    within, between = [], []
    for a in category:
        for b in category:
            (within if category[a] == category[b] else between).append(vectors.similarity(a, b))
    assert min(within) > max(between)


@TRAINERS
def test_a_seed_fixes_the_result(trainer):
    first, again, other = (trainer(epochs=2, seed=seed).network.W_1 for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@TRAINERS
def test_watch_receives_a_copy_after_each_epoch(trainer):
    runs = []
    run = trainer(epochs=3, watch=runs.append)
    assert [len(earlier.epoch_losses) for earlier in runs] == [1, 2, 3]
    assert not np.allclose(runs[0].network.W_1, run.network.W_1)


@TRAINERS
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lr", [100, 1e30])
def test_divergence_is_an_error_that_names_the_learning_rate(trainer, lr):
    with pytest.raises(DivergenceError, match="learning rate well below"):
        trainer(lr=lr)


@TRAINERS
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 1001}, "from 1 to 1,000"),
        ({"epochs": 0}, "at least 1 epoch"),
        ({"lr": float("nan")}, "above 0"),
        ({"model": "glove"}, "unknown model"),
    ],
)
def test_invalid_settings_raise(trainer, options, message):
    with pytest.raises(ValueError, match=message):
        trainer(**options)


@pytest.mark.parametrize("text", ["a b", "a b c", "a a\nb b", "a b c d e"])
def test_the_smallest_texts_train(text):
    for run in train(count_pairs(text), progress=False), train_plain(text, progress=False):
        assert run.epoch_losses[-1] < np.log(len(run.words))


def test_the_lectures_model_has_no_biases():
    assert not train_toy_grouped(model="cbow", epochs=1).network.b_out.any()
    assert train_toy_grouped(model="skipgram", epochs=1).network.b_out.all()


def test_a_cbow_input_is_the_mean_of_its_context():
    A_in, Y = plain.build_samples([[0, 1, 2, 1], [2, 0]], V=3, window=2, model="cbow")
    columns = [[0, 3, 3], [2, 2, 2], [2, 4, 0], [0, 3, 3], [6, 0, 0], [0, 0, 6]]
    assert_allclose(A_in.toarray().T, np.array(columns) / 6)
    assert Y.toarray().argmax(axis=0).tolist() == [0, 1, 2, 1, 2, 0]


def test_plain_descent_refuses_a_long_text():
    with pytest.raises(ValueError, match="at most 20,000 tokens"):
        train_plain("a b " * 10_001)


def test_rare_words_are_inputs_but_not_outputs():
    run = train_toy_grouped(outputs=12)
    assert (run.network.W_1.shape, run.network.W_out.shape) == ((10, 25), (12, 10))
    for words in map(str.split, CATEGORIES):
        assert run.embeddings.neighbours(words[-1], 1)[0][0] in words


def test_word_without_targets_keeps_vectors_finite():
    run = train(count_pairs("a b a b a b\nc d"), outputs=2, progress=False)
    assert np.isfinite(run.embeddings.vectors).all()


def test_the_shipped_counts_find_the_queen_with_the_defaults():
    run = train(load_counts(), seed=1, progress=False)  # the class notebook's test has seed 0
    assert (run.network.W_1.shape, run.network.W_out.shape) == ((128, 5000), (5000, 128))
    assert run.embeddings.analogy("man", "king", "woman")[0][0] == "queen"
    assert score_analogies(run.embeddings).accuracy > 0.6


def test_skipgram_samples_are_the_pairs_within_each_line():
    A_in, Y = plain.build_samples([[0, 1, 2], [3, 0]], V=4, window=1, model="skipgram")
    pairs = np.transpose([A_in.argmax(axis=0), Y.argmax(axis=0)]).tolist()
    assert pairs == [[0, 1], [1, 0], [1, 2], [2, 1], [3, 0], [0, 3]]


@TRAINERS
def test_snapshots_are_evenly_spaced_and_do_not_affect_training(trainer):
    runs = []
    run = trainer(epochs=4, snapshot_count=5, watch=runs.append)
    assert list(run.snapshots) == [epoch * run.losses.shape[1] for epoch in range(5)]
    initial, *later = run.snapshots.values()
    for snapshot, earlier in zip(later, runs, strict=True):
        assert_allclose(snapshot, earlier.embeddings.vectors, atol=1e-5)
    assert np.linalg.norm(initial) < np.linalg.norm(later[-1])
    without = trainer(epochs=4)
    assert without.snapshots == {}
    assert_array_equal(without.network.W_1, run.network.W_1)
    assert list(trainer(epochs=1, snapshot_count=999).snapshots) == [
        *range(run.losses.shape[1] + 1)
    ]
