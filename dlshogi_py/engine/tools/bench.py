"""`bench`: the search's speed on fixed positions, and a signature of its behaviour."""

import dataclasses
import statistics
import threading
import zlib

from dlshogi_py import bundled
from dlshogi_py.engine.analysis import ALL_MOVES
from dlshogi_py.engine.api import Engine
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.resources import Resources
from dlshogi_py.engine.running_search import RunningSearch
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.rules.board import Board
from dlshogi_py.util.notes import ignore, progress, reporting

_SIGNATURE_NODES = 3000


def bench_positions() -> list[Board]:
    return [Board(sfen) for sfen in bundled.BENCH.read_text().splitlines()]


def signature() -> int:
    """One thread and a fake network: a change that is only a speed-up leaves this alone."""
    resources = Resources(load=lambda *_: FakeEvaluator())
    with reporting(notify=ignore):  # which would warn that the fake is untrained
        loaded = resources.loaded(Options({"USI_Hash": 64, "Mate_Root_Search": 0}))
    checksum = 0
    for board in bench_positions():
        ended = threading.Event()
        with RunningSearch(loaded, board, _SIGNATURE_NODES, ended.set) as running:
            ended.wait()
            running.over()
        lines = [(c.visits, c.line) for c in running.analysis(ALL_MOVES).candidates if c.visits]
        checksum = zlib.crc32(repr(lines).encode(), checksum)
    resources.close()
    return checksum


def bench(engine: Engine, nodes: int) -> dict[str, object]:
    """Rates are geometric means over the positions, each searched from nothing."""
    boards = bench_positions()
    runs = []
    for index, board in enumerate(boards):
        progress("searching", index, len(boards))
        engine.clear()
        runs.append(engine.analyze(board, nodes=nodes))
    progress("searching", len(boards), len(boards))
    return {
        **dataclasses.asdict(engine.info),
        "positions": len(runs),
        "nodes": sum(run.nodes for run in runs),
        "evaluations": sum(run.evaluations for run in runs),
        "seconds": sum(run.seconds for run in runs),
        "nps": statistics.geometric_mean(run.nodes / run.seconds for run in runs),
        "evaluations_per_second": statistics.geometric_mean(
            run.evaluations / run.seconds for run in runs
        ),
        "signature": signature(),
    }
