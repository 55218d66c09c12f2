"""The kit's tables in nbgrader's gradebook, the connection to it, and its automatic backups."""

import shutil
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.schema import CreateIndex, CreateTable

from hw3.files import replace_atomically
from hw3_autograder.course import Course
from hw3_autograder.errors import KitError

FORMAT = 2
LOCK_TIMEOUT_SECONDS = 60
BACKUP_INTERVAL_SECONDS = 3600
BACKUP_COUNT = 3

_SCHEMA = sa.MetaData()
_STUDENT_ID, _NAME = sa.String(256), sa.String(128)

#: Every input, append-only. See `events.Event`.
EVENTS = sa.Table(
    "hw3_events",
    _SCHEMA,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("kind", _NAME, index=True),
    sa.Column("student", _STUDENT_ID, index=True),
    sa.Column("key", sa.Text),
    sa.Column("change_id", _NAME, index=True),
    *(sa.Column(name, sa.Text) for name in ("author", "reason", "value")),
)
#: The automatic results of each graded attempt. Grading can compute any row again.
RESULTS = sa.Table(
    "hw3_results",
    _SCHEMA,
    sa.Column("student", _STUDENT_ID, primary_key=True),
    sa.Column("attempt_key", _NAME, primary_key=True),
    sa.Column("rubric_hash", _NAME),  # empty unless the attempt counted when it was last graded
    sa.Column("version", _NAME),
    sa.Column("features", sa.Text),
    sa.Column("summary", sa.Text),
    sa.Column("feedback", sa.LargeBinary(2**24)),
)
#: What the kit last wrote to each student's rows in nbgrader's tables.
MIRRORS = sa.Table(
    "hw3_mirrors",
    _SCHEMA,
    sa.Column("student", _STUDENT_ID, primary_key=True),
    sa.Column("state", sa.Text),
)
#: The essays that open marking pages have reserved.
LEASES = sa.Table(
    "hw3_leases",
    _SCHEMA,
    sa.Column("item", _NAME, primary_key=True),
    sa.Column("student", _STUDENT_ID, primary_key=True),
    sa.Column("page", sa.Text),
    sa.Column("author", sa.Text),
    sa.Column("expires_at", sa.BigInteger),
)
#: One row: the journal's name, size and modification time at the last commit.
JOURNAL_STATE = sa.Table("hw3_journal", _SCHEMA, sa.Column("signature", sa.Text))
FORMAT_VERSION = sa.Table("hw3_format", _SCHEMA, sa.Column("format", sa.Integer, nullable=False))

#: nbgrader looks rows up by these columns, but has no index on them. Without one, its export and
#: Formgrader's lists take time quadratic in the number of students.
_NBGRADER_INDEXES = {
    "grade": "notebook_id",
    "comment": "notebook_id",
    "submitted_notebook": "assignment_id",
    "submitted_assignment": "student_id",
}


@contextmanager
def connect_database(course: Course, warnings: list[str]) -> Iterator[sa.Connection]:
    """Connect to the gradebook, after restoring a lost or corrupt one from its latest backup.

    Only nbgrader may create a gradebook. Until it has, the connection is to an in-memory database.
    """
    with translate_database_errors():
        tables = _list_tables(course) or _restore_backup(course, warnings)
        with _get_engine(course.db_url if tables else "sqlite://").connect() as connection:
            version = FORMAT_VERSION.name in tables and connection.scalar(FORMAT_VERSION.select())
            if version and version > FORMAT:
                raise KitError("The gradebook was written by a later version of hw3. Upgrade hw3.")
            if version != FORMAT:
                _create_tables(connection, tables)
            yield connection


@contextmanager
def translate_database_errors() -> Iterator[None]:
    try:
        yield
    except sa.exc.DatabaseError as error:
        if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            advice = "Close the program that is writing to it, and run the command again."
        elif _is_corruption(error):
            advice = "The file is damaged. Move it away, and hw3 restores it from its backup."
        else:
            advice = "Check that you may write to it and that its disk has room, and try again."
        raise KitError(f"The gradebook cannot be used ({error.orig}). {advice}") from error


