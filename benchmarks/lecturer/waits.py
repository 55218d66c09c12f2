"""The latency of a lecturer's commands, figures and notebooks."""

from collections.abc import Iterator
from itertools import chain, pairwise

import nbformat
import numpy as np
from common import HW3, ROOT, WORK, measure_seconds, prepare_glove_file, print_table, run_command
from nbclient import execute

from hw3.embeddings import load
from hw3.files import DATA
from hw3.plots.steps import Steps
from hw3.plots.views import plot_words


def measure_commands() -> Iterator[tuple[str, float]]:
    train = ["train", "--out", WORK / "vectors.txt"]
    plot = ["plot", "king", "queen", "man", "woman", "--out", WORK / "plot.png"]
    for name, arguments in {
        "`hw3 train --help`": ["train", "--help"],
        "`hw3 train`, the toy text": [*train, DATA / "toy.txt"],
        "`hw3 train --plain`, the toy text": [*train, DATA / "toy.txt", "--plain", "--dim", 10],
        "`hw3 train`, the shipped counts": train,
        "`hw3 plot`, 4 words": plot,
        "`hw3 plot`, 4 words of GloVe's 400,000": [*plot, "--vectors", prepare_glove_file()],
    }.items():
        yield name, measure_seconds(run_command, HW3, *arguments, repeats=3)


def measure_figures() -> Iterator[tuple[str, float]]:
    shipped, rng = load(), np.random.default_rng(0)

    def plot_random_words(count: int) -> None:
        plot_words(shipped, rng.choice(shipped.words, count, replace=False)).render_png()

    for count in (10, 40, 500):
        seconds = measure_seconds(plot_random_words, count, repeats=5)
        yield f"Plot of {count} random words, to PNG", seconds
    weights = rng.random((6, 10)), rng.random((10, 6))
    steps = Steps("abcdef", list(pairwise("abcdefa")), *weights, eta=0.2)
    seconds = measure_seconds(lambda: steps.draw_step(30).render_png(), repeats=5)
    yield "One frame of the step-through", seconds


def measure_notebooks() -> Iterator[tuple[str, float]]:
    for name in "lecture.ipynb", "class.ipynb":
        notebook = nbformat.read(ROOT / "notebooks" / name, 4)
        yield f"Run all of `{name}`, with kernel start", measure_seconds(execute, notebook)


if __name__ == "__main__":
    results = chain(measure_commands(), measure_figures(), measure_notebooks())
    print_table(["Wait", "Seconds"], ((name, f"{seconds:.2f}") for name, seconds in results))
