"""Co-occurrence counts, which are all that training needs of a text, and their file format.

The text is read once, in blocks, and spooled to disk as word ids until the vocabulary is known. So
memory grows with the distinct words and pairs, not with the text's length or V x V.
"""

import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from scipy.sparse import csr_array, triu
from tqdm.auto import tqdm

from hw3.arrays import Array, Matrix
from hw3.files import DATA, StrPath, check_overwrite, read_text_blocks, replace_atomically
from hw3.training.text import LINE_END, tokenize_to_bytes

MAX_VOCAB = 50_000
MAX_WINDOW = 50
#: word2vec's minimum frequency. The vector of a rarer word is mostly noise.
MIN_COUNT = 5
#: The number of pairs that each of two threads counts at a time.
CHUNK_SIZE = 8_000_000
FILE_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Counts:
    """The vocabulary, most frequent word first, and its sparse (V, V) table of pairs.

    Two words at distance d <= window on one line add ceil(window / d) to pairs[centre, context],
    with each of them as the centre. So near words count most, as in GloVe.
    """

    words: list[str]
    pairs: Matrix
    window: int
    tokens: int  # the length of the text, including the words outside the vocabulary

    def __repr__(self) -> str:
        return (
            f"Counts({len(self.words):,} words, {self.pairs.nnz:,} distinct pairs, "
            f"window {self.window}, from {self.tokens:,} tokens)"
        )

    def limit_vocabulary(self, size: int) -> Self:
        """Return the counts among the `size` most frequent words, less any that has no pair."""
        pairs = self.pairs[:size, :size] if size < len(self.words) else self.pairs
        indices = np.flatnonzero(np.diff(pairs.indptr))
        if len(indices) < pairs.shape[0]:
            pairs = pairs[indices][:, indices]
        return type(self)([self.words[index] for index in indices], pairs, self.window, self.tokens)


def count_pairs(
    text: str | Iterable[str],
    vocab_size: int = 5000,
    window: int = 5,
    *,
    min_count: int | None = None,
    join_lines: bool = True,
    subsample: float = 1e-3,
    seed: int = 0,
) -> Counts:
    """Count the pairs among the `vocab_size` most frequent words of a text, whole or in blocks.

    A word must occur `min_count` times. The default is 5, and less in a text of under 2,500 tokens.
    With `join_lines`, a hard-wrapped paragraph counts as one line.

    As in word2vec, all other words are first removed from their lines. So are random occurrences
    of each word whose relative frequency is well over `subsample`.
    """
    validate_sizes(vocab_size, window)
    blocks = [text] if isinstance(text, str) else text
    with tempfile.TemporaryFile() as spool:
        tokens, frequencies = _spool_ids(blocks, join_lines, spool)
        ids = 1 + _select_vocabulary(frequencies[1:], vocab_size, min_count)
        ranks, keep_probabilities = np.full(len(tokens), -1, np.int32), np.zeros(len(tokens), "f")
        ranks[ids] = np.arange(V := len(ids))
        # word2vec's sqrt(t / f) + t / f. With t at least 100, a short text is not subsampled.
        ratios = max(subsample * frequencies[ids].sum(), 100) / frequencies[ids]
        keep_probabilities[0] = 1
        keep_probabilities[ids] = np.sqrt(ratios) + ratios if subsample else 1
        upper = _sum_pairs(_read_chunks(spool, ranks, keep_probabilities, window, seed), V, window)
    require_pairs(V, upper.nnz > 0)
    words = [tokens[word_id].decode() for word_id in ids]
    return Counts(words, upper + upper.T, window, int(frequencies[1:].sum())).limit_vocabulary(V)


