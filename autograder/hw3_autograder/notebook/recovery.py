"""Decide which parts of the aligned cells are code to run, and which are essays to mark."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from hw3_autograder.errors import WrongAssignmentError
from hw3_autograder.notebook.alignment import (
    AlignedCell,
    Release,
    Template,
    align_cells,
    identify_release,
)
from hw3_autograder.notebook.parser import (
    Statement,
    SubmittedNotebook,
    has_ignored_lines,
    split_statements,
)

COMMENT_OR_STRING = re.compile(r"#.*|(?:\"{3}|'{3})(?s:.*?)(?:\"{3}|'{3})|\"[^\"\n]*\"|'[^'\n]*'")
WORD = re.compile(r"[^\W\d_]{2,}")
#: An image link, which is all that Colab's badge cell and Deepnote's footer cell contain.
BADGE = re.compile(r"<a [^<>]*>\s*<img [^<>]*>(?s:.){0,200}?</a>|\[!\[[^][]*\]\(\S*\)\]\(\S*\)")
MIN_ESSAY_WORDS = 5
MARKDOWN_NOTE = "Code in a markdown cell was run."


@dataclass(frozen=True)
class RecoveredNotebook:
    cells: list[AlignedCell]
    essays: dict[str, str]  # by manually marked item; "" if there is no answer
    notes: list[str]  # the repairs, for the instructor
    release: Release
    saved_checks: dict[str, bool]  # by item with a saved check, whether any of them passed


def recover_notebook(notebook: SubmittedNotebook, template: Template) -> RecoveredNotebook:
    """Raise WrongAssignmentError if `notebook` has none of the homework's cells or answers."""
    notes, items = list(notebook.notes), template.assignment.items.keys()
    cells = align_cells(notebook.cells, template, notes)
    _assign_statements(cells, template, notes)
    bound_names = _collect_bound_names(cells)
    if all(cell.is_restored for cell in cells if cell.template_cell) and not bound_names & items:
        raise WrongAssignmentError(
            "the notebook is not this homework: it has none of its cells or answers"
        )
    answer_cells = (cell for cell in cells if cell.template_cell and cell.template_cell.is_answer)
    misplaced = (bound_names - _collect_bound_names(answer_cells)) & items
    if misplaced := misplaced.difference(template.manual_items):
        notes.append(f"Answers were found outside their own cells ({len(misplaced)}).")
    essays = {name: _find_essay(name, cells, template, notes) for name in template.manual_items}

    release = identify_release(notebook.cells, cells, template)
    if givens := release.problem_statement:
        for cell in cells:
            cell.statements = [
                givens if "PROBLEM" in statement.bound_names else statement
                for statement in cell.statements
            ]
    restored = filter(None, (cell.anchor for cell in cells if cell.is_restored))
    if release.is_earlier:
        notes.append("The notebook comes from an earlier release of the homework.")
    elif count := sum(cell.is_code or cell.is_answer for cell in restored):
        notes.append(f"Cells of the handout were deleted or joined to others ({count}).")
    saved_checks = dict(sorted([*cell.saved_checks for cell in notebook.cells]))
    return RecoveredNotebook(cells, essays, list(dict.fromkeys(notes)), release, saved_checks)


