"""Fill the homework's column of a grade file, and report the outcome for each row and student."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from hw3_autograder.lms import columns, formats
from hw3_autograder.lms.identity import Result
from hw3_autograder.lms.questions import Choice
from hw3_autograder.lms.roster import (
    NAME_ROLES,
    Evidence,
    Match,
    Person,
    PersonIndex,
    Roster,
    names_agree,
)
from hw3_autograder.lms.sheets import TextSheet, normalize_text

type References = dict[str, list[str]]  # for each student, the IDs or names of rows


class ExportOptions(Struct, frozen=True, forbid_unknown_fields=True):
    """The answers to an export's questions. An empty value is remembered or detected."""

    column: str = ""
    id_column: str = ""
    worksheet: str = ""
    scale: bool | None = None  # whether to convert the totals to the column's maximum
    out_of: Annotated[float, Meta(gt=0, le=1e6)] | None = None  # the column's maximum
    matches: References = {}  # they replace the row that a student would match
    groups: References = {}  # they get the student's total too


class RowState(StrEnum):
    FILLED = auto()
    PENDING = auto()
    EXCUSED = auto()
    NO_SUBMISSION = auto()


class ExportRow(NamedTuple):
    line: int
    label: str
    row_id: str  # a value for `matches` or `groups`
    state: RowState
    student: str
    old_value: str
    new_value: str  # "" unless the state is FILLED
    reason: str  # why the row is not filled


class UnmatchedStudent(NamedTuple):
    student: str
    name: str
    reason: str
    choices: list[Choice]  # the rows that may be the student's


@dataclass
class Export:
    column: str  # the heading
    columns: list[str]  # every heading that could take the scores
    maximum: float | None  # as the file states it
    factor: float
    data: bytes = b""
    rows: list[ExportRow] = field(default_factory=list)
    unmatched: list[UnmatchedStudent] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    filled: list[tuple[Result, Person]] = field(default_factory=list)
    feedback_path: Path | None = None
    changes: Sequence[Any] = ()  # to final totals, since the reports were last written

    @property
    def is_complete(self) -> bool:
        return not self.unmatched and all(row.state != RowState.PENDING for row in self.rows)


def fill_sheet(
    roster: Roster,
    results: Sequence[Result],
    options: ExportOptions,
    late_names: Iterable[str] = (),
) -> Export:
    """Write each final total to its student's row.

    `late_names` are names in the late policy that match no submission. If one matches a row, that
    row stays pending, because its penalty may be wrong.
    """
    sheet, column = roster.sheet, columns.find_column(roster, options.column)
    homework_maximum = max((result.max for result in results), default=0) or 1
    export = Export(
        sheet.headings[column],
        list(columns.list_score_columns(roster).values()),
        columns.parse_number(columns.find_maximum(roster, column)[0]),
        columns.compute_factor(roster, column, homework_maximum, options.scale, options.out_of),
    )
    index = PersonIndex(roster.people)
    owners = _assign_rows(results, index, options, export)
    for name in late_names:
        for person in owners.keys() & index.find_reference(name):
            status = f"write the extension or the time for {name} as for {owners[person].student}"
            owners[person] = replace(owners[person], final=False, status=status)

    # Moodle skips a score above the maximum, and Brightspace may cap it.
    limit = (roster.lms in ("moodle", "brightspace") and export.maximum) or math.inf
    digit_count = 4 if column in sheet.percent_columns else 2
    old_values, scores = {row.line: row.get_cell(column) for row in sheet.rows}, {}
    for person in roster.people:
        result, old, new, reason = owners.get(person), old_values[person.line], "", ""
        score = round(((result and result.total) or 0) * export.factor, digit_count)
        if result is None:
            state, reason = RowState.NO_SUBMISSION, "no submission"
        elif formats.EXCUSED.fullmatch(normalize_text(old)):
            state, reason = RowState.EXCUSED, "excused in the grade file"
        elif result.total is None or not result.final:
            state, reason = RowState.PENDING, result.status
        elif roster.lms == "moodle" and score > limit:
            state, reason = RowState.PENDING, f"Moodle would skip {score:g}: it is over {limit:g}"
        else:
            state, new = RowState.FILLED, f"{score:.{digit_count}f}".rstrip("0").rstrip(".")
            export.filled.append((result, person))
            if score > limit:
                export.notes.append(f"{person} has more than {limit:g}, and may be capped")
            if columns.parse_number(old) != score:
                scores[person.line] = new
                if normalize_text(old):
                    export.notes.append(f"{person} had {old} and now has {new}")
        student = result.student if result else ""
        row = ExportRow(person.line, str(person), person.row_id, state, student, old, new, reason)
        export.rows.append(row)

    if export.unmatched and isinstance(sheet, TextSheet) and not sheet.encoding.startswith("utf"):
        export.notes.append(f"if names above are garbled, save {sheet.name} as CSV UTF-8")
    text_columns = {key for key, role in roster.roles.items() if role in {*NAME_ROLES, "group"}}
    text_columns.update(sheet.find_columns(formats.STUDENT_TEXT_COLUMN))
    if roster.moodle and roster.moodle.submitted is not None:
        text_columns.update(range(roster.moodle.submitted + 1, len(sheet.headings)))
    export.data, notes = sheet.serialize(column, scores, sorted(text_columns))
    export.notes += notes
    return export


