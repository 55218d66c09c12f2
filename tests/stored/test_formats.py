"""What users stored with earlier releases opens whole. Those releases made these archives."""

import gzip
import json
import pkgutil
import shutil
import sys
import tarfile
import tomllib
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from hw3.embeddings import load
from hw3.training import load_counts
from hw3_autograder.course import Course
from hw3_autograder.store import open_store
from hw3_autograder.store.editor import get_history
from kit import open_gradebook, read_grades, read_status, replace_in_file, run_hw3

needs_confinement = pytest.mark.skipif(sys.platform != "linux", reason="it grades")
MANUALLY_GRADED = {"Q4", "cosine", "skipgram_pairs"}  # in the course of format 2


def extract_archive(format_number, directory):
    with tarfile.open(Path(__file__).with_name(f"format-{format_number}.tar.xz")) as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture
def stored(tmp_path):
    return extract_archive(1, tmp_path)


@pytest.fixture
def format_2(tmp_path):
    return extract_archive(2, tmp_path / "format-2") / "course"


@pytest.fixture(params=[1, 2])
def any_format(request, tmp_path):
    return extract_archive(request.param, tmp_path)


def assert_unchanged(course, before):
    after = read_grades(course)
    assert {
        name: {column: after[name][column] for column in before[name]} for name in after
    } == before
    with open_gradebook(course) as gradebook:
        comment = gradebook.find_comment("Q4", "hw3", "hw3", "canvas-312").manual_comment
    assert comment in (course / "feedback/canvas-312/hw3/hw3.html").read_text(encoding="utf-8")


@needs_confinement
def test_a_course_keeps_its_grades_marks_and_late_policy(stored):
    course = stored / "course"
    before = read_grades(course)
    assert [row["total"] for row in before.values()] == ["102", "86.3", "99.25", "", "97"]
    run_hw3("grade", "--course", course, status=1)  # one submission is a PDF
    assert_unchanged(course, before)

    assert "[points]" in run_hw3("release", "--course", course)
    assert tomllib.loads((course / "hw3.toml").read_text()).keys() == {
        "mistake_cost",
        "limits",
        "late",
    }
    run_hw3("grade", stored / "first.zip", "--course", course, status=1)  # the earlier download
    assert_unchanged(course, before)


@needs_confinement
def test_points_that_were_changed_in_the_settings_are_never_ignored(stored):
    course = stored / "course"
    replace_in_file(course / "hw3.toml", "\ncosine = 2", "\ncosine = 4")
    assert "hw3 release" in run_hw3("grade", "--course", course, status=1)
    assert "104 points" in run_hw3("release", "--course", course)
    run_hw3("grade", "--course", course, status=1)
    assert read_grades(course)["canvas-311"]["total"] == "104"


def test_every_name_in_its_docs_and_notebooks_can_be_imported(any_format):
    lines, names = (
        (any_format / name).read_text().splitlines() for name in ("imports.txt", "names.txt")
    )
    assert len(lines) >= 18
    exec("\n".join(lines), {})
    assert names
    for name in names:
        pkgutil.resolve_name(name)  # raises if it is missing


@pytest.mark.parametrize("name", ["handed-out", "practice", "lecture"])
def test_a_notebook_that_was_handed_out_runs(any_format, name):
    notebook = nbformat.read(any_format / f"{name}.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": any_format}}).execute()
    assert '"stderr"' not in json.dumps(notebook)


def test_counts_and_vectors(stored):
    counts = load_counts(stored / "counts.npz")
    assert (counts.words[:4], counts.window, counts.tokens) == (["the", "sat", "on", "cat"], 2, 12)
    assert counts.pairs.toarray()[0].tolist() == [0, 4, 4, 2, 2, 2, 2]
    assert load(stored / "vectors.bin").words == counts.words


