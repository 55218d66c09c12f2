"""Properties of a function's mark, on correct solutions with random faults put in."""

import ast
from functools import cache

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from function_answers import check_source, get_share, grade_source
from hw3.marking.spec import Verdict
from in_process import compile_master

NAMES = ["skipgram_pairs", "softmax", "cross_entropy", "count_vectors", "tf_idf", "cosine"]
#: Faults as (correct text, wrong text), written apart from the edits that the search knows.
FAULTS = [
    ("axis=0", "axis=1"),
    ("axis=1", "axis=0"),
    ("shape[1]", "shape[0]"),
    ("shape[0]", "shape[1]"),
    ("np.log(", "np.log1p("),
    ("np.exp(", "np.exp2("),
    ("np.max(", "np.median("),
    ("np.zeros(", "np.ones("),
    (" + 1", " + 2"),
    (" += ", " -= "),
    (" / ", " * "),
    ("> 0", "> 1"),
    ("** 2", "** 3"),
    ("max(0,", "max(1,"),
    ("!=", "<"),
]


@cache
def list_fault_pairs():
    """Return (name, source with one fault, that source with a second fault on another line)."""
    pairs = []
    for name in NAMES:
        for solution in compile_master().items[name].solutions[1:]:
            for index, once in list_faulty_versions(solution):
                pairs += [
                    (name, once, twice) for i, twice in list_faulty_versions(once) if i > index
                ]
    return pairs


def list_faulty_versions(source):
    lines = source.split("\n")
    return [
        (index, "\n".join([*lines[:index], line.replace(right, wrong, 1), *lines[index + 1 :]]))
        for index, line in enumerate(lines)
        for right, wrong in FAULTS
        if right in line
    ]


grade_once = cache(grade_source)
fault_pairs = st.deferred(lambda: st.sampled_from(list_fault_pairs()))


@settings(max_examples=15)
@given(fault_pairs)
def test_one_fault_costs_once_and_a_second_never_raises_the_mark(pair):
    name, once, twice = pair
    first, second = grade_once(name, once), grade_once(name, twice)
    assume(Verdict.RIGHT not in (first.verdict, second.verdict))
    assert get_share(first) == 0.5
    assert get_share(second) <= get_share(first)


@settings(max_examples=10)
@given(fault_pairs)
def test_grade_is_never_below_the_check(pair):
    name, _, source = pair
    assert get_share(grade_once(name, source)) >= get_share(check_source(name, source))


@settings(max_examples=8)
@given(fault_pairs)
def test_stated_repair_is_right(pair):
    name, _, source = pair
    assume(edit := grade_once(name, source).edit)
    assert grade_source(name, edit.after).verdict is Verdict.RIGHT


@settings(max_examples=6)
@given(fault_pairs)
def test_mark_does_not_depend_on_layout_or_variable_names(pair):
    name, _, source = pair
    tree = ast.parse(source)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    parameters = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    variables = {node.id for node in names if isinstance(node.ctx, ast.Store)} - parameters
    for node in names:
        node.id = f"my_{node.id}" if node.id in variables else node.id
    renamed = ast.unparse(tree).replace("    ", "\t").replace(":\n", ":  # a comment\n")
    assert get_share(grade_source(name, renamed)) == get_share(grade_once(name, source))


@pytest.mark.parametrize("index", [0, -1])
def test_mark_does_not_depend_on_the_answers_graded_before_it(index):
    name, _, source = list_fault_pairs()[index]
    alone = grade_source(name, source)
    for other_name, classmate, _ in list_fault_pairs()[index :: 10 if index == 0 else -10][:2]:
        grade_source(other_name, classmate)
    after_classmates = grade_source(name, source)
    assert (after_classmates.edit, after_classmates.causes) == (alone.edit, alone.causes)
