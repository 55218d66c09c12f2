"""The marking rules on Q1 to Q3, against answers worked independently."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from hw3.homework.specs import load_default_homework
from hw3.marking.engine import MarkSheet
from hw3.marking.serialise import to_plain
from hw3.marking.spec import Answer, Verdict
from hw3.practice import list_problem_items, new_problem
from paper import (
    HOMEWORK,
    ITEMS,
    LINES,
    MATRICES,
    MATRIX_POINTS,
    MAX_POINTS,
    compute_answers,
    get_lost_points,
    mark_all,
)

PROBLEMS = [HOMEWORK, *map(new_problem, range(6))]
problems = st.sampled_from(PROBLEMS)


def in_both_layers(**lines):
    """Lines for both layers: # is the layer, and X its input."""
    layers = (("1", "A_in"), ("out", "A_1"))
    return {
        name.replace("_L", f"_{layer}"): line.replace("#", layer).replace("X", below)
        for name, line in lines.items()
        for layer, below in layers
    }


def build_updates(line):
    return {f"{name}_new": line.replace("#", name) for name in ("W_1", "b_1", "W_out", "b_out")}


# Words of the cause -> what the student writes.
MISTAKES = {
    "bias is left out": in_both_layers(Z_L="W_# @ X"),
    "bias is subtracted": in_both_layers(Z_L="W_# @ X - b_#"),
    "flat bias": {"Z_out": "W_out @ A_1 + b_out[:, 0]"},
    "hidden activation is skipped": {"Z_out": "W_out @ Z_1 + b_out"},
    "output activation is skipped": {"A_out": "Z_out"},
    "is softmax": {"A_out": "np.exp(Z_out) / np.exp(Z_out).sum(0)"},
    "maximum of each column": {"A_1": "np.max(Z_1, 0)"},
    "absolute value": in_both_layers(A_L="abs(Z_#)"),
    "confused with its slope": in_both_layers(A_L="Z_# > 0"),
    "first sample only": in_both_layers(Z_L="W_# @ X + b_# * [1, 0]"),
    "weights themselves": build_updates("-lr * d#"),
    "output layer's ReLU is ignored": {"dZ_out": "dA_out"},
    "hidden layer's ReLU is ignored": {"dZ_1": "dA_1"},
    "slope at 0 is taken as 1": in_both_layers(dZ_L="dA_# * (Z_# >= 0)"),
    "`A >= 0`": in_both_layers(dZ_L="dA_# * (A_# >= 0)"),
    "applied to the gradient": in_both_layers(dZ_L="np.maximum(dA_#, 0)"),
    "evaluated at the gradient": {"dZ_out": "dA_out > 0"},
    "incoming gradient is dropped": {"dZ_out": "Z_out > 0"},
    "slope times `Z`": in_both_layers(dZ_L="dA_# * (Z_# > 0) * Z_#"),
    "by a matrix product": {"dZ_out": "dA_out @ (Z_out > 0)"},
    "left per sample": in_both_layers(db_L="dZ_#"),
    "only the bias gradient is averaged": in_both_layers(db_L="dZ_#.mean(1, keepdims=True)"),
    "over every entry": in_both_layers(db_L="dZ_#.sum()"),
    "over the units": {"db_1": "dZ_1.sum(0)"},
    "from the weight gradient": in_both_layers(db_L="dW_#.sum(1, keepdims=True)"),
    "every gradient is divided": in_both_layers(
        dW_L="dZ_# @ X.T / 2", db_L="dZ_#.mean(1, keepdims=True)"
    ),
    "once more": in_both_layers(dZ_L="dA_# * (Z_# > 0) / 2"),
    "`Z_1` is used": {"dW_out": "dZ_out @ Z_1.T"},
    "gradient is transposed": in_both_layers(dW_L="X @ dZ_#.T", W_L_new="W_# - lr * dW_#.T"),
    "already updated": {"dA_1": "(W_out - lr * dW_out).T @ dZ_out"},
    "gradient is added": build_updates("# + lr * d#"),
    "rate is left out": build_updates("# - d#"),
    "ten times": build_updates("# - 0.1 * d#"),
    "array of integers": build_updates("(# - lr * d#).astype(int)"),
    "overwritten": build_updates("# - lr * d# - lr * d#"),
    "flat gradient": {"b_1_new": "b_1 - lr * db_1[:, 0]"},
}


