"""An instructor's own items, added as docs/homework.md shows, get all that built-in ones get."""

import gzip
import shutil
import sys
import zipfile
from contextlib import closing

import nbformat
import pytest
from nbclient import NotebookClient

from authoring_helpers import DOCUMENTED_CELLS, make_item_cells, make_notebook
from hw3.homework.specs import CHECKS_FILE
from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.cli.synthetic import NotebookFactory
from hw3_autograder.course import Course
from hw3_autograder.files import serialize_notebook, write_file
from hw3_autograder.notebook import Template
from hw3_autograder.sandbox.backends import LandlockSandbox
from hw3_autograder.settings import Limits
from kit import (
    grade_in_sandbox,
    make_code_cell,
    make_markdown_cell,
    read_grades,
    read_scores,
    run_hw3,
    run_nbgrader,
    submit_notebooks,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it grades with confinement")

PPMI, PPMI_TEST, MATRIX, MATRIX_TEST, _, DISTANCE_TEST = DOCUMENTED_CELLS
GIVENS = MATRIX.partition("C_1 = ...")[0]
BODY = '\n    "To do."\n    ### BEGIN SOLUTION\n    return {}\n    ### END SOLUTION'
DISTANCE = "def distance(u, v):" + BODY.format("np.linalg.norm(np.subtract(u, v))")
ASSERTS = "assert twice(2) == 4\n### BEGIN HIDDEN TESTS\nassert twice(3) == 6\n### END HIDDEN TESTS"
EXPECTED = "def ppmi(C):\n    E = np.outer(C.sum(1), C.sum(0)) / C.sum()\n    return "


def make_value_cells(name, expression):
    solution = f"{name} = ...\n### BEGIN SOLUTION\n{name} = {expression}\n### END SOLUTION"
    return make_item_cells(name, solution, f'hw3.check("{name}")')


@pytest.fixture(scope="module")
def own_course(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("own"))
    notebook = make_notebook(
        make_markdown_cell("# Counting words (1 point)") | {"id": "title"},
        *make_item_cells("ppmi", PPMI, PPMI_TEST, 4),
        *make_item_cells("C_1", MATRIX, MATRIX_TEST, 4),
        *make_value_cells("totals", "C_1.sum(axis=1) + C_1[0]"),
        *make_value_cells("P_1", "ppmi(C_1)"),
        *make_item_cells("distance", DISTANCE, DISTANCE_TEST),
        *make_item_cells("twice", "def twice(n):" + BODY.format("2 * n"), ASSERTS),
        make_code_cell('hw3.hint("ppmi", 3)\nhw3.hint("C_1", 3)') | {"id": "hints"},
        make_code_cell("hw3.summary()") | {"id": "summary"},
    )
    write_file(course.source, serialize_notebook(notebook))
    output = run_hw3("release", "--course", course.root)
    assert "6 items, 16 points" in output and "inputs of ppmi" not in output
    return course


@pytest.fixture(scope="module")
def grade(own_course):
    template, factory = Template(load_assignment(own_course)), NotebookFactory(own_course)
    with closing(LandlockSandbox(Limits())) as sandbox:
        yield lambda **answers: grade_in_sandbox(sandbox, template, factory.build_solved(**answers))


def test_the_title_and_its_points_follow_the_notebook(own_course):
    assert load_assignment(own_course).title == "Counting words"
    readme = zipfile.ZipFile(own_course.handout).read("hw3-handout/README.md")
    assert readme.startswith(b"# Counting words\n")
    assert ">16 points<" in own_course.released.read_text()


def test_the_key_has_the_items(own_course):
    key = nbformat.read(own_course.key, 4).cells[0].source
    assert "np.log2" in key and r"0 & 3 & 2 \\ 3 & 2 & 2 \\ 2 & 2 & 0" in key


def test_the_handout_has_no_solution_and_no_hidden_input(own_course):
    checks = zipfile.ZipFile(own_course.handout).read(f"hw3-handout/hw3/data/{CHECKS_FILE}")
    text = gzip.decompress(checks).decode() + own_course.released.read_text()
    assert [part for part in ("log2", "np.outer", "zip(", "[3, 5, 9]") if part in text] == []


@pytest.mark.parametrize(
    ("name", "answer", "points", "words"),
    [
        ("ppmi", EXPECTED + "np.log2(np.where(C > E, C / E, 1))", 4, "Right"),
        ("ppmi", EXPECTED + "np.log(np.maximum(C / E, 1))", 2, "natural logarithm"),
        ("ppmi", EXPECTED + "np.log2(np.maximum(C / E, 1)", 3, "line 3"),
        ("ppmi", EXPECTED + "np.log2(np.maximum(C / e, 1))", 3, "line 3"),
        ("ppmi", EXPECTED + "np.log2(C / E)", 2, "line 3"),
        ("ppmi", EXPECTED + "np.log2(np.maximum(C / E, 1)).T", 2, "transposed"),
        (
            "ppmi",
            EXPECTED.replace("C.sum(0)", "C.sum(1)") + "np.log2((C / E).clip(1))",
            2,
            "line 2",
        ),
        ("ppmi", EXPECTED.replace(" / C.sum()", "") + "np.log2((C / E).clip(1))", 2, "line 2"),
        ("ppmi", "def ppmi(C):\n    return C", 0, "none of the work"),
        ("C_1", "C_1 = [[0, 3, 2], [3, 2, 2], [2, 1, 0]]", 3.43, "row 3, column 2"),
        ("C_1", "C_1 = [[0, 3, 2], [3, 1, 2], [2, 2, 0]]", 3.43, "row 2, column 2"),
        ("C_1", "C_1 = [[0, 1, 1], [1, 1, 1], [1, 1, 0]]", 2, "replaced by 1"),
        ("C_1", "C_1 = [[0, 2, 1], [1, 1, 1], [1, 1, 0]]", 2, "one direction"),
        ("C_1", "C_1 = [[0, 3, 2], [3, 2, 2] [2, 2, 0]]", 3, "brackets"),
        ("distance", "def distance(u, v):\n    return np.sum(np.subtract(u, v) ** 2)", 1, "line 2"),
    ],
)
def test_an_honest_wrong_answer_is_explained(grade, name, answer, points, words):
    result = grade(**{name: f"{GIVENS}{answer}" if name == "C_1" else answer})
    feedback = result.items[name]
    assert (result.points[name], feedback.reason) == (points, None), feedback.as_text()
    assert words in feedback.as_text()


def test_an_error_is_carried_forward_through_an_expression_and_a_function(grade):
    result = grade(C_1=f"{GIVENS}C_1 = np.array([[0, 3, 2], [3, 2, 2], [2, 1, 0]])")
    assert result.lost == {"C_1"}
    assert result.items["totals"].verdict == result.items["P_1"].verdict == "carried forward"


def test_the_handouts_checks_hints_and_summary_know_the_items(own_course, tmp_path):
    zipfile.ZipFile(own_course.handout).extractall(tmp_path)
    answers = {"ppmi": EXPECTED + "np.log2(np.maximum(C * E, 1))", "P_1": "P_1 = ..."}
    notebook = nbformat.from_dict(NotebookFactory(own_course).build_solved(**answers))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path / "hw3-handout"}}).execute()
    output = {cell.id: str(cell.get("outputs")) for cell in notebook.cells}
    assert "2 of 4 points" in output["ppmi"] and "of `ppmi`" in output["ppmi"]
    assert "4 of 4 points" in output["C_1"] and "is right" in output["distance"]
    assert "independent words" in output["hints"] and "shape (3, 3)" in output["hints"]
    assert "follows from `text`, `words`" in output["hints"] and "other numbers" in output["hints"]
    assert "Expect 10 of the 14 points" in output["summary"]


def test_stock_nbgrader_gives_the_same_scores(own_course, tmp_path):
    course, factory = shutil.copytree(own_course.root, tmp_path / "c"), NotebookFactory(own_course)
    wrong = factory.build_solved(
        ppmi=EXPECTED + "np.log2(C / E)",
        C_1=f"{GIVENS}C_1 = [[0, 3, 2], [3, 2, 2], [2, 1, 0]]",
        P_1="P_1 = ...",
        distance="distance = lambda u, v: 5",
        twice="twice = lambda n: 4",
    )
    submit_notebooks(course, wrong=wrong)
    run_hw3("grade", "--course", course)
    assert read_grades(course)["wrong"]["total"] == "7.43"
    expected = read_scores(course)
    (course / "nbgrader_config.py").unlink()
    run_nbgrader(course, "generate_assignment", "hw3", "--force")  # now with whole hidden blocks
    run_nbgrader(course, "autograde", "hw3", "--force")
    assert read_scores(course) == expected
