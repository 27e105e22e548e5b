"""The folder of a run that can be resumed: its lock, and the settings that it began with."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import filelock
import msgspec

from dlshogi_py import bundled
from dlshogi_py.errors import UserError, first_line
from dlshogi_py.files import read_bytes, write_whole
from dlshogi_py.recipes import differences

_Record = TypeVar("_Record")
_FORMAT_VERSION = 1
_MAX_BYTES = 1 << 30


@contextmanager
def sole_use(folder: Path, file: str = "") -> Iterator[None]:
    """Of the whole folder, or of one file in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / (f".{file}.lock" if file else ".lock"))
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(f"another run is using {folder / file}") from None
    except FileExistsError:
        raise UserError(
            f"cannot write {folder.absolute()}: it must be a folder, and is a file"
        ) from None
    except OSError as error:
        raise UserError(f"cannot write {folder.absolute()}: {first_line(error)}") from error
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(content, indent=1).encode() + b"\n")


def stored_run(path: Path) -> dict[str, Any]:
    try:
        stored = dict(json.loads(read_bytes(path, _MAX_BYTES)))
        version, stored["settings"] = stored["format_version"], dict(stored["settings"])
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged, or is not ours: {first_line(error)}") from error
    if version != _FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}; upgrade dlshogi-py")
    return stored


def stored_as(kind: type[_Record], content: object, path: Path) -> _Record:
    """A record that was read from `path`, with its fields' types checked."""
    try:
        return msgspec.convert(content, kind)
    except msgspec.ValidationError as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error


def discard(path: Path) -> None:
    """Forget how a run began. Another program's file of that name is refused, and stays."""
    if path.exists():
        stored_run(path)
        path.unlink()


def changed_settings(path: Path, settings: Mapping[str, Any]) -> list[str]:
    """Those that the run at `path`, if there is one, began with other values of."""
    now = json.loads(json.dumps(settings))
    return differences(stored_run(path)["settings"], now) if path.exists() else []


def earlier_setting(path: Path, name: str) -> Any:
    """The value that the run at `path` began with; None if there is no such run."""
    return stored_run(path)["settings"].get(name) if path.exists() else None


def replace_setting(path: Path, name: str, value: object) -> None:
    """In the run at `path`, if there is one."""
    if changed_settings(path, {name: value}):
        stored = stored_run(path)
        write_json(path, stored | {"settings": stored["settings"] | {name: value}})


@contextmanager
def extended(
    path: Path,
    settings: Mapping[str, Any],
    name: str,
    update: Callable[[dict[str, Any]], dict[str, Any]],
    has_gone_on: Callable[[], bool],
) -> Iterator[None]:
    """If the run at `path` differs only in that its setting `name` is smaller, raise that.

    `update` gets what is stored, and gives the entries that change with it. If the run is
    refused before it `has_gone_on`, the change is undone, so that its first command still works.
    """
    earlier = earlier_setting(path, name)
    if not (isinstance(earlier, int) and settings[name] > earlier):
        yield
        return
    _refuse_changes(path, {**settings, name: earlier})
    stored = stored_run(path)
    write_json(path, stored | update(stored) | {"settings": settings})
    try:
        yield
    except UserError:
        if not has_gone_on():
            write_json(path, stored)
        raise


def _refuse_changes(path: Path, settings: Mapping[str, Any]) -> None:
    if changed := changed_settings(path, settings):
        advice = bundled.upgrade_advice([settings.get(name) for name in changed])
        raise UserError(
            f"{path.parent} holds a run with other settings ({', '.join(changed)}); "
            f"repeat its command to go on with it, or choose another folder{advice}"
        )


def in_the_way(path: Path) -> UserError:
    return UserError(
        f"{path} is there already, and this run would write over it; "
        "move it away, or choose another folder"
    )


def begin_or_resume(
    path: Path,
    settings: Mapping[str, Any],
    begin: Callable[[], dict[str, Any]],
    outputs: Sequence[str] = (),
) -> dict[str, Any]:
    """What `begin` gave when the run was new. Other settings than those are refused.

    `outputs` are patterns for the files that the run writes beside `path`. Any that is there
    before the run has begun is somebody else's, so the folder is refused.
    """
    if not path.exists():
        for found in (file for pattern in outputs for file in path.parent.glob(pattern)):
            raise in_the_way(found)
        write_json(path, {"format_version": _FORMAT_VERSION, "settings": settings, **begin()})
    _refuse_changes(path, settings)
    return stored_run(path)
