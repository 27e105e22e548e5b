"""The accurate form: shifts compute what zero points do, and are read back as zero points."""

import numpy as np
import pytest
from support.attention import transformer_block
from support.families import FAMILIES, make_family
from support.int8 import quantized, with_zero_points_at
from support.models import change_weight, distance, make_network, run_exactly, some_packed

from dlshogi_py.inference.fused.fusion import fuse
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.qdq import lint
from dlshogi_py.onnx_model.record import record_of
from dlshogi_py.onnx_model.simplify import simplify
from dlshogi_py.onnx_model.zero_points import with_shifts, with_zero_points

PACKED = some_packed(12)


def zero_points(model):
    graph = Graph(model)
    zeros = (graph.constants[node.input[2]] for node in graph.of_type("QuantizeLinear"))
    return [int(zero) for zero in zeros if zero.ndim == 0]


def wide(b, name, x, channels):
    return b.act(b.conv(f"{name}.conv", x, channels, channels, 5))


def grouped(b, name, x, channels):
    weight = b.normal(f"{name}.w", (channels, channels // 2, 3, 3), 0.2)
    return b.act(b.node("Conv", [x, weight], group=2, pads=[1] * 4))


@pytest.mark.parametrize("block", [*FAMILIES, wide, transformer_block])
def test_both_spellings_compute_the_same(block):
    source = simplify(make_family(block, "swish", blocks=1))
    spread = with_zero_points_at(source, (-0.3, 4.0))
    shifted = with_shifts(spread)
    lint(shifted)
    assert set(zero_points(spread)) == {0, -110} and set(zero_points(shifted)) == {0}
    assert zero_points(with_zero_points(shifted)) == zero_points(spread)
    exact = run_exactly(spread, PACKED)
    error = distance(run_exactly(source, PACKED), exact)
    for model in (shifted, with_zero_points(shifted)):
        assert distance(run_exactly(model, PACKED), exact) < error / 5


def test_our_kernels_get_the_steps_that_zero_points_give():
    spread = with_zero_points_at(simplify(make_family("nested", "swish")), (-0.3, 4.0))
    for found, wanted in zip(fuse(with_shifts(spread)), fuse(spread), strict=True):
        assert (found.kind, found.zero_point) == (wanted.kind, wanted.zero_point)
        assert (found.embedding is None) == (wanted.embedding is None)
        np.testing.assert_array_equal(found.weights, wanted.weights)
        np.testing.assert_allclose(found.bias, wanted.bias, atol=1e-5)


@pytest.mark.parametrize("name", ["/correction", "/shift"])
def test_a_graph_that_only_looks_shifted_keeps_its_meaning(name):
    shifted = with_shifts(with_zero_points_at(simplify(make_network(channels=8)), (0, 4.0)))
    name = next(x.name for x in shifted.graph.initializer if x.name.endswith(name))
    changed = change_weight(shifted, name, lambda values: values * 0.9)
    read = with_zero_points(changed)
    assert zero_points(read).count(-128) == 3
    assert distance(run_exactly(read, PACKED), run_exactly(changed, PACKED)) < 2e-3


@pytest.mark.parametrize("activation", ["relu", "swish"])
@pytest.mark.slow
def test_calibrate_writes_it_with_one_set_of_errors(activation):
    source = make_network(activation)
    written = quantized(source)
    assert [item.key for item in written.metadata_props] == ["dlshogi_py.calibration"]
    record = record_of(written)
    assert (record["format_version"], record["form"]) == (3, "accurate")
    assert record["errors"] == record["errors_as_written"]
    trunk = zero_points(with_zero_points(written))[1:]
    assert trunk == [-128] * 4 if activation == "relu" else -128 < min(trunk) <= max(trunk) < 0
    graph = Graph(written)
    added = [name for node in graph.of_type("Add") for name in node.input]
    assert not any(graph.produced_by(name, "DequantizeLinear") for name in added)

    exact, symmetric = run_exactly(source, PACKED), quantized(source, form="symmetric")
    errors = [distance(run_exactly(model, PACKED), exact) for model in (written, symmetric)]
    assert errors[0] < 0.8 * errors[1]


def test_a_convolution_that_cannot_take_a_shift_reads_symmetric_levels():
    source = make_family(grouped, blocks=1)
    written = quantized(source)
    assert zero_points(with_zero_points(written)) == [0, 0]
    assert distance(run_exactly(written, PACKED), run_exactly(source, PACKED)) < 0.05


def test_a_dead_tensor_gets_a_positive_step():
    shifted = with_shifts(with_zero_points_at(simplify(make_network(channels=4)), (0, 0)))
    assert np.isfinite(run_exactly(shifted, PACKED)[0]).all()
