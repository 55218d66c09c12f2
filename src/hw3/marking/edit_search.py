"""Search for one or two small edits that make a student's function pass its cases.

The search depends only on the item and on the text of a `Program`, and is bounded by a count of
steps. So it gives the same result in the check and in grading, on a busy machine or an idle one.
It runs the student's code, which in grading must happen inside the sandbox.
"""

import builtins
import pickle
import re
import symtable
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from difflib import get_close_matches
from traceback import walk_tb
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from hw3.marking.edits import TYPO, count_operations, list_candidates
from hw3.marking.functions import TYPO_ERRORS
from hw3.marking.introspection import Namespace, get_source
from hw3.marking.serialise import to_plain
from hw3.marking.spec import Edit, Failed, FunctionSpec, Outcome, Trial
from hw3.marking.tolerance import are_equal, compute_signature
from hw3.marking.transformations import flatten_value

#: A loop iteration or a call in the edited code is a step, and so is compiling 10 characters.
SEARCH_STEPS, CALL_STEPS, CHARACTERS_PER_STEP = 60_000, 3_000, 10
#: The further charge for a version that uses scikit-learn, whose calls take milliseconds.
SKLEARN_STEPS = 150
#: How many of the most promising first edits are combined with a second one.
BEAM_WIDTH = 5
MAX_SOURCE_LENGTH, MAX_OBJECT_BYTES = 6_000, 200_000
FILENAME, IMPORTS = "<edited>", "import numpy as np, hw3"
MONITORING_ID = 4  # an identifier that sys.monitoring does not reserve
STEP_EVENTS = sys.monitoring.events.JUMP, sys.monitoring.events.PY_START


class Program(NamedTuple):
    """A student's function as text that runs without the notebook."""

    source: str  # the function and the student's helpers for it. Only this is edited.
    prelude: str = ""  # definitions of the other global names that it uses


def extract_program(
    name: str, namespace: Namespace, exercise_names: Collection[str], source: str = ""
) -> Program:
    """Return the program of the function `name`, or an empty one if it cannot be written as text.

    `source` is the function's definition, if a syntax error kept it out of `namespace`.
    """
    source = source or get_source([name], namespace)
    prelude: list[str] = []
    helpers, visited, pending = [source], {name}, [(source, True)]
    while pending:
        text, is_editable = pending.pop()
        used = _find_global_names(text) - visited
        for missing in used - namespace.keys() - vars(builtins).keys():  # it may be misspelt
            used.update(get_close_matches(missing, set(exercise_names) - visited, 1))
        for other in sorted(used & namespace.keys()):
            visited.add(other)
            if definition := get_source([other], namespace):
                is_helper = is_editable and other not in exercise_names
                (helpers if is_helper else prelude).insert(0, definition)
                pending.append((definition, is_helper))
                if namespace[other].__name__ not in (other, "<lambda>"):
                    prelude.append(f"{other} = lambda *args: {namespace[other].__name__}(*args)")
            elif callable(namespace[other]) or other not in vars(builtins):
                prelude.insert(0, _serialise_global(other, namespace))
    if not source or "" in prelude:
        return Program("")
    return Program("\n\n".join(helpers), "\n".join(prelude))


def _find_global_names(source: str) -> set[str]:
    try:
        tables = [symtable.symtable(source, FILENAME, "exec")]
    except SyntaxError:
        return set(re.findall(r"\w+", source))
    for table in tables:
        tables += table.get_children()
    return {each.get_name() for table in tables for each in table.get_symbols() if each.is_global()}


def _serialise_global(name: str, namespace: Namespace) -> str:
    """Return a statement that gives `name` a copy of its value, or "" if there is none."""
    with suppress(Exception):  # the student's own classes may raise anything
        if isinstance(value := eval(name, namespace), ModuleType):  # `eval` runs a lazy import
            return f"import {value.__name__} as {name}"
        if len(data := pickle.dumps(value)) < MAX_OBJECT_BYTES and b"__main__" not in data:
            return f"{name} = __import__('pickle').loads({data!r})"
    return ""