def _assign_rows(
    results: Sequence[Result], index: PersonIndex, options: ExportOptions, export: Export
) -> dict[Person, Result]:
    """Return the result for each row, and add every student without a row to `export.unmatched`."""
    claims: dict[Person, dict[str, Evidence]] = defaultdict(dict)
    failures: dict[str, tuple[str, tuple[Person, ...]]] = {}
    by_student = {result.student: result for result in results}
    for student, result in by_student.items():
        match = index.find_student(student, result.identity)
        suggestions = match.people or index.find_name(result.identity.name or student)
        if len(match.people) > 1 and match.evidence != Evidence.GROUP:
            match = Match(failure="may be " + " or ".join(map(str, match.people[:5])))
        if options.matches.get(student):
            match = Match()
        for person in match.people:
            claims[person][student] = match.evidence
        if result.identity.lms == "canvas" and student not in options.groups | options.matches:
            for person in (row for row in match.people if not names_agree(result.identity, row)):
                name = result.identity.name
                export.notes.append(f"{person} submitted as {name}: if a group, add its members")
        failures[student] = match.failure, suggestions
        for reference in [*options.matches.get(student, []), *options.groups.get(student, [])]:
            if len(people := index.find_reference(reference)) == 1:
                claims[people[0]][student] = Evidence.INSTRUCTOR
            else:
                reason = f"its match or group names {reference!r}, which fits {len(people)} rows"
                export.unmatched.append(UnmatchedStudent(student, result.identity.name, reason, []))

    owners = {}
    for person, claimants in claims.items():
        best = min(claimants.values())
        strongest = [student for student, evidence in claimants.items() if evidence == best]
        if len(strongest) == 1:
            owners[person] = by_student[strongest[0]]
            if best == Evidence.PARTIAL_ID:
                export.notes.append(f"{strongest[0]} is matched to {person}")
        if len(claimants) > 1:
            reason = f"the row of {person} fits {' and '.join(list(claimants)[:5])}"
            failures |= dict.fromkeys(claimants, (reason, (person,)))
            if len(strongest) > 1:  # in a group, the other rows may still be filled
                owners[person] = replace(by_student[strongest[0]], final=False, status=reason)
    matched = {result.student for result in owners.values() if result is by_student[result.student]}
    for student in sorted(failures.keys() - matched - {item.student for item in export.unmatched}):
        reason, suggestions = failures[student]
        choices = [
            Choice(str(person), {"matches": {student: [person.row_id]}})
            for person in suggestions[:10]
        ]
        name = by_student[student].identity.name
        export.unmatched.append(UnmatchedStudent(student, name, reason, choices))
    return owners
