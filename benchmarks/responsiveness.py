"""How soon the engine answers `usi`, `isready` and `stop`, with the bundled network."""

import argparse
import random
import statistics
import time

from usi_process import UsiProcess

from dlshogi_py.engine.tools.bench import bench_positions


def report(what: str, seconds: list[float]) -> None:
    median, worst = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"{what:<28} median {median:7.1f} ms, worst of {len(seconds)} {worst:7.1f} ms")


def ask(engine: UsiProcess, command: str, reply: str) -> float:
    asked = time.perf_counter()
    engine.send(command)
    engine.until(reply)
    return time.perf_counter() - asked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=10)
    starts = parser.parse_args().starts
    with UsiProcess() as engine:
        engine.ready()  # fills the cache
    usiok, readyok, stops, chance = [], [], [], random.Random(0)
    for _ in range(starts):
        with UsiProcess() as engine:
            ask(engine, "usi", "usiok")
            usiok.append(time.perf_counter() - engine.started)
            readyok.append(ask(engine, "isready", "readyok"))
            for board in bench_positions():
                engine.send(board.usi(), "go infinite")
                time.sleep(chance.uniform(0, 0.4))
                stops.append(ask(engine, "stop", "bestmove"))
    report("launch to usiok", usiok)
    report("isready to readyok, cached", readyok)
    report("stop to bestmove", stops)


if __name__ == "__main__":
    main()
