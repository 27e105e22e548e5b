"""Finds tensors too large for any real network, before a runtime tries to allocate them.

A few bytes of graph can ask for gigabytes, with ConstantOfShape, Expand, Tile, Range, Pad or
plain broadcasting. So every tensor's shape is worked out first, without computing the tensor.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import NodeProto, TensorProto, TypeProto, helper, numpy_helper

from dlshogi_py.errors import quoted
from dlshogi_py.onnx_model.graph import INPUTS, attribute

MAX_FIXED_BATCH = 16_384
MAX_VALUES_A_POSITION = 2_000_000  # in one tensor; a layer of 1,024 channels has 82,944
MAX_MADE_VALUES = 16_000_000  # that a graph may add to its constants, or as many as it stores
_MAX_SHAPE_VALUES = 64  # a tensor this small may hold a shape, so its values are followed
# The size of these operators' results is set by the values of their inputs.
_SIZED_BY_VALUES = ("ConstantOfShape", "Expand", "Tile", "Range", "Pad", "OneHot", "Resize")


def size_fault(model: onnx.ModelProto) -> str | None:
    """Why the model needs too much memory, if it does. It must have passed ONNX's checker."""
    graph = (onnx.inliner.inline_local_functions(model) if model.functions else model).graph
    shapes = _Shapes(model)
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
    return None


class _Shapes:
    """ONNX's own inference, a node at a time.

    Run on a whole graph, it loses a shape that passes through Where or Div, as PyTorch's do.
    Here small tensors are computed, and only when a shape needs them.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self._imports = list(model.opset_import)
        self._opsets = {"" if x.domain == "ai.onnx" else x.domain: x.version for x in self._imports}
        self._types: dict[str, TypeProto] = {}
        self._values: dict[str, TensorProto] = {}
        self._uncomputed: dict[str, NodeProto] = {}  # small tensors made of known values alone
        ports = [port for port in model.graph.input if port.name in INPUTS]
        self.batch: int = max(1, *(x.type.tensor_type.shape.dim[0].dim_value for x in ports))
        for port in ports:
            shape = [self.batch, *(dim.dim_value for dim in port.type.tensor_type.shape.dim[1:])]
            self._types[port.name] = helper.make_tensor_type_proto(TensorProto.FLOAT, shape)
        for tensor in model.graph.initializer:
            self._keep(tensor.name, tensor)

    def size(self, name: str) -> int | None:
        shape = self._shape(name)
        return None if shape is None else math.prod(shape)

    def infer(self, node: NodeProto) -> None:
        """Record the shapes of the node's outputs, where they can be known."""
        inputs = [name for name in node.input if name]
        if node.op_type == "Constant" and (value := attribute(node, "value")) is not None:
            self._keep(node.output[0], value)
            return
        if any(name not in self._types for name in inputs):
            return
        self._types |= self._output_types(node)
        if any(self.size(name) is None for name in node.output if name):
            self._compute_pending()
            self._types |= self._output_types(node)
        known = [x in self._values or x in self._uncomputed for x in inputs]
        if node.op_type in ("Shape", "Size"):
            known = [self.size(inputs[0]) is not None]
        sizes = [self.size(name) for name in node.output]
        if all(known) and all(size is not None and size <= _MAX_SHAPE_VALUES for size in sizes):
            self._uncomputed |= dict.fromkeys(node.output, node)

    def _shape(self, name: str) -> list[int] | None:
        if name not in self._types or not self._types[name].tensor_type.HasField("shape"):
            return None
        dims = self._types[name].tensor_type.shape.dim
        return [d.dim_value for d in dims] if all(d.HasField("dim_value") for d in dims) else None

    def _keep(self, name: str, tensor: TensorProto) -> None:
        self._types[name] = helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
        if math.prod(tensor.dims) <= _MAX_SHAPE_VALUES:
            self._values[name] = tensor

    def _output_types(self, node: NodeProto) -> Mapping[str, TypeProto]:
        types = {name: self._types[name] for name in node.input if name}
        values = {name: self._values[name] for name in types if name in self._values}
        try:
            schema = onnx.defs.get_schema(node.op_type, self._opsets[node.domain], node.domain)
            return onnx.shape_inference.infer_node_outputs(
                schema, node, types, values, opset_imports=self._imports
            )
        except Exception:  # an operator that ONNX lacks, or a fault that the runtime will name
            return {}

    def _compute_pending(self) -> None:
        """In the order of the graph, so that a node's inputs come before it."""
        pending, self._uncomputed = self._uncomputed, {}
        for name, node in pending.items():
            try:
                self._values[name] = numpy_helper.from_array(self._compute(node, name))
            except Exception:
                continue

    def _compute(self, node: NodeProto, output: str) -> np.ndarray[Any, Any]:
        from onnx.reference import ReferenceEvaluator  # slow to import; most graphs do without

        feed: dict[str, Any] = {}
        for name in filter(None, node.input):
            if name in self._values:
                feed[name] = numpy_helper.to_array(self._values[name])
            elif node.op_type in ("Shape", "Size"):
                feed[name] = np.broadcast_to(0, self._shape(name) or ())  # takes no memory
        inputs = [onnx.ValueInfoProto(name=name) for name in feed]
        graph = helper.make_graph([node], "one node", inputs, [onnx.ValueInfoProto(name=output)])
        return np.asarray(next(iter(ReferenceEvaluator(graph, self._opsets).run(None, feed))))
