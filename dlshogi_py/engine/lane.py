"""The submit-and-wait loop of one search thread, for play and for self-play."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from dlshogi_py.inference.evaluator import Evaluator, Slot

_Work = TypeVar("_Work")


class Lane(Generic[_Work]):
    """One thread's slots, each with the work that fills it.

    With two slots, the thread gathers one batch while the device evaluates the other.
    """

    def __init__(self, evaluator: Evaluator, slots: Iterable[tuple[Slot, _Work]]) -> None:
        self._evaluator = evaluator
        self._idle = deque(slots)
        self._busy: deque[tuple[Slot, _Work, float]] = deque()

    def step(self, gather: Callable[[_Work], int]) -> tuple[_Work, float] | None:
        """Submit each idle slot that `gather` puts rows in, then wait for the oldest batch.

        Returns that batch's work, whose results the caller must apply before the next step, and
        the `perf_counter` at which it was submitted. None if there was nothing to wait for.
        """
        for _ in range(len(self._idle)):
            slot, work = entry = self._idle.popleft()
            if rows := gather(work):
                submitted = time.perf_counter()
                self._evaluator.submit(slot, rows)
                self._busy.append((slot, work, submitted))
            else:
                self._idle.append(entry)
        if not self._busy:
            return None
        slot, work, submitted = self._busy.popleft()
        self._evaluator.wait(slot)
        self._idle.append((slot, work))
        return work, submitted

    def drain(self) -> None:
        """Wait for the batches still on the device, and drop their results. Call this last."""
        while self._busy:
            self._evaluator.wait(self._busy.popleft()[0])
