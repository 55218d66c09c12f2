"""The pages of `hw3 mark` in Chromium, on synthetic classes.

python benchmarks/desk.py pages [STUDENTS] [DIR]   how long each page takes, at 3,000 students
python benchmarks/desk.py term [STUDENTS] [DIR]    a messy Canvas class of 300, by mouse

DIR keeps the course and the screenshots. `pages` reuses a course that is there already.
"""

import copy
import json
import os
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import tomllib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil

from hw3_autograder.cli import demo
from hw3_autograder.cli.synthetic import NotebookFactory
from hw3_autograder.course import Course
from hw3_autograder.grading.batch import Options, grade_course
from hw3_autograder.marking.feedback import compute_answer_hash
from hw3_autograder.marking.pipeline import grade_notebook
from hw3_autograder.sandbox.backends import select_sandbox
from hw3_autograder.settings import Limits

sys.path.remove(str(Path(__file__).parent))  # its lms.py would hide tests/lms/
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser import desk_driver
from lms.synthetic_lms import build_zip, make_messy_canvas_class, serialize_csv
from web.answers import UNEXPLAINED_COSINE

os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]

VARIANT_COUNT = 30  # different notebooks in a class
REPEAT_COUNT = 7
ESSAYS = tomllib.loads(Path(demo.__file__).with_name("demo_essays.toml").read_text("utf-8"))
WORDS = " ".join(ESSAYS.values()).split()

#: Runs `action`, and resolves with the milliseconds until a frame that matches `selector` is drawn.
MEASURE = """([action, selector]) => new Promise((resolve) => {
  const start = performance.now(), old = document.querySelector(selector);
  const check = () => [null, old].includes(document.querySelector(selector))
    ? requestAnimationFrame(check) : setTimeout(() => resolve(performance.now() - start));
  if (action.startsWith("#")) location.hash = action;
  else main.dispatchEvent(new KeyboardEvent("keydown", { key: action, bubbles: true }));
  requestAnimationFrame(check);
})"""
SCREENS = {
    "Overview": ("#overview", "main .page"),
    "Release": ("#release", "main .page"),
    "Grade": ("#grade", "main .page"),
    "Q4, with its first essay": ("#essays", "main > header"),
    "Doubts, with the first group": ("#groups", "main > header"),
    "Shared work": ("#shared", "main > header, main .empty:not(.loading)"),
    "Students": ("#students", "#rows .row"),
    "One student, by a search": ("#students?query=4100", "main > header"),
    "Deadline": ("#deadline", "main .page"),
    "Export, with a grade file": ("#export", "main .page"),
}


def write_class(directory: Path, student_count: int, has_own_files: bool) -> tuple[Path, Path]:
    """Write a Canvas download and a grade file, and return their paths.

    With `has_own_files`, each notebook ends in as many spaces as its student's index.
    """
    reference = Course(directory / "reference")
    subprocess.run(["hw3", "release", "--course", reference.root], check=True, capture_output=True)
    factory = NotebookFactory(reference)
    variants = [factory.build_varied(seed) for seed in range(VARIANT_COUNT - 1)]
    variants.append(factory.build_solved(cosine=UNEXPLAINED_COSINE))
    notebooks = [json.dumps(notebook).encode() for notebook in variants]
    if has_own_files:
        notebooks = [
            notebooks[index % VARIANT_COUNT] + b" " * index for index in range(student_count)
        ]
    files, rows = make_messy_canvas_class(notebooks, student_count)
    (download := directory / "submissions.zip").write_bytes(build_zip(files))
    (grade_file := directory / "gradebook.csv").write_bytes(serialize_csv(rows))
    return download, grade_file


def fill_course(course: Course, download: Path) -> None:
    """Grade `download`. Each variant runs once, and each student gets an essay of their own."""
    results = {}
    with closing(select_sandbox()(Limits(), [course.root])) as sandbox:

        def run_variant(data, template):
            if (key := data.rstrip()) not in results:
                results[key] = grade_notebook(data, template, sandbox)
            recovered, execution, scorecard = results[key]
            generator, scorecard = random.Random(len(data)), copy.copy(scorecard)
            words = generator.choices(WORDS, k=generator.randint(60, 160))
            text = " ".join(word.strip("|$*`-") for word in words)
            essay = replace(scorecard.items["Q4"], text=text, answer_hash=compute_answer_hash(text))
            return recovered, execution, replace(scorecard, items=scorecard.items | {"Q4": essay})

        grade_course(course, download, Options(runner=run_variant, jobs=1))


