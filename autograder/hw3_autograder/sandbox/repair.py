"""Repair a wrong function with the fewest statements of a correct solution.

Each solution is renamed to the student's variables and aligned with the student's code, line by
line. The cheapest subset of the differences that passes every case is the repair.
"""

import ast
import io
import keyword
import re
import tokenize
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate, combinations, islice, pairwise
from math import inf
from typing import NamedTuple

from rapidfuzz.distance import Indel, LCSseq

from hw3.marking.edit_search import MAX_SOURCE_LENGTH, SEARCH_STEPS, Program, Tester, find_edit
from hw3.marking.edits import count_operations
from hw3.marking.functions import has_trivial_results, is_attempt
from hw3.marking.scoring import MISTAKE_COST
from hw3.marking.spec import Edit, FunctionSpec, Trial

#: A repair must keep this share of the student's tokens, which must be this share of the result.
MIN_KEPT_SHARE, MIN_OWN_SHARE = 0.45, 0.3
#: A repair counts as one error if it changes one line and both shares reach this. Else, as two.
ONE_ERROR_SHARE = 0.7
#: Limits on the solutions that are aligned, the subsets that are tested, and the hunks in one.
MAX_SOLUTIONS, MAX_SUBSETS, MAX_SUBSET_SIZE = 12, 200, 3
#: Tokens that show no work.
BOILERPLATE = frozenset([*"()[]{}.,:=", "np", "return"])


class Line(NamedTuple):
    """A logical line of code."""

    depth: int
    tokens: tuple[str, ...]
    spaces: tuple[str, ...]  # the text before each token, and the comments after the last
    variables: frozenset[int]  # the indices of the tokens that are local variables


class Hunk(NamedTuple):
    """A difference, which replaces lines[start:end] of the student's code by `lines`."""

    start: int
    end: int
    lines: tuple[Line, ...]


class Proposal(NamedTuple):
    """Another right answer in the student's own names, and a mark for a person to accept."""

    edit: Edit
    fraction: float  # of the item's points


Lines = Sequence[Line]


