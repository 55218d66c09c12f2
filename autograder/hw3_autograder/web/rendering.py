"""HTML from the templates, which read the store directly. They escape all text."""

import difflib
import re
import statistics
import zoneinfo
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from hw3_autograder import similarity
from hw3_autograder.authoring.assignment import Assignment, get_nbgrader_metadata, strip_point_spans
from hw3_autograder.files import Json
from hw3_autograder.lms.late import LatePolicy
from hw3_autograder.reports import links, load_similar_pairs, pages
from hw3_autograder.store import GradeStatus, GradeStore
from hw3_autograder.store.editor import get_history
from hw3_autograder.store.manual_grades import split_guide
from hw3_autograder.web.state import Request, get_anonymous_id, get_guides

STATIC_DIRECTORY = Path(__file__).parent / "static"
PAGE_TEXTS = {"stale": "not graded yet", "time": "the late policy needs a submission time"}


def render_template(template: str, request: Request, /, **values: Any) -> str:
    state = request.state
    values |= {"request": request, "store": request.opened_store, "course": state.course}
    values |= {"statuses": state.snapshot.statuses, **request.context._asdict()}
    return _create_environment().get_template(f"{template}.html").render(values)


def render_index(config: Json) -> str:
    """Return the one HTML document. `config` is passed to its script."""
    template = _create_environment().get_template("index.html")
    return template.render(config=config, scripts=STATIC_DIRECTORY.glob("*.js"))


def list_tags(status: GradeStatus) -> list[str]:
    """Return what `is:TAG` matches in a search. "attention" is what no marking tab offers."""
    codes = {str(blocker.code) for blocker in status.blocking_reasons}
    tags = [*codes, "waiting" if codes else "final"]
    if codes - {"marking", "review", "stale"}:
        tags.append("attention")
    if status.lateness.text and not status.lateness.problem:
        tags.append("late")
    if status.total is not None:
        tags.append(f"decile-{min(9, int(10 * status.total / (status.max or 1)))}")
    return tags


def describe_status(status: GradeStatus) -> str:
    """Return the status of grades.csv, without the advice that is for the command line."""
    text = status.text
    for blocker in status.blocking_reasons:
        text = text.replace(blocker.text, PAGE_TEXTS.get(blocker.code, blocker.text))
    return text


def find_extensions(store: GradeStore, status: GradeStatus) -> Json:
    """Return the extensions that apply to `status`, whichever ID or name they are saved under."""
    table: Json = store.settings.late | {"times": ""}
    extensions = {}
    for name, extension in table.get("extensions", {}).items():
        policy = LatePolicy.from_settings(table | {"extensions": {name: 1}}, store.course.root)
        if policy.get_deadline(status.student, status.identity) != policy.deadline:
            extensions[name] = extension
    return extensions


def group_by_tag(statuses: dict[str, GradeStatus]) -> dict[str, list[GradeStatus]]:
    groups: dict[str, list[GradeStatus]] = {}
    for status in statuses.values():
        for tag in list_tags(status):
            groups.setdefault(tag, []).append(status)
    return groups


def get_question_text(assignment: Assignment, item: str, old_text: str = "") -> str:
    """Return the text above `item` today, or its test cell if `old_text` is a test cell."""
    text = ""
    for cell in assignment.released["cells"]:
        if get_nbgrader_metadata(cell).get("grade_id") == item:
            return cell["source"] if "hw3.check(" in old_text else text
        if cell["cell_type"] == "markdown" and not get_nbgrader_metadata(cell).get("solution"):
            text = strip_point_spans(cell["source"])
    return ""


def highlight_code(code: str) -> Markup:
    html = highlight(code, PythonLexer(), HtmlFormatter(nowrap=True))
    return Markup(f'<pre class="python wrap">{html}</pre>')


def iter_diff_lines(before: str, after: str) -> Iterator[tuple[str, Markup]]:
    """Yield each line of a diff with its sign, and with the words that differ marked."""
    old, new = before.splitlines(), after.splitlines()
    for tag, *bounds in difflib.SequenceMatcher(None, old, new).get_opcodes():
        removed, added = "\n".join(old[slice(*bounds[:2])]), "\n".join(new[slice(*bounds[2:])])
        changed = [("−", removed, added), ("+", added, removed)]
        for sign, text, other in [(" ", removed, "")] if tag == "equal" else changed:
            yield from ((sign, line) for line in pages.highlight_tokens(text, other).splitlines())


def mark_shared_passages(text: str, other: str) -> Markup:
    """Return `text` with the passages marked that `other` has too."""
    other_shingles = set(similarity.hash_shingles(other))
    shared = similarity.find_shared_positions(similarity.hash_shingles(text), other_shingles)
    text = re.sub(r"(?<!\n)\n(?=\w)", " ", text)  # as Markdown joins the lines of a paragraph
    parts, end = [], 0
    for index, word in enumerate(similarity.WORD.finditer(text)):
        opening = "<mark>" if index in shared and index - 1 not in shared else ""
        closing = "</mark>" if index in shared and index + 1 not in shared else ""
        parts += [escape(text[end : word.start()]), opening, escape(word[0]), closing]
        end = word.end()
    return Markup("".join([*parts, escape(text[end:])]))


@cache
def _create_environment() -> Environment:
    loader = FileSystemLoader([Path(__file__).parent / "templates", pages.TEMPLATES])
    environment = pages.create_environment().overlay(loader=loader)
    environment.filters = environment.filters | {
        "highlight": highlight_code,
        "diff_lines": iter_diff_lines,
        "shared_passages": mark_shared_passages,
        "anonymous_id": get_anonymous_id,
        "count": lambda count, noun: f"{count:,g} {noun}{'' if count == 1 else 's'}",
        "median": statistics.median,
    }
    functions: list[Any] = [get_guides, get_history, get_question_text, group_by_tag, split_guide]
    functions += [links.get_feedback_link, load_similar_pairs, HtmlFormatter, zip]
    functions += [describe_status, find_extensions]
    environment.globals = environment.globals | {each.__name__: each for each in functions}
    environment.globals |= {
        "list_time_zones": cache(zoneinfo.available_timezones),
        "Lines": list[str],
    }
    return environment
