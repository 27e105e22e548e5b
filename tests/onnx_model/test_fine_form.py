"""The form of an INT8 file for `native` and `triton`."""

import numpy as np
import pytest
from support.int8 import quantized
from support.models import assert_same, distance, make_network, run_exactly, save, some_packed
from support.refusals import refused

from dlshogi_py.calibration.pipeline import record_of
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.fine_form import to_fine_form
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.lint import lint


def ranges_of(model):
    return next(item for item in model.metadata_props if item.key == "dlshogi_py.fine_ranges")


@pytest.mark.parametrize("activation", ["relu", "swish"])
def test_it_uses_the_levels_below_zero_and_rounds_no_skip(activation):
    source = make_network(activation)
    written = quantized(source)
    lint(written)  # the file itself keeps to TensorRT's rules
    fine = to_fine_form(written)
    graph = Graph(fine)
    zeros = [graph.constants[node.input[2]] for node in graph.of_type("QuantizeLinear")]
    trunk = [int(zero) for zero in zeros if zero.ndim == 0][1:]
    assert trunk == [-128] * 4 if activation == "relu" else -128 < min(trunk) <= max(trunk) < 0
    added = [name for node in graph.of_type("Add") for name in node.input]
    assert not any(graph.produced_by(name, "DequantizeLinear") for name in added)

    exact, packed = run_exactly(source, some_packed()), some_packed()
    assert distance(run_exactly(fine, packed), exact) < 0.8 * distance(
        run_exactly(written, packed), exact
    )
    record = record_of(written)
    assert record["errors"]["policy_kl"] < record["errors_as_written"]["policy_kl"]
    assert to_fine_form(fine) is fine


def test_native_runs_it_and_onnxruntime_the_file_as_written(tmp_path):
    written, packed = quantized(make_network("swish", channels=8)), some_packed()
    path = save(written, tmp_path / "m.onnx")
    native, other = (
        load_evaluator(path, Request(x)).run(packed) for x in ("native", "onnxruntime")
    )
    assert_same(other, run_exactly(written, packed))
    assert (
        distance(native, run_exactly(to_fine_form(written), packed)) < distance(native, other) / 4
    )


@pytest.mark.parametrize("text", ["", "[]", '{"x": [1, 2]}', '{"x": [0, NaN]}', '{"x": 3}'])
def test_damaged_ranges_are_refused(text):
    written = quantized(make_network(channels=4))
    ranges_of(written).value = text
    with refused("fine_ranges is damaged"):
        to_fine_form(written)


def test_a_dead_tensor_gets_a_positive_step():
    written = quantized(make_network(channels=4))
    name = Graph(written).of_type("Relu")[0].output[0]
    ranges_of(written).value = f'{{"{name}": [0, 0]}}'
    assert np.isfinite(run_exactly(to_fine_form(written), some_packed(2))[0]).all()
