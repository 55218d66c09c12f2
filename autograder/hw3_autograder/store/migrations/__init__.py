"""Migrations from formats 1 and 2. No other module knows an earlier format.

Those formats kept a JSON record and notebook copies for each student in hw3-records/students/.
Format 2 added the tables hw3_basis and hw3_change. Automatic results are not migrated, because a
new version of the kit grades everyone again.
"""

import csv
import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from hw3_autograder.authoring.assignment import get_max_points
from hw3_autograder.database.events import CLASS_WIDE, EventKind, EventLog
from hw3_autograder.files import Json, compute_sha256, read_notebook, write_file
from hw3_autograder.marking.feedback import Feedback, ReviewReason, compute_answer_hash
from hw3_autograder.store.attempts import Attempt
from hw3_autograder.store.manual_grades import (
    Comment,
    GroupDecision,
    ManualGrade,
    compute_group_key,
    get_weights_key,
)
from hw3_autograder.store.nbgrader_sync import FORMGRADER, ManualRow, NbgraderTables
from hw3_autograder.store.status import PublishedTotal, decode_current, index_events

OLD_TABLES = ("hw3_basis", "hw3_change", "hw3_lease")
OLD_FILES = ("totals.json", "skipped.json", "unfinished.json")
RENAMED_ATTEMPT_FIELDS = {
    "digest": "sha256",
    "received": "imported_at",
    "told": "manual_time",
    "in_place": "is_overwritable",
    "beside": "other_files",
    "part": "file_name",
    "among": "upload_hash",
    "chosen": "is_selected",
    "overtaken": "is_backdated",
    "orphan": "is_unordered",
}
#: How each review message of format 2 began. Its decisions stored and hashed the message.
OLD_MESSAGES = {
    "The student's release of": ReviewReason.NOT_IN_RELEASE,
    "The notebook was stopped": ReviewReason.EXECUTION_STOPPED,
    "The notebook holds other": ReviewReason.UNKNOWN_GIVENS,
    "It may have worked": ReviewReason.ENVIRONMENT_ERROR,
    "The notebook holds a saved": ReviewReason.SAVED_CHECK_PASSED,
    "The question was worded": ReviewReason.QUESTION_REWORDED,
    "The student gave it": ReviewReason.REASSIGNED_AFTER_TEST,
    "It looks like no attempt": ReviewReason.POSSIBLE_ATTEMPT,
    "Its cell holds code": ReviewReason.ANSWER_NOT_ASSIGNED,
    "The test cell ends": ReviewReason.INVALID_TEST_SCORE,
    "The notebook is blank": ReviewReason.WORK_IN_OTHER_FILE,
    "": ReviewReason.UNEXPLAINED,
}
#: Format 2 logged these recomputations under the name of whoever caused them.
RECOMPUTATIONS = ("a criterion's worth changed", "the item is now worth", "a reusable comment")


def migrate_course(log: EventLog, nbgrader: NbgraderTables) -> None:
    """Convert a course of an earlier format in one transaction, and then set its records aside."""
    if not (directory := log.course.state / "students").is_dir():
        return
    with log.transaction():
        copies = _copy_notebooks(directory)
        tables: Json = {name: [] for name in OLD_TABLES}
        for name in set(sa.inspect(log.connection).get_table_names()) & tables.keys():
            tables[name] = list(log.connection.execute(sa.text(f"SELECT * FROM {name} ORDER BY 1")))
            log.connection.execute(sa.text(f"DROP TABLE {name}"))
        if not log.find_events([EventKind.MIGRATION]):
            _migrate_students(log, nbgrader, tables, copies)
            _migrate_class_state(log, tables["hw3_change"])
            log.append(EventKind.MIGRATION, CLASS_WIDE, "", True)
    for path in [*(directory.with_name(name) for name in OLD_FILES), directory]:
        with suppress(FileNotFoundError):
            log.course.set_aside(path)


def upgrade_decisions(data: Json) -> Json:
    """Return the decisions of a hw3-decisions.json in the current format.

    A key of format 1 cannot be converted until its answer is seen. See `rekey_decisions`.
    """
    if data["format"] > 1:
        return data["decisions"]
    return {key: _upgrade_decision(old) for key, old in data["decisions"].items()}


def rekey_decisions(log: EventLog, answers: Iterable[Mapping[str, Feedback]]) -> None:
    """Copy each decision with an old key to the current key of any of `answers` that it covers."""
    events = log.find_events([EventKind.DECISION, EventKind.UNDO], [CLASS_WIDE])
    decisions = decode_current(index_events(events), EventKind.DECISION, GroupDecision)
    salts = {(old.item, old.reason, old.key_salt) for old in decisions.values() if old.key_salt}
    known_keys = {"", *(event.key for event in events)}
    for feedback in answers if salts else ():
        for item, reason, salt in salts:
            if (answer := feedback.get(item)) and answer.reason is reason:
                terms = json.dumps([item, salt, answer.wording, answer.behaviour or answer.code])
                old = decisions.get(compute_sha256(terms.encode())[:20])
                if old and (key := compute_group_key(item, answer)) not in known_keys:
                    known_keys.add(key)
                    new = replace(old, key_salt="")
                    log.append(EventKind.DECISION, CLASS_WIDE, key, new, author=old.author)


