"""Our mate solver beside cshogi's, each from an empty table and with the same limits."""

import argparse
import json
import time
from pathlib import Path

import cshogi
from flags import ratio

from dlshogi_py import Board
from dlshogi_py.engine.mate_problems import solve_problem
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.dfpn import Solver

_MAX_PLIES, _MAX_NODES = 31, 2_000_000
_ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, help="JSON lines, each with an sfen")
    path = parser.parse_args().problems
    sfens = [json.loads(line)["sfen"] for line in path.read_text().splitlines()]
    games, boards = [game_of(Board(x)) for x in sfens], [cshogi.Board(x) for x in sfens]
    ours, theirs = Solver(256 << 20), cshogi.DfPn(_MAX_PLIES, _MAX_NODES)
    our_times, their_times = [], []
    for _ in range(_ROUNDS):
        started, proved = time.perf_counter(), 0
        for game in games:
            ours.clear()
            proved += ours.solve(game, _MAX_PLIES, _MAX_NODES)[0] == "mate"
        between = time.perf_counter()
        by_peer = sum(map(theirs.search, boards))
        their_times.append(time.perf_counter() - between)
        our_times.append(between - started)
    answered = sum(
        bool(solve_problem(ours, game, lambda nodes: nodes < 10_000, composed=False).line)
        for game in games
    )
    print(
        f"{path.name}: the solver proves {proved} and cshogi's {by_peer}; it takes "
        f"{ratio(our_times, their_times)} times as long; "
        f"{answered} get a line within 10,000 nodes"
    )


if __name__ == "__main__":
    main()
