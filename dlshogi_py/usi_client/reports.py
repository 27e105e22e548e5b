"""What an engine's `info` lines say of one search."""

import re
from dataclasses import dataclass

from dlshogi_py.engine.scores import MAX_SCORE

_TEXT = re.compile(rb"\sstring\b.*")
_SCORE = re.compile(rb"\bscore\s+(?:cp\s+([-+]?[0-9]+)|mate\s+(-?))")
_BOUND = re.compile(rb"\b(?:lower|upper)\s*bound\b")
_LINE = re.compile(rb"\bmultipv\s+([0-9]{1,3})")
_MOVES = re.compile(rb"\bpv((?:\s+[1-9PLNSBRG][a-i*][1-9][a-i]\+?)+)")
_NODES = re.compile(rb"\bnodes\s+([0-9]{1,18})")
_ROUNDS = 4  # that are kept; an older one is too shallow to be of use


@dataclass(frozen=True)
class Findings:
    score: int | None = None  # the last exact one of its best line, for the side to move
    nodes: int = 0
    lines: tuple[tuple[str, int], ...] = ()  # the first move and the score of each MultiPV line
    pv: tuple[str, ...] = ()  # its best line, which may not be legal


class Reports:
    """A round is the lines that an engine gives together, from its first on."""

    def __init__(self) -> None:
        self._score: int | None = None
        self._nodes, self._last_number, self._pv = 0, 0, tuple[str, ...]()
        self._rounds: list[dict[str, int]] = []

    def add(self, info: bytes) -> None:
        info = _TEXT.sub(b"", info)
        number = int(found[1]) if (found := _LINE.search(info)) else 1
        if (nodes := _NODES.search(info)) and number <= 1:
            self._nodes = int(nodes[1])
        if not (score := _SCORE.search(info)):
            return
        if number <= self._last_number or not self._rounds:
            self._rounds = [*self._rounds[1 - _ROUNDS :], {}]
        self._last_number = number
        if _BOUND.search(info):  # the search was cut short, and the score may be far off
            return
        mate = -MAX_SCORE if score[2] else MAX_SCORE
        value = max(-MAX_SCORE, min(int(score[1][:12]), MAX_SCORE)) if score[1] else mate
        pv = tuple(moves[1].decode().split()) if (moves := _MOVES.search(info)) else ()
        if number <= 1:
            self._score, self._pv = value, pv
        if pv:
            self._rounds[-1].setdefault(pv[0], value)

    def findings(self, move: str) -> Findings:
        """The lines are those of one round that `move` leads, since two depths do not compare.

        The last round may have been cut short, so the fullest is taken.
        """
        led = [x for x in self._rounds if next(iter(x), None) == move]
        lines = max(reversed(led), key=len, default={})
        return Findings(self._score, self._nodes, tuple(lines.items()), self._pv)
