"""The kit outside its checkout, and the handout without the kit."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from hw3_autograder.cli.synthetic import save_notebook
from kit import insert_cell, read_grades

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]


def run_command(*command, cwd):
    subprocess.run(command, cwd=cwd, env=os.environ | {"PATH": os.defpath}, check=True)


def create_environment(directory, *requirements):
    run_command(sys.executable, "-m", "venv", "env", cwd=directory)
    run_command("env/bin/pip", "install", "--quiet", *requirements, cwd=directory)


def test_the_demo_from_a_wheel_and_from_a_git_url(tmp_path, factory):
    run_command(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT, cwd=tmp_path)
    create_environment(tmp_path, *tmp_path.glob("hw3-*.whl"))
    run_command("env/bin/hw3", "demo", "wheel", cwd=tmp_path)
    assert read_grades(tmp_path / "wheel")["right"]["total"] == "95"

    # Installed, the master notebook lies among the packages that students' code may read.
    [master] = tmp_path.glob("env/lib/*/site-packages/hw3_autograder/master/hw3.ipynb")
    save_notebook(
        insert_cell(factory.build_solved(), "Z_1", f"open({str(master)!r})"),
        tmp_path / "in/a.ipynb",
    )
    run_command("env/bin/hw3", "grade", "in", "--course", "wheel", cwd=tmp_path)
    assert "PermissionError" in (tmp_path / "wheel/report.html").read_text()

    handout = zipfile.ZipFile(tmp_path / "wheel/hw3-handout.zip").namelist()
    assert [name for name in handout if "/data/" in name and name.endswith(".py")] == []

    run_command("env/bin/pip", "uninstall", "--quiet", "--yes", "hw3", cwd=tmp_path)
    run_command("env/bin/pip", "install", "--quiet", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    run_command("env/bin/hw3", "demo", "git", cwd=tmp_path)
    assert read_grades(tmp_path / "git")["right"]["total"] == "95"


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is missing")
def test_the_demo_from_a_conda_environment(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
    create += ["-p", tmp_path / "env", "-f", "environment.yml"]
    subprocess.run(create, cwd=tmp_path / "clone", check=True)
    run_command("env/bin/hw3", "demo", "conda", cwd=tmp_path)
    assert read_grades(tmp_path / "conda")["right"]["total"] == "95"


def test_the_handout_runs_and_self_checks_without_the_autograder(pristine, factory, tmp_path):
    zipfile.ZipFile(pristine.handout).extractall(tmp_path)
    directory = Path(shutil.move(tmp_path / "hw3-handout", tmp_path / "my homework"))
    create_environment(directory, "-r", "requirements.txt")
    assert subprocess.run([directory / "env/bin/python", "-c", "import nbgrader"]).returncode
    save_notebook(factory.build_solved(), directory / "solved.ipynb")
    notebooks = sorted(directory.glob("*.ipynb"))
    assert len(notebooks) == 5
    run_command("env/bin/jupyter", "execute", "--inplace", *notebooks, cwd=directory)
    for name, passed_count in (("solved", 41), ("hw3", 0)):
        cells = json.loads((directory / f"{name}.ipynb").read_text())["cells"]
        assert sum("is right." in str(cell.get("outputs")) for cell in cells) == passed_count
