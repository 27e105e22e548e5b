"""`go mate` on problems with known mates, and on game positions, with cshogi as the oracle."""

import argparse
import json
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

import cshogi
from usi_process import UsiProcess

from dlshogi_py import Board
from dlshogi_py.data.readers import iter_positions
from dlshogi_py.engine.mate_problems import solve_problem
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.dfpn import Solver

_ORACLE_PLIES, _ORACLE_NODES = 31, 2_000_000
_ROUNDS = 5


def solve(engine: UsiProcess, sfen: str, limit: int) -> tuple[list[str], float]:
    started = time.perf_counter()
    words = engine.go(f"sfen {sfen}", f"mate {limit}")[-1].split()[1:]
    seconds = time.perf_counter() - started
    if words not in (["nomate"], ["timeout"]) and not replays_to_mate(sfen, words):
        sys.exit(f"{' '.join(words)} is no mate in {sfen}")
    return words, seconds


def replays_to_mate(sfen: str, line: list[str]) -> bool:
    oracle = cshogi.Board(sfen)
    for ply, usi in enumerate(line):
        if usi not in map(cshogi.move_to_usi, oracle.legal_moves):
            return False
        oracle.push_usi(usi)
        if ply % 2 == 0 and not oracle.is_check():
            return False
    return len(line) % 2 == 1 and not list(oracle.legal_moves)


def problems(engine: UsiProcess, path: Path, limit: int) -> None:
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    times, shortest = [], 0
    for row in rows:
        words, seconds = solve(engine, row["sfen"], limit)
        if words == ["nomate"]:
            sys.exit(f"nomate for {row['sfen']}")
        if words != ["timeout"] and seconds <= limit / 1000:
            times.append(seconds)
            shortest += len(words) <= row["plies"]
    print(
        f"{path.name}: {len(times)} of {len(rows)} proved in time, {shortest} at the known length; "
        f"median {1000 * statistics.median(times):.1f} ms, slowest {1000 * max(times):.0f} ms"
    )


def race(path: Path) -> None:
    """The bare solvers, each from an empty table and with the same limits."""
    sfens = [json.loads(line)["sfen"] for line in path.read_text().splitlines()]
    games, boards = [game_of(Board(x)) for x in sfens], [cshogi.Board(x) for x in sfens]
    ours, theirs = Solver(256 << 20), cshogi.DfPn(_ORACLE_PLIES, _ORACLE_NODES)
    ratios = []
    for _ in range(_ROUNDS):
        started, proved = time.perf_counter(), 0
        for game in games:
            ours.clear()
            proved += ours.solve(game, _ORACLE_PLIES, _ORACLE_NODES)[0] == "mate"
        between = time.perf_counter()
        by_peer = sum(map(theirs.search, boards))
        ratios.append((between - started) / (time.perf_counter() - between))
    answered = sum(
        bool(solve_problem(ours, game, lambda nodes: nodes < 10_000, composed=False).line)
        for game in games
    )
    print(
        f"{path.name}: the solver proves {proved} and cshogi's {by_peer}; it takes "
        f"{statistics.median(ratios):.2f} times as long ({min(ratios):.2f} to {max(ratios):.2f}); "
        f"{answered} get a line within 10,000 nodes"
    )


def oracle_says(sfen: str) -> str:
    search = cshogi.DfPn(_ORACLE_PLIES, _ORACLE_NODES)
    if search.search(cshogi.Board(sfen)):
        return "mate"
    return "unknown" if search.searched_node >= _ORACLE_NODES else "nomate"


def positions(engine: UsiProcess, path: Path, limit: int) -> None:
    verdicts: Counter[tuple[str, str]] = Counter()
    for hcp in (row for part in iter_positions(path) for row in part):
        sfen = Board.from_hcp(hcp.tobytes()).sfen()
        words = solve(engine, sfen, limit)[0]
        ours = words[0] if words[0] in ("nomate", "timeout") else "mate"
        theirs = (
            "not asked" if ours == "timeout" or len(words) > _ORACLE_PLIES else oracle_says(sfen)
        )
        verdicts[ours, theirs] += 1
        if {ours, theirs} == {"mate", "nomate"}:
            print(f"we say {' '.join(words)}, cshogi {theirs}: {sfen}")
    for (ours, theirs), count in sorted(verdicts.items()):
        print(f"{path.name}: {count} where we say {ours} and cshogi {theirs}")
    if verdicts["mate", "nomate"] or verdicts["nomate", "mate"]:
        sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help=".jsonl of sfen and plies, or .hcpe")
    parser.add_argument("--ms", type=int, default=1000)
    parser.add_argument("--race", action="store_true", help="time the solver against cshogi's")
    arguments = parser.parse_args()
    if arguments.race:
        for path in arguments.files:
            race(path)
        return
    with UsiProcess() as engine:
        engine.ready(Threads=1)
        for path in arguments.files:
            (problems if path.suffix == ".jsonl" else positions)(engine, path, arguments.ms)


if __name__ == "__main__":
    main()
