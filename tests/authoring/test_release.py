"""Releasing, the handout, and an instructor's own changes."""

import gzip
import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from packaging.requirements import Requirement

from authoring_helpers import add_cells, make_item_cells
from hw3_autograder import settings
from hw3_autograder.authoring import release
from hw3_autograder.authoring.assignment import get_max_points, get_nbgrader_metadata, parse_problem
from hw3_autograder.authoring.function_compiler import HIDDEN_SEED
from hw3_autograder.authoring.handout import list_requirements
from hw3_autograder.authoring.source_notebook import STAMP
from hw3_autograder.cli.synthetic import NotebookFactory
from hw3_autograder.course import Course
from hw3_autograder.files import MASTER, NOTEBOOKS, read_notebook, serialize_notebook
from kit import (
    find_cell_index,
    make_markdown_cell,
    read_grades,
    read_scores,
    replace_in_file,
    run_hw3,
    run_nbgrader,
    set_points,
    submit_notebooks,
    write_points,
)
from paper import HOMEWORK

ROOT = Path(__file__).parents[2]


def remove_stamp(notebook):
    """Without the release's name and the versions, which differ from machine to machine."""
    return notebook | {
        "cells": [cell | {"source": STAMP.sub("", cell["source"])} for cell in notebook["cells"]]
    }


def test_the_students_notebook_is_what_nbgrader_generates(course):
    run_nbgrader(course, "generate_assignment", "hw3", "--force")
    generated = read_notebook(course / "release/hw3/hw3.ipynb")
    assert remove_stamp(generated) == remove_stamp(read_notebook(NOTEBOOKS / "hw3.ipynb")), (
        "make notebook"
    )
    assert remove_stamp(read_notebook(course / "source/hw3/hw3.ipynb")) == read_notebook(MASTER)


def test_the_points_are_the_homeworks(course):
    points = get_max_points(read_notebook(course / "source/hw3/hw3.ipynb"))
    assert sum(list(points.values())[:23]) == 52 and points["Q4"] == 5
    assert sum(list(points.values())[23:]) == 48


def test_the_handout_holds_no_secret(pristine, factory):
    with zipfile.ZipFile(pristine.handout) as handout:
        contents = {name: handout.read(name) for name in handout.namelist()}
    contents |= {
        key: gzip.decompress(data) for key, data in contents.items() if key.endswith(".json.gz")
    }
    files = {name: content.decode(errors="ignore") for name, content in contents.items()}
    assert not [name for name in files if name.endswith(("rebuild.py", "sources.py"))]
    for name in ("build_vocab", "skipgram_pairs", "count_vectors", "tf_idf", "train_epoch"):
        assert not any(
            f"def {name}(" in text for key, text in files.items() if key != "hw3-handout/hw3.ipynb"
        )
    everything = "\n".join([*files, *files.values()])
    for secret in (
        "autograder",
        "BEGIN SOLUTION",
        "HIDDEN TESTS",
        str(HIDDEN_SEED),
        f"{HIDDEN_SEED:_}",
    ):
        assert secret not in everything
    master = read_notebook(MASTER)
    for line in filter(None, master["cells"][find_cell_index(master, "Q4")]["source"].splitlines()):
        assert line[:40] not in everything
    notebook = json.loads(files["hw3-handout/hw3.ipynb"])
    shown = "\n".join("".join(cell["source"]) for cell in notebook["cells"])
    for solution in factory.solutions.values():
        assert solution.partition("hw3.check")[0].strip().splitlines()[-1] not in shown


