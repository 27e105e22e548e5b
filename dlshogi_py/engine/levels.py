"""The option `Level`: weaker play, with the mistakes of a player who does not look far ahead."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from dlshogi_py.engine.analysis import Candidate
from dlshogi_py.engine.options.values import Options

_NATURAL_MOVES = 10  # it never plays one that the network ranks lower, which would look random


class Level(NamedTuple):
    playouts: int  # with 1, it chooses by the network's priors alone; otherwise by visits
    temperature: float  # of that choice
    mate_plies: int  # the longest mate that it sees


# docs/performance.md has the matches that spaced them.
_LEVELS = {
    1: Level(1, 1.9, 1),
    2: Level(1, 1.3, 1),
    3: Level(1, 0.85, 1),
    4: Level(1, 0.35, 1),
    5: Level(7, 0.35, 3),
    6: Level(20, 0.25, 3),
    7: Level(48, 0.2, 5),
    8: Level(120, 0.15, 7),
    9: Level(440, 0.1, 11),
}


def level_of(options: Options) -> Level | None:
    """None at full strength."""
    return _LEVELS.get(options.number("Level"))


def weakened(options: Options, level: Level) -> Options:
    result = options.copy()
    result.set("ReuseSubtree", False)
    for name in ("Mate_Root_Search", "Leaf_Mate_Depth"):
        result.set(name, min(options.number(name), level.mate_plies))
    result.set("Resign_Threshold", 0)  # a learner wants to give the mate
    return result


def choose_at_level(
    candidates: Sequence[Candidate], level: Level, options: Options, rng: random.Random
) -> Candidate:
    best = candidates[0]
    if (best.mate or 0) > 0:
        return best
    if level.playouts == 1 or not best.visits:
        near = sorted(candidates, key=lambda move: -move.prior)[:_NATURAL_MOVES]
        # The search's priors are already flattened by its own temperature.
        power = options.number("Softmax_Temperature") / 100 / level.temperature
        weights = [(move.prior / near[0].prior) ** power for move in near]
    else:
        near = [move for move in candidates if move is best or (move.mate or 0) >= 0]
        most = max(move.visits for move in near)
        weights = [(move.visits / most) ** (1 / level.temperature) for move in near]
    return rng.choices(near, weights)[0]
