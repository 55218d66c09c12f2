"""The pages' requests, checked against nbgrader's own API and the course's files."""

import copy
import csv
import json
import shutil
import sqlite3
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlencode

import pytest
from bs4 import BeautifulSoup

from hw3_autograder import reports
from hw3_autograder.cli import demo
from hw3_autograder.course import Course
from hw3_autograder.errors import KitError
from hw3_autograder.files import read_notebook, serialize_notebook, write_file
from hw3_autograder.reports.links import get_anonymous_id
from hw3_autograder.store import manual_grades, repository
from hw3_autograder.web import jobs
from hw3_autograder.web.service import VIEWS, CourseService
from hw3_autograder.web.state import ServerContext
from kit import (
    find_cell_index,
    mark_in_formgrader,
    open_gradebook,
    read_grades,
    replace_in_file,
    run_hw3,
    set_points,
    submit_notebooks,
)
from lms.synthetic_lms import build_zip
from quick import quick  # noqa: F401
from web.answers import UNEXPLAINED_COSINE

STUDENTS = ["amara", "bao", "carlos", "emeka", "farid", "hiro", "jonas"]
POLICY = {"deadline": "2020-10-15T23:59:59", "time_zone": "Asia/Tokyo", "percent_per_day": "10"}


@pytest.fixture(scope="module")
def graded_course(pristine, factory, tmp_path_factory):
    root = shutil.copytree(pristine.root, tmp_path_factory.mktemp("web") / "course")
    notebooks = demo.build_class(factory)
    for student, name in {"bao": "overlap", "carlos": "agreement"}.items():
        cosine = UNEXPLAINED_COSINE.replace("overlap", name)
        notebooks[student] = factory.build_independent(student, cosine=cosine)
    notebooks["jonas"] = factory.build_independent("jonas", Q4="Small tables are fast.")
    submit_notebooks(root, **{student: notebooks[student] for student in STUDENTS})
    run_hw3("grade", "--course", root)
    shutil.rmtree(root / "submitted")
    return root


@pytest.fixture
def root(graded_course, tmp_path):
    return shutil.copytree(graded_course, tmp_path / "graded")


class Client:
    """A browser tab with a server of its own, as each marker has on a hub."""

    def __init__(self, root, author, runner):
        def run_job(course, job):
            if job.function is jobs.grade_submissions:
                job.options["runner"] = runner
            return jobs.run_job(course, job)

        self.root, self.author = root, author
        self.service, self.context = CourseService(Course(root), run_job), ServerContext()

    def send(self, request_name, status=200, **values):
        if request_name not in (*VIEWS, "lease_essays"):
            self.change_id = values.setdefault("change_id", uuid.uuid4().hex)
        body = {"page_id": self.author, "author": self.author, **values}
        actual_status, reply = self.service.handle_request(request_name, body, self.context)
        assert actual_status == status, reply
        while self.service.state.is_job_running:
            time.sleep(0.02)
        return reply

    def get_card(self, student, view="essays"):
        return self.send("get_card", view=view, item="Q4", id=get_anonymous_id(student))["card"]

    def get_page(self, name, **fields):
        return parse_html(self.send("get_page", name=name, form=urlencode(fields))["html"])

    def list_titles(self, view, query=""):
        rows = self.send("list_rows", view=view, item="Q4", query=query)["rows"]
        return [row["title"] for row in rows]

    def mark_essay(self, card, halves, comment="", **overrides):
        card = self.get_card(card) if isinstance(card, str) else card
        values = {key: card[key] for key in ("id", "item", "version")}
        return self.send(
            "mark_essay", **values | {"halves": halves, "comment": comment} | overrides
        )

    def set_points(self, student, item, points, reason="regrade request", **overrides):
        card = self.get_card(student, "students")
        values = {"item": item, "version": card["marks"][item]["version"], "points": points}
        return self.send(
            "set_points", id=card["id"], comment="", reason=reason, **values, **overrides
        )

    def get_group(self, item):
        rows = self.send("list_rows", view="groups", item="", query="")["rows"]
        (key,) = [row["id"] for row in rows if row["title"] == item]
        return self.send("get_card", view="groups", item="", id=key)["card"]

    def decide_group(self, card, points, comment="", **overrides):
        values = {"id": card["id"], "version": card["version"], "points": points}
        return self.send("decide_group", **values, comment=comment, **overrides)

    def lease_essays(self, count, held_ids=()):
        return self.send("lease_essays", item="Q4", held_ids=[*held_ids], last_id=None, count=count)

    def submit_form(self, document, action, status=200, **values):
        """Submit the first form of `document` that calls `action`, as a browser does."""
        form = document.select_one(f"form[data-action={action}]")
        fields = {field["name"]: field.get("value", "") for field in form.select("input[name]")}
        return self.send(action, status, **fields | values)

    def edit_student(self, student, action, status=200, **values):
        card = self.get_card(student, "students")
        return self.submit_form(
            parse_html(card["html"] + card["panel_html"]), action, status, **values
        )

    def upload_file(self, name, content):
        path = self.service.state.create_directory() / name
        write_file(path, content)
        self.service.state.uploads[path.parent.name] = path
        return path.parent.name

    def poll_grades(self):
        self.service.load_changes()
        self.service.publish_changes(jobs.run_job)
        return read_grades(self.root)


