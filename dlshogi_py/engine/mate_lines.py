"""Carries a mate score's line on to the mate. The tree's own ends where the mate was proved."""

from dlshogi_py.engine.mates import MateSearch
from dlshogi_py.rules.dfpn import Solver
from dlshogi_py.rules.game import Game

_EXACT_PLIES = 5  # up to here, the exact search is quicker than the solver
_TABLE_BYTES = 1 << 20
_NODES = 20_000  # for each reading of the tree, since a move may be waiting for it
_MOST_KNOWN = 50_000

Line = tuple[int, ...]


class MateLines:
    """Remembers lines by their positions, since a long one may have been costly to find."""

    def __init__(self) -> None:
        self._known: dict[int, Line] = {}
        self._solver = Solver(_TABLE_BYTES)
        self._last_node = 0

    def remember(self, game: Game, line: Line) -> None:
        """`line` is a whole mate by the side to move. Any thread may call this."""
        if len(self._known) > _MOST_KNOWN:
            self._known = {}
        game = game.copy()
        for ply, move in enumerate(line):
            if ply % 2 == 0:
                self._known[game.key] = line[ply:]
            game.push(move)

    def renew_allowance(self) -> None:
        self._last_node = self._solver.nodes + _NODES

    def completed(self, root: Game, line: Line, plies: int) -> Line:
        """`line` with the rest of a mate in at most `plies`; as it is, if that is not found."""
        if len(line) >= plies:
            return line
        game, left = root.copy(), plies - len(line)
        for move in line:
            game.push(move)
        return line + ((self._attack if left % 2 else self._defend)(game, left) or ())

    def _attack(self, game: Game, plies: int) -> Line | None:
        if (known := self._known.get(game.key)) and len(known) <= plies:
            return known
        if short := game.short_mate(min(plies, _EXACT_PLIES)):
            game.push(short[0])
            rest = self._defend(game, short[1] - 1)
            game.pop()
            return None if rest is None else (short[0], *rest)
        search = MateSearch(self._solver, game, plies)
        while not (search.mate or search.done) and self._solver.nodes < self._last_node:
            search.step()
        if search.mate:
            self.remember(game, search.mate.line)
        return search.mate.line if search.mate else None

    def _defend(self, game: Game, plies: int) -> Line | None:
        longest: Line = ()
        for reply in game.legal_moves():
            game.push(reply)
            rest = self._attack(game, plies - 1) if plies else None
            game.pop()
            if rest is None:
                return None
            longest = max(longest, (reply, *rest), key=len)
        return longest
