"""The grade store: every input to grading and every result, in nbgrader's gradebook.

See docs/store.md for the schema, and for one submission's path through these modules.
"""

from hw3_autograder.store.repository import GradeStore, open_store
from hw3_autograder.store.status import GradeStatus

__all__ = ["GradeStatus", "GradeStore", "open_store"]
