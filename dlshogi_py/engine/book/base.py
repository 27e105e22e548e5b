"""What every kind of book offers, and the same position or move for the other colour."""

import dataclasses
import re
from dataclasses import dataclass, field
from typing import Protocol

from dlshogi_py.rules.board import Board


@dataclass(frozen=True)
class BookMove:
    move: str  # as the file has it, so perhaps not legal
    reply: str | None
    score: int
    count: int
    depth: int = field(default=0, compare=False)


class Book(Protocol):
    def moves(self, board: Board) -> list[BookMove]:
        """Raises UserError if the file is damaged there."""


_OPPOSITE = str.maketrans("123456789abcdefghi", "987654321ihgfedcba")


def flipped_position(position: str) -> str:
    """Of the first three fields of an SFEN."""
    board, side, hands = position.split()
    turned = "".join(reversed(re.findall(r"\+?.", board)))
    black, white = ("".join(re.findall(rf"\d*[{letters}]", hands)) for letters in ("A-Z", "a-z"))
    return f"{turned} {'W' if side == 'b' else 'B'} {white + black or '-'}".swapcase()


def flipped_move(found: BookMove) -> BookMove:
    """A score is for the side to move, so it stays."""

    def turned(move: str) -> str:
        return re.sub("[1-9][a-i]", lambda square: square[0].translate(_OPPOSITE), move)

    reply = found.reply and turned(found.reply)
    return dataclasses.replace(found, move=turned(found.move), reply=reply)
