"""Courses store answer hashes and group keys, so a change to either needs a migration."""

import hashlib
import json

from hw3_autograder.marking.feedback import Feedback, ReviewReason
from hw3_autograder.store.manual_grades import compute_group_key

TANIMOTO = "def cosine(u, v):\n    return u @ v / (u @ u + v @ v - u @ v)"


def hash_json(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def test_an_answer_hash_covers_only_the_students_answer(graded, factory):
    notebook = factory.build_solved(Q4="Small.", cosine=TANIMOTO, Z_1="Z_1 = np.ones((4, 2))")
    items = graded(notebook).items
    assert items["Q4"].answer_hash == hash_json(["Small.", None])[:16]
    assert items["cosine"].answer_hash == hash_json([TANIMOTO, None])[:16]
    assert items["Z_1"].answer_hash == hash_json(["Z_1 = np.ones((4, 2))", [["1", "1"]] * 4])[:16]
    assert items["cosine"].behaviour == "ced55bd311b08bdf"  # as version 0.2.0 computed it


def test_a_group_key_has_the_reason_code_and_no_message():
    feedback = Feedback(
        "wrong", reason=ReviewReason.UNEXPLAINED, reason_detail="Any text.", behaviour="abc"
    )
    assert (
        compute_group_key("cosine", feedback)
        == hash_json(["cosine", "unexplained", "", "abc"])[:20]
    )
