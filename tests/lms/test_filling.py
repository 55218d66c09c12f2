import csv
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hw3_autograder.errors import KitError
from hw3_autograder.ingest import collect_submissions
from hw3_autograder.lms.feedback import name_pages, write_feedback_zip
from hw3_autograder.lms.filling import RowState
from hw3_autograder.lms.identity import Identity, Result
from hw3_autograder.lms.sheets import escape_formula
from lms.helpers import fill_file, make_result
from lms.synthetic_lms import (
    LMS_NAMES,
    Student,
    build_download,
    build_grade_rows,
    parse_csv,
    serialize_csv,
    write_files,
)

CLASS = [Student("Tomás", "Varga", 311), Student("Zoë", "Müller", 312), Student("Jo", "Kim", 313)]
ABSENT = Student("Ife", "Oyelaran", 314)
TOTALS = [91.5, 0, 100]


def collect_results(lms, directory, students=CLASS):
    """Return results whose total and feedback page are the content of each student's file."""
    totals = {student: str(total) for student, total in zip(students, TOTALS, strict=False)}
    results = []
    with collect_submissions(
        write_files(build_download(lms, totals), directory / "download")
    ) as collection:
        for submission in collection.submissions:
            (page := directory / f"{submission.student}.html").write_bytes(submission.read())
            total = float(submission.read())
            results.append(
                Result(submission.student, submission.identity, "", total, 100, True, page)
            )
    return results


@pytest.fixture
def fill_data(tmp_path):
    def fill_data(data, *results, **options):
        return fill_file(write_files({"g.csv": data}, tmp_path) / "g.csv", results, **options)

    return fill_data


def list_absent_lines(export):
    return [row.line for row in export.rows if row.state == RowState.NO_SUBMISSION]


def get_last_cells(export):
    return [row[-1] for row in parse_csv(export.data)[1:]]


SAVE_FORMATS = {
    "plain": {},
    "bom": {"encoding": "utf-8-sig", "quoting": csv.QUOTE_ALL},
    "windows": {"encoding": "cp1252"},
    "mac": {"encoding": "mac_roman", "lineterminator": "\r"},
    "unicode text": {"encoding": "utf-16", "delimiter": "\t"},
}


@pytest.mark.parametrize("save_format", SAVE_FORMATS)
@pytest.mark.parametrize("lms", LMS_NAMES)
def test_only_the_homework_column_changes(tmp_path, fill_data, lms, save_format):
    rows, column = build_grade_rows(lms, [ABSENT, *reversed(CLASS)])
    rows[-4][column] = "55"
    export = fill_data(
        serialize_csv(rows, **SAVE_FORMATS[save_format]), *collect_results(lms, tmp_path)
    )
    for row, total in zip(reversed(rows), TOTALS, strict=False):
        row[column] = total
    assert export.data == serialize_csv(rows, **SAVE_FORMATS[save_format])
    assert list_absent_lines(export) == [len(rows) - 3]
    assert not export.unmatched


@pytest.mark.parametrize("sheet", LMS_NAMES)
@pytest.mark.parametrize("lms", LMS_NAMES)
def test_any_download_fills_any_grade_file(tmp_path, fill_data, lms, sheet):
    rows, column = build_grade_rows(sheet, CLASS)
    export = fill_data(serialize_csv(rows), *collect_results(lms, tmp_path))
    assert [float(row[column]) for row in parse_csv(export.data)[-3:]] == TOTALS


@pytest.mark.parametrize("lms", LMS_NAMES)
def test_namesakes_are_matched_by_id_or_not_at_all(tmp_path, fill_data, lms):
    namesakes = [Student("Jo", "Kim", 311), Student("Jo", "Kim", 312)]
    rows, column = build_grade_rows(lms, namesakes)
    results = collect_results(lms, tmp_path, namesakes)
    export = fill_data(serialize_csv(rows), *results)
    if lms == "brightspace":
        assert export.data == serialize_csv(rows)
        assert export.unmatched[0].reason == "may be Jo Kim (002177) or Jo Kim (002184)"
        matches = export.unmatched[0].choices[0].answer["matches"] | {
            "brightspace-312": ["#002184"]
        }
        export = fill_data(serialize_csv(rows), *results, matches=matches)
    assert [row[column] for row in parse_csv(export.data)[-2:]] == ["91.5", "0"]


@pytest.mark.parametrize("lms", ["canvas", "moodle", "blackboard", "gradescope"])
def test_dropped_students_score_does_not_go_to_a_namesake(tmp_path, fill_data, lms):
    data = serialize_csv(build_grade_rows(lms, [Student("Jo", "Kim", 312)])[0])
    export = fill_data(data, *collect_results(lms, tmp_path, [Student("Jo", "Kim", 311)]))
    assert (export.data, len(export.unmatched), len(list_absent_lines(export))) == (data, 1, 1)


