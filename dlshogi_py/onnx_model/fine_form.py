"""The form of an INT8 file for our own kernels, which are not bound by TensorRT's rules.

As written, a file has levels that are symmetric about zero, and skip connections that read rounded
values. But ReLU and swish give almost nothing below zero, so half of those levels go unused. The
fine form spreads all 256 over the range that a tensor really has, and does not round the skips.
"""

import json
import math
from collections.abc import Mapping

import numpy as np
import onnx

from dlshogi_py.errors import UserError
from dlshogi_py.onnx_model.graph import Graph, rewire
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.qdq import MIN_SCALE

_KEY = "dlshogi_py.fine_ranges"
Range = tuple[float, float]  # a tensor's least and greatest value, with zero between them


def store_fine_ranges(model: onnx.ModelProto, ranges: Mapping[str, Range]) -> None:
    """`ranges` are by the name of the tensor that is quantised."""
    others = {item.key: item.value for item in model.metadata_props}
    onnx.helper.set_model_props(model, others | {_KEY: json.dumps(ranges)})


def stored_fine_ranges(model: onnx.ModelProto) -> dict[str, Range]:
    text = next((item.value for item in model.metadata_props if item.key == _KEY), "{}")
    try:
        ranges = {name: (float(a), float(b)) for name, (a, b) in json.loads(text).items()}
        if not all(-math.inf < low <= 0 <= high < math.inf for low, high in ranges.values()):
            raise ValueError
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise UserError(f"the INT8 file's {_KEY} is damaged; calibrate its source again") from None
    return ranges


def to_fine_form(model: onnx.ModelProto) -> onnx.ModelProto:
    """A model with no fine ranges, such as one in floats or from release 0.2, stays as it is."""
    if not (ranges := stored_fine_ranges(model)):
        return model
    graph = Graph(model)
    del graph.metadata[_KEY]
    for quantize in graph.of_type("QuantizeLinear"):
        if (source := quantize.input[0]) not in ranges:
            continue
        low, high = ranges[source]
        step = max((high - low) / 255, MIN_SCALE)
        arguments = [
            graph.constant(f"{source}/fine_scale", np.array(step, np.float32)),
            graph.constant(f"{source}/fine_zero", np.array(round(-low / step) - 128, np.int8)),
        ]
        quantize.input[1:] = arguments
        for dequantize in graph.consumers(quantize.output[0]):
            dequantize.input[1:] = arguments
            for add in graph.of_type("Add"):
                rewire(add, dequantize.output[0], source)
    return graph.to_model()


def fine(model: Model) -> Model:
    return Model(model.path, to_fine_form(model.proto), model.sha256)
