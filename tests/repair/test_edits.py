"""Edits are enumerated for any Python, and keep the layout of the student's code."""

import ast
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hw3.marking.edits import TYPO, list_candidates
from python_syntax import SOURCES

LOOP = """def pair_up(tokens, window):
    found = []  # the result
    for i in range(len(tokens)):
        if i<window:
            found.append((tokens[i], tokens[i+1]))
    return found"""


def apply_all(source, global_names=()):
    return [candidate.apply(source) for candidate in list_candidates(source, global_names)]


@pytest.mark.parametrize("source", SOURCES, ids=range(len(SOURCES)))
def test_any_syntax_has_edits(source):
    edited = [each for each in apply_all(source) if each != source]
    assert any(is_valid(each) for each in edited)


def is_valid(source):
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(ast.parse(source))
    except SyntaxError:
        return False


def test_statements_cover_every_node_type_of_this_python():
    used = {type(node) for source in SOURCES for node in ast.walk(ast.parse(source))}
    node_types = {*ast.stmt.__subclasses__(), *ast.expr.__subclasses__()}
    assert {each for each in node_types - used if each.__module__ == "ast"} == set()


def test_unknown_node_type_is_skipped(monkeypatch):
    class FutureExpression(ast.expr):
        _fields = ()

    tree = ast.parse(source := "def check(size):\n    return size + 1")
    operation = tree.body[0].body[0].value
    operation.right = ast.copy_location(FutureExpression(), operation.right)
    monkeypatch.setattr(ast, "parse", lambda source: tree)
    edited = apply_all(source)
    monkeypatch.undo()
    assert "def check(size):\n    return size - 1" in edited


def test_edit_keeps_comments_and_spacing():
    assert LOOP.replace("i<window", "i<=window") in apply_all(LOOP)


def test_deleting_a_term_is_tried_before_cancelling_it():
    edited = apply_all(LOOP)
    assert edited.index(LOOP.replace("i+1", "i")) < edited.index(LOOP.replace("i+1", "i*1"))


def test_repeated_misspelling_is_one_typo():
    source = LOOP.replace("tokens[", "token[")
    typos = [each.apply(source) for each in list_candidates(source) if each.rank == TYPO]
    assert LOOP in typos


@pytest.mark.parametrize(("right", "wrong"), [("i+1]))", "i+1])"), ("window:", "window")])
def test_syntax_error_has_an_edit_that_restores_the_source(right, wrong):
    assert LOOP in apply_all(LOOP.replace(right, wrong))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.data())
def test_edited_function_can_be_edited_again(data):
    source = data.draw(st.sampled_from([LOOP, *SOURCES]))
    edited = data.draw(st.sampled_from(apply_all(source)))
    with warnings.catch_warnings(action="ignore"):
        assert all(0 <= each.start <= each.end <= len(edited) for each in list_candidates(edited))
