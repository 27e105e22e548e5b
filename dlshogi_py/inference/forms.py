"""Gives a model the precision that was asked for, calibrating it once if need be."""

import hashlib
import lzma
from functools import cache, cached_property

import numpy as np
import onnx

from dlshogi_py import __version__, bundled
from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize
from dlshogi_py.calibration.quantizer import ErrorBudget
from dlshogi_py.inference.fused.fusion import fuse
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.gpu_form import as_half
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.measure import Errors
from dlshogi_py.onnx_model.model import Model, parse_model
from dlshogi_py.onnx_model.record import Form, for_own_kernels, form_and_errors, record_of
from dlshogi_py.onnx_model.simplify import simplify
from dlshogi_py.util.cache import Entry
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import read_bytes
from dlshogi_py.util.notes import notify

# It comes from games; docs/int8.md has the reasoning.
AUTO_BUDGET = ErrorBudget(policy_kl=0.015, value_error_p99=0.075)
# Raise this when a change to calibration should replace the cached INT8 forms. Then make the
# bundled one again, by `dlshogi-py calibrate -o network.int8.onnx` and `xz`.
_CALIBRATION_REVISION = 5
_MAX_SET_BYTES = 1 << 20
_WITHIN_BUDGET = CalibrationSettings(
    max_kl=AUTO_BUDGET.policy_kl, max_value_error=AUTO_BUDGET.value_error_p99
)


def within_budget(errors: Errors | None) -> bool:
    """None is for floating point, and for an INT8 file that does not state its errors."""
    return errors is None or AUTO_BUDGET.used(errors) <= 1


class Forms:
    """The graphs that the back ends start from, for the precision that was asked for."""

    def __init__(self, source: Model, request: Request) -> None:
        if source.is_int8 and request.precision in ("fp16", "fp32"):
            raise UserError(
                f"{source.path} is an INT8 file; for {request.precision} use the model it came from"
            )
        if source.is_int8:
            form_and_errors(source.proto)  # a damaged record is refused before anything is built
        self.source, self._request = source, request
        self.int8_only = source.is_int8 or request.precision == "int8"
        self.floats = None if self.int8_only else source
        self._accurate = cache(self._calibrate)

    @cached_property
    def cpu_floats(self) -> Model | None:
        """A CPU computes only in FP32. For FP16 it gets the weights that a GPU's engine has."""
        if self._request.precision != "fp16":
            return self.floats
        graph = Graph(simplify(self.source.proto))
        for name, value in graph.constants.items():
            if value.dtype == np.float32:
                graph.constants[name] = as_half(value).astype(np.float32)
        return Model(self.source.path, graph.to_model(), self.source.sha256)

    def int8(self, *, own_kernels: bool = False) -> Model | None:
        """An INT8 file, or the accurate form of any other. None if floating point was asked for.

        With `own_kernels`, a graph that they do not know is refused before the slow calibration.
        """
        if self.source.is_int8:
            return for_own_kernels(self.source) if own_kernels else self.source
        if self._request.precision not in ("auto", "int8"):
            return None
        if own_kernels:
            self._check_that_they_know_it()
        return self._accurate()

    def _calibrate(self) -> Model | None:
        source, request = self.source, self._request
        if self.int8_only:
            return _calibrated(source, request, CalibrationSettings())
        try:
            model = _calibrated(source, request, CalibrationSettings())
            return model if _fits(model) else _calibrated(source, request, _WITHIN_BUDGET)
        except UserError as error:  # it has no layer for INT8, or none that is exact enough
            notify(f"not using int8: {error}")
            return None

    def _check_that_they_know_it(self) -> None:
        """That takes a second for a large network, so a graph that passes is remembered."""

        def check() -> bytes:
            fuse(simplify(self.source.proto))
            return b"known"

        if not is_bundled(self.source):
            key = {"model": self.source.sha256, "version": __version__}
            Entry("known", key).fetch(check, bytes)

    def symmetric(self) -> Model | None:
        """The form that TensorRT surely fuses, where it can be made and its error allows it."""
        if self.source.is_int8 or self.int8() is None:
            return None
        model = _calibrated(self.source, self._request, CalibrationSettings(), "symmetric")
        return model if _fits(model) else None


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


def bundled_int8() -> onnx.ModelProto:
    return onnx.load_from_string(lzma.decompress(bundled.INT8.read_bytes()))


def is_bundled(model: Model) -> bool:
    return model.sha256 == bundled.sha256()


def _fits(model: Model) -> bool:
    return within_budget(form_and_errors(model.proto)[1])


def _calibrated(
    model: Model, request: Request, settings: CalibrationSettings, form: Form = "accurate"
) -> Model:
    if (settings, form) == (CalibrationSettings(), "accurate") and is_bundled(model):
        return Model(model.path, bundled_int8(), model.sha256)
    key = {
        "model": model.sha256,
        "positions": hashlib.sha256(read_bytes(bundled.POSITIONS, _MAX_SET_BYTES)).hexdigest(),
        "method": [__version__, _CALIBRATION_REVISION, repr(settings), form],
    }

    def make() -> bytes:
        graph = quantize(model, settings, request.cores, form=form)
        return bytes(graph.SerializeToString())

    graph = Entry("int8", key).fetch(make, parse_model)
    return Model(model.path, graph, model.sha256)
