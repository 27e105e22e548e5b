"""Runs the mate solver in short slices, so that it can share a core and be stopped."""

import math
from collections.abc import Generator
from dataclasses import dataclass

from dlshogi_py.rules.dfpn import Solver
from dlshogi_py.rules.game import Game

_SLICE_NODES = 1000  # about a millisecond
# With no limit on length, the solver can follow long lines and miss a short mate. So these
# lengths are tried first, with this many nodes in all.
_SHORT_PLIES, _SHORT_NODES = (5, 11), 40_000
# After a proof, this many more nodes go to finding a shorter mate and the longest defence.
_POLISH_NODES = 200_000


@dataclass(frozen=True)
class Mate:
    plies: int  # the most that it can take
    line: tuple[int, ...]


class MateSearch:
    """`mate` is set as soon as there is a proof, and may improve until `done`."""

    def __init__(self, solver: Solver, game: Game, max_plies: int) -> None:
        self.mate: Mate | None = None
        self.refuted = False  # there is no mate of any length
        self.done = False
        solver.next_problem()
        self._solver, self._game = solver, game.copy()
        self._first_node = self._pause_at = solver.nodes
        self._polish_until = 0
        self._work = self._search(max_plies)

    @property
    def nodes(self) -> int:
        return self._solver.nodes - self._first_node

    def step(self) -> None:
        self._pause_at = self._solver.nodes + _SLICE_NODES
        self.done = next(self._work, True) is True

    def _search(self, max_plies: int) -> Generator[None]:
        for limit in (*(short for short in _SHORT_PLIES if short < max_plies), max_plies):
            until = math.inf if limit == max_plies else self._first_node + _SHORT_NODES
            verdict, _, plies = yield from self._solve(limit, until)
            if verdict in ("mate", "none"):
                break
        self.refuted = verdict == "none"
        if verdict == "mate":
            self.mate = yield from self._line(plies)
        if self.mate is not None:
            self._polish_until = self._solver.nodes + _POLISH_NODES
            self.mate = (yield from self._line(self.mate.plies)) or self.mate

    def _solve(self, plies: int, until: float) -> Generator[None, None, tuple[str, int, int]]:
        while self._solver.nodes < until:
            if self._solver.nodes >= self._pause_at:
                yield
            answer = self._solver.solve(self._game, plies, _SLICE_NODES)
            if answer[0] != "unknown":
                return answer
        return "unknown", 0, 0

    def _shortest(self, plies: int) -> Generator[None, None, tuple[int, int] | None]:
        """The length and first move of the shortest mate that the budget shows."""
        # Once a mate is known, limit the work of proving again what the table has since dropped.
        until = self._polish_until + _POLISH_NODES if self.mate else math.inf
        verdict, move, length = yield from self._solve(plies, until)
        if verdict != "mate":
            return None
        # Half of the budget tries lengths 1, 3, 5..., which finds a much shorter mate quickly.
        # The rest shortens the known mate two plies at a time, which suits a really long one.
        halfway = (self._solver.nodes + self._polish_until) / 2
        for limit in range(1, length, 2):
            verdict, *shorter = yield from self._solve(limit, halfway)
            if verdict == "mate":
                return shorter[1], shorter[0]
        while length > 1:
            verdict, *shorter = yield from self._solve(length - 2, self._polish_until)
            if verdict != "mate":
                break
            move, length = shorter
        return length, move

    def _line(self, plies: int) -> Generator[None, None, Mate | None]:
        """Play the proof out by the rules. None if the game's own repetitions spoil it."""
        game, line = self._game, list[int]()
        attack = first = yield from self._shortest(plies)
        while attack is not None:
            plies, move = attack
            game.push(move)
            line.append(move)
            answers = {}
            for reply in game.legal_moves():
                game.push(reply)
                answers[reply] = None if game.fourfold() else (yield from self._shortest(plies - 2))
                game.pop()
            if not answers or None in answers.values():
                attack = None if answers else attack
                break
            longest = max(answers, key=lambda reply: answers[reply] or ())
            game.push(longest)
            line.append(longest)
            attack = answers[longest]
        for _ in line:
            game.pop()
        return Mate(first[0], tuple(line)) if first and attack else None
