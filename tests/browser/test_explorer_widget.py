"""The explorer in JupyterLab."""

import nbformat
from playwright.sync_api import expect

EXPLORER_CELL = """\
from hw3.embeddings import load
from hw3.plots.widget import Explorer

explorer = Explorer(load(limit=3000))
explorer
"""
BUSY_CELL = """\
import pathlib, time

while not pathlib.Path("finish").exists():
    time.sleep(0.1)
"""


def test_explorer_answers_while_the_kernel_is_busy_and_then_loads_and_saves(lab, tmp_path):
    (directory := tmp_path / "class").mkdir()
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [*map(nbformat.v4.new_code_cell, [EXPLORER_CELL, BUSY_CELL])]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), directory / "a.ipynb")
    page, url = lab(directory)
    page.goto(f"{url}/lab/tree/a.ipynb")
    page.get_by_text("| Idle").wait_for()
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")

    explorer = page.locator(".hw3-explorer")
    query, ranking = explorer.get_by_label("Query"), explorer.locator(".ranking li")
    expect(ranking.first).to_contain_text("queen", timeout=120_000)
    query.fill("")
    query.press_sequentially("two")
    expect(ranking.first).to_contain_text("three")
    explorer.get_by_role("application").press("d")
    page.keyboard.press("b")
    expect(page.locator(".jp-Cell")).to_have_count(2)  # the notebook's shortcuts did not run

    explorer.get_by_label("Compare with").select_option("shipped")
    expect(explorer).to_contain_text("Waiting for the kernel to load shipped")
    query.fill("New York")
    (directory / "finish").touch()
    expect(explorer.locator(".title").last).to_have_text("shipped", timeout=120_000)
    expect(query).to_have_value("New York")

    explorer.get_by_role("button", name="Save picture").click()
    expect(explorer).to_contain_text("Saved", timeout=120_000)
    assert (directory / "new-york.png").read_bytes().startswith(b"\x89PNG")
    page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    expect(explorer).to_have_css("color-scheme", "dark", timeout=60_000)
