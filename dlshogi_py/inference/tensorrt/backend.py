"""TensorRT on one or more NVIDIA GPUs."""

from contextlib import ExitStack, suppress

from dlshogi_py.errors import UserError, first_line
from dlshogi_py.inference.cuda.driver import Gpu
from dlshogi_py.inference.cuda.lane import Lane
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.disk_cache import DoesNotLoad
from dlshogi_py.inference.evaluator import Evaluator, EvaluatorInfo, Slot
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.tensorrt.module import TensorRt
from dlshogi_py.inference.tensorrt.network import RtxSettings, TensorRtNetwork
from dlshogi_py.inference.tensorrt.plan import Plan, profile_for
from dlshogi_py.onnx_model.model import Model


class TensorRtEvaluator(Evaluator):
    on_gpu = True

    def __init__(
        self, model: Model, request: Request, trt: TensorRt, cuda: Cuda, gpus: list[Gpu]
    ) -> None:
        self.nyugyoku = model.nyugyoku
        self.batch_size = profile_for(request).batch_size
        self._trt, self._cuda = trt, cuda
        self._lanes: list[Lane] = []
        with ExitStack() as self._owned:
            for gpu in gpus:
                plan = Plan(trt, model, request, gpu, cuda.major_version())
                try:
                    self._open(gpu, plan)
                except RuntimeError as error:  # how the bindings pass on a C++ exception
                    raise UserError(f"TensorRT failed: {first_line(error)}") from error
            self._owned = self._owned.pop_all()
        for fault in dict.fromkeys(x.capture_fault for x in self._lanes if x.capture_fault):
            request.notify(f"running without CUDA graphs, which is slower: {fault}")
        self.lanes = [lane.slots for lane in self._lanes]
        self._lane_of = {slot: lane for lane in self._lanes for slot in lane.slots}
        device = f"{' + '.join(gpu.name for gpu in gpus)} ({trt.product} {trt.version})"
        self.info = EvaluatorInfo("tensorrt", device, plan.precision, str(model.path), model.sha256)

    def _open(self, gpu: Gpu, plan: Plan) -> None:
        trt = self._trt
        self._cuda.call("cudaSetDevice", gpu.index)
        runtime = trt.create("Runtime")
        try:
            engine = plan.fetch(runtime.deserialize_cuda_engine)
        except DoesNotLoad:
            engine = trt.checked(None, "load the engine that it built")
        trt.errors.clear()  # from a cached engine that had to be rebuilt
        kernels = plan.shared_entry("kernels")
        known = kernels.read()
        rtx = RtxSettings(trt, engine, known) if trt.is_rtx else None
        self._owned.callback(self._free, gpu, [runtime, engine, rtx])
        for profile in range(plan.profile.copies):
            network = TensorRtNetwork(trt, engine, profile, rtx)
            self._lanes.append(Lane(self._cuda, network, gpu.index, self.batch_size))
            self._owned.callback(self._lanes[-1].close)
        if rtx is not None and (compiled := rtx.kernels()) != known:
            kernels.write(compiled)

    def _free(self, gpu: Gpu, objects: list[object]) -> None:
        """On their own GPU, and each before the one that made it."""
        with suppress(UserError):
            self._cuda.call("cudaSetDevice", gpu.index)
        while objects:
            objects.pop()

    def submit(self, slot: Slot, count: int) -> None:
        self._lane_of[slot].submit(slot, count)

    def wait(self, slot: Slot) -> None:
        self._lane_of[slot].wait(slot)

    def close(self) -> None:
        self.lanes, self._lane_of, self._lanes = [], {}, []
        self._owned.close()
