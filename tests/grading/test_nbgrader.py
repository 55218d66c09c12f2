"""Stock nbgrader is the oracle for the scores, and must work on all that the kit writes."""

import csv
import shutil
from datetime import timedelta

import nbformat

from hw3_autograder.files import MASTER, read_notebook
from kit import (
    AUTOMATIC_POINTS,
    find_cell_index,
    insert_cell,
    mark_in_formgrader,
    open_gradebook,
    read_grades,
    read_scores,
    replace_in_file,
    run_hw3,
    run_nbgrader,
    set_points,
    submit_notebooks,
)

KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}


def test_unconfigured_nbgrader_agrees_on_every_item(tmp_path, factory):
    course, stock = tmp_path / "demo", tmp_path / "stock"
    output = run_hw3("demo", course)
    assert "synthetic" in output and (course / "embeddings.png").read_bytes().startswith(b"\x89PNG")
    totals = {student: row["total"] for student, row in read_grades(course).items()}
    assert [totals[student] for student in ("right", "blank", "partial", "one-slip")] == [
        "95",
        "0",
        "19",
        "94.5",
    ]

    written = dict(list(factory.solutions.items())[:25])
    noisy = "def cosine(u, v):\n    print(np.log(0), file=__import__('sys').stderr)\n"
    noisy += "    return u @ v / np.sqrt(u @ u * (v @ v))"
    submit_notebooks(
        course,
        written=factory.build_notebook(written),
        master=read_notebook(MASTER),
        noisy=factory.build_solved(cosine=noisy),
    )
    run_hw3("grade", "--course", course)
    assert [
        read_grades(course)[student]["total"] for student in ("written", "master", "noisy")
    ] == [
        "47",
        "95",
        "95",
    ]

    students = ["wrong", "partial", "noisy"]  # stock nbgrader takes seconds for each
    for directory in ["source", *(f"submitted/{student}" for student in students)]:
        shutil.copytree(course / directory, stock / directory)
    run_nbgrader(stock, "generate_assignment", "hw3")
    run_nbgrader(stock, "autograde", "hw3")
    scores = {key: score for key, score in read_scores(course).items() if key[0] in students}
    assert scores == read_scores(stock)


def test_stock_nbgrader_grades_a_renamed_copy_in_an_existing_course(tmp_path, factory):
    (tmp_path / "nbgrader_config.py").write_text("c.CourseDirectory.course_id = 'nlp'\n")
    (tmp_path / "source/ps5").mkdir(parents=True)
    source = shutil.copy(MASTER, tmp_path / "source/ps5/vectors.ipynb")
    assert "Success" in run_nbgrader(tmp_path, "validate", source)
    notebook = nbformat.read(source, 4)
    notebook.cells[find_cell_index(notebook, "Z_1")].metadata.nbgrader.points = 2
    nbformat.write(notebook, source)
    run_nbgrader(tmp_path, "generate_assignment", "ps5")
    assert "VALIDATION FAILED" in run_nbgrader(tmp_path, "validate", "release/ps5/vectors.ipynb")

    shutil.copytree(tmp_path / "release", tmp_path / "submitted/blank")
    (tmp_path / "submitted/a/ps5").mkdir(parents=True)
    nbformat.write(
        nbformat.from_dict(factory.build_solved("slip")), tmp_path / "submitted/a/ps5/vectors.ipynb"
    )
    for command in (
        ["autograde", "ps5"],
        ["generate_feedback", "ps5"],
        ["export", "--to", "ps5.csv"],
    ):
        run_nbgrader(tmp_path, *command)
    with (tmp_path / "ps5.csv").open() as sheet:
        assert {row["student_id"]: row["score"] for row in csv.DictReader(sheet)} == {
            "a": "92.75",
            "blank": "0.0",
        }
    assert "off in row 3, column 1" in (tmp_path / "feedback/a/ps5/vectors.html").read_text()

    config = (tmp_path / "nbgrader_config.py").read_text()
    assert "add to" in run_hw3("release", "--course", tmp_path)
    assert (tmp_path / "nbgrader_config.py").read_text() == config
    blank = read_notebook(tmp_path / "submitted/blank/ps5/vectors.ipynb")  # with the default stubs
    submit_notebooks(tmp_path, a=factory.build_solved(), c=blank)
    run_hw3("grade", "--course", tmp_path)
    assert {student: row["total"] for student, row in read_grades(tmp_path).items()} == {
        "a": "95",
        "c": "0",
    }
    assert read_scores(tmp_path, "ps5")["a", "Z_1"] == 1.75