def test_two_submissions_for_one_row_fill_nothing(fill_data):
    namesakes = [
        make_result(f"brightspace-{number}", number, "brightspace", "Jo Kim") for number in (1, 2)
    ]
    export = fill_data("Name,HW3\nJo Kim,7\n", *namesakes)
    assert get_last_cells(export) == ["7"]
    assert "fits brightspace-1 and brightspace-2" in export.unmatched[1].reason


def test_roster_with_a_section_is_not_canvas(fill_data):
    jo = make_result("jo@example.org", 80, "gradescope", "J. Kim", sid="17")
    assert get_last_cells(fill_data("Student,ID,Section,Score\nJo Kim,17,A,\n", jo)) == ["80"]


def test_lms_id_is_not_a_student_number(fill_data):
    jo = make_result("canvas-17", 80, "canvas", "kimjo", canvas="17")
    assert get_last_cells(fill_data("ID,Name,HW3\n17,Ife O,\n18,Jo Kim,\n", jo)) == ["", "80"]


@pytest.mark.parametrize(
    ("ids", "students", "expected"),
    [
        (["0042", "42"], ["42", "0042"], ["1", "0"]),
        (["42", "43"], ["0042"], ["0", ""]),  # Excel dropped the zeros
        (["42", "043"], ["0042"], ["", ""]),
        (["42"], ["0042", "042"], [""]),
        (["42"], ["0042", "42"], ["1"]),
        (["'0042", '"=""043"""'], ["0042", "043"], ["0", "1"]),
        (["42.0", "420"], ["42"], ["0", ""]),
        (["JKim@example.org", "x@example.org"], ["jkim"], ["0", ""]),
    ],
)
def test_id_formats(fill_data, ids, students, expected):
    text = "id,hw3\n" + "".join(f"{id_},\n" for id_ in ids)
    results = [make_result(student, total) for total, student in enumerate(students)]
    assert get_last_cells(fill_data(text, *results)) == expected


GROUPS = (
    "Identifier,Full name,Group,Grade\n"
    "Participant 7,Ife O,Wrens,\nParticipant 8,Jo Kim,Owls,\nParticipant 9,Sam Li,Owls,\n"
)


def test_moodle_group_matches_its_members_and_not_the_participant_with_its_number(
    fill_data, tmp_path
):
    identity = Identity("moodle", "Owls", {"moodle": "7"}, "Owls_7_assignsubmission_file/a.ipynb")
    owls = Result("moodle-7", identity, "", 80, 100, True, tmp_path)
    export = fill_data(GROUPS, owls, out_of=100)
    assert get_last_cells(export) == ["", "80", "80"]
    # Moodle finds a group's members by the group's ID.
    assert list(name_pages(export.filled)[0]) == ["Owls_7_assignsubmission_file_/hw3-feedback.html"]
    assert get_last_cells(fill_data(GROUPS.replace("Group", "Other"), owls, out_of=100)) == [
        "",
        "",
        "",
    ]


def test_blind_marking(fill_data):
    blind = make_result("moodle-8", 80, "moodle", "Participant", moodle="8")
    assert get_last_cells(fill_data(GROUPS, blind, out_of=100)) == ["", "80", ""]
    assert get_last_cells(fill_data("Identifier,Grade\nParticipant 8,\n", blind, out_of=100)) == [
        "80"
    ]


def test_german_worksheet(fill_data):
    text = (
        "ID;Vollständiger Name;Bewertung;Bestwertung;Zuletzt geändert (Abgabe)\r\n"
        "Teilnehmer/in8;Jo Kim;{};100,00;-\r\n"
    )
    jo = make_result("moodle-8", 80.25, "moodle", "Jo Kim", moodle="8")
    assert fill_data(text.format(""), jo).data.decode() == text.format("80,25")


@pytest.mark.parametrize("encoding", ["cp1251", "cp932", "gb18030"])
def test_sheet_in_another_code_page_round_trips(fill_data, encoding):
    text = "id,name,hw3\njo," + ("Ольга Ђурић" if encoding == "cp1251" else "田中 表") + ",{}\n"
    export = fill_data(text.format("").encode(encoding), make_result("jo"))
    assert export.data == text.format(80).encode(encoding)


def test_names_with_replacement_characters(fill_data):
    text = "Name,hw3\n?ukasz Wi?niewski,\n???? ??????,\n"
    names = ["Łukasz Wiśniewski", "Иван Петров"]
    assert get_last_cells(fill_data(text, *map(make_result, names))) == ["80", ""]


