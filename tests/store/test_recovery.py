"""After a file of the course is lost, damaged or replaced, every total is right or held."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from hw3_autograder import database
from hw3_autograder.cli.synthetic import save_notebook
from hw3_autograder.course import Course
from hw3_autograder.errors import KitError
from hw3_autograder.files import compute_sha256
from hw3_autograder.grading import batch
from hw3_autograder.settings import TEMPLATE
from hw3_autograder.store import open_store
from kit import (
    count_graded,
    mark_in_formgrader,
    open_gradebook,
    read_grades,
    read_status,
    replace_in_file,
    run_hw3,
    run_nbgrader,
    set_points,
    submit_notebooks,
)
from quick import quick  # noqa: F401

COMMENT = "Say more about the data."


@pytest.fixture
def marked(course, factory, tmp_path):
    """A course in which `a` has a final 99, and `b` a final 95."""
    save_notebook(factory.build_solved(Q4="Small."), tmp_path / "first/a.ipynb")
    save_notebook(factory.build_solved(Q4=""), tmp_path / "first/b.ipynb")
    count_graded(course, tmp_path / "first")
    mark_in_formgrader(course, "a", "Q4", 4, COMMENT)
    count_graded(course)
    return course


def grade_resubmission(course, notebook, status=0):
    save_notebook(notebook, course.parent / "second/a.ipynb")
    return run_hw3("grade", course.parent / "second", "--course", course, status=status)


def read_feedback(course):
    return (course / "feedback/a/hw3/hw3.html").read_text(encoding="utf-8")


def test_an_older_gradebook_gives_nobody_a_false_total(course, factory):
    empty = (course / "gradebook.db").read_bytes()
    submit_notebooks(course, a=factory.build_solved(Q4=""), b=factory.build_solved(Q4=""))
    count_graded(course)
    (course / "gradebook.db").write_bytes(empty)
    assert count_graded(course, "--student", "a") == 1
    assert read_status(course, "b") == ("not graded yet: run hw3 grade", "")
    assert "have changed" not in run_hw3("grade", "--course", course)
    assert read_status(course, "b") == ("graded", "95")


@pytest.mark.parametrize("content", [b"", b"\x1f\x8b\x08", None])
def test_a_damaged_copy_is_replaced_from_its_download(marked, content):
    sha256 = compute_sha256((marked.parent / "first/a.ipynb").read_bytes())
    copy = marked / f"hw3-records/notebooks/{sha256}.ipynb.gz"
    copy.unlink() if content is None else copy.write_bytes(content)
    output = run_hw3("grade", "--course", marked, "--student", "a", status=1)
    assert "grade its download again" in output and read_status(marked, "a")[1] == ""
    count_graded(marked, marked.parent / "first")
    assert read_status(marked, "a") == ("graded", "99") and COMMENT in read_feedback(marked)


def test_a_failure_of_the_grader_is_not_stored_as_a_result(marked, factory):
    def fail(*_):
        raise KitError("The disk is full.")

    submit_notebooks(marked, a=factory.build_solved("slip", Q4="Small."))
    with pytest.raises(KitError, match="disk is full"):
        batch.grade_course(Course(marked), None, batch.Options(runner=fail))
    assert count_graded(marked) == 1
    assert read_status(marked, "a") == ("graded", "98.5")


@pytest.mark.parametrize("name", ["what is NLP?", "NLP%20Fall", "NLP [Fall 2032]", "a#b é"])
def test_a_course_folder_may_have_any_name(course, factory, tmp_path, name):
    moved = shutil.move(course, tmp_path / name)
    submit_notebooks(moved, a=factory.build_solved(Q4=""))
    count_graded(moved)
    assert read_status(moved, "a") == ("graded", "95")
    if "?" in name:  # nbgrader's own commands find the same gradebook
        assert "a (" in run_nbgrader(moved, "db", "student", "list")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_extra_credit_does_not_outlive_its_answer_unseen(marked, factory):
    with open_gradebook(marked) as gradebook:
        gradebook.find_grade("cosine", "hw3", "hw3", "a").extra_credit = 3
        gradebook.db.commit()
    count_graded(marked)
    assert read_status(marked, "a") == ("graded", "102")
    grade_resubmission(marked, factory.build_solved(cosine="", Q4="Small."))
    assert read_status(marked, "a")[0] == "a person should check cosine"


def test_a_comment_stays_with_the_essay_that_it_is_about(marked, factory):
    set_points(marked, Q4=6)
    count_graded(marked)
    assert COMMENT in read_feedback(marked)
    grade_resubmission(marked, factory.build_solved(Q4="No idea."))
    mark_in_formgrader(marked, "a", "Q4", 1)
    count_graded(marked, "--student", "a")
    assert read_status(marked, "a") == ("graded", "96") and COMMENT not in read_feedback(marked)
    assert "is about an earlier answer" in (marked / "report.html").read_text(encoding="utf-8")


def test_going_back_to_a_marked_essay_restores_its_mark(marked, factory):
    assert "a: 99 -> 99 (Q4 awaits marking)" in grade_resubmission(
        marked, factory.build_solved(Q4="No idea.")
    )
    mark_in_formgrader(marked, "a", "Q4", 2)
    count_graded(marked, "--student", "a", "--attempt", 1)
    assert read_status(marked, "a") == ("graded", "99") and COMMENT in read_feedback(marked)


def test_formgraders_flag_holds_a_total(marked):
    with open_gradebook(marked) as gradebook:
        gradebook.find_submission_notebook("hw3", "hw3", "b").flagged = True
        gradebook.db.commit()
    count_graded(marked)
    assert read_grades(marked)["b"]["status"] == "flagged in Formgrader"
    assert "Flagged in Formgrader" in (marked / "report.html").read_text(encoding="utf-8")


def test_nbgraders_lookups_use_an_index(marked):
    with closing(sqlite3.connect(marked / "gradebook.db")) as connection:
        plan = connection.execute("EXPLAIN QUERY PLAN SELECT * FROM grade WHERE notebook_id = 'x'")
        assert plan.fetchone()[-1].startswith("SEARCH")


def test_a_gradebook_from_before_grading_does_not_settle_a_review(course, factory):
    before_grading = (course / "gradebook.db").read_bytes()
    submit_notebooks(course, a=factory.build_solved(softmax="from my_tools import softmax", Q4=""))
    count_graded(course)
    expected = read_status(course, "a")
    assert expected[0].startswith("a person should check softmax")
    (course / "gradebook.db").write_bytes(before_grading)
    count_graded(course)
    assert read_status(course, "a") == expected


@pytest.mark.parametrize("damage", ["older", "deleted", "empty", "truncated", "garbage"])
def test_manual_grades_outlast_the_gradebook(marked, damage):
    older = (path := marked / "gradebook.db").read_bytes()
    for item, points in [("Q4", 2), ("cosine", 1)]:
        mark_in_formgrader(marked, "a", item, points)
        count_graded(marked)
    contents = {
        "older": older,
        "empty": b"",
        "truncated": older[: len(older) // 2],
        "garbage": b"x" * 5000,
    }
    path.unlink() if damage == "deleted" else path.write_bytes(contents[damage])
    assert "updated from the journal" in run_hw3("grade", "--course", marked)
    assert read_status(marked, "a") == ("graded", "96") and COMMENT in read_feedback(marked)
    with open_gradebook(marked) as gradebook:
        assert gradebook.find_submission("hw3", "a").score == 96


def test_manual_grades_outlast_the_gradebook_and_its_backups(marked):
    (marked / "gradebook.db").unlink()
    shutil.rmtree(marked / "hw3-records/backups")
    assert "Run `hw3 release" in run_hw3("grade", "--course", marked, status=1)
    run_hw3("release", "--course", marked)
    count_graded(marked)
    assert read_status(marked, "a") == ("graded", "99")


def test_an_older_gradebook_does_not_pass_its_grade_to_a_new_essay(marked, factory):
    older = (marked / "gradebook.db").read_bytes()
    grade_resubmission(marked, factory.build_solved(Q4="No idea."))
    (marked / "gradebook.db").write_bytes(older)
    count_graded(marked)
    assert read_status(marked, "a") == ("Q4 awaits marking", "99")


def test_an_older_gradebook_keeps_nbgraders_due_date_and_flag(marked):
    older = (marked / "gradebook.db").read_bytes()
    with open_gradebook(marked) as gradebook:
        gradebook.update_or_create_assignment("hw3", duedate="2020-10-15 12:00 UTC")
        gradebook.find_submission_notebook("hw3", "hw3", "b").flagged = True
        gradebook.db.commit()
    count_graded(marked)
    (marked / "gradebook.db").write_bytes(older)
    count_graded(marked)
    assert read_status(marked, "b")[0].startswith("flagged in Formgrader")
    with open_gradebook(marked) as gradebook:
        assert str(gradebook.find_assignment("hw3").duedate) == "2020-10-15 12:00:00"


def test_a_locked_gradebook_stops_the_run(marked, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0.05)
    moved = shutil.move(marked, marked.with_name("moved"))  # an engine is cached for each path
    with closing(sqlite3.connect(moved / "gradebook.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert "Close the program" in run_hw3("grade", "--course", moved, status=1)


def test_a_gradebook_of_a_later_format_is_refused(marked):
    with closing(sqlite3.connect(marked / "gradebook.db")) as connection, connection:
        connection.execute("UPDATE hw3_format SET format = 99")
    assert "later version" in run_hw3("grade", "--course", marked, status=1)


@pytest.fixture
def late(marked):
    """`marked`, in which `a` is one day late by the time sheet, and `b` is left out."""
    replace_in_file(marked / "hw3.toml", '# leave_out = ["canvas-311"]', 'leave_out = ["b"]')
    with (marked / "hw3.toml").open("a") as settings:
        settings.write('[late]\ndeadline = "2020-10-15"\ntime_zone = "UTC"\npercent_per_day = 10\n')
        settings.write('times = "times.csv"\n')
    (marked / "times.csv").write_text("student,submitted\na,2020-10-16 09:00\n")
    count_graded(marked)
    assert_late_totals(marked)
    return marked


def assert_late_totals(course):
    assert {name: row["total"] for name, row in read_grades(course).items()} == {"a": "89"}


def test_older_records_do_not_undo_a_given_time(late, tmp_path):
    older = shutil.copytree(late / "hw3-records", tmp_path / "older")
    count_graded(late, "--student", "a", "--time", "2020-10-14 09:00")
    shutil.rmtree(late / "hw3-records")
    shutil.copytree(older, late / "hw3-records")
    count_graded(late)
    assert read_status(late, "a") == ("graded", "99")


@pytest.mark.parametrize(
    "name", ["hw3.toml", "times.csv", "hw3-records/release.json", "release/hw3/hw3.ipynb"]
)
@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_deleted_or_empty_file_is_restored(late, name, is_deleted):
    (late / name).unlink() if is_deleted else (late / name).write_text("")
    assert f"{name} was lost" in run_hw3("grade", "--course", late)
    assert_late_totals(late)


def test_empty_settings_are_restored_while_another_run_holds_the_course(late):
    (late / "hw3.toml").write_text("")
    with Course(late).locked(), open_store(Course(late)) as store:
        assert store.get_status("a").total == 89


@pytest.mark.parametrize("damage", ["truncated", "recreated", "rewritten", "older"])
def test_reverted_settings_are_asked_about(marked, request, damage):
    older = (marked / "hw3.toml").read_text()
    current = (request.getfixturevalue("late") / "hw3.toml").read_text()
    truncated = current[: current.index("\n[late]")]
    contents = {
        "truncated": truncated,
        "recreated": TEMPLATE,
        "rewritten": "mistake_cost = 0.5",
        "older": older,
    }
    (marked / "hw3.toml").write_text(contents[damage])
    for command in ("grade", "release"):
        assert "--restore hw3.toml" in run_hw3(command, "--course", marked, status=1)
    count_graded(marked, "--restore", "hw3.toml")
    assert_late_totals(marked)
    (marked / "hw3.toml").write_text(contents[damage])
    count_graded(marked, "--keep", "hw3.toml")
    assert read_status(marked, "a") == ("graded", "99")


def test_settings_that_are_edited_back_by_hand_need_no_confirmation(late):
    replace_in_file(late / "hw3.toml", 'leave_out = ["b"]', '# leave_out = ["canvas-311"]')
    text = (late / "hw3.toml").read_text()
    (late / "hw3.toml").write_text(re.sub(r"(?s)\n\[late\].*times.csv\"\n", "", text))
    count_graded(late)
    assert [row["total"] for row in read_grades(late).values()] == ["99", "95"]


def test_a_deleted_source_notebook_keeps_its_points(marked):
    set_points(marked, Q4=10)
    (marked / "source/hw3/hw3.ipynb").unlink()
    assert "105 points" in run_hw3("release", "--course", marked)
    count_graded(marked)
    assert read_status(marked, "a") == ("graded", "103")


def test_an_older_source_notebook_is_asked_about(marked):
    older = (source := marked / "source/hw3/hw3.ipynb").read_bytes()
    set_points(marked, Q4=10)
    source.write_bytes(older)
    assert "same as an older version" in run_hw3("release", "--course", marked, status=1)


@pytest.mark.parametrize("directory", ["course/submitted", "inbox"])
def test_a_moved_course_counts_the_file_that_was_put_back(course, factory, tmp_path, directory):
    path = tmp_path / directory / "a/hw3/hw3.ipynb"
    for mistakes in [("slip",), ()]:
        save_notebook(factory.build_solved(*mistakes, Q4=""), path)
        count_graded(course, tmp_path / directory)
    save_notebook(factory.build_solved("slip", Q4=""), path)
    copy = shutil.copytree(course, tmp_path / "elsewhere/course")
    count_graded(copy, *([tmp_path / directory] if directory == "inbox" else []))
    assert read_status(copy, "a") == ("graded", "94.5")
    assert str(tmp_path) not in (copy / "hw3-records/journal.jsonl").read_text()


def test_a_synchronisation_tools_copies_change_nothing(marked):
    expected = read_grades(marked)
    for path in [path for path in marked.rglob("*") if path.is_file()]:
        shutil.copy(path, path.with_stem(f"{path.stem} (conflicted copy)"))
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    count_graded(marked)
    assert read_grades(marked) == expected


def test_marks_from_two_copies_of_a_course_are_merged(marked, tmp_path):
    laptop = shutil.copytree(marked, tmp_path / "laptop")
    for course, student in [(laptop, "a"), (marked, "b")]:
        mark_in_formgrader(course, student, "cosine", 0)
        count_graded(course)
    shutil.copy(laptop / "hw3-records/journal.jsonl", marked / "hw3-records/journal (laptop).jsonl")
    count_graded(marked)
    assert [row["total"] for row in read_grades(marked).values()] == ["97", "93"]


def test_a_student_who_was_removed_with_nbgrader_is_left_out(marked):
    with open_gradebook(marked) as gradebook:
        gradebook.remove_student("a")
    assert [result.student for result in batch.refresh_reports(Course(marked)).results] == ["b"]
    count_graded(marked, marked.parent / "first")
    assert list(read_grades(marked)) == ["b"]
    count_graded(marked, "--student", "a")
    assert read_status(marked, "a") == ("graded", "99")
