"""Snapshots of the course files that marks depend on, from which a lost file is restored."""

import re
import tomllib
import zlib
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa
from filelock import Timeout

from hw3_autograder.course import Course
from hw3_autograder.database import EVENTS, create_backup
from hw3_autograder.database.events import CLASS_WIDE, EventKind, EventLog, open_event_log
from hw3_autograder.files import compute_sha256, write_file
from hw3_autograder.lms.questions import Choice, InputRequiredError
from hw3_autograder.settings import load_settings

#: The last line of hw3.toml. It makes each version unique, so that undoing an edit by hand does
#: not give the bytes of an older copy, and deleting the last section does not give a prefix.
REVISION_LINE = b"# hw3 revision %d. This line shows that the file is complete and current.\n"
REVISION_PATTERN = re.compile(rb"(?m)^# hw3 revision \d+\..*\n?")
CHOICES = {"restore": "The version that hw3 last used", "keep": "The file as it is now"}


class Snapshots:
    def __init__(self, log: EventLog) -> None:
        self.log, self.course = log, log.course
        query = sa.select(EVENTS.c.id, EVENTS.c.key).where(EVENTS.c.kind == EventKind.FILE)
        #: For each file's relative path, the SHA-256 of each version, oldest first.
        self._hashes: dict[str, list[str]] = {}
        for _, key in sorted(log.connection.execute(query)):
            sha256, name = key.split(" ", 1)
            self._hashes.setdefault(name, []).append(sha256)

    def restore_all(self) -> None:
        """Restore lost files. Raise InputRequiredError if an input file may be damaged."""
        self._verify(self.course.settings_file)
        for path in [*self._list_time_sheets(), self.course.source]:
            self._verify(path)
        if any(map(self._is_changed, self.list_generated())):
            # While the course is locked, a release may be replacing these files.
            with suppress(Timeout), self.course.locked(blocking=False):
                current = Snapshots(self.log)
                for path in filter(current._is_changed, self.list_generated()):
                    current.restore(path)

    def save_all(self, is_release: bool = False) -> bool:
        """Save the settings, and the last release's files. Return whether a file had changed."""
        release_files = [self.course.source, *self.list_generated()]
        paths = [self.course.settings_file, *self._list_time_sheets()]
        paths += [path for path in release_files if is_release or not self.get_hashes(path)]
        paths = [path for path in paths if self._is_changed(path) or not self.get_hashes(path)]
        for path in paths:
            self.save(path)
        return bool(paths)

    def save(self, path: Path) -> None:
        with self.log.transaction():
            self._append(path, content := path.read_bytes())
            if path == self.course.settings_file:
                text = REVISION_PATTERN.sub(b"", content).rstrip(b"\r\n")
                newline = b"\r\n" if b"\r\n" in content else b"\n"
                line = REVISION_LINE % (len(self.get_hashes(path)) // 2 + 1)
                write_file(path, content := text + (b"\n\n" + line).replace(b"\n", newline))
                self._append(path, content)

    def restore(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            self.course.set_aside(path)
        write_file(path, self._read(path))
        name = self.course.get_relative_path(path)
        self.log.warnings.append(f"{name} was lost, damaged or out of date, and is restored")

    def get_hashes(self, path: Path) -> list[str]:
        return self._hashes.setdefault(self.course.get_relative_path(path), [])

    def _verify(self, path: Path) -> None:
        if not self._is_changed(path):
            return
        if not (content := path.read_bytes() if path.exists() else b"").strip():
            self.restore(path)
        elif problem := self._find_damage(path, content):
            name = self.course.get_relative_path(path)
            question = f"{name} {problem}, so it may give wrong totals. Which version is right?"
            choices = [Choice(label, {option: name}) for option, label in CHOICES.items()]
            hints = [
                f"\n  {label}: hw3 grade --{option} {name}" for option, label in CHOICES.items()
            ]
            raise InputRequiredError(question, choices, hint="".join(hints))

    def _find_damage(self, path: Path, content: bytes) -> str:
        """Describe how `content` differs from an edit by hand, or return an empty string."""
        saved = self._read(path)
        if path == self.course.settings_file:
            with suppress(ValueError):  # an invalid file may still be a truncated one
                old, new = (tomllib.loads(data.decode("utf-8-sig")) for data in (saved, content))
                lost = [key for key in ("late", "leave_out") if key in old and key not in new]
                if old == new:
                    return ""
                if lost and not REVISION_PATTERN.search(content):
                    return f"was cut or replaced, and no longer sets {' or '.join(lost)}"
        if saved.startswith(content) and saved.strip() != content.strip():
            return "ends early"
        is_older = compute_sha256(content) in self.get_hashes(path) and self._has_attempts()
        return "is the same as an older version" if is_older else ""

    def _is_changed(self, path: Path) -> bool:
        """Return whether `path` has a snapshot, and is missing or differs from it."""
        current = compute_sha256(path.read_bytes()) if path.exists() else ""
        return self.get_hashes(path)[-1:] not in ([], [current])

    def _has_attempts(self) -> bool:
        query = sa.select(EVENTS.c.id).where(EVENTS.c.kind == EventKind.ATTEMPT).limit(1)
        return bool(self.log.connection.scalar(query))

    def _append(self, path: Path, content: bytes) -> None:
        self.get_hashes(path).append(compute_sha256(content))
        self.log.append(EventKind.FILE, CLASS_WIDE, self._get_key(path), zlib.compress(content))

    def _read(self, path: Path) -> bytes:
        event = self.log.find_events([EventKind.FILE], key=self._get_key(path))[-1]
        return zlib.decompress(event.decode(bytes))

    def _get_key(self, path: Path) -> str:
        return f"{self.get_hashes(path)[-1]} {self.course.get_relative_path(path)}"

    def _list_time_sheets(self) -> list[Path]:
        name = load_settings(self.course.settings_file).late.get("times")
        path = self.course.root / str(name)
        return [path] if name and (path.is_file() or self.get_hashes(path)) else []

    def list_generated(self) -> list[Path]:
        """Return the files that grading reads and only `hw3 release` writes."""
        return [self.course.released, self.course.state / "release.json"]


def restore_files(course: Course) -> list[str]:
    """Restore the gradebook and the files that a release reads. Return a message for each."""
    with open_event_log(course) as log:
        Snapshots(log).restore_all()
        return [f"{warning}." for warning in log.warnings]


def save_release(course: Course) -> None:
    """Snapshot the files of a finished release, and back up the gradebook that has its items."""
    with open_event_log(course) as log:
        create_backup(course, force=Snapshots(log).save_all(is_release=True))


def resolve_reverted_file(course: Course, keep: str = "", restore: str = "") -> None:
    """Apply the answer to `restore_all`'s question. Each argument is relative to the course."""
    with course.locked(), open_event_log(course) as log:
        snapshots, path = Snapshots(log), course.root / (keep or restore)
        if snapshots.get_hashes(path):
            (snapshots.save if keep else snapshots.restore)(path)
