"""From an LMS's download, through `hw3 grade` and `hw3 export`, to its grade file."""

import json
import re
import zipfile

import nbformat
import openpyxl
import pytest
from click.testing import CliRunner

from hw3_autograder.cli import main
from hw3_autograder.course import Course
from hw3_autograder.grading.export import export_grades
from hw3_autograder.lms.filling import ExportOptions
from hw3_autograder.lms.questions import InputRequiredError
from kit import mark_in_formgrader
from lms.synthetic_lms import (
    LMS_NAMES,
    Student,
    build_download,
    build_grade_rows,
    build_zip,
    make_messy_canvas_class,
    parse_csv,
    serialize_csv,
)
from quick import quick  # noqa: F401

TOMAS, ZOE, JO = (
    Student("Tomás", "Varga", 311),
    Student("Zoë", "Li", 312),
    Student("Jo", "Kim", 313),
)
ABSENT = Student("Ife", "Oyelaran", 314)


def invoke_hw3(course, *arguments):
    arguments = [*map(str, arguments), "--course", str(course)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def grade_files(course, files):
    (course.parent / "download.zip").write_bytes(build_zip(files))
    return invoke_hw3(course, "grade", course.parent / "download.zip")


def export_class(course, lms, students, *options):
    """Return the command's result, and the homework's cell for each student."""
    rows, column = build_grade_rows(lms, students)
    grade_file, output_path = course.parent / "theirs.csv", course.parent / "filled.csv"
    grade_file.write_bytes(serialize_csv(rows))
    result = invoke_hw3(course, "export", "--into", grade_file, "--out", output_path, *options)
    assert grade_file.read_bytes() == serialize_csv(rows)
    return result, [row[column] for row in parse_csv(output_path.read_bytes())[-len(students) :]]


def write_late_policy(course, text):
    settings = (course / "hw3.toml").read_text().partition("\n[late]")[0]
    (course / "hw3.toml").write_text(f'{settings}\n[late]\ntime_zone = "UTC"\n{text}')


@pytest.fixture(scope="module")
def notebooks(factory):
    """Notebooks worth 95, 1 and 0. Q4 is blank, so nothing awaits a person."""
    solved = {item: code for item, code in factory.solutions.items() if item != "Q4"}
    answers = {TOMAS: solved, ZOE: {"A_in_shape": solved["A_in_shape"]}, JO: {}}
    return {
        student: json.dumps(factory.build_notebook(expected))
        for student, expected in answers.items()
    }


@pytest.mark.parametrize("lms", LMS_NAMES)
def test_each_score_is_written_to_its_row(course, notebooks, lms):
    assert grade_files(course, build_download(lms, notebooks)).exit_code == 0
    result, cells = export_class(course, lms, [JO, ABSENT, TOMAS, ZOE])
    assert (result.exit_code, cells) == (0, ["0", "", "95", "1"])
    assert "Ife" in result.output
    with zipfile.ZipFile(course.parent / "filled-feedback.zip") as archive:
        [page] = [archive.read(name) for name in archive.namelist() if "311" in name]
        assert len(archive.namelist()) == 3
    expected = next(course.glob("feedback/*311*/hw3/hw3.html")).read_bytes()
    if lms != "canvas":
        assert page == expected
        return
    notebook = nbformat.reads(page.decode(), 4)
    nbformat.validate(notebook)
    html = notebook.cells[0].outputs[0].data["text/html"]
    assert "95" in html and "<style" not in html
    assert re.sub("</?mark>", "", html) in re.sub("</?mark>", "", expected.decode())
    # The feedback now has the names of the download, and must still not replace the work.
    invoke_hw3(course, "grade", course.parent / "filled-feedback.zip")
    assert export_class(course, lms, [JO, TOMAS, ZOE])[1] == ["0", "95", "1"]


def test_workbook_is_filled_with_the_given_names(course, notebooks, monkeypatch):
    grade_files(course, build_download("blackboard", {TOMAS: notebooks[TOMAS]}))
    monkeypatch.chdir(course.parent)
    workbook = openpyxl.Workbook()
    for title in ("春", "秋"):
        page = workbook.create_sheet(title)
        page.append(["アカウント", "課題3"])
        page.append([TOMAS.login])
    workbook.save("theirs.xlsx")
    command = ["export", "--into", "theirs.xlsx", "--out", "filled.xlsx", "--out-of", 10]
    for option, name in (
        ("--worksheet", "秋"),
        ("--id-column", "アカウント"),
        ("--column", "課題3"),
    ):
        assert option in invoke_hw3(course, *command).output
        command += [option, name]
    assert "End its name in .xlsx" in invoke_hw3(course, *command, "--out", "filled.csv").output
    assert invoke_hw3(course, *command).exit_code == 0
    filled = openpyxl.load_workbook("filled.xlsx")
    assert (filled["春"]["B2"].value, filled["秋"]["B2"].value) == (None, 9.5)


def test_total_waits_for_q4_and_follows_the_deadline(course, factory):
    files = build_download("blackboard", {TOMAS: json.dumps(factory.build_solved())})
    grade_files(course, files | build_download("blackboard", {ZOE: "%PDF"}, "hw3.pdf"))
    result, cells = export_class(course, "blackboard", [TOMAS, ZOE])
    assert (result.exit_code, cells) == (1, ["", ""])
    assert "Q4 awaits marking" in result.output and "only a PDF" in result.output
    assert not (course.parent / "filled-feedback.zip").exists()

    mark_in_formgrader(course, TOMAS.login, "Q4", 4)
    assert export_class(course, "blackboard", [TOMAS, ZOE])[1] == ["99", ""]
    write_late_policy(course, 'deadline = "2032-10-10"\npercent_per_day = 10')
    assert export_class(course, "blackboard", [TOMAS, ZOE])[1] == ["79", ""]
    write_late_policy(course, 'deadline = "2032-10-11"\npercent_per_day = 10')
    assert export_class(course, "blackboard", [TOMAS, ZOE])[1] == ["89", ""]


def test_late_canvas_upload_needs_a_time_and_an_extension_must_match(course, notebooks):
    grade_files(course, {"vargatomas_LATE_311_9_hw3.ipynb": notebooks[TOMAS]})
    policy = 'deadline = "2032-10-10"\npercent_per_day = 10\n'
    write_late_policy(course, policy)
    result, cells = export_class(course, "canvas", [TOMAS])
    assert cells == [""] and "needs the time of submission" in result.output

    (course / "times.csv").write_text("ID,Submitted\n311,2032-10-12 13:05\n")
    policy += 'times = "times.csv"\n[late.extensions]\n'
    write_late_policy(course, policy + f"{TOMAS.login} = 1")  # Canvas's download has no logins
    result, cells = export_class(course, "canvas", [TOMAS])
    assert cells == [""] and "as for canvas-311" in result.output
    write_late_policy(course, policy + "canvas-311 = 1")
    assert export_class(course, "canvas", [TOMAS])[1] == ["85"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "theirs.csv"], "would overwrite"),
        (["--out", "f.xlsx"], "End its name in .csv"),
        (["--out", "f.csv", "--match", "jo"], "STUDENT=ID"),
        (["--out", "f.csv"], "Nothing is graded yet"),
    ],
)
def test_rejected_export_writes_nothing(course, notebooks, monkeypatch, options, cause):
    if cause != "Nothing is graded yet":
        grade_files(course, {"jo.ipynb": notebooks[JO]})
        (course.parent / "download.zip").unlink()
    monkeypatch.chdir(course.parent)
    (course.parent / "theirs.csv").write_text("id,hw3\njo,\n")
    result = invoke_hw3(course, "export", "--into", "theirs.csv", *options)
    assert result.exit_code == 1 and cause in result.output
    assert sorted(path.name for path in course.parent.iterdir()) == ["course", "theirs.csv"]


