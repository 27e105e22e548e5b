"""Searches many positions at once, each in a row of the same batches, as self-play does."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from dlshogi_py.engine.batched.game_batch import GameBatch
from dlshogi_py.engine.batched.root_search import RootSearch
from dlshogi_py.engine.lane import Lane
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.running_search import search_settings
from dlshogi_py.engine.search.cache import Cache
from dlshogi_py.engine.search.search import MIN_BYTES, Search
from dlshogi_py.inference.evaluator import Evaluator, Slot
from dlshogi_py.rules.game import Game
from dlshogi_py.util.errors import UserError

_Found = TypeVar("_Found")
_MAX_TREE_BYTES = 64 << 20  # past this a tree is pruned
_PROGRESS_SECONDS = 0.2


def rows_of(
    evaluator: Evaluator, options: Options, nodes: int, *rule: Any
) -> list[list[tuple[Slot, list[RootSearch]]]]:
    """For each slot of each lane, a search under that `rule` for each row. All share one cache."""
    size = min(2 * MIN_BYTES + 1024 * nodes, _MAX_TREE_BYTES)
    try:
        cache = Cache(options.number("USI_Hash") << 20) if options["Eval_Cache"] else None
        return [
            [(slot, [RootSearch(Search(size, cache), *rule) for _ in slot.value]) for slot in lane]
            for lane in evaluator.lanes
        ]
    except MemoryError:
        raise UserError("there is too little memory; lower USI_Hash or DNN_Batch_Size") from None


class _Rows:
    """One slot's searches, and the number of the position that each is on."""

    def __init__(self, slot: Slot, roots: list[RootSearch]) -> None:
        self.roots, self.batch = roots, GameBatch(slot, roots)
        self.idle, self.positions = list(range(len(roots))), dict[int, int]()


class PositionSearch:
    def __init__(self, evaluator: Evaluator, options: Options, nodes: int) -> None:
        self._evaluator, self._options, self._nodes = evaluator, options, nodes
        lanes = rows_of(evaluator, options, nodes, False, 0, 1, 0)
        self._lanes = [[(slot, _Rows(slot, roots)) for slot, roots in lane] for lane in lanes]

    @property
    def rows(self) -> int:
        return self._evaluator.batch_size * sum(map(len, self._lanes))

    def search(
        self,
        games: Sequence[Game],
        read: Callable[[Search], _Found],
        progress: Callable[[int], None],
    ) -> list[_Found]:
        """`read` gets each search as it ends, and `progress` how many have.

        After an error or Ctrl-C, this object is spent.
        """
        found: dict[int, _Found] = {}
        waiting, cancelled = iter(range(len(games))), threading.Event()
        with ThreadPoolExecutor(len(self._lanes)) as pool:
            try:
                work = [
                    pool.submit(self._drive, lane, games, read, waiting, found, cancelled)
                    for lane in self._lanes
                ]
                for future in work:
                    while not wait([future], _PROGRESS_SECONDS).done:
                        progress(len(found))
                    future.result()
            finally:
                cancelled.set()
        return [found[index] for index in range(len(games))]

    def _drive(
        self,
        slots: list[tuple[Slot, _Rows]],
        games: Sequence[Game],
        read: Callable[[Search], _Found],
        waiting: Iterator[int],
        found: dict[int, _Found],
        cancelled: threading.Event,
    ) -> None:
        def gather(rows: _Rows) -> int:
            while True:
                while rows.idle and (index := next(waiting, None)) is not None:
                    rows.positions[row := rows.idle.pop()] = index
                    # New settings each time, since the points to declare depend on the position.
                    settings = search_settings(self._options, self._evaluator.hand_planes)
                    rows.roots[row].begin(games[index], settings, self._nodes, False, 0)
                if not (over := rows.batch.gather()):
                    return rows.batch.count
                for row in over:
                    found[rows.positions[row]] = read(rows.roots[row].search)
                rows.idle += over

        lane = Lane(self._evaluator, slots)
        try:
            while not cancelled.is_set() and (evaluated := lane.step(gather)):
                evaluated[0].batch.apply()
        finally:
            lane.drain()
