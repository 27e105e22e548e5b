"""Each way of calibrating a model, with its error against FP32 on positions that it never saw."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from dlshogi_py import calibrate
from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize
from dlshogi_py.calibration.ranges import METHODS
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.data.readers import iter_positions
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT, to_gpu_form
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.onnx_model.measure import Outputs, legal_labels, measure_errors
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.onnx_model.reference import Reference, open_session, run_session


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="default: the bundled network")
    parser.add_argument("--data", type=Path, required=True, help="the test positions")
    parser.add_argument("--backend", action="append", default=[], help="also measure this one")
    parser.add_argument("--all", action="store_true", help="every method, not only the default")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    hcps = np.concatenate(list(iter_positions(arguments.data)))
    packed, legal = pack_positions(hcps, hand_planes=model.hand_planes), legal_labels(hcps)
    expected = Reference(model.proto).run(packed)

    def report(label: str, outputs: Outputs) -> None:
        errors = measure_errors(expected, outputs, legal)
        print(
            f"{label:<34} same move {errors.best_move_agreement:.2%}, KL {errors.policy_kl:.5f}, "
            f"win rate off by {100 * errors.value_error_mean:.2f} mean, "
            f"{100 * errors.value_error_p99:.2f} p99, {100 * errors.value_error_max:.2f} most",
            flush=True,
        )

    variants: list[dict[str, Any]] = [{}]
    if arguments.all:
        others = [method for method in METHODS if method != CalibrationSettings.method]
        variants += [{"equalize": False}, *({"method": method} for method in others)]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "int8.onnx")
        for settings in variants:
            started = time.perf_counter()
            calibrate(arguments.model, file, **settings)
            label = f"{settings or 'default'}, {time.perf_counter() - started:.0f} s"
            written = load_model(file).proto
            report(label, Reference(written).run(packed))
            if settings:
                continue
            symmetric = quantize(model, CalibrationSettings(), form="symmetric")
            report("  in the symmetric form", Reference(symmetric).run(packed))
            for name, graph in (("accurate", written), ("symmetric", symmetric)):
                session = open_session(to_gpu_form(graph, model.hand_planes), optimize=False)
                parts = (
                    run_session(session, OUTPUTS, {PACKED_INPUT: x})
                    for x in np.array_split(packed, 64)
                )
                policy, value = map(np.concatenate, zip(*parts, strict=True))
                report(f"  {name}, TensorRT's graph", (policy, value.reshape(-1)))
            for backend in arguments.backend:
                with load_evaluator(file, Request(backend)) as evaluator:
                    report(f"  on {backend}", evaluator.run(packed))


if __name__ == "__main__":
    main()
