"""The form of a graph for a GPU: FP16 wherever it is not INT8, and bit-packed input."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from dlshogi_py.onnx_model.attention import order_attention
from dlshogi_py.onnx_model.graph import BATCH, OUTPUTS, Graph, attribute, rewire
from dlshogi_py.onnx_model.norms import mean_square
from dlshogi_py.onnx_model.qdq import lint
from dlshogi_py.onnx_model.simplify import simplify
from dlshogi_py.rules.features import PACKED_BYTES
from dlshogi_py.rules.planes import BOARD_PLANES

PACKED_INPUT = "packed"
_HALF_MAX = float(np.finfo(np.float16).max)


def to_gpu_form(
    model: onnx.ModelProto, hand_planes: int, *, half: bool = True, packed: bool = True
) -> onnx.ModelProto:
    """A strongly typed engine takes each layer's precision from these types alone.

    Unless `packed`, it is for Core ML, and takes the planes in the type that it computes in.
    """
    lint(model)
    graph = Graph(order_attention(simplify(model)))
    if packed:
        _unpack_inputs(graph, hand_planes)
    else:
        _flatten_by_reshaping(graph)
    if half:
        _to_half(graph)
    return graph.to_model()


def _unpack_inputs(graph: Graph, hand_planes: int) -> None:
    # TensorRT has no bitwise operators, so a table turns each byte into its eight bits.
    table = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    graph.inputs = [
        helper.make_tensor_value_info(PACKED_INPUT, TensorProto.UINT8, [BATCH, PACKED_BYTES])
    ]
    # TensorRT's headers allow uint8 to be cast only to a float, which holds a byte exactly.
    numbers = graph.add("Cast", [PACKED_INPUT], to=TensorProto.FLOAT)
    indices = graph.add("Cast", [numbers], to=TensorProto.INT32)
    bits = graph.add("Gather", [graph.constant("bits", table.astype(np.float32)), indices])
    words = graph.add("Reshape", [bits, graph.integers(0, 83, 64)])

    def cut(name: str, axis: int, start: int, stop: int) -> str:
        return graph.add("Slice", [name, *(graph.integers(n) for n in (start, stop, axis))])

    squares = cut(cut(words, 1, 0, 81), 2, 0, BOARD_PLANES)
    planes = graph.add("Transpose", [squares], perm=[0, 2, 1])
    graph.add("Reshape", [planes, graph.integers(0, BOARD_PLANES, 9, 9)], "input1")
    hands = graph.add("Reshape", [cut(words, 1, 81, 83), graph.integers(0, 128, 1, 1)])
    graph.add("Expand", [cut(hands, 1, 0, hand_planes), graph.integers(1, 1, 9, 9)], "input2")


def _flatten_by_reshaping(graph: Graph) -> None:
    """Core ML's provider would leave a Flatten to the CPU."""
    for node in graph.of_type("Flatten"):
        if attribute(node, "axis", 1) == 1:
            graph.remove(node)
            graph.add("Reshape", [node.input[0], graph.integers(0, -1)], node.output[0])


def as_half(values: NDArray[np.float32]) -> NDArray[np.float16]:
    """A value too large for FP16 becomes its largest, and not infinity."""
    return np.asarray(values.clip(-_HALF_MAX, _HALF_MAX), np.float16)


def _keep_norms_in_fp32(graph: Graph, constants: Mapping[str, NDArray[Any]]) -> None:
    """In FP16 a square overflows from 256 on, and a norm's epsilon is almost lost."""
    for root in graph.of_type("Sqrt", "Pow"):
        found = mean_square(graph, root.input[0])
        if found is None or not all(graph.only_consumer(x.output[0]) for x in found.nodes):
            continue
        wide = graph.add("Cast", [found.source], to=TensorProto.FLOAT)
        rewire(found.nodes[0], found.source, wide)
        for node in (*found.nodes, root):
            for name in constants.keys() & set(node.input):
                rewire(node, name, graph.constant(f"{name}/fp32", constants[name]))
        result, root.output[0] = root.output[0], graph.fresh(f"{root.output[0]}/fp32")
        graph.add("Cast", [root.output[0]], result, to=TensorProto.FLOAT16)


def _to_half(graph: Graph) -> None:
    exact = dict(graph.constants)
    for name, value in graph.constants.items():
        if value.dtype == np.float32:
            graph.constants[name] = as_half(value)
    for node in graph.nodes:
        for item in node.attribute:
            if node.op_type == "Cast" and item.name == "to" and item.i == TensorProto.FLOAT:
                item.i = TensorProto.FLOAT16
            elif item.HasField("t") and item.t.data_type == TensorProto.FLOAT:
                halved = numpy_helper.to_array(item.t).astype(np.float16)
                item.t.CopyFrom(numpy_helper.from_array(halved))
    _keep_norms_in_fp32(graph, exact)
    for port in graph.inputs:
        if port.name != PACKED_INPUT:
            port.type.tensor_type.elem_type = TensorProto.FLOAT16
    for output in graph.outputs:
        last = graph.producer(output.name)
        assert last is not None
        if output.name == OUTPUTS[0]:  # the logits stay FP16, which halves the copy back
            output.type.tensor_type.elem_type = TensorProto.FLOAT16
        elif last.op_type == "Sigmoid" and not graph.consumers(output.name):
            # FP16 has too few steps near 1 for a win rate.
            last.input[0] = graph.add("Cast", [last.input[0]], to=TensorProto.FLOAT)
        else:
            inner = graph.fresh(f"{output.name}/half")
            graph.redirect(output.name, inner)
            last.output[list(last.output).index(output.name)] = inner
            graph.add("Cast", [inner], output.name, to=TensorProto.FLOAT)
