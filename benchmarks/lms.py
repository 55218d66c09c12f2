"""CPU time and memory of importing and exporting a synthetic class, at 300 and 3,000 students.

Run from the repository's root: python benchmarks/lms.py [LMS...]
"""

import random
import string
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import openpyxl

from hw3_autograder.ingest import collect_submissions
from hw3_autograder.lms.feedback import name_pages, write_feedback_zip
from hw3_autograder.lms.filling import Export, ExportOptions, fill_sheet
from hw3_autograder.lms.identity import Identity, Result
from hw3_autograder.lms.late import LatePolicy
from hw3_autograder.lms.roster import Roster
from hw3_autograder.lms.sheets import read_sheet

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "lms"))
import synthetic_lms  # noqa: E402

CLASS_SIZES = (300, 3000)
#: Serves as each student's notebook and as each feedback page.
NOTEBOOK = ROOT / "notebooks" / "hw3.ipynb"
TIME_FORMATS = {"ISO 8601": "%Y-%m-%d %H:%M", "Moodle's, in English": "%A, %d %B %Y, %I:%M %p"}


def write_class(lms: str, size: int, directory: Path) -> None:
    draw_letters = partial(random.Random(0).choices, string.ascii_lowercase, k=7)
    students = [
        synthetic_lms.Student("".join(draw_letters()), "".join(draw_letters()), number)
        for number in range(1, size + 1)
    ]
    files = synthetic_lms.build_download(lms, dict.fromkeys(students, NOTEBOOK.read_bytes()))
    (directory / "download.zip").write_bytes(synthetic_lms.build_zip(files))
    rows, _ = synthetic_lms.build_grade_rows(lms, students)
    (directory / "grades.csv").write_bytes(synthetic_lms.serialize_csv(rows))
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(directory / "grades.xlsx")


def read_submissions(directory: Path) -> list[Result]:
    with collect_submissions(directory / "download.zip") as collection:
        return [
            Result(item.student, item.identity, "", len(item.read()) % 100, 100, True, NOTEBOOK)
            for item in collection.submissions
        ]


def fill_file(path: Path, results: list[Result]) -> Export:
    export = fill_sheet(Roster(read_sheet(path)), results, ExportOptions())
    assert len(export.filled) == len(results)
    return export


def apply_time_sheet(directory: Path, size: int) -> None:
    settings = {"deadline": "2032-10-15", "time_zone": "UTC", "times": "times.csv"}
    policy = LatePolicy.from_settings(settings | {"percent_per_day": 10}, directory)
    for index in range(size):
        assert not policy.get_lateness(f"u{index}", Identity(), None, False).problem


def measure_cpu_seconds(job: Callable[..., object], *arguments: object) -> str:
    start = time.process_time()
    job(*arguments)
    return f"{time.process_time() - start:.2f}"


def measure_download(lms: str, size: int, directory: Path) -> list[str]:
    write_class(lms, size, directory)
    tracemalloc.start()
    results = read_submissions(directory)
    pages, _ = name_pages(fill_file(directory / "grades.csv", results).filled)
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return [
        measure_cpu_seconds(read_submissions, directory),
        measure_cpu_seconds(fill_file, directory / "grades.csv", results),
        measure_cpu_seconds(fill_file, directory / "grades.xlsx", results),
        measure_cpu_seconds(write_feedback_zip, pages, directory / "feedback.zip"),
        f"{peak_mb:.0f}",
    ]


def main() -> None:
    print(f"Notebooks and feedback pages are {NOTEBOOK.stat().st_size // 1000} kB each.")
    print("Times are CPU seconds. The peak is that of importing and filling the CSV.\n")
    print("| Download | Students | Import | Fill CSV | Fill .xlsx | Zip feedback | Peak MB |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as name:
        for lms in sys.argv[1:] or synthetic_lms.LMS_NAMES:
            for size in CLASS_SIZES:
                cells = measure_download(lms, size, Path(name))
                print(f"| {lms.title()} | {size:,} | {' | '.join(cells)} |")
        print("\n| Time sheet | Students | Read and apply |\n|---|---:|---:|")
        for label, time_format in TIME_FORMATS.items():
            for size in CLASS_SIZES:
                times = (datetime(2032, 10, 13) + timedelta(minutes=index) for index in range(size))
                rows = [[f"u{index}", f"{when:{time_format}}"] for index, when in enumerate(times)]
                data = synthetic_lms.serialize_csv([["ID", "Submitted"], *rows])
                Path(name, "times.csv").write_bytes(data)
                seconds = measure_cpu_seconds(apply_time_sheet, Path(name), size)
                print(f"| {label} | {size:,} | {seconds} |")


if __name__ == "__main__":
    main()
