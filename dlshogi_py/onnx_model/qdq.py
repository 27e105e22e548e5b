"""Places quantise/dequantise pairs by TensorRT's rules, and checks them; see docs/int8.md."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.onnx_model.graph import INPUTS, OUTPUTS, Graph, attribute, rewire
from dlshogi_py.onnx_model.linear import WEIGHTED, is_plain_matrix, output_axis, outputs_first
from dlshogi_py.onnx_model.shapes import shapes_at
from dlshogi_py.util.errors import UserError

LEVELS = 127
# Dead channels get this, since a scale must be positive. It is the least positive FP16 number.
MIN_SCALE = 2.0**-24
_BATCH = 2  # at which shapes are found, since a transformer may fold the batch into another axis
_INTEGER_OPERATORS = ("QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger")
_PAIR = ("QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class Layer:
    name: str  # of its output tensor
    source: str  # its input tensor
    op_type: str
    obstacle: str | None  # why it stays in floating point; None if it can be INT8
    weights: tuple[int, ...] = ()  # their shape, if they are constant
    products: int = 0  # its multiply-adds for one position


def find_layers(model: onnx.ModelProto) -> list[Layer]:
    """The layers that multiply by weights, in the order they run."""
    graph = Graph(model)
    known = shapes_at(model, _BATCH)
    names = (name for node in graph.of_type(*WEIGHTED) for name in (node.input[0], *node.output))
    shapes = {name: shape for name in names if (shape := known.shape(name))}
    return [
        Layer(
            node.output[0],
            node.input[0],
            node.op_type,
            _obstacle(graph, node, shapes),
            np.shape(graph.constants.get(node.input[1], 0)),
            _products(graph, node, shapes),
        )
        for node in graph.of_type(*WEIGHTED)
    ]


def _products(graph: Graph, node: NodeProto, shapes: Mapping[str, tuple[int, ...]]) -> int:
    source, result = (shapes.get(name, (0, 0)) for name in (node.input[0], node.output[0]))
    if node.op_type != "Conv":
        return math.prod(result) // _BATCH * math.prod(source[-1:])
    weights = np.shape(graph.constants.get(node.input[1], ()))
    # Each plane of input2 is one number, so its layer need be computed for only one square.
    return math.prod(weights) * (1 if node.input[0] == "input2" else math.prod(result[2:]))


def _obstacle(graph: Graph, node: NodeProto, shapes: Mapping[str, tuple[int, ...]]) -> str | None:
    if node.input[1] not in graph.constants:
        return "attention or computed weights"
    if _is_routed(graph, node.input[0], shapes):
        return "only some positions reach it"
    if node.op_type != "Conv":
        if not _is_on_squares(graph, node, shapes):
            return "dense layer"
        return "head" if _is_head(graph, node, shapes) else None
    if node.input[0] == "input2" or shapes.get(node.input[0], ())[2:] == (1, 1):
        return "one value a channel"
    if graph.constants[node.input[1]].shape[2:] == (1, 1) and _is_head(graph, node, shapes):
        return "head"
    return None


def _is_routed(graph: Graph, name: str, shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """Whether its rows depend on the input, as an expert's do. A batch may then have none."""
    pending, seen = [name], set()
    while pending:
        name = pending.pop()
        if name not in seen and name not in shapes and (node := graph.producer(name)):
            if node.op_type in ("NonZero", "Compress", "Unique"):
                return True
            seen.add(name)
            pending += node.input
    return False


def _is_on_squares(graph: Graph, node: NodeProto, shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """Whether it is a convolution, or a transformer's layer with a row for each square."""
    if node.op_type not in ("Gemm", "MatMul"):
        return node.op_type == "Conv"
    return is_plain_matrix(graph, node) and math.prod(shapes.get(node.output[0], ())[:-1]) > _BATCH


def _is_head(graph: Graph, layer: NodeProto, shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """Heads are about 1% of the work, and no later layer averages their errors out."""
    pending, seen = [layer.output[0]], set()
    while pending:
        name = pending.pop()
        if name not in seen:
            seen.add(name)
            consumers = graph.consumers(name)
            if any(_is_on_squares(graph, node, shapes) for node in consumers):
                return False
            pending += [output for node in consumers for output in node.output]
    return len(seen & set(OUTPUTS)) == 1


def weight_scales(weight: NDArray[np.float32], levels: int = LEVELS) -> NDArray[np.float32]:
    peaks = np.abs(weight).reshape(len(weight), -1).max(axis=1)
    return np.asarray(np.maximum(peaks / levels, MIN_SCALE), np.float32)


def _add_pair(graph: Graph, name: str, scale: NDArray[np.float32], scale_axis: int = 0) -> str:
    arguments = [
        graph.constant(f"{name}/scale", scale),
        graph.constant(f"{name}/zero", np.zeros(scale.shape, np.int8)),
    ]
    axis = {"axis": scale_axis} if scale.ndim else {}
    quantized = graph.add("QuantizeLinear", [name, *arguments], graph.fresh(f"{name}/q"), **axis)
    return graph.add("DequantizeLinear", [quantized, *arguments], graph.fresh(f"{name}/dq"), **axis)


def insert_qdq(
    model: onnx.ModelProto, layers: Sequence[Layer], ranges: Mapping[str, float]
) -> onnx.ModelProto:
    """Quantise the inputs and weights of `layers`. `ranges` has each input's largest magnitude."""
    graph = Graph(model)
    paired: dict[str, str] = {}
    for layer in layers:
        node = graph.producer(layer.name)
        assert node is not None
        if layer.source not in paired:
            # The network's inputs are 0 or 1, which a range of 1 holds exactly.
            limit = 1.0 if layer.source in INPUTS else ranges[layer.source]
            scale = np.array(max(limit / LEVELS, MIN_SCALE), np.float32)
            paired[layer.source] = _add_pair(graph, layer.source, scale)
        node.input[0] = paired[layer.source]
        scales = weight_scales(outputs_first(node, graph.constants[node.input[1]]))
        node.input[1] = _add_pair(graph, node.input[1], scales, output_axis(node))
    # A skip connection reads a convolution's quantised input, so that the whole block can fuse.
    convolved = {layer.source for layer in layers if layer.op_type == "Conv"}
    for add in graph.of_type("Add"):
        for source in convolved & set(add.input):
            rewire(add, source, paired[source])
    return graph.to_model()


def pair_before(graph: Graph, name: str) -> tuple[NodeProto, NodeProto] | None:
    """The quantise and dequantise nodes that produce `name`, if it comes from a pair."""
    dequantize = graph.produced_by(name, "DequantizeLinear")
    if dequantize is None:
        return None
    quantize = graph.produced_by(dequantize.input[0], "QuantizeLinear")
    return None if quantize is None else (quantize, dequantize)


def int8_layers(graph: Graph) -> list[NodeProto]:
    return [
        node
        for node in graph.of_type(*WEIGHTED)
        if all(graph.produced_by(name, "DequantizeLinear") for name in node.input[:2])
    ]


def lint(model: onnx.ModelProto) -> None:
    """Refuses INT8 graphs that TensorRT would reject, or would run in FP16 without saying so."""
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
