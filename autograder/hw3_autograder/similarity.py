"""Find shared work: near-identical essays, shared rare errors and copied reference code.

The pairs go to similar.csv for a person to judge. Nothing here changes a mark.
"""

import ast
import csv
import io
import keyword
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import combinations
from math import comb, factorial, prod
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from rapidfuzz import fuzz

import hw3
from hw3.marking.spec import FunctionSpec, MatrixSpec, Verdict
from hw3_autograder.authoring.assignment import Assignment, ManualItem
from hw3_autograder.lms.sheets import escape_formula
from hw3_autograder.marking.feedback import Feedback

#: The values of the column `other` that are no student. No student ID starts with a bracket.
HELPER, SOLUTIONS, GUIDE = "(the helper)", "(the solutions)", "(the model answer)"

WORD = re.compile(r"[\u3040-\u9fff]|[^\W_]+")  # Chinese and Japanese have no spaces
SHINGLE_LENGTH, MAX_ESSAY_WORDS = 4, 5_000
#: Two essays match if this many words, and this share of the shorter, are in shared shingles.
MIN_SHARED_WORDS, MIN_SHARED_SHARE = 30, 0.7
#: Each essay is compared with few others, so the work is linear in the class size.
SAMPLING_INTERVAL, MAX_SHINGLE_AUTHORS, MAX_CANDIDATES = 4, 8, 3

MAX_ERROR_AUTHORS = 30  # an answer that more students give is a common mistake
OVERDISPERSION = 4  # some students err far more often than others, which adds coincidences
MIN_PAIR_COUNT = 500  # a smaller class is too small a sample to estimate a rare event from
MAX_EXPECTED_PAIRS, MAX_EXPECTED_COPIES = 0.05, 0.005  # false positives in a class

#: Students who work alone do not reproduce a function of this many tokens this closely (percent).
MIN_DISTINCTIVE_TOKENS, MIN_SIMILARITY = 30, 85
MIN_VERBATIM_TOKENS = 80  # over all functions that match in their local variables' names too
MIN_DOCSTRING_LENGTH = 40
_IGNORED_CODE = re.compile(
    r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|#.*'''
    r"|(?m:^)[ \t]*(?:lazy )?(?:import|from \S+ import) .*|\bhw3\.(?:\w+\.)*|\b(?:np|numpy)\."
)
_SIGNATURE = re.compile(r"(?ms)^[ \t]*def \w+(?:\[.*?\])?\(.*?\)[^:\n()]*:")
_TOKEN = re.compile(r"\.?[^\W\d]\w*\(?|[\d.]+|[^\s\w(),]")


class SimilarPair(Struct):
    student: str
    other: str
    why: list[str] = []
    items: dict[str, str] = {}  # each with the text to compare with, if `other` is no student


class SharedError(NamedTuple):
    item: str
    answer: str
    group: str  # errors in one group may come from one misunderstanding, so they count once


class Features(Struct):
    """What is compared of one submission. It depends on no other, so it can be stored."""

    shingles: dict[str, list[int]]  # by essay
    errors: list[SharedError]
    copies: list[str]  # the keys of the references that the code is copied from
    matches: list[str]  # of those that it equals up to variable names, as it may by chance


class Reference(NamedTuple):
    """Code for `item` that a student may have copied."""

    item: str
    origin: str  # HELPER or SOLUTIONS
    source: str
    is_distinctive: bool = False


def extract_features(answers: Mapping[str, Feedback], assignment: Assignment) -> Features:
    """Anyone may write a short function as a reference does. So it is a copy only if it has the
    reference's docstring, or is part of much verbatim code."""
    handout, quoted, references = _index_assignment(assignment)
    shingles = {
        name: [0 if shingle in quoted else shingle for shingle in hash_shingles(answers[name].text)]
        for name in answers
        if isinstance(assignment.items.get(name), ManualItem)
    }
    features = Features(shingles, list(_iter_errors(answers, assignment)), [], [])
    verbatim: dict[str, dict[str, int]] = defaultdict(dict)  # by origin and key, the token count
    for key, reference in references.items():
        code = answers[reference.item].code if reference.item in answers else ""
        bodies, original = _tokenize_bodies(code), _tokenize_bodies(reference.source)[0]
        docstring = " ".join("".join(reference.source.split('"""')[1:2]).split())
        has_docstring = len(docstring) >= MIN_DOCSTRING_LENGTH and docstring in " ".join(
            code.split()
        )
        if (has_docstring and docstring not in handout) or (
            reference.is_distinctive and _is_similar(code, reference.source)
        ):
            features.copies.append(key)
        if any(body.outline == original.outline for body in bodies):
            features.matches.append(key)
        if original in bodies and "=" in original.tokens:
            verbatim[reference.origin][key] = len(original.tokens)
    for token_counts in verbatim.values():
        features.copies += token_counts if sum(token_counts.values()) >= MIN_VERBATIM_TOKENS else []
    return features


