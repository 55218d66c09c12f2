"""Read and write vector files: GloVe text, word2vec text and binary, and fastText .vec.

    text      an optional header "V dim", then on each line a word and dim numbers
    binary    the header "V dim", then for each word its bytes, a space and dim float32s

Real files have words that contain whitespace, or are truncated inside a character. So parsing is
done on bytes, the numbers are counted from the right, and the word is decoded last.
"""

import codecs
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import mode
from typing import IO

import numpy as np

from hw3.arrays import Array
from hw3.embeddings.profanity import is_offensive
from hw3.embeddings.table import Embeddings
from hw3.files import StrPath, check_overwrite, open_decompressed, replace_atomically

FORMATS = ("text", "binary", "glove")
#: The limit on words times dimensions: 4 GB of float32.
MAX_NUMBERS = 1_000_000_000
#: The number of bytes read at a time, and the limit on a line's length.
BLOCK_SIZE = 1 << 20

Rows = tuple[list[bytes], Array]

_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
#: A first field that indicates another kind of table: a decimal, a row index, or a delimiter.
_NOT_A_WORD = re.compile(rb"^-?\d*\.\d+(e.*)?$|^\d+\s\D|\d[,;]( |$)")
#: The signature of each unsupported format, and its error message. An older fastText model has no
#: magic number, but starts with its settings as eight small integers.
_UNSUPPORTED_FORMATS = {
    rb"\xba\x16\x4f\x2f|(..\0\0){6}([\x01-\x04]\0\0\0){2}": (
        "it is a fastText model. Use the .vec file that comes with it"
    ),
    rb"\x80": "it is a pickle, which is unsafe to open. Export it by gensim's save_word2vec_format",
    rb"\x93NUMPY": "it is a NumPy array, without words. Use Embeddings(words, numpy.load(...))",
    rb"\xff\xfe|\xfe\xff": "it is UTF-16. Save it as UTF-8",
    rb"PK\x03\x04": "it is a zip file that is corrupt or truncated",
    rb"(\d+ \d+\s+)?\S+ \d+:[-+.\de]+\s": "its rows are sparse (index:value), and must be dense",
}


def save(embeddings: Embeddings, path: StrPath, format: str | None = None) -> None:
    """Write word2vec "text" or "binary", or "glove" text. .gz, .bz2 or .xz compresses it.

    Binary keeps each float32 exactly. Text keeps six decimal places.
    """
    from xopen import xopen  # deferred, to keep this package fast to import

    format = validate_vectors_path(path, format)
    for word in embeddings.words:
        if not re.fullmatch(r"\S+", word, re.ASCII):
            raise ValueError(f"other tools could not read {word!r} back: replace its spaces by _")
    vectors = np.asarray(embeddings.vectors, "<f4")
    if not np.isfinite(vectors).all():
        raise ValueError("the vectors have numbers that are not finite, so they were not written")

    template = b" %.6f" * vectors.shape[1]
    with replace_atomically(path) as temporary_path, xopen(temporary_path, "wb", threads=0) as file:
        if format != "glove":
            file.write(b"%d %d\n" % vectors.shape)
        for word, vector in zip(embeddings.words, vectors, strict=True):
            row = b" " + vector.tobytes() if format == "binary" else template % (*vector.tolist(),)
            file.write(word.encode() + row + b"\n")


def validate_vectors_path(path: StrPath, format: str | None = None) -> str:
    """Return the format to write, by default "binary" for .bin. Raise if `save` must not write."""

    def is_saved_output(existing: Path) -> bool:
        with open_decompressed(existing) as file:
            line = file.readline(BLOCK_SIZE)
        return bool(
            re.fullmatch(rb"(\d+ \d+|\S+( -?\d+\.\d{6})+)\n", line) and read_vectors(path, 9)
        )

    suffixes = {suffix.lower() for suffix in Path(path).suffixes[-2:]}
    if suffixes & {".zip", ".tar", ".tgz", ".npz", ".npy"}:
        raise ValueError(f"cannot write {path}: use .txt or .bin, with .gz after it to compress")
    if format and format not in FORMATS:
        raise ValueError(f"unknown format {format!r}, expected one of {list(FORMATS)}")
    check_overwrite(path, "a vector file as hw3 writes them", is_saved_output)
    return format or ("binary" if ".bin" in suffixes else "text")


