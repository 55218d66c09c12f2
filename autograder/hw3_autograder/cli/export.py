"""The `hw3 export` command."""

from pathlib import Path
from typing import Any

import click

from hw3_autograder.cli.listing import echo_changes
from hw3_autograder.cli.options import course_option
from hw3_autograder.errors import KitError
lazy from hw3_autograder.course import Course
lazy from hw3_autograder.grading.export import export_grades
lazy from hw3_autograder.lms.filling import Export, ExportOptions, RowState


def parse_references(_: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Any:
    """Return the IDs of each student. `STUDENT=` gives an empty list."""
    references: dict[str, list[str]] = {}
    for student, separator, row_id in (value.partition("=") for value in values):
        if not (student.strip() and separator):
            raise KitError(f"{option.opts[0]} takes STUDENT=ID, such as brightspace-6120=002177.")
        references.setdefault(student.strip(), []).extend(filter(None, [row_id.strip()]))
    return references


REFERENCES: Any = {"multiple": True, "metavar": "STUDENT=ID", "callback": parse_references}


@click.command()
@course_option
@click.option(
    "--into",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="THEIRS.csv",
    help="The LMS's grade file, or a plain roster, as CSV or .xlsx. It is not changed.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILLED.csv",
    help="The file to upload. The feedback zip is written beside it.  [default: only a preview]",
)
@click.option("--column", default="", metavar="NAME", help="The heading of the homework's column.")
@click.option("--id-column", default="", metavar="NAME", help="The heading of the IDs or names.")
@click.option("--worksheet", default="", metavar="NAME", help="The tab of the workbook to fill.")
@click.option(
    "--out-of",
    type=click.FloatRange(0, 1_000_000, min_open=True),
    metavar="POINTS",
    help="The column's maximum. The totals are converted to it.",
)
@click.option(
    "--scale/--no-scale",
    default=None,
    help="If the column has another maximum: convert the totals to it, or keep them.",
)
@click.option("--match", "matches", **REFERENCES, help="This student's row has this ID.")
@click.option("--group", "groups", **REFERENCES, help="This ID's row gets the student's total too.")
def export(root: Path, into: Path, out: Path | None, **options: Any) -> None:
    """Fill the homework's column in an LMS grade file, and zip the feedback.

    Only final totals are written. The command exits 1 if a submission is not final or has no row.

    The course remembers the options after --out. --match and --group may be repeated, and
    STUDENT= with no ID clears them for that student.
    """
    result = export_grades(Course.open(root), into, ExportOptions(**options), out)
    echo_changes(result.changes)
    row_count = len(result.filled)
    rows = "1 row" if row_count == 1 else f"{row_count} rows"
    click.echo(f"{'Filled' if out else 'With --out, this fills'} {result.column!r} on {rows}.")
    for label, path in [("grades", out), ("feedback", result.feedback_path)]:
        if path:
            click.echo(f"  {label:<10} {path}")
    for title, lines in build_sections(result).items():
        if lines:
            click.echo(f"\n{title}: {len(lines)}")
        for line in lines:
            click.echo("  " + "".join(char if char.isprintable() else " " for char in line))
    if not result.is_complete:
        raise SystemExit(1)


def build_sections(result: Export) -> dict[str, list[str]]:
    """Return, by title, the lines about each row or student without a score, and the notes."""
    pending = [row for row in result.rows if row.state == RowState.PENDING]
    others = [row for row in result.rows if row.state in (RowState.EXCUSED, RowState.NO_SUBMISSION)]
    return {
        "Totals that cannot be filled in yet": [
            f"{row.student}, on the row of {row.label}: {row.reason}" for row in pending
        ],
        "Submissions without a row (assign one with --match STUDENT=ID)": [
            f"{student}{f' ({name})' if name not in ('', student) else ''}: {reason}"
            for student, name, reason, _ in result.unmatched
        ],
        "Other rows, left unchanged": [
            f"line {row.line}: {row.label}: {row.reason}" for row in others
        ],
        "Notes": result.notes,
    }
