import re
import tomllib
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbgrader.api import Assignment, SubmittedAssignment

from hw3_autograder.errors import KitError
from hw3_autograder.ingest import collect_submissions
from hw3_autograder.lms.identity import Identity
from hw3_autograder.lms.late import (
    SETTINGS_TEMPLATE,
    Lateness,
    LatePolicy,
    LateProblem,
    UploadOrder,
)
from hw3_autograder.lms.times import parse_time
from lms.synthetic_lms import Student, build_grade_rows, serialize_csv, write_files

# Berlin's clocks go back on 31 October 2032.
DEADLINE = datetime(2032, 10, 30, 17)
SETTINGS = {"deadline": DEADLINE, "time_zone": "Europe/Berlin", "percent_per_day": 10}
PLAIN = Identity()
CANVAS = Identity("canvas", "kimjo", {"canvas": "313"})
MOODLE = Identity("moodle", "Jo Kim", {"moodle": "313"})


@pytest.fixture
def make_policy(tmp_path):
    def make_policy(sheet=None, **changes):
        if sheet:
            (tmp_path / "t.csv").write_bytes(sheet.encode() if isinstance(sheet, str) else sheet)
            changes["times"] = "t.csv"
        return LatePolicy.from_settings(SETTINGS | changes, tmp_path)

    return make_policy


@pytest.mark.parametrize(
    ("time", "text", "total"),
    [
        (DEADLINE + timedelta(minutes=15, microseconds=5), "", 45),
        (DEADLINE + timedelta(minutes=15, seconds=1), "1 day late", 40),
        (datetime(2032, 10, 30, 15, 10, tzinfo=UTC), "", 45),
        (datetime(2032, 10, 30, 16, 0, tzinfo=UTC), "1 day late", 40),
        (datetime(2032, 10, 31, 16, 0, tzinfo=UTC), "1 day late", 40),  # 25 hours later
        (datetime(2032, 10, 31, 17, 0, 1), "2 days late", 35),
        (datetime(2032, 11, 30), "31 days late", 0),
    ],
)
def test_each_started_day_costs_a_share_of_the_maximum(make_policy, time, text, total):
    lateness = make_policy(grace_minutes=15).get_lateness("jo", PLAIN, time, False)
    assert (lateness.text, lateness.apply(45, 50), lateness.problem) == (text, total, None)


def test_numbers_may_be_quoted(make_policy):
    quoted = make_policy(percent_per_day="7.5", grace_minutes="15", extensions={"jo": "2"})
    assert quoted == make_policy(percent_per_day=7.5, grace_minutes=15, extensions={"jo": 2})


def test_lateness_without_a_penalty_is_only_displayed(make_policy, tmp_path):
    marked = LatePolicy.from_settings({}, tmp_path).get_lateness("jo", CANVAS, None, True)
    timed = make_policy(percent_per_day=0).get_lateness("jo", PLAIN, datetime(2032, 11, 1), False)
    assert (marked.text, marked.apply(45, 50), marked.problem) == ("late", 45, None)
    assert (timed.text, timed.apply(45, 50)) == ("2 days late", 45)


@pytest.mark.parametrize("deadline", [date(2032, 10, 30), "2032-10-30", "30 October 2032"])
def test_date_without_a_time_is_the_end_of_that_day(make_policy, deadline):
    assert make_policy(deadline=deadline).deadline.isoformat() == "2032-10-30T23:59:59+02:00"


@pytest.mark.parametrize("name", ["canvas-313", "313", "Kim, Jo", "jo kim"])
@pytest.mark.parametrize("extension", [2, "2032-11-01 17:00", datetime(2032, 11, 1, 17)])
def test_extension_moves_one_students_deadline(make_policy, name, extension):
    policy, time = make_policy(extensions={name: extension}), datetime(2032, 11, 2, 9)
    assert policy.get_lateness("canvas-313", CANVAS, time, True).text == "1 day late"
    assert policy.get_lateness("ife", PLAIN, time, True).text == "3 days late"
    assert policy.list_unmatched_entries([("canvas-313", CANVAS)]) == []


