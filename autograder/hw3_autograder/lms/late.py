"""The late policy: a deadline, extensions, and a penalty that is applied when totals are read."""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from hw3_autograder.errors import KitError
from hw3_autograder.files import validate_data
from hw3_autograder.lms.identity import Identity
from hw3_autograder.lms.roster import Evidence, Person, PersonIndex
from hw3_autograder.lms.times import find_zone, parse_time, read_times

SETTINGS_TEMPLATE = """\
# Late work. Without this section, lateness is shown where the LMS reports it and costs nothing.
# A change here takes effect at the next `hw3 grade` or `hw3 export`, without regrading.
#
# [late]
# deadline = "2032-10-15 23:59:59"
# time_zone = "America/New_York"
# percent_per_day = 10  # of the maximum, for each day begun after the deadline
# grace_minutes = 15    # work that is later by no more than this is on time
# times = "times.csv"   # a sheet of submission times, only if the download has none
#
# [late.extensions]     # a student, as in grades.csv: extra days, or a deadline of their own
# "canvas-311" = 2
# "tvarga" = "2032-10-22 17:00"
"""
SECTION = "hw3.toml: [late]"
CONFLICT_ADVICE = ": use [late] in hw3.toml alone, and clear hw3's due date in nbgrader"
DAY = timedelta(days=1)
DayCount: Any = Annotated[float, Meta(ge=0, le=1000)]

type Students = Sequence[tuple[str, Identity]]


class LateSettings(Struct, forbid_unknown_fields=True):
    """The `[late]` table of hw3.toml. A time may be a string or a TOML date."""

    deadline: Any = None
    time_zone: str = ""
    percent_per_day: Annotated[float, Meta(ge=0, le=100)] = 0
    grace_minutes: Annotated[float, Meta(ge=0, le=100_000)] = 0
    times: str = ""
    extensions: dict[str, Any] = {}


class LateProblem(StrEnum):
    """Why a penalty is unknown, so that the total is not final."""

    MISSING_TIME = auto()
    AMBIGUOUS_TIME = auto()
    MISSING_TIME_ZONE = auto()
    POLICY_CONFLICT = auto()


@dataclass(frozen=True)
class Lateness:
    text: str = ""
    percent: float = 0  # of the maximum
    problem: LateProblem | None = None
    message: str = ""  # how to resolve `problem`

    def apply(self, total: float, maximum: float) -> float:
        if self.percent >= 100:  # extra credit is lost too
            return 0.0
        return max(0.0, round(total - maximum * self.percent / 100, 6)) if self.percent else total


class UploadOrder(NamedTuple):
    """The position of an upload among one student's uploads that need a time from the sheet."""

    earlier_count: int = 0
    later_count: int = 0
    previous_received_at: datetime | None = None  # when the previous upload was imported
    is_emailed: bool = False  # it did not come through the student's LMS
    has_on_time_uploads: bool = False  # the LMS says that further uploads were on time

    def select_time(self, times: list[datetime]) -> datetime | None:
        """Return this upload's time among the student's sorted `times`, or None if ambiguous."""
        if len(times) > self.earlier_count + self.later_count:
            return times[-1 - self.later_count]
        is_new = times and self.previous_received_at and times[-1] > self.previous_received_at
        return times[-1] if is_new and not self.later_count else None


ONLY_UPLOAD = UploadOrder()


class UnmatchedEntry(NamedTuple):
    """An extension or a row of the time sheet that matches no submission."""

    message: str
    names: list[str]  # the IDs or the name in the entry; empty if there is no penalty


