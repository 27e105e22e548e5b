"""The form of an INT8 graph for CPU integer kernels.

Without VNNI these add pairs of uint8 x int8 products in 16 bits, and saturate past 32767. A pair
fits if the inputs stay within 0..127, or else if the weights stay within +-63. Either costs a bit.
Losing it from the inputs does far less harm, since the weights' rounding was fitted.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.onnx_model.graph import INPUTS, Graph
from dlshogi_py.onnx_model.linear import output_axis, outputs_first
from dlshogi_py.onnx_model.qdq import LEVELS, int8_layers, pair_before, weight_scales
from dlshogi_py.onnx_model.zero_points import with_zero_points

_SEVEN_BITS = 63


def to_cpu_form(model: onnx.ModelProto, *, saturates: bool) -> tuple[onnx.ModelProto, bool]:
    """The graph, and whether it rounds more coarsely than `model` does."""
    graph, safe, coarser = Graph(with_zero_points(model)), set(), False
    for quantize in graph.of_type("QuantizeLinear"):
        if _make_unsigned(graph, quantize):
            safe.add(quantize.output[0])
        elif saturates and _has_one_zero_point(graph, quantize):
            _narrow_levels(graph, quantize)
            safe.add(quantize.output[0])
            coarser = True
    for layer in int8_layers(graph) if saturates else []:
        source = pair_before(graph, layer.input[0])
        if source is None or source[0].output[0] not in safe:
            _narrow_weights(graph, layer)
            coarser = True
    return graph.to_model(), coarser


def _zero_point(graph: Graph, node: NodeProto) -> NDArray[Any]:
    name = node.input[2] if len(node.input) > 2 else ""
    return graph.constants.get(name, np.zeros((), np.uint8))


def _make_unsigned(graph: Graph, quantize: NodeProto) -> bool:
    """Hold a tensor that is never negative as uint8 from 0 to 127: the same numbers."""
    source, scale = quantize.input[0], graph.constants.get(quantize.input[1])
    relu = graph.produced_by(source, "Relu")
    if (relu is None and source not in INPUTS) or scale is None or scale.ndim:
        return False
    zero_point = _zero_point(graph, quantize)
    if zero_point.dtype != np.int8 or zero_point.any():  # other tools use all 256 levels
        return False
    if relu is not None:
        limits = [graph.constant("limit", np.array(n * scale, np.float32)) for n in (0, LEVELS)]
        quantize.input[0] = graph.add("Clip", [relu.input[0], *limits])
    elif scale * (LEVELS + 0.5) < 1:
        return False
    zero = graph.constant("zero", np.zeros((), np.uint8))
    for node in (quantize, *graph.consumers(quantize.output[0])):
        node.input[2:] = [zero]
    return True


def _has_one_zero_point(graph: Graph, quantize: NodeProto) -> bool:
    zero_point = _zero_point(graph, quantize)
    is_activation = (
        quantize.input[0] not in graph.constants and quantize.input[1] in graph.constants
    )
    return (
        is_activation and zero_point.dtype == np.int8 and not zero_point.ndim and bool(zero_point)
    )


def _narrow_levels(graph: Graph, quantize: NodeProto) -> None:
    """The same range in the levels 0 to 127."""
    step = graph.constants[quantize.input[1]] * 255 / LEVELS
    zero = round((int(_zero_point(graph, quantize)) + 128) * LEVELS / 255)
    limits = [graph.constant("limit", np.array(n * step, "f4")) for n in (-zero, LEVELS - zero)]
    quantize.input[0] = graph.add("Clip", [quantize.input[0], *limits])
    arguments = (np.array(step, np.float32), np.array(zero, np.uint8))
    names = [graph.constant(f"{quantize.output[0]}/seven_bit", value) for value in arguments]
    for node in (quantize, *graph.consumers(quantize.output[0])):
        node.input[1:] = names


def _narrow_weights(graph: Graph, layer: NodeProto) -> None:
    dequantize = graph.producer(layer.input[1])
    assert dequantize is not None
    quantize = graph.produced_by(dequantize.input[0], "QuantizeLinear")
    stored = graph.constants.get((quantize or dequantize).input[0])
    if stored is None:  # another tool's product of two activations
        return
    weight = outputs_first(layer, stored).T  # so that a number for each output broadcasts
    if quantize is None:  # other tools store the integers
        zero_point = _zero_point(graph, dequantize).astype(np.float32)
        weight = (weight - zero_point) * graph.constants[dequantize.input[1]]
    scales = weight_scales(weight.T, _SEVEN_BITS)
    integers = outputs_first(layer, np.rint(weight / scales).T).astype(np.int8, order="C")
    arguments = (integers, scales, np.zeros(len(scales), np.int8))
    names = [graph.constant(f"{layer.output[0]}/seven_bit", value) for value in arguments]
    layer.input[1] = graph.add("DequantizeLinear", names, axis=output_axis(layer))
