"""Render Markdown with formulas as sanitised HTML that needs no script and no network."""

import html
from functools import lru_cache

import mistune
import nh3
from latex2mathml.converter import convert
from markupsafe import Markup

#: Longer text is shown as it was typed. No essay comes near this.
MAX_LENGTH = 50_000

TEXT_TAGS = """p br hr em strong del code pre blockquote ul ol li h1 h2 h3 h4 h5 h6
    table thead tbody tr th td"""
MATHML_TAGS = """math mrow mi mn mo mtext mspace msub msup msubsup mfrac msqrt mroot mover munder
    munderover mtable mtr mtd mstyle mpadded"""
_CLEANER = nh3.Cleaner(
    tags={*TEXT_TAGS.split(), *MATHML_TAGS.split()},
    attributes={
        "*": set(),
        "math": {"display"},
        "ol": {"start"},
        "mo": {"stretchy", "fence", "form"},
        "mi": {"mathvariant"},
    },
)


class _Renderer(mistune.HTMLRenderer):
    """Renders a link or an image as text, so that the page loads nothing."""

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return text if text == url else f"{text} ({html.escape(url)})"

    def image(self, text: str, url: str, title: str | None = None) -> str:
        return f"[picture: {text}]"

    def inline_math(self, latex: str) -> str:
        return _render_formula(latex, "inline")

    def block_math(self, latex: str) -> str:
        return _render_formula(latex, "block")


@lru_cache(maxsize=1024)
def _render_formula(latex: str, display: str) -> str:
    try:
        return convert(latex.replace("<", r"\lt "), display=display)  # it would pass on a tag
    except Exception:  # its parser has an error class for each way in which LaTeX can be broken
        return f"<code>{html.escape(latex)}</code>"


_MARKDOWN = mistune.create_markdown(
    renderer=_Renderer(escape=True), plugins=["math", "table", "strikethrough"]
)


@lru_cache(maxsize=256)
def render_markdown(text: str) -> Markup:
    """Return HTML for text that a student or a marker wrote. Any HTML in the text stays text."""
    if len(text) > MAX_LENGTH:
        return Markup("<pre>{}</pre>").format(text)
    return Markup(_CLEANER.clean(str(_MARKDOWN(text))))
