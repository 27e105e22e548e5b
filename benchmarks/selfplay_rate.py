"""Self-play's playouts a second, beside those of one long search with the same model and cores.

The search runs on positions from the self-play games, and both look as deep for mates at leaves.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from dlshogi_py import Board, Engine, self_play
from dlshogi_py.data.readers import read_samples

POSITIONS = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--root", default="puct")
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--nodes", type=int, default=64)
    parser.add_argument("--batch-size", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=1, help="of search on each position")
    parser.add_argument("--rounds", type=int, default=3)
    given = vars(parser.parse_args())
    rounds, seconds, size = given.pop("rounds"), given.pop("seconds"), given.pop("batch_size")
    options = {name.title(): given[name] for name in ("backend", "precision", "threads")}
    options |= {"Leaf_Mate_Depth": 3, "Mate_Root_Search": 0, "DNN_Batch_Size": size}
    ratios = []
    for seed in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            run = self_play(folder, seed=seed, options=f"DNN_Batch_Size={size}", **given)
            hcps = read_samples([Path(folder)]).positions["hcp"]
        with Engine(given["model"], options=options) as engine:
            boards = (Board.from_hcp(hcp.tobytes()) for hcp in hcps[:: len(hcps) // 97 + 1])
            searches = (engine.analyze(board, seconds=seconds) for board in boards)
            # A search that finds a mate stops early, or counts playouts that cost nothing.
            rates = (found.nps for found in searches if found.mate is None)
            rate = statistics.geometric_mean(
                x for _, x in zip(range(POSITIONS), rates, strict=False)
            )
        ratios.append(run["playouts_per_second"] / rate)
        print(
            f"self-play {run['playouts_per_second']:,.0f} playouts/s, search {rate:,.0f}; "
            f"{run['evaluations_per_second']:,.0f} evaluations/s, "
            f"{run['positions_per_second']:,.0f} positions/s; evaluator busy "
            f"{run['evaluator_busy']:.1%}, batches {run['batch_fill']:.1%} full; "
            f"{run['bytes'] / run['positions']:.0f} bytes a position",
            flush=True,
        )
    print(f"{run['runs'][0]}")
    print(f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
