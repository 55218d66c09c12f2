"""Read a download that no LMS named, with a file or a directory for each student.

A directory that is alone at its level may wrap the whole class, or be the only student. The
students' level is inferred only if the names confirm it. Otherwise the instructor is asked.
"""

import re
from collections.abc import Container, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path

from hw3_autograder.errors import UnreadableSubmissionError
from hw3_autograder.files import ASSIGNMENT
from hw3_autograder.ingest.collection import Collection, Submission
from hw3_autograder.ingest.entries import (
    PATH_TRAVERSAL,
    Entry,
    group_by_top_name,
    list_inner_zip,
    prefix_paths,
    strip_top_name,
)
from hw3_autograder.ingest.notebook_selection import (
    HOMEWORK,
    has_answers,
    is_handout_name,
    is_notebook,
    may_be_submission,
)
from hw3_autograder.lms.identity import Identity, sanitize_name
from hw3_autograder.lms.questions import Choice, InputRequiredError

NBGRADER_DIRECTORY = "submitted"
TIMESTAMP_FILE = "timestamp.txt"
#: A level with this many differently named submissions is a class.
MIN_CLASS_SIZE = 3

EXTENSION = re.compile(r"(?<=.)(?:\.ipynb)*(?:\.tar)?\.(?:[a-z]{1,5}|7z|bz2)\s*$", re.I)
COPY_MARKER = re.compile(r"(?: ?\(\d+\)|-Copy\d+| - Copy| copy)(?=\.\w+$)")
ASSIGNMENT_NAME = re.compile(
    r"(?:hw|homework|ps|pset|problem.?set|assignment|lab|project|quiz|exam)[ _-]?0*(\d+)", re.I
)
GENERIC_NAME = re.compile(
    r"(?:.*[ _-])?submi(?:tted|ssions?)(?:[ _-].*)?|late|class|students|archive|downloads|desktop",
    re.I,
)


@dataclass(frozen=True)
class Level:
    """The contents of one directory or zip of a download."""

    name: str
    entries: list[Entry]
    outer_entries: Sequence[Entry] = ()  # the files of the levels above

    def list_children(self) -> dict[str, list[Entry]]:
        """Return the entries of each top-level name that may be a submission."""
        return {
            name: group
            for name, group in group_by_top_name(self.entries).items()
            if "/" in group[0].path or may_be_submission(group[0])
        }

    def descend(self, stack: ExitStack) -> Level:
        """Return the merged contents of the child directories and zips."""
        children = self.list_children().items()
        opened = {name: inner for name, group in children if (inner := _list_child(group, stack))}
        outer = [entry for entry in self.entries if entry.path.partition("/")[0] not in opened]
        name = next(iter(opened)).removesuffix(".zip") if len(opened) == 1 else ""
        entries = [entry for inner in opened.values() for entry in inner]
        return Level(name, entries, [*self.outer_entries, *outer])

    def assign_to(self, student: str) -> Level:
        return Level("", prefix_paths(student, self.entries), self.outer_entries)


def _list_child(group: list[Entry], stack: ExitStack) -> list[Entry]:
    if "/" in group[0].path or group[0].suffix != ".zip":
        return strip_top_name(group)
    with suppress(UnreadableSubmissionError):  # the zip then counts as a student's unreadable file
        members = list_inner_zip(group[0], stack)
        if not any(PATH_TRAVERSAL.search(member.path) for member in members):
            return members
    return []


def find_student_level(
    path: Path, levels: list[Level], known_students: Container[str], student: str
) -> Level:
    """Return the level whose top names are students. Each of `levels` is alone in the previous."""
    if nbgrader_levels := [level for level in levels if level.name == NBGRADER_DIRECTORY]:
        return nbgrader_levels[-1]
    top, *inner_levels = levels
    children = [
        name
        for name, group in levels[-1].list_children().items()
        if any(is_notebook(entry) or entry.suffix == ".zip" for entry in group)
    ]
    is_handout = any(map(is_handout_name, children))
    names = [
        EXTENSION.sub("", name)
        for name in children
        if not (is_handout_name(name) or ASSIGNMENT_NAME.fullmatch(name))
        if not name.startswith("Untitled")
    ]

    def is_known(name: str) -> bool:
        return _may_name_student(name) and sanitize_name(name) in known_students

    if any(sanitize_name(name) in known_students for name in names):
        return levels[-1]
    if known_level := next((level for level in levels if is_known(level.name)), None):
        return known_level.assign_to(known_level.name)
    named_levels = [level for level in inner_levels if _may_name_student(level.name)]
    named_levels = [level for level in named_levels if level.name != top.name]
    if len(names) >= MIN_CLASS_SIZE or not (is_handout or named_levels):
        return levels[-1]

    # The files are one student's. They are imported only if a name says whose.
    if is_handout and not named_levels:
        parents = (parent.name for parent in path.resolve().parents[:2])
        if owner := next(filter(is_known, parents), student):
            return top.assign_to(owner)
        named_levels = [top] if _may_name_student(top.name) else []
    if len(named_levels) == 1 and len(names) <= (0 if is_handout else 1):
        return named_levels[0].assign_to(named_levels[0].name)
    if student and (is_handout or len(names) <= 1):
        return top.assign_to(student)

    location = "/".join([path.name, *(level.name for level in inner_levels)])
    hint, choices = "If it is one student's, add --student ID, with the ID in grades.csv.", []
    if names or inner_levels:
        depth = len(inner_levels) if names else len(inner_levels) - 1
        students = " and ".join(names) or inner_levels[-1].name
        paths = ", ".join(entry.path for entry in levels[-1].entries[:10])
        choices = [Choice(f"The students are {students}", {"depth": depth}, paths)]
        hint += f" If the students are {students}, add --depth {depth}."
    message = f"Nothing was graded, because the names do not show whose work {location} is."
    raise InputRequiredError(message, choices, "student", hint)


