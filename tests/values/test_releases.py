"""The homework changes after students have received it, and files of the course get damaged."""

import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from hw3.homework.specs import CHECKS_FILE
from hw3_autograder.authoring.assignment import get_nbgrader_metadata
from hw3_autograder.cli.synthetic import NotebookFactory
from hw3_autograder.course import Course
from hw3_autograder.files import read_notebook, serialize_notebook
from kit import find_cell_index, read_grades, replace_in_file, run_hw3, set_points, submit_notebooks
from quick import quick  # noqa: F401

SOURCE = "source/hw3/hw3.ipynb"


def add_essay(course):
    notebook = read_notebook(course / SOURCE)
    essay = notebook["cells"][index := find_cell_index(notebook, "Q4")]
    added = essay | {
        "id": "Q5",
        "metadata": {"nbgrader": get_nbgrader_metadata(essay) | {"grade_id": "Q5"}},
    }
    notebook["cells"].insert(index + 1, added)
    (course / SOURCE).write_text(serialize_notebook(notebook))


def strip_metadata(notebook):
    """Return `notebook` without cell IDs and metadata, as some editors save it."""
    return notebook | {"cells": [cell | {"id": "", "metadata": {}} for cell in notebook["cells"]]}


def test_nobody_loses_marks_on_what_their_release_did_not_ask(course, factory):
    optional = {"negative_sampling": "", "Q4": ""}
    add_essay(course)
    replace_in_file(course / SOURCE, "What do you gain", "What would you win")
    replace_in_file(
        course / SOURCE, "1 for the same direction", "1 for vectors that point the same way"
    )
    set_points(course, negative_sampling=2)
    submit_notebooks(
        course,
        early=factory.build_solved(**optional),
        essay=strip_metadata(factory.build_solved("dot", "slip")),
        now=NotebookFactory(Course(course)).build_solved("dot", Q5="", **optional),
    )
    run_hw3("grade", "--course", course)
    rows = read_grades(course)
    assert rows["now"]["status"] == "graded"
    assert all(name in rows["early"]["status"] for name in ("Q5", "negative_sampling"))
    assert "cosine" in rows["essay"]["status"] and "Z_1" not in rows["essay"]["status"]
    for page in ("autograded/essay/hw3/hw3.ipynb", "feedback/essay/hw3/hw3.html"):
        text = (course / page).read_text(encoding="utf-8")
        assert "What do you gain" in text and "What would you win" not in text
    report = (course / "report.html").read_text(encoding="utf-8")
    assert "earlier release" in report and "deleted" not in report


def test_a_handout_from_before_releases_were_named_is_recognised(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    add_essay(course := tmp_path / "course")
    run_hw3("release", "--course", course)
    run_hw3("grade", "--course", course, status=1)
    assert "Q5" in read_grades(course)["canvas-311"]["status"]
    assert "deleted" not in (course / "report.html").read_text(encoding="utf-8")


def test_nothing_beside_the_source_notebook_is_handed_out(course):
    course = course.rename(course.with_name("NLP [Fall 2032]"))
    (course / "source/hw3/old").mkdir()
    for name in ("hw3.ipynb.bak", "old/hw3.ipynb", "hw3 [1].ipynb", ".hw3.ipynb.swp"):
        shutil.copy(course / SOURCE, course / "source/hw3" / name)
    assert "Left out: hw3 [1].ipynb, hw3.ipynb.bak, old." in run_hw3("release", "--course", course)
    assert {path.name for path in (course / "release/hw3").rglob("*")} == {"hw3.ipynb", CHECKS_FILE}
    assert not any("bak" in name for name in zipfile.ZipFile(course / "hw3-handout.zip").namelist())


@pytest.mark.parametrize("name", ["hw3-records/release.json", "release/hw3/hw3.ipynb", SOURCE])
def test_a_damaged_file_is_named_and_changes_no_grade(course, factory, name):
    submit_notebooks(course, a=factory.build_solved("slip"))
    run_hw3("grade", "--course", course)
    before, path = read_grades(course), course / name
    path.write_bytes(path.read_bytes()[:100])
    assert path.name in run_hw3("grade", "--course", course, status=int(name == SOURCE))
    path.unlink()
    run_hw3("release", "--course", course)
    run_hw3("grade", "--course", course)
    assert read_grades(course) == before
