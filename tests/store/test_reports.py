"""What the feedback page and the class report say, and that no student's text can run in them."""

import re

import pytest
from bs4 import BeautifulSoup
from nbconvert import HTMLExporter

from hw3_autograder.cli.synthetic import save_notebook
from kit import (
    count_graded,
    find_cell_index,
    insert_cell,
    make_markdown_cell,
    mark_in_formgrader,
    read_grades,
    replace_in_file,
    run_hw3,
    submit_notebooks,
)
from quick import quick  # noqa: F401

HOSTILE = "</pre><script>pwned()</script><img src=x onerror=pwned()>"
HOSTILE += " [a](javascript:pwned()) $\\href{x}{y}$"


def read_page_text(path):
    return " ".join(BeautifulSoup(path.read_text(), "html.parser").main.get_text(" ").split())


def test_the_pages_open_with_what_matters(course, factory, tmp_path):
    students = {"a": ["slope"], "b": ["slope", "dot"], "c": ["slope", "dot", "slip"], "d": []}
    for student, mistakes in students.items():
        save_notebook(factory.build_solved(*mistakes), tmp_path / "in" / f"{student}.ipynb")
    (tmp_path / "in" / "e.ipynb").write_text("{")
    run_hw3("grade", tmp_path / "in", "--course", course, status=1)

    page = read_page_text(course / "feedback/c/hw3/hw3.html")
    assert re.match("Homework 3.* c 91 / 100 so far", page)
    assert "row 3, column 1 (counting from 1). Your answer 12 4 2 16 14 2 −16 1" in page
    assert re.search(r"The right answer 12 4 2 16 13 2 −16 1 .*Your code Z_1 = W_1 @ A_in", page)
    assert "This is what you get if the ReLU slope at 0 is taken as 1" in page
    assert "not a zero" in read_page_text(course / "feedback/e/hw3/hw3.html")

    report = read_page_text(course / "report.html")
    order = [
        "0 of 5 totals are final",
        "Needs a person Open the marking desk.* e Unreadable",
        "Q4 awaits marking for 4",
        "Median 92",
    ]
    order += ["dW out 25%", "slope at 0 is taken as 1", "not divided by the lengths"]
    assert re.search(".*".join(order), report), report


def test_students_text_stays_text(course, factory, tmp_path):
    notebook = factory.build_solved(
        Q4=HOSTILE + "\n\n" + HOSTILE,
        Z_1=f"Z_1 = {HOSTILE!r}",
        A_1=f"raise ValueError({HOSTILE!r})",
        cosine=f"def cosine(u, v): return {HOSTILE!r}",
    )
    insert_cell(
        notebook,
        "Z_1",
        f"from IPython.display import HTML\ndisplay(HTML({HOSTILE!r}))\nprint({HOSTILE!r})",
    )
    notebook["cells"].insert(
        0,
        make_markdown_cell(HOSTILE)
        | {"attachments": {"a": {'image/png" onload="pwned()': "AAAA"}}},
    )
    notebook["cells"].insert(
        0, make_markdown_cell(HOSTILE) | {"cell_type": "raw", "metadata": {"format": "text/html"}}
    )
    notebook["cells"][find_cell_index(notebook, "Z_1")]["outputs"] = [
        {"output_type": "display_data", "data": {"text/html": HOSTILE}}
    ]
    notebook["metadata"]["kernelspec"]["name"] = notebook["metadata"]["title"] = HOSTILE
    save_notebook(notebook, tmp_path / "in" / "=cmd|<script>pwned().ipynb")
    run_hw3("grade", tmp_path / "in", "--course", course)

    [student] = read_grades(course)
    assert not re.search(r"[=<|]", student)
    formgrader, _ = HTMLExporter(template_name="classic").from_filename(
        course / "autograded" / student / "hw3/hw3.ipynb"
    )
    ours = [
        (course / name).read_text() for name in (f"feedback/{student}/hw3/hw3.html", "report.html")
    ]
    for page in (*ours, formgrader):
        soup = BeautifulSoup(page, "html.parser")
        assert "<script>pwned()" in soup.get_text()
        assert not [tag for tag in soup.find_all("script") if "pwned" in tag.text]
        values = [str(value) for tag in soup.find_all() for value in tag.attrs.values()]
        assert not [value for value in values if "pwned(" in value or value == "x"]
    for page in ours:
        assert "default-src 'none'" in page and not re.search("http(?!-equiv|://localhost)", page)


