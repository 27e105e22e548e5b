import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from support.games import random_game
from support.models import assert_same, some_packed
from support.networks import tiny_network

import dlshogi_py
from dlshogi_py import Board, UserError, bundled, export
from dlshogi_py.inference.fused.steps import Kind
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.network.checkpoint import Checkpoint, save_checkpoint
from dlshogi_py.network.weight_files import open_weights
from dlshogi_py.onnx_model.graph import INPUTS, OUTPUTS
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.rules.planes import unpack_planes


@pytest.fixture(
    scope="module",
    params=[("resnet1x4_fcl4_relu", 57, None), ("resnet2x4_fcl4_swish", 119, 1)],
    ids=["variable", "fixed"],
)
def exported(request, tmp_path_factory):
    name, planes, batch = request.param
    folder = tmp_path_factory.mktemp("export")
    network = tiny_network(name, planes)
    save_checkpoint(folder / "last.pt", Checkpoint(network, {}))
    path = folder / "new" / "model.onnx"
    report = export(folder / "last.pt", path, network=name, fixed_batch=batch)
    return SimpleNamespace(network=network, planes=planes, batch=batch, path=path, report=report)


def test_the_bundled_weights_are_the_bundled_networks():
    board = Board()
    board.push("7g7f")
    planes = [x[None] for x in board.features()]
    session = onnxruntime.InferenceSession(bundled.NETWORK)
    policy, value = session.run(None, dict(zip(("input1", "input2"), planes, strict=True)))
    logits, logit = open_weights(bundled.WEIGHTS).network.eval()(*map(torch.from_numpy, planes))
    assert np.allclose(policy, logits.detach(), atol=1e-3)
    assert np.allclose(value, logit.sigmoid().detach(), atol=1e-4)
    assert sum(file.stat().st_size for file in bundled.NETWORK.parent.glob("*.*")) <= 8_000_000


@pytest.mark.slow
def test_one_valid_file_with_dlshogis_interface(exported):
    assert list(exported.path.parent.iterdir()) == [exported.path]
    model = onnx.load(exported.path, load_external_data=False)
    onnx.checker.check_model(model, full_check=True)
    batch = exported.batch or "batch_size"
    assert [
        (port.name, [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim])
        for port in (*model.graph.input, *model.graph.output)
    ] == [
        ("input1", [batch, 62, 9, 9]),
        ("input2", [batch, exported.planes, 9, 9]),
        ("output_policy", [batch, 2187]),
        ("output_value", [batch, 1]),
    ]
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 19)]
    name = exported.network.shape.name
    assert {p.key: p.value for p in model.metadata_props} == {"dlshogi_py.network": name}
    assert (exported.report["network"], exported.report["fixed_batch"]) == (name, exported.batch)


@pytest.mark.slow
def test_outputs_equal_torchs(exported):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.path, options, ["CPUExecutionProvider"])
    for size in [exported.batch] if exported.batch else [1, 2, 7]:
        boards = [
            Board.from_usi(" ".join(["startpos moves", *random_game(n, 90)])) for n in range(size)
        ]
        planes = [board.features(nyugyoku=exported.planes == 119) for board in boards]
        input1, input2 = map(np.stack, zip(*planes, strict=True))
        policy, value = session.run(None, {"input1": input1, "input2": input2})
        with torch.no_grad():
            logits, logit = exported.network(torch.from_numpy(input1), torch.from_numpy(input2))
        np.testing.assert_allclose(policy, logits, atol=1e-5)
        np.testing.assert_allclose(value, logit.sigmoid(), atol=1e-5)


@pytest.mark.slow
def test_the_file_holds_no_path_of_this_computer(exported):
    content = exported.path.read_bytes()
    for folder in (
        Path(dlshogi_py.__file__).parent,
        Path(torch.__file__).parent,
        exported.path.parents[1],
    ):
        assert str(folder).encode() not in content
    assert b"resnet.py" not in content


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        ("a.onnx", {"fixed_batch": 0}, "from 1 to 4096"),
        ("a.onnx", {"fixed_batch": 4097}, "from 1 to 4096"),
        ("a.onnx", {"network": "resnet1x4_fcl4_swish"}, "holds resnet1x4_fcl4_relu"),
        ("last.pt", {}, "is the input file"),
    ],
)
def test_refusals_write_nothing(tmp_path, output, options, cause):
    path = tmp_path / "last.pt"
    save_checkpoint(path, Checkpoint(tiny_network(), {}))
    content = path.read_bytes()
    with pytest.raises(UserError, match=cause):
        export(path, tmp_path / output, **options)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]


@pytest.mark.parametrize("module", ["torch", "onnxscript"])
def test_a_missing_extra_gives_the_remedy(tmp_path, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=rf"cannot import {module} .*pip install .*\[train\]"):
        export(tmp_path / "last.pt", tmp_path / "a.onnx")


def test_an_unfinished_run_and_a_replaced_file_are_told_of(tmp_path):
    def notes(step):
        said, state = [], {"step": step, "steps": 5}
        save_checkpoint(
            tmp_path / "last.pt", Checkpoint(tiny_network("resnet1x4_fcl4_relu"), state)
        )
        export(tmp_path, target, notify=said.append)
        return said

    target = tmp_path / "a.npz"
    assert notes(5) == []
    unfinished = f"{tmp_path / 'last.pt'} is of an unfinished run: step 2 of 5"
    assert notes(2) == [unfinished, f"replaced {target}"]
    Path(f"{target}.ini").touch()
    assert notes(5) == [f"replaced {target}; {target}.ini now applies to the new model"]


def test_sound_files_of_the_wrong_kind_are_not_called_damaged():
    with pytest.raises(UserError, match="an ONNX model cannot be trained or exported"):
        open_weights(bundled.NETWORK)
    with pytest.raises(UserError, match=r"is an \.npz of weights; `dlshogi-py export`"):
        load_evaluator(bundled.WEIGHTS)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["exp__by1x16_fcl4_relu", "exp__ba9x16_fcl4_swish"])
def test_native_runs_an_export_that_was_not_fused(tmp_path, name):
    """As dlshogi's converter leaves it: batch norms, stacked matrices and a table of biases."""
    network, packed = tiny_network(name), some_packed(3)
    inputs = tuple(map(torch.from_numpy, unpack_planes(packed, 57)))
    names = {"input_names": INPUTS, "output_names": OUTPUTS}
    axes = {port: {0: "batch"} for port in (*INPUTS, *OUTPUTS)}
    torch.onnx.export(
        network, inputs, tmp_path / "m.onnx", dynamo=False, dynamic_axes=axes, **names
    )
    ours = NativeEvaluator(load_model(tmp_path / "m.onnx"), Request())
    with torch.no_grad():
        policy, value = network(*inputs)
    assert_same(ours.run(packed), (policy.numpy(), value.numpy()[:, 0]))
    # Only squeeze-and-excitation needs a step beside the layers, since its gate comes after one.
    assert [step.kind for step in ours.steps].count(Kind.COPY) == ("__ba" in name)
