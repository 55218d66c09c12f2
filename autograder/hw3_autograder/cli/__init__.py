"""The `hw3` command. Each subcommand is a module of this package, imported when it is called."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from hw3_autograder.errors import KitError

COMMANDS = [
    "demo",
    "release",
    "quiz",
    "grade",
    "mark",
    "export",
    "erase",
    "gradescope",
    "train",
    "plot",
]


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"hw3_autograder.cli.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click ends quietly
            raise
        except (KitError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hw3")
def main() -> None:
    """Release, grade and teach the word2vec homework."""
    # jsonschema needs this optional module only to check IRIs, and importing it takes over 1 s.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    # On Windows, output to a pipe or a file would be in a code page that lacks most names' letters.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
