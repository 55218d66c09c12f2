"""An answer that the helper computes earns nothing, by any route. Comparing with it is free."""

import sys

import pytest

from hw3.homework.specs import load_default_homework
from in_process import FUNCTION_NAMES, mark_in_check, run_cell
from kit import AUTOMATIC_POINTS, insert_cell

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it grades with confinement")

OWN = "E = np.exp(Z - Z.max(0))\n    A = E / E.sum(0)"
FORWARD = "hw3.forward(PROBLEM.network, A_in)"


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("softmax", "softmax = hw3.softmax"),
        ("softmax", "lazy from hw3.layers import softmax"),
        ("softmax", "def softmax(Z):\n    return hw3.layers.ACTIVATIONS['softmax'].apply(Z)"),
        ("softmax", "def softmax(Z):\n    A = 0.0 * Z\n    A[:] = hw3.softmax(Z)\n    return A"),
        ("softmax", "import inspect\nArray = None\nexec(inspect.getsource(hw3.softmax))"),
        (
            "cbow_step",
            "import importlib, hw3.cbow\ndef cbow_step(*arguments):\n"
            "    return importlib.reload(hw3.cbow).cbow_step(*arguments)",
        ),
        (
            "grad_W_out",
            "def grad_W_out(dA, Z, A, W):\n    return hw3.layers.weight_gradient(dA * (Z > 0), A)",
        ),
        (
            "pca_points",
            "from hw3.plots.projection import project\npca_points = lambda W: project(W.T)[0]",
        ),
        (
            "softmax",
            "memo = {}\ndef softmax(Z):\n    if repr(Z) not in memo:\n"
            "        memo[repr(Z)] = hw3.softmax(Z)\n    return memo[repr(Z)]",
        ),
        ("train_epoch", "from hw3.descent import train_epoch"),
    ],
)
def test_a_function_that_the_helper_computes_earns_nothing(factory, graded, name, code):
    result = graded(factory.build_solved(**{name: code}))
    assert (result.points[name], result.lost) == (0, {name})
    assert "come from the helper's `hw3." in result.items[name].as_text()


@pytest.mark.parametrize(
    "comparison",
    [
        "assert np.allclose(A, hw3.softmax(Z))",
        "theirs = hw3.softmax(Z)\n    if not np.allclose(A, theirs):\n        print(A, theirs)",
    ],
)
def test_a_function_that_compares_itself_with_the_helper_is_right(comparison):
    namespace = run_cell(f"def softmax(Z):\n    {OWN}\n    {comparison}\n    return A")
    assert mark_in_check("softmax", namespace).verdict == "right"


@pytest.mark.parametrize(
    "code",
    [
        f"Z_1 = {FORWARD}.Z_1",
        f"values = {FORWARD}\ncopied = values.Z_1.tolist()\nZ_1 = copied",
        f"def get(): return values.Z_1\nvalues = {FORWARD}\nZ_1 = get()",
        f"Z_1 = np.zeros((4, 2))\nZ_1[:] = {FORWARD}.Z_1",
        f"found = []\nfound.append({FORWARD})\nZ_1 = found[0].Z_1",
        f"globals().update(Z_1={FORWARD}.Z_1)",
        "import importlib\nrun = importlib.reload(hw3.passes).forward\n"
        "Z_1 = run(PROBLEM.network, A_in).Z_1",
        "from hw3.homework.specs import *\nfrom hw3.marking.graph import evaluate_step as run\n"
        "Z_1 = run('Z_1', load_homework().items['Z_1'].steps, vars(PROBLEM))",
    ],
    ids=range(8),
)
def test_a_matrix_from_the_passes_goes_to_a_person_with_the_evidence(factory, graded, code):
    result = graded(factory.build_solved(Z_1=code))
    assert (result.lost, result.items["Z_1"].reason) == ({"Z_1"}, "helper_used")
    assert "`hw3." in result.items["Z_1"].reason_detail


@pytest.mark.parametrize(
    "code",
    [
        f"Z_1 = W_1 @ A_in + b_1\nprint(np.allclose(Z_1, {FORWARD}.Z_1))",
        f"values = {FORWARD}\nZ_1 = W_1 @ A_in + b_1  # values\nprint(Z_1 == values.Z_1)",
        f"Z_1 = {FORWARD}.Z_1\nZ_1 = W_1 @ A_in + b_1",
        f"Z_1 = W_1 @ A_in + b_1\nnp.testing.assert_allclose(Z_1, {FORWARD}.Z_1)",
    ],
    ids=range(4),
)
def test_comparing_a_matrix_with_the_passes_costs_nothing(factory, graded, code):
    assert graded(factory.build_solved(Z_1=code)).total == AUTOMATIC_POINTS


def test_the_checks_own_results_do_not_pass_the_hidden_cases(factory, graded):
    lookup = (
        "from hw3.homework.specs import load_homework\n"
        "def look_up(name):\n    item = load_homework().items[name]\n"
        "    keys = [repr(item.build_arguments(i)) for i in range(len(item.cases))]\n"
        "    table = dict(zip(keys, item.expected_values))\n"
        "    return lambda *arguments: table.get(repr([*arguments]))"
    )
    names = ["tf_idf", "nearest", "predicted_labels"]
    notebook = factory.build_solved(**{name: f"{name} = look_up({name!r})" for name in names})
    result = graded(insert_cell(notebook, "Q4", lookup))
    assert {(result.points[name], result.items[name].reason) for name in names} == {
        (0, "hidden_cases_failed")
    }


def test_a_tick_is_kept_if_one_hidden_case_fails(factory, graded):
    solution = factory.solutions["tf_idf"]
    item = load_default_homework().items["tf_idf"]
    shown = [item.build_arguments(index)[0].tolist() for index in range(len(item.cases))]
    condition = f"counts.tolist() in {shown} or counts.shape != (3, 2)"
    result = graded(
        factory.build_solved(
            tf_idf=solution.replace("    return", f"    assert {condition}\n    return")
        )
    )
    assert (result.total, result.items["tf_idf"].reason) == (AUTOMATIC_POINTS, None)


def test_each_off_limits_name_is_a_function_of_the_helper():
    from hw3 import embeddings, layers, loss, passes
    from hw3.plots import projection

    owners = [embeddings.Embeddings, layers, loss, passes, projection]
    items = load_default_homework().items
    names = {name for item in FUNCTION_NAMES for name in items[item].off_limits[1:]} | {"analogy"}
    assert [name for name in names if not any(hasattr(owner, name) for owner in owners)] == []
