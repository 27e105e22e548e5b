"""An editable copy of an ONNX graph."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

INPUTS = ("input1", "input2")
OUTPUTS = ("output_policy", "output_value")
BATCH = "batch_size"


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    found = (helper.get_attribute_value(item) for item in node.attribute if item.name == name)
    return next(found, default)


def rewire(node: NodeProto, old: str, new: str) -> None:
    node.input[:] = [new if name == old else name for name in node.input]


def declared_shapes(values: Iterable[onnx.ValueInfoProto]) -> dict[str, tuple[int, ...]]:
    """With 0 for an unknown size."""
    return {x.name: tuple(dim.dim_value for dim in x.type.tensor_type.shape.dim) for x in values}


def tensors_of(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    """The stored tensors: the initializers, then those inside nodes such as Constant."""
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    inside = [item.t for node in nodes for item in node.attribute if item.HasField("t")]
    return [*model.graph.initializer, *inside]


def sort_nodes(graph: onnx.GraphProto) -> None:
    """Puts each node after its inputs' nodes, as ONNX asks and some converters do not."""
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needs = {i: [makers[x] for x in node.input if x in makers] for i, node in enumerate(graph.node)}
    if any(maker >= index for index, some in needs.items() for maker in some):
        with suppress(CycleError):  # ONNX's checker reports it
            nodes = [copy.deepcopy(graph.node[i]) for i in TopologicalSorter(needs).static_order()]
            del graph.node[:]
            graph.node.extend(nodes)


class Graph:
    """Nodes in any order and constants as arrays; `to_model` sorts them and drops the unused."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        self.constants: dict[str, NDArray[Any]] = {
            tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer
        }
        self.inputs = [copy.deepcopy(i) for i in graph.input if i.name not in self.constants]
        self.outputs = [copy.deepcopy(output) for output in graph.output]
        self.nodes: list[NodeProto] = []
        for node in graph.node:
            if node.op_type == "Constant" and attribute(node, "value") is not None:
                self.constants[node.output[0]] = numpy_helper.to_array(attribute(node, "value"))
            elif node.op_type == "Identity" and node.input[0] in self.constants:
                self.constants[node.output[0]] = self.constants[node.input[0]]
            else:
                self.nodes.append(copy.deepcopy(node))
        self.metadata = {item.key: item.value for item in model.metadata_props}
        self._opsets = [copy.deepcopy(opset) for opset in model.opset_import]
        self._functions = [copy.deepcopy(function) for function in model.functions]
        self._taken = {name for node in graph.node for name in (node.name, *node.output)}
        self._taken |= {*self.constants, *(item.name for item in self.inputs)}

    def constant_operand(self, node: NodeProto) -> tuple[str, NDArray[Any]] | None:
        """Of an Add or Mul with a constant: its other input, and that constant."""
        for other, name in (node.input[:], node.input[::-1]):
            if name in self.constants:
                return other, self.constants[name]
        return None

    def only_consumer(self, name: str) -> NodeProto | None:
        readers = self.consumers(name)
        return readers[0] if len(readers) == 1 and name not in OUTPUTS else None

    def of_type(self, *op_types: str) -> list[NodeProto]:
        return [node for node in self.nodes if node.op_type in op_types]

    def producer(self, name: str) -> NodeProto | None:
        return next((node for node in self.nodes if name in node.output), None)

    def produced_by(self, name: str, op_type: str) -> NodeProto | None:
        node = self.producer(name)
        return node if node is not None and node.op_type == op_type else None

    def consumers(self, name: str) -> list[NodeProto]:
        return [node for node in self.nodes if name in node.input]

    def fresh(self, hint: str) -> str:
        name, count = hint, 1
        while name in self._taken:
            count += 1
            name = f"{hint}_{count}"
        self._taken.add(name)
        return name

    def constant(self, hint: str, value: NDArray[Any]) -> str:
        name = self.fresh(hint)
        self.constants[name] = value
        return name

    def integers(self, *values: int) -> str:
        return self.constant("integers", np.array(values, np.int64))

    def add(self, op_type: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        """Add a node and return the name of its output."""
        output = output or self.fresh(f"{inputs[0]}/{op_type}")
        name = self.fresh(f"{output}/node")
        self.nodes.append(helper.make_node(op_type, inputs, [output], name, **attributes))
        return output

    def remove(self, node: NodeProto) -> None:
        self.nodes = [other for other in self.nodes if other is not node]

    def redirect(self, old: str, new: str) -> None:
        for node in self.consumers(old):
            rewire(node, old, new)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each tensor's shape where it can be inferred, with 0 for an unknown size."""
        graph = onnx.shape_inference.infer_shapes(self.to_model(), data_prop=True).graph
        return declared_shapes((*graph.input, *graph.value_info, *graph.output))

    def to_model(self) -> onnx.ModelProto:
        nodes = self._needed_in_order()
        used = {name for node in nodes for name in node.input}
        tensors = [numpy_helper.from_array(v, k) for k, v in self.constants.items() if k in used]
        oldest = helper.find_min_ir_version_for(self._opsets, ignore_unknown=True)
        model = helper.make_model(
            helper.make_graph(nodes, "network", self.inputs, self.outputs, tensors),
            opset_imports=self._opsets,
            functions=self._functions,
            ir_version=max(oldest, 8 if self._functions else 4),  # 4: weights need not be inputs
            producer_name="dlshogi-py",
        )
        helper.set_model_props(model, self.metadata)
        return model

    def _needed_in_order(self) -> list[NodeProto]:
        producers = {name: node for node in self.nodes for name in node.output if name}
        ordered: list[NodeProto] = []
        seen: set[int] = set()
        stack = [(output.name, False) for output in reversed(self.outputs)]
        while stack:
            name, inputs_done = stack.pop()
            node = producers.get(name)
            if node is not None and inputs_done:
                ordered.append(node)
            elif node is not None and id(node) not in seen:
                seen.add(id(node))
                stack += [(name, True), *((source, False) for source in reversed(node.input))]
        return ordered
