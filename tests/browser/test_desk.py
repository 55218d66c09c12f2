"""The marking desk of `hw3 mark` in Chromium, by keyboard."""

import shutil
import urllib.error
import urllib.request
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from browser.desk_driver import click_button, open_tab, run_desk
from hw3_autograder.cli.synthetic import ESSAY
from hw3_autograder.lms.sheets import MAX_SHEET_BYTES
from hw3_autograder.web.service import ACTIONS
from kit import open_gradebook, read_grades, run_hw3, submit_notebooks
from web.answers import UNEXPLAINED_COSINE

MARKUP = "<script>window.ran=1</script><img src=x onerror='window.ran=1'> [a](javascript:ran=1)"
STUDENTS = ("ida", "max", "zoe")

#: While `window.heldReplies` is an array, each reply waits in it until the test releases it.
HOLD_REPLIES = """
const originalFetch = fetch;
window.fetch = async (...parameters) => {
  const response = await originalFetch(...parameters);
  if (window.heldReplies) await new Promise((resolve) => window.heldReplies.push(resolve));
  return response;
};
"""
RELEASE_REPLIES = "heldReplies.forEach((resolve) => resolve()); heldReplies = null"

#: Presses 0 and Enter in the same task in which the next card appears.
PRESS_ON_NEXT_CARD = """() => {
  const pane = document.querySelector("main"), previousId = pane.dataset.id;
  const observer = new MutationObserver(() => {
    if (["", previousId].includes(pane.dataset.id)) return;
    observer.disconnect();
    for (const [key, code] of [["0", "Digit0"], ["Enter", "Enter"]])
      pane.dispatchEvent(new KeyboardEvent("keydown", { key, code, bubbles: true }));
  });
  observer.observe(pane, { attributes: true });
}"""
DROP_FILE = """(size) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(size)], "big.csv"));
  dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""
READ_ONLY_CONFIG = """
from jupyter_server.auth import Authorizer