def save_projector_files(embeddings: Embeddings, directory: StrPath) -> None:
    """Write vectors.tsv and metadata.tsv for the Embedding Projector, without offensive words."""
    vectors_path, metadata_path = validate_projector_paths(directory)
    indices = [index for index, word in enumerate(embeddings) if not is_offensive(word)]
    lines = [f"{' '.join(embeddings.words[index].split())}\t{index + 1}\n" for index in indices]
    with replace_atomically(vectors_path) as vectors, replace_atomically(metadata_path) as metadata:
        np.savetxt(vectors, embeddings.vectors[indices], "%.6f", "\t")
        metadata.write_text("".join(["word\trank\n", *lines]), "utf-8", newline="\n")


def validate_projector_paths(directory: StrPath) -> tuple[Path, Path]:
    """Return the paths that `save_projector_files` writes. Raise if it must not write one."""
    vectors_path, metadata_path = Path(directory, "vectors.tsv"), Path(directory, "metadata.tsv")
    check_overwrite(vectors_path, "hw3's Projector vectors", rb"^(-?\d+\.\d{6}\t?)+\r?\n")
    check_overwrite(metadata_path, "hw3's Projector metadata", rb"^word\trank\n")
    return vectors_path, metadata_path


def read_vectors(path: StrPath, limit: int | None = None) -> Embeddings:
    """Read the first `limit` vectors in a file. Of a duplicated word, the first is kept."""
    try:
        with open_decompressed(path) as file:
            tokens, vectors = _read_rows(file, limit)
        words = _decode_words(tokens)
    except ValueError as error:
        raise ValueError(f"cannot read vectors from {path}: {error}") from None
    indices: dict[str, int] = {}
    for index, word in enumerate(words):
        indices.setdefault(word, index)
    has_duplicates = len(indices) < len(words)
    return Embeddings(indices, vectors[list(indices.values())] if has_duplicates else vectors)


def _decode_words(tokens: list[bytes]) -> list[str]:
    """Decode UTF-8. Truncated characters are tolerated, but a file in a code page raises."""
    words = [token.decode(errors="replace") for token in tokens]
    altered = (word for word, token in zip(words, tokens, strict=True) if word.encode() != token)
    invalid = [word for word in altered if word.replace("\ufffd", "").isascii()]
    if len(invalid) > 10 + len(words) // 100:
        problem = f"{len(invalid):,} words, like {invalid[0]!r}, are not UTF-8"
        raise ValueError(f"{problem}. Save it as UTF-8")
    return words


def _read_rows(file: IO[bytes], limit: int | None) -> Rows:
    """Detect the format from the first block, and read up to `limit` rows."""
    block = file.read(BLOCK_SIZE).removeprefix(codecs.BOM_UTF8)
    if not block.strip():
        raise ValueError("it has no vectors")
    for signature, message in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, block, re.DOTALL):
            raise ValueError(message)
    if header := re.match(rb"\s*(\d+)[ \t]+(\d+)[ \t\r]*\n", block):
        word_count, dim, block = int(header[1]), int(header[2]), block[header.end() :]
        _check_size(min(word_count, limit or word_count), dim)
        # Binary floats soon produce a control byte or invalid UTF-8.
        is_binary = re.search("[\x00-\x08\ufffd]", block[:4096].decode(errors="replace")[:-1])
        if is_binary and not _infer_dimension(block):
            batches = _read_binary_rows(file, block, dim)
        else:
            batches = _read_text_rows(file, block, dim, header[0].count(b"\n") + 1)
    else:
        batches = _read_text_rows(file, block, dim := _infer_dimension(block), line_number=1)

    tokens: list[bytes] = []
    buffer = bytearray()  # grows in place; concatenating the batches would double peak memory
    for words, vectors in batches:
        tokens += words
        buffer += vectors.data
        if not (is_valid := np.abs(vectors) < 1e18).all():  # a larger square overflows float32
            word = words[is_valid.all(axis=1).argmin()][:40].decode(errors="replace")
            raise ValueError(f"the vector of {word!r} has a number that is not finite, or is huge")
        if limit and len(tokens) >= limit:
            break
        _check_size(len(tokens), dim)
    else:  # GloVe appends a row for <unk>, which its header does not count
        if header and len(tokens) != word_count and tokens[word_count:] != [b"<unk>"]:
            problem = f"its header declares {word_count:,} words, but it has {len(tokens):,}"
            raise ValueError(f"{problem}: is it corrupt or truncated?")
    return tokens[:limit], np.frombuffer(buffer, "<f4").reshape(-1, dim)[:limit]


