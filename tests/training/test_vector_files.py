"""Reading and writing vector files. test_gensim.py checks the same formats against gensim."""

import bz2
import gzip
import io
import lzma
import pickle
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hw3.embeddings import Embeddings, load, save, vector_files

GLOVE = b"pear 0.5 -1.25\nfig 2 3e-1\n"
PEAR, FIG = struct.pack("<2f", 0.5, -1.25), struct.pack("<2f", 2, 0.3)


def build_zip(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def build_tar(mode, **files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def load_bytes(tmp_path):
    def load_bytes(data, member="", **options):
        (tmp_path / "vectors.gz").write_bytes(data)  # the name must not matter
        return load(tmp_path / "vectors.gz" / member, **options)

    return load_bytes


EQUIVALENT_FILES = {
    "glove": GLOVE,
    "word2vec": b"2 2\n" + GLOVE,
    "fasttext": b"2 2\n" + GLOVE.replace(b"\n", b" \n"),
    "windows": b"\xef\xbb\xbf2 2\r\n" + GLOVE.replace(b"\n", b"\r\n") + b"\r\n",
    "tabs": GLOVE.replace(b" ", b"\t").rstrip(),
    "aligned": GLOVE.replace(b" ", b"   "),
    "indented": b" " + GLOVE.replace(b"\nf", b"\n f"),
    "duplicate": b"3 2\n" + GLOVE + b"pear 9 9\n",
    "binary": b"2 2\npear " + PEAR + b"\nfig " + FIG + b"\n",
    "binary without newlines": b"2 2\npear " + PEAR + b"fig " + FIG,
    "gzip": gzip.compress(GLOVE),
    "bzip2": bz2.compress(GLOVE),
    "xz": lzma.compress(GLOVE),
    "zip": build_zip(README=b"hello", vectors=GLOVE),
    "tar": build_tar("w", vectors=GLOVE),
    "tar.gz": build_tar("w:gz", LICENSE=b"hello", vectors=GLOVE),
}


@pytest.mark.parametrize("form", EQUIVALENT_FILES)
def test_every_format_gives_the_same_table(load_bytes, form):
    table = load_bytes(EQUIVALENT_FILES[form])
    assert table.words == ["pear", "fig"]
    assert_array_equal(table.vectors, np.float32([[0.5, -1.25], [2, 0.3]]), strict=True)


@pytest.mark.parametrize(
    "word",
    ["ice cream", ". . .", "apollo 11", "pear\u00a0tree", "a\u2009b", "\x85", "\u00a0", "1.5"],
)
def test_unusual_words_are_preserved(load_bytes, word):
    table = load_bytes(f"{word} 7 8\n".encode() + GLOVE)
    assert table.words == [word, "pear", "fig"]
    assert table[word].tolist() == [7, 8]


@pytest.mark.parametrize("data", [GLOVE + b"  7 8\n", b"3 2\n  7 8\n" + GLOVE, GLOVE + b" 7 8\n"])
def test_a_word_that_is_a_space(load_bytes, data):
    table = load_bytes(data)
    assert (sorted(table.words), table[" "].tolist()) == ([" ", "fig", "pear"], [7, 8])


def test_gloves_header_does_not_count_its_last_row(load_bytes):
    assert load_bytes(b"2 2\n" + GLOVE + b"<unk> 0 1\n").words == ["pear", "fig", "<unk>"]


def test_truncated_character_is_replaced(load_bytes):
    cut = b"".join(word.encode()[:-1] + b" 1 2\n" for word in ["a丁", "国王", "王后"])
    assert load_bytes(GLOVE + cut).words[2:] == ["a\ufffd", "国\ufffd", "王\ufffd"]


def test_mustard_is_not_a_tar_header(load_bytes):
    assert load_bytes(b"a" * 251 + b" 1 2\nmustard 1 2\n").words[1] == "mustard"


def test_archive_member_is_selected_by_name(load_bytes):
    data = build_zip(small=GLOVE, large=b"plum 1 2 3\n")
    with pytest.raises(ValueError, match=r"holds small, large\. Name one of them, as in .*/small"):
        load_bytes(data)
    assert load_bytes(data, "large").words == ["plum"]


INVALID_FILES = {
    "line 3 ends in 1 numbers, expected 2": GLOVE + b"plum 0.1",
    "line 4 ends in 3 numbers, expected 2": b"3 2\n" + GLOVE + b"plum 0.1 0.2 0.3\n",
    "line 3 ends in 0 numbers": GLOVE + b"plum 0.1 x\n",
    "declares 3 words, but it has 2: is it corrupt or truncated": b"3 2\n" + GLOVE,
    "declares 2 words, but it has 1": EQUIVALENT_FILES["binary"][:-3],
    "declares 3 numbers a word, but its lines have 2": b"2 3\n" + GLOVE,
    "'plum' has a number that is not finite": GLOVE + b"plum nan 1\n",
    "lone carriage return": GLOVE.replace(b"\n", b"\r"),
    "line 1 has a lone carriage return": EQUIVALENT_FILES["word2vec"].replace(b"\n", b"\r"),
    "sparse": b"1 50\npear 9:0.02 41:0.3\n",
    "fastText model": b"\xba\x16\x4f\x2f" + bytes(40),
    "pickle": pickle.dumps({"pear": [1, 2]}),
    "UTF-16": GLOVE.decode().encode("utf-16"),
    "not a word and then numbers": b"2 2\npear 0,5 1,5\nfig 2,0 0,3\n",
    "with spaces: '<html>Not found": b"<html>Not found</html>",
    "with spaces: 'pear, 0.5, -1.25": GLOVE.replace(b" ", b", "),
    "with spaces: '0.5 1.5 2.5": b"0.5 1.5 2.5\n-0.1 0.2 0.3\n",
    "with spaces: '0 pear": b"0 pear 0.5 1\n1 fig 2 0.3\n",
    "12 words, like 'caf\ufffd', are not UTF-8": "café 1 2\nthé 3 4\n".encode("cp1252") * 6,
    "declares 2 words, but it has 1: is it corrupt": EQUIVALENT_FILES["binary"].replace(
        b"2 2", b"2 1"
    ),
    "'pear' has a number that is not finite, or is huge": b"1 2\npear " + b"\0\0\0\x7e" * 2,
    "CRC check failed": EQUIVALENT_FILES["tar.gz"][:-8] + bytes(8),
    "corrupt or truncated": EQUIVALENT_FILES["gzip"][:-9],
    "zip file that is corrupt or truncated": EQUIVALENT_FILES["zip"][:-30],
    "declares 1 words, but it has 2": b"1 2\n" + GLOVE,
    "exceed the limit": b"9000000 300\n" + GLOVE,
    "no vectors": b"",
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_invalid_file_raises_with_its_cause(load_bytes, message):
    with pytest.raises(ValueError, match=message):
        load_bytes(INVALID_FILES[message])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.text(
            st.characters(exclude_categories=["Cc", "Cs"], exclude_characters=" \ufeff"),
            min_size=1,
            max_size=5,
        ),
        min_size=1,
        max_size=60,
        unique=True,
    ),
    st.integers(1, 6),
    st.sampled_from(["text", "binary", "glove"]),
    st.none() | st.integers(1, 70),
)
def test_round_trip_across_block_boundaries(tmp_path_factory, words, dim, format, limit):
    table = Embeddings(words, np.random.default_rng(dim).normal(size=(len(words), dim)))
    save(table, path := tmp_path_factory.getbasetemp() / "round-trip", format)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vector_files, "BLOCK_SIZE", 300)
        loaded = load(path, limit)
    assert loaded.words == words[:limit]
    assert_allclose(loaded.vectors, table.vectors[:limit], atol=1e-6)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    (path := tmp_path / "vectors.txt").write_bytes(original := b"2 2\n" + GLOVE)
    for words in [["fine", "ice cream"], ["fine", "\ud800"]]:  # the second fails half way through
        with pytest.raises(ValueError):
            save(Embeddings(words, np.eye(2)), path)
        assert path.read_bytes() == original
        assert list(tmp_path.iterdir()) == [path]


