"""The real `minilm` table, from Hugging Face."""

import subprocess
import sys

import pytest

from hw3.embeddings import PRETRAINED_TABLES, is_offensive, load, score_analogies

pytestmark = pytest.mark.download


def test_it_needs_no_pytorch():
    code = "import sys; sys.modules['torch'] = None; import hw3.embeddings as e; e.load('minilm')"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_table_matches_its_description_and_solves_analogies():
    table = load("minilm")
    assert f"{len(table):,} words" == PRETRAINED_TABLES["minilm"].description
    assert table.vectors.shape[1] == 384
    assert table.analogy("man", "king", "woman")[0][0] == "queen"
    assert score_analogies(table).accuracy > 0.75


def test_offensive_neighbours_are_hidden():
    table = load("minilm")
    for word in "black", "dude":
        unfiltered = (table.unit_vectors @ table[word]).argsort()[-21:]
        assert any(is_offensive(table.words[index]) for index in unfiltered)
        assert not any(map(is_offensive, dict(table.neighbours(word, 20))))
