"""Mark a function in the test's own process, as the check does and as grading does."""

from functools import cache
from pathlib import Path

import numpy as np

import hw3
from hw3.homework.selfcheck import capture_and_search
from hw3.homework.session import Session
from hw3.homework.specs import load_default_homework, parse_homework
from hw3.marking.engine import MarkSheet
from hw3.marking.introspection import compile_with_source
from hw3.marking.spec import FunctionSpec
from hw3_autograder.authoring.release import load_compiled
from hw3_autograder.course import Course
from hw3_autograder.files import MASTER, read_notebook
from hw3_autograder.marking.execution import add_assisted_trials
from hw3_autograder.sandbox.driver import run_program

FUNCTION_NAMES = [
    name for name, item in load_default_homework().items.items() if isinstance(item, FunctionSpec)
]


@cache
def compile_master():
    """Return the built-in homework, with its hidden cases and solutions."""
    course = Course(Path(__file__).with_name("no-such-course"))
    return parse_homework(load_compiled(course, read_notebook(MASTER), save=False).homework)


def run_cell(source):
    """Return the namespace of a notebook in which `source` has run."""
    exec(compile_with_source(source), namespace := {"np": np, "hw3": hw3})
    return namespace


def mark_in_check(name, namespace):
    session = Session(namespace, load_default_homework())
    item = session.homework.items[name]
    return MarkSheet({}, {name: 1}).add_answer(item, capture_and_search(session, item))


def mark_in_grading(name, namespace, homework=None):
    homework = homework or compile_master()
    item = homework.items[name]
    answer = Session(namespace, homework).capture_answer(item)
    answer = add_assisted_trials(item, answer, homework, run_program)
    return MarkSheet({}, {name: 1}).add_answer(item, answer)