@pytest.fixture
def create_client(root, quick):  # noqa: F811
    return lambda author, directory=root: Client(directory, author, quick)


@pytest.fixture
def ann(create_client):
    return create_client("Ann")


def read_stored_grade(root, student, item="Q4"):
    with open_gradebook(root) as gradebook:
        grade = gradebook.find_grade(item, "hw3", "hw3", student)
        cell = item if item == "Q4" else f"{item}-answer"
        comment = gradebook.find_comment(cell, "hw3", "hw3", student)
        return grade.manual_score, comment.manual_comment, grade.needs_manual_grade


def read_scores(root, student_count):
    return [read_stored_grade(root, student)[0] for student in STUDENTS[:student_count]]


def parse_html(html):
    return BeautifulSoup(str(html).replace("template", "dialog"), "html.parser")


def extract_text(html):
    return " ".join(parse_html(html).get_text(" ").split())


def read_feedback(root, student):
    return parse_html(Course(root).get_feedback_path(student).read_text(encoding="utf-8"))


# Essays


@pytest.mark.parametrize(
    ("guide", "expected"),
    [
        ("Answer.\n\n1. One\n   goes on.\n2) Two\n\nHalves count.", ["One goes on.", "Two"]),
        ("1. A step\n2. Another\n\n**Guide**\n\n1. One\n\n2. Two", ["One", "Two"]),
        ("Any sensible answer. In\n2013 it was 300.", [manual_grades.DEFAULT_CRITERION]),
    ],
)
def test_criteria_are_the_last_numbered_list_of_the_guide(guide, expected):
    assert manual_grades.split_guide(guide)[0] == expected


def test_levels_follow_criteria_that_were_moved_or_reworded():
    match = manual_grades.match_reworded_criteria
    assert match({"a": 1, "b": 0.5, "c": 0}, ["c", "a", "B!"]) == [0, 1, 0.5]
    assert match({"a": 1, "b": 0.5}, ["a", "b", "c"]) == []


def test_a_mark_reaches_the_gradebook_grades_csv_and_the_feedback(root, ann):
    assert "amara" not in json.dumps(ann.get_card("amara"))
    ann.mark_essay("amara", [2, 2, 1, 0, 2], "What of *overfitting*?")
    assert read_stored_grade(root, "amara") == (3.5, "What of *overfitting*?", False)
    row = ann.poll_grades()["amara"]
    assert (row["status"], row["total"], row["Q4"]) == ("graded", "98.5", "3.5")
    lines = [extract_text(row) for row in read_feedback(root, "amara").select(".criteria tr")]
    assert [line.split()[0] for line in lines] == ["met", "met", "half", "not", "met"]
    assert "Training or prediction gets slower. 0.5 / 1" in lines[2]
    assert "Q4 awaits marking for 6" in (root / "report.html").read_text(encoding="utf-8")


