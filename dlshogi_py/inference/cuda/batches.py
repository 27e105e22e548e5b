"""How the GPU back ends size their batches, and how many search threads feed each GPU."""

import math
import time
from collections.abc import Sequence
from typing import Protocol

from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.inference.request import Request
from dlshogi_py.util.notes import notify

DEFAULT_BATCH_SIZE = 128
SLOTS_A_LANE = 2  # one is gathered while the other is on the device
# A search thread gathers about 95,000 positions a second; this leaves room for a slower core.
_POSITIONS_A_THREAD = 75_000
# Two, so that one thread's mate search never leaves the GPU idle. Past eight, so many playouts
# would be in flight that few searches grow large enough to fill the batches.
_LEAST_LANES, _MOST_LANES = 2, 8
_TIMED_ROUNDS = 3


class AnyLane(Protocol):
    @property
    def slots(self) -> Sequence[Slot]: ...
    def submit(self, slot: Slot, count: int) -> None: ...
    def wait(self, slot: Slot) -> None: ...


def padded_sizes(batch_size: int) -> list[int]:
    """A graph freezes its shapes, so a batch is padded up to the next of a few sizes."""
    return sorted({max(1, batch_size * eighths // 8) for eighths in (1, 2, 4, 6, 8)})


def measured_rate(lane: AnyLane) -> float:
    """Positions a second in full batches: the best of a few rounds, as a cold GPU is slow."""
    size, times = len(lane.slots[0].value), []
    for _ in range(_TIMED_ROUNDS):
        started = time.perf_counter()
        for slot in lane.slots:
            lane.submit(slot, size)
        for slot in lane.slots:
            lane.wait(slot)
        times.append(time.perf_counter() - started)
    return size * len(lane.slots) / min(times)


def lanes_for(first: AnyLane | None, request: Request) -> int:
    """How many lanes the GPU of `first` gets, that one included. With none to time, the fewest."""
    cores = max(1, request.cores // len(request.devices))
    if not request.lanes:
        needed = math.ceil(measured_rate(first) / _POSITIONS_A_THREAD) if first else 0
        return min(max(needed, _LEAST_LANES), _MOST_LANES, cores)
    if request.threads and request.lanes > cores:
        notify(f"Threads allows {cores} of the {request.lanes} search threads for a GPU")
        return cores
    return request.lanes
