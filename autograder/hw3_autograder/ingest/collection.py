"""Reduce the uploads of a class to one submission for each student."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo

from hw3_autograder.ingest import notebook_selection
from hw3_autograder.ingest.entries import Entry
from hw3_autograder.lms.identity import Identity, sanitize_name
from hw3_autograder.lms.times import parse_time


@dataclass
class Submission:
    """The files that one student uploaded at one time, under the student's own file names."""

    student: str  # in a Collection, it is safe as a directory name and inside HTML
    identity: Identity
    files: list[Entry] = field(default_factory=list)
    time: datetime | None = None  # a naive time is in the course's time zone
    marked_late: bool = False  # by the LMS, with or without a time
    serial: int = 0  # increases with each upload, if the LMS gives that instead of a time
    notes: tuple[str, ...] = ()  # for the instructor, such as "the file was named a.ipynb"
    earlier: Sequence[Submission] = ()  # the student's earlier uploads in the same download

    @property
    def file_date(self) -> str:
        """The modification time in an LMS's download, in naive ISO 8601."""
        return max((file.modified_at for file in self.files if self.identity.lms), default="")

    def read(self) -> bytes:
        """Return the notebook, or raise UnreadableSubmissionError. This is thread-safe."""
        return notebook_selection.read_homework(self.files)

    def list_other_files(self) -> list[str]:
        return notebook_selection.list_other_files(self.files)


@dataclass
class Collection:
    time_zones: Sequence[tzinfo] = ()  # they resolve an abbreviation such as CST
    submissions: list[Submission] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # path, reason
    has_unassigned_work: bool = False  # a skipped file may be a student's work

    def skip_entry(self, entry: Entry, reason: str) -> None:
        self.skipped.append((entry.path, entry.error or reason))
        self.has_unassigned_work |= notebook_selection.may_be_submission(entry)

    def set_time(self, upload: Submission, text: str, time_format: str = "") -> None:
        """Set `upload.time` from `text`, or add a note that says why it is unknown."""
        try:
            upload.time = parse_time(text, time_format, time_zones=tuple(self.time_zones))
        except ValueError as error:
            upload.notes += (f"the time of submission is unknown: {error}",)

    def add_uploads(self, uploads: list[Submission]) -> None:
        """Add each student's last upload, merged with any that may be as late."""
        by_student = defaultdict(list)
        for upload in sorted(uploads, key=_get_sort_time):
            upload.student = sanitize_name(upload.student)
            # In a plain directory, a top-level file is expected to be named after the student.
            inner_files = [file for file in upload.files if file.path != upload.identity.entry]
            upload.notes += tuple(notebook_selection.list_name_notes(inner_files))
            by_student[upload.student].append(upload)
        for _, own in sorted(by_student.items()):
            time = own[-1].time if all(upload.time for upload in own) else None
            earlier = [upload for upload in own if time and upload.time != time]
            files = [file for upload in own[len(earlier) :] for file in upload.files]
            latest = replace(own[-1], files=files, time=time, earlier=earlier)
            for upload in earlier:
                self.skipped.append((upload.identity.entry, "superseded by a later attempt"))
            if earlier:
                latest.notes += (f"it is the latest of {len(own)} attempts",)
            self.submissions.append(latest)


def _get_sort_time(upload: Submission) -> datetime:
    time = upload.time or datetime.min
    return time if time.tzinfo else time.replace(tzinfo=UTC)
