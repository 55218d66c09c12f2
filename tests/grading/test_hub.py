"""A course that is run through nbgrader's own configuration, commands and exchange."""

import csv
import json
import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from hw3_autograder.authoring.assignment import get_nbgrader_metadata
from hw3_autograder.cli.synthetic import save_notebook
from hw3_autograder.files import read_notebook, serialize_notebook
from kit import (
    find_cell_index,
    mark_in_formgrader,
    read_grades,
    replace_in_file,
    run_hw3,
    run_nbgrader,
)

LATE_SETTINGS = '[late]\ndeadline = "2020-01-01"\ntime_zone = "UTC"\npercent_per_day = 0.001\n'


def test_the_configuration_is_read_as_nbgrader_reads_it(tmp_path, factory, monkeypatch):
    root = tmp_path / "course"
    (tmp_path / "nbgrader_config.py").write_text(
        f"c.CourseDirectory.root = {str(root)!r}\n"
        "c.CourseDirectory.directory_structure = '{assignment_id}/{student_id}/{nbgrader_step}'\n"
    )
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path.parent)
    run_hw3("release")
    save_notebook(factory.build_solved(), root / "hw3/ida/submitted/hw3.ipynb")
    run_hw3("grade")
    assert (
        read_grades(root)["ida"]["total"] == "95" and (root / "hw3/ida/feedback/hw3.html").exists()
    )

    run_hw3("release", "--course", tmp_path / "another")  # those settings are the first course's
    assert (tmp_path / "another/source/hw3/hw3.ipynb").exists()


@pytest.mark.install
@pytest.mark.skipif(os.geteuid() != 0, reason="it acts as a second user")
def test_a_round_trip_through_the_exchange_with_two_users(course, factory):
    with TemporaryDirectory() as directory:
        hub, account = Path(directory), pwd.getpwnam("nobody")
        hub.chmod(0o755)
        for name in ("exchange", "home"):
            (hub / name).mkdir()
            (hub / name).chmod(0o777)
        shared = f"c.Exchange.root = '{hub}/exchange'\nc.CourseDirectory.course_id = 'nlp'\n"
        replace_in_file(
            course / "nbgrader_config.py", "c = get_config()\n", f"c = get_config()\n{shared}"
        )
        (hub / "home/nbgrader_config.py").write_text(shared)
        (course / "hw3.toml").write_text(LATE_SETTINGS)

        # The student has the helper's wheel and nbgrader, in a Python that they may run.
        python = Path(sys.executable).resolve()
        if not is_executable_by(python, account):
            pytest.skip(f"another user may not run {python}")
        subprocess.run(
            [
                sys.executable,
                "-m",
                "pip",
                "install",
                "--quiet",
                "--target",
                hub / "lib",
                "nbgrader",
                *course.glob("*.whl"),
            ],
            check=True,
        )

        def run_as_student(*command, status=0):
            home = hub / "home"
            environment = {"HOME": home, "PYTHONPATH": hub / "lib", "USER": "nobody"}
            process = subprocess.run(
                [python, *command],
                cwd=home,
                env=environment | {"JUPYTER_PATH": hub / "lib/share/jupyter", "PATH": os.defpath},
                user=account.pw_uid,
                group=account.pw_gid,
                extra_groups=[],
                capture_output=True,
                text=True,
            )
            assert process.returncode == status, process.stderr
            return process.stdout + process.stderr

        assert "No module" in run_as_student("-c", "import hw3_autograder", status=1)
        source = read_notebook(course / "source/hw3/hw3.ipynb")
        get_nbgrader_metadata(source["cells"][find_cell_index(source, "Z_1")])["points"] = 8
        (course / "source/hw3/hw3.ipynb").write_text(serialize_notebook(source))
        shutil.copy(course / "source/hw3/hw3.ipynb", course / "source/hw3/hw3.ipynb.bak")
        assert "have changed" in run_nbgrader(course, "release_assignment", "hw3", status=1)
        run_nbgrader(course, "generate_assignment", "hw3")
        run_nbgrader(course, "release_assignment", "hw3")

        run_as_student("-m", "nbgrader", "fetch_assignment", "hw3")
        checks, fetched = sorted((hub / "home/hw3").iterdir())
        assert (checks.name, fetched.name) == ("hw3-checks.json.gz", "hw3.ipynb")
        assert ">104 points<" in fetched.read_text()
        notebook, solved = read_notebook(fetched), factory.build_solved("slip")
        for cell, answer in zip(notebook["cells"], solved["cells"], strict=True):
            cell["source"] = (
                answer["source"] if get_nbgrader_metadata(cell).get("solution") else cell["source"]
            )
        fetched.write_text(serialize_notebook(notebook))
        run_as_student("-m", "nbconvert", "--execute", "--inplace", fetched)
        assert "Expect 98 of the 99 points" in json.dumps(read_notebook(fetched))
        run_as_student("-m", "nbgrader", "submit", "hw3")

        run_nbgrader(course, "collect", "hw3")
        run_nbgrader(course, "autograde", "hw3")
        run_nbgrader(course, "generate_feedback", "hw3", "--force")
        mark_in_formgrader(course, "nobody", "Q4", 4)
        run_nbgrader(course, "release_feedback", "hw3")
        run_as_student("-m", "nbgrader", "fetch_feedback", "hw3")
        run_nbgrader(course, "export")

        row = read_grades(course)["nobody"]
        assert row["status"].startswith("graded") and 90 < float(row["total"]) < 102
        [page] = (hub / "home/hw3/feedback").glob("*/hw3.html")
        assert f'"score">{round(float(row["total"]), 2):g} <' in page.read_text()
        with (course / "nbgrader-grades.csv").open() as sheet:
            [exported_row] = csv.DictReader(sheet)
        assert float(exported_row["score"]) == pytest.approx(float(row["total"]), abs=1e-3)


def is_executable_by(python, account):
    code = f"import sys; sys.exit(sys.version_info[:2] != {sys.version_info[:2]})"
    try:
        return not subprocess.run([python, "-c", code], user=account.pw_uid).returncode
    except PermissionError:
        return False
