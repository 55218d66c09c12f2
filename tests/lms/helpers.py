"""Shortcuts for the tests of grade files."""

from hw3_autograder.lms.filling import ExportOptions, fill_sheet
from hw3_autograder.lms.identity import Identity, Result
from hw3_autograder.lms.roster import Roster
from hw3_autograder.lms.sheets import read_sheet


def make_result(student, total=80, lms="", name="", final=True, **ids):
    return Result(student, Identity(lms, name, ids), "Q4 to mark", total, 100, final, None)


def fill_file(path, results, **options):
    options = ExportOptions(**options)
    sheet = read_sheet(path, [options.column, options.id_column], options.worksheet)
    return fill_sheet(Roster(sheet, options.id_column), results, options)
