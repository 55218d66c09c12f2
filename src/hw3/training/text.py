"""Tokenize text in any script.

A word is a run of letters, marks and digits, in lower case. Chinese and Japanese are often written
without spaces: on a line where no space separates two of their characters, each is a word.

No pair of words crosses the end of a line, so a hard-wrapped paragraph is first joined.
"""

import re
import string
import unicodedata
from functools import lru_cache

import numpy as np

#: The token for the end of a line. No word can contain it.
LINE_END = "$"
#: The range of widths, in characters, at which a text may be hard-wrapped.
MIN_WRAP_WIDTH, MAX_WRAP_WIDTH = 40, 160

_HAN = "[\u3040-\u309f\u3400-\u9fff\U00020000-\U0003134f]"  # with hiragana
_JOINERS = "\u200c\u200d"  # zero-width, and part of words in Persian and the Indic scripts
#: Soft hyphens, variation selectors, and joiners in emoji sequences.
_IGNORED = "[\u00ad\ufe0f]|\u200d(?=[\u2600-\u2bff\U0001f000-\U0001faff])"
_SEPARATORS = bytes(code for code in range(128) if not chr(code).isalnum() and chr(code) != "\n")
_ASCII_TRANSLATION = bytes.maketrans(
    string.ascii_uppercase.encode() + _SEPARATORS,
    string.ascii_lowercase.encode() + b" " * len(_SEPARATORS),
)


def tokenize(text: str, join_lines: bool = True) -> list[str]:
    """Return the words of `text`, with LINE_END for each line break that is not a hard wrap."""
    return [token.decode() for token in tokenize_to_bytes(text, join_lines)]


def tokenize_to_bytes(text: str, join_lines: bool = True) -> list[bytes]:
    """Return the same tokens as UTF-8, which is faster to translate and split."""
    lines = [unicodedata.normalize("NFKC", line) for line in text.split("\n")]
    if join_lines:
        lines = unwrap_lines(lines)
    text = "\n".join([line if line.isascii() else _separate_words(line) for line in lines])
    spaced = text.encode().translate(_ASCII_TRANSLATION)
    return spaced.replace(b"\n", f" {LINE_END} ".encode()).split()


def unwrap_lines(lines: list[str]) -> list[str]:
    """Join each hard-wrapped paragraph into one line.

    A text is hard-wrapped if many of its lines end near one margin, mostly in mid-sentence.
    Such a full line is joined to the next. A shorter line, or a blank one, ends the paragraph.
    """
    lengths = np.array([len(line.rstrip()) for line in lines])
    nonzero_lengths = lengths[lengths > 0]
    margin = np.percentile(nonzero_lengths, 90) if len(nonzero_lengths) > 2 else 0
    if not MIN_WRAP_WIDTH <= margin <= MAX_WRAP_WIDTH:
        return lines
    is_full = (lengths >= 0.75 * margin) & (lengths <= 1.25 * margin)
    full_lines = [lines[index].rstrip("\"'”’) \t\r") for index in np.flatnonzero(is_full)]
    mid_sentence_count = sum(not line.endswith((".", "!", "?", "。", "।")) for line in full_lines)
    if mid_sentence_count < max(0.5 * len(full_lines), 0.35 * len(nonzero_lengths)):
        return lines
    separators = np.where(is_full, " ", "\n").tolist()
    return "".join(map(str.__add__, lines, [*separators[:-1], ""])).split("\n")


def _separate_words(line: str) -> str:
    """Lower-case `line`, put spaces around Han characters, and blank non-ASCII punctuation."""
    line = line.lower()
    if not re.search(f"{_HAN} {_HAN}", line):
        line = re.sub(_HAN, r" \g<0> ", line)
    return re.sub(r"[^\x00-\x7f]+", lambda match: _blank_separators(match[0]), line)


@lru_cache(maxsize=1 << 16)
def _blank_separators(text: str) -> str:
    """Replace each character that cannot be part of a word by a space."""
    return "".join(
        character if unicodedata.category(character)[0] in "LMN" or character in _JOINERS else " "
        for character in re.sub(_IGNORED, "", text)
    )
