"""Run a recovered notebook in the sandbox, leaving out each step that hangs or crashes."""

import json
import pickle
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from hw3.homework.specs import Homework, Problem
from hw3.marking.edit_search import Program
from hw3.marking.engine import merge_versions
from hw3.marking.functions import needs_search
from hw3.marking.graph import Formula, evaluate_step
from hw3.marking.spec import Answer, FunctionSpec, ItemSpec, Trial, ValueSpec, format_literal
from hw3_autograder.authoring.assignment import AssertItem, Assignment
from hw3_autograder.authoring.handout import get_text_files
from hw3_autograder.notebook import RecoveredNotebook, Statement
from hw3_autograder.sandbox import limits
from hw3_autograder.sandbox.plan import Assert, Capture, EndCell, Execute, Job, RunProgram, Step
from hw3_autograder.sandbox.runner import Sandbox

Message = dict[str, Any]
MAX_CACHED_TRIALS = 5_000


@dataclass
class ExecutionResult:
    """What came out of the sandbox, as plain data."""

    answers: dict[str, Answer] = field(default_factory=dict)
    output: dict[int, str] = field(default_factory=dict)  # by cell
    accidents: list[str] = field(default_factory=list)  # the steps that passed a limit or crashed
    notes: list[str] = field(default_factory=list)
    finished: bool = True
    #: For each name whose code raised an error that the student's machine may not, that error.
    environment_errors: dict[str, str] = field(default_factory=dict)


class _SentTrial(msgspec.Struct, omit_defaults=True):
    """The keys of a trial that a notebook's process may send. See `Answer`."""

    outcomes: list[dict[str, Any]]
    helper_call: str = ""
    program: tuple[str, str] | None = None
    calls: list[str] = []
    broken_calls: list[str] = []
    calls_are_right: bool = False
    outside: list[str] = []


def execute_notebook(
    notebook: RecoveredNotebook, assignment: Assignment, sandbox: Sandbox
) -> ExecutionResult:
    problem, homework = notebook.release.problem, assignment.homework
    steps, pickled = _plan_steps(notebook, assignment), _pickle_homework(homework, problem)
    job = Job(steps, sandbox.limits.memory_mb, pickled, get_text_files(problem))
    messages, accidents, finished = _run_job(job, sandbox)
    result = ExecutionResult(_collect_answers(messages, steps, homework), finished=finished)
    _add_failures(result, notebook, steps, messages, accidents)
    for name, item in assignment.items.items():
        if isinstance(item, FunctionSpec) and name in result.answers:
            result.answers[name] = add_assisted_trials(
                item, result.answers[name], homework, lambda step: _run_in_sandbox(step, sandbox)
            )
    return result


def _run_job(job: Job, sandbox: Sandbox) -> tuple[list[Message], dict[int, str], bool]:
    """Return the furthest run's messages, what stopped each skipped step, and if a run ended."""
    accidents: dict[int, str] = {}
    seconds_left = sandbox.limits.seconds * limits.STATEMENTS_PER_NOTEBOOK
    furthest: list[Message] = []
    while True:
        attempt = sandbox.attempt(job)
        messages = _parse_messages(attempt.lines, len(job.steps))
        if not attempt.accident and any("done" in message for message in messages):
            return messages, accidents, True
        furthest, seconds_left = max(furthest, messages, key=len), seconds_left - attempt.seconds
        last = next((message["at"] for message in reversed(messages) if "at" in message), None)
        if last is None or last in accidents:
            return furthest, accidents, False
        accidents[last] = attempt.accident or "it ended the Python process"
        is_late = seconds_left < 0 or time.monotonic() > sandbox.deadline
        if is_late or len(accidents) > limits.RESTARTS:
            return furthest, accidents, False
        job.skip.add(last)
        if isinstance(failed := job.steps[last], Capture):  # it would hang at each later check too
            job.skip.update(index for index, step in enumerate(job.steps) if step == failed)


def _plan_steps(notebook: RecoveredNotebook, assignment: Assignment) -> list[Step]:
    checkpoints, items = _find_checkpoints(notebook, assignment), assignment.items
    demonstrations = _find_demonstrations(notebook, assignment)
    versions: Counter[str] = Counter()
    steps: list[Step] = []
    for cell_index, cell in enumerate(notebook.cells):
        step_count = len(steps)
        for index, statement in enumerate(cell.statements):
            if name := checkpoints.get((cell_index, index)):
                steps.append(Capture(name, versions[name]))
            elif not statement.checked_item and statement not in demonstrations:
                names = statement.bound_names
                steps.append(Execute(cell_index, statement.code, names, cell.is_programming))
                versions.update(names)
        if isinstance(item := items.get(cell.graded_item), AssertItem):
            steps.append(Assert(item.name, item.source))
        if not all(isinstance(step, Capture) for step in steps[step_count:]):
            steps.append(EndCell(cell_index, cell.is_programming))
    functions = [name for name, item in items.items() if isinstance(item, FunctionSpec)]
    return steps + [Capture(name, versions[name]) for name in functions]


