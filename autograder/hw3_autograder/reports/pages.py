"""The HTML pages. They escape all text, load nothing, and forbid every script."""

import os
import re
import shlex
from collections.abc import Iterable
from datetime import UTC, datetime
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from hw3.homework.rendering import format_inline_html
from hw3.marking.display import get_changed_lines
from hw3.marking.spec import Edit, Verdict
from hw3_autograder.course import Course
from hw3_autograder.files import compute_sha256, write_file
from hw3_autograder.reports import markup
from hw3_autograder.reports.links import get_anonymous_id, get_desk_url, get_feedback_link
from hw3_autograder.reports.summary import Summary
from hw3_autograder.store import GradeStatus, GradeStore

TEMPLATES = Path(__file__).parent / "templates"
#: Above this many tokens, difflib's heuristic bounds the time of a comparison.
MAX_EXACT_DIFF_TOKENS = 500
_TOKEN = re.compile(r"\['[^][]*\]|'\w*'|[\w.]+(?<!\.)|\s+|.")


def write_feedback_pages(store: GradeStore, statuses: Iterable[GradeStatus]) -> None:
    """Write each page that has changed. A student who awaits regrading keeps the old page.

    A page ends with a hash of its inputs. It omits the right answers until the last deadline.
    """
    deadline = store.late_policy.get_last_deadline()
    hides_answers = deadline is not None and datetime.now(UTC) < deadline
    shared = _hash_templates(), store.rubric_hash, hides_answers
    for status in (each for each in statuses if not each.stale):
        marks = status.results_version, status.manual, status.comments, status.override
        inputs = marks, status.name, status.text, status.total, status.lateness.text, shared
        stamp = f"<!-- {compute_sha256(repr(inputs).encode(errors='replace'))} -->\n".encode()
        if not _has_suffix(path := store.course.get_feedback_path(status.student), stamp):
            page = _render_feedback(store, status, hides_answers)
            write_file(path, page.encode(errors="replace") + stamp)


def render_report(summary: Summary, course: Course) -> str:
    template = create_environment().get_template("report.html")
    pattern = get_feedback_link(course, "\0")  # resolving a path for each student is slow
    links = {"link": lambda name: pattern.replace("%00", quote(name)), "desk": get_desk_url(course)}
    return template.render(links, summary=summary, root=shlex.quote(str(course.root)))


def format_number(value: float | None) -> str:
    return "–" if value is None else f"{round(value, 2):g}"


@cache
def format_symbol(name: str) -> Markup:
    """Format an item's name as mathematics if it is a matrix's, and otherwise as code."""
    if not (match := re.fullmatch(r"(d?[AWZb])_(1|in|out)(_new|_shape)?", name)):
        return Markup("<code>{}</code>").format(name)
    prefix = "shape of " if match[3] == "_shape" else ""
    suffix = "<sup>new</sup>" if match[3] == "_new" else ""
    return Markup(
        f'{prefix}<span class="math"><i>{match[1]}</i><sub>{match[2]}</sub>{suffix}</span>'
    )


def highlight_tokens(text: str, other: str) -> Markup:
    """Return `text` with the tokens marked in which it differs from `other`."""
    tokens = _TOKEN.findall(text)
    is_long = len(tokens) > MAX_EXACT_DIFF_TOKENS
    matcher = SequenceMatcher(None, tokens, _TOKEN.findall(other), autojunk=is_long)
    equal = {
        start + offset for start, _, size in matcher.get_matching_blocks() for offset in range(size)
    }
    return Markup().join(
        token
        if index in equal or not other or token.isspace()
        else Markup("<mark>{}</mark>").format(token)
        for index, token in enumerate(tokens)
    )


def highlight_lines(code: str, other: str) -> Markup:
    """Return `code` with the lines marked that differ from `other`, and their changed tokens."""
    changed = get_changed_lines(Edit(code, other)) if other else []
    return Markup().join(
        Markup('<span class="line">{}</span>' if index in changed else "{}\n").format(line)
        for index, line in enumerate(highlight_tokens(code, other).split("\n"))
    )


@cache
def create_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        symbol=format_symbol,
        markdown=markup.render_markdown,
        against=highlight_tokens,
        lines_against=highlight_lines,
        code=lambda text: Markup(format_inline_html(text)),
        number=format_number,
        handle=get_anonymous_id,
    )
    return environment


def _render_feedback(store: GradeStore, status: GradeStatus, hides_answers: bool) -> str:
    feedback, assignment = store.load_feedback(status.student, status.attempt), store.assignment
    worth, sections = assignment.worth, []
    for title, names in assignment.sections:
        shown = [name for name in names if worth[name] or feedback[name].verdict != Verdict.BLANK]
        marks = [points for name in names if (points := status.points[name]) is not None]
        maximum = sum(worth[name] for name in names)
        sections += [(title, shown, sum(marks) if marks else None, maximum)] if shown else []
    context = {"assignment": assignment, "title": assignment.title, "worth": worth}
    context |= {"status": status, "feedback": feedback, "sections": sections}
    template = create_environment().get_template("feedback.html")
    return template.render(context, hides_answers=hides_answers)


def _has_suffix(path: Path, suffix: bytes) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(-len(suffix), os.SEEK_END)
            return file.read() == suffix
    except OSError:
        return False


@cache
def _hash_templates() -> str:
    return compute_sha256(b"".join(path.read_bytes() for path in sorted(TEMPLATES.iterdir())))
