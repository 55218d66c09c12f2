"""The feedback page gives a reason and the right answer for every lost point."""

import html
import re

import pytest

from kit import find_cell_index, run_hw3, submit_notebooks


def read_sections(course, student):
    """Return the HTML of each item of the student's page that has lost points."""
    page = (course / "feedback" / student / "hw3/hw3.html").read_text(encoding="utf-8")
    sections = re.findall(r'(?s)<section class="item">.*?</section>', page)
    return [section for section in sections if re.search('<b class="(bad|part)">', section)], page


def strip_tags(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup)).replace("−", "-")


@pytest.fixture
def graded_course(course, factory):
    wrong = factory.build_solved(
        "slip", W_1_shape="W_1_shape = (128, 100)", Q4="![a](attachment:a)"
    )
    wrong["cells"][find_cell_index(wrong, "Q4")]["attachments"] = {"a": {"image/png": "AAAA"}}
    submit_notebooks(course, blank=factory.build_notebook({}), wrong=wrong)
    run_hw3("grade", "--course", course)
    return course


def test_every_lost_point_has_a_reason_and_what_is_right(graded_course):
    (blank, _), ((shape, matrix), page) = (
        read_sections(graded_course, student) for student in ("blank", "wrong")
    )
    assert len(blank) >= 36
    for section in blank:
        assert "</header>\n<p>" in section
        assert re.search("The right answer|The right result|A full answer", section)
        assert not re.search(r"\byet\b|hw3\.hint|in place of|Run the cell", strip_tags(section))
    assert "number of columns is wrong" in shape and "The idea" in shape
    assert "(hd_1,vocab_size)" in strip_tags(shape)
    assert "2·1+(-1)·4+3·1+4·3+(-3)·1+1·2+1=13" in strip_tags(matrix)
    assert '<img src="data:image/png;base64,AAAA"' in page
