"""Parse plain data as a matrix, a shape or words, in any reasonable form. No text is evaluated."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from hw3.arrays import Array

NUMBER = re.compile(r"-?\d*\.?\d+")


class FormError(ValueError):
    """The answer does not have the expected type or structure. The message is for the student."""


def parse_matrix(value: Any) -> Array:
    """Return a number, nested lists, or MATLAB, LaTeX or printed NumPy text as a float array."""
    with suppress(ValueError):  # the fast path, for plain numbers
        if (array := np.array(value)).dtype.kind in "if" and array.size:
            return array.astype(float)
    value = _split_rows(value) if isinstance(value, str) else value
    if isinstance(value, list) and all(isinstance(row, list) for row in value):
        for number, row in enumerate(value, start=1):
            if len(row) != len(value[0]):
                raise FormError(
                    f"Row {number} has a length of {len(row)}, but row 1 has {len(value[0])}."
                )
    numbers = _parse_numbers(value)
    try:
        array = np.array(numbers, dtype=float)
    except (ValueError, OverflowError):
        raise FormError("The rows are not all of the same length.") from None
    if array.size == 0:
        raise FormError("It is empty.")
    return array


def parse_shape(value: Any, givens: Mapping[str, Any], dimension_count: int) -> Array:
    """Return up to `dimension_count` sizes. Text may name an integer of `givens`."""
    if isinstance(value, list) and any(isinstance(size, str) for size in value):
        value = " x ".join(map(str, value))
    if isinstance(value, str):
        value = _split_sizes(value, givens, dimension_count)
    sizes = parse_matrix(value).ravel()
    if len(sizes) > dimension_count and 0 in sizes:
        raise FormError("Python reads 5,000 as two numbers, 5 and 0. Leave out that comma.")
    if len(sizes) > dimension_count:
        raise FormError(f"This shape has {dimension_count} sizes, not {len(sizes)}.")
    return sizes


def parse_word(value: Any) -> str:
    """Return a word that was given alone or with its score."""
    while isinstance(value, list) and 1 <= len(value) <= 2:
        words = [part for part in value if isinstance(part, str | list)]
        if len(words) != 1:
            break
        value = words[0]
    if not isinstance(value, str):
        raise FormError(f"A word is expected, not {describe_value(value)}.")
    return value


def parse_words(value: Any) -> list[str]:
    """Return words in order. Each may be given alone or with its score."""
    if isinstance(value, dict) and "dict" in value:
        return list(parse_mapping(value))
    return [value] if isinstance(value, str) else list(map(parse_word, parse_sequence(value)))


def parse_pairs(value: Any) -> list[list[str]]:
    """Return pairs of words, sorted."""
    pairs = parse_sequence(value.get("set", value) if isinstance(value, dict) else value)
    return sorted([parse_word(part) for part in parse_sequence(pair, 2)] for pair in pairs)


def parse_mapping(value: Any) -> dict[str, Any]:
    """Return a dictionary whose keys are words."""
    if not (isinstance(value, dict) and "dict" in value):
        raise FormError(f"A dictionary is expected, not {describe_value(value)}.")
    entries = [parse_sequence(entry, 2) for entry in parse_sequence(value["dict"])]
    return {parse_word(key): entry for key, entry in entries}


def parse_sequence(value: Any, length: int | None = None) -> list[Any]:
    if not isinstance(value, list) or length not in (None, len(value)):
        subject = "A list is" if length is None else f"{length} values are"
        raise FormError(f"{subject} expected, not {describe_value(value)}.")
    return value


def parse_any(value: Any) -> Any:
    """Return any result in a form that ignores the order of a dictionary's keys."""
    if isinstance(value, dict) and "dict" in value:
        return sorted(map(parse_any, parse_sequence(value["dict"])), key=repr)
    if isinstance(value, dict) and "set" in value:
        return value["set"]
    return [parse_any(entry) for entry in value] if isinstance(value, list) else value


