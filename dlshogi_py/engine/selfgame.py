"""One engine playing both sides of a game."""

from collections.abc import Callable, Iterator
from random import Random

from dlshogi_py.engine.limits import Control
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.player import Decision, decide
from dlshogi_py.engine.resources import Resources
from dlshogi_py.rules.board import Board


def play_out(
    resources: Resources,
    options: Options,
    board: Board,
    limits: Callable[[], Control],
    rng: Random | None = None,
) -> Iterator[Decision]:
    """Each move is on `board` by the time it is yielded. The last may be "resign" or "win"."""
    rule, max_moves = options.text("EnteringKingRule"), options.number("Draw_Ply")
    while board.outcome(max_moves=max_moves, rule=rule) is None:
        decision = decide(resources.loaded(options), board, limits(), rng=rng)
        if decision.move in ("resign", "win"):
            yield decision
            return
        board.push(decision.move)
        yield decision
