"""Compile a source notebook into the specs of its items.

The compiler runs the solutions and the hidden blocks, in the instructor's own process. A solution
cell that assigns a value becomes a step of one graph, and one that defines a function is run on
the inputs that its hidden block gives.
"""

import ast
import builtins
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from hw3.homework.specs import Homework, Problem
from hw3.marking.capture import suppress_output
from hw3.marking.graph import MODULES, Formula, Steps, Variant, evaluate_step, find_upstream_steps
from hw3.marking.helper_calls import watch_helper
from hw3.marking.introspection import (
    Namespace,
    describe_error,
    find_bound_names,
    find_free_names,
    find_modified_names,
)
from hw3.marking.parsers import parse_matrix
from hw3.marking.serialise import to_plain
from hw3.marking.spec import (
    FunctionSpec,
    ItemSpec,
    MatrixSpec,
    ShapeSpec,
    format_literal,
)
from hw3_autograder.authoring import hints
from hw3_autograder.authoring.assignment import get_nbgrader_metadata, list_headings, parse_cell
from hw3_autograder.authoring.definitions import (
    Definition,
    DefinitionError,
    Mistake,
    active_definitions,
)
from hw3_autograder.authoring.function_compiler import FunctionCompiler
from hw3_autograder.errors import KitError
from hw3_autograder.files import MASTER, Json, read_notebook

#: A cell that calls one of these shows results. It defines nothing that a solution needs.
DISPLAY_CALLS = re.compile(r"\bhw3\.(?:solved|summary)\(")
GIVEN_TYPES = int, float, str, list, tuple, dict, np.ndarray
PROBLEM_FIELDS = frozenset(Problem.__annotations__)


class Compilation(NamedTuple):
    homework: Homework  # with the hidden cases and the solutions
    public: Homework  # what students receive
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class CodeCell:
    number: int  # counted from 1, over all cells
    source: str
    grade_id: str  # if it is a test cell
    is_solution: bool

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """All but the checks and the `name = ...` stubs. A cell that is not Python has none."""
        pattern = re.compile(r"hw3\.(check|hint)\(|\w+ = \.\.\.$")
        with suppress(SyntaxError):
            return [
                each for each in parse_cell(self.source) if not pattern.match(ast.unparse(each))
            ]
        return []

    def list_checks(self) -> list[str]:
        """Return the arguments of each `hw3.check`, as source. Raises SyntaxError."""
        calls = map(ast.unparse, parse_cell(self.source))
        return [call.removeprefix("hw3.check") for call in calls if call.startswith("hw3.check(")]

    def find_assignments(self, name: str) -> list[ast.stmt]:
        return [
            statement
            for statement in (self.statements if name in self.source else ())
            if name in (*find_bound_names(statement), *find_modified_names(statement))
        ]

    def is_hidden(self, name: str) -> bool:
        """Return whether the cell assigns `name` in a part that students do not receive."""
        visible_line_count = self.source.partition("### BEGIN ")[0].count("\n")
        is_marked = self.grade_id or "### BEGIN SOLUTION" in self.source
        lines = [statement.lineno for statement in self.find_assignments(name)]
        return any(line > visible_line_count for line in lines) if is_marked else self.is_solution

    def is_given(self, statement: ast.stmt, scope: Namespace) -> bool:
        """Return whether `statement` is the only assignment of plain data that students see."""
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) if type(scope.get(name)) in GIVEN_TYPES:
                return self.find_assignments(name) == [statement] and not self.is_hidden(name)
        return False


class Checkpoint(NamedTuple):
    """The state of the notebook at an item's check."""

    cell: CodeCell
    scope: Namespace  # with the names of the cell's hidden block


def compile_notebook(notebook: Json) -> Compilation:
    """Raises KitError, naming the item or the cell, if a definition is faulty."""
    with suppress_output(), watch_helper(), np.errstate(all="ignore"):
        return _Compiler(notebook).compile()


@contextmanager
def _report_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the instructor's code may raise anything
        cause = (
            str(error) if type(error) in (DefinitionError, ValueError) else describe_error(error)
        )
        advice = " Was the cell that defines it dropped?" if isinstance(error, NameError) else ""
        raise KitError(f"In the source notebook, {origin} is faulty: {cause}.{advice}") from error


def _join_statements(statements: Sequence[ast.AST]) -> str:
    return re.sub(r"\bPROBLEM\.(?!network|as_data)", "", "\n".join(map(ast.unparse, statements)))


