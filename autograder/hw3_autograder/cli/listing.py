"""Lists that several commands print."""

from collections.abc import Sequence

import click

lazy from hw3_autograder.reports.summary import TotalChange

MAX_REOPENED = 5


def echo_list(lines: Sequence[str], max_lines: int | None = None) -> None:
    """Print `lines` without control characters, since they hold names that students chose."""
    for line in lines[:max_lines]:
        click.echo("  " + "".join(char if char.isprintable() else "?" for char in line))
    if max_lines and len(lines) > max_lines:
        click.echo(f"  and {len(lines) - max_lines} more, in the report")


def echo_changes(changes: Sequence[TotalChange]) -> None:
    if changed := [str(change) for change in changes if change.after != change.before]:
        click.echo(f"Totals that were final and have changed: {len(changed)}")
        echo_list(changed)
    if reopened := [str(change) for change in changes if change.after == change.before]:
        click.echo(f"Totals that are the same, but no longer final: {len(reopened)}")
        echo_list(reopened, MAX_REOPENED)
