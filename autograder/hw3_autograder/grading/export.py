"""Export the totals to an LMS's grade file, and the feedback to a zip.

The course remembers each answer. Those about a column apply to later files with the same layout.
"""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from hw3.files import check_overwrite
from hw3_autograder.course import Course
from hw3_autograder.errors import KitError
from hw3_autograder.files import compute_sha256, write_file
from hw3_autograder.grading.batch import refresh_reports
from hw3_autograder.lms import columns, feedback
from hw3_autograder.lms.filling import Export, ExportOptions, fill_sheet
from hw3_autograder.lms.questions import InputRequiredError
from hw3_autograder.lms.roster import PersonIndex, Roster
from hw3_autograder.lms.sheets import WORKBOOK_SIGNATURES, read_sheet
from hw3_autograder.store import GradeStore, open_store

NO_OPTIONS = ExportOptions()
MAX_OUTPUT_HASHES = 100
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".ods"}


class ColumnChoice(Struct):
    options: ExportOptions = NO_OPTIONS  # `column` is the full heading
    maximum: float | None = None  # the stated maximum, for which `scale` or `out_of` was given


def export_grades(
    course: Course,
    grade_file: Path,
    options: ExportOptions = NO_OPTIONS,
    output_path: Path | None = None,
) -> Export:
    """Fill a copy of `grade_file`. Without `output_path`, neither write it nor remember `options`.

    Raise InputRequiredError if the file is ambiguous and no given or remembered option resolves it.
    """
    if options.out_of and options.scale is False:
        raise KitError("--out-of converts the totals and --no-scale keeps them. Give only one.")
    with course.locked():
        publication = refresh_reports(course)
        with open_store(course) as store:
            if not publication.results:
                raise KitError(f"Nothing is graded yet. Run: hw3 grade FILE --course {course.root}")
            roster, merged = _apply_remembered(store, grade_file, options)
            _validate_references(store, roster, options)
            late_names = [name for entry in publication.unmatched for name in entry.names]
            export = fill_sheet(roster, publication.results, merged, late_names)
            pages, notes = feedback.name_pages(export.filled)
            export.changes = publication.changes
            export.notes += [*(entry.message for entry in publication.unmatched), *notes]
            if excluded := sorted(store.excluded):
                export.notes.append(f"left out, so not filled: {', '.join(excluded)}")
            last_deadline = publication.late_policy.get_last_deadline()
            if pages and last_deadline and datetime.now(UTC) < last_deadline:
                export.notes.append(
                    "the feedback omits the right answers until the last deadline,"
                    f" {last_deadline:%Y-%m-%d %H:%M %Z}: export again after it to include them"
                )
            if output_path:
                _write_outputs(store, export, pages, grade_file, output_path)
                _remember_options(store, roster, merged, export)
    return export


def _apply_remembered(
    store: GradeStore, grade_file: Path, options: ExportOptions
) -> tuple[Roster, ExportOptions]:
    """Read `grade_file`, and complete `options` with the remembered answers that apply to it."""
    choices = store.get_preference("columns", dict[str, ColumnChoice], {})
    all_options = [options, *(choice.options for choice in choices.values())]
    headings = [heading for each in all_options for heading in (each.column, each.id_column)]
    sheet, worksheet = None, options.worksheet or store.get_preference("worksheet", str, "")
    with suppress(InputRequiredError):  # this workbook may lack the remembered worksheet
        sheet = read_sheet(grade_file, headings, worksheet)
    sheet = sheet or read_sheet(grade_file, headings, options.worksheet)

    choice = choices.get(sheet.headings[0], ColumnChoice())
    for name in ("column", "id_column"):
        if not getattr(options, name) and getattr(choice.options, name) in sheet.headings:
            options = replace(options, **{name: getattr(choice.options, name)})
    roster = Roster(sheet, options.id_column)
    column = columns.find_column(roster, options.column)
    maximum = columns.parse_number(columns.find_maximum(roster, column)[0])
    is_same_column = (sheet.headings[column], maximum) == (choice.options.column, choice.maximum)
    if is_same_column and options.scale is None and not options.out_of:
        options = replace(options, scale=choice.options.scale, out_of=choice.options.out_of)
    for name in ("matches", "groups"):
        references = store.get_student_preferences(name, list[str]) | getattr(options, name)
        options = replace(options, **{name: references})
    return roster, options


def _validate_references(store: GradeStore, roster: Roster, options: ExportOptions) -> None:
    """Raise KitError unless each match and group names a student and rows that exist."""
    index = PersonIndex(roster.people if options.matches or options.groups else [])
    for student, references in [*options.matches.items(), *options.groups.items()]:
        store.get_status(student)
        for reference in references:
            if (row_count := len(index.find_reference(reference))) != 1:
                raise KitError(f"{student}={reference}: {row_count} rows have that ID; one must.")


def _remember_options(
    store: GradeStore, roster: Roster, options: ExportOptions, export: Export
) -> None:
    column_options = replace(options, column=export.column, matches={}, groups={})
    with store.transaction():
        choices = store.get_preference("columns", dict[str, ColumnChoice], {})
        choices[roster.sheet.headings[0]] = ColumnChoice(column_options, export.maximum)
        store.set_preference("columns", choices)
        if options.worksheet:
            store.set_preference("worksheet", options.worksheet)
        for name in ("matches", "groups"):
            for student, references in getattr(options, name).items():
                store.set_preference(name, references or None, student)


def _write_outputs(
    store: GradeStore, export: Export, pages: dict[str, Path], grade_file: Path, output_path: Path
) -> None:
    """Write the filled file and the zip, unless either would overwrite a file of the user's."""
    if output_path.exists() and output_path.samefile(grade_file):
        raise KitError(f"--out would overwrite {grade_file}. Give it a name of its own.")
    suffix, output_suffix = ".csv", output_path.suffix.lower()
    if export.data.startswith(WORKBOOK_SIGNATURES):
        suffix = ".xlsm" if grade_file.suffix.lower() == ".xlsm" else ".xlsx"
    if output_suffix != suffix and {output_suffix, suffix} & WORKBOOK_SUFFIXES:
        raise KitError(f"--out has the same format as --into. End its name in {suffix}.")
    zip_path = output_path.with_name(f"{output_path.stem}-feedback.zip")
    hashes = store.get_preference("output_hashes", list[str], [])

    def is_own_output(path: Path) -> bool:
        if (data := path.read_bytes()) in (export.data, grade_file.read_bytes()):
            return True
        # An earlier release stored no hash, but it wrote a feedback zip beside its output.
        return compute_sha256(data) in hashes if hashes else feedback.is_feedback_zip(zip_path)

    check_overwrite(output_path, "an unedited grade file that hw3 filled", is_own_output)
    check_overwrite(zip_path, "a zip of hw3's feedback", feedback.is_feedback_zip)
    hashes = list(dict.fromkeys([compute_sha256(export.data), *hashes]))
    store.set_preference("output_hashes", hashes[:MAX_OUTPUT_HASHES])
    write_file(output_path, export.data)
    if pages:
        feedback.write_feedback_zip(pages, zip_path)
        export.feedback_path = zip_path
    else:
        zip_path.unlink(missing_ok=True)
