"""Makes the steps that have weights: in integers if both the input and the weights are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.fused.patterns import Weights
from dlshogi_py.inference.fused.steps import (
    MAX_INT8_DEPTH,
    MAX_INT8_INPUTS,
    SQUARES,
    Kind,
    Numbers,
    Step,
    Tensor,
)


def floats(tensor: Tensor) -> Tensor:
    if not tensor.levels:
        return tensor
    step = tensor.step
    return Tensor(Step(Kind.DEQUANTIZE, step.rows, step.channels, tensor, scale=step.level_step))


def stem(board: Tensor, weights: Weights, bias: Numbers) -> Step:
    step = board.step.level_step
    # What a set bit has become.
    one = min(round(1 / step), 127 - board.step.zero_point) * step if board.levels else 1.0
    if board.levels and weights.steps is not None:
        kind, values, scale = Kind.STEM_INT8, weights.values, one * weights.steps
    else:
        kind, values, scale = Kind.STEM_FLOAT, weights.real(), np.full(len(weights.values), one)
    margin = int(values.shape[2] == 1)
    taps = np.pad(values, [(0, 0), (0, 0), (margin, margin), (margin, margin)])
    return Step(kind, SQUARES, len(taps), None, taps, scale, bias)


def convolution(source: Tensor, weights: Weights, bias: Numbers) -> Step:
    """Of 3x3."""
    outputs, inputs = weights.values.shape[:2]
    # With a zero point a level may be twice as far from zero, so only half as many fit a sum.
    fits = not source.step.zero_point or 2 * inputs <= MAX_INT8_INPUTS
    if source.levels and weights.steps is not None and fits:
        scale = weights.steps * source.step.level_step
        return Step(Kind.CONV_INT8, SQUARES, outputs, source, weights.values, scale, bias)
    return Step(Kind.CONV_FLOAT, SQUARES, outputs, floats(source), weights.real(), bias=bias)


def dense(source: Tensor, weights: Weights, rows: int, scale: float, bias: Numbers) -> Step:
    outputs = len(weights.values)
    shape = (outputs, source.step.channels, -1)
    if source.levels and weights.steps is not None and weights.values[0].size <= MAX_INT8_DEPTH:
        steps = scale * weights.steps * source.step.level_step
        matrix = weights.values.reshape(shape)
        return Step(Kind.DENSE_INT8, rows, outputs, source, matrix, steps, bias)
    matrix = weights.real().reshape(shape)
    return Step(Kind.DENSE, rows, outputs, floats(source), matrix, scale, bias)


def picked(parts: Sequence[tuple[Tensor, NDArray[np.intp]]]) -> Step | None:
    """One layer that gives these channels of each tensor, in this order, by picking its weights.

    None unless the tensors are layers of one shape on one input, with nothing added to them.
    """
    first, weights = parts[0][0].step, []
    for tensor, channels in parts:
        step = tensor.step
        if tensor.levels or step.weights is None or first.weights is None:
            return None
        alike = step.weights.shape[1:] == first.weights.shape[1:] and all(
            getattr(step, name) == getattr(first, name)
            for name in ("kind", "source", "rows", "by_rank", "activation")
        )
        if not alike or step.embedding is not None or step.inputs[step.source is not None :]:
            return None
        weights.append(step.weights[channels])

    def joined(name: str) -> NDArray[np.float64]:
        return np.concatenate(
            [np.broadcast_to(getattr(x.step, name), x.step.channels)[some] for x, some in parts]
        ).astype(np.float64)

    return replace(
        first,
        channels=sum(map(len, weights)),
        weights=np.concatenate(weights),
        scale=joined("scale"),
        bias=joined("bias"),
        slope=joined("slope"),
        level_step=0.0,
        zero_point=0,
    )