def test_extension_never_shortens_the_deadline(make_policy):
    policy = make_policy(extensions={"jo": "2032-10-20"})
    assert policy.get_lateness("jo", PLAIN, DEADLINE, False).text == ""


def test_entries_that_match_zero_or_two_students(make_policy):
    policy = make_policy("id,time\nifee,2032-10-30 12:00\n", extensions={"Jo Kim": 1})
    assert [
        entry.message.split(" names")[0]
        for entry in policy.list_unmatched_entries([("ife", PLAIN)])
    ] == [
        "hw3.toml: the extension for Jo Kim",
        "t.csv, line 2: the time for ifee",
    ]
    with pytest.raises(KitError, match="fits canvas-313 and moodle-313"):
        policy.list_unmatched_entries([("canvas-313", CANVAS), ("moodle-313", MOODLE)])


@pytest.mark.parametrize(
    ("identity", "marked", "sheet", "is_held"),
    [
        (CANVAS, True, None, True),
        (CANVAS, False, None, False),
        (MOODLE, False, None, True),
        (PLAIN, False, None, True),
        (PLAIN, False, "id,time\nife,2032-11-01 10:00\n", True),
        (PLAIN, False, "id,time\njo,-\n", True),
        (MOODLE, False, "name,time\nJo Kim,2032-11-01 10:00\nJo Kim,2032-10-01 10:00\n", True),
    ],
)
def test_missing_time_holds_the_total(make_policy, identity, marked, sheet, is_held):
    assert bool(make_policy(sheet).get_lateness("jo", identity, None, marked).problem) == is_held


@pytest.mark.parametrize(
    "sheet",
    [
        "student,submitted\njo,2032-11-02 21:07\n",
        "student,submitted\njo,2032-11-02T20:07:00Z\njo,2032-10-01 10:00\n",
        "Times\n\nUsername;Date;Time\nJO;02.11.2032;21:07\n",
        "id,Submitted At\njo,11/2/2032 9:07 PM\nife,10/30/2032 9:00 AM\n",
        "id,Submitted At\njo,2/11/32 21:07\nife,30/10/32 9:00\n",
        'id,timestamp\njo,"Dienstag, 2. November 2032, 21:07"\n',
        "id,timestamp\njo,2032/11/02 10:07:00 PM GMT+2\n",
    ],
)
def test_time_sheet_formats(make_policy, sheet):
    assert make_policy(sheet).get_submission_time("jo", PLAIN, None) == datetime(
        2032, 11, 2, 20, 7, tzinfo=UTC
    )


def test_moodle_worksheet_gives_times_and_the_download_has_priority(make_policy):
    policy = make_policy(serialize_csv(build_grade_rows("moodle", [Student("Jo", "Kim", 313)])[0]))
    assert (
        policy.get_submission_time("moodle-313", MOODLE, None).isoformat()
        == "2032-10-12T13:05:00+02:00"
    )
    assert policy.get_submission_time("moodle-313", MOODLE, DEADLINE) == policy.deadline


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"penalty": 1}, "unknown field `penalty`"),
        ({"time_zone": "EST"}, "Name a place"),
        ({"percent_per_day": "ten"}, "percent_per_day: Expected `float`"),
        ({"percent_per_day": float("nan")}, "percent_per_day: Expected `float` >= 0"),
        ({"deadline": "3/4/2032 17:00"}, "day or the month first"),
        ({"deadline": 5}, "not a date"),
        ({"extensions": {"jo": -1}}, "extension for jo"),
        ({"extensions": {"jo": {"kim": 1}}}, "inside quotes"),
        ({"times": "gone.csv"}, "no such file"),
        ({"sheet": "id,time\njo,3/4/2032 17:00\n"}, "line 2.*day or the month"),
        ({"sheet": "id,time\njo,2032-10-30\n"}, "line 2.*no time of day"),
        ({"sheet": "id,time\njo,17:00\n"}, "line 2.*not a date"),
        ({"sheet": "id,hw3\njo,3\n"}, "no single column"),
    ],
)
def test_invalid_settings_name_their_cause(make_policy, changes, cause):
    with pytest.raises(KitError, match=cause):
        make_policy(**changes)


