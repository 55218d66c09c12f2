"""A term's commands, each in a process of its own, on a system that need not confine.

It is written for Linux, macOS and Windows alike.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
import zipfile
from contextlib import suppress

import psutil
import pytest

from hw3_autograder.cli.synthetic import NotebookFactory, save_notebook
from hw3_autograder.course import Course
from hw3_autograder.reports.links import get_anonymous_id
from kit import insert_cell, read_grades, read_status
from lms.synthetic_lms import (
    Student,
    build_download,
    build_grade_rows,
    build_zip,
    parse_csv,
    serialize_csv,
)

pytestmark = pytest.mark.smoke
requires_windows = pytest.mark.skipif(
    sys.platform != "win32", reason="only Windows locks open files"
)
AN, JO, ZOE = Student("An", "Nguyễn", 311), Student("Jo", "Kim", 312), Student("Zoë", "Li", 313)


def run_command(*command, cwd, status=0):
    process = subprocess.run(command, cwd=cwd, input=b"", capture_output=True)
    output = (process.stdout + process.stderr).decode()
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output


def grade_download(root, status=0, **work):
    students = {each: work[each.last] for each in (AN, JO, ZOE) if each.last in work}
    files = build_download(
        "canvas", {each: json.dumps(notebook).encode() for each, notebook in students.items()}
    )
    (root.parent / "submissions.zip").write_bytes(build_zip(files))
    return run_command(
        "hw3", "grade", "../submissions.zip", "--unconfined", cwd=root, status=status
    )


@pytest.fixture(scope="module")
def graded_course(tmp_path_factory):
    root = tmp_path_factory.mktemp("term") / "Xử lý ngôn ngữ [Fall 2032]"
    assert root.name in run_command("hw3", "release", "--course", root, cwd=root.parent)
    factory = NotebookFactory(Course(root))
    hangs = insert_cell(factory.build_solved(Q4=""), "Z_1", "while True:\n    pass")
    output = grade_download(
        root, Nguyễn=factory.build_solved(), Kim=factory.build_solved(Q4=""), Li=hangs
    )
    assert "Graded 3 now" in output
    return root


@pytest.fixture
def factory(graded_course):
    return NotebookFactory(Course(graded_course))


@pytest.fixture
def root(graded_course, tmp_path):
    return shutil.copytree(graded_course, tmp_path / graded_course.name)


def test_right_work_gets_full_marks_and_an_endless_loop_is_stopped(graded_course):
    assert [row["total"] for row in read_grades(graded_course).values()] == ["95"] * 3
    assert (
        b"ran for more than 10 seconds"
        in Course(graded_course).get_feedback_path("canvas-313").read_bytes()
    )


def test_the_handout_runs_and_checks_answers(graded_course, factory, tmp_path):
    zipfile.ZipFile(Course(graded_course).handout).extractall(tmp_path)
    directory = tmp_path / "hw3-handout"
    solved = factory.build_solved()
    solved["cells"][-1]["source"] += "\nprint(hw3.__file__)"
    save_notebook(solved, directory / "solved.ipynb")
    execute = "from nbclient.cli import main; main()"
    names = ["solved.ipynb", "practice.ipynb", "lecture.ipynb"]
    run_command(sys.executable, "-c", execute, "--inplace", "--timeout=600", *names, cwd=directory)
    cells = json.loads((directory / "solved.ipynb").read_bytes())["cells"]
    assert "Expect 95 of the 95" in str(cells[-1]["outputs"])
    assert "hw3-handout" in str(cells[-1]["outputs"])
    assert (
        sum(
            "image/png" in each.get("data", {})
            for cell in cells
            for each in cell.get("outputs", [])
        )
        >= 1
    )


def test_the_desk_saves_a_mark_that_export_then_fills_in(root, tmp_path):
    variables = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]
    with (tmp_path / "desk.log").open("wb") as log:
        desk = psutil.Popen(
            ["hw3", "mark", "--no-browser", "--ip=127.0.0.1"],
            cwd=root,
            env=os.environ | dict.fromkeys(variables, str(tmp_path / "jupyter")),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
        )
    try:
        link = next(line.decode().strip() for line in desk.stdout if b"http" in line)
        url, _, token = link.partition("?token=")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.addheaders = [("Authorization", f"token {token}")]

        def send_request(name, **values):
            body = json.dumps({"page_id": "1", "author": "Zoë", **values}).encode()
            return json.load(opener.open(f"{url}api/{name}", body, timeout=120))

        assert b"static/main.js" in opener.open(url, timeout=120).read()
        assert b"<html" in opener.open(f"{url}files/report.html", timeout=120).read()
        essay = {"item": "Q4", "id": get_anonymous_id("canvas-311")}
        version = send_request("get_card", view="essays", **essay)["card"]["version"]
        with (root / "grades.csv").open():  # as Excel does
            mark = {"points": 4, "reason": "read", "comment": "Tốt"}
            send_request("set_points", **essay, version=version, **mark)
            time.sleep(4)
        deadline = time.monotonic() + 60
        while read_status(root, "canvas-311")[1] != "99":
            assert time.monotonic() < deadline, (tmp_path / "desk.log").read_bytes()
            time.sleep(0.5)
    finally:
        for process in [*desk.children(recursive=True), desk]:
            with suppress(psutil.NoSuchProcess):  # hw3.exe ends with the Python that it started
                process.kill()
        desk.communicate()

    rows, column = build_grade_rows("canvas", [AN, JO])
    (root / "theirs.csv").write_bytes(serialize_csv(rows))
    with (root / "grades.csv").open():  # the status is 1 because Zoë has no row
        run_command(
            "hw3", "export", "--into", "theirs.csv", "--out", "filled.csv", cwd=root, status=1
        )
    filled = parse_csv((root / "filled.csv").read_bytes())[-2:]
    assert [(row[0], row[column]) for row in filled] == [("Nguyễn, An", "99"), ("Kim, Jo", "95")]
    assert len(zipfile.ZipFile(root / "filled-feedback.zip").namelist()) == 2
    assert "Tốt".encode() in Course(root).get_feedback_path("canvas-311").read_bytes()


@requires_windows
def test_an_open_grades_csv_is_named_and_nothing_is_lost(root, factory):
    before = (root / "grades.csv").read_bytes()
    with (root / "grades.csv").open():
        output = grade_download(root, status=1, Kim=factory.build_solved("slip", Q4=""))
    assert "grades.csv could not be replaced" in output and "open in another program" in output
    assert (root / "grades.csv").read_bytes() == before
    assert not list(root.glob(".draft-*"))
    assert "Graded 0 now" in run_command("hw3", "grade", "--unconfined", cwd=root)
    assert 90 < float(read_status(root, "canvas-312")[1]) < 95


def test_names_that_a_code_page_or_a_disk_cannot_hold(root):
    names = ["Nguyễn", "who?", 'Al "Bo" C', "a:b", "CON", "nul.x", "dot."]
    (root.parent / "odd.zip").write_bytes(
        build_zip({f"{each}/hw3.ipynb": f"%PDF{each}" for each in names})
    )
    output = run_command("hw3", "grade", "../odd.zip", "--unconfined", cwd=root, status=1)
    assert "Nguyễn: unreadable" in output
    assert (
        len(read_grades(root)) == len(list(root.glob("feedback/*/hw3/hw3.html"))) == 3 + len(names)
    )


def test_names_that_differ_in_case_alone_are_never_merged(root):
    (root.parent / "two.zip").write_bytes(
        build_zip({f"{each}/hw3.ipynb": each for each in ("Sam", "sam")})
    )
    output = run_command("hw3", "grade", "../two.zip", "--unconfined", cwd=root, status=1)
    if (root / "GRADES.CSV").exists():
        assert (
            "cannot tell the names 'Sam' and 'sam' apart" in output and len(read_grades(root)) == 3
        )
    else:
        assert {"Sam", "sam"} <= read_grades(root).keys()


def test_the_gradescope_zip_has_scripts_that_linux_can_run(root):
    run_command("hw3", "gradescope", cwd=root)
    archive = zipfile.ZipFile(root / "hw3-gradescope.zip")
    for name in ("setup.sh", "run_autograder"):
        entry = archive.getinfo(name)
        assert (entry.create_system, entry.external_attr >> 16 & 0o777) == (3, 0o755)  # 3 is Unix
        assert b"\r" not in archive.read(name)
