"""Manual grades, group decisions, overrides, settings and erasure, through the store's API."""

import gzip
import re
import shutil
from dataclasses import replace
from datetime import datetime

import pytest

from hw3_autograder.course import Course
from hw3_autograder.errors import ConflictError, KitError
from hw3_autograder.grading import batch
from hw3_autograder.store import open_store
from hw3_autograder.store.editor import GradeEditor, get_history
from kit import (
    count_graded,
    mark_in_formgrader,
    open_gradebook,
    read_grades,
    read_status,
    run_hw3,
    set_points,
    submit_notebooks,
)
from quick import quick  # noqa: F401

#: An import that fails at the grader always needs a person, whatever the marking rules explain.
IN_REVIEW = "from my_tools import cosine"
LATE_POLICY = {"deadline": "2020-10-15", "time_zone": "UTC", "percent_per_day": 10}


@pytest.fixture
def store(course, factory):
    """`a` has an unmarked essay. `b` and `c` have 93 and the same `cosine` in review."""
    in_review = factory.build_solved(
        cosine=f"def cosine(u, v):\n    {IN_REVIEW}\n    return cosine(u, v)", Q4=""
    )
    submit_notebooks(course, a=factory.build_solved(Q4="Small."), b=in_review, c=in_review)
    count_graded(course)
    with open_store(Course(course)) as store:
        yield store


def get_version(store, student, item):
    return store.get_status(student).get_version(item)


def grade_essay(store, met, comment="", author="Ann", reason=""):
    editor = GradeEditor(store, author)
    editor.grade_by_criteria("a", "Q4", get_version(store, "a", "Q4"), met, comment, reason)
    return editor.change_id


def set_item(store, student, item, points, comment=""):
    editor = GradeEditor(store, "Ben")
    editor.set_points(student, item, get_version(store, student, item), points, comment, "asked")
    return editor.change_id


def decide_cosine(store, points, comment=""):
    key, editor = store.get_status("b").groups["cosine"], GradeEditor(store, "Ann")
    editor.decide_group("cosine", key, ["b", "c"], store.get_group_version(key), points, comment)
    return editor.change_id


def get_final_totals(store):
    return {name: status.total for name, status in store.load_statuses().items() if status.final}


def test_a_grade_reaches_nbgrader_and_scales_with_the_points(store, course):
    grade_essay(store, [1, 1, 1, 0.5, 0], "Good.")
    with open_gradebook(course) as gradebook:
        assert gradebook.find_submission("hw3", "a").score == 98.5
        assert gradebook.find_comment("Q4", "hw3", "hw3", "a").manual_comment == "Good."
    set_points(course, Q4=10)
    count_graded(course)
    assert read_status(course, "a") == ("graded", "102")


def test_a_stale_version_conflicts_and_its_successor_overwrites(store, course):
    seen, editor = get_version(store, "a", "Q4"), GradeEditor(store, "Ann")
    mark_in_formgrader(course, "a", "Q4", 4, "Fine.")
    with pytest.raises(ConflictError, match="Formgrader gave it 4 points") as conflict:
        editor.grade_by_criteria("a", "Q4", seen, [1] * 5, "")
    editor.grade_by_criteria("a", "Q4", conflict.value.version, [1] * 5, "")
    assert get_final_totals(store) == {"a": 100}


def test_new_weights_regrade_an_essay_and_keep_its_author(store):
    grade_essay(store, [1, 1, 0, 0, 0], "Say why.\n\nGood start.")
    editor = GradeEditor(store, "Ben")
    editor.set_criteria_points("Q4", [3, 1, 1, 1, 1], seen=[1] * 5)
    GradeEditor(store, "Ben").reword_comment("Q4", "Say why.", "Say why memory grows.")
    status = store.get_status("a")
    assert (status.total, status.manual["Q4"].author) == (99, "Ann")
    assert status.comments == {"Q4": "Say why memory grows.\n\nGood start."}
    GradeEditor(store, "Ben").undo(editor.change_id)
    assert store.get_status("a").total == 97


