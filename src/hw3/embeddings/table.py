"""A table of word vectors: lookup by any common spelling, and cosine similarity queries."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import filterfalse, islice

import numpy as np
from numpy.typing import ArrayLike

from hw3.arrays import Array, require_shape
from hw3.embeddings.profanity import is_offensive

#: Function words, which are left out of the mean vector of a name.
STOP_WORD_PATTERN = r"\b(?:the|an?|and|or|nor|but|if|of|in|on|at|to|by|for|with|is|than)\b"
#: The tokenizer splits "didn't" at its apostrophe. These are the resulting stems.
_NEGATION = r"\b(?:did|does|is|are|was|were|has|had|could|would|should|must|need)n"


class UnknownWordError(LookupError):
    """`word` is not among `vocab_size` words. `suggestions` have similar spellings."""

    def __init__(self, word: str, suggestions: Sequence[str], vocab_size: int) -> None:
        super().__init__(word, suggestions, vocab_size)
        self.word, self.suggestions, self.vocab_size = word, suggestions, vocab_size
        self.summary = f"“{word}” is not in the vocabulary of {vocab_size:,} words."
        self.hint = format_word(f" Did you mean {', '.join(suggestions)}?") if suggestions else ""

    def __str__(self) -> str:
        remedy = ' load("glove-100") has 400,000 words.' if self.vocab_size < 400_000 else ""
        return self.summary + (self.hint or remedy)


class Embeddings:
    """V words and their vectors (V, dim), one row per word. For a network, that is W_1^T.

    A name of several words that has no row, like "New York", gets the mean of their vectors.
    No query returns or suggests a word for which `is_offensive` is true.
    """

    def __init__(self, words: Iterable[str], vectors: ArrayLike) -> None:
        self.words = list(words)
        self.vectors = np.asarray(vectors)
        require_shape("vectors", self.vectors, len(self.words), "dim")
        self.word_to_index = indices = {word: index for index, word in enumerate(self.words)}
        if len(indices) < len(self.words):
            duplicate = next(word for i, word in enumerate(self.words) if indices[word] != i)
            raise ValueError(f"words must be distinct, but {duplicate!r} occurs more than once")

    def __repr__(self) -> str:
        return f"Embeddings({len(self):,} words, {self.vectors.shape[1]} dimensions)"

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: str) -> bool:
        return self.find_spelling(word) is not None

    def __getitem__(self, word: str) -> Array:
        vectors = self.vectors[self.get_part_indices(word)]
        return vectors[0] if len(vectors) == 1 else normalize_vectors(vectors).mean(axis=0)

    @cached_property
    def unit_vectors(self) -> Array:
        """The vectors scaled to length 1, so that a dot product is a cosine.    (V, dim)"""
        return normalize_vectors(self.vectors)

    def find_spelling(self, word: str) -> str | None:
        """Return the first of `list_spellings(word)` that is in the vocabulary, or None."""
        if word in self.word_to_index:
            return word
        return next(filter(self.word_to_index.__contains__, list_spellings(word)), None)

    def get_index(self, word: str) -> int:
        """Return the row index of `word`, in any spelling. Raises UnknownWordError."""
        if (spelling := self.find_spelling(word)) is None:
            raise self.create_unknown_word_error(word)
        return self.word_to_index[spelling]

    def get_part_indices(self, name: str) -> list[int]:
        """Return the row index of `name`, or else the indices of its words."""
        return [self.get_index(word) for word in self._split_name(name)]

    def has_vector(self, name: str) -> bool:
        """Return whether `name`, or else each of its words, has a row."""
        return all(word in self for word in self._split_name(name))

    def _split_name(self, name: str) -> list[str]:
        words = [word for word in name.split() if not re.fullmatch(STOP_WORD_PATTERN, word.lower())]
        return [name] if name in self else words or name.split() or [name]

    def create_unknown_word_error(self, word: str) -> UnknownWordError:
        """Return the error for `word`, with suggestions from the 30,000 most frequent words."""
        return UnknownWordError(word, _suggest_spellings(word, self.words[:30_000]), len(self))

    def similarity(self, a: str, b: str) -> float:
        """Return the cosine of the vectors of `a` and `b`."""
        return cosine(self[a], self[b])

    def neighbours(self, word: str, k: int = 10) -> list[tuple[str, float]]:
        """Return the k other words nearest to `word`, as (word, cosine), best first."""
        return self.find_nearest_to_sum([word], [], k)

    def analogy(self, a: str, b: str, c: str, k: int = 1) -> list[tuple[str, float]]:
        """a is to b as c is to what? Return the k other words nearest to b - a + c.

        The sum is taken over unit vectors. king - man + woman is analogy("man", "king", "woman").
        """
        return self.find_nearest_to_sum([b, c], [a], k)

    def find_nearest_to_sum(
        self, plus: Sequence[str], minus: Sequence[str], k: int
    ) -> list[tuple[str, float]]:
        """Return the k other words nearest to sum(plus) - sum(minus), over unit vectors."""
        if k < 0:
            raise ValueError(f"k must not be negative, but is {k}")
        terms = [self[word] for word in plus] + [-self[word] for word in minus]
        cosines = self.unit_vectors @ normalize_vectors(normalize_vectors(np.array(terms)).sum(0))
        excluded = {index for word in [*plus, *minus] for index in self.get_part_indices(word)}
        words = (self.words[index] for index in _rank_indices(cosines) if index not in excluded)
        nearest = islice(filterfalse(is_offensive, words), k)
        return [(word, float(cosines[self.word_to_index[word]])) for word in nearest]


def normalize_vectors(vectors: Array) -> Array:
    """Divide each row by its length. A zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def cosine(u: ArrayLike, v: ArrayLike) -> float:
    """u . v / (|u| |v|), from -1 for opposite directions to 1 for the same. 0 for a zero vector."""
    a, b = np.ravel(u), np.ravel(v)
    require_shape("v", b, len(a))
    return float(normalize_vectors(a) @ normalize_vectors(b))


