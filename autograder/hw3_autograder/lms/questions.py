"""Questions for the instructor, as data that both the command line and a page can present."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hw3_autograder.errors import ImportRejectedError


class Choice(NamedTuple):
    label: str
    answer: dict[str, Any]  # the options to merge into the repeated call
    evidence: str = ""


class InputRequiredError(ImportRejectedError):
    """An input is ambiguous, and the course is unchanged.

    One of the `choices` answers `question`, as does a typed value for `free_option` if there is
    one. `hint` names the command-line options that do so.
    """

    def __init__(
        self, question: str, choices: Sequence[Choice] = (), free_option: str = "", hint: str = ""
    ) -> None:
        super().__init__(f"{question} {hint}".strip())
        self.question, self.choices, self.free_option = question, list(choices), free_option


def build_name_question(question: str, option: str, evidence: dict[str, str]) -> InputRequiredError:
    """Return a question that the export `option` answers with one of the keys of `evidence`."""
    choices = [Choice(name, {option: name}, text) for name, text in evidence.items()]
    names = ", ".join(map(repr, list(evidence)[:60]))
    hint = f"Select one of {names} with `hw3 export --{option.replace('_', '-')}`."
    return InputRequiredError(question, choices, hint=hint if choices else "")
