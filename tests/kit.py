"""Helpers that run the kit's commands, read its output files, and edit notebooks."""

import csv
import json
import subprocess
from types import SimpleNamespace

from click.testing import CliRunner
from nbgrader.api import Gradebook

from hw3_autograder.authoring.assignment import get_nbgrader_metadata
from hw3_autograder.authoring.release import release_assignment
from hw3_autograder.cli import main
from hw3_autograder.cli.synthetic import save_notebook
from hw3_autograder.course import Course
from hw3_autograder.database.snapshots import resolve_reverted_file
from hw3_autograder.files import read_notebook, serialize_notebook
from hw3_autograder.marking.pipeline import grade_notebook

AUTOMATIC_POINTS = 95  # every automatic item


def run_hw3(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def run_nbgrader(course, *arguments, status=0):
    process = subprocess.run(["nbgrader", *arguments], cwd=course, capture_output=True, text=True)
    assert process.returncode == status, process.stderr
    return process.stdout + process.stderr


def submit_notebooks(course, **notebooks):
    for student, notebook in notebooks.items():
        save_notebook(notebook, course / "submitted" / student / "hw3" / "hw3.ipynb")


def read_grades(course):
    with (course / "grades.csv").open(newline="", encoding="utf-8") as sheet:
        return {row["student"]: row for row in csv.DictReader(sheet)}


def count_graded(course, *arguments, status=0):
    output = run_hw3("grade", "--course", course, *arguments, status=status)
    return int(output.split("Graded ")[1].split()[0])


def read_status(course, student):
    row = read_grades(course)[student]
    return row["status"], row["total"]


def open_gradebook(course):
    return Gradebook(f"sqlite:///{course}/gradebook.db")


def read_scores(course, assignment="hw3"):
    """Every automatic score, as nbgrader's own API reads it."""
    with open_gradebook(course) as gradebook:
        return {
            (submission.student_id, grade.name): grade.auto_score
            for submission in gradebook.find_assignment(assignment).submissions
            for grade in submission.notebooks[0].grades
        }


def mark_in_formgrader(course, student, item, points, comment=None):
    """What Formgrader's handlers do."""
    with open_gradebook(course) as gradebook:
        grade = gradebook.find_grade(item, "hw3", "hw3", student)
        grade.manual_score, grade.needs_manual_grade = points, False
        if comment:
            gradebook.find_comment(item, "hw3", "hw3", student).manual_comment = comment
        gradebook.db.commit()


def grade_in_sandbox(sandbox, template, notebook):
    data = notebook if isinstance(notebook, bytes) else json.dumps(notebook).encode()
    recovered, execution, scorecard = grade_notebook(data, template, sandbox)
    worth = template.assignment.worth
    return SimpleNamespace(
        total=sum(points or 0 for points in scorecard.points.values()),
        lost={
            name
            for name, points in scorecard.points.items()
            if name != "Q4" and points < worth[name]
        },
        points=scorecard.points,
        items=scorecard.items,
        notes=" ".join(recovered.notes + execution.notes),
        accidents=" ".join(execution.accidents),
        output="\n".join(execution.output.values()),
    )


def find_cell_index(notebook, grade_id):
    return [get_nbgrader_metadata(cell).get("grade_id") for cell in notebook["cells"]].index(
        grade_id
    )


def make_code_cell(source):
    return {
        "cell_type": "code",
        "metadata": {},
        "source": source,
        "outputs": [],
        "execution_count": None,
    }


def make_markdown_cell(source):
    return {"cell_type": "markdown", "metadata": {}, "source": source}


def insert_cell(notebook, before, source):
    notebook["cells"].insert(find_cell_index(notebook, before), make_code_cell(source))
    return notebook


def set_points(course, **points):
    """Release with other points. That changes no solution, so none is graded again."""
    write_points(course, **points)
    resolve_reverted_file(Course(course), keep="source/hw3/hw3.ipynb")  # they may be earlier points
    release_assignment(Course(course), lambda *_: None)


def write_points(course, **points):
    """Change points as the Create Assignment panel does."""
    source = course / "source/hw3/hw3.ipynb"
    notebook = read_notebook(source)
    for name, value in points.items():
        get_nbgrader_metadata(notebook["cells"][find_cell_index(notebook, name)])["points"] = value
    source.write_text(serialize_notebook(notebook), encoding="utf-8")


def replace_in_file(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")