def test_new_weights_apply_to_every_essay_keep_its_author_and_can_be_undone(
    root, ann, create_client
):
    create_client("Bob").mark_essay("amara", [2, 0, 0, 0, 1])
    ann.mark_essay("bao", [2, 2, 2, 2, 2])
    mark_in_formgrader(root, "carlos", "Q4", 2)
    ann.send("set_weights", item="Q4", weights=[3, 1, 1, 1, 0.5], seen_weights=[1] * 5)
    weights_change = ann.change_id
    ann.mark_essay("emeka", [1, 0, 0, 0, 0])
    assert read_scores(root, 4) == [3.25, 5, 2, 1.5]
    assert "marked by Bob" in ann.get_card("amara")["html"]
    ann.send("set_weights", 409, item="Q4", weights=[2] * 5, seen_weights=[1] * 5)
    ann.send("undo_change", target_id=weights_change)
    assert read_scores(root, 4) == [1.5, 5, 2, 0.5]


def test_marks_keep_their_fraction_when_only_the_points_change(root, ann, factory):
    ann.mark_essay("amara", [2, 2, 1, 0, 2], "Good.")
    ann.set_points("amara", "softmax", 1)
    ann.mark_essay("bao", [2] * 5)
    (root / "submitted/cut").mkdir(parents=True)
    (root / "submitted/cut/hw3.ipynb").write_text('{"cells": [')
    run_hw3("grade", "--course", root, status=1)
    ann.poll_grades()
    ann.set_points("cut", "Q4", 2)
    softmax_points = ann.get_card("amara", "students")["marks"]["softmax"]["max_points"]
    set_points(root, Q4=10, softmax=3 * softmax_points)
    submit_notebooks(root, bao=factory.build_solved(Q4="A rewritten essay."))
    run_hw3("grade", "--course", root, status=1)
    assert read_stored_grade(root, "cut")[0] == 4
    assert read_stored_grade(root, "amara") == (7, "Good.", False)
    assert read_stored_grade(root, "amara", "softmax")[0] == 3
    assert "slower. 1 / 2" in extract_text(read_feedback(root, "amara"))
    statuses = [read_grades(root)[student]["status"].split(";")[0] for student in STUDENTS[:2]]
    assert statuses == ["graded", "Q4 awaits marking"]


def test_comments_are_offered_again_and_reworded_for_everyone(root, ann):
    ann.mark_essay("amara", [0] * 5, "Say why.\n\nGood.")
    reply = ann.mark_essay("bao", [0] * 5, "Say why.")
    assert reply["summary"]["comments"]["Q4"] == ["Say why.", "Good."]
    ann.send("reword_comment", item="Q4", old_text="Say why.", new_text="Explain.")
    comments = [read_stored_grade(root, student)[1] for student in STUDENTS[:2]]
    assert comments == ["Explain.\n\nGood.", "Explain."]


def test_undo_restores_the_mark_unless_another_marker_has_changed_it(root, ann, create_client):
    ann.mark_essay("amara", [2] * 5, "Good.")
    ann.send("undo_change", target_id=ann.change_id)
    assert read_stored_grade(root, "amara") == (None, None, True)
    ann.mark_essay("amara", [2] * 5, change_id="first")
    ann.mark_essay({"id": "?", "item": "Q4", "version": ""}, [], change_id="first")  # a retry
    create_client("Bob").set_points("amara", "Q4", 1)
    ann.send("undo_change", 409, target_id="first")
    assert read_stored_grade(root, "amara")[0] == 1