def compare_features(features: Mapping[str, Features], assignment: Assignment) -> list[SimilarPair]:
    """Compare the students of `features`. A pair is listed once, with all its reasons."""
    pairs: dict[tuple[str, str], SimilarPair] = {}

    def add_reason(student: str, other: str, reason: str, texts: dict[str, str]) -> None:
        pair = pairs.setdefault((student, other), SimilarPair(student, other))
        pair.why.append(reason)
        pair.items.update(texts)

    for name, item in assignment.items.items():
        if isinstance(item, ManualItem):
            essays = {student: own.shingles.get(name, []) for student, own in features.items()}
            for first, second, share in find_similar_essays(
                {GUIDE: hash_shingles(item.guide)} | essays
            ):
                reason = f"near-identical essays in {name} ({share:.0%} of the words)"
                if first == GUIDE:
                    add_reason(second, GUIDE, reason, {name: item.guide})
                else:
                    add_reason(first, second, reason, {name: ""})
    errors = {student: own.errors for student, own in features.items()}
    for first, second, names in find_shared_errors(errors):
        reason = f"the same rare wrong answers in {', '.join(names)}"
        add_reason(first, second, reason, dict.fromkeys(names, ""))

    *_, references = _index_assignment(assignment)
    author_counts = Counter([*own.matches for own in features.values()])
    for student, own in features.items():
        rates = {key.split()[0]: author_counts[key] / len(features) for key in own.matches}
        is_unlikely = len(rates) > 2 and len(features) * prod(rates.values()) < MAX_EXPECTED_COPIES
        keys = own.copies + own.matches if is_unlikely else own.copies
        copies = list(filter(None, map(references.get, keys)))
        for origin in {copy.origin for copy in copies}:
            texts = {copy.item: copy.source for copy in copies if copy.origin == origin}
            add_reason(student, origin, f"the same code in {', '.join(texts)}", texts)
    return [pairs[key] for key in sorted(pairs)]


def format_csv(pairs: Iterable[SimilarPair]) -> str:
    rows = [map(escape_formula, (pair.student, pair.other, "; ".join(pair.why))) for pair in pairs]
    csv.writer(output := io.StringIO()).writerows([("student", "other", "why"), *rows])
    return output.getvalue()


def hash_shingles(text: str) -> list[int]:
    """Return a hash of the shingle that starts at each word, ignoring case and punctuation."""
    words = [word.casefold() for word in WORD.findall(text)[:MAX_ESSAY_WORDS]]
    starts = range(len(words) - SHINGLE_LENGTH + 1)
    return [zlib.crc32(" ".join(words[i : i + SHINGLE_LENGTH]).encode()) for i in starts]


def find_shared_positions(shingles: Sequence[int], shared: set[int]) -> set[int]:
    """Return the indexes of the words that lie in a `shared` shingle."""
    starts = (index for index, shingle in enumerate(shingles) if shingle in shared)
    return {*range(start, start + SHINGLE_LENGTH) for start in starts}


def find_similar_essays(essays: Mapping[str, list[int]]) -> Iterator[tuple[str, str, float]]:
    """Yield an earlier and a later author, and their share of words in common.

    `essays` holds each author's shingles, with 0 for those that quote the handout.
    """
    authors: dict[int, list[str]] = defaultdict(list)
    for author, shingles in essays.items():
        own = set(shingles) - {0}
        sample = [shingle for shingle in own if shingle % SAMPLING_INTERVAL == 0]
        for other, _ in Counter([*authors[each] for each in sample]).most_common(MAX_CANDIDATES):
            shorter, shared = min(shingles, essays[other], key=len), own.intersection(essays[other])
            length = len(shorter) - shorter.count(0) + SHINGLE_LENGTH - 1
            threshold = max(MIN_SHARED_WORDS, MIN_SHARED_SHARE * length)
            if len(shared) * SHINGLE_LENGTH >= threshold and (
                (word_count := len(find_shared_positions(shorter, shared))) >= threshold
            ):
                yield other, author, min(1, word_count / length)
                break
        for shingle in sample:
            if len(authors[shingle]) < MAX_SHINGLE_AUTHORS:
                authors[shingle].append(author)


