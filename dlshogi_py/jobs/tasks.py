"""Numbered tasks, such as games: the workers that do them, and the pool that hands them out."""

import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, Generic, Protocol, Self, TypeVar

from dlshogi_py.engine.identity import Identity
from dlshogi_py.util.notes import notify

Result = TypeVar("Result")
Totals = defaultdict[str, float]
Engines = tuple[Identity, ...]  # those that play in one worker: a match has two
TURN_SECONDS = 0.5


class Task(int):
    """A task's number that also carries what it needs, through any pool."""

    load: Any

    def __new__(cls, number: int, load: Any = None) -> Self:
        task = super().__new__(cls, number)
        task.load = load
        return task


@dataclass(frozen=True)
class Turn(Generic[Result]):
    """A worker's answer to one `exchange`."""

    finished: list[tuple[int, Result]]
    counts: dict[str, float]  # since the worker began


class Worker(Protocol[Result]):
    capacity: int  # games that it plays at once
    engines: Engines

    def exchange(self, numbers: Sequence[int], seconds: float) -> Turn[Result]:
        """Take more games, and give back the finished ones, waiting up to `seconds` for one."""

    def close(self) -> None: ...


class ThreadWorker(Generic[Result]):
    """Each of `loops` runs in a thread, taking and finishing games until `closed`."""

    def __init__(
        self, loops: Sequence[Callable[[Totals], None]], capacity: int, engines: Engines
    ) -> None:
        self.capacity, self.engines, self.closed = capacity, engines, False
        self._numbers: queue.Queue[int] = queue.Queue()
        self._done: queue.Queue[tuple[int, Result] | Exception] = queue.Queue()
        self._counts = [Totals(float) for _ in loops]
        self._threads = [
            threading.Thread(target=self._run, args=arguments, daemon=True)
            for arguments in zip(loops, self._counts, strict=True)
        ]
        self._started = False
        self.unfinished = 0  # games taken in and not yet given back

    def _run(self, loop: Callable[[Totals], None], counts: Totals) -> None:
        try:
            loop(counts)
        except Exception as error:
            self._done.put(error)

    @property
    def has_games_waiting(self) -> bool:
        return not self._numbers.empty()

    def give(self, number: int) -> None:
        self._numbers.put(number)

    def take(self, seconds: float) -> int | None:
        try:
            return self._numbers.get(seconds > 0, seconds or None)
        except queue.Empty:
            return None

    def finish(self, number: int, result: Result) -> None:
        self._done.put((number, result))

    def exchange(self, numbers: Sequence[int], seconds: float) -> Turn[Result]:
        for number in numbers:
            self.give(number)
        for thread in () if self._started else self._threads:
            thread.start()
        self._started = True
        finished: list[tuple[int, Result]] = []
        with suppress(queue.Empty):
            while True:
                if isinstance(item := self._done.get(not finished, seconds), Exception):
                    if not finished:
                        raise item
                    self._done.put(item)  # for the next turn, so that these games are kept
                    break
                finished.append(item)
        self.unfinished += len(numbers) - len(finished)
        return Turn(finished, self.counts())

    def counts(self) -> Totals:
        return summed(counts.copy() for counts in self._counts)

    def close(self) -> None:
        self.closed = True
        for thread in self._threads if self._started else ():
            thread.join()


def summed(parts: Iterable[dict[str, float]]) -> Totals:
    total = Totals(float)
    for part in parts:
        for name, value in part.items():
            total[name] += value
    return total


class WorkerPool(Protocol[Result]):
    @property
    def counts(self) -> Totals: ...
    @property
    def engines(self) -> Sequence[Engines]:
        """Each different set that a worker has started with, in order of arrival."""

    def wait_for_a_worker(self) -> None: ...
    def work(self, numbers: Iterable[int]) -> Iterator[list[tuple[int, Result]]]:
        """Each game once, in any order. It yields about twice a second, or sooner."""

    def close(self) -> None: ...


def run_tasks(
    pool: WorkerPool[Result],
    tasks: Iterable[int],
    check: Callable[[Engines], None],
    keep: Callable[[list[tuple[int, Result]]], None],
    saved: Callable[[], str],
) -> None:
    """`check` sees each worker's engines before any result of theirs, and raises to refuse them.

    `keep` gets the finished tasks about twice a second. Only this thread calls it, so a task that
    Ctrl-C cuts short is never taken for a fault. `saved` says how much is safe, after Ctrl-C.
    """
    checked, tell = 0, cache(notify)  # every worker has the same notes

    def look() -> None:
        nonlocal checked
        for engines in pool.engines[checked:]:
            check(engines)
            checked += 1
            for engine, first in zip(engines, pool.engines[0], strict=True):
                change = engine.change(first)
                for note in (*engine.notes, *([f"one worker {change}"] if change else [])):
                    tell(f"{engine.name}: {note}" if engine.name else note)

    pool.wait_for_a_worker()
    try:
        look()
        for finished in pool.work(tasks):
            look()
            keep(finished)
    except KeyboardInterrupt:
        notify(f"{saved()} are saved; the same command goes on")
        raise


class LocalPool(Generic[Result]):
    def __init__(self, worker: Worker[Result], reserve: int = 1) -> None:
        """For each game in play, `reserve` more wait, so that no thread is left without one."""
        self._worker, self._most = worker, worker.capacity * (1 + reserve)
        self.counts, self.engines = Totals(float), [worker.engines]

    def wait_for_a_worker(self) -> None:
        """It was ready when it was made."""

    def work(self, numbers: Iterable[int]) -> Iterator[list[tuple[int, Result]]]:
        supply, out = iter(numbers), 0
        while (more := list(islice(supply, self._most - out))) or out:
            turn = self._worker.exchange(more, TURN_SECONDS)
            out += len(more) - len(turn.finished)
            self.counts = Totals(float, turn.counts)
            yield turn.finished

    def close(self) -> None:
        self._worker.close()
