"""The content of the matplotlib figures, read back after drawing."""

import itertools

import numpy as np
import pytest
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from hw3.embeddings import Embeddings
from hw3.plots.projection import project
from hw3.plots.query import GRAMMAR, parse_query
from hw3.plots.steps import Steps
from hw3.plots.views import plot_query, plot_view, plot_words
from hw3.plots.words import scatter_words


def get_texts(figure):
    figure.draw_without_rendering()
    return {text.get_text(): text for text in figure.axes[-1].texts if text.get_text()}


def draw_query(text, embeddings):
    figure = plot_query(embeddings, parse_query(text, embeddings))
    figure.draw_without_rendering()
    return figure


def test_projection_of_a_tilted_rectangle():
    corners = np.array([[2, 1], [2, -1], [-2, 1], [-2, -1]])
    points, explained = project(corners @ [[0.6, 0, 0.8], [0, 1, 0]] + 5)
    assert_allclose(pdist(points), pdist(corners))
    assert_allclose(explained, [0.8, 0.2])
    with pytest.raises(ValueError, match="2 different vectors"):
        project([[1, 2], [1, 2]])


def assert_labels_point_to_dots(figure, points, words):
    """Each label has a line to its own dot, and overlaps no dot, label or other line."""
    labels = {word: text for word, text in get_texts(figure).items() if word in words}
    ax = figure.axes[-1]
    dots = dict(zip(words[:40], ax.transData.transform(points), strict=False))
    lines = [ax.transData.transform(line.get_xydata()) for line in ax.lines]
    boxes = [text.get_window_extent() for text in labels.values()]
    frames = [text.get_bbox_patch().get_window_extent() for text in labels.values()]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(frames, 2))
    for word, box, (start, end) in zip(labels, boxes, lines, strict=True):
        assert box.padded(1).contains(*start)
        assert_allclose(end, dots[word])
        assert not any(box.padded(8).contains(*dot) for dot in dots.values())
        assert sum(Path(line).intersects_bbox(box.padded(1), filled=False) for line in lines) == 1
    return len(labels)


@pytest.mark.parametrize(("n", "spread", "min_count"), [(20, 0.02, 20), (20, 0, 18), (500, 1, 32)])
def test_crowded_labels_stay_with_their_dots(n, spread, min_count):
    noise = spread * np.random.default_rng(n).normal(size=(n, 2))
    points = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[np.arange(n) % 4] + noise
    figure = scatter_words(points, words := [f"word{k}" for k in range(n)])
    assert not figure.axes[0].texts, "labels are deferred until the figure is drawn"

    labelled = assert_labels_point_to_dots(figure, points, words)
    assert labelled >= min_count
    assert (f"{labelled} of {n} words labelled" in get_texts(figure)) == (labelled < n)


@pytest.mark.parametrize("word", ["music", "london", "bread", "doctor", "water", "run"])
def test_neighbours_are_labelled_ranked_and_placed_by_cosine(shipped, word):
    nearest = {near.replace("_", " "): cosine for near, cosine in shipped.neighbours(word, 12)}
    figure = draw_query(word, shipped)
    ranking, ax = figure.axes
    points = np.array(ax.collections[0].get_offsets())
    assert assert_labels_point_to_dots(figure, points, [word, *nearest]) == 13
    centre, *dots = ax.transData.transform(points)
    distances = np.linalg.norm(dots - centre, axis=1)
    assert np.ptp(distances / (1 - np.array([*nearest.values()]))) < 0.01 * distances.min()
    rows = [(f"{n}. {w}", f"{cosine:.2f}") for n, (w, cosine) in enumerate(nearest.items(), 1)]
    assert [text.get_text() for text in ranking.texts] == list(itertools.chain(*rows))


def test_ranking_of_a_sum_includes_the_expected_word(small):
    ranking = draw_query("king - man + woman = dog top 1", small).axes[0]
    rank = [word for word, _ in small.analogy("man", "king", "woman", 7)].index("dog") + 1
    assert [text.get_text() for text in ranking.texts[::2]] == ["1. queen", f"{rank}. dog"]


def test_title_of_a_long_sum_fits_in_the_figure(shipped):
    figure = draw_query(" + ".join(shipped.words[300:330]), shipped)
    [title] = figure.findobj(lambda artist: "≈" in getattr(artist, "get_text", str)())
    assert all(figure.bbox.contains(*corner) for corner in title.get_window_extent().corners())


