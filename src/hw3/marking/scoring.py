"""Convert a mark to points."""

from collections.abc import Mapping, Sequence

from hw3.marking.spec import Fault, Mark, MatrixSpec, ShapeSpec

#: The share of an item's points that a known mistake, or one small edit, costs.
MISTAKE_COST = 0.5
#: The cost of a typo, as a share of that.
TYPO_WEIGHT = 0.5


def compute_points(
    mark: Mark,
    earlier: Mapping[str, Mark],
    max_points: Mapping[str, float],
    mistake_cost: float = MISTAKE_COST,
) -> float:
    """Return the points for `mark`. The costs of several faults multiply.

    For a mistake that affects `earlier` items too, this item is charged only the remainder.
    """
    maximum = float(max_points[mark.item.name])
    if not (mark.earned and maximum):
        return 0.0
    share = mark.share
    for fault in mark.faults:
        charged = [
            each for each in earlier.values() if each.earned and each.item.name in max_points
        ]
        before, after = (
            _compute_charge(fault, each, max_points) for each in (charged, [*charged, mark])
        )
        share *= 1 - mistake_cost * ((after - before) / maximum if fault else 1)
    if mark.edit:
        share *= (1 - mistake_cost) ** mark.edit.changes
        share *= (1 - TYPO_WEIGHT * mistake_cost) ** mark.edit.typos
    return min(maximum, round(maximum * share, 2))


def _compute_charge(fault: Fault, marks: Sequence[Mark], max_points: Mapping[str, float]) -> float:
    """Return the points that `fault` is charged on, among `marks`.

    That is the maximum of the most valuable item that it affects or, if greater, the sum over the
    items in which the student made it anew. All shapes come from one reading of the question.
    """
    largest = total = 0.0
    changed_steps: set[str] = set()
    for mark in marks:
        changes = [each[mistake] for each in mark.faults for mistake in each if mistake in fault]
        if changes:
            is_inherited = isinstance(mark.item, ShapeSpec) or (
                isinstance(mark.item, MatrixSpec)
                and any(
                    set() < each.keys() & mark.item.steps.keys() <= changed_steps
                    for each in changes
                )
            )
            largest = max(largest, max_points[mark.item.name])
            total += 0 if is_inherited else max_points[mark.item.name]
            changed_steps.update(*changes)
    return max(largest, total)
