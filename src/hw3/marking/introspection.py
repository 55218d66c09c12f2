"""Inspect code objects, syntax trees and tracebacks."""

import ast
import dis
import inspect
import linecache
import textwrap
import traceback
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

Namespace = dict[str, Any]


def find_used_names(name: str, namespace: Namespace) -> set[str]:
    """Return the global names that function `name` reads, itself or through other functions."""
    used_names, pending = {name}, [name]
    while pending:
        function = dict.get(namespace, pending.pop())
        if isinstance(function, FunctionType) and function.__globals__ is namespace:
            new_names = set(_list_global_reads(function.__code__)) - used_names
            used_names |= new_names
            pending += new_names
    return used_names - {name}


@lru_cache(maxsize=4096)
def _list_global_reads(code: CodeType) -> tuple[str, ...]:
    """Return the global names that `code` or its nested functions read and it has not assigned."""
    read, assigned = [], set()
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME":
            assigned.add(instruction.argval)
        elif instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            read += [] if instruction.argval in assigned else [instruction.argval]
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            read += [name for name in _list_global_reads(constant) if name not in assigned]
    return tuple(dict.fromkeys(read))


def find_free_names(source: str) -> tuple[str, ...]:
    """Return the names that `source` reads without defining them. Raises SyntaxError."""
    return _list_global_reads(compile(source, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))


def find_bound_names(statement: ast.AST) -> Iterator[str]:
    """Yield the global names that a top-level statement assigns."""
    pending = [statement]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.alias):
            yield (node.asname or node.name).partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif not isinstance(node, ast.comprehension | ast.Lambda):
            pending += ast.iter_child_nodes(node)


def find_modified_names(statement: ast.AST) -> Iterator[str]:
    """Yield each name whose object a statement may modify, as `a[0] = 1` and `a.append(1)` do."""
    for node in ast.walk(statement):
        match node:
            case (
                ast.Subscript(value=target, ctx=ast.Store())
                | ast.Attribute(value=target, ctx=ast.Store())
                | ast.Expr(value=ast.Call(func=ast.Attribute(value=target)))
            ):
                while isinstance(target, ast.Subscript | ast.Attribute):
                    target = target.value
                if isinstance(target, ast.Name) and target.id not in ("np", "hw3"):
                    yield target.id


def describe_error(error: BaseException) -> str:
    """Return an exception's type and message, truncated to 300 characters.

    `traceback` would list directories to suggest a module's name, which the sandbox denies.
    """
    try:
        message = str(error.msg if isinstance(error, SyntaxError) else error).strip()
    except Exception:  # the student's own exception class
        message = ""
    if isinstance(error, ImportError):  # a path on the grader's machine is not for students
        message = message.replace(f" ({error.path})", "")
    return f"{type(error).__name__}: {message}".removesuffix(": ")[:300]


def is_environment_error(error: BaseException) -> bool:
    """Return whether code that raises `error` here could have worked on another machine.

    The student may have had other packages, files and permissions, or other versions of Python and
    the libraries, in which a name, a call or a piece of syntax was valid.
    """
    if isinstance(error, AttributeError):
        return isinstance(error.obj, ModuleType | np.ndarray | np.generic | type)
    return isinstance(
        error, ImportError | OSError | EOFError | SyntaxError | TypeError | RuntimeError
    )


def get_error_line(error: BaseException) -> int:
    """Return the line of the notebook cell at which `error` was raised, or 0."""
    frames = traceback.walk_tb(error.__traceback__)
    return next((line for frame, line in frames if frame.f_code.co_name.startswith("<")), 0)


def compile_with_source(source: str, flags: int = 0) -> CodeType:
    """Compile `source` so that `get_source` can find its functions, as in a notebook."""
    filename = f"<cell {len(linecache.cache)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    return compile(source, filename, "exec", flags)


def get_source(names: Iterable[str], namespace: Namespace) -> str:
    """Return the source of those `names` that are functions defined in `namespace`."""
    definitions = []
    for name in names:
        function = namespace.get(name)
        if isinstance(function, FunctionType) and function.__globals__ is namespace:
            code = function.__code__
            if lines := linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]:
                definitions.append(textwrap.dedent("".join(inspect.getblock(lines))).rstrip())
    return "\n\n".join(definitions)
