"""Picks what to play from a finished search: the best move, a varied one, or resignation."""

import random
from collections.abc import Sequence

from dlshogi_py.engine.analysis import Candidate
from dlshogi_py.engine.options import Options

_VISITS_TO_RESIGN = 16  # with fewer, the win rate is little more than the network's guess


def should_resign(best: Candidate, options: Options, *, handicap: bool = False) -> bool:
    threshold = options.number("Resign_Threshold") / 1000
    if best.win_rate is None or best.win_rate >= threshold:
        return False
    if handicap:  # the side without the pieces is behind from the start, so it plays on
        return best.mate is not None
    # Exactly 0 with no mate means that the search judges a repetition lost. The game may go on.
    return best.mate is not None or (best.win_rate > 0 and best.visits >= _VISITS_TO_RESIGN)


def vary(
    candidates: Sequence[Candidate], move_number: int, options: Options, rng: random.Random
) -> Candidate:
    """dlshogi's random opening: by visits^(1/t), among moves nearly as good as the best."""
    best = candidates[0]
    if move_number > options.number("Random_Ply") or best.win_rate in (None, 0, 1):
        return best

    def falling(name: str) -> float:
        drop = options.number(f"{name}_Drop") * ((move_number - 1) // 2)
        return (options.number(name) - drop) / 1000

    temperature = max(falling("Random_Temperature"), 0.1)
    floor = (best.win_rate or 0) - max(falling("Random_Cutoff"), 0)
    near = [c for c in candidates if c.win_rate and c.win_rate >= floor and c.visits]
    weights = [(c.visits / best.visits) ** (1 / temperature) for c in near]
    return rng.choices(near, weights)[0]
