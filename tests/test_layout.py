"""The direction of imports between packages, and what `import hw3` loads."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT / top).with_suffix("").parts): path
    for top in ("src", "autograder")
    for path in (ROOT / top).rglob("*.py")
}

# A module may import from its own layer and from earlier ones.
LAYERS = [
    "hw3",
    "hw3.embeddings",
    "hw3.training",
    "hw3.plots",
    "hw3.marking",
    "hw3.homework",
    "hw3.practice",
    "hw3_autograder",  # errors, files
    "hw3_autograder.lms",
    "hw3_autograder.settings",
    "hw3_autograder.course",
    "hw3_autograder.database",
    "hw3_autograder.authoring",
    "hw3_autograder.ingest",
    "hw3_autograder.notebook",
    "hw3_autograder.sandbox",
    "hw3_autograder.marking",
    "hw3_autograder.store",
    "hw3_autograder.similarity",
    "hw3_autograder.reports",
    "hw3_autograder.grading",
    "hw3_autograder.gradescope",
    "hw3_autograder.web",
    "hw3_autograder.stock",
    "hw3_autograder.hook",
    "hw3_autograder.cli",
]


def get_layer_index(module):
    return max(i for i, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}."))


def list_imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    upward_imports = [
        (module, imported)
        for module, path in MODULES.items()
        for imported in list_imports(path)
        if imported.startswith("hw3") and get_layer_index(imported) > get_layer_index(module)
    ]
    assert upward_imports == []


@pytest.mark.parametrize("module", [name for name in sorted(MODULES) if name.startswith("hw3.")])
def test_helper_parses_on_python_3_13_and_never_imports_nbgrader(module):
    ast.parse(MODULES[module].read_text(encoding="utf-8"), feature_version=(3, 13))
    assert [name for name in list_imports(MODULES[module]) if name.startswith("nbgrader")] == []


def test_importing_the_helper_loads_only_the_formulas():
    code = "import sys, hw3; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    submodules = {name.removeprefix("hw3.") for name in loaded if name.startswith("hw3.")}
    assert submodules == {"arrays", "files", "layers", "loss", "pairs", "passes", "typeset"}
    assert not {"scipy", "sklearn", "matplotlib"} & set(loaded)
