"""Reads the arguments of USI commands."""

import math
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from dlshogi_py.engine.limits import MAX_NODES, Clock, Control
from dlshogi_py.util.errors import UserError, quoted

_CLOCK_WORDS = ("btime", "wtime", "binc", "winc", "byoyomi", "movetime")
_NUMBER = re.compile(r"[-+]?[0-9]{1,18}(\.[0-9]*)?")
_GO_WORDS = (*_CLOCK_WORDS, "infinite", "ponder", "nodes", "depth", "searchmoves")
# A main line may never grow as long as `go depth` asks, so its playouts are limited too.
_NODES_A_SQUARED_DEPTH = 500
_SETOPTION = re.compile(r"setoption\s+name\s+(.+?)(?:\s+value(?:\s(.*))?)?")


@dataclass(frozen=True)
class Go:
    control: Control
    mate_seconds: float | None = None  # for `go mate`; infinity if it has no limit
    fault: str | None = None  # why it cannot be carried out; it still gets its answer
    ignored: tuple[str, ...] = ()


def parse_setoption(line: str) -> tuple[str, str]:
    """The value is the whole rest of the line, spaces included."""
    match = _SETOPTION.fullmatch(line)
    if match is None:
        raise UserError(f"expected setoption name NAME value VALUE, not {quoted(line)}")
    return match[1], match[2] or ""


def _number_after(words: Sequence[str], name: str) -> int:
    text = "".join(words[words.index(name) + 1 :][:1])
    if not _NUMBER.fullmatch(text):
        raise UserError(f"{name} needs a number, not {quoted(text)}")
    return max(int(text.partition(".")[0]), 0)  # some GUIs let a clock run below zero


def parse_clock(words: Sequence[str]) -> Clock | None:
    given = {name: _number_after(words, name) / 1000 for name in _CLOCK_WORDS if name in words}
    if "movetime" in given:
        return Clock(byoyomi=given["movetime"])
    btime, wtime, binc, winc, byoyomi, _ = (given.get(name, 0.0) for name in _CLOCK_WORDS)
    return Clock((btime, wtime), (binc, winc), byoyomi) if given else None


def parse_go(words: Sequence[str]) -> Go:
    """`words` are those after `go`."""
    control = Control(infinite="infinite" in words, ponder="ponder" in words)
    mate_seconds = None
    try:
        if "mate" in words:
            control, mate_seconds = Control(), float("inf")
            if words[words.index("mate") + 1 :][:1] not in ([], ["infinite"]):
                mate_seconds = _number_after(words, "mate") / 1000
            return Go(control, mate_seconds)
        control.clock = parse_clock(words)
        if "nodes" in words:
            control.nodes = min(max(_number_after(words, "nodes"), 1), MAX_NODES)
        if "depth" in words:
            control.depth = max(_number_after(words, "depth"), 1)
            most = min(_NODES_A_SQUARED_DEPTH * control.depth**2, MAX_NODES)
            control.nodes = control.nodes or most
    except UserError as error:
        return Go(control, mate_seconds, f"go: {error}")
    if "searchmoves" in words:
        after = words[words.index("searchmoves") + 1 :]
        control.moves = tuple(dict.fromkeys(takewhile(lambda word: word not in _GO_WORDS, after)))
    known = {*_GO_WORDS, *control.moves}
    ignored = tuple(word for word in words if word not in known and not _NUMBER.fullmatch(word))
    return Go(control, ignored=ignored)


class Job:
    def __init__(self, go: Go) -> None:
        self.go = go
        self.answered = False
        self._pings = 0
        self._lock = threading.Lock()

    def take_ping(self) -> bool:
        """Take on an `isready`, if in the queue it might wait for ever behind this search."""
        with self._lock:
            taken = self.endless
            self._pings += taken
        self.go.control.changed.set()
        return taken

    @property
    def endless(self) -> bool:
        """Whether it may need another command to end."""
        control = self.go.control
        if self.answered or control.stopped:
            return False
        if self.go.mate_seconds is not None:
            return self.go.mate_seconds == math.inf
        return control.held or (not control.nodes and control.clock is None)

    def answer_pings(self, write: Callable[[str], None]) -> None:
        with self._lock:
            count, self._pings = self._pings, 0
        for _ in range(count):
            write("readyok")

    def answer(self, write: Callable[[str], None], line: str) -> None:
        with self._lock:
            self.answered = True
        self.answer_pings(write)
        write(line)
