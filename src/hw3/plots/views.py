"""The matplotlib figure for each kind of query. All of them use unit vectors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from textwrap import shorten
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Arc, Circle

from hw3.arrays import Array
from hw3.embeddings import Embeddings, load
from hw3.embeddings.table import normalize_vectors
from hw3.plots.figure import COLOURS, GREY, Slide, format_label, get_text_options, style_axes
from hw3.plots.projection import project
from hw3.plots.query import GRAMMAR, Query, format_list, format_sum, parse_query
from hw3.plots.words import MAX_LABELS, scatter_words


def plot_query(embeddings: Embeddings, query: Query) -> Slide:
    """Plot `query`. An unknown word raises UnknownWordError, except in a ready view."""
    if query.view:
        return plot_view(query.view, embeddings)
    if query.kind == "words":
        groups = query.groups if len(query.groups) > 1 else None
        return plot_words(embeddings, query.words, groups=groups, arrows=query.arrows)
    plot = {"neighbours": _plot_neighbours, "sum": _plot_sum, "axis": _plot_axis}[query.kind]
    return plot(embeddings, query)


def plot_words(
    embeddings: Embeddings,
    words: Iterable[str] = (),
    *,
    groups: Mapping[str, Sequence[str]] | None = None,
    arrows: Sequence[tuple[str, str]] = (),
    title: str = "",
) -> Slide:
    """Plot a PCA of `words` and of those in `groups` and `arrows`. For 2 words, plot the angle."""
    words = words.split() if isinstance(words, str) else list(words)
    words += [word for part in [*(groups or {}).values(), *arrows] for word in part]
    words = list(dict.fromkeys(words))
    distinct = {tuple(embeddings.get_part_indices(word)): word for word in words}
    if len(distinct) < 2:
        raise ValueError("a plot needs at least 2 different words")
    if len(distinct) == 2:
        return _plot_angle(embeddings, *distinct.values())
    points, explained = project(_get_units(embeddings, words))
    return scatter_words(points, words, explained, groups=groups, arrows=arrows, title=title)


def plot_analogy(embeddings: Embeddings, a: str, b: str, c: str) -> Slide:
    """Plot "a is to b as c is to" the best answer as two arrows, beside the ranked answers."""
    return _plot_sum(embeddings, Query("sum", [b, c], [a]))


def plot_view(name: str, embeddings: Embeddings | None = None) -> Slide:
    """Plot the ready view `name`, by default in the shipped vectors."""
    if not (view := GRAMMAR["views"].get(name)):
        raise ValueError(f"unknown view {name!r}, expected one of {list(GRAMMAR['views'])}")
    embeddings = load() if embeddings is None else embeddings
    arrows = parse_query(name, embeddings).arrows
    missing = [word for pair in arrows for word in pair if word not in embeddings]
    if len(arrows := [pair for pair in arrows if set(missing).isdisjoint(pair)]) < 2:
        raise ValueError(f"{name} needs 2 pairs, and these vectors lack {', '.join(missing)}")
    title = view["title"] + (f", without {format_list(missing, 4)}" if missing else "")
    groups = dict(zip(view["roles"], zip(*arrows, strict=True), strict=True))
    return plot_words(embeddings, groups=groups, arrows=arrows, title=title)


def rank_answers(embeddings: Embeddings, query: Query) -> list[tuple[int, str, float]]:
    """Return (rank, word, cosine) for the words nearest to the sum, and for `query.expected`."""
    if sorted(query.plus) == sorted(query.minus):
        raise ValueError("the words cancel out")
    count = len(embeddings) if query.expected else query.result_count
    if not (nearest := embeddings.find_nearest_to_sum(query.plus, query.minus, count)):
        raise ValueError("the vocabulary has no other word to rank")
    ranking = [(rank, word, cosine) for rank, (word, cosine) in enumerate(nearest, 1)]
    return [row for row in ranking if row[0] <= query.result_count or row[1] == query.expected]


def _get_units(embeddings: Embeddings, words: Iterable[str]) -> Array:
    return normalize_vectors(np.array([embeddings[word] for word in words]))


def _draw_ranking(ranking: list[tuple[int, str, float]]) -> Axes:
    """Create a figure with `ranking` as a bar chart on the right, and return the left Axes."""
    figure = Slide(12.4, 6.6)
    ax = figure.add_axes((0.7, 0.08, 0.29, 0.76), xlim=(0, 1), ylim=(max(len(ranking), 8), -0.5))
    ax.barh(range(len(ranking)), [cosine for *_, cosine in ranking], color="#d5e8f5")
    style = {"size": min(17, 230 / len(ranking)), "va": "center_baseline", **get_text_options()}
    for row, (rank, word, cosine) in enumerate(ranking):
        ax.text(0.02, row, f"{rank}. {format_label(word, 23)}", **style)
        ax.text(1, row, f"{cosine:.2f}", ha="right", **style)
    ax.set_title("cosine", loc="right", size=14, color=GREY, pad=2)
    ax.axis("off")
    return figure.add_axes((0.04, 0.08, 0.64, 0.78))


def _plot_neighbours(embeddings: Embeddings, query: Query) -> Slide:
    """A dot's distance from the centre is 1 - cosine. PCA gives the order around the circle."""
    ranking, [word] = rank_answers(embeddings, query), query.plus
    words, radii = [word, *(row[1] for row in ranking)], 1 - np.array([row[2] for row in ranking])
    offsets = project(_get_units(embeddings, words))[0][1:]
    order = np.arctan2(*(offsets - offsets.mean(axis=0)).T).argsort().argsort()
    positions = np.r_[0, radii * np.exp(2j * np.pi * order / len(order))]
    ax = _draw_ranking(ranking)
    points = np.c_[positions.real, positions.imag]
    figure = scatter_words(points, words, title=f"The words nearest to {word}", ax=ax)
    ax.scatter(0, 0, 160, COLOURS[1], marker="s", ec="white")
    for radius in radii.min(), radii.max():
        ax.add_patch(Circle((0, 0), radius, fill=False, color="#cccccc", ls="--", zorder=0))
    ax.set_aspect(1, adjustable="datalim")
    ax.apply_aspect()
    ax.set(xlabel="distance from the centre: 1 − cosine", ylabel="", frame_on=False)
    return figure


