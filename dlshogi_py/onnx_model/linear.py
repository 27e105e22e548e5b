"""Reads a layer's weights and bias alike, whether it is a Conv, a Gemm or a MatMul."""

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.onnx_model.graph import Graph, attribute

WEIGHTED = ("Conv", "Gemm", "MatMul")


def output_axis(node: NodeProto) -> int:
    """The axis of its weights that counts its outputs."""
    return int(node.op_type != "Conv" and not attribute(node, "transB", 0))


def outputs_first(node: NodeProto, weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """A matrix is transposed if need be, so doing this twice undoes it."""
    return weights.T if output_axis(node) else weights


def is_plain_matrix(graph: Graph, node: NodeProto) -> bool:
    """Whether it computes just x @ weights + bias, with constants for both."""
    plain = {"alpha": 1.0, "beta": 1.0, "transA": 0}
    return (
        node.op_type != "Conv"
        and all(not name or name in graph.constants for name in node.input[1:])
        and graph.constants[node.input[1]].ndim == 2
        and all(attribute(node, name, usual) == usual for name, usual in plain.items())
    )


def shift_bias(graph: Graph, node: NodeProto, shift: NDArray[np.float64]) -> None:
    """Adds `shift` to each output. A MatMul's bias is the Add after it; with none, it gets none."""
    index, holder = 2, node
    if node.op_type == "MatMul":
        add = graph.only_consumer(node.output[0])
        if add is None or add.op_type != "Add" or graph.constant_operand(add) is None:
            return
        index, holder = int(add.input[1] in graph.constants), add
    bias = graph.constants.get([*holder.input, ""][index], 0.0) + shift
    name = graph.constant(f"{node.output[0]}/corrected", bias.astype(np.float32))
    holder.input[index : index + 1] = [name]
