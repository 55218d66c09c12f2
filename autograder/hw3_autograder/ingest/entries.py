"""List the files of a directory or a zip in one way, and read them within the size limits."""

import os
import re
import shutil
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from hw3_autograder.errors import UnreadableSubmissionError

MB = 1_000_000
MAX_NOTEBOOK_BYTES = 200 * MB
MAX_INNER_ZIP_BYTES = 500 * MB
MAX_INNER_ZIP_ENTRIES = 100_000
MAX_DOWNLOAD_ENTRIES = 500_000
MAX_DIRECTORY_DEPTH = 30

#: Files and directories that editors, operating systems and installers create.
IGNORED_PATH = re.compile(
    r"(?:^|(?<=/))(?:\._[^/]*|__MACOSX|\.DS_Store|Thumbs\.db|desktop\.ini|\.ipynb_checkpoints"
    r"|\.virtual_documents|__pycache__|\.git|\.Trash[^/]*|\.?venv|site-packages|node_modules)"
    r"(?:/|$)"
)
PATH_TRAVERSAL = re.compile(r"^/|^[A-Za-z]:/|(?:^|/)\.\.(?:/|$)")
SYMLINK_ERROR = "is a symbolic link, and links are not followed"
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OSError)


class Entry(NamedTuple):
    """A file, or an empty directory, whose `path` ends in a slash."""

    path: str
    opener: Callable[[], IO[bytes]] = IO
    size: int = 0
    error: str = ""  # why the file cannot be read; it completes a sentence that starts with `path`
    modified_at: str = ""  # ISO 8601 to the minute, in local time

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        _, dot, suffix = self.name.rpartition(".")
        return (dot + suffix).lower().strip() if dot else ""

    def with_path(self, path: str) -> Entry:
        return self._replace(path=path)

    @contextmanager
    def open(self, max_bytes: float) -> Iterator[IO[bytes]]:
        if self.error or not self.name:
            raise UnreadableSubmissionError(f"{self.path} {self.error or 'is a directory'}")
        if self.size > max_bytes:
            raise UnreadableSubmissionError(
                f"{self.path} is too large: {self.size / MB:,.0f} MB, "
                f"and the limit is {max_bytes / MB:,.0f} MB"
            )
        try:
            with self.opener() as stream:
                yield stream
        except ZIP_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            raise UnreadableSubmissionError(f"{self.path} cannot be read ({cause})") from error

    def read(self) -> bytes:
        with self.open(MAX_NOTEBOOK_BYTES) as stream:
            return stream.read(self.size + 1)  # a zip may understate the uncompressed size

    def read_head(self, byte_count: int) -> bytes:
        """Return the first `byte_count` bytes, or b"" if the entry cannot be read."""
        with suppress(UnreadableSubmissionError), self.open(float("inf")) as stream:
            return stream.read(byte_count)
        return b""

    def read_lines(self) -> list[str]:
        """Return the lines of a small text file, without trailing whitespace."""
        text = self.read_head(100_000).decode("utf-8-sig", "replace")
        return [line.rstrip() for line in text.splitlines()]


def normalize_name(name: str) -> str:
    """Return `name` in Unicode form NFC, with undecodable bytes escaped."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def stat_file(path: str, disk_path: str | Path) -> Entry:
    """Return an entry named `path` for the file at `disk_path`."""
    status = os.lstat(disk_path)
    if not stat.S_ISREG(status.st_mode):
        is_link = stat.S_ISLNK(status.st_mode)
        return Entry(path, error=SYMLINK_ERROR if is_link else "is not a regular file")
    modified_at = datetime.fromtimestamp(status.st_mtime).isoformat(timespec="minutes")
    return Entry(path, partial(_open_file, disk_path), status.st_size, "", modified_at)


def _open_file(disk_path: str | Path) -> IO[bytes]:
    no_follow = getattr(os, "O_NOFOLLOW", 0)
    return open(disk_path, "rb", opener=lambda name, flags: os.open(name, flags | no_follow))


def list_directory(directory: str | Path, prefix: str = "") -> list[Entry]:
    entries = []
    for child in list(os.scandir(directory)):
        if IGNORED_PATH.match(child.name):
            continue
        path = prefix + normalize_name(child.name)
        try:
            if not child.is_dir(follow_symlinks=False):
                entries.append(stat_file(path, child.path))
            elif prefix.count("/") >= MAX_DIRECTORY_DEPTH:
                entries.append(Entry(path, error=f"is over {MAX_DIRECTORY_DEPTH} directories deep"))
            else:
                entries += list_directory(child.path, path + "/") or [Entry(path + "/")]
        except OSError as error:
            entries.append(Entry(path, error=f"cannot be read ({error.strerror})"))
    return sorted(entries, key=lambda entry: entry.path)


def list_inner_zip(entry: Entry, stack: ExitStack) -> list[Entry]:
    """Return the entries of the zip `entry`. They are readable until `stack` closes."""
    copy = stack.enter_context(SpooledTemporaryFile(8 * MB))  # noqa: SIM115
    with entry.open(MAX_INNER_ZIP_BYTES) as stream:
        shutil.copyfileobj(stream, copy)  # each seek in a compressed stream decompresses it again
    return list_zip(copy, entry.path, stack, MAX_INNER_ZIP_ENTRIES)


def list_zip(stream: IO[bytes], name: str, stack: ExitStack, max_entries: int) -> list[Entry]:
    try:
        archive = stack.enter_context(zipfile.ZipFile(stream))
    except ZIP_ERRORS as error:
        raise UnreadableSubmissionError(f"{name} is truncated, corrupt or not a zip") from error
    if len(archive.infolist()) > max_entries:
        raise UnreadableSubmissionError(f"{name} has too many files: the limit is {max_entries:,}")
    entries = [entry for info in archive.infolist() if (entry := _stat_member(archive, info)).path]
    entries.sort(key=lambda entry: entry.path)
    # A directory is kept only if it is empty, in which case the next path does not extend its own.
    return [
        entry
        for entry, next_entry in zip(entries, [*entries[1:], Entry("")], strict=False)
        if entry.name or not next_entry.path.startswith(entry.path)
    ]


def _stat_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Entry:
    path, error = info.filename, ""
    if not info.flag_bits & 0x800:
        with suppress(UnicodeError):  # macOS writes UTF-8 without setting the flag
            path = path.encode("cp437").decode()
    path = normalize_name(path).replace("\\", "/").removeprefix("./")
    if ignored := IGNORED_PATH.search(path):
        return Entry(path[: ignored.start()])
    if PATH_TRAVERSAL.search(path):
        error = "has a path that leads out of its zip"
    elif stat.S_ISLNK(info.external_attr >> 16):
        error = SYMLINK_ERROR
    elif info.flag_bits & 1:
        error = "is in a zip that needs a password"
    elif info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        error = "uses an unsupported compression method; extract it and zip it again"
    modified_at = "{}-{:02}-{:02}T{:02}:{:02}".format(*info.date_time)
    return Entry(path, partial(archive.open, info), info.file_size, error, modified_at)


def group_by_top_name(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Return the entries, with their paths unchanged, by the first component of the path."""
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.path.partition("/")[0], []).append(entry)
    return groups


def strip_top_name(entries: Iterable[Entry]) -> list[Entry]:
    """Return the entries of one directory, with paths relative to that directory."""
    return [entry.with_path(path) for entry in entries if (path := entry.path.partition("/")[2])]


def prefix_paths(directory: str, entries: Iterable[Entry]) -> list[Entry]:
    return [entry.with_path(f"{directory}/{entry.path}") for entry in entries]
