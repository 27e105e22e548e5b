"""Widens a model that was saved in FP16 or BF16 to FP32, which every later step starts from."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from dlshogi_py.onnx_model.graph import Graph, attribute, tensors_of

_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


def is_half(model: onnx.ModelProto) -> bool:
    """By its ports, or by its weights: some converters keep FP32 ports and cast inside."""
    graph = model.graph
    if any(port.type.tensor_type.elem_type in _HALVES for port in (*graph.input, *graph.output)):
        return True
    weights = {name for node in graph.node if node.op_type == "Conv" for name in node.input[1:]}
    return any(x.data_type in _HALVES and x.name in weights for x in graph.initializer)


def widened(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same weights, exactly, in FP32. `model` is changed on the way."""
    graph = model.graph
    for tensor in tensors_of(model):
        if tensor.data_type in _HALVES:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    del graph.value_info[:]
    for port in (*graph.input, *graph.output):
        if port.type.tensor_type.elem_type in _HALVES:
            port.type.tensor_type.elem_type = TensorProto.FLOAT
    for node in (*graph.node, *(node for function in model.functions for node in function.node)):
        for item in node.attribute:
            if item.name in ("to", "dtype") and item.i in _HALVES:
                item.i = TensorProto.FLOAT
    return _without_idle_casts(model)


def _without_idle_casts(model: onnx.ModelProto) -> onnx.ModelProto:
    """Casts from FP32 to FP32 would hide the layers around them from the rewrites."""
    typed = onnx.shape_inference.infer_shapes(model).graph
    types = {x.name: x.type.tensor_type.elem_type for x in (*typed.input, *typed.value_info)}
    types |= {x.name: x.data_type for x in typed.initializer}
    graph = Graph(model)
    outputs = {port.name for port in graph.outputs}
    for cast in graph.of_type("Cast"):
        source, result = cast.input[0], cast.output[0]
        if types.get(source) != attribute(cast, "to"):
            continue
        if result not in outputs:
            graph.redirect(result, source)
            graph.remove(cast)
        elif source not in outputs and (producer := graph.producer(source)) is not None:
            graph.remove(cast)
            producer.output[:] = [result if name == source else name for name in producer.output]
            graph.redirect(source, result)
    return graph.to_model()
