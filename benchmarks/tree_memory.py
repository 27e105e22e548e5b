"""Resident bytes a playout (Linux), and how the rate holds up as the tree grows, beside a peer.

It searches twelve million playouts, so give it a model that costs almost nothing, and 4 GB.
"""

import re
from pathlib import Path

from flags import engine_parser, ready_engine, run
from usi_process import OURS, UsiProcess
from versus import last_number

from dlshogi_py import bundled

MILLION = 1_000_000


def resident(engine: UsiProcess) -> int:
    status = Path(f"/proc/{engine.process.pid}/status").read_text()
    return 1024 * int(re.findall(r"VmRSS:\s*(\d+)", status)[0])


def measure(engine: UsiProcess, sfen: str, nodes: int) -> str:
    before = resident(engine)
    lines = engine.go(f"sfen {sfen}", f"nodes {nodes}", 3600)
    done = last_number(lines, "nodes")
    size = (resident(engine) - before) / done
    return f"{done:,} playouts, {last_number(lines, 'nps'):,} a second, {size:.0f} bytes each"


def main() -> None:
    parser = engine_parser(__doc__, peer=True)
    parser.add_argument("--position", type=int, default=2, help="of bench's, counted from 0")
    arguments = parser.parse_args()
    sfen = bundled.BENCH.read_text().splitlines()[arguments.position]
    with ready_engine([str(arguments.peer)], arguments.model, arguments.peer_option) as peer:
        print("peer:", measure(peer, sfen, MILLION))
    for nodes in (MILLION, 10 * MILLION):
        with ready_engine(list(OURS), arguments.model, arguments.option) as engine:
            print("ours:", measure(engine, sfen, nodes))


if __name__ == "__main__":
    run(main)
