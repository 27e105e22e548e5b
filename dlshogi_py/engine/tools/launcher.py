"""Writes a script that a GUI can start with no arguments, for one model and set of options."""

import os
import shlex
import sys
from pathlib import Path, PureWindowsPath

from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import or_example, write_whole

_MARK = "Starts dlshogi-py for a USI GUI."


def _batch_word(word: str, folder: PureWindowsPath) -> str:
    """A Windows path cannot hold a quote, and inside quotes only % is special."""
    # cmd.exe reads a script in the console's code page, so ASCII is the safest. The script's own
    # folder can be named without spelling it out.
    for ups, above in enumerate((folder, *folder.parents)):
        if not word.isascii() and PureWindowsPath(word).is_relative_to(above):
            rest = "..\\" * ups + str(PureWindowsPath(word).relative_to(above))
            if rest.isascii():
                return '"%~dp0' + rest.replace("%", "%%") + '"'
    return '"' + word.replace("%", "%%") + '"'


def _launcher_text(arguments: list[str], folder: str, *, windows: bool) -> bytes:
    command = [sys.executable, "-P", "-m", "dlshogi_py", "usi", *arguments]
    if not windows:
        return os.fsencode(f"#!/bin/sh\n# {_MARK}\nexec {shlex.join(command)}\n")
    words = " ".join(_batch_word(word, PureWindowsPath(folder)) for word in command)
    # Without <nul, chcp may read the GUI's first command.
    return f"@echo off\r\nrem {_MARK}\r\nchcp 65001 <nul >nul\r\n{words}\r\n".encode()


def write_launcher(output: Path, model: Path | None, options: Path | None) -> Path:
    """On Windows the name gets .bat, unless it ends in that or .cmd."""
    windows = os.name == "nt"
    if windows and output.suffix.lower() not in (".bat", ".cmd"):
        output = output.with_name(f"{output.name}.bat")
    if output.exists() and not _is_launcher(output):
        raise UserError(f"{output} exists and is not a launcher; choose another name")
    arguments = []
    for flag, path in (("--model", model), ("--options", options and or_example(options))):
        if path is not None:
            if not path.is_file():
                raise UserError(f"there is no file {path.absolute()}")
            arguments += [flag, str(path.absolute())]
    write_whole(output, _launcher_text(arguments, str(output.absolute().parent), windows=windows))
    output.chmod(output.stat().st_mode | 0o111)
    return output.absolute()


def _is_launcher(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return _MARK.encode() in stream.read(100)
    except OSError:
        return False
