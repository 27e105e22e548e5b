"""Recipes: TOML files of settings, which arguments override."""

import dataclasses
import os
import sys
import tomllib
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_type_hints

import msgspec

from dlshogi_py import bundled
from dlshogi_py.errors import UserError, first_line, quoted
from dlshogi_py.files import decode_text, read_bytes, text_lines

_Settings = TypeVar("_Settings")
_MAX_BYTES = 1 << 20
_FILES = tuple[Path, ...]
_FINITE = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
# For each type of setting: the type that msgspec checks, and what a message calls it.
_TYPES: dict[object, tuple[object, str]] = {
    bool: (bool, "true or false"),
    int: (int, "a whole number"),
    float: (_FINITE, "a number"),
    str: (str, "text"),
    _FILES: (list[str] | str, "a list of file names"),
}


def read_recipe(path: Path, *, takes_data: bool = False) -> dict[str, Any]:
    hint = "; data files go after --data" * (takes_data and path.suffix.lower() != ".toml")
    if os.path.isdir(path):  # noqa: PTH112 (pathlib's may raise)
        raise UserError(f"{path} is a folder, not a recipe{hint}")
    raw = read_bytes(bundled.or_example(path), _MAX_BYTES)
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
    """Fill the dataclass `kind`. A recipe names files relative to itself."""
    fields = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    types = {name: hint for name, hint in get_type_hints(kind).items() if name in fields}
    try:
        values = {n: _checked(n, value, types, recipe.parent) for n, value in written.items()}
    except UserError as error:
        raise UserError(f"{recipe}: {error}") from error
    for name, value in overrides.items():
        if value is not None:
            values[name] = _checked(name, value, types, Path())
    return kind(**values)


def _checked(name: str, value: object, types: Mapping[str, object], folder: Path) -> object:
    if name not in types:
        raise UserError(f"unknown setting {quoted(name)}; the settings are {', '.join(types)}")
    expected = types[name]
    checked_as, words = _TYPES.get(expected, (expected, str(expected)))
    try:
        result = msgspec.convert(_plain(value), checked_as)
    except (msgspec.ValidationError, OverflowError):
        shown = f"the text {quoted(value)}" if isinstance(value, str) else quoted(str(value))
        raise UserError(f"{name} must be {words}, not {shown}") from None
    if expected == _FILES:
        names = [result] if isinstance(result, str) else result
        return tuple(_file(name, file, folder) for file in names)
    return result


def _plain(value: object) -> object:
    """Paths as text, NumPy's numbers as Python's, and 2e6, a float in TOML, as a whole number."""
    if isinstance(value, list | tuple):
        return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
    if isinstance(value, os.PathLike):
        return [os.fspath(value)]
    if isinstance(value, Real) and not isinstance(value, bool):
        whole = isinstance(value, Integral) or float(value).is_integer()
        return int(value) if whole else float(value)  # type: ignore[call-overload]
    return value


def _file(setting: str, name: str, folder: Path) -> Path:
    # Between double quotes, TOML turns the \t of a Windows path into a tab.
    if any(character < " " for character in name):
        raise UserError(
            f"{setting} names {quoted(name)}, which has a control character; "
            "write a path with backslashes in 'single quotes'"
        )
    if (setting, name) == ("init", "bundled") and not (folder / name).exists():
        return bundled.WEIGHTS
    if setting in ("teacher", "model") and name == "bundled" and not (folder / name).exists():
        return bundled.NETWORK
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
