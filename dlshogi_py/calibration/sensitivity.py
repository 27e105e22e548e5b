"""What each layer costs when it alone is INT8."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.calibration.pipeline import CalibrationSettings
from dlshogi_py.calibration.quantizer import Quantizer
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.qdq import find_layers
from dlshogi_py.onnx_model.simplify import simplify
from dlshogi_py.util.notes import progress

_POSITIONS = 256  # a quarter of them are run once for each layer


def layer_errors(
    model: Model, settings: CalibrationSettings, hcps: NDArray[np.uint8]
) -> list[dict[str, Any]]:
    """With ranges only, before fitted rounding and bias correction."""
    plain = simplify(model.proto)
    layers = [layer for layer in find_layers(plain) if layer.obstacle is None]
    quantizer = Quantizer(
        plain,
        layers,
        hcps[:_POSITIONS],
        hand_planes=model.hand_planes,
        method=settings.method,
        equalized=settings.equalize,
        threads=0,
    )
    rows = []
    for index, layer in enumerate(layers):
        progress("trying each layer", index, len(layers))
        errors = quantizer.errors(quantizer.rough([layer]))
        rows.append({"name": layer.name, "policy_kl": errors.policy_kl})
    return rows