@dataclass(frozen=True)
class LatePolicy:
    deadline: datetime | None = None
    zone: tzinfo | None = None
    percent_per_day: float = 0
    grace: timedelta = timedelta()
    extensions: dict[Person, datetime] = field(default_factory=dict)
    times: dict[Person, datetime | None] = field(default_factory=dict)
    times_file: str = ""
    extension_index: PersonIndex = field(default=PersonIndex([]), compare=False)
    time_index: PersonIndex = field(default=PersonIndex([]), compare=False)
    time_zones: tuple[tzinfo, ...] = ()  # those that an abbreviation such as CST may refer to
    due_date: datetime | None = None  # nbgrader's
    nbgrader_extensions: Mapping[str, timedelta] = field(default_factory=dict)
    conflict: str = ""  # why nbgrader's penalty cannot be applied

    @classmethod
    def from_settings(cls, table: Mapping[str, Any], course_dir: Path) -> LatePolicy:
        """Return the policy for the `[late]` table of hw3.toml, or raise KitError."""
        late = validate_data(table, LateSettings, SECTION, strict=False)
        if late.deadline is None and (
            late.percent_per_day or late.grace_minutes or late.extensions
        ):
            raise KitError(f"{SECTION} needs a deadline as well.")
        if not late.time_zone:
            if late.deadline is not None or late.times:
                raise KitError(f"{SECTION} needs a time_zone as well.")
            return cls()
        if not (zone := find_zone(late.time_zone)):
            advice = 'Name a place, like "Europe/Berlin", or "UTC".'
            raise KitError(f"{SECTION} time_zone {late.time_zone!r} is not known. {advice}")
        times_path = course_dir / late.times
        if late.times and not times_path.is_file():
            raise KitError(f"{SECTION} times names {times_path}, and there is no such file.")
        deadline = (
            None if late.deadline is None else _parse_setting("deadline", late.deadline, zone)
        )
        extensions = _parse_extensions(late.extensions, deadline, zone) if deadline else {}
        times = read_times(times_path, (zone,)) if late.times else {}
        penalty = late.percent_per_day, timedelta(minutes=late.grace_minutes)
        indices = PersonIndex(extensions), PersonIndex(times)
        return cls(deadline, zone, *penalty, extensions, times, late.times, *indices, (zone,))

    def with_nbgrader(
        self, due_date: datetime | None, extensions: Mapping[str, timedelta], config: Mapping
    ) -> LatePolicy:
        """Return the policy with nbgrader's `due_date` (in UTC), `extensions` and penalty added."""
        zone_name = config.get("Exchange", {}).get("timezone")
        time_zones = tuple(filter(None, [zone_name and find_zone(zone_name), self.zone]))
        due_date = due_date and due_date.replace(tzinfo=due_date.tzinfo or UTC).astimezone(UTC)
        policy = replace(self, time_zones=time_zones, nbgrader_extensions=extensions)
        if not due_date:
            return policy
        is_zero = config.get("LateSubmissionPlugin", {}).get("penalty_method") == "zero"
        plugin = config.get("AssignLatePenalties", {}).get("plugin_class", "LateSubmissionPlugin")
        deadline, conflict = self.deadline or self.localize(due_date), ""
        if getattr(plugin, "__name__", plugin).rpartition(".")[2] != "LateSubmissionPlugin":
            conflict = "hw3 does not run AssignLatePenalties.plugin_class" + CONFLICT_ADVICE
        elif is_zero and self.percent_per_day:
            conflict = "penalty_method and percent_per_day are both set" + CONFLICT_ADVICE
        elif (is_zero or self.percent_per_day) and abs(deadline - due_date) >= timedelta(minutes=1):
            due_text = f"{self.localize(due_date):%Y-%m-%d %H:%M %Z}"
            conflict = f"nbgrader's due date, {due_text}, differs from the deadline in hw3.toml"
        return replace(
            policy,
            deadline=deadline,
            due_date=due_date,
            percent_per_day=100 if is_zero else self.percent_per_day,
            conflict=conflict,
        )

    def localize(self, time: datetime) -> datetime:
        """Return `time` in the course's zone, or in UTC if there is none."""
        zone = self.zone or UTC
        return time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)

    def get_deadline(self, student: str, identity: Identity) -> datetime | None:
        """Return the latest of the deadline and the student's extensions."""
        people = self.extension_index.find_student(student, identity).people
        extension = self.nbgrader_extensions.get(student, timedelta())
        extended = [self.extensions[person] for person in people]
        return self.deadline and max([self._extend_deadline(self.deadline, extension), *extended])

    def get_last_deadline(self) -> datetime | None:
        """Return the time until which any student can still submit without being late."""
        extension = max(self.nbgrader_extensions.values(), default=timedelta())
        deadlines = [
            self._extend_deadline(time, extension)
            for time in (self.deadline, self.due_date)
            if time
        ]
        return max([*deadlines, *self.extensions.values()]) + self.grace if deadlines else None

    def _extend_deadline(self, deadline: datetime, extension: timedelta) -> datetime:
        """Add `extension` as elapsed time, as nbgrader does."""
        return self.localize(deadline.astimezone(UTC) + extension)

    def get_submission_time(
        self,
        student: str,
        identity: Identity,
        time: datetime | None,
        order: UploadOrder = ONLY_UPLOAD,
    ) -> datetime | None:
        """Return `time`, which is from the download, or else the time from the sheet."""
        if time:
            return self.localize(time)
        rows = self._find_time_rows(student, identity) or ()
        times = {self.localize(time) for row in rows if (time := self.times[row])}
        if order.has_on_time_uploads and (deadline := self.get_deadline(student, identity)):
            times = {time for time in times if time > deadline}  # the other rows may be theirs
        return order.select_time(sorted(times, key=datetime.timestamp))

    def _find_time_rows(self, student: str, identity: Identity) -> tuple[Person, ...] | None:
        """Return the student's rows in the time sheet, or None if they may be several people's."""
        people, evidence, _ = self.time_index.find_student(student, identity)
        is_one_person = evidence != Evidence.NAME and len({person.ids for person in people}) == 1
        return people if len(people) <= 1 or is_one_person or evidence == Evidence.GROUP else None

    def is_latest(
        self, student: str, identity: Identity, time: datetime, others: Iterable[datetime]
    ) -> bool:
        """Return whether none of the `others`, and no time in the sheet, is later than `time`."""
        times = [*others, self.get_submission_time(student, identity, None) or time]
        limit = self.localize(time).timestamp()
        return all(self.localize(other).timestamp() <= limit for other in times)

    def get_lateness(
        self,
        student: str,
        identity: Identity,
        time: datetime | None,
        marked_late: bool,
        order: UploadOrder = ONLY_UPLOAD,
    ) -> Lateness:
        unknown = Lateness("late" if marked_late else "")
        has_penalty = self.percent_per_day or self.conflict
        if not (deadline := self.get_deadline(student, identity)):
            return unknown
        if time and not (time.tzinfo or self.zone):
            message = "the time of submission has no zone: set time_zone under [late] in hw3.toml"
            held = replace(unknown, problem=LateProblem.MISSING_TIME_ZONE, message=message)
            return held if has_penalty else unknown
        if not (time := self.get_submission_time(student, identity, time, order)):
            if self._find_time_rows(student, identity) is None and has_penalty:
                message = f"several rows of {self.times_file} may be this student's"
                return replace(unknown, problem=LateProblem.AMBIGUOUS_TIME, message=message)
            # Canvas marks all late uploads, so the others need no time.
            is_on_time = identity.lms == "canvas" and not (marked_late or order.is_emailed)
            if is_on_time or not has_penalty:
                return unknown
            message = self._describe_missing_time(student, order)
            return replace(unknown, problem=LateProblem.MISSING_TIME, message=message)

        time = time.replace(microsecond=0)
        is_late = time.timestamp() - deadline.timestamp() > self.grace.total_seconds()
        if self.conflict and self.due_date:
            extension = self.nbgrader_extensions.get(student, timedelta())
            if is_late or time > self.due_date + extension:
                return Lateness(problem=LateProblem.POLICY_CONFLICT, message=self.conflict)
        if not is_late:
            is_disputed = marked_late and time <= deadline == self.deadline
            return Lateness("marked late by the LMS, but on time here" if is_disputed else "")
        # Times in one zone subtract as wall-clock times, so a DST change does not start a new day.
        day_count = max(1, math.ceil((time - deadline) / DAY))
        text = f"{day_count} days late" if day_count > 1 else "1 day late"
        return Lateness(text, day_count * self.percent_per_day)

    def _describe_missing_time(self, student: str, order: UploadOrder) -> str:
        sheet = self.times_file or "a sheet named by `times` under [late] in hw3.toml"
        if (upload_count := order.earlier_count + 1 + order.later_count) > 1:
            sheet += f", with a row for each of {upload_count} uploads"
        return (
            "the late penalty needs the time of submission: run"
            f' hw3 grade --student {shlex.quote(student)} --time "DATE TIME", or give it in {sheet}'
        )

    def list_unmatched_entries(
        self, students: Students, left_out: Students = ()
    ) -> list[UnmatchedEntry]:
        """Return the entries that match no student. Raise KitError if one matches two."""
        timed = [person for person, time in self.times.items() if time]
        entries = []
        for index, people, template in [
            (self.extension_index, list(self.extensions), "hw3.toml: the extension for {0}"),
            (self.time_index, timed, "{1}, line {0.line}: the time for {0}"),
        ]:
            matched = _group_by_row(index, students if people else [])
            excluded = _group_by_row(index, left_out)
            for person in people:
                subject = template.format(person, self.times_file)
                if len(matched[person]) > 1:
                    raise KitError(
                        f"{subject} fits {' and '.join(matched[person])}. Write one of those"
                        " instead. If one is a mistyped ID, add it to leave_out in hw3.toml."
                    )
                if not (matched[person] or excluded[person]):
                    names = [value for _, value in person.ids] or [person.name]
                    message = f"{subject} names no student who has a submission"
                    entries.append(UnmatchedEntry(message, names if self.percent_per_day else []))
        return entries


