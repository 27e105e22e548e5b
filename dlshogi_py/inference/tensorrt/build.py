"""Builds an engine with TensorRT 10, 11 or TensorRT-RTX, whose calls for this are the same."""

import math
from collections.abc import Sequence
from typing import Any

from dlshogi_py.inference.tensorrt.module import TensorRt
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.rules.features import LABELS, PACKED_BYTES
from dlshogi_py.util.errors import UserError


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
