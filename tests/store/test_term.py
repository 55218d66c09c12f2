"""Whatever happens in a term, an exported total equals that of a simple model.

The model knows the true order of each student's work, and shares no code with the kit.
"""

import itertools
import json
import os
import random
import re
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from hw3_autograder.cli import main
from hw3_autograder.course import Course
from hw3_autograder.database.snapshots import resolve_reverted_file
from hw3_autograder.grading.imports import Importer
from hw3_autograder.store.nbgrader_sync import NbgraderTables
from kit import make_code_cell, open_gradebook, read_grades, replace_in_file, set_points
from lms.synthetic_lms import Student, build_grade_rows, parse_csv, serialize_csv
from quick import Killed, quick  # noqa: F401

CLASS = [Student("Ida", "Moss", 311), Student("Ben", "Okoro", 312), Student("Mei", "Lin", 313)]
ESSAYS = {"Small vectors are cheap.": 2, "Large vectors hold more.": 4}  # with their right marks
MISTAKES = [(), ("slip",), ("dot",)]
DAYS = 6
STEPS = 30
CRITICAL_FILES = ["gradebook.db", "hw3.toml", "source/hw3/hw3.ipynb", "release/hw3/hw3.ipynb"]
CRITICAL_FILES += ["gradebook.db", "hw3-records/journal.jsonl", "hw3-records/release.json"]


@dataclass(frozen=True)
class Work:
    data: bytes
    mistakes: tuple = ()
    essay: str = ""  # empty if this is not a real attempt

    def compute_total(self, cosine, mistake_cost):
        lost = {(): 0, ("slip",): 0.5, ("dot",): cosine * mistake_cost}[self.mistakes]
        return 93 + cosine - lost + ESSAYS[self.essay]


@dataclass
class Model:
    """One student."""

    expected: Work | None = None  # None while only a person can say
    day: int = 0  # of the latest upload that was seen
    emailed: bool = False  # an emailed file is the last word so far
    has_real_attempt: bool = False  # some real attempt was seen
    is_unambiguous: bool = True  # nothing has happened that a person might be asked about

    def record_upload(self, day, work):
        if day > self.day:
            self.day, self.expected = day, work if work.essay and not self.emailed else None
        self.is_unambiguous &= bool(work.essay)
        self.has_real_attempt |= bool(work.essay)

    def record_selection(self, work, day=0):
        self.expected, self.emailed, self.is_unambiguous = work, not day, False
        self.has_real_attempt = True
        self.day = max(self.day, day)


