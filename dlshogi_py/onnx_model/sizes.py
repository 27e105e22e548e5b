"""Finds tensors too large for any real network, before a runtime tries to allocate them.

A few bytes of graph can ask for gigabytes, with ConstantOfShape, Expand, Tile, Range, Pad or
plain broadcasting. So every tensor's shape is worked out first, without computing the tensor.
"""

import math

import onnx

from dlshogi_py.onnx_model.graph import INPUTS, OUTPUTS, Graph, attribute, declared_shapes
from dlshogi_py.onnx_model.shapes import Shapes, inlined, shapes_at
from dlshogi_py.onnx_model.simplify import free_batch
from dlshogi_py.rules.features import LABELS
from dlshogi_py.util.errors import quoted

MAX_FIXED_BATCH = 16_384
MAX_VALUES_A_POSITION = 2_000_000  # in one tensor; a layer of 1,024 channels has 82,944
MAX_MADE_VALUES = 16_000_000  # that a graph may add to its constants, or as many as it stores
# The size of these operators' results is set by the values of their inputs.
_SIZED_BY_VALUES = ("ConstantOfShape", "Expand", "Tile", "Range", "Pad", "OneHot", "Resize")


def size_fault(model: onnx.ModelProto) -> str | None:
    """A tensor that is too large, or an output of another size. ONNX's checker must come first."""
    graph, shapes = inlined(model), Shapes(model)
    if shapes.batch > MAX_FIXED_BATCH:
        return f"its fixed batch of {shapes.batch:,} is over the limit of {MAX_FIXED_BATCH:,}"
    stored = sum(math.prod(tensor.dims) for tensor in graph.initializer)
    made = sum(math.prod(sparse.dims) for sparse in graph.sparse_initializer)
    varying = set(INPUTS)  # the tensors that depend on the positions
    for node in graph.node:
        shapes.infer(node)
        inputs = [shapes.size(name) for name in node.input if name]
        outputs = [shapes.size(name) for name in node.output if name]
        size = max(filter(None, outputs), default=0)
        what = f"its {node.op_type} {quoted(str(node.name or ''.join(node.output[:1])))}"
        if None in outputs and None not in inputs and node.op_type in _SIZED_BY_VALUES:
            return f"the size of {what} cannot be known before it runs"
        if varying.intersection(node.input):
            varying.update(filter(None, node.output))
            if (each := size // shapes.batch) > MAX_VALUES_A_POSITION:
                limit = MAX_VALUES_A_POSITION
                return f"{what} makes {each:,} values a position, over the limit of {limit:,}"
        elif node.op_type == "Constant" and attribute(node, "sparse_value") is None:
            stored += size
        else:
            made += max(0, size - max(filter(None, inputs), default=0))
        if made > (limit := max(MAX_MADE_VALUES, stored)):
            return f"with {what} it makes {made:,} constant values, over the limit of {limit:,}"
    for name, wanted in zip(OUTPUTS, (LABELS, 1), strict=True):
        if (found := shapes.size(name)) not in (None, wanted * shapes.batch):
            return f"{name} has {found:,} numbers for a batch of {shapes.batch}, not {wanted} each"
    return None


def fixed_batch_fault(model: onnx.ModelProto) -> str | None:
    """Why `free_batch` cannot free it: a transformer may fold the batch into another axis."""
    if not (fixed := declared_shapes(model.graph.input)[INPUTS[0]][0]):
        return None
    freed = free_batch(model)
    graph, shapes = Graph(freed), shapes_at(freed, fixed + 1)
    for node in graph.of_type("Reshape"):
        before, after = shapes.size(node.input[0]), shapes.size(node.output[0])
        if before and after and before != after:
            return (
                f"its fixed batch of {fixed} is built into the Reshape at "
                f"{quoted(node.output[0])}; export it with a variable batch"
            )
    return None
