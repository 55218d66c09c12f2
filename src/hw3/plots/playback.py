"""Snapshots of word vectors during training, for the explorer to play."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hw3.arrays import Array, require_shape
from hw3.embeddings.table import normalize_vectors

if TYPE_CHECKING:
    from hw3.training import Run

#: Limit on frames x words x dimensions, if there are several frames. Later words are omitted.
MAX_VALUE_COUNT = 20_000_000


@dataclass(repr=False)
class Playback:
    """`frames` are (V, dim) snapshots, evenly spaced over the steps whose losses are `losses`.

    As the value of a notebook cell, it is displayed in an Explorer.
    """

    words: Sequence[str]
    frames: Sequence[Array]
    losses: Sequence[float] = ()

    @classmethod
    def from_run(cls, run: "Run") -> Self:
        if not run.snapshots:
            raise ValueError("run has no snapshots: pass snapshot_count=21 to train")
        return cls(run.words, list(run.snapshots.values()), run.losses.ravel().tolist())

    def align_frames(self) -> Array:
        """Return the unit vectors (frames, V, dim), each frame rotated to fit the next one.

        A rotation changes no cosine, so the motion that remains is caused by learning alone.
        """
        frames = np.asarray(self.frames, np.float32)
        require_shape("frames", frames, "frames", len(self.words), "dim")
        if not np.isfinite(frames).all():
            raise ValueError("the vectors hold NaN or infinity, as after diverged training")
        word_count = MAX_VALUE_COUNT // frames[:, 0].size if len(frames) > 1 else None
        frames = normalize_vectors(frames[:, :word_count])
        for index in reversed(range(len(frames) - 1)):
            U, _, Vh = np.linalg.svd(frames[index].T @ frames[index + 1])  # orthogonal Procrustes
            frames[index] = frames[index] @ (U @ Vh)
        return frames

    def _repr_mimebundle_(self, **options: Any) -> Any:
        from IPython import get_ipython

        if "image/png" not in get_ipython().display_formatter.active_types:  # as in grading
            return None
        from hw3.plots.widget import Explorer

        return Explorer(self, text="")._repr_mimebundle_(**options)
