"""The marking rules for an answer that is a shape or a matrix. `rules` lists the rules."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from hw3.arrays import Array
from hw3.marking import parsers
from hw3.marking.diagnosis import collect_mistakes, find_faults, sort_causes
from hw3.marking.graph import Mistake, Steps, evaluate_step
from hw3.marking.matrix_diff import Comparison, Diff, EvaluationPath, list_paths
from hw3.marking.spec import Answer, Edit, Givens, Mark, MatrixSpec, ValueSpec, Verdict
from hw3.marking.tolerance import all_close, is_close

#: A single entry that is off by at most this many units of its last digit is an arithmetic slip.
MAX_SLIP_UNITS = 3

TRANSPOSED = Mistake("the matrix is transposed", "what the rows and the columns stand for")
SCALED = Mistake("the result is off by a constant factor", "the formula's sign and constants")
SHIFTED = Mistake("one constant is added to every entry", "the terms of the formula")
ROUNDED = Mistake("the entries are rounded to under two decimals", "two decimals are needed")
BINARY = Mistake("each positive entry is replaced by 1", "the size of each entry matters")
NORMALISED = Mistake("each row or column is divided by its sum", "what the question asks for")
REORDERED = Mistake("the rows or columns are in another order", "the order that the question gives")
DIAGONAL = Mistake("only the diagonal is filled in wrongly", "what an entry (i, i) stands for")
ONE_SIDED = Mistake("each pair is counted in one direction only", "why the matrix is symmetric")


@dataclass(frozen=True)
class CacheKey:
    """Holds `arguments` under a hashable `key`. They keep the key's ids from being reused."""

    key: Hashable
    arguments: tuple[Any, ...] = field(compare=False)


def mark_value(
    item: ValueSpec, answer: Answer, earlier: Mapping[str, Mark], givens: Givens
) -> Mark:
    """Mark a shape or a matrix. The same answer after the same `earlier` marks is marked once."""
    is_optional = not getattr(item, "is_marked", True)  # such an answer never changes any points
    earlier = {
        name: mark
        for name, mark in earlier.items()
        if is_optional or getattr(mark.item, "is_marked", True)
    }
    context = [
        id(mark) if isinstance(mark.item, ValueSpec) else (mark.item, mark.earned, *mark.causes)
        for mark in earlier.values()
    ]
    key = item, repr(answer.value), answer.typed, *context, *givens, *map(id, givens.values())
    return _mark_value(CacheKey(key, (item, answer, earlier, dict(givens))))


@lru_cache(maxsize=2048)
@np.errstate(all="ignore")  # an answer may hold any number
def _mark_value(request: CacheKey) -> Mark:
    item, answer, earlier, givens = request.arguments
    path = EvaluationPath(item, givens, earlier)
    expected, mark = path.result, _follow_path(Mark(item, Verdict.WRONG), path)
    try:
        if answer.value is None:
            mark = replace(mark, verdict=Verdict.BLANK, reason=f"`{item.name}` has no value.")
        elif isinstance(item, MatrixSpec):
            value = parsers.parse_matrix(answer.value)
            if value.squeeze().shape == expected.squeeze().shape:
                value = value.reshape(expected.shape)
            mark = _mark_matrix(item, replace(mark, value=value), earlier, givens)
        else:
            value = parsers.parse_shape(answer.value, givens, max(2, len(expected)))
            mark = _mark_shape(replace(mark, value=value), earlier, givens)
    except parsers.FormError as error:
        mark = replace(mark, reason=f"`{item.name}` could not be read. {error}", needs_person=True)
    if not answer.typed:
        return mark
    reason = "Python cannot read it as typed: its brackets, commas or minus signs are off."
    fixed = parsers.format_matrix_literal(item.name, answer.value, answer.typed)
    return replace(
        mark,
        verdict=Verdict.NEARLY
        if mark.verdict in (Verdict.RIGHT, Verdict.CARRIED)
        else mark.verdict,
        reason=f"{reason} {mark.reason}".strip(),
        edit=Edit(answer.typed, fixed, typos=1),
    )


