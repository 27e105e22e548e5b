"""Rewrites that keep a network's function and make it ready for quantising."""

from contextlib import suppress

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.onnx_model.graph import BATCH, OUTPUTS, Graph, attribute
from dlshogi_py.onnx_model.shapes import Shapes, run_node, shapes_at
from dlshogi_py.util.errors import UserError, first_line

MIN_OPSET = 19  # the first with FP16 scales
LINES = ((9, 1), (1, 9))  # the kernels that span a whole rank or file
_KEPT = ("QuantizeLinear", "DequantizeLinear")  # on weights, these say that a layer is INT8


def simplify(model: onnx.ModelProto) -> onnx.ModelProto:
    """Free the batch size, fold constants and batch norms, and merge parallel convolutions."""
    graph = fold_constants(_raise_opset(free_batch(model)))
    for norm in graph.of_type("BatchNormalization"):
        if all(name in graph.constants for name in norm.input[1:]):
            _fold_norm(graph, norm)
    for add in graph.of_type("Add"):
        _merge_parallel(graph, add)
    return graph.to_model()


def _raise_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    opset = max((x.version for x in model.opset_import if x.domain in ("", "ai.onnx")), default=0)
    if opset >= MIN_OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, MIN_OPSET)
    except Exception as error:  # its exception types share no base class
        raise UserError(
            f"cannot convert the model from ONNX opset {opset} to {MIN_OPSET} "
            f"({first_line(error)}); export it again"
        ) from error


def free_batch(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give all inputs and outputs one variable batch, and drop outputs that are not used."""
    graph = Graph(model)
    graph.outputs = [next(o for o in graph.outputs if o.name == name) for name in OUTPUTS]
    fixed = graph.inputs[0].type.tensor_type.shape.dim[0].dim_value
    for reshape in graph.of_type("Reshape") if fixed else []:
        shape = graph.constants.get(reshape.input[1])
        # A weight has no batch, even if it is reshaped to start with the same number.
        is_weight = reshape.input[0] in graph.constants
        if not is_weight and shape is not None and len(shape) > 1 and shape[0] == fixed:
            # With allowzero off, 0 copies the size that comes in.
            reshape.input[1] = graph.integers(0, *shape[1:])
            del reshape.attribute[:]
    for value in (*graph.inputs, *graph.outputs):
        for dim in value.type.tensor_type.shape.dim[:1]:
            dim.dim_param = BATCH
    return graph.to_model()


def bias_of(graph: Graph, conv: NodeProto, channels: int = 0) -> NDArray[np.float32]:
    if len(conv.input) > 2 and conv.input[2]:
        return graph.constants[conv.input[2]]
    return np.zeros(channels or len(graph.constants[conv.input[1]]), np.float32)


def set_weights(
    graph: Graph, conv: NodeProto, weight: NDArray[np.float32], bias: NDArray[np.float32]
) -> None:
    # New names, because the old constants may be shared with another node.
    conv.input[1:] = [
        graph.constant(f"{conv.output[0]}/weight", weight.astype(np.float32)),
        graph.constant(f"{conv.output[0]}/bias", bias.astype(np.float32)),
    ]


def is_plain_convolution(
    graph: Graph, node: NodeProto | None, weight: NDArray[np.float32] | None = None
) -> bool:
    """Constant weights, one group, and a square kernel that keeps the board's size or a bare line.

    Give `weight` if the node reads it through other nodes.
    """
    if node is None or node.op_type != "Conv":
        return False
    weight = graph.constants.get(node.input[1]) if weight is None else weight
    if weight is None or any(name and name not in graph.constants for name in node.input[2:]):
        return False
    kernel = weight.shape[2:]
    return (
        kernel in (*LINES, (1, 1), (3, 3), (5, 5), (7, 7), (9, 9))
        and attribute(node, "pads", [0] * 4) == [min(kernel) // 2] * 4
        and attribute(node, "auto_pad", b"NOTSET") in (b"NOTSET", b"VALID")
        and attribute(node, "strides", [1, 1]) == attribute(node, "dilations", [1, 1]) == [1, 1]
        and attribute(node, "group", 1) == 1
    )


def _summed_convolutions(graph: Graph, name: str) -> list[NodeProto] | None:
    """The convolutions that `name` is the sum of, if nothing else reads them."""
    node = graph.producer(name)
    if node is None or len(graph.consumers(name)) != 1 or len(set(node.input)) < len(node.input):
        return None
    if is_plain_convolution(graph, node):
        return [node]
    if node.op_type != "Add":
        return None
    left, right = (_summed_convolutions(graph, source) for source in node.input)
    return left + right if left and right else None


def _merge_parallel(graph: Graph, add: NodeProto) -> None:
    """A 1x1 convolution added to a larger one of the same input is that one's centre tap."""
    left, right = (_summed_convolutions(graph, name) or [] for name in add.input)
    if len(left) != 1 or len(right) != 1 or left[0].input[0] != right[0].input[0]:
        return
    small, large = sorted(left + right, key=lambda conv: graph.constants[conv.input[1]].size)
    centre, weight = graph.constants[small.input[1]], graph.constants[large.input[1]].copy()
    if centre.shape != (*weight.shape[:2], 1, 1) or weight.shape[2:] in LINES:
        return
    middle = weight.shape[2] // 2
    weight[:, :, middle, middle] += centre[:, :, 0, 0]
    set_weights(graph, large, weight, bias_of(graph, large) + bias_of(graph, small))
    large.output[0] = add.output[0]
    graph.remove(small)
    graph.remove(add)


def _fold_norm(graph: Graph, norm: NodeProto) -> None:
    """Into the convolutions that make its input, or else into those that read its output."""
    gamma, beta, mean, variance = (graph.constants[name] for name in norm.input[1:])
    factor = gamma / np.sqrt(variance + attribute(norm, "epsilon", 1e-5))
    shift = beta - mean * factor
    convolutions = _summed_convolutions(graph, norm.input[0])
    source = graph.producer(norm.input[0])
    if not convolutions or source is None:
        _fold_into_readers(graph, norm, factor, shift)
        return
    for conv in convolutions:
        weight = graph.constants[conv.input[1]] * factor[:, None, None, None]
        set_weights(graph, conv, weight, bias_of(graph, conv) * factor + shift)
        shift = np.zeros_like(shift)
    source.output[0] = norm.output[0]
    graph.remove(norm)


def _fold_into_readers(
    graph: Graph, norm: NodeProto, factor: NDArray[np.float32], shift: NDArray[np.float32]
) -> None:
    readers = graph.consumers(norm.output[0])
    # Padding is zero after the norm, and would not be before it.
    if norm.output[0] in OUTPUTS or not all(
        is_plain_convolution(graph, conv) and not any(attribute(conv, "pads", []))
        for conv in readers
    ):
        return
    for conv in readers:
        weight = graph.constants[conv.input[1]]
        bias = bias_of(graph, conv) + weight.sum(axis=(2, 3)) @ shift
        set_weights(graph, conv, weight * factor[:, None, None], bias)
        conv.input[0] = norm.input[0]
    graph.remove(norm)


def fold_constants(model: onnx.ModelProto) -> Graph:
    """Computes ahead of time what depends on neither the positions nor their number.

    Exporters leave such nodes in: weights that are transposed or joined, a bias that is looked up
    in a table, the size of a head worked out from a shape. The model's batch must be variable.
    """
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
