"""Time the store in a large class: loading statuses, one edit, and grading one emailed file.

Usage: python benchmarks/store.py [STUDENT_COUNT [DIRECTORY]]

The class has 30 synthetic notebooks, each run once and then reused, with an essay for each student.
A course that already exists in DIRECTORY is reused.
"""

import copy
import json
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from hw3_autograder.authoring.release import release_assignment
from hw3_autograder.cli.synthetic import NotebookFactory
from hw3_autograder.course import Course
from hw3_autograder.grading import batch
from hw3_autograder.marking.pipeline import grade_notebook
from hw3_autograder.marking.verification import verify_solutions
from hw3_autograder.sandbox.backends import select_sandbox
from hw3_autograder.settings import Limits
from hw3_autograder.store import open_store
from hw3_autograder.store.editor import GradeEditor

NOTEBOOK_COUNT = 30
ESSAY_WORDS = 90


@contextmanager
def measure(label):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label:42} {wall:7.3f} s   ({cpu:.3f} s of CPU in this process)")


def grade_class(course, student_count):
    factory, download = NotebookFactory(course), course.root.with_name("download")
    notebooks = [json.dumps(factory.build_varied(seed)).encode() for seed in range(NOTEBOOK_COUNT)]
    download.mkdir(exist_ok=True)
    for index in range(student_count):
        data = notebooks[index % NOTEBOOK_COUNT] + b" " * index
        (download / f"s{index}.ipynb").write_bytes(data)
    results = {}
    with closing(select_sandbox()(Limits(), [course.root])) as sandbox:

        def run_once(data, template):
            if data.rstrip() not in results:
                results[data.rstrip()] = grade_notebook(data, template, sandbox)
            recovered, execution, scorecard = results[data.rstrip()]
            scorecard, generator = copy.copy(scorecard), random.Random(len(data))
            essay = " ".join(f"w{generator.randrange(500)}" for _ in range(ESSAY_WORDS))
            items = scorecard.items | {"Q4": replace(scorecard.items["Q4"], text=essay)}
            return recovered, execution, replace(scorecard, items=items)

        with measure(f"import, store and publish {student_count}"):
            batch.grade_course(course, download, batch.Options(runner=run_once))


def main(student_count, directory):
    course = Course(directory / "course")
    release_assignment(course, verify_solutions)
    grade_class(course, student_count)
    with measure("open, and load one status"), open_store(course) as store:
        status = store.get_status("s1")
    with open_store(course) as store:
        with measure("load all statuses"):
            statuses = store.load_statuses()
        with measure("save one manual grade"):
            editor = GradeEditor(store, "benchmark")
            editor.set_points("s1", "Q4", status.get_version("Q4"), random.random(), "", "test")
        with measure("load all statuses again"):
            store.load_statuses(statuses)
    emailed = directory / "hw3.ipynb"
    emailed.write_text(
        json.dumps(NotebookFactory(course).build_varied(random.randrange(100, 10**6)))
    )
    command = [Path(sysconfig.get_path("scripts"), "hw3"), "grade", emailed, "--student", "s2"]
    with measure("hw3 grade, one emailed file"):
        subprocess.run([*command, "--course", course.root], stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        arguments = [*sys.argv[1:], *["3000", temporary][len(sys.argv) - 1 :]]
        main(int(arguments[0]), Path(arguments[1]))
