"""Work that was right on the student's machine gets its marks, or a person is asked."""

import json
import shutil
import zipfile
from collections import namedtuple
from contextlib import closing
from importlib.metadata import version

import numpy as np
import pytest

from hw3.marking.spec import Answer
from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.errors import KitError
from hw3_autograder.marking.scorecard import _mark_test_cell
from hw3_autograder.notebook import Template
from hw3_autograder.sandbox.backends import LandlockSandbox
from hw3_autograder.sandbox.driver import _convert_score
from hw3_autograder.settings import Limits
from kit import (
    AUTOMATIC_POINTS,
    find_cell_index,
    grade_in_sandbox,
    insert_cell,
    make_markdown_cell,
    run_hw3,
)

COSINE = "def cosine(u, v):\n    return u @ v / math.sqrt(u @ u * (v @ v))"


def list_reviewed(result):
    return {name for name, item in result.items.items() if item.question and name != "Q4"}


def add_saved_output(notebook, name, text):
    output = {"output_type": "display_data", "data": {"text/plain": text}, "metadata": {}}
    notebook["cells"][find_cell_index(notebook, name)]["outputs"] = [output]
    return notebook


@pytest.mark.parametrize(
    "answers",
    [
        {"cosine": f"import no_such_package, math\n{COSINE}"},
        {"cosine": "from math import no_such_name, sqrt\n" + COSINE.replace("math.", "")},
        {
            "Z_1": "from __future__ import annotations\nZ_1 = W_1 @ A_in + b_1",
            "cosine": "import math\n" + COSINE.replace("(u, v)", "(u: NDArray, v) -> Real"),
        },
        {"Z_1": "import asyncio\nZ_1 = await asyncio.sleep(0.01, W_1 @ A_in + b_1)"},
        {"Z_1": "import json\nZ_1 = json.load(open('hw3/data/homework.json'))['W_1'] @ A_in + b_1"},
        {"Z_1": "open('hw3/data/toy.txt').read()\nimport no_such_package\nZ_1 = W_1 @ A_in + b_1"},
    ],
)
def test_the_mark_is_given_where_it_can_be(factory, graded, answers):
    result = graded(factory.build_solved(**answers))
    assert (result.total, list_reviewed(result)) == (AUTOMATIC_POINTS, set())


def test_an_import_that_is_added_to_the_setup_cell_counts(factory, graded):
    notebook = factory.build_solved(cosine=COSINE)
    setup = notebook["cells"][find_cell_index(notebook, "setup")]
    setup["source"] = setup["source"].replace("import numpy as np", "import numpy as np, math")
    assert graded(notebook).total == AUTOMATIC_POINTS


@pytest.mark.parametrize(
    ("above", "body"),
    [
        ("import no_such_package as fast", "return fast.cosine(u, v)"),
        (
            "import no_such_package\nlength = no_such_package.norm",
            "return u @ v / length(u) / length(v)",
        ),
        ("from no_such_package import *", "return u @ v / norm(u) / norm(v)"),
        ("one = float(open('mine.txt').read())", "return one * u @ v / np.sqrt(u @ u * (v @ v))"),
        ("", "np.removed_in_this_version(u)\n    return u @ v / np.sqrt(u @ u * (v @ v))"),
        ("", "return float(u[None] * v[None]) / np.sqrt(u @ u * (v @ v))"),
        ("", "return u @ v / np.sqrt(u @ u * (v @ v)) if t'{u}' ?? 1 else 0"),
        ("", "__import__('time').sleep(9)\n    return u @ v / np.sqrt(u @ u * (v @ v))"),
    ],
    ids=range(8),
)
def test_otherwise_a_person_is_asked_about_that_item_alone(factory, graded, above, body):
    notebook = factory.build_solved("slip", cosine=f"def cosine(u, v):\n    {body}")
    result = graded(insert_cell(notebook, "build_vocab", above))
    assert "student's machine" in result.items["cosine"].question
    assert list_reviewed(result) - {"Z_1" if "*" in above else ""} == {"cosine"}


def test_a_check_that_failed_for_the_student_too_settles_it(factory, graded):
    code = "def one_hot(indices, n):\n    M = np.zeros(n, len(indices))\n"
    code += "    M[indices, range(len(indices))] = 1\n    return M"
    assert list_reviewed(graded(factory.build_solved(one_hot=code))) == {"one_hot"}
    result = graded(
        add_saved_output(factory.build_solved(one_hot=code), "one_hot", "✗ `one_hot`: not yet.")
    )
    assert (result.points["one_hot"], list_reviewed(result)) == (1.5, set())


