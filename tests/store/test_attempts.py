"""The right attempt counts, and whatever the instructor names is graded or refused."""

import json
import re
import zipfile

import pytest

from hw3_autograder.cli.synthetic import WRONG, save_notebook
from hw3_autograder.grading import batch
from hw3_autograder.grading.imports import Importer
from kit import (
    count_graded,
    make_code_cell,
    mark_in_formgrader,
    read_grades,
    read_status,
    replace_in_file,
    run_hw3,
    submit_notebooks,
)
from lms.synthetic_lms import Student, build_download, build_zip, write_files
from quick import Killed, quick  # noqa: F401

IDA, BEN = Student("Ida", "Moss", 311), Student("Ben", "Okoro", 312)
OTHER_HOMEWORK = json.dumps({"cells": [make_code_cell("print('homework 4')")]})


@pytest.fixture(scope="module")
def notebooks(factory):
    """Notebooks by their total. Q4 is blank, so nothing awaits a person."""
    solved = {"95": (), "94.5": ("slip",), "94": ("dot",)}
    by_total = {total: factory.build_solved(*mistakes, Q4="") for total, mistakes in solved.items()}
    by_total["0"] = factory.build_notebook({})
    return {total: json.dumps(notebook) for total, notebook in by_total.items()}


def grade_zip(course, files, *options, status=0):
    (path := course.parent / "submissions.zip").write_bytes(build_zip(files))
    return run_hw3("grade", path, "--course", course, *options, status=status)


def run_export(course, status=0):
    grade_file = course.parent / "theirs.csv"
    grade_file.write_text("Student,ID,Section,HW 3 (7)\nMoss,311,A,\nOkoro,312,A,\n")
    out = course.parent / "filled.csv"
    return run_hw3(
        "export",
        "--course",
        course,
        "--into",
        grade_file,
        "--out",
        out,
        "--no-scale",
        status=status,
    )


@pytest.mark.parametrize("name", ["hw3.ipynb", "my answers.ipynb"])
def test_a_file_named_with_a_student_is_theirs(course, notebooks, tmp_path, name):
    grade_zip(course, build_download("canvas", {IDA: notebooks["94"], BEN: notebooks["94"]}))
    path = write_files({name: notebooks["95"]}, tmp_path / "Downloads") / name
    output = run_hw3("grade", path, "--course", course, "--student", "canvas-311")
    assert "have changed: 1\n  canvas-311: 94 -> 95\n" in output
    assert {name: row["total"] for name, row in read_grades(course).items()} == {
        "canvas-311": "95",
        "canvas-312": "94",
    }
    assert "have changed" not in run_hw3("grade", "--course", course)
    assert "94 → 95" in (course / "report.html").read_text(encoding="utf-8")


def test_what_cannot_be_graded_is_refused(course, notebooks, tmp_path):
    grade_zip(course, build_download("canvas", {IDA: notebooks["94"], BEN: notebooks["94"]}))
    before = read_grades(course)
    files = {
        "Downloads/hw3.ipynb": notebooks["95"],
        "late/canvas-312.ipynb": notebooks["95"],
        "empty/": "",
    }
    write_files(files, tmp_path)
    for arguments, cause in [
        ([tmp_path / "Downloads/hw3.ipynb"], "add --student ID"),
        ([tmp_path / "late", "--student", "canvas-311"], "no submission from canvas-311"),
        ([tmp_path / "empty"], "No student's submission"),
        ([course], "is a course"),
        ([course / "autograded"], "the course's own files"),
        (["--student", "canvas-311", "--attempt", 2], "has no attempt 2"),
    ]:
        assert cause in run_hw3("grade", "--course", course, *arguments, status=1)
    run_export(course)
    assert read_grades(course) == before


@pytest.mark.parametrize("step", [(Importer, "_add_attempts"), (batch, "grade_student")])
def test_an_interrupted_run_is_finished_before_any_export(course, notebooks, monkeypatch, step):
    grade_zip(course, {"moss_311_1_hw3.ipynb": notebooks["94"]})

    def raise_killed(*_, **__):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(*step, raise_killed)
        grade_zip(course, {"moss_311_2_hw3.ipynb": notebooks["95"]})
    assert "First run: hw3 grade" in run_export(course, status=1)
    assert count_graded(course) == 1
    run_export(course)
    assert "311,A,95" in (course.parent / "filled.csv").read_text()


def test_export_notices_work_that_was_collected_since(course, notebooks):
    submit_notebooks(course, a=json.loads(notebooks["94"]))
    count_graded(course)
    submit_notebooks(course, a=json.loads(notebooks["95"]))
    assert "there is new work" in run_export(course, status=1)


