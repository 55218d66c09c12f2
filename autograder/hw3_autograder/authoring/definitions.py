"""What an instructor writes in the hidden block of a test cell. `stock` exports these names."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.random import Generator

from hw3.arrays import Array
from hw3.marking import graph
from hw3.marking.spec import Examples

#: Many have a common prefix, so that sorting them by their first letter is not enough.
WORDS = ["ant", "ape", "bat", "bear", "bee", "beetle", "cat", "cow", "crab", "crow", "eel", "elk"]


class DefinitionError(ValueError):
    """An item of the source notebook is not defined as marking needs it."""


class Mistake:
    """A known way to go wrong.

    `cause` completes "This is what you get if ...", and `revisit` is the idea to go over again.
    Each keyword names the answer, an argument, a given or a step, and is the Python expression that
    replaces it. `replace=(old, new)` changes the text of the solution instead.
    """

    def __init__(
        self, cause: str, revisit: str, replace: tuple[str, str] | None = None, **changes: str
    ) -> None:
        if not (changes or replace) or not all(isinstance(text, str) for text in changes.values()):
            raise DefinitionError(
                f'the mistake {cause!r} needs NAME="expression", in quotes, or replace=(old, new)'
            )
        self.key, self.replace, self.changes = graph.Mistake(cause, revisit), replace, changes


@dataclass
class Definition:
    """The arguments of `stock.define`. docs/homework.md describes each."""

    inputs: Callable[[Generator], Any] | Sequence[Any] = ()
    hidden_inputs: Sequence[Any] = ()
    mistakes: Sequence[Mistake] = ()
    solutions: Sequence[str] = ()
    hints: Sequence[str] = ()
    steps: Mapping[str, str] = field(default_factory=dict)
    parts: Sequence[str] = ()
    ignore_order: bool = False
    normalize: str = ""
    off_limits: Sequence[str] = ()
    examples: Examples = ()  # from `hw3.check(name, examples)`
    hidden_examples: Examples = ()  # from `stock.score(name, examples)`

    def update(self, **options: Any) -> None:
        names = [each.name for each in fields(self)]
        for name, value in options.items():
            if name not in names:
                raise DefinitionError(f"define has no option {name!r}. It has {', '.join(names)}")
            is_single = isinstance(value, str | Mistake) and name != "normalize"
            setattr(self, name, [value] if is_single else value)


#: While the compiler runs a source notebook, each item's definition so far.
active_definitions: ContextVar[dict[str, Definition] | None] = ContextVar("active", default=None)


def draw_words(rng: Generator, count: int) -> list[str]:
    """Return `count` distinct words, at most 12, in random order."""
    return rng.choice(WORDS, count, replace=False).tolist()


def draw_sentence(rng: Generator, length: int) -> list[str]:
    """Return 3 to 23 words, out of alphabetical order. The first is repeated as the third."""
    first, *rest = sorted(draw_words(rng, length // 2 + 1), reverse=True)
    return [first, rest[0], first, *rng.choice(rest, length - 3).tolist()]


def draw_embeddings(rng: Generator, hd_1: int, vocab_size: int) -> Array:
    """Return columns of very different lengths, which are not centred on the origin."""
    columns = rng.normal(0.3, 1, (hd_1, vocab_size)) * rng.choice([1, 3, 9], vocab_size)
    return np.where(abs(columns) < 0.1, 0.1, columns).round(1)
