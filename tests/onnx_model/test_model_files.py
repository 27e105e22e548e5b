import gzip
import hashlib
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.attention import transformer_block
from support.families import make_family
from support.models import (
    assert_same,
    change_weight,
    make_network,
    node_named,
    run_exactly,
    save,
    some_packed,
)
from support.refusals import refused

from dlshogi_py import Board, Engine, calibrate
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.onnx_model.graph import INPUTS, OUTPUTS
from dlshogi_py.onnx_model.model import load_model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "将棋 model.onnx"


def save_with_external_weights(model, path):
    path.with_name("weights").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="weights")
    return path


@pytest.mark.parametrize("hand_planes", [57, 86, 119])
def test_facts_of_a_model(path, hand_planes):
    model = load_model(save(make_network(channels=4, hand_planes=hand_planes), path))
    assert model.hand_planes == hand_planes
    assert model.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert not model.is_int8


def test_external_weights_are_read_and_hashed(path):
    first = load_model(save_with_external_weights(make_network(channels=4), path))
    expected = run_exactly(make_network(channels=4), some_packed())
    assert_same(run_exactly(first.proto, some_packed()), expected)
    changed = change_weight(make_network(channels=4), "stem.w", np.negative)
    before = path.read_bytes()
    assert load_model(save_with_external_weights(changed, path)).sha256 != first.sha256
    assert path.read_bytes() == before


def test_external_weights_that_are_cut_off_or_missing(path):
    weights = save_with_external_weights(make_network(channels=4), path).with_name("weights")
    weights.write_bytes(weights.read_bytes()[:-100])
    with refused("keeps its weights in another file"):
        load_model(path)
    weights.unlink()
    with refused("keeps its weights in another file"):
        load_model(path)


def test_no_file(path):
    for missing in (path, path.parent):
        with refused("cannot read"):
            load_model(missing)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: b"", "not an ONNX model"),
        (lambda good: b"<!DOCTYPE html>", "not an ONNX model"),
        (lambda good: good[: len(good) // 2], "is damaged"),
        (lambda good: good.replace(b"\n", b"\r\n"), "is damaged"),
        (gzip.compress, "not an ONNX model"),
        (lambda good: b"PK\x03\x04" + good, "`dlshogi-py export` them first"),
        (lambda good: good.replace(b"input2", b"hands2"), r"it takes \['hands2', 'input1'\]"),
        (lambda good: good.replace(b"input2", b"input\xff"), "not a dlshogi model"),
        (lambda good: good.replace(b"Relu", b"Rulu"), "Rulu"),
    ],
)
def test_files_that_are_not_models(path, spoil, message):
    path.write_bytes(spoil(make_network(channels=4).SerializeToString()))
    with refused(message) as caught:
        load_model(path)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("load", [load_model, load_evaluator])
def test_a_zipped_model_is_not_taken_for_a_checkpoint(path, load):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("release/model.onnx", make_network(channels=4).SerializeToString())
    with refused("is a zip archive; unpack it, and give 'release/model.onnx'"):
        load(path)


def test_a_runs_folder_is_sent_to_export(tmp_path):
    (tmp_path / "last.pt").touch()
    with refused("is a training run; `dlshogi-py export`"):
        load_model(tmp_path)


def test_another_number_of_planes(path):
    with refused(r"input2 has shape \[60, 9, 9\]"):
        load_model(save(make_network(channels=4, hand_planes=60), path))


def test_double_precision_inputs(path):
    model = make_network(channels=4)
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.DOUBLE
    with refused("input1 is neither FP32 nor FP16"):
        load_model(save(model, path))


@pytest.mark.parametrize("half", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
@pytest.mark.parametrize("casts_inside", [False, True])
def test_a_model_saved_in_half_precision_is_the_same_network(path, half, casts_inside):
    model, rounded = make_network(channels=4), make_network(channels=4)
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor).astype(helper.tensor_dtype_to_np_dtype(half))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
            change_weight(rounded, tensor.name, lambda _, values=values: values)
    graph = model.graph
    if casts_inside:
        for node in graph.node:
            node.input[:] = [f"{x}.half" if x in INPUTS else x for x in node.input]
            node.output[:] = [f"{x}.half" if x in OUTPUTS else x for x in node.output]
        for name in INPUTS:
            graph.node.insert(0, helper.make_node("Cast", [name], [f"{name}.half"], to=half))
        for name in OUTPUTS:
            graph.node.append(helper.make_node("Cast", [f"{name}.half"], [name], to=1))
    else:
        for port in (*graph.input, *graph.output):
            port.type.tensor_type.elem_type = half
    loaded = load_model(save(model, path)).proto
    assert "Cast" not in {node.op_type for node in loaded.graph.node}
    assert_same(run_exactly(loaded, some_packed()), run_exactly(rounded, some_packed()), 0)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.slow
def test_pytorchs_half_precision_export_plays(precision):
    model, board = Path(__file__).with_name("half-precision.onnx"), Board()
    with Engine(model, options={"Precision": precision, "USI_Hash": 8, "Threads": 1}) as engine:
        assert engine.info.precision == precision
        assert engine.analyze(board, nodes=20).best_move in board.legal_moves()


def test_weights_from_a_training_run_that_diverged(path):
    model = change_weight(make_network(channels=4), "fc2.b", lambda bias: bias * np.nan)
    with refused("'fc2.b' hold NaN"):
        load_model(save(model, path))


def test_nodes_in_any_order_are_the_same_network_and_a_cycle_is_refused(path):
    model = make_network(channels=4)
    expected = run_exactly(model, some_packed(3))
    model.graph.node.reverse()
    loaded = load_model(save(model, path))
    assert_same(run_exactly(loaded.proto, some_packed(3)), expected, 0)
    node_named(model, "block0.conv1").input[0] = "block1.conv2"
    with refused("topologically sorted"):
        load_model(save(model, path))


def test_a_fixed_batch_that_is_folded_into_another_axis(path):
    def fold(shape):
        return [2 * 81, 16] if shape.tolist() == [-1, 16] else shape

    model = make_family(transformer_block, blocks=1)
    for name in [x.name for x in model.graph.initializer if x.name.startswith("integers")]:
        change_weight(model, name, fold)
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = 2
    assert run_exactly(model, some_packed(2))[0].shape == (2, 2187)
    with refused("fixed batch of 2 is built into the Reshape at .*; export it with a variable"):
        load_model(save(model, path))


def test_a_value_head_with_no_sigmoid_is_refused_everywhere(path):
    model = change_weight(make_network(channels=4), "fc2.b", lambda bias: bias + 9)
    node_named(model, "output_value").op_type = "Identity"
    save(model, path)
    with refused("win rate outside 0 to 1; export it with a final sigmoid"):
        calibrate(path, path.with_name("int8.onnx"), positions=8)
    with refused("win rate outside 0 to 1; export it with a final sigmoid"):
        load_evaluator(path)
