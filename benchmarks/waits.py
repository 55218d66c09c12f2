"""What a student or an instructor waits for, apart from grading a class.

python benchmarks/waits.py
"""

import contextlib
import io
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
import numpy as np
from nbclient import NotebookClient

import hw3
from hw3.practice import new_problem
from hw3_autograder.cli.synthetic import WRONG, NotebookFactory, save_notebook
from hw3_autograder.course import Course
from hw3_autograder.files import NOTEBOOKS

HW3 = Path(sys.executable).with_name("hw3")


def measure_seconds(action) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure_command(*arguments, repeats=3) -> float:
    def run():
        subprocess.run(arguments, check=True, capture_output=True)

    return statistics.median(measure_seconds(run) for _ in range(repeats))


def measure_checks(notebook) -> list[float]:
    """Each check's time, when it is first called."""
    namespace, times = {"hw3": hw3, "np": np}, []
    with contextlib.redirect_stdout(io.StringIO()):
        for cell in notebook["cells"]:
            if cell["cell_type"] == "code" and "toy" not in cell["source"]:
                elapsed = measure_seconds(lambda source=cell["source"]: exec(source, namespace))
                times += [elapsed] if cell["source"].startswith("hw3.check") else []
    return times


def main(directory: Path) -> None:
    course = directory / "course"
    rows = {
        "`import hw3`, with Python's start": measure_command(sys.executable, "-c", "import hw3")
    }
    rows["`hw3 --help`"] = measure_command(HW3, "--help")
    rows["`hw3 release`, a new course"] = measure_command(
        HW3, "release", "--course", course, repeats=1
    )
    rows["`hw3 release`, unchanged"] = measure_command(HW3, "release", "--course", course)
    factory = NotebookFactory(Course(course))
    save_notebook(factory.build_varied(1), directory / "in" / "a.ipynb")
    grade = [HW3, "grade", directory / "in", "--course", course, "--student", "a"]
    rows["`hw3 grade`, one notebook"] = measure_command(*grade)
    rows["`hw3 grade --unconfined`, one notebook"] = measure_command(*grade, "--unconfined")
    rows["`hw3 gradescope`"] = measure_command(HW3, "gradescope", "--course", course)
    rows["`hw3 demo`"] = measure_command(HW3, "demo", directory / "demo", repeats=1)
    for name, notebook in {
        "`hw3.ipynb`, untouched": nbformat.from_dict(factory.build_notebook({})),
        "`hw3.ipynb`, solved": nbformat.from_dict(factory.build_solved()),
        "`practice.ipynb`": nbformat.read(NOTEBOOKS / "practice.ipynb", 4),
    }.items():
        rows[f"Run all of {name}, with the kernel's start"] = measure_seconds(
            NotebookClient(notebook).execute
        )

    import sklearn.decomposition  # noqa: F401  (the student's own import, not the check's)

    checks = [
        elapsed
        for notebook in (factory.build_solved(*WRONG), *map(factory.build_varied, range(20)))
        for elapsed in measure_checks(notebook)
    ]
    rows[f"A self-check, median of {len(checks)}"] = statistics.median(checks)
    rows["A self-check, the slowest"] = max(checks)
    draws = [measure_seconds(lambda seed=seed: new_problem(seed)) for seed in range(50)]
    rows["A new practice problem, the slowest of 50"] = max(draws)

    print("| Waiting for | Seconds |\n|---|--:|")
    for name, value in rows.items():
        print(f"| {name} | {value:.2g} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
