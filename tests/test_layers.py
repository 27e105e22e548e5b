"""Imports run one way, in the order that docs/architecture.md lists the packages."""

import ast
import graphlib
import importlib.util
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

import dlshogi_py

ROOT = Path(__file__).parents[1]
_CYTHON_IMPORT = re.compile(
    r"(?m)^[ \t]*((?:from +[\w.]+ +)?c?import\b *(?:\([^)]*\)|(?:\\\n|[^\n#])+))"
)


def imported(text, package, *, cython=False):
    """The dotted names in dlshogi_py that a source of `package` imports, or names in a string."""
    if cython:  # Python cannot parse it, so only its imports and quoted names are kept
        lines = [re.sub(r"\bcimport\b", "import", x) for x in _CYTHON_IMPORT.findall(text)]
        text = "\n".join(lines + re.findall(r"""["']dlshogi_py\.[\w.]+["']""", text))
    names = set()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{base}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "dlshogi_py":
            names.add(f"dlshogi_py.{node.attr}")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.update(re.findall(r"^dlshogi_py\.[\w.]+", node.value))
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            name = ast.unparse(node.args[0]).strip("'")
            assert not re.match(r"f'(\.|\{__|dlshogi_py\.\{)", name), "a name that cannot be read"
            names.add(importlib.util.resolve_name(name, package))
    # A public name is loaded from its home on first use.
    homes = {f"dlshogi_py.{n}": f"dlshogi_py.{home}" for n, home in dlshogi_py._HOMES.items()}
    names = {homes.get(name, name) for name in names}
    return {name.removeprefix("dlshogi_py.") for name in names if name.startswith("dlshogi_py.")}


@cache
def imports():
    """Pairs of a module and a name that it imports, each as a tuple of the names' parts."""
    pairs = set()
    for path in (ROOT / "dlshogi_py").rglob("*"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        is_entry = parts[1] in ("__init__", "__main__")  # these stand above every package
        if path.suffix in (".py", ".pyi", ".pyx", ".pxd") and not is_entry:
            text, cython = path.read_text("utf-8"), path.suffix in (".pyx", ".pxd")
            names = imported(text, ".".join(parts[:-1]), cython=cython)
            pairs |= {(parts[1:], tuple(name.split("."))) for name in names}
    return pairs


@pytest.mark.parametrize(
    ("text", "cython"),
    [
        ("import dlshogi_py.training.api", False),
        ("import os, dlshogi_py.training as t", False),
        ("from dlshogi_py.training.api import train", False),
        ("from dlshogi_py import bundled, training", False),
        ("def f():\n    from dlshogi_py import train", False),
        ("import dlshogi_py\ndlshogi_py.train()", False),
        ("from ...training import api", False),
        ("from ... import training", False),
        ("importlib.import_module('dlshogi_py.training.api')", False),
        ("import_module('...training', __package__)", False),
        ("COMMAND = ['-m', 'dlshogi_py.training.api']", False),
        ("cimport dlshogi_py.training.order", True),
        ("from dlshogi_py.training.order cimport (\n    a, b,  # both\n)\ncdef int x", True),
        ("from ...training.order cimport a", True),
        ("cdef f():\n    from dlshogi_py import \\\n        training", True),
        ("cdef object m = __import__('dlshogi_py.training')", True),
    ],
)
def test_every_form_of_import_is_seen(text, cython):
    names = imported(text, "dlshogi_py.engine.search", cython=cython)
    assert "training" in {name.split(".")[0] for name in names}


def test_a_package_imports_only_from_those_above_it():
    section = (ROOT / "docs/architecture.md").read_text("utf-8").split("\n## Packages")[1]
    order = re.findall(r"(?m)^\| `(\w+)` \|", section.split("\n#")[0])
    packages = [path.parent.name for path in ROOT.glob("dlshogi_py/*/__init__.py")]
    assert sorted(order) == sorted(packages)

    def place(name):
        """The modules at the top, such as errors.py, come just after `bundled`."""
        return order.index(name[0]) if name[0] in order else 0.5

    assert [pair for pair in imports() if place(pair[1]) > place(pair[0])] == []


@pytest.mark.parametrize(("package", "first"), [("inference", "fused"), ("engine", "search")])
def test_the_parts_of_a_package_import_one_way(package, first):
    needs = defaultdict(set)
    for module, name in imports():
        if module[0] == name[0] == package and name[1:2] not in ((), module[1:2]):
            needs[module[1]].add(name[1])
    graphlib.TopologicalSorter(needs).prepare()  # raises on a cycle, and names it
    assert needs and not needs[first]
