"""The CPU back ends against the graph computed as written."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.int8 import quantized
from support.models import (
    assert_near,
    assert_same,
    change_weight,
    make_network,
    run_exactly,
    save,
    some_packed,
)
from support.refusals import refused

from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request

pytestmark = pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])


@pytest.mark.parametrize(
    "options",
    [{}, {"activation": "swish", "hand_planes": 119}, {"batch": 4, "opset": 9}],
    ids=["relu", "swish-119-planes", "old-fixed-batch"],
)
def test_fp32(backend, options, tmp_path):
    path = save(make_network(**options), tmp_path / "m.onnx")
    packed = some_packed(23, options.get("hand_planes", 57))
    expected = run_exactly(make_network(**{**options, "batch": "n"}), packed)
    with load_evaluator(path, Request(backend, "fp32", batch_size=5, threads=2)) as evaluator:
        assert (evaluator.info.backend, evaluator.info.precision) == (backend, "fp32")
        assert evaluator.hand_planes == options.get("hand_planes", 57)
        assert_same(evaluator.run(packed), expected)
        assert [len(values) for values in evaluator.run(packed[:0])] == [0, 0]


@pytest.mark.parametrize("activation", ["relu", "swish"])
@pytest.mark.slow
def test_an_int8_file(backend, activation, tmp_path):
    model = quantized(make_network(activation))
    with load_evaluator(save(model, tmp_path / "m.onnx"), Request(backend, threads=1)) as evaluator:
        actual = evaluator.run(some_packed())
    assert evaluator.info.precision == "int8"
    # A value at the edge of a step may round the other way.
    computed = evaluator.rewritten.proto if evaluator.rewritten else model
    assert_near(actual, run_exactly(computed, some_packed()), 0.01, 0.01)
    # Without VNNI, OpenVINO keeps 128 of the accurate form's 256 levels, and says so.
    limit = {"accurate": 0.01, "7-bit": 0.08}[evaluator.info.form]
    assert_near(actual, run_exactly(model, some_packed()), limit, 0.01)


def test_lanes_run_at_once_with_changing_counts(backend, tmp_path):
    model, packed = make_network(channels=8), some_packed(40)
    policy, value = run_exactly(model, packed)
    request = Request(backend, "fp32", batch_size=8, lanes=3, threads=2)
    evaluator = load_evaluator(save(model, tmp_path / "m.onnx"), request)

    def drive(number):
        (slot,) = evaluator.lanes[number]
        chooser = np.random.default_rng(number)
        for count in (8, 1, 3, 3, 8, 2) * 3:
            rows = chooser.integers(0, len(packed), count)
            slot.packed[:count] = packed[rows]
            evaluator.submit(slot, count)
            evaluator.wait(slot)
            assert_same((slot.policy[:count], slot.value[:count]), (policy[rows], value[rows]))

    with evaluator, ThreadPoolExecutor(3) as pool:
        list(pool.map(drive, range(3)))


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_layers_that_do_not_fit_together(backend, precision, tmp_path):
    model = change_weight(make_network(channels=8), "block0.conv2.w", lambda w: w[:, :5])
    request = Request(backend, precision, threads=1)
    with refused(r"cannot load|does not run"):
        load_evaluator(save(model, tmp_path / "m.onnx"), request).run(some_packed())
