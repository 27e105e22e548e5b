"""Models made by dlshogi's own code, against the outputs and figures that it gave."""

import gzip
import json

import numpy as np
import onnx
import pytest
from support.models import assert_same, run_exactly

from dlshogi_py.data.batches import pack_positions
from dlshogi_py.data.readers import read_samples
from dlshogi_py.inference.api import measure_accuracy
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.measure import legal_labels, measure_errors

BACKENDS = pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "native"])
TRAINED = "models/resnet4x64_fcl64_swish.onnx"
TINY = [
    "resnet2x16_fcl8_swish",
    "resnet2x16_fcl8_swish.dynamo",
    "senet1x8_fcl4_reduction2_relu",
    "nyugyoku_resnet1x8_fcl4_relu",
]


@pytest.fixture(scope="module")
def expected(test_data):
    return json.loads(gzip.decompress((test_data / "vectors/models/expected.json.gz").read_bytes()))


@pytest.fixture(scope="module")
def positions(test_data, expected):
    lines = gzip.decompress((test_data / "vectors/positions.jsonl.gz").read_bytes()).splitlines()
    return [json.loads(lines[number]) for number in expected["position_ids"]]


@pytest.fixture(scope="module")
def floodgate(test_data):
    return read_samples([test_data / "floodgate-2000.hcpe"])


@BACKENDS
@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("name", TINY)
@pytest.mark.slow
def test_tiny_models(test_data, expected, positions, name, precision, backend):
    hcps = np.array([list(bytes.fromhex(position["hcp"])) for position in positions], np.uint8)
    path = test_data / f"vectors/models/{name}.onnx"
    with load_evaluator(path, Request(backend, precision, threads=1)) as evaluator:
        policy, value = evaluator.run(pack_positions(hcps, hand_planes=evaluator.hand_planes))
    assert evaluator.info.precision == precision
    torch = expected["weights"][name.removesuffix(".dynamo") + ".npz"]
    legal = [
        row[[move[1] for move in p["moves"]]] for row, p in zip(policy, positions, strict=True)
    ]
    logits, wanted = np.concatenate(legal), np.concatenate(torch["legal_logits"])
    if precision == "fp32":
        assert_same((logits, value), (wanted, torch["value"]))
    else:
        assert np.linalg.norm(logits - wanted) < 0.1 * np.linalg.norm(wanted - wanted.mean())
        np.testing.assert_allclose(value, torch["value"], atol=0.03)


@BACKENDS
@pytest.mark.slow
def test_the_trained_model_in_fp32_and_int8(test_data, floodgate, backend):
    hcps = floodgate.positions["hcp"][:300]
    packed = pack_positions(hcps)
    exact = run_exactly(onnx.load(test_data / TRAINED), packed)
    fp32, int8 = (
        load_evaluator(test_data / TRAINED, Request(backend, precision, threads=1))
        for precision in ("fp32", "int8")
    )
    assert_same(fp32.run(packed), exact)
    assert int8.info.precision == "int8"
    errors = measure_errors(exact, int8.run(packed), legal_labels(hcps))
    # Saturating kernels agree on about 0.79 of best moves.
    assert errors.best_move_agreement > 0.9
    # Without VNNI, OpenVINO's weights are rounded again to 7 bits, which shifts the win rates.
    most = 0.07 if backend == "openvino" else 0.05
    assert errors.policy_kl < 0.005 and errors.value_error_p99 < most


@pytest.mark.slow
def test_accuracy_is_what_dlshogis_trainer_reports(test_data, floodgate):
    with load_evaluator(test_data / TRAINED, Request("openvino", "fp32", threads=1)) as evaluator:
        result = measure_accuracy(evaluator, floodgate)
    assert result["policy_accuracy"] == pytest.approx(0.335, abs=0.002)
    assert result["value_accuracy"] == pytest.approx(0.637, abs=0.002)
