"""Neighbours, analogies and scoring, against brute-force oracles."""

import codecs
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hw3.embeddings import (
    Embeddings,
    UnknownWordError,
    analogies,
    cosine,
    is_offensive,
    load,
    read_analogies,
    score_analogies,
)
from hw3.files import DATA
from hw3.training import load_counts


@pytest.fixture(scope="module")
def shipped():
    return load()


def assert_same_ranking(actual, expected):
    assert [word for word, _ in actual] == [word for word, _ in expected]
    assert dict(actual) == pytest.approx(dict(expected), abs=1e-5)


def test_cosine():
    assert cosine([3, 4], [[4], [3]]) == pytest.approx(24 / 25)
    assert cosine([0, 0], [1, 2]) == 0
    with pytest.raises(ValueError, match=r"v has shape \(3,\), expected \(2,\)"):
        cosine([1, 2], [1, 2, 3])


def test_the_shipped_vectors_find_the_queen(shipped):
    assert shipped.analogy("Man", "KING", "woman")[0][0] == "queen"
    assert score_analogies(shipped).accuracy > 0.65


def test_ties_zero_vectors_and_large_k():
    table = Embeddings("abcd", [[1, 0], [2, 0], [0, 0], [3, 0]])
    assert table.neighbours("b", 9) == [("a", 1), ("d", 1), ("c", 0)]
    assert table.neighbours("b", 0) == []
    with pytest.raises(ValueError, match="'a' occurs more than once"):
        Embeddings("aba", np.eye(3))


def test_an_unknown_word_gets_spellings_or_else_a_larger_table(shipped):
    with pytest.raises(UnknownWordError, match=r"25,000 words\. Did you mean elephant\?$"):
        shipped.neighbours("elephent")
    with pytest.raises(UnknownWordError, match=r'25,000 words\. load\("glove-100"\)'):
        shipped.neighbours("pikachu")
    typos = {"dgo": "dog", "kimg": "king", "Londn": "london", "catt": "cat", "tommorow": "tomorrow"}
    assert {typo: shipped.create_unknown_word_error(typo).suggestions[0] for typo in typos} == typos


def test_lookup_accepts_other_spellings():
    table = Embeddings(["Paris", "New_York", "cafe", "email", "us", "US"], np.eye(6))
    typed = ["paris", "new york", "Café", "e-mail", "Us", "US", "york"]
    assert [table.find_spelling(word) for word in typed] == [*table.words, None]


def test_a_name_without_a_row_is_the_mean_of_its_words():
    table = Embeddings(["new", "york", "town", "cat"], [[4, 0], [0, 1], [1, 1], [1, 0]])
    assert table["New York"].tolist() == [0.5, 0.5]
    assert_same_ranking(table.neighbours("New York"), [("town", 1), ("cat", 0.5**0.5)])


def test_shipped_cities_are_near_cities(shipped):
    """A typical word's cosine to a city is 0, give or take 0.1."""
    cities = ["paris", "rome", "berlin", "madrid", "moscow", "london", "tokyo", "chicago"]
    for city in cities:
        assert np.mean([shipped.similarity(city, other) for other in cities if other != city]) > 0.2
    assert shipped.similarity("london", "dumping") < 0.1
    capitals = {"germany": "berlin", "spain": "madrid", "japan": "tokyo", "russia": "moscow"}
    assert {name: shipped.analogy("france", "paris", name)[0][0] for name in capitals} == capitals
    assert not [word for word in shipped if not word.replace("_", "").isalpha()]


def test_pairs_become_questions_and_a_ragged_line_raises(tmp_path):
    (path := tmp_path / "set.txt").write_text("# mine\r\n: kin\r\na b\r\n\r\nc\td\r\n", "utf-16")
    assert read_analogies(path) == {"kin": [["a", "b", "c", "d"], ["c", "d", "a", "b"]]}
    score = score_analogies(Embeddings("xy", np.eye(2)), read_analogies(path))
    assert repr(score).splitlines()[0] == "kin     -  0 of 0, 2 skipped"
    path.write_text("a b c d\na b\n")
    with pytest.raises(ValueError, match="line 2: 2 words, expected 4"):
        read_analogies(path)


@pytest.mark.parametrize(
    "text",
    [
        ': kin\na b "c d" e  # a comment',
        ': kin,,,\na,b,"c d",e\n,,,',
        '": kin"\n"a"; "b"; "c d"; "e"',
        ':kin\na : b :: "c d" : e',
    ],
)
def test_analogy_file_accepts_each_delimiter(tmp_path, text):
    (path := tmp_path / "set.csv").write_text(text)
    assert read_analogies(path) == {"kin": [["a", "b", "c d", "e"]]}