def format_times(milliseconds: list[float]) -> str:
    return f"{statistics.median(milliseconds):.0f} ms, slowest {max(milliseconds):.0f} ms"


def measure_pages(directory: Path, student_count: int = 3000) -> dict[str, str]:
    course, grade_file = Course(directory / "reference"), directory / "gradebook.csv"
    if not course.grades.exists():
        fill_course(course, write_class(directory, student_count, has_own_files=True)[0])
    with desk_driver.open_page("chromium", 1366, 768) as page:
        page.add_init_script("localStorage.setItem('hw3-marker', 'benchmark')")
        start = time.perf_counter()
        with desk_driver.run_desk(course.root, directory / "jupyter") as (process, url):
            figures = {"From `hw3 mark` to its address": f"{time.perf_counter() - start:.1f} s"}
            page.goto(url)
            page.wait_for_selector("main .page")
            figures["From `hw3 mark` to the Overview"] = f"{time.perf_counter() - start:.1f} s"
            server = psutil.Process(process.pid)
            figures["The server's CPU time until then"] = f"{sum(server.cpu_times()[:2]):.1f} s"

            desk_driver.open_tab(page, "Export")
            page.set_input_files(desk_driver.FILE_INPUT, grade_file)
            desk_driver.click_button(page, "HW 3 (81)")
            desk_driver.click_button(page, "Convert")
            start = time.perf_counter()
            desk_driver.wait_for_text(page, "will be filled")
            figures["An export's preview is computed"] = f"{time.perf_counter() - start:.1f} s"

            times = {name: [] for name in SCREENS}
            for _ in range(REPEAT_COUNT):
                for name, arguments in SCREENS.items():
                    times[name].append(page.evaluate(MEASURE, arguments))
                    page.wait_for_timeout(250)
            figures |= {name: format_times(values) for name, values in times.items()}

            desk_driver.open_tab(page, "Q4")
            next_times, save_times = [], []
            for _ in range(2 * REPEAT_COUNT):
                page.wait_for_selector("#save:enabled")
                page.keyboard.press("1")
                start = time.perf_counter()
                next_times.append(page.evaluate(MEASURE, ["Enter", "main > header"]))
                page.wait_for_function("() => document.querySelector('#status').matches('.good')")
                save_times.append(1000 * (time.perf_counter() - start))
            figures["The next essay appears"] = format_times(next_times)
            figures["A mark shows as saved"] = format_times(save_times)

            desk_driver.open_tab(page, "Deadline")
            page.fill("[name=deadline]", "2032-10-15T23:59")
            page.wait_for_selector("#preview:not([inert]) form")
            start = time.perf_counter()
            page.fill("[name=percent_per_day]", "10")
            page.wait_for_selector(
                "#preview:not([inert]) [value*='percent_per_day=10']", state="attached"
            )
            figures["A late policy's preview"] = f"{1000 * (time.perf_counter() - start):.0f} ms"
            memory = sum(each.memory_info().rss for each in [server, *server.children()])
            return figures | {"Memory of the server and its worker": f"{memory / 1e6:.0f} MB"}


def measure_term(directory: Path, student_count: int = 300) -> dict[str, str]:
    download, grade_file = write_class(directory, student_count, has_own_files=False)
    course, figures, start = directory / "course", {}, time.perf_counter()
    with (
        desk_driver.open_page("chromium", 1366, 768) as page,
        desk_driver.run_desk(course, directory / "jupyter") as (_, url),
    ):

        def record_step(name: str) -> None:
            figures[f"Reached {name}"] = f"{time.perf_counter() - start:.0f} s"
            page.screenshot(path=directory / f"{name}.png")

        filled, _ = desk_driver.run_term(page, url, download, grade_file, record_step)
    output = directory / "filled.csv"
    command = ["hw3", "export", "--course", course, "--into", grade_file, "--out", output]
    summary = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()[0]
    is_equal = filled == output.read_bytes()
    return figures | {"`hw3 export`": summary, "Its file equals the page's": str(is_equal)}


def main(name: str = "pages", student_count: str = "", kept_directory: str = "") -> None:
    measure = {"pages": measure_pages, "term": measure_term}[name]
    with tempfile.TemporaryDirectory() as temporary_directory:
        (directory := Path(kept_directory or temporary_directory).resolve()).mkdir(exist_ok=True)
        figures = measure(directory, *map(int, student_count.split()))
    print("| Measure | Result |\n|---|--:|")
    for label, value in figures.items():
        print(f"| {label} | {value} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
