"""Project vectors onto a plane. scikit-learn is imported on first use, because that is slow."""

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from hw3.arrays import Array, require_shape

#: t-SNE and k-means are fitted to this many rows, which are usually the most frequent words.
SAMPLE_SIZE = 5000
CLUSTER_COUNT = 8


def project(vectors: ArrayLike, frames: Array | None = None) -> tuple[Array, Array]:
    """Return the rows' first two principal components (n, 2), and their shares of the variance.

    `frames` (f, n, dim), if given, are projected onto the same plane instead, giving (f, n, 2).
    """
    from sklearn.decomposition import PCA

    require_shape("vectors", X := np.asarray(vectors), "words", "dim")
    if min(X.shape) < 2 or not np.ptp(X, axis=0).any():
        raise ValueError("PCA needs at least 2 different vectors of at least 2 dimensions")
    pca = PCA(n_components=2, random_state=0).fit(X)
    points = pca.transform(X) if frames is None else np.array([*map(pca.transform, frames)])
    return points, pca.explained_variance_ratio_


def compute_tsne(units: Array) -> Array:
    """Return t-SNE of the first SAMPLE_SIZE rows. A later row is put near a similar earlier row.

    (V, dim) -> (V, 2)
    """
    from sklearn.manifold import TSNE
    from sklearn.metrics import pairwise_distances_argmin

    sample, rng = units[:SAMPLE_SIZE], np.random.default_rng(0)
    method = "barnes_hut" if len(sample) > 200 else "exact"
    tsne = TSNE(perplexity=min(30, len(sample) / 4), max_iter=600, method=method, random_state=0)
    points = tsne.fit_transform(sample)
    while (count := len(points)) < len(units):
        batch, placed = units[count : count * 9 // 8], units[: min(count, 4 * SAMPLE_SIZE)]
        nearest = points[pairwise_distances_argmin(batch, placed)]
        points = np.vstack([points, rng.normal(nearest, points.std() / 40)])
    return points


def assign_clusters(units: Array) -> Array:
    """Return the k-means cluster of each row.    (V, dim) -> (V,)"""
    from sklearn.cluster import KMeans

    sample = np.unique(units[:SAMPLE_SIZE], axis=0)
    cluster_count = int(np.clip(len(sample) // 5, 1, CLUSTER_COUNT))
    with threadpool_limits(1):  # more threads are slower on so small a sample
        return KMeans(cluster_count, n_init=3, random_state=0).fit(sample).predict(units)
