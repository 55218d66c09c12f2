"""`hw3 plot`."""

import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from hw3.embeddings import save
from hw3_autograder.cli import main


@pytest.fixture
def run_plot(small, tmp_path, monkeypatch):
    """Run `hw3 plot ARGUMENTS` in an empty directory, by default on the small table."""
    monkeypatch.chdir(tmp_path)
    save(small, "small.txt")
    command = ["plot", "--vectors", str(tmp_path / "small.txt")]
    return lambda arguments: CliRunner().invoke(main, [*command, *shlex.split(arguments)])


def test_signed_words_are_not_options_and_the_ranking_is_printed(run_plot):
    reading, first, *_ = run_plot("king -man +woman --out p.png").output.splitlines()
    assert (reading, first.split()[:2]) == ("Read as king − man + woman", ["1.", "queen"])
    assert run_plot("king -horse +woman --out p.png").output.startswith("Read as king − horse")
    assert "Usage:" in run_plot("-h").output
    assert "No such option" in run_plot("king --vector minilm --out p.png").output


def test_name_without_a_vector_is_reported_as_a_mean(run_plot):
    assert "the mean of new and york" in run_plot("New York --out p.png").output


@pytest.mark.parametrize(
    ("name", "header"),
    [("x.png", b"\x89PNG"), ("x.svg", b"<?xml"), ("x.PDF", b"%PDF"), ("x.html", b"<!doctype")],
)
def test_only_its_own_output_is_overwritten(run_plot, name, header):
    Path(name).write_bytes(content := header + b" slides with a figure by Matplotlib")
    assert "was not overwritten" in run_plot(f"cat dog --out {name}").output
    assert Path(name).read_bytes() == content

    Path(name).unlink()
    assert run_plot(f"cat dog --out {name}").exit_code == 0
    first = Path(name).read_bytes()
    assert run_plot(f"man to woman: cat dog --out {name}").exit_code == 0
    assert first.startswith(header) and Path(name).read_bytes() != first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("king - --out new.png", "a word is missing after + or -"),
        ("--out new.png", "there are no words"),
        ("king - king --out new.png", "cancel out"),
        ("cat to cat --out new.png", "cancel out"),
        ("king quen --out new.html", "Did you mean queen"),
        ("king cats --out new.png", "The shipped table has it: use --vectors shipped."),
        ("king --out new.txt", ".html, .png, .svg or .pdf"),
        ("king --compare shipped --out new.png", "must end in .html"),
        ("king --vectors missing.txt --out new.png", "missing.txt"),
    ],
)
def test_error_names_its_cause_and_writes_nothing(run_plot, arguments, message):
    result = run_plot(arguments)
    assert (result.exit_code, message in result.output) == (1, True), result.output
    assert not list(Path().glob("new.*"))


def test_page_holds_both_tables_and_no_directory_name(run_plot, tmp_path):
    assert run_plot("--compare small.txt --out page.html").exit_code == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert '"compare": "small.txt (2)"' in page
    assert page.count('"tsne": "') == 2
    assert tmp_path.name not in page


def test_page_of_the_shipped_vectors_is_under_10_mb(run_plot):
    assert run_plot("--vectors shipped --no-tsne --out page.html").exit_code == 0
    tsne_size = 25_000 * 2 * 4 * 4 / 3  # float32 coordinates in base64
    assert 3e6 < Path("page.html").stat().st_size + tsne_size < 10e6