def _read_text_rows(file: IO[bytes], block: bytes, dim: int, line_number: int) -> Iterator[Rows]:
    """Yield the rows of `block`, which starts at `line_number`, and of the rest of `file`."""
    width = _infer_dimension(block)
    words = (line.rsplit(None, width)[0] for line in _sample_lines(block))
    has_header = line_number > 1
    if not width or (not has_header and mode(bool(_NOT_A_WORD.search(word)) for word in words)):
        excerpt = block.lstrip()[:40].decode(errors="replace")
        raise ValueError(f"its lines are not a word and then numbers, with spaces: {excerpt!r}…")
    if width != dim:
        raise ValueError(f"its header declares {dim} numbers a word, but its lines have {width}")
    while block:
        block += (line_end := file.readline(BLOCK_SIZE))
        if len(line_end) == BLOCK_SIZE:
            raise ValueError(f"a line from line {line_number:,} on is over a megabyte long")
        lines = block.split(b"\n")
        if block.strip():
            yield _parse_lines(lines, dim, line_number)
        block, line_number = file.read(BLOCK_SIZE), line_number + len(lines) - 1


def _parse_lines(lines: list[bytes], dim: int, first_line_number: int) -> Rows:
    """Parse all lines in one NumPy call, or one at a time if a word contains whitespace."""
    with suppress(ValueError):
        words, rows = zip(*filter(None, (line.split(None, 1) for line in lines)), strict=True)
        if (vectors := np.loadtxt(rows, np.float32, comments=None, ndmin=2)).shape[1] == dim:
            return list(words), vectors
    numbered = enumerate(lines, first_line_number)
    fields = [_split_line(line, dim, number) for number, line in numbered if line.strip()]
    return [row[0] for row in fields], np.array([row[1:] for row in fields], np.float32)


def _split_line(line: bytes, dim: int, line_number: int) -> list[bytes]:
    """Return the word, with any whitespace in it, and the last `dim` numbers."""
    if b"\r" in line.strip():
        raise ValueError(f"line {line_number:,} has a lone carriage return: use Unix line ends")
    count = _count_trailing_numbers(line)
    if line[:1].isspace() and count == dim == len(line.split()):
        return [line[:1], *line.split()]  # the word is a whitespace character
    fields = line.strip().rsplit(None, dim)
    # A word may end in an integer, like "apollo 11". A decimal there is one number too many.
    if count < dim or (count > dim and not fields[0].split()[-1].isdigit()):
        raise ValueError(f"line {line_number:,} ends in {count} numbers, expected {dim}")
    return fields


def _read_binary_rows(file: IO[bytes], block: bytes, dim: int) -> Iterator[Rows]:
    """Yield the rows of `block` and of the rest of `file`."""
    record = re.compile(rb"\n*([^ \n]*) (.{%d})" % (4 * dim), re.DOTALL)
    while True:
        words, rows, offset = [], [], 0
        while match := record.match(block, offset):
            words.append(match[1])
            rows.append(match[2])
            offset = match.end()
        if words:
            yield words, np.frombuffer(b"".join(rows), "<f4").reshape(-1, dim)
        if len(block) - offset > BLOCK_SIZE:
            raise ValueError("it is corrupt: its words and vectors do not match its header")
        if not (next_block := file.read(BLOCK_SIZE)):
            return
        block = block[offset:] + next_block


def _sample_lines(block: bytes) -> list[bytes]:
    return [line for line in block.split(b"\n", 50)[:50] if line.strip()]


def _infer_dimension(block: bytes) -> int:
    """Return the most common count of trailing numbers among the first lines."""
    return mode([*map(_count_trailing_numbers, _sample_lines(block))] or [0])


def _count_trailing_numbers(line: bytes) -> int:
    """Count the numbers that end `line`. Its first field is the word, unless that is whitespace."""
    fields = line.split()[0 if line[:1].isspace() else 1 :]
    return sum(1 for _ in itertools.takewhile(_NUMBER.fullmatch, reversed(fields)))


def _check_size(word_count: int, dim: int) -> None:
    if not word_count * dim:
        raise ValueError("it has no vectors")
    if word_count * dim > MAX_NUMBERS or 4 * dim > BLOCK_SIZE:
        raise ValueError(
            f"{word_count:,} words of {dim:,} dimensions exceed the limit of {MAX_NUMBERS:,} "
            "numbers. Give a limit, to read only the most frequent words"
        )
