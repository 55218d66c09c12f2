"""How fair the marks are, on a file of answers that each have a fair mark.

python benchmarks/marking.py [CASES.json] [--list]

The file is {"base": {ITEM: CODE}, "cases": [CASE]}. `base` is a right notebook, and a case has
    id, what     a name, and what the student did
    code         the cells that replace those of `base`
    items        the items that it is about. Points lost on any other item count against it too.
    fair_share   the share of those items' points that a fair marker would give
    kind         "correct", "wrong" or "low-effort"
    lines        for a wrong function, the faulty lines of its cell, counted from 1
    hard         true if it has several bugs, or uses another algorithm
`--list` also prints each explanation, so that the causes can be judged. The check runs each wrong
function in this process, so use only a file that you trust.
"""

import argparse
import contextlib
import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hw3
from hw3.homework.selfcheck import capture_and_search
from hw3.homework.session import Session
from hw3.homework.specs import load_default_homework
from hw3.marking.capture import suppress_output
from hw3.marking.display import get_changed_lines
from hw3.marking.engine import MarkSheet
from hw3.marking.introspection import compile_with_source
from hw3.marking.spec import Edit, FunctionSpec
from hw3_autograder.authoring.assignment import get_max_points
from hw3_autograder.authoring.release import load_assignment, release_assignment
from hw3_autograder.cli.synthetic import NotebookFactory
from hw3_autograder.course import Course
from hw3_autograder.marking.pipeline import grade_notebook
from hw3_autograder.marking.verification import verify_solutions
from hw3_autograder.notebook import Template
from hw3_autograder.sandbox.backends import LandlockSandbox
from hw3_autograder.settings import Limits

HOMEWORK = load_default_homework()


@dataclass
class Row:
    case: dict
    share: float
    needs_person: bool
    has_cause: bool
    changed_lines: set[str]
    explanation: str
    own_share: float  # of its first item alone
    check_share: float = 0.0
    check_seconds: float = 0.0

    @property
    def is_far(self):
        return abs(self.share - self.case["fair_share"]) > 1 / 3 + 1e-3

    @property
    def is_function(self):
        return isinstance(HOMEWORK.items[self.case["items"][0]], FunctionSpec)

    @property
    def is_on_labelled_line(self):
        """A missing step is labelled on either side of the gap, so it counts on both."""
        lines = self.case["code"].get(self.case["items"][0], "").split("\n")
        labelled = {lines[number - 1].strip() for number in self.case.get("lines", [])}
        return bool(labelled & self.changed_lines)


def grade_case(case, notebook, template, sandbox):
    _, _, scorecard = grade_notebook(json.dumps(notebook).encode(), template, sandbox)
    max_points = get_max_points(template.assignment.source)
    points = {name: each for name, each in scorecard.points.items() if name != "Q4"}
    lost = sum(max_points[name] - each for name, each in points.items())
    feedback = [scorecard.items[name] for name in case["items"]]
    changed_lines = set()
    for edit in (Edit(each.code, each.fixed) for each in feedback if each.fixed):
        before, after = edit.before.split("\n"), edit.after.split("\n")
        for index in get_changed_lines(edit):
            first = index - (before[index] in after)  # the line above an insertion
            changed_lines.update(line.strip() for line in before[first : index + 1])
    return Row(
        case,
        share=1 - lost / sum(max_points[name] for name in case["items"]),
        own_share=points[case["items"][0]] / max_points[case["items"][0]],
        needs_person=any(scorecard.items[name].reason for name in points),
        has_cause=any(each.causes for each in feedback),
        changed_lines=changed_lines,
        explanation=" ".join(line for each in feedback for line in each.explanation),
    )


def check_function(name, cells):
    """Return the share that the student's own check gives the function, and its CPU seconds."""
    namespace = {"np": np, "hw3": hw3}
    for key, item in HOMEWORK.items.items():
        if isinstance(item, FunctionSpec):
            with contextlib.suppress(Exception), suppress_output():
                exec(compile_with_source(cells.get(key, "")), namespace)
    start, sheet, item = time.process_time(), MarkSheet({}, {name: 100}), HOMEWORK.items[name]
    answer = capture_and_search(Session(namespace, HOMEWORK), item)
    sheet.add_answer(item, answer)
    return sheet.points[name] / 100, 0 if answer.error else time.process_time() - start


def grade_cases(data, course):
    release_assignment(course, verify_solutions)
    factory, template = NotebookFactory(course), Template(load_assignment(course))
    check_function("pca_points", data["base"])  # imports the libraries
    with contextlib.closing(LandlockSandbox(Limits(seconds=3))) as sandbox:
        for case in data["cases"]:
            cells = data["base"] | case["code"]
            row = grade_case(case, factory.build_notebook(cells), template, sandbox)
            if row.is_function and len(case["items"]) == 1:
                row.check_share, row.check_seconds = check_function(case["items"][0], cells)
            yield row


def print_table(rows):
    right, wrong, low_effort = (
        [row for row in rows if row.case["kind"] == kind]
        for kind in ("correct", "wrong", "low-effort")
    )
    functions = [row for row in wrong if row.is_function]
    hard = [row for row in functions if row.case.get("hard")]
    non_work = [row for row in rows if not row.case["fair_share"]]

    def is_explained(row):
        return row.has_cause or row.is_on_labelled_line

    def is_below_check(row):
        return row.own_share < row.check_share - 0.01

    print("| Measure | Count | Share |\n|---|--:|--:|")
    for label, group, applies in [
        ("Right answers that lose marks", right, lambda row: row.share < 1),
        ("Wrong answers with full marks", wrong + low_effort, lambda row: row.share >= 1),
        ("Wrong answers over a third from the fair mark", wrong, lambda row: row.is_far),
        ("... and not sent to a person", wrong, lambda row: row.is_far and not row.needs_person),
        ("Wrong answers sent to a person", wrong, lambda row: row.needs_person),
        ("Wrong functions with a cause, or a labelled line", functions, is_explained),
        ("... among those with several bugs or another algorithm", hard, is_explained),
        (
            "Wrong functions with only lines that are not labelled",
            functions,
            lambda row: row.changed_lines and not is_explained(row),
        ),
        ("Wrong functions that the check explains", functions, lambda row: row.check_share > 0),
        ("Functions graded below the check", rows, is_below_check),
        ("Answers with a fair mark of 0 that earn marks", non_work, lambda row: row.share > 0),
    ]:
        count = sum(bool(applies(row)) for row in group)
        print(f"| {label} | {count} of {len(group)} | {count / max(len(group), 1):.0%} |")
    for label, group in (("right", right), ("wrong", wrong + low_effort)):
        seconds = max(row.check_seconds for row in group)
        print(f"Slowest check of a {label} function: {seconds:.3f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    default = Path(__file__).with_name("marking-cases.json")
    parser.add_argument("cases", type=Path, nargs="?", default=default)
    parser.add_argument("--list", action="store_true", help="print each explanation")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        rows = list(grade_cases(json.loads(options.cases.read_bytes()), Course(Path(directory))))
    for row in rows if options.list else ():
        if (case := row.case)["kind"] != "correct" or row.share < 1:
            flags = ["FAR"] if row.is_far else []
            flags += ["PERSON"] if row.needs_person else []
            print(case["id"], *flags, f"{row.share:.2f} for {case['fair_share']:.2f}", end=" ")
            print(f"{case['items'][0]}: {case['what']}\n    {row.explanation:.400}")
    print_table(rows)


if __name__ == "__main__":
    main()
