"""Canvas's file names: those of groups in its download, and those of feedback."""

import io
import json
import zipfile

import pytest

from hw3_autograder.errors import WrongAssignmentError
from hw3_autograder.ingest import collect_submissions
from hw3_autograder.lms.feedback import is_feedback_zip, name_pages, write_feedback_zip
from hw3_autograder.lms.identity import Identity, Result
from hw3_autograder.lms.roster import Person
from lms.synthetic_lms import build_zip, write_files

NOTEBOOK = b'{"cells": ["Z_1 = 1"]}'
PAGE = "<title>Homework 3: feedback for Zoë</title><body><p>95 for Zoë</p></body></html>"


@pytest.mark.parametrize(
    ("names", "students"),
    [
        (["hw31_4021_880017_hw3", "hw32_LATE_4022_880018_hw3"], ["canvas-4021", "canvas-4022"]),
        (["hw3_4021_880017_answers"], ["canvas-4021"]),
        (["hw3_4021_2_final", "hw3_4022_1_final"], None),
        (["hw3_4021_20321012_final", "hw3_4022_20321013_final"], None),
    ],
)
def test_group_may_be_named_after_the_homework(tmp_path, names, students):
    with collect_submissions(
        write_files({f"{name}.ipynb": NOTEBOOK for name in names}, tmp_path / "submissions")
    ) as collection:
        assert [submission.student for submission in collection.submissions] == (students or names)


@pytest.mark.parametrize("file", ["hw3.ipynb", "hw3-1.IPYNB", "hw3.ipynb.json", "my work.zip"])
def test_feedback_has_the_format_of_the_submitted_file(tmp_path, file):
    entry, is_zip = f"lizoe_312_880017_{file}", file.endswith(".zip")
    write_files(
        {
            "page.html": PAGE,
            f"in/{entry}": build_zip({"a.ipynb": NOTEBOOK}) if is_zip else NOTEBOOK,
        },
        tmp_path,
    )
    with collect_submissions(tmp_path / "in") as collection:
        [zoe] = collection.submissions
    result = Result(zoe.student, zoe.identity, "", 95, 100, True, tmp_path / "page.html")
    write_feedback_zip(name_pages([(result, Person(2, ()))])[0], tmp_path / "out.zip")
    assert is_feedback_zip(tmp_path / "out.zip")

    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        data = archive.read(entry)
    if is_zip:
        assert zipfile.ZipFile(io.BytesIO(data)).read("hw3-feedback.html").decode() == PAGE
    else:
        [cell] = json.loads(data)["cells"]
        assert cell["outputs"][0]["data"] == {"text/html": "<p>95 for Zoë</p>"}
    with (
        collect_submissions(tmp_path / "out.zip") as collection,
        pytest.raises(WrongAssignmentError, match="the feedback"),
    ):
        collection.submissions[0].read()


def test_feedback_that_canvas_cannot_deliver_is_listed(tmp_path):
    def make_result(number, file):
        identity = Identity("canvas", "", {}, f"name_{number}_88001{number}_{file}")
        return Result(f"canvas-{number}", identity, "", 95, 100, True, tmp_path / "page.html")

    emailed, group = make_result(1, "hw3.pdf"), make_result(2, "hw3.ipynb")
    rows = [(emailed, Person(2, ())), (group, Person(3, ())), (group, Person(4, ()))]
    pages, notes = name_pages(rows)
    assert list(pages) == ["canvas-1.html", "name_2_880012_hw3.ipynb"]
    assert [name in note for name, note in zip(pages, notes, strict=True)] == [True, True]
