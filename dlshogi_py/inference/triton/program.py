"""Turns fused steps into calls of the kernels, with a place in memory for every argument."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.fused.fusion import fuse
from dlshogi_py.inference.fused.memory import Constants, place_tensors
from dlshogi_py.inference.fused.steps import (
    DENSE_KINDS,
    INTEGER_KINDS,
    SQUARES,
    Activation,
    Kind,
    Step,
    Tensor,
    on_board_sums,
)
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT, as_half
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.simplify import simplify
from dlshogi_py.rules.planes import BOARD_PLANES

CONSTANTS, SCRATCH = "constants", "scratch"  # the blocks of memory beside a lane's buffers
_CHANNEL_BLOCK = 32  # the depth of one INT8 tensor-core instruction
_RESULTS = {Kind.POLICY: (OUTPUTS[0], "fp16"), Kind.VALUE: (OUTPUTS[1], "fp32")}
_STEMS = (Kind.STEM_INT8, Kind.STEM_FLOAT)
_ITEM_BYTES = {"i8": 1, "fp16": 2, "fp32": 4, "i32": 4}


@dataclass(frozen=True)
class Pointer:
    block: str
    offset: int
    item: str  # Triton's name for the type that it points to


@dataclass(frozen=True)
class Variant:
    """A kernel with all that is fixed when it is compiled, but for the tile. Layers share these."""

    kernel: str
    items: tuple[tuple[str, str | None], ...]  # each pointer's type, in the kernel's order
    settings: tuple[tuple[str, int | str], ...]

    def __getitem__(self, name: str) -> Any:
        return dict((*self.items, *self.settings))[name]


@dataclass(frozen=True)
class Call:
    step: Step
    variant: Variant
    pointers: dict[str, Pointer]  # those that are not None

    def addresses(self, blocks: Mapping[str, int]) -> dict[str, int]:
        return {name: blocks[at.block] + at.offset for name, at in self.pointers.items()}


@dataclass(frozen=True)
class Program:
    calls: list[Call]
    constants: NDArray[np.uint8]
    scratch_bytes: int  # that each lane needs

    @property
    def precision(self) -> str:
        return "int8" if any(call.step.kind in INTEGER_KINDS for call in self.calls) else "fp16"


def padded(channels: int) -> int:
    return -(-channels // _CHANNEL_BLOCK) * _CHANNEL_BLOCK


def _item_of(tensor: Tensor) -> str:
    if tensor.levels:
        return "i8"
    if tensor.step.activation == Activation.RAW_SUMS:
        return "i32"
    # Vectors are small, and a gate's or the value's error would reach a whole position.
    return "fp32" if tensor.step.rows == 1 else "fp16"


def _matrix(step: Step, weights: NDArray[Any]) -> NDArray[Any]:
    """[outputs, inputs, ...] -> [outputs, taps, depth], with the inputs last, as in a tensor."""
    taps = weights.reshape(*weights.shape[:2], -1)
    taps = np.pad(taps, [*((0, padded(size) - size) for size in taps.shape[:2]), (0, 0)])
    taps = taps.astype(np.int8) if step.kind in INTEGER_KINDS else as_half(taps.astype(np.float32))
    ordered = taps.transpose(0, 2, 1)
    # A dense layer takes consecutive rows, such as a file's or a whole board's, as one.
    is_one_row = step.kind in DENSE_KINDS and not step.by_rank
    return ordered.reshape(len(taps), 1, -1) if is_one_row else ordered


def _offsets(step: Step) -> NDArray[np.int32] | None:
    """For each kind of square, minus the zero point times the weights that fall on the board."""
    if step.kind not in INTEGER_KINDS or step.source is None or not step.source.step.zero_point:
        return None
    assert step.weights is not None
    taps = step.weights.sum(axis=1, dtype=np.int64)
    sums = taps.sum(axis=1)[None, None] if step.kind == Kind.DENSE_INT8 else on_board_sums(taps)
    extra = [(0, 0), (0, 0), (0, padded(step.channels) - step.channels)]
    return np.pad(-step.source.step.zero_point * sums, extra).astype(np.int32)


def _factors(step: Step) -> NDArray[np.float32]:
    bias = step.bias
    if step.kind == Kind.DEQUANTIZE and step.source is not None:
        bias = bias - step.source.step.zero_point * step.scale
    rows = np.zeros((3, padded(step.channels)))
    for target, numbers in zip(rows, (step.scale, bias, step.slope), strict=True):
        target[: step.channels] = numbers
    skip = (step.skip.step.level_step, step.skip.step.zero_point) if step.skip else (0, 0)
    return np.array([*rows.flat, *skip, 1 / (step.level_step or 1), step.zero_point], np.float32)


def _call(
    step: Step,
    source: Tensor | None,
    result: Step | None,
    places: Mapping[Tensor, int],
    constants: Constants,
) -> Call:
    """With no `source` it unpacks the input.

    `result` is the output of the network that `step` feeds, which it then writes itself.
    """

    def tensor(which: Tensor | None) -> Pointer | None:
        if which is None or which not in places:
            return None
        return Pointer(SCRATCH, places[which], _item_of(which))

    def constant(values: NDArray[Any]) -> Pointer:
        item = {"int8": "i8", "int32": "i32", "float16": "fp16", "float32": "fp32"}[
            values.dtype.name
        ]
        return Pointer(CONSTANTS, constants.add(values), item)

    pointers = {"source": tensor(source) if source else Pointer(PACKED_INPUT, 0, "i32")}
    settings: dict[str, int | str] = {
        "ROWS": step.rows,
        "WIDTH": padded(step.channels),
        "CHANNELS": 0 if result is None else step.channels,
        "ACTIVATION": int(step.activation),
    }
    kernel = "gather" if step.weights is None else "product"
    if step.attention is not None and step.source is not None:
        kernel, about = "attention", step.attention
        pointers["weights"] = constant(np.full(step.channels, about.weights, np.float32))
        for name, values in (("score_bias", about.bias), ("epsilon", about.epsilon)):
            pointers[name] = None if values is None else constant(np.array(values, "f4", ndmin=1))
        settings |= {"HEADS": about.heads, "SIZE": step.channels // about.heads}
        settings |= {"GATED": about.gated, "SOURCE_WIDTH": padded(step.source.step.channels)}
    elif step.weights is None:
        settings |= {
            "PACKED": source is None,
            "POOL": {Kind.MEAN: "sum", Kind.MAX: "max"}.get(step.kind, ""),
        }
    else:
        matrix = _matrix(step, step.weights)
        pointers["weights"] = constant(matrix)
        pointers["offsets"] = None if (offsets := _offsets(step)) is None else constant(offsets)
        settings |= {"TAPS": matrix.shape[1], "DEPTH": matrix.shape[2]}
        settings["SIDE"] = 0 if step.kind in DENSE_KINDS else step.weights.shape[2]
    embedding = None
    if step.embedding is not None:
        extra = [(0, 0), (0, padded(step.channels) - step.channels)]
        embedding = constant(np.pad(step.embedding.astype(np.float32), extra))
    pointers |= {
        "factors": constant(_factors(step)),
        "gate": tensor(step.gate),
        "shift": tensor(step.shift),
        "file_shift": tensor(step.file_shift),
        "rank_shift": tensor(step.rank_shift),
        "embedding": embedding,
        "skip": tensor(step.skip),
        "multiplier": tensor(step.factor),
        "out": tensor(Tensor(step)),
        "out_levels": tensor(Tensor(step, levels=True)),
        "result": None,
        "result_bias": None,
    }
    if result is not None:
        block, item = _RESULTS[result.kind]
        pointers["result"] = Pointer(block, 0, item)
        pointers["result_bias"] = constant(np.full(step.rows * step.channels, result.bias, "f4"))
    items = tuple((name, at.item if at else None) for name, at in pointers.items())
    variant = Variant(kernel, items, (*settings.items(),))
    return Call(step, variant, {name: at for name, at in pointers.items() if at})


def lay_out(steps: Sequence[Step], batch_size: int) -> Program:
    def bytes_of(tensor: Tensor) -> int:
        numbers = batch_size * tensor.step.rows * padded(tensor.step.channels)
        return numbers * _ITEM_BYTES[_item_of(tensor)]

    results = {step.source.step: step for step in steps if step.kind in _RESULTS and step.source}
    layers = [step for step in steps if step.kind not in _RESULTS]
    places, scratch_bytes = place_tensors(layers, bytes_of)
    constants = Constants()
    # The board is unpacked once, and a stem is then a convolution like any other.
    board = Step(Kind.BOARD, SQUARES, BOARD_PLANES, level_step=1.0)
    stems = {x: Tensor(board, x.kind == Kind.STEM_INT8) for x in layers if x.kind in _STEMS}
    for planes in dict.fromkeys(stems.values()):
        places[planes], scratch_bytes = scratch_bytes, scratch_bytes + bytes_of(planes)
    read = {tensor.step for tensor in places}
    calls = [
        _call(step, stems.get(step, step.source), results.get(step), places, constants)
        for step in (board, *layers)
        if step in read or step in results
    ]
    return Program(calls, constants.joined(), scratch_bytes)


def program_of(model: Model, batch_size: int) -> Program:
    return lay_out(fuse(simplify(model.proto)), batch_size)