def repair_function(item: FunctionSpec, program: Program, stand_ins: str = "") -> Trial | None:
    """Return the trial of `program` after its cheapest repair or small edits, if there are any.

    This runs the student's code. `stand_ins` is the reference source of the other exercises.
    """
    tester = Tester(item, program, stand_ins)
    if not 0 < len(program.source) <= MAX_SOURCE_LENGTH or tester.passes(program.source):
        return None
    unedited: Trial = tester.build_trial(program.source) | {"program": program}
    solutions = item.solutions if is_attempt(item, unedited, item.solutions) else ()
    step_limit = tester.step_count + SEARCH_STEPS // 3

    def passes(source: str) -> bool:
        return tester.step_count < step_limit and tester.passes(source)

    repair = find_repair(program.source, solutions, passes)
    if repair and _adds_step(repair) and has_trivial_results(item, unedited["outcomes"]):
        repair = None  # that step is all of the work
    # Any edit that the check finds must be found here too, unless the repair costs no more.
    edit = find_edit(tester, repair.changes - 0.1 if repair else 2)
    if repair and not edit:  # edits of the same cost are neater, and worth a short search
        edit = find_edit(tester, repair.changes, SEARCH_STEPS // 5) or repair
    return tester.build_trial(edit.after) | {"edit": vars(edit)} if edit else None


def find_repair(
    source: str, solutions: Iterable[str], passes: Callable[[str], bool]
) -> Edit | None:
    """Return the smallest change of `source` toward one of `solutions` for which `passes` holds."""
    lines = _parse_lines(source)
    variants = [each for solution in solutions for each in (solution, _reuse_names(solution))]
    diffs = [_align_lines(lines, target) for target in _rank_solutions(lines, variants)]

    def build_lines(hunks: Sequence[Hunk]) -> Lines:
        return _delete_dead_lines(_apply_hunks(lines, hunks), lines)

    def is_repair(hunks: Sequence[Hunk]) -> bool:
        return bool(edited := build_lines(hunks)) and passes(_format_lines(edited))

    def measure_cost(hunks: Sequence[Hunk]) -> int:
        return _measure_distance(lines, build_lines(hunks))

    subsets = islice(filter(build_lines, _list_subsets(lines, diffs)), MAX_SUBSETS)
    found = [*islice(filter(is_repair, sorted(subsets, key=measure_cost)), 1)]
    # A whole diff is always a repair, so shrinking it finds those with too many hunks for a subset.
    whole_diffs = filter(is_repair, diffs[:2] if found else diffs)
    found += [_minimise_changes(diff, is_repair) for diff in whole_diffs]
    for hunks in sorted(found, key=measure_cost):
        for index, hunk in enumerate(hunks):
            if hunk.lines and hunk.end > hunk.start:
                hunks = _refine_hunk(lines[hunk.start], hunks, index, is_repair)
        repaired = _delete_bypassed_loops(build_lines(hunks), passes)
        kept_share, own_share = _measure_shares(lines, repaired)
        if kept_share >= MIN_KEPT_SHARE and own_share >= MIN_OWN_SHARE:
            return _build_edit(source, repaired)
    return None


def propose_repair(
    source: str, right_answers: Iterable[str], mistake_cost: float = MISTAKE_COST
) -> Proposal | None:
    """Return the one of `right_answers` that keeps most of `source`. No code is run.

    The result holds a classmate's code, so it is for markers only.
    """
    lines = _parse_lines(source) if len(source) <= MAX_SOURCE_LENGTH else ()
    targets = _rank_solutions(lines, right_answers)
    if not (target := max(targets, key=lambda each: sum(_measure_shares(lines, each)), default=[])):
        return None
    edit = _build_edit(source, _apply_hunks(lines, _align_lines(lines, target)))
    is_related = min(_measure_shares(lines, target)) >= MIN_OWN_SHARE
    return Proposal(edit, (1 - mistake_cost) ** edit.changes if is_related else 0.0)


def _adds_step(edit: Edit) -> bool:
    """Return whether `edit` adds a statement, and over a quarter to the operations."""
    old, new = (
        (sum(line.tokens != ("pass",) for line in _parse_lines(source)), count_operations(source))
        for source in (edit.before, edit.after)
    )
    return new[0] > old[0] and new[1] > 1.25 * old[1]


def _list_tokens(lines: Lines) -> list[str]:
    return [token for line in lines for token in line.tokens]


def _measure_distance(before: Lines, after: Lines) -> int:
    """Count the tokens that are deleted or inserted, and the lines that differ."""
    old, new = ([line[:2] for line in lines] for lines in (before, after))
    return Indel.distance(_list_tokens(before), _list_tokens(after)) + Indel.distance(old, new)


def _measure_shares(before: Lines, after: Lines) -> tuple[float, float]:
    """Return the common tokens as a share of each version's, without `def` lines or boilerplate."""
    old, new = (
        [token for line in lines if line.depth for token in line.tokens if token not in BOILERPLATE]
        for lines in (before, after)
    )
    common_count = LCSseq.similarity(old, new)
    return common_count / max(len(old), 1), common_count / max(len(new), 1)


def _build_edit(source: str, repaired: Lines) -> Edit:
    lines = _parse_lines(source)
    kept_count = LCSseq.similarity(*([line[:2] for line in each] for each in (lines, repaired)))
    is_small = min(_measure_shares(lines, repaired)) >= ONE_ERROR_SHARE
    changes = 1 if is_small and kept_count >= len(lines) - 1 else 2
    return Edit(source, _format_lines(repaired), changes)


@lru_cache(maxsize=5_000)
def _parse_lines(source: str) -> Lines:
    """Split `source` into logical lines, without docstrings. Return none after a syntax error."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
        tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    except SyntaxError, ValueError, RecursionError, tokenize.TokenError:
        return ()
    names = [node for node in nodes if isinstance(node, ast.Name)]
    parameters = [node for node in nodes if isinstance(node, ast.arg)]
    local_names = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    local_names |= {node.arg for node in parameters}
    local_names -= {name for node in nodes if type(node) is ast.Nonlocal for name in node.names}
    positions = {(node.lineno, node.col_offset) for node in names + parameters}
    offsets = [0, 0, *accumulate(len(line) + 1 for line in source.split("\n"))]
    depth, groups = 0, [list[tuple[int, int, bool, int]]()]  # start, end, is a variable, depth
    for token in tokens:
        start, end = (offsets[row] + column for row, column in (token.start, token.end))
        depth += (token.type == tokenize.INDENT) - (token.type == tokenize.DEDENT)
        if token.type == tokenize.NEWLINE:
            groups.append([])
        elif token.string.strip() and token.type != tokenize.COMMENT:
            position = token.start[0], len(source[offsets[token.start[0]] : start].encode())
            groups[-1].append(
                (start, end, token.string in local_names and position in positions, depth)
            )
    groups = [each for each in groups if each and (each[1:] or source[each[0][1] - 1] not in "'\"")]
    starts = [source.rfind("\n", 0, group[0][0]) + 1 for group in groups]
    lines = []
    for group, (first, last) in zip(groups, pairwise([*starts, len(source) + 1]), strict=True):
        bounds = [first, *(offset for token in group for offset in token[:2]), last - 1]
        texts = tuple(source[start:end] for start, end in pairwise(bounds))
        variables = frozenset(index for index, token in enumerate(group) if token[2])
        lines.append(Line(group[0][3], texts[1::2], texts[::2], variables))
    return lines


def _format_lines(lines: Lines) -> str:
    """Join `lines`. A block keeps the student's indentation wherever that is still valid."""
    texts, indents = [], [""]
    for line in lines:
        del indents[line.depth + 1 :]
        if line.depth == len(indents):
            is_valid = line.spaces[0].startswith(indents[-1]) and line.spaces[0] != indents[-1]
            indents.append(line.spaces[0] if is_valid else f"{indents[-1]}    ")
        pairs = zip(line.tokens, line.spaces[1:], strict=True)
        texts.append(indents[-1] + "".join(token + space for token, space in pairs))
    return "\n".join(texts)


def _anonymise_tokens(lines: Lines) -> list[str]:
    """Return the tokens, with "" for each variable."""
    return [
        "" if i in line.variables else each for line in lines for i, each in enumerate(line.tokens)
    ]


def _reuse_names(solution: str) -> str:
    """Rewrite `b = f(a)` as `a = f(a)` where `a` is not needed again, as students often do."""
    lines = _parse_lines(solution)
    for index, line in enumerate(lines):
        inputs = {line.tokens[i] for i in line.variables if i}
        if 0 in line.variables and line.tokens[1:2] == ("=",) and len(inputs) == 1:
            [name] = inputs
            if name not in _list_tokens([lines[0], *lines[index + 1 :]]):
                return re.sub(rf"(?<![\w.]){line.tokens[0]}\b", name, solution)
    return solution


def _rank_solutions(lines: Lines, solutions: Iterable[str]) -> list[Lines]:
    """Return the solutions that are nearest to `lines`, in the variable names of `lines`."""
    distinct = {}  # each by its tokens, with a variable as the index of its first occurrence
    for solution in filter(None, map(_parse_lines, solutions if lines else ())):
        tokens, shape = _list_tokens(solution), _anonymise_tokens(solution)
        key = (
            *(shape[i] or tokens.index(each) for i, each in enumerate(tokens)),
            *(line.depth for line in solution),
        )
        distinct[key] = Indel.normalized_distance(shape, _anonymise_tokens(lines)), solution
    ranked = sorted(distinct.values(), key=lambda entry: entry[0])
    return [_rename_variables(solution, lines) for _, solution in ranked[:MAX_SOLUTIONS]]


def _rename_variables(solution: Lines, lines: Lines) -> Lines:
    """Give each variable of `solution` the name that most often has its role in `lines`."""
    old, new, old_shape = _list_tokens(solution), _list_tokens(lines), _anonymise_tokens(solution)
    votes: Counter[tuple[str, str]] = Counter()
    for i, j, size in Indel.opcodes(old_shape, _anonymise_tokens(lines)).as_matching_blocks():
        for pair in ((old[i + k], new[j + k]) for k in range(size) if not old_shape[i + k]):
            votes[pair] += min(size, 6) * (2 if pair[0] == pair[1] else 1)
    headers = {line.tokens[:2]: line for line in lines if line.tokens[0] == "def"}
    for line in solution:
        if header := headers.get(line.tokens[:2]):  # parameters correspond by position
            for i, j in zip(sorted(line.variables), sorted(header.variables), strict=False):
                votes[line.tokens[i], header.tokens[j]] += len(old) * 12
    variables = dict.fromkeys(name for name, shape in zip(old, old_shape, strict=True) if not shape)
    fallbacks = [(name, name + "_" * length) for length in range(4) for name in variables]
    mapping, taken = {}, {token for previous, token in pairwise(old_shape) if previous != "."}
    for name, new_name in [*(pair for pair, count in votes.most_common() if count > 4), *fallbacks]:
        if name not in mapping and new_name not in taken:
            mapping[name] = new_name
            taken.add(new_name)
    renamed = []
    for depth, tokens, spaces, indices in solution:
        tokens = tuple(
            mapping.get(each, each) if i in indices else each for i, each in enumerate(tokens)
        )
        renamed.append(Line(depth, tokens, ("", *spaces[1:-1], ""), indices))
    return renamed


def _align_lines(lines: Lines, target: Lines) -> list[Hunk]:
    """Return the hunks that turn `lines` into `target`, pairing the most similar lines."""
    best: dict[tuple[int, int], tuple[float, tuple[tuple[int, int], ...]]] = {}
    for i, line in enumerate(lines):
        for j, other in enumerate(target):
            first, second = line.tokens[0], other.tokens[0]
            is_same_kind = first == second or not any(map(keyword.iskeyword, (first, second)))
            gain = Indel.normalized_similarity(line.tokens, other.tokens)
            gain += 0.1 * (line.depth == other.depth) - (0.2 if is_same_kind else 0.6)
            (score, pairs), *skips = (
                best.get(key, (0, ())) for key in [(i - 1, j - 1), (i - 1, j), (i, j - 1)]
            )
            best[i, j] = max(*skips, (score + gain, (*pairs, (i, j))))
    hunks, start, target_start = [], 0, 0
    for i, j in [*best[len(lines) - 1, len(target) - 1][1], (len(lines), len(target))]:
        hunks += [
            Hunk(start, start, (*target[a:b],)) for a, b in _split_blocks(target, target_start, j)
        ]
        hunks += [Hunk(first, last, ()) for first, last in _split_blocks(lines, start, i)]
        if i < len(lines) and lines[i][:2] != target[j][:2]:
            indent = lines[i].spaces[0] if lines[i].depth == target[j].depth else ""
            spaces = indent, *target[j].spaces[1:-1], lines[i].spaces[-1]
            hunks.append(Hunk(i, i + 1, (target[j]._replace(spaces=spaces),)))
        start, target_start = i + 1, j + 1
    return hunks


def _split_blocks(lines: Lines, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split a range of `lines` into statements, each with the lines indented below it."""
    while start < end:
        siblings = (i for i in range(start + 1, end) if lines[i].depth <= lines[start].depth)
        yield start, (start := next(siblings, end))


def _list_subsets(lines: Lines, diffs: list[list[Hunk]]) -> list[Sequence[Hunk]]:
    """Return the small subsets of each diff, by the sum of their hunks' distances."""
    hunks = (hunk for diff in diffs for hunk in diff)
    costs = {hunk: _measure_distance(lines[hunk.start : hunk.end], hunk.lines) for hunk in hunks}
    sizes = range(1, MAX_SUBSET_SIZE + 1)
    subsets = (each for diff in diffs for size in sizes for each in combinations(diff[:15], size))
    return sorted(dict.fromkeys(subsets), key=lambda each: sum(map(costs.__getitem__, each)))


def _apply_hunks(lines: Lines, hunks: Sequence[Hunk]) -> Lines:
    """Return the edited lines, or none if their indentation could not compile."""
    edited = list(lines)
    for hunk in reversed(hunks):
        edited[hunk.start : hunk.end] = hunk.lines
    for line, depth in zip(edited, [*(line.depth for line in edited[1:]), 0], strict=False):
        if depth != line.depth + 1 if line.tokens[-1] == ":" else depth > line.depth:
            return []
    return edited


def _delete_dead_lines(edited: Lines, lines: Lines) -> Lines:
    """Delete what is dead in `edited` but was not in `lines`, so that it does not count as kept."""
    already_dead = [lines[index] for index in _find_dead_lines(lines)]
    while dead := {i for i in _find_dead_lines(edited) if edited[i] not in already_dead}:
        edited = [line for index, line in enumerate(edited) if index not in dead]
    return edited


def _delete_bypassed_loops(lines: Lines, passes: Callable[[str], bool]) -> Lines:
    """Delete each loop that makes no difference, although it reads the variables that it writes."""
    for start, end in _split_blocks(lines, 1, len(lines)):
        rest = _delete_dead_lines([*lines[:start], *lines[end:]], lines)
        if lines[start].tokens[0] in ("for", "while") and passes(_format_lines(rest)):
            return _delete_bypassed_loops(rest, passes)
    return lines


def _find_dead_lines(lines: Lines) -> Iterator[int]:
    """Yield the indices of unreachable lines, empty blocks, and writes that nothing reads."""
    read_names = {token for line in lines for token in line.tokens[1:]}
    exit_depth = inf  # of the `return`, `break` or `continue` that has ended the current block
    for index, line in enumerate(lines):
        exit_depth = exit_depth if line.depth >= exit_depth else inf
        is_write = 0 in line.variables and line.tokens[1:2] not in ((",",), ("(",))
        is_empty = line.tokens[-1] == ":" and all(
            each.depth <= line.depth for each in lines[index + 1 : index + 2]
        )
        if exit_depth < inf or is_empty or (is_write and line.tokens[0] not in read_names):
            yield index
        elif line.tokens[0] in ("return", "break", "continue"):
            exit_depth = line.depth


def _minimise_changes[T](changes: Sequence[T], suffices: Callable[[list[T]], bool]) -> Sequence[T]:
    """Drop one or two of `changes` at a time, for as long as the rest suffices."""
    for size in (1, 2) if len(changes) <= 10 else (1,):
        for dropped in combinations(range(len(changes)), size):
            rest = [change for index, change in enumerate(changes) if index not in dropped]
            if suffices(rest):
                return _minimise_changes(rest, suffices)
    return changes


def _refine_hunk(
    old: Line, hunks: Sequence[Hunk], index: int, is_repair: Callable[[Sequence[Hunk]], bool]
) -> Sequence[Hunk]:
    """Within the line that `hunks[index]` replaces, keep the tokens of `old` wherever they work."""
    [new] = hunks[index].lines

    def merge_spans(spans: Sequence[tuple[int, ...]]) -> list[Hunk]:
        tokens, spaces = list(old.tokens), list(old.spaces)
        for i, j, first, last in reversed(spans):
            tokens[i:j], spaces[i : j + 1] = new.tokens[first:last], new.spaces[first : last + 1]
        line = new._replace(
            tokens=(*tokens,), spaces=(new.spaces[0], *spaces[1:-1], new.spaces[-1])
        )
        return [*hunks[:index], hunks[index]._replace(lines=(line,)), *hunks[index + 1 :]]

    opcodes = SequenceMatcher(None, old.tokens, new.tokens, autojunk=False).get_opcodes()
    spans = [opcode[1:] for opcode in opcodes if opcode[0] != "equal"]
    kept = _minimise_changes(spans, lambda kept: is_repair(merge_spans(kept)))
    return hunks if kept == spans else merge_spans(kept)
