"""A student's attempts, and the rules that select the one that counts. All functions are pure.

Attempts are listed in the order in which they were imported, and none is ever removed. When the
instructor selects one, it is appended again with `is_selected` set. docs/attempts.md gives an
example of each rule.
"""

from collections.abc import Sequence
from datetime import datetime
from enum import Enum
from functools import cached_property
from itertools import takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from hw3_autograder.files import compute_sha256
from hw3_autograder.lms.formats import INTERNAL_IDS
from hw3_autograder.lms.identity import Identity
from hw3_autograder.lms.late import UploadOrder


class AttemptConflict(Enum):
    """Why a person must confirm the attempt that counts, or select another."""

    OLDER_EMAIL = "the emailed file is older than another attempt"
    SEVERAL_NOTEBOOKS = "several notebooks in one upload may each be the homework"
    LATER_UNREADABLE = "a later file could not be read"
    LATER_INCOMPLETE = "a later notebook answers far less than this one"
    EARLIER_UNREADABLE = "this notebook is blank, and an earlier file could not be read"
    UNKNOWN_ORDER = "the record was lost, and with it the order of the attempts"
    OLDER_FILE_DATE = "a download that was graded later holds an older file"
    UPLOAD_AFTER_EMAIL = (
        "the LMS has another file, and nothing shows whether it is later than this one"
    )

    @property
    def message(self) -> str:
        return self.value


class Attempt(Struct, frozen=True, omit_defaults=True, dict=True):
    """One file that a student submitted. Times are in ISO 8601."""

    sha256: str
    id: str = ""  # the key of its events, which the store assigns
    identity: Identity = field(default_factory=Identity)
    origin: str = ""  # the download's path, relative to the course
    imported_at: str = ""
    time: str = ""  # of submission, according to the download
    manual_time: str = ""  # of submission, according to the instructor
    serial: int = 0  # increases with each upload, where an LMS gives that instead of a time
    file_date: str = ""  # the file's modification time in an LMS's download
    marked_late: bool = False
    is_overwritable: bool = False  # it was in a plain directory, where a new file may replace it
    notes: list[str] = []
    other_files: list[str] = []  # that may hold the student's work
    file_name: str = ""  # set if its upload held several notebooks that may each be the homework
    upload_hash: str = ""  # of all those notebooks
    is_selected: bool = False  # by the instructor
    is_backdated: bool = False  # it was emailed, and `manual_time` precedes another attempt's time
    is_unordered: bool = False  # a migration found only its file, so its position is unknown
    unreadable: str = ""  # the cause
    answered: float | None = None  # the fraction of the items that it answers; None until graded
    points: float | None = None  # its automatic points when it was last graded

    @property
    def submitted(self) -> datetime | None:
        return datetime.fromisoformat(self.time) if self.time else None

    @cached_property
    def key(self) -> str:
        """Equal for two attempts if the results of one are those of the other."""
        terms = [self.sha256, self.time, str(self.serial), self.upload_hash, *self.other_files]
        return compute_sha256(" ".join(terms).encode(errors="replace"))[:20]

    @property
    def upload_key(self) -> str:
        """Equal for attempts that were submitted together."""
        return f"{self.upload_hash} {self.time} {self.serial}" if self.upload_hash else self.key

    @property
    def label(self) -> str:
        """One line that distinguishes this attempt from the student's others."""
        parts = [
            self.file_name or self.identity.entry or "a kept copy",
            self.origin and f"from {PurePosixPath(self.origin).name}",
            self.time and f"handed in {_format_time(self.time)}",
            self.manual_time and f"handed in {_format_time(self.manual_time)} by --time",
            self.imported_at and f"first seen {_format_time(self.imported_at)}",
            self.unreadable and f"unreadable: {self.unreadable}",
            "" if self.points is None else f"{self.points:g} automatic points",
            "chosen by the instructor" if self.is_selected else "",
        ]
        return ", ".join(filter(None, parts))


class Selection(NamedTuple):
    attempt: Attempt
    conflict: AttemptConflict | None = None


