import os
import shutil
import sys
import sysconfig
from contextlib import closing

import pytest
from hypothesis import settings

from hw3_autograder.authoring.release import load_assignment, release_assignment
from hw3_autograder.cli.synthetic import NotebookFactory
from hw3_autograder.course import Course
from hw3_autograder.marking.verification import verify_solutions
from hw3_autograder.notebook import Template
from hw3_autograder.sandbox.backends import LandlockSandbox
from hw3_autograder.settings import Limits
from kit import grade_in_sandbox

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

sys.modules.setdefault("rfc3987_syntax", None)  # as in `hw3`: it is optional, and slow to import

# nbgrader and Jupyter look for their commands on the PATH.
os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]

if sys.platform != "linux":  # these grade with confinement, or use tools that only Linux has
    collect_ignore = ["grading", "store", "web", "test_install.py", "platforms/test_colab.py"]
    collect_ignore += [
        "lms/test_round_trip.py",
        "values/test_releases.py",
        "values/test_feedback.py",
    ]
    collect_ignore_glob = ["browser/test_formgrader*", "browser/test_desk*", "browser/test_term*"]


@pytest.fixture(scope="session")
def pristine(tmp_path_factory):
    """A released course that no test may change."""
    course = Course(tmp_path_factory.mktemp("pristine"))
    release_assignment(course, verify_solutions)
    return course


@pytest.fixture
def course(pristine, tmp_path):
    """The folder of a freshly released course."""
    return shutil.copytree(pristine.root, tmp_path / "course")


@pytest.fixture(scope="session")
def graded(pristine):
    """Grades a notebook, or a file's bytes, in one long-lived confined sandbox."""
    if sys.platform != "linux":
        pytest.skip("this sandbox needs Linux")
    layout = Template(load_assignment(pristine))
    with closing(LandlockSandbox(Limits(seconds=1.5, memory_mb=300), [pristine.root])) as sandbox:
        yield lambda notebook: grade_in_sandbox(sandbox, layout, notebook)


@pytest.fixture(scope="session")
def factory(pristine):
    return NotebookFactory(pristine)
