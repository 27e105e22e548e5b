"""Counts move sequences in pieces small enough to show progress and to interrupt."""

from dlshogi_py.rules.game import Game
from dlshogi_py.util.notes import progress

_WHOLE_DEPTH = 3


def perft(game: Game, depth: int) -> int:
    if depth <= _WHOLE_DEPTH:
        return game.perft(depth)
    moves, total = game.legal_moves(), 0
    for index, move in enumerate(moves):
        progress("counting", index, len(moves))
        game.push(move)
        total += perft(game, depth - 1)
        game.pop()
    return total
