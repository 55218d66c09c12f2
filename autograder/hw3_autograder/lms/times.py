"""Parse dates and times, and read the instructor's sheet of submission times."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

lazy import dateparser

from hw3_autograder.errors import KitError
from hw3_autograder.lms import formats
from hw3_autograder.lms.roster import Person, Roster
from hw3_autograder.lms.sheets import read_sheet

ADVICE = "write it like 2032-10-15 16:45"
ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?([+-]\d\d:?\d*|[A-Z]*)")
MINUTES = re.compile(r"(?<![\d:+-])(\d\d?):([0-5]\d)")
SAKAI_TIME = re.compile(r"\d{17}")
DAY_AND_MONTH = re.compile(r"(?<![\d/.:-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?![\d:])")


def parse_time(
    text: str,
    time_format: str = "",
    day_first: bool | None = None,
    time_zones: tuple[tzinfo, ...] = (),
    requires_clock: bool = False,
) -> datetime:
    """Return the time in `text`, in any language, or raise ValueError. A date means its end.

    `time_format` is the strptime format that an LMS uses in English. `time_zones` are the zones
    that an abbreviation such as CST may refer to, in order of preference.
    """
    text = " ".join(text[:200].split())
    # Machine formats come first, because dateparser is too slow for a whole class.
    if time_format := "%Y%m%d%H%M%S%f" if SAKAI_TIME.fullmatch(text) else time_format:
        with suppress(ValueError):
            return datetime.strptime(text, time_format)
    if (match := ISO_TIME.fullmatch(text)) and match[2] not in ("AM", "PM"):
        if match[2].isalpha():
            return _apply_abbreviation(datetime.fromisoformat(match[1]), match[2], time_zones)
        return datetime.fromisoformat(match[1] + match[2])

    date_order = "YMD" if re.match(r"\d{4}\D", text) else ""
    if match := DAY_AND_MONTH.search(text):
        own_order = detect_day_first([text])
        day_first = day_first if own_order is None else own_order
        if day_first is None and int(match[1]) != int(match[3]):
            raise ValueError(f"{text!r} may have the day or the month first; {ADVICE}")
        date_order = "DMY" if day_first else "MDY"
    # Without their minutes, the times of a class have few distinct values, which are cached.
    minutes = MINUTES.search(text)
    parsed = _parse_natural_language(MINUTES.sub(r"\1:00", text[:80], count=1), date_order)
    if parsed.date_obj is None or len(text) > 80:
        raise ValueError(f"{text[:80]!r} is not a date and time; {ADVICE}")
    if requires_clock and parsed.period != "time":
        raise ValueError(f"{text!r} has no time of day; {ADVICE}")
    time = parsed.date_obj + timedelta(minutes=int(minutes[2]) if minutes else 0)
    if parsed.period != "time":
        time = time.replace(hour=23, minute=59, second=59)
    zone_name = time.tzname() or ""
    return _apply_abbreviation(time, zone_name, time_zones) if zone_name.isalpha() else time


@lru_cache(maxsize=4096)
def _parse_natural_language(text: str, date_order: str) -> Any:
    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"], "RETURN_TIME_AS_PERIOD": True}
    settings |= {"DATE_ORDER": date_order} if date_order else {}
    return dateparser.DateDataParser(settings=settings).get_date_data(text)


def _apply_abbreviation(time: datetime, name: str, time_zones: tuple[tzinfo, ...]) -> datetime:
    """Give `time` the offset that `name` has in one of `time_zones`, or else in every zone."""
    offset = _find_offset(name, time.year, time_zones)
    if offset is None:
        raise ValueError(
            f"{name} does not identify one time zone; set time_zone under [late] in hw3.toml to the"
            " zone that is meant, or write an offset such as +08:00"
        )
    return time.replace(tzinfo=timezone(offset))


@lru_cache
def _find_offset(name: str, year: int, time_zones: tuple[tzinfo, ...]) -> timedelta | None:
    if name in ("Z", "UTC", "GMT"):
        return timedelta()
    days = [datetime(year, month, 1) for month in (1, 7)]  # with and without DST
    for zones in [*([zone] for zone in time_zones), map(ZoneInfo, list_zone_names().values())]:
        offsets = {
            zone.utcoffset(day) for zone in zones for day in days if zone.tzname(day) == name
        }
        if len(offsets) == 1:
            return offsets.pop()
    return None


@cache
def list_zone_names() -> dict[str, str]:
    """Return UTC and the zones of places, by lower-case name. EST and its like ignore DST."""
    return {name.lower(): name for name in available_timezones() if "/" in name or name == "UTC"}


def find_zone(name: str) -> ZoneInfo | None:
    known_name = list_zone_names().get(name.strip().replace(" ", "_").lower())
    return ZoneInfo(known_name) if known_name else None


def detect_day_first(texts: Iterable[str]) -> bool | None:
    """Return whether dates such as 25/3/2032 show that the day is first, or None if unknown."""
    orders = {
        int(match[3]) <= 12
        for match in map(DAY_AND_MONTH.search, texts)
        if match and (match[2] == "." or max(int(match[1]), int(match[3])) > 12)
    }
    return orders.pop() if len(orders) == 1 else None


def read_times(path: Path, time_zones: tuple[tzinfo, ...] = ()) -> dict[Person, datetime | None]:
    """Return the time in each row of the sheet at `path`. A blank or a dash gives None."""
    roster = Roster(read_sheet(path))
    columns = _find_time_columns(roster)
    texts = {
        row.line: " ".join(map(row.get_cell, columns)).strip(" -") for row in roster.sheet.rows
    }
    day_first = detect_day_first(texts.values())
    times: dict[Person, datetime | None] = dict.fromkeys(roster.people)
    for person in (person for person in roster.people if texts[person.line]):
        try:
            times[person] = parse_time(texts[person.line], "", day_first, time_zones, True)
        except ValueError as error:
            raise KitError(f"{path.name}, line {person.line}: {error}.") from error
    return times


def _find_time_columns(roster: Roster) -> list[int]:
    """Return the column of submission times, or a column of dates and one of times of day."""
    sheet = roster.sheet
    if roster.moodle and roster.moodle.submitted is not None:
        return [roster.moodle.submitted]
    if columns := next(filter(None, map(sheet.find_columns, formats.TIME_COLUMNS)), None):
        if len(columns) > 1:
            raise KitError(f"{sheet.name} has several columns of submission times. Keep one.")
        return columns
    dates, clocks = map(sheet.find_columns, [formats.DATE_COLUMN, formats.CLOCK_COLUMN])
    if max(len(dates), len(clocks)) == 1:
        return dates + clocks
    raise KitError(
        f"{sheet.name} has no single column of submission times. Its headings are "
        f"{', '.join(sheet.headings[:12])}. Rename that column to Submitted."
    )
