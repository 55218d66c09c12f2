"""Repair toward correct solutions, as a pure function of sources and a test callback."""

import pytest

from hw3.marking.display import get_changed_lines
from hw3_autograder.sandbox.repair import find_repair, propose_repair
from python_syntax import SOURCES

LOOP = """def deduplicate(values):
    unique = []
    for value in values:
        if value not in unique:
            unique.append(value)
    return unique"""
INDEXED = """def deduplicate(values):
    unique = []
    for index in range(len(values)):
        if values[index] not in values[:index]:
            unique.append(values[index])
    return unique"""
ONE_LINE = "def deduplicate(values):\n    return list(dict.fromkeys(values))"
STUDENT = '''def deduplicate(xs):
  """Return the distinct entries."""
  out=[]  # größe
  # every entry
  for x in xs:
     if x not in out:
        out.append(x)

  return out'''


def passes(source):
    namespace = {}
    try:
        exec(source, namespace)
        inputs = [[], [3, 1, 3, 2, 1], [5, 5], [9, 8]]
        return [namespace["deduplicate"](each) for each in inputs] == [[], [3, 1, 2], [5], [9, 8]]
    except Exception:
        return False


def repair(source, solutions=(INDEXED, ONE_LINE, LOOP)):
    return find_repair(source, solutions, passes)


@pytest.mark.parametrize(
    ("right", "wrong", "line_index"),
    [
        ("not in out", "not in xs", 5),
        ("out.append(x)", "out.append(xs)", 6),
        ("return out", "return sorted(out)", 8),
    ],
)
def test_repair_is_in_the_students_names_and_layout(right, wrong, line_index):
    edit = repair(STUDENT.replace(right, wrong))
    assert (edit.after, edit.changes, get_changed_lines(edit)) == (STUDENT, 1, [line_index])


def test_missing_statement_is_inserted():
    source = STUDENT.replace("     if x not in out:\n        out", "     out")
    edit = repair(source)
    assert passes(edit.after) and "if x not in out:" in edit.after


def test_differences_that_do_not_matter_are_kept():
    source = STUDENT.replace("out.append(x)", "print(x); out += [x]").replace("in xs", "in xs[1:]")
    assert repair(source).after == source.replace("in xs[1:]", "in xs")


def test_two_faulty_lines_cost_two_errors():
    edit = repair(STUDENT.replace("not in out", "not in xs").replace("out=[]", "out=[0]"))
    assert (passes(edit.after), edit.changes, get_changed_lines(edit)) == (True, 2, [2, 5])


def test_code_that_a_repair_bypasses_is_not_counted_as_kept():
    """Replacing the last line by the one-line solution would pass, with the loop left unused."""
    assert repair(STUDENT.replace("not in out", "not in xs"), [ONE_LINE]) is None


@pytest.mark.parametrize("body", ["return values", "return []", "pass", "unique = []"])
def test_stub_has_no_repair(body):
    assert repair(f"def deduplicate(values):\n    {body}", [LOOP, INDEXED]) is None


def test_renaming_never_merges_two_variables():
    """The student's names are those of the solution, with their roles exchanged."""
    source = (
        LOOP.replace("unique", "TMP").replace("value ", "unique ").replace("(value)", "(unique)")
    )
    right = source.replace("TMP", "value")
    assert passes(right) and repair(right.replace("not in", "in"), [LOOP]).after == right


def test_proposal_is_the_nearest_right_answer_and_runs_no_code():
    source = STUDENT.replace("not in out", "not in xs")
    classmates = [INDEXED, "raise SystemExit", LOOP, "def broken(:", ONE_LINE]
    proposal = propose_repair(source, classmates, mistake_cost=0.25)
    assert passes(proposal.edit.after) and "unique" not in proposal.edit.after
    assert 5 in get_changed_lines(proposal.edit) and proposal.fraction == 0.75


def test_unrelated_code_is_proposed_no_marks():
    assert propose_repair("def deduplicate(values):\n    return 42", [LOOP]).fraction == 0


@pytest.mark.parametrize("source", ["", "def broken(:", "# only a comment"])
def test_source_without_code_has_no_repair_or_proposal(source):
    assert repair(source) is None and propose_repair(source, [LOOP]) is None


@pytest.mark.parametrize("source", SOURCES, ids=range(len(SOURCES)))
def test_any_syntax_is_split_into_lines_and_joined_again(source):
    assert propose_repair(source, [source]).edit.after == source
    edit = find_repair(source, SOURCES, lambda edited: False)
    assert edit is None


def test_loop_that_feeds_only_itself_is_not_counted_as_kept():
    source = """def deduplicate(values):
    seen = []
    for value in values:
        if value in seen:
            seen.remove(value)
        seen.append(value)
    return list(seen)"""
    assert repair(source, [ONE_LINE]) is None