def _migrate_students(
    log: EventLog, nbgrader: NbgraderTables, tables: Json, copies: dict[str, list[str]]
) -> None:
    records, changes = {}, defaultdict(list)
    for path in log.course.state.glob("students/*.json"):
        if (record := _read_json(path, {})).get("student") == path.stem:  # not a conflicted copy
            records[path.stem] = record
    for change in tables["hw3_change"]:
        changes[change.student].append(change)
    bases = {notebook_id: json.loads(basis) for notebook_id, basis in tables["hw3_basis"]}
    submissions = nbgrader.find_submissions(None)
    for student in sorted({*records, *copies, *submissions}):
        record, submission = records.get(student, {}), submissions.get(student)
        basis = bases.get(submission.notebook_id, {}) if submission else {}
        attempts = _list_old_attempts(record, basis, copies.get(student, []))
        for index, old in enumerate(attempts):
            fields = {RENAMED_ATTEMPT_FIELDS.get(name, name): value for name, value in old.items()}
            if fields.get("origin"):  # it was absolute, and the course may have moved since
                origin, submitted = Path(fields["origin"]), log.course.submitted
                origin = submitted if origin.name == submitted.name else origin
                fields["origin"] = log.course.get_relative_path(origin)
            attempt = msgspec.convert(fields | {"id": str(index)}, Attempt)
            log.append(EventKind.ATTEMPT, student, attempt.id, attempt)
        if attempts and submission:
            _migrate_grades(log, nbgrader, student, record, basis, changes[student])


def _list_old_attempts(record: Json, basis: Json, hashes: list[str]) -> list[Json]:
    """Take the longer of the record's list and the gradebook's, or else the kept files."""
    if record.get("format") != 1:
        listed = max(record.get("attempts", []), basis.get("attempts", []), key=len)
        return listed or [{"digest": sha256, "orphan": True} for sha256 in hashes]
    # Format 1 described the last attempt, and listed only the hashes of earlier ones.
    identity, is_zip = record["identity"], record["origin"].lower().endswith(".zip")
    record["notes"], record["in_place"] = (
        record["collection_notes"],
        not (identity["lms"] or is_zip),
    )
    record["answered"] = 0 if record["unreadable"] else None
    kept = {
        "identity": identity | {"entry": ""},
        "time": record["time"],
        "serial": record["serial"],
    }
    lost = kept | {"unreadable": "no copy of it was kept", "answered": 0}
    earlier = [(kept if each in hashes else lost) | {"digest": each} for each in record["replaced"]]
    return [*earlier, record]


def _migrate_grades(
    log: EventLog,
    nbgrader: NbgraderTables,
    student: str,
    record: Json,
    basis: Json,
    changes: list[Any],
) -> None:
    """Log the student's history, and then nbgrader's rows with the answers they refer to."""
    rows, automatic = (
        nbgrader.read_rows([student])[student],
        nbgrader.read_automatic_points(student),
    )
    log.append(EventKind.NBGRADER, student, "", rows.inputs)
    notebook = basis.get("graded", "").partition(" ")[0] or record.get("digest", "")
    answers = record.get("items", {}) if record.get("stamp") == basis.get("stamp") else {}
    max_points = dict(nbgrader.max_points)
    with suppress(OSError, ValueError, LookupError):  # the points when it was last graded
        max_points |= get_max_points(read_notebook(log.course.get_autograded_path(student)))
    for item in sorted({*max_points, *rows.comments}):
        row, old = (
            rows.grades.get(item, ManualRow()),
            (basis or record).get("items", {}).get(item, {}),
        )
        maximum, points = max_points.get(item) or 1, automatic.get(item)
        reference: Json = {"notebook": notebook, "answer_hash": _hash_answer(answers.get(item, {}))}
        reference["automatic"] = None if points is None else points / maximum
        is_outdated = row.needs_review and (
            old.get("old_mark") or item in record.get("outdated", ())
        )
        is_accepted = bool(old.get("question")) and not row.needs_review
        history = _list_history([change for change in changes if change.item == item])
        if not history or history[-1][0].get("points") != row.points:
            history.append(({"points": row.points}, {"author": FORMGRADER}))
        *earlier, (last, attribution) = history
        for state, earlier_attribution in earlier:
            grade = _convert_grade(state, maximum, notebook=state.get("file", ""))
            log.append(EventKind.GRADE, student, item, grade, **earlier_attribution)
        grade = _convert_grade(last, maximum, extra=row.extra, is_accepted=is_accepted)
        if earlier or row.points is not None or row.extra or is_accepted:
            grade = grade if is_outdated else replace(grade, **reference)
            log.append(EventKind.GRADE, student, item, grade, **attribution)
        if text := rows.comments.get(item):
            is_hidden = text in (old.get("old_comment") or ()) or (is_outdated and not basis)
            comment = Comment(text, group_key=grade.group_key, **({} if is_hidden else reference))
            log.append(EventKind.COMMENT, student, item, comment, author=attribution["author"])


