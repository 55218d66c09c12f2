"""Compare a student's numbers with the expected ones. The student's are the first argument."""

from typing import Any

import numpy as np

from hw3.arrays import Array

#: Rounding to this many decimals is allowed. Finer rounding is within the general tolerance.
ROUNDED_DECIMALS = (2, 3, 4, 5)


@np.errstate(all="ignore")
def is_close(actual: Array, expected: Array) -> Array:
    """Return which entries of a hand-worked matrix are within 1e-4, or correctly rounded."""
    tolerance = np.where(_is_rounded(actual, 3), 5.01e-4, 1e-4)
    tolerance = np.where(_is_rounded(actual, 2), 5.01e-3, tolerance)
    is_near = abs(actual - expected) <= tolerance + 1e-6 * abs(actual)
    return np.where(np.isfinite(actual), is_near, actual == expected)


def all_close(actual: Array, expected: Array) -> bool:
    """Compare two hand-worked matrices. A vector may be flat, a row or a column."""
    actual, expected = actual.squeeze(), expected.squeeze()
    if actual.shape != expected.shape:
        return False
    if actual.size and abs(actual.item(0) - expected.item(0)) > 0.01 + 1e-6 * abs(actual.item(0)):
        return False  # most candidates fail here, without an array operation
    return bool((actual == expected).all() or is_close(actual, expected).all())


def are_equal(actual: Any, expected: Any) -> bool:
    """Compare two parsed function results. A vector may be flat, a row or a column."""
    if isinstance(actual, np.ndarray | int | float) and isinstance(
        expected, np.ndarray | int | float
    ):
        actual, expected = np.asarray(actual).squeeze(), np.asarray(expected).squeeze()
        return actual.shape == expected.shape and bool(compare_entries(actual, expected).all())
    if isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        return len(actual) == len(expected) and all(map(are_equal, actual, expected))
    if isinstance(actual, dict) and isinstance(expected, dict):
        return are_equal(list(actual.items()), list(expected.items()))
    return type(actual) is type(expected) and actual == expected


@np.errstate(all="ignore")
def compare_entries(actual: Array, expected: Array) -> Array:
    """Return which entries agree to four significant figures, or a single number to three.

    If all of `actual` is rounded to two or more decimals, a correct rounding agrees too. Whole
    numbers do not count as rounded, since constants give those. NaN and inf match only themselves.
    """
    error = abs(actual - expected)
    relative = 1e-3 if np.size(expected) == 1 else 1e-4  # allows an epsilon in a loss's logarithm
    agree = error <= 1e-6 + relative * np.minimum(abs(actual), abs(expected))
    agree &= error < np.inf
    agree |= (actual == expected) | ((actual != actual) & (expected != expected))
    if agree.all() or not (error[~agree] <= 5.01e-3).any() or _is_rounded(actual, 0).all():
        return agree
    decimals = next((count for count in ROUNDED_DECIMALS if _is_rounded(actual, count).all()), None)
    return agree | (error <= 0.501 * 10.0**-decimals) if decimals else agree


def _is_rounded(values: Array, decimals: int) -> Array:
    """Allow for the error of float32."""
    return abs(values - np.round(values, decimals)) <= 1e-12 + 1e-7 * abs(values)


def compute_signature(result: Any) -> str:
    """Return text that is equal for two parsed results that agree to about four figures."""
    if isinstance(result, np.ndarray | int | float):
        array = np.asarray(result, float).squeeze()
        entries = array.round(7).ravel().tolist()
        return f"{array.shape}" + " ".join(f"{entry + 0:.4g}" for entry in entries)
    if isinstance(result, dict | list | tuple):
        parts = result.values() if isinstance(result, dict) else result
        return f"[{', '.join(map(compute_signature, parts))}]"
    return repr(result)
