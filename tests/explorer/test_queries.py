"""Python and the front end parse queries alike, and the front end's numbers match NumPy's."""

import base64
import json
import random
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cosine as cosine_distance
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from hw3.embeddings import Embeddings
from hw3.plots.query import describe_query, load_names, parse_query
from hw3.plots.widget import encode_table

LINES = Path(__file__).with_name("queries.txt").read_text(encoding="utf-8").splitlines()
READINGS = dict(line.split(" => ") for line in LINES[1:])
#: The largest error in a cosine that 8-bit vectors may cause.
TOLERANCE = 0.003


def parse_in_python(text, embeddings):
    try:
        query = parse_query(text, embeddings)
    except ValueError as error:
        return {"error": str(error)}
    fields = {"groups": list(query.groups.items()), "reading": describe_query(query)}
    return json.loads(json.dumps(asdict(query) | fields))


def run_front_end(encoded, *queries):
    if not (node := shutil.which("node")):
        pytest.skip("node is not on the PATH")
    request = {"table": encoded, "names": sorted(load_names()), "queries": queries}
    stdin = json.dumps(request, default=lambda buffer: base64.b64encode(buffer).decode())
    command = [node, Path(__file__).with_name("run_queries.mjs")]
    return json.loads(subprocess.check_output(command, input=stdin, encoding="utf-8"))


@pytest.fixture(scope="module")
def encoded(shipped):
    return encode_table(shipped)


@pytest.mark.parametrize(("text", "expected"), READINGS.items())
def test_query_has_its_listed_reading(shipped, text, expected):
    parsed = parse_in_python(text, shipped)
    if expected.startswith("!"):
        assert expected[1:] in parsed["error"]
    else:
        assert parsed["reading"] == expected


def test_front_end_parses_listed_and_random_queries_as_python_does(shipped, encoded):
    pieces = [*'-+:;=,."?(_é', *" " * 6, " is to ", " as ", " to ", " top 3", "::", " - ", " + "]
    pieces += [" cat", " dog", "King", " the", "qq", " new york", "u.s.", "didn't", " and "] * 2
    rng = random.Random(0)
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 7))) for _ in range(800)]
    texts += [*READINGS, "cat " * 5001]
    for text, result in zip(texts, run_front_end(encoded, *texts), strict=True):
        assert result["parsed"] == parse_in_python(text, shipped), text
        assert result["scene"] or result["notes"] or not text.strip(), text


def test_top_sets_the_number_of_results(shipped, encoded):
    [result] = run_front_end(encoded, "king top 20")
    assert len(result["scene"]["ranking"]["rows"]) == 20
    assert parse_query("king top 20", shipped).result_count == 20


def test_ranking_matches_numpy_and_the_closest_dot_is_the_nearest_word(shipped, encoded):
    words = shipped.words[200:4200:100]
    for word, result in zip(words, run_front_end(encoded, *words), strict=True):
        rows, markers = result["scene"]["ranking"]["rows"], result["scene"]["markers"]
        expected = [cosine for _, cosine in shipped.neighbours(word, 12)]
        assert_allclose([row["value"] for row in rows], expected, atol=TOLERANCE)
        exact = [shipped.similarity(word, row["word"]) for row in rows]
        assert_allclose(exact, expected, atol=2 * TOLERANCE)
        by_distance = sorted(markers, key=lambda marker: np.hypot(*marker["point"]))
        assert [marker["word"] for marker in by_distance] == [word, *(r["word"] for r in rows)]


def test_sum_ranks_its_answers_and_a_distant_expected_word(shipped, encoded):
    [result] = run_front_end(encoded, "king - man + woman = castle")
    first, *_, last = result["scene"]["ranking"]["rows"]
    expected = [word for word, _ in shipped.analogy("man", "king", "woman", len(shipped))]
    assert (first["word"], last["word"]) == ("queen", "castle")
    assert last["rank"] == pytest.approx(expected.index("castle") + 1, rel=0.05)


