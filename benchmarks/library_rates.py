"""`Network.evaluate` and `relabel`, each as a share of the bare back end's rate."""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

from flags import ratio, run

from dlshogi_py import Board, Network, read_games, relabel
from dlshogi_py.data.readers import iter_hcpe3_games, positions_in
from dlshogi_py.data.skips import refuse
from dlshogi_py.inference.loading.choosing import positions_a_second
from dlshogi_py.inference.loading.load import load_evaluator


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
        evaluated, relabelled, bare = [], [], []
        with Network(arguments.model) as network, load_evaluator(arguments.model) as evaluator:
            print(network.info)
            for _ in range(arguments.rounds):
                started = time.perf_counter()
                network.evaluate(boards)
                seconds = time.perf_counter() - started
                evaluated.append(len(boards) / seconds)
                bare.append(positions_a_second(evaluator, seconds))
                result = relabel(source, Path(folder, "out.hcpe3"), model=arguments.model)
                relabelled.append(result["positions_per_second"])
                print(f"the bare back end: {bare[-1]:,.0f} positions a second", flush=True)
    print(f"Network.evaluate: {ratio(evaluated, bare)}; relabel: {ratio(relabelled, bare)}")


if __name__ == "__main__":
    run(main)