def list_causes(marks):
    return " | ".join(mistake.cause for mark in marks.values() for mistake in mark.causes)


def is_one_near_entry(problem, marks):
    """Return whether the first wrong answer has only one wrong entry, within 3 of the right one."""
    name = next(name for name in MATRICES if marks[name].verdict is not Verdict.RIGHT)
    errors = abs(marks[name].value - compute_answers(problem)[name])
    return np.count_nonzero(errors) == 1 and errors.max() <= 3


def test_the_homework_by_hand():
    typed = {
        "Z_1": [[12, 4], [2, 16], [13, 2], [-16, 1]],
        "A_1": [[12, 4], [2, 16], [13, 2], [0, 1]],
        "Z_out": [[64, 0], [-16, -80]],
        "A_out": [[64, 0], [0, 0]],
        "dW_out": [[36, 6, 39, 0], [0, 0, 0, 0]],
        "db_out": [3, 0],
        "dW_1": np.outer([9, -3, 6, 0], [1, 4, 1, 3, 1, 2]),
        "db_1": [9, -3, 6, 0],
        "W_1_new": [
            [2.91, 1.64, -1.09, -0.27, -3.09, 1.82],
            [4.03, -0.88, -1.97, 3.09, 5.03, -5.94],
            [1.94, -1.24, 2.94, 3.82, -3.06, 0.88],
            [6, -4, 2, -5, 1, 2],
        ],
        "b_1_new": [0.91, 2.03, 0.94, 2],
        "W_out_new": [[2.64, -1.06, 1.61, -4], [1, -5, -1, 3]],
        "b_out_new": [3.97, -5],
    }
    assert sum(mark_all(HOMEWORK, typed)[1].values()) == MATRIX_POINTS


@pytest.mark.parametrize("problem", PROBLEMS)
def test_right_answers_lose_nothing(problem):
    assert get_lost_points(mark_all(problem, compute_answers(problem))[1]) == {}


def test_every_catalogued_mistake_is_tested():
    items = [item for name, item in ITEMS.items() if name in MATRICES]
    causes = {mistake.cause for item in items for mistake, _ in item.variants}
    unmatched = [cause for cause in causes if not any(words in cause for words in MISTAKES)]
    assert unmatched == []


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_loses_marks_and_is_named(words):
    for problem in PROBLEMS:
        marks, points = mark_all(problem, compute_answers(problem, **MISTAKES[words]))
        assert get_lost_points(points)
        assert words in list_causes(marks) or is_one_near_entry(problem, marks)


@pytest.mark.parametrize(
    ("words", "cost"),
    [
        ("bias is left out", {"Z_1": 2, "Z_out": 2}),
        ("slope at 0 is taken as 1", {"dW_out": 2.5}),
        ("hidden layer's ReLU is ignored", {"dW_1": 2.5}),
        ("only the bias gradient is averaged", {"db_out": 2, "db_1": 2}),
        ("left per sample", {"db_out": 2, "db_1": 2}),
        ("once more", {"dW_out": 2.5, "dW_1": 2.5}),
        ("gradient is added", dict.fromkeys(build_updates(""), 0.5)),
    ],
)
def test_a_mistake_costs_half_of_each_item_where_it_is_made(words, cost):
    assert (
        get_lost_points(mark_all(HOMEWORK, compute_answers(HOMEWORK, **MISTAKES[words]))[1]) == cost
    )


def test_a_mistake_costs_its_share_of_the_most_valuable_item_in_any_order():
    answers = compute_answers(HOMEWORK, **MISTAKES["slope at 0 is taken as 1"])
    answers["dW_out"] = compute_answers(HOMEWORK)["dW_out"]
    answers["W_out_new"] = compute_answers(HOMEWORK)["W_out_new"]
    assert get_lost_points(mark_all(HOMEWORK, answers)[1]) == {"db_out": 2, "dW_1": 0.5}
    assert sum(get_lost_points(mark_all(HOMEWORK, answers, cost=1)[1]).values()) == 5


