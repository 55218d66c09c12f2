"""A term by mouse, from an empty directory to the filled grade file, in the narrowest window."""

import io
import json
import zipfile

import pytest

from browser.desk_driver import run_desk, run_term
from kit import read_grades, run_hw3
from lms.synthetic_lms import build_zip, make_messy_canvas_class, parse_csv, serialize_csv
from web.answers import UNEXPLAINED_COSINE


@pytest.mark.parametrize("page", [("chromium", 768), ("firefox", 768)], indirect=True, ids=str)
def test_a_term_in_the_browser_fills_the_same_file_as_the_command_line(page, factory, tmp_path):
    blank_essay = factory.build_solved(Q4="")
    notebooks = [
        factory.build_solved(cosine=UNEXPLAINED_COSINE),
        factory.build_solved("sum"),
        *[blank_essay] * 10,
    ]
    files, rows = make_messy_canvas_class([json.dumps(each).encode() for each in notebooks], 12)
    (download := tmp_path / "submissions.zip").write_bytes(build_zip(files))
    (grade_file := tmp_path / "grades.csv").write_bytes(serialize_csv(rows))
    course = tmp_path / "new course"

    def check_width(step):
        page.screenshot(path=tmp_path / f"{step}.png")
        widths = "[document.documentElement, main].map((e) => e.scrollWidth - e.clientWidth)"
        assert page.evaluate(widths) == [0, 0], step
        assert page.evaluate("main.clientWidth") > 400, step

    with run_desk(course, tmp_path / "jupyter") as (_, url):
        filled, feedback = run_term(page, url, download, grade_file, check_width)

    # The command needs no option, because the column, the scale and the group are remembered.
    output = tmp_path / "filled.csv"
    run_hw3("export", "--course", course, "--into", grade_file, "--out", output, status=1)
    assert filled == output.read_bytes()
    scores = {row[1]: row[6] for row in parse_csv(filled)[3:]}
    cosine_points = float(read_grades(course)["canvas-4002"]["cosine"])
    assert float(scores["4000"]) == (95 + 2 - cosine_points / 2) / 2
    expected = {
        "4002": "47.5",
        "4004": "20",
        "4005": "47.5",
        "4006": "47.5",
        "4007": "",
        "4009": "EX",
    }
    assert {id: scores[id] for id in expected} == expected
    assert len(zipfile.ZipFile(io.BytesIO(feedback)).namelist()) >= 8
