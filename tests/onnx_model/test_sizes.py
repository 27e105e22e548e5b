import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.models import make_network, save
from support.refusals import refused

from dlshogi_py.onnx_model.model import load_model

_CONSTANTS = """<
    int64[2] big = {20000, 20000}, int64[2] tall = {20000, 1}, int64[2] wide = {1, 20000},
    int64[2] twos = {2, 2}, int64[2] small = {4, 4}, int64[4] pads = {0, 0, 20000, 20000},
    int64[4] repeats = {1, 1, 300, 300}, int64[1] kilo = {1000000}, float[1, 1] one = {1},
    float zero = {0}, float step = {1}, float far = {400000000}
>"""


def network_with(nodes, tmp_path, functions=()):
    """A sound network, and beside it `nodes` in ONNX's text form."""
    extra = onnx.parser.parse_graph(f"extra () => () {_CONSTANTS} {{ {nodes} }}")
    model = make_network(channels=4)
    model.graph.node.extend(extra.node)
    model.graph.initializer.extend(extra.initializer)
    model.functions.extend(map(onnx.parser.parse_function, functions))
    model.opset_import.append(helper.make_opsetid("local", 1))
    return save(model, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("x = ConstantOfShape(big)", "ConstantOfShape 'x' it makes 399,999,998 constant values"),
        ("x = Expand(one, big)", "Expand 'x' it makes"),
        ("x = Tile(one, big)", "Tile 'x' it makes"),
        ("x = Range(zero, far, step)", "Range 'x' it makes"),
        ("x = Pad(one, pads)", "Pad 'x' it makes"),
        ("a = Expand(one, tall) b = Expand(one, wide) x = Add(a, b)", "Add 'x' it makes"),
        ("a = Expand(one, tall) b = Expand(one, wide) x = MatMul(a, b)", "MatMul 'x' it makes"),
        ("s = Div(big, twos) e = Equal(s, s) w = Where(e, s, s) x = Expand(one, w)", "Expand 'x'"),
        (" ".join(f"x{n} = ConstantOfShape(kilo)" for n in range(20)), "'x16' it makes"),
        ("x = Tile(input1, repeats)", "451,980,000 values a position"),
        ("s = Shape(input1) t = Mul(s, repeats) x = ConstantOfShape(t)", "values a position"),
        (
            "m = ReduceMax <keepdims = 0> (input1) x = Range(zero, m, step)",
            "size of its Range 'x' cannot be known",
        ),
    ],
)
def test_a_graph_that_asks_for_gigabytes_is_refused(tmp_path, nodes, message):
    with refused(message):
        load_model(network_with(nodes, tmp_path))


def test_a_function_does_not_hide_it(tmp_path):
    grow = '<domain: "local", opset_import: ["": 19]> Grow (s) => (y) { y = ConstantOfShape(s) }'
    with refused("ConstantOfShape .* it makes"):
        load_model(network_with("x = local.Grow(big)", tmp_path, [grow]))


def test_sparse_weights_count_as_the_dense_ones_that_they_become(tmp_path):
    model = make_network(channels=4)
    value = numpy_helper.from_array(np.ones(1, np.float32), "sparse")
    index = numpy_helper.from_array(np.zeros(1, np.int64))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(value, index, [20000, 20000]))
    with refused("400,000,000 constant values"):
        load_model(save(model, tmp_path / "model.onnx"))


def test_a_fixed_batch_has_a_limit(tmp_path):
    load_model(save(make_network(channels=4, batch=4096), tmp_path / "model.onnx"))
    with refused("fixed batch of 1,000,000"):
        load_model(save(make_network(channels=4, batch=10**6), tmp_path / "model.onnx"))


def test_the_same_operators_are_taken_at_the_sizes_that_exporters_write(tmp_path):
    nodes = """
        s = Shape(input1) n = Shape(s) ones = ConstantOfShape <value = int64[1] {1}> (n)
        e = Equal(s, ones) w = Where(e, ones, s) x = Expand(one, w) y = Tile(one, small)
        z = local.Unknown(x) t = Shape(z) u = Expand(one, t)
    """
    assert load_model(network_with(nodes, tmp_path)).hand_planes == 57
