"""Make the positions from which the bundled network's fresh games start.

python training/bundled_openings.py SEED FOLDER GAMES...

FOLDER gets three lists of SFENs: even.sfen, entering.sfen and handicap.sfen.
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from dlshogi_py import Board, read_games
from dlshogi_py.data.text.diagram import EVEN, STANDARD_STARTS
from dlshogi_py.rules.notation import format_sfen

_HANDICAPS = [format_sfen(start) for start in STANDARD_STARTS.values() if start != EVEN]
_STARTS_PER_GAME = 4
_LAST_MOVES = 16  # a game that starts this near a mate would be over at once
_MOST_MOVES = 240  # which leaves room under self-play's move limit
_HANDICAP_STARTS = 2000
_MOST_RANDOM_MOVES = 6


def has_advanced_king(sfen: str) -> bool:
    """Whether a king is past the middle rank, from where it may enter."""
    ranks = sfen.split()[0].split("/")
    return "K" in "".join(ranks[:4]) or "k" in "".join(ranks[5:])


def positions_of_games(paths: list[str]) -> Iterator[list[str]]:
    for game in read_games(paths):
        board, seen = Board(game.start), []
        for move in game.moves[:-_LAST_MOVES][:_MOST_MOVES]:
            board.push(move)
            seen.append(board.sfen())
        yield seen


def handicap_start(chance: random.Random) -> str:
    board = Board(chance.choice(_HANDICAPS))
    for _ in range(chance.randrange(_MOST_RANDOM_MOVES + 1)):
        board.push(chance.choice(board.legal_moves()))
    return board.sfen()


def main(seed: str, folder: str, *games: str) -> None:
    chance = random.Random(int(seed))
    starts: dict[str, list[str]] = {"even": [], "entering": []}
    for seen in positions_of_games(list(games)):
        for kind, some in ("even", seen), ("entering", [*filter(has_advanced_king, seen)]):
            starts[kind] += chance.sample(some, min(_STARTS_PER_GAME, len(some)))
    starts["handicap"] = [handicap_start(chance) for _ in range(_HANDICAP_STARTS)]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for kind, sfens in starts.items():
        Path(folder, f"{kind}.sfen").write_text("".join(f"{x}\n" for x in sorted(set(sfens))))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