def test_a_moodle_download_graded_again_undoes_nothing(course, notebooks):
    for total in ("94", "95", "94"):
        output = grade_zip(course, build_download("moodle", {IDA: notebooks[total]}))
    assert "moodle-311: this download has an earlier attempt" in output
    assert read_status(course, "moodle-311") == ("graded", "95")


def test_a_file_put_back_in_its_folder_counts_again(course, notebooks):
    for total in ("94", "95", "94"):
        submit_notebooks(course, a=json.loads(notebooks[total]))
        count_graded(course)
        assert read_status(course, "a") == ("graded", total)


def test_a_first_download_does_not_replace_an_emailed_file(course, notebooks, tmp_path):
    count_graded(course, write_files({"canvas-311.ipynb": notebooks["95"]}, tmp_path / "late"))
    files = {"moss_LATE_311_1_hw3.ipynb": notebooks["94"]}
    assert "--student canvas-311 --attempt NUMBER" in grade_zip(course, files, status=1)
    status, total = read_status(course, "canvas-311")
    assert status.startswith("a person should choose the attempt") and total == "95"
    count_graded(course, "--student", "canvas-311", "--attempt", 1)
    grade_zip(course, files)
    assert read_status(course, "canvas-311") == ("graded", "95")
    run_export(course)
    assert "311,A,95" in (course.parent / "filled.csv").read_text()


@pytest.mark.parametrize("length", [None, 5000])
def test_a_blank_or_cut_upload_after_an_email_stays_a_conflict(course, notebooks, length):
    grade_email(course, notebooks["95"], "canvas-311")
    grade_zip(course, {"moss_311_1_hw3.ipynb": notebooks["0"][:length]}, status=1)
    count_graded(course, "--student", "canvas-311", status=1)
    assert read_status(course, "canvas-311")[0].startswith("a person should choose the attempt")


def test_a_wrong_zip_changes_nothing(course, notebooks):
    other = {
        "moss_311_90_hw4.ipynb": OTHER_HOMEWORK,
        "okoro_312_91_hw4.ipynb": OTHER_HOMEWORK,
        "li_9_92_a.pdf": "%PDF",
    }
    assert "does not hold this homework" in grade_zip(course, other, status=1)
    grade_zip(
        course, {"moss_311_1_hw3.ipynb": notebooks["95"], "okoro_312_2_hw3.ipynb": notebooks["94"]}
    )
    run_export(course)
    before = read_grades(course)
    assert "does not hold this homework" in grade_zip(course, other, status=1)
    feedback = course.parent / "filled-feedback.zip"
    assert len(zipfile.ZipFile(feedback).namelist()) == 2
    assert "the feedback on it" in run_hw3("grade", feedback, "--course", course, status=1)
    run_export(course)
    assert read_grades(course) == before and len(before) == 2


@pytest.mark.parametrize("later", ["blank", "other", "cut"])
@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_a_later_file_without_the_work_displaces_nothing(course, notebooks, later, order):
    files = {
        1: notebooks["95"],
        2: {"blank": notebooks["0"], "other": OTHER_HOMEWORK, "cut": "{"}[later],
    }
    for i, serial in enumerate(order):
        entries = {
            f"moss_311_{serial}_hw3.ipynb": files[serial],
            "okoro_312_7_a.ipynb": notebooks["94"],
        }
        grade_zip(course, entries, status=int(i or (serial == 2 and later != "blank")))
    status, total = read_status(course, "canvas-311")
    assert status.startswith("a person should choose the attempt: a later") and total == "95"


def test_an_earlier_attempt_in_the_same_download_is_kept(course, notebooks):
    stem = "HW_ida_attempt_2032-10-0{}-12-00-00_hw3.ipynb"
    grade_zip(course, {stem.format(1): notebooks["95"], stem.format(2): notebooks["0"]}, status=1)
    assert read_status(course, "ida")[1] == "95"
    count_graded(course, "--student", "ida", "--attempt", 2)
    assert read_status(course, "ida") == ("graded", "0")


