"""Loading GloVe's 400,000 x 50 text file, and scoring Google's analogies on it, beside gensim."""

import json
import time
from collections.abc import Iterator

from common import GENSIM_PYTHON, WORK, prepare_glove_file, print_table, run_command

from hw3.embeddings import load, read_analogies, save, score_analogies

GENSIM = """
import json, sys, time
from gensim.models import KeyedVectors
from gensim.test.utils import datapath
load, questions, results = KeyedVectors.load_word2vec_format, datapath("questions-words.txt"), []
for path in sys.argv[1:]:
    start = time.perf_counter()
    table = load(path, binary=path[-4:] == ".bin", no_header=not results)
    results.append([time.perf_counter() - start, f"{len(table):,} words"])
start = time.perf_counter()
accuracy, _ = table.evaluate_word_analogies(questions, restrict_vocab=len(table))
print(json.dumps([questions, *results, [time.perf_counter() - start, f"{accuracy:.2%}"]]))
"""


def measure_rows() -> Iterator[list[object]]:
    glove = prepare_glove_file()
    # Without a header gensim reads a file twice, so it is faster on the word2vec format.
    files = {"GloVe text": glove, "word2vec text": WORK / "glove.vec", "binary": WORK / "glove.bin"}
    files["word2vec text"].write_bytes(b"400000 50\n" + glove.read_bytes())
    save(load(glove), files["binary"])
    questions, *gensim = json.loads(run_command(GENSIM_PYTHON, "-c", GENSIM, *files.values()))

    results = []
    for name, path in files.items():
        start = time.perf_counter()
        table = load(path)
        results.append([f"Load {name}", time.perf_counter() - start, f"{len(table):,} words"])
    start = time.perf_counter()
    accuracy = score_analogies(table, read_analogies(questions)).accuracy
    results.append(["Score 19,544 analogies", time.perf_counter() - start, f"{accuracy:.2%}"])
    for (job, seconds, result), (gensim_seconds, expected) in zip(results, gensim, strict=True):
        times = f"{seconds:.2f}", f"{gensim_seconds:.2f}", f"{gensim_seconds / seconds:.1f}x"
        yield [job, *times, result, expected]


if __name__ == "__main__":
    header = ["Job", "hw3, s", "gensim, s", "Speed", "hw3's result", "gensim's result"]
    print_table(header, measure_rows())
