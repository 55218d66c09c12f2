import pytest

from hw3.embeddings import Embeddings, load


@pytest.fixture(scope="package")
def shipped():
    return load()


@pytest.fixture(scope="package")
def small(shipped):
    words = ["king", "queen", "man", "woman", "cat", "dog", "horse", "paris", "new", "york"]
    return Embeddings(words, [shipped[word] for word in words])
