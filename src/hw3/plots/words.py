"""A scatter plot with a label for each word."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from hw3.arrays import Array, require_shape
from hw3.plots.figure import BLACK, COLOURS, GREY, Slide, format_label, get_text_options, style_axes

#: More labels are illegible on a projector, so later words are unlabelled dots.
MAX_LABELS = 40
#: More groups would repeat their colours and markers.
MAX_GROUPS = 16
MARKERS = "os^DvPX"
#: Options of textalloc.allocate. Distances are fractions of the plot's width.
LABEL_OPTIONS: dict[str, Any] = {
    "margin": 0.007,
    "min_distance": 0.018,
    "max_distance": 0.16,
    "nbr_candidates": 250,
    "draw_all": False,
    "auto_ha": False,
    "va": "bottom",
    "avoid_label_lines_overlap": True,
    "avoid_crossing_label_lines": True,
    # A border prevents adjacent labels from reading as one phrase.
    "bbox": {"boxstyle": "round,pad=0.05", "facecolor": "#f4f4f4", "edgecolor": "#b0b0b0"},
    "linecolor": "#444444",
    # A marker on the line's end shows which dot it belongs to.
    "plot_kwargs": {"marker": "o", "markevery": [1], "markersize": 3, "zorder": 2},
}


def scatter_words(
    points: ArrayLike,
    words: Iterable[str],
    explained: ArrayLike | None = None,
    *,
    groups: Mapping[str, Sequence[str]] | None = None,
    arrows: Iterable[tuple[str, str]] = (),
    title: str = "",
    ax: Axes | None = None,
) -> Slide:
    """Return a figure with each of n words at its row of `points` (n, 2).

    `explained` (2,) is each axis's share of the variance. Each of `groups` gets a colour and a
    legend entry. `arrows` are pairs of words. `ax` is an Axes of an existing Slide to draw on.
    """
    ax = ax or Slide().add_axes((0.05, 0.08, 0.93, 0.82))
    P, labels = np.asarray(points, dtype=float), [str(word) for word in words]
    require_shape("points", P, len(labels), 2)
    if not (labels and np.isfinite(P).all()):
        raise ValueError("points must hold at least one row, and only finite numbers")
    if len(groups := groups or {}) > MAX_GROUPS:
        raise ValueError(f"a plot can show at most {MAX_GROUPS} groups, not {len(groups)}")
    rows = {word: row for row, word in enumerate(labels)}

    _draw_dots(ax, P, {name: [rows[word] for word in group] for name, group in groups.items()})
    segments = np.array([P[[rows[tail], rows[head]]] for tail, head in arrows]).reshape(-1, 2, 2)
    for tail, head in segments:
        style = {"arrowstyle": "-|>", "color": GREY, "lw": 1.8, "shrinkA": 7, "shrinkB": 7}
        ax.annotate("", head, tail, arrowprops=style, size=22, zorder=1)

    shares = ["", ""]
    if explained is not None:
        shares = [f" ({share:.0%} of the variance)" for share in np.asarray(explained)]
    style_axes(ax, "component 1" + shares[0], "component 2" + shares[1], title)
    ax.set(xticks=[], yticks=[])
    ax.margins(0.2 if len(segments) else 0.12, 0.13)
    ax.autoscale_view()
    figure = cast(Slide, ax.figure)
    figure.deferred.append(lambda: _draw_labels(ax, P, labels, segments[:MAX_LABELS]))
    return figure


def _draw_dots(ax: Axes, P: Array, groups: Mapping[str, list[int]]) -> None:
    """Draw the dots. If there are `groups`, narrow the Axes and add a legend on its right."""
    sizes = np.where(np.arange(len(P)) < MAX_LABELS, 110, 18)
    other = np.setdiff1d(np.arange(len(P)), [row for rows in groups.values() for row in rows])
    ax.scatter(P[other, 0], P[other, 1], sizes[other], GREY if groups else COLOURS[0], ec="white")
    if not groups:
        return
    handles = [
        ax.scatter(P[rows, 0], P[rows, 1], sizes[rows], colour, marker=marker, ec="white")
        for rows, colour, marker in zip(groups.values(), cycle(COLOURS), cycle(MARKERS))
    ]
    style = {"handletextpad": 0, "labelspacing": 0.3, "borderpad": 0, "borderaxespad": 0}
    names = [*map(format_label, groups)]
    legend = ax.legend(
        handles, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=15, frameon=False, **style
    )
    for text in legend.get_texts():
        text.set(**get_text_options())
    left, bottom, width, height = ax.get_position().bounds
    legend_width = legend.get_window_extent().width / ax.figure.bbox.width
    ax.set_position((left, bottom, width - legend_width, height))


def _draw_labels(ax: Axes, P: Array, words: Sequence[str], segments: Array) -> None:
    """Label the first MAX_LABELS words, clear of their dots, the `segments` and other labels."""
    import textalloc  # slow to import, and a figure that is never drawn does not need it

    count = min(len(words), MAX_LABELS)
    xs, ys = P[:count].T
    obstacles = {"x_scatter": xs, "y_scatter": ys, "scatter_sizes": [10] * count}  # radii in pixels
    if len(segments):
        obstacles |= {"x_lines": segments[:, :, 0], "y_lines": segments[:, :, 1]}
    font_size = 19 if count <= 14 else 16 if count <= 26 else 13
    options = {"textsize": font_size, "textcolor": BLACK, **LABEL_OPTIONS, **get_text_options()}
    texts = [*map(format_label, words[:count])]
    *_, labels, _ = textalloc.allocate(ax, xs, ys, texts, **obstacles, **options)
    if (label_count := sum(label is not None for label in labels)) < len(words):
        note = f"{label_count} of {len(words):,} words labelled"
        ax.annotate(note, (1, 0.01), xycoords=ax.transAxes, ha="right", va="bottom", size=12)
