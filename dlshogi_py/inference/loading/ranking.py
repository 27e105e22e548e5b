"""Which way of running a model is fastest on this computer's CPU: timed once, and cached."""

import json
import platform
import time
from collections.abc import Callable, Sequence

import numpy as np

from dlshogi_py import __version__
from dlshogi_py.errors import UserError
from dlshogi_py.inference.disk_cache import Entry
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.loading.expected import probe_positions
from dlshogi_py.inference.loading.libraries import version_of
from dlshogi_py.inference.request import Request

Way = tuple[str, str]  # a back end and a precision
_SECONDS, _LEAST_RUNS = 0.1, 3
_MARGIN = 1.1  # a later way must beat an earlier one by this much, so that noise decides nothing


def seconds_a_position(evaluator: Evaluator) -> float:
    """The quickest of several full batches, which a busy computer disturbs least."""
    slot, size = evaluator.lanes[0][0], evaluator.batch_size
    slot.packed[:] = np.resize(probe_positions(evaluator.nyugyoku), slot.packed.shape)
    times: list[float] = []
    while len(times) < _LEAST_RUNS or sum(times) < _SECONDS:
        started = time.perf_counter()
        evaluator.submit(slot, size)
        evaluator.wait(slot)
        times.append(time.perf_counter() - started)
    return min(times) / size


def fastest_first(
    ways: Sequence[Way], model_sha256: str, load: Callable[[Way], Evaluator], request: Request
) -> list[Way]:
    """Ways that fail are left out, with a note. If all do, loading them is left to say why."""
    if len(ways) == 1:
        return list(ways)
    problems: dict[Way, str] = {}

    def cost_of(way: Way) -> float:
        """0 if it fails."""
        if way not in problems:
            try:
                with load(way) as evaluator:
                    return seconds_a_position(evaluator) * _MARGIN ** ways.index(way)
            except UserError as error:
                problems[way] = str(error)
        return 0.0

    def make() -> bytes:
        costs = []
        for index, way in enumerate(ways):
            request.progress("timing the back ends", index, len(ways))
            costs.append(cost_of(way))
        return json.dumps(costs).encode()

    key = {
        "model": model_sha256,
        "ways": ways,
        "computer": [platform.node(), platform.machine()],
        "versions": [__version__, *(version_of(name) for name, _ in ways)],
    }
    entry = Entry("speeds", key, request.notify)
    stored = entry.fetch(make, json.loads)
    # What failed before may have been mended since.
    costs = [cost or cost_of(way) for way, cost in zip(ways, stored, strict=True)]
    if costs != stored:
        entry.write(json.dumps(costs).encode())
    if not any(costs):
        return list(ways)
    for line in dict.fromkeys(f"not using {name}: {why}" for (name, _), why in problems.items()):
        request.notify(line)
    return [way for cost, way in sorted(zip(costs, ways, strict=True)) if cost]
