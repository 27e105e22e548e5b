"""Importing optional dependencies, with the remedy when one is missing."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from dlshogi_py.errors import UserError, first_line


def is_installed(*modules: str) -> bool:
    """Whether any of them is. None is imported."""
    return any(importlib.util.find_spec(name) for name in modules)


def install_command(extra: str, *, before: str = "", after: str = "") -> str:
    """`before` and `after` are more words for pip."""
    words = ["pip install", before, f'".[{extra}]"', after, "in the source folder"]
    folder = Path(sys.prefix).parent
    if (folder / "add-extra.bat").is_file():  # this is the Windows zip, which has no source
        words = [rf".\add-extra.bat {extra}", before, after, f"in {folder}"]
    return " ".join(filter(None, words))


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        raise UserError(
            f"cannot import {module} ({first_line(error)}); "
            f"install the {extra} extra: {install_command(extra)}"
        ) from error
