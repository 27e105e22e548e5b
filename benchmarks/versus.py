"""Playouts and network evaluations a second, beside any USI engine with the same model and cores.

The two take turns on each position, from an empty tree. A rate is the geometric mean over the
positions, and a ratio's range is over the rounds. USI has no word for evaluations: they are shown
for a peer that prints `info string evaluations N`, a running total, before `bestmove`.
"""

import itertools
import os
import re
import statistics
import time
from pathlib import Path

from flags import engine_parser, positive, ready_engine, run
from usi_process import UsiProcess

from dlshogi_py import Board, Engine, bundled

Rates = tuple[float, float]  # playouts and evaluations
_ELSEWHERE = "startpos moves 1g1f 9c9d 1f1e"  # no position follows from this, so no tree is kept


def last_number(lines: list[str], word: str) -> int:
    return int([0, *re.findall(rf"\b{word} (\d+)", "\n".join(lines))][-1])


def peer_rates(peer: UsiProcess, sfen: str, seconds: float) -> Rates:
    before = last_number(peer.go(_ELSEWHERE, "nodes 1"), "evaluations")
    time.sleep(0.3)  # for it to free its last tree, off the clock
    lines = peer.go(f"sfen {sfen}", f"btime 0 wtime 0 byoyomi {round(1000 * seconds)}")
    taken = last_number(lines, "time") / 1000
    return last_number(lines, "nodes") / taken, (last_number(lines, "evaluations") - before) / taken


def our_rates(engine: Engine, sfen: str, seconds: float) -> Rates:
    engine.clear()
    found = engine.analyze(Board(sfen), seconds=seconds)
    return found.nodes / found.seconds, found.evaluations / found.seconds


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
            return statistics.geometric_mean(peer_rates(peer, x, seconds)[0] for x in sfens[::2])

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
            rounds.append(
                [(our_rates(engine, x, seconds), peer_rates(peer, x, seconds)) for x in sfens]
            )
    print("     ours      peer  playouts a second in the last round")
    for sfen, (ours, theirs) in zip(sfens, rounds[-1], strict=True):
        print(f"{ours[0]:>9,.0f} {theirs[0]:>9,.0f}  {sfen}")
    for index, name in enumerate(("playouts", "evaluations")):
        if all(theirs[index] > 0 for found in rounds for _, theirs in found):
            mine, peers = (
                [statistics.geometric_mean(pair[side][index] for pair in found) for found in rounds]
                for side in (0, 1)
            )
            ratios = [a / b for a, b in zip(mine, peers, strict=True)]
            print(
                f"{name} a second: {statistics.median(mine):,.0f} against "
                f"{statistics.median(peers):,.0f}, {statistics.median(ratios):.2f} times "
                f"({min(ratios):.2f} to {max(ratios):.2f})"
            )


if __name__ == "__main__":
    run(main)
