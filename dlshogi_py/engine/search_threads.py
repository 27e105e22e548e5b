"""Drives one search with an evaluator, from a thread for each of its lanes."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial

from dlshogi_py.engine.lane import Lane
from dlshogi_py.engine.search.batch import Batch
from dlshogi_py.engine.search.search import Search
from dlshogi_py.inference.batch_sizes import batch_plan
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.util.errors import UserError

# A batch cannot be interrupted, and the next search has to wait for it.
_LONGEST_BATCH_SECONDS = 0.1
_IDLE_SECONDS = 0.0002
# Of a back end that the search calls directly, between two turns of Python.
_BATCHES_A_CALL = 16


class _Speed:
    """One thread's. Sums over its batches, in which older ones count less."""

    def __init__(self, seconds_a_row: float) -> None:
        self._seconds, self._rows = seconds_a_row, 1.0

    def add(self, seconds: float, rows: int) -> None:
        self._seconds = 0.9 * self._seconds + seconds
        self._rows = 0.9 * self._rows + rows

    def rows_in(self, seconds: float) -> int:
        return math.floor(seconds * self._rows / self._seconds)


class SearchThreads:
    def __init__(self, evaluator: Evaluator, seconds_a_row: float) -> None:
        # When the answer is due. With None, time never shrinks a batch, so a search is repeatable.
        self.deadline: float | None = None
        self.evaluator_failed = False  # in any search so far
        self._evaluator = evaluator
        self._lanes = [[(slot, Batch(slot)) for slot in lane] for lane in evaluator.lanes]
        self._speeds = [_Speed(seconds_a_row) for _ in self._lanes]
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
        ended: Callable[[], None],
        *,
        between_batches: Callable[[], None] | None = None,
        beside: Callable[[], None] | None = None,
    ) -> None:
        """The first thread calls `between_batches`, and `beside` gets a thread of its own.

        Each thread calls `ended` as it exits.
        """
        tasks: list[Callable[[], None]] = [
            partial(self._drive, search, index, batch_size, None if index else between_batches)
            for index in range(len(self._lanes))
        ]
        tasks += [beside] if beside else []

        def work(index: int) -> None:
            try:
                tasks[index]()
            except Exception as error:
                self._error = self._error or error
                self.evaluator_failed |= isinstance(error, UserError)
                search.halt()
            finally:
                self._running.discard(index)
                ended()

        self._running = set(range(len(tasks)))
        self._threads = [
            threading.Thread(target=work, args=(index,), name=f"search-{index}", daemon=True)
            for index in self._running
        ]
        for thread in self._threads:
            thread.start()

    def join(self) -> None:
        """Wait for the threads, and raise what went wrong in them, once."""
        for thread in self._threads:
            thread.join()
        error, self._error = self._error, None
        if error is not None:
            raise error

    def _rows_in_time(self, most: int, speed: _Speed) -> int:
        if self.deadline is None:
            return most
        seconds = min(self.deadline - time.monotonic(), _LONGEST_BATCH_SECONDS)
        return max(1, min(most, speed.rows_in(seconds)))

    def _drive(
        self,
        search: Search,
        index: int,
        batch_size: int,
        between_batches: Callable[[], None] | None,
    ) -> None:
        slots, speed = self._lanes[index], self._speeds[index]
        lane = Lane(self._evaluator, slots)
        runner = self._evaluator.direct_runner(slots[0][0])
        padded = bool(self._evaluator.padded_sizes)
        full_at, prefetch_step = batch_plan(
            batch_size, self.slot_count, padded=padded, direct=runner is not None
        )

        def gather(batch: Batch) -> int:
            size = self._rows_in_time(batch_size, speed)
            return search.gather(batch, size, full_at, prefetch_step)

        def advance() -> bool:
            """Whether the network had anything to do."""
            if runner is not None:
                rows, started = batch_size * _BATCHES_A_CALL, time.perf_counter()
                size = self._rows_in_time(batch_size, speed)
                batches = max(1, self._rows_in_time(rows, speed) // batch_size)
                least = self._evaluator.rows_as_quick_as_one
                if rows := search.run(slots[0][1], runner, batches, size, full_at, least):
                    speed.add(time.perf_counter() - started, rows)
                return rows > 0
            if evaluated := lane.step(gather):
                batch, submitted = evaluated
                speed.add(time.perf_counter() - submitted, batch.count)
                search.apply(batch)
            return evaluated is not None

        try:
            while True:
                if between_batches is not None:
                    between_batches()
                before = search.playouts
                if advance():
                    continue
                if search.finished:
                    return
                if search.playouts == before:  # every open leaf is in another lane's batch
                    time.sleep(_IDLE_SECONDS)
        finally:
            for _, batch in slots:
                search.abandon(batch)
            lane.drain()