class Term:
    def __init__(self, course, factory, lms, seed):
        self.course, self.factory, self.lms, self.rng = course, factory, lms, random.Random(seed)
        self.numbers = itertools.count(1)
        self.models = {student: Model() for student in CLASS}
        self.uploads = {
            (student, day): self.create_work(real=student is CLASS[0] or self.rng.random() < 0.75)
            for student in CLASS
            for day in range(1, DAYS + 1)
        }
        self.cosine, self.is_up_to_date, self.backups, self.export_count = 2, False, {}, 0
        self.mistake_cost = 0.5

    def create_work(self, real=True):
        unique = b" " * next(self.numbers)
        if real:
            mistakes, essay = self.rng.choice(MISTAKES), self.rng.choice(list(ESSAYS))
            data = json.dumps(self.factory.build_solved(*mistakes, Q4=essay)).encode()
            return Work(data + unique, mistakes, essay)
        blank = json.dumps(self.factory.build_notebook({})).encode()
        return Work(self.rng.choice([blank, blank[:5000]]) + unique)

    def get_id(self, student):
        return student.login if self.lms == "blackboard" else f"{self.lms}-{student.number}"

    def create_path(self, name):
        directory = self.course.parent / str(next(self.numbers))
        directory.mkdir()
        return directory / name

    def create_zip(self, day, files):
        with zipfile.ZipFile(path := self.create_path("submissions.zip"), "w") as archive:
            for student, data in files.items():
                name = {
                    "canvas": f"name_{student.number}_{day}{student.number}_hw3.ipynb",
                    "blackboard": f"HW_{student.login}_attempt_2032-10-{day:02}-12-00-00_hw3.ipynb",
                    "moodle": f"{student.name}_{student.number}_assignsubmission_file/hw3.ipynb",
                }[self.lms]
                archive.writestr(zipfile.ZipInfo(name, (2032, 10, day, 12, 0, 0)), data)
                if self.lms == "blackboard":
                    receipt = name.replace("_hw3.ipynb", ".txt")
                    archive.writestr(receipt, f"Name: {student.name} ({student.login})\n")
        return path

    def run(self, *arguments):
        arguments = [*map(str, arguments), "--course", str(self.course)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        if question := re.search(r"--restore (\S+)", result.output):
            resolve_reverted_file(Course(self.course), restore=question[1])
            return self.run(*arguments[:-2])
        return result

    def grade(self, *arguments, may_be_killed=True):
        """One run in four is killed at a random write, once it has logged its request."""
        write_limit = (
            self.rng.randrange(1, 16) if may_be_killed and self.rng.random() < 0.25 else 10**9
        )
        writes, is_armed = itertools.count(), []

        def arm_before(import_files):
            return lambda *values: is_armed.append(True) or import_files(*values)

        def fail_at_limit(write):
            def wrapper(*values):
                if is_armed and next(writes) >= write_limit:
                    raise Killed
                return write(*values)

            return wrapper

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Importer, "import_files", arm_before(Importer.import_files))
            patch.setattr(Path, "replace", fail_at_limit(Path.replace))
            patch.setattr(
                NbgraderTables, "save_mirrors", fail_at_limit(NbgraderTables.save_mirrors)
            )
            try:
                output = self.run("grade", *arguments).output
            except Killed:
                output = ""
        self.is_up_to_date = "Graded" in output and "out of date" not in output
        return output

    def download(self, day=None):
        day = day or self.rng.randint(1, DAYS)
        students = CLASS if day == DAYS else self.rng.sample(CLASS, self.rng.randint(1, 3))
        self.grade(
            self.create_zip(day, {student: self.uploads[student, day].data for student in students})
        )
        for student in students:
            model = self.models[student]
            model.is_unambiguous &= (
                self.lms != "moodle" or day >= model.day
            )  # it has only files' dates
            model.record_upload(day, self.uploads[student, day])

    def email(self):
        student, work = self.rng.choice(CLASS[1:]), self.create_work()
        by_name = self.rng.random() < 0.5
        path = self.create_path(f"{self.get_id(student)}.ipynb" if by_name else "hw3.ipynb")
        path.write_bytes(work.data)
        self.grade(path, *([] if by_name else ["--student", self.get_id(student)]))
        self.models[student].record_selection(work)

    def select_older_upload(self, student=None):
        student, day = student or self.rng.choice(CLASS[1:]), self.rng.randint(1, DAYS)
        if (work := self.uploads[student, day]).essay:
            self.grade(
                self.create_zip(day, {student: work.data}), "--student", self.get_id(student)
            )
            self.models[student].record_selection(work, day)

    def grade_wrong_zip(self):
        other = json.dumps({"cells": [make_code_cell("print('homework 4')")]})
        output = self.grade(self.create_zip(28, dict.fromkeys(CLASS, other)), may_be_killed=False)
        assert "does not hold this homework" in output

    def rerun(self):
        self.grade()

    def rerelease(self):
        self.grade(may_be_killed=False)
        self.cosine, self.is_up_to_date = 3 - self.cosine, False
        set_points(self.course, cosine=self.cosine)

    def mark(self):
        """Read each essay that Formgrader lists as needing a mark, and give it its right mark."""
        if not self.is_up_to_date:
            return
        with open_gradebook(self.course) as gradebook:
            for submission in gradebook.find_assignment("hw3").submissions:
                shown = Course(self.course).get_autograded_path(submission.student_id).read_text()
                grade = gradebook.find_grade("Q4", "hw3", "hw3", submission.student_id)
                for essay, points in ESSAYS.items():
                    if grade.needs_manual_grade and essay in shown:
                        grade.manual_score, grade.needs_manual_grade = points, False
            gradebook.db.commit()

    def change_settings(self):
        self.grade(may_be_killed=False)
        old, self.mistake_cost = self.mistake_cost, 0.75 - self.mistake_cost
        replace_in_file(self.course / "hw3.toml", f"cost = {old}", f"cost = {self.mistake_cost}")
        self.grade(may_be_killed=False)

    def move_course(self):
        self.course = shutil.move(self.course, self.course.with_name(f"moved {next(self.numbers)}"))

    def damage(self):
        """Lose, truncate, restore, duplicate or move any one file of the course."""
        if not self.is_up_to_date:
            return
        files = sorted(path for path in self.course.rglob("*") if path.is_file())
        files = [path for path in files if "replaced" not in path.parts and path.suffix != ".lock"]
        for path in files:
            self.backups.setdefault(path.relative_to(self.course), []).append(path.read_bytes())
        is_critical = self.rng.random() < 0.7
        path = self.rng.choice(
            [self.course / name for name in CRITICAL_FILES] if is_critical else files
        )
        older = self.rng.choice(self.backups[path.relative_to(self.course)])
        kind = self.rng.choice(["lose", "truncate", "restore", "restore", "duplicate", "move"])
        print(kind, path)
        if kind == "lose":
            path.unlink()
        elif kind == "move":
            path.rename(self.create_path(path.name))
        elif kind == "duplicate":
            path.with_stem(f"{path.stem} (conflicted copy)").write_bytes(older)
        else:
            path.write_bytes(older if kind == "restore" else path.read_bytes()[: len(older) // 2])
        self.is_up_to_date = False
        self.export()
        output = self.grade(may_be_killed=False)
        if path.name == "nbgrader_config.py":  # it is the instructor's, and must be valid Python
            path.write_bytes(older)
        elif "hw3 release" in output:
            set_points(self.course, cosine=self.cosine)

    def export(self):
        """The exported totals, each checked against the model."""
        rows, column = build_grade_rows(self.lms, CLASS)
        grade_file, out = self.create_path("grade_file.csv"), self.create_path("filled.csv")
        grade_file.write_bytes(serialize_csv(rows))
        output = self.run("export", "--into", grade_file, "--out", out, "--no-scale").output
        assert out.exists() or not self.is_up_to_date, output
        filled = parse_csv(out.read_bytes())[-3:] if out.exists() else []
        totals = {
            student: float(row[column])
            for student, row in zip(CLASS, filled, strict=False)
            if row[column]
        }
        for student, total in totals.items():
            model = self.models[student]
            if total or model.has_real_attempt:  # a blank alone is a true 0
                assert model.expected and total == model.expected.compute_total(
                    self.cosine, self.mistake_cost
                ), student
                self.export_count += 1
        for student, model in self.models.items():
            if out.exists() and model.is_unambiguous and model.day:
                assert read_grades(self.course)[self.get_id(student)]["status"] in (
                    "graded",
                    "Q4 awaits marking",
                )
        shutil.rmtree(out.parent)
        return totals


@pytest.mark.parametrize("seed", range(int(os.environ.get("TERM_SEEDS", 3))))
def test_every_exported_total_is_the_models(course, factory, seed):
    term = Term(course, factory, ["canvas", "moodle", "blackboard"][seed % 3], seed)
    weights = {
        "download": 8,
        "email": 3,
        "select_older_upload": 2,
        "grade_wrong_zip": 1,
        "rerun": 4,
        "damage": 9,
    }
    weights |= {"change_settings": 2, "move_course": 1}
    for event in term.rng.choices([*weights, "rerelease"], [*weights.values(), 1], k=STEPS):
        print(event)
        getattr(term, event)()
        if term.rng.random() < 0.7:
            term.mark()
        term.export()

    # At the very end, the one student whose work was all real uploads the untouched handout.
    term.download(DAYS)
    blank = Work(json.dumps(factory.build_notebook({})).encode())
    term.grade(term.create_zip(DAYS + 1, {CLASS[0]: blank.data}), may_be_killed=False)
    term.models[CLASS[0]].record_upload(DAYS + 1, blank)
    assert CLASS[0] not in term.export()

    # Once a person has answered every question, everyone has a total.
    for student, model in term.models.items():
        if not model.is_unambiguous:
            model.expected = None
        while not model.expected:
            term.select_older_upload(student)
    term.grade(may_be_killed=False)
    term.mark()
    assert list(term.export()) == CLASS, read_grades(course)
    assert term.export_count > 5
