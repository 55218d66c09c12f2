"""The homework's network: forward pass, backward pass and update.

    Z_1   = W_1 A_in + b_1          A_1   = f_1(Z_1)
    Z_out = W_out A_1 + b_out       A_out = f_out(Z_out)

A batch of m samples is m columns. Each pass returns every intermediate by name.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hw3.arrays import Array, Matrix, as_matrix, require_shape
from hw3.layers import ACTIVATIONS, affine, bias_gradient, descend, input_gradient, weight_gradient
from hw3.loss import cross_entropy_gradient
from hw3.typeset import Typeset


@dataclass(frozen=True, eq=False)
class Network(Typeset):
    """The weights, and each layer's activation: "relu", "identity" or "softmax"."""

    W_1: Array  # (hd_1, n_in)
    b_1: Array  # (hd_1, 1)
    W_out: Array  # (n_out, hd_1)
    b_out: Array  # (n_out, 1)
    f_1: str = "relu"
    f_out: str = "softmax"

    def __post_init__(self) -> None:
        for name in ("W_1", "b_1", "W_out", "b_out"):
            object.__setattr__(self, name, np.asarray(getattr(self, name)))
        require_shape("W_1", self.W_1, "hd_1", "n_in")
        require_shape("b_1", self.b_1, len(self.W_1), 1)
        require_shape("W_out", self.W_out, "n_out", len(self.W_1))
        require_shape("b_out", self.b_out, len(self.W_out), 1)
        for f in (self.f_1, self.f_out):
            if f not in ACTIVATIONS:
                raise ValueError(f"unknown activation {f!r}, expected one of {list(ACTIVATIONS)}")


@dataclass(frozen=True, eq=False)
class Forward(Typeset):
    """Every value of one forward pass."""

    A_in: Matrix  # (n_in, m)
    Z_1: Array  # (hd_1, m)
    A_1: Array  # (hd_1, m)
    Z_out: Array  # (n_out, m)
    A_out: Array  # (n_out, m)


@dataclass(frozen=True, eq=False)
class Backward(Typeset):
    """Every gradient of one backward pass. dX is dLoss/dX and has the shape of X."""

    dZ_out: Array
    dW_out: Array
    db_out: Array
    dA_1: Array
    dZ_1: Array
    dW_1: Array
    db_1: Array


def random_network(
    vocab_size: int, hd_1: int, seed: int = 0, dtype: DTypeLike = np.float64
) -> Network:
    """An untrained word2vec network: small random weights, zero biases, identity then softmax."""
    rng = np.random.default_rng(seed)
    W_1, W_out = (rng.uniform(-1, 1, (2, vocab_size, hd_1)) / np.sqrt(hd_1)).astype(dtype)
    b_1, b_out = np.zeros((hd_1, 1), dtype), np.zeros((vocab_size, 1), dtype)
    return Network(W_1.T, b_1, W_out, b_out, f_1="identity")


def forward(network: Network, A_in: Matrix) -> Forward:
    """Carry a batch A_in (n_in, m) through the network.

    With a sparse A_in, as from `one_hot`, W_1 A_in only picks columns of W_1.
    """
    A_in = as_matrix(A_in)
    require_shape("A_in", A_in, network.W_1.shape[1], "batch_size")

    Z_1 = affine(network.W_1, A_in, network.b_1)
    A_1 = ACTIVATIONS[network.f_1].apply(Z_1)
    Z_out = affine(network.W_out, A_1, network.b_out)
    A_out = ACTIVATIONS[network.f_out].apply(Z_out)
    return Forward(A_in, Z_1, A_1, Z_out, A_out)


def backward(
    network: Network,
    values: Forward,
    Y: Matrix | None = None,
    *,
    dA_out: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Backward:
    """Carry the loss's gradient back through the `values` of a forward pass.

    Start from labels Y (n_out, m), for the mean cross-entropy with optional column `weights`,
    or from a given dA_out (n_out, m).

        dZ_out = (A_out - Y) / m    or    dA_out * f_out'(Z_out)
        dW_out = dZ_out A_1^T       db_out = row sums of dZ_out
        dA_1   = W_out^T dZ_out     dZ_1   = dA_1 * f_1'(Z_1)
        dW_1   = dZ_1 A_in^T        db_1   = row sums of dZ_1
    """
    dZ_out = _compute_output_gradient(network, values, Y, dA_out, weights)
    dW_out, db_out = weight_gradient(dZ_out, values.A_1), bias_gradient(dZ_out)
    dA_1 = input_gradient(network.W_out, dZ_out)
    dZ_1 = ACTIVATIONS[network.f_1].gradient(dA_1, values.Z_1)
    dW_1, db_1 = weight_gradient(dZ_1, values.A_in), bias_gradient(dZ_1)
    return Backward(dZ_out, dW_out, db_out, dA_1, dZ_1, dW_1, db_1)


def update(network: Network, gradients: Backward, lr: float) -> Network:
    """One step of gradient descent, W - lr dW for each weight and bias, as a new network."""
    stepped = {}
    for name in ("W_1", "b_1", "W_out", "b_out"):
        W, dW = getattr(network, name), getattr(gradients, "d" + name)
        require_shape("d" + name, dW, *W.shape)
        stepped[name] = descend(W, dW, lr)
    return Network(**stepped, f_1=network.f_1, f_out=network.f_out)


def _compute_output_gradient(
    network: Network,
    values: Forward,
    Y: Matrix | None,
    dA_out: ArrayLike | None,
    weights: ArrayLike | None,
) -> Array:
    """dZ_out, from whichever of Y and dA_out was given."""
    if (Y is None) == (dA_out is None):
        raise ValueError("give either the labels Y or dA_out")
    if Y is not None:
        if network.f_out != "softmax":
            raise ValueError(f"labels need f_out='softmax', not {network.f_out!r}: give dA_out")
        return cross_entropy_gradient(values.A_out, Y, weights)
    if weights is not None:
        raise ValueError("weights go with labels Y; a given dA_out already includes them")
    dA = np.asarray(dA_out)
    require_shape("dA_out", dA, *values.A_out.shape)
    return ACTIVATIONS[network.f_out].gradient(dA, values.Z_out)
