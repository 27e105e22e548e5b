"""Where a review goes. A hidden note beside each says what it is of, and how it was written."""

import hashlib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import msgspec

from dlshogi_py.data.record import Record
from dlshogi_py.data.sources import ANALYSIS_SUFFIX
from dlshogi_py.engine.tools.review import Verdict
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import read_bytes, write_whole

_MAX_BYTES = 1 << 28
_MAX_NAME_BYTES = 255


@dataclass(frozen=True)
class _Note:
    game: str = ""
    settings: str = ""
    kif: str = ""  # this and the next are digests
    picture: str = ""
    verdicts: Sequence[Verdict] = ()


def _hashed(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _digest(path: Path) -> str | None:
    """None if nothing is there."""
    if path.is_file():
        return _hashed(read_bytes(path, _MAX_BYTES))
    return "no file" if path.exists() else None


class Place:
    def __init__(self, kif: Path, record: Record) -> None:
        if len(os.fsencode(kif.name)) > _MAX_NAME_BYTES:
            raise UserError(f"the name of its review would be longer than {_MAX_NAME_BYTES} bytes")
        self.kif, self._game = kif, _hashed(ascii(record).encode())
        self._note_path = kif.with_name(f".{_hashed(os.fsencode(kif.name))}.review")
        try:
            self._note = msgspec.json.decode(self._note_path.read_bytes(), type=_Note)
        except (OSError, msgspec.DecodeError):
            self._note = _Note()
        pictures = (kif.with_name(f"{kif.stem}{f'-{n}' * (n > 1)}.png") for n in count(1))
        self.picture = next(x for x in pictures if _digest(x) in (None, self._note.picture))

    @classmethod
    def free(cls, folder: Path, stem: str, record: Record, taken: Collection[str] = ()) -> "Place":
        """The first name that holds nothing, or this game's review as it was written."""
        for number in count(1):
            place = cls(folder / f"{stem}{f'-{number}' * (number > 1)}{ANALYSIS_SUFFIX}", record)
            if place.kif.name.casefold() not in taken and (
                not place.kif.exists() or place._is_ours()
            ):
                break
        return place

    def _is_ours(self) -> bool:
        return (self._note.game, self._note.kif) == (self._game, _digest(self.kif))

    def verdicts(self, settings: str) -> Sequence[Verdict]:
        """Those of the review that is there, if it had these settings."""
        is_whole = self._is_ours() and self.picture.exists()
        return self._note.verdicts if is_whole and self._note.settings == settings else ()

    def write(self, kif: bytes, picture: bytes, settings: str, verdicts: Sequence[Verdict]) -> None:
        write_whole(self.kif, kif)
        note = _Note(self._game, settings, _hashed(kif), _hashed(picture), verdicts)
        write_whole(self._note_path, msgspec.json.encode(note))
        write_whole(self.picture, picture)
