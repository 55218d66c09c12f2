"""Typeset named matrices, and the working of a formula, as Markdown with LaTeX."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from hw3.arrays import Matrix, as_matrix, is_sparse

#: A longer side is cut to its first three entries and its last.
MAX_SIDE = 10
#: LaTeX and precedence. A product of two matrices, entry by entry, is shown as \odot.
OPERATORS = {
    ast.Add: ("+", 1),
    ast.Sub: ("-", 1),
    ast.Mult: (r"\cdot", 2),
    ast.Div: ("/", 2),
    ast.MatMult: (r"\,", 2),
}
SUM_NAMES = {None: "sum", 0: r"column\ sums", 1: r"row\ sums"}


class Markdown(str):
    """Text that a notebook displays as Markdown."""

    def _repr_markdown_(self) -> str:
        return str(self)


def format_symbol(name: str) -> str:
    """Return LaTeX for a name in the homework's notation, such as W_out, dZ_1 or b_1_new."""
    match = re.fullmatch(r"(d?[A-Za-z])(?:_(\d|in|out))?(_new)?", name)
    if not match:
        return r"\mathrm{" + name.replace("_", r"\_") + "}"
    subscript = rf"_{{\mathrm{{{match[2]}}}}}" if match[2] else ""
    return match[1] + subscript + (r"^{\mathrm{new}}" if match[3] else "")


def format_number(number: float) -> str:
    """Return a whole number in full, and any other to four significant figures or two decimals."""
    if abs(number) < 1e9 and number == int(number):
        return str(int(number))
    return f"{number:.2f}" if 100 <= abs(number) < 1e9 else f"{number:.4g}"


def format_bmatrix(values: Matrix) -> str:
    """Return LaTeX for a number or a matrix. A flat array is shown as a column."""
    M = as_matrix(values)
    if M.ndim == 0:
        return format_number(M.item())
    M = M.tocsr() if is_sparse(M) else M.reshape(len(M), -1)
    rows, columns = (range(n) if n <= MAX_SIDE else [0, 1, 2, None, n - 1] for n in M.shape)

    def format_entry(i: int | None, j: int | None) -> str:
        if i is None:
            return r"\ddots" if j is None else r"\vdots"
        return r"\cdots" if j is None else format_number(float(M[i, j]))

    body = r" \\ ".join(" & ".join(format_entry(i, j) for j in columns) for i in rows)
    size = rf"_{{{M.shape[0]} \times {M.shape[1]}}}" if max(M.shape) > MAX_SIDE else ""
    return rf"\begin{{bmatrix}} {body} \end{{bmatrix}}{size}"


def format_values(values: Mapping[str, Any]) -> str:
    """Return one inline formula for each value, so that a row of them wraps with the page."""
    formulas = []
    for name, value in values.items():
        try:
            latex = format_bmatrix(value) if type(value) is not tuple else str(value)
            formulas.append(f"${{{format_symbol(name)} = {latex}}}$")  # braces prevent a line break
        except (TypeError, ValueError):
            formulas.append(f"`{name} = {value!r:.500}`")
    return " \N{EM SPACE} ".join(formulas)


def format_working(
    name: str, source: str, values: Mapping[str, Any], index: tuple[int, ...] | None = None
) -> str:
    """Return the expression `source` in symbols, with `values` put in, and as `values[name]`.

    If `index` is given, also show the arithmetic of that entry, or for () of the entry with the
    fewest zeros in it. Return "" if `source` is code that has no mathematical notation.
    """
    result = values[name]
    try:
        node = ast.parse(source, mode="eval").body
        sides = [_format_node(node, values, mode) for mode in ("symbols", "numbers")]
        sides += [] if isinstance(node, ast.Tuple) else [format_bmatrix(result)]
        working = f"${{{format_symbol(name)} = {sides[0]}}}$ "
        working += " ".join(f"${{{{}} = {side}}}$" for side in dict.fromkeys(sides[1:]))
        if index is None or np.ndim(result) != 2:
            return working
        indexes = [index] if index else islice(np.ndindex(result.shape), MAX_SIDE**2)
        entries = {each: _format_node(node, values, each) for each in indexes}
        index = min(entries, key=lambda each: entries[each].split().count("0"))
        entry = f"{entries[index]} = {format_number(result[index])}"
        return f"{working}\n\nIn row {index[0] + 1}, column {index[1] + 1}: ${entry}$"
    except (SyntaxError, LookupError, NameError, TypeError, ValueError):
        return ""


