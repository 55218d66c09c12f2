"""Grade one notebook: recover its cells, run them, and mark the answers."""

from hw3_autograder.errors import KitError, UnreadableSubmissionError
from hw3_autograder.marking import execution
from hw3_autograder.marking.execution import ExecutionResult
from hw3_autograder.marking.scorecard import Scorecard, mark_notebook
from hw3_autograder.notebook import RecoveredNotebook, Template, parse_notebook, recover_notebook
from hw3_autograder.sandbox.runner import CancelledError, Sandbox


def grade_notebook(
    data: bytes, template: Template, sandbox: Sandbox
) -> tuple[RecoveredNotebook, ExecutionResult, Scorecard]:
    """Grade a file's content. Raises UnreadableSubmissionError."""
    try:
        notebook = recover_notebook(parse_notebook(data), template)
        result = execution.execute_notebook(notebook, template.assignment, sandbox)
        return notebook, result, mark_notebook(notebook, result, template)
    except KitError, CancelledError, OSError:
        raise
    except Exception as error:  # a fault of the kit's on one notebook must not stop the class
        raise UnreadableSubmissionError(
            f"the grader failed on this notebook ({error!r:.200})"
        ) from error
