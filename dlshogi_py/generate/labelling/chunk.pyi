from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

class Chunk:
    def __init__(self, games: Iterable[tuple[bytes, int]]) -> None:
        """Each is a sound hcpe3 game, with the number of its first move."""

    @property
    def count(self) -> int:
        """Of positions: one before each move, or the start of a game that has no move."""

    def pack(self, hand_planes: int, packed: NDArray[np.uint8]) -> None: ...
    def best_moves(
        self, logits: NDArray[np.float32], moves: NDArray[np.uint16], shares: NDArray[np.float32]
    ) -> None:
        """After `pack`: each row gets its best legal moves, and their odds against the best."""

    def relabelled(
        self,
        moves: NDArray[np.uint16],
        shares: NDArray[np.float32],
        win_rates: NDArray[np.float32],
        policy_weight: float,
        value_weight: float,
        old_scale: float,
        are_win_rates: bool,
    ) -> bytes:
        """The games, with that much of the new labels. A row of `moves` begins with its best.

        A position with no shares, or a win rate of NaN, keeps that old label. `are_win_rates` marks
        the new scores as a network's, so that no scale is fitted to them.
        """