def test_two_markers_never_hold_one_essay(create_client, monkeypatch):
    def lease_ids(client, count, held_ids=()):
        return [card["id"] for card in client.lease_essays(count, held_ids)["cards"]]

    ann, bob, cy = clients = [create_client(name) for name in ("Ann", "Bob", "Cy")]
    with ThreadPoolExecutor() as pool:
        leased = list(pool.map(lambda client: lease_ids(client, 3), clients))
    assert sorted(id for ids in leased for id in ids) == sorted(map(get_anonymous_id, STUDENTS))
    assert lease_ids(create_client("Dee"), 3) == []
    reply = bob.send("get_card", 400, view="essays", item="Q4", id=leased[0][0])
    assert reply["error"] == "Ann is marking this essay."
    assert "marking now: Ann, Bob" in extract_text(cy.get_page("overview"))

    with monkeypatch.context() as patch:
        patch.setattr(repository, "LEASE_SECONDS", -1)  # Ann's leases expire
        ann.lease_essays(0, leased[0])
    assert set(lease_ids(bob, 3, leased[1])) == set(leased[0])
    assert ann.lease_essays(0, leased[0])["lost_ids"] == leased[0]


def test_the_next_essay_is_the_most_similar_one(ann):
    copied_id, copy_id = map(get_anonymous_id, ["emeka", "farid"])
    reply = ann.send("lease_essays", item="Q4", held_ids=[copied_id], last_id=copied_id, count=1)
    assert [card["id"] for card in reply["cards"]] == [copy_id]


def test_a_mark_from_formgrader_is_overwritten_only_after_a_conflict(root, ann):
    card = ann.get_card("amara")
    mark_in_formgrader(root, "amara", "Q4", 2, "Thin.")
    reply = ann.mark_essay(card, [2] * 5, status=409)
    assert "Formgrader gave it 2 points" in reply["error"]
    assert read_stored_grade(root, "amara")[0] == 2
    ann.mark_essay(card, [2] * 5, version=reply["version"])
    history = extract_text(ann.get_card("amara", "students")["panel_html"])
    assert "2 → 5 marked again by criteria · Ann," in history and "Formgrader," in history


def test_a_mark_never_applies_to_an_essay_that_nobody_read(root, ann, factory):
    ann.mark_essay("amara", [2] * 5, "Good.")
    opened_card = ann.get_card("bao")
    submit_notebooks(
        root,
        amara=factory.build_solved(Q4="Another essay."),
        bao=factory.build_solved(Q4="A rewritten essay."),
    )
    run_hw3("grade", "--course", root)
    assert ann.mark_essay(opened_card, [2] * 5, status=409)["version"] == ""
    ann.send("set_weights", item="Q4", weights=[0.5] * 5, seen_weights=[1] * 5)
    grades = ann.poll_grades()
    assert grades["amara"]["status"] == grades["bao"]["status"] == "Q4 awaits marking"
    assert not read_feedback(root, "amara").select(".criteria, .comment")
    card = ann.get_card("amara")
    assert (card["halves"], card["points"]) == (None, None)
    assert "Ann gave an earlier essay" in card["html"]

    ann.mark_essay("amara", [2] * 5, "Good.")
    assert ann.poll_grades()["amara"]["status"] == "graded"
    assert extract_text(read_feedback(root, "amara").select_one(".comment")) == "Good."


def test_other_points_for_an_essay_keep_its_criteria_in_the_feedback(root, ann):
    ann.mark_essay("amara", [2, 2, 0, 0, 0])
    ann.set_points("amara", "Q4", 3)
    assert ann.poll_grades()["amara"]["Q4"] == "3"
    assert len(read_feedback(root, "amara").select(".criteria tr")) == 5
    ann.mark_essay("amara", [2] * 5)
    assert "marked again by criteria" in ann.get_card("amara", "students")["panel_html"]


# Failures


def test_marks_are_saved_while_hw3_grade_holds_the_lock(root, ann):
    with Course(root).locked():
        ann.mark_essay("amara", [2] * 5)
        assert read_stored_grade(root, "amara")[0] == 5
        assert ann.poll_grades()["amara"]["Q4"] == ""
    assert ann.poll_grades()["amara"]["Q4"] == "5"


def test_grades_csv_is_written_once_another_program_has_closed_it(ann, monkeypatch):
    def raise_permission_error(path, _):
        raise PermissionError(f"{path.name} is open")

    ann.mark_essay("amara", [2] * 5)
    with monkeypatch.context() as patch:
        patch.setattr(reports, "write_file", raise_permission_error)
        assert ann.poll_grades()["amara"]["Q4"] == ""
        assert "is open" in ann.send("get_summary")["summary"]["publish_error"]
    assert ann.poll_grades()["amara"]["Q4"] == "5"
    assert not ann.send("get_summary")["summary"]["publish_error"]


