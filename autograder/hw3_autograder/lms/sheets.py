"""Read delimited text or an .xlsx workbook as rows of text, and change single cells of it."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from anyascii import anyascii
lazy import openpyxl

from hw3.files import detect_encoding
from hw3_autograder.errors import KitError
from hw3_autograder.lms import formats
from hw3_autograder.lms.questions import build_name_question

MAX_SHEET_BYTES = 50_000_000
MAX_CELLS = 5_000_000
MAX_TITLE_ROWS = 50
DELIMITERS = ",;\t|"
WORKBOOK_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")  # Blackboard names a text file .xls

# In some locales, Excel starts a new cell at a semicolon or a tab.
FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]{0,200}[=+\-@＝＋－＠])|^(?=[\t\r]|\s{200})")
# Other scripts are not transliterated, because different names would become equal.
LATIN_OR_ACCENT = re.compile("[\u00c0-\u024f\u0300-\u036f]")
# A number, a dash or an email address is common in a student's row and rare in a header.
DATA_CELL = re.compile(r"[\d.,#-]+|\S+@\S+")
# Three digits after the mark may be thousands, so such a number does not show the decimal mark.
DECIMAL_NUMBER = re.compile(r"\d+([.,])(?!\d{3}$)\d+")
KNOWN_HEADINGS = [
    *formats.PERSON_COLUMNS.values(),
    *(*formats.TIME_COLUMNS, formats.DATE_COLUMN, formats.CLOCK_COLUMN, formats.GRADE_COLUMN),
]


def escape_formula(text: str) -> str:
    """Return `text` with an apostrophe wherever a spreadsheet would start a formula."""
    return FORMULA.sub("'", text)


def split_words(text: str) -> list[str]:
    """Return the words of `text`, without case, accents or apostrophes."""
    text = unicodedata.normalize("NFKD", text.casefold().replace("'", "").replace("’", ""))
    text = LATIN_OR_ACCENT.sub(lambda match: anyascii(match[0]), text)
    return "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in text).split()


def normalize_text(text: str) -> str:
    return "".join(split_words(text))


class Row(NamedTuple):
    line: int
    cells: list[str]
    text: str = ""  # the source of the row in a text file

    def get_cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""


@dataclass(frozen=True)
class Sheet(ABC):
    name: str
    header: Row
    rows: list[Row]  # those below the header
    percent_columns: set[int]  # they display 0.95 as 95%

    @cached_property
    def headings(self) -> list[str]:
        return [heading.strip() for heading in self.header.cells]

    def find_columns(self, pattern: re.Pattern[str]) -> list[int]:
        """Return the indices of the normalized headings that match `pattern`."""
        headings = enumerate(map(normalize_text, self.headings))
        return [column for column, heading in headings if pattern.fullmatch(heading)]

    def get_values(self, column: int) -> list[str]:
        """Return the non-blank cells of `column`, without any repeated header."""
        rows = (row for row in self.rows if row.cells != self.header.cells)
        return [cell for row in rows if (cell := row.get_cell(column))]

    def column_matches(self, column: int, pattern: re.Pattern[str]) -> bool:
        values = self.get_values(column)
        return _is_nearly_all(len(list(filter(pattern.fullmatch, values))), len(values))

    def get_constant(self, column: int) -> str:
        """Return the value that nearly every row has in `column`, or "" if there is none."""
        values = self.get_values(column)
        counts = Counter(values).most_common(1)
        return next((value for value, count in counts if _is_nearly_all(count, len(values))), "")

    @abstractmethod
    def serialize(
        self, column: int, scores: Mapping[int, str], text_columns: Sequence[int]
    ) -> tuple[bytes, list[str]]:
        """Return the file with `scores[line]` in `column`, and notes for the instructor.

        `text_columns` hold text that students typed, which must not become a formula.
        """


def _is_nearly_all(count: int, total: int) -> bool:
    """Allow a few exceptions, such as a row of averages or a cell with a remark."""
    return 2 * count > total and total - count <= 2 + total // 20


@dataclass(frozen=True)
class TextSheet(Sheet):
    preamble: str  # the byte-order mark, the title rows and the header
    delimiter: str
    encoding: str

    def serialize(
        self, column: int, scores: Mapping[int, str], text_columns: Sequence[int]
    ) -> tuple[bytes, list[str]]:
        cells = (cell.strip() for row in self.rows[:200] for cell in row.cells)
        marks = Counter(match[1] for match in map(DECIMAL_NUMBER.fullmatch, cells) if match)
        mark = max(marks, key=marks.__getitem__, default="," if self.delimiter == ";" else ".")
        lines, notes = [self.preamble], []
        for row in self.rows:
            changes = {column: scores[row.line].replace(".", mark)} if row.line in scores else {}
            for index in text_columns:
                cell = row.get_cell(index)
                if any(map(str.isalpha, cell)) and escape_formula(cell) != cell:
                    changes[index] = escape_formula(cell)
                    notes.append(f"line {row.line}: a formula in {self.headings[index]} is escaped")
            lines.append(self._replace_cells(row, changes) if changes else row.text)
        return "".join(lines).encode(self.encoding), notes

    def _replace_cells(self, row: Row, changes: Mapping[int, str]) -> str:
        """Return the source of `row` with the `changes`, and every other character unchanged."""
        content = row.text.rstrip("\r\n")
        field_pattern = f'[{self.delimiter}]( *"(?:[^"]|"")*+"|[^{self.delimiter}]*)'
        fields = re.findall(field_pattern, self.delimiter + content)
        fields += [""] * (max(changes) + 1 - len(fields))
        for column, text in changes.items():
            is_quoted = fields[column].startswith('"') or set(text) & set(self.delimiter + '"\r\n')
            fields[column] = '"' + text.replace('"', '""') + '"' if is_quoted else text
        return self.delimiter.join(fields) + row.text[len(content) :]


@dataclass(frozen=True)
class WorkbookSheet(Sheet):
    data: bytes
    title: str

    def serialize(
        self, column: int, scores: Mapping[int, str], text_columns: Sequence[int]
    ) -> tuple[bytes, list[str]]:
        # Each cell of a workbook has a type, so `text_columns` need no escaping.
        stream, keep_vba = io.BytesIO(), self.name.lower().endswith(".xlsm")
        with _open_workbook(self.name, self.data, rich_text=True, keep_vba=keep_vba) as opened:
            workbook, losses = opened
            for line, score in scores.items():
                cell = workbook[self.title].cell(line, column + 1)
                if cell.data_type == "f" or cell.coordinate in workbook[self.title].merged_cells:
                    raise KitError(
                        f"{self.name}: cell {cell.coordinate} holds a formula or is merged, so it"
                        " cannot take a score. Clear it, or select another column."
                    )
                cell.value = float(score)
            workbook.save(stream)
        notes = {f"a part of {self.name} could not be copied: {loss.message}" for loss in losses}
        return stream.getvalue(), sorted(notes)


def read_sheet(path: Path, expected_headings: Sequence[str] = (), worksheet: str = "") -> Sheet:
    """Read the sheet at `path`. `expected_headings` help to find its header."""
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise KitError(f"{path.name} is too large: the limit is {MAX_SHEET_BYTES // 10**6} MB.")
    data, expected = path.read_bytes(), set(map(normalize_text, expected_headings)) - {""}
    if data.startswith(WORKBOOK_SIGNATURES):
        return _parse_workbook(path.name, data, expected, worksheet)
    return _parse_text(path.name, data, expected)


class HeaderRank(NamedTuple):
    """A sort key under which the header is the greatest of a sheet's first rows."""

    has_two_cells: bool
    known_count: int
    cell_count: int
    negated_line: int


