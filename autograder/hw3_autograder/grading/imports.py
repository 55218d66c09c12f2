"""Import a download: add all of its files to the students' attempts, or reject it whole."""

import uuid
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace as replace_fields
from datetime import datetime
from functools import partial, reduce
from itertools import product
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hw3_autograder import ingest
from hw3_autograder.database.events import CLASS_WIDE, EventKind, hash_id
from hw3_autograder.errors import (
    ImportRejectedError,
    KitError,
    MultipleNotebooksError,
    UnreadableSubmissionError,
    WrongAssignmentError,
)
from hw3_autograder.files import compute_sha256
from hw3_autograder.ingest import Submission
from hw3_autograder.lms.formats import INTERNAL_IDS
from hw3_autograder.lms.identity import sanitize_name
from hw3_autograder.notebook import Template, parse_notebook, recover_notebook
from hw3_autograder.store import GradeStatus, GradeStore
from hw3_autograder.store.attempts import Attempt, add_attempt

#: The number of submissions that are parsed to check that a download is of this homework.
SAMPLE_SIZE = 15
MAX_NAME_LENGTH = 120


class ImportRequest(Struct, frozen=True):
    """What to import. A request is logged until it is finished, so an interrupted one resumes."""

    path: str = ""  # relative to the course; empty for submitted/
    students: tuple[str, ...] = ()  # named by the instructor, so their files here count
    depth: int | None = None
    name_format: str = ""


