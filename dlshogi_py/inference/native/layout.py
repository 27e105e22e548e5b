"""Gives each step's constants and tensors their places, as layer.h describes."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.fused.memory import ALIGNMENT, Constants, place_tensors
from dlshogi_py.inference.fused.steps import SQUARES, Kind, Numbers, Step, Tensor
from dlshogi_py.inference.native.weights import BLOCK, for_convolution, for_dense, for_stem, padded

_NONE = -1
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


def _for_each_channel(numbers: Numbers, count: int) -> NDArray[np.float32]:
    values = np.zeros(padded(count), np.float32)
    values[:count] = numbers
    return values


def _scratch_bytes(steps: Sequence[Step], group: int) -> int:
    widest = max((_inputs(step) for step in steps if step.kind in _CONVOLUTIONS), default=0)
    convolving = 25 * (4 * (9 * group + 1) * (BLOCK + widest) + ALIGNMENT)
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
    step: Step, constants: Constants, places: dict[Tensor, int], kernels: Kernels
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
        *(step.kind, step.activation, step.rows, _inputs(step), outputs),
        *(-128 - step.zero_point, weights),
        *(constants.add(_for_each_channel(numbers, count)) for numbers in each),
        *(_NONE if tensor is None else places.get(tensor, _NONE) for tensor in tensors),
    ]


def lay_out(steps: Sequence[Step], group: int, *, kernels: Kernels) -> Program:
    def bytes_of(tensor: Tensor) -> int:
        return group * tensor.step.rows * padded(tensor.step.channels) * (2 if tensor.levels else 4)

    constants = Constants()
    places, scratch = place_tensors(steps, bytes_of)
    layers = np.array([_row(step, constants, places, kernels) for step in steps], np.int64)
    size = scratch + _scratch_bytes(steps, group)
    return Program(layers, constants.joined(), places, scratch, size, group, kernels)
