import numpy as np
from numpy.typing import NDArray

def unpack_into(
    packed: NDArray[np.uint8],
    shown: NDArray[np.uint8],
    input1: NDArray[np.float32],
    input2: NDArray[np.float32],
) -> None:
    """`shown` is what the planes hold now, and is kept so. All three may start as zeros."""