def describe_value(value: Any) -> str:
    if isinstance(value, dict):
        return str(value.get("other", "a set" if "set" in value else "a dictionary"))[:100]
    if isinstance(value, list):
        return f"a list of {len(value)}"
    return "nothing (`None` or `...`)" if value is None else f"`{value!r:.40}`"


def is_ragged(value: Any) -> bool:
    """Return whether rows differ in length, as they do if a comma is missing before a minus."""
    rows = value if type(value) is list else []
    return len({len(row) if type(row) is list else 0 for row in rows}) > 1


def parse_matrix_literal(name: str, source: str, shape: tuple[int, ...]) -> list[Any] | None:
    """Return the numbers that `source` assigns to `name`, if they fill `shape`, despite typos."""
    source = re.sub(r"#.*|np\.(?:as)?array|np\.matrix|dtype=\w+", "", source).replace("−", "-")
    literal = re.fullmatch(rf"\s*{name}\s*=([-+\d\s.,;()\[\]]+)", source)
    tokens = NUMBER.findall(literal[1]) if literal else []
    numbers = np.array([float(token) if "." in token else int(token) for token in tokens], object)
    return numbers.reshape(shape).tolist() if numbers.size == np.prod(shape) else None


def format_matrix_literal(name: str, rows: Any, source: str) -> str:
    """Return a valid assignment of `rows` to `name`, with the number tokens of `source`."""
    tokens = iter(NUMBER.findall(re.sub(r"#.*", "", source).partition("=")[2]))
    return f"{name} = " + NUMBER.sub(lambda number: next(tokens, number[0]), str(rows))


def _parse_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_parse_numbers(entry) for entry in value]
    if isinstance(value, int | float):
        return value
    try:
        numerator, _, denominator = value.replace("−", "-").replace("–", "-").partition("/")
        return float(numerator) / float(denominator or 1)
    except (AttributeError, ValueError, ZeroDivisionError):
        raise FormError(f"Numbers are expected, not {describe_value(value)}.") from None


def _split_rows(text: str) -> list[list[str]]:
    text = re.sub(r"[\\\x08]b?egin\{array\}\{\w*\}|[\\\x08]b?egin\{\w+\}|\\end\{\w+\}", "", text)
    text = re.sub(r"\\left|\\right|(np\.)?(array|[mM]atrix)(?=\()|dtype=\w+|\$", "", text)
    if re.search(r"\[\s*\[", text):
        text = text.replace("\n", " ")  # NumPy wraps long rows, and brackets end them
    rows = (re.findall(r"[^\s,&\[(]+", row) for row in re.split(r"[\\;\])\n]", text))
    return [row for row in rows if row]


def _split_sizes(text: str, givens: Mapping[str, Any], dimension_count: int) -> list[str]:
    text = re.sub(r"\\times|\\cdot", " x ", text)
    text = re.sub(r"\\text\w*|\\mathrm|[\\{}$]", "", text)
    for name in sorted(givens, key=len, reverse=True):
        if isinstance(givens[name], int | np.integer):
            pattern = name.replace("_size", "(?:_size)?").replace("_", "_?")
            text = re.sub(pattern, f" {givens[name]} ", text, flags=re.IGNORECASE | re.ASCII)
    text = re.sub(r"x|by|rows?|columns?", " ", text, flags=re.IGNORECASE)
    token = re.compile(r"[^\s,×*()\[\]]+")
    sizes = token.findall(text)
    # A comma or a space may separate thousands, and not sizes.
    if len(sizes) > dimension_count or any(size.startswith("0") for size in sizes):
        sizes = token.findall(re.sub(r"(?<!\d)(\d{1,3})[,\s](0\d\d)(?!\d)", r"\1\2", text))
    if len(sizes) > dimension_count:
        sizes = token.findall(re.sub(r"(?<!\d)(\d{1,2}),(\d{3})(?!\d)", r"\1\2", text))
    return sizes
