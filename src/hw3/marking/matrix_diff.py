"""Compare a matrix, entry by entry, with what the student's earlier answers would lead to."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from hw3.arrays import Array
from hw3.marking.graph import NOTHING, Mistake, Steps, evaluate_step, find_upstream_steps
from hw3.marking.spec import Fault, Givens, Mark, MatrixSpec, ValueSpec, Verdict
from hw3.marking.tolerance import all_close, is_close

MAX_PATHS = 256
MAX_INFERRED_SIZE = 64  # entries of a step whose value is inferred from a later answer


class EvaluationPath:
    """One choice of the student's own values to compute `item` from.

    `known` has the givens and those values, and `sources` the marks of the wrong ones. The steps in
    `earlier` are computed from them once, and added to `known`.
    """

    def __init__(
        self,
        item: ValueSpec,
        known: Givens,
        earlier: Collection[str] = (),
        sources: Sequence[Mark] = (),
    ) -> None:
        self.item, self.known, self.sources = item, dict(known), sources
        for name in filter(item.steps.__contains__, earlier):
            with suppress(Exception):
                self.known[name] = evaluate_step(name, item.steps, self.known)
        self.result = self.evaluate()
        self.label = " and ".join(dict.fromkeys(f"`{mark.item.name}`" for mark in self.sources))
        self.is_attempted = all(mark.verdict is not Verdict.BLANK for mark in self.sources)

    def evaluate(self, changes: Steps = NOTHING, step: str = "", values: Givens = NOTHING) -> Array:
        """Return `step`, by default the item, as floats. Return an empty array on an error."""
        with suppress(Exception):  # the student's values, or a mistake, need not fit the step
            known = {**self.known, **values}
            result = evaluate_step(step or self.item.name, self.item.steps, known, changes)
            return np.asarray(result, float)
        return np.empty(0)

    def get_inputs(self) -> dict[str, Array]:
        return {step: self.evaluate(step=step) for step in self.item.steps[self.item.name].inputs}

    def infer_input(self, step: str, shape: tuple[int, ...], result: Array) -> Array | None:
        """Return the value of the input `step` from which `result` follows exactly, if any.

        That is `result` itself for an idempotent step such as ReLU, and the least-squares solution
        for a linear step with more outputs than inputs.
        """
        value, size = result, int(np.prod(shape))
        if 0 < size < result.size and size <= MAX_INFERRED_SIZE and np.isfinite(result).all():
            outputs = [self.evaluate(values={step: unit.reshape(shape)}) for unit in np.eye(size)]
            if all(
                output.shape == result.shape and np.isfinite(output).all() for output in outputs
            ):
                solution = np.linalg.lstsq(np.reshape(outputs, (size, -1)).T, result.ravel())[0]
                value = solution.reshape(shape).round(9)
        follows = value.shape == shape and all_close(result, self.evaluate(values={step: value}))
        return value if follows else None


def list_paths(
    item: MatrixSpec, earlier: Mapping[str, Mark], givens: Givens
) -> list[EvaluationPath]:
    """Return the path from `givens` alone, and then those through more and more earlier answers.

    A student may have carried a wrong or rounded answer forward, or corrected it on the way. So
    each answer that leads directly to `item` is tried both ways.
    """
    answered = {
        name: mark
        for name, mark in earlier.items()
        if isinstance(mark.item, MatrixSpec) and isinstance(mark.value, np.ndarray)
    }
    steps = find_upstream_steps(item.name, item.steps, stop=answered) & item.steps.keys()
    inputs = {name for step in steps for name in item.steps[step].inputs}
    options: dict[str, list[tuple[Mark, Array]]] = {}
    for name, mark in answered.items():
        is_exact = np.array_equal(mark.value, mark.right)
        values = [] if is_exact and mark.verdict is Verdict.RIGHT else [(name, mark.value)]
        if mark.verdict is Verdict.CARRIED and not is_exact:
            values.append((name, mark.right))  # before the student rounded it
        for step, value in [*values, *mark.revealed.items()]:
            if step in inputs:
                options.setdefault(step, []).append((mark, value))
    choices = islice(product(*([None, *each] for each in options.values())), MAX_PATHS)
    paths = []
    for choice in sorted(choices, key=lambda choice: sum(map(bool, choice))):
        chosen = {step: option for step, option in zip(options, choice, strict=True) if option}
        sources = [mark for mark, _ in chosen.values() if mark.verdict is not Verdict.RIGHT]
        own_values = {step: value for step, (_, value) in chosen.items()}
        paths.append(
            EvaluationPath(item, {**givens, **own_values}, inputs & earlier.keys(), sources)
        )
    return sorted(paths, key=lambda path: len(path.sources))


class Diff(NamedTuple):
    """The entries in which the student's value of `step` differs from a target."""

    step: str
    value: Array
    error: Array  # 0 in each entry that agrees
    match_count: int  # the agreeing entries, except those that a trivial answer gets too
    faults: Sequence[Fault]  # the known mistake that the target includes, if any

    @property
    def mismatch_count(self) -> int:
        return int(np.count_nonzero(self.error))


