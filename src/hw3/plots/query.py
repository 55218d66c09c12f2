"""Parse a query by the rules in static/grammar.json. static/query.js does the same in a browser."""

import json
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from hw3.embeddings import Embeddings
from hw3.embeddings.table import format_word
from hw3.files import DATA

STATIC = Path(__file__).with_name("static")
GRAMMAR = json.loads((STATIC / "grammar.json").read_text(encoding="utf-8"))
_SYMBOLS = {word: symbol for symbol, words in GRAMMAR["keywords"].items() for word in words}
_OPERATORS = frozenset(GRAMMAR["operators"])


@dataclass
class Query:
    """`kind` is "neighbours" (of plus[0]), "sum", "axis" (from minus[0] to plus[0]) or "words"."""

    kind: str
    plus: list[str] = field(default_factory=list)
    minus: list[str] = field(default_factory=list)
    expected: str = ""  # the word after "=" in a sum
    groups: dict[str, list[str]] = field(default_factory=dict)
    arrows: list[tuple[str, str]] = field(default_factory=list)
    view: str = ""  # a key of GRAMMAR["views"]
    result_count: int = GRAMMAR["resultCount"]["default"]

    @property
    def words(self) -> list[str]:
        """Every distinct word and name in the query."""
        listed = [word for group in self.groups.values() for word in group]
        return [*dict.fromkeys(filter(None, [*self.plus, *self.minus, self.expected, *listed]))]


def parse_query(text: str, embeddings: Embeddings) -> Query:
    """Return the query in the spelling of `embeddings`. Raise ValueError if it is malformed."""
    if len(text) > GRAMMAR["maxLength"]:
        raise ValueError(f"a query can have at most {GRAMMAR['maxLength']:,} characters")
    if view := GRAMMAR["views"].get(name := re.sub("[ _]", "-", text.strip().lower())):
        arrows = parse_query(view["pairs"], embeddings).arrows
        groups = {role: [pair[i] for pair in arrows] for i, role in enumerate(view["roles"])}
        return Query("words", groups=groups, arrows=arrows, view=name)
    if text.strip() in embeddings.word_to_index:
        return Query("neighbours", [text.strip()])

    text = " ".join(unicodedata.normalize("NFKC", text).split())
    limits = GRAMMAR["resultCount"]
    top = re.search(limits["pattern"], text, re.IGNORECASE)
    query = _build_query(*_tokenize(text.replace(top[0], "", 1) if top else text, embeddings))
    if top:
        query.result_count = int(top[1])
        if query.groups or not 1 <= query.result_count <= limits["max"]:
            raise ValueError(f"top takes 1 to {limits['max']} results of a word, a sum or an axis")
    if len(query.groups) > GRAMMAR["maxGroups"]:
        raise ValueError(f"a plot can show at most {GRAMMAR['maxGroups']} groups")
    return query


@cache
def load_names() -> frozenset[str]:
    """Return the shipped names of several words, such as "new york"."""
    return frozenset((DATA / "names.txt").read_text(encoding="utf-8").splitlines())


def _tokenize(text: str, embeddings: Embeddings) -> tuple[str, list[str]]:
    """Return one symbol for each token, and the tokens. A known name is one token."""
    for pattern, replacement in GRAMMAR["rewrites"]:
        text = re.sub(pattern, replacement, text.strip(), flags=re.IGNORECASE)
    pieces, may_split = [], re.search(GRAMMAR["hyphenIsMinus"], text)
    for piece in re.findall(GRAMMAR["token"], text):
        is_whole = piece[0] == '"' or embeddings.has_vector(_normalize_word(piece, embeddings))
        parts = re.split("(-)", piece) if may_split and not is_whole else [piece]
        pieces += [part for part in parts if _strip_punctuation(part).strip()]
    tokens, index = [], 0
    while index < len(pieces):
        spans = (pieces[index : index + n] for n in range(GRAMMAR["maxNameLength"], 1, -1))
        span = next((span for span in spans if _is_name(span, embeddings)), [pieces[index]])
        tokens.append(" ".join(span))
        index += len(span)

    symbols = ""
    for before, token, after in zip([",", *tokens], tokens, [*tokens[1:], ","], strict=False):
        # A keyword is a plain word in a pair, and between two operators: "is:was", "to, from".
        is_plain = ":" in (before, after) or {before, after} <= _OPERATORS
        keyword = "w" if is_plain else _SYMBOLS.get(token.lower(), "w")
        symbols += token if token in _OPERATORS else keyword
    return symbols, [_normalize_word(token, embeddings) for token in tokens]


