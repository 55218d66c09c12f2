"""The running notebook as the checks see it: its release, its cells and what was checked."""

import _thread
import ast
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from platform import python_version
from typing import Any, NamedTuple

from hw3.homework.specs import Homework, Problem, load_homework
from hw3.marking import helper_calls
from hw3.marking.capture import NotebookState, find_cell_line
from hw3.marking.engine import MarkSheet
from hw3.marking.introspection import Namespace, describe_error, find_bound_names, get_error_line
from hw3.marking.scoring import MISTAKE_COST
from hw3.marking.spec import Answer, Givens, ItemSpec

#: CPU seconds for one check, and grading's default limit. A right answer takes about 0.01.
TIMEOUT_SECONDS = 10
_VARIABLE = "_hw3_session"


class CheckedAnswer(NamedTuple):
    spec: ItemSpec
    answer: Answer
    identity: object  # differs once the answer has been given anew


class Session:
    def __init__(self, namespace: Namespace, homework: Homework) -> None:
        self.namespace, self.homework = namespace, homework
        self.state = NotebookState(namespace, homework.items, self.get_givens)
        #: What each check saw, by item and cell ID, since later cells may reuse a name.
        self.checked: dict[str, dict[str, CheckedAnswer]] = {}
        self.hint_counts: Counter[str] = Counter()
        self.failed_cell = ""  # a description of the last cell that raised, until it runs through
        self._failed_cell_id = self._cell_source = ""
        self._helper_calls: dict[int, str] = {}  # by line of the running cell
        self._namespace_before: Namespace = dict(namespace)
        namespace[_VARIABLE] = self

    @property
    def release(self) -> dict[str, Any]:
        """What `hw3 release` wrote into the first code cell: points, mistake_cost and versions."""
        release = self.namespace.get("EDITION")
        return release if isinstance(release, dict) else {}

    def get_givens(self) -> Givens:
        problem = self.namespace.get("PROBLEM")
        return self.homework.get_givens(problem) if isinstance(problem, Problem) else {}

    def create_mark_sheet(self) -> MarkSheet:
        cost = self.release.get("mistake_cost", MISTAKE_COST)
        return MarkSheet(self.get_givens(), self.release.get("points", {}), cost)

    def capture_answer(self, spec: ItemSpec, timeout_share: float = 1) -> Answer:
        """Capture an answer within the timeout, counting the running cell's earlier statements."""
        state = self.state
        if self._cell_source:
            state = replace(
                state, assignments={**state.assignments}, helper_results={**state.helper_results}
            )
            self._record_cell(state, self._cell_source, None, find_cell_line(self.namespace))
        try:
            return run_with_timeout(lambda: state.capture_answer(spec), timeout_share)
        except TimeoutError as error:
            return Answer(error=str(error), program=state.get_program(spec.name))

    def list_names_set_after(self, name: str) -> list[str]:
        """Return the names that cells have assigned since `name` was last assigned."""
        order = [*self.state.assignments]
        if name not in order or re.search(rf"(?m)^{name}\b", self._cell_source):
            return []
        return order[order.index(name) + 1 :]

    def note_helper_call(self, function_name: str) -> None:
        self._helper_calls.setdefault(find_cell_line(self.namespace), function_name)

    def begin_cell(self, source: str) -> None:
        self._cell_source, self._helper_calls = source, {}
        self._namespace_before = dict(self.namespace)

    def end_cell(self, result: Any) -> None:
        source = result.info.raw_cell if result.info else ""
        error = result.error_before_exec or result.error_in_exec
        self._record_cell(self.state, source, error)
        self.begin_cell("")
        if error:
            first_line = source.strip().partition("\n")[0]
            self._failed_cell_id = get_cell_id() or first_line
            self.failed_cell = (
                f"Cell [{result.execution_count}], which begins `{first_line:.60}`, stopped with"
                f" `{describe_error(error)}`."
            )
        elif self._failed_cell_id in (get_cell_id(), source.strip().partition("\n")[0]):
            self.failed_cell = ""

    def _record_cell(
        self, state: NotebookState, source: str, error: BaseException | None, end_line: int = 0
    ) -> None:
        """Report each statement of a cell to `state`, or only those above `end_line`."""
        cause = "" if isinstance(error, NotImplementedError | None) else describe_error(error)
        try:
            source = get_shell().transform_cell(source)
            statements = ast.parse(source).body
        except (SyntaxError, ValueError):
            names = {*re.findall(r"(?m)^(?:def +)?(\w+) *[=(]", source)}
            state.record_statement(source, names if cause else [], cause)
            return
        bound = {statement: {*find_bound_names(statement)} for statement in statements}
        before = self._namespace_before | {
            name: self.namespace.get(name) for names in bound.values() for name in names
        }
        for statement, names in bound.items():
            lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
            if end_line and lines[-1] >= end_line:
                break
            text = ast.get_source_segment(source, statement) or ""
            has_run = not (error and cause) or lines[-1] < get_error_line(error)
            state.record_statement(text, names, "" if has_run else cause)
            calls = filter(None, map(self._helper_calls.get, lines))
            state.track_helper_results(text, names, next(calls, ""), before)


