"""Fast training from pair counts, with the homework's own forward and backward passes.

The homework's loss is a mean over pairs, so all the pairs with one input word can share a column:
its label is the distribution of their targets, and its weight is their number. The gradient is the
same, but an epoch has V columns however long the text is. A column's cost is proportional to the
output layer, so past OUTPUTS words only the most frequent ones are predicted.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from threadpoolctl import threadpool_limits

from hw3.arrays import Array, Matrix
from hw3.passes import Backward, Network, backward, forward
from hw3.training.counts import Counts
from hw3.training.run import Run, Step, record_run, validate_settings

#: The homework's vocabulary size, and the default width of the output layer.
OUTPUTS = 5000
BATCH_SIZE = 256
#: A small vocabulary gets smaller batches, so that an epoch has this many steps.
MIN_STEPS = 16
#: Each pair's count is raised to this power, so that frequent collocations do not dominate.
DAMPING = 0.65
#: Passes over this many of the most frequent words come first, to initialize W_out cheaply.
WARM_UP_SIZES = [1000] * 3
#: Words past this rank are inputs only in the second half of the epochs.
FREQUENT_WORD_COUNT = 10_000
#: The decay rate of the optimizer's moving averages.
DECAY = 0.9
#: The number of steps between updates of the preconditioner.
PRECONDITIONER_INTERVAL = 5
EPSILON = 1e-30


def train(
    counts: Counts,
    dim: int = 128,
    *,
    model: str = "skipgram",
    epochs: int | None = None,
    lr: float = 0.1,
    outputs: int = OUTPUTS,
    seed: int = 0,
    progress: bool = True,
    watch: Callable[[Run], object] | None = None,
    snapshot_count: int = 0,
) -> Run:
    """Train a network with `dim` hidden units.

    "skipgram" predicts a context word from the centre word. "cbow" is the lecture's model: it
    predicts the centre word from one context word, and has no biases.

    `lr` is the size of each weight's first step at 128 dimensions, and decays to 0. `watch` is
    called with the run after every epoch. The run has `snapshot_count` evenly spaced snapshots,
    from the initial weights to the final ones.
    """
    V = len(counts.words)
    if V < 2 or outputs < 2:
        raise ValueError("training needs at least 2 words that occur together, and 2 outputs")
    if epochs is None:  # a small vocabulary is cheap, and a long text has more to learn from
        epochs = max(3, min(16_000 // V, 20), min(counts.tokens // 1_300_000, 10))
    validate_settings(model, dim, epochs, lr)
    table = counts.pairs.tocsr()[:, :outputs].T  # [target, input]; the pairs are symmetric
    table.data = table.data.astype(np.float32, copy=False) ** DAMPING
    totals = table.sum(axis=0)
    inputs = np.flatnonzero(totals)  # a rare word may never occur near a predicted one
    if len(inputs) < 2:
        raise ValueError(f"fewer than 2 words occur near the {outputs:,} outputs: give more")
    rng = np.random.default_rng(seed)
    sizes = [size for size in WARM_UP_SIZES if 2 * size < V]
    sizes += [FREQUENT_WORD_COUNT if epoch < epochs // 2 else V for epoch in range(epochs)]
    schedule = np.concatenate([rng.permutation(inputs[:size]) for size in sizes])
    step_count = min(max(len(schedule) // (epochs * BATCH_SIZE), MIN_STEPS), len(inputs) // 2)
    network = _initialize_network(table, dim, rng, has_biases=model == "skipgram")

    def descend_batches() -> Iterator[Step]:
        # A row of W_out is updated at every step, and a column of W_1 once an epoch.
        optimizer = Optimizer(network, output_lr_ratio=0.6 * min(20 / step_count, 1) ** 0.5)
        parts = np.array_split(schedule, epochs)
        for step, batch in enumerate(chain(*(np.array_split(part, step_count) for part in parts))):
            halves = np.array_split(batch, 2)
            shares = [float(totals[half].sum() / totals[batch].sum()) for half in halves]
            results = pool.map(partial(compute_gradients, network, table), halves)
            losses, gradients = zip(*results, strict=True)
            remaining = 1 - step / (epochs * step_count)
            optimizer.step(batch, gradients, shares, lr * (remaining * 128 / dim) ** 0.5)
            yield network, np.dot(shares, losses), totals[batch].sum()

    # Two threads with half a batch each are faster than one with a multithreaded BLAS.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(2) as pool:
        steps, shape = descend_batches(), (epochs, step_count)
        return record_run(counts.words, network, steps, shape, lr, progress, watch, snapshot_count)


def compute_gradients(network: Network, table: Matrix, inputs: Array) -> tuple[float, Backward]:
    """Return the loss and the gradients over all pairs of `inputs`. dW_1 is (hd_1, len(inputs))."""
    counts = table[:, inputs].toarray(order="C")  # the memory order of A_out
    weights = counts.sum(axis=0)
    Y = np.divide(counts, weights, out=counts)
    subnetwork = replace(network, W_1=network.W_1[:, inputs])
    with np.errstate(all="ignore"):  # an overflow is reported through the loss
        values = forward(subnetwork, np.eye(len(inputs), dtype=np.float32))
        gradients = backward(subnetwork, values, Y, weights=weights)
        # log A_out is Z_out plus one number for each column, so one row of logarithms is enough.
        shift = np.log(values.A_out[0]) - values.Z_out[0]
        losses = -np.einsum("ji,ji->i", Y, values.Z_out) - shift
    return float(np.average(losses, weights=weights)), gradients


def _initialize_network(
    table: Matrix, dim: int, rng: np.random.Generator, has_biases: bool
) -> Network:
    """Return small random weights. With `has_biases`, b_out is each target's log frequency."""
    n_out, V = table.shape
    W_1, W_out = (0.01 * rng.standard_normal((n, dim), np.float32) for n in (V, n_out))
    b_1, b_out = np.zeros((dim, 1), np.float32), np.zeros((n_out, 1), np.float32)
    if has_biases:
        frequencies = table.sum(axis=1) + 1e-3
        b_out[:, 0] = np.log(frequencies / frequencies.sum())
    return Network(W_1.T, b_1, W_out, b_out, f_1="identity")


