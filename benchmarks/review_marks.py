"""What a default review marks: nothing in standard openings, and the blunders that are planted.

A planted blunder is chosen by the rules alone, and not by a network: it leaves a silver or a
stronger piece to be taken for nothing. Its game ends with that capture.
"""

import argparse
import contextlib
import io
import json
import random
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dlshogi_py import Board
from dlshogi_py.cli.main import run

OPENINGS = {
    "yagura": "7g7f 8c8d 7i6h 3c3d 6h7g 7a6b 2g2f 3a4b",
    "yagura with the pawn on 6f": "7g7f 8c8d 7i6h 3c3d 6g6f 7a6b 5g5f 5c5d",
    "bishop exchange": "7g7f 8c8d 2g2f 8d8e 8h7g 3c3d 7i8h 4a3b",
    "tempo-loss bishop exchange": "7g7f 3c3d 2g2f 4a3b 6i7h 2b8h+ 7i8h 3a2b",
    "double wing attack": "2g2f 8c8d 2f2e 8d8e 6i7h 4a3b 3i3h 7a7b",
    "side pawn": "7g7f 3c3d 2g2f 8c8d 2f2e 8d8e 6i7h 4a3b",
    "snowroof": "7g7f 3c3d 2g2f 4c4d 3i4h 3a4b 5i6h 4b4c",
    "Black's fourth-file rook": "7g7f 3c3d 6g6f 8c8d 2h6h 7a6b 5i4h 5a4b",
    "White's fourth-file rook": "7g7f 3c3d 2g2f 4c4d 3i4h 8b4b 5i6h 5a6b",
    "bishop-exchange fourth-file rook": "7g7f 3c3d 2g2f 8b4b 5i6h 2b8h+ 7i8h 5a6b",
    "Black's third-file rook": "7g7f 8c8d 2h7h 8d8e 8h7g 3c3d 6g6f 7a6b",
    "White's third-file rook": "7g7f 3c3d 2g2f 4c4d 2f2e 2b3c 3i4h 8b3b",
    "Ishida": "7g7f 3c3d 7f7e 8c8d 2h7h 8d8e 5i4h 7a6b",
    "Black's central rook": "7g7f 8c8d 5g5f 8d8e 8h7g 5c5d 2h5h 7a6b",
    "central rook from the first move": "5g5f 8c8d 7g7f 7a6b 2h5h 5a4b 5i4h 3c3d",
    "Gokigen central rook": "7g7f 3c3d 2g2f 5c5d 2f2e 8b5b 3i4h 5d5e",
    "Black's opposing rook": "7g7f 8c8d 5g5f 8d8e 8h7g 5c5d 2h8h 3c3d",
    "White's opposing rook": "7g7f 3c3d 2g2f 4c4d 2f2e 2b3c 3i4h 8b2b",
    "double ranging rook": "7g7f 3c3d 6g6f 8b3b 8h7g 3d3e 2h8h 5a6b",
}
EARLY_PLIES, LATER_PLIES = range(3, 12), range(12, 71)


def reviewed(games: Sequence[Sequence[str]]) -> list[list[dict[str, Any]]]:
    """Each game's moves, as `analyze --json` gives them."""
    with tempfile.TemporaryDirectory() as folder:
        for number, moves in enumerate(games):
            Path(folder, f"{number:04}.usi").write_text(f"startpos moves {' '.join(moves)}\n")
        with contextlib.redirect_stdout(output := io.StringIO()):
            assert run(["analyze", folder, "-o", folder, "--threads", "1", "--json"]) == 0
    return [game["moves"] for game in json.loads(output.getvalue())["games"]]


def after(board: Board, move: str) -> Board:
    result = board.copy()
    result.push(move)
    return result


def piece_taken(board: Board, move: str) -> str:
    """Its letter as a capital, or "." for none."""
    rank = board.sfen().split()[0].replace("+", "").split("/")["abcdefghi".index(move[3])]
    return "".join("." * int(x) if x.isdigit() else x for x in rank)[9 - int(move[2])].upper()


def free_captures(board: Board) -> list[str]:
    return [
        move
        for move in board.legal_moves()
        if piece_taken(board, move) in "SGBR"
        and all(reply[2:4] != move[2:4] for reply in after(board, move).legal_moves())
    ]


def planted(lines: Iterator[str], plies: range, chance: random.Random) -> list[str]:
    """The start of the next game that allows one, then the blunder and the capture."""
    for line in lines:
        moves, ply = list(Board.from_usi(line).moves), chance.choice(plies)
        board = Board.from_usi(f"startpos moves {' '.join(moves[: ply - 1])}")
        quiet = [move for move in board.legal_moves() if piece_taken(board, move) == "."]
        chance.shuffle(quiet)
        for move in quiet if len(moves) >= ply else ():
            if move != moves[ply - 1] and (captures := free_captures(after(board, move))):
                return [*board.moves, move, captures[0]]
    raise SystemExit("there are too few games")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=Path, help="to plant in: `startpos moves ...` on each line")
    parser.add_argument("--count", type=int, default=30, help="a third come before ply 12")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.games is None:
        reviews = reviewed([line.split() for line in OPENINGS.values()])
        for name, moves in zip(OPENINGS, reviews, strict=True):
            worst = max(moves, key=lambda move: move["loss"])
            print(f"{name}: {worst['move']} loses most, {worst['loss']:.1%}")
        marks = [move["mark"] for moves in reviews for move in moves]
        print(f"{sum(map(bool, marks))} of {len(marks)} moves are marked")
        return
    chance, lines = random.Random(arguments.seed), arguments.games.read_text().splitlines()
    shuffled = iter(chance.sample(lines, len(lines)))
    games = [
        planted(shuffled, LATER_PLIES if number % 3 else EARLY_PLIES, chance)
        for number in range(arguments.count)
    ]
    reviews = reviewed(games)
    for *_, blunder, _ in reviews:
        print(f"{blunder['number']} {blunder['move']}: {blunder['loss']:.1%}, {blunder['mark']}")
    others = [move["mark"] for moves in reviews for move in moves[:-2]]
    print(
        f"{sum(bool(moves[-2]['mark']) for moves in reviews)} of {len(games)} blunders are marked"
    )
    print(f"So are {sum(map(bool, others))} of the {len(others)} moves before them")


if __name__ == "__main__":
    main()