def test_import_loads_no_large_library():
    code = "import sys, hw3.embeddings; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "sklearn", "matplotlib", "nbgrader", "hw3_autograder"} & set(loaded)


def test_an_analogy_may_hold_a_number_and_end_in_a_sign(tmp_path):
    (path := tmp_path / "set.txt").write_bytes(": n\n1,000 thousand\n5 £5".encode())
    assert read_analogies(path)["n"][0] == ["1,000", "thousand", "5", "£5"]


def rank_by_brute_force(table, plus, minus):
    target = sum(
        sign * table[word] / np.linalg.norm(table[word])
        for sign, words in [(1, plus), (-1, minus)]
        for word in words
    )
    distances = cdist([target], table.vectors, "cosine")[0]
    ranking = sorted(zip(table.words, 1 - distances, strict=True), key=lambda pair: -pair[1])
    return [pair for pair in ranking if pair[0] not in plus + minus]


@pytest.fixture(scope="module")
def random_table():
    return Embeddings([f"w{i}" for i in range(300)], np.random.default_rng(0).normal(size=(300, 5)))


@pytest.mark.parametrize("k", [1, 10, 250, 400])
def test_queries_match_brute_force(random_table, k):
    for a, b, c in np.random.default_rng(k).choice(random_table.words, (5, 3), replace=False):
        expected = rank_by_brute_force(random_table, [a], [])
        assert_same_ranking(random_table.neighbours(a, k), expected[:k])
        assert random_table.similarity(a, b) == pytest.approx(dict(expected)[b])
        expected = rank_by_brute_force(random_table, [b, c], [a])
        assert_same_ranking(random_table.analogy(a, b, c, k), expected[:k])


def test_scores_match_brute_force_across_batches(random_table, monkeypatch):
    monkeypatch.setattr(analogies, "QUESTION_BATCH", 7)
    monkeypatch.setattr(analogies, "WORD_BATCH", 70)
    sections = {"first": [["w1", "w2", "unknown", "w3"]], "second": []}
    for a, b, c in np.random.default_rng(0).choice(random_table.words, (30, 3), replace=False):
        ranking = rank_by_brute_force(random_table, [b, c], [a])
        for questions, (answer, _) in zip(sections.values(), ranking, strict=False):
            questions.append([a, b, c, answer])
    score = score_analogies(random_table, sections)
    assert (score.sections, score.accuracy) == ({"first": (30, 30, 1), "second": (0, 30, 0)}, 0.5)


# ROT13, so that the file can be shown in class.
OFFENSIVE = codecs.decode(
    "avttre Avttref snttbg snttbgf puvax tbbx xvxrf wnc fcvp genaavrf ergneqrq shpxvat fuvggl"
    " juberf gvgf chffl nffubyrf znfgheongrq zbgureshpxnf ohyy-fuvg nany_frk",
    "rot13",
).split()
ORDINARY = """
    woman women gay gays lesbian queer transgender black blacks white jew jews muslim african asian
    chinese mexican sex sexes sexual gender nazi slave kill drug class assess cocktail scunthorpe
    spices testing pricing title butter therapist analysis virgin_islands homo_sapiens
"""


def test_is_offensive_covers_inflections_and_spares_ordinary_words():
    assert list(filter(is_offensive, OFFENSIVE + ORDINARY.split())) == OFFENSIVE


def test_shipped_data_has_no_offensive_word(shipped):
    names = (DATA / "names.txt").read_text(encoding="utf-8").splitlines()
    assert list(filter(is_offensive, [*shipped, *load_counts().words, *names])) == []


def test_offensive_words_can_be_queried_but_are_never_returned():
    words = ["cat", *OFFENSIVE, "dog", "fox", "hen"]
    table = Embeddings(words, [[1, index] for index in range(len(words))])
    assert list(dict(table.neighbours("cat", 2))) == ["dog", "fox"]
    assert table.analogy("dog", "cat", "fox")[0][0] == "hen"
    assert table.neighbours(OFFENSIVE[0], 1)[0][0] == "dog"
    for typo in "maggot", OFFENSIVE[0] + "x", OFFENSIVE[11] + "xx":
        assert table.create_unknown_word_error(typo).suggestions == []
