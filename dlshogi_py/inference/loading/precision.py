"""Gives a model the precision that was asked for, calibrating it once if need be."""

import hashlib
from functools import cache

import numpy as np

from dlshogi_py import __version__, bundled
from dlshogi_py.calibration.equalize import has_scaled_swish
from dlshogi_py.calibration.mixed import ErrorBudget
from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize, record_of
from dlshogi_py.errors import UserError
from dlshogi_py.files import read_bytes
from dlshogi_py.inference.disk_cache import Entry
from dlshogi_py.inference.fused.fusion import fuse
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


class Forms:
    """The graphs that the back ends start from, for the precision that was asked for."""

    def __init__(self, source: Model, request: Request) -> None:
        if source.is_int8 and request.precision in ("fp16", "fp32"):
            raise UserError(
                f"{source.path} is an INT8 file; for {request.precision} use the model it came from"
            )
        self.source, self._request = source, request
        self.int8_only = source.is_int8 or request.precision == "int8"
        self.int8 = cache(self._int8)

    def _int8(self) -> Model | None:
        """None if floating point was asked for, or if `auto` finds INT8 not good enough."""
        if self.source.is_int8:
            return self.source
        if self.int8_only:
            return _calibrated(self.source, self._request)
        if self._request.precision == "auto":
            try:
                return _within_budget(_calibrated(self.source, self._request))
            except UserError as error:
                self._request.notify(f"not using int8: {error}")
        return None

    def int8_with_plain_swish(self) -> Model | None:
        """Calibrated without equalising, if that changed a swish and the error allows it."""
        int8 = self.int8()
        if self.source.is_int8 or int8 is None or not has_scaled_swish(int8.proto):
            return None
        try:
            return _within_budget(_calibrated(self.source, self._request, equalize=False))
        except UserError:
            return None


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


def _calibrated(model: Model, request: Request, *, equalize: bool = True) -> Model:
    key = {
        "model": model.sha256,
        "positions": hashlib.sha256(read_bytes(bundled.POSITIONS, _MAX_SET_BYTES)).hexdigest(),
        "method": [__version__, _CALIBRATION_REVISION, equalize],
    }

    def make() -> bytes:
        if request.backend in ("native", "triton"):  # refuse an unknown graph before the slow part
            fuse(simplify(model.proto))
        settings = CalibrationSettings(equalize=equalize)
        graph = quantize(model, settings, request.progress, request.cores)
        return bytes(graph.SerializeToString())

    graph = Entry("int8", key, request.notify).fetch(make, parse_model)
    return Model(model.path, graph, model.sha256)
