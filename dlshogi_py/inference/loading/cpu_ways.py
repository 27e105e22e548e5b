"""The ways of running an ONNX model on the CPU."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.fused.patterns import UnknownGraph
from dlshogi_py.inference.loading.expected import measured_errors
from dlshogi_py.inference.loading.precision import Forms, is_bundled, with_half_weights
from dlshogi_py.inference.loading.ranking import Attempt, Way, failed, strongest_first
from dlshogi_py.inference.loading.selftest import tested_against
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.native.kernel_sets import BEST, PORTABLE
from dlshogi_py.inference.native.kernels import CAPABILITIES
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes.onnxruntime_backend import OnnxRuntimeEvaluator
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.util.errors import is_installed, require

_MARGIN = 1.1  # by which each way must beat the one before it


def _load(backend: str, source: Model, model: Model, request: Request) -> Evaluator:
    if backend == "openvino":
        require("openvino", "openvino")
        from dlshogi_py.inference.runtimes.openvino_backend import OpenVinoEvaluator

        evaluator = OpenVinoEvaluator(model, request)
        tested_against(evaluator, source, evaluator.form, request)
        if evaluator.own_form:
            errors = measured_errors(evaluator, source, evaluator.form, request)
            evaluator.info = replace(evaluator.info, form=evaluator.own_form, errors=errors)
        return evaluator
    kind = NativeEvaluator if backend == "native" else OnnxRuntimeEvaluator
    return tested_against(kind(model, request), source, model, request)


def cpu_attempts(forms: Forms, request: Request) -> Iterator[Attempt]:
    source, names = forms.source, [request.backend]
    if request.backend == "auto":
        names = ["native", *["openvino"] * is_installed("openvino"), "onnxruntime"]
    elif request.backend == "openvino":  # ahead of the slow calibration
        require("openvino", "openvino")
    if request.backend == "auto":
        try:
            forms.int8(own_kernels=True)
        except UnknownGraph as error:
            names.remove("native")
            yield failed("native", error)
    # ONNX Runtime only simulates integers, so it runs them only if nothing else is allowed.
    integer_names = [name for name in names if name != "onnxruntime" or forms.int8_only]
    found = [(name, "int8", forms.int8(own_kernels=name == "native")) for name in integer_names]
    if not forms.int8_only:
        floats = with_half_weights(source) if request.precision == "fp16" else source
        found += [(name, "fp32", floats) for name in names]
    ways: list[Way] = []
    for name, precision, model in found:
        if model is not None:
            ways.append(
                Way(name, precision, partial(_load, name, source, model), _MARGIN ** len(ways))
            )
    # Timing would delay a first start, and only AMX or a CPU that we have no kernels for could
    # take the bundled network away from `native`.
    in_doubt = BEST is PORTABLE or ("amx" in CAPABILITIES and "openvino" in names)
    is_native_int8 = (ways[0].backend, ways[0].precision) == ("native", "int8")
    if is_bundled(source) and is_native_int8 and not in_doubt:
        yield "native", partial(ways.pop(0).load, request)
    yield from strongest_first(ways, source.sha256, Request(threads=1), request)
