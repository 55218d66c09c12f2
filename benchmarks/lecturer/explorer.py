"""The explorer's speed in Chromium without a GPU, at 1280 x 720.

python benchmarks/lecturer/explorer.py

The shipped table is measured as a page, and GloVe's 400,000 words in JupyterLab.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import nbformat
import numpy as np
from common import HW3, WORK, prepare_glove_file, print_table, run_command
from playwright.sync_api import Page, sync_playwright

from hw3.embeddings import load

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
FLAGS += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
#: Resolves after the next frame has been drawn and painted.
NEXT_PAINT = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"
RECORD_FIRST_PAINT = """new MutationObserver((_, observer) => {
    if (!document.querySelector(".map-word")) return;
    observer.disconnect();
    setTimeout(() => (window.firstPaint = performance.now()));
}).observe(document, { childList: true, subtree: true });"""
TIME_QUERY = f"""async (input, text) => {{
    await new Promise((resolve) => setTimeout(resolve, 450));
    const start = performance.now();
    input.value = text;
    input.dispatchEvent(new Event("input"));
    await {NEXT_PAINT};
    if (!document.querySelector(".ranking li")) throw new Error(`no ranking for ${{text}}`);
    return performance.now() - start;
}}"""
TIME_PANNING = """async (surface) => {
    const start = performance.now();
    for (let frame = 0; frame < 120; frame++) {
        const key = frame & 2 ? "ArrowLeft" : "ArrowRight";
        surface.dispatchEvent(new KeyboardEvent("keydown", { key }));
        await new Promise(requestAnimationFrame);
    }
    return 120000 / (performance.now() - start);
}"""


def measure_interaction(page: Page, label: str) -> Iterator[tuple[str, str]]:
    query, surface = page.get_by_label("Query"), page.get_by_role("application")
    words = [word for word in load(limit=3000).words[200:] if word.isalpha()]
    rng = np.random.default_rng(0)
    query.fill("")
    for zoom in "whole map", "zoomed in":
        yield f"{label}: panning, {zoom}", f"{surface.evaluate(TIME_PANNING):.0f} frames/s"
        for _ in range(4):
            surface.press("+")
    for name, form in [("a word, on the map", "{}"), ("an analogy", "{} - {} + {}")]:
        if "analogy" not in name:
            page.get_by_role("button", name="PCA map").click()
        texts = [form.format(*rng.choice(words, 3, replace=False)) for _ in range(12)]
        times = [query.evaluate(TIME_QUERY, text) for text in texts]
        yield f"{label}: {name}", f"{np.median(times):.0f} ms, at most {max(times):.0f}"


def measure_page(page: Page) -> Iterator[tuple[str, str]]:
    path = WORK / "explorer.html"
    start = time.perf_counter()
    run_command(HW3, "plot", "--out", path)
    yield "`hw3 plot --out explorer.html`", f"{time.perf_counter() - start:.0f} s"
    yield "The page's size", f"{path.stat().st_size / 1e6:.1f} MB"
    page.add_init_script(RECORD_FIRST_PAINT)
    page.goto(path.as_uri())
    milliseconds = page.wait_for_function("window.firstPaint").json_value()
    yield "25,000 words: from opening to the labelled map", f"{milliseconds:.0f} ms"
    yield from measure_interaction(page, "25,000 words")


def measure_notebook(page: Page, directory: Path) -> Iterator[tuple[str, str]]:
    source = "from hw3.embeddings import load\nfrom hw3.plots.widget import Explorer\n"
    source += f"Explorer(load({str(prepare_glove_file())!r}))"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, directory / "glove.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, token = listener.getsockname()[1], secrets.token_hex()
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", f"--port={port}"]
    command += ["--ip=127.0.0.1", "--port-retries=0", "--LabApp.expose_app_in_browser=True"]
    command += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    environment = os.environ | {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": str(directory)}
    options = {"cwd": directory, "env": environment, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as server:
        try:
            next(line for line in server.stderr if "is running at" in line)
            page.goto(f"http://127.0.0.1:{port}/lab/tree/glove.ipynb?token={token}")
            page.get_by_text("| Idle").wait_for()
            start = time.perf_counter()
            page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
            page.locator(".ranking li", has_text="queen").first.wait_for()
            yield "400,000 words: the cell, with loading", f"{time.perf_counter() - start:.0f} s"
            yield from measure_interaction(page, "400,000 words")
        finally:
            server.terminate()
            server.communicate()


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as directory:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(300_000)
        print_table(["Page", "Result"], measure_page(page))
        print()
        print_table(["JupyterLab", "Result"], measure_notebook(page, Path(directory)))