class Optimizer:
    """Updates W_1 and W_out in place, with a step size for each word and direction.

    Gradients differ thousandfold between words, so each is divided by its root mean square, as in
    RMSProp. They also lie mostly along a few directions, so W_1's are partly whitened.
    """

    def __init__(self, network: Network, output_lr_ratio: float) -> None:
        self.network, self.output_lr_ratio = network, output_lr_ratio
        self.mean_squares = np.zeros_like(network.b_out)
        self.preconditioner = np.eye(len(network.W_1), dtype=network.W_1.dtype)
        self.covariance = np.zeros_like(self.preconditioner)
        self.step_count = 0

    def step(
        self, inputs: Array, parts: Sequence[Backward], shares: Sequence[float], lr: float
    ) -> None:
        """Take one step for `inputs`, from each part's gradients and share of the loss."""
        self.step_count += 1
        rows = _normalize_rows(np.vstack([part.dW_1.T for part in parts]))
        self.covariance = DECAY * self.covariance + rows.T @ rows
        if self.step_count % PRECONDITIONER_INTERVAL == 0:
            values, vectors = np.linalg.eigh(self.covariance)
            scales = (values + values.mean() / 100 + EPSILON) ** -0.25
            self.preconditioner = vectors * scales @ vectors.T
        self.network.W_1[:, inputs] -= lr * _normalize_rows(rows @ self.preconditioner).T

        dW_out = shares[0] * parts[0].dW_out + shares[1] * parts[1].dW_out
        self.mean_squares += (1 - DECAY) * (_compute_mean_square(dW_out) - self.mean_squares)
        unbiased = self.mean_squares / (1 - DECAY**self.step_count)
        dW_out *= self.output_lr_ratio * lr / np.sqrt(unbiased + EPSILON)
        self.network.W_out[:] -= dW_out


def _normalize_rows(rows: Array) -> Array:
    return rows / np.sqrt(_compute_mean_square(rows) + EPSILON)


def _compute_mean_square(rows: Array) -> Array:
    return np.vecdot(rows, rows)[:, None] / rows.shape[1]
