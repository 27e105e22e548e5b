"""Seeks mates along a running search's main line, and tells the tree of those that it finds."""

from dlshogi_py.engine.mate_lines import MateLines
from dlshogi_py.engine.mates import MateSearch
from dlshogi_py.engine.search.report import best_line, root_moves
from dlshogi_py.engine.search.search import Search
from dlshogi_py.engine.search.solved import MAX_MATE_PLIES, add_mate
from dlshogi_py.rules.dfpn import Solver
from dlshogi_py.rules.game import Game

_NODES_A_POSITION = 200_000


class MainLineSolver:
    """Each position is tried once, those nearest the root first."""

    def __init__(
        self,
        search: Search,
        solver: Solver,
        lines: MateLines,
        root: Game,
        max_plies: int,
        last_move: int,
    ) -> None:
        self._search, self._solver, self._root = search, solver, root.copy()
        self._max_plies, self._last_move = min(max_plies, MAX_MATE_PLIES), last_move
        self._lines = lines
        self._tried: set[tuple[int, ...]] = set()
        self._current: tuple[tuple[int, ...], Game, MateSearch] | None = None

    def step(self) -> bool:
        """Work for about a millisecond. False if there is no position left to try for now."""
        self._current = self._current or self._next_position()
        if self._current is None:
            return False
        line, game, mate_search = self._current
        mate_search.step()
        if mate_search.mate is not None:
            self._lines.remember(game, mate_search.mate.line)
            add_mate(self._search, line, mate_search.mate.plies)
        if mate_search.done or mate_search.nodes >= _NODES_A_POSITION:
            self._current = None
        return True

    def _next_position(self) -> tuple[tuple[int, ...], Game, MateSearch] | None:
        leaders = root_moves(self._search, 1)
        if not leaders or not leaders[0].visits:
            return None
        main_line, game = best_line(self._search, leaders[0].move), self._root.copy()
        for length, move in enumerate(main_line, 1):
            game.push(move)
            line = tuple(main_line[:length])
            plies = min(self._max_plies, self._last_move - game.move_number)
            if line not in self._tried and plies > 0:
                self._tried.add(line)
                return line, game, MateSearch(self._solver, game, plies)
        return None
