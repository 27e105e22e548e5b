"""How long a mate takes, by the game's rules or by composers', asked of the solver in slices.

Composers count no futile interposition. At a check, the other defences count first, and then the
interpositions, shortest first. One is futile if the checking piece can take it, hand it back, and
still mate no later than against the longest defence that has counted so far.

The solver gives two bounds for that: the game's length, and one that is never too long. Only where
they differ are the moves tried one by one here.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from dlshogi_py.rules.dfpn import Solver
from dlshogi_py.rules.game import Game

_SLICE_NODES = 2000
_MOST_PLIES_BY_HAND = 61  # Python's stack must hold these calls, below those of a line of 511 plies
_KING = 8


class Proof(NamedTuple):
    move: int
    plies: int  # the most that the mate takes
    by_solver: bool = True  # it holds by the game's rules too, and the solver's table has its tree


class Stopped(Exception):
    pass


@contextmanager
def after(game: Game, move: int) -> Iterator[None]:
    game.push(move)
    try:
        yield
    finally:
        game.pop()


def _interpositions(game: Game) -> list[int]:
    board = game.setup()[0]
    king = board.index(_KING + 16 * game.side)
    return [x for x in game.legal_moves() if not board[x & 127] and x >> 7 & 127 != king]


def _handed_back(game: Game, reply: int) -> list[Game]:
    """After the checking piece has taken `reply`, with and without promoting, and given it back."""
    defender, square = game.side, reply & 127
    with after(game, reply):
        board, hands, _, number = game.setup()
        king = board.index(_KING + 16 * defender)
        files, ranks = square // 9 - king // 9, square % 9 - king % 9
        step = (9 * files + ranks) // max(abs(files), abs(ranks))
        checker = square + step
        while not board[checker]:
            checker += step
        returned = bytearray(hands)
        returned[7 * defender + (board[square] & 7) - 1] += 1
        games = []
        for check in game.checking_moves():
            if (check >> 7 & 127, check & 127) == (checker, square):
                with after(game, check):
                    games.append(Game(game.setup()[0], bytes(returned), defender, number))
    return games


class Prover:
    """Each question gets `allowance` nodes, and after `budget` in all only what the table knows.

    A question that stays open counts as "no", and sets `in_doubt`.
    """

    def __init__(
        self,
        solver: Solver,
        go_on: Callable[[], bool],
        composed: bool,
        allowance: int = 0,
        budget: int = 0,
    ) -> None:
        self.in_doubt = False
        self.guessed = False  # an interposition was called futile beside a length in doubt
        self._solver, self._go_on, self._composed = solver, go_on, composed
        self._allowance, self._last_node = allowance, solver.nodes + budget
        self._proofs: dict[int, Proof] = {}
        self._too_short: dict[int, int] = {}
        self._loses: dict[tuple[int, int], bool] = {}

    def ask(
        self, game: Game, plies: int, nodes: float, composed: bool = False
    ) -> tuple[str, int, int]:
        until = self._solver.nodes + nodes
        while self._go_on():
            step = int(min(_SLICE_NODES, max(until - self._solver.nodes, 1)))
            answer = self._solver.solve(game, plies, step, composed)
            if answer[0] != "unknown" or self._solver.nodes >= until:
                return answer
        raise Stopped

    def learn(self, game: Game, proof: Proof) -> None:
        if proof.plies < self._proofs.get(game.key, (0, math.inf))[1]:
            self._proofs[game.key] = proof

    def within(self, game: Game, plies: int) -> Proof | None:
        if (known := self._proofs.get(game.key)) and known.plies <= plies:
            return known
        if plies <= self._too_short.get(game.key, 0) or game.fourfold():
            return None
        if proof := self._search(game, plies):
            self._proofs[game.key] = proof
        else:
            self._too_short[game.key] = plies
        return proof

    def shortest(self, game: Game, plies: int) -> Proof | None:
        best = None
        while proof := self.within(game, plies):
            best, plies = proof, proof.plies - 2
        return best

    def defences(self, game: Game, plies: int) -> dict[int, int] | None:
        """The replies that count, each with the most plies to the mate, its own included.

        None if one of them lasts longer than `plies`.
        """
        blocks = _interpositions(game) if self._composed else []
        lengths = {}
        for reply in (reply for reply in game.legal_moves() if reply not in blocks):
            with after(game, reply):
                if not (proof := self.within(game, plies - 1)):
                    return None
            lengths[reply] = proof.plies + 1
        if not blocks:
            return lengths
        longest = self.longest(game, lengths)
        blocks = [reply for reply in blocks if not self._is_futile(game, reply, longest)]
        for length, reply in sorted((self._length(game, x, plies), x) for x in blocks):
            if not self._is_futile(game, reply, longest):
                if length > plies:
                    return None
                lengths[reply], longest = length, max(longest, length)
        return lengths

    def longest(self, game: Game, lengths: dict[int, int]) -> int:
        """Shortens `lengths` until the greatest is exact, and returns that."""
        top = 0
        for reply in sorted(lengths, key=lengths.__getitem__, reverse=True):
            if lengths[reply] >= top:
                lengths[reply] = min(lengths[reply], self._length(game, reply, lengths[reply]))
                top = max(top, lengths[reply])
        return top

    def _length(self, game: Game, reply: int, plies: int) -> int:
        with after(game, reply):
            proof = self.shortest(game, plies - 1)
        return proof.plies + 1 if proof else plies + 2

    def _is_futile(self, game: Game, reply: int, plies: int) -> bool:
        for taken in _handed_back(game, reply):
            if (question := (taken.key, plies)) not in self._loses:
                self._loses[question] = self.defences(taken, plies) is not None
            if self._loses[question]:
                self.guessed |= self.in_doubt and plies > 0
                return True
        return False

    def _search(self, game: Game, plies: int) -> Proof | None:
        nodes = self._allowance if self._solver.nodes < self._last_node else 0
        verdict, move, length = self.ask(game, plies, nodes, self._composed)
        if verdict in ("none", "none_so_short"):
            return None
        by_game = self.ask(game, plies, nodes) if self._composed else (verdict, move, length)
        if by_game[0] == "mate":
            return Proof(*by_game[1:])
        if verdict == "unknown" or plies > _MOST_PLIES_BY_HAND:
            self.in_doubt = True
            return None
        for check in sorted(game.checking_moves(), key=lambda check: check != move):
            with after(game, check):
                if (lengths := self.defences(game, plies - 1)) is not None:
                    return Proof(check, 1 + max(lengths.values(), default=0), by_solver=False)
        return None
