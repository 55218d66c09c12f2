"""A damaged notebook gets the marks that its answers earn."""

import copy
import json
import random

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hw3_autograder.authoring.assignment import get_nbgrader_metadata
from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.cli.synthetic import ESSAY
from hw3_autograder.errors import UnreadableSubmissionError
from hw3_autograder.notebook import (
    Dependencies,
    Template,
    parse_notebook,
    recover_notebook,
    split_statements,
)
from kit import AUTOMATIC_POINTS, find_cell_index, insert_cell, make_code_cell, make_markdown_cell


def list_answer_cells(notebook):
    return [
        cell
        for cell in notebook["cells"]
        if get_nbgrader_metadata(cell).get("solution") and cell["cell_type"] == "code"
    ]


def paste_each_cell_twice(notebook):
    notebook["cells"] = [copy.deepcopy(cell) for cell in notebook["cells"] for _ in range(2)]


def paste_notebook_twice(notebook):
    notebook["cells"] *= 2


def delete_all_but_answers(notebook):
    notebook["cells"] = [
        cell for cell in notebook["cells"] if get_nbgrader_metadata(cell).get("solution")
    ]


def reverse_cells(notebook):
    notebook["cells"].reverse()


def strip_metadata(notebook):
    notebook["metadata"] = {}
    for cell in notebook["cells"]:
        cell["metadata"] = {}
        cell.pop("id", None)


def reverse_and_strip_metadata(notebook):
    strip_metadata(notebook)
    reverse_cells(notebook)


def split_cells(notebook):
    for name in ("dW_1-answer", "cbow_step-answer"):
        top = notebook["cells"][find_cell_index(notebook, name)]
        top["source"], _, rest = top["source"].rstrip().rpartition("\n")
        notebook["cells"].insert(find_cell_index(notebook, name) + 1, make_code_cell(rest))


def join_even_cells(notebook):
    pairs = zip(
        notebook["cells"][::2], [*notebook["cells"][1::2], make_code_cell("")], strict=False
    )
    notebook["cells"] = [
        first | {"source": first["source"] + "\n\n" + second["source"]} for first, second in pairs
    ]


def join_odd_cells(notebook):
    notebook["cells"].insert(0, make_code_cell(""))
    join_even_cells(notebook)


def merge_all_code(notebook):
    source = "\n".join(cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "code")
    notebook["cells"] = [
        make_code_cell(source + "\nfor i in range(3):\n    Z_1 = A_1 = i"),
        make_markdown_cell(ESSAY),
    ]


def convert_answers_to_markdown(notebook):
    for cell in list_answer_cells(notebook):
        cell["cell_type"] = "markdown"


def convert_to_markdown_and_strip_metadata(notebook):
    convert_answers_to_markdown(notebook)
    strip_metadata(notebook)


def convert_prose_to_code(notebook):
    for cell in notebook["cells"]:
        cell["cell_type"] = "code"


def insert_foreign_cell(notebook):
    other = make_code_cell("W_1 = np.eye(3)\nassert parse('x') == 1")
    other["metadata"] = {"nbgrader": {"grade_id": "hw2-q1", "grade": True, "points": 5}}
    notebook["cells"].insert(find_cell_index(notebook, "Z_1-answer"), other)


def move_answers_to_end(notebook):
    for cell in list_answer_cells(notebook):
        notebook["cells"].append(make_code_cell(cell["source"]))
        cell["source"] = "# YOUR CODE HERE\nraise NotImplementedError()"


def move_answers_above_stubs(notebook):
    for cell in list_answer_cells(notebook):
        name = get_nbgrader_metadata(cell)["grade_id"].removesuffix("-answer")
        notebook["cells"].insert(notebook["cells"].index(cell), make_code_cell(cell["source"]))
        cell["source"] = (
            f"def {name}(x):\n    'To do'" if "def " in cell["source"] else f"{name} = ..."
        )