def write_roster(course, text, name="roster.csv"):
    (course.parent / name).write_text(text)
    return ["export", "--into", course.parent / name, "--out", course.parent / f"filled-{name}"]


def test_group_is_remembered_so_a_new_total_reaches_every_member(course, notebooks):
    grade_files(course, {"owls_311_9_hw3.ipynb": notebooks[ZOE]})
    students = [TOMAS, JO, ABSENT]
    assert export_class(course, "canvas", students, "--group", "canvas-311=313")[1] == [
        "1",
        "1",
        "",
    ]
    grade_files(course, {"owls_311_10_hw3.ipynb": notebooks[TOMAS]})
    assert export_class(course, "canvas", students)[1] == ["95", "95", ""]
    assert export_class(course, "canvas", students, "--group", "canvas-311=")[1] == ["95", "", ""]
    matches = ["--match", "canvas-311=311", "--match", "canvas-311=314"]
    for options in (matches, []):
        assert export_class(course, "canvas", students, *options)[1] == ["95", "", "95"]
    for match, cause in [("canvas-311=9", "0 rows"), ("jo=311", "no student jo")]:
        assert cause in export_class(course, "canvas", students, "--match", match)[0].output


def test_questions_carry_their_answers_and_a_preview_remembers_nothing(course, notebooks):
    grade_files(course, {"jo.ipynb": notebooks[TOMAS]})
    _, _, grade_file, _, output_path = write_roster(course, "Who,Essay,Vectors (20)\njo,7,\n")
    answers = {}
    for label in ("Who", "Vectors (20)", "Convert the totals to 20"):
        with pytest.raises(InputRequiredError) as raised:
            export_grades(Course(course), grade_file, ExportOptions(**answers))
        assert "--" not in raised.value.question and "--" in str(raised.value)
        [choice] = [choice for choice in raised.value.choices if choice.label == label]
        answers |= choice.answer
    preview = export_grades(Course(course), grade_file, ExportOptions(**answers))
    assert (preview.column, [row.new_value for row in preview.rows]) == ("Vectors (20)", ["19"])
    with pytest.raises(InputRequiredError):
        export_grades(Course(course), grade_file)
    export_grades(Course(course), grade_file, ExportOptions(**answers), output_path)
    assert (
        export_grades(Course(course), grade_file).data == output_path.read_bytes() == preview.data
    )


