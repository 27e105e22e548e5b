"""How many positions an evaluator answers a second, with every lane kept busy."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dlshogi_py.inference.evaluator import Evaluator, Slot
from dlshogi_py.inference.loading.expected import probe_positions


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
