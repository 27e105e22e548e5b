"""Puts attention in one order: softmax((q * scale) @ k + bias) @ v, with the keys last.

That is the order that TensorRT fuses, and the only one that `inference.fused` has to know. Exports
also scale after the product, or compute v @ transposed(softmax). Each rewrite is plain algebra.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto

from dlshogi_py.onnx_model.graph import Graph, attribute
from dlshogi_py.onnx_model.shapes import shapes_at


@dataclass(frozen=True)
class Scores:
    """product * scale + bias"""

    product: NodeProto
    scale: NDArray[np.float32]  # one number, or one for each head
    bias: NDArray[np.float32]


def does_nothing(node: NodeProto) -> bool:
    """To floats. Dropout and `.float()` are exported as these."""
    is_float = node.op_type == "Cast" and attribute(node, "to") == TensorProto.FLOAT
    return is_float or node.op_type == "Identity"


def scaling(graph: Graph, node: NodeProto) -> tuple[str, NDArray[np.float32]] | None:
    """The input and the factor, if the node multiplies or divides by a constant."""
    if node.op_type == "Div" and node.input[1] in graph.constants:
        return node.input[0], 1 / graph.constants[node.input[1]]
    return graph.constant_operand(node) if node.op_type == "Mul" else None


def scores_of(graph: Graph, name: str) -> Scores | None:
    """If `name` is a product of two tensors, scaled and shifted by constants."""
    scale, bias = np.ones((1, 1), np.float32), np.zeros((1, 1), np.float32)
    while (node := graph.producer(name)) is not None and graph.only_consumer(name) is not None:
        if node.op_type == "MatMul" and scale.shape[-2:] == (1, 1):
            return None if graph.constant_operand(node) else Scores(node, scale, bias)
        if does_nothing(node):
            name = node.input[0]
        elif scaled := scaling(graph, node):
            name, scale = scaled[0], scale * scaled[1]
        elif node.op_type == "Add" and (shifted := graph.constant_operand(node)):
            name, bias = shifted[0], bias + scale * shifted[1]
        else:
            break
    return None


def order_attention(simplified: onnx.ModelProto) -> onnx.ModelProto:
    if not any(node.op_type == "Softmax" for node in simplified.graph.node):
        return simplified
    graph, shapes = Graph(simplified), shapes_at(simplified, 2)
    for softmax in graph.of_type("Softmax"):
        scores, rank = scores_of(graph, softmax.input[0]), len(shapes.shape(softmax.input[0]) or ())
        if scores is None or rank < 3 or (mixing := _mixing(graph, softmax, rank)) is None:
            continue
        if all(len(shapes.shape(x) or ()) == rank for x in (*scores.product.input, *mixing.input)):
            _reorder(graph, scores, softmax, mixing, rank)
    return graph.to_model()


def _swap(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


def _is_swap(node: NodeProto, rank: int) -> bool:
    return node.op_type == "Transpose" and attribute(node, "perm") == _swap(rank)


def _mixing(graph: Graph, softmax: NodeProto, rank: int) -> NodeProto | None:
    """The product that sums over the axis of the softmax."""
    name, axis = softmax.output[0], attribute(softmax, "axis", -1) % rank - rank
    while axis >= -2 and (node := graph.only_consumer(name)) is not None:
        if node.op_type == "MatMul":
            return node if [x == name for x in node.input] == [axis == -1, axis == -2] else None
        if _is_swap(node, rank):
            axis = -3 - axis
        elif not does_nothing(node):
            break
        name = node.output[0]
    return None


def _reorder(
    graph: Graph, scores: Scores, softmax: NodeProto, mixing: NodeProto, rank: int
) -> None:
    def swapped(name: str) -> str:
        node = graph.producer(name)
        if node is not None and _is_swap(node, rank):
            return str(node.input[0])
        return graph.add("Transpose", [name], perm=_swap(rank))

    def constant(values: NDArray[np.float32]) -> str:
        values = values.reshape((1,) * (rank - values.ndim) + values.shape)
        return graph.constant(f"{softmax.output[0]}/constant", np.ascontiguousarray(values))

    (q, k), bias = scores.product.input, scores.bias
    if attribute(softmax, "axis", -1) % rank != rank - 1:
        q, k, bias = swapped(k), swapped(q), bias.swapaxes(-1, -2)
    if (scores.scale != 1).any():
        q = graph.add("Mul", [q, constant(scores.scale)])
    left = graph.producer(mixing.input[0])
    while left is not None and (does_nothing(left) or _is_swap(left, rank)):
        left = graph.producer(left.input[0])

    scores.product.input[:] = [q, k]
    softmax.input[0] = scores.product.output[0]
    if bias.any():
        softmax.input[0] = graph.add("Add", [softmax.input[0], constant(bias)])
    del softmax.attribute[:]  # the last axis is the default
    if left is softmax:
        mixing.input[0] = softmax.output[0]
    else:  # v @ A' is (A @ v')'
        result, mixing.output[0] = mixing.output[0], graph.fresh(f"{mixing.output[0]}/by_query")
        mixing.input[:] = [softmax.output[0], swapped(mixing.input[0])]
        graph.add("Transpose", [mixing.output[0]], result, perm=_swap(rank))
