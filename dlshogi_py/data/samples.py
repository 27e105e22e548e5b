"""Training samples in memory, whatever file they came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# These mirror the structs in records.pxd.
SAMPLE = np.dtype(
    [
        ("hcp", "u1", 32),
        ("first", "<u8"),
        ("count", "<u2"),
        ("score", "<i2"),
        ("marks", "u1"),
        ("move_number", "<u2"),
    ]
)
CANDIDATE = np.dtype([("move", "<u2"), ("visits", "<u2")])
# The bits of a sample's marks.
POINTS = 3  # the result for the side to move: 0 lost, 1 drawn, 2 won, 3 unknown
WIN_RATE = 4  # its score stands for a network's win rate, so its scale is known
LEVEL = 8  # its score of 0 is a score, where 0 usually means none
FIRST_OF_GAME = 16
FROM_RECORD, FROM_REVIEW = 32, 64  # it was read from text; from what `analyze` wrote

# dlshogi's scale between scores and win rates: win rate = sigmoid(score / SCORE_SCALE).
SCORE_SCALE = 756.0864962951762


def hashed_bytes(positions: NDArray[np.void]) -> bytes:
    """Without the move numbers and marks, which the digests in stored training runs lack."""
    rows = positions.view("u1").reshape(-1, SAMPLE.itemsize)[:, :-2].copy()
    rows[:, -1] &= POINTS
    return rows.tobytes()


@dataclass(frozen=True)
class Samples:
    """Positions, each owning `count` candidates from index `first`."""

    positions: NDArray[np.void]
    candidates: NDArray[np.void]

    def __len__(self) -> int:
        return len(self.positions)

    @staticmethod
    def of(positions: bytes, candidates: bytes) -> "Samples":
        return Samples(np.frombuffer(positions, SAMPLE), np.frombuffer(candidates, CANDIDATE))

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        positions = np.concatenate([part.positions for part in parts])
        start = offset = 0
        for part in parts:
            positions["first"][start : start + len(part)] += offset
            start += len(part)
            offset += len(part.candidates)
        return Samples(positions, np.concatenate([part.candidates for part in parts]))
