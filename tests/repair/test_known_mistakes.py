"""Functions as students write them: right in other ways, or wrong in a known way."""

import numpy as np
import pytest

from function_answers import ITEMS, check_source, get_share, grade_source, write_function
from hw3.marking.spec import Verdict
from hw3.marking.transformations import find_faults
from in_process import FUNCTION_NAMES, compile_master, mark_in_check, mark_in_grading, run_cell

PRELUDE = """
from scipy import special
from sklearn.decomposition import PCA
norm = np.linalg.norm
def list_pairs(t, span, keep=lambda i, j: j != i):
    return [(t[i], t[j]) for i in range(len(t)) for j in span(i, len(t)) if keep(i, j)]
def step_cbow(W, P, k, j, eta, e_of=lambda u, y, t: y - t, stale=True, rows=None, view=False):
    h = W[k].copy(); u = h @ P; y = special.softmax(u); e = e_of(u, y, np.eye(len(y))[j])
    new = P - eta * np.outer(h, e)
    W[rows or k] -= eta * (P if stale else new) @ e
    return W, P - eta * np.outer(W[k], e) if view else new
def run_epoch(net, batches, lr, keep=True, chain=True):
    first, losses = net, []
    for A, Y in batches:
        start = net if chain else first
        v = hw3.forward(start, A); losses.append(-np.log((v.A_out * Y).sum(0)).mean())
        new = hw3.update(start, hw3.backward(start, v, Y), lr)
        net = new if keep else net
    return net, losses
def rank(target, words, E, out):
    return [words[i] for i in np.argsort(-(target @ E)) if words[i] not in out]
def scan(a, b, c, words, W, score, most=-np.inf):
    of, found = dict(zip(words, W.T)), None
    target = of[b] / norm(of[b]) - of[a] / norm(of[a]) + of[c] / norm(of[c])
    for w in set(words) - {a, b, c}:
        if score(target, of[w]) > most: most, found = score(target, of[w]), w
    return found
def map_entries(X, slope):
    return np.reshape([slope(E.reshape(X.shape)) for E in np.eye(X.size)], X.shape)
def sample_loss(h, W, context, negatives, label=0, way=1):
    loss, dW = 0, 0 * W
    dz = np.zeros(len(W))
    for row, y in [(context, 1), *((k, label) for k in negatives)]:
        p = special.expit(W[row] @ h); loss -= np.log(p if y else 1 - p); dz[row] += way * (p - y)
    return loss, dz @ W, np.outer(dz, h)
def solve(a, b, c, words, W, mix, out=None, scale=True, pick=0):
    U = W / norm(W, axis=0)
    target = mix(*(U[:, words.index(x)] for x in (a, b, c)))
    return rank(target, words, U if scale else W, (a, b, c) if out is None else out)[pick]
"""
SPAN = "lambda i, n: range(max(0, i - window), min(n, i + window + 1))"
COLUMN = "W_1[:, words.index(word)]"
UNIT = "W_1 / norm(W_1, axis=0)"
SIGNS = "[(w == b) - (w == a) + (w == c) for w in words]"
LETTERS_ONLY = "{token.lower() for token in tokens if token.isalpha()}"

