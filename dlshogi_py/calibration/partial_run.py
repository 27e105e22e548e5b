"""Runs a graph a part at a time, so that each layer can be changed before it is reached."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from dlshogi_py.onnx_model.graph import Graph, declared_shapes
from dlshogi_py.onnx_model.reference import (
    fixed_batches,
    open_session,
    run_session,
    without_repeats,
)


class PartialRun:
    """Holds, for all the positions, just the tensors that the rest of the graph still reads."""

    def __init__(self, model: onnx.ModelProto, packed: NDArray[np.uint8], threads: int) -> None:
        self.graph = Graph(model)  # its constants may be changed between parts
        self._model, self._threads = model, threads
        self._waiting = list(self.graph.nodes)
        planes = declared_shapes(model.graph.input)["input2"][1]
        self._batches = list(fixed_batches(packed, planes))

    def holds(self, name: str) -> bool:
        return name in self._batches[0][1]

    def compute(self, name: str) -> NDArray[np.float32]:
        """Run what `name` needs and has not run yet."""
        needed, nodes = {name}, list[NodeProto]()
        for node in reversed(self._waiting):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.insert(0, node)
        self._waiting = [node for node in self._waiting if not any(node is n for n in nodes)]
        wanted = {name, *(source for node in self._waiting for source in node.input)}
        if nodes:
            outputs = [output for node in nodes for output in node.output if output in wanted]
            inputs = sorted(needed & self._batches[0][1].keys())
            session = self._session(nodes, inputs, outputs)
            for _, values in self._batches:
                results = run_session(session, outputs, {i: values[i] for i in inputs})
                values.update(zip(outputs, results, strict=True))
                for spent in values.keys() - wanted:
                    del values[spent]
        return np.concatenate(
            [without_repeats(values[name], count) for count, values in self._batches]
        )

    def _session(self, nodes: list[NodeProto], inputs: list[str], outputs: list[str]) -> Any:
        known, constants = self._batches[0][1], self.graph.constants
        read = {name for node in nodes for name in node.input}
        graph = helper.make_graph(
            nodes,
            "part",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(known[name].dtype), known[name].shape
                )
                for name in inputs
            ],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [numpy_helper.from_array(constants[name], name) for name in read & constants.keys()],
        )
        part = helper.make_model(
            graph,
            opset_imports=self._model.opset_import,
            functions=self._model.functions,
            ir_version=self._model.ir_version,
        )
        return open_session(part, threads=self._threads, optimize=False)
