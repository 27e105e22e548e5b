"""Speeds of two engines, measured in turns so that a change of load falls on both."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from dlshogi_py.engine.api import Engine
from dlshogi_py.engine.options import Options
from dlshogi_py.engine.resources import request_for
from dlshogi_py.engine.tools.bench import bench_positions
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.loading.throughput import positions_a_second
from dlshogi_py.progress import Progress

Sides = Sequence[dict[str, object]]  # each side's USI options


def _spread(values: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "least": min(values), "most": max(values)}


def _in_turns(measures: Sequence[Callable[[], float]], rounds: int) -> dict[str, Any]:
    runs = [[measure() for measure in measures] for _ in range(rounds)]
    first, second = zip(*runs, strict=True)
    ratios = [a / b for a, b in runs]
    return {"int8": _spread(first), "fp16": _spread(second), "ratio": _spread(ratios)}


def _quiet(_: str) -> None:
    """Each side's notes have been heard once already."""


def by_batch_size(
    sides: Sides, sizes: Sequence[int], rounds: int, seconds: float, progress: Progress
) -> list[dict[str, Any]]:
    """Evaluations a second. A GPU engine is built once, for the largest size."""
    with ExitStack() as stack:
        evaluators = []
        for side in sides:
            request = request_for(Options(side | {"DNN_Batch_Size": max(sizes)}), progress, _quiet)
            evaluators.append(
                stack.enter_context(load_evaluator(Path(str(side["DNN_Model"])), request))
            )
        rows = []
        for index, size in enumerate(sizes):
            progress("timing batches", index, len(sizes))
            measures = [partial(positions_a_second, each, seconds, size) for each in evaluators]
            rows.append({"batch_size": size, **_in_turns(measures, rounds)})
        return rows


def search_nps(sides: Sides, rounds: int, seconds: float, progress: Progress) -> dict[str, Any]:
    """Playouts a second, as a geometric mean over openings, middle games and endings."""
    boards, done = bench_positions(), 0

    def measure(engine: Engine) -> float:
        nonlocal done
        progress("timing the search", done, 2 * rounds)
        done += 1
        rates = []
        for board in boards:
            engine.clear()
            rates.append(max(engine.analyze(board, seconds=seconds).nps, 1))
        return statistics.geometric_mean(rates)

    with ExitStack() as stack:
        engines = [stack.enter_context(Engine(options=side, notify=_quiet)) for side in sides]
        return _in_turns([partial(measure, engine) for engine in engines], rounds)