def _strip_punctuation(token: str) -> str:
    return re.sub(GRAMMAR["punctuation"], "", token.strip('"'))


def _is_name(pieces: list[str], embeddings: Embeddings) -> bool:
    name = _strip_punctuation(" ".join(pieces))
    in_table = (
        name in embeddings.word_to_index or name.replace(" ", "_") in embeddings.word_to_index
    )
    return in_table or name.lower() in load_names()


def _normalize_word(token: str, embeddings: Embeddings) -> str:
    """Return the vocabulary's spelling of `token`, or else `token` without its punctuation."""
    typed, word = token.strip('"'), _strip_punctuation(token)
    word = GRAMMAR["abbreviations"].get(word.lower(), word)
    word = typed if typed.lower() in embeddings.word_to_index else word
    return embeddings.find_spelling(word) or word


def _build_query(symbols: str, tokens: list[str]) -> Query:
    kind = next((kind for kind, form in GRAMMAR["forms"] if re.fullmatch(form, symbols)), None)
    if kind is None:
        raise ValueError(next(text for form, text in GRAMMAR["errors"] if re.search(form, symbols)))

    def find_words(pattern: str) -> list[str]:
        return [tokens[match.end() - 1] for match in re.finditer(pattern, symbols)]

    if kind == "sum":
        return Query(kind, find_words(r"(^|\+)w"), find_words("-w"), "".join(find_words("=w")))
    if kind == "analogy":
        a, b, c, *expected = find_words("w")
        return Query("sum", [b, c], [a], "".join(expected))
    if kind == "axis":
        return Query(kind, [tokens[2]], [tokens[0]], groups=_build_groups(symbols[4:], tokens[4:]))
    arrows = list(zip(find_words("w(?=:)"), find_words(":w"), strict=True))
    query = Query(kind, groups=_build_groups(symbols, tokens), arrows=arrows)
    return query if query.words[1:] else Query("neighbours", query.words)


def _build_groups(symbols: str, tokens: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for number, match in enumerate(re.finditer("(?:([w?]+)=)?([^;]+)", symbols), 1):
        name = " ".join(tokens[slice(*match.span(1))]) or f"group {number}"
        words = [tokens[index] for index in range(*match.span(2)) if symbols[index] == "w"]
        groups.setdefault(name, []).extend(words)
    return groups


def describe_query(query: Query) -> str:
    """Return the text that follows "Read as"."""
    words = query.words
    if query.view:
        text = f"the ready view {query.view}"
    elif query.kind == "neighbours":
        text = f"the neighbours of {words[0]}"
    elif query.kind == "sum":
        expectation = f", expecting {query.expected}" if query.expected else ""
        text = format_sum(query.plus, query.minus) + expectation
    elif query.kind == "axis":
        text = f"the axis from {query.minus[0]} to {query.plus[0]}"
    elif len(words) == 2:
        text = f"the similarity of {words[0]} and {words[1]}"
    elif len(query.groups) > 1:
        groups = [f"{name} ({format_list(group, 6)})" for name, group in query.groups.items()]
        text = f"{len(groups)} groups: {format_list(groups, 4)}"
    else:
        paired = {word for pair in query.arrows for word in pair}
        items = [*map(" → ".join, query.arrows), *(word for word in words if word not in paired)]
        text = f"{len(words):,} words: {format_list(items, 12)}"
    return format_word(text)


def format_sum(plus: list[str], minus: list[str]) -> str:
    """Return the sum in its usual order, as in "king − man + woman"."""
    terms = [*plus[:1], *(f"− {word}" for word in minus), *(f"+ {word}" for word in plus[1:])]
    return " ".join(terms)


def format_list(items: list[str], limit: int) -> str:
    """Join the first `limit` items, and count the rest."""
    remainder = f" and {len(items) - limit:,} more" if items[limit:] else ""
    return ", ".join(items[:limit]) + remainder
