"""The first stage of grading: find each student's notebook in a directory, a zip or one file."""

import unicodedata
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import tzinfo
from pathlib import Path

from hw3_autograder.errors import ImportRejectedError, UnreadableSubmissionError
from hw3_autograder.files import ASSIGNMENT
from hw3_autograder.ingest import directories, downloads, entries, notebook_selection
from hw3_autograder.ingest.collection import Collection
from hw3_autograder.ingest.collection import Submission as Submission
from hw3_autograder.ingest.directories import NBGRADER_DIRECTORY, Level
from hw3_autograder.ingest.entries import Entry, list_directory, normalize_name

MAX_WRAPPER_DEPTH = 4
UNSUPPORTED_ARCHIVES = {".rar", ".7z", ".tar", ".gz", ".tgz", ".bz2", ".xz"}
COURSE_FILES = {"hw3.toml", "gradebook.db", "nbgrader_config.py"}


@contextmanager
def collect_submissions(
    path: Path,
    known_students: Container[str] = (),
    depth: int | None = None,
    student: str = "",
    name_format: str = "",
    time_zones: Sequence[tzinfo] = (),
) -> Iterator[Collection]:
    """Yield the submissions at `path`, which are readable inside the block.

    Raise ImportRejectedError, or an InputRequiredError that one of these arguments answers: `depth`
    is the number of directories above the students, `student` owns files that name nobody, and
    `name_format` selects the parse of an ambiguous Canvas name.
    """
    with ExitStack() as stack:
        collection, safe_entries = Collection(time_zones), []
        for entry in _list_source(path, stack):
            if entries.PATH_TRAVERSAL.search(entry.path):
                collection.skip_entry(entry, "has a path that leads out of its zip")
            else:
                safe_entries.append(entry)
        name = normalize_name(path.resolve().name if path.is_dir() else path.stem)
        level = Level(name, safe_entries)
        if depth is None:
            level = _infer_level(path, level, stack, known_students, student)
        for _ in range(depth or 0):
            level = level.descend(stack)
        for entry in level.outer_entries:
            collection.skip_entry(entry, "not a student's submission")
        if manifest := downloads.find_manifest(level.entries):
            uploads = downloads.read_manifest_uploads(manifest, level.entries, collection)
        elif download_format := downloads.detect_format(level.entries):
            uploads = downloads.read_named_uploads(
                download_format, level.entries, collection, known_students, name_format
            )
        else:
            uploads = directories.read_directory_uploads(level, collection)
        collection.add_uploads(uploads)
        yield collection


def collect_student_directories(
    directory_by_student: Mapping[str, Path], time_zones: Sequence[tzinfo] = ()
) -> Collection:
    """Return the submissions of a course that has a custom nbgrader `directory_structure`."""
    collection, level = Collection(time_zones), Level(NBGRADER_DIRECTORY, [])
    for student, directory in sorted(directory_by_student.items()):
        level.entries.extend(list_directory(directory, f"{normalize_name(student)}/{ASSIGNMENT}/"))
    collection.add_uploads(directories.read_directory_uploads(level, collection))
    return collection


def find_notebook(directory: Path) -> bytes:
    """Return the homework among one student's files, or raise UnreadableSubmissionError."""
    return notebook_selection.read_homework(list_directory(directory))


def reject_name_collisions(students: Iterable[str], directory: Path) -> None:
    """Raise if two `students` differ only in case and `directory` is case-insensitive."""
    if not directory.with_name(directory.name.swapcase()).exists():
        return
    seen: dict[str, str] = {}
    for student in sorted(students):
        other = seen.setdefault(unicodedata.normalize("NFC", student).lower(), student)
        if other != student:
            raise ImportRejectedError(
                f"This disk cannot tell the names {other!r} and {student!r} apart, so nothing was"
                " graded. If they are one student, use one spelling. If they are two, rename the"
                " file or directory of the one who is new to this course."
            )


def _list_source(path: Path, stack: ExitStack) -> list[Entry]:
    if path.is_dir():
        return _prefix_lms_directory(list_directory(path), path.resolve())
    if not path.is_file():
        raise ImportRejectedError(f"There is no directory, zip or notebook at {path}.")
    file = entries.stat_file(normalize_name(path.name), path.resolve())
    if file.suffix in UNSUPPORTED_ARCHIVES:
        raise ImportRejectedError(f"{path.name} is not a zip. Extract it and give the directory.")
    if file.suffix == ".zip" and not downloads.detect_format([file]):
        stream = stack.enter_context(path.open("rb"))
        try:
            return entries.list_zip(stream, path.name, stack, entries.MAX_DOWNLOAD_ENTRIES)
        except UnreadableSubmissionError as error:
            raise ImportRejectedError(f"{error}.") from error
    if not notebook_selection.may_be_submission(file):
        raise ImportRejectedError(f"{path.name} is not a notebook, a zip or a directory.")
    return _prefix_lms_directory([file], path.resolve().parent)


def _prefix_lms_directory(files: list[Entry], directory: Path) -> list[Entry]:
    """Prefix the name of `directory` if Moodle or Brightspace named it after a student."""
    name = normalize_name(directory.name)
    download_format = downloads.detect_format([Entry(f"{name}/file")])
    if download_format and download_format.lms != "canvas" and not downloads.detect_format(files):
        return entries.prefix_paths(name, files)
    return files


def _infer_level(
    path: Path, level: Level, stack: ExitStack, known_students: Container[str], student: str
) -> Level:
    """Descend through directories and zips that are alone, and return the students' level."""
    levels = []
    while True:
        levels.append(level)
        if any(entry.path in COURSE_FILES for entry in level.entries):
            raise ImportRejectedError(
                f"{path} is a course, and not a download. To grade a course's own submitted/"
                " directory, run `hw3 grade --course DIR`."
            )
        if downloads.find_manifest(level.entries) or downloads.detect_format(level.entries):
            return level
        is_wrapper = len(levels) <= MAX_WRAPPER_DEPTH and len(level.list_children()) == 1
        if not (is_wrapper and (level := level.descend(stack)).entries):
            return directories.find_student_level(path, levels, known_students, student)
