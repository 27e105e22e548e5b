"""Quantisation-aware fine-tuning beside plain calibration, from the same trained weights.

Fine-tuning changes a network even without rounding, so a float fine-tune on the same samples,
calibrated afterwards, is measured too.
"""

import argparse
import tempfile
import time
from pathlib import Path

from dlshogi_py import calibrate, export, train
from dlshogi_py.data.readers import read_samples
from dlshogi_py.inference.accuracy import measure_accuracy
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--test-data", type=Path, nargs="+", required=True)
    parser.add_argument("--samples", type=int, default=51_200)
    parser.add_argument("--learning-rate", type=float, default=0.00003)
    arguments = parser.parse_args()
    tests = [read_samples([path]) for path in arguments.test_data]

    def report(name: str, model: Path, precision: str, started: float) -> None:
        seconds, found = time.perf_counter() - started, []
        with load_evaluator(model, Request("native", precision)) as evaluator:
            for samples in tests:
                text = "moves {policy_accuracy:.2%}, losses {policy_loss:.4f} {value_loss:.4f}"
                found.append(text.format(**measure_accuracy(evaluator, samples)))
        print(f"{name:<28}{seconds:>4.0f} s  {'; '.join(found)}", flush=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for way in ("as trained", "fine-tuned", "QAT"):
            started, weights, model = time.perf_counter(), arguments.weights, folder / f"{way}.onnx"
            if way != "as trained":
                train(
                    weights := folder / way,
                    init=arguments.weights,
                    data=arguments.data,
                    samples=arguments.samples,
                    learning_rate=arguments.learning_rate,
                    qat=way == "QAT",
                )
            export(weights, model)
            if way == "QAT":
                report("QAT, INT8", model, "int8", started)
                continue
            report(f"{way}, FP32", model, "fp32", started)
            started = time.perf_counter()
            calibrate(model, int8 := folder / f"{way}.int8.onnx")
            report(f"{way}, calibrated", int8, "int8", started)


if __name__ == "__main__":
    main()
