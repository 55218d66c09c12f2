"""The four notebooks on Colab's published versions, with nothing at hand but the handout's zip.

Colab's own `google.colab` needs its web page. Here a stand-in plays the student who chooses a file.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbclient import execute

from hw3_autograder.files import serialize_notebook

pytestmark = pytest.mark.colab
VERSIONS = Path(__file__).with_name("colab-versions.txt")
WIDGET = "application/vnd.jupyter.widget-view+json"
#: Each call takes the next file from the student's Downloads directory. With none left, it fails.
FILES = """
import shutil
from pathlib import Path

def upload():
    chosen = min(Path("../Downloads").iterdir())
    shutil.move(chosen, chosen.name)
    return {chosen.name: Path(chosen.name).read_bytes()}
"""
#: Colab's kernel has loaded these before the first cell runs.
LOADED = "import google.colab, ipywidgets, matplotlib.pyplot, numpy, pandas; del numpy, pandas"


def run_uv_pip(*arguments):
    command = [sys.executable, "-m", "uv", "pip", *map(str, arguments), "--system-certs"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    directory = tmp_path_factory.mktemp("colab") / "env"
    assert shutil.which("micromamba"), "Install micromamba first. See docs/platforms.md."
    conda = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
    subprocess.run([*conda, "-p", directory, "python=3.13", "pip"], check=True)
    run_uv_pip("install", "-q", "--python", directory / "bin/python", "-r", VERSIONS)
    (package := directory / "lib/python3.13/site-packages/google/colab").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "files.py").write_text(FILES)
    return directory / "bin/python"


class Session:
    """A new Colab machine: an empty working directory, and none but Colab's packages."""

    def __init__(self, python, directory, handout):
        self.python, self.handout = python, zipfile.ZipFile(handout)
        self.content, self.downloads = directory / "content", directory / "Downloads"
        self.content.mkdir()
        self.downloads.mkdir()
        shutil.copy(handout, self.downloads)
        self.before = self.list_packages()

    def list_packages(self):
        return set(run_uv_pip("freeze", "-q", "--python", self.python).splitlines())

    def read_notebook(self, name):
        return nbformat.reads(self.handout.read(f"hw3-handout/{name}.ipynb").decode(), 4)

    def run(self, notebook, last=""):
        """The outputs of all the cells, and of one more."""
        notebook.cells.append(nbformat.v4.new_code_cell(last))
        execute(notebook, cwd=str(self.content), kernel_name="colab", timeout=900)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert [x.text for x in outputs if x.get("name") == "stderr"] == []
        assert self.before <= self.list_packages()
        return outputs


@pytest.fixture
def session(python, pristine, tmp_path, monkeypatch):
    kernel = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": [*kernel, f"--IPKernelApp.exec_lines={LOADED}"], "language": "python"}
    (tmp_path / "kernels/colab").mkdir(parents=True)
    (tmp_path / "kernels/colab/kernel.json").write_text(json.dumps(spec | {"display_name": "3"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    yield (session := Session(python, tmp_path, pristine.handout))
    if added := session.list_packages() - session.before:
        run_uv_pip("uninstall", "-q", "--python", python, *added)


def count_outputs(outputs, kind):
    return sum(kind in output.get("data", {}) for output in outputs)


def test_the_homework_checks_plots_and_then_grades(session, factory, graded):
    notebook = nbformat.reads(serialize_notebook(factory.build_solved()), 4)
    outputs = session.run(notebook)
    assert "Expect 95 of the 95" in str(outputs[-1])
    assert count_outputs(outputs, "image/png") >= 1
    assert {path.name for path in session.content.iterdir()} == {"hw3", "hw3-handout.zip"}
    assert graded(nbformat.writes(notebook).encode()).total == 95


def test_a_wrong_or_broken_file_is_asked_for_again_and_a_restart_asks_nothing(session):
    handout = (session.downloads / "hw3-handout.zip").rename(session.downloads / "week 3 (1).zip")
    (session.downloads / "hw3.ipynb").write_text("{}")
    (session.content / "hw3-handout.zip").write_bytes(handout.read_bytes()[:100_000])
    zipfile.ZipFile(session.downloads / "other.zip", "w").close()
    assert str(session.run(session.read_notebook("practice"))).count("Choose hw3-handout.zip") == 3
    again = str(session.run(session.read_notebook("hw3")))
    assert "Choose hw3" not in again and "Expect 0 of the 95" in again


def test_the_checks_work_even_if_nothing_can_be_installed(session, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    shutil.move(session.downloads / "hw3-handout.zip", session.content)  # through the Files pane
    text = str(session.run(session.read_notebook("hw3")))
    assert "%pip install" in text and "textalloc" in text and "Expect 0 of the 95" in text


def test_the_lecture_and_its_slider(session):
    slide = """
import ipywidgets
live = list(ipywidgets.Widget.widgets.values())
slider, picture = (next(x for x in live if type(x).__name__ == n) for n in ("IntSlider", "Image"))
first, slider.value = picture.value, 7
print(ipywidgets.__version__, picture.value[1:4], picture.value != first)"""
    outputs = session.run(session.read_notebook("lecture"), slide)
    assert count_outputs(outputs, WIDGET) == 1
    assert outputs[-1].text == "7.7.1 b'PNG' True\n"


def test_the_class_notebook_and_its_explorer(session):
    call_out = """
explorer.table, explorer.query = "yours", "cat dog"
explorer.save_picture()
print(explorer.status)"""
    outputs = session.run(session.read_notebook("class"), call_out)
    assert count_outputs(outputs, "image/png") >= 7 and count_outputs(outputs, WIDGET) >= 1
    assert "Saved" in outputs[-1].text
    assert (session.content / "cat-dog.png").read_bytes().startswith(b"\x89PNG")
