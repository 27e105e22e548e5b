"""What a player needs in memory. Each part is made again only when its options change."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dlshogi_py.engine.book.base import Book
from dlshogi_py.engine.book.lookup import open_book
from dlshogi_py.engine.mate_lines import MateLines
from dlshogi_py.engine.options.table import Value, options_shaping
from dlshogi_py.engine.options.values import Options, models_ini
from dlshogi_py.engine.search.cache import Cache
from dlshogi_py.engine.search.search import Search
from dlshogi_py.engine.search_threads import SearchThreads
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request, available_cores
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.dfpn import Solver
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import weights_file
from dlshogi_py.util.notes import notify

Loader = Callable[[Path | None, Request], Evaluator]
_SEARCH_THREADS_A_CORE = 2  # on a GPU they spend part of their time waiting for it
_MAX_SOLVER_BYTES = 256 << 20


@dataclass(frozen=True)
class LoadedEngine:
    options: Options  # with the model's own .ini applied
    evaluator: Evaluator
    threads: SearchThreads
    search: Search
    solver: Solver
    mate_lines: MateLines
    book: Book | None


def request_for(options: Options) -> Request:
    # Threads that wait for a core also hold up the one that must answer `stop`, or the clock.
    cores = available_cores()
    most = {"Threads": cores, "UCT_Threads": _SEARCH_THREADS_A_CORE * cores}
    for name in (name for name in most if options.number(name) > most[name]):
        notify(f"{name} is limited to {most[name]}, since there are {cores} cores")
    return Request(
        backend=options.text("Backend"),
        precision=options.text("Precision"),
        batch_size=options.number("DNN_Batch_Size"),
        lanes=min(options.number("UCT_Threads"), most["UCT_Threads"]),
        threads=min(options.number("Threads"), cores),
        devices=tuple(map(int, options.text("Devices").split(","))),
        compile=bool(options["Torch_Compile"]),
    )


def _stamp(*paths: Path) -> tuple[object, ...]:
    """Changes when a file is replaced, so that an overwritten model is never played stale."""
    stamps: list[object] = []
    for path in paths:
        stamps.append(path)
        with suppress(OSError, UnicodeError):
            status = path.stat()
            stamps += [status.st_size, status.st_mtime_ns, status.st_ino]
    return tuple(stamps)


class Resources:
    def __init__(self, load: Loader | None = None) -> None:
        self._load = load or load_evaluator
        self._may_give_way = self._cpu_only = False
        self._keys: dict[str, object] = {}
        self._stamps: dict[Path, tuple[object, ...]] = {}
        self._suggested: dict[str, Value] = {}
        self._network: tuple[Evaluator, SearchThreads] | None = None
        self._memory: tuple[Search, Solver, MateLines] | None = None
        self._book: Book | None = None

    def look_at_files_again(self) -> None:
        """Let `loaded` reload changed files. Call it between games, when no clock is running."""
        self._stamps.clear()

    def forget(self) -> None:
        """Start the next search with an empty tree, cache and mate table."""
        self._keys.pop("memory", None)

    def give_up_a_lost_gpu(self) -> bool:
        """Whether `auto`'s GPU has failed in a search. If so, `loaded` goes on without one.

        Every back end on it would fail too, or take minutes of the game's time to build.
        """
        self.settle()
        if self._network is None or not self._may_give_way:
            return False
        evaluator, threads = self._network
        if lost := evaluator.on_gpu and threads.evaluator_failed:
            notify(f"{evaluator.info.backend} has lost its GPU; playing on the CPU from now on")
            self._cpu_only = True
            self.close()
        return lost

    def loaded(self, chosen: Options) -> LoadedEngine:
        self.settle()
        model = chosen.model and weights_file(chosen.model)
        self._renew(
            "ini", model and self._stamp(Path(f"{model}.ini")), lambda: self._ini(model, chosen)
        )
        options = chosen.over(self._suggested)
        key = [
            model and self._stamp(model),
            *(options[name] for name in options_shaping("network")),
        ]
        self._renew("network", key, lambda: self._open_network(model, options))
        key = [options[name] for name in options_shaping("memory")]
        self._renew("memory", key, lambda: self._allocate(options))
        book = Path(options.text("Book_File")).absolute() if options["OwnBook"] else None
        self._renew("book", book and self._stamp(book), lambda: self._open_book(book))
        assert self._network is not None and self._memory is not None
        evaluator, threads = self._network
        return LoadedEngine(options, evaluator, threads, *self._memory, self._book)

    def settle(self) -> None:
        """Wait for the batches that the last search left in flight."""
        try:
            if self._network is not None:
                self._network[1].join()
        except UserError as error:  # its move has been played, and the next search may succeed
            notify(f"error: {error}")

    def close(self) -> None:
        try:
            self.settle()
        finally:
            if self._network is not None:
                self._network[0].close()
            self._network = self._memory = None
            self._keys.pop("network", None)
            self.forget()

    def _stamp(self, path: Path) -> tuple[object, ...]:
        if path not in self._stamps:
            self._stamps[path] = _stamp(path, Path(f"{path}.data"))
        return self._stamps[path]

    def _renew(self, part: str, key: object, make: Callable[[], None]) -> None:
        if part not in self._keys or self._keys[part] != key:
            self._keys.pop(part, None)
            make()
            self._keys[part] = key

    def _ini(self, model: Path | None, chosen: Options) -> None:
        self._suggested = {}  # in case the file cannot be read
        self._suggested = models_ini(model) if model else {}
        if self._suggested:
            options = chosen.over(self._suggested)
            used = [name for name, value in self._suggested.items() if options[name] == value]
            others = ", ".join(name for name in self._suggested if name not in used)
            yours = f"; your own value wins for {others}" if others else ""
            values = ", ".join(f"{name}={options[name]}" for name in used)
            notify(f"{model}.ini sets {values or 'nothing'}{yours}")

    def _open_network(self, model: Path | None, options: Options) -> None:
        self.close()
        self._may_give_way = options["Backend"] == "auto"
        cpu_only = self._may_give_way and self._cpu_only
        evaluator = self._load(model, replace(request_for(options), cpu_only=cpu_only))
        try:
            self._network = evaluator, SearchThreads(evaluator, warm_up(evaluator))
        except BaseException:
            evaluator.close()
            raise

    def _allocate(self, options: Options) -> None:
        self._memory = None  # free the old memory before reserving the new
        size = options.number("USI_Hash") << 20
        solver = min(size // 16, _MAX_SOLVER_BYTES)
        cache = size // 4 if options["Eval_Cache"] else 0
        try:
            search = Search(size - solver - cache, Cache(cache) if cache else None)
            self._memory = search, Solver(solver), MateLines()
        except MemoryError:
            raise UserError(f"cannot reserve {size >> 20} MB; lower USI_Hash") from None

    def _open_book(self, path: Path | None) -> None:
        self._book = None
        try:
            self._book = None if path is None else open_book(path)
        except UserError as error:  # a bad book should not stop play
            notify(f"error: {error}; playing without a book")


_LEAST_LEGAL_SHARE = 0.3  # an untrained network gives the 30 legal moves about 1%


def warm_up(evaluator: Evaluator) -> float:
    """Run every slot, check the answer, and return the seconds that a row takes."""
    game = game_of(Board())
    slots = [slot for lane in evaluator.lanes for slot in lane]
    seconds = 0.0
    # The first run allocates, so the second is the one to time.
    for rows in (evaluator.batch_size, min(evaluator.batch_size, 4)):
        started = time.perf_counter()
        for slot in slots:
            slot.packed[:] = np.frombuffer(game.packed_features(evaluator.hand_planes), np.uint8)
            evaluator.submit(slot, rows)
        for slot in slots:
            evaluator.wait(slot)
        seconds = (time.perf_counter() - started) / rows

    model = evaluator.info.model
    if not all(np.isfinite(slot.policy[0]).all() and 0 <= slot.value[0] <= 1 for slot in slots):
        raise UserError(f"{model} gives NaN, or a win rate outside 0 to 1, for the start position")
    logits = slots[0].policy[0].astype(np.float32)
    weights = np.exp(logits - logits.max())
    share = weights[[game.label(move) for move in game.legal_moves()]].sum() / weights.sum()
    if share < _LEAST_LEGAL_SHARE:
        notify(
            f"warning: {model} gives the legal moves only {share:.0%} of its policy in the start "
            "position; it may be untrained, or made for other input planes"
        )
    return max(seconds, 1e-9)