def test_a_stale_class_is_not_marked_until_the_page_has_regraded_it(root, ann):
    card, grades = ann.get_card("amara"), read_grades(root)
    replace_in_file(root / "hw3.toml", "seconds = 10", "seconds = 11")
    assert "awaits regrading" in ann.mark_essay(card, [2] * 5, status=409)["error"]
    assert ann.poll_grades() == grades
    assert "Next: grade what is due" in extract_text(ann.get_page("overview"))
    ann.send("start_grading")
    ann.mark_essay(card, [2] * 5)


def test_a_database_error_stores_nothing_and_is_reported(root, ann):
    card = ann.get_card("amara")
    with closing(sqlite3.connect(root / "gradebook.db")) as database:
        database.execute(
            "CREATE TRIGGER t BEFORE INSERT ON hw3_events BEGIN SELECT RAISE(FAIL,''); END"
        )
    assert "cannot be used" in ann.mark_essay(card, [2] * 5, status=503)["error"]
    assert read_stored_grade(root, "amara") == (None, None, True)


@pytest.mark.parametrize("points", [-1, 4.5, "three", float("nan")])
def test_impossible_points_are_refused(root, ann, points):
    ann.set_points("amara", "Z_1", points, status=400)
    assert read_stored_grade(root, "amara", "Z_1")[0] is None


def test_only_the_files_that_pages_link_to_are_served(root, ann):
    link = parse_html(ann.get_card("amara", "students")["panel_html"]).select_one("a[download]")
    assert json.loads(ann.service.read_file(link["href"].removeprefix("files/")))["cells"]
    assert b"amara" in ann.service.read_file("feedback/amara/hw3/hw3.html")
    for other_link in ("gradebook.db", "source/hw3/hw3.ipynb", "feedback/amara/../../hw3.toml"):
        with pytest.raises(KitError, match="has no file"):
            ann.service.read_file(other_link)


# Doubts and shared work


def test_a_corrected_answer_is_not_proposed_the_old_mark(root, ann, factory):
    ann.set_points("amara", "softmax", 0)
    rewritten = factory.solutions["softmax"].replace("shifted", "E")
    submit_notebooks(root, amara=factory.build_solved(softmax=rewritten))
    run_hw3("grade", "--course", root)
    ann.poll_grades()
    group = ann.get_group("softmax")
    assert "Ann gave 0" in group["html"]
    ann.decide_group(group, group["proposed_points"])
    assert float(ann.poll_grades()["amara"]["softmax"]) == group["max_points"]


def test_an_essay_that_a_release_never_asked_for_is_proposed_full_marks(
    course, factory, create_client
):
    old_notebook = factory.build_solved()
    source = read_notebook(course / "source/hw3/hw3.ipynb")
    added_cell = copy.deepcopy(source["cells"][find_cell_index(source, "Q4")])
    added_cell["metadata"]["nbgrader"]["grade_id"] = "Q5"
    source["cells"].append(added_cell | {"id": "Q5", "source": "1. Why."})
    (course / "source/hw3/hw3.ipynb").write_text(serialize_notebook(source), encoding="utf-8")
    ann = create_client("Ann", course)
    assert "changed since the last release" in extract_text(ann.get_page("release"))
    ann.send("start_release")
    submit_notebooks(course, ida=old_notebook, max=old_notebook)
    ann.send("start_grading")
    ann.decide_group(group := ann.get_group("Q5"), group["proposed_points"])
    assert [row["Q5"] for row in ann.poll_grades().values()] == ["5", "5"]


def test_a_doubt_shows_the_nearest_right_answer_and_proposes_a_mark(root, ann):
    group = ann.get_group("cosine")
    diff = parse_html(group["html"]).select_one(".diff")
    assert "return" in extract_text(diff.select(".removed")[-1])
    assert "def cosine" not in extract_text(diff.select(".removed, .added"))
    assert 0 < group["proposed_points"] < group["max_points"]
    ann.decide_group(group, group["proposed_points"])
    assert float(ann.poll_grades()["bao"]["cosine"]) == group["proposed_points"]


