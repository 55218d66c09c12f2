"""Decide which of one student's files is the homework."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from hw3_autograder.errors import (
    MultipleNotebooksError,
    UnreadableSubmissionError,
    WrongAssignmentError,
)
from hw3_autograder.files import ASSIGNMENT, compute_sha256
from hw3_autograder.ingest.entries import MB, Entry, list_inner_zip, prefix_paths
from hw3_autograder.lms.feedback import FEEDBACK_SIGNATURE

MAX_ZIP_DEPTH = 3
MAX_CANDIDATES = 200
MAX_GRADED_CANDIDATES = 10  # each is graded, and a person selects one
MAX_EXTRACTED_BYTES = 1000 * MB
BYTES_PER_LISTED_ENTRY = 5000  # counted against MAX_EXTRACTED_BYTES, which bounds listings too

COPY_SUFFIX = r"(?:[ _-]*(?:\(\d+\)|copy ?\d*|checkpoint|\b\d+)){0,4}"
HOMEWORK = re.compile(rf"(?:copy of )?{ASSIGNMENT}{COPY_SUFFIX}\.ipynb", re.I)
UNGRADED = re.compile(rf"(?:copy of )?(?:lecture|class|practice){COPY_SUFFIX}\.ipynb", re.I)
HANDOUT_ZIP = re.compile(rf"{ASSIGNMENT}-handout{COPY_SUFFIX}\.zip", re.I)
NOTEBOOK_SUFFIX = re.compile(r"\.ipynb(?:\.json|\.txt)?\s*$", re.I)
NOTEBOOK_START = re.compile(rb'\W{0,3}\s*\{\s*"(?:cells|nbformat)"')
#: A notebook that has none of these names has no answer to the written questions.
ANSWER_NAMES = re.compile(rb"_shape|Z_1|Z_out|W_out|dW_1|W_1_new")
#: Files that instructors keep beside the submissions, the handout's check data, and a directory.
NON_SUBMISSION = re.compile(
    rf"readme|license|.*\.(?:[ct]sv|xlsx?|md|txt|toml|ya?ml|log)\s*|{ASSIGNMENT}-checks\..*|", re.I
)


def is_notebook(entry: Entry) -> bool:
    """Return whether the name, or the first bytes of a renamed file, show a notebook."""
    if entry.suffix in ("", ".json", ".txt") and NOTEBOOK_START.match(entry.read_head(64)):
        return True
    return bool(NOTEBOOK_SUFFIX.search(entry.name))


def may_be_submission(entry: Entry) -> bool:
    is_excluded = entry.path.startswith(".") or NON_SUBMISSION.fullmatch(entry.name)
    return bool(entry.error) or not is_excluded or is_notebook(entry)


def is_handout_name(name: str) -> bool:
    """Return whether a file or a directory still has a name from the handout."""
    stem = name.removesuffix(".zip")
    is_whole_handout = HOMEWORK.fullmatch(f"{stem}.ipynb") or HANDOUT_ZIP.fullmatch(f"{stem}.zip")
    return bool(is_whole_handout or HOMEWORK.fullmatch(name) or UNGRADED.fullmatch(name))


def has_answers(entry: Entry) -> bool:
    """Return whether `entry` is a notebook that names the homework's first answer."""
    return is_notebook(entry) and b"A_in_shape" in entry.read_head(2 * MB)


def is_feedback(entry: Entry) -> bool:
    """Return whether `entry` is a feedback page, or the notebook or zip that Canvas gets for it."""
    return bool(FEEDBACK_SIGNATURE.search(entry.read_head(2000)))


def list_other_files(entries: Sequence[Entry]) -> list[str]:
    """Return up to five files that may hold answers but cannot be graded, such as a script."""
    with ExitStack() as stack:
        files = _expand_zips(entries, stack)
        init_files = (file for file in files if file.path.endswith(f"{ASSIGNMENT}/__init__.py"))
        packages = tuple(file.path.removesuffix("__init__.py") for file in init_files)
        return sorted(
            file.path[-120:]
            for file in files
            if not (file.path.startswith(packages) or file.name.startswith("."))
            if may_be_submission(file) and not is_notebook(file)
        )[:5]


