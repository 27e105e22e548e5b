"""Gives each step's constants and tensors their places, as layer.h describes."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.fused.memory import ALIGNMENT, Constants
from dlshogi_py.inference.fused.steps import (
    DENSE_KINDS,
    INTEGER_KINDS,
    SQUARES,
    Kind,
    Numbers,
    Step,
    Tensor,
)
from dlshogi_py.inference.native.kernel_sets import TILE_ROWS, KernelSet
from dlshogi_py.inference.native.tiling import (
    is_on_tiles,
    levels_in_tiles,
    place_over_skips,
    tile_bytes,
)
from dlshogi_py.inference.native.weights import (
    QUERIES,
    STEM_WIDTH,
    WIDE_PANEL,
    first_sums,
    for_attention,
    for_dense,
    for_flattened,
    for_stem,
    for_tiles,
    for_winograd,
    padded,
)

_NONE = -1
_OPTIONAL_CONSTANTS = ("weights", "embedding", "first_sums", "score_bias", "epsilon")
_STEMS = (Kind.STEM_INT8, Kind.STEM_FLOAT)
_CONVOLUTIONS = (Kind.CONV_INT8, Kind.CONV_FLOAT)


@dataclass(frozen=True)
class Program:
    layers: list[dict[str, int]]  # the fields of each `struct Layer`
    constants: NDArray[np.uint8]
    places: dict[Tensor, int]
    scratch: int
    memory_bytes: int  # that each thread needs
    group: int  # positions that go through the network together
    kernels: KernelSet


def _for_each_channel(numbers: Numbers, count: int) -> NDArray[np.float32]:
    values = np.zeros(padded(count), np.float32)
    values[:count] = numbers
    return values


def _least_level(step: Step) -> int:
    return -128 - step.zero_point


def _is_direct(step: Step, kernels: KernelSet) -> bool:
    return step.kind == Kind.CONV_INT8 and not kernels.winograd


def _scratch_bytes(layer: dict[str, int], group: int, panel: int) -> int:
    """Where the kind of number varies, this counts four bytes for each."""
    if layer["on_tiles"]:
        taps = 1 if layer["rows"] == SQUARES else layer["tap_count"]
        depth = taps * layer["inputs"] or 1  # the stem has no source
        return 0 if layer["source_in_tiles"] else tile_bytes(layer["rows"], depth, group)
    if layer["direct"]:
        return (group + 1) * SQUARES * (8 * panel + 9 * layer["inputs"])
    if layer["kind"] in _CONVOLUTIONS:
        return 25 * (4 * 9 * group * (WIDE_PANEL + layer["inputs"]) + 2 * ALIGNMENT)
    if layer["kind"] in DENSE_KINDS:
        return 4 * (group * layer["rows"] + 1) * (panel + layer["tap_count"] * layer["inputs"])
    if layer["kind"] in _STEMS:
        set_bits = SQUARES * 64 * (math.isqrt(layer["tap_count"]) + 1)
        return 4 * (SQUARES * STEM_WIDTH + set_bits) + ALIGNMENT
    if layer["kind"] == Kind.ATTENTION:
        head = padded(layer["head_channels"]) * (QUERIES + 2 * panel)
        return 4 * (SQUARES * layer["outputs"] + head)
    return 0


def _weights(step: Step, kernels: KernelSet, in_words: bool) -> dict[str, NDArray[Any]]:
    integer = step.kind in INTEGER_KINDS
    if step.attention is not None:
        return for_attention(step.attention, step.channels)
    if step.weights is None:
        return {}
    if in_words:
        words, steps = for_flattened(step.weights, kernels)
        return {"weights": words, "scale": _for_each_channel(steps * step.scale, step.channels)}
    if is_on_tiles(step, kernels):
        shift = step.source.step.zero_point if step.source else 0
        return {"weights": for_tiles(step.weights), "first_sums": first_sums(step.weights, shift)}
    if step.source is None:
        return {"weights": for_stem(step.weights, integer=integer)}
    if step.kind in _CONVOLUTIONS and not _is_direct(step, kernels):
        return for_winograd(step.weights, kernels, integer=integer)
    constants = {"weights": for_dense(step.weights, kernels, integer=integer)}
    if integer and kernels.byte_step:
        shift = kernels.least_byte - _least_level(step.source.step)
        constants["first_sums"] = first_sums(step.weights, shift)
    return constants


def _constants(step: Step, kernels: KernelSet, in_words: bool) -> dict[str, NDArray[Any]]:
    each = {
        "scale": step.scale,
        "bias": step.bias,
        "slope": step.slope,
        "skip_step": 0.0 if step.skip is None else step.skip.step.level_step,
        "out_steps_in_one": 1 / step.level_step if step.level_step else 0.0,
    }
    count = step.channels * (step.rows if step.kind in (Kind.POLICY, Kind.VALUE) else 1)
    constants = {name: _for_each_channel(x, count) for name, x in each.items()}
    if step.embedding is not None:
        extra = padded(step.channels) - step.channels
        constants["embedding"] = np.pad(step.embedding.astype(np.float32), [(0, 0), (0, extra)])
    return constants | _weights(step, kernels, in_words)


def _tensors(step: Step) -> dict[str, Tensor | None]:
    names = ("source", "gate", "shift", "file_shift", "rank_shift", "factor")
    skips_levels = step.skip is not None and step.skip.levels
    return {
        **{name: getattr(step, name) for name in names},
        "skip": None if skips_levels else step.skip,
        "skip_levels": step.skip if skips_levels else None,
        "out": Tensor(step),
        "out_levels": Tensor(step, levels=True),
    }


def _layer(
    step: Step,
    constants: Constants,
    places: dict[Tensor, int],
    kernels: KernelSet,
    int8: bool,
    in_tiles: Collection[Tensor],
) -> dict[str, int]:
    kind = step.kind
    source, attention = step.source, step.attention
    flattens = kind == Kind.DENSE and source is not None and source.step.rows == SQUARES * step.rows
    in_words = int8 and flattens and kernels.word_step != 0
    return {
        "kind": kind,
        "activation": step.activation,
        "rows": step.rows,
        "inputs": padded(source.step.channels) if source else 0,
        "outputs": step.channels if kind in (Kind.POLICY, Kind.VALUE) else padded(step.channels),
        "by_rank": step.by_rank,
        "direct": _is_direct(step, kernels),
        "tap_count": 0 if step.weights is None else math.prod(step.weights.shape[2:]),
        "word_inputs": source.step.channels if source and in_words else 0,
        "on_tiles": is_on_tiles(step, kernels),
        "source_in_tiles": source in in_tiles,
        "out_in_tiles": Tensor(step, levels=True) in in_tiles,
        "least_level": _least_level(step),
        "least_source_level": _least_level(source.step) if source else 0,
        "heads": attention.heads if attention else 0,
        "head_channels": step.channels // attention.heads if attention else 0,
        "gated": attention is not None and attention.gated,
        **dict.fromkeys(_OPTIONAL_CONSTANTS, _NONE),
        **{name: constants.add(x) for name, x in _constants(step, kernels, in_words).items()},
        **{name: places.get(x, _NONE) if x else _NONE for name, x in _tensors(step).items()},
    }


def lay_out(steps: Sequence[Step], group: int, *, kernels: KernelSet) -> Program:
    if kernels.tiles and group > TILE_ROWS:
        raise ValueError(f"the tiles take at most {TILE_ROWS} positions together")
    in_tiles = levels_in_tiles(steps, kernels)

    def bytes_of(tensor: Tensor) -> int:
        if tensor in in_tiles:
            return tile_bytes(SQUARES, tensor.step.channels, group)
        return group * tensor.step.rows * padded(tensor.step.channels) * (2 if tensor.levels else 4)

    constants = Constants()
    places, scratch = place_over_skips(steps, kernels, bytes_of)
    int8 = any(step.kind in INTEGER_KINDS for step in steps)
    layers = [_layer(step, constants, places, kernels, int8, in_tiles) for step in steps]
    size = scratch + max(_scratch_bytes(layer, group, kernels.panel) for layer in layers)
    return Program(layers, constants.joined(), places, scratch, size, group, kernels)
