"""Playouts a second, beside any USI engine with the same model and cores.

The two take turns on each position, from an empty tree. A rate is the geometric mean over the
positions, and a ratio's range is over the rounds.
"""

import itertools
import os
import statistics
import time
from pathlib import Path

from flags import engine_parser, last_number, positive, ratio, ready_engine, run
from usi_process import UsiProcess

from dlshogi_py import Board, Engine, bundled

_ELSEWHERE = "startpos moves 1g1f 9c9d 1f1e"  # no position follows from this, so no tree is kept


def peer_rate(peer: UsiProcess, sfen: str, seconds: float) -> float:
    peer.go(_ELSEWHERE, "nodes 1")
    time.sleep(0.3)  # for it to free its last tree, off the clock
    lines = peer.go(f"sfen {sfen}", f"btime 0 wtime 0 byoyomi {round(1000 * seconds)}")
    return 1000 * last_number(lines, "nodes") / last_number(lines, "time")


def our_rate(engine: Engine, sfen: str, seconds: float) -> float:
    engine.clear()
    found = engine.analyze(Board(sfen), seconds=seconds)
    return found.nodes / found.seconds


def quickest_options(
    command: list[str],
    model: Path,
    options: list[tuple[str, str]],
    choices: list[str],
    sfens: list[str],
    seconds: float,
) -> list[tuple[str, str]]:
    """`options`, with the values of `choices` that suit the peer best in a short trial."""

    def rate(chosen: tuple[tuple[str, str], ...]) -> float:
        with ready_engine(command, model, [*options, *chosen]) as peer:
            return statistics.geometric_mean(peer_rate(peer, x, seconds) for x in sfens[::2])

    pairs = (choice.partition("=") for choice in choices)
    each = [[(name, value) for value in values.split(",")] for name, _, values in pairs]
    best = max(itertools.product(*each), key=rate)
    print("the peer is quickest with", *map("=".join, best))
    return [*options, *best]


def main() -> None:
    parser = engine_parser(__doc__, peer=True)
    parser.add_argument("--positions", type=Path, default=bundled.BENCH, help="an SFEN a line")
    cores = sorted(os.sched_getaffinity(0))
    counts = range(1, len(cores) + 1)
    parser.add_argument("--cores", type=int, choices=counts, default=2, help="for each engine")
    parser.add_argument("--seconds", type=positive, default=2, help="of each search")
    parser.add_argument("--rounds", type=int, default=3, help="over all the positions")
    parser.add_argument(
        "--peer-choice",
        nargs="+",
        default=[],
        metavar="NAME=A,B",
        help="options of the peer, of which it gets the quickest values",
    )
    arguments = parser.parse_args()
    os.sched_setaffinity(0, cores[: arguments.cores])
    sfens, seconds = arguments.positions.read_text().splitlines(), arguments.seconds
    model, rounds = arguments.model, []
    command, options = [str(arguments.peer)], arguments.peer_option
    if arguments.peer_choice:
        options = quickest_options(command, model, options, arguments.peer_choice, sfens, seconds)
    with (
        Engine(model, options=dict(arguments.option)) as engine,
        ready_engine(command, model, options) as peer,
    ):
        print(engine.info)
        for _ in range(max(1, arguments.rounds)):
            rates = [(our_rate(engine, x, seconds), peer_rate(peer, x, seconds)) for x in sfens]
            rounds.append([statistics.geometric_mean(side) for side in zip(*rates, strict=True)])
    ours, theirs = zip(*rounds, strict=True)
    medians = f"{statistics.median(ours):,.0f} against {statistics.median(theirs):,.0f}"
    print(f"playouts a second: {medians}, {ratio(ours, theirs)} times")


if __name__ == "__main__":
    run(main)
