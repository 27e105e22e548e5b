"""The output of `relabel` while it grows, with a note of how far it is known to be whole."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlshogi_py import run_folder as files
from dlshogi_py.engine.identity import Identity
from dlshogi_py.errors import UserError


@dataclass
class Written:
    chunks: int = 0
    positions: int = 0
    size: int = 0  # bytes
    input_crc: int = 0  # of those chunks' games, to tell that the input is the same
    identity: Identity | None = None


def hidden_files(path: Path) -> tuple[Path, Path]:
    """The games so far, and the note."""
    return path.with_name(f".{path.name}.part"), path.with_name(f".{path.name}.json")


class GrowingOutput:
    """Hidden files beside `path`, which itself appears only when it is complete."""

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self._path = path
        self._part, self._note = hidden_files(path)
        self.remedy = f"or delete {self._part} to start again"
        if not (self._part.exists() and self._part.stat().st_size):  # there is nothing to lose
            files.discard(self._note)
        if changed := files.changed_settings(self._note, settings):
            raise UserError(
                f"{path} was begun with other settings ({', '.join(changed)}); "
                f"repeat that command to go on, {self.remedy}"
            )
        self._stored = files.begin_or_resume(self._note, settings, lambda: {"written": {}})
        self.written = files.stored_as(Written, self._stored.get("written"), self._note)
        self._stream = self._part.open("ab")
        if self._stream.tell() < self.written.size:
            self._stream.close()
            raise UserError(f"{self._part} is shorter than it was; delete it to start again")
        self._stream.truncate(self.written.size)

    def add(self, games: bytes, positions: int, input_crc: int) -> None:
        self._stream.write(games)
        old = self.written
        self.written = Written(  # in one step, which Ctrl-C cannot split
            old.chunks + 1,
            old.positions + positions,
            old.size + len(games),
            input_crc,
            old.identity,
        )

    def save(self) -> None:
        self._sync()
        files.write_json(self._note, self._stored | {"written": dataclasses.asdict(self.written)})

    def finish(self) -> None:
        self._sync()
        self._stream.close()
        self._part.replace(self._path)
        self._note.unlink()

    def close(self) -> None:
        self._stream.close()
        if not self.written.chunks:
            self._part.unlink(missing_ok=True)
            self._note.unlink(missing_ok=True)

    def _sync(self) -> None:
        self._stream.flush()
        os.fsync(self._stream.fileno())
