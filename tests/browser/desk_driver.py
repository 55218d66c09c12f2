"""Starts `hw3 mark` and a browser, and runs a term by mouse. benchmarks/desk.py uses this too."""

import base64
import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from browser.firefox import open_firefox

TIMEOUT_MS = 120_000
JUPYTER_VARIABLES = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]
CHROMIUM_OPTIONS = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
EXECUTABLES = {"chromium": ["chromium", "chromium-browser"], "firefox": ["firefox-esr", "firefox"]}
PANEL, FILE_INPUT = "//*[@id='panel']", "//main//input[@type='file']"

expect.set_options(timeout=TIMEOUT_MS)


def find_browser(name):
    return next(filter(None, map(shutil.which, EXECUTABLES[name])), None)


@contextmanager
def open_page(browser_name, width=1280, height=900):
    """Yield a page in the system's own browser."""
    executable = find_browser(browser_name)
    if browser_name == "firefox":
        with open_firefox(executable, width, height, TIMEOUT_MS) as page:
            yield page
        return
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_OPTIONS)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(TIMEOUT_MS)
        yield page
        browser.close()


@contextmanager
def run_desk(course, jupyter_directory, *options):
    """Yield the process of `hw3 mark`, and its URL with the login token."""
    command = ["hw3", "mark", "--course", course, "--no-browser", "--ip=127.0.0.1", *options]
    environment = os.environ | dict.fromkeys(JUPYTER_VARIABLES, str(jupyter_directory))
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, next(line.strip() for line in process.stdout if "http" in line)
        finally:
            process.terminate()


def click_button(page, text, container=""):
    """Click the first button or link in the XPath `container` that has `text`."""
    page.click(f"({container}//*[self::button or self::a][contains(., '{text}')])[1]")


def open_tab(page, title):
    click_button(page, title, "//nav[@id='tabs']")


def fill_field(page, label, text):
    page.fill(f"//dialog//label[contains(., '{label}')]/*[self::input or self::textarea]", text)


def wait_for_text(page, text, container="//main", timeout=TIMEOUT_MS):
    page.wait_for_selector(f"{container}[contains(., '{text}')]", timeout=timeout)


def download_file(page, link_text):
    wait_for_text(page, link_text)
    link = f"[...document.links].find((link) => link.text.includes('{link_text}'))"
    script = f"fetch({link}.href).then((reply) => reply.bytes()).then((bytes) => bytes.toBase64())"
    return base64.b64decode(page.evaluate(script))


def mark_until_empty(page, options):
    """Click each of `options` and save, for every card of the open tab."""
    while True:
        page.wait_for_selector("//*[@id='save'] | //main//*[@class='empty']")
        if not page.evaluate("main.dataset.id"):
            return wait_for_text(page, "Saved", "//*[@id='status']")
        for option in options:
            click_button(page, option, PANEL)
        page.click("//*[@id='save']")


def run_term(page, url, download, grade_file, on_step=lambda name: None):
    """Take `make_messy_canvas_class` from an empty course to its filled grade file, by mouse.

    Every essay gets its first two criteria, and every doubt half of its points. Return the filled
    file and the feedback zip. `on_step` is called with a name for each screen.
    """

    def reach_step(name, text):
        wait_for_text(page, text, timeout=10 * TIMEOUT_MS)
        on_step(name)

    page.goto(url)
    click_button(page, "Start", "//dialog")
    click_button(page, "Go to Release")
    reach_step("release-new", "Start from the word2vec homework")
    click_button(page, "Release the homework")
    reach_step("release", "Download the handout")
    assert download_file(page, "Download the handout").startswith(b"PK")

    open_tab(page, "Overview")
    click_button(page, "Go to Grade")
    page.set_input_files(FILE_INPUT, download)
    reach_step("grade-running", download.name)
    reach_step("grade", "See what is next")
    click_button(page, "See what is next")
    reach_step("overview", "Next: replace unreadable files")

    click_button(page, "Open", "//main")  # the student who sent only a PDF
    reach_step("student", "The file cannot be read")
    click_button(page, "Override", PANEL)
    fill_field(page, "Total, out of", "40")
    fill_field(page, "Reason", "marked on paper")
    click_button(page, "Save", "//dialog")
    wait_for_text(page, "Overridden by", PANEL)
    page.fill("//*[@id='search']", "4005")
    page.click("//*[@id='rows'][count(*) = 1]/*[contains(., 'team')]")
    reach_step("group-member", "canvas-4005")
    click_button(page, "Add members", PANEL)
    fill_field(page, "The other members", "4006")
    click_button(page, "Save", "//dialog")
    wait_for_text(page, "4006", PANEL)

    open_tab(page, "Q4")
    reach_step("essay", "The question and the model answer")
    mark_until_empty(page, ["finer distinctions", "Memory or storage"])
    open_tab(page, "Doubts")
    reach_step("doubt", "automatic mark")
    mark_until_empty(page, ["Half"])

    click_button(page, "See what is next")
    click_button(page, "Go to Export")
    page.set_input_files(FILE_INPUT, grade_file)
    reach_step("export-question", "needs your answer")
    click_button(page, "HW 3 (81)")
    click_button(page, "Convert")
    reach_step("export", "1 submission without a row")
    click_button(page, "Fill the grade file")
    return download_file(page, "Download the grade file"), download_file(page, "the feedback")
