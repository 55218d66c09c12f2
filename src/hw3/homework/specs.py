"""The compiled homework, its file format, and the given numbers of Q1 to Q3."""

import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hw3.arrays import Array, require_shape
from hw3.files import DATA
from hw3.marking.graph import Formula, Mistake
from hw3.marking.spec import FunctionSpec, ItemSpec, MatrixSpec, ShapeSpec, evaluate_literal
from hw3.passes import Network
from hw3.typeset import Typeset

MATRICES = ("W_1", "b_1", "W_out", "b_out", "A_in", "dA_out")
#: A course's own checks. A release puts this file beside the notebook, and into the helper's data.
CHECKS_FILE = "hw3-checks.json.gz"
#: The checks of the unchanged homework, which the practice notebook uses too.
DEFAULT_CHECKS = Path(__file__).with_name("checks.json.gz")
FORMAT = 1


@dataclass(frozen=True, eq=False)
class Problem(Typeset):
    """Q1's sizes, then the small ReLU network of Q2 and Q3. The arrays are read-only."""

    vocab_size: int
    batch_size: int
    hd_1: int
    W_1: Array
    b_1: Array
    W_out: Array
    b_out: Array
    A_in: Array
    dA_out: Array
    lr: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if np.asarray(value).dtype.kind not in "iuf" or not np.isfinite(value).all():
                raise ValueError(f"{name} must hold only finite numbers, without quotes")
        for name in MATRICES:
            array = np.array(getattr(self, name))
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        require_shape("A_in", self.A_in, self.network.W_1.shape[1], "batch_size")
        require_shape("dA_out", self.dA_out, len(self.W_out), self.A_in.shape[1])

    @property
    def network(self) -> Network:
        """The network of Q2, with ReLU in both layers."""
        return Network(self.W_1, self.b_1, self.W_out, self.b_out, f_1="relu", f_out="relu")

    def as_data(self) -> dict[str, Any]:
        """Return numbers and lists, such that `Problem(**data)` is the same problem."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}


@dataclass(frozen=True, eq=False)
class Homework:
    """Everything that is needed to check or mark the answers."""

    items: Mapping[str, ItemSpec]  # in notebook order, with the steps that carry no points
    problem: Mapping[str, Any]  # the arguments of the notebook's `PROBLEM`
    given_sources: Mapping[str, str] = field(default_factory=dict)  # its other givens, as literals
    hints: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Markdown, by item

    @cached_property
    def givens(self) -> dict[str, Any]:
        return {name: evaluate_literal(source) for name, source in self.given_sources.items()}

    def get_givens(self, problem: Problem) -> dict[str, Any]:
        """Return every given value, for a notebook whose `PROBLEM` is `problem`."""
        return self.givens | vars(problem)


_TYPES: dict[str, Any] = {
    cls.__name__: cls for cls in (Homework, FunctionSpec, MatrixSpec, ShapeSpec, Formula, Mistake)
}


def serialize_homework(homework: Homework) -> bytes:
    """Return gzipped JSON. An object of _TYPES is {"$": its class, "fields": [...]}."""
    mistake_ids: dict[Mistake, int] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Mistake):  # the id keeps a mistake identical across items
            key = mistake_ids.setdefault(value, len(mistake_ids))
            return {"$": "Mistake", "fields": [value.cause, value.revisit], "id": key}
        if isinstance(value, Formula):
            return {"$": "Formula", "fields": value}
        if type(value) in _TYPES.values():
            values = [getattr(value, each.name) for each in fields(value)]
            return {"$": type(value).__name__, "fields": encode(values)}
        if isinstance(value, Mapping):
            return {key: encode(entry) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return [*map(encode, value)]
        return value

    text = json.dumps({"format": FORMAT, "homework": encode(homework)}, separators=(",", ":"))
    return gzip.compress(text.encode(), compresslevel=6, mtime=0)


def parse_homework(content: bytes) -> Homework:
    """Return the homework that `serialize_homework` wrote. Raises ValueError for another format."""
    mistakes: dict[int, Mistake] = {}

    def decode(value: dict[str, Any]) -> Any:
        match value.get("$"):
            case None:
                return value
            case "Mistake":
                return mistakes.setdefault(value["id"], Mistake(*value["fields"]))
            case "Formula":
                return Formula(value["fields"][0], tuple(value["fields"][1]))
            case name:
                return _TYPES[name](*value["fields"])

    data = json.loads(gzip.decompress(content), object_hook=decode)
    if data["format"] != FORMAT:
        raise ValueError(f"{CHECKS_FILE} is for another version of hw3. Use the latest handout.")
    return data["homework"]


@cache
def load_default_homework() -> Homework:
    return parse_homework(DEFAULT_CHECKS.read_bytes())


def load_homework() -> Homework:
    """Return the course's items, followed by any default ones that it does not have."""
    for path in (Path(CHECKS_FILE).absolute(), DATA / CHECKS_FILE):
        if path.is_file():
            return _load_course_homework(path, path.stat().st_mtime_ns)
    return load_default_homework()


@cache
def _load_course_homework(path: Path, modified_at: int) -> Homework:
    own, default = parse_homework(path.read_bytes()), load_default_homework()
    items = {
        **own.items,
        **{key: spec for key, spec in default.items.items() if key not in own.items},
    }
    return replace(own, items=items, hints={**default.hints, **own.hints})
