"""Write a student's function, and get its share of the points in the check and in grading."""

from hw3.homework.specs import load_default_homework
from hw3.marking.scoring import compute_points
from in_process import mark_in_check, mark_in_grading, run_cell

ITEMS = load_default_homework().items


def write_function(name, *lines):
    return f"def {name}({', '.join(ITEMS[name].parameters)}):\n    " + "\n    ".join(lines)


def get_share(mark):
    return compute_points(mark, {}, {mark.item.name: 100}) / 100


def check_source(name, source):
    return mark_in_check(name, run_cell(source))


def grade_source(name, source):
    return mark_in_grading(name, run_cell(source))
