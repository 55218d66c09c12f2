"""Training as the homework describes it: one column for each sample, and W - lr dW."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice

import numpy as np
from scipy.sparse import csc_array

from hw3.arrays import Matrix
from hw3.loss import softmax_cross_entropy
from hw3.pairs import one_hot
from hw3.passes import Network, backward, forward, random_network, update
from hw3.training.counts import require_pairs, validate_sizes
from hw3.training.run import Run, Step, record_run, validate_settings
from hw3.training.text import LINE_END, tokenize

MAX_TOKENS = 20_000


def train_plain(
    text: str | Iterable[str],
    dim: int = 10,
    *,
    model: str = "skipgram",
    vocab_size: int = 5000,
    window: int = 2,
    join_lines: bool = True,
    epochs: int = 20,
    batch_size: int = 50,
    lr: float = 1.0,
    seed: int = 0,
    progress: bool = True,
    watch: Callable[[Run], object] | None = None,
    snapshot_count: int = 0,
) -> Run:
    """Train on a small text, whole or in blocks. `watch` and `snapshot_count` are as in `train`.

    "skipgram" predicts each context word from the centre word. "cbow" predicts the centre word
    from the mean of all its context words.
    """
    validate_settings(model, dim, epochs, lr)
    validate_sizes(vocab_size, window)
    if batch_size < 1:
        raise ValueError(f"a batch needs at least 1 sample, not {batch_size}")
    words, lines = _index_lines(text, vocab_size, join_lines)
    A_in, Y = build_samples(lines, len(words), window, model)
    splits, rng = range(batch_size, Y.shape[1], batch_size), np.random.default_rng(seed)

    def descend_batches(network: Network) -> Iterator[Step]:
        while True:
            for batch in np.split(rng.permutation(Y.shape[1]), splits):
                values, labels = forward(network, A_in[:, batch]), Y[:, batch].toarray()
                network = update(network, backward(network, values, labels), lr)
                yield network, softmax_cross_entropy(values.Z_out, labels), len(batch)

    network, shape = random_network(len(words), dim, seed, np.float32), (epochs, len(splits) + 1)
    steps = descend_batches(network)
    return record_run(words, network, steps, shape, lr, progress, watch, snapshot_count)


def _index_lines(
    text: str | Iterable[str], vocab_size: int, join_lines: bool
) -> tuple[list[str], list[list[int]]]:
    """Return the vocabulary, and as word indices each line that has at least two of its words."""
    tokens: list[str] = []
    for block in [text] if isinstance(text, str) else text:
        tokens += tokenize(block, join_lines)
        if len(tokens) - tokens.count(LINE_END) > MAX_TOKENS:
            limit = f"plain descent takes at most {MAX_TOKENS:,} tokens"
            raise ValueError(f"{limit}: use the fast trainer")
    frequencies = Counter(token for token in tokens if token != LINE_END)
    indices = {word: index for index, (word, _) in enumerate(frequencies.most_common(vocab_size))}
    lines = map(str.split, " ".join(tokens).split(LINE_END))
    indexed = [[indices[word] for word in line if word in indices] for line in lines]
    indexed = [line for line in indexed if len(line) > 1]
    require_pairs(len(indices), bool(indexed))
    return list(indices), indexed


def build_samples(
    lines: Sequence[Sequence[int]], V: int, window: int, model: str
) -> tuple[Matrix, Matrix]:
    """Return A_in and Y, with a column for each pair ("skipgram") or each token ("cbow")."""
    tokens, positions = np.concatenate(lines), count()
    pairs = [
        (centre, context)
        for line in [list(islice(positions, len(line))) for line in lines]
        for i, centre in enumerate(line)
        for context in line[max(i - window, 0) : i] + line[i + 1 : i + 1 + window]
    ]
    centres, contexts = np.array(pairs).T
    if model == "skipgram":
        return one_hot(tokens[centres], V), one_hot(tokens[contexts], V)
    fractions = (1 / np.bincount(centres)[centres]).astype(np.float32)
    return csc_array((fractions, (tokens[contexts], centres)), (V, len(tokens))), one_hot(tokens, V)
