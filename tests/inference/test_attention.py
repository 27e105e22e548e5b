"""Networks with attention, from the graph to a move."""

import gzip
import json
import sys
from functools import partial

import numpy as np
import pytest
from onnx import TensorProto
from onnx.shape_inference import infer_shapes
from support.attention import (
    ORDERS,
    VECTORS,
    attention_block,
    every_new_block,
    transformer_block,
)
from support.families import make_family
from support.int8 import as_model, quantized, roughly_quantized
from support.kernels import KERNELS
from support.models import assert_same, change_weight, distance, run_exactly, save, some_packed
from support.refusals import refused
from support.run_steps import run_steps

from dlshogi_py.data.batches import pack_positions
from dlshogi_py.inference.fused.fusion import fuse
from dlshogi_py.inference.fused.steps import Kind
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.cpu_form import to_cpu_form
from dlshogi_py.onnx_model.gpu_form import to_gpu_form
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.record import record_of
from dlshogi_py.onnx_model.simplify import simplify

PACKED = some_packed(6)


def with_attention(**how):
    return make_family(partial(attention_block, **how), channels=12, blocks=1)


@pytest.mark.parametrize("order", ORDERS)
def test_attention_is_one_step_however_it_is_written(order):
    model = with_attention(order=order)
    steps = fuse(simplify(model))
    assert [step.channels for step in steps if step.rows == 81][:4] == [12, 48, 12, 12]
    assert sum(step.kind == Kind.ATTENTION for step in steps) == 1
    assert_same(run_steps(steps, PACKED), run_exactly(model, PACKED))


def test_what_only_looks_like_attention_is_refused():
    with refused(r"do not know \w+ .*\(at .*\); tensorrt, openvino or onnxruntime may run"):
        fuse(simplify(with_attention(norm_axis=3)))


@pytest.mark.parametrize("order", ORDERS)
def test_tensorrt_gets_the_order_that_it_fuses(order):
    model = with_attention(order=order)
    form = to_gpu_form(model, 57, half=False)
    assert_same(run_exactly(form, PACKED), run_exactly(model, PACKED))
    graph = Graph(form)
    (softmax,) = graph.of_type("Softmax")
    (mixing,) = graph.consumers(softmax.output[0])
    assert (mixing.op_type, mixing.input[0], softmax.attribute[:]) == (
        "MatMul",
        softmax.output[0],
        [],
    )
    assert graph.produced_by(graph.produced_by(softmax.input[0], "Add").input[0], "MatMul")


def test_a_norm_does_not_overflow_in_the_fp16_form():
    def louder(weights):
        weights[:24] *= 1000  # q and k, which the norms undo
        return weights

    model = change_weight(with_attention(), "block0.qkvg.w", louder)
    form = to_gpu_form(model, 57)
    types = {x.name: x.type.tensor_type.elem_type for x in infer_shapes(form).graph.value_info}
    assert [types[node.output[0]] for node in Graph(form).of_type("Pow")] == [TensorProto.FLOAT] * 2
    assert distance(run_exactly(form, PACKED), run_exactly(model, PACKED)) < 0.02


@pytest.fixture(scope="module")
def small():
    model = make_family(every_new_block, "swish", channels=24, blocks=1, stem=5)
    return model, quantized(model)


@pytest.mark.parametrize("kernels", KERNELS)
def test_native_computes_the_graph_as_written(small, kernels):
    floats, int8 = (NativeEvaluator(as_model(x), Request(), kernels=kernels) for x in small)
    expected, rounded = (run_exactly(x, PACKED) for x in small)
    assert_same(floats.run(PACKED), expected)
    assert distance(int8.run(PACKED), rounded) < distance(expected, rounded) / 2
    assert [step.kind for step in int8.steps].count(Kind.DENSE_INT8) == 8


@pytest.mark.parametrize("block", [every_new_block, transformer_block])
def test_all_but_the_heads_and_the_weightless_products_are_int8(block):
    model = make_family(block, channels=16, blocks=1)
    int8 = quantized(model)
    left = {layer["reason"] for layer in record_of(int8)["layers"]}
    assert left == {
        None,
        "attention or computed weights",
        "dense layer",
        "head",
        "one value a channel",
    }
    assert record_of(int8)["errors"]["policy_kl"] < 1e-3


@pytest.mark.slow
def test_a_transformers_matrices_are_int8_on_openvino(tmp_path):
    model = make_family(transformer_block, channels=32, blocks=1)
    int8 = quantized(model)
    layers = {x["name"]: x["precision"] for x in record_of(int8)["layers"]}
    assert {layers[f"block0.{x}"] for x in ("q", "k", "v", "out", "up", "down")} == {"int8"}
    expected = run_exactly(model, PACKED)
    assert distance(run_exactly(to_cpu_form(int8, saturates=True)[0], PACKED), expected) < 0.3
    with load_evaluator(save(int8, tmp_path / "m.onnx"), Request("openvino")) as evaluator:
        assert evaluator.integer_layers() >= 6
        assert distance(evaluator.run(PACKED), expected) < 0.3


def test_with_no_extra_a_transformer_plays_at_once_and_the_extra_is_named(
    tmp_path, monkeypatch, notes
):
    monkeypatch.setitem(sys.modules, "openvino", None)
    monkeypatch.setattr("dlshogi_py.inference.forms.quantize", None)
    path = save(make_family(transformer_block, blocks=1), tmp_path / "m.onnx")
    with load_evaluator(path, Request()) as evaluator:
        assert (evaluator.info.backend, evaluator.info.precision) == ("onnxruntime", "fp32")
    assert "do not know LayerNormalization (at " in notes[-2] and '".[openvino]"' in notes[-1]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("name", VECTORS)
@pytest.mark.slow
def test_dlshogis_vectors_on_native(test_data, tmp_path, name, precision):
    folder = test_data / "vectors"
    expected = json.loads(gzip.decompress((folder / "attention/expected.json.gz").read_bytes()))
    lines = gzip.decompress((folder / "positions.jsonl.gz").read_bytes()).splitlines()
    positions = [json.loads(lines[number]) for number in expected["position_ids"]]
    hcps = np.array([list(bytes.fromhex(x["hcp"])) for x in positions], np.uint8)
    path = folder / f"attention/{name}.onnx"
    path = path if precision == "fp32" else save(roughly_quantized(path), tmp_path / "m.onnx")
    with load_evaluator(path, Request("native", precision)) as ours:
        assert ours.info.precision == precision
        policy, value = ours.run(pack_positions(hcps))
    torch = expected["weights"][f"{name}.npz"]
    labels = ([move[1] for move in position["moves"]] for position in positions)
    logits = np.concatenate([row[legal] for row, legal in zip(policy, labels, strict=True)])
    wanted = np.concatenate(torch["legal_logits"])
    if precision == "fp32":
        assert_same((logits, value), (wanted, torch["value"]), 1e-4)
    else:  # as for dlshogi's other models
        assert np.linalg.norm(logits - wanted) < 0.1 * np.linalg.norm(wanted - wanted.mean())
        np.testing.assert_allclose(value, torch["value"], atol=0.03)
