"""The style of all matplotlib figures: large type, white background, colour-blind-safe colours."""

import io
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from hw3.embeddings.table import format_word
from hw3.files import StrPath, check_overwrite, replace_atomically

BLACK, GREY = "#1a1a1a", "#8c8c8c"
#: From Okabe and Ito's palette.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
#: Hinting makes text width depend on the resolution, so labels would overlap at another dpi.
NO_HINTING: Any = {"text.hinting": "no_hinting"}
#: The header that the explorer or matplotlib writes in each format.
SIGNATURES = {
    ".html": rb'<meta name="generator" content="hw3 explorer">',
    ".png": rb"tEXtSoftware\0Matplotlib",
    ".svg": rb"(?s)\A<\?xml[^>]*>\s*<!DOCTYPE svg.{,1000}<dc:title>Matplotlib",
    ".pdf": rb"\A%PDF-1.\d\n%\xac\xdc \xab\xba",
}
#: Tried in order for each character: DejaVu, then the Asian fonts of Linux, macOS and Windows.
FONTS = [
    *["DejaVu Sans", "Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Tamil"],
    *["Noto Sans Thai", "Arial Unicode MS", "Hiragino Sans"],
    *["Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"],
]


class Slide(Figure):
    """A figure that is not registered with pyplot, so a notebook displays it exactly once."""

    def __init__(self, width: float = 11, height: float = 6.2, **options: Any) -> None:
        super().__init__(figsize=(width, height), dpi=100, facecolor="white", **options)
        FigureCanvasAgg(self)
        #: Expensive layout steps, deferred until the figure is first drawn.
        self.deferred: list[Callable[[], None]] = []

    @rc_context(NO_HINTING)
    def draw(self, renderer: RendererBase) -> None:
        self._run_deferred()
        super().draw(renderer)

    @rc_context(NO_HINTING)
    def savefig(self, *args: Any, **options: Any) -> None:
        self._run_deferred()  # before the canvas changes, so that all formats get one layout
        super().savefig(*args, **options)

    def save(self, path: StrPath) -> Path:
        """Write a .png, .svg or .pdf file, and return its path."""
        validate_figure_path(path)
        with replace_atomically(path) as temporary_path:
            self.savefig(temporary_path, dpi=150)
        return Path(path).expanduser()

    def render_png(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        # Scaled to fit a notebook on a 1280 x 720 projector.
        return self.render_png(), {"width": round(0.84 * self.bbox.width)}

    def _run_deferred(self) -> None:
        while self.deferred:
            self.deferred.pop()()


def validate_figure_path(path: StrPath, suffixes: Sequence[str] = (".png", ".svg", ".pdf")) -> None:
    """Raise if `path` has none of the `suffixes`, or is an existing file of another kind."""
    if (suffix := Path(path).suffix.lower()) not in suffixes:
        choices = " or ".join(filter(None, [", ".join(suffixes[:-1]), suffixes[-1]]))
        raise ValueError(f"cannot write {path}: its name must end in {choices}")
    check_overwrite(path, "a plot", SIGNATURES[suffix])


def format_label(word: str, max_length: int = 32) -> str:
    """Return `word` as people write it, truncated to `max_length` characters."""
    text = format_word(word)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


@cache
def get_text_options() -> dict[str, Any]:
    """Return the text options for user input: fallback fonts, and no mathtext between $ signs."""
    installed = get_font_names()
    return {"parse_math": False, "fontfamily": [font for font in FONTS if font in installed]}


def style_axes(ax: Axes, x_label: str, y_label: str, title: str = "") -> None:
    """Set the labels and the title in large type, and remove two of the spines."""
    text = {"color": BLACK, **get_text_options()}
    ax.set_xlabel(x_label, size=15, **text)
    ax.set_ylabel(y_label, size=15, **text)
    ax.set_title(format_word(title), size=19, loc="left", pad=12, wrap=True, **text)
    ax.tick_params(labelsize=13, color=GREY)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
