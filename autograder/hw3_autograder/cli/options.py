"""Options that several commands share."""

from pathlib import Path

import click

lazy from hw3_autograder.course import get_default_root

course_option = click.option(
    "--course",
    "root",
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: get_default_root(),
    metavar="DIR",
    help="The course directory.  [default: nbgrader's, or else the current one]",
)

unconfined_option = click.option(
    "--unconfined",
    is_flag=True,
    help="Run students' code with your own rights, under time and memory limits only.",
)
