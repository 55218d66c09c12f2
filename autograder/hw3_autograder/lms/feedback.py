"""Zip the feedback pages under the names by which an LMS returns each to its student."""

import io
import json
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from hw3.files import replace_atomically
from hw3_autograder.files import ASSIGNMENT
from hw3_autograder.lms import formats
from hw3_autograder.lms.identity import Result, sanitize_name
from hw3_autograder.lms.roster import Person

PAGE_NAME = f"{ASSIGNMENT}-feedback.html"
#: The generator in a feedback page's head, and the ID of a feedback notebook's only cell.
FEEDBACK_MARKER = f"{ASSIGNMENT}-feedback-page"
#: Matches the start of a feedback page, notebook or zip. Earlier releases had only the title.
FEEDBACK_SIGNATURE = re.compile(
    rf'"{FEEDBACK_MARKER}"|^PK\x03\x04(?s:.{{26}}){PAGE_NAME}|<title>[^<]*: feedback for '.encode()
)
#: The name of an upload in whose format `_wrap_page` can return a page.
WRAPPABLE_NAME = re.compile(r"(?i)\.(?:ipynb|json|txt|zip|html)$")


def name_pages(filled: Sequence[tuple[Result, Person]]) -> tuple[dict[str, Path], list[str]]:
    """Return each page by its name in the zip, and a note on each that the LMS cannot deliver."""
    pages: dict[str, Path] = {}
    notes = []
    for result, person in filled:
        if result.feedback:
            name = _get_lms_name(result, person) or f"{result.student}.html"
            if name == f"{result.student}.html" or (name in pages and not person.groups):
                notes.append(f"{person} has no notebook in the LMS: send them {name} from the zip")
            pages[name] = result.feedback
    is_for_lms = any(
        result.identity.lms == "canvas" or _get_lms_name(result, person)
        for result, person in filled
    )
    return pages, notes if is_for_lms else []


def _get_lms_name(result: Result, person: Person) -> str:
    """Return "" if no name would make the LMS deliver the page to this student."""
    identity = result.identity
    if identity.lms == "canvas":  # it keeps the upload's name, so a PDF's would not open
        return identity.entry if WRAPPABLE_NAME.search(identity.entry) else ""
    if identity.lms == "brightspace" and (
        match := formats.BRIGHTSPACE.pattern.fullmatch(identity.entry)
    ):
        return identity.entry[: match.start("file")] + PAGE_NAME
    # In group work Moodle reads the number as a group's ID, which only the download has.
    name, number = identity.name, identity.ids.get("moodle")
    if identity.lms != "moodle" and not person.groups:
        name, number = person.name, person.get_id("moodle")
    name = sanitize_name(name or "Participant").replace("_", " ")
    return f"{name}_{number}_assignsubmission_file_/{PAGE_NAME}" if number else ""


def write_feedback_zip(pages: Mapping[str, Path], path: Path) -> None:
    with (
        replace_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, page in pages.items():
            archive.writestr(name, _wrap_page(page.read_bytes(), name))


def is_feedback_zip(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        heads = [archive.open(info).read(2000) for info in archive.infolist()]
    return bool(heads) and all(map(FEEDBACK_SIGNATURE.search, heads))


def _wrap_page(page: bytes, name: str) -> bytes:
    """Return `page` in the format of `name`, since Canvas gives it the submitted file's name."""
    if name.lower().endswith(".html"):
        return page
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(PAGE_NAME, page)
        return stream.getvalue()
    # Any other graded file is a notebook. The style sheet is omitted, because it would restyle all
    # of Jupyter, so a matrix's wrong entries are highlighted by a tag.
    body = page.decode().split("<body>", 1)[-1].rsplit("</body>", 1)[0]
    body = re.sub(r'(<td class="off">)([^<]*)', r"\1<mark>\2</mark>", body)
    cell = {
        "id": FEEDBACK_MARKER,
        "cell_type": "code",
        "source": "# Your feedback is shown below. Running this cell would clear it.",
        "metadata": {"editable": False},
        "execution_count": None,
        "outputs": [{"output_type": "display_data", "metadata": {}, "data": {"text/html": body}}],
    }
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"cells": [cell], "metadata": {"kernelspec": kernel}}
    return json.dumps(notebook | {"nbformat": 4, "nbformat_minor": 5}, indent=1).encode()
