"""`calibrate`: an FP32 model to an INT8 one with explicit Q/DQ and a variable batch."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import onnx
from numpy.typing import NDArray

from dlshogi_py import __version__, bundled
from dlshogi_py.calibration.quantizer import ErrorBudget, Quantizer, layers_within
from dlshogi_py.calibration.ranges import METHODS
from dlshogi_py.calibration.sets import draw_positions
from dlshogi_py.data.sources import find_files
from dlshogi_py.onnx_model.model import Model, load_model
from dlshogi_py.onnx_model.qdq import Layer, lint
from dlshogi_py.onnx_model.record import FORMAT_VERSION, Form, record_of, store_record
from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.files import StrPath, read_bytes, refuse_overwriting, write_whole
from dlshogi_py.util.notes import Notify, Progress, progress, reporting
from dlshogi_py.util.published import publish
from dlshogi_py.util.recipes import Files, Seed, Share, between, load_settings

_RANKING_POSITIONS = 64  # for each layer, so that a deep network is ranked within a first start
_MAX_INI_BYTES = 1 << 20
_SENSITIVITY_POSITIONS = 256  # a quarter of them are run once for each layer


@dataclass(frozen=True)
class CalibrationSettings:
    data: Files = ()
    positions: Annotated[int, between(2, 16_384)] = 1024
    method: str = "percentile"
    seed: Seed = 0
    equalize: bool = True
    # The error budget, which layers are left in floating point to meet; 0 is no limit.
    max_kl: Annotated[float, between(0, 10)] = 0.0
    max_value_error: Share = 0.0  # at the 99th percentile

    def check(self) -> None:
        if self.method not in METHODS:
            raise UserError(f"unknown method {quoted(self.method)}; use {', '.join(METHODS)}")


def quantize(
    model: Model, settings: CalibrationSettings, threads: int = 0, *, form: Form = "accurate"
) -> onnx.ModelProto:
    if model.is_int8:
        raise UserError(f"{model.path} is INT8 already; calibrate its FP32 source")
    hcps = draw_positions(settings.data or (bundled.POSITIONS,), settings.positions, settings.seed)
    quantizer = Quantizer(
        model, hcps, settings.method, equalized=settings.equalize, threads=threads, form=form
    )
    layers, chosen = quantizer.all_layers, quantizer.layers
    budget = ErrorBudget(settings.max_kl, settings.max_value_error)
    quantized = quantizer.fitted(chosen)
    errors = quantizer.errors(quantized)

    def together(some: Sequence[Layer]) -> float:
        nonlocal quantized, errors
        quantized = quantizer.fitted(some)
        errors = quantizer.errors(quantized)
        return budget.used(errors)

    def alone(layer: Layer) -> float:
        progress("trying each layer", layers.index(layer), len(layers))
        return budget.used(quantizer.errors(quantizer.rough([layer]), _RANKING_POSITIONS))

    if (used := budget.used(errors)) > 1:
        chosen = layers_within(chosen, used, alone, together)
    lint(quantized)

    record = {
        "format_version": FORMAT_VERSION,
        "made_by": f"dlshogi-py {__version__}",
        "source_sha256": model.sha256,
        **dataclasses.asdict(settings),
        "data": [path.name for path in settings.data],
        "positions": len(hcps),
        "form": form,
        "errors": dataclasses.asdict(errors),
        "errors_as_written": dataclasses.asdict(errors),
        "int8_share": sum(x.products for x in chosen) / max(1, sum(x.products for x in layers)),
        "layers": [
            {
                "name": layer.name,
                "operator": layer.op_type,
                "weights": list(layer.weights),
                "precision": "int8" if layer in chosen else "float",
                "reason": None if layer in chosen else layer.obstacle or "error budget",
            }
            for layer in layers
        ],
    }
    store_record(quantized, record)
    return quantized


def calibrate(
    model: StrPath | None,
    output: StrPath,
    *,
    recipe: StrPath | None = None,
    progress: Progress | None = None,
    notify: Notify | None = None,
    **settings: object,
) -> dict[str, Any]:
    """Write the INT8 form of `model` (None: the bundled network). `settings` beat the recipe."""
    chosen = load_settings(CalibrationSettings, recipe, settings)
    chosen.check()
    source = load_model(model)
    ini, copy = Path(f"{source.path}.ini"), Path(f"{output}.ini")
    inputs = [source.path, *source.weight_files, ini, bundled.POSITIONS]
    inputs += find_files(chosen.data, lambda *_: None)  # reading them reports their faults
    for path in inputs if recipe is None else [*inputs, Path(recipe)]:
        refuse_overwriting(path, Path(output))
    with reporting(progress, notify):
        quantized = quantize(source, chosen)
        write_whole(Path(output), quantized.SerializeToString())
        # A model's .ini holds its tuned search constants, which suit its INT8 form too.
        publish(copy, read_bytes(ini, _MAX_INI_BYTES) if ini.is_file() else None)
    return {"output": str(output), **record_of(quantized)}


def layer_errors(
    model: Model, settings: CalibrationSettings, hcps: NDArray[np.uint8]
) -> list[dict[str, Any]]:
    """What each layer costs when it alone is INT8, before fitted rounding and bias correction."""
    some = hcps[:_SENSITIVITY_POSITIONS]
    quantizer = Quantizer(model, some, settings.method, equalized=settings.equalize)
    rows = []
    for index, layer in enumerate(quantizer.layers):
        progress("trying each layer", index, len(quantizer.layers))
        errors = quantizer.errors(quantizer.rough([layer]))
        rows.append({"name": layer.name, "policy_kl": errors.policy_kl})
    return rows
