"""Wrong functions that no known mistake covers: edits, repairs, wrong forms, and no work at all."""

import ast

import numpy as np
import pytest

from function_answers import ITEMS, check_source, get_share, grade_source, write_function
from hw3.marking.display import get_changed_lines
from hw3.marking.edit_search import Program, extract_program
from hw3.marking.spec import Verdict
from hw3_autograder.authoring.function_compiler import compile_function
from hw3_autograder.sandbox.repair import repair_function
from in_process import FUNCTION_NAMES, compile_master, mark_in_check, run_cell

PAIRS = """def skipgram_pairs(tokens, window):
    found = []
    for i in range(len(tokens)):
        j = max(0, i - window)
        while j < min(len(tokens), i + window + 1):
            if j != i:
                found.append((tokens[i], tokens[j]))
            j += 1
    return found"""
EPOCH = """def train_epoch(network, batches, lr):
    losses = []
    for A_in, Y in batches:
        values = hw3.forward(network, A_in)
        losses.append(-np.log((values.A_out * Y).sum(0)).mean())
        network = hw3.update(network, hw3.backward(network, values, Y), lr)
    return network, losses"""
CBOW = """def cbow_step(W, W_prime, k, j_star, eta):
    h = W[k].copy()
    scores = np.exp(h @ W_prime)
    y = scores / scores.sum()
    e = y - np.eye(len(y))[j_star]
    W[k] -= eta * W_prime @ e
    return W, W_prime - eta * np.outer(h, e)"""
RANKED = "np.argsort(-W_1[:, words.index(word)] @ (W_1 / np.linalg.norm(W_1, axis=0)))[1:k + 1]"


def get_name(source):
    return source.rpartition("def ")[2].partition("(")[0]


@pytest.mark.parametrize(
    ("source", "line_number", "share"),
    [
        (PAIRS.replace("range(len(tokens))", "range(1, len(tokens))"), 3, 0.5),
        (PAIRS.replace("    return", "        return"), 9, 0.5),
        (PAIRS.replace("tokens[j]))", "token[j]))"), 7, 0.75),
        (PAIRS.replace("    return found", ""), 8, 0.5),
        (EPOCH.replace("(values.A_out", "(values.A_out.T"), 5, 0.5),
        (write_function("softmax", "E = np.exp(Z - Z.min(0))", "return E / E.sum(0)"), 2, 0.5),
        (write_function("grad_A_1", "dZ = dA_out * (Z_out > 0)", "return W_out @ dZ"), 3, 0.5),
        (write_function("pca_points", "return PCA(2).fit_transform(W_1.T)"), 2, 0.75),
        (write_function("cosine", "return u @ v / len(u) / np.linalg.norm(v)"), 2, 0.5),
        (write_function("softmax", "E = np.exp(Z - Z.max(0))", "return e / E.sum(0)"), 3, 0.75),
        (write_function("cosine", "return u @ v / np.sqrt(sum(u^2) * sum(v^2))"), 2, 0.5),
    ],
    ids=range(11),
)
def test_check_names_the_line_without_giving_the_change(source, line_number, share):
    mark = check_source(name := get_name(source), source)
    assert (mark.verdict, get_share(mark)) == (Verdict.NEARLY, share)
    assert f"line {line_number} of `{name}`" in mark.reason
    assert check_source(name, mark.edit.after).verdict is Verdict.RIGHT
    new_lines = {*map(str.strip, mark.edit.after.split("\n"))} - {
        *map(str.strip, source.split("\n"))
    }
    assert not any(f"`{line}`" in " ".join(mark.explanation()) for line in new_lines)
    assert get_share(grade_source(name, source)) == share


@pytest.mark.parametrize(
    ("source", "line_indices"),
    [
        (CBOW.replace("np.eye(len(y))[j_star]", "np.ones(len(y)) * j_star / 2"), [4]),
        (EPOCH.replace("(values.A_out", "(values.Z_out"), [4]),
        (write_function("softmax", "E = np.exp(np.clip(Z, -9, 9))", "return E / E.sum(0)"), [1]),
        (EPOCH.replace("(values.A_out * Y)", "(values * Y)"), [4]),
        (
            write_function(
                "cross_entropy",
                "probabilities = np.sum(A_out * Y, axis=0)",
                "return -np.log(probabilities.mean())",
            ),
            [2],
        ),
    ],
    ids=range(5),
)
def test_grading_repairs_the_faulty_line(source, line_indices):
    mark = grade_source(name := get_name(source), source)
    assert (get_changed_lines(mark.edit), mark.needs_person) == (line_indices, False)
    assert 0 < get_share(mark) <= 0.5
    assert get_share(grade_source(name, mark.edit.after)) == 1


