"""Weights in the order that the kernels read them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK = 16
_G = np.array([[3, 0, 0], [-3, -3, -3], [1, -1, 1], [1, 2, 4], [0, 0, 6]])  # see winograd.h


def padded(channels: int) -> int:
    return -(-channels // BLOCK) * BLOCK


def _pad(weights: NDArray[Any]) -> NDArray[Any]:
    extra = [(0, padded(size) - size) for size in weights.shape[:2]]
    return np.pad(weights, [*extra, (0, 0)])


def for_convolution(weights: NDArray[Any], *, integer: bool, paired: bool) -> NDArray[Any]:
    """[outputs, inputs, 3, 3] -> [block, point, inputs / step, BLOCK, step]."""
    taps = _pad(weights.reshape(*weights.shape[:2], 9).astype(np.float32))
    transform = np.kron(_G, _G) / (1 if integer else 36)
    # Float32 holds these small whole numbers exactly.
    points = (taps.reshape(-1, 9) @ transform.T.astype(np.float32)).astype(
        np.int16 if integer else np.float32
    )
    step = 1 if not integer else 2 if paired else taps.shape[1]
    blocks: NDArray[Any] = points.reshape(len(taps) // BLOCK, BLOCK, -1, step, 25)
    return blocks.transpose(0, 4, 2, 1, 3)


def for_stem(weights: NDArray[Any], *, integer: bool) -> NDArray[Any]:
    """[outputs, planes, 3, 3] -> [plane, tap from the last to the first, outputs]."""
    taps = _pad(weights.reshape(*weights.shape[:2], 9).astype(np.int16 if integer else np.float32))
    return taps[:, :, ::-1].transpose(1, 2, 0)


def for_dense(weights: NDArray[Any]) -> NDArray[np.float32]:
    """[outputs, inputs, rows] -> [block, rows, inputs, BLOCK]."""
    whole = _pad(weights.astype(np.float32))
    return whole.reshape(-1, BLOCK, *whole.shape[1:]).transpose(0, 3, 2, 1)