def move_answers_to_test_cells(notebook):
    for cell in list_answer_cells(notebook):
        test = notebook["cells"][notebook["cells"].index(cell) + 1]
        test["source"], cell["source"] = cell["source"] + "\n" + test["source"], ""


def define_helpers_last(notebook):
    notebook["cells"][find_cell_index(notebook, "A_1-answer")]["source"] = "A_1 = my_relu(Z_1)"
    notebook["cells"][find_cell_index(notebook, "cosine-answer")]["source"] = (
        "def cosine(u, v): return u @ v / n(u) / n(v)"
    )
    notebook["cells"].append(
        make_code_cell("def my_relu(x): return x * (x > 0)\nn = np.linalg.norm")
    )


def reuse_names_in_loop(notebook):
    del notebook["cells"][find_cell_index(notebook, "Z_1")]
    insert_cell(
        notebook, "softmax-answer", "for i in range(3):\n    Z_1 = dW_1 = np.ones((4, 2)) * i"
    )


def set_foreign_kernel(notebook):
    notebook["metadata"]["kernelspec"] = {"name": "conda-env-nlp-py", "language": "R"}


def add_colab_artifacts(notebook):
    notebook.update(nbformat_minor=0)
    for cell in notebook["cells"]:
        cell["metadata"] |= {"id": cell.pop("id"), "outputId": "x", "executionInfo": {"user": {}}}
    first = notebook["cells"][find_cell_index(notebook, "A_in_shape-answer")]
    first["source"] = (
        "from google.colab import drive\ndrive.mount('/content/drive')\n!pip install hw3\n"
        "%cd hw3-handout\n%matplotlib inline\n%env A=1\nfiles = !ls\n" + first["source"]
    )
    notebook["cells"][find_cell_index(notebook, "Z_out-answer")]["source"] = (
        "%%time\nZ_out = W_out @ A_1 + b_out"
    )
    notebook["cells"][find_cell_index(notebook, "A_1-answer")]["source"] = (
        "%time A_1 = np.maximum(Z_1, 0)\ndisplay(A_1)"
    )


def convert_to_crlf(notebook):
    for cell in notebook["cells"]:
        cell["source"] = cell["source"].replace("\n", "\r\n")


def edit_locked_cells(notebook):
    givens = notebook["cells"][find_cell_index(notebook, "givens")]
    givens["source"] += "\nW_1 = W_1 * 2"
    notebook["cells"][find_cell_index(notebook, "setup")]["source"] = ""


DAMAGE = {
    paste_each_cell_twice: "pasted twice",
    paste_notebook_twice: "pasted twice",
    delete_all_but_answers: "deleted",
    reverse_cells: "out of order",
    strip_metadata: "metadata is gone",
    reverse_and_strip_metadata: "metadata is gone",
    split_cells: "split",
    join_even_cells: "joined",
    join_odd_cells: "joined",
    merge_all_code: "joined",
    convert_answers_to_markdown: "markdown cell was run",
    convert_to_markdown_and_strip_metadata: "markdown cell was run",
    convert_prose_to_code: "",
    insert_foreign_cell: "another assignment",
    move_answers_to_end: "outside their own cells",
    move_answers_above_stubs: "outside their own cells",
    move_answers_to_test_cells: "outside their own cells",
    define_helpers_last: "",
    reuse_names_in_loop: "deleted",
    set_foreign_kernel: "conda-env-nlp-py",
    add_colab_artifacts: "magics",
    convert_to_crlf: "",
    edit_locked_cells: "",
}


@pytest.fixture(scope="module")
def clean(factory, graded):
    return graded(factory.build_solved("slip", "slope", "overflow"))


@pytest.fixture(scope="module")
def recover(pristine):
    """Parse and recover a notebook, or a file's bytes, without running it."""
    template = Template(load_assignment(pristine))

    def recover_data(notebook):
        data = notebook if isinstance(notebook, bytes) else json.dumps(notebook).encode()
        return recover_notebook(parse_notebook(data), template)

    return recover_data