def test_two_mistakes_cost_once_each():
    lines = (
        MISTAKES["output layer's ReLU is ignored"] | MISTAKES["only the bias gradient is averaged"]
    )
    assert get_lost_points(mark_all(HOMEWORK, compute_answers(HOMEWORK, **lines))[1]) == {
        "dW_out": 2.5,
        "db_out": 2,
        "db_1": 2,
    }


def test_mistakes_with_the_same_numbers_are_both_named():
    marks, _ = mark_all(HOMEWORK, {"db_out": [8, -2]})
    assert "ReLU is ignored" in list_causes(marks) and "`A >= 0`" in list_causes(marks)


@given(problems, st.integers(0, 7), st.sampled_from([-3, -2, -1, 1, 2, 5]))
def test_a_slip_in_Z_1_costs_Z_1_alone(problem, entry, offset):
    marks, points = mark_all(problem, compute_answers(problem, {"Z_1": (entry, offset)}))
    assume(not any(mark.needs_person for mark in marks.values()))
    assert get_lost_points(points).keys() == {"Z_1"}
    assert points["Z_1"] > 3.4
    assert f"off in row {entry // 2 + 1}, column {entry % 2 + 1} " in marks["Z_1"].reason


def test_a_slip_in_a_step_that_is_not_asked_for_costs_once():
    _, points = mark_all(HOMEWORK, compute_answers(HOMEWORK, {"dZ_1": (0, 1)}))
    assert list(get_lost_points(points)) == ["dW_1"]


slip_sets = st.dictionaries(
    st.sampled_from(MATRICES),
    st.tuples(st.integers(0, 23), st.sampled_from([-2, 1, 3])),
    max_size=3,
)


@given(problems, slip_sets)
def test_only_the_items_with_a_slip_lose_marks(problem, slips):
    marks, points = mark_all(problem, compute_answers(problem, slips))
    assume(all(marks[name].earned for name in slips))
    assume(not any(mark.needs_person for mark in marks.values()))
    assert get_lost_points(points).keys() <= slips.keys()


@given(problems, slip_sets.filter(bool), st.sampled_from([{}, *MISTAKES.values()]))
def test_correcting_every_slip_never_lowers_the_total(problem, slips, lines):
    slipped, corrected = (
        mark_all(problem, compute_answers(problem, each, **lines)) for each in (slips, {})
    )
    assume(not any(mark.needs_person for mark in corrected[0].values()))
    # A slip can hide a mistake, for instance by moving the one zero in Z.
    assume(list_causes(slipped[0]) == list_causes(corrected[0]))
    assert sum(corrected[1].values()) >= sum(slipped[1].values())


@given(problems, slip_sets.filter(bool))
def test_correcting_the_first_slip_never_lowers_the_total(problem, slips):
    first = min(slips, key=list(LINES).index)
    fewer = {name: slip for name, slip in slips.items() if name != first}
    (marks, slipped), (_, corrected) = (
        mark_all(problem, compute_answers(problem, each)) for each in (slips, fewer)
    )
    assume(all(marks[name].verdict is not Verdict.RIGHT for name in slips))  # none cancel out
    assert sum(corrected.values()) >= sum(slipped.values())


@given(problems, st.sampled_from(list(MISTAKES)), st.sampled_from(list(MISTAKES)))
def test_an_added_mistake_never_raises_the_total(problem, first, second):
    assume(not MISTAKES[first].keys() & MISTAKES[second].keys())
    alone, both = (
        compute_answers(problem, **MISTAKES[first] | more) for more in ({}, MISTAKES[second])
    )
    assume(len(alone) == len(MATRICES))  # no line has stopped with an error
    (marks, before), (with_both, after) = mark_all(problem, alone), mark_all(problem, both)
    assume(not any(mark.needs_person for mark in marks.values()))
    assume(
        first in list_causes(with_both)
    )  # one mistake can cancel the other's effect on the numbers
    assert sum(after.values()) <= sum(before.values())


