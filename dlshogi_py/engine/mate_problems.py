"""Solves a mate problem: the shortest mate that it can find, against the longest defence."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from dlshogi_py.rules.dfpn import MAX_PLIES, Solver
from dlshogi_py.rules.game import Game

if TYPE_CHECKING:
    from dlshogi_py.rules.game import Setup

_SLICE_NODES = 2000
# With no limit on length, the solver can follow long lines and miss a short mate. So the lengths
# up to this are tried first, in order, with this many nodes in all.
_SHORT_PLIES, _SHORT_NODES = 15, 100_000
# The nodes for each question of whether a mate can be shorter. Each round plays the line out again.
_ROUNDS = (0, 3000, 30_000, 500_000)
_QUESTIONS_A_ROUND = 10  # a round ends its questions after this many times its allowance...
_LEAST_ROUND_NODES = 2_000_000  # ...or this many nodes, which a long line needs
_OTHER_DEFENCES = 40  # of equal length, tried for a line that leaves the attacker's hand empty

Line = tuple[int, ...]


@dataclass(frozen=True)
class Solution:
    result: Literal["mate", "nomate", "timeout"]
    line: Line = ()
    shortest: bool = False  # it is proved that no mate is shorter than `line`
    nodes: int = 0


class _Stopped(Exception):
    pass


class _NoLine(Exception):
    """A repetition on the way spoils the proof."""


def is_composed(setup: "Setup") -> bool:
    """Whether the side to move has no king, as in a composed problem."""
    return 8 + 16 * setup[2] not in setup[0]


def solve_problem(
    solver: Solver, game: Game, go_on: Callable[[int], bool], *, composed: bool = True
) -> Solution:
    """`go_on` is asked every few milliseconds, with the nodes so far.

    With `composed`, futile interpositions are left out. The solver's table is emptied first, so
    that the line does not depend on earlier problems.
    """
    solver.clear()
    problem = _Problem(solver, game.copy(), go_on, composed)
    with suppress(_Stopped):
        problem.solve()
    result: Literal["mate", "nomate", "timeout"] = "nomate" if problem.refuted else "timeout"
    shortest = 0 < len(problem.line) <= problem.at_least
    return Solution("mate" if problem.line else result, problem.line, shortest, problem.nodes)


class _Problem:
    def __init__(
        self, solver: Solver, game: Game, go_on: Callable[[int], bool], composed: bool
    ) -> None:
        self.line: Line = ()
        self.refuted = False
        self.at_least = 1  # every shorter mate is ruled out
        self._solver, self._game, self._go_on, self._composed = solver, game, go_on, composed
        self._first_node, self._attacker = solver.nodes, game.side
        self._last_move = game.move_number + MAX_PLIES
        self._allowance = self._round_ends = self._other_defences = 0
        self._in_doubt = False  # a question of this round went unanswered

    @property
    def nodes(self) -> int:
        return self._solver.nodes - self._first_node

    def solve(self) -> None:
        verdict, plies = "none_so_short", 0
        while verdict == "none_so_short" and self.at_least <= _SHORT_PLIES:
            verdict, _, plies = self._ask(self.at_least, _SHORT_NODES - self.nodes)
            self.at_least += 2 * (verdict == "none_so_short")
        if verdict not in ("mate", "none"):
            verdict, _, plies = self._ask(MAX_PLIES, math.inf)
        self.refuted = verdict == "none"
        for self._allowance in _ROUNDS if verdict == "mate" else ():
            budget = max(_QUESTIONS_A_ROUND * self._allowance, _LEAST_ROUND_NODES)
            self._round_ends, earlier = self.nodes + budget, math.inf
            # Shortening a line's end can shorten the whole, and change which defence is longest.
            while plies < earlier:
                earlier, self._in_doubt, self._other_defences = plies, False, _OTHER_DEFENCES
                _, plies, exact = self._shortest(plies)
                self.at_least = plies if exact else self.at_least
                with suppress(_NoLine):
                    line = self._attack(plies)[0]
                    # A line that is shorter than the mate's known length has a weak defence.
                    if len(line) >= plies or not self.line:
                        self.line = line
                plies = self._ask(plies, math.inf)[2] or plies
            if not self._in_doubt:
                return

    def _ask(self, plies: int, nodes: float, *, with_reply: bool = False) -> tuple[str, int, int]:
        until = self.nodes + nodes
        while True:
            if not self._go_on(self.nodes):
                raise _Stopped
            step = int(min(_SLICE_NODES, max(until - self.nodes, 1)))
            answer = self._solver.solve(self._game, plies, step, self._composed, with_reply)
            if answer[0] != "unknown" or self.nodes >= until:
                return answer

    def _ask_briefly(self, plies: int, *, with_reply: bool = False) -> tuple[str, int, int]:
        nodes = self._allowance if self.nodes < self._round_ends else 0
        answer = self._ask(plies, nodes, with_reply=with_reply)
        self._in_doubt |= answer[0] == "unknown"
        return answer

    def _shortest(self, plies: int) -> tuple[int, int, bool]:
        """The first move, the length, and whether a shorter mate is ruled out."""
        verdict, move, length = self._ask(plies, math.inf)
        while verdict == "mate":
            best = move, length
            verdict, move, length = self._ask_briefly(length - 2)
            if verdict != "mate":
                return *best, verdict != "unknown"
        return 0, plies, False

    def _attack(self, plies: int) -> tuple[Line, bool]:
        """The line, and whether it leaves the attacker's hand empty."""
        move, plies, _ = self._shortest(plies)
        if not move or self._game.move_number > self._last_move:
            raise _NoLine
        self._game.push(move)
        try:
            line, tidy = self._defend(plies - 1)
        finally:
            self._game.pop()
        return (move, *line), tidy

    def _defend(self, plies: int) -> tuple[Line, bool]:
        best: tuple[Line, bool] | None = None
        for reply, rest in self._longest_defences(plies):
            if best is not None and (best[1] or self._other_defences == 0):
                break
            self._other_defences -= best is not None
            self._game.push(reply)
            try:
                line, tidy = self._attack(rest)
            finally:
                self._game.pop()
            if best is None or (len(line) + 1, tidy) > (len(best[0]), best[1]):
                best = (reply, *line), tidy
        hand = self._game.setup()[1][7 * self._attacker :][:7]
        return best or ((), not any(hand))

    def _longest_defences(self, plies: int) -> list[tuple[int, int]]:
        """Each with the plies of the mate after it. None if every reply is futile."""
        game, lengths, exact = self._game, dict[int, int](), dict[int, bool]()

        def after(reply: int, question: Callable[[], tuple[str, int, int]]) -> tuple[str, int, int]:
            game.push(reply)
            try:
                return ("none", 0, 0) if game.fourfold() else question()
            finally:
                game.pop()

        for reply in game.legal_moves():
            verdict, _, lengths[reply] = after(
                reply, lambda: self._ask(plies, math.inf, with_reply=True)
            )
            if verdict != "mate":
                raise _NoLine
        while top := max(lengths.values(), default=0):
            longest = [reply for reply in lengths if lengths[reply] == top]
            for reply in longest:
                verdict, _, length = after(
                    reply, lambda: self._ask_briefly(top - 2, with_reply=True)
                )
                lengths[reply] = length if verdict == "mate" else top
                exact[reply] = verdict != "unknown"
            if longest := [reply for reply in longest if lengths[reply] == top]:
                longest.sort(key=lambda reply: not exact[reply])
                if not self._composed:
                    return [(reply, top - 1) for reply in longest]
                # An interposition may have that length only because taking it is free.
                counted = [
                    (reply, top - 1)
                    for reply in longest
                    if after(reply, lambda: self._ask_briefly(top - 1))[0] == "mate"
                ]
                # If all do, the interposition itself delays the mate, and so is not futile.
                return counted or [(longest[0], top + 1)]
        return []
