"""Errors that a user can correct. The command prints them without a traceback."""


class KitError(Exception):
    """A command cannot continue. The message names the cause and the remedy."""


class UnreadableSubmissionError(KitError):
    """One submission cannot be graded. The message becomes its status, and grading continues."""


class WrongAssignmentError(UnreadableSubmissionError):
    """A submission is a valid file, but of another assignment, or the kit's own feedback."""


class MultipleNotebooksError(UnreadableSubmissionError):
    """A submission holds different notebooks that may each be the homework."""

    def __init__(self, cause: str, files: dict[str, bytes]) -> None:
        super().__init__(cause)
        self.files = files  # by name


class ImportRejectedError(KitError):
    """A download is not imported, and the course is unchanged."""


class ConflictError(KitError):
    """The caller's version is out of date. Repeating the call with `version` overwrites the change.

    `version` is empty if the change cannot be overwritten.
    """

    def __init__(self, message: str, version: str = "") -> None:
        super().__init__(message)
        self.version = version