@pytest.mark.parametrize("damage", DAMAGE, ids=lambda damage: damage.__name__)
def test_damage_changes_no_mark(factory, graded, clean, damage):
    notebook = factory.build_solved("slip", "slope", "overflow")
    damage(notebook)
    result = graded(notebook)
    assert clean.total == AUTOMATIC_POINTS - 5 and not clean.notes
    assert result.points == clean.points
    assert result.items["Q4"].text == ESSAY
    assert DAMAGE[damage] in result.notes


@pytest.mark.parametrize(
    "damage", list(DAMAGE)[:6] + list(DAMAGE)[7:9], ids=lambda damage: damage.__name__
)
def test_a_damaged_blank_notebook_is_a_final_zero(factory, graded, damage):
    notebook = factory.build_notebook({})
    damage(notebook)
    assert set(graded(notebook).points.values()) == {0}


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5, 47])
def test_any_shuffle_with_copies_and_deletions(factory, graded, seed, strip):
    rng = random.Random(seed)
    notebook = factory.build_solved("slip")
    cells = [
        cell
        for cell in notebook["cells"]
        if get_nbgrader_metadata(cell).get("solution") or rng.random() < 0.7
    ]
    notebook["cells"] = copy.deepcopy(cells + rng.sample(cells, 10))
    rng.shuffle(notebook["cells"])
    if strip:
        strip_metadata(notebook)
    result = graded(notebook)
    assert result.total == AUTOMATIC_POINTS - 0.5
    assert ESSAY in result.items["Q4"].text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_encoding_changes_no_mark(factory, graded, encoding):
    text = json.dumps(factory.build_solved(), ensure_ascii=False)
    assert graded(text.encode(encoding, "replace")).total == AUTOMATIC_POINTS


def test_nbformat_3_is_read(factory, graded):
    old = nbformat.convert(nbformat.from_dict(factory.build_solved()), 3)
    result = graded(nbformat.writes(old, 3).encode())
    assert result.total == AUTOMATIC_POINTS and "old format" in result.notes


def test_an_answer_is_its_value_at_the_test_cell(factory, graded):
    later = insert_cell(factory.build_solved(), "dW_out-answer", "A_out = 7")
    assert graded(later).total == AUTOMATIC_POINTS
    corrected = insert_cell(
        factory.build_solved(A_out="A_out = 7"),
        "dW_out-answer",
        "A_out = A_1[:0].sum() + hw3.relu(Z_out)",
    )
    assert graded(corrected).lost == {"A_out"}
    del corrected["cells"][find_cell_index(corrected, "A_out")]
    assert graded(corrected).lost == set()


def test_a_syntax_error_costs_its_own_statement(factory, graded):
    result = graded(
        factory.build_solved(
            A_out="A_out = [[64, 0], [0, 0]", Z_out="oops oops\nZ_out = W_out @ A_1 + b_out"
        )
    )
    assert result.lost == {"A_out"}
    assert "brackets, commas" in result.items["A_out"].explanation[0]


@pytest.mark.parametrize(
    "cell",
    [
        make_markdown_cell(ESSAY),
        make_code_cell(f"# Q4: {ESSAY}"),
        make_code_cell(f'Q4 = """{ESSAY}"""'),
        make_code_cell(ESSAY),
    ],
    ids=["markdown", "comment", "string", "bare"],
)
@pytest.mark.parametrize("before", ["setup", "Q4", "build_vocab-answer", "toy_plot"])
def test_Q4_is_found_anywhere(factory, recover, cell, before):
    notebook = factory.build_notebook({})
    notebook["cells"].insert(find_cell_index(notebook, before), cell)
    assert ESSAY in recover(notebook).essays["Q4"]


