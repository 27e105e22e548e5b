"""Importing optional dependencies, with the remedy when one is missing."""

import importlib
import importlib.util
from types import ModuleType

from dlshogi_py.errors import UserError, first_line


def is_installed(*modules: str) -> bool:
    """Whether any of them is. None is imported."""
    return any(importlib.util.find_spec(name) for name in modules)


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        raise UserError(
            f"cannot import {module} ({first_line(error)}); "
            f'install the {extra} extra: pip install ".[{extra}]" in the source folder'
        ) from error
