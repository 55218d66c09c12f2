"""Compile a function item: draw its test cases, and run the solution and each mistake on them."""

import builtins
import inspect
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import chain, combinations, islice
from typing import Any

import numpy as np

from hw3.marking.display import format_call
from hw3.marking.edit_search import Program, Tester
from hw3.marking.edits import list_candidates
from hw3.marking.graph import (
    MODULES,
    NOTHING,
    Formula,
    Steps,
    Variant,
    combine_changes,
    evaluate_step,
    find_upstream_steps,
)
from hw3.marking.introspection import Namespace, describe_error, find_free_names
from hw3.marking.serialise import to_plain
from hw3.marking.spec import Failed, FunctionSpec, Outcome, evaluate_literal, format_literal
from hw3.marking.tolerance import are_equal
from hw3.passes import Network
from hw3_autograder.authoring.definitions import (
    Definition,
    DefinitionError,
    Mistake,
)

#: The seeds of the check's cases and of the hidden ones. Student code cannot read this package.
PUBLIC_SEED, HIDDEN_SEED = 3, 702_113_989
#: How many cases one draw has at most, and how many it has if the generator returns just one.
MAX_DRAW_SIZE, DEFAULT_DRAW_SIZE = 50, 5
#: How many draws may be needed to show a known mistake.
MAX_DRAWS = 200
#: On how many further inputs an edit of the solution is tried.
EXTRA_INPUT_COUNT = 40


