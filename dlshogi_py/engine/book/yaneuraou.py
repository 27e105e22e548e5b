"""YaneuraOu's .db book: under each `sfen` line, a line for each move.

A sorted book stays on disk. One pass notes the first position of each block, and a look-up reads
one block. Any other book is first written to the cache in order. The file is searched as bytes,
so its comments may be in any encoding.
"""

import bisect
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from dlshogi_py.engine.book.base import BookMove, flipped_move, flipped_position
from dlshogi_py.rules.board import Board
from dlshogi_py.util.cache import cache_folder, note_use, trim_cache
from dlshogi_py.util.errors import UserError, first_line, quoted
from dlshogi_py.util.files import decode_line, decode_text, read_bytes, text_lines, write_whole

_MAX_UNSORTED_BYTES = 1 << 30
_BLOCK_BYTES = 1 << 15
_MAX_BLOCK_BYTES = 1 << 20  # a sound book has an sfen line far more often than this
_INDENT = b" \t\xef\xbb\xbf"  # a byte order mark too, which joined files have in the middle
_HANDS = b"".join(b"(?:(?:1[0-8]|[2-9]|)%c|)" % piece for piece in b"RBGSNLPrbgsnlp")
_MOVE = r"([1-9][a-i]|[RBGSNLP]\*)[1-9][a-i]\+?|[Nn]one|resign|win"
_POSITION = rb"\S+ [bw] (?:-|(?=\S)%s)(?!\S)" % _HANDS
# The group is the position without its move number. It is empty unless the position is spelled
# as `Board.sfen` spells it, since only then can it be compared as text.
_SFEN_LINE = re.compile(rb"\n[%s]*sfen(?: (%s)|\b)" % (_INDENT, _POSITION))


@dataclass(frozen=True)
class _Index:
    firsts: list[bytes]  # each block's first position
    offsets: list[int]  # where each block begins, and where the last ends


class YaneuraOuBook:
    def __init__(self, path: Path) -> None:
        self._path = self._file = path
        index = _index_if_sorted(path)
        if index is None:
            self._file = _sorted_copy(path)
            index = _index_if_sorted(self._file)
        if index is None:
            raise UserError(f"{path} is damaged: it has over 1 MB of lines under one position")
        self._index = index

    def moves(self, board: Board) -> list[BookMove]:
        """Many books hold each position for one colour only, so the flipped one is tried too."""
        position = _position(board)
        return self._moves(position) or [
            flipped_move(move) for move in self._moves(flipped_position(position))
        ]

    def _moves(self, position: str) -> list[BookMove]:
        key, firsts, offsets = position.encode(), self._index.firsts, self._index.offsets
        # A position that is listed twice, with two move numbers, may lie across two blocks.
        first, end = max(bisect.bisect_left(firsts, key) - 1, 0), bisect.bisect_right(firsts, key)
        try:
            with self._file.open("rb") as stream:
                stream.seek(offsets[first])
                block = stream.read(offsets[end] - offsets[first])
        except OSError as error:
            raise UserError(f"cannot read {self._file}: {first_line(error)}") from error
        parts = _SFEN_LINE.split(b"\n" + block.replace(b"\r", b"\n"))
        if end and (len(block) < offsets[end] - offsets[first] or parts[1:2] != [firsts[first]]):
            raise UserError(f"{self._file} has changed since it was opened")
        bodies = [
            body for found, body in zip(parts[1::2], parts[2::2], strict=True) if found == key
        ]
        lines = (line for body in bodies for line in body.split(b"\n")[1:])
        return [_move(self._path, words) for words in map(_words, lines) if words]


def _move(path: Path, words: list[bytes]) -> BookMove:
    text = [word.decode("ascii", "replace") for word in words]
    move, reply, score, depth, count = (text + ["none"] * 4)[:5]
    numbers = " ".join([score, depth, count]).lower()
    if not (
        re.fullmatch(_MOVE, move)
        and re.fullmatch(r"\D\S*|[1-9][a-i]\S*", reply)
        and re.fullmatch(r"((none|[-+]?[0-9]{1,19}) ){2}(none|[0-9]{1,20})", numbers)
    ):
        raise UserError(
            f"{path}: expected a move, reply, score, depth and count, not {quoted(' '.join(text))}"
        )
    score, depth, count = numbers.split()
    score, depth = ("0" if number == "none" else number for number in (score, depth))
    return BookMove(move, reply, int(score), 1 if count == "none" else int(count), int(depth))


