"""Find the homework's column in a grade file, its maximum, and the factor that converts to it."""

import re

from hw3_autograder.errors import KitError
from hw3_autograder.lms import formats
from hw3_autograder.lms.questions import Choice, InputRequiredError, build_name_question
from hw3_autograder.lms.roster import Roster
from hw3_autograder.lms.sheets import normalize_text

# Canvas writes "(read only)", in the instructor's language, as the maximum of a total.
READ_ONLY = re.compile(r"[(（]\D*[)）]")
NUMBER = r"\d+(?:[.,٫'’\s]\d+)*"
# The first labelled number in the LMS's note: [Total Pts: 50 Score] or <Numeric MaxPoints:50 ...>.
MAXIMUM_IN_NOTE = re.compile(rf"[^:：]*[:：][^\d:：]*({NUMBER})")
# The one number that ends an instructor's own heading, as in (50 pts), (sur 20) or /20.
MAXIMUM_IN_TITLE = re.compile(rf"(?:[(\[（]|(?<!\d)/|\bout of|\bmax)\D*({NUMBER})\D*$", re.I)
GROUPED_NUMBER = re.compile(r"\d{1,3}([.,'’\s])\d{3}(?:(?!\1)[.,]\d+)?")


def list_score_columns(roster: Roster) -> dict[int, str]:
    """Return the heading of each column that could take scores, by index."""
    return {
        column: heading
        for column, heading in enumerate(roster.sheet.headings)
        if heading and column not in roster.roles
        if not (roster.maximum_row and READ_ONLY.fullmatch(roster.maximum_row.get_cell(column)))
    }


def find_column(roster: Roster, name: str = "") -> int:
    """Return the index of the column headed `name`, or else of the only one for the homework."""
    headings = list_score_columns(roster)
    # Only the title counts. The LMS's note after it may name a category, such as Homework 3.
    titles = {column: formats.split_heading(heading)[0] for column, heading in headings.items()}
    if name:
        candidates = [column for column in headings if headings[column] == name.strip()] or [
            column
            for column, title in titles.items()
            if normalize_text(name)
            in map(normalize_text, [headings[column], title, title.removesuffix(" Points Grade")])
        ]
    else:
        candidates = _detect_columns(roster, titles)
    if len(candidates) == 1:
        return candidates[0]
    message = f"Several columns of {roster.sheet.name} may be the homework's."
    if not candidates:
        wording = f"of points headed {name!r}" if name else "that is named after the homework"
        advice = "If it is missing, add an empty one (in the LMS, if the file came from one)."
        message, candidates = f"{roster.sheet.name} has no column {wording}. {advice}", [*headings]
    raise build_name_question(message, "column", roster.get_samples(candidates))


def _detect_columns(roster: Roster, titles: dict[int, str]) -> list[int]:
    sheet = roster.sheet
    titles = {
        column: text for column, text in titles.items() if not formats.NOT_POINTS.search(text)
    }
    named = [
        column
        for column, title in titles.items()
        if formats.HOMEWORK_COLUMN.search(title) and not _names_other_work(title)
    ]
    if named or roster.lms not in ("", "moodle"):
        return named
    if roster.moodle and roster.moodle.grade is not None:
        return [roster.moodle.grade]
    # A column headed Grade or Note may hold the grade of the whole course, or remarks.
    if any(map(formats.OTHER_WORK_COLUMN.search, sheet.headings)):
        return []
    return [
        column
        for column in sheet.find_columns(formats.GRADE_COLUMN)
        if column in titles
        if all(
            not cell or cell.isdigit() or formats.EXCUSED.fullmatch(cell)
            for cell in map(normalize_text, sheet.get_values(column))
        )
    ]


def _names_other_work(title: str) -> bool:
    return bool(formats.OTHER_WORK_COLUMN.search(formats.HOMEWORK_COLUMN.sub("", title)))


def parse_number(text: str) -> float | None:
    """Return the number in `text`, with either decimal mark. Return None if it is ambiguous."""
    if grouped := GROUPED_NUMBER.fullmatch(text):
        # 1,000 and 1.500 are thousands, but 12.125 and 100.000 may be either.
        if re.fullmatch(r"\d+[.,]\d+", text) and not re.fullmatch(r"[1-9].\d\d0", text):
            return None
        text = text.replace(grouped[1], "")
    text = re.sub("[,٫]", ".", text)
    return float(text) if re.fullmatch(r"\d+(?:\.\d+)?", text) else None


def find_maximum(roster: Roster, column: int) -> tuple[str, str]:
    """Return the maximum of `column` as the file writes it, and its source. Both may be ""."""
    sheet, row = roster.sheet, roster.maximum_row
    if column in sheet.percent_columns:
        return "1", "its format as a percentage"
    if roster.lms == "canvas" or (row and row.get_cell(column)):
        return row.get_cell(column) if row else "", "the row Points Possible"
    title, note = formats.split_heading(sheet.headings[column])
    remainder = formats.HOMEWORK_COLUMN.sub("", title + note)  # the 3 of HW3 is no maximum
    if match := MAXIMUM_IN_NOTE.match(note) or MAXIMUM_IN_TITLE.search(remainder):
        return match[1], "its heading"
    if roster.lms == "moodle" and "\n" in sheet.get_constant(column + 1):
        raise KitError(f"{sheet.name} is graded on a scale. In Moodle, set its type to points.")
    # Moodle, Gradescope and many rosters repeat the maximum in a column, usually the next one.
    if roster.lms in ("", "moodle"):
        for other in [column + 1, *sheet.find_columns(formats.MAXIMUM_COLUMN)]:
            heading, value = sheet.header.get_cell(other), sheet.get_constant(other)
            is_maximum = re.fullmatch(NUMBER, value) and parse_number(value) != 0
            if is_maximum and not _names_other_work(heading):
                return value, f"the column {heading!r}"
    return "", ""


def compute_factor(
    roster: Roster, column: int, homework_maximum: float, scale: bool | None, out_of: float | None
) -> float:
    """Return the factor that converts a total to `column`, or raise InputRequiredError."""
    stated, source = find_maximum(roster, column)
    maximum, subject = parse_number(stated), repr(roster.sheet.headings[column])
    finding = f"According to {source}, {subject} in {roster.sheet.name} is out of {maximum or 0:g}"
    keep = Choice(f"Keep the totals out of {homework_maximum:g}", {"scale": False, "out_of": None})
    convert = Choice(f"Convert the totals to {maximum or 0:g}", {"scale": True, "out_of": None})
    if out_of and maximum and maximum != out_of and roster.lms:
        message = f"{finding}, and the LMS would misread totals out of {out_of:g}."
        hint = "Use --scale instead of --out-of, or change the maximum in the LMS."
        raise InputRequiredError(message, [convert, keep], hint=hint)
    if out_of:
        return out_of / homework_maximum
    if scale is False or not (stated or scale or roster.lms):
        return 1
    if not maximum:
        message = f"{roster.sheet.name} does not state an unambiguous maximum for {subject}."
        hint = f"Give it with --out-of. The homework is out of {homework_maximum:g}."
        raise InputRequiredError(message, [keep], "out_of", hint)
    if maximum != homework_maximum and not scale:
        message = f"{finding}, but the homework is out of {homework_maximum:g}."
        hint = "Add --scale to convert the totals, or --no-scale to keep them."
        raise InputRequiredError(message, [convert, keep], hint=hint)
    return maximum / homework_maximum