RIGHT = [
    ("tf_idf", "np.round(counts * np.log(len(counts.T) / (counts > 0).sum(1))[:, None], 3)"),
    ("cosine", "round(u @ v / norm(u) / norm(v), 2)"),
    ("cosine", "u @ v / (norm(u) * norm(v) + 1e-8)"),
    ("cross_entropy", "-(Y * np.log(A_out + 1e-5)).sum() / Y.shape[1]"),
    ("grad_W_out", "np.einsum('im,jm->ij', np.where(Z_out > 0, dA_out, 0), A_1)"),
    ("grad_b_out", "(dA_out * (np.maximum(Z_out, 0) > 0)) @ np.ones(Z_out.shape[1])"),
    ("grad_A_1", "np.dot(W_out.T, dA_out * (Z_out > 0).astype(float)).tolist()"),
    (
        "build_vocab",
        "{w: np.int64(i) for i, w in [*enumerate(np.unique(np.char.lower(tokens)))][::-1]}",
    ),
    ("skipgram_pairs", f"([b, a] for a, b in list_pairs(tokens, {SPAN}))"),
    ("one_hot", "np.eye(vocab_size, dtype=bool)[:, indices]"),
    ("softmax", "special.softmax(Z, axis=0).astype(np.float32)"),
    ("cross_entropy", "np.array([[-(Y * np.log(A_out + 1e-12)).sum() / Y.shape[1]]])"),
    ("predicted_labels", "[list(c).index(max(c)) for c in A_out.T]"),
    ("train_epoch", "run_epoch(network, batches, lr)"),
    ("cbow_step", "list(step_cbow(W, W_prime, k, j_star, eta))"),
    ("count_vectors", "[[d.count(w) for d in documents] for w in sorted(vocab)]"),
    ("tf_idf", "np.diag(np.log(counts.shape[1] / (counts > 0).sum(1))) @ counts"),
    ("cosine", "sum(u * v) / norm(u) / norm(v)"),
    ("nearest", f"[(w, 0.5) for w in rank({COLUMN}, words, {UNIT}, [word])[:k]]"),
    ("analogy", "(solve(a, b, c, words, W_1, lambda a, b, c: b - a + c), 0.9)"),
    ("numerical_gradient", "map_entries(X, lambda E: (f(X + h * E) - f(X - h * E)) / 2 / h)"),
    ("negative_sampling", "sample_loss(h, W_out, context, negatives)"),
    ("pca_points", "-PCA(2).fit(W_1.T).transform(W_1.T)"),
]
WRONG = [
    ("grad_W_out", "ReLU is ignored", "dA_out @ A_1.T"),
    ("grad_W_out", "slope at 0", "(dA_out * (Z_out >= 0)) @ A_1.T"),
    ("grad_W_out", "transposed", "A_1 @ (dA_out * (Z_out > 0)).T"),
    ("grad_W_out", "by a matrix product", "dA_out @ (Z_out > 0) @ A_1.T"),
    ("grad_b_out", "over the units", "(dA_out * (Z_out > 0)).sum(0)"),
    ("grad_b_out", "averaged", "(dA_out * (Z_out > 0)).mean(1)"),
    ("build_vocab", "case is not folded", "{w: i for i, w in enumerate(sorted(set(tokens)))}"),
    (
        "build_vocab",
        "order of appearance",
        "{w: i for i, w in enumerate({t.lower(): 0 for t in tokens})}",
    ),
    (
        "build_vocab",
        "starts at 1",
        "{w: i for i, w in enumerate(sorted({t.lower() for t in tokens}), 1)}",
    ),
    (
        "skipgram_pairs",
        "right edge",
        "list_pairs(tokens, lambda i, n: range(max(0, i - window), min(n, i + window)))",
    ),
    ("skipgram_pairs", "first word", f"list_pairs(tokens, {SPAN}, lambda i, j: 0 < j != i)"),
    (
        "skipgram_pairs",
        "wraps",
        "list_pairs(tokens, lambda i, n: range(i - window, min(n, i + window + 1)))",
    ),
    (
        "skipgram_pairs",
        "left slice",
        "[(w, c) for i, w in enumerate(tokens)"
        " for c in tokens[i - window:i] + tokens[i + 1:i + 1 + window]]",
    ),
    (
        "skipgram_pairs",
        "by its word",
        f"list_pairs(tokens, {SPAN}, lambda i, j: tokens[i] != tokens[j])",
    ),
    (
        "skipgram_pairs",
        "position in the window",
        f"list_pairs(tokens, {SPAN}, lambda i, j: j - max(0, i - window) != i)",
    ),
    ("skipgram_pairs", "to the right", f"list_pairs(tokens, {SPAN}, lambda i, j: j > i)"),
    ("skipgram_pairs", "with itself", f"list_pairs(tokens, {SPAN}, lambda i, j: True)"),
    (
        "skipgram_pairs",
        "total width",
        f"list_pairs(tokens, {SPAN}, lambda i, j: 0 < abs(i - j) <= window // 2)",
    ),
    ("skipgram_pairs", "repeated pairs", f"set(list_pairs(tokens, {SPAN}))"),
    ("build_vocab", "before their case", "{w.lower(): i for i, w in enumerate(sorted({*tokens}))}"),
    ("cbow_step", "updated `h`", "step_cbow(W, W_prime, k, j_star, eta, view=True)"),
    ("one_hot", "as rows", "np.eye(vocab_size)[indices]"),
    ("softmax", "one denominator", "special.softmax(Z)"),
    ("softmax", "rows are normalised", "special.softmax(Z, axis=1)"),
    ("softmax", "not shifted", "np.exp(Z) / np.exp(Z).sum(0)"),
    ("softmax", "one shift", "np.exp(Z - Z.max()) / np.exp(Z - Z.max()).sum(0)"),
    ("softmax", "raw scores", "np.exp(Z) / Z.sum(0)"),
    ("softmax", "shifted scores", "np.exp(Z - Z.max(0)) / (Z - Z.max(0)).sum(0)"),
    (
        "tf_idf",
        "hold integers",
        "(counts * np.log(counts.shape[1] / (counts > 0).sum(1))[:, None]).astype(counts.dtype)",
    ),
    (
        "nearest",
        "distance",
        f"rank([-1], words, norm(W_1.T - {COLUMN}, axis=1)[None], [word])[:k]",
    ),
    (
        "nearest",
        "sign of the cosine",
        f"rank([1], words, abs({COLUMN} @ ({UNIT}))[None], [word])[:k]",
    ),
    ("analogy", "not subtracted", "solve(a, b, c, words, W_1, lambda a, b, c: b + c)"),
    (
        "analogy",
        "not scaled",
        f"rank(W_1 @ {SIGNS}, words, {UNIT}, (a, b, c))[0]",
    ),
    ("analogy", "`a` is left", "solve(a, b, c, words, W_1, lambda a, b, c: b - a + c, out=(b, c))"),
    ("analogy", "`b` is left", "solve(a, b, c, words, W_1, lambda a, b, c: b - a + c, out=(a, c))"),
    ("analogy", "`c` is left", "solve(a, b, c, words, W_1, lambda a, b, c: b - a + c, out=(a, b))"),
    ("analogy", "distance", "scan(a, b, c, words, W_1, lambda t, v: -norm(t - v))"),
    (
        "analogy",
        "sign of the cosine",
        "scan(a, b, c, words, W_1, lambda t, v: abs(t @ v) / norm(v))",
    ),
    ("analogy", "positive cosine", "scan(a, b, c, words, W_1, lambda t, v: t @ v / norm(v), 0)"),
    ("pca_points", "length 1", f"PCA(2).fit_transform(({UNIT}).T)"),
    ("pca_points", "standardised", "PCA(2).fit_transform(W_1.T / W_1.T.std(0))"),
    ("numerical_gradient", "one side", "map_entries(X, lambda E: (f(X + h * E) - f(X)) / h)"),
    (
        "numerical_gradient",
        "divided by `h`",
        "map_entries(X, lambda E: (f(X + h * E) - f(X - h * E)) / h)",
    ),
    ("numerical_gradient", "at once", "(f(X + h) - f(X - h)) / 2 / h"),
    ("negative_sampling", "counts once", "sample_loss(h, W_out, context, set(negatives))"),
    ("negative_sampling", "keep their sign", "sample_loss(h, W_out, context, negatives, label=1)"),
    ("negative_sampling", "wrong sign", "sample_loss(h, W_out, context, negatives, way=-1)"),
    ("cross_entropy", "minus sign", "np.log((A_out * Y).sum(0)).mean()"),
    ("cross_entropy", "every entry", "-special.xlogy(Y, A_out).mean()"),
    ("cross_entropy", "summed", "-special.xlogy(Y, A_out).sum()"),
    ("cross_entropy", "summed", "-(Y * np.log(A_out)).sum()"),  # and 0 log 0 as well
    (
        "cross_entropy",
        "two classes",
        "-(special.xlogy(Y, A_out) + (1 - Y) * np.log(1 - A_out)).sum() / Y.shape[1]",
    ),
    ("cross_entropy", "every label", "-(Y.T @ np.log(A_out + 1e-12)).sum() / Y.shape[1]"),
    ("cross_entropy", "zero probability", "-(Y * np.log(A_out)).sum() / Y.shape[1]"),
    ("cross_entropy", "base 2", "-np.log2((A_out * Y).sum(0)).mean()"),
    ("cross_entropy", "base 10", "-np.log10((A_out * Y).sum(0)).mean()"),
    ("predicted_labels", "along the rows", "A_out.argmax(1)"),
    ("predicted_labels", "highest probability", "A_out.max(0)"),
    ("train_epoch", "gradient is added", "run_epoch(network, batches, -lr)"),
    ("train_epoch", "not kept", "run_epoch(network, batches, lr, keep=False)"),
    ("train_epoch", "inside the loop", "run_epoch(network, batches[:1], lr)"),
    ("train_epoch", "first network", "run_epoch(network, batches, lr, chain=False)"),
    (
        "cbow_step",
        "gradient is added",
        "step_cbow(W, W_prime, k, j_star, eta, lambda u, y, t: t - y)",
    ),
    ("cbow_step", "rate is left out", "step_cbow(W, W_prime, k, j_star, 1)"),
    ("cbow_step", "updated `W'`", "step_cbow(W, W_prime, k, j_star, eta, stale=False)"),
    ("cbow_step", "every row", "step_cbow(W, W_prime, k, j_star, eta, rows=slice(None))"),
    (
        "cbow_step",
        "once more",
        "step_cbow(W, W_prime, k, j_star, eta, lambda u, y, t: (y - t) * y * (1 - y))",
    ),
    (
        "cbow_step",
        "Jacobian",
        "step_cbow(W, W_prime, k, j_star, eta,"
        " lambda u, y, t: (u * (np.eye(len(u)) - u[:, None])).T @ (-t / y))",
    ),
    ("count_vectors", "counted once", "[[w in d for d in documents] for w in sorted(vocab)]"),
    ("count_vectors", "as rows", "[[d.count(w) for w in sorted(vocab)] for d in documents]"),
    ("tf_idf", "base 10", "counts * np.log10(counts.shape[1] / (counts > 0).sum(1))[:, None]"),
    ("tf_idf", "occurrences", "counts * np.log(counts.shape[1] / counts.sum(1))[:, None]"),
    (
        "tf_idf",
        "length",
        "counts / counts.sum(0) * np.log(counts.shape[1] / (counts > 0).sum(1))[:, None]",
    ),
    ("cosine", "not divided", "u @ v"),
    ("cosine", "first length", "u @ v / norm(u) / norm(u)"),
    ("cosine", "second length", "u @ v / norm(v) / norm(v)"),
    ("cosine", "square roots", "u @ v / sum(u * u) / sum(v * v)"),
    ("nearest", "itself is left in", f"rank({COLUMN}, words, {UNIT}, [])[:k]"),
    ("nearest", "dot product", f"rank({COLUMN}, words, W_1, [word])[:k]"),
    ("nearest", "smallest", f"rank(-{COLUMN}, words, {UNIT}, [word])[:k]"),
    (
        "nearest",
        "rows of `W_1`",
        "rank(W_1[words.index(word)], words, W_1.T / norm(W_1, axis=1), [word])[:k]",
    ),
    ("analogy", "reversed", "solve(a, b, c, words, W_1, lambda a, b, c: a - b + c)"),
    ("analogy", "are subtracted", "solve(a, b, c, words, W_1, lambda a, b, c: a - b - c)"),
    ("analogy", "left among", "solve(a, b, c, words, W_1, lambda a, b, c: b - a + c, out=())"),
    (
        "analogy",
        "dot product",
        "solve(a, b, c, words, W_1, lambda a, b, c: b - a + c, scale=False)",
    ),
    ("analogy", "smallest", "solve(a, b, c, words, W_1, lambda a, b, c: b - a + c, pick=-1)"),
    ("build_vocab", "not all letters", f"dict(zip(sorted({LETTERS_ONLY}), range(99)))"),
    (
        "skipgram_pairs",
        "whole window",
        f"list_pairs(tokens, {SPAN}, lambda i, j: j != i and window <= i < len(tokens) - window)",
    ),
    ("softmax", "hold integers", "special.softmax(Z, axis=0).astype(Z.dtype)"),
    *(
        (name, words, expression.replace("ORDER", order))
        for words, order in [("sum of their", "1"), ("largest entry", "np.inf")]
        for name, expression in [
            ("nearest", f"rank({COLUMN}, words, W_1 / norm(W_1, ORDER, 0), [word])[:k]"),
            ("analogy", f"rank(W_1 / norm(W_1, ORDER, 0) @ {SIGNS}, words, {UNIT}, (a, b, c))[0]"),
        ]
    ),
    ("cosine", "number of entries", "u @ v / (len(u) * len(v))"),
    (
        "cbow_step",
        "number `j_star`",
        "step_cbow(W, W_prime, k, 0, eta, lambda u, y, t: y - j_star)",
    ),
    ("pca_points", "rows of `W_1`", "PCA(2).fit_transform(W_1)"),
]