def test_changed_points_keep_the_criteria_in_the_feedback(store, course):
    grade_essay(store, [1, 1, 0, 0, 0])
    set_item(store, "a", "Q4", 4)
    GradeEditor(store, "Ben").set_criteria_points("Q4", [0.5, 1, 1, 1, 1], None)
    count_graded(course)
    page = (course / "feedback/a/hw3/hw3.html").read_text(encoding="utf-8")
    assert page.count(">not met<") == 3 and "then set the points to 4" in page
    assert read_status(course, "a") == ("graded", "99")


def test_the_history_names_the_automatic_mark_and_each_reason(store):
    grade_essay(store, [1, 1, 0, 0, 0])
    grade_essay(store, [1, 1, 1, 0, 0], reason="regrade request")
    GradeEditor(store, "Ann").undo(set_item(store, "a", "cosine", 1))
    history = get_history(store, store.get_status("a"))
    assert [(entry.author, entry.item, entry.description, entry.reason) for entry in history] == [
        ("Ann", "Q4", "no mark → 2", ""),
        ("Ann", "Q4", "2 → 3", "regrade request"),
        ("Ben", "cosine", "2 (automatic) → 1", "asked"),
        ("Ann", "cosine", "undid: 2 (automatic) → 1", "undone"),
    ]


def test_undo_goes_back_one_change_at_a_time(store):
    first, second = grade_essay(store, [1] * 5, "Yes."), grade_essay(store, [0] * 5, "No.")
    with pytest.raises(ConflictError, match="changed again"):
        GradeEditor(store, "Ann").undo(first)
    GradeEditor(store, "Ann").undo(second)
    assert (store.get_status("a").total, store.get_status("a").comments) == (100, {"Q4": "Yes."})
    GradeEditor(store, "Ann").undo(first)
    assert store.get_status("a").to_mark == ["Q4"] and store.has_change(first)


def test_a_comment_alone_settles_nothing_and_keeps_the_group(store):
    set_item(store, "b", "cosine", None, "Where is my_tools?")
    assert get_final_totals(store) == {}
    decide_cosine(store, 1.5, "Hand in your own code.")
    assert get_final_totals(store) == {"b": 94.5, "c": 94.5}
    assert store.get_status("b").comments == {"cosine": "Where is my_tools?"}


def test_a_decision_covers_later_arrivals_until_it_is_undone(store, course, factory):
    change_id = decide_cosine(store, 1)
    set_item(store, "c", "cosine", 2)
    shutil.copytree(course / "submitted/b", course / "submitted/d")
    count_graded(course)
    assert get_final_totals(store) == {"b": 94, "c": 95, "d": 94}
    exported = (course / "hw3-decisions.json").read_bytes()
    GradeEditor(store, "Ann").undo(change_id)
    (course / "hw3-decisions.json").write_bytes(exported)  # an older copy
    count_graded(course)
    assert get_final_totals(store) == {"c": 95}


def test_a_decision_outlasts_a_regrade_that_needs_no_review(store, course, request):
    runner = request.getfixturevalue("quick")

    def explain_cosine(data, template):
        recovered, execution, scorecard = runner(data, template)
        scorecard.items["cosine"] = replace(scorecard.items["cosine"], reason=None)
        scorecard.points["cosine"] = scorecard.points["cosine"] or 1.5
        return recovered, execution, scorecard

    change_id = decide_cosine(store, 1, "Hand in your own code.")
    set_item(store, "c", "cosine", 0.5)
    batch.grade_course(Course(course), None, batch.Options(force=True, runner=explain_cosine))
    assert get_final_totals(store) == {"b": 94, "c": 93.5}
    assert store.get_status("b").comments == {"cosine": "Hand in your own code."}
    GradeEditor(store, "Ann").undo(change_id)
    assert get_final_totals(store) == {"b": 94.5, "c": 93.5}


def test_a_member_who_submits_another_answer_leaves_the_group(store, course, factory):
    decide_cosine(store, 1, "Hand in your own code.")
    submit_notebooks(course, b=factory.build_solved(Q4=""))
    count_graded(course)
    assert get_final_totals(store) == {"b": 95, "c": 94} and not store.get_status("b").comments


def test_decisions_outlast_their_file_and_go_to_another_course(store, course, pristine, tmp_path):
    decide_cosine(store, 1)
    (course / "hw3-decisions.json").write_text('{"format": 2, "deci')
    assert "was damaged" in run_hw3("grade", "--course", course)
    other = shutil.copytree(pristine.root, tmp_path / "other")
    count_graded(other, course / "submitted")
    shutil.copy(course / "hw3-decisions.json", other)
    count_graded(other)
    assert read_status(other, "b") == read_status(course, "b") == ("graded", "94")