def _group_by_row(index: PersonIndex, students: Students) -> dict[Person, list[str]]:
    by_row = defaultdict(list)
    for student, identity in students:
        for person in index.find_student(student, identity).people:
            by_row[person].append(student)
    return by_row


def _parse_setting(key: str, value: Any, zone: tzinfo) -> datetime:
    try:
        return LatePolicy(zone=zone).localize(parse_time(str(value), time_zones=(zone,)))
    except ValueError as error:
        raise KitError(f"{SECTION} {key}: {error}.") from error


def _parse_extensions(
    table: Mapping[str, Any], deadline: datetime, zone: tzinfo
) -> dict[Person, datetime]:
    extensions = {}
    for name, value in table.items():
        key, person = f"the extension for {name}", Person(0, (("any", name.strip()),), name.strip())
        if name in LateSettings.__struct_fields__:
            raise KitError(f"{SECTION} {name} must come before the line [late.extensions].")
        if isinstance(value, Mapping):
            raise KitError(f"{SECTION} {key}: put a name that has a dot in it inside quotes.")
        if isinstance(value, str | date) and not re.fullmatch(r"[\d.]{1,4}", str(value)):
            extensions[person] = _parse_setting(key, value, zone)
        else:
            day_count = validate_data(value, DayCount, f"{SECTION} {key}", strict=False)
            extensions[person] = deadline + day_count * DAY
    return extensions
