"""Gives each step's constants and tensors their places, as layer.h describes."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.fused.steps import SQUARES, Kind, Numbers, Step, Tensor
from dlshogi_py.inference.native.weights import BLOCK, for_convolution, for_dense, for_stem, padded

_NONE = -1
_ALIGNMENT = 64
_CONVOLUTIONS = (Kind.CONV_INT8, Kind.CONV_FLOAT)


class Kernels(IntEnum):
    PORTABLE = 0
    AVX2 = 1
    AVX512 = 2


@dataclass(frozen=True)
class Program:
    layers: NDArray[np.int64]  # a row is a `struct Layer`
    constants: NDArray[np.uint8]
    places: dict[Tensor, int]
    scratch: int
    memory_bytes: int  # that each thread needs
    group: int  # positions that go through the network together
    kernels: Kernels  # the portable ones order their weights differently


def _rounded_up(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    block = np.zeros(size + _ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % _ALIGNMENT :][:size]


class _Constants:
    def __init__(self) -> None:
        self._parts: list[tuple[int, NDArray[Any]]] = []
        self._size = 0

    def add(self, values: NDArray[Any]) -> int:
        self._parts.append((self._size, values))
        self._size += _rounded_up(values.nbytes)
        return self._parts[-1][0]

    def add_each(self, numbers: Numbers, count: int) -> int:
        values = np.zeros(padded(count), np.float32)
        values[:count] = numbers
        return self.add(values)

    def joined(self) -> NDArray[np.uint8]:
        block = aligned_bytes(self._size)
        for start, values in self._parts:
            block[start : start + values.nbytes].view(values.dtype).reshape(values.shape)[:] = (
                values
            )
        return block


def _place_tensors(steps: Sequence[Step], group: int) -> tuple[dict[Tensor, int], int]:
    """A tensor that has been read for the last time gives its place up, which spares the cache."""
    last_read = {tensor: step for step in steps for tensor in step.inputs}
    places: dict[Tensor, int] = {}
    vacant: dict[int, list[int]] = {}
    end = 0

    def size(tensor: Tensor) -> int:
        numbers = group * tensor.step.rows * padded(tensor.step.channels)
        return _rounded_up(numbers * (2 if tensor.levels else 4))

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


def _scratch_bytes(steps: Sequence[Step], group: int) -> int:
    widest = max((_inputs(step) for step in steps if step.kind in _CONVOLUTIONS), default=0)
    convolving = 25 * (4 * (9 * group + 1) * (BLOCK + widest) + _ALIGNMENT)
    stem = 4 * 11 * 11 * max(padded(step.channels) for step in steps)
    return max(convolving, stem, 4 * group * SQUARES * BLOCK)


def _inputs(step: Step) -> int:
    if step.source is None:
        return 0
    flattened = step.kind == Kind.DENSE and step.rows == 1
    return padded(step.source.step.channels) * (step.source.step.rows if flattened else 1)


def _ordered(step: Step, weights: NDArray[Any], kernels: Kernels) -> NDArray[Any]:
    if step.kind == Kind.DENSE:
        return for_dense(weights)
    if step.kind in _CONVOLUTIONS:
        paired = kernels != Kernels.PORTABLE
        return for_convolution(weights, integer=step.kind == Kind.CONV_INT8, paired=paired)
    return for_stem(weights, integer=step.kind == Kind.STEM_INT8)


def _row(
    step: Step, constants: _Constants, places: dict[Tensor, int], kernels: Kernels
) -> list[int]:
    weights = (
        _NONE if step.weights is None else constants.add(_ordered(step, step.weights, kernels))
    )
    is_output = step.kind in (Kind.POLICY, Kind.VALUE)
    outputs = step.channels if is_output else padded(step.channels)
    skip = step.skip
    skip_step = 0.0 if skip is None else skip.step.level_step
    steps_in_one = 1 / step.level_step if step.level_step else 0.0
    each = (step.scale, step.bias, step.slope, skip_step, steps_in_one)
    count = step.channels * (step.rows if is_output else 1)
    skips = (None, skip) if skip is not None and skip.levels else (skip, None)
    tensors = (step.source, step.gate, step.shift, *skips, Tensor(step), Tensor(step, levels=True))
    return [
        *(step.kind, step.activation, step.rows, _inputs(step), outputs, weights),
        *(constants.add_each(numbers, count) for numbers in each),
        *(_NONE if tensor is None else places.get(tensor, _NONE) for tensor in tensors),
    ]


def lay_out(steps: Sequence[Step], group: int, *, kernels: Kernels) -> Program:
    constants = _Constants()
    places, scratch = _place_tensors(steps, group)
    layers = np.array([_row(step, constants, places, kernels) for step in steps], np.int64)
    size = scratch + _scratch_bytes(steps, group)
    return Program(layers, constants.joined(), places, scratch, size, group, kernels)
