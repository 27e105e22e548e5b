from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.batches import SampleBatch
from dlshogi_py.data.samples import Samples
from dlshogi_py.data.scale import Scale

class Decoder:
    """Over `parts` end to end, each with the scale of its scores."""

    def __init__(
        self,
        parts: Sequence[Samples],
        scales: Sequence[Scale],
        hand_planes: int,
        temperature: float,
    ) -> None: ...
    def decode(
        self,
        indices: NDArray[np.int64],
        mirrored: NDArray[np.uint8],
        batch: SampleBatch,
        legal: NDArray[np.int16] | None = None,
    ) -> None:
        """Each row of `legal` gets the labels of the moves that a search considers, then -1s."""

def pack_hcps(
    hcps: NDArray[np.uint8],
    move_numbers: NDArray[np.intc],
    hand_planes: int,
    packed: NDArray[np.uint8],
) -> None: ...
