"""Grade files whose headings are unknown to the kit. The translations are model-written."""

from datetime import datetime

import pytest

from hw3_autograder.errors import KitError
from hw3_autograder.lms.identity import Identity, Result
from hw3_autograder.lms.times import read_times
from lms.helpers import fill_file
from lms.synthetic_lms import parse_csv, serialize_csv

# The word for a participant, a status, yes, a maximum, and a time of submission.
MOODLE_LOCALES = {
    "Japanese": ("参加者", "提出済み", "はい", "10.00", "2032年 10月 12日 13:05"),
    "Russian": ("Участник ", "Отправлено", "Да", "10,00", "вторник, 12 октября 2032, 13:05"),
    "Polish": ("Uczestnik ", "Przesłane", "Tak", "10,00", "wtorek, 12 października 2032, 13:05"),
    "saved by Excel": ("Deltaker ", "Levert", "Ja", "10", "12.10.2032 13:05"),
}
ALL_COLUMNS = (
    "id name mail floor status due group grade maximum stage editable submitted text graded comment"
)
LAYOUTS = {
    "usual": "id name mail status grade maximum editable submitted graded comment",
    "everything": ALL_COLUMNS,
    "blind": "id status grade maximum editable submitted graded",
    "blind groups": "id status group grade maximum editable submitted graded",
}


def build_moodle_rows(language, layout, old=""):
    word, status, yes, maximum, time = MOODLE_LOCALES[language]
    columns = LAYOUTS[layout].split()
    rows = [[f"項目{chr(0x3042 + i)}" for i in range(len(columns))]]
    for number, name, group in (
        (7, "Mark", "Wrens"),
        (8, "田中 花", "Owls"),
        (9, "Jo Kim", "Owls"),
    ):
        cells = [f"{word}{number}", name, f"u{number}@example.org", "4", status, time, group, old]
        cells += [maximum, status, yes, time if number == 8 else "-", "3", "-", ""]
        rows.append([dict(zip(ALL_COLUMNS.split(), cells, strict=True))[key] for key in columns])
    return rows, columns.index("grade")


def make_result(lms, name, **ids):
    return Result("student", Identity(lms, name, ids), "", 95, 100, True, None)


@pytest.fixture
def write_sheet(tmp_path):
    def write_sheet(rows):
        (tmp_path / "g.csv").write_bytes(serialize_csv(rows))
        return tmp_path / "g.csv"

    return write_sheet


def get_scores(export, column):
    return [row[column].replace(",", ".") for row in parse_csv(export.data)[1:]]


@pytest.mark.parametrize("old", ["", "10"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("language", MOODLE_LOCALES)
def test_moodle_id_grade_maximum_and_time_are_detected_by_position(
    write_sheet, tmp_path, language, layout, old
):
    rows, column = build_moodle_rows(language, layout, old)
    hana = make_result(
        "moodle", MOODLE_LOCALES[language][0] if "blind" in layout else "田中 花", moodle="8"
    )
    with pytest.raises(KitError, match="out of 10,"):
        fill_file(write_sheet(rows), [hana])
    assert get_scores(fill_file(write_sheet(rows), [hana], scale=True), column) == [old, "9.5", old]
    assert list(read_times(tmp_path / "g.csv").values()) == [
        None,
        datetime(2032, 10, 12, 13, 5),
        None,
    ]


@pytest.mark.parametrize("layout", ["everything", "blind groups"])
def test_group_is_detected_without_its_heading(write_sheet, layout):
    rows, column = build_moodle_rows("Japanese", layout)
    export = fill_file(write_sheet(rows), [make_result("moodle", "Owls", moodle="7")], scale=True)
    assert get_scores(export, column) == ["", "9.5", "9.5"]


def test_blind_download_fills_a_worksheet_with_names(write_sheet):
    rows, column = build_moodle_rows("Russian", "usual")
    export = fill_file(
        write_sheet(rows), [make_result("moodle", "Участник", moodle="8")], scale=True
    )
    assert get_scores(export, column) == ["", "9.5", ""]


def test_scale_is_rejected_in_any_language(write_sheet):
    rows, column = build_moodle_rows("Polish", "usual")
    for row in rows[1:]:
        row[column + 1] = "Nie zaliczone\nZaliczone"
    with pytest.raises(KitError, match="on a scale"):
        fill_file(write_sheet(rows), [make_result("moodle", "Jo Kim", moodle="9")])


@pytest.mark.parametrize(
    ("in_download", "in_sheet", "score"),
    [
        ("Tomas Varga", "Tomás Varga", "9.5"),
        ("Toms Varga", "Tomás Varga", "9.5"),
        ("Tom_s Varga", "Tomás Varga", "9.5"),
        ("Lukasz Wisniewski", "Łukasz Wiśniewski", "9.5"),
        ("Soren Aero", "Søren Ærø", "9.5"),
        ("Zoe Mueller", "Zoë Müller", "9.5"),
        ("Đỗ Đức", "Do Duc", "9.5"),
        ("Tom Varga", "Tomás Varga", ""),
        ("章伟", "张伟", ""),
    ],
)
def test_moodle_name_without_its_accents(write_sheet, in_download, in_sheet, score):
    rows, column = build_moodle_rows("Polish", "usual")
    rows[1][1] = in_sheet
    export = fill_file(
        write_sheet(rows), [make_result("moodle", in_download, moodle="7")], scale=True
    )
    assert get_scores(export, column) == [score, "", ""]


def test_blackboard_username_is_the_third_column(write_sheet):
    rows = [["姓", "名", "ユーザー名", "課題 3 [合計点: 100 スコア] |9"], ["Kim", "Mark", "jo", ""]]
    export = fill_file(
        write_sheet(rows), [make_result("blackboard", "", username="jo")], column="課題 3"
    )
    assert get_scores(export, 3) == ["95"]


@pytest.mark.parametrize(
    "student",
    [
        make_result("brightspace", "Jo Kim", brightspace="5"),
        make_result("gradescope", "", sid="04"),
    ],
)
def test_brightspace_ids_have_a_hash_and_names_follow_them(write_sheet, student):
    header = ["Kurum No", "Soyadı", "Adı", "HW 3 Puan <Sayısal MaksPuan:100>", "Satır Sonu"]
    rows = [header, ["#03", "Li", "Sam", "", "#"], ["#04", "Kim", "Jo", "", "#"]]
    assert get_scores(fill_file(write_sheet(rows), [student]), 3) == ["", "95"]


def test_roster_ids_may_resemble_moodle_participants(write_sheet):
    rows = [["ID", "HW3", "Out of", "Submitted"], ["student017", "", "100", "2032-10-12 13:05"]]
    export = fill_file(write_sheet(rows), [make_result("blackboard", "", username="student017")])
    assert get_scores(export, 1) == ["95"]


def test_totals_row_and_empty_column_do_not_hide_moodle_columns(write_sheet):
    rows, column = build_moodle_rows("Japanese", "everything")
    for row in rows[1:]:
        row[2] = ""  # this column and the next now look like a grade and its maximum
    rows.append(["合計", *[""] * column, "30"])
    export = fill_file(write_sheet(rows), [make_result("moodle", "Jo Kim", moodle="9")], scale=True)
    assert get_scores(export, column) == ["", "", "9.5", ""]
