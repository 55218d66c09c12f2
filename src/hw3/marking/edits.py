"""Enumerate the small edits of Python source: another operator or name, a missing `.T` or `axis`.

An edit replaces a span of the text, so the student's layout is kept. No edit writes a step of the
solution, and a node that no rule matches is skipped.
"""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from functools import reduce
from itertools import accumulate, combinations, pairwise
from typing import NamedTuple

#: The ranks of edits, in the order in which they are tried.
TYPO, DELETION, LIKELY, POSSIBLE, UNLIKELY = range(5)
#: For each operator, those that may have been meant.
OPERATORS = {
    "+": ["-", "*"],
    "-": ["+", "/"],
    "*": ["@", "/", "+"],
    "/": ["*", "//"],
    "//": ["/"],
    "@": ["*"],
    "**": ["*"],
    "^": ["**"],
    "<": ["<=", ">"],
    "<=": ["<", ">="],
    ">": [">=", "<"],
    ">=": [">", "<="],
    "==": ["!=", ">", "="],
    "!=": ["==", ">"],
    "in": ["not in"],
    "not in": ["in"],
    "and": ["or"],
    "or": ["and"],
    "=": ["+=", "-="],
    "+=": ["-=", "*=", "="],
    "-=": ["+=", "="],
    "*=": ["/=", "="],
    "/=": ["*=", "="],
}
#: Groups of functions, methods and constants that are confused with one another.
CONFUSED_NAMES = (
    "max min argmax argmin maximum minimum; sum mean max; log log2 log10; dot outer multiply;"
    " append extend; zeros ones; sort argsort; fit transform fit_transform; lower upper;"
    " keys values items; set list sorted; count index; len np.linalg.norm; True False;"
    " break continue"
)
#: The keyword arguments that calls of these functions may lack.
KEYWORD_ARGUMENTS = {
    "sum mean max min amax amin argmax argmin norm normalize count_nonzero std any stack": [
        *("axis=0", "axis=1", "keepdims=True", "axis=1, keepdims=True")
    ],
    "sort sorted": ["reverse=True", "key=str.lower", "key=lambda pair: pair[1]"],
    "zeros zeros_like empty_like array": ["dtype=float"],
}
KEYWORD_NAMES = {"axis", "keepdims", "reverse", "n_components", "dtype"}
#: Format strings for what may be missing around a value, an index, an iterable and a result.
VALUE_WRAPPERS = ["{}.T", "-{}", "{}.copy()", "{}[:, None]", "{}.ravel()", "np.array({})", "{}[0]"]
VALUE_WRAPPERS += ["np.sqrt({})", "({} > 0)", "{}.lower()", "{}[::-1]", "{}.astype(float)", "{}()"]
INDEX_WRAPPERS = ["{} + 1", "{} - 1", "abs({})", "max(0, {})"]
ITERABLE_WRAPPERS = ["sorted({})", "sorted(set({}))", "enumerate({})", "range({})", "{}.T"]
ITERABLE_WRAPPERS += ["range(len({}))", "{}[::-1]", "{}.items()"]
RESULT_WRAPPERS = [*VALUE_WRAPPERS, "sorted({})", "sorted(set({}))", "1 - {}"]
#: The statement that defines each name which is often used without its import.
IMPORTS = {
    "PCA": "from sklearn.decomposition import PCA",
    "Counter": "from collections import Counter",
    "defaultdict": "from collections import defaultdict",
    "norm": "from numpy.linalg import norm",
    **{name: f"import {name}" for name in ("math", "copy", "heapq", "itertools", "numpy")},
}
ATOMS = ast.Name | ast.Call | ast.Attribute | ast.Subscript | ast.List | ast.ListComp | ast.Constant
OPERATIONS = ast.Call | ast.BinOp | ast.AugAssign | ast.Compare | ast.Subscript
LOOPS = ast.For | ast.While | ast.comprehension

Node = ast.expr | ast.stmt


class Candidate(NamedTuple):
    """An edit that replaces source[start:end] by `text`."""

    rank: int
    start: int
    end: int
    text: str

    def apply(self, source: str) -> str:
        return source[: self.start] + self.text + source[self.end :]


