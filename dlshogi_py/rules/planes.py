"""Unpacks bit-packed positions (see features.pxd) into the network's two inputs."""

import numpy as np
from numpy.typing import NDArray

BOARD_PLANES = 62
HAND_PLANES = 57
AOBAZERO_HAND_PLANES = 86
NYUGYOKU_HAND_PLANES = 119
KNOWN_HAND_PLANES = (HAND_PLANES, AOBAZERO_HAND_PLANES, NYUGYOKU_HAND_PLANES)


def _unpack_bits(packed: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """[n, 664] bytes to [n, 83, 64] zeros and ones: 81 squares, then input2 in two rows."""
    return np.unpackbits(packed, axis=1, bitorder="little").reshape(len(packed), 83, 64)


def unpack_planes(
    packed: NDArray[np.uint8], hand_planes: int = HAND_PLANES
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """[n, 664] bytes to input1 [n, 62, 9, 9] and input2 [n, hand_planes, 9, 9]."""
    count = len(packed)
    bits = _unpack_bits(packed)
    input1 = np.empty((count, BOARD_PLANES, 81), np.float32)
    input1[:] = bits[:, :81, :BOARD_PLANES].transpose(0, 2, 1)
    input2 = np.empty((count, hand_planes, 81), np.float32)
    input2[:] = bits[:, 81:].reshape(count, 128, 1)[:, :hand_planes].astype(np.float32)
    return input1.reshape(count, BOARD_PLANES, 9, 9), input2.reshape(count, hand_planes, 9, 9)
