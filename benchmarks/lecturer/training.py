"""`hw3 train` beside gensim's skip-gram at its best: text file to vector file, in fresh processes.

gensim subsamples at 1e-4, which is faster than its default, and its two layers are added. Its
text is already unwrapped and tokenized, which is not timed. gensim's own evaluators score both, on
the words that both vocabularies have. Each figure is the median over the seeds.

The defaults of `hw3 train` were tuned on the news and the encyclopedia, and not on the others.
"""

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import (
    CORPORA,
    GENSIM_PYTHON,
    HW3,
    WORK,
    measure_seconds,
    prepare_corpus,
    print_table,
    run_command,
)

from hw3.files import read_text_blocks, replace_atomically
from hw3.training.text import LINE_END, tokenize

TRAIN = """
import sys
from gensim.models import Word2Vec
text, vocab, seed, out = sys.argv[1:]
model = Word2Vec(corpus_file=text, sg=1, vector_size=128, window=5, epochs=5, workers=2,
                 sample=1e-4, min_count=5, max_final_vocab=int(vocab), seed=int(seed))
both = model.wv.vectors + model.syn1neg
model.wv.vectors = both - both.mean(axis=0)
model.wv.save_word2vec_format(out)
"""
SCORE = """
import json, sys
from gensim.models import KeyedVectors
from gensim.test.utils import datapath
tables = list(map(KeyedVectors.load_word2vec_format, sys.argv[1:]))
shared = sorted(set(tables[0].index_to_key) & set(tables[1].index_to_key))
print(json.dumps([
    [
        table.evaluate_word_pairs(datapath("wordsim353.tsv"))[1].statistic,
        table.evaluate_word_pairs(datapath("simlex999.txt"))[1].statistic,
        table.evaluate_word_analogies(datapath("questions-words.txt"))[0],
    ]
    for table in (table.vectors_for_all(shared) for table in tables)
]))
"""
SCORE_NAMES = ["WordSim-353", "SimLex-999", "Google analogies"]


def prepare_tokenized_corpus(name: str) -> Path:
    """Return a corpus as gensim reads it, writing it on first use."""
    if not (path := WORK / f"{name}.tokens").exists():
        blocks = (" ".join(tokenize(block)) for block in read_text_blocks(prepare_corpus(name)))
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text(" ".join(blocks).replace(LINE_END, "\n"), encoding="utf-8")
    return path


def measure_seed(name: str, vocab: int, seed: int, has_scores: bool) -> list[list[float]]:
    """Return the seconds and the scores of gensim, then of hw3."""
    tokens, outputs = prepare_tokenized_corpus(name), [WORK / "gensim.vec", WORK / "hw3.vec"]
    commands = [
        [GENSIM_PYTHON, "-c", TRAIN, tokens, vocab, seed, outputs[0]],
        [HW3, "train", prepare_corpus(name), "--vocab", vocab, "--seed", seed, "--out", outputs[1]],
    ]
    rows = [[measure_seconds(run_command, *command)] for command in commands]
    if has_scores:
        return np.hstack([rows, json.loads(run_command(GENSIM_PYTHON, "-c", SCORE, *outputs))])
    return rows


def measure_rows(options: argparse.Namespace) -> Iterator[list[str]]:
    for name in options.corpora:
        token_count = len(prepare_tokenized_corpus(name).read_bytes().split())
        for vocab in [5000] if name == "one novel" else [5000, 30_000]:
            runs = [
                measure_seed(name, vocab, seed, options.scores) for seed in range(options.seeds)
            ]
            gensim, hw3 = np.median(runs, axis=0)
            scores = (f"{a:.3f} / {b:.3f}" for a, b in zip(hw3[1:], gensim[1:], strict=True))
            times = f"{hw3[0]:.1f} / {gensim[0]:.1f}", f"{gensim[0] / hw3[0]:.1f}x"
            yield [f"{name}, {token_count / 1e6:.1f}M tokens", f"{vocab:,}", *times, *scores]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", choices=CORPORA, default=list(CORPORA))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-scores", dest="scores", action="store_false")
    options = parser.parse_args()
    print(f"Load average: {os.getloadavg()[0]:.2f}. Each cell is hw3 / gensim.\n")
    header = ["Text", "Words", "Seconds", "Speed", *(SCORE_NAMES if options.scores else [])]
    print_table(header, measure_rows(options))
