"""Computes ahead of time what depends on neither the positions nor their number.

Exporters leave such nodes in: weights that are transposed or joined, a bias that is looked up in
a table, the size of a head worked out from a shape.
"""

from contextlib import suppress

import onnx

from dlshogi_py.onnx_model.graph import OUTPUTS, Graph
from dlshogi_py.onnx_model.shapes import Shapes, run_node, shapes_at

_KEPT = ("QuantizeLinear", "DequantizeLinear")  # on weights, these say that a layer is INT8


def fold_constants(model: onnx.ModelProto) -> Graph:
    """The model's batch must be variable."""
    graph = Graph(model)
    if graph.of_type("Shape", "Size"):
        _fold_shapes(graph, shapes_at(model, 2), shapes_at(model, 3))
    opsets = {"" if x.domain == "ai.onnx" else x.domain: x.version for x in model.opset_import}
    for node in list(graph.nodes):
        inputs = [name for name in node.input if name]
        if node.op_type in _KEPT or set(node.output) & set(OUTPUTS):
            continue
        if all(name in graph.constants for name in inputs):
            # An operator that ONNX cannot compute is left for the back end to run or to refuse.
            with suppress(Exception):
                values = run_node(node, {name: graph.constants[name] for name in inputs}, opsets)
                graph.constants.update(zip(node.output, values, strict=True))
                graph.remove(node)
    return graph


def _fold_shapes(graph: Graph, one: Shapes, other: Shapes) -> None:
    """A value that is the same at two batch sizes is a constant, unless the batch went into it."""
    varying: set[str] = set()
    for node in list(graph.nodes):
        if node.op_type in _KEPT or len(node.output) != 1:
            continue
        name = node.output[0]
        first, second = one.value(name), other.value(name)
        if first is None or second is None:
            continue
        # Picking sizes out of a shape may leave the batch behind. Arithmetic may only hide it.
        picks = node.op_type in ("Gather", "Slice") and not varying.intersection(node.input[1:])
        if first.tolist() != second.tolist() or (varying.intersection(node.input) and not picks):
            varying.add(name)
        else:
            graph.constants[name] = first
            graph.remove(node)
