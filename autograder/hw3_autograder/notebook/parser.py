"""Parse a notebook file of any format version into cells, and a cell into top-level statements."""

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

lazy from IPython.core.inputtransformer2 import TransformerManager

from hw3.files import detect_encoding
from hw3.marking.introspection import find_bound_names
from hw3_autograder.errors import UnreadableSubmissionError

MAX_CELLS = 5_000
MAX_TEXT_LENGTH = 2_000_000  # characters of code and prose, without outputs and images
#: Limits on the search for valid statements in a cell with a syntax error.
MAX_INVALID_CELL_LENGTH, MAX_FRAGMENTS_PER_STATEMENT = 50_000, 12

FILE_SIGNATURES = {
    b"%PDF": "a PDF",
    b"PK\x03\x04": "a zip or an office document",
    b"\x89PNG": "a picture",
    b"\xff\xd8": "a picture",
    b"<": "a web page",
}
CHECK_MARKER = re.compile(r'data-hw3-item="(?P<item>\w+)" data-hw3-passed="(?P<passed>true)?')
#: The text output of the helper in handouts that predate CHECK_MARKER. It can no longer change.
LEGACY_CHECK_TITLE = re.compile(r"(?P<passed>✓)? `(?P<item>\w+)`(?(1) is right\.|: not yet\.)")
IMAGE_URI = re.compile(r"data:image/(?:png|jpeg|gif);base64,[A-Za-z0-9+/=]+")
WRAPPER_MAGIC = re.compile(r"(?m)^[ \t]*%%(?:time|timeit|capture|prun)\b.*|^([ \t]*)%time[ \t]+")
IGNORED_MAGICS = "pip|conda|matplotlib|timeit|cd|reset|load_ext|autoreload|config|debug|pdb"
IGNORED_LINE = re.compile(rf"(?m)^([ \t]*)(?:!(?!=)|%(?:{IGNORED_MAGICS})\b).*")
#: An unindented line that does not continue the statement above it.
STATEMENT_START = re.compile(r"(?m)^(?![\s\d)\[\]}#-]|else\b|elif\b|except\b|finally\b)")

warnings.filterwarnings("ignore", module="<student>")  # such as an invalid escape in "\end"


@dataclass(frozen=True)
class SubmittedCell:
    is_code: bool
    source: str
    grade_id: str = ""
    ids: tuple[str, ...] = ()  # the nbformat ID and Colab's
    images: tuple[str, ...] = ()  # data URIs
    saved_checks: tuple[tuple[str, bool], ...] = ()  # (item, passed) for each output of hw3.check


@dataclass(frozen=True)
class SubmittedNotebook:
    cells: list[SubmittedCell]
    notes: list[str]


@dataclass(frozen=True)
class Statement:
    code: str
    bound_names: frozenset[str] = frozenset()  # the global names that it assigns
    used_names: frozenset[str] = frozenset()  # the global names that it reads
    checked_item: str = ""  # NAME, if it is hw3.check("NAME")
    is_stub: bool = False  # `name = ...`, an empty function, or `raise NotImplementedError()`
    is_definition: bool = False  # of a function or a class, or an import
    has_syntax_error: bool = False


def parse_notebook(data: bytes) -> SubmittedNotebook:
    """Raise UnreadableSubmissionError, naming the cause, if `data` is not a notebook."""
    encoding = detect_encoding(data) or "utf_8"
    notebook = _load_json(data.decode(encoding, "replace").removeprefix("\ufeff"), data)
    notes = [] if encoding in ("ascii", "utf_8") else [f"The file was read as {encoding}."]
    if "worksheets" in notebook:
        notes.append("The notebook has an old format.")
    sheets = _filter_dicts(notebook.get("worksheets", [notebook]))
    raw_cells = [cell for sheet in sheets for cell in _filter_dicts(sheet.get("cells"))]
    if not raw_cells:
        raise UnreadableSubmissionError("the notebook has no cells")
    if len(raw_cells) > MAX_CELLS:
        raise UnreadableSubmissionError(f"the notebook has more than {MAX_CELLS:,} cells")
    cells = [_parse_cell(cell) for cell in raw_cells]
    if sum(len(cell.source) for cell in cells) > MAX_TEXT_LENGTH:
        raise UnreadableSubmissionError(
            f"the notebook has more than {MAX_TEXT_LENGTH:,} characters of code and prose"
        )
    kernel = _get_text(notebook, "metadata", "kernelspec", "name")
    if kernel not in ("", "python3"):
        notes.append(f"The notebook asks for the kernel `{kernel:.60}`. It was run with Python.")
    return SubmittedNotebook(cells, notes)


def strip_images(source: str) -> str:
    return IMAGE_URI.sub("picture", source)


def _load_json(text: str, data: bytes) -> dict[str, Any]:
    try:
        notebook = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise UnreadableSubmissionError(f"the file {_describe_json_error(data, error)}") from None
    except RecursionError, ValueError:
        raise UnreadableSubmissionError(
            "the file's JSON is nested too deeply, or has a huge number"
        ) from None
    if not isinstance(notebook, dict):
        raise UnreadableSubmissionError("the file is JSON, but not a notebook")
    return notebook