def list_backups(course: Course) -> list[Path]:
    """Return the gradebook's backups, newest first."""
    return sorted((course.state / "backups").glob("gradebook-*Z.db"), reverse=True)


def create_backup(course: Course, force: bool = False) -> None:
    """Back up an SQLite gradebook. Without `force`, at most once per BACKUP_INTERVAL_SECONDS."""
    backups = list_backups(course)
    is_recent = backups and time.time() - backups[0].stat().st_mtime < BACKUP_INTERVAL_SECONDS
    if not course.gradebook_file or (is_recent and not force):
        return
    path = course.state / "backups" / f"gradebook-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z.db"
    with (
        replace_atomically(path) as temporary_path,
        closing(sqlite3.connect(course.gradebook_file, timeout=LOCK_TIMEOUT_SECONDS)) as source,
        closing(sqlite3.connect(temporary_path)) as target,
    ):
        source.backup(target)
    for expired in backups[BACKUP_COUNT - 1 :]:
        expired.unlink()


def _restore_backup(course: Course, warnings: list[str]) -> list[str]:
    """Replace an unusable gradebook by its newest usable backup. Return its table names."""
    if not (path := course.gradebook_file) or not course.state.exists():
        return []
    with FileLock(course.state / "restore.lock"):
        if tables := _list_tables(course):  # another process has restored it
            return tables
        if not list_backups(course) and not (course.state / "release.json").exists():
            return []  # a first release may be creating it now
        for leftover in (path, path.with_name(f"{path.name}-journal")):
            if leftover.exists():
                course.set_aside(leftover)
        for backup in list_backups(course):
            with replace_atomically(path) as temporary_path:
                shutil.copy(backup, temporary_path)
            if tables := _list_tables(course):
                warnings.append(
                    f"{path.name} was lost or damaged, and is restored from {backup.name}."
                    " hw3's marks are complete. Other assignments have their marks of that time"
                )
                return tables
            path.unlink()
    return []


def _list_tables(course: Course) -> list[str]:
    """Return the gradebook's table names, or an empty list if it is missing or corrupt."""
    if course.gradebook_file and not course.gradebook_file.exists():
        return []
    try:
        return sa.inspect(_get_engine(course.db_url)).get_table_names()
    except sa.exc.DatabaseError as error:
        if _is_corruption(error):
            return []
        raise


def _is_corruption(error: sa.exc.DatabaseError) -> bool:
    code = getattr(error.orig, "sqlite_errorname", "")
    return code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _create_tables(connection: sa.Connection, existing_tables: Collection[str]) -> None:
    """Add the kit's tables and indexes. Another process may be doing the same."""
    indexes = [index for table in _SCHEMA.tables.values() for index in table.indexes]
    for name in _NBGRADER_INDEXES.keys() & existing_tables:
        table = sa.Table(name, sa.MetaData(), sa.Column(_NBGRADER_INDEXES[name]))
        indexes.append(sa.Index(f"hw3_{name}", *table.columns))
    for table in _SCHEMA.tables.values():
        connection.execute(CreateTable(table, if_not_exists=True))
    for index in indexes:
        connection.execute(CreateIndex(index, if_not_exists=True))
    for table, value in ((FORMAT_VERSION, FORMAT), (JOURNAL_STATE, "")):
        connection.execute(table.delete())
        connection.execute(table.insert().values((value,)))
    connection.commit()


@cache
def _get_engine(url: str) -> sa.Engine:
    """Cache the engine for its compiled statements. It pools nothing, so no file stays open."""
    options = {"timeout": LOCK_TIMEOUT_SECONDS} if url.startswith("sqlite") else {}
    return sa.create_engine(url, connect_args=options, poolclass=sa.NullPool)