def _assign_statements(cells: list[AlignedCell], template: Template, notes: list[str]) -> None:
    """Set each cell's `statements` and `is_programming`."""
    inactive: dict[AlignedCell, list[Statement]] = {}  # markdown, and other assignments' cells
    for cell in cells:
        own, target, submitted = _parse_own_work(cell, template), cell.template_cell, cell.submitted
        cell.is_programming = bool(cell.anchor and cell.anchor.is_programming)
        is_foreign = submitted.grade_id and submitted.grade_id not in template.by_grade_id
        if target and target.is_code:
            cell.statements = (
                own if target.is_answer else _merge_locked(target.source, own, template)
            )
            notes += [MARKDOWN_NOTE] if own and not submitted.is_code else []
        elif submitted.is_code and not (target or is_foreign):
            cell.statements = own
        else:
            inactive[cell] = [statement for statement in own if not statement.has_syntax_error]
        if submitted.is_code and has_ignored_lines(submitted.source):
            notes.append("Shell commands and magics were left out.")

    # An inactive cell runs only if it defines a required name that no other cell defines.
    while any(inactive.values()):
        required = {*statement.used_names for cell in cells for statement in cell.statements}
        required |= {*template.assignment.items, *template.value_items}
        required -= {*_collect_bound_names(cells), *template.manual_items}
        providers = (
            cell for cell in inactive for found in inactive[cell] if found.bound_names & required
        )
        if (provider := next(providers, None)) is None:
            break
        provider.statements = inactive.pop(provider)
        notes += [] if provider.submitted.is_code else [MARKDOWN_NOTE]
    if count := sum(cell.submitted.is_code and not cell.template_cell for cell in inactive):
        notes.append(f"Cells from another assignment were left out ({count}).")

    # A cell added in the programming part counts as written work if it alone answers a value item.
    written_names = _collect_bound_names(cell for cell in cells if not cell.is_programming)
    unanswered = template.value_items - written_names
    for cell in cells:
        for statement in () if cell.template_cell else cell.statements:
            if len(statement.bound_names) == 1 and statement.bound_names <= unanswered:
                cell.is_programming = False


def _parse_own_work(cell: AlignedCell, template: Template) -> list[Statement]:
    """Return the student's statements in `cell`, without stubs. Set its `prose` and `images`."""
    source, target = cell.submitted.source, cell.template_cell
    if target and source == target.source:
        return []
    is_code = cell.submitted.is_code and (not target or target.is_code)
    if not is_code or any(statement.has_syntax_error for statement in split_statements(source)):
        source = _remove_lines(source, template.released_prose)
    if not is_code:
        prose = _remove_lines(source, template.released_lines).replace("YOUR ANSWER HERE", "")
        if BADGE.sub("", prose).strip():
            cell.prose, cell.images = (
                re.sub(r"\n{3,}", "\n\n", prose).strip(),
                cell.submitted.images,
            )
        source = re.sub(r"(?m)^[ \t]*```.*", "", source)
    return [
        statement
        for statement in split_statements(source)
        if not statement.is_stub and "PROBLEM" not in statement.bound_names
    ]


def _merge_locked(source: str, own: Sequence[Statement], template: Template) -> list[Statement]:
    """Return the statements of the locked cell `source`, followed by the student's additions."""
    locked = split_statements(source)
    if any(statement.checked_item for statement in locked):
        return list(own if any(statement.checked_item for statement in own) else [*locked, *own])
    protected = {*statement.bound_names for statement in locked}
    return list(locked) + [
        statement
        for statement in own
        if not statement.bound_names & protected
        if statement.checked_item or statement.code not in template.released_code
    ]


def _collect_bound_names(cells: Iterable[AlignedCell]) -> set[str]:
    statements = (*cell.statements for cell in cells)
    return {*statement.bound_names for statement in statements if not statement.has_syntax_error}


def _find_essay(name: str, cells: list[AlignedCell], template: Template, notes: list[str]) -> str:
    """Return the text under the question `name` and, if its own cell is blank, any stray prose.

    A false positive costs the marker seconds, and a false negative costs the student the item.
    """
    answer_cell = next(cell for cell in cells if cell.graded_item == name)
    assert answer_cell.anchor
    if answer_cell.anchor.is_code:
        return answer_cell.submitted.source if answer_cell.statements else ""
    question = template.cells[answer_cell.anchor.index - 1].source
    stems = [word[:8] for word in re.findall(r"[^\W\d_]{9,}", question)]
    label = re.sub(r"^[Qq](?=\d)", "q(?:uestion)?[ _]?", re.escape(name))
    topic = re.compile("|".join([rf"\b{label}", *stems]), re.IGNORECASE)

    def is_essay_part(cell: AlignedCell) -> bool:
        is_adjacent = cell.anchor and cell.anchor.item == name and not cell.anchor.is_code
        if is_adjacent and (cell.prose or (not cell.template_cell and _get_text(cell, template))):
            return True
        return not answer_cell.prose and (
            any(name in statement.bound_names for statement in cell.statements)
            or _is_stray_prose(cell, topic, template)
        )

    parts = list(filter(is_essay_part, cells))
    if any(cell is not answer_cell for cell in parts):
        notes.append(f"Text outside the cell for {name} may be its answer, and is shown there.")
    answer_cell.images = [*cell.images for cell in parts]
    return "\n\n".join(cell.prose or cell.submitted.source.strip() for cell in parts)


