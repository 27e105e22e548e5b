"""Turns the clock into a budget for one move, and decides when the search has had enough."""

from collections.abc import Sequence
from dataclasses import dataclass

from dlshogi_py.engine.limits import Clock
from dlshogi_py.engine.search.results import RootMove

# Kept back from every deadline, whatever the margins, for a busy computer and the pipes.
_SAFETY_SECONDS = 0.08
_SAFETY_SHARE = 0.3
# A GUI's delay gets at most half of the time over this. Clocks as short as that are those of
# engines' matches, where a program passes the moves on at once.
_MATCH_SECONDS = 0.2
# In sudden death every move to come pays the GUI's delay. So the clock holds this many delays back,
# unless that would leave a move less than this share of it.
_DELAYS_TO_COME, _LEAST_SHARE = 20, 1 / 60


@dataclass
class TimeBudget:
    """Seconds from the start of our turn."""

    minimum: float
    target: float
    deadline: float
    may_extend: bool

    def enough(self, elapsed: float, rate: float, leaders: Sequence[RootMove]) -> bool:
        """`rate` is playouts a second; `leaders` are the best two moves. May extend the target."""
        if elapsed >= self.deadline:
            return True
        if elapsed < self.minimum or len(leaders) < 2:
            return False
        best, second = leaders[:2]
        if best.proven is not None and best.proven.result == "win":
            return True
        # The second move could still overtake the best in the time that is left.
        if best.visits - second.visits <= rate * (self.target - elapsed) and elapsed < self.target:
            return False
        in_doubt = best.visits < 1.5 * second.visits or (best.win_rate or 0) < (
            second.win_rate or 0
        )
        if in_doubt and self.may_extend:
            self.target, self.may_extend = 2 * self.target, False
            return False
        return True


def plan(
    clock: Clock,
    side: int,
    move_number: int,
    *,
    max_moves: int = 0,
    byoyomi_margin: float = 0.0,
    time_margin: float = 0.0,
    delay: float = 0.0,
) -> TimeBudget:
    """The margins count towards `delay`, which is the most that a GUI may add to a move."""
    remaining, increment = clock.remaining[side], clock.increment[side]
    whole = remaining + clock.byoyomi or increment
    if clock.byoyomi:
        available = remaining + clock.byoyomi - byoyomi_margin
    else:
        # Referees differ on whether this move's increment may be spent, so it is used only when
        # the clock is at 0. With less on the clock than the margin, a move may take a quarter.
        available = max(remaining - time_margin, (remaining or increment) / 4)
        remaining = available
    deadline = max(available - min(_SAFETY_SECONDS, _SAFETY_SHARE * available), 0.0)
    deadline = min(deadline, whole - min(delay, (whole - _MATCH_SECONDS) / 2))
    free = max(deadline - remaining, 0.0)  # byoyomi is lost if it is not used

    # dlshogi's shares: they look large, but most searches stop well before their target.
    sudden_death = not (clock.byoyomi or increment)
    moves_left = 14 + max(0, 30 - move_number) + 12 * sudden_death
    if max_moves:
        moves_left = min(moves_left, max(max_moves - move_number, 0) // 2 + 2)
    reserve = _DELAYS_TO_COME * delay * sudden_death
    share = max((remaining - reserve) / moves_left, _LEAST_SHARE * remaining)
    target = min(max(free, share + increment), deadline)
    may_extend = target > free and move_number > 20 and 2 * target < min(remaining, deadline)
    return TimeBudget(max(free, target / 10), target, deadline, may_extend)
