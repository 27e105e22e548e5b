"""`compare`'s measurements: the errors and speeds of a model in INT8 and in FP16."""

import dataclasses
import importlib.metadata
import platform
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dlshogi_py import __version__, bundled
from dlshogi_py.arena.match import MAX_GAMES, MAX_MOVE_LIMIT
from dlshogi_py.calibration.pipeline import CalibrationSettings, calibrate
from dlshogi_py.calibration.sensitivity import layer_errors
from dlshogi_py.calibration.sets import draw_positions
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.engine.options import Options
from dlshogi_py.engine.resources import request_for
from dlshogi_py.errors import UserError
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import available_cores
from dlshogi_py.onnx_model.measure import legal_labels, measure_errors
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.reference import Reference
from dlshogi_py.progress import Progress
from dlshogi_py.recipes import check_range
from dlshogi_py.study.speeds import by_batch_size, search_nps

INT8_FILE = "model.int8.onnx"
PERCENTILES = (*range(0, 100, 2), 99, 99.5, 100)
_TEST_POSITIONS = 2000
_CPU_SIZES, _GPU_SIZES = (1, 2, 4, 8, 16, 32), (8, 16, 32, 64, 128, 256)
_LIBRARIES = ("numpy", "onnx", "onnxruntime", "openvino", "tensorrt", "tensorrt-rtx")


@dataclass(frozen=True)
class CompareSettings(CalibrationSettings):
    test_data: tuple[Path, ...] = ()
    openings: tuple[Path, ...] = ()
    backend: str = "auto"
    nodes: int = 100
    node_games: int = 600
    byoyomi: int = 100  # ms
    time_games: int = 200
    max_moves: int = 320
    rounds: int = 5
    seconds: float = 0.5  # for each timing

    def check(self) -> None:
        super().check()
        check_range("the number of files of openings", len(self.openings), 0, 1)
        for name in ("nodes", "byoyomi"):
            check_range(name, getattr(self, name), 1, 10**9)
        for name in ("node_games", "time_games"):
            check_range(name, getattr(self, name), 2, MAX_GAMES)
        check_range("max_moves", self.max_moves, 1, MAX_MOVE_LIMIT)
        check_range("rounds", self.rounds, 1, 1000)
        check_range("seconds", self.seconds, 0.001, 600)
        Options({"Backend": self.backend})


def sides_of(model: Model, folder: Path, backend: str) -> list[dict[str, object]]:
    """The USI options of INT8 and of FP16."""
    return [
        {"DNN_Model": str(path), "Precision": precision, "Backend": backend}
        for path, precision in ((folder.absolute() / INT8_FILE, "int8"), (model.path, "fp16"))
    ]


def measure(
    model: Model,
    folder: Path,
    settings: CompareSettings,
    progress: Progress,
    notify: Callable[[str], None],
) -> dict[str, Any]:
    if settings.backend != "auto":  # if it cannot run, say so ahead of the slow calibration
        side = sides_of(model, folder, settings.backend)[1]
        load_evaluator(model.path, request_for(Options(side), progress, lambda _: None)).close()
    files = settings.data or (bundled.POSITIONS,)
    drawn = draw_positions(files, settings.positions, settings.seed, progress)
    tests = None
    if settings.test_data:
        tests = draw_positions(settings.test_data, _TEST_POSITIONS, settings.seed, progress)
    own: dict[str, Any] = {
        each.name: getattr(settings, each.name) for each in dataclasses.fields(CalibrationSettings)
    }
    record = calibrate(model.path, folder / INT8_FILE, progress=progress, **own)
    hcps = drawn[: record["errors"]["positions"]] if tests is None else tests
    packed, legal = pack_positions(hcps, nyugyoku=model.nyugyoku), legal_labels(hcps)
    expected = Reference(model.proto).run(packed)

    backend, found = settings.backend, {}
    for index, name in enumerate(("int8", "fp16")):
        side = sides_of(model, folder, backend)[index]
        request = request_for(Options(side), progress, notify)
        with load_evaluator(str(side["DNN_Model"]), request) as evaluator:
            outputs, backend = evaluator.run(packed), evaluator.info.backend  # the same for both
            found[name] = dataclasses.asdict(evaluator.info) | {
                "errors": dataclasses.asdict(measure_errors(expected, outputs, legal)),
                "value_errors": np.percentile(
                    np.abs(outputs[1] - expected[1]), PERCENTILES
                ).tolist(),
            }
    if found["int8"]["precision"] == found["fp16"]["precision"]:
        raise UserError(
            f"both sides would be the same engine: {backend} runs each in "
            f"{found['int8']['precision']} here; choose another back end"
        )

    sides, rounds, seconds = sides_of(model, folder, backend), settings.rounds, settings.seconds
    sizes = _GPU_SIZES if backend == "tensorrt" else _CPU_SIZES
    return {
        "computer": _computer(),
        "sides": found,
        "calibration": record,
        "layer_errors": layer_errors(model, settings, drawn, progress),
        "batches": by_batch_size(sides, sizes, rounds, seconds, progress),
        "nps": search_nps(sides, rounds, seconds, progress),
    }


def _computer() -> dict[str, Any]:
    versions = {"dlshogi-py": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    processor = platform.processor()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(x for x in lines if x.startswith("model name")).partition(":")[2].strip()
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor,
        "cores": available_cores(),
        "versions": versions,
    }
