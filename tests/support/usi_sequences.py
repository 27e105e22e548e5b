"""Sends randomly timed command sequences to the engine, and checks every reply."""

import argparse
import random
import sys
import time
from dataclasses import dataclass

from usi_process import UsiProcess

from dlshogi_py import Board

_POSITIONS = (
    "startpos",
    "startpos moves 7g7f 3c3d",
    "startpos moves 7g7f 3c3d 8h2b+",
    "sfen 4k4/9/4P4/9/9/9/9/9/4K4 b G 1",  # mate in one
    "sfen 4k4/4G4/4P4/9/9/9/9/9/4K4 w - 2",  # mated
    "sfen 8k/7G1/9/9/9/9/9/9/4K4 w - 2",  # one legal move
    "sfen +R+R+B+BKGGGG/SSSS5/9/9/9/9/9/9/4k4 b - 1",  # can declare
    "sfen l6nl/5+P1gk/2np1S3/p1p4Pp/3P2Sp1/1PPb2P1P/P5GS1/R8/LN4bKL w RGgsn5p 1",
    "startpos moves 7g7f 7g7f",  # bad
)
_FINITE = ("nodes 1", "nodes 30", "btime 0 wtime 0 byoyomi 20", "btime 90 wtime 90 binc 9 winc 9")
_GOES = (
    *_FINITE,
    *(f"ponder {limits}" for limits in _FINITE),
    *("ponder", "infinite", "infinite", "mate 10", "mate infinite", "nodes many"),
)
_OPTIONS = (
    *("MultiPV value 3", "MultiPV value 1", "MultiPV value 0", "Nothing value 1"),
    *("USI_Ponder value true", "USI_Ponder value false", "Stochastic_Ponder value false"),
    *("Stochastic_Ponder value true", "USI_Hash value 8", "USI_Hash value 16"),
    *("PV_Interval value 1", "PV_Interval value 0", "Draw_Ply value 3", "Draw_Ply value 0"),
)
_OTHERS = (
    *("stop", "stop", "ponderhit", "ponderhit btime 0 wtime 0 byoyomi 20", "gameover draw"),
    *("isready", "usinewgame", "", "nonsense"),
)


@dataclass
class Asked:
    position: str
    words: list[str]
    released: float | None  # when it was first free to answer


def _command(chance: random.Random) -> str:
    return chance.choice(
        (
            f"go {chance.choice(_GOES)}",
            f"position {chance.choice(_POSITIONS)}",
            f"setoption name {chance.choice(_OPTIONS)}",
            f"go {chance.choice(_GOES)}",
            chance.choice(_OTHERS),
            chance.choice(_OTHERS),
        )
    )


def _fault(asked: Asked, when: float, line: str) -> str | None:
    kind, *words = line.split()
    if asked.released is None or when < asked.released:
        return "it came early"
    if kind != ("checkmate" if "mate" in asked.words else "bestmove"):
        return "it is the wrong kind"
    if asked.position == _POSITIONS[-1] or "many" in asked.words:
        return None if words in (["resign"], ["timeout"]) else "it searched on a bad command"
    board = Board.from_usi(asked.position)
    if kind == "checkmate" and words in (["nomate"], ["timeout"]):
        return "it missed a mate in one" if asked.position == _POSITIONS[3] else None
    if kind == "bestmove" and (board.declaration() == "win" or not board.legal_moves()):
        return None if words == ["win" if board.legal_moves() else "resign"] else "it is wrong"
    if words == ["resign"]:
        return "it resigned a level game" if asked.position in _POSITIONS[:2] else None
    for move in words[::2] if kind == "bestmove" else words:
        if move not in board.legal_moves():
            return f"{move} is illegal"
        board.push(move)
    return "it is no mate" if kind == "checkmate" and board.legal_moves() else None


def run_sequence(engine: UsiProcess, seed: int) -> str | None:
    """What went wrong, if anything did."""
    chance = random.Random(seed)
    body = [_command(chance) for _ in range(chance.randint(1, 10))]
    commands = ["position startpos", *body, "stop", "isready"]
    engine.log.clear()
    position, goes = "", list[Asked]()
    for command in commands:
        if chance.random() < 0.6:
            time.sleep(chance.expovariate(1 / chance.choice((0.0003, 0.003, 0.012))))
        kind, *words = command.split() or [""]
        now = time.perf_counter()
        for asked in goes:
            hit = kind == "ponderhit" and "ponder" in asked.words
            if asked.released is None and (hit or kind in ("stop", "gameover", "usinewgame", "go")):
                asked.released = now
        if kind == "position":
            position = " ".join(words)
        elif kind == "go":
            held = words[0] in ("ponder", "infinite")
            goes.append(Asked(position, words, None if held else now))
        engine.send(command)
    for _ in range(commands.count("isready")):
        engine.until("readyok", 30)

    answers = [item for item in engine.log if item[1].startswith(("bestmove", "checkmate"))]
    if len(answers) != len(goes):
        return f"{len(answers)} answers to {commands}"
    for asked, (when, line) in zip(goes, answers, strict=True):
        if fault := _fault(asked, when, line):
            return f"{line!r} to go {' '.join(asked.words)}: {fault}, in {commands}"
    for _, line in engine.log:
        if (
            not line.startswith(("info ", "bestmove ", "checkmate ", "readyok"))
            or "usi.log" in line
        ):
            return f"unexpected {line!r} in {commands}"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first sequence")
    arguments = parser.parse_args()
    with UsiProcess() as engine:
        engine.ready(USI_Hash=16, Threads=2)
        for seed in range(arguments.seed, arguments.seed + arguments.count):
            if fault := run_sequence(engine, seed):
                sys.exit(f"sequence {seed}: {fault}")
    print(f"{arguments.count} sequences, all answered rightly")


if __name__ == "__main__":
    main()
