"""Weights in the order that the kernels read them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.fused.steps import SQUARES, Attention, on_board_sums
from dlshogi_py.inference.native.kernel_sets import KernelSet

BLOCK = 16
STEM_WIDTH = 64  # see stem.h
WIDE_PANEL = 64  # see inner_products.h
QUERIES = 96  # see attention.h
TILE_DEPTH, TILE_PANEL = 64, 32  # see tile_product.h
_G = np.array([[3, 0, 0], [-3, -3, -3], [1, -1, 1], [1, 2, 4], [0, 0, 6]])  # see winograd.h


def padded(channels: int, multiple: int = BLOCK) -> int:
    return -(-channels // multiple) * multiple


def _taps(weights: NDArray[Any], dtype: type, multiples: tuple[int, int]) -> NDArray[Any]:
    """As [outputs, inputs, taps], with the first two padded."""
    extra = [
        (0, padded(size, each) - size) for size, each in zip(weights.shape, multiples, strict=False)
    ]
    return np.pad(weights.reshape(*weights.shape[:2], -1).astype(dtype), [*extra, (0, 0)])


def _panels(matrices: NDArray[Any], kernels: KernelSet, wide: int = 0) -> NDArray[Any]:
    """[outputs, products, depth] -> [panel, product, depth / step, outputs of the panel, step].

    The first `wide` outputs are in panels of WIDE_PANEL.
    """
    _, products, depth = matrices.shape
    step = {4: 1, 2: kernels.word_step or depth, 1: kernels.byte_step}[matrices.itemsize]
    starts = [*range(0, wide, WIDE_PANEL), *range(wide, len(matrices), kernels.panel)]
    panels = np.split(matrices, starts[1:])
    return np.concatenate(
        [x.reshape(len(x), products, -1, step).transpose(1, 2, 0, 3).reshape(-1) for x in panels]
    )


def for_winograd(
    weights: NDArray[Any], kernels: KernelSet, *, integer: bool
) -> dict[str, NDArray[Any]]:
    """From [outputs, inputs, 3, 3], by their fields in `Layer`."""
    taps = _taps(weights, np.float32, (BLOCK, BLOCK))
    transform = np.kron(_G, _G) / (1 if integer else 36)
    # Float32 holds these small whole numbers exactly.
    points = transform.astype(np.float32) @ taps.transpose(0, 2, 1)
    if not (integer and kernels.inner_products and taps.shape[1] % 32 == 0):
        return {"weights": _panels(points.astype(np.int16) if integer else points, kernels)}
    fours = points.reshape(len(taps), 25, -1, 4, 4)[..., :3, :]  # the first 12 of each 16 inputs
    terms = (fours[..., :2].astype(np.float64) * fours[..., 2:]).sum(axis=(2, 3, 4))
    return {
        "weights": _panels(points.astype(np.int16), kernels, len(taps) // WIDE_PANEL * WIDE_PANEL),
        "first_sums": (-terms.T).astype(np.int64).astype(np.int32),  # wraps, as the sums do
    }


def for_dense(weights: NDArray[Any], kernels: KernelSet, *, integer: bool) -> NDArray[Any]:
    """From [outputs, inputs, taps], or [outputs, inputs, 3, 3]."""
    dtype = np.float32 if not integer else np.int8 if kernels.byte_step else np.int16
    taps = _taps(weights, dtype, (BLOCK, BLOCK))
    return _panels(taps.transpose(0, 2, 1).reshape(len(taps), 1, -1), kernels)


def for_tiles(weights: NDArray[Any]) -> NDArray[np.int8]:
    """[outputs, inputs, 3, 3] or [outputs, inputs, taps] -> [panel, step, block, 16, BLOCK, 4].

    A step is 64 inputs. Each tap of a 3x3 layer starts a new one, and a dense layer's run on.
    """
    taps = _taps(weights, np.int8, (BLOCK, TILE_DEPTH if weights.ndim == 4 else BLOCK))
    rows = taps.transpose(0, 2, 1).reshape(len(taps), -1)
    rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % TILE_DEPTH)])
    blocks = rows.reshape(len(rows) // BLOCK, BLOCK, -1, TILE_DEPTH // 4, 4)
    panels = np.split(blocks, range(0, len(blocks), TILE_PANEL // BLOCK)[1:])
    return np.concatenate([x.transpose(2, 0, 3, 1, 4).reshape(-1) for x in panels])


def for_flattened(
    weights: NDArray[Any], kernels: KernelSet
) -> tuple[NDArray[np.int16], NDArray[np.float64]]:
    """[outputs, inputs, taps] as the words of flattened.h, and each output's step."""
    rows = weights.transpose(0, 2, 1).reshape(len(weights), -1).astype(np.float64)
    steps = np.maximum(np.linalg.norm(rows, axis=1) / 65_000, np.abs(rows).max(axis=1) / 32_767)
    words = np.rint(rows / np.where(steps, steps, 1)[:, None])
    return _panels(_taps(words, np.int16, (BLOCK, BLOCK)).transpose(0, 2, 1), kernels), steps


def first_sums(weights: NDArray[Any], shift: int) -> NDArray[np.int32]:
    """What undoes adding `shift` to every input. For 3x3, each kind of square has its row."""
    totals = weights.sum(axis=1, dtype=np.float64).astype(np.int64)
    totals = on_board_sums(totals).reshape(9, -1) if weights.ndim == 4 else totals.sum(axis=1)[None]
    return np.pad(-shift * totals, [(0, 0), (0, -len(weights) % BLOCK)]).astype(np.int32)


def for_stem(weights: NDArray[Any], *, integer: bool) -> NDArray[Any]:
    """[outputs, planes, side, side] -> [outputs / STEM_WIDTH, plane, tap, STEM_WIDTH]."""
    taps = _taps(weights, np.int16 if integer else np.float32, (STEM_WIDTH, 64))
    return taps.reshape(-1, STEM_WIDTH, *taps.shape[1:]).transpose(0, 2, 3, 1)


def for_attention(attention: Attention, channels: int) -> dict[str, NDArray[np.float32]]:
    """By their fields in `Layer`. The kernel's softmax takes powers of two."""
    constants = {"weights": np.broadcast_to(attention.weights, channels) / math.log(2)}
    if attention.bias is not None:
        by_key = attention.bias.transpose(0, 2, 1) / math.log(2)
        constants["score_bias"] = np.pad(by_key, [(0, 0), (0, 0), (0, QUERIES - SQUARES)])
    if attention.epsilon is not None:
        constants["epsilon"] = np.array([attention.epsilon])
    return {name: values.astype(np.float32) for name, values in constants.items()}
