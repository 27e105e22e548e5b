"""The errors of files as they are written, on networks that others trained for long."""

import numpy as np
import onnxruntime
import pytest
from support.models import distance

from dlshogi_py import calibrate
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.data.readers import iter_positions
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.measure import legal_labels, measure_errors
from dlshogi_py.rules.planes import unpack_planes


def run_plainly(path, packed):
    """As another program would: ONNX Runtime, with its own settings."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feeds = (unpack_planes(rows, 57) for rows in np.array_split(packed, len(packed) // 32))
    parts = [session.run(None, {"input1": a, "input2": b}) for a, b in feeds]
    policy, value = map(np.concatenate, zip(*parts, strict=True))
    return policy, value.reshape(-1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "positions", "most_kl"),
    [
        ("select766_resnet5x64_swish", 1024, 0.004),  # the default; fewer give a larger error
        ("exp__bi10x64_fcl32_relu", 128, 0.002),
        ("miniosl_refitted", 128, 0.008),
    ],
)
def test_the_error_as_written_and_on_native(test_data, tmp_path, name, positions, most_kl):
    source, int8 = test_data / f"models/{name}.onnx", tmp_path / "int8.onnx"
    record = calibrate(source, int8, positions=positions)
    trunk = {x["precision"] for x in record["layers"] if x["weights"][2:] == [3, 3]}
    assert trunk == {"int8"} and record["int8_share"] > 0.95
    hcps = np.concatenate(list(iter_positions(test_data / "floodgate-2000.hcpe")))[
        : max(positions, 320)
    ]
    packed = pack_positions(hcps)
    exact, written = run_plainly(source, packed), run_plainly(int8, packed)
    errors = measure_errors(exact, written, legal_labels(hcps))
    assert errors.policy_kl <= most_kl and errors.value_error_p99 <= 0.04
    # Rounding differs between processors, and moves this share by up to a point.
    assert errors.best_move_agreement >= 0.94
    with load_evaluator(int8, Request("native", threads=1)) as evaluator:
        assert distance(evaluator.run(packed), written) < distance(written, exact)
