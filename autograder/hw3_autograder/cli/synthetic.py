"""Synthetic students, for the demo, the tests and the benchmarks.

A notebook is the handout with its answer cells filled in. Answers come from the source notebook's
solutions, or from the table of wrong ones below, which is written as students would write them.
"""

import copy
import json
import random
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from hw3_autograder.authoring.assignment import get_nbgrader_metadata
from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.course import Course
from hw3_autograder.files import Json, read_notebook, write_file

ESSAY = (
    "Larger embeddings can hold finer shades of meaning, but they take more memory, are slower to "
    "train and need more data. Smaller ones are cheap and overfit less. I would try a few sizes."
)


def _format_function(signature: str, *body: str) -> str:
    return f"def {signature}:\n" + "\n".join(f"    {line}" for line in body)


_GRADIENT = "(dA_out, Z_out, A_1, W_out)"
WRONG: Mapping[str, Mapping[str, str]] = {
    "rows": {
        "A_in_shape": "A_in_shape = (batch_size, vocab_size)",
        "A_1_shape": "A_1_shape = 'batch_size x hd_1'",
    },
    "slip": {"Z_1": "Z_1 = W_1 @ A_in + b_1\nZ_1[2, 0] += 1"},
    "no bias": {"Z_1": "Z_1 = W_1 @ A_in", "Z_out": "Z_out = W_out @ A_1"},
    "slope": {
        "dW_out": "dZ_out = dA_out * (Z_out >= 0)\ndW_out = dZ_out @ A_1.T",
        "db_out": "db_out = dZ_out.sum(axis=1, keepdims=True)",
        "dW_1": "dZ_1 = (W_out.T @ dZ_out) * (Z_1 >= 0)\ndW_1 = dZ_1 @ A_in.T",
    },
    "no mask": {"grad_W_out": _format_function("grad_W_out" + _GRADIENT, "return dA_out @ A_1.T")},
    "mean": {"db_1": "db_1 = dZ_1.mean(axis=1, keepdims=True)"},
    "ascent": {f"{W}_new": f"{W}_new = {W} + lr * d{W}" for W in ("W_1", "b_1", "W_out", "b_out")},
    "case": {
        "build_vocab": _format_function(
            "build_vocab(tokens)", "return {w: i for i, w in enumerate(sorted(set(tokens)))}"
        )
    },
    "edge": {
        "skipgram_pairs": _format_function(
            "skipgram_pairs(tokens, window)",
            "near = lambda i: range(max(0, i - window), min(len(tokens), i + window))",
            "return [(w, tokens[j]) for i, w in enumerate(tokens) for j in near(i) if j != i]",
        )
    },
    "overflow": {
        "softmax": _format_function("softmax(Z)", "return np.exp(Z) / np.exp(Z).sum(axis=0)")
    },
    "sum": {
        "cross_entropy": _format_function(
            "cross_entropy(A_out, Y)", "return -np.log(A_out[Y == 1]).sum()"
        )
    },
    "dot": {"cosine": _format_function("cosine(u, v)", "return np.dot(u, v)")},
    "typo": {"tf_idf": _format_function("tf_idf(counts)", "return counts * np.log(D / counts)")},
}


class NotebookFactory:
    """Makes notebooks from one course's handout."""

    def __init__(self, course: Course) -> None:
        self.course = course
        self.handout = read_notebook(course.released)
        self.solutions = {
            _get_answered_item(cell): re.sub(
                r"(?m)^.*### (BEGIN|END) SOLUTION\n?|^\w+ = \.\.\.\n", "", cell["source"]
            )
            for cell in read_notebook(course.source)["cells"]
            if get_nbgrader_metadata(cell).get("solution")
        } | {"Q4": ESSAY}

    def build_notebook(self, answers: Mapping[str, str]) -> Json:
        """The handout with these answers, by item. The other cells keep their stubs."""
        notebook = copy.deepcopy(self.handout)
        for cell in notebook["cells"]:
            if get_nbgrader_metadata(cell).get("solution"):
                cell["source"] = answers.get(_get_answered_item(cell), cell["source"])
        return notebook

    def build_solved(self, *mistakes: str, base: Mapping[str, str] = {}, **answers: str) -> Json:
        """Everything solved, but for the named entries of WRONG and any answers given."""
        wrong = {name: code for mistake in mistakes for name, code in WRONG[mistake].items()}
        return self.build_notebook({**self.solutions, **base, **wrong, **answers})

    def build_independent(self, seed: int | str, *mistakes: str, **answers: str) -> Json:
        """Like `build_solved`, with a random other correct solution for each function."""
        rng = random.Random(seed)
        functions = {name: rng.choice(sources) for name, sources in self._other_solutions.items()}
        return self.build_solved(*mistakes, base=functions, **answers)

    @cached_property
    def _other_solutions(self) -> dict[str, Sequence[str]]:
        items = load_assignment(self.course).items
        solutions = {name: getattr(item, "solutions", ())[1:] for name, item in items.items()}
        return {name: sources for name, sources in solutions.items() if sources}

    def build_varied(self, seed: int) -> Json:
        """A student who did the whole notebook, with a few mistakes. No two files are alike."""
        rng = random.Random(seed)
        mistakes = [name for i, name in enumerate(WRONG) if rng.random() < 0.3 / (1 + i % 4)]
        essay = f"{ESSAY} Perhaps {rng.randrange(50, 300)} dimensions."
        notebook = self.build_independent(seed, *mistakes, Q4=essay)
        for cell in notebook["cells"]:
            if get_nbgrader_metadata(cell).get("solution") and cell["cell_type"] == "code":
                cell["source"] = f"# synthetic student {seed}\n{cell['source']}"
        return notebook


def save_notebook(notebook: Json, path: Path) -> None:
    write_file(path, json.dumps(notebook, indent=1))


def _get_answered_item(cell: Json) -> str:
    return get_nbgrader_metadata(cell)["grade_id"].removesuffix("-answer")
