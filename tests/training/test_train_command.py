"""`hw3 train`."""

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from hw3.embeddings import load
from hw3.files import DATA
from hw3.training import count_file, load_counts, train, train_plain
from hw3_autograder.cli import main

TOY = (DATA / "toy.txt").read_text()
VECTORS = "1 2\nold 0.5 0.5\n"


@pytest.fixture
def run_hw3(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy.txt").write_text(TOY)
    (tmp_path / "empty.txt").touch()
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_train_writes_what_python_trains(run_hw3, tmp_path):
    result = run_hw3(
        "train toy.txt --vocab 20 --dim 8 --window 2 --seed 3 --out new/v.txt --loss-plot loss.svg"
    )
    assert "20 words, 8 dimensions" in result.output
    expected = train(count_file("toy.txt", 20, 2), 8, seed=3).embeddings
    written = load("new/v.txt")
    assert written.words == expected.words
    assert_allclose(written.vectors, expected.vectors, atol=1e-6)
    assert "<svg" in (tmp_path / "loss.svg").read_text(encoding="utf-8")


def test_plain_cbow_input_vectors_as_glove(run_hw3, tmp_path):
    run_hw3(
        "train toy.txt --plain --model cbow --dim 4 --epochs 2 --input-vectors --glove --out v.txt"
    )
    expected = train_plain(TOY, 4, model="cbow", window=5, epochs=2).network.W_1.T
    assert_allclose(load("v.txt").vectors, expected, atol=1e-6)
    assert (tmp_path / "v.txt").read_text().startswith("the ")


def test_train_on_the_shipped_counts(run_hw3):
    run_hw3("train --vocab 300 --dim 8 --epochs 1 --out v.bin.gz")
    assert load("v.bin.gz").words == load_counts().words[:300]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train empty.txt --out old.txt", "no words"),
        ("train toy.txt --lr 1000 --out old.txt", "diverged"),
        ("train toy.txt --vocab 60000 --out old.txt", "2 to 50,000 words"),
        ("train toy.txt --out toy.txt", "overwrite the text"),
        ("train toy.txt --loss-plot loss.doc --out old.txt", ".png, .svg or .pdf"),
        ("train --out toy.txt", "toy.txt exists and is not a vector file"),
        ("train empty.txt --glove --out toy.txt", "toy.txt exists and is not a vector file"),
        ("train toy.txt --plain --outputs 9 --out old.txt", "takes no --min-count or --outputs"),
        ("train --window 2 --out old.txt", "window of 5"),
        ("train --plain --out old.txt", "name a text file"),
        ("train --min-count 2 --out old.txt", "name a text file"),
        ("train toy.txt --min-count 99 --out old.txt", "lower minimum count"),
    ],
)
def test_an_error_names_its_cause_and_loses_nothing(run_hw3, tmp_path, line, message):
    (tmp_path / "old.txt").write_text(VECTORS)
    result = run_hw3(line)
    assert (result.exit_code, message in result.output) == (1, True), result.output
    assert (tmp_path / "old.txt").read_text() == VECTORS
    assert (tmp_path / "toy.txt").read_text() == TOY


def test_projector_files_have_a_row_for_each_inoffensive_word(run_hw3, tmp_path):
    (tmp_path / "toy.txt").write_text(TOY + "damn the king\n")
    for dim in 3, 4:  # the second run overwrites the first
        assert run_hw3(f"train toy.txt --dim {dim} --out v.bin --projector tsv").exit_code == 0
    table = load("v.bin")
    assert table.words[-1] == "damn"
    assert_allclose(np.loadtxt("tsv/vectors.tsv", delimiter="\t"), table.vectors[:-1], atol=1e-6)
    rows = [line.split("\t") for line in (tmp_path / "tsv/metadata.tsv").read_text().splitlines()]
    assert rows == [
        ["word", "rank"],
        *([word, str(i)] for i, word in enumerate(table.words[:-1], 1)),
    ]


@pytest.mark.parametrize("name", ["vectors.tsv", "metadata.tsv"])
def test_projector_files_overwrite_no_other_table(run_hw3, tmp_path, name):
    (tmp_path / name).write_text("ana\t90\n")
    assert f"{name} exists and is not" in run_hw3("train toy.txt --out v.bin --projector .").output
    assert (tmp_path / name).read_text() == "ana\t90\n"
    assert not (tmp_path / "v.bin").exists()
