"""Line plots of the training loss, and of measurements against the number of dimensions."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from hw3.plots.figure import BLACK, COLOURS, GREY, Slide, style_axes
from hw3.training import Run


def loss_curve(run: Run, epochs: int = 0) -> Slide:
    """Plot each batch's loss and each epoch's mean. The x axis extends to at least `epochs`."""
    epoch_count, step_count = run.losses.shape
    figure = Slide(11, 4.8)
    ax = figure.add_axes((0.09, 0.15, 0.89, 0.73))
    batches, midpoints = np.arange(run.losses.size) / step_count, np.arange(epoch_count) + 0.5
    ax.plot(batches, run.losses.ravel(), color=COLOURS[5], lw=1, label="each batch")
    ax.plot(midpoints, run.epoch_losses, "o-", color=COLOURS[0], lw=3, label="epoch mean")
    ax.axhline(np.log(len(run.network.W_out)), color=GREY, ls="--", label="guessing: ln V")
    title = f"Loss {run.epoch_losses[-1]:.2f} in epoch {epoch_count}"
    style_axes(ax, "epoch", "cross-entropy", title)
    ax.set_xlim(0, max(epoch_count, epochs))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize=13, frameon=False)
    return figure


def dimension_curves(dims: Sequence[int], measures: Mapping[str, Sequence[float]]) -> Slide:
    """Plot each of `measures` against `dims`, in a panel of its own."""
    figure = Slide(12, 4.4, layout="constrained")
    axes = figure.subplots(1, len(measures), squeeze=False)[0]
    style: dict[str, Any] = {"ha": "center", "size": 14, "color": BLACK}
    for ax, (name, values), colour in zip(axes, measures.items(), cycle(COLOURS)):
        ax.plot(dims, values, "o-", color=colour, ms=9, lw=3)
        for dim, value in zip(dims, values, strict=True):
            text = f"{value:.0f}" if value >= 20 else f"{value:.1f}"
            ax.annotate(text, (dim, value), (0, 11), textcoords="offset points", **style)
        style_axes(ax, "dimensions", "", name)
        ax.set(xticks=dims, ylim=(0, 1.18 * max(values)))
        ax.margins(x=0.1)
    return figure
