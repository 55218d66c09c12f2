"""What a student calls: `hw3.check`, `hw3.hint`, `hw3.solved` and `hw3.summary`."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from hw3.homework import rendering
from hw3.homework.session import CheckedAnswer, Session, get_cell_id, get_session, run_with_timeout
from hw3.homework.specs import Problem
from hw3.marking.capture import passes_check, suppress_output
from hw3.marking.edit_search import Program, search_edits
from hw3.marking.engine import MarkSheet, merge_versions
from hw3.marking.functions import needs_search
from hw3.marking.graph import find_upstream_steps
from hw3.marking.helper_calls import raise_disabled, watch_helper
from hw3.marking.serialise import to_plain
from hw3.marking.spec import (
    Answer,
    Examples,
    FunctionSpec,
    ItemSpec,
    Mark,
    MatrixSpec,
    ValueSpec,
    Verdict,
    format_literal,
)

__all__ = ["Problem", "check", "hint", "solved", "summary"]


def check(name: str, examples: Examples = ()) -> None:
    """Say whether the notebook's answer called `name` is right, without giving the value.

    A function may state its test cases as `examples`, which are (arguments, result) pairs.
    """
    session = get_session(sys._getframe(1).f_globals)
    nbgrader_mode = os.getenv("NBGRADER_EXECUTION")
    if nbgrader_mode == "autograde":  # the cell's hidden block marks the answer
        if name in session.homework.items and not session.release.get("points", {}).get(name):
            session.state.convert_to_array(session.homework.items[name])
        return
    if not (spec := _find_spec(session, name, examples)):
        return
    with watch_helper():
        answer = capture_and_search(session, spec)
        sheet = _mark_in_context(session, spec, answer)
        mark = _add_advice(session, sheet.marks[name], answer)
    notes = [] if session.checked else [rendering.describe_version_mismatch(session.release)]
    if session.state.convert_to_array(spec):
        notes.append(f"`{name}` is now a NumPy array, so that you can compute with it.")
    checks = session.checked.setdefault(name, {})
    checks.pop(cell_id := get_cell_id(), None)  # the latest goes last
    checks[cell_id] = CheckedAnswer(spec, answer, _get_identity(session, spec))
    if isinstance(spec, ValueSpec) and _select_counted(checks).identity != checks[cell_id].identity:
        notes.append("For your marks, what counts is the value at the check below its own cell.")
    if not mark.earned and name in session.homework.hints:
        notes.append(f'For a hint, run `hw3.hint("{name}")` in a new cell.')
    max_points = sheet.max_points.get(name)
    rendering.show_check(mark, sheet.points[name], max_points, [*filter(None, notes)])
    if nbgrader_mode and max_points and mark.verdict is not Verdict.RIGHT:
        # nbgrader's Validate goes by exceptions alone.
        raise AssertionError(f"{name}: not yet. " + " ".join(mark.explanation()))


def hint(name: str, level: int | None = None) -> None:
    """Show help for the item `name`. Each call shows one more hint, or the first `level` ones."""
    session = get_session(sys._getframe(1).f_globals)
    if _find_spec(session, name):
        session.hint_counts[name] += 1
        rendering.show_hints(name, session.homework.hints[name], level or session.hint_counts[name])


def solved(*names: str) -> bool:
    """Return whether all these answers are right. If not, say which ones are still to do."""
    if not names:
        raise ValueError('name the answers, as in hw3.solved("softmax"), or use hw3.summary()')
    session = get_session(sys._getframe(1).f_globals)

    def is_right(name: str) -> bool:
        if session.state.passing.get(name, False) is session.namespace.get(name):
            return True
        if not (spec := _find_spec(session, name)) or name not in session.namespace:
            return False
        # This runs in grading too, where it must give up before its whole cell is stopped.
        answer = session.capture_answer(spec, timeout_share=0.5)
        return _add_answer(session.create_mark_sheet(), spec, answer).verdict is Verdict.RIGHT

    with watch_helper():
        unsolved = [name for name in names if not is_right(name)]
    if unsolved:
        print("This cell runs once these are right:", ", ".join(unsolved))
    return not unsolved


def summary() -> None:
    """Show each item's points so far, the total to expect, and what is blank or has not run."""
    if os.getenv("NBGRADER_EXECUTION"):
        return
    session = get_session(sys._getframe(1).f_globals)
    sheet, not_run, reassigned, blocked = session.create_mark_sheet(), [], [], []
    if not sheet.max_points and not session.checked:
        print("First run the notebook's cells from the top: Run > Run All Cells.")
        return
    specs = {name: _select_counted(checks).spec for name, checks in session.checked.items()}
    specs = {**session.homework.items, **specs}
    with watch_helper():
        for name in filter(specs.__contains__, sheet.max_points or session.checked):
            spec, checks = specs[name], session.checked.get(name, {})
            counted = _list_counted(spec, checks)
            answers = [each.answer for each in counted]
            if _get_identity(session, spec) not in [each.identity for each in counted]:
                if counted and isinstance(spec, ValueSpec):
                    reassigned.append(name)
                else:
                    answers.append(capture_and_search(session, spec))
            is_function = isinstance(spec, FunctionSpec)
            answer = merge_versions(answers) if is_function else answers[0]
            mark = _add_answer(sheet, spec, answer)
            if is_function and not mark.earned and (answer.value or [{}])[-1].get("broken_calls"):
                blocked.append(name)
            if name not in {*session.namespace, *session.state.assignments, *session.checked}:
                not_run.append(name)
    rendering.show_summary(
        sheet, session.release, not_run, reassigned, blocked, session.failed_cell
    )


