"""The class report's lists and statistics."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from hw3.marking.spec import Verdict
from hw3_autograder.authoring.assignment import Assignment
from hw3_autograder.similarity import SimilarPair
from hw3_autograder.store import GradeStatus

BIN_COUNT = 10


class TotalChange(NamedTuple):
    """A change to a total that was final."""

    time: datetime
    student: str
    before: float
    after: float | None
    status: str  # empty if the new total is final

    def __str__(self) -> str:
        after = "no total" if self.after is None else f"{self.after:g}"
        return f"{self.student}: {self.before:g} -> {after}" + (self.status and f" ({self.status})")


@dataclass
class Summary:
    assignment: Assignment
    statuses: Sequence[GradeStatus]
    warnings: Sequence[str]
    skipped: Sequence[tuple[str, str]]
    changes: Sequence[TotalChange]
    similar_pairs: Sequence[SimilarPair]

    @cached_property
    def scored(self) -> list[GradeStatus]:
        return [status for status in self.statuses if status.total is not None]

    @cached_property
    def totals(self) -> list[float]:
        return [status.total or 0 for status in self.scored]

    @cached_property
    def to_mark(self) -> dict[str, list[GradeStatus]]:
        by_item = defaultdict(list)
        for status in self.scored:
            for item in status.to_mark:
                by_item[item].append(status)
        return dict(by_item)

    @property
    def maximum(self) -> float:
        return sum(self.assignment.worth.values())

    @property
    def median_and_mean(self) -> tuple[float, float]:
        return statistics.median(self.totals), statistics.fmean(self.totals)

    @property
    def histogram(self) -> list[tuple[float, int]]:
        """Each bin's lowest total, and its number of students."""
        width = (self.maximum or 1) / BIN_COUNT
        counts = Counter(min(max(int(total / width), 0), BIN_COUNT - 1) for total in self.totals)
        return [(index * width, counts[index]) for index in range(BIN_COUNT)]

    def compute_pass_rate(self, item: str) -> float:
        """Return the fraction of the marks for `item` that are full marks."""
        if not (maximum := self.assignment.worth[item]):  # even a blank has all of 0 points
            passed = [status.results[item].verdict == Verdict.RIGHT for status in self.scored]
        else:
            marks = (status.points[item] for status in self.scored)
            passed = [points >= maximum for points in marks if points is not None]
        return sum(passed) / (len(passed) or 1)

    def rank_mistakes(self) -> list[tuple[str, int, list[str], str]]:
        """Return each cause, its student count, its items and the topic to revisit."""
        counts, items_by_cause = Counter[str](), defaultdict[str, dict[str, None]](dict)
        for status in self.scored:
            # Causes that give the same values count under the first, or one that later items show.
            selected: dict[str, str] = {}
            for item, result in reversed(status.results.items()):
                if result.causes:
                    shown = (cause for cause in result.causes if cause in selected.values())
                    selected[item] = next(shown, result.causes[0])
            counts.update(set(selected.values()))
            for item, cause in reversed(selected.items()):
                items_by_cause[cause][item] = None
        topics = {}
        for spec in self.assignment.items.values():
            groups = [variants for variants, _ in getattr(spec, "mistaken_outcomes", ())]
            for mistake, _ in chain(getattr(spec, "variants", ()), *groups):
                topics[mistake.cause] = mistake.revisit
        ranked = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))
        return [
            (cause, count, list(items_by_cause[cause]), topics.get(cause, ""))
            for cause, count in ranked
        ]
