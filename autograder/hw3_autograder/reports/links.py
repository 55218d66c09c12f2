"""The addresses that lead from the class report to the feedback pages and the marking desk."""

import os
from pathlib import Path
from urllib.parse import quote

from hw3_autograder.course import Course
from hw3_autograder.files import compute_sha256, write_file

DESK_PORT = 8903
_NOTE = "desk-address.txt"


def get_feedback_link(course: Course, student: str) -> str:
    return quote(Path(os.path.relpath(course.get_feedback_path(student), course.root)).as_posix())


def get_anonymous_id(student: str) -> str:
    """What the desk's page calls a student, so that an essay comes without a name."""
    return compute_sha256(student.encode())[:16]


def get_course_id(course: Course) -> str:
    """Stands for the course in the desk's address."""
    return compute_sha256(bytes(course.root))[:8]


def get_desk_path(course: Course) -> str:
    return f"hw3/desk/{get_course_id(course)}/"


def get_desk_url(course: Course) -> str:
    """Where `hw3 mark` last served this course, or else where it will by default."""
    note, path = course.state / _NOTE, get_desk_path(course)
    last = note.read_text(encoding="utf-8", errors="replace") if note.exists() else ""
    is_valid = last.startswith(("http", "/")) and last.endswith(path)
    return last if is_valid else f"http://localhost:{DESK_PORT}/{path}"


def save_desk_url(course: Course, server: str) -> str:
    """Remember the server that has the desk, and return the desk's address."""
    write_file(course.state / _NOTE, address := server + get_desk_path(course))
    return address
