"""The directory through which the grader and one sandbox exchange jobs and answers."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Self

from hw3_autograder.sandbox.limits import MB, SCRATCH_FILES, SCRATCH_MB


class ExitCode(IntEnum):
    """How a job ended. Any other code is a crash."""

    SUCCESS = 0
    KILLED = -9
    MEMORY = 77
    DISK = 78
    STEP_TIMEOUT = 79
    JOB_TIMEOUT = 80
    PROCESSES = 81


@dataclass(frozen=True)
class Restrictions:
    """What each job's process applies to itself before it runs any student code."""

    landlock_paths: Sequence[Path] = ()  # readable; if empty, Landlock is not used
    seccomp_filter: bytes = b""
    user: str = ""
    fork: bool = True


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.restrictions = root / "restrictions.pickle"
        self.job = root / "job.pickle"
        self.answers = root / "answers.jsonl"
        self.log = root / "log.txt"
        #: The job's working directory, and the only one that it may write to.
        self.scratch = root / "scratch"

    @classmethod
    def create(cls, root: Path) -> Self:
        workspace = cls(root)
        workspace.scratch.mkdir()
        for path in (workspace.job, workspace.answers, workspace.log):
            path.touch()
        return workspace

    def read_log(self) -> str:
        return self.log.read_text(errors="replace")[-1000:].strip()

    def exceeds_quota(self) -> bool:
        """Return whether `scratch` holds over SCRATCH_FILES entries or SCRATCH_MB megabytes."""
        total_size, entry_count, directories = 0, 0, [str(self.scratch)]
        while directories:
            try:
                for entry in os.scandir(directories.pop()):
                    entry_count += 1
                    total_size += entry.stat(follow_symlinks=False).st_size
                    if entry_count > SCRATCH_FILES or total_size > SCRATCH_MB * MB:
                        return True
                    if entry.is_dir(follow_symlinks=False):
                        directories.append(entry.path)
            except FileNotFoundError, NotADirectoryError:  # the job has just removed it
                continue
            except OSError:  # too deep or unreadable, so its size is unknown
                return True
        return False

    def clear(self) -> None:
        """Empty `scratch`. Subdirectories are moved up first, as they may nest beyond PATH_MAX."""
        while entries := list(os.scandir(self.scratch)):
            for entry in entries:
                path = Path(entry.path)
                if not entry.is_dir(follow_symlinks=False):
                    path.unlink()
                    continue
                path.chmod(0o700)
                for child in list(os.scandir(path)):
                    if child.is_dir(follow_symlinks=False):
                        Path(child.path).chmod(0o700)
                    Path(child.path).rename(self.scratch / uuid.uuid4().hex)
                path.rmdir()

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.clear()
        shutil.rmtree(self.root, ignore_errors=True)
