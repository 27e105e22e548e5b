"""The shape of each tensor at a fixed batch size, found without running the network."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, TypeProto, helper, numpy_helper

from dlshogi_py.onnx_model.graph import INPUTS, attribute

_MAX_SHAPE_VALUES = 64  # a tensor this small may hold a shape, so its values are followed


def run_node(
    node: NodeProto, feed: Mapping[str, NDArray[Any]], opsets: Mapping[str, int]
) -> list[NDArray[Any]]:
    from onnx.reference import ReferenceEvaluator  # slow to import; most graphs do without

    inputs, outputs = ([onnx.ValueInfoProto(name=x) for x in some] for some in (feed, node.output))
    graph = helper.make_graph([node], "one node", inputs, outputs)
    return [np.asarray(x) for x in ReferenceEvaluator(graph, dict(opsets)).run(None, dict(feed))]


def inlined(model: onnx.ModelProto) -> onnx.GraphProto:
    return (onnx.inliner.inline_local_functions(model) if model.functions else model).graph


def shapes_at(model: onnx.ModelProto, batch: int) -> "Shapes":
    shapes = Shapes(model, batch)
    for node in inlined(model).node:
        shapes.infer(node)
    return shapes


class Shapes:
    """ONNX's own inference, a node at a time.

    Run on a whole graph, it loses a shape that passes through Where or Div, as PyTorch's do.
    Here small tensors are computed, and only when a shape needs them.
    """

    def __init__(self, model: onnx.ModelProto, batch: int = 0) -> None:
        """With no `batch` it is the model's own, or 1."""
        self._imports = list(model.opset_import)
        self.opsets = {"" if x.domain == "ai.onnx" else x.domain: x.version for x in self._imports}
        self._types: dict[str, TypeProto] = {}
        self._values: dict[str, TensorProto] = {}
        self._uncomputed: dict[str, NodeProto] = {}  # small tensors made of known values alone
        ports = [port for port in model.graph.input if port.name in INPUTS]
        own = [port.type.tensor_type.shape.dim[0].dim_value for port in ports]
        self.batch: int = batch or max([1, *own])
        for port in ports:
            shape = [self.batch, *(dim.dim_value for dim in port.type.tensor_type.shape.dim[1:])]
            self._types[port.name] = helper.make_tensor_type_proto(TensorProto.FLOAT, shape)
        for tensor in model.graph.initializer:
            self._keep(tensor.name, tensor)

    def size(self, name: str) -> int | None:
        shape = self.shape(name)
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

    def value(self, name: str) -> NDArray[Any] | None:
        """Of a small tensor that depends only on constants and shapes."""
        self._compute_pending()
        return numpy_helper.to_array(self._values[name]) if name in self._values else None

    def shape(self, name: str) -> tuple[int, ...] | None:
        if name not in self._types or not self._types[name].tensor_type.HasField("shape"):
            return None
        dims = self._types[name].tensor_type.shape.dim
        known = all(dim.HasField("dim_value") for dim in dims)
        return tuple(dim.dim_value for dim in dims) if known else None

    def _keep(self, name: str, tensor: TensorProto) -> None:
        self._types[name] = helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
        if math.prod(tensor.dims) <= _MAX_SHAPE_VALUES:
            self._values[name] = tensor

    def _output_types(self, node: NodeProto) -> Mapping[str, TypeProto]:
        types = {name: self._types[name] for name in node.input if name}
        values = {name: self._values[name] for name in types if name in self._values}
        try:
            schema = onnx.defs.get_schema(node.op_type, self.opsets[node.domain], node.domain)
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

    def _compute(self, node: NodeProto, output: str) -> NDArray[Any]:
        feed: dict[str, Any] = {}
        for name in filter(None, node.input):
            if name in self._values:
                feed[name] = numpy_helper.to_array(self._values[name])
            elif node.op_type in ("Shape", "Size"):
                feed[name] = np.broadcast_to(0, self.shape(name) or ())  # takes no memory
        return run_node(node, feed, self.opsets)[list(node.output).index(output)]