def test_feedback_and_export_work_on_what_hw3_grade_wrote(course, factory):
    submit_notebooks(course, a=factory.build_solved("slope"))
    run_hw3("grade", "--course", course)
    nbformat.validate(nbformat.read(course / "autograded/a/hw3/hw3.ipynb", 4))
    mark_in_formgrader(course, "a", "Q4", 3)
    run_nbgrader(course, "generate_feedback", "hw3", "--force")
    assert "slope at 0 is taken as 1" in (course / "feedback/a/hw3/hw3.html").read_text()
    run_nbgrader(course, "export", "--to", "theirs.csv")
    assert ",95.5,100.0" in (course / "theirs.csv").read_text()


def test_changed_points_and_cost_give_the_same_scores_in_stock_nbgrader(course, factory):
    change_directory = (
        "import os\nos.mkdir('data')\nos.chdir('data')"  # away from the notebook's points
    )
    submit_notebooks(
        course,
        a=insert_cell(factory.build_solved("slope", "slip", "dot"), "A_in_shape", change_directory),
    )
    replace_in_file(course / "hw3.toml", "mistake_cost = 0.5", "mistake_cost = 0.2")
    set_points(course, dW_1=9)
    run_hw3("grade", "--course", course)
    scores = read_scores(course)
    assert (scores["a", "dW_out"], scores["a", "dW_1"], scores["a", "cosine"]) == (4, 8.2, 1.6)
    (course / "nbgrader_config.py").unlink()
    run_nbgrader(course, "autograde", "hw3", "--force")
    assert read_scores(course) == scores


def test_nbgrader_autograde_recovers_and_sandboxes_the_notebook(course, factory, tmp_path):
    notebook = insert_cell(
        factory.build_solved(), "Z_1", f"open({str(tmp_path / 'canary')!r}, 'w')"
    )
    notebook["cells"] *= 2
    submit_notebooks(course, a=notebook, b=factory.build_solved())
    (course / "submitted/a/hw3/hw3.ipynb").rename(course / "submitted/a/hw3/my hw (1).ipynb")
    run_nbgrader(course, "autograde", "hw3", "--student", "a")
    assert sum(points or 0 for points in read_scores(course).values()) == AUTOMATIC_POINTS
    assert not (tmp_path / "canary").exists()

    for directory in ("source/ps1", "submitted/b/ps1"):  # another assignment is left to nbgrader
        (course / directory).mkdir()
        nbformat.write(nbformat.v4.new_notebook(metadata=KERNEL), course / directory / "ps1.ipynb")
    run_nbgrader(course, "generate_assignment", "ps1")
    assert "Sanitizing" in run_nbgrader(course, "autograde", "ps1")


def test_nbgrader_due_date_extension_and_zero_penalty(course, factory):
    stamps = {"early": "19:30", "late": "20:30", "extended": "20:30"}
    submit_notebooks(course, **dict.fromkeys(stamps, factory.build_solved(Q4="")))
    for student, clock in stamps.items():
        stamp = f"2032-07-15 {clock}:00.000001 CST"
        (course / "submitted" / student / "hw3/timestamp.txt").write_text(stamp)
    with (course / "nbgrader_config.py").open("a") as config:
        config.write("c.LateSubmissionPlugin.penalty_method = 'zero'\n")
        config.write("c.Exchange.timezone = 'Asia/Shanghai'\n")
    run_nbgrader(course, "db", "assignment", "add", "hw3", "--duedate", "2032-07-15 11:59 UTC")
    run_hw3("grade", "--course", course)
    with open_gradebook(course) as gradebook:
        gradebook.find_submission("hw3", "extended").extension = timedelta(hours=1)
        gradebook.db.commit()
    run_nbgrader(course, "export")
    expected = {"early": 95, "late": 0, "extended": 95}
    assert {name: float(row["total"]) for name, row in read_grades(course).items()} == expected
    with (course / "nbgrader-grades.csv").open() as sheet:
        assert {row["student_id"]: float(row["score"]) for row in csv.DictReader(sheet)} == expected

    # New work blocks the export of hw3, but not that of another assignment.
    submit_notebooks(course, late=factory.build_solved("slip"))
    assert "out of date" in run_nbgrader(course, "export", status=1)
    run_nbgrader(course, "export", "--assignment=ps1")
