"""What students receive: a zip of the notebooks and the helper, and the helper as a wheel."""

import base64
import hashlib
import io
import json
import re
import zipfile
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

import hw3
from hw3.files import DATA
from hw3.homework.session import get_installed_versions
from hw3.homework.specs import CHECKS_FILE, Problem
from hw3_autograder.course import Course
from hw3_autograder.files import NOTEBOOK, NOTEBOOKS, write_file

DIRECTORY = Path(__file__).parent
#: The oldest Python that the helper runs on, which is Colab's.
MIN_PYTHON = "3.13"
#: The scripts that rebuild the data, and a solution that no notebook calls.
EXCLUDED = re.compile(r"hw3/data/.*\.py|hw3/descent\.py")
#: Students are asked for the versions of these that the course grades with.
PINNED = ["python", "numpy", "scipy", "scikit-learn"]
ENVIRONMENT = """\
name: hw3-student
channels:
  - conda-forge
dependencies:
  - python={python}
  - pip
  - pip:
      - -r requirements.txt
"""


def list_requirements() -> list[str]:
    """Return the helper's dependencies."""
    return re.findall(r"(?m)^\w.*", (DIRECTORY / "requirements.txt").read_text(encoding="utf-8"))


def write_handout(course: Course, title: str, problem: Problem, checks: bytes) -> None:
    """Write the zip. `checks` is the serialized public homework."""
    python = get_installed_versions(PINNED)["python"]
    packages = ["jupyterlab", *pin_requirements(list_requirements())]
    readme = (DIRECTORY / "README.md").read_text(encoding="utf-8")
    files: dict[str, Path | bytes | str] = {
        **{path.name: path for path in NOTEBOOKS.glob("*.ipynb")},
        NOTEBOOK: course.released,
        **list_helper_files(),
        **get_text_files(problem),
        f"hw3/data/{CHECKS_FILE}": checks,
        "README.md": readme.format(title=title, python=python, min_python=MIN_PYTHON),
        "requirements.txt": "".join(f"{package}\n" for package in packages),
        "environment.yml": ENVIRONMENT.format(python=python),
    }
    entries = {f"hw3-handout/{name}": content for name, content in files.items()}
    write_file(course.handout, build_zip(entries))


def get_wheel_path(course: Course) -> Path:
    return course.root / f"hw3_helper-{version('hw3')}-py3-none-any.whl"


def write_wheel(course: Course, checks: bytes) -> None:
    """Write the wheel, in place of any earlier one. A hub brings its own JupyterLab."""
    info = f"hw3_helper-{version('hw3')}.dist-info"
    python = get_installed_versions(PINNED)["python"]
    metadata = [
        "Metadata-Version: 2.1",
        "Name: hw3-helper",
        f"Version: {version('hw3')}",
        f"Summary: The hw3 helper. It runs on Python {MIN_PYTHON} or later; grading uses {python}.",
        f"Requires-Python: >={MIN_PYTHON}",
        *(f"Requires-Dist: {each}" for each in pin_requirements(list_requirements())),
    ]
    files = {name: path.read_bytes() for name, path in list_helper_files().items()} | {
        f"hw3/data/{CHECKS_FILE}": checks,
        f"{info}/METADATA": "\n".join([*metadata, ""]).encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = [f"{name},sha256={_encode_hash(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    for earlier in course.root.glob("hw3_helper-*-py3-none-any.whl"):
        if zipfile.is_zipfile(earlier):
            earlier.unlink()
    write_file(get_wheel_path(course), build_zip(files))


def _encode_hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def pin_requirements(requirements: Sequence[str]) -> list[str]:
    """Return `requirements`, with those in PINNED held to the installed minor versions."""
    versions = get_installed_versions(PINNED)
    names = [re.split(r"[^\w-]", requirement)[0] for requirement in requirements]
    return [
        f"{name}=={versions[name]}.*" if name in versions else requirement
        for name, requirement in zip(names, requirements, strict=True)
    ]


@lru_cache
def get_text_files(problem: Problem) -> dict[str, bytes]:
    """Return the handout's small data files, which students' code finds during grading too."""
    files = {f"hw3/data/{path.name}": path.read_bytes() for path in DATA.glob("*.txt")}
    return files | {"hw3/data/homework.json": json.dumps(problem.as_data()).encode()}


def list_helper_files() -> dict[str, Path]:
    """Return the `hw3` package and its data, without the files that EXCLUDED matches."""
    files = list_files(Path(hw3.__file__).parent, "hw3") | list_files(DATA, "hw3/data")
    return {name: path for name, path in files.items() if not EXCLUDED.fullmatch(name)}


def list_files(directory: Path, prefix: str) -> dict[str, Path]:
    """Return the files in `directory` by their path under `prefix`, without caches and dotfiles."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {
        f"{prefix}/{path.as_posix()}": directory / path
        for path in paths
        if not any(part.startswith((".", "__pycache__")) for part in path.parts)
    }


def build_zip(files: Mapping[str, Path | bytes | str]) -> bytes:
    """Return a zip of files and texts. Those that begin with #! are executable."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, file in sorted(files.items()):
            content = file.read_bytes() if isinstance(file, Path) else file
            content = content.encode() if isinstance(content, str) else content
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix. If a zip says Windows, unzip ignores the modes.
            entry.external_attr = (0o100755 if content.startswith(b"#!") else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()
