"""Train word vectors with the homework's forward and backward passes.

text -> counts -> grouped: fast, for a text of any length
text -> plain: the homework's own gradient descent, for small texts
"""

from hw3.training.counts import Counts, count_file, count_pairs, load_counts, save_counts
from hw3.training.grouped import train
from hw3.training.plain import train_plain
from hw3.training.run import DivergenceError, Run

__all__ = [
    "Counts",
    "DivergenceError",
    "Run",
    "count_file",
    "count_pairs",
    "load_counts",
    "save_counts",
    "train",
    "train_plain",
]