def count_file(
    path: StrPath,
    vocab_size: int = 5000,
    window: int = 5,
    *,
    encoding: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Counts:
    """Call `count_pairs` with `options` on a text file. By default `encoding` is detected."""
    blocks = tqdm(read_text_blocks(path, encoding), "reading", unit=" blocks", disable=not progress)
    return count_pairs(blocks, vocab_size, window, **options)


def validate_sizes(vocab_size: int, window: int) -> None:
    """Raise ValueError if `vocab_size` or `window` is outside its range."""
    if not 2 <= vocab_size <= MAX_VOCAB:
        raise ValueError(f"the vocabulary must have 2 to {MAX_VOCAB:,} words, not {vocab_size:,}")
    if not 1 <= window <= MAX_WINDOW:
        raise ValueError(f"the window must be from 1 to {MAX_WINDOW}, not {window}")


def require_pairs(word_count: int, has_pairs: bool) -> None:
    """Raise ValueError if a text of `word_count` distinct words yields no training samples."""
    if word_count < 2:
        found = "only one distinct word" if word_count else "no words"
        raise ValueError(f"the text has {found}, and training needs at least 2")
    if not has_pairs:
        raise ValueError("no line of the text has two words, so there are no pairs to learn from")


def _spool_ids(
    blocks: Iterable[str], join_lines: bool, spool: IO[bytes]
) -> tuple[list[bytes], Array]:
    """Write the text to `spool` as ids, 0 for LINE_END. Return each id's token and frequency."""
    token_ids: dict[bytes, int] = defaultdict(itertools.count(1).__next__, {LINE_END.encode(): 0})
    frequencies = np.zeros(1, np.int64)
    for block in blocks:
        tokens = tokenize_to_bytes(block, join_lines)
        ids = np.fromiter(map(token_ids.__getitem__, tokens), np.int32, len(tokens))
        spool.write(ids.data)
        if len(frequencies) < len(token_ids):
            frequencies = np.pad(frequencies, (0, len(token_ids)))
        np.add.at(frequencies, ids, 1)
    return list(token_ids), frequencies[: len(token_ids)]


def _select_vocabulary(frequencies: Array, vocab_size: int, min_count: int | None) -> Array:
    """Return the indices of the highest `frequencies` that reach `min_count`, highest first."""
    if min_count is None:  # a toy text needs all its words
        min_count = min(int(frequencies.sum()) // 500, MIN_COUNT)
    order = np.argsort(-frequencies, kind="stable")[:vocab_size]
    selected = order[frequencies[order] >= min_count]
    if len(selected) < 2 <= len(order):
        problem = f"fewer than 2 words occur {min_count} times or more"
        raise ValueError(f"{problem}: give a lower minimum count")
    return selected


def _read_chunks(
    spool: IO[bytes], ranks: Array, keep_probabilities: Array, window: int, seed: int
) -> Iterator[Array]:
    """Yield the subsampled text as `ranks`, in chunks that overlap by `window`."""
    rng, chunk = np.random.default_rng(seed), np.full(window, -1, np.int32)
    size = min(CHUNK_SIZE // window, spool.tell() // 4 // 2 + 1)  # at least one for each thread
    spool.seek(0)
    while len(ids := np.frombuffer(spool.read(4 * size), np.int32)):
        kept = ids.compress(rng.random(len(ids), np.float32) < keep_probabilities.take(ids))
        yield (chunk := np.concatenate([chunk[-window:], ranks.take(kept)]))


def _sum_pairs(chunks: Iterator[Array], V: int, window: int) -> Matrix:
    """Sum the chunks' pairs. Sparse addition copies its operands, so small sums are buffered."""
    total = buffer = empty = csr_array((V, V), dtype=np.float32)
    with ThreadPoolExecutor(2) as pool:
        for batch in itertools.batched(chunks, 2, strict=False):
            for pairs in pool.map(partial(_count_chunk, V=V, window=window), batch):
                buffer = buffer + pairs if buffer.nnz else pairs
            if 3 * buffer.nnz > total.nnz:
                total, buffer = total + buffer if total.nnz else buffer, empty
    return total + buffer if buffer.nnz else total


def _count_chunk(ranks: Array, V: int, window: int) -> Matrix:
    """Count the pairs (a, b) with a <= b that end after the overlap. Rank -1 ends a line.

    Each pair is packed into one integer as a, b and its weight, so that sorting groups duplicates.
    """
    word_bits, weight_bits = V.bit_length(), window.bit_length()
    dtype: Any = np.uint32 if 2 * word_bits + weight_bits <= 32 else np.uint64
    second = ranks[window:]
    is_same_line, parts = second >= 0, []
    for d in range(1, window + 1):
        first = ranks[window - d : -d]
        is_same_line &= first >= 0
        a, b = np.minimum(first, second).astype(dtype), np.maximum(first, second).astype(dtype)
        parts.append(((a << word_bits | b) << weight_bits | -(-window // d))[is_same_line])
    keys = np.concatenate(parts)
    keys.sort()
    pairs, weights = keys >> weight_bits, (keys & (1 << weight_bits) - 1).astype(np.float32)
    indptr = np.searchsorted(pairs, np.arange(V + 1, dtype=dtype) << word_bits).astype(np.int32)
    table = csr_array((weights, (pairs & (1 << word_bits) - 1).astype(np.int32), indptr), (V, V))
    table.sum_duplicates()
    return table


def save_counts(counts: Counts, path: StrPath) -> None:
    """Write the upper triangle to a .npz file: each nonzero value, and its row-major offset gap."""
    check_overwrite(path, "a file of pair counts", load_counts)
    upper = triu(counts.pairs, format="csr").tocoo()
    offsets = upper.row.astype(np.int64) * len(counts.words) + upper.col
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(
            file,
            format=FILE_FORMAT,
            words=np.frombuffer("\n".join(counts.words).encode(), np.uint8),
            gaps=np.diff(offsets, prepend=0).astype(np.uint32),
            values=upper.data,
            window=counts.window,
            tokens=counts.tokens,
        )


def load_counts(path: StrPath = DATA / "counts.npz") -> Counts:
    """Read what `save_counts` wrote. By default, the shipped counts for 5,000 English words."""
    with Path(path).expanduser().open("rb") as file:
        try:
            saved = np.lib.npyio.NpzFile(file)
            if (version := int(saved["format"])) == FILE_FORMAT:
                V = len(words := saved["words"].tobytes().decode().split("\n"))
                indices = np.array(np.divmod(saved["gaps"].cumsum(dtype=np.int64), V), np.int32)
                upper = csr_array((saved["values"], tuple(indices)), shape=(V, V))
                pairs = upper + triu(upper, k=1).T
                return Counts(words, pairs, int(saved["window"]), int(saved["tokens"]))
        except Exception:  # zipfile, zlib, NumPy and SciPy each have their own exception classes
            raise ValueError(f"{path} is corrupt, or is not a file of pair counts") from None
    raise ValueError(f"{path} has counts format {version}: upgrade hw3 to read it")
