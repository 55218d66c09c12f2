"""A file's student is confirmed by the download or asked for, and two people are never merged."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hw3_autograder.ingest import collect_submissions
from hw3_autograder.lms.feedback import name_pages
from hw3_autograder.lms.identity import Identity, Result
from hw3_autograder.lms.questions import InputRequiredError
from lms.helpers import fill_file, make_result
from lms.synthetic_lms import Student, build_grade_rows, build_zip, serialize_csv, write_files

TEAM_FILE = "team_7_313_9003_hw3.ipynb"


def collect_paths(directory, paths, **options):
    """Return each student's path. The content of each file is its own path."""
    (directory / "submissions.zip").write_bytes(build_zip({path: path for path in paths}))
    with collect_submissions(directory / "submissions.zip", **options) as collection:
        return {item.student: item.read().decode() for item in collection.submissions}


@pytest.mark.parametrize(
    ("path", "others", "student"),
    [
        (TEAM_FILE, ["kimjo_400_9001_hw3.ipynb"], "canvas-313"),
        (TEAM_FILE, ["team_8_20_9004_hw3.ipynb", "team_9_5_9005_hw3.ipynb"], "canvas-313"),
        ("team_7_LATE_313_9003_hw3.ipynb", [], "canvas-313"),
        ("team_07_313_9003_hw3.ipynb", [], "canvas-313"),
        ("lisam_313_9003_20321234_hw3.ipynb", ["kimjo_400_9001_hw3.ipynb"], "canvas-313"),
        ("lisam_LATE_313_9003_9004_hw3.ipynb", [], "canvas-313"),
    ],
)
def test_canvas_user_is_confirmed_by_the_other_names(tmp_path, path, others, student):
    assert collect_paths(tmp_path, [path, *others])[student] == path


@pytest.mark.parametrize("others", [[], ["kimjo_400_9_hw3.ipynb"], ["red_1_20_9004_hw3.ipynb"]])
def test_ambiguous_canvas_name_is_asked_for(tmp_path, others):
    with pytest.raises(InputRequiredError, match="--name-format canvas-groups") as raised:
        collect_paths(tmp_path, [TEAM_FILE, *others], known_students=["canvas-7"])
    assert "--" not in raised.value.question
    for choice, student in zip(raised.value.choices, ["canvas-7", "canvas-313"], strict=True):
        assert collect_paths(tmp_path, [TEAM_FILE, *others], **choice.answer)[student] == TEAM_FILE


@pytest.mark.parametrize(("user", "expected"), [("7", ["", ""]), ("313", ["", "80"])])
def test_stored_group_number_does_not_match_a_user(tmp_path, user, expected):
    rows, _ = build_grade_rows("canvas", [Student("Ife", "Obi", 7), Student("Jo", "Kim", 313)])
    identity = Identity("canvas", "team" if user == "7" else "team_7", {"canvas": user}, TEAM_FILE)
    result = Result(f"canvas-{user}", identity, "", 80, 100, True, None)
    write_files({"g.csv": serialize_csv(rows)}, tmp_path)
    assert [row.new_value for row in fill_file(tmp_path / "g.csv", [result]).rows] == expected


@pytest.mark.parametrize(
    "expected",
    [
        {
            "ana@x.org": "ana@x.org_1_wordvec_1_4_hw3.ipynb",
            "bo@x.org": "bo@x.org_1_wordvec_1_2_hw3.ipynb",
        },
        {"bo_1_wordvec_1_2_hw3": "bo_1_wordvec_1_2_hw3.ipynb"},
        {f"{name}_1_hw3": f"{name}_1_hw3.ipynb" for name in ("ana_2031234", "bo_2031235")},
        {
            "canvas-1 ana": "ana_1_11_hw3.ipynb",
            "canvas-1 bo": "bo_1_12_hw3.ipynb",
            "canvas-2": "cy_2_13_hw3.ipynb",
            "canvas-3": "di_3_14_hw3.ipynb",
        },
        {
            "moodle-7 Owls": "Owls_7_assignsubmission_file/hw3.ipynb",
            "moodle-7 Ife O": "Ife O_7_assignsubmission_file/hw3.ipynb",
        },
        {
            "Essay_a_x": "Essay_a_x_attempt_2032-10-02-09-00-00_hw3.ipynb",
            "HW_b_x": "HW_b_x_attempt_2032-10-02-09-00-00_hw3.ipynb",
        },
    ],
)
def test_two_people_are_not_merged(tmp_path, expected):
    assert collect_paths(tmp_path, expected.values()) == expected