def book_comments(path: Path, raw: bytes) -> dict[tuple[str, str], list[str]]:
    """By the position and the move that each follows. Above the first of either, that is empty."""
    comments: dict[tuple[str, str], list[str]] = {}
    sfen = move = ""
    for line in text_lines(decode_text(raw, path)):
        text, *comment = re.split("(#|//)", line, maxsplit=1)
        if (words := text.split())[:1] == ["sfen"]:
            sfen, move = " ".join(words[1:4]), ""
        elif words:
            move = words[0]
        if comment:
            comments.setdefault((sfen and _position(Board(sfen)), move), []).append(
                "".join(comment)
            )
    return comments


def book_entries(path: Path, raw: bytes) -> Iterator[tuple[str, int, list[BookMove]]]:
    """Each position of a whole book, with its move number and its moves."""
    numbers: dict[bytes, int] = {}
    for position, lines in _moves_by_position(path, raw, numbers).items():
        moves = [_move(path, line.split()) for line in bytes(lines).splitlines()]
        yield position.decode("ascii", "replace"), numbers.get(position, 1), moves


def _position(board: Board) -> str:
    return board.sfen().rpartition(" ")[0]


def _words(line: bytes) -> list[bytes]:
    return line.partition(b"#")[0].partition(b"//")[0].lstrip(_INDENT).split()


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    """The file, cut before `sfen` lines. Each block starts with a line feed that is not its own."""
    pending = b"\n"
    while more := stream.read(_BLOCK_BYTES):
        pending += more.replace(b"\r", b"\n")
        cut = len(pending) if len(pending) > _MAX_BLOCK_BYTES else pending.rfind(b"\nsfen ") + 1
        if cut > 1:
            yield pending[:cut]
            pending = b"\n" + pending[cut:]
    yield pending


def _index_if_sorted(path: Path) -> _Index | None:
    firsts, offsets, offset, last = list[bytes](), list[int](), 0, b""
    with path.open("rb") as stream:
        for block in _blocks(stream):
            positions = _SFEN_LINE.findall(block)
            if len(block) > _MAX_BLOCK_BYTES or b"" in positions:
                return None
            if positions:
                if [last, *positions] != sorted([last, *positions]):
                    return None
                firsts.append(positions[0])
                offsets.append(offset)
                last = positions[-1]
            offset += len(block) - 1
    return _Index(firsts, [*offsets, offset]) if firsts else None


def _sorted_copy(path: Path) -> Path:
    """Its first line has the checksum of the rest, so that a damaged copy is made again."""
    raw = read_bytes(path, _MAX_UNSORTED_BYTES)
    copy = cache_folder() / f"{hashlib.sha256(raw).hexdigest()[:32]}.db"
    note_use(copy)
    if copy.is_file():
        with copy.open("rb") as stream:
            if stream.readline(100) == _checksum_line(
                hashlib.file_digest(stream, "sha256").digest()
            ):
                return copy
    positions = _moves_by_position(path, raw, {})
    content = b"".join(b"sfen %s 1\n%s" % item for item in sorted(positions.items()))
    write_whole(copy, _checksum_line(hashlib.sha256(content).digest()) + content)
    trim_cache()
    return copy


def _checksum_line(digest: bytes) -> bytes:
    return f"# sha256 {digest.hex()}\n".encode()


def _moves_by_position(path: Path, raw: bytes, numbers: dict[bytes, int]) -> dict[bytes, bytearray]:
    """The positions' move numbers go in `numbers`."""
    text = raw if b"sfen" in raw else decode_text(raw, path).encode()
    positions: dict[bytes, bytearray] = {}
    moves = bytearray()  # those before the first position are dropped
    for number, line in enumerate(text.splitlines(), 1):
        words = _words(line)
        if words[:1] == [b"sfen"]:
            found = _SFEN_LINE.match(b"\n%s\n" % b" ".join(words))
            position = found and found[1]
            try:
                position = position or _position(Board(decode_line(b" ".join(words[1:4])))).encode()
            except UserError as error:
                raise UserError(f"{path}, line {number}: {error}") from error
            moves = positions.setdefault(position, bytearray())
            if words[4:] and re.fullmatch(rb"[1-9][0-9]{0,5}", words[4]):
                numbers.setdefault(position, int(words[4]))
        elif words:
            moves += b" ".join(words) + b"\n"
    if not positions:
        raise UserError(f"{path} is not a YaneuraOu book: it has no line that begins with sfen")
    return positions
