"""Builds and caches the engine for a model, precision, batch size and GPU."""

import hashlib
import math
import platform
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from dlshogi_py import __version__
from dlshogi_py.inference.cuda.batches import DEFAULT_BATCH_SIZE
from dlshogi_py.inference.cuda.driver import Gpu
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.tensorrt.module import TensorRt
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT, to_gpu_form
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.rules.features import LABELS, PACKED_BYTES
from dlshogi_py.util.cache import Entry, Loaded
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import progress

# Raise this when a change to the builder's settings should replace the cached engines.
_BUILD_REVISION = 2


def _check_interface(network: Any) -> None:
    # The parser takes any bytes that are not ONNX for an empty network.
    inputs = [network.get_input(i).name for i in range(network.num_inputs)]
    outputs = {x.name: x for x in map(network.get_output, range(network.num_outputs))}
    if inputs != [PACKED_INPUT] or sorted(outputs) != sorted(OUTPUTS):
        raise UserError(f"TensorRT read the model as one from {inputs} to {list(outputs)}")
    # A wider output would be written past the end of its buffer.
    for name, width in zip(OUTPUTS, (LABELS, 1), strict=True):
        row = list(outputs[name].shape)[1:]
        if -1 not in row and math.prod(row) != width:
            raise UserError(f"{name} has shape {row} after the batch, not [{width}]")


def build_engine(
    trt: TensorRt,
    graph: bytes,
    profiles: Sequence[int],
    *,
    for_current_gpu: bool = False,
    timings: bytes = b"",
) -> tuple[bytes, bytes]:
    """Build from a graph in GPU form. Returns the engine and the updated timing cache.

    Each of `profiles` is the largest batch of an optimisation profile, which is tuned for it.
    The calls are the same in TensorRT 10, 11 and TensorRT-RTX.
    """
    api, check = trt.api, trt.checked
    builder = trt.create("Builder")
    # The flag's number differs between versions. Precision then comes from the graph alone.
    typed = 1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = check(builder.create_network(typed), "create a network")
    parser = api.OnnxParser(network, trt.logger)
    if not parser.parse(graph):
        trt.errors[:0] = [parser.get_error(i).desc() for i in range(parser.num_errors)]
        check(None, "read the model")
    _check_interface(network)

    config = check(builder.create_builder_config(), "create a configuration")
    if trt.verbose:
        config.profiling_verbosity = api.ProfilingVerbosity.DETAILED
    for size in profiles:
        largest = (size, PACKED_BYTES)
        shapes = check(builder.create_optimization_profile(), "create a profile")
        shapes.set_shape(PACKED_INPUT, (1, PACKED_BYTES), largest, largest)
        check(config.add_optimization_profile(shapes) >= 0, "add a profile")

    timing_cache = None
    if not trt.is_rtx:  # RTX times nothing at build time
        config.clear_flag(api.BuilderFlag.TF32)  # or FP32 would have FP16's digits
        timing_cache = config.create_timing_cache(timings)
        if timing_cache is None or not config.set_timing_cache(timing_cache, False):
            trt.errors.clear()
            timing_cache = check(config.create_timing_cache(b""), "create a timing cache")
            check(config.set_timing_cache(timing_cache, False), "use a timing cache")
    elif for_current_gpu:
        config.num_compute_capabilities = 1
        check(config.set_compute_capability(api.ComputeCapability.CURRENT, 0), "target this GPU")

    engine = check(builder.build_serialized_network(network, config), "build the engine")
    if timing_cache is not None:
        timings = bytes(check(timing_cache.serialize(), "save the timing cache"))
    return bytes(engine), timings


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
