"""Recipes: TOML files of settings, which arguments override."""

import dataclasses
import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

from dlshogi_py import bundled
from dlshogi_py.errors import UserError, first_line, quoted
from dlshogi_py.files import decode_text, read_bytes, text_lines

_Settings = TypeVar("_Settings")
_MAX_BYTES = 1 << 20
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def read_recipe(path: Path, *, takes_data: bool = False) -> dict[str, Any]:
    hint = "; data files go after --data" * (takes_data and path.suffix.lower() != ".toml")
    if os.path.isdir(path):  # noqa: PTH112 (pathlib's may raise)
        raise UserError(f"{path} is a folder, not a recipe{hint}")
    raw = read_bytes(path, _MAX_BYTES)
    try:
        return tomllib.loads("\n".join(text_lines(decode_text(raw))))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {first_line(error)}{hint}") from error


def load_settings(
    kind: type[_Settings], recipe: Path | None, overrides: Mapping[str, object]
) -> _Settings:
    written = {} if recipe is None else read_recipe(recipe, takes_data=hasattr(kind, "data"))
    return fill_settings(kind, written, recipe or Path(), overrides)


def fill_settings(
    kind: type[_Settings],
    written: Mapping[str, object],
    recipe: Path,
    overrides: Mapping[str, object],
) -> _Settings:
    """Fill the dataclass `kind`, whose defaults give each setting's type.

    A tuple default stands for a list of files, which a recipe names relative to itself.
    """
    defaults = dataclasses.asdict(kind())  # type: ignore[call-overload]
    try:
        values = {n: _checked(n, value, defaults, recipe.parent) for n, value in written.items()}
    except UserError as error:
        raise UserError(f"{recipe}: {error}") from error
    for name, value in overrides.items():
        if value is not None:
            values[name] = _checked(name, value, defaults, Path())
    return kind(**values)


def _checked(name: str, value: object, defaults: Mapping[str, object], folder: Path) -> object:
    if name not in defaults:
        raise UserError(f"unknown setting {quoted(name)}; the settings are {', '.join(defaults)}")
    expected: type[Any] = type(defaults[name])
    if expected is tuple:
        items: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, str | os.PathLike) for item in items):
            raise UserError(f"{name} must be a list of file names")
        return tuple(_file(name, os.fspath(item), folder) for item in items)
    if expected in (bool, str):
        if isinstance(value, expected):
            return expected(value)
    elif isinstance(value, Real) and not isinstance(value, bool):
        # TOML reads 1e6 as a float, and NumPy has number types of its own.
        with suppress(OverflowError):
            if math.isfinite(value) and (expected is float or value % 1 == 0):
                return expected(value)
    shown = f"the text {quoted(value)}" if isinstance(value, str) else quoted(str(value))
    raise UserError(f"{name} must be {_KINDS[expected]}, not {shown}")


def _file(setting: str, name: str, folder: Path) -> Path:
    # Between double quotes, TOML turns the \t of a Windows path into a tab.
    if any(character < " " for character in name):
        raise UserError(
            f"{setting} names {quoted(name)}, which has a control character; "
            "write a path with backslashes in 'single quotes'"
        )
    if (setting, name) == ("init", "bundled") and not (folder / name).exists():
        return bundled.WEIGHTS
    return folder / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise UserError(f"{name} must be from {low:,} to {high:,}, not {value}")


def differences(earlier: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    """The settings that have changed, each with its earlier value if that is a number."""
    return [
        f"{name} {earlier[name]}" if isinstance(earlier.get(name), int | float) else name
        for name in now
        if earlier.get(name) != now[name]
    ]


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UserError(f"{name} must be one of {', '.join(choices)}, not {quoted(value)}")
