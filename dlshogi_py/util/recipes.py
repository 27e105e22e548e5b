"""Recipes: TOML files of settings, which arguments override."""

import os
import sys
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from dlshogi_py.util.errors import UserError, first_line, quoted
from dlshogi_py.util.files import StrPath, or_example, read_lines


def between(low: float, high: float) -> msgspec.Meta:
    return msgspec.Meta(ge=low, le=high)


def one_file(**named: Path) -> msgspec.Meta:
    """`named` are the files that those words stand for, unless a file has such a name."""
    return msgspec.Meta(max_length=1, extra=named)


Files = tuple[Path, ...]
OneFile = Annotated[Files, one_file()]
Share = Annotated[float, between(0, 1)]
Seed = Annotated[int, between(0, 2**32 - 1)]
_Settings = TypeVar("_Settings")
_MAX_BYTES = 1 << 20
# For each type of setting: the type that msgspec checks, and what a message calls it.
_TYPES: dict[object, tuple[object, str]] = {
    bool: (bool, "true or false"),
    int: (int, "a whole number"),
    float: (Annotated[float, between(-sys.float_info.max, sys.float_info.max)], "a number"),
    str: (str, "text"),
    Files: (list[str], "a list of file names"),
}


@dataclass(frozen=True)
class Assignments:
    """What `--set` gave. It goes among the overrides, where no key can pass for an argument."""

    pairs: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Assignments":
        pairs = []
        for word in words:
            key, equals, text = word.partition("=")
            if not (equals and key.strip()):
                raise UserError(f"--set takes KEY=VALUE, not {quoted(word)}")
            pairs.append((key.strip().replace("-", "_"), text.strip()))
        return cls(tuple(pairs))

    def under(self, table: str) -> "Assignments":
        """Those whose keys are `table`.NAME; for an empty `table`, those with no dot."""
        parted = [(key.rpartition("."), text) for key, text in self.pairs]
        return Assignments(tuple((key[2], text) for key, text in parted if key[0] == table))


def read_recipe(path: Path, *, takes_data: bool = False) -> dict[str, Any]:
    hint = "; data files go after --data" * (takes_data and path.suffix.lower() != ".toml")
    if os.path.isdir(path):  # noqa: PTH112 (pathlib's may raise)
        raise UserError(f"{path} is a folder, not a recipe{hint}")
    try:
        return tomllib.loads("\n".join(read_lines(or_example(path), _MAX_BYTES)))
    except UserError as error:
        raise UserError(f"{error}{hint}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {first_line(error)}{hint}") from error


def load_settings(
    kind: type[_Settings], recipe: StrPath | None, overrides: Mapping[str, object]
) -> _Settings:
    written = {} if recipe is None else read_recipe(Path(recipe), takes_data=hasattr(kind, "data"))
    return fill_settings(kind, written, Path(recipe or ""), overrides)


def fill_settings(
    kind: type[_Settings],
    written: Mapping[str, object],
    recipe: Path,
    overrides: Mapping[str, object],
) -> _Settings:
    """Fill the dataclass `kind`, whose types give the limits. Files are relative to `recipe`."""
    types = get_type_hints(kind, include_extras=True)
    try:
        values = {n: _checked(n, value, types, recipe.parent) for n, value in written.items()}
    except UserError as error:
        raise UserError(f"{recipe}: {error}") from error
    for name, value in overrides.items():
        if isinstance(value, Assignments):
            values |= _assigned(value, types, overrides)
        elif value is not None:
            values[name] = _checked(name, value, types, Path())
    return kind(**values)


def _assigned(
    assignments: Assignments, types: Mapping[str, object], flags: Mapping[str, object]
) -> dict[str, object]:
    values: dict[str, Any] = {}
    for name, text in assignments.pairs:
        if name in types and flags.get(name) is not None:
            raise UserError(f"{name} is given both by its flag and by --set; take one out")
        kind = _kind_and_limits(types.get(name))[0]
        value = _from_text(text, kind)
        if kind == Files and isinstance(value, list):  # they add up, as with --data
            value = [*values.get(name, ()), *value]
        try:
            values[name] = _checked(name, value, types, Path())
        except UserError as error:
            raise UserError(f"--set: {error}") from error
    return values


def _from_text(text: str, kind: object) -> object:
    """As a recipe would have it, but text needs no quotes, which a shell would take away."""
    if text[:1] in ("'", '"', "["):
        with suppress(ValueError, RecursionError):
            value = tomllib.loads(f"value = {text}")["value"]
            return [value] if kind == Files and isinstance(value, str) else value
    if kind is bool:
        return {"true": True, "false": False}.get(text.lower(), text)
    if kind in (int, float):
        with suppress(ValueError):
            return float(text)
    return [text] * bool(text) if kind == Files else text


def _kind_and_limits(hint: object) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) is Annotated else (hint,)


def _checked(name: str, value: object, types: Mapping[str, object], folder: Path) -> object:
    if name not in types:
        raise UserError(f"unknown setting {quoted(name)}; the settings are {', '.join(types)}")
    kind, *limits = _kind_and_limits(types[name])
    checked_as, words = _TYPES.get(kind) or (kind, f"one of {', '.join(get_args(kind))}")
    try:
        plain = [value] if kind == Files and isinstance(value, str | os.PathLike) else value
        result = msgspec.convert(_plain(plain), checked_as)
    except (msgspec.ValidationError, OverflowError):
        shown = "the text " * (isinstance(value, str) and kind in _TYPES) + quoted(str(value))
        raise UserError(f"{name} must be {words}, not {shown}") from None
    for limit in limits:
        try:
            msgspec.convert(result, Annotated[list[str] if kind == Files else kind, limit])
        except msgspec.ValidationError:
            if kind == Files:
                raise UserError(f"{name} names one file") from None
            raise _out_of_range(name, result, limit.ge, limit.le) from None
    if kind == Files:
        return tuple(_file(name, x, folder, limits[0].extra if limits else {}) for x in result)
    return result


def _plain(value: object) -> object:
    """Paths as text, NumPy's numbers as Python's, and 2e6, a float in TOML, as a whole number."""
    if isinstance(value, list | tuple):
        return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
    if isinstance(value, Real) and not isinstance(value, bool):
        whole = isinstance(value, Integral) or float(value).is_integer()
        return int(value) if whole else float(value)  # type: ignore[call-overload]
    return value


def _file(setting: str, name: str, folder: Path, named: Mapping[str, Path]) -> Path:
    # Between double quotes, TOML turns the \t of a Windows path into a tab.
    if any(character < " " for character in name):
        raise UserError(
            f"{setting} names {quoted(name)}, which has a control character; "
            "write a path with backslashes in 'single quotes'"
        )
    if name in named and not (folder / name).exists():
        return named[name]
    return folder / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)


def _out_of_range(name: str, value: float, low: float, high: float) -> UserError:
    return UserError(f"{name} must be from {low:,} to {high:,}, not {value}")


def check_range(name: str, value: float, low: float, high: float) -> None:
    """For an argument, or for a limit that depends on another setting."""
    if not low <= value <= high:
        raise _out_of_range(name, value, low, high)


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