def get_session(namespace: Namespace) -> Session:
    session = namespace.get(_VARIABLE)
    is_own = isinstance(session, Session) and session.namespace is namespace
    return session if is_own else Session(namespace, load_homework())  # type: ignore[return-value]


def get_shell() -> Any:
    """Return IPython's shell, or None outside a notebook."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def get_cell_id() -> str:
    """Return the running cell's ID. JupyterLab tells the kernel, but not every editor does."""
    request = getattr(get_shell(), "parent_header", None) or {}
    return request.get("metadata", {}).get("cellId", "")


def get_installed_versions(names: Sequence[str]) -> dict[str, str]:
    """Return each package's major and minor version, such as 2.4. A missing one is left out."""
    versions = {}
    for name in names:
        with suppress(PackageNotFoundError):
            full_version = python_version() if name == "python" else version(name)
            versions[name] = ".".join(full_version.split(".")[:2])
    return versions


def run_with_timeout[T](action: Callable[[], T], timeout_share: float = 1) -> T:
    """Call `action`. After `timeout_share` of TIMEOUT_SECONDS, interrupt it: TimeoutError.

    Only the main thread can be interrupted, so other threads have no timeout.
    """
    if threading.current_thread() is not threading.main_thread():
        return action()
    seconds = timeout_share * TIMEOUT_SECONDS
    deadline = time.process_time() + seconds
    finished, timed_out = threading.Event(), threading.Event()

    def interrupt_at_deadline() -> None:
        while not finished.wait(0.25):
            if time.process_time() > deadline:
                timed_out.set()
                _thread.interrupt_main()

    watchdog = threading.Thread(target=interrupt_at_deadline, daemon=True)
    try:
        try:
            watchdog.start()
            return action()
        finally:
            finished.set()
            watchdog.join()
    except KeyboardInterrupt:
        if not timed_out.is_set():
            raise
        raise TimeoutError(f"it ran for over {seconds:g} seconds: does a loop never end?") from None


def install_hooks(shell: Any) -> None:
    """Have IPython report each cell, and each call of a pass, to its namespace's session."""

    def get_own_session() -> Session:
        return get_session(shell.user_ns)

    shell.events.register("pre_run_cell", lambda info: get_own_session().begin_cell(info.raw_cell))
    shell.events.register("post_run_cell", lambda result: get_own_session().end_cell(result))
    helper_calls.add_watcher(
        helper_calls.PASSES, lambda name: get_own_session().note_helper_call(name)
    )
    if shell.last_execution_result:
        get_own_session().end_cell(shell.last_execution_result)


if get_shell():
    install_hooks(get_shell())
