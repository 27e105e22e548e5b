"""The INT8 file follows TensorRT's rules, which docs/int8.md lists."""

import numpy as np
import onnx
import pytest
from support.int8 import quantized
from support.models import (
    TRUNK,
    assert_near,
    change_weight,
    distance,
    make_network,
    node_named,
    run_exactly,
    some_packed,
)

from dlshogi_py.onnx_model.graph import Graph, attribute
from dlshogi_py.onnx_model.qdq import find_layers, int8_layers, pair_before, weight_scales
from dlshogi_py.onnx_model.simplify import simplify


@pytest.fixture(scope="module", params=["relu", "swish"])
def source(request):
    model = make_network(request.param, channels=8, batch=8, opset=13)
    return change_weight(model, "block0.conv1.w", lambda w: np.r_[w[:1] * 0, w[1:]])  # dead


@pytest.fixture(scope="module", params=["accurate", "symmetric"])
def int8(source, request):
    return quantized(source, form=request.param)


@pytest.fixture(scope="module")
def symmetric(source):
    return quantized(source, form="symmetric")


def test_has_dlshogis_names_and_one_variable_batch(int8):
    onnx.checker.check_model(int8, full_check=True)
    ports = {
        port.name: [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]
        for port in (*int8.graph.input, *int8.graph.output)
    }
    assert ports == {
        "input1": ["batch_size", 62, 9, 9],
        "input2": ["batch_size", 57, 9, 9],
        "output_policy": ["batch_size", 2187],
        "output_value": ["batch_size", 1],
    }
    assert int8.opset_import[0].version == 19
    assert [len(run_exactly(int8, some_packed(n))[0]) for n in (1, 5)] == [1, 5]


def test_is_near_its_source_but_not_the_same(source, int8):
    actual, expected = (run_exactly(model, some_packed(8)) for model in (int8, source))
    assert_near(actual, expected)
    assert distance(actual, expected) > 1e-3


def test_pairs_are_signed_and_symmetric_with_positive_scales(int8):
    graph = Graph(int8)
    nodes = graph.of_type("QuantizeLinear", "DequantizeLinear")
    assert len(nodes) == 4 * len(TRUNK)
    for node in nodes:
        scale, zero = (graph.constants[name] for name in node.input[1:])
        assert zero.dtype == np.int8 and not zero.any() and zero.shape == scale.shape
        assert np.isfinite(scale).all() and (scale.astype(np.float16) > 0).all()


def test_trunk_has_a_scale_a_tensor_a_scale_a_channel_and_float_bias(int8):
    graph = Graph(int8)
    convolutions = int8_layers(graph)
    assert [conv.name for conv in convolutions] == TRUNK
    for conv in convolutions:
        activations, weights = (pair_before(graph, name) for name in conv.input[:2])
        assert graph.constants[activations[0].input[1]].shape == ()
        assert graph.constants[weights[0].input[1]].shape == (8,)
        assert [attribute(node, "axis") for node in weights] == [0, 0]
        for quantize, dequantize in (activations, weights):
            assert quantize.input[1:] == dequantize.input[1:]
        assert graph.constants[weights[0].input[0]].dtype == np.float32
        assert graph.constants[conv.input[2]].dtype == np.float32


def test_the_symmetric_form_has_only_what_tensorrt_fuses(symmetric):
    """After a convolution: the skip, the whole activation with no constant in it, and then Q."""
    graph = Graph(symmetric)
    sources = [graph.producer(node.input[0]) for node in graph.of_type("QuantizeLinear")]
    assert {node.op_type for node in sources if node} in ({"Relu"}, {"Mul"})
    with_constants = [x for x in graph.of_type("Add", "Mul") if graph.constant_operand(x)]
    assert [node.output[0] for node in with_constants] == ["output_policy"]


@pytest.mark.parametrize("block", ["block0", "block1"])
def test_its_skip_connection_reuses_the_blocks_quantised_input(symmetric, block):
    first, second = (node_named(symmetric, f"{block}.conv{n}") for n in (1, 2))
    (add,) = Graph(symmetric).consumers(second.output[0])
    assert (add.op_type, add.input) == ("Add", [second.output[0], first.input[0]])


def test_layers_left_in_floating_point_say_why(source):
    obstacles = [layer.obstacle for layer in find_layers(simplify(source))]
    assert obstacles == [
        *[None, "one value a channel", None, None, None, None],
        *["head", "head", "dense layer", "dense layer"],
    ]


def test_weight_scales_by_hand():
    weight = np.array([[1.27, -0.5], [0.1, -2.54], [0, 0]], np.float32).reshape(3, 2, 1, 1)
    np.testing.assert_allclose(weight_scales(weight), [0.01, 0.02, 2**-24], rtol=1e-6)