def _rank_indices(scores: Array) -> Iterator[int]:
    """Yield the indices of `scores` in descending order, sorting past the top 200 lazily."""
    count = min(200, len(scores))
    is_top = scores >= np.partition(scores, -count)[-count]
    for indices in map(np.flatnonzero, [is_top, ~is_top]):
        yield from indices[np.argsort(-scores[indices], kind="stable")].tolist()


def list_spellings(word: str) -> list[str]:
    """Return `word` as typed, then in lower case, capitalised and without accents.

    The words of a name may be joined by a space, an underscore or a hyphen.
    """
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word.lower()))
    forms = [word, word.lower(), word.title(), plain, re.sub(f"({_NEGATION})'t", r"\1", plain)]
    replacements = [(" ", " "), (" ", "_"), (" ", "-"), ("-", "_"), ("-", "")]
    return [form.replace(old, new) for form in forms for old, new in replacements]


def format_word(text: str) -> str:
    """Format for display: prime_minister becomes prime minister, and didn becomes didn't."""
    return re.sub(rf"{_NEGATION}\b(?!['’])", r"\g<0>'t", re.sub(r"(?<=\w)_(?=\w)", " ", text))


def _suggest_spellings(word: str, vocabulary: Sequence[str]) -> list[str]:
    """Return up to three words at edit distance 1 from `word`, or else the closest matches."""
    spellings, typed = {entry.lower(): entry for entry in reversed(vocabulary)}, word.lower()[:50]
    splits = [(typed[:i], typed[i:]) for i in range(len(typed) + 1) if len(typed) > 2]
    transposed = [head + tail[1::-1] + tail[2:] for head, tail in splits]
    escape = re.escape
    edits = (f"{escape(head)}(.?{escape(tail[1:])}|.{escape(tail)})" for head, tail in splits)
    edited = filter(re.compile("|".join(edits)).fullmatch, map(str.lower, vocabulary))
    matches = [entry for entry in [*transposed, *edited] if entry in spellings]
    matches = matches or difflib.get_close_matches(typed, spellings, cutoff=0.8)
    return [spellings[entry] for entry in filterfalse(is_offensive, dict.fromkeys(matches))][:3]
