import zipfile

from playwright.sync_api import expect


def test_a_student_is_told_why_and_then_gets_it_right(pristine, lab, tmp_path):
    zipfile.ZipFile(pristine.handout).extractall(tmp_path)
    page, url = lab(tmp_path / "hw3-handout")
    page.goto(f"{url}/doc/tree/hw3.ipynb")
    session = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session"
    page.wait_for_function(f"{session}?.kernel?.status == 'idle'")

    def answer_and_check(source):
        page.evaluate(
            """async (source) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                const at = notebook.widgets.findIndex((cell) => cell.model.id == "answer-db-out");
                notebook.widgets[at].model.sharedModel.setSource(source);
                notebook.activeCellIndex = at + 2;
                await jupyterapp.commands.execute("notebook:run-all-above");
                await notebook.scrollToItem(at + 1, "center");
            }""",
            source,
        )
        return page.locator(".hw3-check", has_text="db_out").first

    expect(answer_and_check("db_out = [8, 0]")).to_contain_text("slope at 0", timeout=30_000)
    expect(answer_and_check("db_out = '3; 0'")).to_contain_text("is right", timeout=30_000)

    # Lab says which cell is running, so a check elsewhere does not replace the test cell's.
    page.evaluate(
        """async () => {
            const notebook = jupyterapp.shell.currentWidget.content;
            const at = notebook.widgets.findIndex((cell) => cell.model.id == "check-db-out") + 1;
            const source = "db_out = [8, 0]\\nhw3.check('db_out')\\nhw3.summary()";
            notebook.model.sharedModel.insertCell(at, { cell_type: "code", source });
            notebook.activeCellIndex = at;
            await jupyterapp.commands.execute("notebook:run-cell");
            await notebook.scrollToItem(at, "center");
        }"""
    )
    expect(page.locator(".hw3-check", has_text="what counts is the value")).to_be_visible()
    expect(page.locator(".hw3-check", has_text="No total")).to_contain_text("earn 4 points")
    assert page.locator("mjx-container").count() > 0
    assert page.locator("mjx-merror, .jp-RenderedText[data-mime-type*=stderr]").count() == 0
