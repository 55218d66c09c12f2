"""What the server remembers about one course between requests.

The store is the only source of truth. Each change is checked against it in its own transaction,
so a cache that lags behind another process cannot cause a wrong mark.
"""

import re
import sys
import tempfile
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from hw3_autograder.authoring.assignment import Assignment, ManualItem
from hw3_autograder.course import Course
from hw3_autograder.errors import KitError
from hw3_autograder.reports import links
from hw3_autograder.store import GradeStatus, GradeStore
from hw3_autograder.store.editor import GradeEditor
from hw3_autograder.web.jobs import Failure, Job, Runner

ANSWER_BATCH_SIZE = 100  # so that loading a large class delays no request for long

get_anonymous_id = cache(links.get_anonymous_id)


class Group(NamedTuple):
    """Answers to `item` that behave the same. Members whose answer awaits review come first."""

    key: str
    item: str
    members: list[GradeStatus]

    @property
    def is_waiting(self) -> bool:
        return self.item in self.members[0].to_check


@dataclass(frozen=True)
class Snapshot:
    """Every student's status at one moment, and indexes of them."""

    statuses: dict[str, GradeStatus] = field(default_factory=dict)
    revision: int = 0

    @cached_property
    def students_by_id(self) -> dict[str, str]:
        return {get_anonymous_id(student): student for student in self.statuses}

    @cached_property
    def groups(self) -> dict[str, Group]:
        groups: dict[str, Group] = {}
        for status in self.statuses.values():
            for item, key in status.groups.items():
                members = groups.setdefault(key, Group(key, item, [])).members
                members.insert(0 if item in status.to_check else len(members), status)
        return groups

    @cached_property
    def unmarked(self) -> dict[str, list[GradeStatus]]:
        """For each essay question, the students whose essay awaits marking."""
        unmarked = defaultdict(list)
        for status in self.statuses.values():
            for item in () if status.summary.unreadable else status.to_mark:
                unmarked[item].append(status)
        return unmarked


class Answer(NamedTuple):
    """An essay's text and its long words, or the code of an answer with full automatic marks."""

    text: str = ""
    words: frozenset[str] = frozenset()


