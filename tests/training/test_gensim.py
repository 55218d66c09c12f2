"""Comparisons with gensim, which runs as a subprocess in the interpreter named by GENSIM_PYTHON."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hw3.embeddings import Embeddings, load, read_analogies, save, score_analogies
from hw3.files import DATA

pytestmark = pytest.mark.gensim

PYTHON = os.environ.get("GENSIM_PYTHON", Path(__file__).parents[2] / ".venv/gensim/bin/python")
PRELUDE = """
import json, sys
from gensim.models import KeyedVectors
from gensim.test.utils import datapath
load, arguments = KeyedVectors.load_word2vec_format, json.load(sys.stdin)
"""


def run_gensim(code, *arguments):
    """Run `code`, which reads `arguments` and assigns `result`, and return that result."""
    script = f"{PRELUDE}{code}\njson.dump(result, sys.stdout, default=float)"
    output = subprocess.check_output(
        [PYTHON, "-c", script], input=json.dumps(arguments, default=str), text=True
    )
    return json.loads(output)


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.txt.gz", "v.bin.bz2", "glove.txt"])
def test_files_round_trip_through_gensim(tmp_path, name):
    words = ["the", "猫", "#", "3.5", '"', "a\u00a0b"]
    table = Embeddings(words, np.random.default_rng(0).normal(size=(6, 4)).astype("f"))
    path, is_binary, is_glove = tmp_path / name, ".bin" in name, "glove" in name
    save(table, path, "glove" if is_glove else None)
    code = """
path, is_binary, is_glove = arguments
table = load(path, binary=is_binary, no_header=is_glove)
table.save_word2vec_format(path, binary=is_binary, write_header=not is_glove)
result = table.index_to_key, table.vectors.tolist()
"""
    gensim_words, gensim_vectors = run_gensim(code, path, is_binary, is_glove)
    assert gensim_words == load(path).words == words
    assert_allclose(gensim_vectors, table.vectors, rtol=0, atol=0 if is_binary else 1e-6)
    assert_array_equal(load(path).vectors, gensim_vectors)


def test_fasttext_models_are_identified():
    for path in run_gensim("result = [datapath(f'lee_fasttext{s}.bin') for s in ('', '_new')]"):
        with pytest.raises(ValueError, match="fastText model"):
            load(path)


def test_queries_match_gensim():
    table = load()
    triples = np.random.default_rng(0).choice(table.words, (10, 3), replace=False).tolist()
    code = """
table = load(arguments[0], binary=True)
result = [
    (table.similarity(a, b), table.most_similar(a, topn=5), table.most_similar([b, c], [a], topn=3))
    for a, b, c in arguments[1]
]
"""
    results = run_gensim(code, DATA / "vectors.bin", triples)
    for (a, b, c), (similarity, neighbours, answers) in zip(triples, results, strict=True):
        assert table.similarity(a, b) == pytest.approx(similarity, abs=1e-5)
        for actual, expected in (
            (table.neighbours(a, 5), neighbours),
            (table.analogy(a, b, c, 3), answers),
        ):
            assert list(dict(actual)) == list(dict(expected))
            assert dict(actual) == pytest.approx(dict(expected), abs=1e-5)


def test_analogy_scores_match_gensim_for_each_section(tmp_path):
    with (path := tmp_path / "questions.txt").open("w") as file:
        for name, questions in read_analogies().items():
            print(":", name, file=file)
            print(*map(" ".join, questions[:60]), "Man King zzz queen", sep="\n", file=file)
    code = "result = load(arguments[0], binary=True).evaluate_word_analogies(arguments[1])"
    accuracy, sections = run_gensim(code, DATA / "vectors.bin", path)
    score = score_analogies(load(), read_analogies(path))
    assert score.accuracy == pytest.approx(accuracy)
    assert score.sections == {
        row["section"]: (len(row["correct"]), len(row["correct"] + row["incorrect"]), 1)
        for row in sections[:-1]
    }