def recover_typed_matrix(item: ValueSpec, source: str, givens: Givens) -> list[Any] | None:
    """Return the matrix that `source` assigns to `item`, whatever its brackets and commas."""
    if not (givens and isinstance(item, MatrixSpec)):
        return None
    return parsers.parse_matrix_literal(
        item.name, source, EvaluationPath(item, givens).result.shape
    )


def _mark_shape(mark: Mark, earlier: Mapping[str, Mark], givens: Givens) -> Mark:
    item, actual, expected = mark.item, tuple(mark.value), tuple(mark.right)
    assert isinstance(item, ValueSpec)
    if expected in (actual, (*actual, 1)) or actual == (*expected, 1):
        return replace(mark, verdict=Verdict.RIGHT)
    if len(actual) != len(expected):
        reason = f"This shape has {len(expected)} sizes, not {len(actual)}."
        reason += " Without quotes, `*` multiplies them." if actual == (np.prod(expected),) else ""
        return replace(mark, reason=reason, needs_person=bool(np.isfinite(actual).all()))
    wrong_sizes = _pair_wrong_sizes(mark)
    axes = [axis for axis in range(len(actual)) if actual[axis] != expected[axis]]
    names = " and of ".join(["rows", "columns"][axis] for axis in axes if len(actual) == 2)
    mark = replace(mark, reason=f"The number of {names or 'entries along an axis'} is wrong.")
    shapes = [
        other
        for other in earlier.values()
        if type(other.item) is type(item) and np.shape(other.value) == np.shape(other.right) != ()
    ]
    # An answer that was already wrong in two sizes of other shapes has been pasted.
    repeats = [other for other in shapes if tuple(other.value) == actual]
    misses = sum(
        len(_pair_wrong_sizes(other)) for other in repeats if tuple(other.right) != expected
    )
    if misses >= 2 or not (np.isfinite(actual).all() and min(actual) >= 1):
        return mark

    def reproduces_answer(changes: Steps) -> bool:
        return actual == tuple(evaluate_step(item.name, item.steps, givens, changes))

    seen = collect_mistakes(earlier.values())
    faults = find_faults(item.variants, reproduces_answer, seen)
    sources = [other for other in shapes if wrong_sizes & _pair_wrong_sizes(other)]
    is_carried = wrong_sizes <= {pair for other in sources for pair in _pair_wrong_sizes(other)}
    if is_carried and not (faults and faults[0].keys() & seen):
        reason = (
            f"It follows from the sizes in your `{sources[0].item.name}`, where the error lies."
        )
        return replace(mark, verdict=Verdict.CARRIED, reason=reason)
    if faults := faults or ([{TRANSPOSED: {}}] if actual == expected[::-1] else []):
        return replace(mark, verdict=Verdict.MISTAKE, reason="", faults=faults)
    (size, expected_size), *more = wrong_sizes
    is_given = any(np.array_equal(size, value) for value in (1, *givens.values()))
    similarity = SequenceMatcher(None, f"{size:.0f}", f"{expected_size:.0f}").ratio()
    if not (more or is_given) and similarity > 0.6:
        return replace(mark, verdict=Verdict.SLIPS, reason="One size looks mistyped.", share=0.5)
    return mark  # wrong sizes leave nothing for a person to judge


def _pair_wrong_sizes(mark: Mark) -> set[tuple[float, float]]:
    """Return (actual, expected) for each size of a shape that differs."""
    return {pair for pair in zip(mark.value, mark.right, strict=True) if pair[0] != pair[1]}


