"""`hw3 grade` beside stock nbgrader, on synthetic students who did the whole notebook.

python benchmarks/grading.py [STUDENTS [SAMPLE]]
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import closing
from pathlib import Path

import nbformat
import psutil
from nbclient import NotebookClient
from nbgrader.api import Gradebook

from hw3_autograder.authoring.release import release_assignment
from hw3_autograder.cli.synthetic import NotebookFactory, save_notebook
from hw3_autograder.course import Course
from hw3_autograder.marking.verification import verify_solutions

os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
HIDE_LANDLOCK = (
    "from hw3_autograder.sandbox import backends; backends.check_landlock = lambda: 'hidden';"
    " from hw3_autograder.cli import main; main()"
)
WITHOUT_LANDLOCK = {
    "`hw3 grade`, in bubblewrap": f'python -c "{HIDE_LANDLOCK}" grade',
    "`hw3 grade --unconfined`": "hw3 grade --unconfined",
}


def time_commands(*commands: tuple[Path, str]) -> tuple[float, float]:
    """Seconds until all these shell commands have ended, and their peak memory in MB (PSS)."""
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    running = [
        subprocess.Popen(line, shell=True, cwd=directory, **quiet) for directory, line in commands
    ]
    for process in running:
        while True:
            try:
                assert process.wait(1) == 0, process
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, measure_memory())
    return time.perf_counter() - start, peak / 1e6


def measure_memory() -> int:
    total = 0
    for process in psutil.Process().children(recursive=True):
        try:
            total += process.memory_full_info().pss
        except psutil.Error:
            continue
    return total


def make_class(directory: Path, blank: Course, outputs: list, students: range) -> Path:
    """Each notebook carries the outputs of a run, as real ones do."""
    course, factory = Course(shutil.copytree(blank.root, directory)), NotebookFactory(blank)
    for i in students:
        notebook = factory.build_varied(i)
        for cell, saved in zip(notebook["cells"], outputs, strict=True):
            # These outputs are a solved notebook's, so they must not claim that a check passed.
            saved = json.loads(
                json.dumps(saved)
                .replace("data-hw3-passed", "data-hw3-ignored")
                .replace("is right.", "was checked.")
            )
            cell.update({"outputs": saved} if saved else {})
        save_notebook(notebook, course.get_directory("submitted", f"s{i}") / "hw3.ipynb")
    return directory


def read_scores(course: Path, students: range) -> dict:
    with Gradebook(f"sqlite:///{course}/gradebook.db") as gradebook:
        notebooks = {i: gradebook.find_submission_notebook("hw3", "hw3", f"s{i}") for i in students}
        return {
            (i, grade.name): grade.auto_score for i in students for grade in notebooks[i].grades
        }


def time_export(course: Path, student_count: int) -> float:
    """Seconds to fill a roster once all is marked, which also renews every feedback page."""
    with closing(sqlite3.connect(course / "gradebook.db")) as db, db:
        db.execute(
            "UPDATE grade SET manual_score = 1, needs_manual_grade = 0 WHERE needs_manual_grade"
        )
    (course / "roster.csv").write_text(
        "Username,HW3\n" + "".join(f"s{i},\n" for i in range(student_count))
    )
    return time_commands((course, "hw3 export --into roster.csv --out filled.csv"))[0]


def time_later_commands(course: Path, student_count: int) -> dict[str, float]:
    """Seconds for each command that follows the first grading and the first export."""
    save_notebook(
        NotebookFactory(Course(course)).build_varied(student_count),
        course.parent / "mail/hw3.ipynb",
    )
    rows = (f"s{i},{1 + i % 20} Oct 2032 {i % 24}:{i % 59:02}\n" for i in range(student_count))
    (course / "times.csv").write_text("Username,Submitted\n" + "".join(rows))
    late = 'deadline = "2032-10-15"\ntime_zone = "UTC"\npercent_per_day = 5\ntimes = "times.csv"'
    with (course / "hw3.toml").open("a") as settings:
        settings.write(f"\n[late]\n{late}\n")
    commands = {
        "`hw3 grade`, with a new late policy and a sheet of times": "hw3 grade",
        "`hw3 grade`, an emailed file": "hw3 grade ../mail/hw3.ipynb --student s7",
        "`hw3 grade`, choosing an attempt": "hw3 grade --student s7 --attempt 1",
        "`hw3 export`, again": "hw3 export --into roster.csv --out filled.csv || test $? = 1",
        "`hw3 release`, again": "hw3 release",
        "`nbgrader autograde`, nothing new": "nbgrader autograde hw3",
        "`nbgrader generate_feedback`": "nbgrader generate_feedback hw3",
        "`nbgrader export`": "nbgrader export",
    }
    return {label: time_commands((course, line))[0] for label, line in commands.items()}


def main(work: Path, student_count: int = 300, sample: int = 20) -> None:
    blank = Course(work / "blank")
    release_assignment(blank, verify_solutions)
    solved = nbformat.from_dict(NotebookFactory(blank).build_solved())
    outputs = [cell.get("outputs") for cell in NotebookClient(solved).execute().cells]

    def prepare_stock_run(name: str, students: range) -> tuple[Path, str]:
        directory = make_class(work / name, blank, outputs, students)
        (directory / "nbgrader_config.py").unlink()
        return directory, "nbgrader autograde hw3 && nbgrader generate_feedback hw3"

    def print_row(label: str, count: int, timing: tuple[float, float]) -> None:
        seconds, memory = timing
        ratio = seconds / count / (baseline[0] / student_count)
        cells = f"{count:,} | {seconds:.1f} | {seconds / count:.3f} | {memory:.0f} | {ratio:.2f}"
        print(f"| {label} | {cells} |", flush=True)

    course = make_class(work / "hw3", blank, outputs, range(student_count))
    baseline = time_commands((course, "hw3 grade"))
    print("| Run | Students | Seconds | Each | Memory, MB | Relative time |")
    print("|---|--:|--:|--:|--:|--:|")
    print_row("`hw3 grade`", student_count, baseline)
    halves = {work / name: range(start, sample, 2) for start, name in enumerate(["left", "right"])}
    runs = [prepare_stock_run(directory.name, students) for directory, students in halves.items()]
    print_row("two stock nbgrader processes", sample, time_commands(*runs))
    for directory, students in halves.items():
        assert read_scores(course, students) == read_scores(directory, students)
    for index, (label, command) in enumerate(WITHOUT_LANDLOCK.items()):
        directory = make_class(work / str(index), blank, outputs, range(student_count))
        print_row(label, student_count, time_commands((directory, command)))
    print_row("rerun, nothing changed", student_count, time_commands((course, "hw3 grade")))

    print("\n| Later in the term | Seconds |\n|---|--:|")
    print(f"| `hw3 export`, after Q4 | {time_export(course, student_count):.1f} |")
    for label, seconds in time_later_commands(course, student_count).items():
        print(f"| {label} | {seconds:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory), *map(int, sys.argv[1:]))
