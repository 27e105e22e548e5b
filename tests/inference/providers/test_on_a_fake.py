"""Choosing and feeding a provider, on a FAKE one. test_webgpu.py has a real driver."""

import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.commands import command, refusal, result
from support.fake_provider import FakeProvider, lose_the_device
from support.int8 import quantized
from support.models import assert_near, assert_same, make_network, run_exactly, save, some_packed
from support.refusals import refused
from usi_process import UsiProcess

from dlshogi_py import Board
from dlshogi_py.gpu_check import parts, run
from dlshogi_py.gpu_check.setting import Setting
from dlshogi_py.inference.description import described
from dlshogi_py.inference.loading import choosing
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.providers.adapters import Adapter, windows_adapters
from dlshogi_py.inference.request import Request
from dlshogi_py.jobs.gpu_sharing import device_options
from dlshogi_py.onnx_model.gpu_form import to_gpu_form
from dlshogi_py.usi_client.spec import EngineSpec, Limit

NETWORK = make_network("swish", channels=4)


@pytest.fixture
def fake(monkeypatch, tmp_path):
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    for name in ("tensorrt", "tensorrt_rtx", "triton", "openvino"):
        monkeypatch.setitem(sys.modules, name, None)
    return FakeProvider(monkeypatch)


@pytest.fixture
def path(tmp_path):
    return save(NETWORK, tmp_path / "m.onnx")


def load(path, backend="webgpu", precision="auto", **more):
    return load_evaluator(path, Request(backend, precision, **{"batch_size": 8, **more}))


def overflow(policy):
    return policy + np.float16("inf") if policy.dtype == np.float16 else policy


@pytest.mark.parametrize("unpacks", [True, False], ids=["packed", "planes"])
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_two_adapters_give_the_references_answers(fake, path, monkeypatch, precision, unpacks):
    monkeypatch.setattr(fake.description, "unpacks", unpacks)
    packed = some_packed(61)
    with load(path, precision=precision, devices=(1, 0), lanes=1) as evaluator:
        assert evaluator.padded_sizes == [2, 4, 6, 8] and len(evaluator.lanes) == 2
        assert evaluator.lanes[0][1].policy.itemsize == {"fp16": 2, "fp32": 4}[precision]
        answers, info = evaluator.run(packed), evaluator.info
    assert (info.device, info.precision) == ("Fake Arc + Fake Radeon", precision)
    assert {index for index, _ in fake.runs} == {0, 1}
    (assert_same if precision == "fp32" else assert_near)(answers, run_exactly(NETWORK, packed))


def test_a_thread_is_free_to_gather_while_its_batch_runs(fake, path):
    with load(path, lanes=1) as evaluator:
        gathered, (first, second) = threading.Event(), evaluator.lanes[0]
        fake.spoil = lambda policy: policy if gathered.wait(60) else pytest.fail("submit waited")
        evaluator.submit(first, 3)
        evaluator.submit(second, 8)
        gathered.set()
        evaluator.wait(first)
        evaluator.wait(second)
    assert fake.runs[-2:] == [(0, 3), (0, 8)]


@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("spoil", [overflow, lambda x: x * 1.5 if x.dtype == np.float16 else x])
def test_fp16_that_fails_at_loading_gives_way(fake, path, notes, precision, spoil):
    fake.spoil = spoil
    with load(path, precision=precision) as evaluator:
        assert (evaluator.info.precision, evaluator.info.device) == ("fp32", "Fake Radeon")
    assert notes[0].startswith("not using webgpu in fp16: webgpu fails its self-test")


def test_fp16_that_overflows_in_play_gives_way(fake, path):
    with load(path) as evaluator:
        fake.spoil = overflow
        assert_near(evaluator.run(some_packed(20)), run_exactly(NETWORK, some_packed(20)), 0.01)
        assert evaluator.info.precision == "fp32" and "FP16 overflowed" in evaluator.info.device


def test_a_provider_that_takes_no_layer_is_refused(fake, path, monkeypatch):
    """As when CUDA's libraries are missing: ONNX Runtime then goes on with the CPU."""
    monkeypatch.setattr(fake.description, "provider", "CUDAExecutionProvider")
    with refused(r"would leave whole layers to the CPU: .*\d Conv"):
        load(path)


def test_what_is_refused_in_one_line(fake, path):
    assert "webgpu has no INT8" in refusal("analyze --backend webgpu --precision int8")
    with refused("there is no adapter 2: webgpu has 2"):
        load(path, devices=(2,))
    fake.spoil = lose_the_device
    with refused("^webgpu cannot run the model: the device is lost$"):
        load(path)
    with refused("webgpu has no INT8"):
        load(save(quantized(NETWORK), path))


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "chosen"), [(2000, "webgpu"), (500, "native")])
def test_auto_takes_the_faster_and_times_once(fake, path, monkeypatch, notes, rate, chosen):
    timed = []

    def measured(evaluator, _):
        timed.append((evaluator.info.backend, evaluator.info.precision))
        return rate if evaluator.on_gpu else 1000

    monkeypatch.setattr(choosing, "positions_a_second", measured)
    monkeypatch.setattr(choosing, "seconds_a_position", lambda _: 1)
    assert load(path, "auto").info.backend == chosen
    assert set(timed) == {("webgpu", "fp16"), ("native", "int8")}
    slower = "not using webgpu: it makes 500 positions a second, and the CPU 1,000"
    assert notes == [slower] * (chosen == "native")
    timed.clear()
    assert load(path, "auto").info.backend == chosen and not timed
    assert load(path, "auto", "int8").info.backend == "native"
    fake.adapters[0] = Adapter("Another fake", 0x1002)
    load(path, "auto")
    assert set(timed) == {("webgpu", "fp16")}