class ReadOnly(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return action == "read"

c.ServerApp.authorizer_class = ReadOnly
"""


@pytest.fixture(scope="module")
def graded_course(pristine, factory, tmp_path_factory):
    root = shutil.copytree(pristine.root, tmp_path_factory.mktemp("desk") / "course")
    essay = f"{ESSAY} $d^2$ {MARKUP}"
    cosine = f"{UNEXPLAINED_COSINE}  # </pre>{MARKUP}"
    notebooks = {
        name: factory.build_independent(name, Q4=essay, cosine=cosine) for name in STUDENTS
    }
    other_cosine = UNEXPLAINED_COSINE.replace("return ", "return 0.3 + ")
    notebooks["zoe"] = factory.build_independent(
        0, Q4="Few dimensions are cheap.", cosine=other_cosine
    )
    submit_notebooks(root, **notebooks)
    run_hw3("grade", "--course", root)
    shutil.rmtree(root / "submitted")
    return root


@pytest.fixture
def course(graded_course, tmp_path):
    return shutil.copytree(graded_course, tmp_path / "course")


@pytest.fixture
def start_desk(course, tmp_path):
    """start_desk() runs `hw3 mark`, and returns its process and the URL with the login token."""
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(run_desk(course, tmp_path / "jupyter", *options))


def open_desk(page, url, author, tab="essays"):
    page.add_init_script(HOLD_REPLIES)
    page.goto(f"{url}#{tab}")
    page.wait_for_selector("dialog")
    page.keyboard.type(f"{author}\n")
    page.wait_for_selector("main > header, main .page, main .empty:not(.loading)")


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def save_mark(page, keys=""):
    page.wait_for_selector("#save:enabled")
    press_keys(page, f"{keys} Enter")


def read_manual_scores(course, item="Q4"):
    with open_gradebook(course) as gradebook:
        grades = [gradebook.find_grade(item, "hw3", "hw3", student) for student in STUDENTS]
        return sorted(grade.manual_score for grade in grades if grade.manual_score is not None)


def test_marking_from_the_first_essay_to_final_grades(course, start_desk, page):
    _, url = start_desk()
    base_url = url.partition("?")[0]
    for path in ("", "static/main.js", "files/report.html", "files/feedback/ida/hw3/hw3.html"):
        with urllib.request.urlopen(base_url + path) as response:
            assert "/login" in response.url
    for method, path in [("POST", "api/list_rows"), ("PUT", "uploads/sheet/grades.csv")]:
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(urllib.request.Request(base_url + path, b"{}", method=method))

    open_desk(page, url, "Ann")
    for path in ("gradebook.db", "feedback/ida/../../hw3.toml"):
        assert page.request.get(f"{base_url}files/{path}").status == 404
    assert page.request.post(base_url + "api/list_rows", data="{}").status == 403  # no XSRF token
    expect(page.locator("article")).to_contain_text("<script>window.ran=1</script>")
    expect(page.locator("article math")).to_be_visible()

    save_mark(page)  # Enter alone gives no zero
    expect(page.locator(".toast")).to_contain_text("press 0")
    press_keys(page, "1 2 Shift+Digit3 r c")
    page.keyboard.type("Say <b>why</b>.\n")
    expect(page.locator("#total")).to_have_text("3")
    save_mark(page)
    save_mark(page, "1 2 3 4 5 a")
    press_keys(page, "z")
    expect(page.locator("#total")).to_have_text("5")
    assert read_manual_scores(course) == [3]
    save_mark(page, "5")
    expect(page.locator("article")).to_contain_text("Few dimensions")
    press_keys(page, "b")
    page.keyboard.type("2\n")
    expect(page.locator("#status")).to_have_text("Saved")
    save_mark(page, "0")
    expect(page.locator("main")).to_contain_text("Every essay is marked")
    expect(page.locator("#status")).to_have_text("Saved")
    assert read_manual_scores(course) == [0, 4, 5]

    press_keys(page, "v")
    expect(page.locator("main")).to_contain_text("2 students whose answers behave the same")
    save_mark(page, "0")
    save_mark(page, "2")
    expect(page.locator("#final")).to_have_text("3 of 3 final")
    press_keys(page, "v")
    page.click("#rows >> text=ida and max")
    expect(page.locator("main mark").first).to_contain_text("Larger embeddings")
    press_keys(page, "n")
    page.keyboard.type("max\n")
    feedback = page.frame_locator("iframe")
    expect(feedback.locator("h1")).to_contain_text("max")
    expect(feedback.locator(".comment")).to_have_text("Say <b>why</b>.")
    feedback.locator("h1").click()  # keys still work after a click in the preview
    press_keys(page, "x")
    page.keyboard.type("Z_1")
    press_keys(page, "Tab 1 Tab")
    page.keyboard.type("copied\n")
    expect(page.locator("#panel")).to_contain_text("copied")
    assert page.evaluate("window.ran") is None

    for _ in range(150):  # grades.csv follows in the background
        if read_grades(course)["max"]["Z_1"] == "1":
            break
        page.wait_for_timeout(200)
    assert read_grades(course)["max"]["Z_1"] == "1"
    assert {row["status"] for row in read_grades(course).values()} == {"graded"}


def test_marks_survive_a_killed_server_and_a_second_marker_is_asked(course, start_desk, page):
    server, url = start_desk()
    status = page.locator("#status")
    open_desk(page, url, "Ann")
    save_mark(page, "1")
    expect(status).to_have_text("Saved")
    server.kill()
    server.wait()
    assert read_manual_scores(course) == [1]

    save_mark(page, "1 2")
    expect(page.locator("#problem")).to_contain_text("1 change is NOT saved")
    _, url = start_desk("--port", url.split(":")[2].split("/")[0])
    expect(status).to_have_text("Saved")
    page.reload()
    expect(page.locator("#rows .n")).to_have_text(["2", "1"])
    expect(page.locator("article")).to_contain_text("Few dimensions")

    other_page = page.context.browser.new_page()
    open_desk(other_page, url, "Bob")
    expect(other_page.locator("main")).to_contain_text("Other markers have the essays")
    expect(other_page.locator("#rows .n")).to_have_count(2)
    for marker_page in (page, other_page):
        press_keys(marker_page, "ArrowDown")
        expect(marker_page.locator("#total")).to_have_text("2")
    save_mark(page, "3")
    expect(status).to_have_text("Saved")
    save_mark(other_page, "0")
    expect(other_page.locator("dialog")).to_contain_text("Ann gave it 3 points")
    assert read_manual_scores(course) == [1, 3]
    press_keys(other_page, "Tab Tab Enter")
    expect(other_page.locator("#status")).to_have_text("Saved")
    assert read_manual_scores(course) == [0, 1]


def test_no_key_acts_on_the_previous_student_while_a_search_is_unanswered(start_desk, page):
    open_desk(page, start_desk()[1], "Ann", "students")
    page.click("#rows >> text=ida")
    expect(page.locator("iframe")).to_be_visible()
    page.evaluate("window.heldReplies = []")
    press_keys(page, "/")
    page.keyboard.type("zoe\nx")
    assert page.locator("dialog").count() == 0
    page.evaluate(RELEASE_REPLIES)
    expect(page.frame_locator("iframe").locator("h1")).to_contain_text("zoe")
    press_keys(page, "x")
    expect(page.locator("dialog h2")).to_have_text("Change a mark of zoe")

    press_keys(page, "Escape n")
    page.keyboard.type("nobody\n")
    expect(page.locator("main")).to_contain_text("Nothing matches “nobody”")
    press_keys(page, "x")
    assert page.locator("dialog, iframe").count() == 0


def test_a_draft_does_not_overwrite_a_mark_that_was_saved_since(course, start_desk, page):
    _, url = start_desk()
    open_desk(page, url, "Ann")
    essay_id = page.locator("main").get_attribute("data-id")
    press_keys(page, "1 v")
    expect(page.locator("main")).to_contain_text("behave the same")
    expect(page.locator("#status")).to_have_text("1 begun, not saved")

    other_page = page.context.browser.new_page()
    open_desk(other_page, url, "Bob", f"essays/Q4/{essay_id}")
    press_keys(other_page, "1 2 3 4 c")
    other_page.keyboard.type("Good.\n")
    save_mark(other_page)
    expect(other_page.locator("#status")).to_have_text("Saved")

    page.click("#status")
    click_button(page, "Open Essay")
    expect(page.locator("main")).to_have_attribute("data-id", essay_id)
    save_mark(page)
    expect(page.locator("dialog")).to_contain_text("Bob gave it 4 points")
    click_button(page, "Keep theirs")
    assert read_manual_scores(course) == [4]

    page.click("#rows .row")
    expect(page.locator("#panel .option", has_text="Good.")).to_be_visible()
    click_button(other_page, "Edit")  # the other marker rewords the comment
    other_page.keyboard.press("ControlOrMeta+a")
    other_page.keyboard.type("Well argued.\n")
    expect(page.locator("#panel .option", has_text="Well argued.")).to_contain_text("A")
    expect(page.locator("#panel .option", has_text="Good.").locator("kbd")).to_be_empty()
    press_keys(page, "1")
    page.click("#status")
    click_button(page, "Discard all")
    expect(page.locator("#total")).to_have_text("4")


def test_a_group_is_settled_only_by_a_mark_given_after_it_appeared(course, start_desk, page):
    open_desk(page, start_desk()[1], "Ann", "groups")
    page.evaluate(PRESS_ON_NEXT_CARD)
    save_mark(page, "2")
    expect(page.locator(".toast")).to_contain_text("only just appeared")
    press_keys(page, "0 n")
    page.keyboard.type("zoe\n")
    expect(page.locator("#panel")).to_contain_text("a person should check cosine")
    assert len(read_manual_scores(course, "cosine")) == 2

    press_keys(page, "x")  # a comment without points
    page.select_option("dialog select", "cosine")
    page.get_by_label("Reason").fill("asked by email")
    page.get_by_label("Comment").fill("Come and see me.")
    press_keys(page, "Enter")
    expect(page.locator("#panel")).to_contain_text("asked by email")
    expect(page.locator("#panel")).to_contain_text("a person should check cosine")
    page.click("#tabs >> text=Doubts")
    expect(page.locator("#rows .waiting")).to_have_count(1)


@pytest.mark.parametrize("page", [("chromium", 768)], indirect=True, ids=str)
def test_in_a_narrow_window_the_next_essay_opens_at_its_first_line(start_desk, page):
    open_desk(page, start_desk()[1], "Ann")
    page.set_viewport_size({"width": 768, "height": 300})
    assert page.evaluate("(main.scrollTop = 1000, main.scrollTop)") > 0
    save_mark(page, "1")
    expect(page.locator("#rows .row")).to_have_count(1)
    expect(page.locator("main h1")).to_be_in_viewport(ratio=1)
    assert page.locator("article").bounding_box()["width"] > 380


def test_an_unsaved_late_policy_is_not_discarded_unasked(course, start_desk, page):
    open_desk(page, start_desk()[1], "Ann", "deadline")
    page.fill("[name=deadline]", "2032-10-15T23:59")
    expect(page.locator("#status")).to_have_text("Not saved yet")
    page.once("dialog", lambda dialog: dialog.dismiss())
    open_tab(page, "Overview")
    click_button(page, "Save the policy")
    expect(page.locator("#status")).to_have_text("Saved")
    assert 'deadline = "2032-10-15 23:59' in (course / "hw3.toml").read_text()


def test_a_read_only_user_sees_every_page_and_changes_nothing(course, start_desk, page, tmp_path):
    (tmp_path / "jupyter").mkdir()
    (tmp_path / "jupyter/jupyter_server_config.py").write_text(READ_ONLY_CONFIG)
    _, url = start_desk()
    page.goto(url)
    expect(page.locator("#status")).to_have_text("Read-only")
    for title, text in {
        "Release": "Download the handout",
        "Q4": "words",
        "Doubts": "behave the same",
        "Shared work": "no proof",
        "Deadline": "Extensions",
        "Export": "grade file",
        "Overview": "What waits",
    }.items():
        open_tab(page, title)
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("form[data-action] button:enabled, #panel .option:enabled").count() == 0

    base_url, _, token = url.partition("?token=")
    headers, settings = {"Authorization": f"token {token}"}, (course / "hw3.toml").read_bytes()
    for name in ACTIONS:
        body = {"page_id": "1", "author": "Eve", "student": "ida", "days": 1}
        assert page.request.post(f"{base_url}api/{name}", data=body, headers=headers).status == 403
    assert (
        page.request.put(f"{base_url}uploads/sheet/a.csv", data="a", headers=headers).status == 403
    )
    assert (course / "hw3.toml").read_bytes() == settings


def test_an_upload_over_the_limit_is_refused_by_the_page_and_the_server(start_desk, page):
    _, url = start_desk()
    open_desk(page, url, "Ann", "export")
    page.evaluate(DROP_FILE, MAX_SHEET_BYTES + 1)
    expect(page.locator(".error")).to_have_text("big.csv is larger than the limit of 50 MB.")
    page.evaluate(DROP_FILE, 0)
    expect(page.locator(".job .error")).to_contain_text("big.csv")

    base_url, _, token = url.partition("?token=")
    headers = {"Authorization": f"token {token}", "Content-Length": str(MAX_SHEET_BYTES + 1)}
    request = urllib.request.Request(f"{base_url}uploads/sheet/big.csv", b"", headers, method="PUT")
    with pytest.raises(urllib.error.HTTPError, match="413"):
        urllib.request.urlopen(request)


def test_jupyterlab_and_formgrader_load_on_first_use(start_desk, page):
    open_desk(page, start_desk()[1], "Ann", "release")
    editor_url = page.get_by_role("link", name="Open in JupyterLab").evaluate("link => link.href")
    page.evaluate("location.hash = 'students?query=ida'")
    page.goto(page.get_by_role("link", name="Formgrader").evaluate("link => link.href"))
    expect(page.locator("input.score").first).to_be_attached()
    page.goto(editor_url)
    expect(page.locator(".jp-Notebook h1").first).to_contain_text("Homework 3")
