"""Explain a function's wrong results as a transformation of the right ones.

A transformation is a known mistake, a wrong form, or two of those. A known mistake comes with the
results that it gives. A wrong form applies to any exercise, and comes with its inverse.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from hw3.marking.graph import Mistake, Variant
from hw3.marking.spec import Failed, Fault, FunctionSpec, KnownError, Outcome
from hw3.marking.tolerance import are_equal, compute_signature

Outcomes = Sequence[Outcome]
Results = Sequence[Any]  # for each case, the parsed value or a Failed
Inverse = Callable[[FunctionSpec, Outcomes, Results], Results]


@np.errstate(all="ignore")
def find_faults(item: FunctionSpec, outcomes: Outcomes, seen: Collection[Mistake]) -> list[Fault]:
    """Return the fewest faults that reproduce all `outcomes`, preferring the mistakes in `seen`."""
    results = [item.parse_outcome(outcome) for outcome in outcomes]
    forms: list[tuple[list[Variant], Results]] = [([], results)]
    for mistake, invert in WRONG_FORMS:
        if restored := invert(item, outcomes, results):
            forms.append(([(mistake, {})], restored))
    returned = [index for index, outcome in enumerate(outcomes) if "error" not in outcome]
    matches = []
    for error in [KnownError([], item.expected_results), *item.known_errors]:
        for form, actual in forms[: 1 if len(error.variants) > 1 else None]:
            # Raising where a mistake raises, or returning only NaN, is no evidence for it.
            if (
                all(map(_do_results_agree, actual, error.results))
                and any(not are_equal(results[i], item.expected_results[i]) for i in returned)
                and any(map(_is_finite, actual))
            ):
                variants = [*error.variants, *form]
                new_count = sum(mistake not in seen for mistake, _ in variants)
                matches.append(((new_count, len(variants), bool(form)), variants))
    if not matches:
        return []
    rank, variants = min(matches, key=lambda match: match[0])
    if rank[1:] == (1, False):  # name every single mistake that gives these results
        return [dict(each[0] for other, each in reversed(matches) if other == rank)]
    return [{mistake: changes} for mistake, changes in variants]


def _do_results_agree(actual: Any, expected: Any) -> bool:
    """Return whether two results are equal, or both are failures."""
    return all(isinstance(each, Failed) for each in (actual, expected)) or are_equal(
        actual, expected
    )


def flatten_value(value: Any) -> Iterator[Any]:
    """Yield the scalars in nested lists, dictionaries and arrays."""
    if isinstance(value, list | tuple | dict | np.ndarray):
        for part in value.values() if isinstance(value, dict) else getattr(value, "flat", value):
            yield from flatten_value(part)
    else:
        yield value


def _is_finite(result: Any) -> bool:
    floats = [each for each in flatten_value(result) if isinstance(each, float)]
    return not isinstance(result, Failed) and bool(np.isfinite(floats).all())


def transpose_value(value: Any, words: Sequence[str] = ()) -> Any:
    is_matrix = isinstance(value, list) and all(isinstance(row, list) for row in value)
    return [list(column) for column in zip(*value, strict=False)] if is_matrix else value


def _permute_parts(order: Sequence[int], value: Any, words: Sequence[str]) -> Any:
    is_tuple = isinstance(value, list) and len(value) == len(order)
    return [value[index] for index in order] if is_tuple else value


def _invert_mapping(value: Any, words: Sequence[str]) -> Any:
    match value:
        case {"dict": [*entries]}:
            return {"dict": [_permute_parts((1, 0), entry, words) for entry in entries]}
    return value


def _look_up_words(value: Any, words: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_look_up_words(entry, words) for entry in value]
    return words[value] if type(value) is int and 0 <= value < len(words) else value


def _convert_values(
    convert: Callable[..., Any], item: FunctionSpec, outcomes: Outcomes, results: Results
) -> Results:
    """Apply `convert(value, words)` to each outcome. `words` is the case's list of strings."""
    converted = []
    for index, outcome in enumerate(outcomes):
        lists = (each for each in item.build_arguments(index) if isinstance(each, list) and each)
        words = next((each for each in lists if isinstance(each[0], str)), ())
        converted.append({**outcome, "value": convert(outcome.get("value"), words)})
    return [*map(item.parse_outcome, converted)] if converted != outcomes else []


def _restore_order(item: FunctionSpec, outcomes: Outcomes, results: Results) -> Results:
    def count_entries(result: Any) -> Counter[str] | None:
        return Counter(map(compute_signature, result)) if isinstance(result, list) else None

    pairs = zip(map(count_entries, results), map(count_entries, item.expected_results), strict=True)
    return item.expected_results if all(a is not None and a == b for a, b in pairs) else []


def _restore_scale(item: FunctionSpec, outcomes: Outcomes, results: Results) -> Results:
    """Divide the results by one constant, which may be multiplied or divided by an array's size."""
    pairs = list(zip(results, item.expected_results, strict=True))
    if not all(type(a) is type(b) is np.ndarray and a.size == b.size for a, b in pairs):
        return []
    factors = np.array([np.vdot(a, b) / np.vdot(b, b) for a, b in pairs])
    sizes = [
        [size for each in item.build_arguments(index) for size in getattr(each, "shape", ())]
        for index in range(len(pairs))
    ]
    for column in np.array([[1] * len(pairs), *zip(*sizes, strict=False)], float):
        for scales in (column, 1 / column):
            constant = next(filter(np.isfinite, factors / scales), np.nan)
            restored = [a / (constant * scale) for a, scale in zip(results, scales, strict=True)]
            if all(map(are_equal, restored, item.expected_results)):
                return restored
    return []


def _build_form(cause: str, convert: Callable[..., Any]) -> tuple[Mistake, Inverse]:
    return Mistake(cause, "what the question asks for"), partial(_convert_values, convert)


#: Each wrong form, and the function that returns the results without it, or none.
WRONG_FORMS: list[tuple[Mistake, Inverse]] = [
    _build_form("the result is transposed", transpose_value),
    _build_form("positions are returned in place of words", _look_up_words),
    _build_form("the keys and the values are swapped", _invert_mapping),
    *(
        _build_form("the results are returned in another order", partial(_permute_parts, order))
        for order in [(1, 0), *permutations(range(3))]
    ),
    (Mistake("the right entries come in another order", "the order asked for"), _restore_order),
    (Mistake("the result is off by a factor", "sign, divisor and log base"), _restore_scale),
]
