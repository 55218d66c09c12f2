"""Sheets in which a score could be written to the wrong cell, or on the wrong scale."""

import pytest

from hw3_autograder.errors import KitError
from hw3_autograder.lms.identity import Identity, Result
from lms.helpers import fill_file

IDA = Result("ida", Identity(), "graded", 95, 100, True, None)
MODIFIED = "Last modified (submission),Last modified (grade)"


@pytest.fixture
def fill_text(tmp_path):
    def fill_text(text, *results, **options):
        (tmp_path / "theirs.csv").write_bytes(text.encode())
        return fill_file(tmp_path / "theirs.csv", results or [IDA], **options)

    return fill_text


def test_moodle_group_named_by_a_number_is_not_a_participant(fill_text):
    group = Result("moodle-11", Identity("moodle", "1", {"moodle": "11"}), "", 95, 100, True, None)
    rows = "Participant 10,Ida Moss,1,,100\nParticipant 11,Bo Lind,2,,100\n"
    export = fill_text("Identifier,Full name,Group,Grade,Maximum Grade\n" + rows, group)
    assert [person.name for _, person in export.filled] == ["Ida Moss"]


@pytest.mark.parametrize(
    "text", ["Username,Note\nida,needs large print\n", "Username,HW1,HW2,Grade\nida,90,80,85\n"]
)
def test_column_with_other_content_is_not_detected(fill_text, text):
    with pytest.raises(KitError, match="no column that is named"):
        fill_text(text)


def test_replaced_text_is_reported(fill_text):
    assert "had see me" in fill_text("Username,HW3\nida,see me\n").notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Username,HW3 (out of 50)\nida,\n", "out of 50"),
        ("Username,HW3 (sur 20)\nida,\n", "out of 20"),
        ("Username,Out of,HW3\nida,20,\n", "out of 20"),
        ("Username,HW3,Barème\nida,,20\nbo,,20\nTotal,,40\n", "out of 20"),
        ("Student,ID,Section,HW 3 (81)\nPuntos posibles,,,20.00\nIda,7,A,\n", "out of 20"),
        ("Username,HW3/20\nida,\n", "out of 20"),
        ("Username,HW3 (20)\nida,\n", "out of 20"),
        ("Username,HW3,Höchstpunktzahl\nida,,20\nbo,,20\n", "out of 20"),
        ("Username,HW3,HW3 - Max Points\nida,,20.0\nbo,,20.0\n", "out of 20"),
        ("Username,HW3 [2 parts] [Total Pts: 50] |7\nida,\n", "out of 50"),
        ("Username,HW 3 Note <Numérique PointsMax:12 Poids:100>\nida,\n", "out of 12"),
        ("Username,HW3 (50 pts)\nida,\n", "out of 50"),
        ("Username,HW 3 [Gesamtpunktzahl: 50 Punkte] |77\nida,\n", "out of 50"),
        (
            f"Identificativo,Valutazione,Valutazione massima,{MODIFIED}\nPartecipante 1,,30,-,-\n",
            "of 30",
        ),
        (f'Identifier,Grade,Scale,{MODIFIED}\nParticipant 1,,"Fail\nPass",-,-\n', "on a scale"),
    ],
)
def test_different_maximum_is_detected(fill_text, text, message):
    with pytest.raises(KitError, match=message):
        fill_text(text)


def build_brightspace_heading(title, category):
    return f"{title} Points Grade <Numeric MaxPoints:100 Weight:5 Category:{category}>"


def test_brightspace_category_is_not_part_of_the_title(fill_text):
    quiz, homework = (
        build_brightspace_heading("Quiz 1", "Homework 3"),
        build_brightspace_heading("HW 3", "Labs and Notes"),
    )
    export = fill_text(f"Username,{quiz},{homework},End-of-Line Indicator\n#ida,,,#\n")
    assert export.data.splitlines()[1] == b"#ida,,95,#"
    with pytest.raises(KitError, match="no column that is named"):
        fill_text(f"Username,{quiz},End-of-Line Indicator\n#ida,,#\n")


@pytest.mark.parametrize("title", ["Quiz on word2vec", "Lab 2: word2vec", "HW 2 and HW 3"])
def test_other_work_on_the_same_subject_is_not_detected(fill_text, title):
    with pytest.raises(KitError, match="no column that is named"):
        fill_text(f"Username,{title}\nida,\n")


@pytest.mark.parametrize("maximum", ["1,000", "1.000", "1\xa0000", "1'000", "1,000.00", "1.000,00"])
def test_maximum_with_a_thousands_separator(fill_text, maximum):
    text = f'Username,"HW3 [Total Pts: {maximum} Score] |4"\nida,\n'
    with pytest.raises(KitError, match="out of 1000,"):
        fill_text(text)
    assert fill_text(text, scale=True).data.endswith(b"ida,950\n")


@pytest.mark.parametrize(
    "text",
    [
        "Username,HW3 [Total Pts: 12.125 Score] |4\nida,\n",
        "Username,HW3 [Total Pts: 0 Text] |4\nida,\n",
        "Username,End-of-Line Indicator,HW 3 Points Grade\n#ida,#,\n",
        "Student,ID,SIS Login ID,Section,HW 3 (100)\nMoss,7,ida,A,\n",
        "Identifier,Username,Grade\nParticipant 7,ida,\n",
    ],
)
def test_ambiguous_maximum_requires_an_answer(fill_text, text):
    for options in ({}, {"scale": True}):
        with pytest.raises(KitError, match="--out-of"):
            fill_text(text, **options)
    assert fill_text(text, out_of=20).data.endswith(b",19\n")
    assert fill_text(text, scale=False).data.endswith(b",95\n")


@pytest.mark.parametrize(
    "text",
    [
        "Username,HW4,HW3 (due 10/15)\nida,,\n",
        "Username,Homework (HW3),HW4\nida,,10\n",
        "Username,HW3,Total\nida,,0\n",
    ],
)
def test_other_numbers_in_a_roster_are_not_its_maximum(fill_text, text):
    assert b",95" in fill_text(text).data


MOODLE = "Identifier,Username,Grade,Maximum Grade\nParticipant 7,ida,,90.00\n"


def test_out_of_cannot_contradict_an_lms(fill_text):
    with pytest.raises(KitError, match="is out of 90, and the LMS"):
        fill_text(MOODLE, out_of=20)
    assert b",85.5," in fill_text(MOODLE, out_of=90).data


def test_score_that_the_lms_would_skip_or_cap_is_reported(fill_text):
    export = fill_text(MOODLE, scale=False)
    assert export.data == MOODLE.encode() and "Moodle would skip 95" in export.rows[0].reason
    heading = "HW 3 Points Grade <Numeric MaxPoints:90>"
    export = fill_text(f"Username,{heading},End-of-Line Indicator\n#ida,,#\n", scale=False)
    assert b",95," in export.data and "may be capped" in export.notes[0]
