"""Reads the idioms of a simplified ONNX graph: swish, sums of lines, and quantised weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.onnx_model.graph import Graph, attribute
from dlshogi_py.onnx_model.simplify import LINES
from dlshogi_py.util.errors import UserError


class UnknownGraph(UserError):
    """Our own kernels cannot run it, though another back end may."""


def refusal(what: str) -> UserError:
    return UnknownGraph(
        f"native and triton do not know {what}; tensorrt, openvino or onnxruntime may run the model"
    )


def unknown(node: NodeProto, why: str = "") -> UserError:
    return refusal(f"{node.op_type}{why and ' ' + why} (at {node.output[0]})")


def join_swishes(graph: Graph) -> None:
    """x * sigmoid(x), or x * sigmoid(x * slope), becomes one node: Swish(x[, slope])."""
    for product in graph.of_type("Mul"):
        for x, gate in (product.input[:], product.input[::-1]):
            sigmoid = graph.produced_by(gate, "Sigmoid")
            if sigmoid is None:
                continue
            scaled = graph.produced_by(sigmoid.input[0], "Mul")
            if sigmoid.input[0] == x:
                product.op_type, product.input[:] = "Swish", [x]
            elif scaled is not None and scaled.input[0] == x and scaled.input[1] in graph.constants:
                product.op_type, product.input[:] = "Swish", [x, scaled.input[1]]


def add_lines_to_boards(graph: Graph, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Reorders sums, so that lines are added to a layer's result and need no step of their own.

    (files + ranks) + board becomes (board + files) + ranks, and
    (skip + line) + board becomes (board + line) + skip.
    """
    for inner in graph.of_type("Add"):
        outer = graph.only_consumer(inner.output[0])
        if outer is None or outer.op_type != "Add":
            continue
        board = next((name for name in outer.input if name != inner.output[0]), "")
        if shapes.get(board, ())[1:] != shapes.get(inner.output[0], ())[1:]:
            continue
        line, other = sorted(inner.input, key=lambda x: shapes.get(x, ())[2:] not in LINES)
        is_skip = len(graph.consumers(other)) > 1 and graph.only_consumer(board) is not None
        if shapes.get(line, ())[2:] in LINES and (is_skip or shapes.get(other, ())[2:] in LINES):
            outer.input[:] = [inner.output[0], other]
            inner.input[:] = [board, line]


@dataclass(frozen=True)
class Weights:
    values: NDArray[Any]
    steps: NDArray[np.float64] | None = None  # if `values` are INT8 levels: one for each output

    def real(self) -> NDArray[np.float32]:
        if self.steps is None:
            return self.values
        return np.asarray((self.values.T * self.steps).T, np.float32)


def pair_arguments(graph: Graph, node: NodeProto) -> tuple[NDArray[np.float32], int]:
    """The scale and the zero point."""
    scale, zero = (graph.constants.get(name) for name in [*node.input, ""][1:3])
    stored = graph.constants.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
    typed = stored if zero is None else zero
    if scale is None or scale.ndim > 1 or not np.all(np.isfinite(scale) & (scale > 0)):
        raise unknown(node, "with such a scale")
    if typed is None or typed.dtype != np.int8:
        raise unknown(node, "other than to signed int8")
    if zero is not None and zero.size > 1 and zero.any():
        raise unknown(node, "with a zero point for each channel")
    return scale, 0 if zero is None else int(zero.sum())


def weights_of(graph: Graph, node: NodeProto) -> Weights:
    if node.input[1] in graph.constants:
        return Weights(graph.constants[node.input[1]])
    dequantize = graph.produced_by(node.input[1], "DequantizeLinear")
    if dequantize is None:
        raise unknown(node, "with computed weights")
    quantize = graph.produced_by(dequantize.input[0], "QuantizeLinear")
    values = graph.constants.get((quantize or dequantize).input[0])
    if values is None:
        raise unknown(node, "with computed weights")
    for pair_node in filter(None, (quantize, dequantize)):
        scale, zero = pair_arguments(graph, pair_node)
        scale = scale.reshape(-1)
        if zero:
            raise unknown(pair_node, "of weights with a zero point")
        if len(scale) > 1 and attribute(pair_node, "axis", 1) % values.ndim:
            raise unknown(pair_node, "along an axis other than 0")
        if pair_node is quantize:
            values = np.rint(values.T / scale).T.clip(-128, 127)
    return Weights(values, np.broadcast_to(scale, len(values)).astype(np.float64))