def test_one_decision_serves_the_group_later_arrivals_and_next_year(root, ann, factory, course):
    group = ann.get_group("cosine")
    assert group["member_count"] == 2
    assert "overlap" in group["html"] and "agreement" in group["html"]
    expected = (group["max_points"] / 2, "Why a cube?", False)
    ann.decide_group(group, *expected[:2])
    decision = ann.change_id
    assert {read_stored_grade(root, student, "cosine") for student in ("bao", "carlos")} == {
        expected
    }

    shutil.copy(root / "hw3-decisions.json", course)
    late_notebook = factory.build_solved(
        cosine=UNEXPLAINED_COSINE.replace("overlap", "amount"), Q4=""
    )
    submit_notebooks(root, late=late_notebook, bao=factory.build_solved())
    submit_notebooks(course, late=late_notebook)
    for directory in (root, course):
        run_hw3("grade", "--course", directory)
        assert read_stored_grade(directory, "late", "cosine") == expected
        assert read_grades(directory)["late"]["status"] == "graded"
    assert read_stored_grade(root, "bao", "cosine") == (None, None, False)  # now a right answer

    ann.send("undo_change", target_id=decision)
    assert "a person should check cosine" in ann.poll_grades()["late"]["status"]
    assert not (root / "hw3-decisions.json").exists()


def test_a_second_decision_conflicts_and_an_own_mark_overrides_the_group(root, ann, create_client):
    bob = create_client("Bob")
    anns_card, bobs_card = ann.get_group("cosine"), bob.get_group("cosine")
    ann.decide_group(anns_card, 0)
    assert ann.poll_grades()["bao"]["status"] == "Q4 awaits marking"
    assert "Ann" in bob.decide_group(bobs_card, 1, status=409)["error"]
    ann.set_points("bao", "cosine", 2)
    ann.decide_group(ann.get_group("cosine"), 1)
    assert [read_stored_grade(root, each, "cosine")[0] for each in ("bao", "carlos")] == [2, 1]


def test_shared_work_is_listed_and_shown_side_by_side(root, ann):
    with (root / "similar.csv").open(newline="", encoding="utf-8") as file:
        reasons = {(row["student"], row["other"]): row["why"] for row in csv.DictReader(file)}
    assert "essays in Q4" in reasons["emeka", "farid"]
    rows = ann.send("list_rows", view="shared", item="", query="")["rows"]
    assert len(rows) == len(reasons) > 1
    pages = [
        ann.send("get_card", view="shared", item="", id=row["id"])["card"]["html"] for row in rows
    ]
    assert any("<mark>the size of an embedding is like" in page for page in pages)
    assert any("stepped" in page and "target" in page for page in pages)


# One student


def test_a_student_is_found_and_a_mark_is_changed_with_a_reason(root, ann):
    assert ann.list_titles("students", "ÁMAR") == ["amara"]
    assert ann.list_titles("students", "is:review") == ["bao", "carlos"]
    ann.set_points("amara", "Z_1", 1, reason=" ", status=400)
    ann.set_points("amara", "Z_1", 1, reason="copied from the board")
    history = extract_text(ann.get_card("amara", "students")["panel_html"])
    assert "copied from the board" in history and "automatic" in history
    assert ann.poll_grades()["amara"]["total"] == "92"
    assert "from the board" not in read_feedback(root, "amara").text
    ann.set_points("amara", "Z_1", None)
    assert ann.poll_grades()["amara"]["total"] == "95"


