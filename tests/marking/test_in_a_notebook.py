"""The checks and the summary in a real kernel, with the accidents of a real session."""

import re
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from hw3_autograder.files import NOTEBOOKS
from kit import find_cell_index, make_code_cell


def run_cells(cells, tmp_path):
    notebook = nbformat.from_dict(
        {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    )
    NotebookClient(
        notebook, allow_errors=True, resources={"metadata": {"path": tmp_path}}
    ).execute()
    return [
        "".join(
            each.get("data", {}).get("text/plain", each.get("text", ""))
            for each in cell.get("outputs", [])
        )
        for cell in notebook.cells
    ]


def test_what_the_checks_say(factory, tmp_path):
    handout = factory.build_notebook({})
    start = [
        handout["cells"][find_cell_index(handout, name)]["source"] for name in ("setup", "givens")
    ]
    script = [
        (start[0].replace('"numpy": "', '"numpy": "0'), ""),
        ('hw3.check("Z_1")', "First run the cell above that begins `PROBLEM =`.\nYou have numpy"),
        (start[1], ""),
        ('hw3.check("Z_1")', "Run the cell above that defines it"),
        ("hw3.solved()", ""),
        ("Z_1 = W_1 @ A_in + b_1", ""),
        ('hw3.check("Z_1")', "✓ `Z_1` is right. 4 of 4 points."),
        ("Z_1 = W_1 * A_in + b_1", ""),
        ("2 + 2", "4"),
        ('hw3.check("Z_1")', "✗ `Z_1`: not yet. 0 of 4 points as it stands.\nThere is no answer"),
        ("%%capture\nZ_1 = W_1 @ A_in + b_1", ""),
        ('hw3.check("Z_1")', "is right"),
        ("values = hw3.forward(PROBLEM.network, A_in)\nZ_1 = values.Z_1", ""),
        ('hw3.check("Z_1")', "0 of 4 points as it stands.\nIt was computed with the helper's"),
        ("Z_1 = W_1 @ A_in + b_1\nprint(Z_1 == values.Z_1)\nhw3.check('Z_1')", "is right"),
        ("A_1 = hw3.forward(PROBLEM.network, A_in).A_1\nhw3.check('A_1')", "with the helper's"),
        ("A_1 = Z_1 + 1\nZ_1 = Z_1 + 0", ""),
        ("A_1 = Z_1 + 1\nhw3.check('A_1')", "0 of 2 points as it stands.\nIt "),
        ("Z_1 = W_1 @ A_in + b_1\nprint(Z_2)", ""),
        ('hw3.check("Z_1")', "is right"),
        ("Z_1 = [[12, 4], [2, 16], [13, 2], [-16, 1]", ""),
        ('hw3.check("Z_1")', "3 of 4 points as it stands.\nPython cannot read it as typed"),
        ("hw3.summary()", "First fix the typo in `Z_1`"),
        ("Z_1 = W_1 @ A_in", ""),
        ('hw3.check("Z_1")', "◐ `Z_1`: not yet. 2 of 4 points"),
        ("Z_1 = W_1 @ A_in + b_1\ndZ_out = [[3, 0], [7, 0]]\ndA_1 = W_out.T @ dZ_out", ""),
        ('hw3.check("dZ_out")', "`dZ_out`: not yet.\nIt is off in row 2, column 1"),
        ('hw3.check("dA_1")', "It follows correctly from your `dZ_out`"),
        ("def predicted_labels(A_out):\n    return A_out.argmax(0)", ""),
        ("def predicted_labels(A_out)\n    return np.argmax(A_out, 0)", ""),
        ('hw3.check("predicted_labels")', "1.5 of 2 points as it stands.\nYour code is one typo"),
        ("def predicted_labels(A_out):\n    x = A_out.argmax(0)\n   return x", ""),
        ('hw3.check("predicted_labels")', "1.5 of 2 points as it stands.\nYour code is one typo"),
        ("def tfidf(counts):\n    return counts", ""),
        ('hw3.check("tf_idf")', "If your `tfidf` is meant to be it"),
        ('hw3.check("cosine")', "has not seen"),
        ("def cosine(u, v):\n    return u @ v / np.sqrt(u @ u * (v @ v))", ""),
        ("hw3.homework.session.TIMEOUT_SECONDS = 0.5\ndef softmax(Z):\n    while True: pass", ""),
        ('hw3.check("softmax")', "does a loop never end?"),
        ("def softmax(Z):\n    E = np.exp(Z - Z.max(0))\n    return E / E.sum(0)", ""),
        ("nearest = 3", ""),
        ('hw3.check("nearest")', "`nearest` is not a function now"),
        ("Z_1 = W_1 @ A_in * 3\nA_1 = np.maximum(Z_1, 0)", ""),
        ("Z_1 = W_1 @ A_in + b_1", ""),
        ('hw3.check("A_1")', "You have set `Z_1` since. First run this answer's cell again."),
        ("W_1 -= 1\nW_1_new = W_1", ""),
        ('hw3.check("W_1_new")', "work on a `.copy()`"),
        ("1 / 0", ""),
        ("hw3.summary()", "which begins `1 / 0`, stopped with `ZeroDivisionError"),
        ("hw3.summary()", "Not run yet: `A_in_shape`"),
        ("hw3.summary()", "✓ cosine "),
    ]
    outputs = run_cells([make_code_cell(source) for source, _ in script], tmp_path)
    assert [
        (step, text) for step, text in zip(script, outputs, strict=True) if step[1] not in text
    ] == []
    assert "✓ softmax " in outputs[-1]
    assert sum("You have numpy" in text for text in outputs if not text.startswith("No total")) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it grades")
def test_the_summary_and_each_check_agree_with_grading(factory, graded, tmp_path):
    notebook = factory.build_solved(
        *("rows", "slip", "slope", "no mask", "ascent", "edge"),
        one_hot="",
        softmax="def softmax(Z):\n    E = np.exp(Z - Z.min(0))\n    return E / E.sum(0)",
        pca_points=factory.solutions["pca_points"] + "\nZ_1 = A_out = 'used for something else'",
        grad_b_out="def grad_b_out(dA_out, Z_out, A_1, W_out):\n    return dZ_out.sum(1)",
        db_out="db_out = [3, 0]",
        count_vectors="rows = []\ndef count_vectors(documents, vocab):\n    for w in vocab:\n"
        "        rows.append([d.count(w) for d in documents])\n    return np.array(rows)",
    )
    result, outputs = graded(notebook), run_cells(notebook["cells"], tmp_path)
    assert "Not answered yet: `one_hot`." in outputs[-1] and "5 points for `Q4`" in outputs[-1]
    assert "dZ_out" in result.items["grad_b_out"].as_text()
    checked = {}
    for name in result.points.keys() - {"Q4", "numerical_gradient", "negative_sampling"}:
        output = outputs[find_cell_index(notebook, name)]
        checked[name] = float(re.search(r" ([\d.]+) of ", output)[1])
        assert f"{name} {checked[name]:g} /" in " ".join(outputs[-1].split())
    assert outputs[-1].startswith(f"Expect {round(sum(checked.values()), 2):g} of the 95 points")
    # Only grading has correct solutions, as stand-ins and to repair toward, so it may give more.
    raised = {name for name in checked if result.points[name] != checked[name]}
    assert raised <= {"grad_b_out", "count_vectors", "cbow_step"}
    assert all(result.points[name] > checked[name] for name in raised)


def test_the_summary_works_in_the_practice_notebook(tmp_path):
    cells = nbformat.read(NOTEBOOKS / "practice.ipynb", 4).cells
    answer = "Z_1 = W_1 @ A_in + b_1\nhw3.check('Z_1')\nhw3.summary()"
    assert "1 of the 19 answers" in run_cells([*cells, make_code_cell(answer)], tmp_path)[-1]