def test_wrong_idea_is_not_priced_as_a_slip():
    lines = "ranks = Z.argsort(axis=0).argsort(axis=0) + 1", "return ranks / ranks.sum(axis=0)"
    assert get_share(grade_source("softmax", write_function("softmax", *lines))) == 0.25


def test_real_work_with_trivial_results_is_repaired():
    lines = "df = np.sum(counts > 0, axis=1, keepdims=True)", "return counts * np.log(df / df)"
    assert grade_source("tf_idf", write_function("tf_idf", *lines)).edit


@pytest.mark.parametrize(
    ("source", "wrong", "right"),
    [
        (PAIRS.replace("in range(len(tokens))", "in range(len(tokens) + 1)"), " + 1):\n", "):\n"),
        (
            write_function("grad_A_1", "return W_out.T @ (dA_out * (Z_out > 0)) * (A_1 > 0)"),
            " * (A_1 > 0)",
            "",
        ),
        (
            write_function("grad_A_1", "return W_out @ (dA_out * (Z_out > 0))"),
            "W_out @",
            "W_out.T @",
        ),
    ],
    ids=range(3),
)
def test_edit_is_the_one_that_a_teacher_would_write(source, wrong, right):
    expected = source.replace(wrong, right, 1)
    for mark_source in (check_source, grade_source):
        after = mark_source(get_name(source), source).edit.after
        assert ast.dump(ast.parse(after)) == ast.dump(ast.parse(expected))


def test_shuffling_is_removed_and_not_given_another_seed():
    shuffle = "    np.random.default_rng(4).shuffle(batches)\n"
    mark = grade_source(
        "train_epoch", EPOCH.replace("    losses = []\n", f"    losses = []\n{shuffle}")
    )
    assert "shuffle" not in mark.edit.after


def test_two_errors_cost_more_than_one_and_less_than_everything():
    source = write_function(
        "tf_idf", "df = (counts > 0).sum(axis=1)", "return counts * np.log10(len(counts.T) / df)"
    )
    assert get_share(check_source("tf_idf", source)) == 0.25


def test_error_in_the_students_own_helper_is_found():
    helper = "def length(x):\n    return np.sqrt(sum(x + x))\n"
    source = helper + write_function("cosine", "return u @ v / length(u) / length(v)")
    assert "line 2 of `length`" in check_source("cosine", source).reason


def test_program_holds_only_what_the_function_uses():
    """So two students with the same function share one search."""
    function = write_function("cosine", "return scale * u @ v / norm(u) / math.hypot(*v)")
    imports = "import math\nfrom numpy.linalg import norm\nscale = 2\n"
    first, second = (
        extract_program("cosine", run_cell(f"{imports}{other}\n{function}"), FUNCTION_NAMES)
        for other in ("", "u = [1, 2]; essay = 'private'\ndef unused(): pass")
    )
    assert first == second and first.source == function


def test_search_leaves_the_notebooks_data_alone():
    source = write_function("cosine", "calls.append(1)", "return u[0] + v[0] * u[1]")
    mark_in_check("cosine", namespace := run_cell(f"calls = []\n{source}"))
    assert len(namespace["calls"]) == len(ITEMS["cosine"].cases)


@pytest.mark.parametrize("statement", ["found.append(column)", "found += [column]"])
def test_search_survives_edits_that_put_a_list_into_itself(statement):
    """np.array never finishes with a cyclic list, and one that doubles would fill the memory."""
    loops = "for column in A_out.T:", "    for entry in column:", f"        {statement}"
    source = write_function("predicted_labels", "found = []", *loops, "return np.array(found)")
    assert not check_source("predicted_labels", source).earned