def list_candidates(source: str, global_names: Collection[str] = ()) -> list[Candidate]:
    """Return the edits of `source`, by rank. An error that is repeated is one more edit."""
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        return list(_edit_syntax(source, error.lineno or 1))
    editors = [_Editor(source, statement, global_names) for statement in tree.body]
    candidates = sorted({candidate for editor in editors for candidate in editor.edit_nodes()})
    repeats = defaultdict(list)
    for each in reversed(candidates):
        repeats[each.rank, source[each.start : each.end], each.text].append(each)
    for (rank, _, _), group in repeats.items():
        if len(group) > 1:
            edited = reduce(lambda text, each: each.apply(text), group, source)
            candidates.append(Candidate(rank and max(rank, POSSIBLE), 0, len(source), edited))
    # Taking rows for columns is one error too, although it changes each axis in its own way.
    swapped = re.sub(r"(axis=|shape\[)([01])", lambda axis: f"{axis[1]}{1 - int(axis[2])}", source)
    return sorted([*candidates, Candidate(POSSIBLE, 0, len(source), swapped)])


def count_operations(source: str) -> int:
    """Count the calls, operators, subscripts and loops in `source`."""
    return sum(isinstance(node, OPERATIONS | LOOPS) for node in ast.walk(ast.parse(source)))


def _edit_syntax(source: str, error_line: int) -> Iterator[Candidate]:
    """Near `error_line`, add, remove or replace one delimiter, or change one indentation."""
    offsets = [0, *accumulate(map(len, source.splitlines(keepends=True)))]
    for start, end in pairwise(offsets[max(0, error_line - 2) : error_line + 1]):
        for token in re.finditer(r"\w+|\S", source[start:end]):
            first, last = start + token.start(), start + token.end()
            yield from (Candidate(TYPO, last, last, delimiter) for delimiter in ":)],}=")
            if token[0] in "()[]{},:=":
                yield from (Candidate(TYPO, first, last, other) for other in ("", ")", "]"))
        indent_end = end - len(source[start:end].lstrip(" \t"))
        yield from (Candidate(TYPO, start, indent_end, " " * width) for width in (4, 8, 12, 16))


