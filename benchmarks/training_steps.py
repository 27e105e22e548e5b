"""Samples a second of training steps, beside dlshogi's trainer on the same cores.

PEER is a folder from which `python -m dlshogi.train` runs. On a CPU that trainer needs two repairs
first: no pinned memory, and a copy of each batch, which its prefetch would otherwise overwrite.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from flags import ratio

import dlshogi_py

WARM_UP = 10  # steps that are not timed
_ENVIRONMENT = dict(os.environ)  # from before our trainer adds its settings
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "fp32": {"precision": "fp32"},
    "int16": {"precision": "int16"},
    "torch": {"cpu_kernels": False},
    "compile": {"compile": True},
    "bf16": {"precision": "bf16", "cpu_kernels": False},
}


def ours(data: Path, arguments: argparse.Namespace, variant: str) -> float:
    times: list[float] = []

    def progress(task: str, done: int, total: int) -> None:
        times.extend([time.perf_counter()] * task.startswith("training"))

    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        dlshogi_py.train(
            folder,
            data=[data],
            network=arguments.network,
            batch_size=arguments.batch_size,
            samples=(WARM_UP + arguments.steps) * arguments.batch_size,
            device="cpu",
            progress=progress,
            **VARIANTS[variant],
        )
    print(f"  {variant}: the first step ended after {times[0] - started:.1f} s", flush=True)
    return float(arguments.steps * arguments.batch_size / (times[-1] - times[WARM_UP - 1]))


def peer(data: Path, test: Path, arguments: argparse.Namespace) -> float:
    """Read from its log, which has a line every few steps, each after a test of one position."""
    command = [sys.executable, "-m", "dlshogi.train", str(data), str(test), "--gpu=-1"]
    command += [f"--network={arguments.network}", f"--batchsize={arguments.batch_size}"]
    command += ["--optimizer=AdamW()", "--lr=0.003", "--testbatchsize=1", "--checkpoint="]
    command += [f"--eval_interval={WARM_UP}"]
    times, lines = [], []
    with subprocess.Popen(
        command,
        cwd=arguments.peer,
        env=_ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        assert process.stdout is not None
        for line in process.stdout:
            lines.append(line)
            if re.search(r"steps = \d+, train loss =", line):
                times.append(time.perf_counter())
                if len(times) > arguments.steps // WARM_UP:
                    process.kill()
                    return float(arguments.steps * arguments.batch_size / (times[-1] - times[0]))
    sys.exit("the peer ended early:\n" + "".join(lines[-10:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--network", default="resnet4x64_fcl64_swish")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--steps", type=int, default=200, help=f"a multiple of {WARM_UP}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--variant", action="append", choices=VARIANTS)
    arguments = parser.parse_args()
    variants = arguments.variant or ["default"]
    rates: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        data, test = Path(folder, "train.hcpe3"), Path(folder, "test.hcpe")
        dlshogi_py.convert(arguments.data, data, test_output=test, test_share=0.01)
        for _ in range(arguments.rounds):
            if arguments.peer:
                rates.setdefault("dlshogi", []).append(peer(data, test, arguments))
            for variant in variants:
                rates.setdefault(variant, []).append(ours(data, arguments, variant))
    base = next(iter(rates))
    for name, found in rates.items():
        rate = statistics.median(found)
        print(f"{name:<8} {rate:>7,.0f} samples/s, {ratio(found, rates[base])} times {base}")


if __name__ == "__main__":
    main()