@pytest.mark.parametrize("missing", ["deadline", "time_zone"])
def test_penalty_requires_a_deadline_and_a_zone(tmp_path, missing):
    with pytest.raises(KitError, match=f"needs a {missing}"):
        LatePolicy.from_settings(
            {key: value for key, value in SETTINGS.items() if key != missing}, tmp_path
        )


def test_template_is_valid_once_uncommented(tmp_path):
    assert tomllib.loads(SETTINGS_TEMPLATE) == {}
    text = re.sub(r"(?m)^# ?", "", SETTINGS_TEMPLATE[SETTINGS_TEMPLATE.index("# [late]") :])
    (tmp_path / "times.csv").write_text("id,submitted\n")
    policy = LatePolicy.from_settings(tomllib.loads(text)["late"], tmp_path)
    assert (policy.percent_per_day, len(policy.extensions)) == (10, 2)


@settings(derandomize=True, deadline=None)
@given(st.integers(-3000, 9000), st.integers(0, 3000), st.integers(0, 100))
def test_later_submission_never_raises_the_total(tmp_path_factory, minutes, delay, total):
    policy = LatePolicy.from_settings(SETTINGS, tmp_path_factory.getbasetemp())
    times = [
        DEADLINE.replace(tzinfo=UTC) + timedelta(minutes=offset)
        for offset in (minutes, minutes + delay)
    ]
    first, second = (
        policy.get_lateness("jo", PLAIN, time, False).apply(total, 100) for time in times
    )
    assert 0 <= second <= first <= total


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2032-10-15 23.59", "2032-10-15T23:59:00"),
        ("2032-10-15 0.00", "2032-10-15T00:00:00"),
        ("2032-10-15 23.59+02:00", "2032-10-15T23:59:00+02:00"),
        ("15.10.2032 9.30", "2032-10-15T09:30:00"),
        ("15 Oct 2032 11.59 pm", "2032-10-15T23:59:00"),
        ("Fri 15.10.32", "2032-10-15T23:59:59"),
        ("2032-10-15 23:59:30.50", "2032-10-15T23:59:30.500000"),
    ],
)
def test_time_of_day_with_a_dot(text, expected):
    assert parse_time(text).isoformat() == expected


@pytest.mark.parametrize(
    "text",
    [
        "2032-10-15 23.5",
        "2032-10-15 23.75",
        "2032-10-15 23:59.5",
        "2032-10-15 23,59",
        "2032-10-15 17-00",
        "203210150123",
    ],
)
def test_ambiguous_time_of_day_is_rejected(text):
    with pytest.raises(ValueError, match="write it like"):
        parse_time(text)


def test_single_row_applies_to_a_resubmission_only_if_newer_than_the_previous_import(make_policy):
    policy = make_policy("Name,Submitted\nJo Kim,2032-11-02 09:00\n")
    seen_before, seen_after = (datetime(2032, 11, day, tzinfo=UTC) for day in (1, 3))
    assert (
        policy.get_lateness("jo", MOODLE, None, False, UploadOrder(1, 0, seen_before)).percent == 30
    )
    assert policy.get_lateness("jo", MOODLE, None, False, UploadOrder(1, 0, seen_after)).problem
    assert policy.get_lateness("jo", MOODLE, None, False, UploadOrder(0, 1)).problem


def test_time_sheet_with_a_dotted_time(make_policy):
    policy = make_policy("id,time\njo,2032-10-31 10.30\n")
    assert policy.get_submission_time("jo", PLAIN, None).strftime("%d %H:%M") == "31 10:30"


