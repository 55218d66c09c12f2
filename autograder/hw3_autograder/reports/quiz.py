"""Printable quiz sheets for the written questions, each with its own numbers, and their key."""

import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hw3 import practice
from hw3.files import check_overwrite
from hw3.homework.specs import load_default_homework
from hw3.marking.graph import evaluate_step
from hw3.marking.matrix_diff import EvaluationPath
from hw3.marking.spec import Givens, ShapeSpec, ValueSpec
from hw3.marking.tolerance import all_close
from hw3.typeset import format_bmatrix, format_symbol, format_values
from hw3_autograder.authoring.assignment import Assignment, ManualItem, get_nbgrader_metadata
from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.course import Course
from hw3_autograder.errors import KitError
from hw3_autograder.files import compute_sha256, write_file
from hw3_autograder.reports.markup import render_markdown

MAX_VARIANTS = 500
#: In a question's heading cell, this comment gives the wording to print.
QUIZ_WORDING = re.compile(r"(?s)<!--\s*quiz:(.*?)-->")
#: A sentence about the notebook, which does not apply on paper.
NOTEBOOK_SENTENCE = re.compile(
    r"(?:^|(?<=[.?] ))(?:(?![.?] ).)*\b(?:cell|check|person)s?\b.*?(?:\. |$)"
)


@dataclass
class Section:
    heading: str
    text: str  # Markdown
    items: list[Any] = field(default_factory=list)
    wordings: dict[str, str] = field(default_factory=dict)  # by item, from the cell above it
    givens: list[str] = field(default_factory=list)  # the names that no earlier section uses


def write_quiz(course: Course, variant_count: int) -> tuple[Path, Path]:
    """Write the sheets and the key, and return their paths. Variant N is the same in every run."""
    if not 1 <= variant_count <= MAX_VARIANTS:
        raise KitError(f"A quiz has from 1 to {MAX_VARIANTS} variants, not {variant_count}.")
    assignment = load_assignment(course)
    paths = course.root / "hw3-quiz.html", course.root / "hw3-quiz-key.html"
    for path in paths:
        check_overwrite(path, "an hw3 quiz", rb'name="generator" content="hw3-quiz"')
    if not (seed_file := course.state / "quiz-seed.txt").exists():
        write_file(seed_file, secrets.token_hex(16))
    variants = dict(islice(_iter_variants(seed_file.read_bytes(), assignment), variant_count))
    environment = Environment(
        loader=PackageLoader("hw3_autograder.reports"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(markdown=render_markdown, symbol=format_symbol)
    environment.tests.update(shape=lambda item: isinstance(item, ShapeSpec))
    template = environment.get_template("quiz.html")
    for path in paths:
        page = template.render(
            is_key=path is paths[1],
            assignment=assignment,
            sections=_list_sections(assignment),
            variants=variants,
            evaluate_step=evaluate_step,
            format_steps=practice.format_steps,
            format_values=format_values,
            list_wrong_results=_list_wrong_results,
        )
        write_file(path, page)
    return paths


def _iter_variants(seed: bytes, assignment: Assignment) -> Iterator[tuple[str, Givens]]:
    """Yield each variant's code and its values. The code changes if the numbers do."""
    seeds = (int(compute_sha256(b"%s %d" % (seed, index)), 16) for index in count())
    problems = map(practice.new_problem, seeds)
    unseen = (each for each in problems if not practice.shares_numbers(each, assignment.homework))
    for number, problem in enumerate(unseen, start=1):
        values = dict(vars(problem))
        for item in practice.list_problem_items(assignment.homework):
            values[item.name] = evaluate_step(item.name, item.steps, values)
        yield f"{number}-{compute_sha256(repr(problem.as_data()).encode())[:4].upper()}", values


def _list_sections(assignment: Assignment) -> list[Section]:
    """Return the headings that start with Q and a digit, with the items that can be printed."""
    value_items = {item.name: item for item in practice.list_problem_items(assignment.homework)}
    sections, is_question = [], False
    printed_givens: set[str] = set()
    built_in, previous_text = load_default_homework().items, ""
    for cell in assignment.released["cells"]:
        headings = list(re.finditer(r"(?m)^#+ (.*)\n*((?:.+\n?)*)", cell["source"]))
        if headings and cell["cell_type"] == "markdown":
            title, paragraph = (
                re.sub(r"</?span[^>]*>", "", part) for part in headings[-1].groups()
            )
            wording = QUIZ_WORDING.search(cell["source"])
            text = wording[1] if wording else NOTEBOOK_SENTENCE.sub("", " ".join(paragraph.split()))
            if is_question := bool(re.match(r"Q\d", title)):
                sections.append(Section(title, text.strip()))
        elif cell["cell_type"] == "markdown":
            previous_text = cell["source"]
        checked = re.findall(r"""(?m)^hw3\.check\(\s*["'](\w+)""", cell["source"])
        for name in dict.fromkeys([*checked, get_nbgrader_metadata(cell).get("grade_id", "")]):
            item = value_items.get(name) or assignment.items.get(name)
            if is_question and item and (name in value_items or not isinstance(item, ValueSpec)):
                sections[-1].items.append(item)
                if name not in built_in and not isinstance(item, ManualItem):
                    sections[-1].wordings[name] = previous_text
            previous_text = "" if item else previous_text
            if is_question and name in value_items:
                new = practice.find_givens(value_items[name]) - printed_givens
                sections[-1].givens += new
                printed_givens |= new
    return [
        section
        for index, section in enumerate(sections)  # Q3 has no items, but introduces Q3a
        if any(
            each.items and each.heading.startswith(section.heading.split(".")[0])
            for each in sections[index:]
        )
    ]


def _list_wrong_results(item: ValueSpec, givens: Givens) -> Sequence[tuple[str, str]]:
    """Return the cause, and the result as Markdown, of each known mistake that changes `item`."""
    path = EvaluationPath(item, givens)
    results: dict[str, str] = {}
    for mistake, changes in item.variants:
        if (result := path.evaluate(changes)).size and not all_close(result, path.result):
            is_shape = isinstance(item, ShapeSpec)
            results.setdefault(
                mistake.cause,
                str(tuple(map(int, result)))
                if is_shape
                else f"${format_bmatrix(result.round(2))}$",
            )
    return list(results.items())
