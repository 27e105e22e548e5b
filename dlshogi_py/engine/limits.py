"""What ends a search: its limits, and signals from another thread."""

import threading
import time
from dataclasses import dataclass

MAX_NODES = 2_000_000_000
# A GUI's clock runs before we read `go` and after we answer, and longer on a busy computer.
GUI_DELAY_SECONDS = 0.5


@dataclass(frozen=True)
class Clock:
    """In seconds; the pairs are Black's and White's."""

    remaining: tuple[float, float] = (0.0, 0.0)
    increment: tuple[float, float] = (0.0, 0.0)
    byoyomi: float = 0.0


class Control:
    """One search's limits. The thread that reads commands may change them while it runs."""

    def __init__(
        self,
        *,
        nodes: int = 0,
        clock: Clock | None = None,
        infinite: bool = False,
        ponder: bool = False,
        depth: int = 0,
        moves: tuple[str, ...] = (),
    ) -> None:
        """`depth` is a length of the main line. If there are `moves`, only they are searched."""
        self.nodes, self.clock = nodes, clock
        self.depth, self.moves = depth, moves
        self.infinite, self.pondering = infinite, ponder
        self.started = time.monotonic()  # when our clock began to run
        self.delay = 0.0  # the most seconds that the clock's keeper may add to a move
        self.stopped = False
        self.changed = threading.Event()

    @property
    def held(self) -> bool:
        """Whether the answer must wait for `stop` or `ponderhit`, however the search ends."""
        return (self.infinite or self.pondering) and not self.stopped

    def stop(self) -> None:
        self.stopped = True
        self.changed.set()

    def ponderhit(self, clock: Clock | None = None) -> None:
        if self.pondering:
            self.started, self.clock = time.monotonic(), clock or self.clock
            self.pondering = False
            self.changed.set()

    def wait(self, seconds: float) -> None:
        self.changed.wait(max(seconds, 0))
        self.changed.clear()
