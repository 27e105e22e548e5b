"""A SIMULATION of how busy the search keeps a GPU. No network runs, and no GPU.

The fake device takes one batch at a time, at a cost for each position, and answers after a fixed
latency. Its answers are arbitrary, so the trees are not a real network's.
"""

import argparse
import statistics
import threading
import time

import numpy as np
from flags import positive

from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.resources import Resources
from dlshogi_py.engine.running_search import RunningSearch
from dlshogi_py.engine.tools.bench import bench_positions
from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.inference.fake import FakeEvaluator


class FakeDevice(FakeEvaluator):
    def __init__(self, rate: float, latency: float, batch_size: int, lanes: int) -> None:
        super().__init__(batch_size, lanes, slots=2)
        self._cost, self._latency = 1 / rate, latency
        self._lock, self._free_at = threading.Lock(), 0.0
        self._ready_at: dict[Slot, float] = {}
        self.rows, chance = 0, np.random.default_rng(0)
        for slot in (slot for lane in self.lanes for slot in lane):
            slot.packed[:] = chance.integers(256, size=slot.packed.shape)
            super().submit(slot, batch_size)  # each row keeps this answer, so none costs CPU time

    def submit(self, slot: Slot, count: int) -> None:
        with self._lock:
            self._free_at = max(self._free_at, time.perf_counter()) + count * self._cost
            self._ready_at[slot] = self._free_at + self._latency
            self.rows += count

    def wait(self, slot: Slot) -> None:
        if (left := self._ready_at.get(slot, 0) - time.perf_counter()) > 0:
            time.sleep(left)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rates", type=positive, nargs="+", default=[25_000, 100_000, 400_000])
    parser.add_argument("--latency-ms", type=float, default=0.5)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--lanes", type=int, default=2, help="search threads")
    parser.add_argument("--seconds", type=positive, default=2, help="of each search")
    arguments = parser.parse_args()
    for rate in arguments.rates:
        device = FakeDevice(
            rate, arguments.latency_ms / 1000, arguments.batch_size, arguments.lanes
        )
        resources = Resources(load=lambda *_, device=device: device)
        busy, cores = [], []
        for board in bench_positions():
            resources.forget()
            loaded = resources.loaded(Options())
            rows, started, cpu = device.rows, time.perf_counter(), time.process_time()
            with RunningSearch(loaded, board, 0, lambda: None):
                time.sleep(arguments.seconds)
            resources.settle()
            rows = device.rows - rows
            busy.append(rows / rate / (time.perf_counter() - started))
            cores.append((time.process_time() - cpu) / rows * rate)
        print(
            f"simulated, {rate:,.0f} evaluations a second: {statistics.mean(busy):.0%} busy "
            f"({min(busy):.0%} to {max(busy):.0%}); a full load needs {statistics.mean(cores):.1f} "
            f"cores ({min(cores):.1f} to {max(cores):.1f})"
        )
        resources.close()


if __name__ == "__main__":
    main()
