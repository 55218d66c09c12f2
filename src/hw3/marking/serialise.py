"""Convert a student's value to JSON data, so that no object of theirs is ever compared."""

import dataclasses
import numbers
from collections.abc import Iterable, Mapping, Set
from itertools import islice
from typing import Any

import numpy as np

from hw3.arrays import is_sparse

MAX_ENTRIES = 5_000
MAX_DEPTH = 6


def to_plain(value: Any) -> Any:
    """Return None, a number, a string, a list of plain values, or one of three tagged forms:

    {"dict": [[key, value], ...]}, {"set": [...]} and {"other": "a description"}.
    """
    entry_count = 0

    def count_entries(count: int) -> None:
        nonlocal entry_count
        entry_count += count
        if entry_count > MAX_ENTRIES:
            raise OverflowError

    def convert_node(node: Any, depth: int) -> Any:
        count_entries(1 if depth < MAX_DEPTH else MAX_ENTRIES)
        if node is None or node is ...:
            return None
        if isinstance(node, str):
            count_entries(len(node) // 4)
            return str.__str__(node)
        if hasattr(node, "__array__") or is_sparse(node):
            count_entries(int(np.prod(np.shape(node))))
            array = np.asarray(node.toarray() if is_sparse(node) else node)
            array = np.real_if_close(array, 1e-9) if array.dtype.kind == "c" else array
            is_numeric = array.dtype.kind in "iu" or array.dtype in (np.float32, np.float64)
            return array.tolist() if is_numeric else convert_node(array.tolist(), depth + 1)
        if isinstance(node, numbers.Integral):
            return int(node) if abs(int(node)) < 2**63 else float(node)
        if hasattr(node, "__float__"):
            return float(node)
        if dataclasses.is_dataclass(node):
            node = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        if isinstance(node, Mapping):
            return {"dict": [convert_node(list(pair), depth + 1) for pair in node.items()]}
        if not isinstance(node, Iterable):
            raise TypeError
        entries = [convert_node(entry, depth + 1) for entry in islice(node, MAX_ENTRIES)]
        return {"set": sorted(entries, key=repr)} if isinstance(node, Set) else entries

    try:
        return convert_node(value, 0)
    except OverflowError:
        return {"other": f"a {type(value).__name__} too large to be the answer"}
    except Exception:  # a student's class may raise any exception
        return {"other": f"a {type(value).__name__} that does not hold plain numbers"}
