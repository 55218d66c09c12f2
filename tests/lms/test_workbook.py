"""Rosters and sheets of times that are Excel workbooks."""

import io
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest
from openpyxl.styles import Font

from hw3_autograder.errors import KitError
from hw3_autograder.lms import sheets
from hw3_autograder.lms.identity import Identity, Result
from hw3_autograder.lms.sheets import read_sheet
from hw3_autograder.lms.times import read_times
from lms.helpers import fill_file

RESULTS = [Result(student, Identity(), "", 91.25, 100, True, None) for student in ("0042", "43")]


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me", "Marks are provisional"])
    worksheet = workbook.create_sheet("Marks")
    worksheet.append(["Language course, autumn"])
    worksheet.append([])
    worksheet.append(["ID", "Name", "HW3", "Sum"])
    worksheet.append([42, "Jo Kim", None, "=C4*2"])
    worksheet.append([43, "=SUM(A1)", 7, "=C5*2"])
    worksheet["A4"].number_format = "0000"
    worksheet["B5"].data_type = "s"
    worksheet["C4"].number_format, worksheet["C4"].font = "0.0", Font(bold=True)
    worksheet.merge_cells("A1:D1")
    worksheet.freeze_panes, worksheet.column_dimensions["B"].width = "A4", 31
    return workbook


@pytest.fixture
def save_workbook(tmp_path):
    def save_workbook(workbook):
        workbook.save(tmp_path / "g.xlsx")
        return tmp_path / "g.xlsx"

    return save_workbook


def read_cells(workbook):
    return {
        (worksheet.title, cell.coordinate): (
            cell.value,
            cell.data_type,
            cell.number_format,
            cell.font.b,
        )
        for worksheet in workbook
        for row in worksheet.iter_rows()
        for cell in row
    }


def test_only_the_scores_change(workbook, save_workbook):
    path = save_workbook(workbook)
    filled = openpyxl.load_workbook(io.BytesIO(fill_file(path, RESULTS).data))
    expected = read_cells(openpyxl.load_workbook(path))
    expected["Marks", "C4"] = (91.25, "n", "0.0", True)
    expected["Marks", "C5"] = (91.25, "n", "General", False)
    assert read_cells(filled) == expected
    assert expected["Marks", "B5"][:2] == ("=SUM(A1)", "s")
    assert expected["Marks", "D5"][:2] == ("=C5*2", "f")
    worksheet = filled["Marks"]
    assert (worksheet.freeze_panes, worksheet.column_dimensions["B"].width) == ("A4", 31)
    assert str(worksheet.merged_cells) == "A1:D1"


def test_percentage_column_is_out_of_one(workbook, save_workbook):
    workbook["Marks"]["C4"].number_format = workbook["Marks"]["C5"].number_format = "0.0%"
    path = save_workbook(workbook)
    with pytest.raises(KitError, match="percentage"):
        fill_file(path, RESULTS)
    filled = openpyxl.load_workbook(io.BytesIO(fill_file(path, RESULTS, scale=True).data))
    assert filled["Marks"]["C4"].value == 0.9125


def test_formula_is_not_replaced_by_a_score(workbook, save_workbook):
    workbook["Marks"]["C5"] = "=D1+1"
    with pytest.raises(KitError, match="C5 holds a formula"):
        fill_file(save_workbook(workbook), RESULTS)


def test_two_class_lists_require_an_answer(workbook, save_workbook):
    workbook.copy_worksheet(workbook["Marks"]).title = "Last year"
    with pytest.raises(KitError, match="'Marks', 'Last year'"):
        read_sheet(save_workbook(workbook))
    with pytest.raises(KitError, match="no worksheet named 'Mark'"):
        read_sheet(save_workbook(workbook), worksheet="Mark")
    workbook["Last year"].sheet_state = "hidden"
    assert read_sheet(save_workbook(workbook)).title == "Marks"


@pytest.mark.parametrize(
    ("headings", "values"),
    [
        (["Submitted"], [datetime(2032, 3, 4, 0, 0)]),
        (["Date", "Time"], [date(2032, 3, 4), time(0, 0)]),
    ],
)
def test_excel_dates_are_submission_times(save_workbook, headings, values):
    workbook = openpyxl.Workbook()
    workbook.active.append(["ID", *headings])
    workbook.active.append(["jo", *values])
    assert list(read_times(save_workbook(workbook)).values()) == [datetime(2032, 3, 4, 0, 0)]


def test_workbook_over_a_limit_is_rejected(workbook, save_workbook, monkeypatch):
    path = save_workbook(workbook)
    monkeypatch.setattr(sheets, "MAX_CELLS", 10)
    with pytest.raises(KitError, match="limit of 10 cells"):
        read_sheet(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", bytes(50_000_001))
    with pytest.raises(KitError, match="limit of 50 MB"):
        read_sheet(path)
