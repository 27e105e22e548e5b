"""Counts the moves that would lose on time under a slow GUI on a busy computer.

Every core gets a spinning process, and a delay is added to each reply. There is no grace.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

from usi_process import OURS, UsiProcess

from dlshogi_py import Board


def reply_times(command: list[str], moves: int, byoyomi: int) -> list[float]:
    """In ms, for an engine that plays both sides with its default options."""
    times, board = list[float](), Board()
    with UsiProcess(command) as engine:
        engine.ready()
        while len(times) < moves:
            started = time.perf_counter()
            lines = engine.go(board.usi()[9:], f"btime 0 wtime 0 byoyomi {byoyomi}")
            times.append(1000 * (time.perf_counter() - started))
            if (move := lines[-1].split()[1]) not in ("resign", "win"):
                board.push(move)
            if move in ("resign", "win") or board.outcome():
                board = Board()
                engine.send("gameover draw")
                engine.ready()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moves", type=int, default=300)
    parser.add_argument("--byoyomi", type=int, default=1000, help="ms")
    parser.add_argument("--delay", type=int, default=100, help="ms")
    parser.add_argument("engine", nargs="*", default=list(OURS), help="its command")
    arguments = parser.parse_args()
    with ExitStack() as spinners:
        for _ in range(os.cpu_count() or 1):
            spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            spinners.enter_context(spinner)
            spinners.callback(spinner.kill)
        times = reply_times(arguments.engine, arguments.moves, arguments.byoyomi)
    late = sum(taken + arguments.delay > arguments.byoyomi for taken in times)
    print(
        f"{late} of {len(times)} moves were late. Before the delay, the median reply took "
        f"{statistics.median(times):.0f} ms and the slowest {max(times):.0f} ms"
    )


if __name__ == "__main__":
    main()
