"""The engine for Python programs."""

import dataclasses
import math
import numbers
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from dlshogi_py.engine.analysis import ALL_MOVES, Analysis
from dlshogi_py.engine.limits import MAX_NODES
from dlshogi_py.engine.option_table import OPTIONS
from dlshogi_py.engine.options import Options, find_option, read_option_file
from dlshogi_py.engine.resources import Resources
from dlshogi_py.engine.running_search import RunningSearch
from dlshogi_py.errors import UserError, check_type
from dlshogi_py.files import StrPath
from dlshogi_py.inference.evaluator import EvaluatorInfo
from dlshogi_py.progress import Progress, log_note, silent
from dlshogi_py.recipes import check_range
from dlshogi_py.rules.board import Board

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
        progress: Progress = silent,
        notify: Callable[[str], None] = log_note,
    ) -> None:
        if isinstance(options, str | os.PathLike):
            options = dict(read_option_file(Path(options), notify))
        check_type("options", options or {}, Mapping, "a dict, or an option file's path")
        self._options = Options(options)
        if model is not None:
            check_type("model", model, (str, os.PathLike), "a path")
            self._options.set("DNN_Model", os.fspath(model))
        self._progress = progress
        self._resources = Resources(notify, progress)
        self._lock = threading.Lock()
        self._closed = False
        self._resources.loaded(self._options)

    @property
    def info(self) -> EvaluatorInfo:
        """What really runs: backend, device, precision, model and model_sha256."""
        with self._lock:
            self._check_open()
            return self._resources.loaded(self._options).evaluator.info

    def _played_options(self) -> dict[str, object]:
        """With the model's .ini applied."""
        options = self._resources.loaded(self._options).options
        return {option.name: options[option.name] for option in OPTIONS}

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
        with self._lock:
            self._check_open()
            loaded = self._resources.loaded(self._options)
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
                    self._progress("searching", min(round(1000 * share), 1000), 1000)
                    ended.wait(min(_POLL_SECONDS, max(left, 0.001)))
                    ended.clear()
            self._resources.settle()
            analysis = running.analysis(ALL_MOVES)
            self._progress("searching", 1000, 1000)
        return with_ending(analysis, board, loaded.options)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._resources.close()

    def _check_open(self) -> None:
        if self._closed:
            raise UserError("the engine is closed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
