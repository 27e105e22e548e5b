"""Which way of running a model is strongest on this computer: timed once, and cached."""

import math
import platform
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import msgspec
import numpy as np

from dlshogi_py import __version__
from dlshogi_py.inference.batch_sizes import rows_at
from dlshogi_py.inference.description import Way, described
from dlshogi_py.inference.evaluator import Evaluator, Slot
from dlshogi_py.inference.forms import within_budget
from dlshogi_py.inference.loading.selftest import load_tested, probe_positions
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.measure import Errors
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.util.cache import Entry
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import progress

# Its name in messages, and a function that gives the tested evaluator or raises UserError.
Attempt = tuple[str, Callable[[], Evaluator]]
_SECONDS, _LEAST_RUNS = 0.1, 3
_SEARCH_SECONDS = 1.0  # of the search whose batches a CPU is timed on
# Both come from games; docs/int8.md has the reasoning.
_ELO_A_DOUBLING = 200  # of the speed
_ELO_A_KL = 1000


@dataclass(frozen=True)
class _Trial:
    seconds: float  # a position, with the way's handicap
    form: str | None
    errors: Errors | None

    @property
    def cost(self) -> float:
        """The time, times the slowdown that would cost as much strength as the errors do."""
        kl = 0.0 if self.errors is None else min(self.errors.policy_kl, 10)  # no overflow
        return self.seconds * math.exp2(kl * _ELO_A_KL / _ELO_A_DOUBLING)


def _time_way(way: Way, source: Model, request: Request) -> _Trial:
    """All that `auto` learns of one candidate."""
    with load_tested(way, source, request) as evaluator:
        seconds = seconds_a_position(evaluator) * way.handicap
        return _Trial(seconds, evaluator.info.form, evaluator.info.errors)


def seconds_a_position(evaluator: Evaluator) -> float:
    """What a search would get. A GPU's batches are filled up, and a CPU's grow with the tree."""
    if evaluator.on_gpu:
        return min(_rounds(evaluator, evaluator.batch_size, evaluator.lanes[0]))

    @cache
    def in_batches(size: int) -> float:
        """With every lane at work, since they share the memory. A median ignores a few stalls."""
        with ThreadPoolExecutor(len(evaluator.lanes)) as pool:
            each = pool.map(partial(_rounds, evaluator, size), evaluator.lanes)
            return statistics.mean(map(statistics.median, each))

    roughly = in_batches(min(evaluator.batch_size, 8))  # a user's batch might take many seconds
    playouts = _SEARCH_SECONDS * len(evaluator.lanes) / roughly
    thirds = (rows_at(evaluator, share * playouts) for share in (1 / 6, 1 / 2, 5 / 6))
    return statistics.mean(map(in_batches, thirds))


def _rounds(evaluator: Evaluator, size: int, slots: Sequence[Slot]) -> list[float]:
    """The seconds for a position, in each of several rounds."""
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
    return [seconds / size / len(slots) for seconds in times]


def failed(name: str, error: UserError) -> Attempt:
    """An attempt that is known to fail, so that its reason is told like any other."""

    def fail() -> Evaluator:
        raise error

    return name, fail


def strongest_first(
    ways: Sequence[Way], source: Model, trial: Request, request: Request
) -> Iterator[Attempt]:
    """The ways that failed when timed, and then the others, strongest first.

    They are timed as `trial` asks.
    """
    if len(ways) < 2:
        yield from ((way.backend, partial(load_tested, way, source, request)) for way in ways)
        return
    problems: dict[Way, UserError] = {}
    trials = _trials(ways, source, trial, request, problems)
    for way, error in problems.items():
        in_part = any(other.backend == way.backend for other in trials)
        yield failed(f"{way.backend} in {way.precision}" if in_part else way.backend, error)

    ranked = sorted(trials, key=lambda way: trials[way].cost)
    # An INT8 file may be over the budget on every back end, and is still played.
    limited = request.precision == "auto" and any(within_budget(x.errors) for x in trials.values())
    for way in ranked:
        if limited and not within_budget((found := trials[way]).errors):
            reason = f"its {found.form} form is over the error budget ({found.errors})"
            yield failed(f"{way.backend} in {way.precision}", UserError(reason))
        else:
            yield way.backend, partial(load_tested, way, source, request)


def _trials(
    ways: Sequence[Way],
    source: Model,
    trial: Request,
    request: Request,
    problems: dict[Way, UserError],
) -> dict[Way, _Trial]:
    """Of the ways that work. The others go into `problems`."""

    def tried(way: Way) -> _Trial | None:
        if way not in problems:
            try:
                return _time_way(way, source, trial)
            except UserError as error:
                problems[way] = error
        return None

    def make() -> bytes:
        found = []
        for index, way in enumerate(ways):
            progress("timing the back ends", index, len(ways))
            found.append(tried(way))
        return msgspec.json.encode(found)

    key = {
        "about": [source.sha256, trial.batch_size, trial.threads],
        "ways": [[way.backend, way.precision, way.devices, way.handicap] for way in ways],
        "computer": [platform.node(), platform.machine()],
        "versions": [__version__, *(described(way.backend).versions() for way in ways)],
        "precision": request.precision,  # which decides the layers that are INT8
    }
    entry = Entry("speeds", key)
    stored = entry.fetch(make, msgspec.json.Decoder(list[_Trial | None]).decode)
    # What failed before may have been mended since.
    trials = [found or tried(way) for way, found in zip(ways, stored, strict=True)]
    if trials != stored:
        entry.write(msgspec.json.encode(trials))
    return {way: found for way, found in zip(ways, trials, strict=True) if found}


def cached_rate(load: Callable[[], Evaluator], about: object) -> float:
    """Positions a second as it would play, with every thread. `about` is all that it depends on."""

    def make() -> bytes:
        with load() as evaluator:
            progress("timing the GPU against the CPU", 0, 1)
            rates = [positions_a_second(evaluator, _SECONDS) for _ in range(_LEAST_RUNS)]
        return msgspec.json.encode(max(rates))

    key = {"about": about, "computer": platform.node(), "version": __version__}
    return Entry("rate", key).fetch(make, msgspec.json.Decoder(float).decode)


def positions_a_second(evaluator: Evaluator, seconds: float, size: int = 0) -> float:
    """In batches of `size`, or else of the evaluator's own."""
    packed, size = probe_positions(evaluator.hand_planes), size or evaluator.batch_size

    def work(lane: Sequence[Slot]) -> float:
        for slot in lane:
            slot.packed[:] = np.resize(packed, slot.packed.shape)
            evaluator.submit(slot, size)  # the first run of a size may set things up
            evaluator.wait(slot)
        done, started = 0, time.perf_counter()
        for slot in lane:
            evaluator.submit(slot, size)
        while time.perf_counter() - started < seconds:
            for slot in lane:
                evaluator.wait(slot)
                evaluator.submit(slot, size)
            done += size * len(lane)
        for slot in lane:
            evaluator.wait(slot)
        return (done + size * len(lane)) / (time.perf_counter() - started)

    with ThreadPoolExecutor(len(evaluator.lanes)) as pool:
        return sum(pool.map(work, evaluator.lanes))