def _describe_json_error(data: bytes, error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "is empty"
    for signature, file_type in FILE_SIGNATURES.items():
        if data.lstrip().startswith(signature):
            return f"is {file_type}, not a notebook"
    if not error.doc.lstrip().startswith("{"):
        return "is plain text or a script, not a notebook"
    if "\n<<<<<<< " in error.doc:
        return "holds a git merge conflict that was never resolved"
    remainder = error.doc[error.pos :].strip("\0 \r\n")  # at most part of one token, if truncated
    if error.msg.startswith("Unterminated") or (len(remainder) < 8 and "}" not in remainder):
        return f"is truncated after {len(data):,} bytes"
    return f"is damaged at line {error.lineno}: it is not JSON"


def _parse_cell(cell: dict[str, Any]) -> SubmittedCell:
    source = _get_text(cell, "source" if "source" in cell else "input")
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    attachments = cell.get("attachments")
    attached = [
        f"data:{mime_type};base64,{''.join(_get_text(bundle, mime_type).split())}"
        for bundle in _filter_dicts([*attachments.values()] if type(attachments) is dict else [])
        for mime_type in bundle
    ]
    return SubmittedCell(
        is_code=cell.get("cell_type") == "code",
        source=strip_images(source),
        grade_id=_get_text(cell, "metadata", "nbgrader", "grade_id"),
        ids=(_get_text(cell, "id"), _get_text(cell, "metadata", "id")),
        images=(*IMAGE_URI.findall(source), *filter(IMAGE_URI.fullmatch, attached)),
        saved_checks=tuple(
            (match["item"], bool(match["passed"]))
            for output in _filter_dicts(cell.get("outputs"))
            for match in _find_saved_checks(output)
        ),
    )


def _find_saved_checks(output: dict[str, Any]) -> list[re.Match[str]]:
    if marker := CHECK_MARKER.search(_get_text(output, "data", "text/html")[:2000]):
        return [marker]
    text = _get_text(output, "data", "text/plain") or _get_text(output, "text")
    return list(LEGACY_CHECK_TITLE.finditer(text[:2000]))


def _filter_dicts(value: Any) -> list[dict[str, Any]]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _get_text(value: Any, *keys: str) -> str:
    """Return the string, or the joined list of strings, at the path `keys`. Otherwise ""."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, list):
        value = "".join([part for part in value if isinstance(part, str)])
    # JSON allows unpaired surrogates, which UTF-8 does not.
    return value.encode("utf-8", "replace").decode() if isinstance(value, str) else ""


@lru_cache(maxsize=2048)
def split_statements(source: str) -> tuple[Statement, ...]:
    """Return a cell's statements. A syntax error affects only the statement that contains it."""
    if (tree := try_parse(source)) is None:
        source = _strip_magics(source)
        tree = try_parse(source)
    if tree is not None:
        return tuple(_iter_statements(source, tree))
    if len(source) > MAX_INVALID_CELL_LENGTH:
        return (Statement(source, has_syntax_error=True),)
    statements: list[Statement] = []
    fragments = [fragment for fragment in STATEMENT_START.split(source) if fragment.strip()]
    while fragments:
        for count in range(min(MAX_FRAGMENTS_PER_STATEMENT, len(fragments)), 0, -1):
            if tree := try_parse(code := "".join(fragments[:count])):
                statements += _iter_statements(code, tree)
                break
        else:
            target = re.match(r"def (\w+)|(\w+)\s*=", code)
            names = frozenset([target[1] or target[2]] if target else [])
            is_definition = code.startswith(("def ", "class "))
            statements.append(
                Statement(code, names, is_definition=is_definition, has_syntax_error=True)
            )
        del fragments[:count]
    return tuple(statements)


def try_parse(source: str) -> ast.Module | None:
    try:
        return ast.parse(source, "<student>")
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def has_ignored_lines(source: str) -> bool:
    """Return whether `source` has a shell command or a magic that grading does not run."""
    return ("!" in source or "%" in source) and bool(
        IGNORED_LINE.search(source) and not try_parse(source)
    )


def _strip_magics(source: str) -> str:
    source = IGNORED_LINE.sub(r"\1pass", WRAPPER_MAGIC.sub(r"\1", textwrap.dedent(source)))
    may_be_ipython = len(source) <= MAX_INVALID_CELL_LENGTH and re.search(r"[%!?]|>>>|^\s", source)
    if not may_be_ipython or try_parse(source):
        return source
    try:
        return TransformerManager().transform_cell(source)
    except Exception:  # its tokenizer raises many types of error on invalid code
        return source


def _iter_statements(source: str, tree: ast.Module) -> Iterator[Statement]:
    source_lines = source.encode().split(b"\n")  # ast's column offsets count bytes
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom) and len(node.names) > 1:
            for alias in list(node.names):  # so that one missing package fails alone
                node.names = [alias]
                yield _parse_statement(ast.unparse(node))
            continue
        first_line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        lines = source_lines[first_line - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        yield _parse_statement(b"\n".join(lines).decode())


@lru_cache(maxsize=4096)  # students share many statements even where their cells differ
def _parse_statement(code: str) -> Statement:
    if not (tree := try_parse(code)):
        return Statement(code, has_syntax_error=True)
    node, check = tree.body[0], re.match(r"""hw3\.check\(\s*["'](\w+)["']""", code)
    return Statement(
        code,
        frozenset(find_bound_names(node)),
        _find_used_names(node),
        check[1] if check else "",
        _is_stub(node),
        isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom),
    )


def _find_used_names(statement: ast.stmt) -> frozenset[str]:
    loaded, local = set(), set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            loaded.add(node.id)
        elif isinstance(node, ast.arg):
            local.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(statement, ast.FunctionDef):
            local.add(node.id)
    return frozenset(loaded - local)


def _is_stub(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(value=ast.Constant(value=value)):
            return value is ...
        case ast.Raise(exc=ast.Call(func=ast.Name(id=name)) | ast.Name(id=name)):
            return name == "NotImplementedError"
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.FunctionDef(body=body):
            return all(map(_is_stub, body))
    return False