def test_a_blank_notebook_beside_other_work_is_not_a_final_zero(course, notebooks, tmp_path):
    with zipfile.ZipFile(course / "hw3-handout.zip") as handout:
        handout.extractall(tmp_path / "in/untouched")
    files = {"script/hw3.py": "Z_1 = 1", "archive/work.tar.gz": "x", "solved/hw3.pdf": "%PDF"}
    files |= {f"{name}/hw3.ipynb": notebooks["0"] for name in ("script", "archive")}
    count_graded(
        course, write_files(files | {"solved/hw3.ipynb": notebooks["95"]}, tmp_path / "in")
    )
    assert {name: row["status"] for name, row in read_grades(course).items()} == {
        "archive": "a person should check A_in_shape",
        "script": "a person should check A_in_shape",
        "solved": "graded",
        "untouched": "graded",
    }
    assert "handed in: work.tar.gz" in (course / "report.html").read_text(encoding="utf-8")
    mark_in_formgrader(course, "script", "A_in_shape", None)  # Resolve
    count_graded(course)
    assert read_status(course, "script") == ("graded", "0")


def test_nobody_in_a_class_of_clean_notebooks_is_flagged(course, factory, tmp_path):
    """Their mistakes are all known ones. An answer that nothing explains does go to a person."""
    notebooks = {name: factory.build_solved(name) for name in WRONG if name != "typo"}
    written = dict(list(factory.solutions.items())[:22])
    notebooks |= {"right": factory.build_solved(), "blank": factory.build_notebook({})}
    notebooks |= {"half": factory.build_notebook(written)}
    for name, notebook in notebooks.items():
        save_notebook(notebook, tmp_path / "in" / f"{name}.ipynb")
    count_graded(course, tmp_path / "in")
    statuses = {row["status"] for row in read_grades(course).values()}
    assert statuses == {"graded", "Q4 awaits marking"}


def set_late_policy(course):
    """Ten points a day, and a sheet in which Ida is one day late."""
    with (course / "hw3.toml").open("a") as settings:
        settings.write(
            '[late]\ndeadline = "2020-10-15"\ntime_zone = "UTC"\npercent_per_day = 10\n'
            'times = "times.csv"\n'
        )
    sheet = course / "times.csv"
    sheet.write_text("ID,Submitted\n311,2020-10-16 09:00\n")
    return sheet


def grade_email(course, notebook, student, *options, status=0):
    path = write_files({"hw3.ipynb": notebook}, course.parent / "Downloads") / "hw3.ipynb"
    return run_hw3("grade", path, "--course", course, "--student", student, *options, status=status)


@pytest.mark.parametrize(
    ("student", "upload"),
    [
        ("canvas-312", "okoro_312_1_hw3.ipynb"),  # on time, by Canvas
        ("canvas-314", "lin_314_1_hw3.ipynb"),  # on time, by Canvas and by the sheet
        ("ann", "ann.ipynb"),  # in a plain directory, and left out of the sheet
        ("canvas-311", "moss_LATE_311_1_hw3.ipynb"),  # a day late, by the sheet
        ("moodle-311", "Ida Moss_311_assignsubmission_file/hw3.ipynb"),
        ("canvas-313", "moss_311_1_hw3.ipynb"),  # somebody else's
    ],
)
def test_an_emailed_file_does_not_get_the_time_of_an_upload(course, notebooks, student, upload):
    set_late_policy(course).write_text("Name,ID,Submitted\nIda Moss,311,2020-10-16 09:00\n")
    with (course / "times.csv").open("a") as sheet:
        sheet.write("Mei Lin,314,2020-10-15 09:00\n")
    grade_zip(course, {upload: notebooks["94"]})
    assert f"--student {student} --time" in grade_email(course, notebooks["95"], student)
    assert read_status(course, student)[0].startswith("the late penalty needs the time")
    run_hw3("grade", "--course", course, "--student", student, "--time", "18 Oct 2020 9:00")
    grade_zip(course, {upload: notebooks["94"]})
    assert read_status(course, student) == ("graded; 3 days late", "65")


def test_an_emailed_file_and_a_later_upload_each_keep_their_time(course, notebooks):
    set_late_policy(course).write_text("ID,Submitted\n311,2020-10-16 8:00\n311,2020-10-16 9:00\n")
    grade_zip(course, {"moss_311_1_hw3.ipynb": notebooks["94"]})
    grade_email(course, notebooks["95"], "canvas-311", "--time", "2020-10-15 20:00", status=1)
    grade_zip(course, {"moss_LATE_311_2_hw3.ipynb": notebooks["94.5"]}, status=1)
    for attempt, expected in [(2, ("graded", "95")), (3, ("graded; 1 day late", "84.5"))]:
        run_hw3("grade", "--course", course, "--student", "canvas-311", "--attempt", attempt)
        assert read_status(course, "canvas-311") == expected


MOODLE = "Ida Moss_311_assignsubmission_file/hw3.ipynb"


