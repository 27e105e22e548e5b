"""INT8 forms of the small networks."""

import tempfile
from functools import cache
from pathlib import Path

from support.models import some_hcps

from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize
from dlshogi_py.calibration.quantizer import Quantizer
from dlshogi_py.onnx_model.model import Model, load_model
from dlshogi_py.onnx_model.qdq import find_layers, insert_qdq
from dlshogi_py.onnx_model.zero_points import spread_levels


def as_model(proto):
    return Model(Path("test.onnx"), proto, "0" * 64)


def quantized(proto, method="minmax", form="accurate"):
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "positions.hcp")
        data.write_bytes(some_hcps().tobytes())
        settings = CalibrationSettings((data,), method=method)
        return quantize(as_model(proto), settings, threads=1, form=form)


def with_zero_points_at(plain, limits):
    """Every quantised tensor but the input has this range."""
    layers = [layer for layer in find_layers(plain) if layer.obstacle is None]
    symmetric = insert_qdq(plain, layers, {x.source: 1.0 for x in layers})
    return spread_levels(symmetric, {x.source: limits for x in layers if x.source != "input1"})


@cache
def roughly_quantized(path, form="accurate"):
    """With no fitting, which for a 7x7 stem takes seconds."""
    quantizer = Quantizer(load_model(path), some_hcps(), "minmax", threads=1, form=form)
    return quantizer.rough(quantizer.layers)