def mark_expression(name, expression):
    """Return the marks that the check and grading give a function that returns `expression`."""
    source = PRELUDE + write_function(name, f"return {expression}")
    return check_source(name, source), grade_source(name, source)


@pytest.mark.parametrize(("name", "expression"), RIGHT)
def test_another_correct_implementation_is_right(name, expression):
    assert [mark.verdict for mark in mark_expression(name, expression)] == [Verdict.RIGHT] * 2


@pytest.mark.parametrize(
    ("name", "words", "expression"), WRONG, ids=[f"{name}: {words}" for name, words, _ in WRONG]
)
def test_known_mistake_loses_marks_and_is_named(name, words, expression):
    for mark in mark_expression(name, expression):
        assert 0 < get_share(mark) <= 0.5
        assert any(words in mistake.cause for mistake in mark.causes), mark.explanation()


@pytest.mark.parametrize("name", [name for name in FUNCTION_NAMES if not name.startswith("grad_")])
def test_every_known_mistake_has_an_example(name):
    for error in ITEMS[name].known_errors:
        for mistake, _ in error.variants:
            assert any(key == name and words in mistake.cause for key, words, _ in WRONG), mistake


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_failing_input_can_be_pasted_into_a_cell(name):
    namespace = run_cell(write_function(name, "return 7"))
    mark = mark_in_check(name, namespace)
    assert not mark.earned and not mark.causes
    assert eval(mark.example, namespace) == 7


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("softmax", "softmax = hw3.softmax"),
        ("softmax", "from hw3.layers import softmax as s\ndef softmax(Z): return s(Z)"),
        ("one_hot", "one_hot = lambda i, V: hw3.one_hot(i, V).toarray()"),
        ("cross_entropy", "cross_entropy = lambda A, Y: hw3.softmax_cross_entropy(np.log(A), Y)"),
        ("train_epoch", "from hw3.descent import train_epoch"),
        ("cbow_step", "from hw3.cbow import cbow_step"),
        ("grad_A_1", "grad_A_1 = lambda d, Z, A, W: hw3.layers.input_gradient(W, d * (Z > 0))"),
        (
            "nearest",
            "from hw3.embeddings import Embeddings\n"
            "nearest = lambda w, ws, W, k: Embeddings(ws, W.T).neighbours(w, k)",
        ),
    ],
)
def test_calling_the_helpers_own_version_earns_nothing(name, source):
    for mark in (check_source(name, source), grade_source(name, source)):
        assert not mark.earned and mark.helper_call


