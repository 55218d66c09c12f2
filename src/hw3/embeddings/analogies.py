"""Score vectors on a set of analogies: how often is b - a + c nearest to d?"""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hw3.arrays import Array
from hw3.embeddings.table import Embeddings
from hw3.files import DATA, StrPath, read_text_blocks

Questions = Mapping[str, Sequence[Sequence[str]]]
#: Questions and words compared at a time, so that their cosines fit in the CPU cache.
QUESTION_BATCH, WORD_BATCH = 512, 4096
_FIELD = re.compile(r'"[^"]+"|(?:[^\s,;:"]|(?<=\d)[,:](?=\d))+')


class SectionScore(NamedTuple):
    """The numbers of questions answered correctly, asked, and skipped for an unknown word."""

    correct: int
    asked: int
    skipped: int

    @property
    def accuracy(self) -> float:
        return self.correct / self.asked if self.asked else float("nan")


@dataclass(frozen=True, repr=False)
class Score:
    """The score of each section. It prints as a table."""

    sections: Mapping[str, SectionScore]

    @property
    def total(self) -> SectionScore:
        return SectionScore(*map(sum, zip((0, 0, 0), *self.sections.values(), strict=True)))

    @property
    def accuracy(self) -> float:
        """The fraction of the questions asked that were answered correctly."""
        return self.total.accuracy

    def __repr__(self) -> str:
        rows = [*self.sections.items(), ("all", self.total)]
        width = max(len(name) for name, _ in rows)
        return "\n".join(
            f"{name:{width}}  {score.accuracy:4.0%}  {score.correct:,} of {score.asked:,}"
            + (f", {score.skipped:,} skipped" if score.skipped else "")
            for name, score in rows
        ).replace("nan%", "   -")


def read_analogies(path: StrPath = DATA / "analogies.txt") -> Questions:
    """Return the questions (a, b, c, d) in each section of a file. By default, the shipped set.

    A line ": name" starts a section, and "#" starts a comment. A section has four words a line, as
    in Google's set, or two. With two, every two of its pairs make a question. Spaces, commas,
    semicolons or colons separate the words, so a name of several words needs double quotes.
    """
    sections: dict[str, list[list[str]]] = {}
    name = "analogies"
    for line_number, line in enumerate("".join(read_text_blocks(path)).split("\n"), 1):
        if line.lstrip(' \t"').startswith(":"):
            name = line.strip(' \t":,;')
        elif words := [
            field.strip('"') for field in _FIELD.findall(re.sub(r"(^|\s)#.*", "", line))
        ]:
            rows = sections.setdefault(name, [])
            if len(words) not in (widths := [len(rows[0])] if rows else [2, 4]):
                problem = f"{len(words)} words, expected {' or '.join(map(str, widths))}"
                raise ValueError(f"{path}, line {line_number}: {problem}")
            rows.append(words)
    if not sections:
        raise ValueError(f"{path} has no analogies")
    return {
        name: rows if len(rows[0]) == 4 else [p + q for p, q in itertools.permutations(rows, 2)]
        for name, rows in sections.items()
    }


def score_analogies(embeddings: Embeddings, questions: Questions | None = None) -> Score:
    """Score every question whose four words are in the vocabulary."""
    sections = {}
    for name, section in (read_analogies() if questions is None else questions).items():
        words = filter(embeddings.__contains__, set(itertools.chain(*section)))
        index = {word: embeddings.get_index(word) for word in words}
        asked = [[index[word] for word in row] for row in section if index.keys() >= set(row)]
        correct = sum(
            int((_predict_answers(embeddings.unit_vectors, batch[:, :3]) == batch[:, 3]).sum())
            for batch in map(np.array, itertools.batched(asked, QUESTION_BATCH, strict=False))
        )
        sections[name] = SectionScore(correct, len(asked), len(section) - len(asked))
    return Score(sections)


def _predict_answers(unit_vectors: Array, abc: Array) -> Array:
    """Return the other index nearest to b - a + c, for each row.    (V, dim), (n, 3) -> (n,)"""
    a, b, c = unit_vectors[abc.T]
    targets, best_scores, answers = b - a + c, np.full(len(abc), -np.inf), np.full(len(abc), -1)
    for start in range(0, len(unit_vectors), WORD_BATCH):
        scores = targets @ unit_vectors[start : start + WORD_BATCH].T
        row, column = np.nonzero((start <= abc) & (abc < start + WORD_BATCH))
        scores[row, abc[row, column] - start] = -np.inf
        nearest = scores.argmax(axis=1)
        top_scores = scores[np.arange(len(abc)), nearest]
        answers = np.where(top_scores > best_scores, start + nearest, answers)
        best_scores = np.maximum(best_scores, top_scores)
    return answers