def _plot_sum(embeddings: Embeddings, query: Query) -> Slide:
    """Plot a PCA of the given words, the best answer and the expected word."""
    ranking, plus, minus = rank_answers(embeddings, query), query.plus, query.minus
    answer = ranking[0][1]
    groups = {"given": [*minus, *plus], "answer": [answer]}
    if query.expected not in ("", answer, *plus, *minus):
        groups["expected"] = [query.expected]
    words = list(dict.fromkeys([answer, *query.words]))
    points, explained = project(_get_units(embeddings, words))
    arrows = [(minus[0], plus[0]), (plus[1], answer)] if (len(plus), len(minus)) == (2, 1) else []
    title = f"{shorten(format_sum(plus, minus), 90, placeholder=' …')} ≈ {answer}"
    ax = _draw_ranking(ranking)
    return scatter_words(points, words, explained, groups=groups, arrows=arrows, title=title, ax=ax)


def _plot_axis(embeddings: Embeddings, query: Query) -> Slide:
    """Plot each listed word's cosine to the axis. Without a list, plot the extreme words."""
    ranking = rank_answers(embeddings, replace(query, result_count=len(embeddings)))
    frequent = [w for _, w, _ in ranking if embeddings.get_index(w) < GRAMMAR["axisVocabularySize"]]
    start, end = _get_units(embeddings, [*query.minus, *query.plus])
    count = (query.result_count + 1) // 2
    groups = query.groups or {"": frequent[:count] + frequent[-count:]}
    colours = {w: colour for group, colour in zip(groups.values(), cycle(COLOURS)) for w in group}
    if not 0 < len(colours) <= MAX_LABELS:
        raise ValueError(f"an axis shows 1 to {MAX_LABELS} words, not {len(colours)}")
    cosines = _get_units(embeddings, colours) @ normalize_vectors(end - start)
    ax = Slide().add_axes((0.05, 0.12, 0.9, 0.78), yticks=[])
    style = {"size": min(17, 300 / len(colours)), "va": "center", **get_text_options()}
    for row, (cosine, word) in enumerate(sorted(zip(cosines, colours, strict=True))):
        ax.plot([0, cosine], [row, row], "o-", color=colours[word], markevery=[1], ms=9)
        label = f"  {format_label(word)} {f'{cosine:+z.2f}'.replace('-', '−')}  "
        ax.text(cosine, row, label, ha="left" if cosine > 0 else "right", **style)
    a, b = map(format_label, [*query.minus, *query.plus])
    style_axes(ax, f"← {a}          cosine to {b} − {a}          {b} →", "", f"From {a} to {b}")
    ax.set_xlim(-(limit := 1.7 * abs(cosines).max() + 0.01), limit)
    ax.spines["left"].set_position("zero")
    return cast(Slide, ax.figure)


def _plot_angle(embeddings: Embeddings, a: str, b: str) -> Slide:
    """Plot the true angle between `a` and `b`, and the rank of `b` among the cosines to `a`."""
    cosine = float(np.clip(embeddings.similarity(a, b), -1, 1))
    ranking = embeddings.neighbours(a, len(embeddings))
    cosines = np.array([value for word, value in ranking if word != embeddings.find_spelling(b)])
    a, b, angle = format_label(a), format_label(b), np.arccos(cosine)
    figure = Slide()
    title = f"{a} and {b}: cosine {cosine:.2f}, angle {np.degrees(angle):.0f}°"
    figure.text(0.05, 0.92, title, size=19, wrap=True, **get_text_options())

    ax = figure.add_axes((0.02, 0.08, 0.5, 0.8), aspect=1, xlim=(-1.3, 1.3), ylim=(-0.4, 1.3))
    ax.axis("off")
    for word, direction, colour, offset in (a, 0, COLOURS[0], -26), (b, angle, COLOURS[1], 14):
        tip = np.cos(direction), np.sin(direction)
        arrow = {"arrowstyle": "-|>", "color": colour, "lw": 3, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tip, (0, 0), arrowprops=arrow, size=24)
        align = "center" if len(word) < 10 else "right" if tip[0] > 0 else "left"
        style = {"color": colour, "size": 19, "ha": align, **get_text_options()}
        ax.annotate(word, tip, (0, offset), textcoords="offset points", **style)
    ax.add_patch(Arc((0, 0), 0.6, 0.6, theta2=np.degrees(angle), color=GREY, lw=2))

    ax = figure.add_axes((0.62, 0.17, 0.35, 0.58), xticks=[-1, -0.5, 0, 0.5, 1])
    ax.hist(cosines, np.linspace(-1, 1, 81).tolist(), color=COLOURS[5])
    ax.axvline(cosine, color=COLOURS[1], lw=3)
    style_axes(ax, f"cosine to {a}", "words")
    rank = f"“{b}” is number {1 + (cosines > cosine).sum():,}\nof {len(embeddings):,} by cosine"
    ax.set_title(rank, size=15, color=COLOURS[1], **get_text_options())
    return figure
