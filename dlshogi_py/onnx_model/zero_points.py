"""The accurate form of INT8, in its two spellings: with zero points, and with shifts.

ReLU and swish give almost nothing below zero, so levels that lie evenly about zero are half wasted.
A zero point z spreads all 256 over the range that a tensor really has. TensorRT allows no zero
point but 0, so a file adds z * step to the tensor instead, ahead of QuantizeLinear. That gives the
same levels. Each layer that reads them takes the shift out again:

    layer(x) = layer(x + shift) - shift * (the sum of its weights that fall on the board)

Away from the board's edges that term is one number a channel, and goes into the bias. A padded
convolution is followed by the addition of a constant map, which corrects the squares at the edges.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.onnx_model.graph import Graph, attribute, rewire
from dlshogi_py.onnx_model.linear import is_plain_matrix, output_axis, outputs_first, shift_bias
from dlshogi_py.onnx_model.qdq import MIN_SCALE, pair_before
from dlshogi_py.onnx_model.shapes import shapes_at
from dlshogi_py.onnx_model.simplify import is_plain_convolution

Range = tuple[float, float]  # a tensor's least and greatest value, with zero between them


def step_and_zero_point(limits: Range) -> tuple[float, int]:
    low, high = limits
    step = max((high - low) / 255, MIN_SCALE)
    return step, round(-low / step) - 128


def spread_levels(model: onnx.ModelProto, ranges: Mapping[str, Range]) -> onnx.ModelProto:
    """From the symmetric form: these tensors get zero points, and skips read them unrounded."""
    graph = Graph(model)
    for quantize in graph.of_type("QuantizeLinear"):
        if (source := quantize.input[0]) not in ranges:
            continue
        step, zero = step_and_zero_point(ranges[source])
        scale = graph.constant(f"{source}/step", np.array(step, np.float32))
        for node in (quantize, *graph.consumers(quantize.output[0])):
            node.input[1] = scale
            for add in graph.of_type("Add"):
                rewire(add, node.output[0], source)
        _set_zero_point(graph, quantize, zero)
    return graph.to_model()


def takes_a_shift(graph: Graph, layer: NodeProto) -> bool:
    """Of a layer in floating point: whether we know where each of its weights falls."""
    return is_plain_convolution(graph, layer) or is_plain_matrix(graph, layer)


def with_shifts(model: onnx.ModelProto) -> onnx.ModelProto:
    """Every layer behind a zero point must be one that `takes_a_shift`."""
    graph, shapes = Graph(model), shapes_at(model, 1)
    for quantize in graph.of_type("QuantizeLinear"):
        if not (zero := graph.constants[quantize.input[2]]).any():
            continue
        shift = int(zero) * float(graph.constants[quantize.input[1]])
        for layer in _readers(graph, quantize):
            weights = _rounded_weights(graph, layer)
            assert weights is not None
            if layer.op_type == "MatMul" and _constant_added(graph, layer) is None:
                _add_after(graph, layer, np.zeros(len(weights)))
            shift_bias(graph, layer, -shift * _sums(weights))
            if _is_padded(layer):
                board = (shapes.shape(layer.output[0]) or (9, 9))[-2:]
                _add_after(graph, layer, shift * _off_the_board(weights, board))
        amount = graph.constant(f"{quantize.input[0]}/shift", np.array(shift, np.float32))
        quantize.input[0] = graph.add("Add", [quantize.input[0], amount])
        _set_zero_point(graph, quantize, 0)
    return graph.to_model()


def with_zero_points(model: onnx.ModelProto) -> onnx.ModelProto:
    """Undoes `with_shifts`. Whatever only looks like its work is left as it is."""
    graph = Graph(model)
    undone = [_undo_shift(graph, node) for node in graph.of_type("QuantizeLinear")]
    return graph.to_model() if any(undone) else model


def _undo_shift(graph: Graph, quantize: NodeProto) -> bool:
    add = graph.produced_by(quantize.input[0], "Add")
    operands = None if add is None else graph.constant_operand(add)
    step = _step_of(graph, quantize)
    if operands is None or operands[1].ndim or step is None:
        return False
    source, shift = operands[0], float(operands[1])
    zero = round(shift / step) if abs(shift) < 128.5 * step else 128
    if zero == 128 or abs(shift / step - zero) > 1e-3:
        return False
    pairs = graph.consumers(quantize.output[0])
    if any(x.op_type != "DequantizeLinear" or _step_of(graph, x) != step for x in pairs):
        return False
    found = []
    for layer in _readers(graph, quantize):
        weights, after = _rounded_weights(graph, layer), _constant_added(graph, layer)
        if weights is None or (after is None and (_is_padded(layer) or layer.op_type == "MatMul")):
            return False
        edges = after if _is_padded(layer) else None
        if edges is not None and not _corrects_the_edges(graph, edges, weights, shift):
            return False
        found.append((layer, weights, edges))

    for layer, weights, edges in found:
        shift_bias(graph, layer, shift * _sums(weights))
        if edges is not None:
            layer.output[0] = edges.output[0]
            graph.remove(edges)
    quantize.input[0] = source
    _set_zero_point(graph, quantize, zero)
    return True


def _corrects_the_edges(
    graph: Graph, add: NodeProto, weights: NDArray[np.float64], shift: float
) -> bool:
    values = next(graph.constants[name] for name in add.input if name in graph.constants)
    if values.ndim != 4 or values.shape[:2] != (1, len(weights)) or min(values.shape[2:]) < 2:
        return False
    wanted = shift * _off_the_board(weights, values.shape[2:])
    return bool(np.abs(values - wanted).max() <= 1e-5 * np.abs(wanted).max())


def _step_of(graph: Graph, node: NodeProto) -> float | None:
    """If it has one scale for the whole tensor, and a signed zero point of 0."""
    scale, zero = (graph.constants.get(name) for name in [*node.input, ""][1:3])
    if scale is None or zero is None or scale.ndim or zero.dtype != np.int8 or zero.any():
        return None
    return float(scale) if scale > 0 else None


def _set_zero_point(graph: Graph, quantize: NodeProto, zero: int) -> None:
    name = graph.constant(f"{quantize.input[0]}/zero", np.array(zero, np.int8))
    for node in (quantize, *graph.consumers(quantize.output[0])):
        node.input[2:] = [name]


def _readers(graph: Graph, quantize: NodeProto) -> list[NodeProto]:
    pairs = graph.consumers(quantize.output[0])
    return [layer for dequantize in pairs for layer in graph.consumers(dequantize.output[0])]


def _rounded_weights(graph: Graph, layer: NodeProto) -> NDArray[np.float64] | None:
    """As the layer multiplies by them, with its outputs first. None unless it `takes_a_shift`."""
    if layer.op_type not in ("Conv", "Gemm", "MatMul"):
        return None
    if (pair := pair_before(graph, layer.input[1])) is None or pair[0].input[1:] != pair[1].input[
        1:
    ]:
        return None
    values, scale, zero = (graph.constants.get(name) for name in [*pair[0].input, ""][:3])
    if values is None or scale is None or zero is None or zero.dtype != np.int8 or zero.any():
        return None
    bare = NodeProto()
    bare.CopyFrom(layer)
    bare.input[1] = pair[0].input[0]
    axes = {attribute(node, "axis", 1) for node in pair}
    if not takes_a_shift(graph, bare) or axes != {output_axis(layer)}:
        return None
    weights = outputs_first(layer, values).T  # so that a number for each output broadcasts
    if scale.shape != weights.shape[-1:] or not np.all(scale > 0):
        return None
    return np.asarray(np.rint(weights / scale).clip(-128, 127) * scale.astype(np.float64)).T


def _is_padded(layer: NodeProto) -> bool:
    return any(attribute(layer, "pads", []))


def _sums(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(weights.reshape(len(weights), -1).sum(axis=1))


def _off_the_board(weights: NDArray[np.float64], board: tuple[int, ...]) -> NDArray[np.float64]:
    """[1, outputs, files, ranks]: the sum of the weights that fall on the padding."""
    side = weights.shape[2]
    reached = (np.arange(size)[:, None] + np.arange(side) - side // 2 for size in board)
    files, ranks = ((x >= 0) & (x < size) for x, size in zip(reached, board, strict=True))
    off = ~(files[:, None, :, None] & ranks[None, :, None, :])
    return np.asarray(np.einsum("fryx,oyx->ofr", off, weights.sum(axis=1))[None])


def _constant_added(graph: Graph, layer: NodeProto) -> NodeProto | None:
    add = graph.only_consumer(layer.output[0])
    return add if add and add.op_type == "Add" and graph.constant_operand(add) else None


def _add_after(graph: Graph, layer: NodeProto, values: NDArray[Any]) -> None:
    """The sum takes over the layer's name, so that its readers need not change."""
    name, layer.output[0] = layer.output[0], graph.fresh(f"{layer.output[0]}/shifted")
    constant = graph.constant(f"{name}/correction", values.astype(np.float32))
    graph.add("Add", [layer.output[0], constant], name)
