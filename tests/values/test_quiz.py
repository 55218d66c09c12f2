"""hw3 quiz writes sheets with their own numbers, and a key that matches them."""

import html
import re

import numpy as np
import pytest

from authoring_helpers import edit_source, make_item_cells
from hw3.homework.specs import MATRICES, Problem
from kit import find_cell_index, make_markdown_cell, replace_in_file, run_hw3
from paper import HOMEWORK, compute_answers


def write_quiz(course, variant_count):
    """Return the HTML of each variant's sheet and of its key."""
    run_hw3("quiz", "--course", course, "--variants", variant_count)
    pages = (course / name for name in ("hw3-quiz.html", "hw3-quiz-key.html"))
    return [re.findall(r"(?s)<article.*?</article>", page.read_text("utf-8")) for page in pages]


def strip_tags(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup)).replace("−", "-")


def parse_matrices(markup):
    return [
        [[float(strip_tags(cell)) for cell in row.split("</mtd>")[:-1]] for row in rows[:-1]]
        for rows in (table.split("</mtr>") for table in re.findall("<mtable>.*?</mtable>", markup))
    ]


def test_each_key_solves_its_own_sheet(course):
    sheets, keys = write_quiz(course, 3)
    assert len({str(parse_matrices(sheet)) for sheet in sheets}) == 3
    for sheet, key in zip(sheets, keys, strict=True):
        givens = dict(zip(MATRICES, parse_matrices(sheet), strict=True))  # and so no answer
        problem = Problem(1, 1, 1, **givens, lr=0.01)
        assert not np.array_equal(problem.W_1, HOMEWORK.W_1)
        wrong = compute_answers(problem, dZ_out="dA_out * (Z_out >= 0)")["dW_out"]
        for matrix in [*compute_answers(problem).values(), wrong]:
            assert matrix.round(2).tolist() in parse_matrices(key)
        assert re.search(r"Variant \d-\w{4}", sheet)[0] in key
        grids = re.findall(r'(?s)<table class="grid">.*?</table>', sheet)
        shapes = {(grid.count("<tr>"), grid.count("<td>") // grid.count("<tr>")) for grid in grids}
        assert shapes == {answer.shape for answer in compute_answers(problem).values()}
        text = strip_tags(sheet)
        assert re.findall(r"(Q\d\w?)\. ", text) == ["Q1", "Q2", "Q3", "Q3a", "Q3b", "Q3c", "Q4"]
        assert "cell" not in text and "Model answer" not in text
    assert "Model answer" in keys[-1]


def test_more_variants_keep_the_earlier_ones(course):
    (first,), _ = write_quiz(course, 1)
    assert write_quiz(course, 2)[0][0] == first


def test_the_wording_comes_from_a_comment_or_the_cell_above_an_added_item(course):
    def add_shape_question(notebook):
        solution = "C_shape = ...\n### BEGIN SOLUTION\nC_shape = vocab_size, hd_1\n### END SOLUTION"
        text = make_markdown_cell("Give the shape of the context matrix.") | {"id": "context"}
        index = find_cell_index(notebook, "A_out_shape") + 1
        cells = make_item_cells("C_shape", solution, 'hw3.check("C_shape")')
        notebook["cells"][index:index] = [text, *cells]

    edit_source(course, add_shape_question)
    old = "A person marks this question."
    replace_in_file(course / "source/hw3/hw3.ipynb", old, f"{old} <!-- quiz: Why not 2? -->")
    run_hw3("release", "--course", course)
    (sheet,), _ = write_quiz(course, 1)
    assert "Why not 2?" in sheet and "GloVe" not in sheet
    assert sheet.count("shape of the context matrix") == 1


@pytest.mark.parametrize("count", [0, -1, 501])
def test_a_variant_count_out_of_range_is_refused(course, count):
    assert "from 1 to 500" in run_hw3("quiz", "--course", course, "--variants", count, status=1)


def test_another_file_is_not_overwritten(course):
    (course / "hw3-quiz-key.html").write_text("my notes")
    assert "hw3-quiz-key.html" in run_hw3("quiz", "--course", course, status=1)
    assert (course / "hw3-quiz-key.html").read_text() == "my notes"
    assert not (course / "hw3-quiz.html").exists()
