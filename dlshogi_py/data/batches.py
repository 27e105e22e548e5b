"""Batches of samples in the form that goes to a network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.decode import Decoder, pack_hcps
from dlshogi_py.data.samples import Samples
from dlshogi_py.data.scale import Scale
from dlshogi_py.rules.features import LABELS, PACKED_BYTES
from dlshogi_py.rules.planes import HAND_PLANES


@dataclass(frozen=True)
class SampleBatch:
    packed: NDArray[np.uint8]  # [n, 664]
    labels: NDArray[np.int16]  # [n, width]: the moves of the policy target
    shares: NDArray[np.float32]  # [n, width], each row summing to 1
    result: NDArray[np.float32]  # [n]: 1, 0.5 or 0 for the side to move; NaN if it is unknown
    value: NDArray[np.float32]  # [n]: the score as a win rate, or the result if there is no score
    logits: NDArray[np.float32] | None = None  # [n, 2187]: a teacher's, if there is one

    @staticmethod
    def empty(count: int, width: int) -> "SampleBatch":
        return SampleBatch(
            np.empty((count, PACKED_BYTES), np.uint8),
            np.empty((count, width), np.int16),
            np.empty((count, width), np.float32),
            np.empty(count, np.float32),
            np.empty(count, np.float32),
        )

    @property
    def policy(self) -> NDArray[np.float32]:
        """The policy target over all the labels."""
        policy = np.zeros((len(self.labels), LABELS), np.float32)
        np.add.at(policy, (np.arange(len(policy))[:, None], self.labels), self.shares)
        return policy


def make_batch(
    samples: Samples,
    indices: NDArray[np.int64],
    *,
    hand_planes: int = HAND_PLANES,
    mirrored: NDArray[np.uint8] | None = None,
) -> SampleBatch:
    """Decode the samples at `indices`, swapping left and right where `mirrored` is not 0."""
    batch = SampleBatch.empty(len(indices), samples.positions["count"][indices].max(initial=1))
    flags = np.zeros(len(indices), np.uint8) if mirrored is None else mirrored
    Decoder([samples], [Scale()], hand_planes, 1).decode(indices, flags, batch)
    return batch


def pack_positions(hcps: NDArray[np.uint8], *, hand_planes: int = HAND_PLANES) -> NDArray[np.uint8]:
    """[n, 32] hcps to [n, 664] packed network inputs, for calibrating and for measuring errors.

    An hcp has no move number, which AobaZero's planes need. So every fourth is given a late one,
    for each of the eight planes of the game's length in turn, and the rest count as early.
    """
    numbers = np.ones(len(hcps), np.intc)
    numbers[3::4] = np.resize(np.arange(210, 513, 40), len(hcps) // 4)
    packed = np.empty((len(hcps), PACKED_BYTES), np.uint8)
    pack_hcps(np.ascontiguousarray(hcps), numbers, hand_planes, packed)
    return packed