def _iter_errors(answers: Mapping[str, Feedback], assignment: Assignment) -> Iterator[SharedError]:
    """Yield the wrong answers that are no known mistake. A shape has too few values to count."""
    for name, answer in answers.items():
        item = assignment.items.get(name)
        is_own_error = answer.verdict not in (Verdict.RIGHT, Verdict.CARRIED, Verdict.BLANK)
        is_unexplained = is_own_error and answer.behaviour and not answer.causes
        if is_unexplained and isinstance(item, MatrixSpec | FunctionSpec):
            # One wrong formula can affect all parts of a question (Q3a, Q3b). A slip cannot.
            question = re.sub(r"(?<=\d)[a-z]$", "", item.question)
            is_slip = isinstance(item, MatrixSpec) and answer.verdict == Verdict.SLIPS
            yield SharedError(name, answer.behaviour, item.question if is_slip else question)


def find_shared_errors(
    errors: Mapping[str, Sequence[SharedError]],
) -> Iterator[tuple[str, str, list[str]]]:
    """Yield two students and their items, if they share more rare errors than chance explains.

    The rest of the class gives the mean number L of errors of some rarity that a random pair
    shares. Then about pair_count * L^k / k! pairs share k of them by chance.
    """
    authors = defaultdict(list)
    for student, own_errors in errors.items():
        for error in own_errors:
            authors[error].append(student)
    shared: dict[tuple[str, str], tuple[SharedError, ...]] = defaultdict(tuple)
    for error, students in authors.items():
        for pair in combinations(students, 2) if len(students) <= MAX_ERROR_AUTHORS else ():
            shared[pair] += (error,)

    def count_authors(common: Sequence[SharedError]) -> list[int]:
        """Return, for each group, how many students made its rarest error."""
        rarest_last = sorted(common, key=lambda error: -len(authors[error]))
        return sorted({error.group: len(authors[error]) for error in rarest_last}.values())

    pair_count, identical_pairs = comb(len(errors), 2), Counter(shared.values())
    match_counts = Counter([*count_authors(common) for common in shared.values()])
    for pair, common in shared.items():
        rarities = count_authors(common)
        for count, rarity in list(enumerate(rarities, 1))[1:]:
            own_matches = identical_pairs[common] * sum(each <= rarity for each in rarities)
            other_matches = sum(match_counts[each] for each in range(rarity + 1)) - own_matches
            rate = other_matches / pair_count + 1 / max(pair_count, MIN_PAIR_COUNT)
            if (
                pair_count * (OVERDISPERSION * rate) ** count / factorial(count)
                < MAX_EXPECTED_PAIRS
            ):
                yield *pair, list(dict.fromkeys(error.item for error in common))
                break


@lru_cache(maxsize=1)
def _index_assignment(assignment: Assignment) -> tuple[str, set[int], dict[str, Reference]]:
    """Return the handout's text and its shingles, and the references by key."""
    handout = " ".join([*cell["source"].split() for cell in assignment.released["cells"]])
    references = {
        f"{each.item} {zlib.crc32(each.source.encode())}": each
        for each in _iter_references(assignment)
    }
    return handout, set(hash_shingles(handout)), references


def _iter_references(assignment: Assignment) -> Iterator[Reference]:
    """Yield each exercise's solution and the helper's versions of it.

    A helper's version is distinctive if it is long and resembles none of the exercise's solutions.
    """
    for name, item in assignment.items.items():
        if isinstance(item, FunctionSpec):
            yield from (Reference(name, SOLUTIONS, source) for source in item.solutions[:1])
            for source in filter(None, map(_load_helper_sources().get, item.off_limits)):
                is_long = len(_tokenize_bodies(source)[0].outline) >= MIN_DISTINCTIVE_TOKENS
                is_natural = any(_is_similar(solution, source) for solution in item.solutions)
                yield Reference(name, HELPER, source, is_long and not is_natural)


@cache
def _load_helper_sources() -> dict[str, str]:
    texts = [path.read_text(encoding="utf-8") for path in Path(hw3.__file__).parent.glob("*.py")]
    return {
        node.name: ast.get_source_segment(text, node) or ""
        for text in texts
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef)
    }


class _Body(NamedTuple):
    tokens: tuple[str, ...]  # without layout, comments, imports or module prefixes
    outline: tuple[str, ...]  # the same, with "_" for each variable


@lru_cache(maxsize=1024)
def _tokenize_bodies(source: str) -> list[_Body]:
    bodies = []
    for body in _SIGNATURE.split(_IGNORED_CODE.sub("", source))[1:] or [""]:
        tokens = tuple(_TOKEN.findall(body))
        outline = (
            "_" if each.isidentifier() and not keyword.iskeyword(each) else each for each in tokens
        )
        bodies.append(_Body(tokens, tuple(outline)))
    return bodies


def _is_similar(source: str, original: str) -> bool:
    outline = _tokenize_bodies(original)[0].outline
    bodies = _tokenize_bodies(source)
    return any(fuzz.ratio(outline, body.outline, score_cutoff=MIN_SIMILARITY) for body in bodies)
