"""The lecture and class notebooks run from top to bottom, in a real kernel with no network."""

import re
from pathlib import Path

import nbformat
from nbclient import execute
from nbconvert import HTMLExporter
from nbformat.v4 import new_code_cell

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
BLOCK_NETWORK = """
import sys

def reject_connections(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("this notebook must run offline")

sys.addaudithook(reject_connections)
"""
WIDGET = "application/vnd.jupyter.widget-view+json"


def count_outputs(cells, mime_type):
    return sum(
        mime_type in out.get("data", {}) for cell in cells for out in cell.get("outputs", [])
    )


def run_notebook(name, extra_sources, directory):
    """Return the executed notebook, and the cells of `extra_sources`, which run after it."""
    notebook = nbformat.read(NOTEBOOKS / name, 4)
    for cell in notebook.cells:  # shortens Question 4, whose results are only plotted
        cell.source = cell.source.replace("epochs=10", "epochs=1").replace("100, 200, 300", "20")
    extra_cells = [*map(new_code_cell, extra_sources)]
    notebook.cells = [new_code_cell(BLOCK_NETWORK), *notebook.cells, *extra_cells]
    execute(notebook, cwd=str(directory), timeout=600, store_widget_state=False)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    del notebook.cells[-len(extra_cells) :]
    return notebook, extra_cells


def test_lecture_has_every_equation_and_agrees_with_the_passes(tmp_path):
    plot = "from hw3.plots.words import scatter_words\nscatter_words([[0, 0], [1, 1]], 'ab')"
    sources = [plot, "'next cell'", "%matplotlib inline", plot, "'next cell'"]
    notebook, extra_cells = run_notebook("lecture.ipynb", sources, tmp_path)
    tags = re.findall(r"\\tag\{(\d+)\}", " ".join(cell.source for cell in notebook.cells))
    assert tags == [str(n) for n in range(1, 16)]
    stdout = [out.get("text", "") for cell in notebook.cells for out in cell.get("outputs", [])]
    assert re.findall("True|False", "".join(stdout)) == ["True"] * 7
    assert count_outputs(notebook.cells, WIDGET) == 1
    assert [count_outputs([cell], "image/png") for cell in extra_cells] == [1, 0, 0, 1, 0]


def test_class_notebook_finds_queen_and_exports_each_explorer_as_a_figure(tmp_path):
    source = (
        'print(vectors.analogy("man", "king", "woman")[0][0], score_analogies(vectors).accuracy)'
    )
    notebook, [extra_cell] = run_notebook("class.ipynb", [source], tmp_path)
    answer, accuracy = extra_cell.outputs[0].text.split()
    assert (answer, float(accuracy) > 0.55) == ("queen", True)
    explorer_cells = [
        c for c in notebook.cells if c.cell_type == "code" and "Explorer(" in c.source
    ]
    assert count_outputs(explorer_cells, "image/png") == len(explorer_cells) == 4
    html, _ = HTMLExporter().from_notebook_node(notebook)
    assert html.count('src="data:image/png') == 7 + 4