def read_homework(entries: Sequence[Entry]) -> bytes:
    """Return the homework. Raise UnreadableSubmissionError if there is none, or several differ."""
    with ExitStack() as stack:
        all_files = _expand_zips(entries, stack)
        files = [file for file in all_files if not UNGRADED.fullmatch(file.name)]
        candidates = _select_candidates(
            [file for file in files if not file.error and is_notebook(file)]
        )
        # A file that cannot be opened may be the homework, unless the names show that it is not.
        has_homework = any(HOMEWORK.fullmatch(file.name) for file in candidates)
        for file in (file for file in files if file.error):
            may_be_homework = is_notebook(file) or file.suffix == ".zip"
            if not candidates or (may_be_homework and (not has_homework or _names_homework(file))):
                raise UnreadableSubmissionError(f"{file.path} {file.error}")
        if not candidates:
            raise _build_missing_notebook_error([file for file in all_files if file.name])
        if len(candidates) == 1:
            return candidates[0].read()
        cause = f"several candidates, which differ: {_format_paths(candidates)}"
        if len(candidates) > MAX_GRADED_CANDIDATES:
            raise UnreadableSubmissionError(cause)
        raise MultipleNotebooksError(cause, {file.path: file.read() for file in candidates})


def list_name_notes(entries: Sequence[Entry]) -> list[str]:
    """Return a note for the instructor if the notebook was renamed or was one of several."""
    files = [file for file in entries if NOTEBOOK_SUFFIX.search(file.name)]
    files = [file for file in files if not UNGRADED.fullmatch(file.name)]
    if len(files) > 1:
        return [f"there were several notebooks: {_format_paths(files)}"]
    renamed = (file for file in files if not HOMEWORK.fullmatch(file.name))
    return [f"the file was named {file.path}" for file in renamed]


def _expand_zips(entries: Sequence[Entry], stack: ExitStack) -> list[Entry]:
    """Replace each zip by its files. The limits apply to `entries` as a whole."""
    zip_count = byte_count = 0

    def expand_archives(files: Sequence[Entry], depth: int) -> Iterator[Entry]:
        nonlocal zip_count, byte_count
        has_homework = any(HOMEWORK.fullmatch(file.name) for file in files)
        for file in files:
            if file.suffix != ".zip" or file.error:
                yield file
            elif has_homework and HANDOUT_ZIP.fullmatch(file.name):
                continue
            elif depth >= MAX_ZIP_DEPTH:
                yield file._replace(error=f"is nested more than {MAX_ZIP_DEPTH} zips deep")
            elif zip_count >= MAX_CANDIDATES or byte_count > MAX_EXTRACTED_BYTES:
                yield file._replace(error="exceeds the limit on zips in one submission")
            else:
                zip_count += 1
                try:
                    members = list_inner_zip(file, stack)
                except UnreadableSubmissionError as error:
                    yield file._replace(error=str(error).removeprefix(file.path + " "))
                    continue
                byte_count += file.size + BYTES_PER_LISTED_ENTRY * len(members)
                yield from expand_archives(prefix_paths(file.path, members), depth + 1)

    return list(expand_archives(entries, 0))


def _names_homework(entry: Entry) -> bool:
    return ASSIGNMENT in re.sub(r"[ _-]", "", entry.name.lower())


def _select_candidates(notebooks: list[Entry]) -> list[Entry]:
    """Drop feedback and duplicates. Drop empty and scratch notebooks too, if others remain."""
    notebooks = [file for file in notebooks if not is_feedback(file)]
    if len(notebooks) <= 1:
        return notebooks
    byte_count = sum(file.size for file in notebooks[1:])
    if len(notebooks) > MAX_CANDIDATES or byte_count > MAX_EXTRACTED_BYTES:
        paths = _format_paths(notebooks)
        raise UnreadableSubmissionError(f"several candidates, too many to compare: {paths}")
    distinct: dict[str, Entry] = {}
    likely: dict[str, Entry] = {}
    for file in notebooks:
        distinct.setdefault(digest := compute_sha256(data := file.read()), file)
        # Without its NUL bytes, UTF-16 is searchable too.
        if data and (_names_homework(file) or ANSWER_NAMES.search(data.replace(b"\0", b""))):
            likely.setdefault(digest, file)
    return list((likely or distinct).values())


def _build_missing_notebook_error(files: list[Entry]) -> UnreadableSubmissionError:
    paths = _format_paths(sorted(files, key=lambda file: file.suffix not in (".ipynb", ".pdf")))
    if not files:
        return UnreadableSubmissionError("no notebook: the submission is empty")
    if all(map(is_feedback, files)):
        return WrongAssignmentError(f"{paths} is not this homework, but the feedback on it")
    if all(file.suffix == ".pdf" for file in files):
        return UnreadableSubmissionError(f"no notebook, only a PDF: {paths}")
    return UnreadableSubmissionError(f"no homework notebook, only {paths}")


def _format_paths(entries: Sequence[Entry], limit: int = 5) -> str:
    remainder = f" and {len(entries) - limit} more" if len(entries) > limit else ""
    return ", ".join(entry.path[-120:] for entry in entries[:limit]) + remainder
