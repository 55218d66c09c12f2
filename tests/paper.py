"""Q2 and Q3 as a student works them, sharing no code with the kit, and a way to mark the result."""

import numpy as np

from hw3.homework.specs import Problem, load_default_homework
from hw3.marking.engine import MarkSheet
from hw3.marking.serialise import to_plain
from hw3.marking.spec import Answer, MatrixSpec, ValueSpec

HOMEWORK = Problem(**load_default_homework().problem)
ITEMS = {
    name: item
    for name, item in load_default_homework().items.items()
    if isinstance(item, ValueSpec) and getattr(item, "is_marked", True)
}
MAX_POINTS = dict.fromkeys(ITEMS, 1) | {"Z_1": 4, "A_1": 2, "Z_out": 4, "A_out": 2}
MAX_POINTS |= {"dW_out": 5, "db_out": 4, "dW_1": 5, "db_1": 4}
MATRICES = [name for name, item in ITEMS.items() if isinstance(item, MatrixSpec)]
MATRIX_POINTS = 34

LINES = {
    "Z_1": "W_1 @ A_in + b_1",
    "A_1": "Z_1 * (Z_1 > 0)",
    "Z_out": "W_out @ A_1 + b_out",
    "A_out": "Z_out * (Z_out > 0)",
    "dZ_out": "dA_out * (Z_out > 0)",
    "dW_out": "dZ_out @ A_1.T",
    "db_out": "dZ_out @ np.ones((2, 1))",
    "dA_1": "W_out.T @ dZ_out",
    "dZ_1": "dA_1 * (Z_1 > 0)",
    "dW_1": "dZ_1 @ A_in.T",
    "db_1": "dZ_1 @ np.ones((2, 1))",
    **{f"{W}_new": f"{W} - lr * d{W}" for W in ("W_1", "b_1", "W_out", "b_out")},
}


def compute_answers(problem, slips=None, **lines):
    """Return the answers, with `lines` replacing some of LINES.

    `slips` maps a name to (index, offset), which is added to that entry.
    """
    names = {"np": np, **vars(problem)}
    for name, line in (LINES | lines).items():
        try:
            names[name] = np.array(eval(line, names), dtype=float)
        except ValueError, NameError, IndexError:
            continue
        if slips and name in slips:
            index, offset = slips[name]
            names[name].flat[index % names[name].size] += offset
    return {name: names[name] for name in MATRICES if name in names}


def mark_all(problem, answers, cost=0.5):
    sheet = MarkSheet(vars(problem), MAX_POINTS, cost)
    for name, item in ITEMS.items():
        sheet.add_answer(item, Answer(to_plain(answers.get(name))))
    return sheet.marks, sheet.points


def get_lost_points(points):
    return {
        name: MAX_POINTS[name] - points[name]
        for name in MATRICES
        if points[name] < MAX_POINTS[name]
    }