def test_an_emailed_notebook_is_asked_about_compared_and_can_be_deselected(ann, factory):
    upload_id = ann.upload_file("hw3.ipynb", json.dumps(factory.build_solved("sum", Q4="")))
    ann.send("start_grading", upload_id=upload_id)
    page = ann.get_page("grade")
    assert "Whose notebook is hw3.ipynb?" in extract_text(page)
    ann.submit_form(page, "answer_question", 400)
    ann.submit_form(page, "answer_question", student="amara")
    ann.submit_form(page, "answer_question", 409, student="bao")  # a second marker's answer
    assert ann.poll_grades()["amara"]["status"] == "graded"
    attempts = parse_html(ann.get_card("amara", "students")["html"]).select_one("details")
    assert {"cross_entropy", "Q4"} <= {extract_text(cell) for cell in attempts.select("th")}
    ann.edit_student("amara", "select_attempt")
    row = ann.poll_grades()["amara"]
    assert (row["status"], row["total"]) == ("Q4 awaits marking", "95")


def test_an_override_needs_the_version_that_was_shown(ann, create_client):
    panel = parse_html(ann.get_card("amara", "students")["panel_html"])
    create_client("Bob").mark_essay("amara", [2] * 5)
    ann.submit_form(panel, "override_total", 409, total="50", reason="misconduct")
    ann.edit_student("amara", "override_total", total="50", reason="misconduct")
    assert ann.poll_grades()["amara"]["total"] == "50"
    ann.edit_student("amara", "override_total", total="", reason="cleared")
    assert ann.poll_grades()["amara"]["total"] == "100"


def test_a_student_is_left_out_taken_back_and_erased(root, ann):
    ann.mark_essay("emeka", [2] * 5)
    ann.edit_student("emeka", "set_excluded")
    assert "emeka" not in ann.poll_grades()
    assert ann.list_titles("students", "is:excluded") == ["emeka"]
    ann.edit_student("emeka", "set_excluded")
    assert ann.poll_grades()["emeka"]["Q4"] == "5"

    ann.edit_student("emeka", "set_excluded")
    ann.edit_student("emeka", "erase_student", 400, confirmation="yes")
    ann.edit_student("emeka", "erase_student", confirmation="emeka")
    assert ann.list_titles("students", "emeka") == []
    assert b"emeka" not in (root / "gradebook.db").read_bytes()


# The course


def test_the_late_policy_is_previewed_before_it_is_saved(root, ann):
    times = "Student,Submitted\namara,2020-10-17 09:00\nbao,2020-10-15 09:00\n"
    settings = (root / "hw3.toml").read_bytes()
    page = ann.get_page("deadline", **POLICY, upload_id=ann.upload_file("times.csv", times))
    assert [extract_text(cell) for cell in page.select("#preview td")][:2] == ["amara", "95 → 75"]
    assert (root / "hw3.toml").read_bytes() == settings
    ann.submit_form(page, "save_late_policy")
    ann.submit_form(page, "save_late_policy", 409)
    assert ann.poll_grades()["amara"]["total"] == "75"
    assert ann.list_titles("students", "is:time") == STUDENTS[2:]
    assert ann.get_page("deadline").select_one("[name=deadline]")["value"] == POLICY["deadline"]

    assert "hw3 grade" not in ann.get_card("jonas", "students")["panel_html"]

    ann.send("set_extension", student="AMARA", days="2")
    assert "2 extra days" in ann.get_card("amara", "students")["panel_html"]
    ann.edit_student("amara", "set_extension", days="1")
    assert ann.poll_grades()["amara"]["total"] == "85"
    ann.edit_student("jonas", "set_time", time="2020-10-15T12:00")
    assert "jonas" not in ann.list_titles("students", "is:time")
    ann.submit_form(ann.get_page("deadline"), "set_extension")  # its Remove button
    assert ann.poll_grades()["amara"]["total"] == "75"
    ann.submit_form(ann.get_page("deadline", deadline="", time_zone="UTC"), "save_late_policy")
    assert ann.poll_grades()["amara"]["total"] == "95"


@pytest.mark.parametrize(
    "values", [{"time_zone": "Mars/Olympus"}, {"percent_per_day": "ten"}, {"deadline": "soon"}]
)
def test_an_invalid_late_policy_changes_nothing(root, ann, values):
    page, settings = ann.get_page("deadline", **POLICY), (root / "hw3.toml").read_bytes()
    ann.submit_form(page, "save_late_policy", 400, form=urlencode(POLICY | values))
    assert (root / "hw3.toml").read_bytes() == settings


