"""One step of the homework's plain descent (5,000 x 128, batch 100) beside PyTorch on the CPU.

    python benchmarks/lecturer/step.py PYTHON_WITH_TORCH

A step makes its batch from word indices, and computes the loss, the gradients and the update.
"""

import sys
from collections.abc import Iterator
from statistics import median

from common import print_table, run_command

TEMPLATE = """
import statistics, time
V, hd_1, m, lr = 5000, 128, 100, 0.1
{setup}
times = []
def time_batches():
    for batch in batches:
        start = time.perf_counter()
        yield batch
        times.append(time.perf_counter() - start)
run_epoch(time_batches())
print(1000 * statistics.median(times[50:]))
"""
HW3 = """
import numpy as np
from hw3 import backward, cross_entropy, forward, one_hot, random_network, update
network = random_network(V, hd_1, dtype="{dtype}")
batches = np.random.default_rng(0).integers(V, size=(300, 2, m))
def run_epoch(batches):
    global network
    for centres, contexts in batches:
        values, Y = forward(network, one_hot(centres, V)), one_hot(contexts, V)
        cross_entropy(values.A_out, Y)
        network = update(network, backward(network, values, Y), lr)
"""
TORCH = """
import torch
from torch.nn import Embedding, Linear, functional as F
torch.set_default_dtype(torch.{dtype})
first, b_1, out = {layer}, torch.zeros(hd_1, requires_grad=True), Linear(hd_1, V)
sgd = torch.optim.SGD([*first.parameters(), b_1, *out.parameters()], lr)
batches = torch.randint(V, (300, 2, m))
def run_epoch(batches):
    for centres, contexts in batches:
        sgd.zero_grad()
        loss = F.cross_entropy(out(first({input}) + b_1), contexts)
        loss.backward()
        sgd.step()
        loss.item()
"""
FIRST_LAYERS = {
    "`Linear` on one-hots": ("Linear(V, hd_1, bias=False)", "F.one_hot(centres, V).to(b_1.dtype)"),
    "`Embedding`": ("Embedding(V, hd_1)", "centres"),
    "`Embedding(sparse=True)`": ("Embedding(V, hd_1, sparse=True)", "centres"),
}


def measure_rows(torch_python: str) -> Iterator[list[str]]:
    def time_step(interpreter: str, setup: str, **fields: str) -> list[str]:
        codes = (
            TEMPLATE.format(setup=setup.format(dtype=dtype, **fields))
            for dtype in ("float32", "float64")
        )
        runs = ([float(run_command(interpreter, "-c", code)) for _ in range(5)] for code in codes)
        return [f"{median(times):.2f} ({min(times):.2f} to {max(times):.2f})" for times in runs]

    yield ["`forward`, `backward`, `update`", *time_step(sys.executable, HW3)]
    for name, (layer, expression) in FIRST_LAYERS.items():
        yield [f"PyTorch, {name}", *time_step(torch_python, TORCH, layer=layer, input=expression)]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print_table(["One step", "float32, ms", "float64, ms"], measure_rows(sys.argv[1]))
