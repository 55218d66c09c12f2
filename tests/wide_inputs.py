"""Inputs that each question allows, drawn without any of the exercises' own code."""

import numpy as np

import hw3
from hw3.marking.spec import Function

INPUT_COUNT = 40


def draw_inputs(name):
    rng = np.random.default_rng(11)
    return [tuple(draw_arguments(name, rng)) for _ in range(INPUT_COUNT)]


def draw_arguments(name, rng):
    a, b, c = rng.integers(1, 8, 3).tolist()
    scale = rng.choice([0.1, 1, 10])

    def draw_numbers(*shape):
        return scale * rng.normal(size=shape)

    def draw_words(n, letters="abc"):
        return ["".join(rng.choice([*letters], rng.integers(1, 4))) for _ in range(n)]

    def draw_labels(V, m):
        return np.eye(V)[:, rng.integers(0, V, m)]

    words = [f"w{i}" for i in rng.permutation(a + 4)]
    match name:
        case "grad_W_out" | "grad_b_out" | "grad_A_1":
            Z_out = draw_numbers(a, c) * rng.integers(0, 2, (a, c))
            return draw_numbers(a, c), Z_out, draw_numbers(b, c).clip(0), draw_numbers(a, b)
        case "build_vocab":
            return [draw_words(3 * a, "aAbB")]
        case "skipgram_pairs":
            return draw_words(a + b - 1), c
        case "one_hot":
            return rng.integers(0, a, b).tolist(), a
        case "softmax":
            return [draw_numbers(a, b) * rng.choice([1, 1000])]
        case "cross_entropy":
            return rng.dirichlet(np.ones(a + 1), b).T, draw_labels(a + 1, b)
        case "predicted_labels":
            return [rng.dirichlet(np.ones(a), b).T]
        case "train_epoch":
            network = hw3.Network(
                *(rng.normal(size=shape) for shape in [(b, a + 1), (b, 1), (a + 1, b), (a + 1, 1)])
            )
            return (
                network,
                [(draw_labels(a + 1, m), draw_labels(a + 1, m)) for m in range(1, c + 1)],
                0.1,
            )
        case "cbow_step":
            return (
                draw_numbers(a + 1, b),
                draw_numbers(b, a + 1),
                *rng.integers(0, a + 1, 2).tolist(),
                c / 5,
            )
        case "count_vectors":
            documents = [draw_words(n) for n in rng.integers(1, 6, a)]
            known = sorted({*draw_words(b), *(word for document in documents for word in document)})
            return documents, {word: k for k, word in enumerate(known)}
        case "tf_idf":
            return [
                (rng.integers(0, 3, (a, b)) + draw_labels(b, a).T).astype(
                    rng.choice(["int", "float"])
                )
            ]
        case "cosine":
            return draw_numbers(a), draw_numbers(a)
        case "nearest":
            return str(rng.choice(words)), words, draw_numbers(b + 1, a + 4), min(c, a + 3)
        case "analogy":
            return *rng.choice(words, 3, replace=False).tolist(), words, draw_numbers(b + 1, a + 4)
        case "pca_points":
            return [draw_numbers(b + 1, a + 3)]
        case "numerical_gradient":
            return (
                Function("lambda X: np.sin(X @ X.T).sum()"),
                draw_numbers(a % 3 + 1, b % 4 + 1),
                c / 100,
            )
        case "negative_sampling":
            context, *others = rng.permutation(a + 1).tolist()
            return (
                rng.normal(size=b),
                draw_numbers(a + 1, b),
                context,
                rng.choice(others, c).tolist(),
            )
