"""The engine for Python programs."""

import dataclasses
import math
import numbers
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from dlshogi_py.engine.analysis import ALL_MOVES, Analysis, read_analysis
from dlshogi_py.engine.batched.position_search import PositionSearch
from dlshogi_py.engine.limits import MAX_NODES
from dlshogi_py.engine.mate_lines import MateLines
from dlshogi_py.engine.options.table import OPTIONS
from dlshogi_py.engine.options.values import Options, find_option, read_option_file
from dlshogi_py.engine.resources import LoadedEngine, Resources
from dlshogi_py.engine.running_search import RunningSearch
from dlshogi_py.inference.evaluator import EvaluatorInfo
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.util.errors import UserError, check_type
from dlshogi_py.util.files import StrPath
from dlshogi_py.util.notes import Notify, Progress, progress, reporting
from dlshogi_py.util.recipes import check_range

_DEFAULT_NODES = 800
_POLL_SECONDS = 0.05


def with_ending(analysis: Analysis, board: Board, options: Options) -> Analysis:
    """Where the game is lost already, or can be won by declaring."""
    if not board.legal_moves():
        return dataclasses.replace(analysis, win_rate=0.0)
    if board.declaration(options.text("EnteringKingRule")) == "win":
        return dataclasses.replace(analysis, best_move="win", win_rate=1.0)
    return analysis


class Engine:
    """Loads `model`, or the bundled network. `options` are USI options by name, or a file."""

    def __init__(
        self,
        model: StrPath | None = None,
        *,
        options: Mapping[str, object] | StrPath | None = None,
        progress: Progress | None = None,
        notify: Notify | None = None,
    ) -> None:
        self._watchers = progress, notify
        if isinstance(options, str | os.PathLike):
            with reporting(progress, notify):
                options = dict(read_option_file(Path(options)))
        check_type("options", options or {}, Mapping, "a dict, or an option file's path")
        self._options = Options(options)
        if model is not None:
            check_type("model", model, (str, os.PathLike), "a path")
            self._options.set("DNN_Model", os.fspath(model))
        self._resources = Resources()
        self._lock = threading.Lock()
        self._closed = False
        with self._turn():
            pass

    @contextmanager
    def _turn(self) -> Iterator[LoadedEngine]:
        with self._lock, reporting(*self._watchers):
            if self._closed:
                raise UserError("the engine is closed")
            yield self._resources.loaded(self._options)

    @property
    def info(self) -> EvaluatorInfo:
        """What really runs: backend, device, precision, model and model_sha256."""
        with self._turn() as loaded:
            return loaded.evaluator.info

    def _played_options(self) -> dict[str, object]:
        """With the model's .ini applied."""
        with self._turn() as loaded:
            return {option.name: loaded.options[option.name] for option in OPTIONS}

    def set_option(self, name: str, value: object) -> None:
        with self._lock:
            self._options.set(name, value)
            if find_option(name).kind == "filename":  # it may name a new file under the old name
                self._resources.look_at_files_again()

    def clear(self) -> None:
        """Forget the tree, the cached evaluations and the mate table."""
        with self._lock:
            self._resources.forget()

    def analyze(
        self, board: Board, *, nodes: int | None = None, seconds: float | None = None
    ) -> Analysis:
        """Search for `nodes` new playouts or `seconds`, whichever ends first; by default 800 nodes.

        The tree is kept when `board` is the last one, or continues from it.
        """
        check_type("board", board, Board, "a Board")
        if nodes is not None:
            check_type("nodes", nodes, numbers.Real, "a number")
            check_range("nodes", nodes, 1, MAX_NODES)
        if seconds is not None:
            check_type("seconds", seconds, numbers.Real, "a number")
            check_range("seconds", seconds, 0.001, 10**7)
        limit = int(nodes or (0 if seconds else _DEFAULT_NODES))
        with self._turn() as loaded:
            ended = threading.Event()
            with RunningSearch(loaded, board, limit, ended.set) as running:
                while not running.over():
                    left = (seconds or math.inf) - running.seconds
                    if left <= 0 and running.analysis(1).candidates:
                        break
                    share = max(
                        loaded.search.playouts / (limit or math.inf),
                        running.seconds / (seconds or math.inf),
                    )
                    progress("searching", min(round(1000 * share), 1000), 1000)
                    ended.wait(min(_POLL_SECONDS, max(left, 0.001)))
                    ended.clear()
            self._resources.settle()
            analysis = running.analysis(ALL_MOVES)
            progress("searching", 1000, 1000)
        return with_ending(analysis, board, loaded.options)

    def analyze_many(self, boards: Iterable[Board], *, nodes: int = 800) -> list[Analysis]:
        """Search each board from nothing, with one row of the network's batches for each."""
        if not isinstance(boards, Iterable) or isinstance(boards, str):
            raise UserError(f"boards must be a list of Boards, not {type(boards).__name__}")
        given = list(boards)
        for board in given:
            check_type("each board", board, Board, "a Board")
        check_type("nodes", nodes, numbers.Real, "a number")
        check_range("nodes", nodes, 1, 10**6)
        with self._turn() as loaded:
            options = loaded.options.copy()
            options.set("USI_Hash", max(options.number("USI_Hash") // 4, 8))  # for its own cache
            started = time.monotonic()
            found = PositionSearch(loaded.evaluator, options, int(nodes)).search(
                [game_of(board.copy()) for board in given],
                lambda search: read_analysis(search, "", None, ALL_MOVES, 1, MateLines()),
                lambda done: progress("searching", done, len(given)),
            )
        seconds = max(time.monotonic() - started, 1e-3) / max(len(given), 1)
        return [
            with_ending(
                dataclasses.replace(
                    x, sfen=board.sfen(), seconds=seconds, nps=round(x.nodes / seconds)
                ),
                board,
                options,
            )
            for board, x in zip(given, found, strict=True)
        ]

    def close(self) -> None:
        with self._lock, reporting(*self._watchers):
            self._closed = True
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