def _rank_header(row: Row, expected: set[str]) -> HeaderRank:
    cells = [(cell.strip(), normalize_text(cell)) for cell in row.cells if 0 < len(cell) < 200]
    known_count = sum(
        bool(formats.HOMEWORK_COLUMN.search(cell) or formats.HEADING_NOTE.search(cell))
        or normalized in expected
        or any(pattern.fullmatch(normalized) for pattern in KNOWN_HEADINGS)
        for cell, normalized in cells
    )
    if known_count == 1 and any(DATA_CELL.fullmatch(cell) for cell, _ in cells):
        known_count = 0  # the row of a student named Mark
    cell_count = sum(map(bool, row.cells))
    return HeaderRank(cell_count > 1, known_count, cell_count, -row.line)


def _parse_text(name: str, data: bytes, expected: set[str]) -> TextSheet:
    encoding = detect_encoding(data) or "latin-1"  # which round-trips the bytes of any code page
    decoded = data.decode(encoding)
    text = decoded.removeprefix("\ufeff")
    if "\0" in text or not text.strip():
        raise KitError(f"{name} is empty or has NUL bytes. Save it as CSV UTF-8 or .xlsx.")
    lines = list(io.StringIO(text, newline=""))
    rank, index, delimiter = max(
        (_rank_header(row, expected), index, delimiter)
        for delimiter in DELIMITERS
        for index, row in enumerate(islice(_parse_rows(name, lines, delimiter), MAX_TITLE_ROWS))
    )
    if not rank.has_two_cells:
        raise KitError(f"{name} has no header with at least two columns.")
    rows = list(_parse_rows(name, lines, delimiter, strict=True))
    preamble = decoded.removesuffix("".join(row.text for row in rows[index + 1 :]))
    return TextSheet(name, rows[index], rows[index + 1 :], set(), preamble, delimiter, encoding)


