"""hw3 erase"""

from pathlib import Path

import click

from hw3_autograder.cli.options import course_option
lazy from hw3_autograder.course import Course
lazy from hw3_autograder.grading.erase import erase_student


@click.command()
@course_option
@click.option("--student", required=True, metavar="ID", help="The student, as in grades.csv.")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
def erase(root: Path, student: str, yes: bool) -> None:
    """Delete a student's work and marks for good, backups included."""
    course = Course.open(root)
    question = f"Delete the notebooks, marks and feedback of {student}? This cannot be undone."
    if not yes:
        click.confirm(question, abort=True)
    notes = erase_student(course, student)
    click.echo("\n".join([f"Erased {student}.", *notes]))