class CourseState:
    def __init__(self, course: Course, runner: Runner) -> None:
        self.course, self.runner = course, runner
        self.snapshot = Snapshot()
        self.is_outdated = True  # the statuses must be loaded before the next request
        self.answers: dict[str, dict[str, Answer]] = {}  # by results version, and then by item
        self.publish_error = ""
        self.reset_uploads()

    def reset_uploads(self) -> None:
        """Forget all jobs and uploads. Their directory is deleted when it is replaced."""
        self.jobs: dict[str, Job] = {}  # by id, oldest first
        self.uploads: dict[str, Path] = {}  # by id
        self._directory = tempfile.TemporaryDirectory(prefix="hw3-uploads-")

    def create_directory(self) -> Path:
        return Path(tempfile.mkdtemp(uuid.uuid4().hex, dir=self._directory.name))

    def get_upload(self, upload_id: str) -> Path:
        if upload_id not in self.uploads:
            raise KitError("The server no longer has that file. Choose it again.")
        return self.uploads[upload_id]

    def load_statuses(self, store: GradeStore, batch: slice | None = None) -> None:
        """Load the statuses of the whole class, or of that `batch` of its sorted students."""
        statuses = self.snapshot.statuses
        if batch is None:
            self.is_outdated = False
            return self._set_statuses(store.load_statuses(statuses))
        students = store.list_students()
        statuses = statuses | store.load_statuses(statuses, students[batch])
        self._set_statuses({name: statuses[name] for name in students if name in statuses})

    def load_status(self, store: GradeStore, student: str) -> GradeStatus:
        status = store.get_status(student)
        if self.snapshot.statuses.get(student, status) != status:
            self._set_statuses(self.snapshot.statuses | {student: status})
        return status

    def load_answers(self, store: GradeStore, required: Iterable[GradeStatus] = ()) -> None:
        """Cache the answers of `required`, or else of the next ANSWER_BATCH_SIZE students."""
        statuses, guides = self.snapshot.statuses, get_guides(store.assignment)
        candidates = (status for status in required or statuses.values() if not status.stale)
        missing = [each for each in candidates if each.results_version not in self.answers]
        for student, feedback in store.iter_feedback(
            missing[: None if required else ANSWER_BATCH_SIZE]
        ):
            answers = self.answers[statuses[student].results_version] = {}
            for item, result in statuses[student].results.items():
                if item in guides:
                    words = re.findall(r"\w{4,}", feedback[item].text.lower())
                    answers[item] = Answer(feedback[item].text, frozenset(map(sys.intern, words)))
                elif result.points == result.max_points:
                    answers[item] = Answer(sys.intern(feedback[item].code))

    def get_answer(self, status: GradeStatus, item: str) -> Answer:
        """Return an empty answer if `load_answers` has not reached `status` yet."""
        return self.answers.get(status.results_version, {}).get(item) or Answer()

    def list_jobs(self, page: str) -> list[Job]:
        """Return the jobs that `page` shows, newest first."""
        return [job for job in reversed(self.jobs.values()) if job.page == page]

    @property
    def is_job_running(self) -> bool:
        return any(job.is_running for job in list(self.jobs.values()))

    def start_job(self, job: Job) -> None:
        def run_in_thread() -> None:
            outcome = self.runner(self.course, job)
            job.failure = outcome if isinstance(outcome, Failure) else None
            job.result, self.is_outdated = None if job.failure else outcome, True
            job.is_running = False

        job.is_running, job.revision = True, self.snapshot.revision
        self.jobs[job.id] = job
        threading.Thread(target=run_in_thread, daemon=True).start()

    def _set_statuses(self, statuses: dict[str, GradeStatus]) -> None:
        if statuses != self.snapshot.statuses:
            self.snapshot = Snapshot(statuses, self.snapshot.revision + 1)


class Envelope(Struct):
    """The fields that any request may have."""

    page_id: Annotated[str, Meta(min_length=1, max_length=64)]  # one for each browser tab
    author: Annotated[str, Meta(min_length=1, max_length=200)]
    change_id: Annotated[str, Meta(max_length=64)] = ""  # the same when a request is retried
    id: str = ""  # of the student, group or pair that the request is about
    item: str = ""
    version: str = ""  # of what the page showed, for optimistic locking


class ServerContext(NamedTuple):
    is_read_only: bool = False
    formgrader_url: str = ""  # empty unless this server has Formgrader for this course
    editor_url: str = ""  # of the course's directory in JupyterLab, likewise


@dataclass(frozen=True)
class Request:
    state: CourseState
    envelope: Envelope
    context: ServerContext
    opened_store: GradeStore | None
    failure: Failure | None  # why the store cannot be opened, as before the first release

    @property
    def store(self) -> GradeStore:
        if self.failure:
            raise KitError(self.failure.message)
        assert self.opened_store
        return self.opened_store

    @property
    def editor(self) -> GradeEditor:
        return GradeEditor(self.store, self.envelope.author, self.envelope.change_id)

    @property
    def student(self) -> str:
        """The student whose anonymous ID the envelope has."""
        excluded = {get_anonymous_id(student): student for student in self.store.excluded}
        if student := (self.state.snapshot.students_by_id | excluded).get(self.envelope.id):
            return student
        raise KitError("That student is no longer in the course.")

    def load_status(self) -> GradeStatus:
        return self.state.load_status(self.store, self.student)


def get_guides(assignment: Assignment) -> dict[str, str]:
    """Return the marking guide of each essay question that has points."""
    return {
        name: item.guide
        for name, item in assignment.items.items()
        if isinstance(item, ManualItem) and assignment.worth[name]
    }