def _mark_matrix(item: MatrixSpec, mark: Mark, earlier: Mapping[str, Mark], givens: Givens) -> Mark:
    answer = mark.value
    if all_close(answer, mark.right):  # rule 1
        return replace(mark, verdict=Verdict.RIGHT)
    paths, seen = list_paths(item, earlier, givens), collect_mistakes(earlier.values())
    followed = next((path for path in paths if all_close(answer, path.result)), None)
    if followed and not followed.sources:  # computed from a correctly rounded answer
        return replace(mark, verdict=Verdict.RIGHT)
    comparison = Comparison(answer, [path for path in paths if path.is_attempted])

    explaining_paths: list[EvaluationPath] = []

    def reproduces_answer(changes: Steps) -> bool:
        found = [path for path in comparison.paths if all_close(answer, path.evaluate(changes))]
        explaining_paths.extend(found)
        return bool(found)

    if not np.isfinite(answer).all():
        faults = find_faults(item.variants, reproduces_answer, seen, max_new=1)
        return replace(mark, faults=faults, reason="It holds an infinity or NaN.")
    closest, inferred = comparison.closest, comparison.inferred[comparison.closest]
    # An idempotent step's result serves as its input too: ReLU's mask can be read off A or Z.
    revealed = {step: answer for step in inferred if inferred[step] is answer}
    mark = _follow_path(replace(mark, revealed=revealed), closest)
    if followed:  # rule 3
        return _mark_carried(mark, followed, comparison.is_trivial)

    diff = comparison.find_smallest_diff(seen)
    copied = comparison.find_copied_input({*givens, *earlier})
    # The fewer entries differ, the likelier it is that a new mistake matches by coincidence.
    is_far = not comparison.is_trivial and not (diff and diff.mismatch_count == 1)
    max_new = 2 if is_far and comparison.changed_count >= 3 else 1
    max_new = 0 if diff and diff.step == item.name and not copied and _is_slip(diff) else max_new
    general = [
        (mistake, path)
        for path in comparison.paths
        for mistake in _iter_general_mistakes(answer, path, comparison.baseline)
        if max_new or mistake in seen
    ]
    general.sort(key=lambda pair: pair[0] not in seen)
    max_new = 0 if general and general[0][0] in seen else max_new
    faults = find_faults(item.variants, reproduces_answer, seen, max_new)
    has_worked = any(
        other.earned and other.item.question == item.question for other in earlier.values()
    )
    # A mistake may give a constant too. That is believed only after real work in the question.
    if comparison.is_trivial and not (faults and has_worked and comparison.changed_count):  # rule 2
        reason = f"It is `{copied}` unchanged." if copied else "All its entries are the same."
        needs_person = bool(faults and has_worked)
        return replace(mark, verdict=Verdict.BLANK, reason=reason, needs_person=needs_person)
    if copied:
        return replace(mark, faults=faults, reason=f"It is `{copied}` unchanged.")
    if general and not faults:
        mistake, path = general[0]
        faults, explaining_paths = [{mistake: {}}], [path]
        mark = replace(mark, revealed={item.name: answer.T}) if mistake is TRANSPOSED else mark
    if faults:  # rule 4
        mark = _follow_path(mark, explaining_paths[0])
        return replace(mark, verdict=Verdict.MISTAKE, faults=sort_causes(faults, earlier.values()))
    if diff:  # rule 5
        return _mark_slips(mark, diff, has_worked)
    reason = f"Its shape, {answer.shape}, is wrong."
    return replace(mark, reason=reason, needs_person=True)  # rule 6


def _follow_path(mark: Mark, path: EvaluationPath) -> Mark:
    return replace(mark, right=path.result, given=path.label, known=path.known)


def _is_slip(diff: Diff) -> bool:
    """Return whether one entry among several is off, by only a little."""
    unit = 1 if np.array_equal(diff.error, diff.error.round()) else 0.01
    is_single = diff.mismatch_count == 1 < diff.error.size and not diff.faults
    return is_single and abs(diff.error).max() <= MAX_SLIP_UNITS * unit + 1e-9


@cache  # so that it is the same mistake in every item
def _get_misreading(name: str, value: float) -> Mistake:
    return Mistake(f"`{name}` is taken as {value:g}", f"the given `{name}`")


