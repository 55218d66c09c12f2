"""The Gradescope zip, in a replica of the service's directorys."""

import json
import os
import shutil
import subprocess
import time
import zipfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from hw3_autograder import gradescope
from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.cli.synthetic import save_notebook
from hw3_autograder.gradescope.results import grade_submission
from hw3_autograder.sandbox.backends import LandlockSandbox
from hw3_autograder.settings import Limits
from kit import AUTOMATIC_POINTS, insert_cell, run_hw3

as_root = pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="Gradescope runs both scripts as root"
)
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
SYSTEM_PYTHON = 'exec /usr/bin/python3 "$@"'
# Runs the code given with -c as a release candidate would.
RELEASE_CANDIDATE = """exec /usr/bin/python3 -c '
import collections, sys
Version = collections.namedtuple("Version", "major minor micro releaselevel")
sys.version_info = Version(3, 15, 0, "candidate")
exec(sys.argv[2])' "$@"
"""


def write_script(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def link_tools(directory, *tools):
    for tool in tools:
        (directory / tool).symlink_to(shutil.which(tool, path=SYSTEM_PATH))


def test_the_marks_and_reasons_are_those_of_hw3_grade(pristine, factory, graded, tmp_path):
    notebook = factory.build_solved("slope", "slip", "overflow")
    save_notebook(notebook, tmp_path / "directory" / "mine.ipynb")
    with closing(LandlockSandbox(Limits())) as sandbox:
        results, details = grade_submission(tmp_path, load_assignment(pristine), sandbox)
        expected = graded(notebook)
        assert results["score"] == expected.total
        for test in results["tests"]:
            assert "visibility" not in test  # one hidden test would hide the total
            assert test.get("score") == expected.points[test["name"]]
            assert all(cause in test["output"] for cause in expected.items[test["name"]].causes)
        assert results["stdout_visibility"] == "after_published"
        for secret in ("softmax(\n", "The right result", "13  2"):
            assert secret in details and secret not in str(results)

        save_notebook(
            factory.build_solved(A_1="while True: pass"), tmp_path / "directory" / "mine.ipynb"
        )
        sandbox.deadline = time.monotonic() + 4
        assert grade_submission(tmp_path, load_assignment(pristine), sandbox)[0]["score"] == 11


@pytest.mark.install
@as_root
def test_setup_and_run_autograder(course, factory):
    run_hw3("gradescope", "--course", course)
    with TemporaryDirectory() as directory:
        root = Path(directory)
        root.chmod(0o755)
        zipfile.ZipFile(course / "hw3-gradescope.zip").extractall(root / "source")
        Path(shutil.copy(root / "source/run_autograder", root)).chmod(0o755)
        # The image's Python of the required version is a release candidate.
        version = (root / "source/python-version").read_text().strip()
        write_script(root / f"bin/python{version}", RELEASE_CANDIDATE)
        write_script(root / "bin/apt-get", "exit 1")
        tools = ["bash", "cat", "chmod", "chroot", "cp", "dirname", "id", "mkdir", "mktemp", "rm"]
        link_tools(root / "bin", *tools, "tr", "uname")
        write_script(root / "bin/python3", SYSTEM_PYTHON)
        setup = subprocess.run(
            ["bash", root / "source/setup.sh"],
            env=os.environ | {"PATH": str(root / "bin")},
            check=True,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert (
            f"Python {version}." in setup.stdout
            and "at " + str(root / "hw3-python") in setup.stdout
        )
        environment = os.environ | {"PATH": SYSTEM_PATH}

        def run_autograder(notebook):
            shutil.rmtree(root / "submission", ignore_errors=True)
            (root / "submission").mkdir()
            if notebook:
                save_notebook(notebook, root / "submission/hw3.ipynb")
            with (root / "stdout").open("wb") as stdout:
                grader = psutil.Popen([root / "run_autograder"], env=environment, stdout=stdout)
            peak = 0
            while grader.poll() is None:
                try:
                    family = [grader, *grader.children(recursive=True)]
                    peak = max(peak, sum(process.memory_full_info().pss for process in family))
                except psutil.Error:
                    continue
                time.sleep(0.01)
            assert grader.returncode == 0 and peak < 768 << 20
            return json.loads((root / "results/results.json").read_text())

        assert run_autograder(factory.build_solved("slope"))["score"] == AUTOMATIC_POINTS - 2.5
        assert "could not be read" in run_autograder(None)["output"]
        allocation = "A_out = [np.ones(10**6) for _ in range(10**6)]"
        assert (
            run_autograder(
                factory.build_solved(A_out=allocation, b_1_new="__import__('os').abort()")
            )["score"]
            == AUTOMATIC_POINTS - 3
        )

        notebook = factory.build_solved(
            Z_1="import os\nassert os.geteuid() != 0\nZ_1 = W_1 @ A_in + b_1"
        )
        for path, mode in (("source/assignment.json", "r"), ("results/results.json", "w")):
            insert_cell(notebook, "Z_1", f"open({str(root / path)!r}, {mode!r})")
            insert_cell(notebook, "A_1", f"Z_1 = A_1 = open({str(root / path)!r}, {mode!r})")
        assert run_autograder(notebook)["score"] == AUTOMATIC_POINTS
        details = (root / "stdout").read_text()
        assert "assignment.json" in details and "results.json" in details


@pytest.mark.install
@as_root
@pytest.mark.parametrize(
    ("manager", "available", "expected"),
    [
        ("dnf", "python3.15", "python3.15"),
        ("apt-get", "python3.15-venv", "python3.15"),
        ("dnf", "python3.12", None),
    ],
)
def test_without_conda_forge_setup_asks_the_images_package_manager(manager, available, expected):
    with TemporaryDirectory() as directory:
        root = Path(directory)
        root.chmod(0o755)
        (root / "source/hw3").mkdir(parents=True)
        (root / "source/requirements.txt").touch()
        (root / "source/python-version").write_text("3.15")
        shutil.copy(Path(gradescope.__file__).with_name("setup.sh"), root / "source")
        write_script(root / "bin/python3", "exit 1")  # too old for anything
        write_script(root / "bin/python3.15", RELEASE_CANDIDATE)
        write_script(root / "package", SYSTEM_PYTHON)
        installed = root / "bin" / available.removesuffix("-venv")
        install = f'[ "$3" = {available} ] && cp {root}/package {installed}'
        write_script(root / "bin" / manager, f'[ "$1" = update ] || {{ {install}; }}')
        link_tools(
            root / "bin", "bash", "chmod", "chroot", "cp", "dirname", "id", "mktemp", "rm", "tr"
        )
        setup = subprocess.run(
            ["bash", root / "source/setup.sh"],
            env=os.environ | {"PATH": str(root / "bin")},
            capture_output=True,
            text=True,
        )
        if expected:
            assert setup.returncode == 0 and f"at {root}/bin/{expected}." in setup.stdout
        else:
            assert setup.returncode == 1 and "Python 3.15 could not be installed" in setup.stderr
