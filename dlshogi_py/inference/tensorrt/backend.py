"""TensorRT on one or more NVIDIA GPUs."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from dlshogi_py.inference.cuda.driver import Gpu
from dlshogi_py.inference.cuda.evaluator import CudaEvaluator
from dlshogi_py.inference.cuda.lane import Network
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.evaluator import EvaluatorInfo
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.tensorrt.module import TensorRt
from dlshogi_py.inference.tensorrt.network import RtxSettings, TensorRtNetwork
from dlshogi_py.inference.tensorrt.plan import Plan
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.util.cache import DoesNotLoad
from dlshogi_py.util.errors import UserError, first_line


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
