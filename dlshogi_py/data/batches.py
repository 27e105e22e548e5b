"""Batches of samples in the form that goes to a network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.decode import Decoder, pack_hcps
from dlshogi_py.data.samples import SCORE_SCALE, Samples
from dlshogi_py.rules.features import LABELS, PACKED_BYTES


@dataclass(frozen=True)
class SampleBatch:
    packed: NDArray[np.uint8]  # [n, 664]
    labels: NDArray[np.int16]  # [n, width]: the moves of the policy target
    shares: NDArray[np.float32]  # [n, width], each row summing to 1
    result: NDArray[np.float32]  # [n]: 1, 0.5 or 0 for the side to move
    value: NDArray[np.float32]  # [n]: the score as a win rate, or the result if there is no score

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
    nyugyoku: bool = False,
    mirrored: NDArray[np.uint8] | None = None,
) -> SampleBatch:
    """Decode the samples at `indices`, swapping left and right where `mirrored` is not 0."""
    batch = SampleBatch.empty(len(indices), samples.positions["count"][indices].max(initial=1))
    flags = np.zeros(len(indices), np.uint8) if mirrored is None else mirrored
    Decoder([samples], [SCORE_SCALE], nyugyoku, 1).decode(indices, flags, batch)
    return batch


def pack_positions(hcps: NDArray[np.uint8], *, nyugyoku: bool = False) -> NDArray[np.uint8]:
    """[n, 32] hcps to [n, 664] packed network inputs."""
    packed = np.empty((len(hcps), PACKED_BYTES), np.uint8)
    pack_hcps(np.ascontiguousarray(hcps), nyugyoku, packed)
    return packed