def _find_demonstrations(notebook: RecoveredNotebook, assignment: Assignment) -> set[Statement]:
    """Return the handout's statements under `hw3.solved` whose results no answer or test uses."""
    tests = (item.source for item in assignment.items.values() if isinstance(item, AssertItem))
    used_names, guarded = {*re.findall(r"\w+", "\n".join(tests))}, set()
    for cell in notebook.cells:
        for statement in cell.statements:
            template = cell.template_cell
            if not template or template.is_answer or statement.code not in template.source:
                used_names |= statement.used_names
            elif "hw3.solved(" in statement.code:
                guarded.add(statement)
    return {statement for statement in guarded if not statement.bound_names & used_names}


def _find_checkpoints(
    notebook: RecoveredNotebook, assignment: Assignment
) -> dict[tuple[int, int], str]:
    """Return the (cell index, statement index) of each check at which an answer is captured.

    For a value, that is the `hw3.check` in its test cell or, if that cell is gone, the last in
    another cell. A function is run at its test cell and at every check below it. Its best version
    counts, since no later answer is marked by what it returned.
    """
    in_test_cell, elsewhere = {}, {}
    repeated: dict[tuple[int, int], str] = {}
    for cell_index, cell in enumerate(notebook.cells):
        for index, statement in enumerate(cell.statements):
            name, position = statement.checked_item, (cell_index, index)
            if not (item := assignment.homework.items.get(name)):
                continue
            if isinstance(item, FunctionSpec) or name not in assignment.items:
                if (
                    name == cell.graded_item
                    or name in repeated.values()
                    or name not in assignment.items
                ):
                    repeated[position] = name
            elif name != cell.graded_item and not cell.is_programming:
                elsewhere[name] = position
            elif name == cell.graded_item and not cell.is_restored:
                in_test_cell[name] = position
    return repeated | {position: name for name, position in (elsewhere | in_test_cell).items()}


@lru_cache(maxsize=8)
def _pickle_homework(homework: Homework, problem: Problem) -> bytes:
    """Return what a notebook's process needs: the inputs, and no more results than a handout."""
    items: dict[str, ItemSpec] = {}
    for name, item in homework.items.items():
        if isinstance(item, FunctionSpec):
            items[name] = _remove_results(item)
        else:
            value = evaluate_step(name, item.steps, homework.get_givens(problem))
            items[name] = replace(item, steps={name: Formula(format_literal(value))}, variants=())
    return pickle.dumps(Homework(items, homework.problem, homework.given_sources))


@lru_cache(maxsize=256)
def _remove_results(item: FunctionSpec) -> FunctionSpec:
    """Return `item` without solutions, known mistakes and the hidden cases' expected values."""
    stripped = replace(
        item, expected_values=item.public.expected_values, mistaken_outcomes=(), solutions=()
    )
    _ = stripped.pickled_arguments, stripped.public.expected_results  # cached for each child
    return stripped


def _parse_messages(lines: list[bytes], step_count: int) -> list[Message]:
    """Return the well-formed messages. Student code can write any bytes here."""
    messages = []
    for line in lines:
        try:
            message = json.loads(line) if len(line) < limits.MB and _is_shallow(line) else None
        except ValueError:
            continue
        if isinstance(message, dict) and all(
            type(message[key]) is int and 0 <= message[key] < step_count
            for key in message.keys() & {"at", "step"}
        ):
            messages.append(message)
    return messages


def _is_shallow(line: bytes) -> bool:
    """Return whether brackets nest less than about 30 deep, as they do in any real answer."""
    if len(line) < 30:
        return True
    brackets = re.sub(rb'"(?:\\.|[^"\\])*+"?|[^][{}"]+', b"", line)
    for _ in range(15):
        brackets = brackets.replace(b"[]", b"").replace(b"{}", b"")
    return not brackets


def _collect_answers(
    messages: list[Message], steps: list[Step], homework: Homework
) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    versions: dict[str, list[Answer]] = defaultdict(list)
    for message in messages:
        if "value" in message and isinstance(step := steps[message.get("step", 0)], Assert):
            answers[step.name] = Answer(message["value"])
        elif item := homework.items.get(str(message.get("name"))):
            with suppress(msgspec.ValidationError):
                answer = replace(msgspec.convert(message.get("answer"), Answer), error="")
                if isinstance(item, ValueSpec):
                    texts = {
                        "typed": answer.typed[: limits.OUTPUT],
                        "helper_call": answer.helper_call[:80],
                    }
                    answers[item.name] = Answer(answer.value, **texts)  # type: ignore[arg-type]
                else:
                    versions[item.name].append(
                        replace(answer, value=[*_validate_trials(answer.value, item)])
                    )
    return answers | {name: merge_versions(each) for name, each in versions.items()}


