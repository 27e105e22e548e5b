"""Drives one search with an evaluator, from a thread for each of its lanes."""

import math
import threading
import time
from collections.abc import Callable, Sequence

from dlshogi_py.engine.lane import Lane
from dlshogi_py.engine.search.batch import Batch
from dlshogi_py.engine.search.search import Search
from dlshogi_py.inference.evaluator import Evaluator, Slot

# A batch cannot be interrupted, and the next search has to wait for it.
_LONGEST_BATCH_SECONDS = 0.1
_IDLE_SECONDS = 0.0002
# Whenever a thread takes the tree's lock, the nodes near the root have to come from another core's
# cache. So with several threads, each makes many descents while it holds the lock.
_LOCKS_A_BATCH = 4


class SearchThreads:
    def __init__(self, evaluator: Evaluator, seconds_a_row: float) -> None:
        # When the answer is due. With None, time never shrinks a batch, so a search is repeatable.
        self.deadline: float | None = None
        self._evaluator = evaluator
        self._lanes = [[(slot, Batch(slot)) for slot in lane] for lane in evaluator.lanes]
        # Sums over batches, in which older ones count less. Their ratio is the recent speed.
        self._seconds, self._rows = seconds_a_row, 1.0
        self._threads: list[threading.Thread] = []
        self._running: set[int] = set()
        self._error: Exception | None = None

    @property
    def slot_count(self) -> int:
        return sum(map(len, self._lanes))

    @property
    def running(self) -> bool:
        return bool(self._running)

    def start(
        self,
        search: Search,
        batch_size: int,
        between_batches: Callable[[], None],
        ended: Callable[[], None],
    ) -> None:
        """Only the first thread calls `between_batches`. Each calls `ended` as it exits."""

        def work(index: int) -> None:
            try:
                extra = None if index else between_batches
                self._drive(search, self._lanes[index], batch_size, extra)
            except Exception as error:
                self._error = self._error or error
                search.halt()
            finally:
                self._running.discard(index)
                ended()

        self._running = set(range(len(self._lanes)))
        self._threads = [
            threading.Thread(target=work, args=(index,), name=f"search-{index}", daemon=True)
            for index in self._running
        ]
        for thread in self._threads:
            thread.start()

    def join(self) -> None:
        """Wait for the lanes, and raise what went wrong in them, once."""
        for thread in self._threads:
            thread.join()
        error, self._error = self._error, None
        if error is not None:
            raise error

    def _rows_in_time(self, batch_size: int) -> int:
        if self.deadline is None:
            return batch_size
        seconds = min(self.deadline - time.monotonic(), _LONGEST_BATCH_SECONDS)
        return max(1, min(batch_size, math.floor(seconds * self._rows / self._seconds)))

    def _drive(
        self,
        search: Search,
        slots: Sequence[tuple[Slot, Batch]],
        batch_size: int,
        between_batches: Callable[[], None] | None,
    ) -> None:
        at_once = batch_size // _LOCKS_A_BATCH if len(self._lanes) > 1 else 1
        lane = Lane(self._evaluator, slots)

        def gather(batch: Batch) -> int:
            return search.gather(batch, self._rows_in_time(batch_size), at_once)

        try:
            while True:
                if between_batches is not None:
                    between_batches()
                before = search.playouts
                if evaluated := lane.step(gather):
                    batch, submitted = evaluated
                    self._seconds = 0.9 * self._seconds + time.perf_counter() - submitted
                    self._rows = 0.9 * self._rows + batch.count
                    search.apply(batch)
                elif search.finished:
                    return
                elif search.playouts == before:  # every open leaf is in another lane's batch
                    time.sleep(_IDLE_SECONDS)
        finally:
            for _, batch in slots:
                search.abandon(batch)
            lane.drain()
