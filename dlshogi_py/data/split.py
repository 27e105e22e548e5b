"""Which games are kept apart for testing. Their moves decide, and not the file or the run."""

import dataclasses
from collections.abc import Iterator

from dlshogi_py.data.readers import TRAINING_KINDS
from dlshogi_py.data.record import Record, pack_ply
from dlshogi_py.data.transcode import MAX_MOVES_A_GAME
from dlshogi_py.rules.game import Game
from dlshogi_py.rules.notation import START_SFEN, parse_sfen

# In a shuffled file a few positions follow one another by chance, but never so many.
_LEAST_GAME = 8
# A move changes two squares at most. Past the opening, two games differ in far more.
_NEAR_SQUARES = 24
_START = parse_sfen(START_SFEN)[0]


class Split:
    """hcpe and PackedSfenValue lack the moves that are no targets, so a game comes in pieces."""

    def __init__(self, share: float, seed: int) -> None:
        self._share, self._seed = share, seed
        self._pieces: list[Record] = []
        self._length = 0

    def add(self, record: Record) -> Iterator[tuple[bool, Record]]:
        """Yields the pieces of the game before, if this begins another, each after its side."""
        if not (
            self._pieces and self._length < MAX_MOVES_A_GAME and _goes_on(self._pieces[-1], record)
        ):
            yield from self.finish()
        self._pieces.append(record)
        self._length += record.length or 1

    def finish(self) -> Iterator[tuple[bool, Record]]:
        pieces, length, self._pieces, self._length = self._pieces, self._length, [], 0
        for piece in pieces:
            if piece.kind not in TRAINING_KINDS or length >= _LEAST_GAME:
                yield self._is_test(pieces[-1]), piece
                continue
            # A shuffled file goes by its positions, so that none is on both sides.
            parts = _single_positions(piece)
            sides = [self._is_test(dataclasses.replace(x, plies=b"", length=0)) for x in parts]
            yield from (
                zip(sides, parts, strict=True) if len(set(sides)) > 1 else [(sides[0], piece)]
            )

    def _is_test(self, record: Record) -> bool:
        return int.from_bytes(record.key(self._seed)[:8]) < self._share * 2**64


def _goes_on(before: Record, after: Record) -> bool:
    if not (before.kind == after.kind in ("hcpe", "psv") and before.result == after.result):
        return False
    game = Game(*before.start)
    for move in before.moves:
        game.push(move)
    gap, depth = (sum(map(int.__ne__, x, after.start[0])) for x in (game.setup()[0], _START))
    # All openings are near one another, so there it must be far nearer than the start position is.
    return gap <= _NEAR_SQUARES and 2 * gap < depth


def _single_positions(record: Record) -> list[Record]:
    game, parts = Game(*record.start), []
    plies = map(pack_ply, record.moves, record.scores, record.candidates)
    for index, (move, ply) in enumerate(zip(record.moves, plies, strict=True)):
        start = (*game.setup()[:3], record.start[3] and record.start[3] + index)
        parts.append(dataclasses.replace(record, start=start, plies=ply, length=1))
        game.push(move)
    return parts or [record]