@pytest.mark.parametrize("problem", PROBLEMS)
def test_no_work_earns_nothing(problem):
    right, rng = compute_answers(problem), np.random.default_rng(0)
    unchanged = {f"{name}_new": getattr(problem, name) for name in ("W_1", "b_1", "W_out", "b_out")}
    constants = (
        {name: np.full(right[name].shape, entry) for name in right} for entry in range(-9, 10)
    )
    noise = {name: rng.normal(0, 9, right[name].shape) for name in right}
    for answers in ({}, unchanged, noise, *constants):
        assert sum(mark_all(problem, answers)[1].values()) == 0


def test_own_work_that_zeroes_the_gradients_is_flagged():
    marks, points = mark_all(HOMEWORK, compute_answers(HOMEWORK, {"Z_out": (0, -128)}))
    assert points["dW_out"] == 0
    assert marks["dW_out"].needs_person and marks["b_out_new"].needs_person


def test_any_real_attempt_is_carried_forward():
    noise = "np.arange(8, 0, -1).reshape(4, 2) ** 3 - 9.5"
    marks, points = mark_all(HOMEWORK, compute_answers(HOMEWORK, Z_1=noise))
    assert get_lost_points(points) == {"Z_1": 4}
    assert [name for name, mark in marks.items() if mark.needs_person] == ["Z_1"]


@pytest.mark.parametrize(
    ("lines", "slips", "cost"),
    [
        ({"Z_1": "W_1 @ A_in"}, {"Z_1": (0, 2)}, {"Z_1": 2.29}),  # half, of 6 entries in 7
        ({}, {"dA_1": (2, 1)}, {"dW_1": 1.67}),  # one of the three entries of dZ_1
        ({"dA_1": "W_out.T @ dZ_out + [[0], [2], [1], [0]] * (dZ_out[0] > 0)"}, {}, {"dW_1": 3.33}),
        ({"dZ_out": "dA_out"}, {"dA_1": (0, 1)}, {"dW_out": 2.5, "dW_1": 0.71}),
        ({"dW_1": "3 * dZ_1 @ A_in.T"}, {}, {"dW_1": 2.5}),
        (
            {"dZ_out": "dA_out * (Z_out >= 0)"} | MISTAKES["every gradient is divided"],
            {},
            {"dW_out": 3.75, "db_out": 2, "dW_1": 2.5, "db_1": 2},
        ),
    ],
)
def test_mistakes_and_slips_combine_gradually(lines, slips, cost):
    marks, points = mark_all(HOMEWORK, compute_answers(HOMEWORK, slips, **lines))
    assert get_lost_points(points) == pytest.approx(cost)
    assert not any(mark.needs_person for mark in marks.values())


def test_transposed_matrices_earn_half():
    answers = {
        name: value.T
        for name, value in compute_answers(HOMEWORK).items()
        if name in ("Z_1", "A_1", "Z_out")
    }
    _, points = mark_all(HOMEWORK, compute_answers(HOMEWORK) | answers)
    assert get_lost_points(points) == {"Z_1": 2, "Z_out": 2}  # A_1 follows from Z_1 as it stands


@pytest.mark.parametrize(("shape", "points"), [((500, 100), 0.5), ((128, 100), 0), ((3, 4), 0)])
def test_one_mistyped_size_costs_half(shape, points):
    assert mark_all(HOMEWORK, {"A_in_shape": shape})[1]["A_in_shape"] == points


def test_seven_transposed_shapes_are_three_mistakes():
    shapes = {"A_in": (100, 5000), "W_1": (5000, 128), "b_1": (1, 128), "A_1": (100, 128)}
    shapes |= {"W_out": (128, 5000), "b_out": (1, 5000), "A_out": (100, 5000)}
    assert (
        sum(
            mark_all(HOMEWORK, {f"{name}_shape": shape for name, shape in shapes.items()})[
                1
            ].values()
        )
        == 5.5
    )


