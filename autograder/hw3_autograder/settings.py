"""hw3.toml: the cost of a known mistake, the limits on students' code, and the late policy."""

import json
import tomllib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field
lazy import tomlkit

from hw3.homework.session import TIMEOUT_SECONDS
from hw3.marking.scoring import MISTAKE_COST
from hw3_autograder.errors import KitError
from hw3_autograder.files import validate_data, write_file
from hw3_autograder.lms.late import SETTINGS_TEMPLATE, LatePolicy

Amount = Annotated[float, Meta(ge=0.1, le=1e6)]


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """What one notebook may use."""

    #: For one statement or graded function. Time spent waiting for a busy CPU does not count.
    seconds: Amount = TIMEOUT_SECONDS
    #: On top of what Python and the libraries take.
    memory_mb: Amount = 1000


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    mistake_cost: Annotated[float, Meta(ge=0, le=1)] = MISTAKE_COST
    unconfined: bool = False
    leave_out: frozenset[str] = frozenset()  # students, as in grades.csv
    limits: Limits = Limits()
    late: dict[str, Any] = field(default_factory=dict)  # `load_late_policy` reads it
    #: Points belong in the source notebook. `hw3 release` moves any that stand here.
    points: dict[str, Annotated[float, Meta(ge=0, le=1e6)]] = field(default_factory=dict)


TEMPLATE = f"""\
# After a change here, run `hw3 grade` again. It regrades what the change affects.
# Points and given numbers are in the source notebook.

# The share of an item's points that a known mistake costs, from 0 to 1.
mistake_cost = {MISTAKE_COST}

# On a system that cannot confine code, this runs students' code with your own rights and files.
# unconfined = true

# Students who have dropped the course, as grades.csv names them. Their files and marks are kept.
# leave_out = ["canvas-311"]

[limits]
# For each statement of a student's notebook, and for each graded function.
seconds = {Limits().seconds}
memory_mb = {Limits().memory_mb}

{SETTINGS_TEMPLATE}"""


def load_settings(path: Path, required: bool = False) -> Settings:
    """Unless `required`, a missing file gives the defaults."""
    if required and not path.exists():
        raise KitError(
            f"{path} is missing, and with it any late policy. Restore it from a backup. If you have"
            " none, run `hw3 release`, and write your settings into the new file."
        )
    return _parse_settings(path.read_bytes() if path.is_file() else b"", path)


def edit_settings(path: Path, changes: Mapping[tuple[str, ...], Any]) -> Settings:
    """Set each path of keys in `changes`, or delete it if its value is None. Comments are kept.

    Raise KitError, and leave the file unchanged, if the result is invalid.
    """
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    for (*parents, key), value in changes.items():
        table: Any = document
        for name in parents:
            table = table.get(name, {}) if value is None else table.setdefault(name, {})
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
    settings = _parse_settings(content := tomlkit.dumps(document).encode(), path)
    load_late_policy(settings.late, path.parent)
    write_file(path, content)
    return settings


def load_late_policy(table: Mapping[str, Any], course_directory: Path) -> LatePolicy:
    """Return the policy for `table`. Its sheet of times is parsed only when it has changed."""
    sheet = course_directory / str(table.get("times"))
    content = sheet.read_bytes() if sheet.is_file() else None
    return _parse_late_policy(json.dumps(table, default=str), course_directory, content)


def _parse_settings(content: bytes, path: Path) -> Settings:
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise KitError(
            f"{path} is not valid TOML in UTF-8: {error}.\nWrite dates, names and zones in"
            ' straight quotes, as in "2032-10-15 23:59", and numbers without a unit, as in 7.5.'
        ) from error
    return validate_data(table, Settings, str(path), strict=False)


@lru_cache(maxsize=2)
def _parse_late_policy(table: str, course_directory: Path, sheet: bytes | None) -> LatePolicy:
    return LatePolicy.from_settings(json.loads(table), course_directory)
