"""The output of `relabel` while it grows, with a note of how far it is known to be whole."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlshogi_py.engine.identity import Identity
from dlshogi_py.jobs.run_folder import RunFolder, stored_as
from dlshogi_py.util.errors import UserError


@dataclass
class Written:
    chunks: int = 0
    positions: int = 0
    size: int = 0  # bytes
    input_crc: int = 0  # of those chunks' games, to tell that the input is the same
    identity: Identity | None = None


class GrowingOutput:
    """It is in `part` until it is complete, and then becomes `path`."""

    def __init__(self, path: Path, part: Path, run: RunFolder, settings: Mapping[str, Any]) -> None:
        self._path, self._part, self._run = path, part, run
        self.remedy = f"or delete {part} to start again"
        remedy = f"repeat that command to go on, {self.remedy}"
        stored = run.begin_or_resume(settings, lambda: {"written": {}}, remedy=remedy)
        self.written = stored_as(Written, stored.get("written"), run.path)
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
        self._run.save(written=dataclasses.asdict(self.written))

    def finish(self) -> None:
        self._sync()
        self._stream.close()
        self._part.replace(self._path)
        self._run.discard()

    def close(self) -> None:
        self._stream.close()
        if not self.written.chunks:
            self._part.unlink(missing_ok=True)
            self._run.discard()

    def _sync(self) -> None:
        self._stream.flush()
        os.fsync(self._stream.fileno())
