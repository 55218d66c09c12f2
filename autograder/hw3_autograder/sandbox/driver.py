"""Take the steps of a job, in the student's process, and send out what each one gives."""

import ast
import io
import pickle
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np

import hw3.homework.selfcheck  # noqa: F401 (every notebook loads it)
from hw3.homework.session import Session
from hw3.homework.specs import Homework, load_default_homework
from hw3.marking import helper_calls
from hw3.marking.capture import run_cases, suppress_output
from hw3.marking.edit_search import define_program
from hw3.marking.introspection import Namespace, describe_error, is_environment_error
from hw3.marking.spec import Answer, FunctionSpec, Trial, ValueSpec
from hw3_autograder.sandbox.interpreter import Interpreter, catch_exception
from hw3_autograder.sandbox.limits import OUTPUT
from hw3_autograder.sandbox.plan import Assert, Capture, EndCell, Execute, Job, RunProgram, Step
from hw3_autograder.sandbox.repair import repair_function


def warm_up() -> None:
    """Run the code that every job runs, so that forked children inherit it. It loads no secret."""
    homework, namespace = load_default_homework(), {"cosine": np.dot}
    Interpreter(namespace).run("def softmax(Z): return cosine(Z, Z.T)")
    Session(namespace, homework).state.capture_answer(homework.items["softmax"])


def run_program(step: RunProgram) -> Trial | None:
    """Return the trial of a function with stand-ins or after a repair, or None if there is none."""
    item, program = step.item, step.program
    with suppress_output(), helper_calls.watch_helper(item.off_limits, helper_calls.raise_disabled):
        if item.solutions:
            return cast(Trial | None, repair_function(item, program, step.stand_ins))
        try:
            return {"outcomes": run_cases(item, define_program(program, item.name, step.stand_ins))}
        except Exception:  # its definition failed
            return None


class TruncatedOutput(io.StringIO):
    """Keeps the first OUTPUT characters that are printed."""

    def write(self, text: str) -> int:
        super().write(text[: max(0, OUTPUT - self.tell())])
        return len(text)


class Driver:
    def __init__(self, job: Job, namespace: Namespace, send: Callable[..., object]) -> None:
        self.job, self.namespace, self.send = job, namespace, send
        self.interpreter = Interpreter(namespace)
        homework = pickle.loads(job.homework) if job.homework else Homework({}, {})
        self.items, self.state = homework.items, Session(namespace, homework).state
        #: The values that their test cell has not made final, each as it was last seen.
        self.open_values: dict[str, str | None] = {
            name: None for name, item in self.items.items() if isinstance(item, ValueSpec)
        }
        self.captured: set[Capture] = set()
        self.waiting: dict[int, tuple[Execute, str]] = {}  # each with the name that it lacked
        sys.stdout = sys.stderr = self.output = TruncatedOutput()

    def run(self) -> None:
        for index, step in enumerate(self.job.steps):
            self._run_step(index, step)
            if isinstance(step, EndCell):
                self._run_waiting_statements()
        self.send(done=True)

    def _run_step(self, index: int, step: Step) -> None:
        if step in self.captured:
            return
        if index in self.job.skip:
            if isinstance(step, Capture) and isinstance(self.items[step.name], FunctionSpec):
                self.send(name=step.name, answer={"program": self.state.get_program(step.name)})
            return
        self.send(at=index)
        match step:
            case Execute():
                self._execute_statement(index, step)
            case EndCell():
                self._end_cell(index, step)
            case Capture():
                catch_exception(lambda: self._capture_answer(step))
            case Assert():
                self._run_test_cell(index, step)
            case RunProgram():
                catch_exception(lambda: self.send(step=index, value=run_program(step)))

    def _execute_statement(self, index: int, step: Execute) -> None:
        names, before = step.bound_names, dict(self.namespace)
        calls: list[str] = []
        with helper_calls.watch_helper(helper_calls.PASSES, calls.append):
            error = catch_exception(lambda: self.interpreter.run(step.code))
        if self.state.record_statement(step.code, names, describe_error(error) if error else ""):
            error = None
        if calls or not error:
            self.state.track_helper_results(step.code, names, calls[0] if calls else "", before)
        was_waiting = self.waiting.pop(index, None)
        if error:
            is_external = is_environment_error(error)
            self.send(step=index, error=describe_error(error), is_environment_error=is_external)
            for name in names & self.namespace.keys():  # in grading, an earlier value still counts
                del self.state.assignments[name]
        elif was_waiting:
            self.send(step=index, error="")
        if not error and not step.is_programming:  # given anew, even if the value is the same
            self.open_values.update(dict.fromkeys(names & self.open_values.keys()))
        if isinstance(error, NameError) and error.name and error.name not in self.namespace:
            self.waiting[index] = step, error.name
        elif not error and not was_waiting:  # a newer value outdates a statement that still waits
            self.waiting = {
                key: entry
                for key, entry in self.waiting.items()
                if not entry[0].bound_names & names
            }

    def _capture_answer(self, step: Capture) -> None:
        item = self.items[step.name]
        answer = self.state.capture_answer(item)
        if isinstance(item, ValueSpec) and answer.value is None:
            return
        if answer != Answer():
            self.send(name=step.name, answer=vars(answer))
        if isinstance(item, ValueSpec):
            self.state.convert_to_array(item)
            self.open_values.pop(step.name, None)
        elif answer.value:  # a name that it lacked may be defined further down
            errors = (outcome.get("error", "") for outcome in answer.value[0]["outcomes"])
            if not any(error.startswith("NameError") for error in errors):
                self.captured.add(step)

    def _run_waiting_statements(self) -> None:
        """Students run cells in any order, so a statement runs once the name it lacked is there."""
        while ready := [key for key, (_, name) in self.waiting.items() if name in self.namespace]:
            step, _ = self.waiting[index := min(ready)]
            self._run_step(index, step)
            self._send_changed_values(step.is_programming)

    def _end_cell(self, index: int, step: EndCell) -> None:
        if text := self.output.getvalue() if not self.output.closed else "":
            self.send(step=index, output=text)
        sys.stdout = sys.stderr = self.output = TruncatedOutput()
        self._send_changed_values(step.is_programming)

    def _send_changed_values(self, is_programming: bool) -> None:
        for name in self.open_values.keys() & self.namespace.keys():
            answer = self.state.capture_answer(self.items[name])
            if repr(answer.value) != self.open_values[name] and not is_programming:
                self.send(name=name, answer=vars(answer))
            self.open_values[name] = repr(answer.value)

    def _run_test_cell(self, index: int, step: Assert) -> None:
        """Run an instructor's test cell, and send the value of its last expression."""

        def run_cell() -> None:
            tree = ast.parse(step.code)
            last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, "<test>", "exec"), self.namespace)
            value = eval(ast.unparse(last), self.namespace) if last else None
            self.send(step=index, value=True if value is None else _convert_score(value))

        if error := catch_exception(run_cell):  # its message may quote a hidden test
            is_external = is_environment_error(error)
            self.send(step=index, error=type(error).__name__, is_environment_error=is_external)


def _convert_score(value: Any) -> object:
    """Return a truth value or a number as Python's own, and for anything else its type's name."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (bool, int, float) else type(value).__name__
