"""One running search of one position: the tree's threads, with the mate solver beside them."""

import dataclasses
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Self

from dlshogi_py.engine.analysis import Analysis, read_analysis
from dlshogi_py.engine.main_line import MainLineSolver
from dlshogi_py.engine.mates import Mate, MateSearch
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.resources import LoadedEngine
from dlshogi_py.engine.search.settings import Exploration, SearchSettings
from dlshogi_py.inference.request import available_cores
from dlshogi_py.rules.board import Board, game_of

# The solver's allowance: a head start, then a share of one thread's time. Under a node limit it
# is counted in nodes instead, so that the result does not depend on the computer's speed.
_HEAD_START_SECONDS, _TIME_SHARE = 0.005, 0.1
_HEAD_START_NODES, _NODES_A_PLAYOUT = 10_000, 10
_MAX_SOLVER_NODES = 20_000_000
# With a core of its own, the solver gives the root this many nodes, then turns to the main line.
_ROOT_FIRST_NODES = 200_000
_IDLE_SECONDS = 0.005
# The exact mate search at the root cannot be stopped, so longer mates are left to the solver.
_QUICK_MATE_PLIES = 5
# The playouts of one batch see none of each other's results. So a search of few nodes gets
# batches small enough that it needs at least this many.
_LEAST_ROUNDS = 16


def search_settings(options: Options, hand_planes: int) -> SearchSettings:
    number = options.number

    def exploration(suffix: str) -> Exploration:
        return Exploration(
            number(f"C_init{suffix}") / 100,
            number(f"C_base{suffix}"),
            number(f"C_fpu_reduction{suffix}") / 100,
        )

    return SearchSettings(
        root=exploration("_root"),
        inner=exploration(""),
        temperature=number("Softmax_Temperature") / 100,
        draw_values=(number("Draw_Value_Black") / 1000, number("Draw_Value_White") / 1000),
        max_moves=number("Draw_Ply"),
        entering_king_rule=options.text("EnteringKingRule"),
        leaf_mate_depth=number("Leaf_Mate_Depth"),
        hand_planes=hand_planes,
    )


def _has_a_spare_core(loaded: LoadedEngine) -> bool:
    """The general CPU runtimes compute on whichever cores have no search thread."""
    evaluator = loaded.evaluator
    cores = min(loaded.options.number("Threads") or math.inf, available_cores())
    one_core_a_lane = evaluator.on_gpu or evaluator.direct_runner(evaluator.lanes[0][0]) is not None
    return one_core_a_lane and cores > len(evaluator.lanes)


class RunningSearch:
    """Leaving the `with` block halts it, without waiting for the batches in flight."""

    def __init__(
        self,
        loaded: LoadedEngine,
        board: Board,
        nodes: int,
        ended: Callable[[], None],
        root_moves: tuple[int, ...] = (),
    ) -> None:
        self._loaded, self._nodes, self._sfen = loaded, nodes, board.sfen()
        self._started = time.monotonic()
        self._halted = False
        self._solver_seconds = 0.0
        game, options = game_of(board), loaded.options
        settings = search_settings(options, loaded.evaluator.hand_planes)
        # Self-play shares those settings but not this one, since its visits are training targets.
        small_tree = options.number("Small_Tree_Visits")
        settings = dataclasses.replace(settings, small_tree=small_tree, root_moves=root_moves)
        loaded.search.begin(game, settings, nodes, bool(options["ReuseSubtree"]))

        last_move = settings.max_moves or 1 << 30
        # The mate searches at the root would try every move, so with `root_moves` they get no room.
        plies_left = 0 if root_moves else max(last_move - game.move_number, 0)
        # The last search may have chosen its move for this mate, which it saw at a leaf. So the
        # mate must be found again, even if the solver is off.
        leaf_plies = min(max(settings.leaf_mate_depth, 1), plies_left)
        short = game.short_mate(min(leaf_plies, _QUICK_MATE_PLIES))
        self._short_mate = None if short is None else Mate(short[1], (short[0],))
        plies = short[1] if short else min(options.number("Mate_Root_Search"), plies_left)
        if not short and leaf_plies > _QUICK_MATE_PLIES:
            plies = max(plies, leaf_plies)
        self._mate_search = MateSearch(loaded.solver, game, plies) if plies > 0 else None

        size = loaded.evaluator.batch_size
        if nodes and not options["DNN_Batch_Size"]:
            size = max(1, min(size, nodes // (_LEAST_ROUNDS * loaded.threads.slot_count)))
        loaded.threads.deadline = None if nodes else math.inf
        plies = options.number("Mate_Root_Search")
        if plies and not nodes and _has_a_spare_core(loaded):
            main_line = MainLineSolver(
                loaded.search, loaded.solver, loaded.mate_lines, game, plies, last_move
            )
            loaded.threads.start(
                loaded.search, size, ended, beside=partial(self._solve_all, main_line)
            )
        else:
            loaded.threads.start(loaded.search, size, ended, between_batches=self._solve)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._halted = True
        self._loaded.search.halt()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def mate(self) -> Mate | None:
        found = None if self._mate_search is None else self._mate_search.mate
        if found is None or (self._short_mate and self._short_mate.plies < found.plies):
            return self._short_mate
        return found

    @property
    def mate_is_final(self) -> bool:
        return self.mate is not None and (self._mate_search is None or self._mate_search.done)

    def over(self) -> bool:
        """Whether it has ended by itself. Raises what ended it, if that was a fault."""
        if self._loaded.threads.running:
            return False
        self._loaded.threads.join()
        return True

    def analysis(self, count: int) -> Analysis:
        search, lines = self._loaded.search, self._loaded.mate_lines
        return read_analysis(search, self._sfen, self.mate, count, self.seconds, lines)

    def _solve(self) -> None:
        mate_search = self._mate_search
        while (
            mate_search is not None
            and not mate_search.done
            and not self._halted
            and self._solver_is_due(mate_search)
        ):
            started = time.monotonic()
            mate_search.step()
            self._solver_seconds += time.monotonic() - started

    def _solve_all(self, main_line: MainLineSolver) -> None:
        """In a thread of its own. The root also gets the time that the main line leaves."""
        root = self._mate_search
        while not self._halted:
            root_is_open = root is not None and not root.done
            if root and root_is_open and (self.mate or root.nodes < _ROOT_FIRST_NODES):
                root.step()
            elif self._loaded.search.finished:
                return
            elif main_line.step():
                continue
            elif root and root_is_open:
                root.step()
            else:
                time.sleep(_IDLE_SECONDS)

    def _solver_is_due(self, mate_search: MateSearch) -> bool:
        if mate_search.nodes >= _MAX_SOLVER_NODES:
            return False
        if self.mate is not None:
            return True
        if self._nodes:
            return (
                mate_search.nodes
                < _HEAD_START_NODES + _NODES_A_PLAYOUT * self._loaded.search.playouts
            )
        return self._solver_seconds < _HEAD_START_SECONDS + _TIME_SHARE * self.seconds