def _parse_rows(name: str, lines: list[str], delimiter: str, strict: bool = False) -> Iterator[Row]:
    csv.field_size_limit(MAX_SHEET_BYTES)
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), 0
    try:
        for cells in reader:
            yield Row(start + 1, cells, "".join(lines[start : reader.line_num]))
            start = reader.line_num
    except csv.Error as error:
        raise KitError(f"{name}, line {start + 1}: a quotation mark is unbalanced.") from error


def _parse_workbook(name: str, data: bytes, expected: set[str], title: str) -> WorkbookSheet:
    """Return the worksheet `title`, or else the only visible one that looks like a class list."""
    sheets, likely = [], []
    with _open_workbook(name, data, read_only=True, data_only=True) as (workbook, _):
        for worksheet in workbook.worksheets:
            if worksheet.title != title and (title or worksheet.sheet_state != "visible"):
                continue
            rows, percent_lines = _read_worksheet(name, worksheet)
            ranks = [_rank_header(row, expected) for row in rows[:MAX_TITLE_ROWS]]
            if ranks and max(ranks).has_two_cells:
                header, *body = rows[ranks.index(max(ranks)) :]
                percent = {column for column, line in percent_lines.items() if line > header.line}
                sheets.append(WorkbookSheet(name, header, body, percent, data, worksheet.title))
                likely += sheets[-1:] if max(ranks).known_count > 1 else []
        titles = workbook.sheetnames
    if len(candidates := likely or sheets) == 1:
        return candidates[0]
    if not (candidates or title):
        raise KitError(f"{name} has no worksheet with at least two columns of headings.")
    message = f"Several worksheets of {name} may list the students."
    if title:
        message = f"{name} has no worksheet named {title!r} with at least two columns of headings."
    evidence = {sheet.title: ", ".join(sheet.headings[:8]) for sheet in candidates}
    raise build_name_question(message, "worksheet", evidence or dict.fromkeys(titles, ""))


@contextmanager
def _open_workbook(name: str, data: bytes, **options: bool) -> Iterator[tuple[Any, list[Any]]]:
    """Yield the workbook, and openpyxl's warnings about the parts that it drops."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_SHEET_BYTES:
                raise KitError(f"{name} expands past the limit of {MAX_SHEET_BYTES // 10**6} MB.")
        with warnings.catch_warnings(record=True, action="ignore") as losses:
            warnings.filterwarnings("always", ".*(removed|lost|dropped)", UserWarning)
            yield openpyxl.load_workbook(io.BytesIO(data), **options), losses
    except KitError:
        raise
    except Exception as error:  # openpyxl has no exception class for a corrupt file
        raise KitError(
            f"{name} cannot be read as an Excel workbook ({error}). An .xls or .ods file, or one "
            "with a password, must first be saved as a plain .xlsx or as CSV."
        ) from error


def _read_worksheet(name: str, worksheet: Any) -> tuple[list[Row], dict[int, int]]:
    """Return the non-blank rows, and for each column the last line formatted as a percentage."""
    worksheet.reset_dimensions()  # some programs state a wrong size
    rows, percent_lines, cell_count = [], {}, 0
    for line, cells in enumerate(worksheet.iter_rows(), 1):
        if (cell_count := cell_count + len(cells) + 1) > MAX_CELLS:
            raise KitError(f"{name} has more than the limit of {MAX_CELLS:,} cells in a worksheet.")
        for column, cell in enumerate(cells):
            # A percent sign multiplies by 100, unless it is quoted or escaped.
            if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format or ""):
                percent_lines[column] = line
        if any(texts := [_format_cell(cell.value, cell.number_format) for cell in cells]):
            rows.append(Row(line, texts))
    return rows, percent_lines


def _format_cell(value: object, number_format: str) -> str:
    """Return `value` as text. An ID keeps the leading zeros that `number_format` displays."""
    if isinstance(value, datetime) and "h" not in number_format.lower():
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int) and set(number_format) == {"0"}:
        return str(value).zfill(len(number_format))
    return "" if value is None else str(value)