@needs_confinement
def test_a_replaced_attempt_is_kept_and_changed_totals_are_listed(stored):
    course = stored / "course"
    replace_in_file(
        course / "grades.csv", "canvas-313,graded,99.25", "canvas-313,graded,90"
    )  # as if by old rules
    output = run_hw3("grade", "--course", course, status=1)
    assert "have changed: 1\n  canvas-313: 90 -> 99.25\n" in output

    run_hw3("grade", "--course", course, "--student", "canvas-311", "--attempt", 1)
    assert float(read_grades(course)["canvas-311"]["total"]) < 102
    run_hw3("grade", stored / "second.zip", "--course", course, "--student", "canvas-311")
    assert read_status(course, "canvas-311") == ("graded", "102")


@needs_confinement
def test_a_damaged_record_of_format_1_settles_nothing(stored):
    course = stored / "course"
    (course / "hw3-records/students/canvas-311.json").write_text("{")
    run_hw3("grade", stored / "first.zip", "--course", course, status=1)  # the wrong one
    assert "the record was lost" in read_grades(course)["canvas-311"]["status"]
    run_hw3("grade", stored / "second.zip", "--course", course, status=1)
    assert read_status(course, "canvas-311") == ("Q4 awaits marking", "102")


def assert_same_grades(course, before):
    """Only an automatic mark may differ, by rising under the current marking rules."""
    after = read_grades(course)
    assert after.keys() == before.keys()
    assert after["canvas-315"]["status"] in ("graded", before["canvas-315"]["status"])  # a review
    before["canvas-315"]["status"] = after["canvas-315"]["status"]  # that the rules may now explain
    for student, row in before.items():
        assert after[student]["status"] == row["status"]
        gains = {
            column: float(after[student][column]) - float(old)
            for column, old in row.items()
            if old != after[student][column]
        }
        assert gains.pop("total", 0) == pytest.approx(sum(gains.values()))
        assert min(gains.values(), default=1) > 0 and not gains.keys() & MANUALLY_GRADED


@needs_confinement
def test_format_2_keeps_every_total_and_what_people_entered(format_2):
    expected, old_gradebook = read_grades(format_2), (format_2 / "gradebook.db").read_bytes()
    records = format_2 / "hw3-records/students"
    shutil.copy(records / "canvas-311.json", records / "canvas-311 (conflicted copy).json")
    (records / "._canvas-312.json").write_bytes(b"\0\5\26\7")
    (records / "canvas-314.json").write_text("{")  # the gradebook has its attempts too
    run_hw3("grade", "--course", format_2, status=1)
    assert_same_grades(format_2, expected)

    assert "97.14 → 101.14" in (format_2 / "report.html").read_text(encoding="utf-8")
    with open_store(Course(format_2)) as store:
        statuses = store.load_statuses()
        assert store.list_students(include_excluded=True) == sorted([*expected, "canvas-319"])
        essay = statuses["canvas-311"].manual["Q4"]
        assert (essay.author, essay.by_criteria, essay.criteria[0].points) == ("Ann", True, 4)
        assert statuses["canvas-311"].comments == {"Q4": "What about *overfitting*?"}
        assert "Tanimoto" in statuses["canvas-313"].comments["cosine"]
        assert statuses["canvas-314"].attempt is statuses["canvas-314"].attempts[0]
        history = get_history(store, statuses["canvas-317"])
        history = [entry for entry in history if entry.item == "skipgram_pairs"]
        assert (history[0].author, history[0].reason) == ("Ben", "regrade request")

    (format_2 / "gradebook.db").write_bytes(old_gradebook)
    run_hw3("grade", format_2.parent / "second.zip", "--course", format_2, status=1)
    assert_same_grades(format_2, expected)


@needs_confinement
def test_a_decision_of_format_2_applies_in_another_course(format_2, course):
    [copy] = format_2.glob("hw3-records/students/canvas-312.*.gz")
    (path := course.parent / "new.ipynb").write_bytes(gzip.decompress(copy.read_bytes()))
    shutil.copy(format_2 / "hw3-decisions.json", course)
    run_hw3("grade", path, "--student", "new", "--course", course)
    assert read_grades(course)["new"]["cosine"] == "0.5"
    assert "cosine" not in read_status(course, "new")[0]
