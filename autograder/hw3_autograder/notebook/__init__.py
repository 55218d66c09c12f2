"""From a submitted file, however damaged, to the student's cells in the handout's order."""

from hw3_autograder.notebook.alignment import AlignedCell, Release, Template
from hw3_autograder.notebook.parser import Statement, parse_notebook, split_statements, try_parse
from hw3_autograder.notebook.recovery import Dependencies, RecoveredNotebook, recover_notebook

__all__ = [
    "AlignedCell",
    "Dependencies",
    "RecoveredNotebook",
    "Release",
    "Statement",
    "Template",
    "parse_notebook",
    "recover_notebook",
    "split_statements",
    "try_parse",
]
