"""How many of the queries in callouts.txt each named table can answer.

python benchmarks/lecturer/callouts.py [TABLE...]
"""

import sys
from collections import Counter
from pathlib import Path

from hw3.embeddings import Embeddings, load
from hw3.plots.query import parse_query

LINES = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
CALLOUTS = [line.split(" | ") for line in LINES if not line.startswith("#")]
OUTCOMES = ["Answered", "With an unknown word", "Not understood"]


def classify_query(text: str, embeddings: Embeddings) -> str:
    try:
        words = parse_query(text, embeddings).words
    except ValueError:
        return OUTCOMES[2]
    return OUTCOMES[0] if all(map(embeddings.has_vector, words)) else OUTCOMES[1]


if __name__ == "__main__":
    print("| Table | Words | Words known |", " | ".join(OUTCOMES), "|\n" + "|---" * 6 + "|")
    words = {word for _, subject in CALLOUTS for word in subject.split()}
    for name in sys.argv[1:] or ["shipped", "minilm"]:
        embeddings = load(name)
        counts = Counter(classify_query(text, embeddings) for text, _ in CALLOUTS)
        known = f"{sum(word in embeddings for word in words)} of {len(words)}"
        cells = [name, f"{len(embeddings):,}", known, *(str(counts[key]) for key in OUTCOMES)]
        print("|", " | ".join(cells), "|")
