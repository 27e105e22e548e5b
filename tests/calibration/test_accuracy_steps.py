"""Equalising, fitted rounding, bias correction and mixed precision."""

import numpy as np
import pytest
from support.families import FAMILIES, make_family
from support.int8 import quantized
from support.models import (
    assert_near,
    assert_same,
    change_weight,
    distance,
    make_network,
    run_exactly,
    save,
    some_hcps,
    some_packed,
)
from support.refusals import refused

from dlshogi_py import calibrate
from dlshogi_py.calibration.equalize import equalize
from dlshogi_py.calibration.quantizer import ErrorBudget, layers_within
from dlshogi_py.calibration.ranges import observe
from dlshogi_py.calibration.rounding import damped_covariance, fit_layers, round_weights
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.measure import Errors
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.onnx_model.qdq import Layer, find_layers, insert_qdq
from dlshogi_py.onnx_model.record import record_of
from dlshogi_py.onnx_model.reference import Reference
from dlshogi_py.onnx_model.simplify import simplify


def trunk_of(model):
    layers = [layer for layer in find_layers(model) if layer.obstacle is None]
    return layers, list(dict.fromkeys(x.source for x in layers if x.source != "input1"))


def observed(model, names):
    return observe(model, names, some_packed(50), lambda *_: None, 1)


def with_a_wide_channel(model, name, factor):
    return change_weight(model, name, lambda w: np.r_[w[:1] * factor, w[1:]])


@pytest.mark.parametrize("activation", ["relu", "swish"])
@pytest.mark.parametrize("family", FAMILIES)
def test_equalising_keeps_the_function_and_narrows_the_widest_channel(family, activation):
    name = "block0.down.w" if family == "bottleneck" else "block0.conv1.w"
    model = simplify(with_a_wide_channel(make_family(family, activation), name, 10))
    sources = trunk_of(model)[1]
    before = {name: seen.widths for name, seen in observed(model, sources).items()}
    evened = equalize(model, before)
    assert_same(run_exactly(evened, some_packed()), run_exactly(model, some_packed()), 1e-3)
    after = observed(evened, sources)
    assert min(after[name].widths.max() / before[name].max() for name in sources) < 0.6


def test_equalising_adds_no_node_to_a_relu_network():
    model = simplify(make_network("relu"))
    widths = {name: seen.widths for name, seen in observed(model, trunk_of(model)[1]).items()}
    assert len(equalize(model, widths).graph.node) == len(model.graph.node)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_every_family_is_quantised_and_says_what_is_not(family):
    model = make_family(family, "swish")
    int8 = quantized(model)
    assert_near(run_exactly(int8, some_packed()), run_exactly(model, some_packed()))
    layers = record_of(int8)["layers"]
    assert all(x["precision"] == "int8" for x in layers if x["weights"][2:] == [3, 3])
    reasons = {layer["reason"] for layer in layers}
    assert ("attention or computed weights" in reasons) == (family == "attending")


def test_fitted_rounding_beats_nearest_on_new_correlated_inputs():
    random = np.random.default_rng(0)
    mixing = random.normal(size=(8, 40))
    seen, new = (
        random.normal(size=(2000, 8)) @ mixing + random.normal(0, 0.3, (2000, 40)) for _ in "ab"
    )
    rows = random.uniform(-127, 127, (30, 40)).astype(np.float32)
    fitted = round_weights(rows, damped_covariance(seen.astype(np.float32)))
    assert np.array_equal(fitted, np.rint(fitted))
    assert np.abs(fitted).max() <= 127
    assert ((fitted - rows) @ new.T).std() < 0.6 * ((np.rint(rows) - rows) @ new.T).std()


def test_rounding_is_to_the_nearest_when_the_inputs_say_nothing():
    rows = np.array([[0.4, -1.6, 126.9]], np.float32)
    assert round_weights(rows, damped_covariance(np.zeros((5, 3), np.float32))).tolist() == [
        [0, -2, 127]
    ]


