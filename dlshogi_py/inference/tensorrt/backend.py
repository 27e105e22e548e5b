"""TensorRT on one or more NVIDIA GPUs."""

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from numpy.typing import DTypeLike

from dlshogi_py.inference.cuda.driver import Gpu
from dlshogi_py.inference.cuda.evaluator import CudaEvaluator, Network
from dlshogi_py.inference.cuda.runtime import Cuda, Launch
from dlshogi_py.inference.evaluator import EvaluatorInfo
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.tensorrt.module import TensorRt
from dlshogi_py.inference.tensorrt.plan import Plan
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.rules.features import LABELS, PACKED_BYTES
from dlshogi_py.util.cache import DoesNotLoad
from dlshogi_py.util.errors import UserError, first_line


class RtxSettings:
    """TensorRT-RTX compiles kernels as it runs, so its contexts need more than an engine."""

    def __init__(self, trt: TensorRt, engine: Any, kernels: bytes | None) -> None:
        api, check = trt.api, trt.checked
        self._trt = trt
        config = check(engine.create_runtime_config(), "configure the engine")
        self._cache = check(config.create_runtime_cache(), "create a kernel cache")
        if kernels and not self._cache.deserialize(kernels):  # as after a change of driver
            trt.errors.clear()
        check(config.set_runtime_cache(self._cache), "use a kernel cache")
        config.set_execution_context_allocation_strategy(
            api.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        # By default it starts on slow general kernels, which a capture of ours would freeze.
        strategies = api.DynamicShapesKernelSpecializationStrategy
        config.dynamic_shapes_kernel_specialization_strategy = strategies.EAGER
        config.cuda_graph_strategy = api.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        self.config = config

    def kernels(self) -> bytes:
        return bytes(self._trt.checked(self._cache.serialize(), "save its kernels"))


class TensorRtNetwork:
    """A loaded engine as a lane runs it: a context for each padded size."""

    def __init__(self, trt: TensorRt, plan: Plan, engine: Any, rtx: RtxSettings | None) -> None:
        self._trt, self._engine, self._profiles, self._rtx = trt, engine, plan.profiles, rtx
        self.logits: DTypeLike = plan.logits
        self._contexts: dict[int, Any] = {}
        self.scratch_bytes = int(engine.device_memory_size_v2)
        self.captures_itself = rtx is not None

    def prepare(self, rows: int, buffers: dict[str, int], scratch: int, stream: int) -> Launch:
        check = self._trt.checked
        managed = self._trt.api.ExecutionContextAllocationStrategy.USER_MANAGED
        made = self._engine.create_execution_context(self._rtx.config if self._rtx else managed)
        context = self._contexts[rows] = check(made, "create a context")
        profile = next(index for index, largest in enumerate(self._profiles) if largest >= rows)
        check(context.set_optimization_profile_async(profile, stream), "pick a profile")
        check(context.set_input_shape(PACKED_INPUT, (rows, PACKED_BYTES)), "set the batch size")
        # A size that was open at the build could pass the buffer's end.
        for name, width in zip(OUTPUTS, (LABELS, 1), strict=True):
            shape = list(context.get_tensor_shape(name))
            if math.prod(shape) != rows * width:
                raise UserError(f"{name} has shape {shape} for a batch of {rows}")
        for name, address in buffers.items():
            check(context.set_tensor_address(name, address), f"bind {name}")
        context.set_device_memory(scratch, self.scratch_bytes)
        return lambda: check(self._contexts[rows].execute_async_v3(stream), "run the engine")

    def release(self) -> None:
        self._contexts.clear()
        self._engine = self._rtx = None


class TensorRtEvaluator(CudaEvaluator):
    def __init__(
        self, model: Model, request: Request, trt: TensorRt, cuda: Cuda, gpus: list[Gpu]
    ) -> None:
        super().__init__(request, cuda)
        self.hand_planes, self._trt = model.hand_planes, trt
        self._plans = {gpu: Plan(trt, model, request, gpu, cuda.major_version()) for gpu in gpus}
        # For each GPU, its runtime, engine and RTX settings: each made by the one before it.
        self._objects: dict[Gpu, list[Any]] = {}
        try:
            self._open(gpus)
            for gpu in gpus if trt.is_rtx else ():
                self._keep_kernels(gpu)
        except BaseException as error:
            self.close()
            if isinstance(error, RuntimeError):  # how the bindings pass on a C++ exception
                raise UserError(f"TensorRT failed: {first_line(error)}") from error
            raise
        finally:
            trt.report_warnings()
        device = f"{' + '.join(gpu.name for gpu in gpus)} ({trt.product} {trt.version})"
        precision = self._plans[gpus[0]].precision
        self.info = EvaluatorInfo("tensorrt", device, precision, str(model.path), model.sha256)

    def _load(self, gpu: Gpu, owned: ExitStack) -> Callable[[], Network]:
        trt, plan = self._trt, self._plans[gpu]
        runtime = trt.create("Runtime")
        try:
            engine = plan.fetch(runtime.deserialize_cuda_engine)
        except DoesNotLoad:
            engine = trt.checked(None, "load the engine that it built")
        trt.errors.clear()  # from a cached engine that had to be rebuilt
        rtx = RtxSettings(trt, engine, plan.shared_entry("kernels").read()) if trt.is_rtx else None
        objects = self._objects[gpu] = [runtime, engine, rtx]
        owned.callback(self._free, gpu)
        return lambda: TensorRtNetwork(trt, plan, *objects[1:])

    def _keep_kernels(self, gpu: Gpu) -> None:
        self._cuda.call("cudaSetDevice", gpu.index)
        entry = self._plans[gpu].shared_entry("kernels")
        if (compiled := self._objects[gpu][-1].kernels()) != entry.read():
            entry.write(compiled)

    def _free(self, gpu: Gpu) -> None:
        """On their own GPU, and each before the one that made it."""
        with suppress(UserError):
            self._cuda.call("cudaSetDevice", gpu.index)
        while self._objects[gpu]:
            self._objects[gpu].pop()
