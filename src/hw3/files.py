"""File input and output: the shipped data, archives, text decoding and safe replacement."""

import filecmp
import io
import logging
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any

_PACKAGE = Path(__file__).resolve().parent

#: Inside the package when installed or handed out, and at the top of the repository in a checkout.
DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1] / "data"

#: A file with few non-ASCII bytes is valid in many code pages, so only one is a default candidate.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
#: Further candidates for a corpus, which is long enough to distinguish them.
CORPUS_ENCODINGS = ["utf_16_be", "cp1251", "mac_roman", "cp932", "gb18030", "cp949"]
#: The number of leading bytes from which a corpus's encoding is detected.
SAMPLE_BYTES = 1 << 22
#: The number of characters that `read_text_blocks` reads at a time.
BLOCK_SIZE = 1 << 19

#: Seconds between attempts to replace a file. On Windows, a virus scanner locks new files briefly.
PAUSES = [0.02, 0.1, 0.4, 1.0]

#: The number of leading bytes in which `check_overwrite` searches for a signature.
SIGNATURE_BYTES = 1 << 16

StrPath = str | PathLike[str]


def toy_sentences() -> list[list[str]]:
    """Return the toy text as a list of words for each sentence."""
    return [line.split() for line in (DATA / "toy.txt").read_text(encoding="utf-8").splitlines()]


def detect_encoding(data: bytes, also: Sequence[str] = ()) -> str | None:
    """Return the encoding of `data` among ENCODINGS and `also`, or None if it is not text."""
    from charset_normalizer import from_bytes  # deferred, to keep `import hw3` fast

    match = from_bytes(data, cp_isolation=[*ENCODINGS, *also], preemptive_behaviour=False).best()
    return match.encoding if match else None


