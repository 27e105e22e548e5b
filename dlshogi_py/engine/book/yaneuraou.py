"""YaneuraOu's .db book. rsshogi searches it on disk, for which it must be sorted UTF-8."""

import hashlib
from contextlib import suppress
from pathlib import Path

from rsshogi.book import YaneuraOuBook as SortedBook

from dlshogi_py.engine.book.base import BookMove
from dlshogi_py.errors import UserError, first_line
from dlshogi_py.files import decode_text, read_bytes, write_whole
from dlshogi_py.folders import cache_folder
from dlshogi_py.rules.board import Board

_MAX_UNSORTED_BYTES = 1 << 30
_HEADER = "#YANEURAOU-DB2016 1.00"


def _open_sorted(path: Path) -> SortedBook | None:
    with suppress(ValueError):
        book = SortedBook.open(str(path))
        report = book.validate_full()
        if report.kind == "sorted" and report.checked_rows:
            return book
    return None


def _sorted_copy(path: Path) -> Path:
    raw = read_bytes(path, _MAX_UNSORTED_BYTES)
    copy = cache_folder() / f"{hashlib.sha256(raw).hexdigest()[:32]}.db"
    if copy.exists():
        return copy
    positions: dict[str, list[str]] = {}
    current: list[str] = []
    for line in decode_text(raw).splitlines():
        words = line.split()
        if words[:1] == ["sfen"]:
            current = positions.setdefault(" ".join(words[:4]), [])
        elif words and not words[0].startswith(("#", "//")):
            current.append(" ".join(words))
    if not positions:
        raise UserError(f"{path} is not a YaneuraOu book: it has no line that begins with sfen")
    lines = [_HEADER]
    for sfen in sorted(positions):
        lines += [f"{sfen} 1", *positions[sfen]]
    write_whole(copy, "\n".join([*lines, ""]).encode())
    return copy


class YaneuraOuBook:
    def __init__(self, path: Path) -> None:
        self._path = path
        book = _open_sorted(path) or _open_sorted(_sorted_copy(path))
        if book is None:
            raise UserError(f"{path} is damaged: one of its sfen lines is not a position")
        self._book = book

    def moves(self, board: Board) -> list[BookMove]:
        try:
            entry = self._book.lookup_sfen(board.sfen())
        except ValueError as error:
            raise UserError(f"{self._path}: {first_line(error)}") from error
        return [
            BookMove(
                m.mv.to_usi(), m.ponder.to_usi(), m.score or 0, 1 if m.count is None else m.count
            )
            for m in ([] if entry is None else entry.moves)
        ]