@pytest.mark.parametrize(
    ("student", "first", "second"),
    [
        ("canvas-311", "moss_311_1_hw3.ipynb", "moss_LATE_311_2_hw3.ipynb"),
        ("moodle-311", MOODLE, MOODLE),
    ],
)
def test_a_resubmission_does_not_get_a_stale_row(course, notebooks, student, first, second):
    set_late_policy(course).write_text("Name,ID,Submitted\nIda Moss,311,2020-10-15 09:00\n")
    grade_zip(course, {first: notebooks["94"]})
    run_hw3("grade", "--course", course, "--student", student, "--time", "2020-10-15 08:00")
    grade_zip(course, {second: notebooks["95"]})
    assert read_status(course, student)[0].startswith("the late penalty needs the time")


def test_a_file_that_was_emailed_on_time_stays_on_time_when_it_is_uploaded(course, notebooks):
    set_late_policy(course).write_text("Name,Submitted\nIda Moss,2020-10-18 09:00\n")
    grade_email(course, notebooks["95"], "moodle-311", "--time", "2020-10-15 20:00")
    grade_zip(course, {MOODLE: notebooks["95"]})
    assert read_status(course, "moodle-311") == ("graded", "95")


@pytest.mark.parametrize("other", ["hw3_old", "a_hw3"])
def test_a_notebook_that_joins_a_known_one_does_not_replace_it(course, notebooks, other):
    grade_zip(course, {MOODLE: notebooks["95"]})
    both = {MOODLE: notebooks["95"], MOODLE.replace("hw3", other): notebooks["94"]}
    assert "94 automatic points" in grade_zip(course, both, status=1)
    assert "several notebooks" in read_status(course, "moodle-311")[0]


def test_beside_a_blank_notebook_the_file_that_is_there_now_counts(course, notebooks):
    directory = write_files({"hw3.ipynb": notebooks["0"]}, course / "submitted/a/hw3")
    for total in ("94", "95", "94"):
        (directory / "hw3_final.ipynb").write_text(notebooks[total])
        assert [count_graded(course), count_graded(course)] == [1, 0]
        assert read_status(course, "a") == ("graded", total)


@pytest.mark.parametrize(
    ("student", "upload"),
    [
        ("canvas-311", "moss_LATE_311_1_hw3.ipynb"),
        ("ida", "HW_ida_attempt_2020-10-16-09-00-00_hw3.ipynb"),
    ],
)
def test_an_email_from_before_the_upload_needs_a_choice(course, notebooks, student, upload):
    set_late_policy(course)
    grade_zip(course, {upload: notebooks["95"]})
    grade_email(course, notebooks["94"], student, "--time", "2020-10-15 08:00", status=1)
    assert "older than another attempt" in read_status(course, student)[0]
    choose = ["grade", "--course", course, "--student", student, "--attempt"]
    run_hw3(*choose, 2)
    assert read_status(course, student) == ("graded", "94")
    run_hw3(*choose, 1, "--time", "2020-10-16 09:00")
    assert read_status(course, student) == ("graded; 1 day late", "85")


def test_of_two_emails_the_older_does_not_win_by_being_graded_last(course, notebooks):
    grade_email(course, notebooks["95"], "canvas-311", "--time", "2020-10-15 20:00")
    grade_email(course, notebooks["94"], "canvas-311", "--time", "2020-10-15 08:00", status=1)
    assert "older than another attempt" in read_status(course, "canvas-311")[0]
    run_hw3("grade", "--course", course, "--student", "canvas-311", "--attempt", 1)
    run_hw3("grade", "--course", course, "--student", "canvas-311", "--time", "2020-10-15 19:00")
    assert read_status(course, "canvas-311") == ("graded", "95")


def test_a_zip_that_cannot_be_opened_is_not_hidden_by_two_notebooks(course, notebooks):
    files = {
        "hw3.ipynb": notebooks["0"],
        "draft.ipynb": notebooks["94"],
        "hw3_final.zip": "PK, cut short",
    }
    write_files(files, course / "submitted/a/hw3")
    count_graded(course, status=1)
    assert read_status(course, "a")[0].startswith("unreadable: hw3/hw3_final.zip")


def test_a_mistyped_id_blocks_nothing(course, notebooks):
    set_late_policy(course).write_text("ID,Submitted\n311,2020-10-16 09:00\n313,2020-10-16 09:00\n")
    grade_zip(course, {"moss_LATE_311_1_hw3.ipynb": notebooks["95"]})
    assert "For canvas-311, write that" in grade_email(course, notebooks["94"], "311", status=1)
    assert "add it to leave_out" in grade_email(course, notebooks["94"], "313")
    assert "leave_out" in grade_zip(course, {"lin_LATE_313_2_hw3.ipynb": notebooks["94"]}, status=1)
    replace_in_file(
        course / "hw3.toml", '# leave_out = ["canvas-311"]', 'leave_out = ["313", "canvas-311"]'
    )
    assert "warning" not in run_hw3("grade", "--course", course)
    assert {name: row["total"] for name, row in read_grades(course).items()} == {"canvas-313": "84"}


