"""Gives a model the precision that was asked for, calibrating it once if need be."""

import hashlib
import lzma
from functools import cache

import numpy as np
import onnx

from dlshogi_py import __version__, bundled
from dlshogi_py.calibration.equalize import has_scaled_swish
from dlshogi_py.calibration.mixed import ErrorBudget
from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize, record_of
from dlshogi_py.errors import UserError
from dlshogi_py.files import read_bytes
from dlshogi_py.inference.disk_cache import Entry
from dlshogi_py.inference.fused.fusion import fuse
from dlshogi_py.inference.fused.patterns import UnknownGraph
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model import fine_form
from dlshogi_py.onnx_model.gpu_form import as_half
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.measure import Errors
from dlshogi_py.onnx_model.model import Model, parse_model
from dlshogi_py.onnx_model.simplify import simplify

# Raise this when a change to calibration should replace the cached INT8 forms. Then make the
# bundled one again, by `dlshogi-py calibrate -o network.int8.onnx` and `xz`.
_CALIBRATION_REVISION = 4
# These come from games; docs/int8.md has the reasoning.
_AUTO_BUDGET = ErrorBudget(policy_kl=0.015, value_error_p99=0.075)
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
        self._made: dict[tuple[CalibrationSettings, bool], Model] = {}
        self.int8 = cache(self._int8)

    def _calibrated(
        self, settings: CalibrationSettings, *, fine: bool, fine_only: bool = False
    ) -> Model:
        """With `fine`, a graph that our own kernels do not know is refused before the slow part."""
        if (settings, fine_only) not in self._made:
            made = _calibrated(self.source, self._request, settings, fine, fine_only)
            self._made[settings, fine_only] = made
        return self._made[settings, fine_only]

    def _int8(self, *, fine: bool) -> Model | None:
        """In its fine form, or as written. None if floating point was asked for."""
        model = None
        if self.source.is_int8:
            model = self.source
        elif self.int8_only:
            model = self._calibrated(CalibrationSettings(), fine=fine)
        elif self._request.precision == "auto":
            try:
                model = self._within_budget(fine)
            except UnknownGraph:
                raise
            except UserError as error:  # it has no layer for INT8, or none that is exact enough
                self._request.notify(f"not using int8: {error}")
        return fine_form.fine(model) if model and fine else model

    def _within_budget(self, fine: bool) -> Model:
        model = self._calibrated(CalibrationSettings(), fine=fine)
        if _fits(model, fine):
            return model
        limits = CalibrationSettings(
            max_kl=_AUTO_BUDGET.policy_kl, max_value_error=_AUTO_BUDGET.value_error_p99
        )
        return self._calibrated(limits, fine=fine, fine_only=fine)

    def needs_more_calibrating(self, *, fine: bool) -> bool:
        """Whether `auto` would have to find layers to leave out of INT8 in that form."""
        if self.int8_only or self.int8(fine=True) is None:
            return False
        return not _fits(self._calibrated(CalibrationSettings(), fine=fine), fine)

    def int8_with_plain_swish(self) -> Model | None:
        """As written and not equalised, if that changed a swish and the error allows it."""
        int8 = self.int8(fine=False)
        if self.source.is_int8 or int8 is None or not has_scaled_swish(int8.proto):
            return None
        plain = self._calibrated(CalibrationSettings(equalize=False), fine=False)
        return plain if _fits(plain, fine=False) else None


def mixed_precision_note(model: Model) -> str | None:
    """For a model of which `auto` left layers in floating point to keep within its budget."""
    record = record_of(model.proto)
    count = sum(layer["reason"] == "error budget" for layer in record["layers"])
    if not count:
        return None
    return (
        f"{record['int8_share']:.0%} of the multiply-adds are INT8; to keep the error small, "
        f"{count} more {'layer is' if count == 1 else 'layers are'} left in floating point"
    )


def with_half_weights(model: Model) -> Model:
    """The weights that a GPU's FP16 engine has, for a CPU that computes only in FP32."""
    graph = Graph(simplify(model.proto))
    for name, value in graph.constants.items():
        if value.dtype == np.float32:
            graph.constants[name] = as_half(value).astype(np.float32)
    return Model(model.path, graph.to_model(), model.sha256)


def bundled_int8() -> onnx.ModelProto:
    return onnx.load_from_string(lzma.decompress(bundled.INT8.read_bytes()))


def is_bundled(model: Model) -> bool:
    return model.sha256 == bundled.sha256()


def _fits(model: Model, fine: bool) -> bool:
    errors = Errors(**record_of(model.proto)["errors" if fine else "errors_as_written"])
    return _AUTO_BUDGET.used(errors) <= 1


def _calibrated(
    model: Model, request: Request, settings: CalibrationSettings, fine: bool, fine_only: bool
) -> Model:
    if settings == CalibrationSettings() and is_bundled(model):
        return Model(model.path, bundled_int8(), model.sha256)
    key = {
        "model": model.sha256,
        "positions": hashlib.sha256(read_bytes(bundled.POSITIONS, _MAX_SET_BYTES)).hexdigest(),
        "method": [__version__, _CALIBRATION_REVISION, repr(settings), fine_only],
    }

    def make() -> bytes:
        if fine:
            fuse(simplify(model.proto))
        graph = quantize(model, settings, request.progress, request.cores, fine_only=fine_only)
        return bytes(graph.SerializeToString())

    graph = Entry("int8", key, request.notify).fetch(make, parse_model)
    return Model(model.path, graph, model.sha256)
