import numpy as np
import pytest
from support.int8 import quantized
from support.models import make_network
from support.refusals import refused

from dlshogi_py.onnx_model.gpu_form import to_gpu_form
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.qdq import int8_layers, lint, pair_before


@pytest.fixture(scope="module")
def int8():
    return quantized(make_network(channels=8))


def set_constant(side, index, value):
    def change(graph, conv):
        for node in pair_before(graph, conv.input[side]):
            node.input[index] = graph.constant("changed", value)

    return change


def weights_on_axis_1(graph, conv):
    for node in pair_before(graph, conv.input[1]):
        node.attribute[0].i = 1


def no_zero_point(graph, conv):
    for node in pair_before(graph, conv.input[0]):
        del node.input[2]


def float_weights(graph, conv):
    conv.input[1] = pair_before(graph, conv.input[1])[0].input[0]


def integer_bias(graph, conv):
    stored = [graph.constant("bias", np.zeros(8, np.int32)), graph.constant("s", np.float32(1))]
    conv.input[2] = graph.add("DequantizeLinear", stored)


def integer_operator(graph, conv):
    conv.op_type = "ConvInteger"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (weights_on_axis_1, "axis other than 0"),
        (set_constant(0, 1, np.ones(8, np.float32)), "scale for each channel of its input"),
        (set_constant(0, 1, np.float32(0)), "not a positive constant"),
        (set_constant(0, 1, np.float32(2**-25)), "not a positive constant in FP16"),
        (set_constant(1, 1, np.full(8, np.nan, np.float32)), "not a positive constant"),
        (set_constant(0, 2, np.uint8(0)), "not signed 8-bit"),
        (set_constant(0, 2, np.int8(3)), "zero point other than 0"),
        (no_zero_point, "not signed 8-bit"),
        (float_weights, "only one of"),
        (integer_bias, "not signed 8-bit"),
        (integer_operator, "ConvInteger"),
    ],
)
def test_a_graph_that_tensorrt_would_not_run_in_int8_is_refused(int8, change, message):
    lint(int8)
    graph = Graph(int8)
    change(graph, int8_layers(graph)[1])
    with refused(message):
        to_gpu_form(graph.to_model(), 57)
