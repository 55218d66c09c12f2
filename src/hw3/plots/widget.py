"""The explorer, as a notebook widget and as one HTML file. Queries are answered in the browser."""

import base64
import itertools
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import Any

import anywidget
import numpy as np
from traitlets import Dict, List, Unicode, observe

from hw3.embeddings import PRETRAINED_TABLES, TABLE_NAMES, Embeddings, is_offensive, load_table
from hw3.files import StrPath, replace_atomically
from hw3.plots.figure import validate_figure_path
from hw3.plots.playback import Playback
from hw3.plots.projection import assign_clusters, compute_tsne, project
from hw3.plots.query import GRAMMAR, STATIC, load_names, parse_query
from hw3.plots.views import plot_query

type Table = Embeddings | Playback


def bundle_script() -> str:
    """Concatenate the modules in static/ into one. Their top-level names are all distinct."""
    sources = "".join(path.read_text(encoding="utf-8") for path in sorted(STATIC.glob("*.js")))
    return f"const grammar = {json.dumps(GRAMMAR)};\n" + re.sub("(?m)^import [^;]*;\n", "", sources)


def encode_table(table: Table) -> dict[str, Any]:
    """Return the data that static/table.js reads. A vector is scaled to 8-bit integers."""
    playback = table if isinstance(table, Playback) else Playback(table.words, [table.vectors])
    frames = playback.align_frames()
    words = [*map(str, playback.words[: frames.shape[1]])]
    points, explained = project(frames[-1], frames)
    clusters = assign_clusters(frames[-1])
    frames *= 127 / np.maximum(abs(frames).max(axis=2, keepdims=True), 1e-9)
    return {
        "words": words,
        "hidden": [index for index, word in enumerate(words) if is_offensive(word)],
        "dim": frames.shape[2],
        "vectors": frames.round().astype(np.int8).tobytes(),
        "clusters": clusters.astype(np.uint8).tobytes(),
        "pca": points.astype("<f4").tobytes(),
        "variance": float(explained.sum()),
        "losses": [*map(float, playback.losses)],
    }


class Explorer(anywidget.AnyWidget):
    """Explore `embeddings`: one table, a Playback, or a mapping from names to those.

    `text` is the first query. `table` and `compare` name the tables to show, among those given and
    TABLE_NAMES. The attributes `query`, `table`, `compare` and `view` follow the browser both ways.
    """

    _esm = bundle_script()
    _css = (STATIC / "explorer.css").read_text(encoding="utf-8")
    query = Unicode().tag(sync=True)
    table = Unicode().tag(sync=True)
    compare = Unicode().tag(sync=True)
    view = Unicode("query").tag(sync=True)  # or "pca" or "tsne"
    status = Unicode().tag(sync=True)
    names = List(Unicode()).tag(sync=True)
    menu: Any = Dict().tag(sync=True)  # table name -> description
    encoded: Any = Dict().tag(sync=True)  # table name -> encode_table(table)

    def __init__(
        self,
        embeddings: Table | Mapping[str, Table] | None = None,
        text: str | None = None,
        table: str = "",
        *,
        compare: str = "",
    ) -> None:
        given = embeddings if isinstance(embeddings, Mapping) else {"yours": embeddings}
        self._tables = {str(name): value for name, value in given.items() if value is not None}
        menu = dict.fromkeys([*self._tables, *TABLE_NAMES], "")
        for name, source in PRETRAINED_TABLES.items():
            menu[name] = f"{source.description}, {source.megabytes} MB"
        table = table or next(iter(menu))
        for name in filter(None, [table, compare]):
            if name not in menu:
                raise ValueError(f"unknown table {name!r}, expected one of {list(menu)}")
            self._get_embeddings(name)
        if text is None:
            has_analogy = {"king", "man", "woman", "queen"} <= {*self._tables[table].words}
            text = "king - man + woman" if has_analogy else ""
        encoded = {name: encode_table(value) for name, value in self._tables.items()}
        state = {"query": text, "table": table, "compare": compare}
        super().__init__(encoded=encoded, menu=menu, names=sorted(load_names()), **state)
        self.on_msg(lambda *message: self.save_picture())

    def save(self, path: StrPath) -> Path:
        """Write the explorer, with every loaded table, as a self-contained page."""
        validate_figure_path(path, [".html"])
        keys = "query", "table", "compare", "view", "names", "encoded"
        state = {key: getattr(self, key) for key in keys} | {
            "menu": dict.fromkeys(self.encoded, "")
        }
        data = json.dumps(state, default=lambda buffer: base64.b64encode(buffer).decode())
        page = Template((STATIC / "page.html").read_text(encoding="utf-8")).substitute(
            style=self._css, script=self._esm, data=data.replace("<", "\\u003c")
        )
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8")
        return Path(path).expanduser()

    def add_tsne(self, name: str) -> None:
        """Compute the t-SNE map of the loaded table `name`, unless it has one or is a Playback."""
        if isinstance(table := self._tables[name], Embeddings) and "tsne" not in self.encoded[name]:
            points = compute_tsne(table.unit_vectors).astype("<f4").tobytes()
            self.encoded = self.encoded | {name: self.encoded[name] | {"tsne": points}}

    def save_picture(self) -> None:
        """Write the query's PNG into the working directory, under an unused name."""
        stem = "-".join(re.findall(r"\w+", self.query.lower()))[:50] or "words"
        paths = (Path(f"{stem}-{n}.png" if n > 1 else f"{stem}.png") for n in itertools.count(1))
        try:
            embeddings = self._get_embeddings(self.table)
            figure = plot_query(embeddings, parse_query(self.query, embeddings))
            self.status = f"Saved {figure.save(next(p for p in paths if not p.exists())).resolve()}"
        except (OSError, ValueError, LookupError) as error:
            self.status = f"The picture was not saved: {error}"

    def _get_embeddings(self, name: str) -> Embeddings:
        """Return the table `name`, loaded on first use. For a Playback, return its last frame."""
        if name not in self._tables:
            self._tables[name] = load_table(name)
        table = self._tables[name]
        return Embeddings(table.words, table.frames[-1]) if isinstance(table, Playback) else table

    @observe("table", "compare", "view")
    def _load_selection(self, change: Any) -> None:
        """Send the data that the new selection needs. If that fails, restore the old selection."""
        try:
            for name in filter(None, [self.table, self.compare]):
                if name not in self.encoded:
                    self.encoded = self.encoded | {name: encode_table(self._get_embeddings(name))}
                if self.view == "tsne":
                    self.add_tsne(name)
        except (OSError, ValueError, KeyboardInterrupt) as error:
            setattr(self, change["name"], change["old"])
            self.status = f"{change['new']} was not loaded: {str(error) or 'interrupted'}"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Add a PNG of the query, which is shown where widgets are not, as in an HTML export."""
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        embeddings = self._get_embeddings(self.table)
        with suppress(ValueError, LookupError):
            sample = [word for word in embeddings.words[:300] if not is_offensive(word)][-40:]
            query = parse_query(self.query or '"' + '","'.join(sample) + '"', embeddings)
            data["image/png"] = plot_query(embeddings, query).render_png()
        return data | {"text/plain": "An embedding explorer. Run this cell to use it."}, metadata