def _may_name_student(name: str) -> bool:
    return bool(name) and not (GENERIC_NAME.fullmatch(name) or is_handout_name(name))


def read_directory_uploads(level: Level, collection: Collection) -> list[Submission]:
    """Return an upload for each top-level name of `level` that is a student's."""
    is_nbgrader = level.name == NBGRADER_DIRECTORY or any(
        entry.name == TIMESTAMP_FILE and entry.path.count("/") == 2 for entry in level.entries
    )
    uploads: dict[str, Submission] = {}
    groups = group_by_top_name(level.entries)
    for name, files in groups.items():
        if reason := _get_skip_reason(name, files, is_nbgrader):
            for entry in files:
                collection.skip_entry(entry, reason)
            continue
        owner = name
        if "/" in files[0].path:
            all_files = strip_top_name(files)
            files = _select_assignment_files(name, all_files, is_nbgrader, collection)
            if not files and (all_files or is_nbgrader):
                continue
        elif not files[0].error or files[0].suffix in (".ipynb", ".zip"):  # not a directory link
            original = COPY_MARKER.sub("", name)
            owner = EXTENSION.sub("", original if original in groups else name)
        upload = uploads.setdefault(owner, Submission(owner, Identity(name=owner, entry=name)))
        for file in files:
            if file.path in (TIMESTAMP_FILE, f"{ASSIGNMENT}/{TIMESTAMP_FILE}"):
                collection.set_time(upload, " ".join(file.read_lines()))
            else:
                upload.files.append(file)
        if upload.time and not upload.time.tzinfo:
            upload.time = upload.time.replace(tzinfo=UTC)  # as in nbgrader and Sakai
    return list(uploads.values())


def _get_skip_reason(name: str, group: list[Entry], is_nbgrader: bool) -> str:
    """Return why the top-level `name` is not a student's, or "" if it is."""
    is_directory = "/" in group[0].path
    if name.startswith(".") or not (is_directory or may_be_submission(group[0])):
        return "not a student's submission"
    if is_nbgrader:
        return ""
    if is_handout_name(name):
        return "named like a file of the handout, and not like a student"
    has_handout = any(map(is_handout_name, group_by_top_name(strip_top_name(group))))
    if is_directory and GENERIC_NAME.fullmatch(name) and not has_handout:
        return f"in a directory that is not a student's: grade {name}/ by itself"
    return ""


def _select_assignment_files(
    student: str, files: list[Entry], is_nbgrader: bool, collection: Collection
) -> list[Entry]:
    """Return a student's `files` without the directories of other assignments."""
    if is_nbgrader and not files:
        collection.skipped.append((f"{student}/", "an empty directory"))
    children, selected = group_by_top_name(files), []
    for name, group in children.items():
        has_homework = any(HOMEWORK.fullmatch(entry.name) for entry in group)
        paths, numbered = {entry.path for entry in group}, ASSIGNMENT_NAME.fullmatch(name)
        if name.lower() == ASSIGNMENT or name in paths:
            is_other = False
        elif f"{name}/{TIMESTAMP_FILE}" in paths or (is_nbgrader and ASSIGNMENT in children):
            is_other = True
        elif numbered and (ASSIGNMENT in children or numbered[1] != "3"):
            is_other = is_nbgrader or not has_homework
        else:  # the student may have created this directory
            is_other = is_nbgrader and not (has_homework or any(map(has_answers, group)))
        if not is_other:
            selected += group
        elif ASSIGNMENT not in children:
            advice = f", but may be this one: if so, move it to {student}/{ASSIGNMENT}/"
            reason = "belongs to another assignment" + (advice if has_homework else "")
            collection.skipped.append((f"{student}/{name}/", reason))
            collection.has_unassigned_work |= has_homework
    return selected
