"""Format a function's arguments, results and faulty lines for a student."""

import re
from difflib import SequenceMatcher
from typing import Any

from hw3.marking.spec import Edit, format_literal

MAX_NAMED_LINES = 4


def format_call(name: str, arguments: list[Any]) -> str:
    """Return a call that can be pasted into a cell, with floats to five significant figures."""
    texts = (repr(each) if callable(each) else format_literal(each) for each in arguments)
    call = f"{name}(\n" + "".join(f"    {text},\n" for text in texts) + ")"
    return re.sub(r"\d+\.\d{6,}(e-?\d+)?", lambda number: format_value(float(number[0])), call)


def format_value(plain: Any) -> str:
    """Format plain data, with floats to five significant figures."""
    match plain:
        case [*elements]:
            return "[" + ", ".join(map(format_value, elements)) + "]"
        case {"dict": [*entries]}:
            pairs = (map(format_value, entry) for entry in entries if isinstance(entry, list))
            return "{" + ", ".join(map(": ".join, pairs)) + "}"
        case {"set": elements}:
            return f"set({format_value(elements)})"
    return repr(float(f"{plain:.5g}") if isinstance(plain, float) else plain)


def get_changed_lines(edit: Edit) -> list[int]:
    """Return the indices of the lines of `edit.before` that are changed or follow an insertion."""
    before, after = edit.before.split("\n"), edit.after.split("\n")
    opcodes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    spans = (range(i, max(j, i + 1)) for tag, i, j, _, _ in opcodes if tag != "equal")
    return sorted({min(index, len(before) - 1) for span in spans for index in span})


def describe_changed_lines(edit: Edit) -> str:
    """Name each changed line by its number within its function, and quote it."""
    lines, descriptions = edit.before.split("\n"), []
    remaining = iter(edit.after.split("\n"))
    prefix = "what is missing next to " if all(line in remaining for line in lines) else ""
    for index in get_changed_lines(edit)[:MAX_NAMED_LINES]:
        top = max((i for i in range(index + 1) if lines[i].startswith("def ")), default=0)
        function = lines[top].removeprefix("def ").partition("(")[0].partition("=")[0].strip()
        text = lines[index].strip()
        descriptions.append(f"line {index - top + 1} of `{function:.40}` (`{text:.100}`)")
    return prefix + " and ".join(descriptions)