class FunctionCompiler:
    """`scope` holds the solution and the hidden block's names. `source` defines the solution."""

    def __init__(self, name: str, source: str, definition: Definition, scope: Namespace) -> None:
        self.name, self.source, self.definition = name, source, definition
        self.solution, self.scope = scope[name], scope
        self.signature = inspect.signature(self.solution)
        self.parameters = tuple(self.signature.parameters)
        #: The names that an expression may use besides the arguments and the steps.
        self.globals = {
            key: scope[key] for key in scope.keys() - {name, *definition.steps, *MODULES}
        }
        self.globals |= {"solution": self.solution, "deepcopy": deepcopy}
        self.names = {name, *self.parameters, *definition.steps}
        self.steps = {name: self._build_call("solution")} | {
            step: self._build_formula(f"the step {step}", text)
            for step, text in definition.steps.items()
        }
        self.spec = FunctionSpec(name, name, self.parameters, [], [])
        self.warnings: list[str] = []
        self.run_case = cache(self._run_case)

    def compile(self, shared_mistakes: Iterable[Mistake] = ()) -> FunctionSpec:
        """`shared_mistakes` are those of the value items, which apply to steps of the same name."""
        definition, rng = self.definition, np.random.default_rng(PUBLIC_SEED)
        examples = [*definition.examples, *definition.hidden_examples]
        public = self._format_cases(tuple(each[0]) for each in definition.examples)
        public += self.draw_cases(rng)
        if not public:
            raise DefinitionError(f'it has no inputs: add define("{self.name}", inputs=...)')
        self.spec = replace(
            self.spec,
            result_type=self._infer_result_type(public),
            normalize=definition.normalize,
            off_limits=[self.name, *definition.off_limits],
            solutions=[self.source, *map(inspect.cleandoc, definition.solutions)],
        )
        variants = [*map(self._build_variant, definition.mistakes)]
        for mistake, changes in variants:
            outcomes = [self.run_case(case, tuple(changes.items())) for case in public]
            if all("error" in outcome for outcome in outcomes):
                raise DefinitionError(
                    f"the mistake {mistake.cause!r} raises {outcomes[0]['error']}"
                )
        variants += filter(None, map(self._share_mistake, shared_mistakes))
        variants = self._add_telling_cases(public, variants, rng)
        hidden: list[str] = []
        if callable(definition.inputs):
            hidden = self.draw_cases(rng := np.random.default_rng(HIDDEN_SEED))
            self._add_telling_cases(hidden, variants, rng)
        hidden += self._format_cases(definition.hidden_inputs)
        hidden += self._format_cases(tuple(each[0]) for each in definition.hidden_examples)
        for arguments, result in examples:
            self._require_result("an example", self._format_case(tuple(arguments)), result)
        for case in public + hidden if self.name in definition.steps else ():
            self._require_result("its steps", case, self.solution(*evaluate_literal(case)))
        self.variants = sorted(variants, key=lambda variant: len(variant[1]))
        return self.build_spec(public, hidden)

    def build_spec(self, public: Sequence[str], hidden: Sequence[str]) -> FunctionSpec:
        cases = [*public, *hidden]
        groups: list[Sequence[Variant]] = [[variant] for variant in self.variants]
        groups += combinations(self.variants, 2)
        mistaken_outcomes: list[tuple[Sequence[Variant], list[Outcome]]] = []
        for group in groups:
            changes = combine_changes(group[0][1], group[1][1]) if group[1:] else group[0][1]
            outcomes = [self.run_case(case, tuple(changes.items())) for case in cases]
            if group[1:] and any(outcomes == other for _, other in mistaken_outcomes):
                continue
            # Only step names are stored, since a mistake's formula may show part of the solution.
            labels = [(key, {step: Formula("") for step in steps}) for key, steps in group]
            mistaken_outcomes.append((labels, outcomes))
        return replace(
            self._build_plain_spec(cases),
            mistaken_outcomes=mistaken_outcomes,
            hidden_case_count=len(hidden),
        )

    def draw_cases(self, rng: np.random.Generator) -> list[str]:
        inputs = self.definition.inputs
        if not callable(inputs):
            return self._format_cases(inputs if inputs or self.parameters else [()])
        if isinstance(drawn := inputs(rng), Iterator):
            return self._format_cases(islice(drawn, MAX_DRAW_SIZE))
        return self._format_cases([drawn, *(inputs(rng) for _ in range(DEFAULT_DRAW_SIZE - 1))])

    def remove_wrong_solutions(self, spec: FunctionSpec, prelude: str) -> None:
        """Leave out each of the other solutions that fails a case, as after a change of task."""
        tester = Tester(spec, Program(self.source, prelude))
        correct = [source for source in spec.solutions[1:] if tester.passes(source)]
        if wrong_count := len(spec.solutions) - 1 - len(correct):
            self.warnings.append(
                f"In {self.name}, {wrong_count} of the other `solutions` disagree with the answer"
                " cell, so they are left out."
            )
            self.warnings += [
                f"In {self.name}, check that the formula of the mistake {key.cause!r} still fits."
                for key, changes in self.variants
                if self.name in changes
                and not re.search(rf"\b({self.name}\b|solution)", changes[self.name].source)
            ]
        self.spec = replace(self.spec, solutions=[self.source, *correct])

    def strengthen_cases(self, spec: FunctionSpec, prelude: str) -> FunctionSpec:
        """Add generated cases until the check fails each small edit of the solution that it can.

        Warns if an edit passes although it changes the result on other inputs.
        `prelude` defines the functions that the solution calls.
        """
        program, rng = Program(self.source, prelude), np.random.default_rng(PUBLIC_SEED + 1)
        public, hidden = [*spec.public.cases], spec.cases[len(spec.public.cases) :]
        tester = Tester(spec.public, program)
        edits = (each.apply(self.source) for each in list_candidates(self.source, set(self.scope)))
        undetected = [source for source in dict.fromkeys(edits) if tester.passes(source)]
        drawn = self._keep_valid_cases(self._generate_cases(rng))
        tester = Tester(self._build_plain_spec(drawn), program)
        for source in undetected[:]:
            if (index := tester.probe(source).case_index) >= 0:
                public += [] if drawn[index] in public else [drawn[index]]
                undetected.remove(source)
        inputs = map(evaluate_literal, public * EXTRA_INPUT_COUNT)
        perturbed = self._keep_valid_cases(
            format_literal(perturb_value(each, rng)) for each in inputs
        )
        tester = Tester(self._build_plain_spec(perturbed), program)
        if missed := [source for source in undetected if not tester.passes(source)]:
            lines = [line.strip() for line in missed[0].split("\n") if line not in self.source]
            arguments = tester.item.build_arguments(tester.probe(missed[0]).case_index)
            self.warnings.append(
                f"The inputs of {self.name} are too weak to tell {len(missed)} small edit(s) from"
                f" its solution, such as\n    {' '.join(lines) or '(a deleted line)'}\n"
                f"If this input is valid, add one like it:\n{format_call(self.name, arguments)}"
            )
        return self.build_spec(public, hidden)

    def _keep_valid_cases(self, cases: Iterable[str]) -> list[str]:
        """Return the first of `cases` on which the solution has a finite result."""
        candidates = dict.fromkeys(islice(cases, EXTRA_INPUT_COUNT))
        return [
            case
            for case in candidates
            if not isinstance(self._parse_result(case), Failed)
            and not any(word in repr(self.run_case(case)) for word in ("nan", "inf"))
        ]

    def _build_plain_spec(self, cases: Sequence[str]) -> FunctionSpec:
        for case in cases:
            if isinstance(failure := self._parse_result(case), Failed):
                raise DefinitionError(f"its solution fails on the input {case:.300}: {failure}")
        values = [self.run_case(case)["value"] for case in cases]
        return replace(self.spec, cases=cases, expected_values=values)

    def _generate_cases(self, rng: np.random.Generator) -> Iterator[str]:
        for _ in range(MAX_DRAWS if callable(self.definition.inputs) else 0):
            yield from self.draw_cases(rng)

    def _add_telling_cases(
        self, cases: list[str], variants: Sequence[Variant], rng: np.random.Generator
    ) -> list[Variant]:
        """Extend `cases` until each of `variants` changes a result. Returns those that do."""
        shown = []
        for mistake, changes in variants:
            for case in chain(cases, self._generate_cases(rng)):
                if not are_equal(self._parse_result(case, changes), self._parse_result(case)):
                    cases += [] if case in cases else [case]
                    shown.append((mistake, changes))
                    break
            else:
                self.warnings.append(
                    f"In {self.name}, the mistake {mistake.cause!r} changes no input's result, so"
                    " it is left out."
                )
        return shown

    def _format_cases(self, inputs: Iterable[Any]) -> list[str]:
        return [*map(self._format_case, inputs)]

    def _format_case(self, entry: Any) -> str:
        """An entry is a tuple of arguments, a dictionary of them by name, or the only argument."""
        if isinstance(entry, Mapping) and entry and entry.keys() <= {*self.parameters}:
            entry = self.signature.bind(**entry).args
        elif not isinstance(entry, tuple if len(self.parameters) == 1 else tuple | list):
            entry = [entry]
        return format_literal(list(entry))

    def _run_case(self, case: str, changes: tuple[tuple[str, Formula], ...] = ()) -> Outcome:
        try:
            arguments = self.signature.bind(*_build_arguments(case))
            arguments.apply_defaults()
            known = self.globals | arguments.arguments
            return {"value": to_plain(evaluate_step(self.name, self.steps, known, dict(changes)))}
        except Exception as error:  # a mistake need not run on every case
            return {"error": type(error).__name__ if changes else describe_error(error)}

    def _parse_result(self, case: str, changes: Steps = NOTHING) -> Any:
        key = [tuple(changes.items())] if changes else []
        return self.spec.parse_outcome(self.run_case(case, *key))

    def _require_result(self, origin: str, case: str, result: Any) -> None:
        parsed = self.spec.parse_outcome({"value": to_plain(result)})
        if not are_equal(parsed, self._parse_result(case)):
            raise DefinitionError(f"{origin} and its solution disagree on the input {case:.300}")

    def _build_call(self, function: str) -> Formula:
        arguments = "".join(f"deepcopy({parameter}), " for parameter in self.parameters)
        return Formula(f"{function}({arguments})", (function, "deepcopy", *self.parameters))

    def _build_formula(self, origin: str, source: str) -> Formula:
        inputs = [
            key for key in find_free_names(source) if key in self.names or key in self.globals
        ]
        for key in {*find_free_names(source)} - {*inputs, *MODULES, *vars(builtins)}:
            raise DefinitionError(
                f"{origin} uses {key!r}, which is none of {', '.join(sorted(self.names))}"
            )
        return Formula(source, tuple(inputs))

    def _build_variant(self, mistake: Mistake) -> Variant:
        origin = f"the mistake {mistake.key.cause!r}"
        for step in mistake.changes.keys() - self.names:
            raise DefinitionError(
                f"{origin} replaces {step!r}, which is none of {', '.join(sorted(self.names))}"
            )
        changes = {
            step: self._build_formula(origin, text) for step, text in mistake.changes.items()
        }
        if mistake.replace:
            exec(self.source.replace(*mistake.replace), scope := dict(self.scope))
            self.globals[function := f"solution_{len(self.globals)}"] = scope[self.name]
            changes[self.name] = self._build_call(function)
        return mistake.key, changes

    def _share_mistake(self, mistake: Mistake) -> Variant | None:
        """Return the part of a value item's mistake that changes this function's own steps."""
        steps = find_upstream_steps(self.name, self.steps) & self.definition.steps.keys()
        changes = {
            step: self._build_formula("", text)
            for step, text in mistake.changes.items()
            if step in steps
            and {*find_free_names(text)} <= {*self.names, *MODULES, *vars(builtins)}
        }
        return (mistake.key, changes) if changes else None

    def _infer_result_type(self, cases: Sequence[str]) -> str | dict[str, str]:
        self._build_plain_spec(cases)  # raises if the solution fails
        results = [self.solution(*evaluate_literal(case)) for case in cases]
        infer = partial(_infer_type, ignore_order=self.definition.ignore_order)
        labels = self.definition.parts
        if not labels and all(type(result) is tuple for result in results):
            has_array = any(isinstance(part, np.ndarray) for part in results[0])
            if has_array and len({*map(len, results)}) == 1:
                labels = [f"result {index + 1}" for index in range(len(results[0]))]
        if not labels:
            return infer(results)
        return dict(zip(labels, map(infer, zip(*results, strict=True)), strict=True))


