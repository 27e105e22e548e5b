"""What INT8's error costs in Elo: matches at equal nodes against the FP32 model.

Each way of calibrating plays one match. A way is a method of `calibrate`, `symmetric` for that
form, or a number: the headroom, by which the range that `percentile` chooses is multiplied.
Headroom clips fewer values, and rounds the rest more coarsely. The same command resumes.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize
from dlshogi_py.calibration.ranges import METHODS
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.data.readers import iter_positions
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request, available_cores
from dlshogi_py.onnx_model.measure import legal_labels, measure_errors
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.util.files import write_whole


def method_for(way: str) -> str:
    if way in (*METHODS, "symmetric"):
        return way
    headroom = float(way)
    METHODS[f"headroom-{way}"] = lambda *histogram: headroom * METHODS["percentile"](*histogram)
    return f"headroom-{way}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="the test positions")
    parser.add_argument("--openings", type=Path, required=True)
    parser.add_argument("--ways", type=method_for, nargs="+", default=["percentile"])
    parser.add_argument("--games", type=int, default=1500)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--concurrency", type=int, default=available_cores())
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder")
    arguments = parser.parse_args()
    source = load_model(arguments.model)
    hcps = np.concatenate(list(iter_positions(arguments.data)))
    packed, legal = pack_positions(hcps, hand_planes=source.hand_planes), legal_labels(hcps)
    expected = load_evaluator(source.path, Request("native", "fp32")).run(packed)

    for method in arguments.ways:
        path = arguments.output.absolute() / f"{method}.onnx"
        if not path.exists():
            if method == "symmetric":
                int8 = quantize(source, CalibrationSettings(), form="symmetric")
            else:
                int8 = quantize(source, CalibrationSettings(method=method))
            write_whole(path, int8.SerializeToString())
        errors = measure_errors(
            expected, load_evaluator(path, Request("native")).run(packed), legal
        )
        command = [sys.executable, "-m", "dlshogi_py", "match", "--json", "--adjudicate=1500"]
        for model, precision in ((path, "int8"), (source.path, "fp32")):
            command += ["--engine", f"option.DNN_Model={model} option.Precision={precision}"]
            command += ["option.Backend=native option.Mate_Root_Search=0 option.USI_Hash=16"]
        command += [f"--games={arguments.games}", f"--nodes={arguments.nodes}"]
        command += [f"--openings={arguments.openings}", f"--concurrency={arguments.concurrency}"]
        match = json.loads(subprocess.check_output([*command, "-o", path.with_name(path.stem)]))
        low, high = match["elo_interval"]
        print(
            f"{method}: KL {errors.policy_kl:.4f}, "
            f"p99 {100 * errors.value_error_p99:.1f} points; "
            f"{match['wins']}-{match['draws']}-{match['losses']}, "
            f"{match['elo']:+.0f} Elo ({low:+.0f} to {high:+.0f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
