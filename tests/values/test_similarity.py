"""similar.csv lists copies, and nobody who worked alone."""

import inspect
import random
import re
import tomllib
from pathlib import Path

import msgspec
import pytest

import hw3.cbow
import hw3.layers
from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.cli import demo
from hw3_autograder.marking.feedback import Feedback
from hw3_autograder.similarity import (
    HELPER,
    SOLUTIONS,
    Features,
    SharedError,
    SimilarPair,
    compare_features,
    extract_features,
    find_shared_errors,
    find_similar_essays,
    format_csv,
    hash_shingles,
)
from in_process import FUNCTION_NAMES, compile_master

ESSAYS = tomllib.loads(Path(demo.__file__).with_name("demo_essays.toml").read_text("utf-8"))


def find_essay_pairs(essays, handout=""):
    quoted = hash_shingles(handout)
    shingles = {
        author: [0 if each in quoted else each for each in hash_shingles(text)]
        for author, text in essays.items()
    }
    return {(first, second) for first, second, _ in find_similar_essays(shingles)}


def test_only_the_reworded_essay_is_listed():
    assert find_essay_pairs(ESSAYS) == {("emeka", "farid")}


@pytest.mark.parametrize(
    "disguise",
    [
        str.upper,
        lambda text: re.sub(r"[,.]", "", text).replace("\n", "  "),
        lambda text: ". ".join(reversed(text.split(". "))),
        lambda text: f"{ESSAYS['greta']} {text} {ESSAYS['bao']}",
    ],
)
def test_a_disguised_copy_is_found(disguise):
    essays = {"a": ESSAYS["kavya"], "b": ESSAYS["liam"], "c": disguise(ESSAYS["kavya"])}
    assert find_essay_pairs(essays) == {("a", "c")}


def test_short_answers_and_the_quoted_question_are_no_evidence():
    question = ESSAYS["carlos"]
    essays = {"a": ESSAYS["bao"], "b": ESSAYS["bao"], "c": f"{question} Few.", "d": question}
    assert find_essay_pairs(essays, handout=question) == set()


def test_a_text_that_many_hand_in_lists_each_of_them_in_few_rows():
    pairs = find_essay_pairs({str(i): ESSAYS["liam"] for i in range(200)})
    assert {*pair for pair in pairs} == set(map(str, range(200)))
    assert len(pairs) < 4 * 200


def build_independent_class(size, seed):
    """Weak students err in many items, and some wrong answers are far commoner than others."""
    rng = random.Random(seed)
    weakness = [rng.betavariate(0.7, 6) for _ in range(size)]
    return {
        f"s{i}": [
            SharedError(item, int(rng.paretovariate(0.3)), item)
            for item in "abcdefghijklmn"
            if rng.random() < weak
        ]
        for i, weak in enumerate(weakness)
    }


@pytest.mark.parametrize("size", [30, 300, 3000])
def test_chance_lists_nobody_and_a_copied_notebook_stands_out(size):
    students = build_independent_class(size, seed=size)
    assert list(find_shared_errors(students)) == []
    students["s1"] = students["s2"] = [SharedError(item, -1, item) for item in "abc"]
    assert list(find_shared_errors(students)) == [("s1", "s2", ["a", "b", "c"])]


def test_one_misunderstanding_that_spoils_many_items_is_one_coincidence():
    students = build_independent_class(30, seed=1)
    students["s1"] = students["s2"] = [SharedError(item, -1, "Q3") for item in "abcd"]
    assert list(find_shared_errors(students)) == []


@pytest.fixture(scope="module")
def find_pairs(pristine):
    """Map {student: {item: Feedback}} to the listed pairs, in a class with `size` students."""
    assignment = load_assignment(pristine)

    def find(work, size=30):
        others = {f"s{index}": {} for index in range(size - len(work))}
        features = {
            key: extract_features(each, assignment) for key, each in (work | others).items()
        }
        stored = msgspec.json.decode(msgspec.json.encode(features), type=dict[str, Features])
        pairs = compare_features(stored, assignment)
        return {(pair.student, pair.other): list(pair.items) for pair in pairs}

    return find


@pytest.mark.parametrize("size", [3, 17, 300])
@pytest.mark.parametrize("verdict", ["wrong", "partly right"])
def test_the_same_rare_matrices_in_Q2_and_Q3_are_listed(find_pairs, size, verdict):
    answers = {name: Feedback(verdict, behaviour=name) for name in ("Z_out", "dW_1")}
    assert find_pairs({"a": answers, "b": answers}, size) == {("a", "b"): ["Z_out", "dW_1"]}
    assert len(find_pairs(dict.fromkeys("abc", answers), size)) == 3


def test_wrong_matrices_in_one_question_or_with_a_known_cause_are_not_listed(find_pairs):
    one_question = {name: Feedback("wrong", behaviour=name) for name in ("dW_out", "W_1_new")}
    explained = {
        name: Feedback("known mistake", [], ["a"], behaviour=name) for name in ("Z_1", "db_1")
    }
    assert find_pairs({"a": one_question, "b": one_question, "c": explained, "d": explained}) == {}


def build_work(**code):
    return {item: Feedback("right", code=source) for item, source in code.items()}


def get_source_without_docstring(function):
    return re.sub(r'(?s)""".*?"""', "", inspect.getsource(function))


@pytest.mark.parametrize(
    ("item", "source"),
    [
        ("cbow_step", get_source_without_docstring(hw3.cbow.cbow_step)),
        ("cbow_step", demo.FROM_THE_HELPER),
        ("softmax", inspect.getsource(hw3.layers.softmax)),
    ],
    ids=["verbatim", "renamed", "docstring"],
)
def test_a_copy_of_the_helper_is_listed(find_pairs, item, source):
    assert find_pairs({"ida": build_work(**{item: source})}) == {("ida", HELPER): [item]}


def test_one_short_function_like_the_helpers_is_not_listed(find_pairs):
    source = get_source_without_docstring(hw3.layers.softmax)
    assert find_pairs({"ida": build_work(softmax=source)}) == {}


def test_a_student_id_stays_text_in_the_csv():
    assert format_csv([SimilarPair("=1+1", "b", ["x", "y"])]).split() == [
        "student,other,why",
        "'=1+1,b,x;",
        "y",
    ]


@pytest.mark.parametrize("copier_count", [1, 2, 30])
def test_verbatim_copies_of_the_solutions_are_listed(find_pairs, factory, copier_count):
    work = build_work(
        **{name: f"# mine\n{code}" for name, code in factory.solutions.items() if "def " in code}
    )
    pairs = find_pairs({f"c{index}": work for index in range(copier_count)})
    assert set(pairs) >= {(f"c{index}", SOLUTIONS) for index in range(copier_count)}
    assert {"train_epoch", "cbow_step"} <= set(pairs["c0", SOLUTIONS])


def test_other_correct_solutions_and_one_short_match_are_not_listed(find_pairs, factory):
    items = compile_master().items
    for index in (1, 2, 3):
        code = {
            name: items[name].solutions[1:][index % len(items[name].solutions[1:])]
            for name in FUNCTION_NAMES
            if items[name].solutions[1:]
        }
        assert (
            find_pairs({"ida": build_work(**code | {"one_hot": factory.solutions["one_hot"]})})
            == {}
        )