def _find_spec(session: Session, name: str, examples: Examples = ()) -> ItemSpec | None:
    """Return the item `name`, or say that there is none."""
    if not isinstance(name, str):
        raise ValueError('give the name in quotes, as in hw3.check("Z_1")')
    spec = session.homework.items.get(name)
    if examples:  # the helper may come from a release that did not have these examples
        cases = [format_literal(list(arguments)) for arguments, _ in examples]
        own = FunctionSpec(name, name, [], cases, [to_plain(result) for _, result in examples])
        stated = [{"value": value} for value in own.expected_values]
        if (
            not isinstance(spec, FunctionSpec)
            or spec.cases[: len(cases)] != cases
            or not passes_check(spec, stated)
        ):
            return own
    if spec is None:
        similar = get_close_matches(name, session.homework.items, 1)
        advice = f"Did you mean {similar[0]!r}? " if similar else ""
        print(f"There is no check called {name!r}. {advice}A new item needs the next handout.")
    return spec


@np.errstate(all="ignore")
def capture_and_search(session: Session, spec: ItemSpec) -> Answer:
    """Capture an answer and, for a wrong function, search for small edits that explain it."""
    answer = session.capture_answer(spec)
    trials = answer.value or [] if isinstance(spec, FunctionSpec) else []
    program = answer.program or (trials and trials[0].get("program"))
    if not (isinstance(spec, FunctionSpec) and program and needs_search(spec, trials)):
        return answer
    if trials and trials[0].get("broken_calls"):
        return answer
    with suppress(TimeoutError), suppress_output(), watch_helper(spec.off_limits, raise_disabled):
        if trial := run_with_timeout(lambda: search_edits(spec, Program(*program))):
            return replace(answer, value=[*trials, trial])
    return answer


def _add_answer(sheet: MarkSheet, spec: ItemSpec, answer: Answer) -> Mark:
    if isinstance(spec, FunctionSpec) or sheet.givens:
        return sheet.add_answer(spec, answer)
    mark = Mark(spec, Verdict.BLANK, "First run the cell above that begins `PROBLEM =`.")
    sheet.marks[spec.name], sheet.points[spec.name] = mark, 0.0
    return mark


