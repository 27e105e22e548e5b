"""Refuses INT8 graphs that TensorRT would reject, or would run in FP16 without saying so."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import NodeProto

from dlshogi_py.onnx_model.graph import Graph, attribute
from dlshogi_py.onnx_model.linear import WEIGHTED, output_axis
from dlshogi_py.onnx_model.qdq import MIN_SCALE
from dlshogi_py.util.errors import UserError

_INTEGER_OPERATORS = ("QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger")
_PAIR = ("QuantizeLinear", "DequantizeLinear")


def lint(model: onnx.ModelProto) -> None:
    for node, fault in _faults(Graph(model)):
        raise UserError(
            f"TensorRT would not run this model in INT8: {node.output[0]} {fault}; "
            "make the INT8 file with `dlshogi-py calibrate`"
        )


def _faults(graph: Graph) -> Iterator[tuple[NodeProto, str]]:
    for node in graph.of_type(*_INTEGER_OPERATORS, "DynamicQuantizeLinear"):
        yield node, f"is a {node.op_type}, not a Q/DQ pair"
    for node in graph.of_type(*_PAIR):
        if fault := _pair_fault(graph, node):
            yield node, fault
    layers = 0
    for layer in graph.of_type(*WEIGHTED):
        source, weight = (graph.produced_by(name, _PAIR[1]) for name in layer.input[:2])
        is_conv, axis = layer.op_type == "Conv", output_axis(layer)
        if source is not None and weight is not None:
            layers += 1
            if graph.constants[source.input[1]].size != 1:
                yield layer, "has a scale for each channel of its input"
            scaled = attribute(weight, "axis", 1) % (4 if is_conv else 2)
            if graph.constants[weight.input[1]].size != 1 and scaled != axis:
                yield layer, f"has its weights' scales on an axis other than {axis}"
        elif is_conv and (source is not None or weight is not None):
            yield layer, "has only one of its input and its weights quantised"
    if not layers:
        for node in graph.of_type(_PAIR[1]):
            yield node, "feeds no convolution or matrix product"


def _pair_fault(graph: Graph, node: NodeProto) -> str | None:
    scale, zero = (graph.constants.get(name) for name in [*node.input, ""][1:3])
    if scale is None or not np.all(np.isfinite(scale) & (scale > MIN_SCALE / 2)):
        return "has a scale that is not a positive constant in FP16"
    stored = graph.constants.get(node.input[0]) if node.op_type == _PAIR[1] else None
    typed = stored if zero is None else zero
    # With no zero point, a QuantizeLinear gives uint8.
    if typed is None or typed.dtype != np.int8:
        return "is not signed 8-bit"
    return "has a zero point other than 0" if zero is not None and zero.any() else None
