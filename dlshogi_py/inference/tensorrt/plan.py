"""The cached engine for a model, precision, batch size and GPU."""

import hashlib
import platform
from collections.abc import Callable

import numpy as np
import onnx

from dlshogi_py import __version__
from dlshogi_py.inference.cuda.batches import DEFAULT_BATCH_SIZE
from dlshogi_py.inference.cuda.driver import Gpu
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.tensorrt.build import build_engine
from dlshogi_py.inference.tensorrt.module import TensorRt
from dlshogi_py.onnx_model.gpu_form import to_gpu_form
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.util.cache import Entry, Loaded
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import progress

# Raise this when a change to the builder's settings should replace the cached engines.
_BUILD_REVISION = 2


def _profiles(trt: TensorRt, batch_size: int) -> list[int]:
    """Standard TensorRT picks kernels for one size in each profile, and each lengthens the build.

    So small batches get one profile, and large ones another. The search threads share both.
    TensorRT-RTX compiles kernels for each size when it first runs it.
    """
    return sorted({batch_size, batch_size if trt.is_rtx else max(1, batch_size // 4)})


def runs_int8(trt: TensorRt, gpu: Gpu | None) -> bool:
    """TensorRT-RTX turns INT8 into FP16 on Turing, and does not say so."""
    return not (trt.is_rtx and gpu is not None and gpu.capability < (8, 0))


def check_gpu(trt: TensorRt, gpu: Gpu, *, int8: bool) -> None:
    if int8 and not runs_int8(trt, gpu):
        raise UserError("TensorRT-RTX has no INT8 on this GPU; use fp16, or standard TensorRT")
    if not trt.is_rtx and gpu.capability >= (10, 0) and trt.release < (10, 8):
        raise UserError(f"{gpu.name} needs TensorRT 10.8 or later, and this is {trt.version}")


class Plan:
    """`gpu` is None only to build with TensorRT-RTX on a computer that has none."""

    def __init__(
        self, trt: TensorRt, model: Model, request: Request, gpu: Gpu | None, cuda_major: int
    ) -> None:
        half = request.precision != "fp32"
        self.precision = "int8" if model.is_int8 else "fp16" if half else "fp32"
        self.logits = np.float16 if half else np.float32
        self.profiles = _profiles(trt, request.batch_size or DEFAULT_BATCH_SIZE)
        self._trt, self._gpu, self._request = trt, gpu, request
        self._graph = to_gpu_form(model.proto, model.hand_planes, half=half)
        self._setting = {
            "dlshogi-py": [__version__, _BUILD_REVISION],
            "library": [trt.product, trt.version, cuda_major],
            "gpu": gpu and [gpu.name, *gpu.capability],
            "system": [platform.system(), platform.machine()],
            "precision": self.precision,
            "profiles": self.profiles,
        }
        # The graph as built covers weights, scales and our own rewrites at once.
        content = hashlib.sha256(self._graph.SerializeToString()).hexdigest()
        self._entry = Entry("engine", {**self._setting, "graph": content})

    def fetch(self, load: Callable[[bytes], Loaded | None]) -> Loaded:
        return self._entry.fetch(self._build, load)

    def shared_entry(self, kind: str) -> Entry:
        """A file that serves every network of this one's shape."""
        return Entry(kind, {**self._setting, "layout": _layout(self._graph)})

    def _build(self) -> bytes:
        task = f"building the {self.precision} engine, which may take minutes"
        progress(task, 0, 1)
        timings = self.shared_entry("timings")
        engine, updated = build_engine(
            self._trt,
            self._graph.SerializeToString(),
            self.profiles,
            for_current_gpu=self._gpu is not None,
            timings=timings.read() or b"",
        )
        if updated:
            timings.write(updated)
        progress(task, 1, 1)
        return engine


def _layout(graph: onnx.ModelProto) -> list[object]:
    """What networks of one shape have in common."""
    shapes = sorted(list(tensor.dims) for tensor in graph.graph.initializer)
    return [[node.op_type for node in graph.graph.node], shapes]