class _Compiler:
    def __init__(self, notebook: Json) -> None:
        self.headings = list_headings(notebook)
        self.cells = [
            CodeCell(
                number,
                cell["source"],
                metadata["grade_id"] if metadata.get("grade") else "",
                bool(metadata.get("solution")),
            )
            for number, cell in enumerate(notebook["cells"], start=1)
            if cell["cell_type"] == "code"
            for metadata in [get_nbgrader_metadata(cell)]
        ]
        self.definitions: dict[str, Definition] = {}
        self.checkpoints: dict[str, Checkpoint] = {}
        self.steps: dict[str, Formula] = {}
        self.givens: dict[str, Any] = {}
        self.function_names: list[str] = []
        self.value_names: list[str] = []
        self.hints: dict[str, list[str]] = {}
        self.warnings: list[str] = []

    def compile(self) -> Compilation:
        if not isinstance(problem := self._run_cells().get("PROBLEM"), Problem):
            raise KitError("the source notebook has lost its cell with PROBLEM = hw3.Problem(...)")
        self.givens |= vars(problem)
        for name, (_, scope) in self.checkpoints.items():
            (self.function_names if callable(scope[name]) else self.value_names).append(name)
        mistakes, items = self._compile_value_graph(), {}
        for name in self.checkpoints:
            with _report_errors(f"the item {name}"):
                compile_item = (
                    self._compile_value if name in self.value_names else self._compile_function
                )
                items[name] = compile_item(name, mistakes)
        self._warn_about_dropped_items()
        givens = {
            key: format_literal(each)
            for key, each in self.givens.items()
            if key not in PROBLEM_FIELDS
        }
        homework = Homework(items, problem.as_data(), givens, self.hints)
        return Compilation(homework, self._remove_secrets(homework), self.warnings)

    def _run_cells(self) -> Namespace:
        """Run the solution cells, the test cells with a check, and the cells that those need."""
        selected: list[CodeCell] = []
        needed = {"PROBLEM"}
        for cell in reversed(self.cells):
            is_optional = not (cell.grade_id or DISPLAY_CALLS.search(cell.source))
            is_needed = is_optional and any(map(cell.find_assignments, needed))
            if is_needed or cell.is_solution or (cell.grade_id and "hw3.check" in cell.source):
                selected.insert(0, cell)
                with _report_errors(f"cell {cell.number}"):
                    needed.update(find_free_names(_join_statements(parse_cell(cell.source))))
        namespace: Namespace = {"__name__": "source_notebook", **MODULES}
        with active_definitions.set(self.definitions):
            for cell in selected:
                with _report_errors(f"cell {cell.number}, which begins {cell.source[:30]!r},"):
                    scope = dict(namespace) if cell.grade_id else namespace
                    exec(compile(ast.Module(cell.statements, []), "<source>", "exec"), scope)
                    for arguments in cell.list_checks()[: 1 if cell.grade_id else None]:
                        self._add_checkpoint(arguments, cell, scope)
        for name in self.definitions.keys() - self.checkpoints.keys():
            self.warnings.append(f"The source notebook defines {name}, but no cell checks it.")
        return namespace

    def _add_checkpoint(self, arguments: str, cell: CodeCell, scope: Namespace) -> None:
        name, examples = eval(f"(lambda name, examples=(): (name, examples)){arguments}", scope)
        if cell.grade_id not in ("", name):
            raise DefinitionError(f"it checks {name!r}, so its ID must be {name!r} too")
        if scope.get(name, ...) is ...:
            raise DefinitionError(f"no solution above it defines {name!r}")
        if cell.grade_id or name not in self.checkpoints:
            self.definitions.setdefault(name, Definition()).examples = examples
            self.checkpoints.pop(name, None)
            self.checkpoints[name] = Checkpoint(cell, scope | {name: deepcopy(scope[name])})

    def _find_cell(self, name: str, last_cell: CodeCell) -> CodeCell | None:
        """Return the last cell up to `last_cell` that assigns `name`, other test cells aside."""
        above = (
            cell for cell in self.cells if cell.number < last_cell.number and not cell.grade_id
        )
        return next(
            (cell for cell in reversed([*above, last_cell]) if cell.find_assignments(name)), None
        )

    def _find_solution_cell(self, name: str, last_cell: CodeCell) -> CodeCell:
        if not ((cell := self._find_cell(name, last_cell)) and cell.is_solution):
            raise DefinitionError(f"{name} is not last assigned in an Autograded answer cell")
        return cell

    def _add_definitions(
        self, source: str, checkpoint: Checkpoint, stop: Sequence[str] = ()
    ) -> str:
        """Prefix `source` with the imports and functions that it needs, but those in `stop`."""
        for name in sorted({*find_free_names(source)} - {*stop, *MODULES}):
            value, cell = checkpoint.scope.get(name), self._find_cell(name, checkpoint.cell)
            if cell and (callable(value) or isinstance(value, ModuleType)):
                source = f"{_join_statements(cell.find_assignments(name))}\n{source}"
                return self._add_definitions(source, checkpoint, [*stop, name])
        return source

    def _get_function_source(self, name: str) -> str:
        """Return the solution with all that it needs but `np`, `hw3` and the other items."""
        checkpoint = self.checkpoints[name]
        cell, scope = self._find_solution_cell(name, checkpoint.cell), checkpoint.scope
        segments = [
            ast.get_source_segment(cell.source, each) for each in cell.find_assignments(name)
        ]
        text = re.sub(r"(?m)^\s*### (BEGIN|END) SOLUTION.*\n?", "", "\n".join(map(str, segments)))
        source = self._add_definitions(text, checkpoint, self.function_names)
        data_names = scope.keys() & {*find_free_names(source)} - {*MODULES, *self.function_names}
        return (
            "".join(f"{key} = {format_literal(scope[key])}\n" for key in sorted(data_names))
            + source
        )

    def _compile_function(self, name: str, mistakes: Mapping[Mistake, Steps]) -> ItemSpec:
        (cell, scope), definition = self.checkpoints[name], self.definitions[name]
        compiler = FunctionCompiler(name, self._get_function_source(name), definition, scope)
        spec = compiler.compile(mistakes)
        # The test suite does this for the built-in exercises, which keeps their release fast.
        if not {cell.source, self._find_solution_cell(name, cell).source} <= _list_master_sources():
            callees = self.function_names[: self.function_names.index(name)]
            prelude = "\n".join(map(self._get_function_source, callees))
            compiler.remove_wrong_solutions(spec, prelude)
            spec = compiler.strengthen_cases(spec, prelude)
        self.warnings += compiler.warnings
        section = self.headings[cell.number - 1][-1:]
        self.hints[name] = _merge_hints(
            definition.hints, hints.describe_function(spec, compiler, section)
        )
        return replace(spec, question=self._get_question(name))

    def _get_question(self, name: str) -> str:
        """Return the label of the nearest heading like "Q3a. ...", or else the item's own name."""
        headings = "\n".join(self.headings[self.checkpoints[name].cell.number - 1])
        return [name, *re.findall(r"(?m)^Q\d\w*", headings)][-1]

    def _compile_value_graph(self) -> dict[Mistake, Steps]:
        """Fill in `steps` and `givens`. Returns the known mistakes of all value items."""
        for name in self.value_names:
            with _report_errors(f"the item {name}"):
                checkpoint, explicit = self.checkpoints[name], self.definitions[name].steps
                for step, text in explicit.items():
                    if (
                        step == name
                        or step not in self.steps
                        or not _is_expression(self.steps[step])
                    ):
                        self.steps[step] = self._build_formula(text, checkpoint)
                if name not in explicit:
                    self._add_step(name, checkpoint)
        mistakes = {}
        for name in self.value_names:
            with _report_errors(f"the item {name}"):
                value = parse_matrix(to_plain(self.checkpoints[name].scope[name]))
                if not np.allclose(
                    value, np.asarray(evaluate_step(name, self.steps, self.givens), float)
                ):
                    raise DefinitionError("its value is random, or differs from that of its steps")
            for mistake in self.definitions[name].mistakes:
                with _report_errors(f"the mistake {mistake.key.cause!r}"):
                    mistakes[mistake] = self._compile_changes(mistake, self.checkpoints[name])
        return mistakes

    def _compile_changes(self, mistake: Mistake, checkpoint: Checkpoint) -> Steps:
        changes = dict(mistake.changes)
        if mistake.replace:
            name = checkpoint.cell.grade_id
            if mistake.replace[0] not in (source := self.steps[name].source):
                raise DefinitionError(f"{mistake.replace[0]!r} is not in the solution:\n{source}")
            changes[name] = source.replace(*mistake.replace)
        names = self.steps.keys() | self.givens.keys()
        if not changes.keys() & names:
            raise DefinitionError(f"it replaces none of {', '.join(sorted(names))}")
        for step in changes.keys() - names:
            self.warnings.append(
                f"The mistake {mistake.key.cause!r} names {step}, which is no item."
            )
        return {
            key: self._build_formula(changes[key], checkpoint) for key in changes if key in names
        }

    def _add_step(self, name: str, checkpoint: Checkpoint) -> None:
        """Make a step of the solution's one assignment to `name`, or of its cell up to the last."""
        cell = self._find_solution_cell(name, checkpoint.cell)
        match assignments := cell.find_assignments(name):
            case [ast.Assign(targets=[ast.Name()], value=value)]:
                source = _join_statements([value])
            case _:
                statements = cell.statements[: cell.statements.index(assignments[-1]) + 1]
                own = [each for each in statements if not cell.is_given(each, checkpoint.scope)]
                source = f"{_join_statements(own)}\n{name}"
        self.steps[name] = self._build_formula(source, checkpoint)

    def _build_formula(self, source: str, checkpoint: Checkpoint) -> Formula:
        """Each data name in `source` is an item, a further step of a solution, or a given."""
        source, inputs = self._add_definitions(source, checkpoint), []
        for name in find_free_names(source):
            if name in MODULES or (name in vars(builtins) and name not in checkpoint.scope):
                continue
            if name not in self.steps:
                value, cell = eval(name, checkpoint.scope), self._find_cell(name, checkpoint.cell)
                literal, is_hidden = format_literal(value), cell and cell.is_hidden(name)
                if is_hidden and cell and cell.is_solution:
                    self._add_step(name, checkpoint)
                elif is_hidden or format_literal(self.givens.setdefault(name, value)) != literal:
                    source = f"{name} = {literal}\n{source}"  # it must not be a shared given
                    continue
            inputs.append(name)
        return Formula(source, tuple(inputs))

    def _compile_value(self, name: str, mistakes: Mapping[Mistake, Steps]) -> ItemSpec:
        cell, scope = self.checkpoints[name]
        marked = [key for key in self.value_names if self.checkpoints[key].cell.grade_id]
        # A mistake in another item reaches this one through the student's own answer to that item.
        asked = marked if cell.grade_id else self.value_names
        own_steps = find_upstream_steps(name, self.steps, stop=asked)
        variants: list[Variant] = []
        for mistake, changes in mistakes.items():
            own = {step: changes[step] for step in changes if step in own_steps}
            alone = [{step: own[step]} for step in own] if len(own) > 1 else []
            variants += [(mistake.key, each) for each in [own, *alone] if each]
        arguments = name, self._get_question(name), self.steps, variants
        is_shape = isinstance(scope[name], tuple) and np.asarray(scope[name]).dtype.kind == "i"
        spec = ShapeSpec(*arguments) if is_shape else MatrixSpec(*arguments, name in marked)
        # A step without points shares the hints of the item that it leads to.
        later = self.value_names[self.value_names.index(name) :]
        ideas = self.definitions[next((key for key in later if key in marked), name)].hints
        section = self.headings[cell.number - 1][-1:]
        generated = hints.describe_value(spec, self.givens, self.value_names, section)
        self.hints[name] = _merge_hints(ideas, generated)
        return spec

    def _remove_secrets(self, homework: Homework) -> Homework:
        """Return `homework` without hidden cases, solutions, or formulas that a check can spare.

        A check needs a formula to follow a student's own earlier answers, or other numbers in
        `PROBLEM`. Any other formula, and one with statements or functions, becomes its value.
        """

        def freeze_step(name: str, changes: Steps) -> Formula:
            try:
                return Formula(
                    format_literal(evaluate_step(name, self.steps, self.givens, changes))
                )
            except Exception:  # a mistake need not run, and a further step may hold any object
                return Formula("None")

        variable = {*self.value_names, *PROBLEM_FIELDS}
        frozen = {
            name: freeze_step(name, {})
            for name, formula in self.steps.items()
            if not _is_expression(formula)
            or not variable & (find_upstream_steps(name, self.steps) - {name})
        }
        items: dict[str, ItemSpec] = {}
        for name, spec in homework.items.items():
            if isinstance(spec, FunctionSpec):
                items[name] = replace(spec.public, solutions=())
                continue
            is_frozen = frozen.keys() & find_upstream_steps(name, self.steps, self.value_names)
            variants = [
                (mistake, {name: freeze_step(name, changes)})
                if is_frozen or not all(map(_is_expression, changes.values()))
                else (mistake, changes)
                for mistake, changes in spec.variants
            ]
            items[name] = replace(spec, steps=self.steps | frozen, variants=variants)
        return replace(homework, items=items)

    def _warn_about_dropped_items(self) -> None:
        for cell in self.cells:
            calls = re.findall(r"\bhw3\.(?:solved|check|hint)\((.*)", cell.source)
            for name in dict.fromkeys(
                re.findall(r"""(?:^|, *)["'](\w+)["']""", "\n".join(calls), re.M)
            ):
                if name not in self.checkpoints and not cell.grade_id:
                    self.warnings.append(
                        f"Cell {cell.number} of the source notebook depends on {name}, which is not"
                        f" an item. Change or delete that cell. It begins {cell.source[:60]!r}."
                    )


def _merge_hints(own: Sequence[str], generated: Sequence[str]) -> list[str]:
    """Order the hints as the idea, the shapes, any further ones, and the worked example."""
    return [*own[:1], *generated[:1], *own[1:], *generated[1:]]


def _is_expression(formula: Formula) -> bool:
    return len(ast.parse(formula.source).body) == 1


@cache
def _list_master_sources() -> set[str]:
    return {cell["source"] for cell in read_notebook(MASTER)["cells"]}
