"""The loader's rate on one core, and its resident memory (Linux) on many positions.

The data is named again and again until there are enough, so each copy is mapped on its own.
"""

import argparse
import os
import time
from pathlib import Path

from flags import memory_bytes

from dlshogi_py.data.dataset import Dataset
from dlshogi_py.data.skips import refuse
from dlshogi_py.data.sources import find_files
from dlshogi_py.training.loader import Loader
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.util.notes import reporting


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--positions", type=int, default=15_000_000)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--steps", type=int, default=4000)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    before = peak = memory_bytes("RssAnon")

    def watch(*_: object) -> None:
        nonlocal peak
        peak = max(peak, memory_bytes("RssAnon"))

    files, started = find_files(arguments.data, refuse), time.perf_counter()
    with reporting(watch):
        once = len(Dataset(files))
    print(f"opened {once:,} positions in {time.perf_counter() - started:.1f} s")
    dataset = Dataset(files * -(-arguments.positions // once))
    loader = Loader(dataset, TrainingSettings(batch_size=arguments.batch_size))
    started = time.perf_counter()
    for step, _ in enumerate(loader.batches(0, arguments.steps)):
        if step % 100 == 0:
            watch()
    rate = arguments.steps * arguments.batch_size / (time.perf_counter() - started)
    print(f"{rate:,.0f} samples a second on one core, from {len(dataset):,} positions")
    print(
        f"resident, mapped files aside: {peak / 2**20:.0f} MB at most, {before / 2**20:.0f} MB of"
        f" it before any data; in all {peak / len(dataset):.1f} bytes a position"
    )


if __name__ == "__main__":
    main()