def _format_node(node: ast.expr, values: Mapping[str, Any], mode: Any, precedence: int = 0) -> str:
    """Return LaTeX for `node`. `mode` is "symbols", "numbers", or the index of one entry."""

    def evaluate(part: ast.expr) -> Any:
        code = compile(ast.Expression(part), "<formula>", "eval")
        return np.asarray(eval(code, {"np": np}, values), float)

    def format_part(part: ast.expr, precedence: int = 0, mode: Any = mode) -> str:
        return _format_node(part, values, mode, precedence)

    def join_terms(terms: list[str]) -> str:
        return f"({' + '.join(terms)})" if precedence > 1 else " + ".join(terms)

    is_entry = isinstance(mode, tuple)
    match node:
        case ast.BinOp(left, ast.MatMult(), right) if is_entry:
            factors = [((mode[0], k), (k, mode[1])) for k in range(evaluate(left).shape[1])]
            return join_terms(
                [rf"{format_part(left, 2, i)} \cdot {format_part(right, 2, j)}" for i, j in factors]
            )
        case ast.BinOp(left, operator, right):
            symbol, own = OPERATORS[type(operator)]
            if symbol == r"\cdot" and not is_entry and evaluate(left).ndim * evaluate(right).ndim:
                symbol = r"\odot"
            is_mixed = isinstance(left, ast.BinOp) and type(left.op) is not type(operator)
            text = f"{format_part(left, own + (is_mixed and own > 1))} {symbol} "
            text += format_part(right, own + 1)
            return rf"\left({text}\right)" if own < precedence else text
        case ast.Tuple(parts):
            return f"({', '.join(map(format_part, parts))})"
        case ast.Call(ast.Attribute(ast.Name("np"), "maximum"), [part, ast.Constant(0)]):
            return rf"\mathrm{{relu}}\left({format_part(part)}\right)"
        case ast.Call(
            ast.Attribute(ast.Name("np"), "log" | "log2" | "exp" | "sqrt" as name), [part]
        ):
            return rf"\mathrm{{{name}}}\left({format_part(part)}\right)"
        case ast.Call(ast.Attribute(part, "sum"), [], keywords):
            axis = {each.arg: ast.literal_eval(each.value) for each in keywords}.get("axis")
            if not is_entry:
                return rf"\mathrm{{{SUM_NAMES[axis]}}}\left({format_part(part)}\right)"
            if axis == 1 and evaluate(node).ndim == 2:
                columns = range(evaluate(part).shape[1])
                return join_terms([format_part(part, 2, (mode[0], j)) for j in columns])
        case ast.Name(name) if mode == "symbols":
            return format_symbol(name)
        case ast.Attribute(part, "T") if mode == "symbols":
            return rf"{{{format_part(part, 3)}}}^\top"
        case ast.Compare(part, [ast.Gt()], [ast.Constant(0)]) if mode == "symbols":
            return rf"\mathrm{{relu}}'({format_part(part)})"
        case ast.UnaryOp(ast.USub(), part) if mode == "symbols":
            return f"-{format_part(part, 2)}"
    if mode == "symbols" and not isinstance(node, ast.Constant):
        raise ValueError(f"{ast.unparse(node)} has no mathematical notation")
    value = evaluate(node)
    if is_entry:
        value = np.atleast_2d(value)
        value = value[mode[0] % value.shape[0], mode[1] % value.shape[1]]  # as NumPy broadcasts
    text = format_bmatrix(value)
    if not text.startswith("-"):
        return text
    return f"({{{text}}})" if precedence > 1 else f"{{{text}}}"  # braces make the minus a sign


class Typeset:
    """Displays the arrays and numbers among an object's attributes."""

    def _repr_markdown_(self) -> str:
        return format_values(
            {key: each for key, each in vars(self).items() if type(each) is not str}
        )


@dataclass(frozen=True, repr=False)
class NamedArrays:
    arrays: Mapping[str, Any]

    def _repr_markdown_(self) -> str:
        return format_values(self.arrays)

    def __repr__(self) -> str:
        return "\n".join(f"{name} =\n{np.asarray(value)}" for name, value in self.arrays.items())


def show(**arrays: Any) -> NamedArrays:
    """Typeset arrays under their names, as a cell's last line: `show(Z_1=Z_1, A_1=A_1)`."""
    return NamedArrays(arrays)
