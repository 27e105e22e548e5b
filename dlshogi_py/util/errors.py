"""The one exception type for faults that a user can mend, a missing dependency among them."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType


class UserError(ValueError):
    """Bad input or a missing dependency. The message is one line: place, cause and remedy."""


def first_line(error: BaseException) -> str:
    """Shorten another library's error to something that fits in one of our messages."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return lines[0][:300] if lines else type(error).__name__


def quoted(text: str) -> str:
    """Quote a user's text for a message, cut to a readable length."""
    return repr(text if len(text) <= 120 else text[:117] + "...")


def counts_text(counts: Mapping[str, object]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {n}" for name, n in counts.items()) or "none"


def check_type(what: str, value: object, kinds: type | tuple[type, ...], expected: str) -> None:
    """For the public API, whose callers may have no type checker."""
    if not isinstance(value, kinds):
        raise UserError(f"{what} must be {expected}, not {type(value).__name__}")


def is_installed(*modules: str) -> bool:
    """Whether any of them is. None is imported."""
    return any(importlib.util.find_spec(name) for name in modules)


def _zips_folder() -> Path | None:
    """Of the Windows zip, if this is it. It has no source, and a Python of its own."""
    folder = Path(sys.prefix).parent
    return folder if (folder / "add-extra.bat").is_file() else None


def pip_command() -> str:
    return r"python\python.exe -m pip" if _zips_folder() else "pip"


def install_command(extra: str, *, before: str = "", after: str = "") -> str:
    """`before` and `after` are more words for pip."""
    words = ["pip install", before, f'".[{extra}]"', after, "in the source folder"]
    if folder := _zips_folder():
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
