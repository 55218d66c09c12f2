"""The notebook in autograded/, which Formgrader and nbgrader's feedback display.

Formgrader renders Markdown and outputs as HTML, under the instructor's login. So a student's prose
is included as escaped text, outputs as plain text, and none of their metadata.
"""

import html
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from hw3_autograder.authoring.assignment import get_nbgrader_metadata, strip_point_spans
from hw3_autograder.files import Json, read_notebook
from hw3_autograder.marking.scorecard import Scorecard
from hw3_autograder.notebook import AlignedCell, RecoveredNotebook, Template

_PRE_STYLE = "white-space:pre-wrap;word-break:normal;font:inherit;margin:0;background:none"


def build_notebook(
    recovered: RecoveredNotebook | None,
    outputs: Mapping[int, str],
    scorecard: Scorecard,
    notes: Sequence[str],
    template: Template,
) -> bytes:
    """An unreadable submission gets the blank handout, so that a person can still enter marks."""
    cells = [template_cell.cell for template_cell in template.cells]
    if recovered:
        cells = [
            _build_cell(cell, index, recovered, outputs.get(index, ""))
            for index, cell in enumerate(recovered.cells)
        ]
    cells = [_add_score_output(cell, scorecard) for cell in cells if cell]
    if notes:
        text = "\n".join(["Notes from grading:", *notes])
        cells.insert(0, _build_markdown_cell("grading-notes", text))
    return json.dumps(template.assignment.released | {"cells": cells, "nbformat_minor": 5}).encode()


def contains_answer(path: Path, item: str, text: str) -> bool:
    """Return whether the notebook at `path`, ours or nbgrader's, has `text` in the item's cell."""
    try:
        cells = read_notebook(path)["cells"]
    except OSError, ValueError, KeyError:
        return False
    sources = [
        cell["source"] for cell in cells if get_nbgrader_metadata(cell).get("grade_id") == item
    ]
    return any(
        not text or source.strip() == text or source.startswith(_escape_prose(text))
        for source in sources
    )


def _build_cell(cell: AlignedCell, index: int, recovered: RecoveredNotebook, output: str) -> Json:
    original, source = cell.template_cell, cell.submitted.source
    outputs = [_build_stream(output)] if output else []
    if original is None and cell.submitted.is_code:
        fields: Json = {"cell_type": "code", "metadata": {}, "execution_count": None}
        return fields | {"id": f"own-{index}", "source": source, "outputs": outputs}
    if original is None:
        return _build_markdown_cell(f"own-{index}", cell.prose, cell.images) if cell.prose else {}
    if original.is_code:
        return original.cell | {"outputs": outputs, "source": source}
    wording = recovered.release.changed_wording.get(original.item)
    if not original.is_answer and wording == strip_point_spans(source):
        return original.cell | {"source": _escape_prose(f"As this student saw it:\n\n{wording}")}
    if original.is_answer and (prose := recovered.essays.get(original.item, cell.prose)):
        return original.cell | {"source": _escape_prose(prose, cell.images)}
    return original.cell


def _add_score_output(cell: Json, scorecard: Scorecard) -> Json:
    """Give a test cell the outputs that it would have under nbgrader: the reason and the points."""
    metadata = get_nbgrader_metadata(cell)
    points = scorecard.points.get(item := metadata.get("grade_id", ""))
    if cell["cell_type"] != "code" or metadata.get("solution") or points is None:
        return cell
    result: Json = {"output_type": "execute_result", "metadata": {}, "execution_count": None}
    result["data"] = {"text/plain": str(points)}
    return cell | {"outputs": [_build_stream(scorecard.items[item].as_text()), result]}


def _build_stream(text: str) -> Json:
    return {"output_type": "stream", "name": "stdout", "text": text}


def _build_markdown_cell(cell_id: str, text: str, images: Sequence[str] = ()) -> Json:
    source = _escape_prose(text, images)
    return {"cell_type": "markdown", "id": cell_id, "metadata": {}, "source": source}


def _escape_prose(text: str, images: Sequence[str] = ()) -> str:
    """Return one line of HTML, which neither Markdown nor MathJax processes, and the `images`."""
    escaped = html.escape(text).replace("\n", "&#10;")
    tags = "".join(f'\n\n<img src="{uri}" alt="">' for uri in images)
    return f'<pre style="{_PRE_STYLE}">{escaped}</pre>{tags}'
