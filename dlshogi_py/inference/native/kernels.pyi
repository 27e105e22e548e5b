import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.direct import DirectRunner
from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.inference.native.layout import Program

CAPABILITIES: frozenset[str]  # the names of processor.h that this processor has
RUNNABLE: dict[str, int]  # the sets of kernels that are built and can run here

class Runner(DirectRunner):
    """One thread's use of a program, on `memory` of its own."""

    def __init__(self, program: Program, memory: NDArray[np.uint8], slot: Slot) -> None: ...
    def run(self, count: int, first_layer: int = 0, layer_count: int = ...) -> None:
        """Without the GIL, and allocating nothing. A part of the layers is for timing them."""

def direct_sums(
    board: NDArray[np.int16], weights: NDArray[np.int16], sums: NDArray[np.int64]
) -> None: ...
