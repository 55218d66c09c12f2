"""Rebuild counts.npz, vectors.bin and names.txt from the sources that README.md credits.

For maintainers, in a checkout after `make test-gensim`, with micromamba and `wordnet-base`:

    python data/rebuild.py
"""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import sources
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from hw3.embeddings import Embeddings, is_offensive, save
from hw3.training import Counts, count_pairs, save_counts, train
from hw3.training.text import tokenize

DATA = Path(__file__).resolve().parent
#: Of the passages' words, so it covers every source.
TEXT_SHA256 = "fddd239cf3419f60eec8426590031f4a240e92d3bc911740c5b8b9716fde6061"
#: A run of this many words is boilerplate once it has been seen twice.
BOILERPLATE_LENGTH = 7
#: A definition's subject is repeated after this many words, to stay within the window.
SUBJECT_INTERVAL = 8
#: A letter that no source uses. It joins a name until the words have been counted.
NAME_JOINER = "ˍ"

Passage = tuple[list[str], list[str]]  # its subject, if it is a definition, and its words


def read_passages() -> Iterator[Passage]:
    def split_words(text: str) -> list[str]:
        return tokenize(" ".join(text.split()))

    for title, summary in sources.read_wikipedia_summaries():
        yield split_words(title), split_words(summary)
    for lemmas, gloss in sources.read_wordnet_entries("noun", "verb", "adj", "adv"):
        yield split_words(lemmas[0]), split_words(" ".join([*lemmas[1:], gloss]))
    prose = sources.read_wikipedia_articles(), sources.read_factbook(), sources.read_masc()
    for text in chain(*prose, sources.read_books(), sources.read_speeches()):
        yield [], split_words(text)


def remove_boilerplate(text: Iterable[Passage]) -> Iterator[Passage]:
    occurrences: Counter[tuple[str, ...]] = Counter()
    for subject, words in text:
        repeated: set[int] = set()
        for start in range(len(words) - BOILERPLATE_LENGTH + 1):
            occurrences[run := tuple(words[start : start + BOILERPLATE_LENGTH])] += 1
            if occurrences[run] > 2:
                repeated.update(range(start, start + BOILERPLATE_LENGTH))
        yield subject, [word for k, word in enumerate(words) if k not in repeated]


def find_names(text: list[Passage]) -> set[tuple[str, ...]]:
    """Names and compounds, like "new york" and "ice cream".

    Each is a Wikipedia title or a WordNet noun of two or three words. It occurs at least 8 times,
    and makes up at least a twentieth of the occurrences of its rarest word.
    """
    nouns = (lemma for lemmas, _ in sources.read_wordnet_entries("noun") for lemma in lemmas)
    titles = (title for title, _ in sources.read_wikipedia_summaries())
    listed = {tuple(tokenize(name)) for name in chain(nouns, titles)}
    stop_words = ENGLISH_STOP_WORDS | {"genus", "family"}
    listed = {
        name for name in listed if len(name) > 1 and stop_words.isdisjoint([name[0], name[-1]])
    }
    word_counts, name_counts = Counter[str](), Counter[tuple[str, ...]]()
    for words in chain.from_iterable(text):
        word_counts.update(words)
        runs = (tuple(words[k : k + n]) for n in (2, 3) for k in range(len(words) - n + 1))
        name_counts.update(run for run in runs if run in listed)
    return {
        name
        for name, count in name_counts.items()
        if count >= max(8, min(word_counts[word] for word in name) / 20)
        and not is_offensive("_".join(name))
        and all(word.isalpha() and len(word) > 1 for word in name)
    }


def write_names(vocabulary: Iterable[str], allowed: set[str]) -> None:
    """Write the vocabulary's names, Wikipedia's titles and WordNet's proper nouns, for queries."""
    lemmas = (lemma for lemmas, _ in sources.read_wordnet_entries("noun") for lemma in lemmas)
    titles = (title for title, _ in sources.read_wikipedia_summaries())
    joined = (word for word in vocabulary if "_" in word)
    names = {
        " ".join(words)
        for words in map(tokenize, chain(joined, titles, filter(str.istitle, lemmas)))
        if 2 <= len(words) <= 4
        and allowed.issuperset(words)
        and not is_offensive("_".join(words))
        and ENGLISH_STOP_WORDS.isdisjoint([words[0], words[-1]])
    }
    (DATA / "names.txt").write_text("\n".join(sorted(names)) + "\n", encoding="utf-8")


def format_lines(
    text: list[Passage], allowed: set[str], names: set[tuple[str, ...]]
) -> Iterator[str]:
    """Each passage as a line of its allowed words, with each name as one word."""

    def select_words(words: list[str]) -> Iterator[str]:
        while words:
            n = next((n for n in (3, 2) if tuple(words[:n]) in names), 1)
            if allowed.issuperset(words[:n]):
                yield NAME_JOINER.join(words[:n])
            words = words[n:]

    for subject, words in text:
        head, rest = list(select_words(subject)), list(select_words(words))
        if len(head) != 1:
            head, rest = [], head + rest
        parts = (
            head + rest[k : k + SUBJECT_INTERVAL] for k in range(0, len(rest), SUBJECT_INTERVAL)
        )
        yield " ".join(chain.from_iterable(parts)) + "\n"


def count_lines(lines: Iterable[str], vocab_size: int) -> Counts:
    """Count the pairs in `lines`, and write each name with underscores."""
    counts = count_pairs("".join(lines), vocab_size, join_lines=False)
    return replace(counts, words=[word.replace(NAME_JOINER, "_") for word in counts.words])


def main() -> None:
    text = list(remove_boilerplate(read_passages()))
    if (digest := hashlib.sha256(repr(text).encode()).hexdigest()) != TEXT_SHA256:
        sys.exit(f"The text's SHA-256 is {digest}, not the pinned one. Check README.md's versions.")
    allowed = {word for word in sources.read_frequent_words(40_000) if word.isalpha()}
    allowed -= set(filter(is_offensive, allowed))
    save_counts(count_lines(format_lines(text, allowed, set()), 5000), DATA / "counts.npz")

    table = count_lines(format_lines(text, allowed, find_names(text)), 25_000)
    network = train(table, epochs=7, outputs=len(table.words)).network
    # With every word as an output, the plain sum solves more analogies than `Run.embeddings`.
    vectors = network.W_1.T + network.W_out
    vectors -= vectors.mean(axis=0)
    # On a grid of 1/16, the file compresses to a third, and cosines move by about 0.002.
    rounded = np.round(vectors * 16) / 16 + 0.0  # adding 0.0 turns -0.0 into 0.0
    save(Embeddings(table.words, rounded), DATA / "vectors.bin")
    write_names(table.words, allowed)


if __name__ == "__main__":
    main()
