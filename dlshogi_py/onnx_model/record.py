"""What an INT8 file's metadata says of it, in each format version."""

import json
import math
from dataclasses import replace
from typing import Any, Literal

import msgspec
import onnx

from dlshogi_py.onnx_model.measure import Errors
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.zero_points import spread_levels
from dlshogi_py.util.errors import UserError

# docs/int8.md describes both. TensorRT's rules hold for each.
Form = Literal["accurate", "symmetric"]
FORMAT_VERSION = 3
_PREFIX = "dlshogi_py."
_RECORD_KEY = f"{_PREFIX}calibration"
_RANGES_KEY = f"{_PREFIX}fine_ranges"  # in format 2 only


def _metadata(model: onnx.ModelProto) -> dict[str, str]:
    return {item.key: item.value for item in model.metadata_props}


def store_record(model: onnx.ModelProto, record: dict[str, Any]) -> None:
    onnx.helper.set_model_props(model, _metadata(model) | {_RECORD_KEY: json.dumps(record)})


def record_of(model: onnx.ModelProto) -> dict[str, Any]:
    """How it was made. Empty for a file that says nothing, as another program's does."""
    try:
        return dict(json.loads(_metadata(model).get(_RECORD_KEY, "{}")))
    except (TypeError, ValueError, RecursionError):
        raise _damaged(_RECORD_KEY) from None


def form_and_errors(model: onnx.ModelProto) -> tuple[str, Errors | None]:
    """Of the graph as it is written."""
    record = record_of(model)
    # Before format 3 every file was symmetric, and format 1 has only the key `errors`.
    form = record.get("form", "symmetric" if record else "unknown")
    try:
        errors = record.get("errors_as_written", record.get("errors"))
        return msgspec.convert((form, errors), tuple[str, Errors | None])
    except msgspec.ValidationError:
        raise _damaged(_RECORD_KEY) from None


def for_own_kernels(model: Model) -> Model:
    """A file of format 2 is symmetric, and has ranges from which we derive the accurate form."""
    if (text := _metadata(model.proto).get(_RANGES_KEY)) is None:
        return model
    try:
        ranges = {name: (float(a), float(b)) for name, (a, b) in json.loads(text).items()}
        if not all(-math.inf < low <= 0 <= high < math.inf for low, high in ranges.values()):
            raise ValueError
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise _damaged(_RANGES_KEY) from None
    proto, record = spread_levels(model.proto, ranges), record_of(model.proto)
    onnx.helper.set_model_props(proto, {})
    store_record(proto, record | {"form": "accurate", "errors_as_written": record.get("errors")})
    return replace(model, proto=proto)


def _damaged(key: str) -> UserError:
    return UserError(f"the INT8 file's {key} is damaged; calibrate its source again")