@pytest.mark.parametrize("earlier", ["", "def cosine(u, v): return u @ v"])
def test_fault_in_an_earlier_exercise_does_not_cost_a_later_one(earlier):
    helper = "def compare(W_1, i, j): return cosine(W_1[:, i], v=W_1[:, j])"
    function = write_function(
        "nearest",
        "key = lambda w: -compare(W_1, words.index(word), words.index(w))",
        "return sorted(set(words) - {word}, key=key)[:k]",
    )
    namespace = run_cell("\n".join([earlier, helper, function]))
    own_cosine = namespace.get("cosine")
    assert mark_in_grading("nearest", namespace).verdict is Verdict.CARRIED
    assert namespace.get("cosine") is own_cosine


def test_memorising_the_checks_cases_fails_in_grading():
    item = ITEMS["cosine"]
    table = {str(item.build_arguments(i)[0]): each for i, each in enumerate(item.expected_values)}
    source = write_function("cosine", f"return {table}.get(str(u), 0)")
    assert check_source("cosine", source).verdict is Verdict.RIGHT
    assert not grade_source("cosine", source).earned


def test_random_words_never_get_a_cause():
    rng = np.random.default_rng(0)
    for item in (ITEMS["analogy"], compile_master().items["analogy"]):
        vocabularies = [item.build_arguments(index)[3] for index in range(len(item.cases))]
        for _ in range(30):
            outcomes = [{"value": str(rng.choice(words))} for words in vocabularies]
            assert find_faults(item, outcomes, set()) == []