def _mark_in_context(session: Session, spec: ItemSpec, answer: Answer) -> MarkSheet:
    """Return a sheet with `answer` after the earlier answers. A right answer needs none."""
    sheet = session.create_mark_sheet()
    if _add_answer(sheet, spec, answer).verdict is Verdict.RIGHT or answer == Answer():
        return sheet
    sheet = session.create_mark_sheet()
    for name, earlier in session.homework.items.items():
        if name == spec.name:
            break
        if isinstance(earlier, FunctionSpec) and name in session.checked:
            _add_answer(sheet, earlier, _select_counted(session.checked[name]).answer)
        elif isinstance(earlier, ValueSpec) and name in session.namespace:
            _add_answer(sheet, earlier, session.capture_answer(earlier))
    _add_answer(sheet, spec, answer)
    return sheet


def _add_advice(session: Session, mark: Mark, answer: Answer) -> Mark:
    """Add to `mark` whatever in the state of the notebook keeps the answer from being right."""
    spec, namespace, givens = mark.item, session.namespace, session.get_givens()
    name = spec.name
    if mark.verdict is Verdict.RIGHT or (isinstance(spec, ValueSpec) and not givens):
        return mark
    if answer == Answer():
        return replace(mark, reason=_explain_missing_answer(session, spec))
    advice = ""
    if isinstance(spec, FunctionSpec):
        if broken := (answer.value or [{}])[0].get("broken_calls"):
            reason = (
                f"First fix `{broken[0]}`, which this function calls: it is wrong, or a cell has"
                " reused its name. Grading puts a correct one in its place, and may give more."
            )
            return replace(mark, reason=reason, needs_person=False)
    elif isinstance(spec, MatrixSpec):
        inputs = find_upstream_steps(name, spec.steps)
        overwritten = [
            key
            for key in sorted(inputs & givens.keys() & namespace.keys())
            if to_plain(namespace[key]) != to_plain(givens[key])
        ]
        newer = [key for key in session.list_names_set_after(name) if key in inputs - givens.keys()]
        if overwritten:
            advice = f"`{overwritten[0]}` no longer holds the given numbers. Run their cell again."
        elif newer and mark.verdict not in (Verdict.CARRIED, Verdict.BLANK):
            advice = f"You have set `{newer[0]}` since. First run this answer's cell again."
    return replace(mark, reason=f"{advice} {mark.reason}".strip())


def _explain_missing_answer(session: Session, spec: ItemSpec) -> str:
    name, namespace = spec.name, session.namespace
    if isinstance(spec, MatrixSpec) and not spec.is_marked:
        return f"This step is optional. To check it, set `{name}` above."
    if name not in namespace:
        reason = f"Python has not seen `{name}` yet. Run the cell above that defines it."
        own_names = namespace.keys() - {*session.homework.items, *session.get_givens()}
        for similar in get_close_matches(name, own_names, 1, cutoff=0.85):
            reason += f" If your `{similar}` is meant to be it, give it that name."
        return f"{reason} After a restart, run every cell above."
    if isinstance(spec, FunctionSpec):
        return f"`{name}` is not a function now. If a line reused its name, choose another."
    return f"`{name}` has no value yet: write your answer in place of the `...`."


def _select_counted(checks: dict[str, CheckedAnswer]) -> CheckedAnswer:
    """Return what the item's test cell saw or, if that cell is not recognised, the last check."""
    last = [*checks.values()][-1]
    return checks.get(f"check-{last.spec.name.replace('_', '-')}", last)


def _list_counted(spec: ItemSpec, checks: dict[str, CheckedAnswer]) -> list[CheckedAnswer]:
    """Return the checked answers of which grading takes the best. It retries after a NameError."""
    if isinstance(spec, ValueSpec):
        counted = [_select_counted(checks)] if checks else []
    else:
        counted = [each for each in checks.values() if "NameError" not in repr(each.answer)]
    return [each for each in counted if each.answer != Answer()]


def _get_identity(session: Session, spec: ItemSpec) -> object:
    value = session.namespace.get(spec.name)
    if isinstance(spec, FunctionSpec):
        return value if callable(value) else None
    with suppress_output():
        return repr(to_plain(value))