def _is_stray_prose(cell: AlignedCell, topic: re.Pattern[str], template: Template) -> bool:
    """Comments beside another item's answer count only if they match `topic`."""
    if (target := cell.template_cell) and (
        cell.submitted.source == target.source or (target.is_graded and target.is_answer)
    ):
        return False
    if cell.prose and not cell.statements:
        return bool(cell.images or WORD.search(cell.prose))
    text, items = BADGE.sub("", _get_text(cell, template)), template.assignment.items.keys()
    is_answer = any(statement.bound_names & items for statement in cell.statements)
    is_relevant = not is_answer or _get_invalid_code(cell, template) or topic.search(text)
    return bool(is_relevant) and len(WORD.findall(text)) >= MIN_ESSAY_WORDS


def _get_text(cell: AlignedCell, template: Template) -> str:
    """Return the student's comments and string literals in `cell`, and whatever is not Python."""
    if not (cell.submitted.is_code or cell.prose):
        return ""
    own_source = _remove_lines(cell.submitted.source, template.released_lines)
    parts = [*COMMENT_OR_STRING.findall(own_source), *_get_invalid_code(cell, template)]
    return "\n".join(parts).strip()


def _get_invalid_code(cell: AlignedCell, template: Template) -> list[str]:
    """Return the text that does not parse, except answers to automatically marked items."""
    automatic_items = template.assignment.items.keys() - template.manual_items
    return [
        _remove_lines(statement.code, template.released_lines)
        for statement in split_statements(
            _remove_lines(cell.submitted.source, template.released_prose)
        )
        if statement.has_syntax_error and not statement.bound_names & automatic_items
    ]


def _remove_lines(text: str, lines: set[str]) -> str:
    """Remove `lines` from `text`. A line without words, such as `$$`, stays if any text stays."""
    kept = [line for line in text.split("\n") if line.strip() not in lines or not WORD.search(line)]
    return "\n".join(kept) if {line.strip() for line in kept} - {""} - lines else ""


class Dependencies:
    """The student's statements that each answer depends on."""

    def __init__(self, notebook: RecoveredNotebook, template: Template) -> None:
        self.statements: list[Statement] = []
        self.attempted_items: set[str] = set()  # those whose answer cell has the student's code
        #: By name, the indexes of the statements that assign it or are in its answer cell.
        self._indexes: dict[str, list[int]] = defaultdict(list)
        for cell in notebook.cells:
            target = cell.template_cell
            items = (
                [target.item] if target and target is template.answer_cells.get(target.item) else []
            )
            for statement in cell.statements:
                is_own = statement.code not in template.released_code
                if not statement.checked_item and (is_own or (target and target.is_answer)):
                    self.attempted_items.update(items if is_own else ())
                    for name in statement.bound_names.union(items):
                        self._indexes[name].append(len(self.statements))
                    self.statements.append(statement)

    def find_names(self, item: str, stop: Collection[str]) -> set[str]:
        """Return `item` and the names that it depends on, without following those in `stop`."""
        names = [item]
        for name in names:  # breadth-first: the list grows
            used = {*self.statements[index].used_names for index in self._indexes.get(name, ())}
            names += [other for other in used.difference(names) if other not in stop]
        return set(names)

    def get_code(self, item: str, stop: Collection[str]) -> str:
        """Return the statements that assign the names of `find_names`, in the notebook's order."""
        last_index = max(self._indexes.get(item, [len(self.statements)]))
        return "\n".join(
            self.statements[index].code
            for index in sorted(
                {*self._indexes.get(name, ()) for name in self.find_names(item, stop)}
            )
            if index <= last_index or self.statements[index].is_definition
        )
