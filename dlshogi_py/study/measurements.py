"""`compare`'s measurements: the errors and speeds of a model in INT8 and in FP16."""

import dataclasses
import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py import __version__, bundled
from dlshogi_py.arena.match_settings import MAX_GAMES, MoveLimit
from dlshogi_py.calibration.pipeline import CalibrationSettings, layer_errors
from dlshogi_py.calibration.sets import draw_positions
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.resources import request_for
from dlshogi_py.inference.choices import PROVIDER_BACKENDS
from dlshogi_py.inference.description import library_versions
from dlshogi_py.inference.loading.choosing import positions_a_second
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import available_cores
from dlshogi_py.onnx_model.measure import legal_labels, measure_errors
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.record import record_of
from dlshogi_py.onnx_model.reference import Reference
from dlshogi_py.study.int8_files import INT8_FILE, int8_model, refuse_another_ini
from dlshogi_py.study.sides import Side
from dlshogi_py.study.speeds import by_batch_size, search_speeds
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.recipes import Files, OneFile, between

PERCENTILES = (*range(0, 100, 2), 99, 99.5, 100)
_TEST_POSITIONS = 2000
_CPU_SIZES, _GPU_SIZES = (1, 2, 4, 8, 16, 32), (8, 16, 32, 64, 128, 256)


@dataclass(frozen=True)
class CompareSettings(CalibrationSettings):
    test_data: Files = ()
    openings: OneFile = ()
    backend: str = "auto"
    nodes: Annotated[int, between(1, 10**9)] = 100
    node_games: Annotated[int, between(2, MAX_GAMES)] = 600
    byoyomi: Annotated[int, between(1, 10**9)] = 100  # ms
    time_games: Annotated[int, between(2, MAX_GAMES)] = 200
    max_moves: MoveLimit = 320
    rounds: Annotated[int, between(1, 1000)] = 5
    seconds: Annotated[float, between(0.001, 600)] = 0.5  # for each timing

    def check(self) -> None:
        super().check()
        Options({"Backend": self.backend})


def measure(model: Model, folder: Path, settings: CompareSettings) -> dict[str, Any]:
    # Whatever can be refused quickly comes ahead of the slow calibration.
    refuse_another_ini(model.path, folder)
    fp16 = Side("fp16", model.path, model.sha256, settings.backend)
    if settings.backend != "auto":
        load_evaluator(model.path, request_for(Options(fp16.options))).close()
    files = settings.data or (bundled.POSITIONS,)
    drawn = draw_positions(files, settings.positions, settings.seed)
    tests = None
    if settings.test_data:
        tests = draw_positions(settings.test_data, _TEST_POSITIONS, settings.seed)
    own = {x.name: getattr(settings, x.name) for x in dataclasses.fields(CalibrationSettings)}

    path = folder.absolute() / INT8_FILE
    with int8_model(model, path, CalibrationSettings(**own)) as quantized:
        record = {"output": str(folder / INT8_FILE), **record_of(quantized.proto)}
        hcps = drawn[: record["errors"]["positions"]] if tests is None else tests
        # A provider has no INT8, so there the question is whether its FP16 beats the CPU's INT8.
        backend = "native" if settings.backend in PROVIDER_BACKENDS else settings.backend
        sides = [Side("int8", path, quantized.sha256, backend), fp16]
        found = _measure_sides(sides, model, hcps, settings.seconds)
        sides = [dataclasses.replace(x, backend=found[x.name]["backend"]) for x in sides]
        errors = layer_errors(model, settings, drawn)
        sizes = _GPU_SIZES if found["fp16"]["on_gpu"] else _CPU_SIZES
        batches = by_batch_size(sides, sizes, settings.rounds, settings.seconds)
        nps, searched = search_speeds(sides, settings.rounds, settings.seconds)
    for side, rate in zip(sides, searched, strict=True):
        found[side.name]["evaluations_per_second"]["search"] = rate
    return {
        "computer": computer(),
        "sides": found,
        "calibration": record,
        "layer_errors": errors,
        "batches": batches,
        "nps": nps,
    }


def _measure_sides(
    sides: Sequence[Side], source: Model, hcps: NDArray[np.uint8], seconds: float
) -> dict[str, Any]:
    """What each side really runs, its errors against FP32, and its device's rate with no search."""
    packed, legal = pack_positions(hcps, hand_planes=source.hand_planes), legal_labels(hcps)
    expected, backend = Reference(source.proto).run(packed), "auto"
    found: dict[str, Any] = {}
    for side in sides:
        options = Options(
            side.options | {"Backend": backend if side.backend == "auto" else side.backend}
        )
        with load_evaluator(side.model, request_for(options)) as evaluator:
            side.check(evaluator.info.model_sha256)
            backend = evaluator.info.backend  # under `auto`, FP16 takes the one that INT8 got
            outputs = evaluator.run(packed)
            found[side.name] = dataclasses.asdict(evaluator.info) | {
                "on_gpu": evaluator.on_gpu,
                "simulated": evaluator.simulated,
                "errors": dataclasses.asdict(measure_errors(expected, outputs, legal)),
                "value_errors": np.percentile(
                    np.abs(outputs[1] - expected[1]), PERCENTILES
                ).tolist(),
                "evaluations_per_second": {"device": positions_a_second(evaluator, seconds)},
            }
    if found["int8"]["precision"] == found["fp16"]["precision"]:
        raise UserError(
            f"both sides would be the same engine: {backend} runs each in "
            f"{found['int8']['precision']} here; choose another back end"
        )
    return found


def computer() -> dict[str, Any]:
    versions = {"dlshogi-py": __version__, "python": platform.python_version()}
    versions |= {name: version for name, version in library_versions().items() if version}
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