class _Editor:
    """The syntax tree of one top-level statement of `source`, with the text of each node."""

    def __init__(self, source: str, root: ast.stmt, global_names: Collection[str]) -> None:
        self.source, self.root, self.lines = source, root, source.split("\n")
        self.offsets = [0, *accumulate(len(line) + 1 for line in self.lines)]
        nodes = list(ast.walk(root))
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.parameters = [node.arg for node in nodes if isinstance(node, ast.arg)]
        self.locals, self.globals = set(self.parameters), {*global_names, *vars(builtins)}
        for node in nodes:
            match node:
                case ast.Name(name, ast.Store()):
                    self.locals.add(name)
                case ast.alias(_, str(name)) | ast.alias(name) | ast.FunctionDef(name):
                    self.globals.add(name)

    def get_span(self, node: Node) -> tuple[int, int]:
        def get_offset(line: int, byte_column: int) -> int:
            prefix = self.lines[line - 1].encode()[:byte_column]
            return self.offsets[line - 1] + len(prefix.decode(errors="ignore"))

        end = get_offset(node.end_lineno or 0, node.end_col_offset or 0)
        return get_offset(node.lineno, node.col_offset), end

    def get_text(self, node: Node) -> str:
        return self.source[slice(*self.get_span(node))]

    def get_operand(self, node: ast.expr) -> str:
        """Return the text of `node`, in parentheses if an adjacent operator could split it."""
        return self.get_text(node) if isinstance(node, ATOMS) else f"({self.get_text(node)})"

    def get_indent(self, node: Node) -> str:
        return self.lines[node.lineno - 1][: node.col_offset]

    def edit_nodes(self) -> Iterator[Candidate]:
        for node in [self.root, *self.parents]:
            if isinstance(node, Node):
                span = self.get_span(node)
                yield from (Candidate(rank, *span, text) for rank, text in self.rewrite_node(node))
                yield from (Candidate(rank, *span, text) for rank, text in self.wrap_value(node))
                children = [each for each in ast.iter_child_nodes(node) if isinstance(each, Node)]
                for left, right in pairwise(sorted(children, key=self.get_span)):
                    yield from self.edit_siblings(node, left, right)
        if isinstance(self.root, ast.FunctionDef):
            yield from self.add_statements(self.root)

    def edit_siblings(self, parent: Node, left: Node, right: Node) -> Iterator[Candidate]:
        """Swap two adjacent nodes, or change the operator or the indentation between them."""
        (start, left_end), (right_start, end) = self.get_span(left), self.get_span(right)
        gap = self.source[left_end:right_start]
        symbol = gap.strip("() \n")
        if symbol in ("", ",", ":", *OPERATORS) and left is not getattr(parent, "func", None):
            yield Candidate(POSSIBLE, start, end, self.get_text(right) + gap + self.get_text(left))
        for other in OPERATORS.get(symbol, ()):
            offset = left_end + gap.index(symbol)
            yield Candidate(LIKELY, offset, offset + len(symbol), other)
        if isinstance(parent, ast.BinOp):  # the parentheses may be missing around the inner part
            first, last = getattr(left, "right", left), getattr(right, "left", right)
            i, j = self.get_span(first)[0], self.get_span(last)[1]
            yield Candidate(POSSIBLE, i, j, f"({self.source[i:j]})")
        if isinstance(left, ast.stmt) and isinstance(
            right, ast.stmt
        ):  # into a block, or out of one
            for model in (*getattr(left, "body", ())[:1], parent):
                i, indent = self.offsets[right.lineno - 1], self.get_indent(model)
                text = f"\n{self.source[i:end]}".replace(
                    f"\n{self.get_indent(right)}", f"\n{indent}"
                )
                yield Candidate(LIKELY, i - 1, end, text)

    def rewrite_node(self, node: Node) -> Iterator[tuple[int, str]]:
        """Yield the rank and the new text of each edit of `node` as a whole."""
        text = self.get_text(node)
        prefix, dot, name = text.rpartition(".")
        for group in map(str.split, CONFUSED_NAMES.split(";")):
            yield from ((LIKELY, prefix + dot + other) for other in group if name in group)
        if isinstance(node, ast.stmt) and not isinstance(node, ast.FunctionDef):
            yield LIKELY, "pass"
        match node:
            case ast.Constant(int(value) | float(value)):
                others = {value + 1, value - 1, 0, 1e-12 if 0 < value < 1 else 1} - {value}
                yield from ((LIKELY, str(other)) for other in others)
                yield from ((POSSIBLE, other) for other in [*self.parameters, "-np.inf"])
            case ast.Name():
                yield from self.rewrite_name(node)
            case ast.Call():
                yield from self.rewrite_call(node)
            case ast.BinOp(left, _, right) | ast.BoolOp(_, [left, right]):
                yield from ((DELETION, self.get_operand(operand)) for operand in (left, right))
            case ast.UnaryOp(_, operand) | ast.Attribute(operand, "T"):
                yield DELETION, self.get_operand(operand)
            case ast.Subscript(array, index):
                indices = map(self.get_text, index.elts) if isinstance(index, ast.Tuple) else ()
                for other in indices or [f":, {self.get_text(index)}"]:
                    yield LIKELY, f"{self.get_operand(array)}[{other}]"
                yield POSSIBLE, self.get_operand(array)
            case ast.Slice():
                lower, _, upper = text.partition(":")
                yield from ((LIKELY, other) for other in (f"{lower}:", f":{upper}", f"1:{upper}"))
            case ast.Expr(ast.Call(ast.Name("print"), [*_, value])):
                yield LIKELY, f"return {self.get_text(value)}"
            case ast.Expr(ast.Call() | ast.BinOp()):  # its result is discarded
                yield from ((LIKELY, f"{other} = {text}") for other in self.locals)
                yield LIKELY, f"return {text}"

    def rewrite_name(self, node: ast.Name) -> Iterator[tuple[int, str]]:
        name, parent = node.id, self.parents[node]
        if name not in (defined := self.locals | self.globals):
            intended = [*get_close_matches(name, defined, cutoff=0.6), f"np.{name}"]
            intended += [other for other in self.locals if other.lower() == name.lower()]
            yield from ((TYPO, other) for other in intended)
            for array in self.parameters:  # it may stand for a size
                yield from ((POSSIBLE, f"{array}.shape[{axis}]") for axis in (0, 1))
        is_library = isinstance(parent, ast.Attribute) or getattr(parent, "func", None) is node
        if name in self.locals or not is_library:
            rank = LIKELY if isinstance(node.ctx, ast.Load) else UNLIKELY
            yield from ((rank, other) for other in self.locals - {name})

    def rewrite_call(self, node: ast.Call) -> Iterator[tuple[int, str]]:
        arguments = [*map(self.get_text, node.args), *map(ast.unparse, node.keywords)]
        callee, joined = self.get_text(node.func), ", ".join(arguments)
        receiver, _, name = callee.rpartition(".")
        unwrapped = {"len": f"{joined}.shape[1]", "sort": f"sorted({receiver})"}.get(name, receiver)
        for other in filter(None, [unwrapped, *map(self.get_operand, node.args[:2])]):
            yield POSSIBLE, other
        argument_lists = [*combinations(arguments, max(len(arguments) - 1, 0)), [f"({joined})"]]
        yield from ((POSSIBLE, f"{callee}({', '.join(each)})") for each in argument_lists)
        for keyword in filter(None, (keyword.arg for keyword in node.keywords)):
            for intended in get_close_matches(keyword, KEYWORD_NAMES - {keyword}):
                yield TYPO, f"{callee}({joined.replace(f'{keyword}=', f'{intended}=')})"
        for names, keywords in KEYWORD_ARGUMENTS.items():
            for keyword in keywords if name in names.split() else ():
                yield LIKELY, f"{callee}({', '.join([*arguments, keyword])})"

    def wrap_value(self, node: Node) -> Iterator[tuple[int, str]]:
        """Put a small operation around a value that is read."""
        if (
            not isinstance(node, ast.expr)
            or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
            or isinstance(node, ast.Constant | ast.Slice | ast.Starred | ast.Lambda | ast.Tuple)
            or (isinstance(node, ast.Name) and node.id not in self.locals)
            or getattr(parent := self.parents[node], "func", None) is node
        ):
            return
        callee = self.get_text(parent.func) if isinstance(parent, ast.Call) else ""
        wrappers = VALUE_WRAPPERS
        if isinstance(parent, ast.Slice) or callee == "range":
            wrappers = INDEX_WRAPPERS
        elif getattr(parent, "iter", None) is node or callee in ("enumerate", "list", "sorted"):
            wrappers = ITERABLE_WRAPPERS
        elif isinstance(parent, ast.Compare | ast.Tuple) or callee in ("min", "max"):
            wrappers = INDEX_WRAPPERS + VALUE_WRAPPERS
        elif isinstance(parent, ast.Return | ast.Assign) or callee.endswith("append"):
            wrappers = RESULT_WRAPPERS + [f"{name}[{{}}]" for name in self.parameters]
        elif isinstance(getattr(parent, "op", None), ast.Sub):  # an update may lack its rate
            wrappers = VALUE_WRAPPERS + [f"{name} * {{}}" for name in self.parameters]
        for index, wrapper in enumerate(wrappers):
            yield POSSIBLE if index < 3 else UNLIKELY, wrapper.format(self.get_operand(node))

    def add_statements(self, function: ast.FunctionDef) -> Iterator[Candidate]:
        """Add an import or an empty container at the top, or a `return` at the end."""
        body, text = function.body, self.get_text(function)
        top = body[1] if ast.get_docstring(function) and len(body) > 1 else body[0]
        start, end, indent = self.get_span(top)[0], self.get_span(function)[1], self.get_indent(top)
        for name in IMPORTS.keys() & set(re.findall(r"\w+", text)) - self.globals:
            yield Candidate(TYPO, start, start, f"{IMPORTS[name]}\n{indent}")
        for name in set(re.findall(r"(\w+)(?:\.append|\.extend|\[.*\] \+?= )", text)) - self.locals:
            for empty in ("[]", "{}"):  # it is a global, which grows from call to call
                yield Candidate(LIKELY, start, start, f"{name} = {empty}\n{indent}")
        for name in () if isinstance(body[-1], ast.Return) else self.locals:
            yield Candidate(LIKELY, end, end, f"\n{indent}return {name}")
