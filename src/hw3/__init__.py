"""The helper for the word2vec homework.

Start reading at `passes` (forward, backward, update), which is built from the formulas in `layers`
and `loss`. Samples are columns, and biases have shape (n, 1).

The subpackages are the machinery around those formulas. You do not need to read them.
"""

from importlib import import_module
from typing import Any

from hw3.files import toy_sentences
from hw3.layers import relu, softmax
from hw3.loss import cross_entropy, predicted_labels, softmax_cross_entropy
from hw3.pairs import one_hot
from hw3.passes import Network, backward, forward, random_network, update
from hw3.typeset import show

#: These names belong to the homework's checks, which are loaded when they are first used.
_LAZY_NAMES = ("Problem", "check", "hint", "solved", "summary")

__all__ = [
    "Network",
    "Problem",
    "backward",
    "check",
    "cross_entropy",
    "forward",
    "hint",
    "one_hot",
    "predicted_labels",
    "random_network",
    "relu",
    "show",
    "softmax",
    "softmax_cross_entropy",
    "solved",
    "summary",
    "toy_sentences",
    "update",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module 'hw3' has no attribute {name!r}")
    return getattr(import_module("hw3.homework.selfcheck"), name)
