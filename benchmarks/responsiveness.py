"""How soon the engine answers `usi`, `isready` and `stop`: a first start, the bundled network."""

import argparse
import os
import random
import statistics
import tempfile
import time

from usi_process import UsiProcess

from dlshogi_py import Board
from dlshogi_py.engine.tools.bench import bench_positions

MANY_CHECKS = "9/9/9/9/4k4/9/9/9/K8 b RB2G2S2N2L9Prb2g2s2n2l9p 1"  # the mate search is slowest here


def report(what: str, seconds: list[float]) -> None:
    median, worst = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"{what:<28} median {median:7.1f} ms, worst of {len(seconds)} {worst:7.1f} ms")


def ask(engine: UsiProcess, command: str, reply: str) -> float:
    asked = time.perf_counter()
    engine.send(command)
    engine.until(reply)
    return time.perf_counter() - asked


def first_start(cache: str) -> UsiProcess:
    os.environ["DLSHOGI_PY_CACHE"] = cache
    return UsiProcess()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=10)
    parser.add_argument("--option", nargs="*", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    options = dict(pair.split("=", 1) for pair in arguments.option)
    usiok, readyok, stops, chance = [], [], [], random.Random(0)
    for _ in range(arguments.starts):
        with tempfile.TemporaryDirectory() as cache, first_start(cache) as engine:
            ask(engine, "usi", "usiok")
            usiok.append(time.perf_counter() - engine.started)
            engine.send(*(f"setoption name {name} value {x}" for name, x in options.items()))
            readyok.append(ask(engine, "isready", "readyok"))
            for board in (*bench_positions(), Board(MANY_CHECKS), Board(MANY_CHECKS)):
                engine.send(board.usi(), "go infinite")
                time.sleep(chance.uniform(0, 0.4))
                stops.append(ask(engine, "stop", "bestmove"))
    report("launch to usiok", usiok)
    report("isready to readyok", readyok)
    report("stop to bestmove", stops)


if __name__ == "__main__":
    main()