@pytest.mark.parametrize("name", ["hw3.ipynb", "practice.ipynb"])
def test_an_untouched_notebook_runs_without_a_traceback(name, tmp_path):
    notebook = nbformat.read(NOTEBOOKS / name, 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert "not yet" in str(outputs) and "is right" not in str(outputs)
    assert not [output for output in outputs if output.get("name") == "stderr"]


def test_the_handouts_packages_are_the_helpers_and_colabs_versions_meet_them():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = [Requirement(dependency).name for dependency in dependencies]
    requirements = [*map(Requirement, list_requirements())]
    assert {each.name for each in requirements} == {*names[: names.index("nbgrader")]}
    colab = (ROOT / "tests/platforms/colab-versions.txt").read_text()
    versions = dict(re.findall(r"(?m)^(\S+)==(\S+)", colab))
    for requirement in requirements:
        assert (
            requirement.name not in versions or versions[requirement.name] in requirement.specifier
        )


def test_the_wheel_and_the_handout_state_both_python_versions(pristine):
    [wheel] = map(zipfile.ZipFile, pristine.root.glob("*.whl"))
    metadata = wheel.read(next(name for name in wheel.namelist() if name.endswith("METADATA")))
    readme = zipfile.ZipFile(pristine.handout).read("hw3-handout/README.md")
    assert b"Requires-Python: >=3.13" in metadata and b"grading uses 3.15" in metadata
    assert b"3.13 or later, while grading is on 3.15" in readme


def test_the_notebook_opens_with_teaching():
    cells = read_notebook(NOTEBOOKS / "hw3.ipynb")["cells"]
    first_code = next(cell for cell in cells if cell["cell_type"] == "code")
    assert "skip-gram" in cells[1]["source"] and cells.index(first_code) > 3
    assert first_code["metadata"]["jupyter"]["source_hidden"]


def test_an_unchanged_release_builds_nothing_and_a_lost_output_is_rebuilt(course, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(release, "_build_release", None)
        run_hw3("release", "--course", course)
    (course / "hw3-handout.zip").unlink()
    run_hw3("release", "--course", course)
    assert zipfile.is_zipfile(course / "hw3-handout.zip")


@pytest.mark.parametrize("name", ["hw3-handout.zip", "hw3-key.ipynb"])
def test_a_users_file_with_an_outputs_name_is_not_overwritten(course, name):
    (course / name).write_text("my own notes")
    assert "was not overwritten" in run_hw3("release", "--course", course, status=1)
    assert (course / name).read_text() == "my own notes"


def test_a_release_removes_copied_solutions_but_no_other_file(course):
    for name in ("source/hw3/backup.ipynb", "release/hw3/backup.ipynb", "release/hw3/notes.txt"):
        (course / name).write_text(Path(name).name)
    write_points(course, Z_1=5)
    assert "Left out: backup.ipynb." in run_hw3("release", "--course", course)
    names = {path.name for path in (course / "release/hw3").iterdir()}
    assert names == {"hw3.ipynb", "hw3-checks.json.gz", "notes.txt"}


def test_loading_a_release_imports_neither_the_compiler_nor_nbgrader(course):
    script = (
        "import sys, pathlib\nfrom hw3_autograder.course import Course\n"
        "from hw3_autograder.authoring.release import load_assignment\n"
        f"print(len(load_assignment(Course(pathlib.Path({str(course)!r}))).items), *sys.modules)"
    )
    count, *modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert count == "39" and not {"nbgrader", "hw3_autograder.authoring.compiler"} & {*modules}


def test_release_works_without_activating_the_environment(tmp_path):
    command = [Path(sys.executable).with_name("hw3"), "release", "--course", tmp_path / "a b"]
    subprocess.run(command, env=os.environ | {"PATH": os.defpath}, check=True)
    assert read_scores(tmp_path / "a b") == {}


def test_only_a_release_writes_the_source_and_the_handout(course, factory):
    source = course / "source/hw3/hw3.ipynb"
    submit_notebooks(course, a=factory.build_solved())
    replace_in_file(source, "How many dimensions?", "Small or large?")
    before = source.read_bytes(), (course / "hw3-handout.zip").read_bytes()
    assert "hw3 release" in run_hw3("grade", "--course", course, status=1)
    assert before == (source.read_bytes(), (course / "hw3-handout.zip").read_bytes())

    write_points(course, Z_1=6, Q4=10)
    assert "107 points" in run_hw3("release", "--course", course)
    released = (course / "release/hw3/hw3.ipynb").read_text()
    assert all(text in released for text in ("Small or large?", ">14 points<", ">107 points<"))


def test_a_question_that_is_added_counts_in_the_part_where_it_stands(course):
    source = course / "source/hw3/hw3.ipynb"
    notebook = read_notebook(source)
    essay = notebook["cells"][index := find_cell_index(notebook, "Q4")]
    added = essay | {
        "id": "Q5",
        "metadata": {"nbgrader": get_nbgrader_metadata(essay) | {"grade_id": "Q5"}},
    }
    notebook["cells"][index + 1 : index + 1] = [
        make_markdown_cell("### Q5. Why?") | {"id": "why"},
        added,
    ]
    source.write_text(serialize_notebook(notebook))
    set_points(course, negative_sampling=3)
    text = "\n".join(
        cell["source"] for cell in read_notebook(course / "release/hw3/hw3.ipynb")["cells"]
    )
    parts = re.findall(r"(?m)^##? (.*) \(<.*>(\d+) points", text)
    assert [points for _, points in parts] == ["108", "57", "48", "3"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[limits]", "[points]\nZ1 = 4\n[limits]", "'Z1', which is not an item"),
        ("[limits]", "[points]\nZ_1 = -4\n[limits]", ">= 0"),
        ("mistake_cost = 0.5", "mistake_cost = 0,5", "not valid TOML"),
        ("mistake_cost = 0.5", "mistake_cost = 50", "mistake_cost: Expected `float` <= 1"),
        ("seconds = 10", "second = 10", "unknown field `second`"),
    ],
)
def test_a_faulty_setting_is_named(course, old, new, words):
    replace_in_file(course / "hw3.toml", old, new)
    assert words in run_hw3("release", "--course", course, status=1)


def test_a_faulty_sheet_of_times_stops_only_the_commands_that_give_totals(course, factory):
    late = '[late]\ndeadline = "2032-10-15"\ntime_zone = "UTC"\ntimes = "times.csv"\n[limits]'
    replace_in_file(course / "hw3.toml", "[limits]", late)
    submit_notebooks(course, a=factory.build_solved())
    assert "Upload" in run_hw3("gradescope", "--course", course)
    assert "no such file" in run_hw3("grade", "--course", course, status=1)


def test_settings_may_stand_in_quotes(course):
    replace_in_file(
        course / "hw3.toml", "mistake_cost = 0.5", 'mistake_cost = "0.25"\nunconfined = "false"'
    )
    chosen = settings.load_settings(course / "hw3.toml")
    assert (chosen.mistake_cost, chosen.unconfined) == (0.25, False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"points": None}, 'check("Z_1")'),
        ({"points": "2"}, "points: '2' is not of type 'number'"),
        ({"points": float("nan")}, "its points are not a number"),
        ({"points": -1}, "points: -1 is less than the minimum"),
        ({"grade_id": "Z 1"}, "grade_id: 'Z 1' does not match"),
        ({"grade_id": "A_1"}, "Duplicate grade id: A_1"),  # as after copying a cell
    ],
)
def test_a_faulty_graded_cell_is_named_and_nothing_is_written(course, change, words):
    source = course / "source/hw3/hw3.ipynb"
    notebook = read_notebook(source)
    get_nbgrader_metadata(notebook["cells"][find_cell_index(notebook, "Z_1")]).update(change)
    source.write_text(text := serialize_notebook(notebook))
    assert words in run_hw3("release", "--course", course, status=1)
    assert source.read_text() == text