def define_program(program: Program, name: str, stand_ins: str = "") -> Callable[..., Any]:
    """Return the function `name`. The source `stand_ins` overrides the prelude."""
    namespace: Namespace = {}
    exec(f"{IMPORTS}\n{program.prelude}\n{stand_ins}\n{program.source}", namespace)
    return namespace[name]


class StepLimitError(BaseException):
    """An edited function passed a limit. It is no Exception, so that function cannot catch it."""


class Probe(NamedTuple):
    """How one version of a function fares, up to the first case that it fails."""

    passed_count: int
    case_index: int = -1  # -1 if it passes every case
    result: Any = None
    error_line: int = 0  # where it raised an exception
    missing_name: str = ""


class Tester:
    """Runs versions of a program's source on an item's cases."""

    def __init__(self, item: FunctionSpec, program: Program, stand_ins: str = "") -> None:
        self.item, self.program = item, program
        self.setup = compile(f"{IMPORTS}\n{program.prelude}\n{stand_ins}", "", "exec")
        self.order = list(range(len(item.cases)))
        self.step_count = self.step_limit = 0
        self.probes: dict[str, Probe] = {}
        self.baseline = self.probe(program.source)
        self.order.sort(key=lambda index: index != self.baseline.case_index)

    def passes(self, source: str) -> bool:
        return self.probe(source).case_index < 0

    def probe(self, source: str) -> Probe:
        if source not in self.probes:
            self.probes[source] = self._find_failure(source)
        return self.probes[source]

    def _find_failure(self, source: str) -> Probe:
        for count, (index, outcome) in enumerate(self._run_cases(source, self.order)):
            if outcome == {"value": self.item.expected_values[index]}:
                continue
            result = self.item.parse_outcome(outcome)
            if not are_equal(result, self.item.expected_results[index]):
                return Probe(count, index, result, *outcome.get("location", ()))
        return Probe(len(self.order))

    def build_trial(self, source: str) -> Trial:
        """Return the trial of `source`, whose outcomes end at the first exception."""
        outcomes = [outcome for _, outcome in self._run_cases(source, sorted(self.order))]
        return {"outcomes": outcomes, "stand_ins": []}

    def _run_cases(self, source: str, order: list[int]) -> Iterator[tuple[int, Outcome]]:
        self.step_count += 20 + len(source) // CHARACTERS_PER_STEP
        self.step_count += SKLEARN_STEPS if "sklearn" in source + self.program.prelude else 0
        self.namespace: Namespace = {}
        function = None
        for index in order:
            input_size = len(self.item.pickled_arguments[index])
            self.step_limit = self.step_count + min(CALL_STEPS, 200 + 2 * input_size)
            try:
                function = function or self._define_function(source)
                with np.errstate(all="ignore"):
                    value = to_plain(function(*self.item.build_arguments(index)))
            except (Exception, SystemExit, StepLimitError) as error:
                frames = walk_tb(error.__traceback__)
                lines = [line for frame, line in frames if frame.f_code.co_filename == FILENAME]
                name = error.name if type(error) is NameError else ""
                yield index, {"error": type(error).__name__, "location": ([0, *lines][-1], name)}
                return
            yield index, {"value": value}

    def _define_function(self, source: str) -> FunctionType:
        exec(self.setup, self.namespace)
        if sys.monitoring.get_tool(MONITORING_ID) is None:
            sys.monitoring.use_tool_id(MONITORING_ID, __name__)
        for event in STEP_EVENTS:
            sys.monitoring.register_callback(MONITORING_ID, event, self._count_step)
        codes = [compile(source, FILENAME, "exec")]
        for code in codes:
            codes += [each for each in code.co_consts if isinstance(each, CodeType)]
            sys.monitoring.set_local_events(MONITORING_ID, code, sum(STEP_EVENTS))
        exec(codes[0], self.namespace)
        return self.namespace[self.item.name]

    def _count_step(self, *event: object) -> None:
        """Raise past the step limit, or for a variable that is huge or contains itself.

        A list that doubles would fill the memory within the limit. NumPy hangs on a cyclic one.
        """
        self.step_count += 1
        if self.step_count > self.step_limit:
            raise StepLimitError
        for value in sys._getframe(1).f_locals.values():
            is_cyclic = type(value) is list and value and value[-1] is value
            if is_cyclic or sys.getsizeof(value) > MAX_OBJECT_BYTES:
                raise StepLimitError