@pytest.mark.parametrize(
    "line",
    [
        "return {**{word: i} for i, word in enumerate(sorted(set(tokens)), 2)}",
        "return dict(zip(sorted({*[t'{word}'.values[0]] for word in tokens}), range(2, 99)))",
        "return frozendict((word.lower(), 2) for word in sorted(tokens))",
    ],
)
def test_new_syntax_in_a_wrong_answer_is_marked(line):
    for mark_source in (check_source, grade_source):
        mark = mark_source("build_vocab", write_function("build_vocab", line))
        assert get_share(mark) < 1 and "gave {" in mark.example


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (EPOCH.replace("return network, losses", "return losses, network"), "order"),
        (write_function("nearest", f"return {RANKED}"), "positions"),
        (write_function("nearest", f"return sorted(words[i] for i in {RANKED})"), "order"),
        (write_function("cosine", "return 100 * u @ v / np.sqrt(u @ u * (v @ v))"), "factor"),
        (write_function("cosine", "return u @ v / np.sqrt(u @ u * (v @ v)) / u.size"), "factor"),
        (
            write_function("softmax", "E = np.exp(Z - Z.max(0))", "return (E / E.sum(0)).T"),
            "transposed",
        ),
        (
            write_function(
                "build_vocab", "return dict(enumerate(sorted({*map(str.lower, tokens)})))"
            ),
            "swapped",
        ),
        (EPOCH.replace("-np.log((values.A_out * Y).sum(0)).mean()", "Y.size"), "network right"),
    ],
    ids=range(8),
)
def test_result_that_is_right_but_for_its_form_or_in_one_part(source, words):
    mark = check_source(get_name(source), source)
    assert get_share(mark) == 0.5 and words in " ".join(mark.explanation())


def test_wrong_form_on_top_of_a_known_mistake_costs_twice():
    source = write_function("softmax", "return (np.exp(Z) / np.exp(Z).sum(0)).T")
    causes = " ".join(mistake.cause for mistake in check_source("softmax", source).causes)
    assert "not shifted" in causes and "transposed" in causes
    assert get_share(grade_source("softmax", source)) == 0.25


@pytest.mark.parametrize(
    "source",
    [
        write_function("nearest", "return [][k]"),
        write_function("grad_W_out", "return np.ones(7) * dA_out"),
        write_function("grad_W_out", "return np.ones((7, 7)) @ dA_out"),
    ],
)
def test_exception_is_no_evidence_for_a_cause(source):
    for mark_source in (check_source, grade_source):
        mark = mark_source(get_name(source), source)
        assert (mark.causes, mark.earned) == ([], False)


def test_constant_rows_can_be_a_real_attempt():
    lines = "M = np.zeros((vocab_size, len(indices)))", "M[indices] = 1", "return M"
    assert get_share(grade_source("one_hot", write_function("one_hot", *lines))) == 0.5


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_constant_or_argument_as_the_result_earns_nothing(name):
    names = ITEMS[name].parameters
    non_finite = ["np.nan", "-np.inf", f"np.full(len(repr({names[0]})), np.nan)"]
    for result in ["0", "[]", "np.ones((3, 2))", ", ".join(names[:2]), *names[:2], *non_finite]:
        mark = grade_source(name, write_function(name, f"return {result}"))
        assert (mark.earned, mark.causes, mark.needs_person) == (False, [], False), result


@pytest.mark.parametrize(
    "source",
    [
        write_function("cross_entropy", "return np.log(len(Y))"),
        write_function("nearest", "return [w for w in words if w != word][:k]"),
        write_function("softmax", "return np.exp(Z)"),
        write_function("pca_points", "return W_1.T[:, :2]"),
        write_function("one_hot", "return np.zeros((vocab_size, len(indices)))"),
        write_function("cosine", "return np.nan * u[0]"),
    ],
    ids=get_name,
)
def test_code_that_does_none_of_the_work_earns_nothing_and_needs_no_person(source):
    mark = grade_source(get_name(source), source)
    assert (mark.earned, mark.needs_person) == (False, False)


@pytest.mark.parametrize(
    "source",
    [
        write_function("cosine", "gap = np.abs(u - v).max()", "return 1 / (1 + gap)"),
        write_function("skipgram_pairs", "return [*itertools.permutations(tokens, 2)]"),
        write_function(
            "analogy", "return next(w for w in nearest(c, words, W_1, 3) if w not in (a, b))"
        ),
        write_function(
            "count_vectors",
            "counts = np.zeros((len(vocab), len(documents)))",
            "for d, document in enumerate(documents):",
            "    for word in document:",
            "        pass",
            "return counts",
        ),
    ],
    ids=get_name,
)
def test_results_that_a_trivial_answer_also_gets_earn_nothing(source):
    items = compile_master().items
    callees = "\n".join(items[name].solutions[0] for name in ("cosine", "nearest"))
    assert not grade_source(get_name(source), f"import itertools\n{callees}\n{source}").earned


