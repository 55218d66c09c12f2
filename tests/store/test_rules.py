"""The pure rules: which attempt counts, as in docs/attempts.md, and when a manual grade stands."""

from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hw3_autograder.lms.identity import Identity
from hw3_autograder.store.attempts import (
    Attempt,
    AttemptConflict,
    add_attempt,
    add_selection,
    select_attempt,
)
from hw3_autograder.store.manual_grades import ItemResult, ManualGrade


def make_attempt(name, lms="moodle", answered=1, **fields):
    return Attempt(name, identity=Identity(lms), answered=answered, **fields)


def select_after_importing(attempts):
    attempt, conflict = select_attempt(reduce(add_attempt, attempts, []))
    return attempt.sha256, conflict


@given(st.lists(st.integers(1, 9), min_size=1), st.sampled_from(["blackboard", "canvas"]))
def test_the_latest_upload_counts_in_any_order_of_downloads(days, lms):
    fields = [{"serial": day} if lms == "canvas" else {"time": f"2032-10-0{day}"} for day in days]
    attempts = [make_attempt(str(day), lms, **each) for day, each in zip(days, fields, strict=True)]
    assert select_after_importing(attempts) == (str(max(days)), None)


@given(st.lists(st.sampled_from("ABC"), min_size=1))
def test_the_file_that_is_in_the_directory_now_counts(names):
    attempts = [make_attempt(name, "", origin="submitted", is_overwritable=True) for name in names]
    assert select_after_importing(attempts) == (names[-1], None)


def test_a_selected_attempt_keeps_the_time_of_its_import():
    attempts = [make_attempt(name, imported_at=f"2032-10-0{name}") for name in "12"]
    selected = select_attempt(add_selection(attempts, attempts[0])).attempt
    assert (selected.sha256, selected.imported_at) == ("1", "2032-10-01")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {"answered": 0}, ("first", "LATER_INCOMPLETE")),
        ({}, {"answered": 0.5}, ("second", None)),
        ({}, {"answered": 0, "unreadable": "a PDF"}, ("first", "LATER_UNREADABLE")),
        ({"lms": ""}, {}, ("first", "UPLOAD_AFTER_EMAIL")),
        ({}, {"lms": "", "is_backdated": True}, ("second", "OLDER_EMAIL")),
        ({"file_date": "2032-10-16"}, {"file_date": "2032-10-14"}, ("first", "OLDER_FILE_DATE")),
        ({"answered": 0, "unreadable": "cut"}, {"answered": 0}, ("second", "EARLIER_UNREADABLE")),
        ({"upload_hash": "both"}, {"upload_hash": "both"}, ("second", "SEVERAL_NOTEBOOKS")),
    ],
)
def test_each_conflict(first, second, expected):
    attempts = [make_attempt("first", **first), make_attempt("second", **second)]
    assert select_after_importing(attempts) == (
        expected[0],
        expected[1] and AttemptConflict[expected[1]],
    )


@pytest.mark.parametrize(
    ("notebook", "automatic_points", "expected"),
    [
        ("other", 1, True),
        ("other", 1.5, False),
        ("same", 0, True),
        ("same", 3, True),
        ("same", 4, False),
        ("same", None, False),
    ],
)
def test_a_manual_grade_of_2_over_an_automatic_1(notebook, automatic_points, expected):
    grade = ManualGrade(0.5, notebook="same", answer_hash="answer", automatic=0.25)
    assert (
        grade.is_current(ItemResult(automatic_points, 4, "wrong", "answer"), notebook) is expected
    )
