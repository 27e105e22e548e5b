"""Peak memory over a long `go infinite`, and whether the next move is in time. Linux only."""

import argparse
import re
import sys
import time
from pathlib import Path

from usi_process import UsiProcess

from dlshogi_py.engine.tools.bench import bench_positions

_BYOYOMI_MS = 1000


def peak_megabytes(engine: UsiProcess) -> float:
    status = Path(f"/proc/{engine.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="", help="one that costs little fills the tree soonest")
    parser.add_argument("--hash", type=int, default=256, metavar="MB")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=600)
    arguments = parser.parse_args()
    boards = bench_positions()
    board = boards[len(boards) // 2]
    with UsiProcess() as engine:
        options = {"DNN_Model": arguments.model, "Threads": arguments.threads}
        print(engine.ready(USI_Hash=arguments.hash, PV_Interval=10_000, **options)[-2])
        idle = peak_megabytes(engine)
        engine.send(board.usi(), "go infinite")
        time.sleep(arguments.seconds)
        engine.send("stop")
        last = engine.until("bestmove")[-2]
        print(last[:160])
        for move in last.split(" pv ")[1].split()[:2]:
            board.push(move)
        asked = time.perf_counter()
        engine.go(board.usi().removeprefix("position "), f"btime 0 wtime 0 byoyomi {_BYOYOMI_MS}")
        taken = 1000 * (time.perf_counter() - asked)
        peak = peak_megabytes(engine)
    over = peak - arguments.hash
    print(f"{idle:.0f} MB when ready, {peak:.0f} MB at most: {over:.0f} over USI_Hash")
    print(f"the next move took {taken:.0f} ms of {_BYOYOMI_MS}")
    sys.exit(taken >= _BYOYOMI_MS)


if __name__ == "__main__":
    main()
