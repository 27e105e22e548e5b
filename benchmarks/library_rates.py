"""`Network.evaluate` and `relabel`, each as a share of the bare back end's rate."""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from flags import run

from dlshogi_py import Board, Network, read_games, relabel
from dlshogi_py.data.readers import iter_hcpe3_games, positions_in
from dlshogi_py.data.skips import refuse
from dlshogi_py.inference.evaluator import Evaluator, Slot
from dlshogi_py.inference.loading.load import load_evaluator


def bare_rate(evaluator: Evaluator, positions: int) -> float:
    """Every lane runs full batches of what its slots hold, and nothing is copied in or out."""
    slots = sum(map(len, evaluator.lanes))
    rounds = positions // (evaluator.batch_size * slots)

    def work(lane: list[Slot]) -> None:
        for _ in range(rounds):
            for slot in lane:
                evaluator.submit(slot, evaluator.batch_size)
            for slot in lane:
                evaluator.wait(slot)

    started = time.perf_counter()
    with ThreadPoolExecutor(len(evaluator.lanes)) as pool:
        list(pool.map(work, map(list, evaluator.lanes)))
    return rounds * slots * evaluator.batch_size / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", type=Path, help="a file of at least --positions")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--positions", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source, count = Path(folder, "in.hcpe3"), 0
        with source.open("wb") as stream:
            for entry in iter_hcpe3_games(arguments.games, refuse):
                stream.write(entry[0])
                if (count := count + positions_in(entry[0])) >= arguments.positions:
                    break
        boards: list[Board] = []
        for game in read_games(source):
            board = Board(game.start)
            for move in islice(game.moves, arguments.positions - len(boards)):
                boards.append(Board(board.sfen()))
                board.push(move)
        shares: dict[str, list[float]] = {"Network.evaluate": [], "relabel": []}
        with Network(arguments.model) as network, load_evaluator(arguments.model) as evaluator:
            print(network.info)
            for _ in range(arguments.rounds):
                started = time.perf_counter()
                network.evaluate(boards)
                rate = len(boards) / (time.perf_counter() - started)
                bare = bare_rate(evaluator, len(boards))
                result = relabel(source, Path(folder, "out.hcpe3"), model=arguments.model)
                shares["Network.evaluate"].append(rate / bare)
                shares["relabel"].append(result["positions_per_second"] / bare)
                print(f"the bare back end: {bare:,.0f} positions a second", flush=True)
    for name, found in shares.items():
        print(f"{name}: {statistics.median(found):.0%} ({min(found):.0%} to {max(found):.0%})")


if __name__ == "__main__":
    run(main)
