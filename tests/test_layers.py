"""Cython files, which import-linter cannot read, keep to the order of its contract too."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CONTRACTS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]
LAYERS = CONTRACTS["contracts"][0]["layers"]
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from +([\w.]+) +c?import\b|c?import +([\w., ]+))")


def wrong_imports(text, package):
    """Only whole names of modules in `package` or below it are right, and those of libraries."""
    allowed = tuple(f"dlshogi_py.{name}." for name in LAYERS[LAYERS.index(package) :])
    names = [x for found in _IMPORT.findall(text) for x in re.findall(r"[\w.]+", "".join(found))]
    ours = (name for name in names if name.startswith(("dlshogi_py", ".")))
    return [name for name in ours if not f"{name}.".startswith(allowed)]


@pytest.mark.parametrize(
    "text",
    [
        "cimport cython, dlshogi_py.training.order as order",
        "from dlshogi_py.training.order cimport (\n    a,\n)",
        "from ...training.order cimport a",
        "cdef f():\n    from dlshogi_py import train",
    ],
)
def test_each_form_of_import_is_seen(text):
    assert len(wrong_imports(text, "engine")) == 1


def test_cython_files_import_one_way():
    paths = [*ROOT.glob("dlshogi_py/**/*.pyx"), *ROOT.glob("dlshogi_py/**/*.pxd")]
    assert paths
    for path in paths:
        package = path.relative_to(ROOT).parts[1]
        assert wrong_imports(path.read_text("utf-8"), package) == [], path
