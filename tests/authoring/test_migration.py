"""A source notebook and a handout from before the definitions moved into the notebook."""

import tarfile
from pathlib import Path

import pytest

from authoring_helpers import DOCUMENTED_CELLS, make_item_cells
from hw3_autograder.authoring.migration import add_definitions
from hw3_autograder.files import MASTER, read_notebook
from kit import find_cell_index

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(params=["format-1.tar.xz", "format-2.tar.xz"])
def old_source(request, tmp_path):
    with tarfile.open(STORED / request.param) as archive:
        [member] = [each for each in archive if each.name.endswith("course/source/hw3/hw3.ipynb")]
        archive.extract(member, tmp_path)
    return read_notebook(tmp_path / member.name)


def get_source(notebook, name):
    return notebook["cells"][find_cell_index(notebook, name)]["source"]


def test_only_the_built_in_items_hidden_blocks_change(old_source):
    old_source["cells"] += make_item_cells("distance", "", DOCUMENTED_CELLS[-1])
    own_check = 'hw3.check("cosine", [(([1], [1]), 1)])'
    old_source["cells"][find_cell_index(old_source, "cosine")]["source"] = own_check
    migrated = add_definitions(old_source)

    assert get_source(migrated, "tf_idf") == get_source(read_notebook(MASTER), "tf_idf")
    assert get_source(migrated, "cosine") == own_check
    assert get_source(migrated, "distance") == DOCUMENTED_CELLS[-1]
    for before, after in zip(old_source["cells"], migrated["cells"], strict=True):
        visible = before["source"].partition("### BEGIN HIDDEN")[0]
        assert after["source"].startswith(visible) and after["metadata"] == before["metadata"]
    assert "words[::-1]" in get_source(read_notebook(MASTER), "count_vectors")
    assert "words[::-1]" not in get_source(migrated, "count_vectors")  # its question lacks that
    assert add_definitions(migrated) == migrated
