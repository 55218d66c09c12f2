"""Word vectors: load a table from a file or by name, query it, score it and save it.

A pretrained table is downloaded once, into Hugging Face's cache, and then loads offline.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from hw3.embeddings.analogies import Score, read_analogies, score_analogies
from hw3.embeddings.profanity import is_offensive
from hw3.embeddings.table import Embeddings, UnknownWordError, cosine, list_spellings
from hw3.embeddings.vector_files import read_vectors, save, save_projector_files
from hw3.files import DATA, StrPath

__all__ = [
    "PRETRAINED_TABLES",
    "TABLE_NAMES",
    "Embeddings",
    "Score",
    "UnknownWordError",
    "cosine",
    "explain_unknown_word",
    "is_offensive",
    "load",
    "load_table",
    "read_analogies",
    "save",
    "save_projector_files",
    "score_analogies",
]

#: Seconds to wait for Hugging Face's first response.
CONNECT_TIMEOUT = 5


class PretrainedTable(NamedTuple):
    """A table on Hugging Face. `file` may name a member of a zip."""

    description: str
    repository: str
    file: str
    megabytes: int


PRETRAINED_TABLES = {
    "minilm": PretrainedTable(
        "22,716 words", "sentence-transformers/all-MiniLM-L6-v2", "model.safetensors", 91
    ),
    **{
        f"glove-{dim}": PretrainedTable(
            "400,000 words", "stanfordnlp/glove", f"glove.6B.zip/glove.6B.{dim}d.txt", 862
        )
        for dim in (50, 100, 200, 300)
    },
}
TABLE_NAMES = ["shipped", *PRETRAINED_TABLES]


def load(path: StrPath = DATA / "vectors.bin", limit: int | None = None) -> Embeddings:
    """Load the vectors in a file, compressed or not, or the table with one of TABLE_NAMES.

    The default is the shipped table. An existing file takes precedence over a table of the same
    name. `limit` keeps only the first rows, which are usually the most frequent words.
    """
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")
    if (name := str(path).lower()) in TABLE_NAMES and not Path(path).is_file():
        return load_table(name, limit)
    try:
        return read_vectors(path, limit)
    except FileNotFoundError:
        names = ", ".join(TABLE_NAMES)
        raise FileNotFoundError(f"{path} is neither a file nor a table's name ({names})") from None


def load_table(name: str, limit: int | None = None) -> Embeddings:
    """Load the table with one of TABLE_NAMES."""
    if name == "shipped":
        return read_vectors(DATA / "vectors.bin", limit)
    file, _, member = PRETRAINED_TABLES[name].file.partition("/")
    if member:
        return read_vectors(_download_file(name, file) / member, limit)
    return _read_bert_table(_download_file(name, "vocab.txt"), _download_file(name, file), limit)


def explain_unknown_word(error: UnknownWordError, table_name: str, in_shell: bool) -> str:
    """Return `error`'s summary and a remedy, for the table or file called `table_name`.

    A word in the shipped table is spelled correctly, so it gets no spelling suggestions.
    """
    action = "use --vectors" if in_shell else "choose"
    alternatives = " or ".join(name for name in ("minilm", "glove-100") if name != table_name)
    if _load_shipped_words().intersection(list_spellings(error.word)):
        remedy = f" The shipped table has it: {action} shipped."
    elif error.hint or error.vocab_size >= 400_000:
        remedy = error.hint
    else:
        remedy = f" Another table may have it: {action} {alternatives}."
    if table_name not in TABLE_NAMES:
        options = "--min-count and --vocab" if in_shell else "min_count and vocab_size"
        remedy += f" Training leaves out rare words: see {options}."
    return error.summary + remedy


@cache
def _load_shipped_words() -> frozenset[str]:
    return frozenset(load_table("shipped"))


def _download_file(name: str, file: str) -> Path:
    """Return the cached path of one file of a table, downloading it if necessary."""
    import huggingface_hub as hub  # deferred, to keep this package fast to import

    table = PRETRAINED_TABLES[name]
    if isinstance(cached := hub.try_to_load_from_cache(table.repository, file), str):
        return Path(cached)
    try:
        # Offline, the download would retry for half a minute. This request fails immediately.
        hub.get_hf_file_metadata(hub.hf_hub_url(table.repository, file), timeout=CONNECT_TIMEOUT)
        return Path(hub.hf_hub_download(table.repository, file))
    except Exception as error:  # the class depends on the client's HTTP library
        if status := getattr(getattr(error, "response", None), "status_code", None):
            cause = f"the request was refused (HTTP {status}). Try later, or on another network"
        else:
            detail = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            cause = f"{detail}. Check the network and try again"
        raise ConnectionError(
            f"cannot download {name} ({table.megabytes} MB) from Hugging Face: {cause}."
            " The shipped vectors work offline."
        ) from None


def _read_bert_table(vocabulary_path: Path, weights_path: Path, limit: int | None) -> Embeddings:
    """Return the mean-centred input layer of a BERT model, which is the homework's W_1.

    Word pieces like "##ing" and special tokens like "[CLS]" are dropped.
    """
    from safetensors import safe_open

    tokens = vocabulary_path.read_text(encoding="utf-8").split("\n")
    indices = [index for index, word in enumerate(tokens) if word.isalnum() and word.isascii()]
    with safe_open(weights_path, "numpy") as model:
        vectors = model.get_tensor("embeddings.word_embeddings.weight")[indices]
    words = [tokens[index] for index in indices]
    return Embeddings(words[:limit], (vectors - vectors.mean(axis=0))[:limit])