def test_each_blocks_sum_gets_its_fp32_mean_even_with_coarse_steps():
    model = simplify(make_network("swish", channels=8))
    layers, sources = trunk_of(model)
    sums = [node.output[0] for node in model.graph.node if node.op_type == "Add"][:3]
    names, packed = [*sums, layers[1].name], some_packed(50)
    rough = insert_qdq(model, layers, dict.fromkeys(sources, 100.0))
    fitted = fit_layers(rough, model, layers, packed, lambda *_: None, 1)

    def values(graph):
        batches = list(Reference(graph, names).batches(packed))
        return np.array([np.concatenate([batch[name] for batch in batches]) for name in names])

    exact, before, after = map(values, (model, rough, fitted))
    assert np.abs((before - exact).mean(axis=(1, 3, 4))).max() > 0.02
    np.testing.assert_allclose((after - exact).mean(axis=(1, 3, 4)), 0, atol=1e-4)
    # Least squares takes away more than the mean.
    assert (after - exact)[2].std(axis=(0, 2, 3)).mean() < 0.95 * (before - exact)[2].std(
        axis=(0, 2, 3)
    ).mean()


def errors_of(kl, p99=0.0):
    return Errors(1, 1.0, kl, 0.0, p99, p99)


@pytest.mark.parametrize(("limit", "kept"), [(14, "acde"), (9.5, "ade"), (3.5, "ae"), (1.5, "e")])
def test_the_fewest_layers_are_dropped_and_the_order_is_kept(limit, kept):
    cost = dict(zip("abcde", (2, 90, 6, 4, 1), strict=True))
    layers = [Layer(name, "x", "Conv", None) for name in cost]

    tried = []

    def share(some):
        return sum(cost[layer.name] for layer in some) / limit

    def together(some):
        tried.append(some)
        return share(some)

    # Alone, each layer seems three times as bad as it is, which must not matter.
    chosen = layers_within(layers, share(layers), lambda x: 3 * share([x]), together)
    assert "".join(layer.name for layer in chosen) == kept and tried == [chosen]


def test_a_budget_has_two_limits():
    assert ErrorBudget(0.01, 0.02).used(errors_of(0.005, 0.04)) == pytest.approx(4)
    assert ErrorBudget(0.01, 0).used(errors_of(0.005, 0.04)) == pytest.approx(0.5)
    assert ErrorBudget(0, 0).used(errors_of(9, 1)) == 0


@pytest.fixture
def awkward(tmp_path):
    """One channel is huge and unread, which coarsens the input of block1.conv2 alone."""
    model = with_a_wide_channel(make_family("residual"), "block1.conv1.w", 3000)
    model = change_weight(
        model, "block1.conv2.w", lambda w: w * (np.arange(16) > 0)[:, None, None] * 4
    )
    (tmp_path / "p.hcp").write_bytes(some_hcps().tobytes())
    return save(model, tmp_path / "m.onnx"), {"data": tmp_path / "p.hcp", "equalize": False}


@pytest.mark.slow
def test_a_budget_finds_the_layer_that_hurts(awkward, tmp_path):
    source, settings = awkward
    whole = calibrate(source, tmp_path / "a.onnx", **settings)["errors"]["policy_kl"]
    mixed = calibrate(source, tmp_path / "b.onnx", max_kl=whole / 20, **settings)
    assert max(mixed[x]["policy_kl"] for x in ("errors", "errors_as_written")) <= whole / 20
    assert [x["name"] for x in mixed["layers"] if x["reason"] == "error budget"] == ["block1.conv2"]
    expected = run_exactly(load_model(source).proto, some_packed())
    a, b = (
        run_exactly(load_model(tmp_path / n).proto, some_packed()) for n in ("a.onnx", "b.onnx")
    )
    assert distance(b, expected) < distance(a, expected) / 4
    with refused("even one INT8 layer"):
        calibrate(source, tmp_path / "c.onnx", max_kl=1e-15, **settings)


@pytest.mark.parametrize("backend", ["native", "openvino"])
@pytest.mark.slow
def test_auto_leaves_out_only_the_layer_that_hurts_and_says_so(
    awkward, monkeypatch, backend, notes
):
    def seconds(evaluator):
        return 1 if evaluator.info.precision == "int8" else 2

    monkeypatch.setattr("dlshogi_py.inference.loading.choosing.seconds_a_position", seconds)
    for precision in ("auto", "int8"):  # by name there is no budget, and so no note
        request = Request(backend, precision, threads=1)
        assert load_evaluator(awkward[0], request).info.precision == "int8"
    assert notes == [
        "85% of the multiply-adds are INT8; to keep the error small, "
        "1 more layer is left in floating point"
    ]