def _iter_general_mistakes(
    answer: Array, path: EvaluationPath, baseline: Array
) -> Iterator[Mistake]:
    """Yield the mistakes, possible in any question, that turn `path.result` into `answer`."""
    for name in path.item.steps[path.item.name].inputs:
        if isinstance(given := path.known.get(name), int | float):
            for misread in (
                (given - 1, given + 1) if type(given) is int else (given / 10, given * 10)
            ):
                if all_close(answer, path.evaluate(values={name: misread})):
                    yield _get_misreading(name, misread)
    target = path.result
    if answer.ndim == 2 and all_close(answer.T, target):
        yield TRANSPOSED
    if not answer.shape == target.shape == baseline.shape:
        return
    differs = ~is_close(answer, target)
    if differs.sum() < min(2, answer.size):
        return
    for decimals, nudge in [(1, -1e-9), (1, 1e-9), (0, -1e-9), (0, 1e-9)]:  # a half goes either way
        if all_close(answer, (target + nudge).round(decimals)):
            yield ROUNDED
    change, expected_change = answer - baseline, target - baseline
    if differs.sum() >= 3 and len(set(expected_change.round(4).flat) - {0}) >= 2:
        factor = np.vdot(change, expected_change) / np.vdot(expected_change, expected_change)
        if all_close(answer, baseline + factor * expected_change):
            yield SCALED
        if all_close(answer, target + (answer - target).mean()):
            yield SHIFTED
    if answer.ndim < 2 or answer.size < 4:
        return
    if all_close(answer, 1.0 * (target > 0)):
        yield BINARY
    if any(all_close(answer, target / target.sum(axis, keepdims=True)) for axis in (0, 1)):
        yield NORMALISED
    if target.shape == target.T.shape and answer.ndim == 2:
        off_diagonal = ~np.eye(len(target), dtype=bool)
        if len(target) > 2 and not differs[off_diagonal].any():
            yield DIAGONAL
        if all_close((answer + answer.T)[off_diagonal], target[off_diagonal]):
            yield ONE_SIDED
    if differs.sum() >= 4 and _sort_lines(answer) == _sort_lines(target):
        yield REORDERED


def _sort_lines(matrix: Array) -> list[list[list[float]]]:
    """Return a form of `matrix` that permuting its rows or columns leaves unchanged."""
    return [sorted(np.sort(lines.round(2)).tolist()) for lines in (matrix, matrix.T)]


def _mark_carried(mark: Mark, path: EvaluationPath, is_trivial: bool) -> Mark:
    is_copy = any(all_close(mark.value, other.value) and not other.earned for other in path.sources)
    if path.is_attempted and not (is_trivial or is_copy):
        reason = f"It follows correctly from your {path.label}. The error lies further up."
        return replace(mark, verdict=Verdict.CARRIED, reason=reason)
    reason = f"It follows from your {path.label}, which left nothing to work out here."
    has_tried = any(
        other.needs_person or other.verdict is not Verdict.BLANK for other in path.sources
    )
    return replace(
        mark, verdict=Verdict.BLANK, reason=reason, needs_person=has_tried or not is_trivial
    )


def _mark_slips(mark: Mark, diff: Diff, has_worked: bool) -> Mark:
    """Give the share of entries that is right. Under a quarter may be chance, and counts as 0."""
    share = diff.match_count / max(diff.match_count + diff.mismatch_count, 1)
    if diff.mismatch_count == 1 < diff.error.size and (diff.match_count or has_worked):
        share = max(share, 0.5)
    share = share if share >= 0.25 else 0.0
    is_inferred = diff.step != mark.item.name
    # With no known mistakes to rule out, several wrong entries may be a wrong idea and not slips.
    is_uncertain = diff.mismatch_count > 1 and not mark.item.variants  # type: ignore[union-attr]
    subject = f"It follows from a `{diff.step}` that" if is_inferred else "It"
    return replace(
        mark,
        verdict=Verdict.MISTAKE if diff.faults else Verdict.SLIPS if share else Verdict.WRONG,
        reason=f"{subject} is {'also ' if diff.faults else ''}{_describe_mismatches(diff.error)}.",
        faults=diff.faults,
        share=share,
        revealed={**mark.revealed, diff.step: diff.value} if is_inferred else mark.revealed,
        # Following exactly from some value of an earlier step is itself evidence of work.
        needs_person=is_uncertain or share < (1 / 3 if is_inferred else 1 / 2),
    )


def _describe_mismatches(error: Array) -> str:
    if error.size == 1:
        return "wrong"
    if (count := np.count_nonzero(error)) == error.size or error.ndim > 2 or count > 24:
        return f"off in {count} of its {error.size} entries"
    rows = []
    for row, entries in groupby(np.argwhere(np.atleast_2d(error)) + 1, key=lambda index: index[0]):
        columns = [str(column) for _, column in entries]
        rows.append(f"row {row}, column{'s' if len(columns) > 1 else ''} {', '.join(columns)}")
    return f"off in {'; '.join(rows)} (counting from 1)"
