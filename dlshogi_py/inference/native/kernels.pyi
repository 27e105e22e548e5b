import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.direct import DirectRunner
from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.inference.native.layout import Program

CAPABILITIES: frozenset[str]  # the names of processor.h that this processor has

def can_run(name: str) -> bool:
    """Whether that set is built and runs here. For AMX, this asks the system for the tiles."""

class Runner(DirectRunner):
    """One thread's use of a program, on `memory` of its own."""

    def __init__(self, program: Program, memory: NDArray[np.uint8], slot: Slot) -> None: ...
    def run(self, count: int, first_layer: int = 0, layer_count: int = ...) -> None:
        """Without the GIL, and allocating nothing. A part of the layers is for timing them."""

def direct_sums(
    board: NDArray[np.int16], weights: NDArray[np.int16], sums: NDArray[np.int64]
) -> None: ...
