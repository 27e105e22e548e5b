"""Speeds of two engines, measured in turns so that a change of load falls on both."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from dlshogi_py.engine.api import Engine
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.resources import request_for
from dlshogi_py.engine.tools.bench import bench_positions
from dlshogi_py.inference.loading.choosing import positions_a_second
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.study.sides import Side
from dlshogi_py.util.notes import progress


def _spread(values: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "least": min(values), "most": max(values)}


def _in_turns(measures: Sequence[Callable[[], float]], rounds: int) -> dict[str, Any]:
    runs = [[measure() for measure in measures] for _ in range(rounds)]
    first, second = zip(*runs, strict=True)
    ratios = [a / b for a, b in runs]
    return {"int8": _spread(first), "fp16": _spread(second), "ratio": _spread(ratios)}


def by_batch_size(
    sides: Sequence[Side], sizes: Sequence[int], rounds: int, seconds: float
) -> list[dict[str, Any]]:
    """Evaluations a second. A GPU engine is built once, for the largest size."""
    with ExitStack() as stack:
        evaluators = []
        for side in sides:
            request = request_for(Options({**side.options, "DNN_Batch_Size": max(sizes)}))
            evaluators.append(stack.enter_context(load_evaluator(side.model, request)))
            side.check(evaluators[-1].info.model_sha256)
        rows = []
        for index, size in enumerate(sizes):
            progress("timing batches", index, len(sizes))
            measures = [partial(positions_a_second, each, seconds, size) for each in evaluators]
            rows.append({"batch_size": size, **_in_turns(measures, rounds)})
        return rows


def search_speeds(
    sides: Sequence[Side], rounds: int, seconds: float
) -> tuple[dict[str, Any], list[float]]:
    """Playouts a second, as a geometric mean over openings, middle games and endings.

    Also each side's median rate of evaluations in those searches.
    """
    boards, done = bench_positions(), 0
    evaluations: list[list[float]] = [[] for _ in sides]

    def measure(engine: Engine, evaluation_rates: list[float]) -> float:
        nonlocal done
        progress("timing the search", done, 2 * rounds)
        done += 1
        rates = []
        for board in boards:
            engine.clear()
            found = engine.analyze(board, seconds=seconds)
            rates.append(max(found.nps, 1))
            evaluation_rates.append(found.evaluations / max(found.seconds, 1e-3))
        return statistics.geometric_mean(rates)

    with ExitStack() as stack:
        measures = []
        for side, rates in zip(sides, evaluations, strict=True):
            engine = stack.enter_context(Engine(options=side.options))
            side.check(engine.info.model_sha256)
            measures.append(partial(measure, engine, rates))
        return _in_turns(measures, rounds), [statistics.median(rates) for rates in evaluations]
