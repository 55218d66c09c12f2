"""The marking rules for an answer that is a function. `rules` numbers the rules."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from hw3.marking.diagnosis import collect_mistakes
from hw3.marking.display import describe_changed_lines, format_call, format_value
from hw3.marking.edits import count_operations
from hw3.marking.graph import Mistake
from hw3.marking.serialise import to_plain
from hw3.marking.spec import Edit, Failed, FunctionSpec, Mark, Trial, Verdict
from hw3.marking.tolerance import are_equal
from hw3.marking.transformations import Outcomes, find_faults, flatten_value, transpose_value

#: Code with this many operations is an attempt, even if its results are trivial.
MIN_OPERATIONS = 4
#: How many errors a typo counts as. Two typos cost less than one change, and three cost more.
TYPO_ERRORS = 0.4
NO_WORK = "It does none of the work."


def mark_function(
    item: FunctionSpec, trials: Iterable[Trial] | None, earlier: Mapping[str, Mark]
) -> Mark:
    """Return the best mark among `trials`: as written, with stand-ins, and after edits."""
    valid = [trial for trial in trials or () if _is_valid_trial(trial, item)]
    marks: list[Mark] = []
    aided_marks: list[Mark] = []  # of the versions that are right with stand-ins
    callees_are_right = False  # in the preceding trial, which is the same version without them
    for trial in (trial for trial in valid if "edit" not in trial):
        mark = _mark_trial(item, trial, earlier)
        if mark.verdict is not Verdict.RIGHT:
            marks.append(mark)
        elif not trial["stand_ins"]:
            return mark
        else:
            aided_marks.append(_mark_aided(mark, trial, marks[-1] if callees_are_right else None))
        callees_are_right = bool(trial.get("calls_are_right"))
    if aided_marks:
        return min(aided_marks, key=_count_errors)
    blank = Mark(item, Verdict.BLANK, f"`{item.name}` has not been written.")
    unedited = min(marks, key=_count_errors, default=blank)
    edited = [_mark_edited(item, trial, unedited) for trial in valid if "edit" in trial]
    return min([unedited, *edited], key=_count_errors)


def needs_search(item: FunctionSpec, trials: Iterable[Trial] | None) -> bool:
    """Return False if `trials` show that the function is right, or has just one known fault."""
    mark = mark_function(item, trials, {})
    has_one_cause = len(mark.faults) == 1 and mark.causes
    return not (has_one_cause or mark.verdict in (Verdict.RIGHT, Verdict.CARRIED))


def _count_errors(mark: Mark) -> float:
    """Return how much the explanation in `mark` finds wrong. The smallest explanation is used."""
    if not mark.earned:
        return 100 - mark.needs_person
    edit_count = mark.edit.changes + TYPO_ERRORS * mark.edit.typos if mark.edit else 0
    return len(mark.faults) + edit_count + (mark.verdict is Verdict.SLIPS) / 10


def has_trivial_results(item: FunctionSpec, outcomes: Outcomes) -> bool:
    """Return whether the results are all alike, or hold only constants, NaN and the arguments."""
    if any("error" in outcome for outcome in outcomes):
        return False

    def is_trivial(value: Any, arguments: list[Any]) -> bool:
        scalars = {repr(each).replace("-inf", "inf") for each in flatten_value(value)}
        if scalars <= {"nan", "inf"} or (isinstance(value, list) and len(scalars) == 1):
            return True
        if any(value in (argument, transpose_value(argument)) for argument in arguments):
            return True
        has_argument = isinstance(value, list) and any(part in arguments for part in value)
        return has_argument and all(is_trivial(part, arguments) for part in value)

    values = [outcome.get("value") for outcome in outcomes]
    arguments = (list(map(to_plain, item.build_arguments(i))) for i in range(len(values)))
    is_constant = len(values) > 1 and len(set(map(repr, values))) == 1
    return is_constant or all(map(is_trivial, values, arguments))


def _is_valid_trial(trial: Any, item: FunctionSpec) -> bool:
    """A trial comes from the process that ran the student's code, so it may hold anything."""
    match trial:
        case {"outcomes": [*outcomes], "stand_ins": [*_]} if len(outcomes) == len(item.cases):
            return all(isinstance(outcome, dict) for outcome in outcomes)
    return False


def _format_names(names: Any) -> str:
    return " and ".join(f"`{name!s:.40}`" for name in names[:5]) if isinstance(names, list) else ""


def _mark_aided(mark: Mark, trial: Trial, unaided: Mark | None) -> Mark:
    """Mark a function that is right only with stand-ins.

    `unaided` is its mark without them, if the student's own versions of those are right. Then an
    exception is the caller's fault. Another result is not: a right callee may round its own.
    """
    callees = _format_names(trial["stand_ins"])
    if not (unaided and any("error" in outcome for outcome in unaided.value or ())):
        reason = (
            f"It is right in itself, and fails only through its use of {callees}. That is wrong"
            " or inexact, or another cell reuses its name for something else."
        )
        return replace(mark, verdict=Verdict.CARRIED, reason=reason)
    mismatch = Mistake(
        f"your {callees} is called with arguments that it was not written for",
        "the shapes that its question states, such as columns and not a flat vector",
    )
    return replace(unaided, verdict=Verdict.MISTAKE, faults=[{mismatch: {}}], needs_person=False)