def test_an_export_is_not_offered_after_a_mark_has_changed(ann):
    ann.mark_essay("amara", [2] * 5)
    roster = "Username,hw3\n" + "".join(f"{student},\n" for student in STUDENTS)
    ann.send("start_export", upload_id=ann.upload_file("roster.csv", roster))
    ann.submit_form(ann.get_page("export"), "update_export")
    link = ann.get_page("export").select_one("a[download]")["href"]
    assert b"amara,100\nbao,\n" in ann.service.read_file(link.removeprefix("files/"))
    ann.mark_essay("amara", [0] * 5)
    page = ann.get_page("export")
    assert "Marks have changed since" in extract_text(page) and not page.select("a[download]")


def test_an_ambiguous_download_is_asked_about_with_its_file_name(ann, factory):
    files = {"team_7_313_9003_hw3.ipynb": json.dumps(factory.build_solved(Q4=""))}
    ann.send("start_grading", upload_id=ann.upload_file("submissions.zip", build_zip(files)))
    page = ann.get_page("grade")
    assert "team_7_313_9003_hw3.ipynb" in extract_text(page) and "--" not in extract_text(page)
    (button,) = [each for each in page.select("button") if "user 313" in each.text]
    ann.submit_form(page, "answer_question", choice=button["value"])
    assert ann.poll_grades()["canvas-313"]["total"] == "95"


def test_a_truncated_settings_file_is_asked_about(root, ann):
    ann.edit_student("emeka", "set_excluded")
    (root / "hw3.toml").write_bytes((root / "hw3.toml").read_bytes()[:60])
    label = ann.get_page("overview").select_one("button")["value"]
    assert label == "The version that hw3 last used"
    ann.send("resolve_course_question", label=label)
    assert "1 student left out" in extract_text(ann.get_page("overview"))


def test_a_submission_without_a_row_is_matched_once(ann):
    ann.mark_essay("amara", [2] * 5)
    roster = "Username,hw3\naokafor,\n" + "".join(f"{student},\n" for student in STUDENTS[1:])
    ann.send("start_export", upload_id=ann.upload_file("roster.csv", roster))
    page = ann.get_page("export")
    row_id = page.select("[name=row_id] option")[-1]["value"]
    job_id = page.select_one("[name=id]")["value"]
    ann.send("update_export", id=job_id, student="amara", row_id=row_id)
    ann.submit_form(ann.get_page("export"), "update_export")
    ann.send("start_export", upload_id=ann.upload_file("again.csv", roster))
    assert "1 row of “hw3” will be filled" in extract_text(ann.get_page("export"))


def test_every_page_of_a_new_course_leads_to_the_release(create_client, tmp_path):
    (tmp_path / "new").mkdir()
    client = create_client("Ann", tmp_path / "new")
    for name in ("overview", "grade", "deadline", "export"):
        assert client.get_page(name).select_one("a.primary")["href"] == "#release"
    assert client.get_page("release").select_one("form[data-action=start_release]")
    assert list((tmp_path / "new").iterdir()) == []


def test_pages_leave_the_gradebook_alone_during_the_first_release(create_client, tmp_path):
    course = Course(tmp_path / "new")
    with course.locked():
        write_file(course.root / "gradebook.db", "incomplete")
        client = create_client("Ann", course.root)
        client.service.load_changes()
        assert not client.send("get_summary")["summary"]["title"]
    assert (course.root / "gradebook.db").read_text() == "incomplete"


def test_the_release_page_builds_the_quiz_and_the_gradescope_zip(ann):
    ann.send("build_quiz", variant_count="2")
    ann.send("build_gradescope_zip")
    links = [link["href"] for link in ann.get_page("release").select("a[download]")]
    contents = [ann.service.read_file(link.removeprefix("files/")) for link in links]
    starts = [content.lstrip()[:2] for content in contents]
    assert starts == [b"PK", b"{\n", b"PK", b"<!", b"<!"]