def test_blackboard_username_without_a_receipt_is_resolved_by_known_students(tmp_path):
    paths = ["HW_a_x_attempt_2032-10-02-09-00-00_hw3.ipynb"]
    assert list(collect_paths(tmp_path, paths, known_students=["x", "a_x"])) == ["a_x"]


@given(
    st.lists(
        st.from_regex(r"[a-c]{1,2}(@x\.org|_[1-3])?", fullmatch=True), min_size=1, unique=True
    ),
    st.sampled_from(["_{0}_{1}_hw3", "_1_{1}_hw3", "_1_wordvec_1_{1}_hw3", "_{0}_1_hw3"]),
)
def test_each_name_is_its_own_student_or_a_question(tmp_path_factory, names, template):
    paths = [f"{name}{template.format(i + 40, i + 900)}.ipynb" for i, name in enumerate(names)]
    try:
        by_student = collect_paths(tmp_path_factory.getbasetemp(), paths)
    except InputRequiredError as error:
        assert len(error.choices) == 2
    else:
        assert len(set(by_student.values())) == len(by_student)
        assert len(by_student) == len(paths) or any("@" in name for name in names)


WORKSHEET = "Identifier,Full name,{},Grade\nParticipant 8,Jo Kim,Red,\nParticipant 7,Sam Li,Blue,\n"


def test_moodle_group_feedback_has_the_group_id(tmp_path):
    results = [
        Result(
            name, Identity("moodle", name, {"moodle": number}), "", 80, 100, True, tmp_path / name
        )
        for name, number in [("Red", "7"), ("Blue", "8")]
    ]
    write_files({"g.csv": WORKSHEET.format("Group")}, tmp_path)
    pages, _ = name_pages(fill_file(tmp_path / "g.csv", results, scale=False).filled)
    assert {name.split("_")[1]: page.name for name, page in pages.items()} == {
        "7": "Red",
        "8": "Blue",
    }


@pytest.mark.parametrize(
    ("heading", "expected"),
    [("Group", "moodle-8.html"), ("Room", "Jo Kim_8_assignsubmission_file_/hw3-feedback.html")],
)
def test_emailed_work_has_a_participant_number_only_without_groups(tmp_path, heading, expected):
    write_files({"g.csv": WORKSHEET.format(heading)}, tmp_path)
    result = Result("moodle-8", Identity(), "", 80, 100, True, tmp_path)
    pages, _ = name_pages(fill_file(tmp_path / "g.csv", [result], scale=False).filled)
    assert list(pages) == [expected]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"groups": {"jo": ["sam"]}}, ["80", "80", ""]),
        ({"groups": {"jo": ["Li, Sam", "ife"]}}, ["80", "80", "80"]),
        ({"matches": {"jo": ["sam"]}}, ["", "80", ""]),
        ({"groups": {"jo": ["nobody"]}}, ["80", "", ""]),
    ],
)
def test_groups_add_rows_and_matches_replace_them(tmp_path, options, expected):
    write_files({"g.csv": "id,name,hw3\njo,Jo Kim,\nsam,Sam Li,\nife,Ife O,\n"}, tmp_path)
    export = fill_file(tmp_path / "g.csv", [make_result("jo")], **options)
    assert [row.new_value for row in export.rows] == expected
    assert export.is_complete == ("nobody" not in str(options))


def test_member_of_two_groups_is_pending(tmp_path):
    write_files({"g.csv": "id,hw3\njo,\nsam,\nife,\n"}, tmp_path)
    results = [make_result("jo"), make_result("ife", 70)]
    export = fill_file(tmp_path / "g.csv", results, groups={"jo": ["sam"], "ife": ["sam"]})
    assert ([row.new_value for row in export.rows], export.is_complete) == (["80", "", "70"], False)


def test_canvas_upload_under_another_name_is_reported_as_a_possible_group(tmp_path):
    rows, _ = build_grade_rows("canvas", [Student("Ife", "Obi", 7), Student("Jo", "Kim", 313)])
    path = write_files({"g.csv": serialize_csv(rows)}, tmp_path) / "g.csv"
    results = [
        make_result("canvas-7", 80, "canvas", "obiife", canvas="7"),
        make_result("canvas-313", 80, "canvas", "owls", canvas="313"),
    ]
    [note] = fill_file(path, results).notes
    assert note.startswith("Kim, Jo (313) submitted as owls")
