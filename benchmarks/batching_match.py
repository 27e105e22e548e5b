"""A SIMULATED device's match: batches that grow with the tree, against batches that start full.

The network is real and runs on the CPU, but the clock is simulated. The device takes one batch at a
time, at a cost for each row, and answers after a fixed latency. The search threads take no time.
Both sides have today's search; the second fills each batch with playouts, as release 0.2 did.
"""

import argparse
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from flags import positive, run

from dlshogi_py import Board
from dlshogi_py.arena.openings import read_openings
from dlshogi_py.arena.referee import GameRules, Referee
from dlshogi_py.arena.stats import estimate
from dlshogi_py.engine.search.batch import Batch
from dlshogi_py.engine.search.cache import Cache
from dlshogi_py.engine.search.report import root_moves
from dlshogi_py.engine.search.search import Search
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.engine.search_threads import batch_plan
from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request, available_cores
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import format_move
from dlshogi_py.usi_client.spec import Limit

_DECIDED = 0.9  # both sides' win rates, for three moves each, that end a game


class Player:
    def __init__(self, arguments: argparse.Namespace, *, growing: bool) -> None:
        self._arguments, size = arguments, arguments.batch_size
        request = Request("native", "int8", size, threads=arguments.slots)
        self._evaluator = load_evaluator(arguments.model, request)
        self._slots = [(slot, Batch(slot)) for (slot,) in self._evaluator.lanes]
        self._plan = batch_plan(size, arguments.slots, padded=True) if growing else (0, 0)
        self._search = Search(256 << 20, Cache(64 << 20))

    def move(self, board: Board) -> tuple[str, float]:
        arguments, search = self._arguments, self._search
        if mate := game_of(board).short_mate(5):
            return format_move(mate[0]), 1
        search.begin(game_of(board), SearchSettings(hand_planes=self._evaluator.hand_planes))
        idle, busy = deque(self._slots), deque[tuple[float, Slot, Batch]]()
        now = free_at = 0.0
        while not search.finished:
            before = search.playouts
            while idle and search.gather(idle[0][1], arguments.batch_size, *self._plan):
                free_at = max(free_at, now) + idle[0][1].count / arguments.rate
                busy.append((free_at + arguments.latency_ms / 1000, *idle.popleft()))
            if not busy:  # only known results were met, which also take time
                now += max(search.playouts - before, 1) / arguments.rate
            elif (now := busy[0][0]) <= arguments.ms / 1000:
                _, slot, batch = busy.popleft()
                self._evaluator.submit(slot, batch.count)
                search.apply(batch)
                idle.append((slot, batch))
            if now > arguments.ms / 1000:
                break
        for _, _, batch in busy:
            search.abandon(batch)
        best = root_moves(search, 1)[0]
        return format_move(best.move), 0.5 if best.win_rate is None else best.win_rate


def play_pair(arguments: argparse.Namespace, opening: str) -> int:
    """The half points of the growing batches."""
    points, limit = 0, Limit(nodes=1)
    for ours in (0, 1):
        players = [Player(arguments, growing=side == ours) for side in (0, 1)]
        referee = Referee(Board.from_usi(opening), (limit, limit), GameRules(adjudication=1))
        while referee.result is None:
            if referee.board.declaration() == "win":
                referee.play("win")
                continue
            move, win_rate = players[referee.side].move(referee.board)
            referee.play(move, score=(win_rate > _DECIDED) - (win_rate < 1 - _DECIDED))
        points += 1 if referee.result.winner is None else 2 * (referee.result.winner == ours)
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--openings", type=Path, required=True)
    parser.add_argument("--pairs", type=int, default=20, help="of games")
    parser.add_argument("--seed", type=int, default=0, help="chooses the openings")
    parser.add_argument("--rate", type=positive, default=100_000, help="evaluations a second")
    parser.add_argument("--latency-ms", type=float, default=0.5)
    parser.add_argument("--ms", type=positive, default=100, help="for a move")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--slots", type=int, default=4, help="batches in flight")
    arguments = parser.parse_args()
    openings = read_openings(
        arguments.openings, arguments.pairs, arguments.seed, GameRules(), print
    )
    counts = [0] * 5
    with ThreadPoolExecutor(available_cores()) as pool:
        for points in pool.map(lambda opening: play_pair(arguments, opening), openings):
            counts[points] += 1
            found = estimate(counts)
            assert found is not None
            print(
                f"simulated; pairs by their points {counts}: "
                f"{found.elo:+.0f} Elo ({found.low:+.0f} to {found.high:+.0f})",
                flush=True,
            )


if __name__ == "__main__":
    run(main)