def test_a_blank_is_no_pass_on_an_exercise_worth_nothing(course, factory, tmp_path):
    save_notebook(factory.build_solved(), tmp_path / "in" / "a.ipynb")
    save_notebook(factory.build_notebook({}), tmp_path / "in" / "b.ipynb")
    run_hw3("grade", tmp_path / "in", "--course", course)
    assert "numerical_gradient 50%" in read_page_text(course / "report.html")


def test_right_answers_are_hidden_until_the_last_extension_has_passed(course, factory):
    submit_notebooks(
        course, a=factory.build_solved("slip", "dot", Q4=""), b=factory.build_solved(Q4="")
    )
    with (course / "hw3.toml").open("a") as settings:
        settings.write('[late]\ndeadline = "2020-10-15"\ntime_zone = "UTC"\n')
        settings.write('[late.extensions]\nb = "2999-01-01"\n')
    count_graded(course)
    page = read_page_text(course / "feedback/a/hw3/hw3.html")
    assert "The right answers are left out" in page and "row 3, column 1" in page
    assert not re.search("13 2 −16|The right result|With the change", page)

    replace_in_file(course / "hw3.toml", "2999", "2021")
    assert count_graded(course) == 0
    page = read_page_text(course / "feedback/a/hw3/hw3.html")
    assert "left out" not in page and "The right answer 12 4 2 16 13 2 −16 1" in page


def test_a_picture_in_an_essay_is_in_the_feedback(course, factory):
    png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
    png += "AAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
    notebook = factory.build_solved(Q4="See the plot. ![plot](attachment:plot.png)")
    notebook["cells"][find_cell_index(notebook, "Q4")]["attachments"] = {
        "plot.png": {"image/png": png}
    }
    submit_notebooks(course, a=notebook)
    count_graded(course)
    page = (course / "feedback/a/hw3/hw3.html").read_text(encoding="utf-8")
    assert f'<img src="data:image/png;base64,{png}"' in page and "img-src data:" in page


def test_the_report_omits_a_change_that_was_reverted(course, factory):
    submit_notebooks(course, a=factory.build_solved(), b=factory.build_solved())
    count_graded(course)
    for first, second in [(4, 4), (2, 3), (4, 3)]:
        mark_in_formgrader(course, "a", "Q4", first)
        mark_in_formgrader(course, "b", "Q4", second)
        output = run_hw3("grade", "--course", course)
    assert "a: 97 -> 99" in output
    report = read_page_text(course / "report.html")
    assert "Changes so far: 1 b 99 → 98" in report and "2 of 2 totals are final" in report


@pytest.mark.parametrize("name", ["grades.csv", "report.html", "similar.csv"])
def test_an_instructors_own_file_is_not_overwritten(course, factory, name):
    submit_notebooks(course, a=factory.build_solved())
    (course / name).write_text(content := "student,midterm\na,71\n")
    assert "Rename or move that file" in run_hw3("grade", "--course", course, status=1)
    assert (course / name).read_text() == content


def test_only_changed_feedback_pages_are_written_again(course, factory):
    submit_notebooks(course, a=factory.build_solved(), b=factory.build_solved())
    count_graded(course)
    pages = [course / f"feedback/{student}/hw3/hw3.html" for student in "ab"]
    inodes = [page.stat().st_ino for page in pages]
    mark_in_formgrader(course, "b", "Q4", 3)
    count_graded(course)
    assert [page.stat().st_ino == inode for page, inode in zip(pages, inodes, strict=True)] == [
        True,
        False,
    ]
