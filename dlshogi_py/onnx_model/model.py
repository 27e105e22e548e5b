"""Loads an ONNX file and checks that it is a dlshogi model."""

import hashlib
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import TensorProto, numpy_helper

from dlshogi_py import bundled
from dlshogi_py.onnx_model.graph import (
    INPUTS,
    OUTPUTS,
    Graph,
    attribute,
    declared_shapes,
    sort_nodes,
    tensors_of,
)
from dlshogi_py.onnx_model.sizes import fixed_batch_fault, size_fault
from dlshogi_py.rules.features import LABELS
from dlshogi_py.rules.planes import BOARD_PLANES, KNOWN_HAND_PLANES
from dlshogi_py.util.errors import UserError, first_line, quoted
from dlshogi_py.util.files import StrPath, read_bytes

MAX_MODEL_BYTES = 2000 << 20  # protobuf cannot hold more
_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


@dataclass(frozen=True)
class Model:
    path: Path
    proto: onnx.ModelProto
    sha256: str  # of the file, followed by its external weights if it has any
    weight_files: tuple[Path, ...] = ()  # the other files that `path` keeps weights in

    @property
    def hand_planes(self) -> int:
        return declared_shapes(self.proto.graph.input)["input2"][1]

    @property
    def is_int8(self) -> bool:
        return any(node.op_type == "DequantizeLinear" for node in self.proto.graph.node)


def parse_model(content: bytes) -> onnx.ModelProto | None:
    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError:
        return None
    return proto if proto.graph.node else None


def zipped_name(path: Path, *suffixes: str) -> str | None:
    """The name of such a file in this zip archive. Checkpoints are such archives too."""
    try:
        with zipfile.ZipFile(path) as archive:
            return next((x for x in archive.namelist() if x.lower().endswith(suffixes)), None)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None


def load_model(path: StrPath | None = None) -> Model:
    """Load `path`, or the bundled network."""
    file = bundled.NETWORK if path is None else Path(path).absolute()
    if os.path.isfile(file / "last.pt"):  # noqa: PTH113 (pathlib's may raise)
        raise UserError(f"{file} is a training run; `dlshogi-py export` makes a model of it")
    bundled.check_present(file)
    content = read_bytes(file, MAX_MODEL_BYTES)
    digest = hashlib.sha256(content)
    proto = parse_model(content)
    if proto is None:
        if content[:2] == b"PK" and (inside := zipped_name(file, ".onnx")):
            raise UserError(f"{file} is a zip archive; unpack it, and give {quoted(inside)}")
        if content[:2] == b"PK" and zipped_name(file, ".npy"):
            raise UserError(f"{file} is an .npz of weights; `dlshogi-py export` them first")
        hint = "; if it holds weights, `dlshogi-py export` them first" * (content[:2] == b"PK")
        raise UserError(f"{file} is not an ONNX model, or is damaged{hint}")
    external = [t for t in proto.graph.initializer if t.data_location == t.EXTERNAL]
    places = {x.value for t in tensors_of(proto) for x in t.external_data if x.key == "location"}
    try:
        onnx.load_external_data_for_model(proto, str(file.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise UserError(
            f"{file} keeps its weights in another file, which must be beside it: "
            f"{first_line(error)}"
        ) from error
    for tensor in external:
        digest.update(tensor.raw_data)
    sort_nodes(proto.graph)
    fault = _graph_fault(proto) or _weight_fault(proto)
    if not fault and is_half(proto):
        proto = widened(proto)
    if fault := fault or _interface_fault(proto) or size_fault(proto):
        raise UserError(f"{file} is not a dlshogi model: {fault}")
    if fault := fixed_batch_fault(proto):
        raise UserError(f"{file} cannot be used: {fault}")
    weight_files = tuple(sorted(file.parent / str(place) for place in places))
    return Model(file, proto, digest.hexdigest(), weight_files)


def _interface_fault(proto: onnx.ModelProto) -> str | None:
    constants = {tensor.name for tensor in proto.graph.initializer}
    inputs = sorted(value.name for value in proto.graph.input if value.name not in constants)
    outputs = [value.name for value in proto.graph.output]
    if inputs != list(INPUTS) or not set(OUTPUTS) <= set(outputs):
        return (
            f"it takes {inputs[:4]} and gives {outputs[:4]}, not {list(INPUTS)} and {list(OUTPUTS)}"
        )
    expected = {
        "input1": [[BOARD_PLANES, 9, 9]],
        "input2": [[planes, 9, 9] for planes in KNOWN_HAND_PLANES],
        # Exporters may leave an output's size open.
        "output_policy": [[LABELS], [0], []],
        "output_value": [[1], [0], []],
    }
    ports = (*proto.graph.input, *proto.graph.output)
    shapes = declared_shapes(ports)
    for name, allowed in expected.items():
        if (row := list(shapes[name][1:])) not in allowed:
            wanted = " or ".join(map(str, allowed if name in INPUTS else allowed[:1]))
            return f"{name} has shape {row} after the batch, not {wanted}"
    for value in ports:
        if value.name in expected and value.type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
            return f"{value.name} is neither FP32 nor FP16; export the model in FP32"
    return None


def _graph_fault(proto: onnx.ModelProto) -> str | None:
    for node in proto.graph.node:
        if node.op_type in ("If", "Loop", "Scan"):
            return f"it has control flow ({node.op_type}), which is not supported"
    try:
        onnx.checker.check_model(proto)
    except (onnx.checker.ValidationError, ValueError) as error:
        return first_line(error)
    return None


def _weight_fault(proto: onnx.ModelProto) -> str | None:
    for tensor in tensors_of(proto):
        try:
            values = onnx.numpy_helper.to_array(tensor)
        except (KeyError, TypeError, ValueError):
            return f"the weights {quoted(str(tensor.name))} are damaged"
        is_float = values.dtype.kind == "f" or tensor.data_type == tensor.BFLOAT16
        if is_float and np.isnan(values).any():
            return f"the weights {quoted(str(tensor.name))} hold NaN, as when training diverges"
    return None


def is_half(model: onnx.ModelProto) -> bool:
    """By its ports, or by its weights: some converters keep FP32 ports and cast inside."""
    graph = model.graph
    if any(port.type.tensor_type.elem_type in _HALVES for port in (*graph.input, *graph.output)):
        return True
    weights = {name for node in graph.node if node.op_type == "Conv" for name in node.input[1:]}
    return any(x.data_type in _HALVES and x.name in weights for x in graph.initializer)


def widened(model: onnx.ModelProto) -> onnx.ModelProto:
    """FP16 or BF16 weights exactly, in FP32, which every later step needs. `model` is changed."""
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
