"""Which way of running a model is fastest on this computer: timed once, and cached."""

import json
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dlshogi_py import __version__
from dlshogi_py.errors import UserError
from dlshogi_py.inference.disk_cache import Entry
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.loading.expected import probe_positions
from dlshogi_py.inference.loading.libraries import version_of
from dlshogi_py.inference.request import Request

# Its name in messages, and a function that gives the tested evaluator or raises UserError.
Attempt = tuple[str, Callable[[], Evaluator]]
_SECONDS, _LEAST_RUNS = 0.1, 3


@dataclass(frozen=True)
class Way:
    backend: str
    precision: str  # as messages name it
    load: Callable[[Request], Evaluator]
    # Its time counts this many times, so that noise never takes the place from a preferred way.
    handicap: float


def seconds_a_position(evaluator: Evaluator) -> float:
    """The quickest of several rounds of full batches, which a busy computer disturbs least."""
    slots, size = evaluator.lanes[0], evaluator.batch_size
    for slot in slots:
        slot.packed[:] = np.resize(probe_positions(evaluator.hand_planes), slot.packed.shape)
    times: list[float] = []
    while len(times) < _LEAST_RUNS or sum(times) < _SECONDS:
        started = time.perf_counter()
        for slot in slots:
            evaluator.submit(slot, size)
        for slot in slots:
            evaluator.wait(slot)
        times.append(time.perf_counter() - started)
    return min(times) / size / len(slots)


def failed(name: str, error: UserError) -> Attempt:
    """An attempt that is known to fail, so that its reason is told like any other."""

    def fail() -> Evaluator:
        raise error

    return name, fail


def fastest_first(
    ways: Sequence[Way], about: object, trial: Request, request: Request
) -> Iterator[Attempt]:
    """The ways that failed when timed, and then the others, fastest first.

    They are timed as `trial` asks. `about` is the model, and whatever else the times depend on.
    """
    if len(ways) == 1:
        yield ways[0].backend, partial(ways[0].load, request)
        return
    problems: dict[Way, UserError] = {}

    def cost_of(way: Way) -> float:
        """0 if it fails."""
        if way not in problems:
            try:
                with way.load(trial) as evaluator:
                    return seconds_a_position(evaluator) * way.handicap
            except UserError as error:
                problems[way] = error
        return 0.0

    def make() -> bytes:
        costs = []
        for index, way in enumerate(ways):
            request.progress("timing the back ends", index, len(ways))
            costs.append(cost_of(way))
        return json.dumps(costs).encode()

    key = {
        "about": about,
        "ways": [[way.backend, way.precision, way.handicap] for way in ways],
        "computer": [platform.node(), platform.machine()],
        "versions": [__version__, *(version_of(way.backend) for way in ways)],
    }
    entry = Entry("speeds", key, request.notify)
    stored = entry.fetch(make, json.loads)
    # What failed before may have been mended since.
    costs = {way: cost or cost_of(way) for way, cost in zip(ways, stored, strict=True)}
    if list(costs.values()) != stored:
        entry.write(json.dumps(list(costs.values())).encode())
    for way, error in problems.items():
        in_part = any(costs[other] for other in ways if other.backend == way.backend)
        yield failed(f"{way.backend} in {way.precision}" if in_part else way.backend, error)
    for way in sorted(filter(costs.get, ways), key=costs.__getitem__):
        yield way.backend, partial(way.load, request)
