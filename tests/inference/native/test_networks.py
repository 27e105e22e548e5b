"""Whole networks on the native back end, against ONNX Runtime computing the file as written."""

import threading
import tracemalloc

import numpy as np
import pytest
from onnx import helper
from support.families import FAMILIES, make_family
from support.int8 import as_model, quantized, with_zero_points_at
from support.kernels import KERNELS
from support.models import (
    assert_same,
    change_weight,
    distance,
    make_network,
    node_named,
    run_exactly,
    some_packed,
)
from support.refusals import refused

from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.fused.steps import Kind
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.native.kernel_sets import BEST, PORTABLE
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.onnx_model.qdq import find_layers, insert_qdq
from dlshogi_py.onnx_model.simplify import simplify
from dlshogi_py.onnx_model.zero_points import with_shifts

KNOWN = [family for family in FAMILIES if family != "attending"]


def native(proto, kernels=BEST, **request):
    return NativeEvaluator(as_model(proto), Request(threads=2, **request), kernels=kernels)


def assert_as_written(int8, source, kernels=BEST):
    """A value on the edge between two levels may round either way, and that is all."""
    packed = some_packed(12)
    exact = run_exactly(int8, packed)
    evaluator = native(int8, kernels)
    assert evaluator.info.precision == "int8"
    assert distance(evaluator.run(packed), exact) < distance(run_exactly(source, packed), exact) / 4


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("activation", ["relu", "swish"])
@pytest.mark.parametrize("family", KNOWN)
def test_families(family, activation, kernels):
    model = make_family(family, activation, channels=24, blocks=1 if family == "nested" else 2)
    assert_same(native(model, kernels).run(some_packed(11)), run_exactly(model, some_packed(11)))
    for form in ("accurate", "symmetric"):
        assert_as_written(quantized(model, form=form), model, kernels)


@pytest.mark.parametrize(
    "shape", [{"channels": 1}, {"channels": 67}, {"hand_planes": 119}, {"batch": 8, "opset": 13}]
)
def test_shapes(shape):
    model = make_network("swish", **shape)
    packed = some_packed(8, shape.get("hand_planes", 57))
    assert_same(native(model).run(packed), run_exactly(model, packed))


@pytest.mark.parametrize("in_float", range(5))
def test_any_layer_may_be_left_in_float(in_float):
    model = simplify(make_network("swish", channels=16))
    layers = [layer for layer in find_layers(model) if layer.obstacle is None]
    del layers[in_float]
    assert_as_written(insert_qdq(model, layers, {x.source: 3.0 for x in layers}), model)


@pytest.mark.parametrize("kernels", KERNELS)
def test_values_past_either_end_of_a_range_are_clipped(kernels):
    model = simplify(make_network("swish", channels=16))
    assert_as_written(with_shifts(with_zero_points_at(model, (-0.1, 0.5))), model, kernels)


def test_a_residual_network_is_one_step_a_layer():
    kinds = [step.kind for step in native(quantized(make_network("swish"))).steps]
    assert sorted(kinds) == sorted(
        [
            Kind.HANDS,
            Kind.STEM_INT8,
            *[Kind.CONV_INT8] * 4,
            *[Kind.DENSE] * 5,
            Kind.POLICY,
            Kind.VALUE,
        ]
    )


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("int8", [False, True])
def test_a_result_does_not_depend_on_its_batch(int8, kernels):
    model = make_family("gated", "swish")
    model, packed = quantized(model) if int8 else model, some_packed(23)
    alone = native(model, kernels, batch_size=1).run(packed)
    for size in (2, 3, 7, 64):
        together = native(model, kernels, batch_size=size).run(packed[::-1])
        assert_same([part[::-1] for part in together], alone, tolerance=0)


@pytest.mark.parametrize("kernels", KERNELS[:-1])
def test_all_kernels_give_a_swish_trunk_the_same_levels(kernels):
    """One level apart anywhere would show as a difference a thousand times this."""
    model = quantized(change_weight(make_network("swish"), "hands.w", np.zeros_like))
    both = (PORTABLE, kernels)
    assert_same(*(native(model, each).run(some_packed(40)) for each in both), 1e-5)


def test_huge_activations_saturate_swish_cleanly():
    model = change_weight(make_family("residual", "swish", blocks=0), "stem.w", lambda w: w * 3000)
    assert distance(native(model).run(some_packed(4)), run_exactly(model, some_packed(4))) < 1e-4


def test_run_shares_the_positions_among_threads(monkeypatch):
    evaluator, packed = native(make_network(), batch_size=2), some_packed(23)
    expected, submit = Evaluator.run(evaluator, packed), evaluator.submit
    together, started = threading.Barrier(len(evaluator.lanes), timeout=60), set()

    def submit_together(slot, count):
        if slot not in started:
            started.add(slot)
            together.wait()
        submit(slot, count)

    monkeypatch.setattr(evaluator, "submit", submit_together)
    assert_same(evaluator.run(packed), expected, tolerance=0)
    assert len(started) == len(evaluator.lanes)


def test_a_batch_allocates_nothing():
    evaluator = native(make_network())
    (slot,) = evaluator.lanes[0]
    tracemalloc.start()
    try:
        evaluator.submit(slot, 4)
        assert tracemalloc.get_traced_memory()[1] < 500
    finally:
        tracemalloc.stop()


def with_tanh():
    model = make_network()
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Tanh"
    return model


def with_dilation():
    model = make_network()
    conv = node_named(model, "block0.conv1")
    del conv.attribute[:]
    conv.attribute.extend(map(helper.make_attribute, ("pads", "dilations"), ([2] * 4, [2, 2])))
    return model


def with_unsigned_levels():
    graph = Graph(quantized(make_network()))
    for node in graph.of_type("QuantizeLinear", "DequantizeLinear"):
        if graph.constants[node.input[2]].ndim == 0:
            node.input[2] = graph.constant("zero", np.uint8(128))
    return graph.to_model()


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: make_family("attending"), "do not know Reshape"),
        (with_tanh, "do not know Tanh"),
        (with_dilation, "padding, strides or groups"),
        (with_unsigned_levels, "signed int8"),
    ],
)
def test_an_unknown_graph_is_refused_with_the_reason(make, why):
    with refused(why):
        native(make())


def test_dlshogis_own_files(test_data):
    paths = [*test_data.glob("vectors/models/*.onnx"), *test_data.glob("models/res*.onnx")]
    assert len(paths) == 5
    for path in paths:
        model = load_model(path)
        packed = some_packed(8, model.hand_planes)
        assert_same(native(model.proto).run(packed), run_exactly(model.proto, packed), 1e-3)
