"""What INT8's error costs in Elo: matches at equal nodes against the FP32 model.

The larger errors come from widening every activation's range, which coarsens its rounding.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.data.readers import iter_positions
from dlshogi_py.files import write_whole
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request, available_cores
from dlshogi_py.onnx_model.fine_form import store_fine_ranges, stored_fine_ranges
from dlshogi_py.onnx_model.measure import legal_labels, measure_errors
from dlshogi_py.onnx_model.model import load_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="the test positions")
    parser.add_argument("--openings", type=Path, required=True)
    parser.add_argument("--widen", type=float, nargs="+", default=[4, 8], help="these many times")
    parser.add_argument("--games", type=int, default=300)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder")
    arguments = parser.parse_args()
    source = load_model(arguments.model)
    hcps = np.concatenate(list(iter_positions(arguments.data)))
    packed, legal = pack_positions(hcps, hand_planes=source.hand_planes), legal_labels(hcps)
    expected = load_evaluator(source.path, Request("native", "fp32")).run(packed)
    int8 = quantize(source, CalibrationSettings())
    ranges = stored_fine_ranges(int8)

    for factor in arguments.widen:
        path = arguments.output.absolute() / f"widened-{factor:g}.onnx"
        store_fine_ranges(
            int8, {name: (low, high * factor) for name, (low, high) in ranges.items()}
        )
        write_whole(path, int8.SerializeToString())
        errors = measure_errors(
            expected, load_evaluator(path, Request("native")).run(packed), legal
        )
        command = [sys.executable, "-m", "dlshogi_py", "match", "--json"]
        for model, precision in ((path, "int8"), (source.path, "fp32")):
            command += ["--engine", f"option.DNN_Model={model} option.Precision={precision}"]
            command += ["option.Backend=native", "option.Mate_Root_Search=0"]
        command += [f"--games={arguments.games}", f"--nodes={arguments.nodes}"]
        command += [f"--openings={arguments.openings}", f"--concurrency={available_cores()}"]
        match = json.loads(subprocess.check_output([*command, "-o", path.with_name(path.stem)]))
        low, high = match["elo_interval"]
        print(
            f"{factor:g} times as wide: KL {errors.policy_kl:.4f}, "
            f"p99 {100 * errors.value_error_p99:.1f} points; "
            f"{match['wins']}, {match['draws']}, {match['losses']}: "
            f"{match['elo']:+.0f} Elo ({low:+.0f} to {high:+.0f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