@pytest.mark.parametrize(
    ("entry", "right"), [(3.97, True), (3.985, False), (4, False), (3.98, False)]
)
def test_two_decimals_must_be_right(entry, right):
    marks, _ = mark_all(HOMEWORK, {"b_out_new": [entry, -5]})
    assert (marks["b_out_new"].verdict is Verdict.RIGHT) == right


def test_entries_that_doing_nothing_gets_right_do_not_count():
    _, points = mark_all(HOMEWORK, {"dW_out": [[36, 6, 30, 0], [0, 0, 0, 0]], "db_out": [7, 0]})
    assert (points["dW_out"], points["db_out"]) == (round(MAX_POINTS["dW_out"] * 2 / 3, 2), 2)


def test_random_wrong_answers_rarely_get_a_cause():
    rng, named = np.random.default_rng(1), []
    for problem in PROBLEMS:
        right = compute_answers(problem)
        for _ in range(2):
            answers = {name: rng.integers(-20, 21, right[name].shape) for name in right}
            named += [
                bool(mark_all(problem, answers)[0][name].causes) for name in rng.choice(MATRICES, 1)
            ]
            marks, _ = mark_all(
                problem,
                {name: right[name] + rng.integers(1, 9, right[name].shape) for name in right},
            )
            named += [bool(marks[name].causes) for name in MATRICES]
    assert np.mean(named) < 0.01


def test_no_explanation_gives_a_right_entry_away():
    for lines in MISTAKES.values():
        marks, _ = mark_all(HOMEWORK, compute_answers(HOMEWORK, **lines))
        text = " ".join(line for mark in marks.values() for line in mark.explanation())
        assert not any(value in text for value in ("64", "-80", "36", "39", "3.97", "2.91"))


@pytest.mark.parametrize(
    ("wrong", "points", "needs_person"), [(4, 2, False), (5, 1.5, True), (8, 0, True)]
)
def test_a_matrix_that_is_mostly_wrong_goes_to_a_person(wrong, points, needs_person):
    Z_1 = compute_answers(HOMEWORK)["Z_1"]
    Z_1.flat[:wrong] += np.arange(100, 100 + wrong)
    marks, earned = mark_all(HOMEWORK, {"Z_1": Z_1})
    assert (earned["Z_1"], marks["Z_1"].needs_person) == (points, needs_person)


@given(problems, st.sampled_from(list(MISTAKES)), st.integers(2, 6))
def test_rounding_the_updates_changes_no_points(problem, words, decimals):
    answers = compute_answers(problem, **MISTAKES["every gradient is divided"] | MISTAKES[words])
    updates = {name: answers[name].round(decimals) for name in answers if name.endswith("_new")}
    marks, points = mark_all(problem, answers)
    assume(all(marks[name].verdict is Verdict.CARRIED for name in updates))
    starts = {name: getattr(problem, name.removesuffix("_new")) for name in updates}
    assume(not any(np.array_equal(updates[name], starts[name]) for name in updates))
    assert mark_all(problem, answers | updates)[1] == points


def test_a_carried_update_at_three_decimals_earns_everything():
    answers = compute_answers(HOMEWORK, dW_1="dZ_1 @ A_in.T / 8")
    assert mark_all(HOMEWORK, answers | {"W_1_new": answers["W_1_new"].round(3)})[1]["W_1_new"] == 1


@given(
    problems, st.sampled_from(MATRICES), st.sampled_from([np.nan, np.inf, -np.inf]), st.booleans()
)
def test_a_non_finite_value_earns_nothing(problem, name, value, is_everywhere):
    answers = compute_answers(problem)
    answers[name].flat[: None if is_everywhere else 1] = value
    assert mark_all(problem, answers)[1][name] == 0


@pytest.mark.parametrize("problem", PROBLEMS[:4])
def test_an_input_handed_back_earns_nothing_and_later_work_counts(problem):
    marks, points = mark_all(problem, compute_answers(problem, A_1="Z_1"))
    assert get_lost_points(points) == {"A_1": 2}
    assert "activation is skipped" in list_causes(marks)


