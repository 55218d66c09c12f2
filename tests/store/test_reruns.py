"""Nothing is lost, whatever happens between or during runs."""

import os
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from hw3_autograder.cli.synthetic import save_notebook
from hw3_autograder.marking import pipeline
from hw3_autograder.store.nbgrader_sync import NbgraderTables
from kit import (
    count_graded,
    insert_cell,
    mark_in_formgrader,
    open_gradebook,
    read_grades,
    read_scores,
    read_status,
    replace_in_file,
    run_hw3,
    set_points,
    submit_notebooks,
)
from quick import quick  # noqa: F401


def test_a_rerun_grades_only_what_changed(course, factory):
    submit_notebooks(
        course,
        a=factory.build_solved(),
        b=factory.build_solved("slip"),
        c=factory.build_notebook({}),
    )
    before = {path: path.read_bytes() for path in (course / "submitted").rglob("*.ipynb")}
    assert count_graded(course) == 3
    assert {path: path.read_bytes() for path in before} == before
    assert read_status(course, "c") == ("graded", "0")
    assert count_graded(course) == 0

    submit_notebooks(course, a=factory.build_solved("slope"))
    assert count_graded(course) == 1
    assert read_status(course, "a") == ("Q4 awaits marking", "92.5")
    assert count_graded(course, "--student", "b") == 1
    assert "no submission" in run_hw3("grade", "--course", course, "--student", "z", status=1)

    with open_gradebook(course) as gradebook:  # another program has written to the gradebook
        gradebook.find_grade("Z_out", "hw3", "hw3", "b").auto_score = 0
        gradebook.db.commit()
    assert count_graded(course) == 0
    assert read_status(course, "b")[1] == "94.5" and read_scores(course)["b", "Z_out"] > 0


def test_a_changed_rubric_regrades_without_the_download(course, factory, tmp_path):
    save_notebook(factory.build_solved("slope"), tmp_path / "in" / "a.ipynb")
    count_graded(course, tmp_path / "in")
    shutil.rmtree(tmp_path / "in")
    set_points(course, dW_out=8)
    replace_in_file(course / "hw3.toml", "mistake_cost = 0.5", "mistake_cost = 0.25")
    assert count_graded(course) == 1
    row = read_grades(course)["a"]
    assert (row["dW_out"], row["total"], row["max"]) == ("6", "96", "103")


def test_manual_grades_survive_and_a_changed_answer_is_flagged_again(course, factory):
    submit_notebooks(course, a=factory.build_solved("slip"))
    count_graded(course)
    mark_in_formgrader(course, "a", "Q4", 4, "Say more about <data>.")
    mark_in_formgrader(course, "a", "Z_1", 4)
    assert count_graded(course) == 0
    assert read_status(course, "a") == ("graded", "99")
    assert "Say more about &lt;data&gt;." in (course / "feedback/a/hw3/hw3.html").read_text()

    submit_notebooks(course, a=factory.build_solved("slip", "overflow"))
    count_graded(course)
    assert read_status(course, "a") == ("graded", "97")
    with open_gradebook(course) as gradebook:
        assert not gradebook.find_submission("hw3", "a").needs_manual_grade

    submit_notebooks(course, a=factory.build_solved("slip", Q4="Bigger is better."))
    count_graded(course)
    count_graded(course, "--student", "a")
    assert read_status(course, "a") == ("Q4 awaits marking", "99")
    with open_gradebook(course) as gradebook:
        assert gradebook.find_grade("Q4", "hw3", "hw3", "a").needs_manual_grade
        assert gradebook.find_comment("Q4", "hw3", "hw3", "a").manual_comment
    mark_in_formgrader(course, "a", "Q4", 4)
    count_graded(course)
    assert read_status(course, "a") == ("graded", "99")


def test_an_unreadable_file_has_no_total_and_no_stale_score(course, factory):
    submit_notebooks(course, a=factory.build_solved(), b=factory.build_solved())
    count_graded(course)
    (course / "submitted/a/hw3/hw3.ipynb").write_bytes(b"%PDF-1.4")
    assert count_graded(course, status=1) == 1
    assert "a later file could not be read (the file is a PDF" in read_status(course, "a")[0]
    assert count_graded(course, "--student", "a", "--attempt", 2, status=1) == 1
    assert read_status(course, "a") == ("unreadable: the file is a PDF, not a notebook", "")
    assert read_status(course, "b")[1] == "95"
    assert {score for (student, _), score in read_scores(course).items() if student == "a"} == {
        None
    }
    assert count_graded(course, status=1) == 0


def test_an_earlier_download_does_not_undo_a_resubmission(course, factory, tmp_path):
    save_notebook(factory.build_solved("slip"), tmp_path / "first" / "a.ipynb")
    save_notebook(factory.build_solved(), tmp_path / "second" / "a.ipynb")
    assert [count_graded(course, tmp_path / name) for name in ("first", "second", "first")] == [
        1,
        1,
        0,
    ]
    again = shutil.copytree(tmp_path / "first", tmp_path / "first (1)")
    assert "a: this download has an earlier attempt" in run_hw3("grade", again, "--course", course)
    assert read_status(course, "a")[1] == "95"
    submit_notebooks(course, a=factory.build_solved("slip"))
    assert count_graded(course, "--student", "a") == 1
    assert read_status(course, "a")[1] == "95"
    assert count_graded(course, again, "--student", "a") == 1
    assert read_status(course, "a")[1] == "94.5"