def test_remembered_answers_apply_only_to_the_same_column_and_maximum(course, notebooks):
    grade_files(course, {"jo.ipynb": notebooks[TOMAS]})
    text = "ID,HW3,Grade,Max\njo,,,{}\n".format
    invoke_hw3(course, *write_roster(course, text(20)), "--column", "Grade", "--no-scale")
    assert "'Grade' on 1 row" in invoke_hw3(course, *write_roster(course, text(20))).output
    assert "Add --scale" in invoke_hw3(course, *write_roster(course, text(50))).output
    other_roster = write_roster(course, "Username,HW3,Grade\njo,,81\nife,,70\n", "other.csv")
    assert "'HW3' on 1 row" in invoke_hw3(course, *other_roster).output


def test_export_overwrites_only_its_own_output(course, notebooks):
    grade_files(course, {"jo.ipynb": notebooks[TOMAS]})
    output_path = course.parent / "filled-roster.csv"
    zip_path = course.parent / "filled-roster-feedback.zip"

    def assert_kept(path, data):
        path.write_bytes(data)
        result = invoke_hw3(course, *write_roster(course, "ID,HW3\njo,\nife,\n"))
        assert result.exit_code == 1 and "was not overwritten" in result.output
        assert list(course.parent.glob("filled*")) == [path] and path.read_bytes() == data
        path.unlink()

    assert_kept(output_path, b"ID,HW3\njo,\nife,77\n")
    assert_kept(zip_path, build_zip({"jo.html": "my own remarks"}))
    # The output of a release that stored no hashes.
    output_path.write_text("ID,HW3\njo,90\n")
    zip_path.write_bytes(build_zip({"jo.html": "<title>Homework 3: feedback for jo</title>"}))
    for text in ("ID,HW3\njo,\n", "ID,HW3,HW4\njo,,\n"):
        assert invoke_hw3(course, *write_roster(course, text)).exit_code == 0
    zip_path.unlink()
    assert_kept(output_path, output_path.read_bytes() + b"ife,77,\n")


def test_export_says_that_right_answers_are_withheld_during_an_extension(course, notebooks):
    grade_files(course, build_download("blackboard", {ZOE: notebooks[ZOE]}))
    pages = []
    for extension, is_withheld in [("2099-01-01", True), ("2020-01-02", False)]:
        write_late_policy(course, f'deadline = "2020-01-01"\n[late.extensions]\njo = "{extension}"')
        result, _ = export_class(course, "blackboard", [ZOE])
        assert ("omits the right answers" in result.output) == is_withheld
        with zipfile.ZipFile(course.parent / "filled-feedback.zip") as archive:
            pages.append(archive.read(f"{ZOE.login}.html"))
    assert pages[0].count(b"<td") < pages[1].count(b"<td")


def test_messy_canvas_class(course, notebooks):
    files, rows = make_messy_canvas_class([notebooks[TOMAS].encode()], size=12)
    grade_files(course, files)
    command = write_roster(course, serialize_csv(rows).decode())
    options = ["--column", "HW 3", "--scale", "--group", "canvas-4005=4006"]
    assert "canvas-4008" in invoke_hw3(course, *command, *options).output
    cells = {
        row[1]: row[6] for row in parse_csv(command[-1].read_bytes()) if row and row[1].isdigit()
    }
    others = {number: cell for number, cell in cells.items() if cell != "47.5"}
    assert (len(cells), others) == (11, {"4004": "", "4007": "", "4009": "EX"})
