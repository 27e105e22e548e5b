"""What a search has found so far."""

from typing import Literal, NamedTuple


class Proven(NamedTuple):
    """A move's certain result, for the side that makes it."""

    result: Literal["win", "loss", "draw"]
    # "recurrence" is a position that comes again. The search ends it there, before the rules do.
    by: Literal["mate", "entering", "recurrence"] | None
    plies: int  # to the end, this move included


class RootMove(NamedTuple):
    move: int
    visits: int
    win_rate: float | None  # None until it has been visited
    prior: float
    proven: Proven | None


class Statistics(NamedTuple):
    playouts: int
    evaluations: int
    cache_hits: int
    depth: int
    hashfull: int  # thousandths of the tree's memory in use
    win_rate: float | None  # the root's mean, for the side to move