def test_axis_orders_words_by_cosine():
    table = Embeddings(["he", "she", "up", "her"], [[1, 0, 0], [0, 2, 0], [0, 0, 1], [0, 1, 0]])
    labels = get_texts(draw_query("he to she: her up he", table))
    assert [label.strip() for label in labels] == ["he −0.71", "up +0.00", "her +0.71"]


def test_labels_are_readable_and_offensive_answers_are_omitted():
    words = ["x", "y", "z", "international_monetary_fund", "didn", "shit"]
    vectors = np.eye(6) + np.outer([0, 0, 0, 1, 0.5, 9], [1, -1, 1, 0, 0, 0])
    figure = draw_query("x - y + z", Embeddings(words, vectors))
    assert set(get_texts(figure)) == {"x", "y", "z", "international monetary fund"}
    ranking = [text.get_text() for text in figure.axes[0].texts[::2]]
    assert ranking == ["1. international monetary…", "2. didn't"]


def test_ready_view_names_its_missing_words(shipped):
    def plot_subset(words):
        return plot_view("country-capital", Embeddings(words, [shipped[word] for word in words]))

    words = ["france", "paris", "italy", "rome", "england", "germany"]
    assert plot_subset(words).axes[0].get_title("left").endswith("without london, berlin")
    with pytest.raises(ValueError, match="lack france, paris, london, berlin"):
        plot_subset(words[2:])


def test_a_long_legend_fits_in_the_figure(shipped):
    groups = {f"the group called {word}": [word] for word in shipped.words[200:216]}
    figure = plot_words(shipped, groups=groups)
    figure.draw_without_rendering()
    legend = figure.axes[0].get_legend().get_window_extent()
    assert all(figure.bbox.contains(*corner) for corner in legend.corners())
    with pytest.raises(ValueError, match="at most 16 groups"):
        plot_words(shipped, groups=groups | {"one more": ["cat"]})


def test_two_words_are_drawn_at_their_angle():
    table = Embeddings("abcd", [[2, 0], [1, 3**0.5], [1, 0.1], [-1, 0]])
    figure = plot_words(table, "a b")
    arrows, histogram = figure.axes
    assert figure.texts[0].get_text() == "a and b: cosine 0.50, angle 60°"
    assert {text.get_text(): text for text in arrows.texts}["b"].xy == pytest.approx(
        (0.5, 0.75**0.5)
    )
    assert histogram.get_title().startswith("“b” is number 2")


def test_a_picture_is_saved_in_the_home_directory(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    assert scatter_words([[0, 0], [1, 1]], "ab").save("~/x.png") == tmp_path / "x.png"
    assert [path.name for path in tmp_path.iterdir()] == ["x.png"]


def test_words_are_text_and_not_mathematics():
    words = [r"$\oops$", "_hidden", "a$b"]
    figure = plot_words(
        Embeddings(words, np.eye(3)), groups={w: [w] for w in words}, title=words[0]
    )
    assert set(get_texts(figure)) == set(words)
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == words


@pytest.mark.parametrize("name", GRAMMAR["views"])
def test_a_ready_view_has_parallel_arrows(name):
    [ax] = plot_view(name).axes
    arrows = np.array([np.subtract(arrow.xy, arrow.xyann) for arrow in ax.texts])
    assert len(arrows) == len(GRAMMAR["views"][name]["pairs"].split())
    assert pdist(arrows, "cosine").max() < 0.2
    assert "% of the variance" in ax.get_xlabel()


def test_the_step_through_shows_the_numbers_of_its_step():
    steps = Steps("ab", [("a", "b")], np.eye(2), np.zeros((2, 2)), eta=1, steps=3)
    assert steps.losses[:2] == pytest.approx([np.log(2), np.log(1 + 1 / np.e)])
    maps = {ax.get_title(): ax.images[0].get_array() for ax in steps.draw_step(1).axes if ax.images}
    assert_allclose(maps["W′"], [[-0.5, 0.5], [0, 0]])
    assert_allclose(maps["e"], np.array([[1], [-1]]) / (1 + np.e))

    controls, image = steps.widget().children
    assert controls.children[1].continuous_update
    controls.children[1].value = 2
    assert image.value == steps.draw_step(2).render_png()
