"""Both players' time as the server counts it, and what an engine may be told of it."""

from collections import deque
from dataclasses import dataclass

_ROUND_TRIPS = 16  # the margin allows for the slowest of so many
_MOVES_TO_PAY_FOR = 50  # where each move costs a least time, and nothing is added
_LEAST_SHARE = 0.2  # of its time that an engine is left with, however large the margin is


@dataclass(frozen=True)
class TimeControl:
    """In seconds."""

    unit: float = 1.0
    total: float = 0.0
    byoyomi: float = 0.0
    increment: float = 0.0
    delay: float = 0.0  # a move's time starts to count after this
    least: float = 0.0  # that a move is charged

    @property
    def is_unlimited(self) -> bool:
        return not (self.total or self.byoyomi or self.increment or self.delay)


class Clocks:
    def __init__(self, controls: tuple[TimeControl, TimeControl], margin: float) -> None:
        self._controls, self._margin = controls, margin
        self.remaining = [control.total for control in controls]
        self.round_trips: deque[float] = deque(maxlen=_ROUND_TRIPS)

    @property
    def margin(self) -> float:
        return self._margin + max(self.round_trips, default=0)

    def charge(self, side: int, units: float) -> float:
        """The server's figure for a move. Returns it in seconds."""
        control = self._controls[side]
        seconds = units * control.unit
        self.remaining[side] = max(self.remaining[side] + control.increment - seconds, 0)
        return seconds

    def allowance(self, side: int) -> float:
        """After so many seconds, the side's next move loses on time."""
        control = self._controls[side]
        return self.remaining[side] + control.increment + control.byoyomi + control.delay

    def usable(self, side: int) -> float:
        return max(self.allowance(side) - self.margin, _LEAST_SHARE * self.allowance(side))

    def go_arguments(self, side: int) -> str:
        """USI has byoyomi or increments, never both. The margin comes out of `side`'s time."""
        control, times = self._controls[side], list(self.remaining)
        excess, free = self.allowance(side) - self.usable(side), control.byoyomi + control.delay
        increments = [each.increment for each in self._controls]
        if free:  # it is lost if it is not used, so the margin costs least here
            free, excess = max(free - excess, 0), max(excess - free, 0)
        else:
            owed = _MOVES_TO_PAY_FOR * max(control.least - control.increment, 0)
            times[side] -= min(owed, times[side] / 2)
        times[side], excess = max(times[side] - excess, 0), max(excess - times[side], 0)
        increments[side] = max(increments[side] - excess, 0)
        black, white, binc, winc, byoyomi = (int(1000 * x) for x in (*times, *increments, free))
        if byoyomi or not control.increment:
            return f"btime {black} wtime {white} byoyomi {byoyomi}"
        return f"btime {black} wtime {white} binc {binc} winc {winc}"