def test_new_numbers(course, factory):
    run_hw3("release", "--course", course, "--new-numbers")
    numbers = parse_problem(read_notebook(course / "source/hw3/hw3.ipynb")).as_data()
    assert "keeps them" in run_hw3("release", "--course", course, "--new-numbers")
    assert parse_problem(read_notebook(course / "release/hw3/hw3.ipynb")).as_data() == numbers
    assert numbers != HOMEWORK.as_data()
    assert "bmatrix" in nbformat.read(course / "hw3-key.ipynb", 4).cells[0].source

    term, old_answer = (
        NotebookFactory(Course(course)),
        "Z_1 = np.array([[12, 4], [2, 16], [13, 2], [-16, 1]])",
    )
    submit_notebooks(
        course,
        a=term.build_solved(),
        copied=term.build_solved(Z_1=old_answer),
        old=factory.build_solved(Z_1=old_answer),
    )
    run_hw3("grade", "--course", course)
    rows = read_grades(course)
    assert (rows["a"]["total"], float(rows["copied"]["Z_1"]) < 2) == ("95", True)
    assert rows["old"]["total"] == "95"  # by the numbers that it was handed out with
    assert rows["old"]["status"].endswith("should check Z_1")
    (course / "source/hw3/hw3.ipynb").write_bytes(MASTER.read_bytes())
    assert "graded work" in run_hw3("release", "--course", course, "--new-numbers", status=1)


def test_an_item_may_be_added_after_grading_unless_its_solution_fails_its_test(course, factory):
    submit_notebooks(course, early=factory.build_solved())
    run_hw3("grade", "--course", course)
    solution = (
        "def twice(n):\n    pass\n    ### BEGIN SOLUTION\n    return 2 * n\n    ### END SOLUTION"
    )
    add_cells(course, *make_item_cells("twice", solution, "assert twice(2) == 5"))
    handout = (course / "hw3-handout.zip").read_bytes()
    assert "the solution of twice" in run_hw3("release", "--course", course, status=1)
    assert (course / "hw3-handout.zip").read_bytes() == handout

    replace_in_file(course / "source/hw3/hw3.ipynb", "twice(2) == 5", "twice(2) == 4")
    run_hw3("release", "--course", course)
    submit_notebooks(course, late=NotebookFactory(Course(course)).build_solved())
    run_hw3("grade", "--course", course)
    totals = {student: row["total"] for student, row in read_grades(course).items()}
    assert totals == {"early": "95", "late": "97"}


@pytest.mark.parametrize("lr", ['"0.01"', "NaN", "null"])
def test_faulty_stored_numbers_are_named(course, lr):
    numbers = json.dumps(HOMEWORK.as_data()).replace("0.01", lr)
    (course / "hw3-numbers.json").write_text(numbers)
    assert "lr must hold only finite numbers" in run_hw3("release", "--course", course, status=1)