def test_a_saved_tick_earns_nothing_but_asks_for_a_look(factory, graded):
    result = graded(
        add_saved_output(
            factory.build_solved("dot"), "cosine", "✓ `cosine` is right. 2 of 2 points."
        )
    )
    assert (result.points["cosine"], list_reviewed(result)) == (1, {"cosine"})


@pytest.mark.parametrize(
    "typed",
    [
        "[[12, 4], [2, 16], [13, 2], [-16, 1]",
        "np.array([12, 4], [2, 16], [13, 2], [-16, 1])",
        "np.array([\n[12, 4]\n[2 16],\n[13, 2],\n[-16, 1]])",
    ],
)
def test_a_typo_in_a_typed_matrix_costs_a_little_and_only_once(factory, graded, typed):
    result = graded(factory.build_solved(Z_1=f"Z_1 = {typed}"))
    assert (result.total, result.lost, list_reviewed(result)) == (
        AUTOMATIC_POINTS - 1,
        {"Z_1"},
        set(),
    )


def test_a_wrong_formula_that_is_then_used_costs_once(factory, graded):
    mean = "def grad_b_out(dA_out, Z_out, A_1, W_out):\n"
    mean += "    return (dA_out * (Z_out > 0)).mean(1)[:, None]"
    result = graded(factory.build_solved(grad_b_out=mean))
    assert (result.points["grad_b_out"], result.points["db_out"], result.total) == (
        1,
        3,
        AUTOMATIC_POINTS - 2,
    )


def test_a_comma_that_is_missing_before_a_minus(factory, graded):
    result = graded(
        factory.build_solved(W_out_new="W_out_new = [[2.64, -1.06, 1.61 -4], [1, -5, -1, 3]]")
    )
    assert result.points["W_out_new"] == 0.75


def test_a_full_disk_stops_the_run_and_marks_nobody(pristine, factory, monkeypatch):
    with closing(LandlockSandbox(Limits())) as sandbox:
        template = Template(load_assignment(pristine))
        monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(80_000))
        with pytest.raises(KitError, match="set TMPDIR"):
            grade_in_sandbox(sandbox, template, factory.build_solved())


@pytest.mark.parametrize(
    ("ending", "points", "needs_review"),
    [
        ("np.float64(0)", 0, 0),
        ("False", 0, 0),
        ("np.True_", 2, 0),
        ("np.int64(1)", 1, 0),
        ("-1", 0, 1),
        ("'ok'", 0, 1),
        ("3", 0, 1),
    ],
)
def test_an_instructors_own_test_cell_earns_what_it_ends_in(ending, points, needs_review):
    feedback, given = _mark_test_cell(Answer(_convert_score(eval(ending, {"np": np}))), 2, "")
    assert (given, bool(feedback.question)) == (points, needs_review)


def test_the_handout_and_gradescope_ask_for_the_versions_that_grade(course):
    run_hw3("gradescope", "--course", course)
    pin = "numpy=={}.{}.*".format(*version("numpy").split("."))
    assert pin in zipfile.ZipFile(course / "hw3-gradescope.zip").read("requirements.txt").decode()
    handout = zipfile.ZipFile(course / "hw3-handout.zip")
    assert pin in handout.read("hw3-handout/requirements.txt").decode()
    assert "-r requirements.txt" in handout.read("hw3-handout/environment.yml").decode()


def test_an_editors_badge_is_no_essay(factory, graded):
    notebook = factory.build_solved(Q4="")
    badge = '<a href="https://example.org/hw3.ipynb"><img src="badge.svg" alt="Open In Colab"/></a>'
    notebook["cells"].insert(0, make_markdown_cell(badge))
    assert graded(notebook).points["Q4"] == 0


def test_an_essay_keeps_the_lines_that_the_handout_has_too(factory, graded):
    essay = "| Size | Memory | Speed |\n|---|---|---|\n| 50 | small | fast |"
    assert graded(factory.build_solved(Q4=essay)).items["Q4"].text == essay


def test_a_notebook_that_was_saved_as_windows_1252_keeps_its_accents(factory, graded):
    essay = "Zoë’s café serves 300 dimensions."
    text = json.dumps(factory.build_solved(Q4=essay), ensure_ascii=False)
    result = graded(text.encode("cp1252", "ignore"))
    assert result.items["Q4"].text == essay and "cp1252" in result.notes
