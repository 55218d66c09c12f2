"""A tick means full marks: the check's cases catch every edit that changes a solution's results."""

from dataclasses import replace

import pytest

from hw3.marking import edit_search
from hw3.marking.capture import run_cases, suppress_output
from hw3.marking.edits import list_candidates
from hw3.marking.spec import format_literal
from in_process import FUNCTION_NAMES, compile_master
from wide_inputs import draw_inputs


def build_testers(name):
    """Return testers on the check's cases, on the hidden ones too, and on independent inputs."""
    items = compile_master().items
    callees = (
        items[other].solutions[0] for other in ("softmax", "cross_entropy", "cosine", "one_hot")
    )
    item = items[name]
    program = edit_search.Program(item.solutions[0], "\n".join(callees))
    cases = [format_literal(list(arguments)) for arguments in draw_inputs(name)]
    wide = replace(item, cases=cases, mistaken_outcomes=(), hidden_case_count=0)
    outcomes = run_cases(wide, edit_search.define_program(program, name))
    wide = replace(wide, expected_values=[outcome["value"] for outcome in outcomes])
    return [edit_search.Tester(each, program) for each in (item.public, item, wide)]


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_edit_that_passes_the_check_is_right_on_other_inputs_too(name):
    public, *others = build_testers(name)
    source = public.program.source
    edited = {candidate.apply(source) for candidate in list_candidates(source, ["np", "hw3"])}
    with suppress_output():
        passing = list(filter(public.passes, edited))
        undetected = [each for each in passing if not all(other.passes(each) for other in others)]
    assert len(edited) > 20 + len(passing)
    assert undetected == []


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_every_solution_is_right_on_independent_inputs(name):
    *_, wide = build_testers(name)
    assert [source for source in wide.item.solutions if not wide.passes(source)] == []
