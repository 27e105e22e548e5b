"""INT8 forms of the small networks."""

import tempfile
from pathlib import Path

from support.models import some_hcps

from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize
from dlshogi_py.onnx_model.model import Model


def as_model(proto):
    return Model(Path("test.onnx"), proto, "0" * 64)


def quantized(proto, method="minmax"):
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "positions.hcp")
        data.write_bytes(some_hcps().tobytes())
        return quantize(as_model(proto), CalibrationSettings((data,), method=method), threads=1)