@pytest.mark.slow
def test_auto_never_takes_a_software_adapter_and_doctor_says_why(fake, path, monkeypatch):
    monkeypatch.setattr("dlshogi_py.inference.loading.diagnosis.BACKENDS", ("auto", "native"))
    fake.adapters = [Adapter("Fake pipe", 0, software=True), Adapter("Fake GeForce", 0x10DE)]
    report = result(f"doctor --model {path}")
    assert report["auto"]["backend"] != "webgpu" and not fake.runs
    assert "Fake pipe is a software adapter" in report["auto"]["notes"][0]
    software, nvidias = (adapter["advice"] for adapter in report["adapters"])
    assert "passes over it" in software and ".[tensorrt]" in nvidias
    monkeypatch.setattr(fake.description, "is_installed", lambda: False)
    assert (
        'Fake GeForce: for webgpu, pip install ".[webgpu]"' in command(f"doctor --model {path}").out
    )


LOSING_ENGINE = f"""
import os, sys, pytest
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from support.fake_provider import FakeProvider, lose_the_device
from dlshogi_py.engine.usi.main import main
from dlshogi_py.inference.loading import choosing

fake = FakeProvider(pytest.MonkeyPatch())
fake.spoil = lambda policy: lose_the_device(policy) if os.path.exists("lost") else policy
choosing.positions_a_second = lambda evaluator, _: 1 + evaluator.on_gpu
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "in_a_match", "goes_on"),
    [("auto", False, True), ("auto", True, False), ("webgpu", False, False)],
)
def test_a_lost_device(fake, path, tmp_path, monkeypatch, backend, in_a_match, goes_on):
    if in_a_match:
        monkeypatch.setenv("DLSHOGI_PY_DRIVEN", "1")
    with UsiProcess([sys.executable, "-c", LOSING_ENGINE], tmp_path) as engine:
        said = engine.ready(DNN_Model=path, Backend=backend, Precision="fp32", USI_Hash=16)
        assert "backend webgpu" in "\n".join(said)
        (tmp_path / "lost").touch()
        *lines, answer = engine.go("startpos", "nodes 20")
        assert "the device is lost" in "\n".join(lines)
        assert (answer.split()[1] in Board().legal_moves()) == goes_on
        assert any("error: " in line for line in lines) != goes_on
        if goes_on:
            assert "nodes 20" in lines[-1]
            assert "lost" not in "\n".join(engine.go("startpos moves 7g7f", "nodes 20"))


def test_a_matchs_games_are_spread_over_the_adapters(fake):
    spec = EngineSpec(Limit(nodes=1), options={"Backend": "webgpu"})
    assert [x["Devices"] for x in device_options([spec, spec], 3)] == ["0", "1", "0"]


@pytest.mark.slow
def test_the_gpu_check_of_another_makers_card(fake, tmp_path, monkeypatch):
    planned = run.plan(stand_ins=False, nvidia=False, providers=["webgpu"])
    assert [x.argument for x in planned[:2]] == ["webgpu fp16", "webgpu fp32"]
    assert not {"streams", "sums", "training"} & {x.function for x in planned}
    monkeypatch.setattr(Setting, "batch_size", 2)
    monkeypatch.setattr(Setting, "seconds", 0.01)
    setting = Setting(tmp_path, 1, False, ["webgpu fp32"])
    assert parts.answers(setting, "webgpu fp32")["summary"].endswith("on Fake Arc")
    assert setting.player() == ("webgpu", "fp32")
    assert "times native int8" in parts.speeds(setting, "bundled")["summary"]
    fake.adapters = [Adapter("Fake pipe", 0, software=True)]
    monkeypatch.setattr(run, "nvidia_state", lambda: (0, [], ""))
    assert "finds a GPU numbered 0" in refusal(f"gpu-check -o {tmp_path}")


def test_on_windows_a_laptops_card_comes_first(monkeypatch):
    def device(**metadata):
        return SimpleNamespace(metadata=metadata, vendor_id=1)

    found = windows_adapters(
        [
            device(Description="In the CPU", DxgiAdapterNumber="0", Discrete="0"),
            device(Description="An NPU"),
            device(Description="A card", DxgiAdapterNumber="1", Discrete="1"),
        ]
    )
    assert [adapter.name for adapter in found] == ["A card", "In the CPU"]
    monkeypatch.setattr(directml := described("directml"), "adapters", lambda: found)
    assert directml.attach(SimpleNamespace(), 0, NETWORK)[0][1] == {"device_id": "1"}


def test_core_mls_graph_has_only_operators_that_its_provider_lists():
    graph = to_gpu_form(NETWORK, 57, packed=False).graph
    listed = {"Add", "Cast", "Conv", "Gemm", "Mul", "Reshape", "Sigmoid"}
    assert {node.op_type for node in graph.node} <= listed
