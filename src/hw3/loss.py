"""Cross-entropy, its gradient, and the predicted label.

Y is (V, m). Each column is a one-hot label or any distribution over the V words, dense or sparse.
The loss is the mean over the batch. With column `weights` (m,) it is the weighted mean, so a
column of weight 3 counts as three copies of it.
"""

import numpy as np
from numpy.typing import ArrayLike

from hw3.arrays import Array, Matrix, as_dense, require_shape


def cross_entropy(A_out: Array, Y: Matrix, weights: ArrayLike | None = None) -> float:
    """Loss = -(1/m) sum_i sum_j Y[j, i] log A_out[j, i], from probabilities (V, m).

    A term with Y[j, i] = 0 is 0, even if A_out[j, i] is 0 too.
    """
    A_out, Y, weights = _validate_inputs(A_out, Y, weights)
    with np.errstate(divide="ignore"):  # a label of probability 0 has an infinite loss
        log_A_out = np.log(np.where(Y != 0, A_out, 1))
    return float(np.average(-(Y * log_A_out).sum(axis=0), weights=weights))


def softmax_cross_entropy(Z_out: Array, Y: Matrix, weights: ArrayLike | None = None) -> float:
    """The same loss from scores (V, m). It stays finite where a probability rounds to 0.

    log softmax(Z)[j] = Z[j] - log sum_k exp(Z[k])
    """
    Z_out, Y, weights = _validate_inputs(Z_out, Y, weights)
    Z = Z_out - Z_out.max(axis=0)
    log_A_out = np.where(Y != 0, Z - np.log(np.exp(Z).sum(axis=0)), 0)
    return float(np.average(-(Y * log_A_out).sum(axis=0), weights=weights))


def cross_entropy_gradient(A_out: Array, Y: Matrix, weights: ArrayLike | None = None) -> Array:
    """dZ_out = (A_out - Y) / m: through the loss and the softmax in one step.    -> (V, m)

    With weights, a column's share of the total weight takes the place of 1/m.
    """
    A_out, Y, weights = _validate_inputs(A_out, Y, weights)
    m = Y.shape[1]
    if weights is None:
        return (A_out - Y) / m
    return (A_out - Y) * (weights / weights.sum())


def predicted_labels(A_out: Array) -> Array:
    """The row of the largest entry in each column.    (V, m) -> (m,)"""
    return np.asarray(A_out).argmax(axis=0)


def _validate_inputs(
    A_out: Array, Y: Matrix, weights: ArrayLike | None
) -> tuple[Array, Array, Array | None]:
    """The arguments as dense arrays. Raises a ValueError if they do not fit together."""
    A_out, Y = np.asarray(A_out), as_dense(Y)
    require_shape("A_out", A_out, "vocab_size", "batch_size")
    require_shape("Y", Y, *A_out.shape)
    if weights is None:
        return A_out, Y, None
    weights = np.asarray(weights)
    require_shape("weights", weights, Y.shape[1])
    if not (weights.min() >= 0 and weights.sum() > 0):
        raise ValueError("weights must not be negative, and at least one must be positive")
    return A_out, Y, weights