def search_edits(item: FunctionSpec, program: Program) -> Trial | None:
    """Return the trial of `program` after the cheapest edits that explain it, if there are any."""
    tester = Tester(item, program)
    edit = find_edit(tester)
    return tester.build_trial(edit.after) | {"edit": vars(edit)} if edit else None


def find_edit(tester: Tester, max_errors: float = 2, steps: int = SEARCH_STEPS) -> Edit | None:
    """Return edits that make the function right, and count as at most `max_errors` errors."""
    source, baseline = tester.program.source, tester.baseline
    if not 0 < len(source) <= MAX_SOURCE_LENGTH or tester.passes(source):
        return None
    step_limit = tester.step_count + steps
    baseline = baseline._replace(passed_count=0)  # its failing case is now the first
    promising: dict[object, tuple[float, Edit, Probe]] = {}
    start = _score_progress(tester.item, baseline)
    for edit, probe in _try_edits(tester, Edit(source, source), baseline, max_errors, step_limit):
        if probe.case_index < 0:
            return edit
        if (progress := _score_progress(tester.item, probe)) > start:
            key = probe.error_line, probe.case_index, compute_signature(probe.result)
            promising.setdefault(key, (progress, edit, probe))
    ranked = sorted(promising.values(), key=lambda entry: (entry[1].changes, -entry[0]))
    for _, first, first_probe in ranked[:BEAM_WIDTH]:
        for edit, probe in _try_edits(tester, first, first_probe, max_errors, step_limit):
            if probe.case_index < 0:
                return edit
    return None


def _try_edits(
    tester: Tester, base: Edit, probe: Probe, max_errors: float, step_limit: int
) -> Iterator[tuple[Edit, Probe]]:
    """Yield each further edit of `base.after`, whose own result is `probe`."""
    source, spare = base.after, max_errors - base.changes - TYPO_ERRORS * base.typos
    if spare < (TYPO_ERRORS if isinstance(probe.result, Failed) else 1):  # a typo always raises
        return
    candidates = list_candidates(source, set(tester.namespace))
    if probe.missing_name:  # only an edit that removes or defines that name can help
        name = probe.missing_name
        candidates = [each for each in candidates if name in each.text + source[slice(*each[1:3])]]
    if probe.error_line:  # try that line first
        lines = {each: source.count("\n", 0, each.start) + 1 for each in candidates}
        candidates.sort(key=lambda each: (each.rank > TYPO, lines[each] != probe.error_line))
    # Code must do some work for each change, or the edits would write the solution.
    has_changes = spare >= 1 and any(each.rank > TYPO for each in candidates)
    allows_change = has_changes and count_operations(source) > 2 * base.changes
    for candidate in candidates:
        is_typo = candidate.rank == TYPO
        if tester.step_count > step_limit or not (is_typo or allows_change):
            return
        after = candidate.apply(source)
        edit = Edit(base.before, after, base.changes + (not is_typo), base.typos + is_typo)
        yield edit, tester.probe(after)


def _score_progress(item: FunctionSpec, probe: Probe) -> float:
    """Return the count of passed cases, plus a fraction for how near the failing one is."""
    if probe.error_line or isinstance(probe.result, Failed):
        fraction = probe.error_line / 1000 - bool(probe.missing_name) / 2000
        return probe.passed_count + (fraction or 0.3 * ("SyntaxError" not in probe.result))
    expected = item.expected_results[probe.case_index]
    actual, target = (
        [f"{each:.4g}" if isinstance(each, float) else each for each in flatten_value(result)]
        for result in (probe.result, expected)
    )
    overlap = len({*actual} & {*target}) / len({*actual, *target, None})
    return probe.passed_count + 0.4 + 0.1 * (len(actual) == len(target)) + 0.4 * overlap
