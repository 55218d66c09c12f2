"""The time and peak memory of `hw3 train` as the text and the vocabulary grow. Linux only.

Ten copies of a text add few new pairs. Ten copies with their words shuffled add more than ten times
as much real text would, so real text lies between those two rows.
"""

import random
import sys
import time
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

from common import HW3, WORK, prepare_corpus, print_table, run_command

MEASURE_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime)
"""


def measure_run(name: str, text: Path, vocab: int, *options: str) -> list[str]:
    start = time.perf_counter()
    command = [HW3, "train", text, "--vocab", vocab, "--out", WORK / "vectors.bin", *options]
    megabytes, cpu = map(float, run_command(sys.executable, "-c", MEASURE_PEAK, *command).split())
    seconds = time.perf_counter() - start
    size = text.stat().st_size / 1e6
    return [name, f"{size:.0f}", f"{vocab:,}", f"{megabytes:.0f}", f"{seconds:.1f}", f"{cpu:.1f}"]


def measure_rows() -> Iterator[list[str]]:
    text, long_text = prepare_corpus("news"), WORK / "long.txt"
    for vocab in 5000, 10_000, 20_000, 30_000:
        yield measure_run("news", text, vocab)
    yield measure_run("news, `--min-count 1`", text, 50_000, "--min-count", "1")
    long_text.write_bytes(text.read_bytes() * 10)
    yield measure_run("ten copies", long_text, 10_000)

    words, rng = text.read_bytes().split(), random.Random(0)
    with long_text.open("wb") as file:
        for _ in range(10):
            rng.shuffle(words)
            file.writelines(b" ".join(line) + b"\n" for line in batched(words, 30, strict=False))
    yield measure_run("ten copies, words shuffled", long_text, 10_000)
    long_text.unlink()


if __name__ == "__main__":
    print_table(
        ["Text", "Text, MB", "Words", "Peak memory, MB", "Seconds", "CPU seconds"], measure_rows()
    )
