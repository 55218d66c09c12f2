"""What both trainers share: their limits, the loop that records their steps, and its result."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
from tqdm.auto import tqdm

from hw3.arrays import Array
from hw3.embeddings import Embeddings
from hw3.passes import Network

MODELS = ("skipgram", "cbow")
MAX_DIM = 1000
#: In `combine_layers`, the weight of W_out, and the power of the singular values in each factor.
OUTPUT_WEIGHT, SINGULAR_VALUE_POWER = 0.3, 0.4

#: The network after an update, the batch's loss before it, and the batch's weight in its epoch.
Step = tuple[Network, float, float]


class DivergenceError(ValueError):
    """The loss grew instead of falling."""


@dataclass(frozen=True, eq=False)
class Run:
    """A network after some epochs, with its loss history."""

    words: list[str]
    network: Network
    losses: Array  # (epochs, steps): each batch's loss before its step
    epoch_losses: Array  # (epochs,): their mean over the training samples
    snapshots: dict[int, Array] = field(default_factory=dict)  # steps done: `embeddings.vectors`

    def __repr__(self) -> str:
        hd_1, V = self.network.W_1.shape
        return (
            f"Run({V:,} words, {hd_1} dimensions, {len(self.losses)} epochs, "
            f"loss {self.losses[0, 0]:.2f} to {self.epoch_losses[-1]:.2f})"
        )

    @property
    def input_embeddings(self) -> Embeddings:
        """The homework's embeddings: the columns of W_1."""
        return Embeddings(self.words, self.network.W_1.T)

    @property
    def embeddings(self) -> Embeddings:
        """The combination of W_1 and W_out, which scores better than either."""
        return Embeddings(self.words, combine_layers(self.network))


def combine_layers(network: Network) -> Array:
    """Return each word's column of W_1 plus a fraction of its row of W_out.    -> (V, hd_1)

    Many pairs of layers have the same product W_out W_1, so both are first centred and replaced by
    the factors of its SVD. A word that is not an output gets its row by least squares.
    """
    n = len(network.W_out)
    inputs = network.W_1.T - network.W_1.T[:n].mean(axis=0)
    outputs = network.W_out - network.W_out.mean(axis=0)
    input_root, output_root = (
        _compute_covariance_root(inputs[:n]),
        _compute_covariance_root(outputs),
    )
    left, singular_values, right = np.linalg.svd(input_root @ output_root.T)
    scales = (singular_values + 1e-4 * singular_values[0] + 1e-30) ** (SINGULAR_VALUE_POWER - 1)
    inputs = inputs @ (output_root.T @ right.T * scales)
    outputs = outputs @ (input_root.T @ left * scales)
    if n < len(inputs):
        outputs = np.vstack([outputs, inputs[n:] @ np.linalg.lstsq(inputs[:n], outputs)[0]])
    return inputs + OUTPUT_WEIGHT * outputs


def _compute_covariance_root(rows: Array) -> Array:
    """Return a square R with R^T R equal to the covariance of the centred `rows`."""
    values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
    return (vectors * np.sqrt(values.clip(0))).T


def validate_settings(model: str, dim: int, epochs: int, lr: float) -> None:
    """Raise ValueError for a setting outside its range."""
    if model not in MODELS:
        raise ValueError(f"unknown model {model!r}, expected one of {list(MODELS)}")
    if not 1 <= dim <= MAX_DIM:
        raise ValueError(f"the dimension must be from 1 to {MAX_DIM:,}, not {dim:,}")
    if epochs < 1:
        raise ValueError(f"training needs at least 1 epoch, not {epochs}")
    if not 0 < lr < math.inf:
        raise ValueError(f"the learning rate must be a number above 0, not {lr}")


def record_run(
    words: list[str],
    network: Network,
    steps: Iterator[Step],
    shape: tuple[int, int],
    lr: float,
    progress: bool,
    watch: Callable[[Run], object] | None,
    snapshot_count: int,
) -> Run:
    """Consume `steps`, which train `network`. `shape` is (epochs, steps per epoch)."""
    losses, weights = np.zeros((2, *shape))
    snapshot_steps = set(np.linspace(losses.size, 0, snapshot_count).round().tolist())
    snapshots = {0: combine_layers(network)} if 0 in snapshot_steps else {}
    baseline = math.log(len(words))  # the loss of a uniform prediction
    with (
        tqdm(total=losses.size, desc="training", unit="step", disable=not progress) as bar,
        np.errstate(all="ignore"),  # an overflow is reported through the loss
    ):
        for epoch in range(shape[0]):
            for step in range(shape[1]):
                network, losses[epoch, step], weights[epoch, step] = next(steps)
                if not (loss := losses[epoch, step]) < 2 * baseline + 1:
                    raise DivergenceError(
                        f"training diverged in epoch {epoch + 1}: the loss is {loss:.3g}, and "
                        f"guessing gives {baseline:.3g}. Try a learning rate well below {lr:g}."
                    )
                if (step_count := epoch * shape[1] + step + 1) in snapshot_steps:
                    snapshots[step_count] = combine_layers(network)
                bar.update()
            means = np.average(losses[: epoch + 1], axis=1, weights=weights[: epoch + 1])
            bar.set_postfix(loss=f"{means[-1]:.3f}", refresh=False)
            if watch:
                watch(Run(words, deepcopy(network), losses[: epoch + 1], means, dict(snapshots)))
    return Run(words, network, losses, means, snapshots)
