"""Leaves a CPU second of our move generator, beside another USI engine's."""

import argparse
import os
import re
import statistics
import time
from pathlib import Path

from flags import existing, ratio, run
from usi_process import UsiProcess

from dlshogi_py import UserError
from dlshogi_py.rules.game import Game
from dlshogi_py.rules.notation import START_SFEN, parse_sfen

MATSURI = "l6nl/5+P1gk/2np1S3/p1p4Pp/3P2Sp1/1PPb2P1P/P5GS1/R8/LN4bKL w RGgsn5p 1"
# Each with a depth, and the published count of its leaves.
POSITIONS = {"start": (START_SFEN, 6, 547_581_517), "matsuri": (MATSURI, 4, 516_925_165)}


def our_count(sfen: str, depth: int) -> tuple[int, float]:
    game, started = Game(*parse_sfen(sfen)), time.process_time()
    return game.perft(depth), time.process_time() - started


def peer_count(peer: Path, sfen: str, depth: int) -> tuple[int, float]:
    """With the CPU seconds of a whole process that makes it, which Windows does not report."""
    started = os.times()
    with UsiProcess([str(peer)], peer.parent) as engine:
        engine.send("usi")
        engine.ready(Threads=1)
        engine.send(f"position sfen {sfen}", f"go perft {depth}")
        while not (found := re.search(r"(?i)nodes searched\D*(\d+)", engine.until("")[-1])):
            pass
    ended = os.times()
    seconds = ended.children_user + ended.children_system
    return int(found[1]), seconds - started.children_user - started.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=existing, required=True, help="it must have `go perft`")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for name, (sfen, depth, leaves) in POSITIONS.items():
        ours, theirs = [], []
        for _ in range(arguments.rounds):  # in turns, so that a change of load falls on both
            counted, seconds = our_count(sfen, depth)
            by_peer, peer_seconds = peer_count(arguments.peer, sfen, depth)
            if not counted == by_peer == leaves:
                raise UserError(f"{name} has {leaves:,} leaves, not {counted:,} or {by_peer:,}")
            ours.append(leaves / seconds)
            # A count of depth 1 measures the start-up, which is no part of the peer's speed.
            theirs.append(leaves / (peer_seconds - peer_count(arguments.peer, sfen, 1)[1]))
        rate = f"{statistics.median(ours) / 1e6:.1f} million leaves a CPU second"
        print(f"{name}, depth {depth}: {rate}, {ratio(ours, theirs)} times the peer's", flush=True)


if __name__ == "__main__":
    run(main)
