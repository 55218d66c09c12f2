"""hw3 quiz"""

from pathlib import Path

import click

from hw3_autograder.cli.options import course_option
lazy from hw3_autograder.course import Course
lazy from hw3_autograder.reports.quiz import write_quiz


@click.command()
@course_option
@click.option("--variants", default=4, show_default=True, help="How many different sheets to make.")
def quiz(root: Path, variants: int) -> None:
    """Write printable sheets of the written questions, with new numbers, and their key."""
    sheets, key = write_quiz(Course(root), variants)
    click.echo(f"  to print   {sheets}\n  the key    {key}")
