"""Decoding, tokenization, pair counts and their file format."""

import gzip
import math
import textwrap
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hw3 import files
from hw3.training import count_file, count_pairs, load_counts, save_counts
from hw3.training import counts as counts_module
from hw3.training.text import tokenize

STORY = "The king’s café is by the sea.\nThe naïve queen said “déjà vu” — and left the café.\n" * 5


def get_pairs(counts):
    return {(counts.words[a], counts.words[b]): n for (a, b), n in counts.pairs.todok().items()}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The KING, (2 kings)… $5_a!\nnext", "the king 2 kings 5 a $ next"),
        ("Cafe\u0301 ﬁne hy\u00adphen a\u00a0b", "café fine hyphen a b"),
        ("Король и ΟΔΟΣ", "король и οδος"),
        ("राजा और रानी। அரசன்", "राजा और रानी அரசன்"),
        ("می\u200cخواهم، ملك", "می\u200cخواهم ملك"),
        ("国王和王后。", "国 王 和 王 后"),
        ("国王 和 王后 。", "国王 和 王后"),
        ("猫はテレビを見る", "猫 は テレビ を 見 る"),
        ("hi 👩\u200d💻 ❤\ufe0f there", "hi there"),
        ("왕과 여왕", "왕과 여왕"),
    ],
)
def test_tokenize_handles_each_script(text, words):
    assert tokenize(text) == words.split()


def test_counts_match_hand_computed_values():
    counts = count_pairs("a b a c\nc b", window=2)
    assert (counts.words, counts.tokens) == (["a", "b", "c"], 6)
    assert counts.pairs.toarray().tolist() == [[2, 4, 2], [4, 0, 3], [2, 3, 0]]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.text("abcdefg", max_size=14), max_size=6),
    st.integers(1, 5),
    st.integers(2, 8),
    st.integers(5, 40),
)
def test_counts_match_a_double_loop_for_any_chunk_size(lines, window, vocab_size, chunk):
    lines = ["ab" * 45, *lines]
    vocab = dict(Counter("".join(lines)).most_common(vocab_size))
    expected = Counter()
    for line in lines:
        kept = [word for word in line if word in vocab]
        for i, j in np.ndindex(len(kept), len(kept)):
            if 0 < abs(i - j) <= window:
                expected[kept[i], kept[j]] += math.ceil(window / abs(i - j))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counts_module, "CHUNK_SIZE", chunk)
        blocks = [" ".join(line) + "\n" for line in lines]
        counts = count_pairs(blocks, vocab_size, window, subsample=0, join_lines=False)
    assert get_pairs(counts) == expected
    assert set(counts.words) == {word for word, _ in expected}


def generate_paragraphs(paragraphs, words):
    """Return paragraphs of random words, each ending in a full stop."""
    rng = np.random.default_rng(0)
    vocabulary = ["".join(rng.choice(list("abcdefgh"), rng.integers(1, 9))) for _ in range(40)]
    return [" ".join(rng.choice(vocabulary, rng.integers(*words))) + "." for _ in range(paragraphs)]


@pytest.mark.parametrize("width", [45, 72, 120])
def test_hard_wraps_lose_no_pairs(width):
    paragraphs = generate_paragraphs(12, (20, 120))
    wrapped = "\n\n".join(textwrap.fill(paragraph, width) for paragraph in paragraphs)
    whole = get_pairs(count_pairs("\n".join(paragraphs), subsample=0))
    assert get_pairs(count_pairs(wrapped, subsample=0)) == whole
    assert get_pairs(count_pairs(wrapped, subsample=0, join_lines=False)) != whole


def test_combining_accents_do_not_affect_unwrapping():
    wrapped = (
        textwrap.fill(generate_paragraphs(1, (300, 301))[0], 60).replace("a", "á").replace("b", "é")
    )
    wrapped += "\n" + "é " * 28 + "\n" + "x " * 28 + "\nend"
    assert tokenize(unicodedata.normalize("NFD", wrapped)) == tokenize(wrapped)


@pytest.mark.parametrize(("words", "stop"), [((11, 13), "."), ((3, 40), ""), ((3, 6), "")])
def test_a_sentence_a_line_is_not_joined(words, stop):
    text = "\n".join(generate_paragraphs(60, words)).replace(".", stop)
    assert tokenize(text).count("$") == 59


def test_default_min_count_depends_on_text_length():
    text = "four " * 4 + "five " * 5 + "once "
    assert set(count_pairs(text + "a b " * 1500).words) == {"a", "b", "five"}
    assert "once" in count_pairs(text + "a b " * 1500, min_count=1, subsample=0).words
    assert "once" in count_pairs(text + "a b " * 100).words
    with pytest.raises(ValueError, match="fewer than 2 words occur 6 times"):
        count_pairs(text, min_count=6)


def test_only_frequent_words_are_subsampled():
    """With t = 100, a word of 10,000 copies is kept with probability 0.1 + 0.01."""
    pairs = get_pairs(count_pairs("the of\n" * 10_000 + "king queen\n" * 200, window=1))
    assert pairs["king", "queen"] == 200
    assert pairs["the", "of"] == pytest.approx(10_000 * 0.11**2, rel=0.3)


