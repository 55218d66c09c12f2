"""Find the fewest known mistakes that reproduce a wrong answer."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

from hw3.marking.graph import Mistake, Steps, Variant, combine_changes
from hw3.marking.spec import Fault, Mark, Verdict


def collect_mistakes(marks: Iterable[Mark]) -> set[Mistake]:
    return {mistake for mark in marks for mistake in mark.causes}


def sort_causes(faults: Sequence[Fault], earlier: Iterable[Mark]) -> list[Fault]:
    """Order each fault's mistakes by how many right `earlier` answers they would have spoilt."""
    contradictions = Counter(
        mistake
        for mark in earlier
        if mark.verdict is Verdict.RIGHT
        for mistake in dict(getattr(mark.item, "variants", ()))
    )
    return [
        dict(sorted(fault.items(), key=lambda pair: contradictions[pair[0]])) for fault in faults
    ]


def find_faults(
    variants: Sequence[Variant],
    reproduces_answer: Callable[[Steps], bool],
    seen: set[Mistake],
    max_new: int = 2,
) -> list[Fault]:
    """Return one or two faults whose changes satisfy `reproduces_answer`, or none.

    A mistake `seen` in an earlier item is the likelier cause, so explanations are tried in order
    of how many new mistakes they need, up to `max_new`.
    """
    pairs = list(combinations(sorted(variants, key=lambda variant: len(variant[1])), 2))
    for new_count in range(max_new + 1):
        fault: dict[Mistake, Steps] = {}
        for mistake, changes in variants:
            if (mistake not in seen) == new_count and reproduces_answer(changes):
                fault[mistake] = min(fault.get(mistake, changes), changes, key=len)
        if fault:
            return [fault]
        for (first, inner), (second, outer) in pairs if seen or new_count == 2 else ():
            is_candidate = first is not second and len({first, second} - seen) == new_count
            if is_candidate and reproduces_answer(combine_changes(inner, outer)):
                return [{first: inner}, {second: outer}]
    return []
