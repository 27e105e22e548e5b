"""A run that can be resumed: its lock, the settings that it began with, and what else it stores."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import filelock
import msgspec

from dlshogi_py import bundled
from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.files import read_bytes, write_whole
from dlshogi_py.util.recipes import differences

Stored = dict[str, Any]  # with the run's `settings`; empty for a new run
_Record = TypeVar("_Record")
_FORMAT_VERSION = 1
_MAX_BYTES = 1 << 30
_REMEDY = "repeat its command to go on with it, or choose another folder"


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(content, indent=1).encode() + b"\n")


def read_run(path: Path) -> Stored:
    if not path.exists():
        return {}
    try:
        stored = dict(json.loads(read_bytes(path, _MAX_BYTES)))
        version, stored["settings"] = stored["format_version"], dict(stored["settings"])
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged, or is not ours: {first_line(error)}") from error
    if version != _FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}; upgrade dlshogi-py")
    return stored


def stored_settings(path: Path) -> dict[str, Any]:
    """A look at a run that is not open."""
    return dict(read_run(path).get("settings", {}))


def stored_as(kind: type[_Record], content: object, path: Path) -> _Record:
    """A record that was read from `path`, with its fields' types checked."""
    try:
        return msgspec.convert(content, kind)
    except msgspec.ValidationError as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error


def changes(earlier: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    return differences(earlier, json.loads(json.dumps(settings)))


def in_the_way(path: Path) -> UserError:
    return UserError(
        f"{path} is there already, and this run would write over it; "
        "move it away, or choose another folder"
    )


class RunFolder:
    """Inside a `with` block no other process can use the run, and `stored` is in today's format."""

    def __init__(
        self,
        path: Path,
        migrate: Callable[[Stored, Path], None] | None = None,
        *,
        output: Path | None = None,
        read: Callable[[Path], Stored] = read_run,
    ) -> None:
        """`path` holds the settings. The run has that folder to itself, or else one `output` in it.

        A command that keeps its settings in another kind of file gives `read`, and saves it.
        """
        self.path, self._migrate, self._read = path, migrate, read
        self._own = output or path.parent
        self._lock = filelock.FileLock(
            path.with_name(f".{output.name}.lock" if output else ".lock")
        )
        self.stored: Stored = {}

    def __enter__(self) -> Self:
        folder = self.path.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise UserError(f"another run is using {self._own}") from None
        except OSError as error:
            is_file = isinstance(error, FileExistsError)
            cause = "it must be a folder, and is a file" if is_file else first_line(error)
            raise UserError(f"cannot write {folder.absolute()}: {cause}") from error
        try:
            self._load()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _load(self) -> None:
        self.stored = self._read(self.path)
        try:
            if self.stored and self._migrate:
                self._migrate(self.stored, self.path)
        except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
            raise UserError(f"{self.path} is damaged: {first_line(error)}") from error

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.stored.get("settings", {}))

    def check(
        self, settings: Mapping[str, Any], growing: Sequence[str] = (), remedy: str = _REMEDY
    ) -> None:
        """Refuse other settings than the run's. Those `growing` may grow, from the next save."""
        if not (earlier := self.settings):
            return
        earlier |= {
            x: settings[x]
            for x in growing
            if isinstance(earlier.get(x), int) and settings[x] > earlier[x]
        }
        if changed := changes(earlier, settings):
            remedy += bundled.upgrade_advice([settings.get(name) for name in changed])
            if lowered := [x for x in growing if earlier.get(x) != settings[x]]:
                remedy = f"{' and '.join(lowered)} may only be raised; {remedy}"
            raise UserError(
                f"{self._own} holds a run with other settings ({', '.join(changed)}); {remedy}"
            )
        self.stored["settings"] = earlier

    def refuse_strangers(self, outputs: Sequence[str]) -> None:
        """Those are patterns for what the run writes. Before it has begun, none may be there."""
        for pattern in () if self.path.exists() else outputs:
            for found in self.path.parent.glob(pattern):
                raise in_the_way(found)

    def begin_or_resume(
        self,
        settings: Mapping[str, Any],
        begin: Callable[[], Stored],
        outputs: Sequence[str] = (),
        growing: Sequence[str] = (),
        remedy: str = _REMEDY,
    ) -> Stored:
        """`begin` gives what a new run stores."""
        self.check(settings, growing, remedy)
        if not self.stored:
            self.refuse_strangers(outputs)
            self.save(format_version=_FORMAT_VERSION, settings=settings, **begin())
            self.stored = read_run(self.path)  # so that it is what a later run will get
        return self.stored

    def save(self, **entries: Any) -> None:
        self.stored |= entries
        write_json(self.path, self.stored)

    def discard(self) -> None:
        """For a run that has nothing to lose, and so may begin again with other settings."""
        self.stored = {}
        self.path.unlink(missing_ok=True)
