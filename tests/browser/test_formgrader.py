import shutil

from playwright.sync_api import expect

from kit import insert_cell, open_gradebook, read_grades, run_hw3, submit_notebooks

ESSAY = (
    "More dimensions <script>window.ran = 1</script><img src=x onerror='window.ran = 1'> cost more."
)


def test_autograde_button_then_marking_Q4(course, factory, lab, tmp_path):
    notebook = insert_cell(
        factory.build_solved("slip", Q4=ESSAY),
        "softmax",
        f"open({str(tmp_path / 'canary')!r}, 'w')",
    )
    notebook["cells"] *= 2
    submit_notebooks(course, ida=notebook)
    page, url = lab(course)
    page.goto(f"{url}/formgrader/manage_submissions/hw3")
    page.locator("td.autograde a").click()
    page.get_by_text("Successfully autograded").wait_for()
    assert not (tmp_path / "canary").exists()

    with open_gradebook(course) as gradebook:
        submission = gradebook.find_submission_notebook("hw3", "hw3", "ida").id
    shutil.copy(course / "gradebook.db", tmp_path / "backup.db")
    page.goto(f"{url}/formgrader/submissions/{submission}/")
    expect(page.locator("input#Z_1")).to_have_attribute("placeholder", "3.5", timeout=60_000)
    expect(page.locator(".nbgrader_cell", has=page.locator("input#Q4"))).to_contain_text(ESSAY)
    for field, text in (("input#Q4", "4"), ("textarea#Q4-comment", "What about memory?")):
        with page.expect_response(lambda response: response.request.method == "PUT"):
            page.fill(field, text)
            page.locator(field).blur()
    assert page.evaluate("window.ran") is None
    page.reload()  # the server has then finished with the last edit
    shutil.copy(tmp_path / "backup.db", course / "gradebook.db")  # the journal has the edits

    run_hw3("grade", "--course", course)
    assert (read_grades(course)["ida"]["status"], read_grades(course)["ida"]["total"]) == (
        "graded",
        "98.5",
    )
    page.goto((course / "feedback/ida/hw3/hw3.html").as_uri())
    expect(page.locator(".score")).to_have_text("98.5 / 100")
    expect(page.locator(".comment")).to_have_text("What about memory?")