class Comparison:
    """A wrong `answer`, against the `paths` from attempted answers."""

    def __init__(self, answer: Array, paths: Sequence[EvaluationPath]) -> None:
        self.answer, self.item, base = answer, paths[0].item, paths[0]
        distinct: dict[bytes, EvaluationPath] = {}
        for path in paths:
            distinct.setdefault(path.result.tobytes(), path)
        fitting = [path for path in distinct.values() if path.result.shape == answer.shape]
        self.closest = max(
            fitting, key=lambda path: is_close(answer, path.result).sum(), default=base
        )
        #: The paths on which mistakes are tried: the shortest, the closest and the longest.
        self.paths = list(dict.fromkeys([base, self.closest, [*distinct.values()][-1]]))

        inputs = base.get_inputs()
        zeros = {step: np.zeros_like(value) for step, value in inputs.items()}
        #: What doing nothing gives: zeros, or the given matrix that the item adds a change to.
        self.baseline = np.zeros_like(base.result)
        for step in inputs.keys() - self.item.steps.keys():
            alone = base.evaluate(values=zeros | {step: inputs[step]})
            if alone.shape == base.result.shape and np.array_equal(inputs[step], alone):
                self.baseline = inputs[step]
        has_expected_shape = answer.shape == self.baseline.shape
        has_changed = ~is_close(answer, self.baseline) if has_expected_shape else answer != 0
        self.changed_count = int(has_changed.sum())
        self.is_trivial = not self.changed_count or (answer.size > 1 and not np.ptp(answer))

        self._inputs = {path: path.get_inputs() for path in self.paths}
        #: By path, the student's values of the computed inputs, where `answer` determines them.
        self.inferred = {
            path: {
                step: value
                for step in inputs
                if step in self.item.steps and fitting
                if (value := path.infer_input(step, inputs[step].shape, answer)) is not None
            }
            for path in self.paths
        }

    def find_copied_input(self, names: Collection[str]) -> str:
        """Return the input of the step, among `names`, that `answer` equals. Otherwise ""."""
        for inputs in self._inputs.values():
            for step, value in inputs.items():
                if step in names and value.size > 1 and all_close(self.answer, value):
                    return step
        return ""

    def find_smallest_diff(self, seen: set[Mistake]) -> Diff | None:
        """Return the diff with the fewest mismatched entries, or None if the shape is wrong.

        Its target includes a known mistake if that leaves fewer mismatches, and few. Three entries
        must show the mistake, unless it was `seen` in an earlier item.
        """
        plain = [diff for path in self.paths for diff in self._iter_diffs(path, [], NOTHING)]
        best = min(plain, key=lambda diff: (diff.mismatch_count, -diff.match_count), default=None)
        if best is None or best.mismatch_count == 1:
            return best
        with_mistake = [
            diff
            for mistake, changes in sorted(self.item.variants, key=lambda each: each[0] not in seen)
            for path in self.paths
            for diff in self._iter_diffs(path, [{mistake: changes}], changes)
            if 0 < diff.mismatch_count <= max(1, diff.match_count // 3)
            if diff.match_count >= (1 if mistake in seen else 3)
        ]
        return min([best, *with_mistake], key=lambda diff: diff.mismatch_count)

    def _iter_diffs(
        self, path: EvaluationPath, faults: Sequence[Fault], changes: Steps
    ) -> Iterator[Diff]:
        """Yield the diff of the answer itself, and of each input that it determines."""
        target = path.evaluate(changes) if changes else path.result
        if not target.shape == self.answer.shape == self.baseline.shape:
            return
        copies = [value for value in self._inputs[path].values() if value.shape == target.shape]
        sides = [(self.item.name, self.answer, target, [self.baseline, *copies])]
        for step, value in self.inferred[path].items():
            expected = path.evaluate(changes, step) if changes else self._inputs[path][step]
            is_comparable = value is not self.answer and expected.shape == value.shape
            if is_comparable and all_close(target, path.evaluate(values={step: expected})):
                sides.append((step, value, expected, [0 * expected]))
        for step, actual, expected, trivial_answers in sides:
            agrees = is_close(actual, expected)
            counts = [(agrees & ~is_close(each, expected)).sum() for each in trivial_answers]
            error = np.where(agrees, 0, actual - expected)
            yield Diff(step, actual, error, int(counts[0]) if all(counts) else 0, faults)