def test_an_override_holds_until_another_attempt_arrives(store, course, factory):
    with pytest.raises(KitError, match="Give a reason"):
        GradeEditor(store, "Ann").override_total("a", 80, " ")
    GradeEditor(store, "Ann").override_total("a", 80, "agreed with the dean")
    count_graded(course)
    assert read_status(course, "a") == ("graded; total set by the instructor", "80")
    assert "dean" not in (course / "feedback/a/hw3/hw3.html").read_text(encoding="utf-8")
    with open_gradebook(course) as gradebook:
        assert gradebook.find_submission("hw3", "a").late_submission_penalty == 15
    submit_notebooks(course, a=factory.build_solved(Q4=""))
    count_graded(course)
    assert read_status(course, "a") == ("the total was overridden for other attempts", "95")
    GradeEditor(store, "Ann").override_total("a", None, "")
    assert store.get_status("a").final


def test_a_late_policy_is_previewed_and_then_saved_with_the_comments(store, course):
    grade_essay(store, [1] * 5)
    GradeEditor(store, "Ann").set_time("a", datetime(2020, 10, 17, 9))
    [(before, after)] = store.preview_late_policy(LATE_POLICY)
    assert (before.total, after.total, store.get_status("a").total) == (100, 80, 100)
    store.update_settings({("late", key): value for key, value in LATE_POLICY.items()})
    store.set_extension("a", 1)
    store.set_excluded("b", True)
    with pytest.raises(KitError, match="time_zone"):
        store.update_settings({("late", "time_zone"): "Mars"})
    count_graded(course)
    assert read_status(course, "a") == ("graded; 1 day late", "90")
    assert list(read_grades(course)) == ["a", "c"]
    assert "# The share of an item's points" in (course / "hw3.toml").read_text()


def test_the_cache_is_reused_only_for_unchanged_students(store, course):
    cache = store.load_statuses()
    mark_in_formgrader(course, "a", "Q4", 3)
    statuses = store.load_statuses(cache)
    assert statuses["a"].total == 98 and statuses["b"] is cache["b"]


def test_two_pages_never_hold_one_essay(store):
    assert store.acquire_leases("Q4", "page 1", "Ann", ["a", "b"]) == ["a", "b"]
    assert store.acquire_leases("Q4", "page 2", "Ben", ["b", "c"]) == ["c"]
    assert store.get_leases("Q4", "page 2") == {"a": "Ann", "b": "Ann"}
    store.release_leases("page 1")
    assert store.get_leases("Q4", "page 2") == {}


def test_erase_leaves_no_trace_and_a_restore_brings_nothing_back(store, course, factory, tmp_path):
    student, essay = "zelda", "An unmistakable essay."
    submit_notebooks(course, **{student: factory.build_solved(Q4=essay)})
    count_graded(course)
    set_item(store, student, "Q4", 3, "An unmistakable comment.")
    store.set_preference("matches", ["row-1717"], student)
    store.set_preference("groups", ["Zelda", "row-1717", "ben"], "a")
    store.set_preference("groups", ["row-1717"], "b")
    store.update_settings({("late", key): value for key, value in LATE_POLICY.items()})
    store.set_extension(student, 2)
    store.set_excluded(student, True)
    set_points(course, Q4=6)  # makes a backup
    count_graded(course)
    download = shutil.copytree(course / "submitted", tmp_path / "download")
    older, expected = (course / "gradebook.db").read_bytes(), read_grades(course)

    assert "Aborted" in run_hw3("erase", "--student", student, "--course", course, status=1)
    run_hw3("erase", "--student", student, "--course", course, "--yes")
    for path in course.rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        assert student not in path.name, path
        assert not re.search(rb"(?i)zelda|unmistakable|row-1717", content), path
    assert store.get_student_preferences("groups", list[str]) == {"a": ["ben"]}
    (course / "gradebook.db").write_bytes(older)
    count_graded(course, download)
    assert read_grades(course) == expected
    assert student.encode() not in (course / "hw3-records/journal.jsonl").read_bytes()
    assert "no student" in run_hw3("erase", "--student", "x", "--course", course, "--yes", status=1)
