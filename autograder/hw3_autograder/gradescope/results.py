"""Grade the one submission in Gradescope's directory, and write results.json."""

import json
import sys
import time
from contextlib import closing
from pathlib import Path

from hw3_autograder.authoring.assignment import Assignment, ManualItem
from hw3_autograder.errors import UnreadableSubmissionError
from hw3_autograder.files import Json, write_file
from hw3_autograder.ingest import find_notebook
from hw3_autograder.marking.feedback import Feedback
from hw3_autograder.marking.pipeline import grade_notebook
from hw3_autograder.notebook import Template
from hw3_autograder.sandbox.backends import UnconfinedSandbox
from hw3_autograder.sandbox.runner import Sandbox
from hw3_autograder.settings import Limits

#: Gradescope's defaults are 768 MB in all, and 10 minutes, after which no result counts.
MEMORY_MB = 300
SECONDS = 8 * 60


def grade_submission(
    submission: Path, assignment: Assignment, sandbox: Sandbox
) -> tuple[Json, str]:
    """Return the content of results.json, and the full feedback to print."""
    try:
        data = find_notebook(submission)
        notebook, result, scorecard = grade_notebook(data, Template(assignment), sandbox)
    except UnreadableSubmissionError as cause:
        output = f"Your submission could not be read: {cause}. Submit your saved hw3.ipynb again."
        return {"score": 0, "output": output, "output_format": "text"}, ""

    tests, details = [], [*result.notes]
    for name, feedback in scorecard.items.items():
        test: Json = {"name": name, "output": _format_verdict(feedback)}
        if isinstance(assignment.items[name], ManualItem):
            test["output"] += f"\n\n{feedback.text}"
        else:
            test |= {"score": scorecard.points[name], "max_score": assignment.worth[name]}
        tests.append(test)
        if feedback.reason or (scorecard.points[name] or 0) < assignment.worth[name]:
            details.append(f"{name}\n{_format_details(feedback)}")
    # The details hold right answers, hidden inputs and error texts, so they wait until grades are
    # published. They are printed, because one hidden test would hide the student's total.
    return {
        "score": round(sum(test.get("score", 0) for test in tests), 6),
        "output": "\n".join([*result.accidents, *notebook.notes]),
        **dict.fromkeys(["output_format", "test_output_format", "test_name_format"], "text"),
        "stdout_visibility": "after_published",
        "tests": tests,
    }, "\n\n".join(details)


def _format_verdict(feedback: Feedback) -> str:
    lines = [f"{feedback.verdict.capitalize()}.", *feedback.explanation]
    if feedback.example:
        lines.append("Run its check in your notebook to see an input on which it fails.")
    if feedback.reason:
        lines.append("A person should look at this answer.")
    return "\n".join(lines).replace("on the input below", "on some input")


def _format_details(feedback: Feedback) -> str:
    expected = feedback.right_text or "\n".join(map("  ".join, feedback.right_matrix))
    parts = [feedback.as_text(), expected and f"The right result:\n{expected}"]
    parts += [feedback.fixed and f"Your code, with the change:\n{feedback.fixed}"]
    return "\n".join(filter(None, parts))


def main(root: Path) -> None:
    config = json.loads((root / "source" / "assignment.json").read_bytes())
    limits = Limits(config["limits"]["seconds"], min(config["limits"]["memory_mb"], MEMORY_MB))
    assignment = Assignment.from_json(config["assignment"])
    with closing(UnconfinedSandbox(limits, user="nobody")) as sandbox:
        sandbox.deadline = time.monotonic() + SECONDS
        results, details = grade_submission(root / "submission", assignment, sandbox)
    write_file(root / "results" / "results.json", json.dumps(results))
    sys.stdout.buffer.write(details.encode(errors="replace"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
