"""The public `Engine`: the engine of play, which can also use self-play's shared batches."""

import dataclasses
import numbers
import time
from collections.abc import Iterable

from dlshogi_py.engine import api
from dlshogi_py.engine.analysis import ALL_MOVES, Analysis, read_analysis
from dlshogi_py.engine.mate_lines import MateLines
from dlshogi_py.errors import UserError, check_type
from dlshogi_py.recipes import check_range
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.selfplay.position_search import PositionSearch


class Engine(api.Engine):
    """Loads `model`, or the bundled network. `options` are USI options by name, or a file."""

    def analyze_many(self, boards: Iterable[Board], *, nodes: int = 800) -> list[Analysis]:
        """Search each board from nothing, with one row of the network's batches for each."""
        if not isinstance(boards, Iterable) or isinstance(boards, str):
            raise UserError(f"boards must be a list of Boards, not {type(boards).__name__}")
        given = list(boards)
        for board in given:
            check_type("each board", board, Board, "a Board")
        check_type("nodes", nodes, numbers.Real, "a number")
        check_range("nodes", nodes, 1, 10**6)
        with self._lock:
            self._check_open()
            loaded = self._resources.loaded(self._options)
            options = loaded.options.copy()
            options.set("USI_Hash", max(options.number("USI_Hash") // 4, 8))  # for its own cache
            started = time.monotonic()
            found = PositionSearch(loaded.evaluator, options, int(nodes)).search(
                [game_of(board.copy()) for board in given],
                lambda search: read_analysis(search, "", None, ALL_MOVES, 1, MateLines()),
                lambda done: self._progress("searching", done, len(given)),
            )
        seconds = max(time.monotonic() - started, 1e-3) / max(len(given), 1)
        return [
            api.with_ending(
                dataclasses.replace(
                    x, sfen=board.sfen(), seconds=seconds, nps=round(x.nodes / seconds)
                ),
                board,
                options,
            )
            for board, x in zip(given, found, strict=True)
        ]
