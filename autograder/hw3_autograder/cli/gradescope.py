"""The `hw3 gradescope` command."""

from pathlib import Path

import click

from hw3_autograder.cli.options import course_option
lazy from hw3_autograder.course import Course
lazy from hw3_autograder.gradescope.build import build_autograder_zip, describe_setup


@click.command()
@course_option
def gradescope(root: Path) -> None:
    """Build the autograder zip for Gradescope."""
    course = Course.open(root)
    target = course.root / "hw3-gradescope.zip"
    assignment = build_autograder_zip(course, target)
    click.echo("\n".join([f"Upload {target}.", *describe_setup(assignment)]))