def _migrate_class_state(log: EventLog, changes: list[Any]) -> None:
    """Migrate weights, imports and published totals. Decisions come from their own file."""
    course = log.course
    for change in (each for each in changes if each.student == CLASS_WIDE):
        if weights := json.loads(change.new).get("shares"):
            key = get_weights_key(change.item, len(weights))
            log.append(EventKind.WEIGHTS, CLASS_WIDE, key, weights, author=change.who)
    for request in _read_json(course.state / "unfinished.json", []):
        if download := request.pop("download"):
            request["path"] = course.get_relative_path(Path(download))
            log.append(EventKind.IMPORT, CLASS_WIDE, request["path"], request)
    skipped = _read_json(course.state / "skipped.json", [])
    log.append(EventKind.PREFERENCE, CLASS_WIDE, "skipped", skipped)
    append_total = partial(log.append, EventKind.TOTAL, key="")
    for index, old in enumerate(_read_json(course.state / "totals.json", {}).get("changes", [])):
        event_id = _compute_event_id(old["when"], 500_000 + 2 * index)
        append_total(old["student"], value=PublishedTotal(old["before"]), id=event_id)
        after = PublishedTotal(old["after"], old["status"])
        append_total(old["student"], value=after, id=event_id + 1)
    with suppress(OSError, KeyError, ValueError, csv.Error):
        for row in csv.DictReader(course.grades.read_text("utf-8-sig").splitlines(), restval=""):
            if row["status"].startswith("graded"):
                append_total(row["student"], value=PublishedTotal(float(row["total"])))


def _compute_event_id(time: str, microseconds: int) -> int:
    return int(datetime.fromisoformat(time).timestamp()) * 10**6 + microseconds


def _list_history(changes: list[Any]) -> list[tuple[Json, Json]]:
    """Return the state after each of one item's `changes`, with its event's attribution."""
    history: list[tuple[Json, Json]] = []
    for change in changes:
        is_recomputed = history and change.reason.startswith(RECOMPUTATIONS)
        author = history[-1][1]["author"] if is_recomputed else change.who
        event_id = _compute_event_id(change.time, change.id)
        attribution = {"id": event_id, "author": author, "reason": change.reason}
        history.append((json.loads(change.new), attribution))
    return history


def _convert_grade(state: Json, max_points: float, **fields: Any) -> ManualGrade:
    points, criteria = state.get("points"), state.get("criteria", [])
    return ManualGrade(
        fraction=None if points is None else points / (state.get("worth") or max_points),
        criteria=[(criterion["text"], criterion.get("met", 0)) for criterion in criteria],
        by_criteria=bool(criteria),
        group_key=state.get("decision", ""),
        **fields,
    )


def _hash_answer(old: Json) -> str:
    """Hash an old record's answer. After a mismatch, a resubmitted answer needs confirmation."""
    if old.get("verdict") == "marked by a person":
        return compute_answer_hash(old.get("text", ""))
    code, value = old.get("code", ""), old.get("matrix") or old.get("text")
    return compute_answer_hash(code, None if "def " in code else value) if old else ""


def _upgrade_decision(old: Json) -> Json:
    reason = next(reason for start, reason in OLD_MESSAGES.items() if old["why"].startswith(start))
    kept = {"item": old["item"], "comment": old["comment"], "author": old["who"]}
    return kept | {"reason": reason, "fraction": old["share"], "key_salt": old["why"]}


def _copy_notebooks(directory: Path) -> dict[str, list[str]]:
    """Copy the kept notebooks to files named by their hash. Return each student's hashes."""
    hashes = defaultdict(list)
    for path in sorted(directory.glob("*.ipynb.gz")):
        student, _, prefix = path.name.removesuffix(".ipynb.gz").rpartition(".")
        with suppress(gzip.BadGzipFile, EOFError, zlib.error):
            sha256 = compute_sha256(gzip.decompress(data := path.read_bytes()))
            if sha256.startswith(prefix):
                write_file(directory.with_name("notebooks") / f"{sha256}.ipynb.gz", data)
                hashes[student].append(sha256)
    return hashes


def _read_json(path: Path, default: Any) -> Any:
    """Return the content of `path`, or `default` if it is missing or damaged."""
    with suppress(FileNotFoundError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), type(default)):
            return content
    return default
