"""OpenVINO on the CPU, which runs TensorRT's Q/DQ form with integer kernels."""

import os
from functools import cache

import numpy as np
import onnx
import openvino
from onnx import TensorProto, helper

from dlshogi_py.inference.evaluator import EvaluatorInfo, Slot
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes.cpu import CpuEvaluator
from dlshogi_py.onnx_model.cpu_form import to_cpu_form
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.qdq import Layer, insert_qdq
from dlshogi_py.onnx_model.simplify import MIN_OPSET, simplify
from dlshogi_py.util.errors import UserError


def _cause(error: Exception) -> str:
    """OpenVINO's messages open with source locations."""
    lines = [line.strip() for line in str(error).splitlines()]
    return next((x for x in lines if x and "src/" not in x), lines[0] if lines else "")[:300]


@cache
def _first_process() -> int:
    return os.getpid()


def _refuse_a_fork() -> None:
    """OpenVINO's threads stay behind in the parent, and a fork would wait for them for ever."""
    if os.getpid() != _first_process():
        raise UserError(
            "OpenVINO cannot run in a fork of a process that has used it; "
            "start the workers by `spawn`, or choose another back end"
        )


def _compile_graph(
    model: onnx.ModelProto, lanes: int = 1, cores: int = 1
) -> openvino.CompiledModel:
    _refuse_a_fork()
    core = openvino.Core()
    settings = {
        "NUM_STREAMS": min(lanes, cores),
        "INFERENCE_NUM_THREADS": cores,
        "INFERENCE_PRECISION_HINT": "f32",  # or it takes BF16 or FP16 unasked where it can
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        "ENABLE_CPU_PINNING": False,  # two engines would pin themselves to the same cores
        "ENABLE_HYPER_THREADING": True,
    }
    try:
        return core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)
    except RuntimeError as error:
        raise UserError(f"OpenVINO cannot load the model: {_cause(error)}") from error


@cache
def kernels_saturate() -> bool:
    """Find out by trying, with the largest sums there are, whether full-range weights are safe."""
    channels = 32
    shape = [1, channels, 9, 9]
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)],
        "probe",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, shape)],
        [onnx.numpy_helper.from_array(np.ones((channels, channels, 3, 3), np.float32), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", MIN_OPSET)])
    probe = insert_qdq(model, [Layer("y", "x", "Conv", None)], {"x": 1.0})
    centre = _compile_graph(probe)([np.ones(shape, np.float32)])[0][0, 0, 4, 4]
    return bool(abs(centre - 9 * channels) > 0.1)


class OpenVinoEvaluator(CpuEvaluator):
    def __init__(self, model: Model, request: Request) -> None:
        super().__init__(model, request)
        graph, coarser = simplify(model.proto), False
        if model.is_int8:
            graph, coarser = to_cpu_form(graph, saturates=kernels_saturate())
        self.rewritten = Model(model.path, graph, model.sha256)
        self._compiled = _compile_graph(graph, len(self.lanes), request.cores)
        self._requests = {slot: self._compiled.create_infer_request() for slot in self.slots}
        self._counts: dict[Slot, int] = {}
        precision = "int8" if self.integer_layers() else "fp32"
        device = openvino.Core().get_property("CPU", "FULL_DEVICE_NAME").strip() or "CPU"
        form = "7-bit" if coarser else None  # if it cannot compute `model` as written
        self.info = EvaluatorInfo(
            "openvino", device, precision, str(model.path), model.sha256, form
        )

    def integer_layers(self) -> int:
        """How many layers OpenVINO gave an integer kernel."""
        details = (op.get_rt_info() for op in self._compiled.get_runtime_model().get_ops())
        return sum(
            item["layerType"].astype(str) in ("Convolution", "FullyConnected", "MatMul")
            and item["runtimePrecision"].astype(str).lower() in ("i8", "u8")
            for item in details
        )

    def submit(self, slot: Slot, count: int) -> None:
        _refuse_a_fork()
        request = self._requests[slot]
        inputs = self.unpack(slot, count)
        try:
            if self._counts.get(slot) != count:
                for name, planes in inputs.items():
                    request.set_tensor(name, openvino.Tensor(planes, shared_memory=True))
                self._counts[slot] = count
            request.start_async()
        except RuntimeError as error:
            raise UserError(f"{self.info.model} does not run: {_cause(error)}") from error

    def wait(self, slot: Slot) -> None:
        request, count = self._requests[slot], self._counts[slot]
        try:
            request.wait()
            policy, value = (request.get_tensor(name).data for name in OUTPUTS)
            slot.policy[:count] = policy.reshape(slot.policy[:count].shape)
            slot.value[:count] = value.reshape(count)
        except (RuntimeError, ValueError) as error:
            raise UserError(f"{self.info.model} does not run: {_cause(error)}") from error
