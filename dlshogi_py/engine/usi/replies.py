"""The text of USI replies, and lines of progress so that neither a GUI nor its user gives up."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dlshogi_py import __version__
from dlshogi_py.engine.options.folder_models import offered_models
from dlshogi_py.engine.options.table import OPTIONS
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.scores import centipawns

if TYPE_CHECKING:
    from dlshogi_py.engine.analysis import Analysis, Candidate


def identity(defaults: Options) -> Iterator[str]:
    yield f"id name dlshogi-py {__version__}"
    yield "id author the dlshogi-py developers"
    for option in OPTIONS:
        default = str(defaults[option.name])
        if option.kind == "check":
            default = default.lower()
        elif option.kind == "spin":
            default += f" min {option.low} max {option.high}"
        elif option.kind == "combo":
            # The default comes first, for GUIs that select the first choice whatever it is.
            found = offered_models() if option.name == "Folder_Model" else ()
            choices = dict.fromkeys((default, *option.choices, *found))
            default += "".join(f" var {choice}" for choice in choices)
        elif not default or not default.isascii() or " " in default:
            default = "<empty>"  # a GUI would send back only a part; empty means the default
        yield f"option name {option.name} type {option.kind} default {default}"
    yield "usiok"


def _worth(candidate: "Candidate") -> tuple[float, int]:
    """Among wins a quick mate is worth most, and among losses a slow one."""
    if candidate.mate is not None:
        return 2 if candidate.mate > 0 else -1, -candidate.mate
    return -2 if candidate.win_rate is None else candidate.win_rate, 0


def info_lines(analysis: "Analysis", scale: int, numbered: bool) -> Iterator[str]:
    """The move to be played comes first, and the others follow by their scores."""
    reach = f"seldepth {max(analysis.depth, 1)} time {round(1000 * analysis.seconds)}"
    load = f"nps {analysis.nps} hashfull {analysis.hashfull}"
    first, others = analysis.candidates[:1], analysis.candidates[1:]
    for rank, candidate in enumerate((*first, *sorted(others, key=_worth, reverse=True)), 1):
        win_rate = candidate.win_rate
        if rank == 1 and win_rate is None:
            win_rate = analysis.win_rate
        if candidate.mate is not None:
            score = f" score mate {candidate.mate}"
        else:
            score = "" if win_rate is None else f" score cp {centipawns(win_rate, scale)}"
        number = f" multipv {rank}" if numbered else ""
        line = " ".join(candidate.line)
        counts = f"{reach} nodes {candidate.visits if numbered else analysis.nodes} {load}"
        yield f"info depth {len(candidate.line)} {counts}{number}{score} pv {line}"
    if numbered and first:  # a GUI takes the last count that it saw for the whole search's
        yield f"info nodes {analysis.nodes}"


INTERVAL_SECONDS = 2.0


class Heartbeat:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._task = ""

    def progress(self, task: str, done: int, total: int) -> None:
        self._task = f"{task}, {100 * done // total}%" if total > 1 else task

    @contextmanager
    def beating(self) -> Iterator[None]:
        """From a thread of its own, since an engine build is one long call."""
        started, done = time.monotonic(), threading.Event()
        self._task = "loading"

        def beat() -> None:
            while not done.wait(INTERVAL_SECONDS):
                self._say(f"{self._task} ({time.monotonic() - started:.0f} s)")

        thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