def _mark_trial(item: FunctionSpec, trial: Trial, earlier: Mapping[str, Mark]) -> Mark:
    outcomes = trial["outcomes"]
    results = [item.parse_outcome(outcome) for outcome in outcomes]
    passed = list(map(are_equal, results, item.expected_results))
    if all(passed):  # rule 1
        return Mark(item, Verdict.RIGHT)

    index = passed.index(False)
    comment = f"gave {format_value(outcomes[index].get('value'))}"[:600]
    if isinstance(failure := results[index], Failed):
        comment = f"raised {failure}" if "error" in outcomes[index] else f"{comment}\n{failure}"
    call = format_call(item.name, item.build_arguments(index))
    mark = Mark(
        item,
        Verdict.WRONG,
        "It goes wrong on the input below.",
        value=outcomes,
        example=call + f"\n{comment}".replace("\n", "\n# "),
        gave=outcomes[index].get("value"),
        right=item.expected_values[index],
    )
    if not is_attempt(item, trial, solutions=()):  # rule 2
        if any(outcome != {"value": None} for outcome in outcomes):
            return replace(mark, verdict=Verdict.BLANK, reason=NO_WORK)
        return replace(
            mark, verdict=Verdict.BLANK, reason=f"`{item.name}` returns nothing.", example=""
        )
    if faults := find_faults(item, outcomes, collect_mistakes(earlier.values())):  # rule 4
        return replace(mark, verdict=Verdict.MISTAKE, faults=faults)
    if parts := _describe_right_parts(item, results):
        return replace(mark, verdict=Verdict.SLIPS, reason=f"{parts} {mark.reason}", faults=[{}])
    if not is_attempt(item, trial, item.solutions):
        return replace(mark, verdict=Verdict.BLANK, reason=NO_WORK)
    if global_data := _format_names(trial.get("outside")):
        reason = f"It uses {global_data} from outside the function, and not from its arguments."
        mark = replace(mark, reason=f"{reason} {mark.reason}")
    return replace(mark, needs_person=True)  # rule 6


def is_attempt(item: FunctionSpec, trial: Trial, solutions: Sequence[str]) -> bool:
    """Return False for short code with trivial results, or with half the work of `solutions`."""
    try:
        operation_count, unread = _measure_code(trial["program"][0], item.name)
    except (LookupError, TypeError, ValueError, SyntaxError, RecursionError):  # it has no source
        return not has_trivial_results(item, trial["outcomes"])
    if trial.get("outside") and operation_count:
        return True
    if operation_count < MIN_OPERATIONS and has_trivial_results(item, trial["outcomes"]):
        return False
    has_error = any("error" in outcome for outcome in trial["outcomes"])
    if has_error or re.search("sklearn|scipy", str(trial["program"])):  # its length shows nothing
        return True
    measures = [_measure_code(solution, item.name) for solution in solutions]
    ignores_input = bool(unread.difference(*(indices for _, indices in measures)))
    is_short = measures and all(2 * operation_count <= count for count, _ in measures)
    return not (is_short and (ignores_input or operation_count < MIN_OPERATIONS))


@lru_cache(maxsize=1_000)
def _measure_code(source: str, name: str) -> tuple[int, set[int]]:
    """Return the operation count, and the indices of the parameters that `name` never reads."""
    functions = {getattr(node, "name", ""): node for node in ast.parse(source).body}
    nodes = list(ast.walk(functions[name]))
    parameters = [node.arg for node in nodes if isinstance(node, ast.arg)]
    read = {node.id for node in nodes if isinstance(node, ast.Name)}
    return count_operations(source), {i for i, each in enumerate(parameters) if each not in read}


def _describe_right_parts(item: FunctionSpec, results: list[Any]) -> str:
    """Name the parts that are right on every case, if the results have named parts."""
    pairs = list(zip(results, item.expected_results, strict=True))
    if not all(type(actual) is type(expected) is dict for actual, expected in pairs):
        return ""
    names = [key for key in pairs[0][1] if all(are_equal(a.get(key), b.get(key)) for a, b in pairs)]
    return f"It gets {' and '.join(names)} right, but not the rest." if names else ""


def _mark_edited(item: FunctionSpec, trial: Trial, unedited: Mark) -> Mark:
    """Return the mark for an edit that makes the function right, or else `unedited`."""
    match trial["edit"]:
        case {"before": str(), "after": str(), "changes": 0 | 1 | 2, "typos": 0 | 1 | 2} as fields:
            edit = Edit(fields["before"], fields["after"], fields["changes"], fields["typos"])
        case _:
            return unedited
    count = edit.changes + edit.typos
    if not count or _mark_trial(item, trial, {}).verdict is not Verdict.RIGHT:
        return unedited
    amount = ("one typo" if edit.typos else "one change") if count == 1 else "a few changes"
    reason = (
        f"Your code is {amount} away from working. The fault is in {describe_changed_lines(edit)}."
    )
    mark = replace(unedited, verdict=Verdict.NEARLY, reason=reason, edit=edit, faults=())
    return replace(mark, value=unedited.value or [], needs_person=False)
