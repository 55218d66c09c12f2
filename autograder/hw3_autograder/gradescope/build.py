"""The zip that an instructor uploads to Gradescope."""

import json
import zipfile
from importlib.metadata import requires
from pathlib import Path

from msgspec import structs

from hw3.files import check_overwrite
from hw3.homework.session import get_installed_versions
from hw3_autograder import settings
from hw3_autograder.authoring import release
from hw3_autograder.authoring.assignment import Assignment, ManualItem
from hw3_autograder.authoring.handout import (
    PINNED,
    build_zip,
    list_files,
    list_helper_files,
    pin_requirements,
)
from hw3_autograder.course import Course
from hw3_autograder.files import PACKAGE, write_file

SCRIPTS = ("setup.sh", "run_autograder")


def build_autograder_zip(course: Course, target: Path) -> Assignment:
    """Write the zip to `target`, and return the assignment that it grades."""
    check_overwrite(target, "a Gradescope autograder of hw3", _is_autograder_zip)
    with course.locked():
        assignment = release.load_assignment(course)
        limits = settings.load_settings(course.settings_file).limits
        requirements = [
            requirement
            for requirement in requires("hw3") or []
            if "extra ==" not in requirement and "nbgrader" not in requirement
        ]
        definition = {"assignment": assignment.to_json(), "limits": structs.asdict(limits)}
        files: dict[str, Path | str] = {
            **list_helper_files(),
            **list_files(PACKAGE, "hw3_autograder"),
            # Reading them as text drops Windows line ends, with which they would not run.
            **{name: Path(__file__).with_name(name).read_text() for name in SCRIPTS},
            "requirements.txt": "\n".join(pin_requirements(requirements)) + "\n",
            "python-version": get_installed_versions(PINNED)["python"],
            "assignment.json": json.dumps(definition),
        }
        write_file(target, build_zip(files))
    return assignment


def describe_setup(assignment: Assignment) -> list[str]:
    """Return the instructions for Gradescope's points and outline."""
    manual_points = {
        name: points
        for name, points in assignment.worth.items()
        if isinstance(assignment.items[name], ManualItem)
    }
    automatic_points = sum(assignment.worth.values()) - sum(manual_points.values())
    return [f"Set the autograder's points to {automatic_points:g}."] + [
        f"Add {name} to the outline as a question of {points:g} points, marked by hand."
        for name, points in manual_points.items()
    ]


def _is_autograder_zip(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return "hw3_autograder/__init__.py" in archive.namelist()
