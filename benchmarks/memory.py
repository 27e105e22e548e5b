"""The engine's resident memory (Linux): a playout's share, or the peak of a long `go infinite`.

A model that costs almost nothing fills the tree soonest.
"""

import sys
import time

from flags import engine_parser, last_number, memory_bytes, positive, ready_engine, run
from usi_process import OURS, UsiProcess

from dlshogi_py.engine.tools.bench import bench_positions

_BYOYOMI_MS = 1000


def bytes_a_playout(engine: UsiProcess, nodes: int) -> None:
    before = memory_bytes("VmRSS", engine.process.pid)
    lines = engine.go(f"sfen {bench_positions()[2].sfen()}", f"nodes {nodes}", 3600)
    done = last_number(lines, "nodes")
    size = (memory_bytes("VmRSS", engine.process.pid) - before) / done
    print(f"{done:,} playouts, {last_number(lines, 'nps'):,} a second, {size:.0f} bytes each")


def long_analysis(engine: UsiProcess, seconds: float) -> None:
    """It fails if the next move, which has a full tree to free, is late."""
    boards, idle = bench_positions(), memory_bytes("VmHWM", engine.process.pid)
    board = boards[len(boards) // 2]
    engine.send(board.usi(), "go infinite")
    time.sleep(seconds)
    engine.send("stop")
    for move in engine.until("bestmove")[-2].split(" pv ")[1].split()[:2]:
        board.push(move)
    asked = time.perf_counter()
    engine.go(board.usi().removeprefix("position "), f"btime 0 wtime 0 byoyomi {_BYOYOMI_MS}")
    taken = 1000 * (time.perf_counter() - asked)
    print(f"{idle >> 20} MB when ready, {memory_bytes('VmHWM', engine.process.pid) >> 20} at most")
    print(f"the next move took {taken:.0f} ms of {_BYOYOMI_MS}")
    sys.exit(taken >= _BYOYOMI_MS)


def main() -> None:
    parser = engine_parser(__doc__, peer=False)
    parser.add_argument("--nodes", type=positive, nargs="+", help="the sizes of tree to measure")
    parser.add_argument("--seconds", type=positive, default=600, help="or else, of the analysis")
    arguments = parser.parse_args()
    for nodes in arguments.nodes or [None]:
        with ready_engine(list(OURS), arguments.model, arguments.option) as engine:
            if nodes:
                bytes_a_playout(engine, int(nodes))
            else:
                long_analysis(engine, arguments.seconds)


if __name__ == "__main__":
    run(main)
