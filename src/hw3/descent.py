"""The homework's plain mini-batch gradient descent. Handouts leave this solution out."""

from collections.abc import Iterable

from hw3.arrays import Matrix
from hw3.loss import cross_entropy
from hw3.passes import Network, backward, forward, update


def train_epoch(
    network: Network, batches: Iterable[tuple[Matrix, Matrix]], lr: float
) -> tuple[Network, list[float]]:
    """One step for each batch (A_in, Y). Returns the network and each batch's loss before it."""
    losses = []
    for A_in, Y in batches:
        values = forward(network, A_in)
        losses.append(cross_entropy(values.A_out, Y))
        network = update(network, backward(network, values, Y), lr)
    return network, losses