@contextmanager
def open_decompressed(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file, or an archive member like glove.6B.zip/glove.6B.50d.txt, for binary reading.

    zip, tar, gzip, bzip2 and xz are recognised by content, because a browser may decompress a .gz
    file without renaming it. A corrupt archive raises ValueError.
    """
    import tarfile  # all three deferred, to keep `import hw3` fast
    import zipfile

    from xopen import xopen

    path = Path(path).expanduser()
    outer = next((parent for parent in path.parents if parent.is_file()), path)
    member = path.relative_to(outer).as_posix() if outer != path else ""
    if outer.exists() and not outer.is_file():
        raise ValueError("it is not a regular file")
    file: Any
    try:
        if tarfile.is_tarfile(outer):
            with tarfile.open(outer) as tar:
                names = [entry.name for entry in tar if entry.isfile()]
                while tar.fileobj.read(1 << 20):  # verifies the checksum at the end of a .tar.gz
                    pass
                file = tar.extractfile(_select_member(names, member, outer))
                yield file
        elif zipfile.is_zipfile(outer):
            with zipfile.ZipFile(outer) as archive:
                names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
                with archive.open(_select_member(names, member, outer)) as file:
                    yield file
        elif member:
            raise ValueError(f"{outer} is not a valid archive, so {member} cannot be read from it")
        else:  # a file object without a name makes xopen ignore the suffix
            with (
                outer.open("rb") as named,
                open(named.fileno(), "rb", closefd=False) as unnamed,
                xopen(unnamed, "rb", threads=0) as file,
            ):
                yield file
    except (ValueError, MemoryError, FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except Exception as error:  # each decompressor has its own exception classes
        raise ValueError(f"it is corrupt or truncated ({error})") from None


def _select_member(names: Sequence[str], member: str, archive: Path) -> str:
    """Return `member`, or if that is empty, the only name that is not a README or a licence."""
    if member in names:
        return member
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise ValueError("it is an office document or an e-book. Save it as plain text first")
    ignored = (".", "readme", "license", "licence", "meta.json")
    names = [name for name in names if not PurePosixPath(name).name.lower().startswith(ignored)]
    if len(names) == 1 and not member:
        return names[0]
    if not names:
        raise ValueError("the archive is empty")
    raise ValueError(
        f"the archive holds {', '.join(names[:8])}. Name one of them, as in {archive}/{names[0]}"
    )


def read_text_blocks(path: StrPath, encoding: str | None = None) -> Iterator[str]:
    """Yield the text of a file, compressed or not, in blocks that end at a word boundary."""
    try:
        encoding = encoding or _detect_corpus_encoding(path)
        "a".encode(encoding)  # raises LookupError for an unknown `encoding`
        with open_decompressed(path) as binary, io.TextIOWrapper(binary, encoding) as file:
            while block := file.read(BLOCK_SIZE):
                block += file.readline(BLOCK_SIZE)
                for _ in range(100):  # in a longer line, read to the end of the word
                    if not block[-1].isspace():
                        block += file.read(1)
                yield block.removeprefix("\ufeff")
    except UnicodeError:
        remedy = "Save it as UTF-8, or give its encoding"
        raise ValueError(f"cannot read {path}: not all of it is {encoding}. {remedy}") from None
    except (ValueError, LookupError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def _detect_corpus_encoding(path: StrPath) -> str:
    """Return the encoding of the first SAMPLE_BYTES, and log it unless it is Unicode."""
    with open_decompressed(path) as file:
        sample = file.read(SAMPLE_BYTES)
    if re.match(rb"(?i)\s*({\\rtf|%PDF|<!doctype html|<html)", sample):
        raise ValueError("it is RTF, PDF or HTML. Save it as plain text first")
    if len(sample) == SAMPLE_BYTES:  # whitespace at an even offset starts a character
        sample = sample[: 2 * max(map(sample[::2].rfind, b" \n"))]
    if b"\0" not in sample:  # ASCII lines would dilute the detector's statistics
        sample = b"".join(line for line in sample.splitlines(True) if not line.isascii())
        if sample.decode(errors="ignore").encode() == sample:
            return "utf-8"  # the detector would read "a £5" as cp949
    if not (encoding := detect_encoding(sample, also=CORPUS_ENCODINGS)):
        raise ValueError("it is not plain text in one common encoding. Save it as UTF-8 text")
    if not encoding.startswith("utf"):
        words = [word[:30] for word in sample.decode(encoding).split() if not word.isascii()]
        message = "%s is read as %s, with words like %s. If those look wrong, give its encoding."
        logging.getLogger(__name__).warning(message, path, encoding, " ".join(words[:3]))
    return encoding


def check_overwrite(path: StrPath, kind: str, signature: bytes | Callable[[Path], object]) -> None:
    """Raise FileExistsError if `path` is a non-empty file that is not output of this `kind`.

    `kind` completes "... is not", as in "a vector file". `signature` recognises that output. It is
    a regular expression to search for in the first SIGNATURE_BYTES, or a function of the path that
    returns a true value. A function that raises has not recognised the file.
    """
    target = Path(path).expanduser()
    if not target.is_file() or not target.stat().st_size:
        return
    with target.open("rb") as file:
        header = file.read(SIGNATURE_BYTES)
    with suppress(Exception):  # each parser has its own exception classes
        if signature(target) if callable(signature) else re.search(signature, header):
            return
    raise FileExistsError(
        f"{path} exists and is not {kind}, so it was not overwritten."
        " Choose another name, or delete the file first."
    )


@contextmanager
def replace_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write. It replaces `path` unless the block raises."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file: give the name of a file to write")
    target.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile.mkdtemp: on Windows, files created in its directories inherit a private ACL.
    temporary_directory = target.with_name(f".draft-{uuid.uuid4().hex[:8]}")
    temporary_directory.mkdir()
    try:
        yield (temporary_path := temporary_directory / Path(path).name)
        _replace_with_retries(temporary_path, target)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _replace_with_retries(source: Path, target: Path) -> None:
    """Rename `source` to `target`, which Windows refuses while any process has `target` open."""
    for delay in [0, *PAUSES]:
        time.sleep(delay)
        try:
            source.replace(target)
            return
        except PermissionError:
            with suppress(OSError):
                if filecmp.cmp(source, target, shallow=False):
                    return
    raise PermissionError(
        f"{target} could not be replaced, so it is as it was. It is open in another program, such"
        " as Excel, or it is read-only. Close it and try again."
    )
