"""Behaviour of Windows, macOS and Colab, simulated on this system."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from hw3 import files
from hw3_autograder.course import Course
from hw3_autograder.errors import ImportRejectedError
from hw3_autograder.files import MASTER, NOTEBOOKS, PACKAGE, read_notebook, write_file
from hw3_autograder.gradescope import build
from hw3_autograder.ingest import reject_name_collisions
from kit import AUTOMATIC_POINTS, find_cell_index

ROOT = Path(__file__).parents[2]


@pytest.fixture
def lock_file(tmp_path, monkeypatch):
    """Return a function that gives a file whose next `failure_count` replacements fail."""
    replace, path = Path.replace, tmp_path / "grades.csv"
    monkeypatch.setattr(files, "PAUSES", [0, 0])
    path.write_text("old")

    def create_locked_file(failure_count):
        errors = [PermissionError(13, "Access is denied")] * failure_count

        def replace_or_fail(draft, target):
            if errors:
                raise errors.pop()
            return replace(draft, target)

        monkeypatch.setattr(Path, "replace", replace_or_fail)
        return path

    return create_locked_file


def test_a_file_that_is_locked_briefly_is_replaced(lock_file):
    write_file(path := lock_file(2), "new")
    assert path.read_text() == "new"


def test_a_file_that_stays_open_is_named_and_left_whole(lock_file):
    with pytest.raises(PermissionError, match=r"grades\.csv could not be replaced.* Excel"):
        write_file(path := lock_file(99), "new")
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]
    write_file(path, "old")  # with nothing to change, it may stay open


def test_names_that_differ_in_case_are_refused_where_the_disk_ignores_it(tmp_path):
    for name in ("records", "RECORDS"):  # both spellings exist, as on Windows and macOS
        (tmp_path / name).mkdir(exist_ok=True)
    reject_name_collisions(["Sam", "Sami", "Sám"], tmp_path / "records")
    with pytest.raises(ImportRejectedError, match="'Sam' and 'sam'"):
        reject_name_collisions(["sam", "Jo", "Sam"], tmp_path / "records")


def test_piped_output_is_utf_8_whatever_the_code_page(tmp_path):
    command = [sys.executable, "-c", "from hw3_autograder.cli import main; main()"]
    result = subprocess.run(
        [*command, "grade", "--course", tmp_path / "Nguyễn"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        input=b"",
        capture_output=True,
    )
    assert "Nguyễn".encode() in result.stderr


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a clone")
def test_a_checkout_with_autocrlf_has_the_same_bytes(tmp_path):
    git = ["git", "-C", ROOT, "-c", "core.autocrlf=true"]
    subprocess.run([*git, "checkout-index", "--all", f"--prefix={tmp_path}/"], check=True)
    for path in [*tmp_path.rglob("*.sh"), *tmp_path.rglob("run_autograder"), tmp_path / "Makefile"]:
        assert b"\r" not in path.read_bytes()
    for name in ("vectors.bin", "counts.npz", "toy.txt"):
        assert (tmp_path / "data" / name).read_bytes() == (files.DATA / name).read_bytes()


def test_scripts_with_windows_line_ends_reach_gradescope_without_them(course, monkeypatch):
    directory = PACKAGE / "gradescope"
    for name in build.SCRIPTS:
        (course / name).write_bytes((directory / name).read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setattr(build, "__file__", str(course / "build.py"))
    build.build_autograder_zip(Course(course), course / "grader.zip")
    archive = zipfile.ZipFile(course / "grader.zip")
    assert [archive.read(name) for name in build.SCRIPTS] == [
        (directory / name).read_bytes() for name in build.SCRIPTS
    ]


def test_every_notebook_starts_with_the_same_set_up_for_colab():
    starts = [
        next(x["source"] for x in read_notebook(path)["cells"] if x["cell_type"] == "code")
        for path in [NOTEBOOKS / "practice.ipynb", MASTER, *NOTEBOOKS.glob("*.ipynb")]
    ]
    assert len(starts) == 6 and "google.colab" in starts[0]
    assert all(starts[0] in start for start in starts)


def test_work_saved_by_colab_or_without_its_set_up_grades_as_before(factory, graded):
    notebook = factory.build_solved()
    first = notebook["cells"][find_cell_index(notebook, "setup")]
    assert "google.colab" in first["source"] and "EDITION" in first["source"]
    first["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "The helper is ready."}]
    result = graded(json.dumps(notebook).encode())
    assert (result.total, result.notes, result.accidents) == (AUTOMATIC_POINTS, "", "")
    first["source"] = first["source"][first["source"].index("import numpy") :]
    result = graded(notebook)
    assert (result.total, result.notes, result.accidents) == (AUTOMATIC_POINTS, "", "")
