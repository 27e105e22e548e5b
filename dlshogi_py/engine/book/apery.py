"""Apery's .bin book: 16-byte records sorted by a position's key, searched on disk."""

import bisect
import struct
from functools import cache
from pathlib import Path

import numpy as np

from dlshogi_py.engine.book.base import BookMove
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.notation import format_move
from dlshogi_py.util.errors import UserError, first_line

_RECORD = struct.Struct("<QHHi")  # key, move, count, score
_CHECKED_RECORDS = 1 << 16
_HAND_KEYS, _TURN_KEY = 2511, 2644
_HAND_SLOTS = (0, 1, 2, 3, 6, 4, 5)  # the key's order is P L N S G B R
_MASK = 2**64 - 1


@cache
def _zobrist() -> list[int]:
    """The first outputs of MT19937-64 from its default seed. NumPy has only the 32-bit one."""
    state = [5489]
    for i in range(1, 312):
        state.append((6364136223846793005 * (state[-1] ^ state[-1] >> 62) + i) & _MASK)
    outputs = []
    for i in range(_TURN_KEY + 1):
        joined = state[i] & ~0x7FFFFFFF | state[i + 1] & 0x7FFFFFFF
        word = state[i + 156] ^ joined >> 1 ^ (0xB5026F5AA96619E9 if joined & 1 else 0)
        state.append(word)
        word ^= word >> 29 & 0x5555555555555555
        word ^= word << 17 & 0x71D67FFFEDA60000
        word ^= word << 37 & 0xFFF7EEE000000000
        outputs.append(word ^ word >> 43)
    return outputs


def book_key(board: Board) -> int:
    squares, hands, side, _ = game_of(board).setup()
    table = _zobrist()
    key = table[_TURN_KEY] if side else 0
    for square, piece in enumerate(squares):
        key ^= table[81 * piece + square] if piece else 0
    for kind, slot in enumerate(_HAND_SLOTS):
        key ^= table[_HAND_KEYS + 19 * kind + hands[7 * side + slot]]
    return key


def _is_move(move: int) -> bool:
    return move < 0x8000 and move & 127 < 81 and move >> 7 & 127 < 88


class AperyBook:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as stream:
            head = stream.read(_CHECKED_RECORDS * _RECORD.size)
        self._count, spare = divmod(path.stat().st_size, _RECORD.size)
        if spare:
            raise UserError(f"{path} is not a .bin book, or is cut off: its records are 16 bytes")
        keys = np.frombuffer(head, "<u8")[::2]
        if np.any(keys[1:] < keys[:-1]) or not _is_move(_RECORD.unpack_from(head)[1]):
            raise UserError(f"{path} is not a .bin book, or is not sorted by key")
        _zobrist()  # fill its cache now, and not during a move

    def moves(self, board: Board) -> list[BookMove]:
        key, found = book_key(board), []
        try:
            with self._path.open("rb") as stream:

                def record(index: int) -> tuple[int, ...]:
                    stream.seek(index * _RECORD.size)
                    return _RECORD.unpack(stream.read(_RECORD.size))

                first = bisect.bisect_left(range(self._count), key, key=lambda i: record(i)[0])
                for index in range(first, self._count):
                    other, move, count, score = record(index)
                    if other != key:
                        break
                    if _is_move(move):
                        found.append(BookMove(format_move(move), None, score, count))
        except (OSError, struct.error) as error:
            raise UserError(f"cannot read {self._path}: {first_line(error)}") from error
        return found
