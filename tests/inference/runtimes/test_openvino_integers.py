"""OpenVINO runs the trunk with integer kernels, and their sums do not saturate."""

import numpy as np
import pytest
from support.int8 import as_model, quantized
from support.models import (
    TRUNK,
    change_weight,
    distance,
    make_network,
    node_named,
    run_exactly,
    some_packed,
)

from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes import openvino_backend
from dlshogi_py.inference.runtimes.openvino_backend import OpenVinoEvaluator, kernels_saturate
from dlshogi_py.onnx_model.qdq import find_layers, insert_qdq
from dlshogi_py.onnx_model.simplify import simplify

ACTIVATIONS = pytest.mark.parametrize("activation", ["relu", "swish"])
EXACT = 0.02  # what rounding the other way at the edge of a step can do


def evaluator_of(model):
    return OpenVinoEvaluator(as_model(model), Request(threads=1))


def extreme_network(activation):
    """Every trunk weight is +-127 steps, and ranges are so narrow that many inputs are 127."""
    model = simplify(make_network(activation))
    for name in TRUNK:
        change_weight(model, node_named(model, name).input[1], lambda w: np.sign(w) * 0.08)
    layers = [layer for layer in find_layers(model) if layer.obstacle is None]
    return insert_qdq(model, layers, {layer.source: 0.5 for layer in layers})


def error_of(model):
    evaluator = evaluator_of(model)
    assert evaluator.integer_layers() == len(TRUNK)
    return distance(evaluator.run(some_packed()), run_exactly(model, some_packed()))


@ACTIVATIONS
@pytest.mark.slow
def test_every_trunk_convolution_is_integer(activation):
    model = make_network(activation)
    assert evaluator_of(quantized(model)).integer_layers() == len(TRUNK)
    assert evaluator_of(model).integer_layers() == 0


@ACTIVATIONS
def test_extreme_weights_do_not_saturate(activation):
    assert error_of(extreme_network(activation)) < EXACT


@ACTIVATIONS
def test_control_without_the_cpu_form_they_do(activation, monkeypatch):
    if not kernels_saturate():
        pytest.skip("this CPU's integer kernels do not saturate")
    monkeypatch.setattr(openvino_backend, "to_cpu_form", lambda model, saturates: (model, False))
    assert error_of(extreme_network(activation)) > 5 * EXACT
