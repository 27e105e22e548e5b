"""Replays a self-play folder in cshogi, and checks each game's result against its last position.

A resignation cannot be checked by the rules; there the side to move must be the loser.
"""

import argparse
import struct
from collections import Counter
from pathlib import Path
from typing import Any

import cshogi
import numpy as np


def _ending(board: Any, seen: list[str], checks: list[bool], limit: int) -> tuple[str, int]:
    """The ending, and hcpe3's result byte."""
    mover, other = 1 + board.turn, 2 - board.turn
    assert max(Counter(seen[:-1]).values(), default=0) < 4, "it went on after a fourth repetition"
    if len(seen) > limit:
        return "move_limit", 0x10
    if board.is_game_over():
        return "checkmate", other
    if seen.count(seen[-1]) == 4:
        cycle = checks[seen.index(seen[-1]) + 1 :]
        if all(cycle[1::2]) or all(cycle[::2]):
            return "perpetual_check", mover if all(cycle[1::2]) else other
        return "repetition", 0x04
    return ("declaration", mover | 0x08) if board.is_nyugyoku() else ("resignation", other)


def replay_folder(folder: Path, max_moves: int) -> Counter[str]:
    """The games must start at move 1."""
    endings: Counter[str] = Counter()
    for path in sorted(folder.glob("*.hcpe3")):
        data, at = path.read_bytes(), 0
        while at < len(data):
            board = cshogi.Board()
            board.set_hcp(np.frombuffer(data, np.uint8, 32, at).copy())
            length, result = struct.unpack_from("<HB", data, at + 32)
            seen, checks, at = [board.sfen().rpartition(" ")[0]], [board.is_check()], at + 36
            for _ in range(length):
                move, _, count = struct.unpack_from("<HhH", data, at)
                legal = {cshogi.move16(option): option for option in board.legal_moves}
                assert set(struct.unpack_from(f"<{2 * count}H", data, at + 6)[::2]) <= legal.keys()
                board.push(legal[move])
                seen.append(board.sfen().rpartition(" ")[0])
                checks.append(board.is_check())
                at += 6 + 4 * count
            ending, expected = _ending(board, seen, checks, max_moves)
            assert result == expected, f"{path}: result {result} for a {ending}, before byte {at}"
            endings[ending] += 1
    return endings


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--max-moves", type=int, default=320)
    arguments = parser.parse_args()
    found = replay_folder(arguments.folder, arguments.max_moves)
    print(f"{found.total():,} games agree: {dict(found)}")
