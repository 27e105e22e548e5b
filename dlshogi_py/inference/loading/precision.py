"""Gives a model the precision that was asked for, calibrating it once if need be."""

import hashlib

import numpy as np

from dlshogi_py import __version__, bundled
from dlshogi_py.calibration.mixed import ErrorBudget
from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize, record_of
from dlshogi_py.errors import UserError
from dlshogi_py.files import read_bytes
from dlshogi_py.inference.disk_cache import Entry
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.gpu_form import as_half
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.measure import Errors
from dlshogi_py.onnx_model.model import Model, parse_model
from dlshogi_py.onnx_model.simplify import simplify

# Raise this when a change to calibration should replace the cached INT8 forms.
_CALIBRATION_REVISION = 2
_AUTO_BUDGET = ErrorBudget(policy_kl=0.01, value_error_p99=0.05)
_MAX_SET_BYTES = 1 << 20


def with_precision(model: Model, request: Request, *, int8_is_faster: bool) -> Model:
    """The FP32 or INT8 graph that a back end starts from."""
    if model.is_int8:
        if request.precision in ("fp16", "fp32"):
            raise UserError(
                f"{model.path} is an INT8 file; for {request.precision} use the model it came from"
            )
        return model
    if request.precision == "int8":
        return _calibrated(model, request)
    if request.precision == "auto" and int8_is_faster:
        try:
            return _within_budget(_calibrated(model, request))
        except UserError as error:
            request.notify(f"not using int8: {error}")
    return model


def with_half_weights(model: Model) -> Model:
    """The weights that a GPU's FP16 engine has, for a CPU that computes only in FP32."""
    graph = Graph(simplify(model.proto))
    for name, value in graph.constants.items():
        if value.dtype == np.float32:
            graph.constants[name] = as_half(value).astype(np.float32)
    return Model(model.path, graph.to_model(), model.sha256)


def _within_budget(model: Model) -> Model:
    errors = Errors(**record_of(model.proto)["errors"])
    if _AUTO_BUDGET.used(errors) > 1:
        raise UserError(
            f"its policy KL of {errors.policy_kl:.4f} or win-rate error of "
            f"{errors.value_error_p99:.3f} exceeds the limits of {_AUTO_BUDGET.policy_kl} and "
            f"{_AUTO_BUDGET.value_error_p99}; try `dlshogi-py calibrate --max-kl`"
        )
    return model


def _calibrated(model: Model, request: Request) -> Model:
    key = {
        "model": model.sha256,
        "positions": hashlib.sha256(read_bytes(bundled.POSITIONS, _MAX_SET_BYTES)).hexdigest(),
        "method": [__version__, _CALIBRATION_REVISION],
    }

    def make() -> bytes:
        graph = quantize(model, CalibrationSettings(), request.progress, request.cores)
        return bytes(graph.SerializeToString())

    graph = Entry("int8", key, request.notify).fetch(make, parse_model)
    return Model(model.path, graph, model.sha256)
