"""Hashes of what can change an automatic mark. When one changes, results are computed again."""

import site
import sys
from functools import cache
from pathlib import Path

import hw3
from hw3_autograder.authoring.assignment import Assignment, get_nbgrader_metadata
from hw3_autograder.files import PACKAGE, compute_sha256, compute_short_hash
from hw3_autograder.settings import Settings

#: The libraries that students may use.
LIBRARIES = ("numpy-", "scipy-", "scikit_learn-", "pandas-", "sympy-")
UNGRADED_HELPER_PACKAGES = ("plots", "training")
GRADING_PACKAGES = ("authoring", "notebook", "marking", "sandbox")


def compute_rubric_hash(assignment: Assignment, settings: Settings) -> str:
    cells = [(cell["source"], get_nbgrader_metadata(cell)) for cell in assignment.source["cells"]]
    return compute_short_hash(cells, settings.mistake_cost, settings.limits, _compute_code_hash())


def compute_packages_hash() -> str:
    """Hash all installed packages. They matter only to answers that met an environment error."""
    return compute_short_hash(_list_packages())


@cache
def _compute_code_hash() -> str:
    helper = Path(hw3.__file__).parent
    paths = [
        path for path in helper.rglob("*.py") if path.parent.name not in UNGRADED_HELPER_PACKAGES
    ]
    paths += [path for name in GRADING_PACKAGES for path in (PACKAGE / name).rglob("*.py")]
    paths.append(PACKAGE / "similarity.py")  # its features are stored with the results
    hashes = sorted(compute_sha256(path.read_bytes()) for path in paths)
    libraries = [name for name in _list_packages() if name.startswith(LIBRARIES)]
    return compute_short_hash(hashes, libraries, sys.version_info[:2])


@cache
def _list_packages() -> list[str]:
    directories = map(Path, site.getsitepackages())
    return sorted(path.name for directory in directories for path in directory.glob("*.dist-info"))
