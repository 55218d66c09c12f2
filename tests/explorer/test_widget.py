"""The kernel's side of the explorer: encoded tables, playback, loading and saving."""

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from hw3.embeddings import Embeddings
from hw3.plots import projection, widget
from hw3.plots.playback import Playback
from hw3.plots.widget import Explorer, encode_table
from hw3.training import train_plain


def test_map_is_the_pca_of_the_unit_vectors(small):
    encoded, pca = encode_table(small), PCA(2)
    expected = pca.fit_transform(normalize(small.vectors))
    points = np.frombuffer(encoded["pca"], "<f4").reshape(-1, 2)
    assert_allclose(pdist(points), pdist(expected), atol=1e-4)
    assert encoded["variance"] == pytest.approx(pca.explained_variance_ratio_.sum(), abs=1e-4)


def test_tsne_puts_a_row_beyond_the_sample_in_its_own_cluster(monkeypatch):
    monkeypatch.setattr(projection, "SAMPLE_SIZE", 60)
    labels = np.arange(90) % 3
    noise = np.random.default_rng(0).normal(0, 0.05, (90, 3))
    points = projection.compute_tsne(normalize(np.eye(3)[labels] + noise))
    assert KNeighborsClassifier().fit(points[:60], labels[:60]).score(points[60:], labels[60:]) == 1


def test_alignment_removes_rotation_and_keeps_cosines():
    random, final = np.random.default_rng(0).normal(size=(2, 30, 5))
    rotated = 3 * final @ ortho_group.rvs(5, random_state=0)
    aligned = Playback(range(30), [random, rotated, final]).align_frames()
    assert_allclose(aligned[1:], [normalize(final)] * 2, atol=1e-5)
    assert_allclose(pdist(aligned[0], "cosine"), pdist(random, "cosine"), atol=1e-5)


def test_playback_of_a_run_needs_snapshots():
    text, options = "we love cats\nthey feed dogs", {"epochs": 4, "progress": False}
    encoded = encode_table(Playback.from_run(train_plain(text, 4, snapshot_count=3, **options)))
    assert (len(encoded["vectors"]), len(encoded["losses"])) == (3 * 6 * 4, 4)
    with pytest.raises(ValueError, match="snapshot_count"):
        Playback.from_run(train_plain(text, 4, **options))


def test_playback_builds_no_widget_where_only_text_is_displayed(monkeypatch):
    shell = InteractiveShell()
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    playback = Playback("abc", [np.eye(3), np.eye(3) + 1], [2.0, 1.0])
    assert "application/vnd.jupyter.widget-view+json" in playback._repr_mimebundle_()[0]
    shell.display_formatter.active_types = ["text/plain"]
    assert playback._repr_mimebundle_() is None


@pytest.mark.parametrize(
    ("vectors", "message"),
    [([[1], [2]], "2 dimensions"), ([[1, 1], [2, 2]], "2 different"), ([[1, np.nan]] * 2, "NaN")],
)
def test_degenerate_table_is_rejected(vectors, message):
    with pytest.raises(ValueError, match=message):
        Explorer(Embeddings("ab", vectors))


def test_selected_table_is_loaded_or_the_selection_is_restored(small, monkeypatch):
    def load_table(name):
        if name != "minilm":
            raise ConnectionError("no network")
        return Embeddings("abc", np.eye(3))

    monkeypatch.setattr(widget, "load_table", load_table)
    explorer = Explorer(small)
    explorer.compare = "minilm"
    assert explorer.encoded["minilm"]["words"] == ["a", "b", "c"]
    explorer.table = "glove-50"
    assert (explorer.table, explorer.status) == ("yours", "glove-50 was not loaded: no network")
    with pytest.raises(ValueError, match="unknown table 'glove'"):
        Explorer(table="glove")


def test_saving_a_picture_never_overwrites(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cat-dog.png").write_text("mine")
    Explorer(small, "cat, dog").save_picture()
    assert (tmp_path / "cat-dog.png").read_text() == "mine"
    assert (tmp_path / "cat-dog-2.png").read_bytes().startswith(b"\x89PNG")
