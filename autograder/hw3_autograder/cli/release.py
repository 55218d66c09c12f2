"""`hw3 release`"""

from pathlib import Path

import click

from hw3_autograder.cli.options import course_option
lazy from hw3_autograder.authoring.handout import get_wheel_path
lazy from hw3_autograder.authoring.release import HOOK, load_assignment, release_assignment
lazy from hw3_autograder.course import Course
lazy from hw3_autograder.marking.verification import verify_solutions


@click.command()
@course_option
@click.option("--new-numbers", is_flag=True, help="Give this course its own numbers for Q1 to Q3.")
def release(root: Path, new_numbers: bool) -> None:
    """Make DIR an nbgrader course, and build the students' handout."""
    course = Course(root)
    for message in release_assignment(course, verify_solutions, new_numbers):
        click.echo(message)
    points = load_assignment(course).worth
    click.echo(f"Released {len(points)} items, {sum(points.values()):g} points.")
    click.echo(f"  for students   {course.handout}")
    click.echo(f"  for a hub      {get_wheel_path(course)}")
    click.echo(f"  to edit        {course.source}")
    click.echo(f"  settings       {course.settings_file}")
    click.echo(f"  worked key     {course.key}")
    config = course.config_file.read_bytes() if course.config_file.exists() else b""
    if b"hw3_autograder.hook" not in config:
        click.echo(
            f"\nYour nbgrader configuration is unchanged. For its commands and buttons to release,"
            f" confine\nand report as `hw3` does, add to {course.config_file}:\n\n{HOOK}"
        )
