"""Each rewrite of a graph keeps its function."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.int8 import quantized
from support.models import (
    TRUNK,
    assert_near,
    assert_same,
    change_weight,
    distance,
    make_network,
    node_named,
    run_exactly,
    some_packed,
)

from dlshogi_py.onnx_model.cpu_form import to_cpu_form
from dlshogi_py.onnx_model.gpu_form import to_gpu_form
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.qdq import find_layers, insert_qdq, int8_layers
from dlshogi_py.onnx_model.simplify import free_batch, simplify

ACTIVATIONS = pytest.mark.parametrize("activation", ["relu", "swish"])


@ACTIVATIONS
@pytest.mark.parametrize("opset", [9, 13, 19, 21])
def test_simplify_folds_norms_and_merges_the_stem(activation, opset):
    model = make_network(activation, channels=8, opset=opset)
    simple = simplify(model)
    onnx.checker.check_model(simple, full_check=True)
    graph = Graph(simple)
    assert not graph.of_type("BatchNormalization")
    assert [conv.name for conv in graph.consumers("input1")] == ["stem"]
    assert simple.opset_import[0].version >= 19
    assert_same(run_exactly(simple, some_packed()), run_exactly(model, some_packed()))


def test_simplify_leaves_a_convolution_that_something_else_reads():
    model = make_network(channels=8)
    skip = [node for node in model.graph.node if node.op_type == "Add"][2]
    skip.input[1] = "block0.conv1"
    simple = simplify(model)
    assert len(Graph(simple).of_type("BatchNormalization")) == 1
    assert_same(run_exactly(simple, some_packed()), run_exactly(model, some_packed()))


def test_simplify_keeps_shared_weights_apart():
    model = make_network(channels=8)
    node_named(model, "block1.conv1").input[1] = "block0.conv1.w"
    assert_same(run_exactly(simplify(model), some_packed()), run_exactly(model, some_packed()))


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("rewrite", [free_batch, simplify])
def test_a_fixed_batch_becomes_variable(rewrite, batch):
    freed = rewrite(make_network(channels=8, batch=batch, opset=13))
    expected = run_exactly(make_network(channels=8), some_packed(7))
    assert_same(run_exactly(freed, some_packed(7)), expected)


def test_a_reshaped_weight_is_not_taken_for_a_batch_of_one():
    model = make_network(channels=8, batch=1)
    model.graph.node.insert(0, helper.make_node("Reshape", ["policy.bias", "flat"], ["row"]))
    node_named(model, "output_policy").input[1] = "row"
    expected = run_exactly(make_network(channels=8), some_packed(3))
    assert_same(run_exactly(free_batch(model), some_packed(3)), expected)


@pytest.mark.parametrize("hand_planes", [57, 119])
def test_gpu_form_unpacks_every_bit(hand_planes):
    model = make_network(channels=8, hand_planes=hand_planes)
    packed = np.random.default_rng(0).integers(0, 256, (5, 664), np.uint8)
    form = to_gpu_form(model, hand_planes, half=False)
    assert [port.name for port in form.graph.input] == ["packed"]
    assert_same(run_exactly(form, packed), run_exactly(model, packed))


@ACTIVATIONS
@pytest.mark.parametrize("int8", [False, True])
def test_gpu_form_is_half_precision_but_for_the_win_rate(activation, int8):
    model = make_network(activation, channels=8)
    model = quantized(model) if int8 else model
    form = to_gpu_form(model, 57)
    onnx.checker.check_model(form, full_check=True)
    assert TensorProto.FLOAT not in {tensor.data_type for tensor in form.graph.initializer}
    assert len(int8_layers(Graph(form))) == (len(TRUNK) if int8 else 0)
    actual = run_exactly(form, some_packed())
    assert [values.dtype for values in actual] == [np.float16, np.float32]
    # In INT8, scales rounded to FP16 move some values by a whole step.
    assert_near(actual, run_exactly(model, some_packed()), 0.08 if int8 else 0.01, 0.01)


def test_gpu_form_keeps_a_win_rate_near_one_apart_from_one():
    model = change_weight(make_network(channels=8), "fc2.b", lambda bias: bias + 10)
    losing = [1 - run_exactly(m, some_packed())[1] for m in (to_gpu_form(model, 57), model)]
    assert losing[1].max() < 2**-12
    np.testing.assert_allclose(*losing, rtol=0.05)


def clipping_network(activation):
    plain = simplify(make_network(activation, channels=8))
    layers = [layer for layer in find_layers(plain) if layer.obstacle is None]
    return insert_qdq(plain, layers, {layer.source: 0.5 for layer in layers})


def largest_weights(model):
    graph = Graph(model)
    stored = [graph.producer(conv.input[1]).input[0] for conv in int8_layers(graph)]
    return [np.abs(graph.constants[n]).max() if n in graph.constants else None for n in stored]


@pytest.mark.parametrize(("activation", "saturates"), [("relu", True), ("swish", False)])
def test_cpu_form_is_exact_where_it_can_keep_the_weights(activation, saturates):
    model = clipping_network(activation)
    form = to_cpu_form(model, saturates=saturates)[0]
    onnx.checker.check_model(form, full_check=True)
    assert largest_weights(form) == [None] * len(TRUNK)
    assert_same(run_exactly(form, some_packed()), run_exactly(model, some_packed()), 1e-6)


def test_cpu_form_narrows_the_weights_after_signed_activations():
    model = clipping_network("swish")
    form = to_cpu_form(model, saturates=True)[0]
    assert largest_weights(form) == [None, 63, 63, 63, 63]
    assert_near(run_exactly(form, some_packed()), run_exactly(model, some_packed()))


@pytest.mark.parametrize("zero_point", [np.uint8(0), np.int8(-128)])
def test_cpu_form_keeps_all_256_levels_of_another_tools_file(zero_point):
    model = clipping_network("relu")
    for tensor in model.graph.initializer:
        if tensor.name.startswith("Relu") and tensor.name.endswith("/zero"):
            tensor.CopyFrom(numpy_helper.from_array(np.array(zero_point), tensor.name))
    expected = run_exactly(model, some_packed())
    assert distance(run_exactly(clipping_network("relu"), some_packed()), expected) > 0.2
    assert_near(run_exactly(to_cpu_form(model, saturates=True)[0], some_packed()), expected)
