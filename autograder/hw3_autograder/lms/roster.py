"""Read the people of a sheet from any LMS, and find a student among them, by ID if possible."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from hw3_autograder.lms import formats
from hw3_autograder.lms.formats import CANVAS_NUMBERED_GROUP, INTERNAL_IDS
from hw3_autograder.lms.identity import Identity
from hw3_autograder.lms.questions import build_name_question
from hw3_autograder.lms.sheets import Row, Sheet, normalize_text, split_words

CANVAS_HEADINGS = {"id", "section"}  # a plain roster may have these too
NAME_ROLES = {"name", "id or name", "first name", "last name"}
# Brightspace's # and Excel's ' or ="" protect leading zeros, and pandas writes 311 as 311.0.
ID_AFFIX = re.compile(r"""^(?:[#']|="?)|(?:"|(?<=\d)[.,]00?)$""")
BRIGHTSPACE_ID = re.compile(r"#[\w.@-]+")
UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
EMAIL = re.compile(r"[^\s@]+@[^\s@]+")
# The cells of Moodle's worksheet. A participant is a word and a number, such as 参加者5512.
PARTICIPANT = re.compile(r"([^\W\d_][^\d@]{0,40})(\d+)")
GRADE = re.compile(r"\d[\d.,٫]*")
WORDS = re.compile(r"[^\W\d]\D*")
TIME_OR_DASH = re.compile(r"-|.{0,60}\d{4}.{0,40}\d[:.h]\d\d.{0,20}|[\d/.-]{6,10} \d\d?:\d\d.{0,6}")


@dataclass(frozen=True)
class Person:
    line: int
    ids: tuple[tuple[str, str], ...]  # kind, value
    name: str = ""
    groups: tuple[str, ...] = ()

    @property
    def row_id(self) -> str:
        """The longest ID, which is the least likely to be another row's too."""
        return max((value for _, value in self.ids), key=len, default=self.name)

    def get_id(self, kind: str) -> str:
        return dict(self.ids).get(kind, "")

    def __str__(self) -> str:
        ids = [value for _, value in self.ids if value != self.name]
        return f"{self.name} ({ids[0]})" if self.name and ids else self.name or "".join(ids[:1])


class MoodleColumns(NamedTuple):
    """Column indices in Moodle's worksheet. Only `participant` is known if others were deleted."""

    participant: int
    grade: int | None = None  # its maximum, or its scale, is in the next column
    submitted: int | None = None


class Roster:
    """A sheet with a row for each person. `id_column` is a heading that the instructor selected."""

    def __init__(self, sheet: Sheet, id_column: str = "") -> None:
        self.sheet = sheet
        self.maximum_row = _find_maximum_row(sheet)
        self.moodle = _find_moodle_columns(sheet)
        self.lms = self._detect_lms()
        self.roles = self._detect_roles()  # for each column, the kind of ID or name that it holds
        if id_column and sheet.headings.count(id_column.strip()) == 1:
            self.roles.setdefault(sheet.headings.index(id_column.strip()), "id or name")
        elif id_column or not set(self.roles.values()) - {"group"}:
            wording = f"headed {id_column!r}" if id_column else "that identifies each row's student"
            advice = "ID, Username, Email and Name are recognised as headings."
            message = f"{sheet.name} has no single column {wording}. {advice}"
            columns = [column for column, heading in enumerate(sheet.headings) if heading]
            raise build_name_question(message, "id_column", self.get_samples(columns))
        people = (self._parse_person(row) for row in sheet.rows if not self._is_layout_row(row))
        self.people = [person for person in people if person.ids or person.name]

    def get_samples(self, columns: Iterable[int]) -> dict[str, str]:
        """Return the first people's values in each of the `columns`, by heading."""
        rows = [row for row in self.sheet.rows[:10] if not self._is_layout_row(row)][:3]
        return {
            self.sheet.headings[column]: ", ".join(row.get_cell(column)[:40] or "-" for row in rows)
            for column in columns
        }

    def _detect_lms(self) -> str:
        """Return the LMS that wrote the sheet, or "" for a plain roster."""
        headings = self.sheet.headings
        has_canvas_marker = self.maximum_row or any(map(formats.CANVAS_COLUMN.fullmatch, headings))
        if has_canvas_marker and CANVAS_HEADINGS.issubset(map(normalize_text, headings)):
            return "canvas"
        if any(map(formats.BLACKBOARD_COLUMN.fullmatch, headings)):
            return "blackboard"
        ends_in_hash = self.sheet.get_constant(len(headings) - 1) == "#"
        if ends_in_hash or any(map(formats.BRIGHTSPACE_COLUMN.fullmatch, headings)):
            return "brightspace"
        return "moodle" if self.moodle else ""

    def _detect_roles(self) -> dict[int, str]:
        sheet, all_columns = self.sheet, range(len(self.sheet.headings))
        roles = {
            column: role
            for role, pattern in formats.PERSON_COLUMNS.items()
            for column in sheet.find_columns(pattern)
        }
        # An LMS translates its headings, so its columns are also detected by order and content.
        emails = (column for column in all_columns if sheet.column_matches(column, EMAIL))
        if self.lms and (email_column := next(emails, None)) is not None:
            roles.setdefault(email_column, "email")
        has_note = [bool(formats.HEADING_NOTE.search(heading)) for heading in sheet.headings]
        leading = range(has_note.index(True) if any(has_note) else 0)  # left of the first grade
        if self.lms == "canvas":
            renamed = {"id": "canvas", "id or name": "name"}
            roles = {column: renamed.get(role, role) for column, role in roles.items()}
        elif self.lms == "blackboard" and "username" not in roles.values():
            order = ("last name", "first name", "username", "sid")
            roles = dict(zip(leading, order, strict=False)) | roles
        elif self.lms == "brightspace":  # the last name and the first name follow the IDs
            for column in leading or all_columns:
                if sheet.column_matches(column, BRIGHTSPACE_ID):
                    roles.setdefault(column, "id")
            if not NAME_ROLES & set(roles.values()):
                remaining = [column for column in leading if column not in roles]
                roles |= dict(zip(remaining, ("last name", "first name"), strict=False))
        elif self.lms == "moodle" and self.moodle:
            roles[self.moodle.participant] = "moodle"
            details = range(self.moodle.participant + 1, self.moodle.grade or 0)
            names = sheet.get_values(details.start)  # statuses, if marking is blind
            if len(details) > 1 and 2 * len(set(names)) > len(names):
                roles.setdefault(details.start, "name")
            # In an unknown language any detail may be the group. No group is named like a status.
            if not sheet.find_columns(formats.GRADE_COLUMN) and "group" not in roles.values():
                roles = dict.fromkeys(details, "group") | roles
        return roles

    def _is_layout_row(self, row: Row) -> bool:
        cells = (normalize_text(cell) for cell in row.cells if cell.strip())
        is_header = row is self.maximum_row or row.cells == self.sheet.header.cells
        return is_header or all(map(formats.LAYOUT_CELL.fullmatch, cells))

    def _parse_person(self, row: Row) -> Person:
        roles = sorted(self.roles.items())
        cells = [(role, value) for column, role in roles if (value := row.get_cell(column))]
        by_role = dict(cells)
        parts = [by_role[role] for role in ("first name", "last name") if role in by_role]
        if len(parts) == 1 and parts[0] not in by_role.get("name", parts[0]):
            parts.append(by_role["name"])  # beside Vorname or Prénom, Name or Nom is the surname
        full_name = "" if len(parts) == 2 else by_role.get("name") or by_role.get("id or name")
        ids = []
        for role, value in cells:
            if role == "moodle" and (match := PARTICIPANT.fullmatch(value)):
                ids += [(role, match[2]), ("label", value)]
            elif role == "id or name" or role not in {*NAME_ROLES, "group"}:
                ids.append((role.split()[0], ID_AFFIX.sub("", value)))
        groups = tuple(value for role, value in cells if role == "group")
        return Person(row.line, tuple(ids), full_name or " ".join(parts), groups)


def _find_maximum_row(sheet: Sheet) -> Row | None:
    """Return the row Points Possible. In Canvas's file it has numbers and no ID."""
    headings = list(map(normalize_text, sheet.headings))
    has_canvas_marker = any(map(formats.CANVAS_COLUMN.fullmatch, sheet.headings))
    is_canvas = has_canvas_marker and CANVAS_HEADINGS.issubset(headings)
    for index, row in enumerate(sheet.rows):
        if "pointspossible" in ("".join(cell.lower().split()) for cell in row.cells):
            return row
        if is_canvas and index < 3 and not row.get_cell(headings.index("id")):
            grades = row.cells[headings.index("section") + 1 :]
            if any(cell[:1].isdigit() for cell in grades):
                return row
    return None


def _find_moodle_columns(sheet: Sheet) -> MoodleColumns | None:
    """Return None unless `sheet` has the columns of Moodle's worksheet, which in any language are:

    participant, [name, other details], status, [group, marker], grade, maximum or scale,
    [workflow state], whether the grade can change, time submitted, [typed text], time graded
    """
    columns = range(len(sheet.headings))
    participant = next((column for column in columns[:3] if _has_participants(sheet, column)), None)
    if participant is None:
        return None
    times = [column for column in columns if sheet.column_matches(column, TIME_OR_DASH)]
    # The search starts on the right, because there may be deadlines to the left of the grade.
    for submitted in reversed(times[:-1]):
        for grade in range(submitted - 3, max(submitted - 5, participant), -1):
            maximum = sheet.get_constant(grade + 1)  # a scale has one grade on each line
            is_numeric = all(map(GRADE.fullmatch, [maximum, *sheet.get_values(grade)]))
            if (is_numeric or "\n" in maximum) and sheet.column_matches(submitted - 1, WORDS):
                return MoodleColumns(participant, grade, submitted)
    # A roster's own IDs may look the same, such as student017, so more evidence is required.
    is_english = normalize_text(sheet.get_values(participant)[0]).startswith("participant")
    constants = map(sheet.get_constant, range(participant + 2, max(times, default=0)))
    return (
        MoodleColumns(participant) if is_english or any(map(GRADE.fullmatch, constants)) else None
    )


def _has_participants(sheet: Sheet, column: int) -> bool:
    """Return whether most cells of `column` are one shared word followed by a number."""
    cells = sheet.get_values(column)
    prefixes = [match[1].casefold() for match in map(PARTICIPANT.fullmatch, cells) if match]
    return len(set(prefixes)) == 1 and 2 * len(prefixes) >= len(cells)


class Evidence(IntEnum):
    """The basis of a match, strongest first."""

    INSTRUCTOR = 0
    ID = 1
    GROUP = 2
    PARTIAL_ID = 3  # a number that lost its zeros in Excel, or an address without its domain
    NAME = 4


class Match(NamedTuple):
    people: tuple[Person, ...] = ()  # several are a tie, unless they are a group
    evidence: Evidence = Evidence.ID
    failure: str = "no row has this student"


class PersonIndex:
    """The people of a sheet, indexed so that a lookup takes constant time."""

    def __init__(self, people: Iterable[Person]) -> None:
        self.by_id: dict[str, list[tuple[str, Person]]] = defaultdict(list)
        self.by_mailbox: dict[str, list[Person]] = defaultdict(list)
        self.by_name: dict[str, list[Person]] = defaultdict(list)
        self.by_group: dict[str, list[Person]] = defaultdict(list)
        self.id_kinds: set[str] = set()
        self.zero_padded_kinds: set[str] = set()
        for person in people:
            for kind, value in person.ids:
                self.id_kinds.add(kind)
                self.by_id[value.casefold()].append((kind, person))
                if value.startswith("0"):
                    self.zero_padded_kinds.add(kind)
                if "@" in value:
                    self.by_mailbox[value.casefold().partition("@")[0]].append(person)
            for spelling in _list_spellings(person.name):
                self.by_name[spelling].append(person)
            for group in set(map(normalize_text, person.groups)) - {""}:
                self.by_group[group].append(person)

    def find_reference(self, reference: str) -> tuple[Person, ...]:
        """Return the people with the ID, or else the name, that the instructor typed."""
        reference = reference.removeprefix("#")
        return self.find_student(reference, Identity(name=reference)).people

    def find_student(self, student: str, identity: Identity) -> Match:
        if not (self.by_id or self.by_name):
            return Match()
        lms, _, number = student.rpartition("-")
        if not identity.lms and lms in INTERNAL_IDS:  # an emailed file, named as in grades.csv
            identity = Identity(lms, ids={lms: number})
        ids = [("", student), *identity.ids.items()]
        if not identity.lms and identity.name:
            ids.append(("", identity.name))  # the file name before it was sanitized
        hits = [
            (kind, person)
            for kind, value in ids
            for row_kind, person in self.by_id.get(value.casefold(), [])
            if _is_comparable(kind, row_kind, identity, person)
        ]
        # A Moodle group's number looks like a participant's, so only the name distinguishes them.
        members = identity.lms == "moodle" and self.by_group.get(normalize_text(identity.name))
        if members and not any(row.name and names_agree(identity, row) for _, row in hits):
            return Match(tuple(members), Evidence.GROUP)
        for kind, person in hits:
            if _needs_name_check(kind, identity, person) and not names_agree(identity, person):
                return Match(failure=f"the row with this number is another person's: {person}")
        if hits:
            return Match(_remove_duplicates(person for _, person in hits))

        public_ids = [value for kind, value in ids if kind not in INTERNAL_IDS]
        partial = [
            person
            for value in filter(str.isdigit, public_ids)
            for row_kind, person in self.by_id.get(value.lstrip("0"), [])
            if row_kind not in self.zero_padded_kinds | INTERNAL_IDS
        ]
        partial += [row for value in public_ids for row in self.by_mailbox.get(value.lower(), [])]
        if partial := [row for row in partial if not identity.lms or names_agree(identity, row)]:
            return Match(_remove_duplicates(partial), Evidence.PARTIAL_ID)

        if self.id_kinds & set(identity.ids) or ("sid" in identity.ids and "id" in self.id_kinds):
            return Match(failure="no row has this student's ID")  # a namesake is another person
        if not self.by_name and identity.lms and not set(identity.ids) - INTERNAL_IDS:
            return Match(failure="the download and the sheet share no ID; export it with names")
        return Match(self.find_name(identity.name or student), Evidence.NAME)

    def find_name(self, name: str) -> tuple[Person, ...]:
        exact, masked = normalize_text(name), normalize_text(_mask_accents(name))
        return _remove_duplicates(self.by_name.get(exact) or self.by_name.get(masked, []))


def _is_comparable(kind: str, row_kind: str, identity: Identity, person: Person) -> bool:
    """Return whether equal IDs of `kind` and `row_kind` identify the same person."""
    if kind == row_kind or not kind:
        return True
    if row_kind in INTERNAL_IDS or kind not in INTERNAL_IDS:
        return row_kind not in INTERNAL_IDS
    if _get_name_words(person.name):
        return bool(identity.name) and names_agree(identity, person)
    return row_kind == "any" or (kind, row_kind) == ("canvas", "id")


def _needs_name_check(kind: str, identity: Identity, person: Person) -> bool:
    """Return whether the student's ID of this `kind` may be the number of a group."""
    if kind == "canvas":
        group = CANVAS_NUMBERED_GROUP.fullmatch(identity.entry)
        return bool(group and group["id"] != identity.ids[kind])
    # In blind marking, Moodle's word for "participant" replaces the name.
    label = normalize_text(identity.name) + person.get_id("moodle")
    return kind == "moodle" and normalize_text(person.get_id("label")) != label


def names_agree(identity: Identity, person: Person) -> bool:
    """Return whether the two names agree well enough to confirm a match that an ID suggests."""
    words, row_words = _get_name_words(identity.name), _get_name_words(person.name)
    if identity.name and row_words and not words:  # a group whose name is a number
        return False
    if words <= row_words or row_words <= words:
        return True
    return bool(_list_ascii_spellings(identity.name) & _list_ascii_spellings(person.name))


def _list_ascii_spellings(name: str) -> set[str]:
    """Return the spellings of `name`, also with its accented letters dropped or as digraphs."""
    name = unicodedata.normalize("NFC", name).lower()
    forms = {name, name.translate(UMLAUTS)}
    if len(normalize_text(stripped := name.encode("ascii", "ignore").decode())) > 2:
        forms.add(stripped)
    return {spelling for form in forms for spelling in _list_spellings(form)}


def _get_name_words(name: str) -> set[str]:
    return {word for word in split_words(name) if not word.isdigit()}


def _list_spellings(name: str) -> set[str]:
    """Return each rotation of the words of `name`, joined without spaces as Canvas does."""
    forms = (split_words(form)[:12] for form in {name, _mask_accents(name)})
    return {"".join(words[i:] + words[:i]) for words in forms for i in range(len(words))}


def _mask_accents(name: str) -> str:
    """Return `name` with 0 for each accented letter, which a legacy encoding may have corrupted."""
    masked, count = re.subn(r"[?\x80-\u2fff\ufb01\ufb02]", "0", name)
    return masked if 3 * count <= len(name) else name


def _remove_duplicates(people: Iterable[Person]) -> tuple[Person, ...]:
    return tuple(dict.fromkeys(people))