def _validate_trials(trials: Any, item: FunctionSpec) -> Iterator[Trial]:
    for trial in msgspec.convert(trials or [], list[_SentTrial]):
        if len(trial.outcomes) == len(item.cases):
            fields = msgspec.structs.asdict(trial)
            yield {key: value for key, value in fields.items() if value} | {"stand_ins": []}


def _add_failures(
    result: ExecutionResult,
    notebook: RecoveredNotebook,
    steps: list[Step],
    messages: list[Message],
    accidents: dict[int, str],
) -> None:
    """Add each cell's output to `result`, and each error to the answers that it affects."""
    failures: dict[int, tuple[str, bool]] = {}  # the error, and whether it may not be the student's
    for message in messages:
        step = steps[message["step"]] if "step" in message else None
        if isinstance(step, EndCell):
            result.output[step.cell] = str(message.get("output", ""))[: limits.OUTPUT]
        elif isinstance(step, Execute | Assert) and "error" in message:
            error = str(message["error"])[:300]
            failures[message["step"]] = error, bool(message.get("is_environment_error"))
    # The limits are the grader's own, so passing one may not be the student's fault either.
    failures |= {index: (accident, True) for index, accident in accidents.items()}
    for index, (error, is_external) in sorted(failures.items()):
        if not error or isinstance(step := steps[index], RunProgram):
            continue
        if isinstance(step, Execute | EndCell):
            anchor = notebook.cells[step.cell].anchor
            names = {
                *getattr(step, "bound_names", ()),
                anchor.item if anchor and anchor.is_answer else "",
            }
            location = (
                f"near `{anchor.item}`" if anchor and anchor.item else "outside the questions"
            )
            result.output[step.cell] = f"{result.output.get(step.cell, '')}\n{error}".strip()
        else:
            names, location = {step.name}, f"in `{step.name}`"
        for name in names:
            answer = result.answers.get(name, Answer())
            result.answers[name] = replace(answer, error=answer.error or error)
            if is_external:
                result.environment_errors.setdefault(name, error)
        if index in accidents:
            result.accidents.append(f"Code {location} was stopped: {error}.")
        elif is_external:
            result.notes.append(f"A statement {location} was skipped: `{error}`")
    result.accidents = [*dict.fromkeys(result.accidents)]
    result.notes = [*dict.fromkeys(result.notes)][:10]


@np.errstate(all="ignore")
def add_assisted_trials(
    item: FunctionSpec,
    answer: Answer,
    homework: Homework,
    run_program: Callable[[RunProgram], Trial | None],
) -> Answer:
    """Add to a wrong function's trials those that need correct solutions.

    Each version is run with a correct stand-in for the other items that it calls, so that an error
    costs once. If the function is still unexplained, its first and last versions are repaired.
    """
    programs = [Program(*each["program"]) for each in answer.value or () if "program" in each]
    programs += [Program(*answer.program)] if answer.program else []
    if not programs:
        return answer
    stand_ins = _join_solutions(homework, item.name)

    def try_stand_ins(program: Program, names: list[str]) -> list[Trial]:
        step = RunProgram(_remove_results(item), program, stand_ins)
        trial = run_program(step) if names and program.source else None
        return [{"outcomes": trial.get("outcomes"), "stand_ins": names}] if trial else []

    trials: list[Trial] = []
    if answer.program:  # it may have hung in a function that it calls
        words = {*re.findall(r"\w+(?=\()", programs[-1].source)} - {item.name}
        trials += try_stand_ins(programs[-1], sorted(words & homework.items.keys()))
    for trial in answer.value or ():
        names = trial.get("broken_calls") or trial.get("calls", [])
        trials += [trial, *try_stand_ins(Program(*trial.get("program", [""])), names)]
    if needs_search(item, trials):
        for program in dict.fromkeys([programs[0], programs[-1]]):
            repaired = run_program(RunProgram(item, program, stand_ins)) if program.source else None
            trials += [repaired] if repaired and "edit" in repaired else []
    return replace(answer, value=trials or None)


@lru_cache(maxsize=256)
def _join_solutions(homework: Homework, excluded_name: str) -> str:
    items = (item for item in homework.items.values() if isinstance(item, FunctionSpec))
    return "\n".join(item.solutions[0] for item in items if item.name != excluded_name)


#: A program's job holds nothing else of its notebook, so equal programs share one result.
_trials_by_step: dict[RunProgram, Trial | None] = {}


def _run_in_sandbox(step: RunProgram, sandbox: Sandbox) -> Trial | None:
    with suppress(KeyError):
        return _trials_by_step[step]
    if time.monotonic() > sandbox.deadline:
        return None
    attempt = sandbox.attempt(Job([step], sandbox.limits.memory_mb))
    values = [message.get("value") for message in _parse_messages(attempt.lines, 1)]
    trial = next((value for value in values if isinstance(value, dict)), None)
    if not attempt.accident and len(_trials_by_step) < MAX_CACHED_TRIALS:
        _trials_by_step[step] = trial
    return trial
