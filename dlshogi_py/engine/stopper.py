"""Waits until a search should end: on a signal, a proof, or the clock."""

import math
import time
from collections.abc import Callable

from dlshogi_py.engine.limits import Control
from dlshogi_py.engine.resources import LoadedEngine
from dlshogi_py.engine.running_search import RunningSearch
from dlshogi_py.engine.search.report import best_line, root_moves
from dlshogi_py.engine.time_manager import TimeBudget, plan
from dlshogi_py.rules.board import Board, game_of

_POLL_SECONDS = 0.01
# How long a `stop` waits for the network's first answer, without which any move is a guess.
_FIRST_ANSWER_SECONDS = 1.0


class Stopper:
    def __init__(
        self,
        loaded: LoadedEngine,
        board: Board,
        control: Control,
        running: RunningSearch,
        *,
        forced: bool,
    ) -> None:
        self._loaded, self._board = loaded, board
        self._control, self._running = control, running
        self._forced = forced  # there is only one legal move
        self._budget: TimeBudget | None = None

    def wait(self, watch: Callable[[RunningSearch], None] | None) -> None:
        control = self._control
        while not self._running.over():
            self._start_clock()
            if self._should_end():
                return
            if watch is not None:
                watch(self._running)
            due = math.inf if self._budget is None else control.started + self._budget.deadline
            hurried = control.stopped or self._forced
            control.wait(min(0.001 if hurried else _POLL_SECONDS, due - time.monotonic()))

    def _start_clock(self) -> None:
        control, options = self._control, self._loaded.options
        if self._budget or control.pondering or control.infinite or control.clock is None:
            return
        if not options["Const_Playout"]:  # which ignores the clock, as in dlshogi
            self._budget = plan(
                control.clock,
                game_of(self._board).side,
                self._board.move_number,
                max_moves=options.number("Draw_Ply"),
                byoyomi_margin=options.number("Byoyomi_Margin") / 1000,
                time_margin=options.number("Time_Margin") / 1000,
                delay=control.delay,
            )
            self._loaded.threads.deadline = control.started + self._budget.deadline

    def _should_end(self) -> bool:
        control, running, budget = self._control, self._running, self._budget
        elapsed = time.monotonic() - control.started
        if budget is not None and elapsed >= budget.deadline:
            return True
        leaders = root_moves(self._loaded.search, 2)
        if control.stopped:
            return bool(leaders) or running.seconds > _FIRST_ANSWER_SECONDS
        if control.held or not leaders:
            return False
        if running.mate_is_final:
            return True
        if control.depth and len(best_line(self._loaded.search, leaders[0].move)) >= control.depth:
            return True
        if budget is None:
            return False
        proven = leaders[0].proven
        if (proven and proven[:2] == ("win", "mate")) or (self._forced and leaders[0].visits):
            return True
        return budget.enough(elapsed, self._loaded.search.playouts / running.seconds, leaders)