def test_files_that_only_look_like_another_format_are_read(load_bytes):
    assert load_bytes(b"1 1\npear 3:\x80\x3f").words == ["pear"]  # a float that begins like "3:"
    assert load_bytes(b"2 2\n250.00 1 2\n401.9 3 4\n").words == ["250.00", "401.9"]


def test_saved_words_may_hold_the_replacement_character(tmp_path):
    words = [f"caf\ufffd{n}" for n in range(20)]
    save(Embeddings(words, np.eye(20)), path := tmp_path / "saved.txt")
    assert load(path).words == words


@pytest.mark.parametrize("header", [b"", b"3 2\n"])
@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize("word", ["\t", " ", "Port Royal", "a\tb", "Apollo 11", "a b c"])
def test_word_may_contain_whitespace_before_either_separator(load_bytes, header, separator, word):
    line = f"{word}{separator}7.5 8\n".encode()
    for data in line + GLOVE, GLOVE + line:
        table = load_bytes(header + data)
        assert (set(table.words), table[word].tolist()) == ({word, "pear", "fig"}, [7.5, 8])


def test_fasttext_model_without_magic_number_is_identified(load_bytes):
    with pytest.raises(ValueError, match="fastText model"):
        load_bytes(struct.pack("<8i", 100, 5, 5, 5, 5, 1, 2, 2) + bytes(40))


@pytest.mark.parametrize(
    ("name", "format", "decompress", "expected"),
    [
        ("v.txt", None, bytes, b"2 2\npear 0.500000 -1.250000\nfig 2.000000 0.300000\n"),
        ("v.gz", "glove", gzip.decompress, b"pear 0.500000 -1.250000\nfig 2.000000 0.300000\n"),
        ("v.bin.bz2", None, bz2.decompress, EQUIVALENT_FILES["binary"]),
    ],
)
def test_save_writes_the_specified_bytes(tmp_path, name, format, decompress, expected):
    for vectors in np.eye(2), [[0.5, -1.25], [2, 0.3]]:  # the second overwrites the first
        save(Embeddings(["pear", "fig"], vectors), tmp_path / name, format)
    assert decompress((tmp_path / name).read_bytes()) == expected


@pytest.mark.parametrize(
    "content", [b"my essay\n", b"ana 90 85\nbo 70 75\n", b"1 2\n3 4\n", gzip.compress(b"a text")]
)
def test_save_does_not_overwrite_another_kind_of_file(tmp_path, content):
    (path := tmp_path / "mine.txt").write_bytes(content)
    with pytest.raises(FileExistsError, match="is not a vector file"):
        save(Embeddings("ab", np.eye(2)), path)
    assert path.read_bytes() == content
