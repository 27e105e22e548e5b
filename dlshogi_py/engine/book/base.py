"""What every kind of book offers."""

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
