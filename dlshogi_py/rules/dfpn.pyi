from typing import Literal

from dlshogi_py.rules.game import Game

MAX_PLIES: int
MIN_BYTES: int

class Solver:
    """For one thread at a time. Its table carries work from each call to the next."""

    def __init__(self, size: int) -> None: ...
    @property
    def nodes(self) -> int:
        """Positions expanded, ever."""

    def clear(self) -> None: ...
    def next_problem(self) -> None:
        """Age the entries: they stay valid, but are the first to be replaced."""

    def solve(
        self, game: Game, plies: int, nodes: int, composed: bool = False
    ) -> tuple[Literal["mate", "none", "none_so_short", "unknown"], int, int]:
        """Look for a mate within `plies`. Gives the verdict, the move and the most it takes.

        With `composed`, the length is a lower bound for that by composers' rules.
        """
