"""The ways of running an ONNX model on the CPU."""

from collections.abc import Iterator
from functools import partial

from dlshogi_py.extras import is_installed, require
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.loading.precision import Forms, with_half_weights
from dlshogi_py.inference.loading.ranking import Attempt, Way, fastest_first
from dlshogi_py.inference.loading.selftest import tested_against
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes.onnxruntime_backend import OnnxRuntimeEvaluator
from dlshogi_py.onnx_model.model import Model

_MARGIN = 1.1  # by which each way must beat the one before it


def _load(backend: str, source: Model, model: Model, request: Request) -> Evaluator:
    if backend == "openvino":
        require("openvino", "openvino")
        from dlshogi_py.inference.runtimes.openvino_backend import OpenVinoEvaluator

        evaluator = OpenVinoEvaluator(model, request)
        return tested_against(evaluator, source, evaluator.form, request)
    kind = NativeEvaluator if backend == "native" else OnnxRuntimeEvaluator
    return tested_against(kind(model, request), source, model, request)


def cpu_attempts(forms: Forms, request: Request) -> Iterator[Attempt]:
    source, names = forms.source, [request.backend]
    if request.backend == "auto":
        names = ["native", *["openvino"] * is_installed("openvino"), "onnxruntime"]
    elif request.backend == "openvino":  # ahead of the slow calibration
        require("openvino", "openvino")
    # ONNX Runtime only simulates integers, so it runs them only if nothing else is allowed.
    int8 = forms.int8() if forms.int8_only or names != ["onnxruntime"] else None
    models = {"int8": int8} if int8 else {}
    if not forms.int8_only:
        models["fp32"] = with_half_weights(source) if request.precision == "fp16" else source
    pairs = [(name, precision) for precision in models for name in names]
    pairs = [pair for pair in pairs if pair != ("onnxruntime", "int8") or forms.int8_only]
    ways = [
        Way(name, precision, partial(_load, name, source, models[precision]), _MARGIN**index)
        for index, (name, precision) in enumerate(pairs)
    ]
    return fastest_first(ways, source.sha256, Request(threads=1), request)
