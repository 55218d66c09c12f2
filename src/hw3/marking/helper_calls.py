"""Detect calls of the helper's own solutions from the code that runs, through `sys.monitoring`.

A function is recognised by its file and name, so an alias or a reloaded module makes no difference.
"""

import ast
import atexit
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import hw3
from hw3 import cbow, layers, loss, pairs
from hw3.marking.introspection import Namespace

#: The functions that compute the answers of the written part.
PASSES = frozenset(
    {"forward", "backward", "update", "worked_solution", "evaluate_step", "evaluate"}
)

_HELPER_DIRECTORY = Path(hw3.__file__).parent
_TOOL_ID = 3  # `sys.monitoring` reserves 0, 1, 2 and 5, and the edit search uses 4

Callback = Callable[[str], object]
#: The names to watch, and the callback for them. Only the last entry is active.
_watchers: list[tuple[Collection[str], Callback]] = []


class HelperDisabledError(LookupError):
    """A function of the helper was called while `raise_disabled` was watching it."""


def raise_disabled(function_name: str) -> None:
    raise HelperDisabledError(function_name)


def add_watcher(names: Collection[str], callback: Callback) -> None:
    """Call `callback` with the dotted name of each function or module in `names` that runs."""
    if sys.monitoring.get_tool(_TOOL_ID) is None:
        sys.monitoring.use_tool_id(_TOOL_ID, "hw3")
        sys.monitoring.register_callback(_TOOL_ID, sys.monitoring.events.PY_START, _handle_call)
        sys.monitoring.set_events(_TOOL_ID, sys.monitoring.events.PY_START)
        atexit.register(sys.monitoring.set_events, _TOOL_ID, 0)
    _watchers.append((names, callback))


@contextmanager
def watch_helper(names: Collection[str] = (), callback: Callback = print) -> Iterator[None]:
    """Replace the active watcher inside a block. Without `names`, nothing is watched."""
    add_watcher(names, callback)
    try:
        yield
    finally:
        _watchers.pop()


def _handle_call(code: CodeType, offset: int) -> Any:
    parts = _get_module_parts(code.co_filename)
    if not parts or (parts[0] in ("marking", "homework") and code.co_name not in PASSES):
        return sys.monitoring.DISABLE
    if _watchers:
        names, callback = _watchers[-1]
        if code.co_name in names or (parts[-1] in names and code.co_name != "<module>"):
            callback(".".join(["hw3", *parts, code.co_qualname]))
    return None


@cache
def _get_module_parts(filename: str) -> tuple[str, ...]:
    """Return a module's dotted name below `hw3` as a tuple, or () for a file outside the helper."""
    if not filename.startswith(str(_HELPER_DIRECTORY / "_")[:-1]):
        return ()
    return Path(filename).relative_to(_HELPER_DIRECTORY).with_suffix("").parts


def find_copied_function(name: str, function: object) -> str:
    """Return the dotted name of the helper's function `name`, if `function` has its docstring."""
    for module in (cbow, layers, loss, pairs):
        original = getattr(module, name, None)
        if original and original.__doc__ and original.__doc__ == getattr(function, "__doc__", None):
            return f"{original.__module__}.{name}"
    return ""


class _StatementGuard(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node, ast.stmt):
            return node
        handler = ast.ExceptHandler(ast.Name("_hw3_skipped", ast.Load()), None, [ast.Pass()])
        return ast.Try([node], [handler], [], [])


def define_without_helper(name: str, source: str, namespace: Namespace) -> Callable[..., Any]:
    """Return function `name` of `source`, changed to skip each statement that needs the helper.

    A function that only compares its own result with the helper's still returns that result.
    """
    _StatementGuard().visit(tree := ast.parse(source))
    scope: Namespace = namespace | {"_hw3_skipped": (HelperDisabledError, NameError)}
    exec(compile(ast.fix_missing_locations(tree), "<without the helper>", "exec"), scope)
    return scope[name]
