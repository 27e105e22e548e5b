import numpy as np
from numpy.typing import NDArray

def shuffle(draws: NDArray[np.int64], count: int, seed: int, window: int) -> None:
    """Replace the numbers of draws, counted over all passes, with those of their samples."""
