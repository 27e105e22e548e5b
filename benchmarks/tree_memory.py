"""Resident bytes a playout (Linux), and how the rate holds up as the tree grows, beside a peer."""

import re
from pathlib import Path

from flags import engine_parser, pairs
from usi_process import OURS, UsiProcess
from versus import last_number

from dlshogi_py import bundled

MILLION = 1_000_000


def resident(engine: UsiProcess) -> int:
    status = Path(f"/proc/{engine.process.pid}/status").read_text()
    return 1024 * int(re.findall(r"VmRSS:\s*(\d+)", status)[0])


def measure(command: list[str], options: dict[str, object], sfen: str, nodes: int) -> str:
    with UsiProcess(command) as engine:
        engine.ready(**options)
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
    model: dict[str, object] = {"DNN_Model": arguments.model.absolute()}
    peer = [str(arguments.peer.absolute())]
    print("peer:", measure(peer, model | pairs(arguments.peer_option), sfen, MILLION))
    for nodes in (MILLION, 10 * MILLION):
        print("ours:", measure(list(OURS), model | pairs(arguments.option), sfen, nodes))


if __name__ == "__main__":
    main()