@pytest.mark.parametrize("line", ["abs(Z_1)", "np.where(Z_1 > 0, Z_1, 0.1 * Z_1)", "Z_1.clip(-1)"])
def test_a_wrong_activation_is_not_priced_as_one_slip_in_eight(line):
    assert mark_all(HOMEWORK, compute_answers(HOMEWORK, A_1=line))[1]["A_1"] == 1


def test_a_single_near_entry_is_given_no_cause():
    marks, points = mark_all(HOMEWORK, compute_answers(HOMEWORK) | {"db_out": [[3], [2]]})
    assert (marks["db_out"].causes, points["db_out"]) == ([], 2)


def test_a_guess_that_is_right_only_in_its_zeros_earns_nothing():
    assert mark_all(HOMEWORK, {"db_out": [[1], [0]]})[1]["db_out"] == 0


def test_a_misread_learning_rate_is_named_against_the_students_own_gradient():
    answers = compute_answers(HOMEWORK, {"dW_1": (0, 2)}, **build_updates("# - 0.001 * d#"))
    mark = mark_all(HOMEWORK, answers)[0]["W_1_new"]
    assert [mistake.cause for mistake in mark.causes] == ["`lr` is taken as 0.001"]
    assert mark.right == pytest.approx(HOMEWORK.W_1 - 0.01 * answers["dW_1"])


@given(problems, slip_sets, st.sampled_from([{}, *MISTAKES.values()]))
def test_optional_steps_change_no_points(problem, slips, lines):
    """The check sees the optional steps, and grading does not."""
    answers, sheet = compute_answers(problem, slips, **lines), MarkSheet(vars(problem), MAX_POINTS)
    optional = {"dZ_out": problem.dA_out, "dA_1": np.ones((4, 2)), "dZ_1": np.eye(4, 2)}
    for item in list_problem_items(load_default_homework()):
        sheet.add_answer(item, Answer(to_plain((answers | optional).get(item.name))))
    assert {name: sheet.points[name] for name in MAX_POINTS} == mark_all(problem, answers)[1]


def build_shapes(vocab_size=5000, batch_size=100, hd_1=128, output_size=None):
    output_size = output_size or vocab_size
    shapes = {"A_in": (vocab_size, batch_size), "W_1": (hd_1, vocab_size), "b_1": (hd_1, 1)}
    shapes |= {"A_1": (hd_1, batch_size), "W_out": (output_size, hd_1), "b_out": (output_size, 1)}
    shapes |= {"A_out": (output_size, batch_size)}
    return {f"{name}_shape": shape for name, shape in shapes.items()}


@given(
    st.sampled_from(["vocab_size", "batch_size", "hd_1", "output_size"]),
    st.sampled_from([1, 2, 50, 100, 128, 182, 500, 5000]),
)
def test_one_misread_size_costs_at_most_one_shape(name, size):
    marks, points = mark_all(HOMEWORK, build_shapes(**{name: size}))
    assert sum(points.values()) >= 6
    assert not any(mark.needs_person for mark in marks.values())


def test_swapped_sizes_cost_once():
    points = mark_all(HOMEWORK, build_shapes(vocab_size=100, batch_size=5000))[1]
    assert sum(points.values()) == 6.5


@given(st.tuples(*[st.sampled_from([1, 3, 100, 128, 5000])] * 2))
def test_one_shape_pasted_everywhere_earns_little_beyond_where_it_is_right(shape):
    points = mark_all(HOMEWORK, dict.fromkeys(build_shapes(), shape))[1]
    assert sum(points.values()) <= list(build_shapes().values()).count(shape) + 0.5


@pytest.mark.parametrize(
    ("lines", "name", "expected_text"),
    [
        ({"db_1": "dZ_1.mean(1, keepdims=True)"}, "db_1", "bias gradient"),
        ({"dZ_1": "dA_1"}, "dW_1", "hidden layer's ReLU is ignored"),
    ],
)
def test_the_first_cause_is_the_one_that_other_answers_contradict_least(lines, name, expected_text):
    marks, _ = mark_all(HOMEWORK, compute_answers(HOMEWORK, **lines))
    assert expected_text in marks[name].causes[0].cause
