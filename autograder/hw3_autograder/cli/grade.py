"""hw3 grade"""

import shlex
from pathlib import Path
from typing import Any

import click
lazy from tqdm import tqdm

from hw3_autograder.cli.listing import echo_changes, echo_list
from hw3_autograder.cli.options import course_option, unconfined_option
lazy from hw3_autograder.course import Course
lazy from hw3_autograder.database.snapshots import resolve_reverted_file
lazy from hw3_autograder.grading import batch
lazy from hw3_autograder.grading.worker import Runner
lazy from hw3_autograder.lms.times import parse_time
lazy from hw3_autograder.store import GradeStatus

MAX_LISTED = 20


@click.command()
@click.argument("submissions", required=False, type=click.Path(exists=True, path_type=Path))
@course_option
@click.option(
    "--student",
    "students",
    multiple=True,
    metavar="ID",
    help="Grade this student alone. With SUBMISSIONS, the file there is theirs and counts."
    " May be repeated.",
)
@click.option(
    "--attempt",
    type=click.IntRange(1),
    metavar="NUMBER",
    help="Make this attempt of each --student count. The report numbers them.",
)
@click.option(
    "--time",
    "time_text",
    metavar="WHEN",
    help='When the --student handed in the attempt that counts, as in "2032-10-16 09:00".',
)
@click.option(
    "--depth",
    type=click.IntRange(0, 10),
    metavar="N",
    help="The number of folders inside SUBMISSIONS that lie above the students.",
)
@click.option(
    "--name-format",
    type=click.Choice(["canvas", "canvas-groups"]),
    help="How to read Canvas file names that fit both a student and a group.",
)
@click.option("--keep", default="", metavar="FILE", help="Accept a file that hw3 asked about.")
@click.option("--restore", default="", metavar="FILE", help="Restore a file that it asked about.")
@click.option(
    "--jobs", type=click.IntRange(1), help="Notebooks at a time.  [default: one per core, up to 8]"
)
@unconfined_option
@click.pass_obj
def grade(
    runner: Runner | None,
    submissions: Path | None,
    root: Path,
    students: tuple[str, ...],
    time_text: str | None,
    name_format: str | None,
    keep: str,
    restore: str,
    **fields: Any,
) -> None:
    """Grade a folder of notebooks or an LMS download.

    Without SUBMISSIONS, grade the course's submitted/ folder. Either way, all totals and feedback
    pages catch up with hw3.toml and with the marks given in Formgrader.
    """
    if fields["attempt"] and (submissions or not students):
        raise click.UsageError("--attempt goes with --student, and without SUBMISSIONS.")
    if fields["depth"] is not None and not submissions:
        raise click.UsageError("--depth goes with SUBMISSIONS.")
    if time_text is not None and len(students) != 1:
        raise click.UsageError("--time goes with one --student.")
    try:
        fields["time"] = None if time_text is None else parse_time(time_text)
    except ValueError as error:
        raise click.UsageError(f"--time: {error}.") from error
    course = Course.open(root)
    if keep or restore:
        resolve_reverted_file(course, keep, restore)
    with tqdm(desc="Grading", unit=" notebooks", disable=None, delay=1) as bar:

        def show_progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        fields |= {"name_format": name_format or "", "on_progress": show_progress, "runner": runner}
        options = batch.Options(students=students, force=bool(students), **fields)
        result = batch.grade_course(course, submissions, options)
    included = [status for status in result.statuses.values() if options.includes(status.student)]
    conflicts = [status for status in included if status.attempt_conflict]
    _echo_result(course, result, conflicts)
    if result.has_unassigned_work or conflicts or any(each.total is None for each in included):
        raise SystemExit(1)


def _echo_result(course: Course, result: batch.BatchResult, conflicts: list[GradeStatus]) -> None:
    statuses = [status for status in result.statuses.values() if not status.stale]
    unreadable_count = sum(status.total is None for status in statuses)
    waiting_count = sum(not status.final for status in statuses) - unreadable_count
    count = len(result.statuses)
    click.echo(
        f"Graded {result.graded_count} now. Of {count} {'student' if count == 1 else 'students'},"
        f" {waiting_count} {'awaits' if waiting_count == 1 else 'await'} a person"
        f" and {unreadable_count} could not be read."
    )
    problems = [f"warning: {text}" for text in result.summary.warnings]
    if stale_count := count - len(statuses):
        problems.append(f"warning: other marks are out of date ({stale_count}): run hw3 grade")
    for status in statuses:
        if status.total is None or status.is_blank:
            problem = "the notebook answers nothing" if status.is_blank else status.text
            problems.append(f"{status.student}: {problem}")
        elif status.lateness.problem and not status.final:
            problems.append(f"{status.student}: {status.lateness.message}")
    echo_list(problems + [f"{name}: {reason}" for name, reason in result.skipped], MAX_LISTED)
    for status in conflicts[:MAX_LISTED]:
        command = f"hw3 grade --student {shlex.quote(status.student)} --attempt NUMBER"
        echo_list([f"{status.student}: {status.conflict_text}", *status.list_attempt_labels()])
        echo_list([f"  Choose one: {command}"])
    echo_changes(result.changes)
    click.echo(f"  grades    {course.grades}\n  report    {course.report}")
    click.echo(f"  feedback  {course.get_feedback_path('STUDENT')}")
    click.echo(f"  similar   {course.similar} (pairs: {len(result.summary.similar_pairs)})")
    if waiting_count:
        root = shlex.quote(str(course.root))
        click.echo(f"To mark what awaits a person: hw3 mark --course {root}")
