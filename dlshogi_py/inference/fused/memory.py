"""Places a network's constants in one block of memory, and its tensors in another."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.fused.steps import Step, Tensor

ALIGNMENT = 64  # a CPU's cache line, and more than a GPU's widest load needs


def _rounded_up(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    block = np.zeros(size + ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % ALIGNMENT :][:size]


class Constants:
    def __init__(self) -> None:
        self._parts: list[tuple[int, NDArray[Any]]] = []
        self._size = 0

    def add(self, values: NDArray[Any]) -> int:
        """Returns their offset in bytes."""
        self._parts.append((self._size, values))
        self._size += _rounded_up(values.nbytes)
        return self._parts[-1][0]

    def joined(self) -> NDArray[np.uint8]:
        block = aligned_bytes(self._size)
        for start, values in self._parts:
            block[start : start + values.nbytes].view(values.dtype).reshape(values.shape)[:] = (
                values
            )
        return block


def place_tensors(
    steps: Sequence[Step], bytes_of: Callable[[Tensor], int]
) -> tuple[dict[Tensor, int], int]:
    """The offset of each tensor that some step reads, and the bytes that they need in all.

    A tensor that has been read for the last time gives its place up, which spares the cache.
    """
    last_read = {tensor: step for step in steps for tensor in step.inputs}
    places: dict[Tensor, int] = {}
    vacant: dict[int, list[int]] = {}
    end = 0

    def size(tensor: Tensor) -> int:
        return _rounded_up(bytes_of(tensor))

    for step in steps:
        for tensor in (Tensor(step), Tensor(step, levels=True)):
            if tensor in last_read and vacant.get(size(tensor)):
                places[tensor] = vacant[size(tensor)].pop()
            elif tensor in last_read:
                places[tensor], end = end, end + size(tensor)
        for tensor in dict.fromkeys(step.inputs):
            if last_read[tensor] is step:
                vacant.setdefault(size(tensor), []).append(places[tensor])
    return places, end
