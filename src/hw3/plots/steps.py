"""The lecture's one-word CBOW, one training step at a time."""

from collections.abc import Sequence
from functools import lru_cache

import ipywidgets as widgets
import numpy as np
from matplotlib.axes import Axes

from hw3.arrays import Array
from hw3.cbow import as_network, cbow_step
from hw3.loss import softmax_cross_entropy
from hw3.pairs import one_hot
from hw3.passes import backward, forward
from hw3.plots.figure import BLACK, COLOURS, GREY, Slide, get_text_options, style_axes
from hw3.plots.projection import project
from hw3.plots.words import scatter_words

#: More rows or columns than this make the heat maps unreadable.
MAX_SIDE = 30
MAX_STEPS = 2000


class Steps:
    """Train W (V, N) and W' (N, V) on (input word, target word) pairs, cycling through them.

    Every step's weights are stored. `draw_step(n)` plots one, and `widget()` adds a slider.
    """

    def __init__(
        self,
        words: Sequence[str],
        pairs: Sequence[tuple[str, str]],
        W: Array,
        W_prime: Array,
        eta: float,
        steps: int = 60,
    ) -> None:
        if max(W.shape) > MAX_SIDE or not 0 < steps <= MAX_STEPS:
            raise ValueError(f"W's sides must be at most {MAX_SIDE}, and steps 1 to {MAX_STEPS:,}")
        self.words = list(words)
        if unknown := {word for pair in pairs for word in pair} - set(words):
            raise ValueError(f"`pairs` has words that are not in `words`: {sorted(unknown)}")
        self.pairs = [(self.words.index(a), self.words.index(b)) for a, b in pairs]
        X, T = (one_hot(side, len(W)) for side in zip(*self.pairs, strict=True))
        self.weights = [(W, W_prime)]
        with np.errstate(all="ignore"):
            for n in range(steps):
                self.weights.append(cbow_step(*self.weights[-1], *self._get_pair(n), eta))
            scores = (forward(as_network(*weights), X).Z_out for weights in self.weights)
            self.losses = np.array([softmax_cross_entropy(u, T) for u in scores])
        if not self.losses.max() < 1e6:
            raise ValueError(f"training diverged: try an eta well below {eta:g}")
        # All steps share one PCA plane, so that only the weight updates move the points.
        frames = np.array([W for W, _ in self.weights])
        self.paths, self.explained = project(frames.reshape(-1, W.shape[1]), frames)

    def draw_step(self, n: int) -> Slide:
        """Plot the next pair's forward pass, the loss and the rows of W, after `n` steps."""
        figure = Slide(13, 7.3)
        self._draw_network(figure, n)

        ax = figure.add_axes((0.06, 0.09, 0.38, 0.34))
        ax.plot(self.losses, color="#dddddd", lw=2)
        ax.plot(self.losses[: n + 1], color=COLOURS[0], lw=3, marker="o", ms=10, markevery=[n])
        style_axes(ax, "step", "mean of E", f"Loss over all pairs: {self.losses[n]:.2f}")
        ax.set_ylim(0)

        ax = figure.add_axes((0.52, 0.06, 0.46, 0.37))
        ax.update_datalim(self.paths.reshape(-1, 2))
        ax.plot(self.paths[: n + 1, :, 0], self.paths[: n + 1, :, 1], color="#cccccc", zorder=0)
        title = f"Rows of W ({self.explained.sum():.0%} of the variance)"
        return scatter_words(self.paths[n], self.words, title=title, ax=ax)

    def widget(self) -> widgets.VBox:
        """Return a slider and a play button over the steps."""
        last = len(self.weights) - 1
        slider = widgets.IntSlider(max=last, description="step", layout={"width": "60%"})
        play = widgets.Play(max=last, interval=500)
        widgets.jslink((play, "value"), (slider, "value"))
        layout = {"max_width": "100%", "max_height": "70vh", "object_fit": "contain"}
        image = widgets.Image(format="png", layout=layout)
        render_step = lru_cache(500)(lambda n: self.draw_step(n).render_png())
        widgets.dlink((slider, "value"), (image, "value"), render_step)
        return widgets.VBox([widgets.HBox([play, slider]), image])

    def _get_pair(self, n: int) -> tuple[int, int]:
        return self.pairs[n % len(self.pairs)]

    def _draw_network(self, figure: Slide, n: int) -> None:
        (W, W_prime), (k, j_star) = self.weights[n], self._get_pair(n)
        V, N = W.shape
        network, x, t = as_network(W, W_prime), one_hot([k], V), one_hot([j_star], V)
        values = forward(network, x)
        limit = max(np.abs(M).max() for weights in self.weights for M in weights)
        panels = {
            "x": (x.toarray(), 1),
            "W": (W, limit),
            "h": (values.A_1, limit),
            "W′": (W_prime, limit),
            "u": (values.Z_out, max(np.abs(values.Z_out).max(), 1)),
            "y": (values.A_out, 1),
            "t": (t.toarray(), 1),
            "e": (backward(network, values, t).dZ_out, 1),
        }
        grid = {"left": 0.07, "right": 0.93, "top": 0.86, "bottom": 0.54, "wspace": 0.15}
        axes = figure.subplots(1, 8, width_ratios=[2, N, 2, V, 2, 2, 2, 2], gridspec_kw=grid)
        for ax, (name, (M, scale)) in zip(axes, panels.items(), strict=True):
            _draw_heat_map(ax, name, M, scale)
        for ax in axes[0], axes[-1]:
            ax.set_yticks(range(V), self.words, size=min(15, 150 / V), **get_text_options())
        axes[-1].yaxis.tick_right()
        title = f"Step {n}:  input “{self.words[k]}”, target “{self.words[j_star]}”"
        figure.text(0.06, 0.94, title, size=20, color=BLACK, **get_text_options())
        figure.text(0.98, 0.94, "red above 0, blue below", size=14, color=GREY, ha="right")


def _draw_heat_map(ax: Axes, name: str, M: Array, scale: float) -> None:
    """Draw `M` from -`scale` to `scale`. A column of up to 10 entries also shows its values."""
    ax.imshow(M, cmap="RdBu_r", vmin=-scale, vmax=scale, aspect="auto", interpolation="nearest")
    ax.set(xticks=[], yticks=[])
    ax.set_title(name, size=19, color=BLACK, y=1)
    if M.shape[1] == 1 and len(M) <= 10:
        for row, value in enumerate(M[:, 0]):
            colour = "white" if abs(value) > 0.6 * scale else BLACK
            ax.text(0, row, f"{value:.2f}", ha="center", va="center_baseline", size=12, c=colour)