@pytest.mark.parametrize(
    "data",
    [
        *(
            STORY.encode(name)
            for name in ["utf-8-sig", "utf-16", "utf-16-le", "cp1252", "mac-roman"]
        ),
        STORY.replace("\n", "\r\n").encode(),
        STORY.replace("\n", "\r").encode(),
        unicodedata.normalize("NFD", STORY).encode(),
        gzip.compress(STORY.encode(), mtime=0),
    ],
    ids=["bom", "utf-16", "utf-16-le", "windows", "mac", "crlf", "cr", "nfd", "gzip"],
)
def test_encoding_and_line_endings_do_not_change_counts(data, tmp_path):
    (path := tmp_path / "story.txt").write_bytes(data)
    assert get_pairs(count_file(path)) == get_pairs(count_pairs(STORY))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_is_detected_after_a_long_ascii_prefix(encoding, tmp_path):
    (path := tmp_path / "late.txt").write_bytes(
        ("plain old words\n" * 20_000 + STORY).encode(encoding)
    )
    assert "déjà" in count_file(path).words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", " "])
def test_truncated_sample_does_not_affect_detection(encoding, end, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SAMPLE_BYTES", 1 << 16)
    for shift in "", "a", "aa":
        text = shift + f"Король и королева живут в замке у моря.{end}" * 4000
        (path := tmp_path / "book.txt").write_bytes(text.encode(encoding))
        assert "".join(files.read_text_blocks(path)) == text


def test_detected_code_page_is_logged(tmp_path, caplog):
    for encoding in "utf-8", "cp1252":
        (path := tmp_path / "story.txt").write_text(STORY, encoding)
        count_file(path)
    [message] = caplog.messages
    assert "read as cp1252, with words like king’s café naïve" in message


def test_blocks_of_one_long_line_keep_words_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_SIZE", 16)
    (path := tmp_path / "line.txt").write_text(
        text := "a single line of several lengthy words " * 9
    )
    assert get_pairs(count_file(path)) == get_pairs(count_pairs(text))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", {}, "no words"),
        (b"... !!!\n", {}, "no words"),
        (b"la la la", {}, "only one distinct word"),
        (b"one\nword\neach\n", {}, "no line of the text has two words"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), {}, "not plain text"),
        (rb"{\rtf1\ansi the king and the queen}", {}, "it is RTF"),
        (gzip.compress(STORY.encode())[:-20], {}, "corrupt or truncated"),
        (STORY.encode("cp1252"), {"encoding": "utf-8"}, "not all of it is utf-8"),
        (b"a b", {"vocab_size": 50_001}, "2 to 50,000 words"),
        (b"a b", {"encoding": "klingon"}, "unknown encoding: klingon"),
        (b"a b", {"window": 0}, "window must be from 1 to 50"),
    ],
    ids=range(11),
)
def test_invalid_text_raises_with_its_cause(data, options, message, tmp_path):
    (path := tmp_path / "text.txt").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        count_file(path, **options)


def test_the_largest_vocabulary_is_counted_and_saved_exactly(tmp_path):
    counts = count_pairs(" ".join(f"w{k}" for k in range(50_000)), 50_000, window=1, min_count=1)
    save_counts(counts, tmp_path / "counts.npz")
    loaded = load_counts(tmp_path / "counts.npz")
    assert (loaded.pairs.nnz, loaded.pairs[49_999, 49_998]) == (99_998, 1)
    assert loaded.words[-1] == "w49999"


def test_saved_counts_round_trip(tmp_path):
    counts = count_pairs(STORY + "猫 猫 犬", window=3)
    save_counts(counts, tmp_path / "counts.npz")
    loaded = load_counts(tmp_path / "counts.npz")
    assert (get_pairs(loaded), repr(loaded)) == (get_pairs(counts), repr(counts))


def test_format_1_opens_and_a_later_one_is_refused(tmp_path):
    fields = {"words": np.frombuffer(b"a\nb", np.uint8), "window": 2, "tokens": 3}
    fields |= {"gaps": np.uint32([0, 1]), "values": np.float32([2, 4])}
    np.savez(path := tmp_path / "counts.npz", format=1, **fields)
    assert get_pairs(load_counts(path)) == {("a", "a"): 2, ("a", "b"): 4, ("b", "a"): 4}
    np.savez(path, format=2, **fields)
    with pytest.raises(ValueError, match="format 2: upgrade"):
        load_counts(path)
    np.savez(path, format="csr", **fields)  # as SciPy saves a sparse matrix
    unknown_compression = path.read_bytes().replace(b"\x03-\0\0\0\0", b"\x03-\0\0\0\x07")
    for data in b"a b", path.read_bytes(), unknown_compression:
        path.write_bytes(data)
        with pytest.raises(ValueError, match="corrupt, or is not a file of pair counts"):
            load_counts(path)


@pytest.mark.parametrize(
    "text", ["é a", "a £5", "naïve cat", "猫 犬", "да нет", "a — b", "é\ufffd"]
)
def test_short_utf_8_is_decoded_as_utf_8(text, tmp_path):
    (path := tmp_path / "short.txt").write_bytes(text.encode())
    assert list(files.read_text_blocks(path)) == [text]


def test_save_counts_overwrites_only_counts(tmp_path):
    (path := tmp_path / "story.txt").write_bytes(STORY.encode())
    with pytest.raises(FileExistsError, match="is not a file of pair counts"):
        save_counts(count_pairs("a b"), path)
    assert path.read_bytes() == STORY.encode()
    for text in "a b", "c d":
        save_counts(count_pairs(text), tmp_path / "counts.npz")
    assert load_counts(tmp_path / "counts.npz").words == ["c", "d"]