@pytest.mark.parametrize(
    "source",
    [
        'Q4 = """- few: faster\n- many: richer"""',
        "answer = '''Small: fast, light.\nLarge: richer, slow.'''",
        "# Small ones are quick, and big ones know more.",
    ],
)
@pytest.mark.parametrize("before", ["b_out_new", "Q4", "toy_plot"])
def test_a_terse_Q4_in_code_is_found(factory, recover, source, before):
    assert source in recover(insert_cell(factory.build_solved(Q4=""), before, source)).essays["Q4"]


def test_comments_on_an_answer_are_not_taken_for_Q4(factory, graded):
    commented = "# multiply the weights by the input and add the bias\nZ_1 = W_1 @ A_in + b_1"
    assert graded(factory.build_solved(Q4="", Z_1=commented)).points["Q4"] == 0


def test_a_checked_correction_below_the_test_cell_is_flagged(factory, graded):
    notebook = insert_cell(
        factory.build_solved("slip"), "A_1-answer", "Z_1 = W_1 @ A_in + b_1\nhw3.check('Z_1')"
    )
    assert "below its test cell" in graded(notebook).items["Z_1"].question


def test_building_the_arrays_for_Q1_does_not_spoil_Q2(factory, graded):
    built = "W_1 = np.zeros((hd_1, vocab_size))\nW_1_shape = W_1.shape"
    assert graded(factory.build_solved(W_1_shape=built)).total == AUTOMATIC_POINTS


def test_other_given_numbers_are_flagged(factory, graded):
    notebook = factory.build_solved(Z_1="Z_1 = [[1, 2], [3, 4], [5, 6], [7, 8]]")
    givens = notebook["cells"][find_cell_index(notebook, "givens")]
    givens["source"] = givens["source"].replace("[3, 2, -1,", "[1, 1, 1,")
    assert "other given numbers" in graded(notebook).items["Z_1"].question


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"<!DOCTYPE html>", "web page"),
        (b"import numpy as np", "script"),
        (b'{"cells": [\n<<<<<<< HEAD\n]}', "merge conflict"),
        (b'{"cells": [],\n}', "damaged at line"),
        (b'{"a":' * 100_000, "nested"),
        (b"[]", "plain text|not a notebook"),
        (b'{"cells": 7}', "no cells"),
        (json.dumps({"cells": [make_code_cell("x = 1")]}).encode(), "not this homework"),
        (json.dumps({"cells": [make_code_cell("")] * 5001}).encode(), "more than 5,000 cells"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_names_its_cause(recover, data, cause):
    with pytest.raises(UnreadableSubmissionError, match=cause):
        recover(data)


@given(st.floats(0.001, 0.999))
def test_a_file_cut_anywhere_is_called_truncated(factory, recover, share):
    data = json.dumps(factory.build_solved(), indent=1).encode()
    with pytest.raises(UnreadableSubmissionError, match="truncated"):
        recover(data[: int(share * len(data))])


def test_checking_the_essay_is_no_accident(factory, graded):
    result = graded(insert_cell(factory.build_solved(), "Z_1", "hw3.check('Q4')"))
    assert result.total == AUTOMATIC_POINTS and not result.accidents


DEEPNOTE_FOOTER = (
    "<a style='display:flex' href='https://deepnote.com?utm_source=created-in-deepnote-cell'>\n"
    "<img alt='Created in deepnote.com' src='data:image/svg+xml;base64,PD94bWw=' > </img>\n"
    "Created in <span style='font-weight:600'>Deepnote</span></a>"
)
COLAB_BADGE = '<a href="https://example.org/a" target="_parent"><img src="b.svg" alt="Open"/></a>'


@pytest.mark.parametrize("source", [DEEPNOTE_FOOTER, COLAB_BADGE, "[![Open it here](a.svg)](b)"])
@pytest.mark.parametrize("essay", ["", ESSAY])
def test_an_editors_own_cell_is_no_essay(factory, recover, source, essay):
    notebook = factory.build_solved(Q4=essay)
    for index in (len(notebook["cells"]), find_cell_index(notebook, "Q4"), 0):
        notebook["cells"].insert(index, make_markdown_cell(source))
    assert recover(notebook).essays == {"Q4": essay}


def test_an_attached_picture_belongs_to_the_essay(factory, graded):
    notebook = factory.build_solved(Q4="![plot](attachment:a.png)")
    notebook["cells"][find_cell_index(notebook, "Q4")]["attachments"] = {
        "a.png": {"image/png": "AAAA"}
    }
    assert graded(notebook).items["Q4"].images == ["data:image/png;base64,AAAA"]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"text/html": '<div data-hw3-item="Z_1" data-hw3-passed="true">Richtig'}, {"Z_1": True}),
        ({"text/html": ['<div data-hw3-item="Z_1" ', 'data-hw3-passed="false">']}, {"Z_1": False}),
        ({"text/plain": "✓ `Z_1` is right. 4 of 4 points."}, {"Z_1": True}),  # from version 0.2.0
        ({"text/plain": "✗ `Z_1`: not yet."}, {"Z_1": False}),
        ({"text/plain": "Z_1 is right"}, {}),
    ],
)
def test_a_saved_check_is_recognised(factory, recover, data, expected):
    notebook = factory.build_solved()
    notebook["cells"][find_cell_index(notebook, "Z_1")]["outputs"] = [{"data": data}]
    assert recover(notebook).saved_checks == expected