def test_a_time_that_cannot_be_read_changes_nothing(course):
    output = run_hw3(
        "grade", "--course", course, "--student", "a", "--time", "3/4/2020 9:00", status=2
    )
    assert "day or the month first" in output and not (course / "grades.csv").exists()


@pytest.mark.parametrize("names", [("hw3", "hw3_final"), ("hw3_final", "hw3")])
def test_a_blank_notebook_beside_the_real_one_needs_nobody(course, notebooks, names):
    set_late_policy(course).write_text("Name,Submitted\nIda Moss,2020-10-16 09:00\n")
    directory = "Ida Moss_311_assignsubmission_file"
    files = {
        f"{directory}/{name}.ipynb": notebooks[total]
        for name, total in zip(names, ["0", "94"], strict=True)
    }
    for _ in range(2):
        assert "moodle-311" not in grade_zip(course, files)
        assert read_status(course, "moodle-311") == ("graded; 1 day late", "84")


def test_of_two_real_notebooks_a_person_chooses_by_their_points(course, notebooks, tmp_path):
    files = {
        "a/hw3.ipynb": notebooks["95"],
        "a/hw3_old.ipynb": notebooks["94"],
        "b.ipynb": notebooks["0"],
    }
    directory = write_files(files, tmp_path / "in")
    for options in ([], ["--student", "a"]):
        output = run_hw3("grade", directory, "--course", course, *options, status=1)
        assert re.search(r"1\. hw3.ipynb.* 95 automatic.*\n +2\. hw3_old.* 94 automatic", output)
        assert "several notebooks" in read_status(course, "a")[0]
    run_hw3("grade", "--course", course, "--student", "a", "--attempt", 1)
    count_graded(course, directory)
    assert read_status(course, "a") == ("graded", "95")


def test_a_cut_notebook_beside_a_whole_one_may_be_the_later(course, notebooks, tmp_path):
    files = {"a/hw3.ipynb": notebooks["94"], "a/hw3_final.ipynb": notebooks["95"][:30_000]}
    count_graded(course, write_files(files, tmp_path / "in"), "--depth", 0, status=1)
    assert (
        "several notebooks" in read_status(course, "a")[0] and read_status(course, "a")[1] == "94"
    )


def test_each_late_upload_gets_its_own_time(course, notebooks):
    sheet = set_late_policy(course)
    grade_zip(course, {"moss_311_1_hw3.ipynb": notebooks["94"]})
    grade_zip(course, {"moss_LATE_311_2_hw3.ipynb": notebooks["94.5"]})
    assert read_status(course, "canvas-311") == ("graded; 1 day late", "84.5")

    grade_zip(course, {"moss_LATE_311_3_hw3.ipynb": notebooks["95"]})
    assert "a row for each of 2 uploads" in read_status(course, "canvas-311")[0]
    sheet.write_text(sheet.read_text() + "311,2020-10-18 09:00\n")
    for attempt, expected in [
        (3, ("graded; 3 days late", "65")),
        (1, ("graded", "94")),
        (2, ("graded; 1 day late", "84.5")),
    ]:
        run_hw3("grade", "--course", course, "--student", "canvas-311", "--attempt", attempt)
        assert read_status(course, "canvas-311") == expected
    output = run_hw3(
        "grade", "--course", course, "--student", "canvas-311", "--attempt", 4, status=1
    )
    assert "has no attempt 4" in output


def test_a_student_who_only_sent_an_email_gets_their_row(course, notebooks, tmp_path):
    grade_zip(course, build_download("canvas", {IDA: notebooks["94"]}))
    path = write_files({"hw3.ipynb": notebooks["95"]}, tmp_path / "Downloads") / "hw3.ipynb"
    run_hw3("grade", path, "--course", course, "--student", "canvas-312")
    assert "send them canvas-312.html" in run_export(course)
    assert "Okoro,312,A,95" in (course.parent / "filled.csv").read_text()


def test_an_untouched_handout_is_pointed_out(course, notebooks):
    output = grade_zip(
        course, build_download("canvas", {IDA: notebooks["94"], BEN: notebooks["0"]})
    )
    assert "canvas-312: the notebook answers nothing" in output
    assert "canvas-311:" not in output
