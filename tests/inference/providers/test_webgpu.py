"""`webgpu` through a real driver. `.ci/webgpu` provides lavapipe, which computes on the CPU."""

import os

import pytest
from onnx import helper
from support.attention import every_new_block, transformer_block
from support.commands import result
from support.families import FAMILIES, make_family
from support.int8 import as_model
from support.models import make_network, node_named, run_exactly, save, some_hcps
from usi_process import UsiProcess

from dlshogi_py import Board
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.gpu_check.checks import check_answers
from dlshogi_py.inference.description import described
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.providers.backend import ProviderEvaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.util.errors import UserError

pytestmark = pytest.mark.slow
WEBGPU = described("webgpu")
NETWORK = make_network("swish", channels=4)  # lavapipe takes seconds to compile each new kernel


@pytest.fixture(autouse=True)
def adapter():
    try:
        return WEBGPU.select(Request("webgpu"))[0]
    except UserError as error:
        if os.environ.get("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"):  # so one is expected
            raise
        pytest.skip(str(error))


@pytest.fixture
def path(tmp_path):
    return save(NETWORK, tmp_path / "m.onnx")


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_every_batch_size_from_three_threads(path, adapter, notes, precision):
    hcps = some_hcps()[-16:]
    with load_evaluator(path, Request("webgpu", precision, 4, lanes=3)) as evaluator:
        assert evaluator.padded_sizes == [1, 2, 3, 4] and len(evaluator.lanes) == 3
        check_answers(evaluator, hcps, run_exactly(NETWORK, pack_positions(hcps)))
        assert (evaluator.info.precision, evaluator.info.device) == (precision, str(adapter))
    assert notes == []


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("family", [*FAMILIES, every_new_block, transformer_block])
def test_no_node_of_any_family_is_on_the_cpu(adapter, notes, family, precision):
    model = as_model(make_family(family, "swish", blocks=1))
    with ProviderEvaluator(model, Request(batch_size=2), WEBGPU, {0: adapter}, precision):
        assert notes == []


def test_control_a_node_on_the_cpu_is_named(adapter, notes):
    model = make_network(channels=4)
    model.graph.node.insert(0, helper.make_node("Softsign", ["input2"], ["squashed"]))
    node_named(model, "hands").input[0] = "squashed"
    with ProviderEvaluator(as_model(model), Request(), WEBGPU, {0: adapter}, "fp32") as evaluator:
        assert evaluator.info.device.endswith("with 1 Softsign on the CPU")
    assert len(notes) == 1 and "1 Softsign" in notes[0]


def test_a_short_game_over_usi(path, adapter):
    board = Board()
    with UsiProcess() as engine:
        said = engine.ready(DNN_Model=path, Backend="webgpu", UCT_Threads=2, USI_Hash=16)
        assert f"backend webgpu, precision fp16, device {adapter}, model" in said[-2]
        for _ in range(6):
            said += engine.go(board.usi().removeprefix("position "), "nodes 8")
            board.push(said[-1].split()[1])
    assert [line for line in said if "error" in line or "to the CPU" in line] == []


def test_auto_passes_over_a_software_adapter(path, adapter):
    if not adapter.software:
        pytest.skip("this is a real GPU")
    found = result(f"analyze --model {path} --nodes 2")
    assert "webgpu" not in str(found) and found["best_move"] in Board().legal_moves()


@pytest.mark.timeout(900)  # it loads the model six times
def test_int8_on_the_cpu_is_compared_with_its_fp16(path, tmp_path, monkeypatch):
    monkeypatch.setattr("dlshogi_py.study.measurements._GPU_SIZES", (2, 4))
    recipe = tmp_path / "study.toml"
    recipe.write_text("positions = 32\nmax_moves = 18\nrounds = 1\nseconds = 0.05\n")
    limits = "--nodes 2 --node-games 2 --byoyomi 100 --time-games 2"
    study = result(f"compare {path} --backend webgpu --recipe {recipe} {limits} -o {tmp_path}/s")
    sides = [(side["backend"], side["precision"]) for side in study["sides"].values()]
    assert sides == [("native", "int8"), ("webgpu", "fp16")]
    assert "times as fast as FP16 on webgpu" in study["verdict"]
