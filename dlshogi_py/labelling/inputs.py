"""The input of `relabel`, cut into numbered chunks of whole games."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from dlshogi_py.data.readers import iter_hcpe3_games
from dlshogi_py.data.skips import Reject

Games = list[tuple[bytes, int]]  # each in hcpe3, with the number of its first move


class NumberedGames(int):
    """A chunk's number that also carries its games, through any pool."""

    games: Games

    def __new__(cls, number: int, games: Games | None = None) -> Self:
        chunk = super().__new__(cls, number)
        chunk.games = games or []
        return chunk


def positions_in(games: Games) -> int:
    return sum(max(int.from_bytes(game[32:34], "little"), 1) for game, _ in games)


def chunks(
    files: Sequence[Path], size: int, reject: Reject, *, level_scores: bool
) -> Iterator[NumberedGames]:
    """Each has at least `size` positions, but for the last."""
    number, games, count = 0, Games(), 0
    for file in files:
        for entry in iter_hcpe3_games(file, reject, level_scores=level_scores):
            games.append(entry)
            count += entry[0][32] | entry[0][33] << 8 or 1
            if count >= size:
                yield NumberedGames(number, games)
                number, games, count = number + 1, [], 0
    if games:
        yield NumberedGames(number, games)
