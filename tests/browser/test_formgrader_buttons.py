"""Each of Formgrader's buttons, with an exchange, beside work that came from an LMS."""

import zipfile

from playwright.sync_api import expect

from hw3_autograder.cli.demo import SIGN_VOTES
from hw3_autograder.cli.synthetic import save_notebook
from kit import (
    mark_in_formgrader,
    open_gradebook,
    read_grades,
    replace_in_file,
    run_hw3,
    run_nbgrader,
)


def test_from_generate_to_release_feedback(course, factory, lab, tmp_path):
    (tmp_path / "exchange").mkdir()
    shared = f"c.Exchange.root = '{tmp_path}/exchange'\nc.Exchange.cache = '{tmp_path}/cache'\n"
    shared += "c.CourseDirectory.course_id = 'nlp'\n"
    replace_in_file(
        course / "nbgrader_config.py", "c = get_config()\n", f"c = get_config()\n{shared}"
    )
    save_notebook(
        factory.build_solved(cosine=SIGN_VOTES, Q4=""),
        tmp_path / "canvas/adamsamy_311_9001_hw3.ipynb",
    )
    run_hw3("grade", tmp_path / "canvas", "--course", course)
    assert read_grades(course)["canvas-311"]["status"] == "a person should check cosine"
    replace_in_file(course / "source/hw3/hw3.ipynb", '"points": 6', '"points": 7')
    page, url = lab(course)

    def click_button(button, success):
        page.goto(f"{url}/formgrader/manage_assignments")
        page.locator(f"td.{button} a").click()
        expect(page.locator(".modal-body")).to_contain_text(success, timeout=120_000)

    click_button("assign", "Successfully created")
    assert b">102 points<" in zipfile.ZipFile(course / "hw3-handout.zip").read(
        "hw3-handout/hw3.ipynb"
    )
    click_button("release", "Successfully released")
    home = tmp_path / "home"
    save_notebook(factory.build_solved(), home / "hw3/hw3.ipynb")
    (home / "nbgrader_config.py").write_text(shared)
    run_nbgrader(home, "submit", "hw3", "--student", "ida")
    click_button("collect", "Successfully collected")
    click_button("generate-feedback", "Successfully generated")
    page.goto(f"{url}/formgrader/manage_assignments")
    expect(page.locator("td.num-submissions")).to_have_text("2")

    mark_in_formgrader(course, "ida", "Q4", 4)
    click_button("release-feedback", "Successfully released")
    [sent] = (tmp_path / "exchange/nlp/feedback").iterdir()
    assert read_grades(course)["ida"]["total"] == "101" and '"score">101 <' in sent.read_text()

    page.goto(f"{url}/formgrader/manage_submissions/hw3")
    expect(page.locator("td.student-name")).to_have_text(["adamsamy, canvas-311", "ida,"])
    with open_gradebook(course) as gradebook:
        submission = gradebook.find_submission_notebook("hw3", "hw3", "canvas-311").id
    page.goto(f"{url}/formgrader/submissions/{submission}/")
    with page.expect_response(lambda response: response.request.method == "PUT"):
        page.locator(".nbgrader_cell", has=page.locator("input#cosine")).get_by_text(
            "Resolve"
        ).click()
    run_hw3("grade", "--course", course)
    assert read_grades(course)["canvas-311"]["status"] == "graded"
