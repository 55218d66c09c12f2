"""Keep group decisions through regrades, and export them to hw3-decisions.json."""

import json
from contextlib import suppress

import msgspec

from hw3_autograder.database.events import CLASS_WIDE, EventKind, EventLog
from hw3_autograder.errors import KitError
from hw3_autograder.files import Json, validate_data, write_file
from hw3_autograder.store import migrations
from hw3_autograder.store.manual_grades import Annotation, Comment, GroupDecision, ManualGrade
from hw3_autograder.store.status import ResultSummary, index_events

FORMAT = 2
FILE_NAME = "hw3-decisions.json"


def synchronize_decisions(log: EventLog) -> bool:
    """Import the file's decisions that the log has never had, and export the current ones.

    Return whether any was imported.
    """
    path = log.course.root / FILE_NAME
    if (path.read_bytes() if path.exists() else b"") == _export_decisions(log):
        return False
    with log.transaction():
        known = {event.key for event in log.find_events([EventKind.DECISION])}
        new = {key: decision for key, decision in _read_file(log).items() if key not in known}
        for key, decision in new.items():
            log.append(EventKind.DECISION, CLASS_WIDE, key, decision, author=decision.author)
        if content := _export_decisions(log):
            write_file(path, content)
        else:
            path.unlink(missing_ok=True)
    return bool(new)


def preserve_decisions(log: EventLog, student: str, old: ResultSummary, new: ResultSummary) -> None:
    """Turn a decision into the student's own grade if a regrade changes the answer's group key."""
    changed = {
        result.group_key: item
        for item, result in old.items.items()
        if result.group_key and item in new.items and result.group_key != new.items[item].group_key
        if old.sha256 == new.sha256 or result.answer_hash == new.items[item].answer_hash
    }
    if not changed:
        return
    kinds = [EventKind.DECISION, EventKind.GRADE, EventKind.COMMENT, EventKind.UNDO]
    events = index_events(log.find_events(kinds, [student, CLASS_WIDE]))
    for key, item in changed.items():
        for event in events[EventKind.DECISION][key][-1:]:
            decision, result = event.decode(GroupDecision), old.items[item]
            fields: Json = old.get_reference(item) | {"group_key": key}
            grade = ManualGrade(decision.fraction, is_accepted=True, **fields)
            for kind, value in (
                (EventKind.GRADE, grade),
                (EventKind.COMMENT, Comment(decision.comment, **fields)),
            ):
                own = (each.decode(Annotation) for each in events[kind][item])
                if not any(annotation.refers_to(result, old.sha256) for annotation in own):
                    log.append(
                        kind, student, item, value, author=event.author, change_id=event.change_id
                    )


def _export_decisions(log: EventLog) -> bytes:
    events = index_events(log.find_events([EventKind.DECISION, EventKind.UNDO], [CLASS_WIDE]))
    current = {
        key: json.loads(versions[-1].value) for key, versions in events[EventKind.DECISION].items()
    }
    data = msgspec.json.encode({"format": FORMAT, "decisions": current})
    return msgspec.json.format(data, indent=1) + b"\n" if current else b""


def _read_file(log: EventLog) -> dict[str, GroupDecision]:
    if not (path := log.course.root / FILE_NAME).exists():
        return {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise KitError(f"{path} was written by a later version of hw3. Upgrade hw3.")
        return validate_data(
            migrations.upgrade_decisions(data), dict[str, GroupDecision], str(path)
        )
    log.course.set_aside(path)
    log.warnings.append(
        f"{FILE_NAME} was damaged. This course's decisions are unaffected."
        " If it came from another course, copy it again"
    )
    return {}
