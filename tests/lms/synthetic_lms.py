"""Synthetic downloads and grade files, written from the published description of each LMS."""

import csv
import io
import itertools
import random
import zipfile
from typing import NamedTuple

LMS_NAMES = ["canvas", "moodle", "blackboard", "brightspace", "gradescope"]


class Student(NamedTuple):
    first: str
    last: str
    number: int

    @property
    def name(self):
        return f"{self.first} {self.last}"

    @property
    def login(self):
        return f"u_{self.number}"

    @property
    def sid(self):
        return f"00{self.number * 7}"


def build_zip(files, compression=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


def write_files(files, directory):
    for name, data in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir(exist_ok=True)
        else:
            path.write_bytes(data.encode() if isinstance(data, str) else data)
    return directory


def build_download(lms, data_by_student, file_name="hw3.ipynb"):
    """Return the entries of a bulk download, by path."""
    files, manifest = {}, ["---\n"]
    for student, data in data_by_student.items():
        name, number, login = student.name, student.number, student.login
        if lms == "canvas":
            prefix = f"{student.last}{student.first}_{number}_{number + 50000}_".lower()
            files[prefix + file_name] = data
        elif lms == "moodle":
            files[f"{name}_{number}_assignsubmission_file/{file_name}"] = data
        elif lms == "blackboard":
            stem = f"Word_vectors_{login}_attempt_2032-10-12-13-05-00"
            files[f"{stem}.txt"] = f"Name: {name} ({login})\nAssignment: Word_vectors\n"
            files[f"{stem}_{file_name}"] = data
        elif lms == "brightspace":
            files[f"{number}-777 - {name} - Oct 12, 2032 105 PM/{file_name}"] = data
            files["index.html"] = "<html></html>"
        else:
            directory = f"submission_{number + 9000}"
            files[f"assignment_5_export/{directory}/{file_name}"] = data
            manifest.append(
                f"{directory}:\n  :submitters:\n  - :name: {name}\n    :sid: '{student.sid}'\n"
                f"    :email: {login}@example.org\n"
                "  :created_at: 2032-10-12 13:05:00.250000000 Z\n  :results:\n    tests:\n"
                + "    - name: an item\n      score: 1.0\n      output: Right.\n"
                * 30
            )
    if lms == "gradescope":
        files["assignment_5_export/submission_metadata.yml"] = "".join(manifest)
    return files


def build_grade_rows(lms, students):
    """Return the rows of a grade file whose homework column is empty, and that column's index."""
    if lms == "canvas":
        header = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "HW 2 (80)"]
        rows = [
            [*header, "HW 3 (81)", "HW 30 (82)", "HW 3 Current Score"],
            ["", "", "", "", "", "", "Manual Posting", "", ""],
            ["    Points Possible", "", "", "", "", "20.00", "100.00", "5.00", "(read only)"],
        ]
        for student in students:
            ids = [f"{student.last}, {student.first}", student.number, student.sid, student.login]
            rows.append([*ids, "A", "17.50", "", "", "87.5"])
        return rows, 6
    if lms == "moodle":
        header = ["Identifier", "Full name", "Email address", "Grade", "Maximum Grade"]
        rows = [
            [*header, "Last modified (submission)", "Last modified (grade)", "Feedback comments"]
        ]
        for student in students:
            ids = [f"Participant {student.number}", student.name, f"{student.login}@example.org"]
            rows.append([*ids, "", "100.00", "Tuesday, 12 October 2032, 1:05 PM", "-", "Seen"])
        return rows, 3
    if lms == "blackboard":
        return [
            ["Last Name", "First Name", "Username", "Student ID", "HW3 [Total Pts: 100 Score] |44"],
            *(
                [student.last, student.first, student.login, student.sid, ""]
                for student in students
            ),
        ], 4
    if lms == "brightspace":
        heading = "Homework 3 Points Grade <Numeric MaxPoints:100>"
        return [
            ["OrgDefinedId", "Last Name", "First Name", heading, "End-of-Line Indicator"],
            *([f"#{student.sid}", student.last, student.first, "", "#"] for student in students),
        ], 3
    rows = [[student.name, student.sid, ""] for student in students]
    return [["Name", "Student ID", "hw3"], *rows], 2


def serialize_csv(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def parse_csv(data, encoding="utf-8", **dialect):
    return list(csv.reader(io.StringIO(data.decode(encoding), newline=""), **dialect))


def make_messy_canvas_class(notebooks, size=300):
    """Return a Canvas download and the rows of its grade file, for `size` >= 12 students.

    The students have the IDs 4000, 4001 and so on, and submit the `notebooks` (bytes) in rotation.
    4001 is marked late, 4002 zips the notebook, 4003 renames it, 4004 submits only a PDF, 4005
    submits for Team_7 with 4006, 4007 submits nothing, 4008 has no row, 4009 is excused, and 4010
    and 4011 have the same name. The grade file has a second HW 3 column, and both are out of 50.
    """
    generator = random.Random(0)
    first_names = ["Tomás", "Zoë", "Jo", "Ife", "Noor", "Łukasz", "Mei", "Sam", "Priya", "Ana"]
    syllables = ["var", "ga", "li", "mo", "ren", "ta", "ko", "sel", "du", "an"]
    students = [
        Student(
            generator.choice(first_names), "".join(generator.sample(syllables, 3)).title(), number
        )
        for number in range(4000, 4000 + size)
    ]
    students[11] = students[10]._replace(number=4011)
    files = {}
    for student, data in zip(students, itertools.cycle(notebooks)):
        name = f"{student.last}{student.first}".lower()
        name, file_name, data = {
            4001: (f"{name}_LATE", "hw3.ipynb", data),
            4002: (name, "work.zip", build_zip({"hw3-handout/hw3.ipynb": data})),
            4003: (name, "final (2).ipynb", data),
            4004: (name, "hw3.pdf", b"%PDF-1.7"),
            4005: ("team_7", "hw3.ipynb", data),
        }.get(student.number, (name, "hw3.ipynb", data))
        if student.number not in (4006, 4007):
            files[f"{name}_{student.number}_{student.number + 880000}_{file_name}"] = data
    rows, column = build_grade_rows("canvas", [*students[:8], *students[9:]])
    rows[0][column + 1] = "HW 3 resubmission (82)"
    rows[2][column : column + 2] = ["50.00", "50.00"]
    next(row for row in rows if row[1] == 4009)[column] = "EX"
    return files, rows