class Importer:
    """Keeps each download open in `stack`, to replace a kept copy that proves damaged."""

    def __init__(self, store: GradeStore, stack: ExitStack) -> None:
        self.store, self.course, self._stack = store, store.course, stack
        self.sources: list[Path] = []
        self.has_unassigned_work = False
        self._skipped: list[tuple[str, str]] = []
        #: Each student's latest submission in these downloads, and the hashes of its notebooks.
        self._latest: dict[str, tuple[Submission, list[str]]] = {}

    def list_unfinished(self) -> dict[str, ImportRequest]:
        return self.store.log.get_values(EventKind.IMPORT, ImportRequest)

    def import_all(self, request: ImportRequest, is_included: Callable[[str], bool]) -> None:
        """Finish the imports of interrupted runs, and then import `request`."""
        append = partial(self.store.log.append, EventKind.IMPORT, CLASS_WIDE)
        if request.path and request not in self.list_unfinished().values():
            append(uuid.uuid4().hex, request)
        unfinished = self.list_unfinished().items()
        for key, pending in sorted(unfinished, key=lambda entry: entry[1] == request):
            try:
                self.import_files(pending, is_included if pending == request else lambda _: True)
            except ImportRejectedError as error:
                append(key, None)
                if pending == request:
                    raise
                raise KitError(f"An interrupted run could not be resumed. {error}") from error
            append(key, None)
            if pending != request:
                self.store.warnings.append(f"the unfinished run over {pending.path} was resumed")
        if not request.path:
            self.import_files(replace(request, students=()), is_included)

    def import_files(self, request: ImportRequest, is_included: Callable[[str], bool]) -> None:
        """Import the files of included students, and of those whom the course already has."""
        known = set(self.store.list_students())
        source = (self.course.root / (request.path or self.course.submitted)).resolve()
        if not (collection := self._collect(request, source, known)):
            return
        if request.path and not collection.submissions:
            entries = "".join(f"\n  {name!r}: {reason}" for name, reason in collection.skipped[:5])
            raise ImportRejectedError(f"No student's submission was found in {source}.{entries}")
        if request.students:
            submissions = self._select_named(
                request.students, collection.submissions, known, source
            )
        else:
            erased = self.store.log.get_values(EventKind.ERASURE, bool)
            names = {each.student for each in collection.submissions}
            new = {name for name in names if is_included(name) and hash_id(name) not in erased}
            submissions = [
                each
                for each in collection.submissions
                if each.student in known or each.student in new
            ]
        if request.path:
            self._reject_other_assignment(submissions, known, source)
        students = known | {submission.student for submission in submissions}
        ingest.reject_name_collisions(students, self.course.state)
        self._add_attempts(submissions, source, is_selected=bool(request.students))
        self.sources.append(source)
        self._skipped += collection.skipped
        self.has_unassigned_work |= collection.has_unassigned_work

    def read_notebook(self, student: str, sha256: str) -> bytes | None:
        """Return an attempt's file, or None if it is neither kept nor in these downloads."""
        if (data := self.store.read_notebook(sha256)) is not None:
            return data
        if student in self._latest:
            with suppress(UnreadableSubmissionError):
                self.store.write_notebook(self._latest[student][0].read())
        return self.store.read_notebook(sha256)

    def list_skipped(self, statuses: Collection[GradeStatus]) -> list[tuple[str, str]]:
        """Return the entries of these downloads that do not count, each with the reason."""
        reason = (
            "this download has an earlier attempt, or one that you set aside;"
            " to go back to it, add --student"
        )
        superseded = [
            (status.student, reason)
            for status in statuses
            if status.student in self._latest and not status.attempt_conflict
            if status.attempt.sha256 not in self._latest[status.student][1]
        ]
        return list(dict.fromkeys(self._skipped + superseded))

    def _collect(self, request: ImportRequest, source: Path, known: set[str]) -> Any:
        """Return the `ingest.Collection` at `source`, or None if submitted/ is empty."""
        time_zones, named = self.store.late_policy.time_zones, request.students
        if not request.path:
            if directories := self.course.find_submitted_directories():
                return ingest.collect_student_directories(directories, time_zones)
            if directories is not None or not any(source.glob("[!.]*")):
                return None
        if self.course.is_generated(source):
            raise ImportRejectedError(f"{source} holds the course's own files, not submissions.")
        is_renamed = source == self.course.submitted and source.name != ingest.NBGRADER_DIRECTORY
        depth, owner = 0 if is_renamed else request.depth, named[0] if len(named) == 1 else ""
        arguments = source, {*known, *named}, depth, owner, request.name_format, time_zones
        return self._stack.enter_context(ingest.collect_submissions(*arguments))

    def _select_named(
        self, named: Sequence[str], submissions: Sequence[Submission], known: set[str], source: Path
    ) -> list[Submission]:
        """Return the submissions of `named`. A single file that is nobody else's is theirs."""
        for name, lms in product(set(named) - known, INTERNAL_IDS):
            if (student := f"{lms}-{name}") in known:
                raise ImportRejectedError(
                    f"There is no student {name}. For {student}, write that in full."
                )
        is_single = len(named) == len(submissions) == 1 and not submissions[0].identity.lms
        if is_single and submissions[0].student not in known:
            identity = replace_fields(submissions[0].identity, name=named[0])
            submissions = [
                replace_fields(submissions[0], student=sanitize_name(named[0]), identity=identity)
            ]
        require_students(named, [each.student for each in submissions], f"in {source}")
        self.store.warnings += [
            f"{student} is new to this course: if that is mistyped, add it to leave_out in hw3.toml"
            for student in named
            if known and student not in known
        ]
        return [each for each in submissions if each.student in named]

    def _reject_other_assignment(
        self, submissions: Sequence[Submission], known: set[str], source: Path
    ) -> None:
        """Raise if most of a download is another homework, or the kit's own feedback."""
        if len(submissions) == 1 and not (
            submissions[0].identity.lms or submissions[0].student in known
        ):
            return  # a new student's one wrong file gets a status of its own
        sample = submissions[:: max(1, len(submissions) // SAMPLE_SIZE)]
        template, valid_count, causes = Template(self.store.assignment), 0, []
        for submission in sample:
            try:
                recover_notebook(parse_notebook(submission.read()), template)
                valid_count += 1
            except WrongAssignmentError as error:
                causes.append(f"{submission.student}: {error}")
            except Exception:  # any other failure is reported when that notebook is graded
                continue
            if 3 * valid_count >= len(sample):
                return
        if 2 * len(causes) > len(sample):
            raise ImportRejectedError(
                f"{source} does not hold this homework, so nothing in it was graded and no total"
                f" has changed. Check that it is the right download.\n  {causes[0]}"
            )

    def _add_attempts(self, submissions: list[Submission], source: Path, is_selected: bool) -> None:
        """Keep every file, and then log all new attempts in one transaction."""
        origin, is_zip = self.course.get_relative_path(source), source.suffix.lower() == ".zip"
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        base = Attempt("", origin=origin, imported_at=now, is_overwritable=not is_zip)
        imported = {}
        for submission in submissions:
            earlier = [*self._keep_files(upload, base) for upload in submission.earlier]
            latest = self._keep_files(submission, base)
            self._latest[submission.student] = submission, [each.sha256 for each in latest]
            if is_selected and len(latest) == 1:
                latest = [replace(latest[0], is_selected=True)]
            imported[submission.student] = earlier + latest
        with self.store.transaction():
            resubmitters = []
            for student, stored in self.store.load_attempts(imported).items():
                attempts = reduce(add_attempt, imported[student], self._relocate(stored, origin))
                self.store.save_attempts(student, stored, attempts)
                resubmitters += [student] if len(attempts) > len(stored) else []
            self.store.cancel_removal(resubmitters)

    def _relocate(self, attempts: list[Attempt], origin: str) -> list[Attempt]:
        """If `attempts` all came from one directory that has moved to `origin`, record that."""
        old, *others = {each.origin for each in attempts if each.is_overwritable} or {origin}
        if others or Path(old).name != Path(origin).name or (self.course.root / old).exists():
            return attempts
        return [replace(each, origin=origin) if each.origin == old else each for each in attempts]

    def _keep_files(self, submission: Submission, base: Attempt) -> list[Attempt]:
        """Return an attempt for the submission's notebook, or one for each if it has several."""
        attempt = replace(
            base,
            identity=submission.identity,
            time=submission.time.isoformat() if submission.time else "",
            serial=submission.serial,
            file_date=submission.file_date,
            marked_late=submission.marked_late,
            is_overwritable=base.is_overwritable and not submission.identity.lms,
            notes=list(submission.notes),
        )
        try:
            files = {"": submission.read()}
        except MultipleNotebooksError as error:
            files = error.files
            hashes = "".join(sorted(map(compute_sha256, files.values())))
            attempt = replace(attempt, upload_hash=compute_sha256(hashes.encode())[:16])
        except UnreadableSubmissionError as error:
            sha256 = compute_sha256(str(error).encode(errors="replace"))
            return [replace(attempt, sha256=sha256, unreadable=str(error), answered=0)]
        attempt = replace(attempt, other_files=submission.list_other_files())
        kept = [(name, self.store.write_notebook(data)) for name, data in files.items()]
        return [
            replace(attempt, sha256=sha256, file_name=name[-MAX_NAME_LENGTH:])
            for name, sha256 in kept
        ]


def require_students(named: Sequence[str], present: Sequence[str], where: str) -> None:
    if absent := sorted(set(named) - set(present)):
        examples = ", ".join(present[:3]) + (" and others" if len(present) > 3 else "")
        raise ImportRejectedError(
            f"There is no submission from {', '.join(absent)} {where}."
            + (examples and f" It has work from {examples}.")
        )