def _build_arguments(case: str) -> list[Any]:
    return pickle.loads(_pickle_arguments(case))


@lru_cache(maxsize=256)
def _pickle_arguments(case: str) -> bytes:
    return pickle.dumps(evaluate_literal(case))


def perturb_value(value: Any, rng: np.random.Generator) -> Any:
    """Return a random value of the same type and shape as `value`, with similar entries."""
    match value:
        case np.ndarray() if value.size and value.dtype.kind in "iuf":
            return rng.choice(np.append(value, value.max() + 1), value.shape)
        case [*entries] if all(isinstance(entry, str) for entry in entries):
            return type(value)(entries[index] for index in rng.permutation(len(entries)))
        case list() | tuple():
            return type(value)(perturb_value(entry, rng) for entry in value)
        case str() if " " in value:
            return " ".join(perturb_value(value.split(), rng))
        case bool():
            return value
        case int() if abs(value) < 10:
            return value + int(rng.integers(2))
        case int() | float():
            return round(value * int(rng.integers(2, 6)), 10)
    return value


def _infer_type(results: Sequence[Any], ignore_order: bool) -> str:
    """Return the key of PARSERS that fits all of a solution's `results`."""

    def is_numeric(value: Any) -> bool:
        try:
            array = np.array(to_plain(value))
        except ValueError:  # ragged
            return False
        return array.dtype.kind in "if" and array.size > 0

    def are_words(value: Any) -> bool:
        return isinstance(value, list | tuple) and all(isinstance(word, str) for word in value)

    def are_pairs(value: Any) -> bool:
        return all(are_words(pair) and len(pair) == 2 for pair in value)

    tests: dict[str, Callable[[Any], bool]] = {
        "matrix": is_numeric,
        "word": lambda value: isinstance(value, str),
        "words": are_words,
        "mapping": lambda value: isinstance(value, Mapping) and are_words([*value]),
        "record": lambda value: isinstance(value, Network),
    }
    if ignore_order:
        return "pairs" if all(map(are_pairs, results)) else "unordered"
    return next((key for key, test in tests.items() if all(map(test, results))), "any")


def compile_function(source: str, **options: Any) -> FunctionSpec:
    """Compile the last function of `source` without a notebook. `options` are those of `define`."""
    exec(source, scope := dict(MODULES))
    name = re.findall(r"(?m)^def (\w+)", source)[-1]
    return FunctionCompiler(name, source, Definition(**options), scope).compile()
