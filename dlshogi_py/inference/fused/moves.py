"""The operators that only move or pick out numbers, done on NumPy arrays.

Done on an array of indices, they show where each number went, whichever of them an exporter chose.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.onnx_model.attention import does_nothing
from dlshogi_py.onnx_model.graph import Graph, attribute

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
PICKS = ("Split", "Slice", "Gather")


def only_moves(graph: Graph, node: NodeProto) -> bool:
    if node.op_type in PICKS:
        return all(not name or name in graph.constants for name in node.input[1:])
    return node.op_type in (*RESHAPES, "Transpose") or does_nothing(node)


def moved(
    graph: Graph, node: NodeProto, values: NDArray[Any], output: str, shape: tuple[int, ...]
) -> NDArray[Any]:
    """The node's `output`, which has this `shape`, if its input were `values`."""
    given = [graph.constants.get(name) for name in [*node.input[1:], "", "", "", ""][:4]]
    axis = attribute(node, "axis", 0)
    if node.op_type == "Transpose":
        return values.transpose(attribute(node, "perm"))
    if node.op_type == "Gather":
        return values.take(graph.constants[node.input[1]], axis)
    if node.op_type == "Split":
        count = len(node.output)
        sizes = [-(-values.shape[axis] // count)] * count if given[0] is None else given[0]
        return np.split(values, np.cumsum(sizes), axis)[list(node.output).index(output)]
    if node.op_type == "Slice":
        starts, ends = (graph.constants[name] for name in node.input[1:3])
        axes = range(len(starts)) if given[2] is None else given[2]
        strides = [1] * len(starts) if given[3] is None else given[3]
        cuts = [slice(None)] * values.ndim
        for axis, *bounds in zip(axes, starts, ends, strides, strict=True):
            cuts[axis] = slice(*map(int, bounds))
        return values[tuple(cuts)]
    return values.reshape(shape)
