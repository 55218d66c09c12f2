"""The paths of the kit's own files, and reading, writing and hashing of a course's files."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from hw3.files import replace_atomically
from hw3_autograder.errors import KitError

ASSIGNMENT = "hw3"
NOTEBOOK = "hw3.ipynb"

PACKAGE = Path(__file__).resolve().parent
MASTER = PACKAGE / "master" / NOTEBOOK
#: Inside the package when installed; at the top of the repository in a checkout.
NOTEBOOKS = (PACKAGE if (PACKAGE / "notebooks").is_dir() else PACKAGE.parents[1]) / "notebooks"

Json = dict[str, Any]


def write_file(path: Path, content: str | bytes) -> None:
    """Write a file atomically: if this is interrupted, the old file is unchanged."""
    with replace_atomically(path) as temporary:
        temporary.write_bytes(
            content.encode(errors="replace") if isinstance(content, str) else content
        )


def read_versioned_json[T](
    path: Path, convert: Callable[[Any], T], advice: str, latest_format: int
) -> T | None:
    """Read one of the kit's JSON files, or return None if it is missing.

    If it is damaged, raise a KitError that ends in `advice`.
    """
    try:
        if (data := json.loads(path.read_bytes()))["format"] > latest_format:
            raise KitError(f"{path} was written by a later version of hw3. Upgrade hw3.")
        return convert(data)
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError) as error:
        raise KitError(f"{path} is damaged. {advice}") from error


def validate_data[T](data: Any, kind: type[T], where: str, strict: bool = True) -> T:
    """Convert `data` to `kind`, or raise a KitError that names `where` and the field.

    Unless `strict`, a number or a truth value may stand in quotes, as people often type it.
    """
    try:
        return msgspec.convert(data, kind, strict=strict)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$.")
        raise KitError(f"{where}: {field[:-1]}{field and ': '}{problem}.") from error


def encode_json(value: Any) -> bytes:
    """Encode `value` as JSON. Unlike msgspec, this replaces lone surrogates."""
    return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def decode_json[T](data: str | bytes, value_type: type[T]) -> T:
    return _get_decoder(value_type).decode(data)  # type: ignore[arg-type]


_get_decoder = cache(msgspec.json.Decoder)


def compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def compute_short_hash(*values: Any) -> str:
    return compute_sha256(encode_json(values))[:20]


def read_notebook(path: Path) -> Json:
    """Read one of the course's own notebooks, with each cell's source as one string.

    Plain JSON, because importing nbformat takes longer than regrading a class.
    """
    notebook = json.loads(path.read_bytes())
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
    return notebook


def serialize_notebook(notebook: Json) -> str:
    """Return `notebook` in the layout in which Jupyter saves it."""
    cells = [cell | {"source": cell["source"].splitlines(True)} for cell in notebook["cells"]]
    return (
        json.dumps(notebook | {"cells": cells}, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
    )