def select_attempt(attempts: Sequence[Attempt]) -> Selection:
    """Return the latest attempt that has substantial work, and any conflict over it.

    The instructor's selection excludes every attempt that was known when it was made. An attempt
    that answers less than half as much as another never displaces it. That covers an unreadable
    file, another homework and the untouched handout.
    """
    if len(attempts) == 1:
        return Selection(attempts[0])
    start = max((index for index, each in enumerate(attempts) if each.is_selected), default=0)
    excluded = attempts[: start + 1] if attempts[start].is_selected else []
    candidates = _drop_superseded(attempts[start:], excluded)
    threshold = max(map(_get_completeness, candidates)) / 2
    attempt, conflict = _find_latest(
        [each for each in candidates if each.is_selected or _get_completeness(each) >= threshold]
    )
    siblings = [
        each
        for each in candidates
        if each.upload_hash and each.upload_key == attempt.upload_key
        if each.sha256 != attempt.sha256
    ]
    last, last_conflict = _find_latest([each for each in candidates if each not in siblings])
    ordered = {attempt.sha256, *(each.sha256 for each in candidates if _is_earlier(each, attempt))}
    if attempt.is_backdated:
        conflict = AttemptConflict.OLDER_EMAIL
    elif not attempt.is_selected and any(
        each.unreadable or _get_completeness(each) for each in siblings
    ):
        conflict = AttemptConflict.SEVERAL_NOTEBOOKS
    elif last is not attempt and last.unreadable:
        conflict = AttemptConflict.LATER_UNREADABLE
    elif last is not attempt and _get_completeness(last) < threshold:
        conflict = AttemptConflict.LATER_INCOMPLETE
    elif last_conflict is AttemptConflict.UPLOAD_AFTER_EMAIL:  # however little that upload answers
        conflict = last_conflict
    elif not (threshold or last.unreadable) and any(each.unreadable for each in candidates):
        conflict = AttemptConflict.EARLIER_UNREADABLE
    elif any(each.is_unordered and each.sha256 not in ordered for each in candidates):
        conflict = AttemptConflict.UNKNOWN_ORDER
    elif _has_only_file_date(attempt) and any(
        each.file_date > attempt.file_date for each in excluded
    ):
        conflict = AttemptConflict.OLDER_FILE_DATE
    return Selection(attempt, conflict)


def add_attempt(attempts: Sequence[Attempt], new: Attempt) -> list[Attempt]:
    """Return `attempts` after importing `new`. A file that was imported before is not appended."""
    duplicates = [old for old in attempts if _is_duplicate(new, old)]
    same_location = [old for old in attempts if _has_same_location(new, old)]
    unchanged = takewhile(
        lambda old: (
            (old.upload_hash or old.sha256, old.time) == (new.upload_hash or new.sha256, new.time)
        ),
        reversed(same_location),
    )
    was_overwritten = same_location and all(old.sha256 != new.sha256 for old in unchanged)
    if was_overwritten or not duplicates:
        return [*attempts, new]
    merged = [_merge_duplicate(old, new) if old in duplicates else old for old in attempts]
    if new.is_selected:
        return add_selection(merged, _merge_duplicate(duplicates[-1], new))
    return merged


def add_selection(attempts: Sequence[Attempt], selected: Attempt) -> list[Attempt]:
    """Return `attempts` after the instructor has selected one of them."""
    current, conflict = select_attempt(attempts)
    is_graded = all(attempt.answered is not None for attempt in attempts)
    if current.key == selected.key and not conflict and is_graded:
        return list(attempts)
    flags = {"is_backdated": False, "is_unordered": False, "is_overwritable": False}
    return [*attempts, replace(selected, is_selected=True, **flags)]


def set_manual_time(attempts: Sequence[Attempt], time: datetime, is_latest: bool) -> list[Attempt]:
    """Return `attempts` with `time` as the submission time of the one that counts."""
    current = select_attempt(attempts).attempt
    has_others = any(attempt.key != current.key for attempt in attempts)
    is_backdated = has_others and not (is_latest or current.identity.lms)
    return [
        replace(attempt, manual_time=time.isoformat(), is_backdated=is_backdated)
        if attempt.upload_key == current.upload_key
        else attempt
        for attempt in attempts
    ]


def list_other_times(attempts: Sequence[Attempt], current: Attempt) -> list[datetime]:
    """Return the known submission times of the uploads other than `current`'s."""
    others = [attempt for attempt in attempts if attempt.upload_key != current.upload_key]
    times = (attempt.manual_time or attempt.time for attempt in others)
    return [datetime.fromisoformat(time) for time in times if time]


def list_distinct(attempts: Sequence[Attempt], current: Attempt) -> list[Attempt]:
    """Return the attempts as the instructor sees them. Selecting one does not add to this list."""
    by_key = {attempt.key: replace(attempt, is_selected=False) for attempt in attempts}
    return list((by_key | {current.key: current}).values())


def get_identity(attempts: Sequence[Attempt], current: Attempt) -> Identity:
    """Return the student's identity. An emailed file keeps the one that the LMS gave."""
    identities = [attempt.identity for attempt in (current, *reversed(attempts))]
    return next((identity for identity in identities if identity.lms), current.identity)


def get_time(attempts: Sequence[Attempt], current: Attempt) -> datetime | None:
    times = [each.manual_time for each in attempts if each.manual_time and each.key == current.key]
    return datetime.fromisoformat(times[-1]) if times else current.submitted


