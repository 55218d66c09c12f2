"""The paths of a course: a plain nbgrader course, plus the kit's settings and records."""

import glob
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout
from jupyter_core.paths import jupyter_config_path
from traitlets.config import Application, Config

from hw3_autograder.errors import KitError
from hw3_autograder.files import ASSIGNMENT, NOTEBOOK, write_file

DEFAULT_STRUCTURE = "{nbgrader_step}/{student_id}/{assignment_id}"
RECEIPTS = ("timestamp.txt", "submission_secret.txt")


class Course:
    """Resolves each path according to nbgrader's configuration."""

    def __init__(self, root: Path, overrides: Config | None = None) -> None:
        """`overrides` is the configuration of a running nbgrader command, if there is one."""
        self._overrides = deepcopy(overrides or Config())
        self.root = root = root.resolve()
        self.config_file = root / "nbgrader_config.py"
        self.settings_file = root / "hw3.toml"
        self.numbers_file = root / "hw3-numbers.json"
        self.key = root / "hw3-key.ipynb"
        self.handout = root / "hw3-handout.zip"
        self.grades = root / "grades.csv"
        self.report = root / "report.html"
        self.similar = root / "similar.csv"
        self.state = root / "hw3-records"
        self._lock = FileLock(self.state / "lock")

    @classmethod
    def open(cls, root: Path, overrides: Config | None = None) -> Course:
        """Return the course at `root`. Raise KitError if hw3 was never released there."""
        course = cls(root, overrides)
        if not course.source.is_file() and not course.state.is_dir():
            raise KitError(f"{course.source} is missing. Run: hw3 release --course {root}")
        return course

    @cached_property
    def config(self) -> Config:
        """The course's own nbgrader_config.py, over those in Jupyter's configuration path."""
        shared = _load_config(jupyter_config_path())
        is_other = Path(shared["CourseDirectory"].get("root", self.root)).resolve() != self.root
        if is_other or (self.state / "demo").exists():  # the shared paths are another course's
            del shared["CourseDirectory"]
        for config in (_load_config([str(self.root)]), self._overrides):
            shared.merge(config)
        return shared

    def get_directory(self, step: str, student: str = ".") -> Path:
        """Return the homework's directory at an nbgrader step, such as "source"."""
        layout = self._get_option("directory_structure", DEFAULT_STRUCTURE)
        step = self._get_option(f"{step}_directory", step)
        return self.root / layout.format(
            nbgrader_step=step, student_id=student, assignment_id=ASSIGNMENT
        )

    @property
    def source(self) -> Path:
        return self.get_directory("source") / NOTEBOOK

    @property
    def released(self) -> Path:
        return self.get_directory("release") / NOTEBOOK

    @property
    def submitted(self) -> Path:
        return self.root / self._get_option("submitted_directory", "submitted")

    def find_submitted_directories(self) -> dict[str, Path] | None:
        """Return each student's directory, or None if `directory_structure` is the default."""
        if self.get_directory("submitted", "\0") == self.submitted / "\0" / ASSIGNMENT:
            return None
        prefix, _, suffix = str(self.get_directory("submitted", "\0")).partition("\0")
        paths = glob.glob(f"{glob.escape(prefix)}*{glob.escape(suffix)}")  # noqa: PTH207
        by_student = {path.removeprefix(prefix).removesuffix(suffix): Path(path) for path in paths}
        return {student: path for student, path in by_student.items() if path.is_dir()}

    def pass_on_receipts(self, student: str) -> bool:
        """Copy the files by which the exchange knows a submission. False if there are none."""
        receipts = [self.get_directory("submitted", student) / name for name in RECEIPTS]
        receipts = [path for path in receipts if path.is_file() and not path.is_symlink()]
        for path in receipts:
            with path.open("rb") as file:
                content = file.read(200)
            for step in ("autograded", "feedback"):
                write_file(self.get_directory(step, student) / path.name, content)
        return len(receipts) == len(RECEIPTS)

    def get_autograded_path(self, student: str) -> Path:
        return self.get_directory("autograded", student) / NOTEBOOK

    def get_feedback_path(self, student: str) -> Path:
        return self.get_directory("feedback", student) / "hw3.html"

    def is_generated(self, path: Path) -> bool:
        """Return whether `path` is in a directory of the course that holds no submissions."""
        steps = ("source", "release", "autograded", "feedback")
        directories = [self.root / self._get_option(f"{step}_directory", step) for step in steps]
        return any(path.is_relative_to(directory) for directory in [*directories, self.state])

    @property
    def db_url(self) -> str:
        file = self.gradebook_file
        return build_sqlite_url(file.parent, file.name) if file else self._get_option("db_url", "")

    @property
    def gradebook_file(self) -> Path | None:
        """The gradebook's path, or None if it is on a database server."""
        url = self._get_option("db_url", "sqlite:///gradebook.db")
        file = url.removeprefix("sqlite:///")
        return None if file == url else self.root / file

    def get_relative_path(self, path: Path) -> str:
        """Return `path` as it is stored: relative to the course, so that the course can move."""
        if path.anchor != self.root.anchor:  # another drive, on Windows
            return path.as_posix()
        return path.relative_to(self.root, walk_up=True).as_posix()

    def set_aside(self, path: Path) -> None:
        """Move a file that is about to be replaced into hw3-records/replaced/."""
        (directory := self.state / "replaced").mkdir(parents=True, exist_ok=True)
        shutil.move(path, directory / f"{datetime.now():%Y%m%dT%H%M%S.%f}-{path.name}")

    @contextmanager
    def locked(self, blocking: bool = True) -> Iterator[None]:
        """Wait for any other run in this course or, unless `blocking`, raise filelock.Timeout.

        The lock is released even if its process dies.
        """
        self.state.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            if not blocking:
                raise
            print(f"Waiting for another run in {self.root} to finish.", file=sys.stderr)
            self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    def _get_option(self, name: str, default: str) -> Any:
        return self.config["CourseDirectory"].get(name, default)


def get_default_root() -> Path:
    """Return the course that nbgrader would use in the current directory."""
    current = Path.cwd()
    if (current / "hw3-records").exists():
        return current
    config = _load_config([str(current), *jupyter_config_path()])
    return Path(config["CourseDirectory"].get("root", current))


def _load_config(directories: list[str]) -> Config:
    """Load the nbgrader_config files in `directories`. The first has priority."""
    loader = Application(raise_config_file_errors=True)
    try:
        loader.load_config_file("nbgrader_config", directories)
    except Exception as error:
        where = ", ".join(name for name in directories if any(Path(name).glob("nbgrader_config.*")))
        raise KitError(f"The nbgrader_config.py in {where} does not run: {error!r}") from error
    return loader.config


def build_sqlite_url(directory: Path, file: str) -> str:
    """Return the URL of a database, also if `directory` has characters that URLs reserve."""
    if not {"?", "%"} & set(str(directory)):
        return f"sqlite:///{directory / file}"
    # SQLAlchemy decodes the address once, and then SQLite decodes the `file:` URI in it.
    return f"sqlite:///{quote((directory / file).as_uri(), safe='/:')}?uri=true"