def test_plane_of_a_list_matches_scikit_learn(shipped, encoded):
    words = ["cat", "dog", "horse", "red", "blue", "two", "three", "piano", "paris"]
    [result] = run_front_end(encoded, ", ".join(words))
    pca = PCA(2)
    expected = pca.fit_transform([shipped[word] / np.linalg.norm(shipped[word]) for word in words])
    points = [marker["point"] for marker in result["scene"]["markers"]]
    assert_allclose(pdist(points), pdist(expected), atol=0.01)
    assert f"{pca.explained_variance_ratio_.sum():.0%} of the" in result["scene"]["caption"]


@pytest.mark.parametrize("word_count", [4, 30])
def test_closest_pairs_omit_no_closer_pair(shipped, encoded, word_count):
    words = shipped.words[1000 : 1000 + word_count]
    [result] = run_front_end(encoded, ", ".join(words))
    expected = 1 - np.sort(pdist([shipped[word] for word in words], "cosine"))[:12]
    values = [row["value"] for row in result["scene"]["ranking"]["rows"]]
    assert_allclose(values, expected, atol=TOLERANCE)


def test_only_listed_words_have_ranks_on_an_axis(encoded):
    results = run_front_end(encoded, "he to she", "he to she: cat dog")
    extremes, listed = ([row.get("rank") for row in r["scene"]["ranking"]["rows"]] for r in results)
    assert (extremes, listed) == ([None] * 12, [1, 2])


@pytest.mark.parametrize("dim", [3, 4, 7])
def test_ranking_uses_every_dimension(dim):
    table = Embeddings([*"bcdefg"], np.random.default_rng(0).normal(size=(6, dim)))
    [result] = run_front_end(encode_table(table), "b")
    values = [row["value"] for row in result["scene"]["ranking"]["rows"]]
    assert_allclose(values, [cosine for _, cosine in table.neighbours("b", 5)], atol=0.01)


def test_axis_and_angle_use_true_cosines():
    table = Embeddings(["he", "she", "up", "both"], [[1, 0, 0], [0, 2, 0], [0, 0, 1], [1, 3, 0]])
    axis, angle = run_front_end(encode_table(table), "he to she: up both", "he both")
    positions = {marker["word"]: marker["point"][0] for marker in axis["scene"]["markers"]}
    expected = {"up": 0, "both": 1 - cosine_distance([-1, 1, 0], [1, 3, 0])}
    assert positions == pytest.approx(expected, abs=TOLERANCE)
    assert angle["scene"]["guides"][-1]["text"] == "72°, cosine 0.31"


def test_unanswerable_query_gets_a_note_and_no_plot(small):
    notes = {
        "king - king": "cancel out",
        "cat to cat": "2 different words",
        "king - mna + woman": "“mna” is not among these 10 words",
        "cat dog hrose": "“hrose” is not",
        "cat to dog: hrose": "“hrose” is not",
        "male-female": "“son”, “boy”, “he” and 5 more are not",
        " ".join(f"w{index}" for index in range(501)): "at most 500 words",
    }
    results = run_front_end(encode_table(small), *notes)
    for expected, result in zip(notes.values(), results, strict=True):
        assert result["scene"] is None
        assert expected in result["notes"][0]


def test_list_omits_an_unknown_word_and_a_name_is_a_mean(small):
    partial, name = run_front_end(encode_table(small), "cat dog hrose paris", '"Queen of York"')
    assert [marker["word"] for marker in partial["scene"]["markers"]] == ["cat", "dog", "paris"]
    assert partial["corrections"] == ["horse"]
    assert name["notes"] == [
        "“Queen of York” has no vector, so the mean of queen and york is used."
    ]
    assert not {"queen", "york"} & {row["word"] for row in name["scene"]["ranking"]["rows"]}


def test_offensive_word_appears_only_when_typed():
    vectors = [[1, 0, 0], [1, 0.1, 0], [0, 1, 0], [0, 0, 1], [0, 1, 1]]
    encoded = encode_table(Embeddings(["ship", "shit", "sea", "sky", "shine"], vectors))
    texts = ["ship", "shi", "shiy", "sea to ship", "ship - sea + sky", "ship sea"]
    *results, typed = run_front_end(encoded, *texts, "shit")
    assert "shit" not in json.dumps(results)
    assert results[1]["completions"] == ["ship", "shine"]
    assert typed["scene"]["ranking"]["rows"][0]["word"] == "ship"
