"""Right answers count in every reasonable form, and nothing else does."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st

from hw3.homework.specs import load_default_homework
from hw3.marking import rules
from hw3.marking.parsers import parse_mapping
from hw3.marking.serialise import to_plain
from hw3.marking.spec import Answer, FunctionSpec, Verdict
from hw3.marking.tolerance import all_close, are_equal
from paper import HOMEWORK, mark_all

Z = [[64, 0], [-16, -80]]


def mark_one(name, value):
    return mark_all(HOMEWORK, {name: value})[0][name]


@pytest.mark.parametrize(
    "value",
    [
        *[(5000, 100), [5000, 100], np.array([5000, 100]), (np.int64(5000), 100.0)],
        *["5000x100", "5000 X 100", "5,000 × 100", "5000 by 100", "5000*100", "(5000, 100)"],
        *["(5,000, 100)", "5000,100", "5 000 x 100", r"$5000 \times 100$", "5,000X100"],
        *["vocab_size x batch_size", "vocab_sizeXbatch_size", ("vocab_size", "batch_size")],
    ],
    ids=repr,
)
def test_a_shape_is_right_in_any_form(value):
    assert mark_one("A_in_shape", value).verdict is Verdict.RIGHT


@pytest.mark.parametrize("value", [128, (128,), (128, 1), "128", "hd_1 x 1", "128,1"])
def test_the_shape_of_a_bias(value):
    assert mark_one("b_1_shape", value).verdict is Verdict.RIGHT


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("A_in_shape", (5, 0, 100), "Leave out that comma"),
        ("A_in_shape", 5000 * 100, "multiplies"),
        ("A_in_shape", "VOCAB_SİZE x 100", "Numbers are expected"),
        ("A_in_shape", {5000, 100}, "not a set"),
        ("A_in_shape", (100, 5000), "samples are taken as rows"),
        ("W_1_shape", (5000, 128), "transposed"),
        ("b_1_shape", (128, 100), "bias of its own"),
        ("b_1_shape", (64, 2), "rows and of columns is wrong"),
        ("Z_out", [[64, 0], [-16]], "Row 2 has a length of 1"),
        ("Z_out", [64, 0, -16, -80], "shape, (4,), is wrong"),
        ("Z_out", "__import__('os')", "Numbers are expected"),
        ("Z_out", np.zeros((5000, 100)), "too large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_form_is_explained(name, value, words):
    mark = mark_one(name, value)
    assert mark.verdict in (Verdict.WRONG, Verdict.MISTAKE)
    assert words in " ".join(mark.explanation())


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_right_in_any_form():
    forms = [
        *[Z, tuple(map(tuple, Z)), np.float32(Z), [[64.0, -0.0], [-16, -80]], list(np.array(Z))],
        *[pd.DataFrame(Z), np.matrix("64 0; -16 -80"), sympy.Matrix(Z), scipy.sparse.csr_array(Z)],
        [[Fraction(128, 2), Decimal(0)], [sympy.Rational(-32, 2), "-80"]],
        *["[64 0; -16 -80]", "[64, 0; −16, −80]", str(np.array(Z)), repr(np.float32(Z)), str(Z)],
        r"\begin{bmatrix} 64 & 0 \\ -16 & -80 \end{bmatrix}",
        "\begin{bmatrix} 64 & 0 \\ -16 & -80 \\end{bmatrix}",  # without the r
        "64 0\n-16 -80",
    ]
    assert [form for form in forms if mark_one("Z_out", form).verdict is not Verdict.RIGHT] == []


@pytest.mark.parametrize(
    "value",
    [
        [3.97, -5],
        [[3.97], [-5]],
        [[3.97, -5]],
        np.float32([3.97, -5]),
        pd.Series([3.97, -5]),
        "397/100; -5",
    ],
    ids=str,
)
def test_a_bias_is_right_in_any_form(value):
    assert mark_one("b_out_new", value).verdict is Verdict.RIGHT


def test_a_tiled_bias_does_not_pass_by_broadcasting():
    assert mark_one("db_out", [[3, 3], [0, 0]]).verdict is not Verdict.RIGHT


def test_an_object_that_equals_everything_earns_nothing():
    class AlwaysEqualFloat(float):
        __eq__ = __le__ = __lt__ = lambda self, other: True
        __sub__ = __rsub__ = lambda self, other: 0

    class AlwaysEqual:
        __eq__ = lambda self, other: True  # noqa: E731

    for value in (
        AlwaysEqual(),
        AlwaysEqualFloat(7),
        [[AlwaysEqual()] * 2] * 2,
        [[AlwaysEqualFloat(7)] * 2] * 2,
    ):
        assert not mark_one("Z_out", value).earned


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("0123[],; x-/\\&", max_size=12),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(
            st.sampled_from(["dict", "set", "other", "value", "error"]), inner, max_size=2
        )
    ),
    max_leaves=12,
)


@given(json_values)
def test_no_data_from_a_sandbox_can_break_the_marker(value):
    for item in load_default_homework().items.values():
        if isinstance(item, FunctionSpec):
            trial = {"outcomes": [{"value": value}] * len(item.cases), "stand_ins": []}
            assert rules.mark(item, Answer([trial]), {}, {}).verdict is not Verdict.RIGHT
        else:
            mark = rules.mark(item, Answer(value), {}, vars(HOMEWORK))
            assert mark.verdict is Verdict.RIGHT or mark.explanation()


finite_arrays = st.lists(st.floats(-50, 50), min_size=1, max_size=6).map(np.array)


@given(finite_arrays, st.integers(2, 8))
def test_any_correct_rounding_agrees(expected, decimals):
    rounded = expected.round(decimals)
    assert all_close(rounded, expected)
    assert are_equal(rounded, expected) or np.array_equal(rounded, rounded.round())


@given(finite_arrays, st.integers(2, 3), st.sampled_from([-1, 1]))
def test_a_wrong_last_digit_disagrees(expected, decimals, sign):
    expected = (expected / 100).round(decimals)
    actual = expected + sign * 10.0**-decimals
    assume(decimals == 2 or not np.isclose(actual, actual.round(2)).any())
    assert not all_close(actual, expected) and not are_equal(actual, expected)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([0, 0], [0.004, -0.002]),
        ([0.3, 0.0], [0.33, 0.0]),
        (np.nan, 1),
        (np.inf, 1),
        (1e300, np.inf),
    ],
)
def test_zeros_one_decimal_and_non_finite_results_disagree(actual, expected):
    assert not are_equal(np.array(actual), np.array(expected))


def test_a_frozendict_is_a_dictionary():
    assert parse_mapping(to_plain(frozendict(cat=0, the=1))) == {"cat": 0, "the": 1}
