"""Solves a mate problem: first any mate, then a shorter one with the time that is left."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dlshogi_py.engine.mate_lengths import Proof, Prover, Stopped, after
from dlshogi_py.rules.dfpn import MAX_PLIES, Solver
from dlshogi_py.rules.game import Game
from dlshogi_py.rules.notation import Setup

_FIRST_LINE_NODES = 20_000  # past any limit, since a proof with no line is no answer
# The nodes for each question of whether a mate can be shorter. Each round plays the line out again.
_ROUNDS = (0, 3000, 30_000, 500_000)
_QUESTIONS_A_ROUND = 10  # a round ends its questions after this many times its allowance...
_LEAST_ROUND_NODES = 2_000_000  # ...or this many nodes, which a long line needs
_OTHER_DEFENCES = 40  # of equal length, tried for a line that leaves the attacker's hand empty


@dataclass(frozen=True)
class Solution:
    result: Literal["mate", "nomate", "timeout"]
    line: tuple[int, ...] = ()
    shortest: bool = False  # it is proved that no mate is shorter than `line`
    futile: bool = False  # `line` leaves out a futile interposition


class _Line(NamedTuple):
    moves: tuple[int, ...]
    tidy: bool  # it leaves the attacker's hand empty
    futile: bool = False


class _NoLine(Exception):
    """A repetition on the way spoils the proof."""


def is_composed(setup: Setup) -> bool:
    """Whether the side to move has no king, as in a composed problem."""
    return 8 + 16 * setup[2] not in setup[0]


def solve_problem(
    solver: Solver, game: Game, go_on: Callable[[int], bool], *, composed: bool
) -> Solution:
    """`go_on` is asked every few milliseconds, with the nodes so far.

    With `composed`, futile interpositions are left out. The solver's table is emptied first, so
    that the line does not depend on earlier problems.
    """
    solver.clear()
    game, first_node, free_until = game.copy(), solver.nodes, 0

    def may_go_on() -> bool:
        return solver.nodes < free_until or go_on(solver.nodes - first_node)

    best, at_least, trusted = None, 1, False
    with suppress(Stopped):
        # Leaving out futile interpositions only shortens a mate, so both rules agree on `nomate`.
        verdict, move, plies = Prover(solver, may_go_on, False).ask(game, MAX_PLIES, math.inf)
        if verdict == "none":
            return Solution("nomate")
        for allowance in _ROUNDS if verdict == "mate" else ():
            free_until = 0 if allowance else solver.nodes + _FIRST_LINE_NODES
            budget = max(_QUESTIONS_A_ROUND * allowance, _LEAST_ROUND_NODES)
            prover = Prover(solver, may_go_on, composed and allowance > 0, allowance, budget)
            prover.learn(game, Proof(move, plies))
            proof = prover.shortest(game, plies)
            at_least = proof.plies if proof and not prover.in_doubt else at_least
            with suppress(_NoLine):
                line = _LineBuilder(prover, game).attack(plies)
                if best is None or not prover.in_doubt or len(line.moves) <= len(best.moves):
                    best, trusted = line, not prover.guessed
                if not prover.in_doubt and (allowance or not composed):
                    break
            at_least = 1 if composed and not allowance else at_least  # that was the game's length
    if best is None:
        return Solution("timeout")
    return Solution("mate", best.moves, trusted and len(best.moves) <= at_least, best.futile)


class _LineBuilder:
    """Plays the shortest known mate out against the longest defence."""

    def __init__(self, prover: Prover, game: Game) -> None:
        self._prover, self._game, self._attacker = prover, game, game.side
        self._lines: dict[int, _Line] = {}
        self._other_defences = _OTHER_DEFENCES

    def attack(self, plies: int) -> _Line:
        game, prover = self._game, self._prover
        if game.key not in self._lines:
            if not (proof := prover.shortest(game, plies)):
                raise _NoLine
            with after(game, proof.move):
                if proof.by_solver:
                    self._read_proofs(proof.plies - 1)
                rest = self._defend(proof.plies - 1)
            line = self._lines[game.key] = rest._replace(moves=(proof.move, *rest.moves))
            prover.learn(game, Proof(proof.move, len(line.moves), by_solver=False))
        return self._lines[game.key]

    def _read_proofs(self, plies: int) -> None:
        """With no limit on nodes, since the table may have dropped a part of the proof."""
        for reply in self._game.legal_moves():
            with after(self._game, reply):
                verdict, move, length = self._prover.ask(self._game, plies - 1, math.inf)
                if verdict != "mate" or self._game.fourfold():
                    raise _NoLine
                self._prover.learn(self._game, Proof(move, length))

    def _defend(self, plies: int) -> _Line:
        game, best = self._game, None
        # Playing a line out can shorten it, and another defence may then be the longest.
        while best is None:
            if (lengths := self._prover.defences(game, plies)) is None:
                raise _NoLine
            futile = len(lengths) < len(game.legal_moves())
            if not (longest := self._prover.longest(game, lengths)):
                return _Line((), not any(game.setup()[1][7 * self._attacker :][:7]), futile)
            for reply in (reply for reply in lengths if lengths[reply] == longest):
                if best is not None and (best.tidy or self._other_defences == 0):
                    break
                self._other_defences -= best is not None
                with after(game, reply):
                    rest = self.attack(longest - 1)
                if len(rest.moves) + 1 >= longest and (best is None or rest.tidy):
                    best = _Line((reply, *rest.moves), rest.tidy, futile or rest.futile)
        return best
