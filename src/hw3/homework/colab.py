"""Sets up a Colab session. A notebook's first cell runs this file straight from the handout's zip.

It therefore cannot import `hw3`, and finds the name of that zip in the global HANDOUT.
"""

import importlib
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path


def install_helper(handout: Path) -> None:
    """Put the helper in the working directory, and install the packages that Colab lacks.

    The zip's notebooks are left out, so that nobody hands in the blank copy by mistake.
    """
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(handout, scratch, "zip")
        directory = Path(scratch, "hw3-handout")
        _install_missing_packages(directory)
        shutil.copytree(directory / "hw3", "hw3", dirs_exist_ok=True)
    importlib.invalidate_caches()
    print("The helper is ready. Go on with the next cell.")


def _install_missing_packages(directory: Path) -> None:
    """Whatever Colab has keeps its version: it may be loaded, and changing it needs a restart."""
    installed = {
        _parse_name(package.name): package.version
        for package in reversed(list(distributions()))
        if package.name
    }
    requirements = (directory / "requirements.txt").read_text(encoding="utf-8").splitlines()
    missing = [
        line
        for line in requirements
        if line and _parse_name(line) not in {*installed, "jupyterlab"}
    ]
    if not missing:
        return
    constraints = directory / "constraints.txt"
    constraints.write_text(
        "".join(f"{name}=={version}\n" for name, version in installed.items()), encoding="utf-8"
    )
    command = [sys.executable, "-m", "pip", "install", "--constraint", str(constraints), *missing]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        print(
            f"{result.stderr[-500:]}\nSome packages could not be installed. The questions and their"
            " checks work without them, but the plots do not. To try again, run this in a new"
            f" cell:\n%pip install {' '.join(map(_parse_name, missing))}"
        )


def _parse_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")


if __name__ == "__main__":
    install_helper(globals()["HANDOUT"])
