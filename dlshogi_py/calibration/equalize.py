"""Evens out the channels of each tensor that is to be quantised, keeping the network's function.

A tensor has one scale, so its widest channel sets the step for all. But a channel can be scaled
down where it is made and up again where it is read. ReLU, sums and pooling pass such a factor
through; swish does once its sigmoid's input is scaled back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.onnx_model.graph import INPUTS, OUTPUTS, Graph, attribute
from dlshogi_py.onnx_model.linear import is_plain_matrix, outputs_first
from dlshogi_py.onnx_model.shapes import Shapes, shapes_at
from dlshogi_py.onnx_model.simplify import bias_of, set_weights

# Widening a channel narrows its share of the reader's weights, whose rounding then costs more.
_STRENGTH = 0.75
_MAX_FACTOR = 4.0


@dataclass
class _Group:
    """Tensors that must all take the same factors, and the nodes at their edges."""

    tensors: set[str] = field(default_factory=set)
    makers: dict[str, NodeProto] = field(default_factory=dict)  # each by its output's name
    readers: dict[str, NodeProto] = field(default_factory=dict)
    sigmoids: dict[str, NodeProto] = field(default_factory=dict)
    sums: dict[str, NodeProto] = field(default_factory=dict)  # that add a constant


def equalize(
    model: onnx.ModelProto, widths: Mapping[str, NDArray[np.float64]], *, through_swish: bool = True
) -> onnx.ModelProto:
    """`widths` has, for each tensor to be quantised, how far each channel reaches.

    TensorRT fuses an activation into a convolution only if its constants are single numbers.
    So a form that is made to be fused is not equalised `through_swish`.
    """
    graph, shapes = Graph(model), shapes_at(model, 2)
    done: set[str] = set()
    for name in widths:
        group = None if name in done else _group_of(graph, shapes, name)
        if group is not None and (through_swish or not group.sigmoids):
            done |= group.tensors
            _rescale(graph, group, _factors([widths[t] for t in widths if t in group.tensors]))
    return graph.to_model()


def _factors(widths: Sequence[NDArray[np.float64]]) -> NDArray[np.float32]:
    shares = np.max([width / max(width.max(), 1e-30) for width in widths], axis=0)
    factors = (max(np.median(shares), 1e-30) / np.maximum(shares, 1e-30)) ** _STRENGTH
    return np.asarray(factors.clip(1 / _MAX_FACTOR, _MAX_FACTOR), np.float32)


def _is_linear(graph: Graph, node: NodeProto) -> bool:
    constant = all(not name or name in graph.constants for name in node.input[1:])
    kinds = ("Conv", "BatchNormalization")
    return node.op_type in kinds and constant and attribute(node, "group", 1) == 1


def _carriers(graph: Graph, node: NodeProto) -> list[str]:
    """The inputs whose factors come out of `node` unchanged; none if it passes no factor."""
    if node.op_type in ("Relu", "Add", "GlobalAveragePool", "GlobalMaxPool"):
        return [name for name in node.input if name not in graph.constants]
    if node.op_type == "ReduceMean" and attribute(node, "keepdims", 1) and len(node.input) == 2:
        axes = graph.constants.get(node.input[1], np.zeros(1, np.int64))
        return [node.input[0]] if sorted(axes % 4) == [2, 3] else []
    if node.op_type == "Mul":  # by a gate: swish's or squeeze-and-excitation's
        others = [name for name in node.input if not graph.produced_by(name, "Sigmoid")]
        return others if len(others) == 1 else []
    return []


def _dense_layer_before(graph: Graph, shapes: Shapes, name: str) -> NodeProto | None:
    """If `name` is its result and nothing more, with axes of size 1 for adding to a board."""
    wanted, node = shapes.shape(name), graph.producer(name)
    while node is not None and node.op_type in ("Unsqueeze", "Reshape"):
        readers = [x for x in graph.consumers(node.input[0]) if x.op_type != "Shape"]
        node = graph.producer(node.input[0]) if len(readers) == 1 else None
    if node is None or node.op_type != "Gemm" or not is_plain_matrix(graph, node):
        return None
    return node if wanted == (*(shapes.shape(node.output[0]) or ()), 1, 1) else None


def _group_of(graph: Graph, shapes: Shapes, start: str) -> _Group | None:
    """None if some node in the way would not let the factors through."""
    group, pending = _Group(), [start]
    while pending:
        name = pending.pop()
        if name in group.tensors:
            continue
        group.tensors.add(name)
        maker = graph.producer(name)
        if maker is None or name in (*INPUTS, *OUTPUTS):
            return None
        if _is_linear(graph, maker):
            group.makers[name] = maker
        elif dense := _dense_layer_before(graph, shapes, name):
            group.makers[name] = dense
        elif not _carriers(graph, maker):
            return None
        elif maker.op_type == "Add" and graph.constant_operand(maker):
            group.sums[name] = maker
        pending += _carriers(graph, maker)
        for reader in graph.consumers(name):
            if _is_linear(graph, reader):
                group.readers[reader.output[0]] = reader
            elif reader.op_type == "Sigmoid":
                group.sigmoids[reader.output[0]] = reader
            elif name in _carriers(graph, reader):
                pending.append(reader.output[0])
            else:
                return None
    widths = {(shapes.shape(name) or (0, 0))[1] for name in group.makers}
    return group if len(widths) == 1 else None  # or a sum broadcasts one channel over many


def _rescale(graph: Graph, group: _Group, factors: NDArray[np.float32]) -> None:
    def scale_input(node: NodeProto, index: int, by: NDArray[np.floating]) -> None:
        value = (graph.constants[node.input[index]] * by).astype(np.float32)
        node.input[index] = graph.constant(f"{node.output[0]}/equalized", value)

    for node in group.makers.values():
        if node.op_type == "Conv":
            weight = graph.constants[node.input[1]] * factors[:, None, None, None]
            set_weights(graph, node, weight, bias_of(graph, node) * factors)
        elif node.op_type == "Gemm":
            scale_input(node, 1, outputs_first(node, factors[:, None]))
            if any(node.input[2:]):
                scale_input(node, 2, factors)
        else:
            scale_input(node, 1, factors)
            scale_input(node, 2, factors)
    for node in group.readers.values():
        if node.op_type == "Conv":
            scale_input(node, 1, 1 / factors[:, None, None])
        else:  # its scale and its mean
            scale_input(node, 1, 1 / factors)
            scale_input(node, 3, factors)
    for node in group.sums.values():
        scale_input(node, int(node.input[1] in graph.constants), factors[:, None, None])
    for node in group.sigmoids.values():
        inverse = graph.constant(f"{node.output[0]}/inverse", 1 / factors[None, :, None, None])
        node.input[0] = graph.add("Mul", [node.input[0], inverse])
