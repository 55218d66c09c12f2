"""Display a check, a hint and the summary: as HTML in a notebook, and as text anywhere else."""

import html
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from hw3.homework.session import get_installed_versions, get_shell
from hw3.marking.engine import MarkSheet
from hw3.marking.spec import Mark, ValueSpec, Verdict

GREEN, AMBER, RED, GREY = "#009e73", "#e69f00", "#d55e00", "#999999"


def show_check(mark: Mark, points: float, max_points: float | None, notes: Sequence[str]) -> None:
    name, (symbol, colour) = mark.item.name, _get_style(mark)
    is_right = mark.verdict is Verdict.RIGHT
    title = f"{symbol} `{name}`{' is right' if is_right else ': not yet'}."
    lines = mark.explanation()
    if max_points:
        unit = "point" if max_points == 1 else "points"
        title += f" {points:g} of {max_points:g} {unit}{'' if is_right else ' as it stands'}."
        if mark.faults and points == max_points:
            lines.append(
                "This mistake has cost points in an earlier answer, so it costs none here."
            )
        if mark.needs_person:
            lines.append("If grading finds no part marks for it either, a person will look at it.")
    style = "margin:.5em 0 0;white-space:pre-wrap;word-break:normal"
    example = f'<pre style="{style}">{html.escape(mark.example)}</pre>' if mark.example else ""
    # Grading reads these attributes from a notebook's saved outputs.
    attributes = f'data-hw3-item="{html.escape(name)}" data-hw3-passed="{str(is_right).lower()}"'
    _show_box(title, [*lines, *notes], colour, mark.example, example, attributes)


def show_hints(name: str, hints: Sequence[str], count: int) -> None:
    parts = [
        f"**Hint {number} of {len(hints)}.** {text}" for number, text in enumerate(hints[:count], 1)
    ]
    if count < len(hints):
        parts.append(f'*Try again first. For the next hint, run `hw3.hint("{name}")` once more.*')
    _display_bundle({"text/plain": "\n\n".join(parts), "text/markdown": "\n\n".join(parts)})


def show_summary(
    sheet: MarkSheet,
    release: Mapping[str, Any],
    not_run: Sequence[str],
    reassigned: Sequence[str],
    blocked: Sequence[str],
    failed_cell: str,
) -> None:
    """`not_run` are the items whose cells have not run, and `failed_cell` says why, if known.

    `reassigned` have got a new value since their check, and `blocked` call a wrong function.
    """
    marks, max_points = sheet.marks, sheet.max_points
    counted = {name: mark for name, mark in marks.items() if max_points.get(name, 1)}
    not_run = [name for name in not_run if name in counted]
    reviewed = [name for name, mark in counted.items() if mark.needs_person and max_points]
    blank = [name for name, mark in counted.items() if mark.verdict is Verdict.BLANK]
    mistyped = [
        name for name, mark in marks.items() if mark.edit and isinstance(mark.item, ValueSpec)
    ]
    manual = [name for name, points in max_points.items() if points and name not in marks]
    manual_points = sum(max_points[name] for name in manual)
    messages = {
        "Not run yet: {}. Restart the kernel and run all cells.": not_run,
        "Not answered yet: {}.": [name for name in blank if name not in (*reviewed, *not_run)],
        "Grading, or else a person, may give more for {}.": [
            key for key in reviewed if key not in blocked
        ],
        "Waiting for a function that they call: {}. Grading may give more.": blocked,
        "First fix the typo in {}. It stops Run All, although grading reads past it.": mistyped,
        f"Not included: {manual_points:g} points for {{}}, which this summary cannot mark.": manual,
        "Given a new value after its check: {}. The value at the check counts. If the new one is a"
        " correction, move it into the answer's own cell.": reassigned,
    }
    lines = [failed_cell if not_run else ""]
    lines += [text.format(_format_names(names)) for text, names in messages.items() if names]
    total, maximum = (
        round(sum(sheet.points.values()), 2),
        sum(max_points.get(key, 0) for key in marks),
    )
    if not max_points:
        total, maximum = sum(mark.verdict is Verdict.RIGHT for mark in marks.values()), len(marks)
        title = f"{total} of the {maximum} answers that you checked are right."
    elif not_run:
        title = (
            f"No total yet: {len(not_run)} items have not run. The others earn {total:g} points."
        )
    else:
        title = f"Expect {total:g} of the {maximum:g} points that are marked automatically."
        lines.append("Grading runs the saved notebook from the top, so restart and run all cells.")
    lines.append(describe_version_mismatch(release))

    text_rows, html_rows = [], []
    for name, mark in marks.items():
        symbol, colour = _get_style(mark)
        score = f"{round(sheet.points[name], 2):g} / {max_points[name]:g}" if max_points else ""
        status = "not run" if name in not_run else str(mark.verdict)
        status = "optional" if name not in counted and mark.verdict is Verdict.BLANK else status
        text_rows.append(f"{symbol} {name:20} {score:10} {status}")
        html_rows.append(
            '<div style="display:flex;gap:.5em;break-inside:avoid">'
            f'<b style="color:{colour};width:1em">{symbol}</b><code>{html.escape(name)}</code>'
            f'<span style="opacity:.7">{"" if mark.verdict is Verdict.RIGHT else status}</span>'
            f'<span style="margin-left:auto;white-space:nowrap">{score}</span></div>'
        )
    table = f'<div style="columns:21em;column-gap:3em;margin-top:.6em">{"".join(html_rows)}</div>'
    colour = GREEN if total == maximum else AMBER
    _show_box(title, [*filter(None, lines)], colour, "\n".join(text_rows), table)


def describe_version_mismatch(release: Mapping[str, Any]) -> str:
    """Return a sentence on how this machine's versions differ from grading's, or ""."""
    expected = release.get("versions", {})
    installed = get_installed_versions([*expected])
    if not (names := [name for name in installed if installed[name] != expected[name]]):
        return ""
    here, there = (
        ", ".join(f"{key} {side[key]}" for key in names) for side in (installed, expected)
    )
    return (
        f"You have {here}, but grading uses {there}. The handout's README says how to get the same."
    )


def format_inline_html(text: str) -> str:
    """Escape `text`, and set what is in backticks as code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text))


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _get_style(mark: Mark) -> tuple[str, str]:
    if mark.verdict is Verdict.RIGHT:
        return "✓", GREEN
    if mark.verdict is Verdict.BLANK:
        return "○", GREY
    return ("◐", AMBER) if mark.earned else ("✗", RED)


def _show_box(
    title: str, lines: Sequence[str], colour: str, text: str, markup: str, attributes: str = ""
) -> None:
    """`text` and `markup` are the same further content, as plain text and as HTML."""
    style = (
        f"border-left:5px solid {colour};background:{colour}1f;padding:.5em .8em;line-height:1.6"
    )
    body = f"<b>{format_inline_html(title)}</b>"
    body += "".join(f"<div>{format_inline_html(line)}</div>" for line in lines) + markup
    box = f'<div class="hw3-check" {attributes} style="{style}">{body}</div>'
    _display_bundle({"text/plain": "\n".join([title, *lines, text]).strip(), "text/html": box})


def _display_bundle(bundle: Mapping[str, str]) -> None:
    if get_shell():
        from IPython.display import display  # not a dependency of the helper

        display(bundle, raw=True)
    else:
        encoding = sys.stdout.encoding or "utf-8"  # on Windows, a pipe's encoding has no tick
        print(bundle["text/plain"].encode(encoding, "replace").decode(encoding))
