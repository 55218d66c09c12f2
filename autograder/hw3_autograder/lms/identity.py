"""A student's identity in an LMS, and the result that is exported to that LMS."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

WINDOWS_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)", re.I)


@dataclass(frozen=True)
class Identity:
    """The name and IDs that a download gives a student. Courses store these fields."""

    lms: str = ""  # "" for a plain directory
    name: str = ""
    ids: dict[str, str] = field(default_factory=dict)  # by kind, such as {"canvas": "4021"}
    entry: str = ""  # the submission's path in the download, which feedback may have to repeat


@dataclass(frozen=True)
class Result:
    """One student's current total and status."""

    student: str
    identity: Identity
    status: str
    total: float | None  # after any late penalty; None if the submission could not be read
    max: float
    final: bool  # nothing is left for a person to mark or decide
    feedback: Path | None


def sanitize_name(name: str) -> str:
    """Return `name` if it is safe in a path, HTML and a sheet, or else its safe part and a hash."""
    safe_name = "".join(
        char if char in " .,@()+-_" or unicodedata.category(char)[0] in "LMN" else "_"
        for char in name
    )
    safe_name = safe_name.lstrip(" .,@()+-").encode()[:120].decode(errors="ignore").rstrip(" .")
    if WINDOWS_DEVICE.match(safe_name):
        safe_name = "_" + safe_name
    if name and safe_name == name:
        return name
    return f"{safe_name or 'student'}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
