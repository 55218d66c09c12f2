"""Dispatches one course's requests, and keeps its cache and its reports current."""

import atexit
import inspect
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any
from urllib.parse import unquote

from filelock import Timeout

from hw3_autograder.course import Course
from hw3_autograder.errors import ConflictError, KitError
from hw3_autograder.files import Json, validate_data
from hw3_autograder.reports.links import get_feedback_link
from hw3_autograder.store import GradeStore, open_store
from hw3_autograder.web import jobs, views
from hw3_autograder.web.actions import ACTIONS
from hw3_autograder.web.jobs import Failure, Job, Runner
from hw3_autograder.web.state import CourseState, Envelope, Request, ServerContext

VIEWS: dict[str, Callable[..., Json]] = {
    "get_summary": lambda request: {},  # every reply has the summary
    "list_rows": views.list_rows,
    "get_card": views.get_card,
    "get_page": views.get_page,
}
ENDPOINTS = VIEWS | ACTIONS
STATUS_BATCH_SIZE = 500
POLL_INTERVAL = 2  # seconds between two checks for changes by other processes


class CourseService:
    def __init__(self, course: Course, runner: Runner | None = None) -> None:
        self.state = CourseState(course, runner or jobs.WorkerProcess())
        self.executor = ThreadPoolExecutor(1)  # requests and polling take turns on this thread
        self._published_revision = 0

    def start_polling(self) -> None:
        def poll_until_exit() -> None:
            with suppress(RuntimeError):  # the executor has shut down
                while True:
                    self.load_changes()
                    time.sleep(POLL_INTERVAL)
                    if not self.state.is_job_running:
                        self.publish_changes(self.state.runner)

        threading.Thread(target=poll_until_exit, daemon=True).start()
        atexit.register(self.publish_changes, jobs.run_job)

    def handle_request(self, name: str, body: Json, context: ServerContext) -> tuple[int, Json]:
        """Return the HTTP status and the reply. After 503 the page retries the request."""
        store = failure = None
        try:
            with ExitStack() as stack:
                try:
                    store = stack.enter_context(self._open_store())
                except KitError as error:
                    failure = Failure.from_error(error)
                if store and self.state.is_outdated:
                    self.state.load_statuses(store)
                try:
                    envelope = validate_data(body, Envelope, "The request")
                    return 200, _dispatch(
                        name, Request(self.state, envelope, context, store, failure), body
                    )
                except ConflictError as error:
                    return 409, {"error": str(error), "version": error.version, "is_conflict": True}
                except KitError as error:
                    return 400, {"error": str(error)}
        except (KitError, OSError) as error:  # the database failed during the request
            return 503, {"error": str(error)}

    def read_file(self, link: str) -> bytes:
        """Return a download, an attempt or a feedback page. Raise KitError for any other `link`."""
        course, paths = self.state.course, views.list_downloads(self.state)
        for student in self.state.snapshot.statuses.keys() & set(link.split("/")):
            paths[unquote(get_feedback_link(course, student))] = course.get_feedback_path(student)
        if link in paths:
            return paths[link].read_bytes()
        if match := re.fullmatch(r"attempts/([0-9a-f]{64})", link):
            with self._open_store() as store:
                if notebook := store.read_notebook(match[1]):
                    return notebook
        raise KitError(f"The course has no file {link}.")

    def load_changes(self) -> None:
        """Load what other markers, Formgrader and grading have changed. Requests report errors.

        A large class is loaded in batches, so that no request waits long for its turn.
        """

        def call_with_store(method: Callable[..., None], *arguments: Any) -> None:
            with suppress(KitError, OSError), self._open_store() as store:
                method(store, *arguments)

        state = self.state
        for start in range(0, len(state.snapshot.statuses) + 1, STATUS_BATCH_SIZE):
            batch = None if state.is_outdated else slice(start, start + STATUS_BATCH_SIZE)
            self.executor.submit(call_with_store, state.load_statuses, batch).result()
        self.executor.submit(call_with_store, state.load_answers).result()

    def publish_changes(self, runner: Runner) -> None:
        """Update grades.csv, the report and the feedback if any status has changed."""
        if (revision := self.state.snapshot.revision) != self._published_revision:
            outcome = runner(self.state.course, Job("", "", jobs.publish_reports))
            self.state.publish_error = outcome.message if isinstance(outcome, Failure) else ""
            if outcome is True:
                self._published_revision = revision

    def _open_store(self) -> AbstractContextManager[GradeStore]:
        """During the first release the gradebook is incomplete, and would be taken for damaged."""
        course = Course.open(self.state.course.root)
        if not (course.handout.exists() or course.grades.exists()):
            try:
                with course.locked(blocking=False):
                    pass
            except Timeout as error:
                raise KitError("The homework is being released.") from error
        return open_store(course)


def _dispatch(name: str, request: Request, body: Json) -> Json:
    state, store, change_id = request.state, request.opened_store, request.envelope.change_id
    is_retry = change_id in state.jobs or (store and store.has_change(change_id))
    reply = {} if is_retry else _call_with_body(ENDPOINTS[name], request, body) or {}
    if store and change_id:  # a change to one student leaves the others as they are
        if request.envelope.id in state.snapshot.students_by_id:
            request.load_status()
        else:
            state.load_statuses(store)
    return reply | {"summary": views.build_summary(request)}


def _call_with_body(function: Callable[..., Any], request: Request, body: Json) -> Any:
    """Call `function` with the values of `body`, converted to its parameters' annotations.

    Forms send text, so numbers may be quoted, and an empty field means the parameter's default.
    """
    _, *parameters = inspect.signature(function).parameters.values()
    arguments = {
        each.name: validate_data(body.get(each.name), each.annotation, each.name, strict=False)
        for each in parameters
        if each.default is each.empty or body.get(each.name, "") != ""
    }
    return function(request, **arguments)
