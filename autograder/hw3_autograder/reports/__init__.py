"""Publish grades.csv, similar.csv, the class report and each student's feedback page."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

import msgspec

from hw3.files import check_overwrite
from hw3_autograder import similarity
from hw3_autograder.course import Course
from hw3_autograder.database.events import EventKind
from hw3_autograder.errors import KitError
from hw3_autograder.files import decode_json, encode_json, write_file
from hw3_autograder.lms.identity import Result
from hw3_autograder.lms.late import LatePolicy, UnmatchedEntry
from hw3_autograder.lms.sheets import escape_formula
from hw3_autograder.reports.pages import render_report, write_feedback_pages
from hw3_autograder.reports.summary import Summary, TotalChange
from hw3_autograder.similarity import SimilarPair
from hw3_autograder.store import GradeStatus, GradeStore
from hw3_autograder.store.status import PublishedTotal

type Changes = list[TotalChange]
type History = list[tuple[datetime, PublishedTotal]]


@dataclass(frozen=True)
class Publication:
    statuses: Mapping[str, GradeStatus]
    changes: list[TotalChange]  # to totals that were final, since the last publication
    summary: Summary
    late_policy: LatePolicy
    unmatched: list[UnmatchedEntry]  # extensions and times that match no student
    course: Course

    @property
    def results(self) -> list[Result]:
        """The statuses in the form that is exported to an LMS."""
        get_page = self.course.get_feedback_path
        return [
            Result(name, each.identity, each.text, each.total, each.max, each.final, get_page(name))
            for name, each in self.statuses.items()
        ]


def publish(store: GradeStore, statuses: Mapping[str, GradeStatus]) -> Publication:
    """Write grades.csv, the report and every changed feedback page. Hold the course lock."""
    check_outputs(course := store.course)
    left_out = store.load_statuses(students=(excluded := store.excluded))
    identities = (
        [(name, each.identity) for name, each in group.items()] for group in (statuses, left_out)
    )
    unmatched = store.late_policy.list_unmatched_entries(*identities)
    warnings = [*dict.fromkeys(store.warnings), *(entry.message for entry in unmatched)]
    for name in sorted(store.nbgrader.find_submissions(None).keys() - excluded - statuses.keys()):
        warnings.append(f"{name} is in the gradebook but has no file here: grade their download")
    for name in sorted(excluded - left_out.keys()):
        warnings.append(f"hw3.toml: leave_out names {name!r}, who has no submission")
    new_changes, changes = _log_totals(store, statuses)
    lists = warnings, store.get_skipped(), changes, load_similar_pairs(course)
    summary = Summary(store.assignment, list(statuses.values()), *lists)
    write_feedback_pages(store, statuses.values())
    write_file(course.report, render_report(summary, course))
    write_file(course.grades, _format_grades(store, statuses.values()))
    return Publication(statuses, new_changes, summary, store.late_policy, unmatched, course)


def check_outputs(course: Course) -> None:
    """Raise KitError if publishing would overwrite a file that the kit did not write."""
    for path, signature in {
        course.grades: rb"\A\W*student\W+status\W+total\W+max\b",
        course.similar: rb"\A\W*student\W+other\b",
        course.report: rb"<title>[^<]*: class report</title>",
    }.items():
        try:
            check_overwrite(path, "hw3's", signature)
        except FileExistsError as error:
            raise KitError(
                f"hw3 writes {path}, but the file there is not its own, so nothing was changed."
                " Rename or move that file, and run the command again."
            ) from error


def load_similar_pairs(course: Course) -> list[SimilarPair]:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return decode_json((course.state / "similar.json").read_bytes(), list[SimilarPair])
    return []


def update_similar_pairs(store: GradeStore, statuses: Mapping[str, GradeStatus]) -> None:
    """Write similar.csv, and a copy of the pairs for the report and the marking pages."""
    readable = [
        name for name, each in statuses.items() if not (each.stale or each.summary.unreadable)
    ]
    features = store.load_features(readable, similarity.Features)
    pairs = similarity.compare_features(features, store.assignment)
    write_file(store.course.state / "similar.json", encode_json(pairs))
    write_file(store.course.similar, similarity.format_csv(pairs))


def _format_grades(store: GradeStore, statuses: Iterable[GradeStatus]) -> str:
    writer = csv.writer(output := io.StringIO())
    writer.writerow(["student", "status", "total", "max", *store.assignment.worth])
    for status in statuses:
        numbers = [status.total, status.max, *status.points.values()]
        cells = ["" if number is None else f"{number:g}" for number in numbers]
        writer.writerow([escape_formula(status.student), escape_formula(status.text), *cells])
    return output.getvalue()


def _log_totals(store: GradeStore, statuses: Mapping[str, GradeStatus]) -> tuple[Changes, Changes]:
    """Log each total that became final, changed, or stopped being final.

    Return the new changes, and all changes so far that have not been reverted.
    """
    histories: dict[str, History] = defaultdict(list)
    for event in store.log.find_events([EventKind.TOTAL]):
        _extend_history(histories[event.student], event.time, event.decode(PublishedTotal))
    new_changes, now = [], datetime.now(UTC)
    with store.transaction():
        for student, status in statuses.items():
            total = None if status.total is None else float(f"{status.total:g}")  # as in grades.csv
            new = PublishedTotal(total, "" if status.final else status.text)
            last = [published for _, published in histories[student][-2:]]
            is_reopened = not last or bool(last[-1].status)
            if status.stale or (is_reopened and not status.final) or [new] == last[-1:]:
                continue
            store.log.append(EventKind.TOTAL, student, "", new)
            _extend_history(histories[student], now, new)
            if last and (before := last[-2 if is_reopened else -1]) != new:
                new_changes.append(
                    TotalChange(now, student, before.total or 0, new.total, new.status)
                )
    return new_changes, sorted(
        TotalChange(time, student, before.total or 0, after.total, after.status)
        for student in statuses
        for (_, before), (time, after) in pairwise(histories[student])
    )


def _extend_history(history: History, time: datetime, new: PublishedTotal) -> None:
    """Append `new`. A total that returns to an earlier value cancels the changes since then."""
    if history and history[-1][1].status:  # a total that was not final is replaced
        history.pop()
    totals = [published for _, published in history]
    if new in totals:
        del history[totals.index(new) + 1 :]
    else:
        history.append((time, new))
