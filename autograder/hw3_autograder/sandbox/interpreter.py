"""Run one statement at a time, with what a notebook allows beyond plain Python."""

import __future__

import ast
import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from hw3.marking.introspection import compile_with_source


class Interpreter:
    """As in IPython, `await` works at the top level, and a `__future__` import stays in force."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace, self.flags = namespace, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT

    def run(self, source: str) -> None:
        code = compile_with_source(source, self.flags)
        self.flags |= code.co_flags & __future__.annotations.compiler_flag
        result = eval(code, self.namespace)
        if code.co_flags & inspect.CO_COROUTINE:
            asyncio.run(result)


def catch_exception(action: Callable[[], object]) -> BaseException | None:
    """The exception that `action` raises, if any. Running out of memory ends the process."""
    try:
        action()
    except MemoryError:
        raise
    except BaseException as error:
        return error
    return None