def test_right_callee_is_not_blamed_for_arguments_that_it_was_not_written_for():
    softmax = write_function(
        "softmax", "return np.array([np.exp(z - max(z)) / np.exp(z - max(z)).sum() for z in Z.T]).T"
    )
    cbow = CBOW.replace("scores / scores.sum()", "softmax(h @ W_prime)")
    mark = grade_source("cbow_step", f"{softmax}\n{cbow}")
    assert get_share(mark) == 0.5 and "not written for" in mark.explanation()[0]


@pytest.mark.parametrize(
    ("name", "callee"),
    [
        (
            "train_epoch",
            write_function("cross_entropy", "return -np.log((A_out * Y).sum(0) + 5e-5).mean()"),
        ),
        ("nearest", write_function("cosine", "return round(u @ v / np.sqrt(u @ u * (v @ v)), 2)")),
    ],
)
def test_right_callee_that_is_inexact_costs_its_caller_nothing(name, callee):
    source = f"{callee}\n{compile_master().items[name].solutions[0]}"
    assert grade_source(get_name(callee), source).verdict is Verdict.RIGHT
    assert get_share(grade_source(name, source)) == 1


def test_two_faults_are_repaired_each_on_its_own_line():
    lines = [
        "tf = counts / np.maximum(counts.sum(axis=0), 1)",
        "idf = np.log(counts.shape[1] / (1 + (counts > 0).sum(axis=1, keepdims=True)))",
        "return tf * idf",
    ]
    edit = grade_source("tf_idf", write_function("tf_idf", *lines)).edit
    assert get_changed_lines(edit) == [1, 2], edit.after


@pytest.mark.parametrize(
    "line",
    [
        "return counts * np.log(D / counts)",
        "from sklearn.feature_extraction.text import TfidfTransformer as T; "
        "return T().fit_transform(counts.T).T",
    ],
)
def test_short_code_that_raises_or_calls_a_library_is_an_attempt(line):
    mark = grade_source("tf_idf", write_function("tf_idf", line))
    assert mark.earned or mark.needs_person


PPMI_SOLUTION = """def smooth_ppmi(counts, alpha):
    joint = counts / counts.sum()
    word_probability = joint.sum(axis=1, keepdims=True)
    context_weight = counts.sum(axis=0, keepdims=True) ** alpha
    context_probability = context_weight / context_weight.sum()
    pmi = np.log2(joint / (word_probability * context_probability))
    return np.maximum(pmi, 0)"""
PPMI = """def smooth_ppmi(counts, alpha):
    total = counts.sum()
    p_w = counts.sum(axis=1) / total
    p_c = counts.sum(axis=0) ** alpha
    p_c = p_c / p_c.sum()
    pmi = np.log2(counts / total / np.outer(p_w, p_c))
    return np.maximum(pmi, 0)"""


@pytest.mark.parametrize(
    ("source", "changes", "typos"),
    [
        (PPMI.replace("p_c / p_c.sum()", "p_c / total"), 1, 0),
        (PPMI.replace("    p_c = p_c / p_c.sum()\n", ""), 1, 0),
        (PPMI.replace("=1) /", "=0) /").replace("=0) **", "=1) **"), 1, 0),
        (PPMI.replace("(p_w, p_c)", "(p_w, pc)"), 0, 1),
    ],
    ids=["reused name", "missing line", "swapped axes", "typo"],
)
def test_instructors_exercise_with_one_solution_is_repaired_in_place(source, changes, typos):
    rng = np.random.default_rng(0)
    inputs = [(rng.integers(1, 12, shape), 0.75) for shape in [(2, 3), (4, 4), (5, 3)]]
    trial = repair_function(compile_function(PPMI_SOLUTION, inputs=inputs), Program(source))
    assert trial["edit"] == {"before": source, "after": PPMI, "changes": changes, "typos": typos}