def test_titles_blank_rows_short_rows_and_spaces(fill_data):
    text = (
        'sep=;\nHW 3 grades, autumn\n;;\n USERNAME ; Notes; hw_3\n\njo; "a;\n""b"""{}\nife;0.5;{}'
    )
    export = fill_data(text.format("", ""), make_result("jo", 1.5), make_result("ife", 2 / 3))
    assert export.data.decode() == text.format(";1.5", "0.67")


def test_pending_and_excused_rows_are_unchanged(fill_data):
    results = [
        make_result("a", 70, final=False),
        make_result("b", None),
        make_result("c"),
        make_result("d"),
    ]
    export = fill_data("id,hw3\na,\nb,12\nc,ex\nd,13\n", *results, make_result("e"))
    assert get_last_cells(export) == ["", "12", "ex", "80"]
    assert [(row.state, row.old_value, row.new_value, row.reason) for row in export.rows] == [
        (RowState.PENDING, "", "", "Q4 to mark"),
        (RowState.PENDING, "12", "", "Q4 to mark"),
        (RowState.EXCUSED, "ex", "", "excused in the grade file"),
        (RowState.FILLED, "13", "80", ""),
    ]
    assert export.notes == ["d had 13 and now has 80"]
    assert ([item.student for item in export.unmatched], export.is_complete) == (["e"], False)


def test_different_maximum_requires_an_answer(fill_data):
    text = "Username,HW3 [Total Pts: 20] |4\njo,\n"
    with pytest.raises(KitError, match="out of 20"):
        fill_data(text, make_result("jo"))
    assert get_last_cells(fill_data(text, make_result("jo"), scale=True)) == ["16"]
    assert get_last_cells(fill_data(text, make_result("jo"), scale=False)) == ["80"]


def test_column_is_selected_by_its_title(fill_data):
    export = fill_data("id,HW 3 redo (100),HW 3 (100)\njo,,\n", make_result("jo"), column="hw3")
    assert parse_csv(export.data)[1] == ["jo", "", "80"]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ("id,HW 3 (4),HW 3 redo (5)\njo,,\n", {}, "Several columns"),
        ("id,HW 13,HW 3.5\njo,,\n", {}, "no column that is named"),
        ("id,hw3\njo,\n", {"column": "id"}, "no column of points"),
        ("who,hw3\njo,\n", {}, "no single column that identifies"),
        ('id,hw3\njo,"\nife,\n', {}, "line 2: a quotation mark"),
        (b"PK\3\4", {}, "cannot be read as an Excel workbook"),
        ("", {}, "empty"),
    ],
)
def test_invalid_input_names_its_cause(fill_data, data, options, cause):
    with pytest.raises(KitError, match=cause):
        fill_data(data, make_result("jo"), **options)


def test_student_formula_is_escaped_and_instructor_formula_is_kept(fill_data):
    export = fill_data("id,Name,Sum,hw3\njo,=SUM(A1),=D2,\nife,-,-1,\n", make_result("jo"))
    assert export.data == b"id,Name,Sum,hw3\njo,'=SUM(A1),=D2,80\nife,-,-1,\n"


@settings(derandomize=True, deadline=None)
@given(st.text("=+-@;\t\r\n a1"))
def test_escaped_text_starts_no_formula_under_any_delimiter(text):
    cell = escape_formula(text)
    fields = cell.translate(str.maketrans("\t\r\n", ";;;")).split(";")
    assert not any(field.strip().startswith(tuple("=+-@")) for field in fields)
    assert cell.replace("'", "") == text


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.text(',;\t"\r\n é0', max_size=6), min_size=2, max_size=2),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_adjacent_cells_round_trip(tmp_path_factory, cells, delimiter, quoting):
    def serialize_sheet(score):
        rows = [["id", "a", "hw3", "b"], ["jo", cells[0], score, cells[1]]]
        return serialize_csv(rows, delimiter=delimiter, quoting=quoting)

    path = tmp_path_factory.mktemp("sheet") / "g.csv"
    path.write_bytes(serialize_sheet(""))
    assert fill_file(path, [make_result("jo")]).data == serialize_sheet("80")


@pytest.mark.parametrize(
    ("lms", "name"),
    [
        ("moodle", "Tomás Varga_311_assignsubmission_file_/hw3-feedback.html"),
        ("blackboard", "u_311.html"),
        ("brightspace", "311-777 - Tomás Varga - Oct 12, 2032 105 PM/hw3-feedback.html"),
        ("gradescope", "u_311@example.org.html"),
    ],
)
def test_feedback_is_named_for_the_lms(tmp_path, fill_data, lms, name):
    export = fill_data(
        serialize_csv(build_grade_rows(lms, CLASS)[0]), *collect_results(lms, tmp_path)
    )
    write_feedback_zip(name_pages(export.filled)[0], tmp_path / "f.zip")
    with zipfile.ZipFile(tmp_path / "f.zip") as archive:
        assert (len(archive.namelist()), archive.read(name)) == (3, b"91.5")