def is_marked_late(attempts: Sequence[Attempt], current: Attempt) -> bool:
    """An emailed file without a time is late if an upload before it was."""
    if current.identity.lms or current.manual_time:
        return current.marked_late
    earlier = takewhile(lambda attempt: attempt.key != current.key, attempts)
    return any(attempt.marked_late for attempt in earlier)


def get_upload_order(student: str, attempts: Sequence[Attempt], current: Attempt) -> UploadOrder:
    """Return the position of `current` among the uploads that need a time from a sheet.

    An emailed file counts as an upload. Canvas marks all late work, so its other uploads need no
    time.
    """
    by_upload: dict[str, Attempt] = {}
    for attempt in attempts:
        by_upload.setdefault(attempt.upload_key, attempt)
    first = by_upload[current.upload_key]
    untimed = [
        upload
        for upload in by_upload.values()
        if upload is first or upload.identity.lms != "canvas" or upload.marked_late
    ]
    in_lms = [upload for upload in untimed if upload.identity.lms]
    in_lms_order = iter(sorted(in_lms, key=lambda upload: (upload.serial, upload.file_date)))
    uploads = [next(in_lms_order) if upload.identity.lms else upload for upload in untimed]
    index = uploads.index(first)
    previous_time = uploads[index - 1].imported_at if index else ""
    has_lms = get_identity(attempts, current).lms or student.rpartition("-")[0] in INTERNAL_IDS
    return UploadOrder(
        index,
        len(uploads) - 1 - index,
        datetime.fromisoformat(previous_time) if previous_time else None,
        not current.identity.lms and bool(has_lms or first.is_selected),
        len(untimed) < len(by_upload),
    )


def _find_latest(attempts: Sequence[Attempt]) -> Selection:
    """Order by the LMS's times or serial numbers, and otherwise by the order of import."""
    remaining = _drop_superseded(attempts, attempts) or attempts
    last = remaining[-1]
    if not last.identity.lms:
        return Selection(last)
    others = [each for each in remaining if each.sha256 != last.sha256 and not each.is_unordered]
    emailed = [each for each in remaining if not (each.identity.lms or each.is_unordered)]
    if emailed and emailed[-1] in others and not _is_earlier(emailed[-1], last):
        uploaded = {each.sha256 for each in remaining if each.identity.lms}
        if emailed[-1].sha256 not in uploaded:
            return Selection(emailed[-1], AttemptConflict.UPLOAD_AFTER_EMAIL)
    newest = max([last, *others], key=lambda attempt: attempt.file_date)
    if _has_only_file_date(last) and newest is not last:
        return Selection(newest, AttemptConflict.OLDER_FILE_DATE)
    return Selection(last)


def _drop_superseded(attempts: Sequence[Attempt], others: Sequence[Attempt]) -> list[Attempt]:
    """Return the `attempts` that are selected, or not provably earlier than one of `others`."""
    return [
        attempt
        for attempt in attempts
        if attempt.is_selected
        or not any(
            _is_earlier(attempt, other) and not _has_same_location(attempt, other)
            for other in others
        )
    ]


def _is_earlier(first: Attempt, second: Attempt) -> bool:
    """Return whether the downloads prove that `first` was submitted before `second`."""
    first_time, second_time = first.submitted, second.submitted
    if first_time and second_time and bool(first_time.tzinfo) == bool(second_time.tzinfo):
        return first_time < second_time
    return 0 < first.serial < second.serial


def _has_only_file_date(attempt: Attempt) -> bool:
    """Copying a file can change its date, so a date raises a conflict and never resolves one."""
    return bool(attempt.file_date) and not (attempt.time or attempt.serial or attempt.is_selected)


def _has_same_location(first: Attempt, second: Attempt) -> bool:
    """Return whether one overwrote the other in a plain directory."""
    return first.is_overwritable and second.is_overwritable and first.origin == second.origin


def _is_duplicate(new: Attempt, old: Attempt) -> bool:
    adds_information = (new.identity.lms and not old.identity.lms) or (new.time and not old.time)
    is_same_file = (new.sha256, new.upload_hash) == (old.sha256, old.upload_hash)
    return is_same_file and not (old.is_unordered or adds_information or _is_earlier(old, new))


def _merge_duplicate(old: Attempt, new: Attempt) -> Attempt:
    """Between two downloads an LMS may rename a student, or withdraw a late mark."""
    old = replace(old, other_files=sorted({*old.other_files, *new.other_files}))
    if new.identity.lms and (new.time, new.serial) == (old.time, old.serial):
        return replace(old, identity=new.identity, marked_late=new.marked_late)
    return old


def _get_completeness(attempt: Attempt) -> float:
    """An ungraded attempt is assumed complete, so that it is graded if it could count."""
    return 1 if attempt.answered is None else attempt.answered


def _format_time(time: str) -> str:
    return time[:16].replace("T", " ")