def collect_timestamp(directory, stamp, policy):
    write_files({"jo/hw3/hw3.ipynb": "{}", "jo/hw3/timestamp.txt": stamp}, directory / "submitted")
    with collect_submissions(directory / "submitted", time_zones=policy.time_zones) as collection:
        return collection.submissions[0]


@pytest.mark.parametrize(
    "zone", ["Asia/Shanghai", "Asia/Kolkata", "Asia/Manila", "Europe/Dublin", "Asia/Singapore"]
)
@pytest.mark.parametrize(("clock", "expected"), [((19, 30), ""), ((20, 0), "1 day late")])
def test_exchange_timestamp_is_read_in_the_course_zone(
    make_policy, tmp_path, zone, clock, expected
):
    policy = make_policy(deadline="2032-07-15 19:59", time_zone=zone)
    stamp = datetime(2032, 7, 15, *clock, 0, 1, ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M:%S.%f %Z")
    time = datetime.fromisoformat(collect_timestamp(tmp_path, stamp, policy).time.isoformat())
    assert policy.get_lateness("jo", PLAIN, time, False) == Lateness(expected, 10 * bool(expected))


def test_abbreviation_of_another_zone_is_resolved_only_if_unique_or_configured(
    make_policy, tmp_path
):
    policy, stamp = make_policy(), "2032-01-15 19:30:00.000000 {}".format
    utc = datetime(2032, 1, 15, 10, 30, tzinfo=UTC)
    assert collect_timestamp(tmp_path, stamp("JST"), policy).time == utc
    submission = collect_timestamp(tmp_path, stamp("CST"), policy)
    assert submission.time is None and "CST does not identify one time zone" in submission.notes[0]
    policy = policy.with_nbgrader(None, {}, {"Exchange": {"timezone": "Asia/Shanghai"}})
    assert collect_timestamp(tmp_path, stamp("CST"), policy).time == utc + timedelta(hours=1)


@pytest.mark.parametrize(
    ("stamp", "expected"),
    [
        ("20321015012345678", "2032-10-15T01:23:45.678000+00:00"),
        ("20321015201500123", "2032-10-15T20:15:00.123000+00:00"),
        ("2032-10-15T20:15:00.123Z", "2032-10-15T20:15:00.123000+00:00"),
    ],
)
def test_sakai_timestamps(make_policy, tmp_path, stamp, expected):
    assert collect_timestamp(tmp_path, stamp, make_policy()).time.isoformat() == expected


DUE_DATE = datetime(2032, 10, 30, 15)  # DEADLINE in UTC, as nbgrader stores it
ZERO_PENALTY = {"LateSubmissionPlugin": {"penalty_method": "zero"}}


@given(st.integers(-200_000, 200_000), st.integers(0, 200_000))
def test_zero_penalty_agrees_with_nbgrader(seconds, extension_seconds):
    time, extension = DUE_DATE + timedelta(seconds=seconds), timedelta(seconds=extension_seconds)
    assignment = Assignment(name="hw3", duedate=DUE_DATE)
    oracle = SubmittedAssignment(assignment=assignment, timestamp=time, extension=extension)
    policy = LatePolicy(zone=ZoneInfo("Europe/Berlin"))
    policy = policy.with_nbgrader(DUE_DATE, {"jo": extension}, ZERO_PENALTY)
    lateness = policy.get_lateness("jo", PLAIN, time.replace(tzinfo=UTC), False)
    assert lateness.apply(102, 100) == (0 if oracle.total_seconds_late else 102)


@pytest.mark.parametrize(
    ("due_date", "config", "cause"),
    [
        (DUE_DATE, ZERO_PENALTY, "are both set"),
        (DUE_DATE, {"AssignLatePenalties": {"plugin_class": "late.Mine"}}, "plugin_class"),
        (DUE_DATE + timedelta(days=3), {}, "2032-11-02 16:00 CET, differs"),
        (DUE_DATE - timedelta(hours=2), {}, "2032-10-30 15:00 CEST, differs"),
    ],
)
def test_conflict_with_nbgrader_holds_only_late_totals(make_policy, due_date, config, cause):
    policy = make_policy().with_nbgrader(due_date, {}, config)
    first_deadline = min(due_date, DUE_DATE).replace(tzinfo=UTC)
    assert policy.get_lateness("jo", PLAIN, first_deadline, False) == Lateness()
    lateness = policy.get_lateness("jo", PLAIN, first_deadline + timedelta(hours=1), False)
    assert lateness.problem == LateProblem.POLICY_CONFLICT and cause in lateness.message


def test_nbgrader_extension_applies_to_the_penalty_in_the_settings(make_policy):
    policy = make_policy(grace_minutes=15, extensions={"ife": 1})
    policy = policy.with_nbgrader(DUE_DATE, {"jo": timedelta(days=3)}, {})
    time = DEADLINE + timedelta(days=2)
    percents = [
        policy.get_lateness(name, PLAIN, time, False).percent for name in ("jo", "ife", "bo")
    ]
    assert percents == [0, 10, 20]
    assert policy.get_last_deadline() == datetime(2032, 11, 2, 15, 15, tzinfo=UTC)


def test_nbgrader_penalty_requires_a_time_with_a_zone():
    policy = LatePolicy().with_nbgrader(DUE_DATE, {}, ZERO_PENALTY)
    assert policy.get_lateness("jo", PLAIN, None, False).problem == LateProblem.MISSING_TIME
    assert (
        policy.get_lateness("jo", PLAIN, DEADLINE, False).problem == LateProblem.MISSING_TIME_ZONE
    )


@pytest.mark.parametrize("text", ["2032-07-15 19:30 PST", "July 15, 2032 7:30 PM PST"])
def test_standard_time_abbreviation_in_summer_is_not_another_continent(make_policy, text):
    policy = make_policy(deadline=text, time_zone="America/Los_Angeles")
    assert policy.deadline == datetime(2032, 7, 16, 3, 30, tzinfo=UTC)
    with pytest.raises(KitError, match="PST does not identify one time zone"):
        make_policy(deadline=text)


MANUAL = (Path(__file__).parents[2] / "docs/lms.md").read_text(encoding="utf-8")


def test_totals_in_the_manual(tmp_path):
    (tmp_path / "times.csv").write_text("id,submitted\n")
    table = tomllib.loads(re.search(r"```toml\n(.*?)```", MANUAL, re.S)[1])["late"]
    policy = LatePolicy.from_settings(table, tmp_path)
    examples = re.findall(r"(?m)^\| `(\S+)` \| `(.+?)` \| (\d+) \|", MANUAL)
    assert len(examples) == 7
    for student, text, total in examples:
        lateness = policy.get_lateness(student, PLAIN, parse_time(text), False)
        assert lateness.apply(90, 100) == int(total), text


@pytest.mark.parametrize(
    ("identity", "marked_late", "order", "times", "expected"),
    [
        (CANVAS, True, UploadOrder(), ["15 22:00"], "marked late by the LMS, but on time here"),
        (MOODLE, False, UploadOrder(1), ["15 20:00", "17 09:00"], "2 days late"),
        (CANVAS, True, UploadOrder(has_on_time_uploads=True), ["17 09:00"], "2 days late"),
    ],
)
def test_uploads_in_the_manual(make_policy, identity, marked_late, order, times, expected):
    sheet = "id,submitted\n" + "".join(f"jo,2032-10-{time}\n" for time in times)
    policy = make_policy(sheet, deadline="2032-10-15")
    assert policy.get_lateness("jo", identity, None, marked_late, order).text == expected


@given(
    st.datetimes(datetime(2032, 3, 1), datetime(2032, 3, 3)),
    st.sampled_from(["%A, %d %B %Y, %I:%M %p", "%d.%m.%Y %H:%M", "%b %d %Y %H:%M:%S +05:30"]),
)
def test_parse_time_inverts_strftime(time, time_format):
    text = time.strftime(time_format)
    assert parse_time(text) == datetime.strptime(text, time_format.replace("+05:30", "%z"))
