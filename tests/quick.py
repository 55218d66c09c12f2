"""A caching runner, for tests of the store that grade the same few notebooks many times."""

import copy
import json
from contextlib import closing

import pytest

from hw3_autograder.cli import main
from hw3_autograder.marking.pipeline import grade_notebook
from hw3_autograder.sandbox.backends import select_sandbox
from hw3_autograder.settings import Limits

_RESULTS = {}


class Killed(BaseException):
    """Raised in place of a signal."""


@pytest.fixture(scope="module", autouse=True)
def quick(pristine):
    """Run each notebook once per rubric, ignoring trailing spaces.

    The runner is injected into `hw3 grade` as click's context object. Pass this fixture's value as
    `Options(runner=...)` to call `grade_course` directly.
    """
    with closing(select_sandbox()(Limits(), [pristine.root])) as sandbox:

        def run_once(data, template):
            assignment = template.assignment
            key = data.rstrip(), json.dumps([assignment.source, assignment.mistake_cost])
            if key not in _RESULTS:
                _RESULTS[key] = grade_notebook(data, template, sandbox)
            recovered, execution, scorecard = _RESULTS[key]
            return recovered, execution, copy.deepcopy(scorecard)

        main.context_settings["obj"] = run_once
        yield run_once
        del main.context_settings["obj"]
