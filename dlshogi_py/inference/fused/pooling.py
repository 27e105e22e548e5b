"""Reads pooling over the whole board, in the ways that torch's exporters spell it."""

import math
from collections.abc import Mapping

import numpy as np
from onnx import NodeProto

from dlshogi_py.inference.fused.moves import RESHAPES
from dlshogi_py.inference.fused.steps import SQUARES
from dlshogi_py.onnx_model.graph import Graph, attribute

_Shapes = Mapping[str, tuple[int, ...]]
_KINDS = {
    **dict.fromkeys(("GlobalAveragePool", "AveragePool", "ReduceMean"), "BoardMean"),
    **dict.fromkeys(("GlobalMaxPool", "MaxPool", "ReduceMax"), "BoardMax"),
    "ReduceSum": "BoardSum",
}
POOLS = tuple(dict.fromkeys(_KINDS.values()))


def join_pools(graph: Graph, shapes: _Shapes) -> None:
    """Each becomes one node of `POOLS`, which reads the board itself."""
    for node in graph.of_type(*_KINDS):
        if node.op_type in _KINDS and (board := _board_pooled_by(graph, node, shapes)):
            node.op_type, node.input[:] = _KINDS[node.op_type], [board]


def _board_pooled_by(graph: Graph, last: NodeProto, shapes: _Shapes) -> str | None:
    """On the way the board may be flattened, or be pooled one axis at a time."""
    result, node = shapes.get(last.output[0], ()), last
    if len(result) < 2 or math.prod(result[2:]) != 1:
        return None
    while _keeps_channels_apart(graph, node, _KINDS[last.op_type], shapes):
        if shapes[node.input[0]][1:] == (result[1], 9, 9):
            return str(node.input[0])
        if (earlier := graph.producer(node.input[0])) is None:
            break
        node = earlier
    return None


def _keeps_channels_apart(graph: Graph, node: NodeProto, kind: str, shapes: _Shapes) -> bool:
    """Whether it reshapes squares, or pools them in this `kind` and counts each once."""
    before, after = (shapes.get(x[0], ()) if x else () for x in (node.input, node.output))
    if len(before) < 3 or before[1:2] != after[1:2]:
        return False
    if node.op_type in RESHAPES:
        return math.prod(before[2:]) == math.prod(after[2:]) <= SQUARES
    if _KINDS.get(node.op_type) != kind or any(map(graph.consumers, filter(None, node.output[1:]))):
        return False
    if node.op_type.startswith("Reduce"):
        axes = graph.constants.get([*node.input, ""][1], np.zeros(1, np.int64))
        return axes.size > 0 and bool(np.all(axes % len(before) >= 2))
    covers = tuple(attribute(node, "kernel_shape", before[2:])) == before[2:]
    unpadded = attribute(node, "auto_pad", b"NOTSET") in (b"NOTSET", b"VALID")
    return covers and unpadded and not any(attribute(node, "pads", []))


def split_joined_vectors(graph: Graph, shapes: dict[str, tuple[int, ...]]) -> None:
    """A dense layer of vectors that were put end to end becomes a sum of one layer for each."""
    for layer in graph.of_type("Gemm", "MatMul", "Conv"):
        weights, joined = graph.constants.get(layer.input[1]), graph.producer(layer.input[0])
        while joined is not None and joined.op_type in RESHAPES:
            joined = graph.producer(joined.input[0])
        if joined is None or joined.op_type != "Concat" or weights is None:
            continue
        parts = [shapes.get(name, ()) for name in joined.input]
        axis = int(layer.op_type == "Conv" or attribute(layer, "transB", 0))  # of its inputs
        source, widths = shapes.get(layer.input[0], ()), [math.prod(x[1:2]) for x in parts]
        are_vectors = all(len(x) > 1 and math.prod(x[2:]) == 1 for x in (*parts, source))
        if not (are_vectors and source[1] == sum(widths) == weights.shape[axis]):
            continue
        total, result = "", shapes.get(layer.output[0], ())
        pieces = np.split(weights, np.cumsum(widths)[:-1], axis)
        for name, width, piece in zip(joined.input, widths, pieces, strict=True):
            vector = graph.add("Reshape", [name, graph.integers(0, width, *source[2:])])
            bias = [] if total else layer.input[2:]
            part = graph.add(layer.op_type, [vector, graph.constant("piece", piece), *bias])
            graph.nodes[-1].attribute.extend(layer.attribute)
            total = graph.add("Add", [part, total]) if total else part
            shapes |= {vector: (source[0], width, *source[2:]), part: result, total: result}
        graph.remove(layer)
        graph.add("Identity", [total], layer.output[0])