def test_an_emailed_resubmission_keeps_its_row_in_the_lms(course, factory, tmp_path):
    save_notebook(factory.build_notebook({}), tmp_path / "canvas" / "mossida_311_9001_hw3.ipynb")
    save_notebook(factory.build_solved(Q4=""), tmp_path / "email" / "canvas-311.ipynb")
    assert [count_graded(course, tmp_path / name) for name in ("canvas", "email")] == [1, 1]
    grade_file, filled = tmp_path / "theirs.csv", tmp_path / "filled.csv"
    grade_file.write_text('Student,ID,Section,HW 3 (7)\n"Moss, Ida",311,A,\n')
    run_hw3("export", "--course", course, "--into", grade_file, "--out", filled, "--no-scale")
    assert filled.read_text().endswith("311,A,95\n")


def test_the_lms_says_which_attempt_is_the_latest(course, factory, tmp_path):
    attempts = {
        9001: factory.build_solved(),
        9002: factory.build_solved("slip"),
        9003: factory.build_solved(),
    }
    for serial, total in ((9002, "94.5"), (9001, "94.5"), (9003, "95"), (9002, "95")):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        save_notebook(attempts[serial], tmp_path / "in" / f"hw3group1_LATE_311_{serial}_hw3.ipynb")
        count_graded(course, tmp_path / "in")
        assert read_status(course, "canvas-311") == ("Q4 awaits marking; late", total)
    save_notebook(factory.build_solved("dot"), tmp_path / "email" / "canvas-311.ipynb")
    count_graded(course, tmp_path / "email")
    assert read_status(course, "canvas-311") == ("Q4 awaits marking; late", "94")


def test_a_manual_grade_is_flagged_when_the_automatic_score_changes(course, factory):
    cosine = "def cosine(u, v): return u @ v / length(u) / length(v)"
    submit_notebooks(course, a=factory.build_solved(cosine=f"length = len\n{cosine}", Q4=""))
    count_graded(course)
    mark_in_formgrader(course, "a", "cosine", 0.5)
    submit_notebooks(
        course, a=factory.build_solved(cosine=f"length = np.linalg.norm\n{cosine}", Q4="")
    )
    count_graded(course)
    assert read_status(course, "a") == ("a person should check cosine", "93.5")


def test_an_essay_worth_nothing_awaits_nobody(course, factory):
    submit_notebooks(course, a=factory.build_solved())
    set_points(course, Q4=0)
    count_graded(course)
    assert read_status(course, "a") == ("graded", "95")


def test_a_fault_of_the_graders_costs_one_submission(course, factory, monkeypatch):
    submit_notebooks(course, a=factory.build_solved(), b=factory.build_solved(Q4="!"))
    mark_all = pipeline.mark_notebook
    monkeypatch.setattr(
        pipeline,
        "mark_notebook",
        lambda notebook, *rest: notebook.essays["Q4"][1] and mark_all(notebook, *rest),
    )
    count_graded(course, status=1)
    assert (
        read_status(course, "a")[1] == "95" and "the grader failed" in read_status(course, "b")[0]
    )


def test_a_failure_inside_the_transaction_stores_nothing(course, factory, monkeypatch):
    submit_notebooks(course, a=factory.build_solved())
    count_graded(course)
    mark_in_formgrader(course, "a", "Q4", 5)
    submit_notebooks(course, a=factory.build_solved("slip", Q4="Another answer."))
    write_statuses = NbgraderTables.write_statuses
    with monkeypatch.context() as patch:
        patch.setattr(
            NbgraderTables, "write_statuses", lambda *arguments: (write_statuses(*arguments), 1 / 0)
        )
        with pytest.raises(ZeroDivisionError):
            count_graded(course)
    assert count_graded(course) == 1
    assert read_status(course, "a") == ("Q4 awaits marking", "99.5")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def start_grading(course):
    command = ["hw3", "grade", "--course", course]
    environment = os.environ | {"TMPDIR": str(course.parent / "tmp")}
    return subprocess.Popen(
        command,
        env=environment,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_killed_and_simultaneous_runs_end_with_the_same_grades(course, factory, tmp_path):
    (tmp_path / "tmp").mkdir()
    slow = "__import__('time').sleep(0.2)"
    submit_notebooks(
        course, **{f"s{i}": insert_cell(factory.build_varied(i), "Z_1", slow) for i in range(14)}
    )
    undisturbed = shutil.copytree(course, tmp_path / "undisturbed")
    count_graded(undisturbed)

    for count, signal_number in ((2, signal.SIGKILL), (5, signal.SIGINT), (8, signal.SIGTERM)):
        run = start_grading(course)
        while len(list(course.glob("autograded/*"))) < count:
            assert run.poll() is None
            time.sleep(0.01)
        descendants = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal_number)
        assert run.wait() != 0
        deadline = time.monotonic() + 30
        while any(map(is_alive, descendants)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert list((tmp_path / "tmp").glob("hw3-*")) == []
    assert [run.wait() for run in [start_grading(course), start_grading(course)]] == [0, 0]
    assert read_grades(course) == read_grades(undisturbed)
    assert read_scores(course) == read_scores(undisturbed)


def test_marks_given_after_stock_nbgrader_are_adopted_only_for_the_same_essay(course, factory):
    submit_notebooks(
        course, a=factory.build_solved(Q4="Small."), b=factory.build_solved(Q4="Another essay.")
    )
    for student in "ab":  # what `nbgrader autograde` leaves without the hook
        save_notebook(
            factory.build_solved(Q4="Small."), course / f"autograded/{student}/hw3/hw3.ipynb"
        )
        with open_gradebook(course) as gradebook:
            gradebook.add_student(student)
            gradebook.add_submission("hw3", student)
        mark_in_formgrader(course, student, "Q4", 4, "Good.")
    count_graded(course)
    assert read_status(course, "a") == ("graded", "99")
    assert read_status(course, "b") == ("Q4 awaits marking", "99")
    assert "Good." in (course / "feedback/a/hw3/hw3.html").read_text(encoding="utf-8")