@pytest.mark.parametrize(
    ("source", "bound", "used"),
    [
        ("lazy import json, os.path", {"json", "os"}, set()),
        ("lazy from math import log as ln", {"ln"}, set()),
        ("flat = [*row for row in rows]", {"flat"}, {"rows"}),
        ("merged = {**part for part in parts}", {"merged"}, {"parts"}),
        ('label = t"{W_1["a"]!r:>{width}}"', {"label"}, {"W_1", "width"}),
        ("def first[T](items: list[T]) -> T:\n    return items[0]", {"first"}, set()),
        ("try:\n    n = parse()\nexcept KeyError, ValueError:\n    n = 0", {"n"}, {"parse"}),
    ],
)
@pytest.mark.parametrize("prefix", ["", "%matplotlib inline\n", "oops oops\n"])
def test_python_3_15_syntax_is_split(source, bound, used, prefix):
    statements = [each for each in split_statements(prefix + source) if each.bound_names]
    assert not any(statement.has_syntax_error for statement in statements)
    assert {*statement.bound_names for statement in statements} == bound
    assert {*statement.used_names for statement in statements} >= used
    assert all(each.code.startswith("lazy") == source.startswith("lazy") for each in statements)


def test_a_lazy_import_below_a_function_is_part_of_its_code(factory, recover, pristine):
    notebook = factory.build_solved(
        cosine="def cosine(u, v):\n    return u @ v / norm(u) / norm(v)"
    )
    notebook["cells"].append(make_code_cell("lazy from numpy.linalg import norm, det"))
    dependencies = Dependencies(recover(notebook), Template(load_assignment(pristine)))
    assert dependencies.get_code("cosine", ()).endswith("\nlazy from numpy.linalg import norm")


def test_right_answers_in_python_3_15_syntax_lose_nothing(factory, graded):
    notebook = factory.build_solved(
        A_in_shape="A_in_shape = [*(size,) for size in (vocab_size, batch_size)]",
        A_1="lazy from numpy import clip\nnote = t'{Z_1}'\nA_1 = clip(Z_1, 0, None)",
        build_vocab="def build_vocab(tokens):\n"
        "    words = sorted({token.lower() for token in tokens})\n"
        "    return frozendict({**{word: index} for index, word in enumerate(words)})",
    )
    assert graded(notebook).total == AUTOMATIC_POINTS
