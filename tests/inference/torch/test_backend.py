"""The torch back end on the CPU. test_hardware.py has its CUDA lanes."""

import hashlib
import sys
from pathlib import Path

import pytest
import torch
from support.fake_torch_cuda import FakeGraph, install_fake_torch_cuda
from support.models import assert_same, some_packed
from support.networks import tiny_network
from support.refusals import refused

from dlshogi_py import Board, Engine
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.torch import backend as torch_backend
from dlshogi_py.inference.torch.backend import reference_outputs
from dlshogi_py.network.checkpoint import Checkpoint, save_checkpoint


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch_backend, "best_device", lambda: "cpu")


@pytest.fixture
def path(tmp_path):
    save_checkpoint(tmp_path / "last.pt", Checkpoint(tiny_network(), {}))
    return tmp_path / "last.pt"


@pytest.mark.parametrize(("activation", "planes"), [("relu", 57), ("swish", 119)])
def test_auto_plays_a_checkpoint_as_it_was_trained(path, activation, planes):
    network, packed = tiny_network(f"resnet2x8_fcl4_{activation}", planes), some_packed(23, planes)
    save_checkpoint(path, Checkpoint(network, {}))
    with load_evaluator(path, Request(batch_size=5, threads=2)) as evaluator:
        assert_same(evaluator.run(packed), reference_outputs(network, packed))
    info = evaluator.info
    assert (info.backend, info.precision, evaluator.hand_planes) == ("torch", "fp32", planes)
    assert info.model_sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_number_of_threads_is_given_back(path):
    with load_evaluator(path, Request(threads=3, lanes=1)):
        assert torch.get_num_threads() == 3
    assert torch.get_num_threads() == 1


@pytest.mark.slow
def test_compiling_is_over_before_the_search(path, monkeypatch):
    graphs, compile = [], torch.compile

    def trace_only(graph, inputs):  # generating code would take half a minute
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", lambda f, **more: compile(f, backend=trace_only, **more))
    with Engine(path, options={"Threads": 1, "USI_Hash": 8, "DNN_Batch_Size": 16}) as engine:
        assert not graphs
        engine.set_option("Torch_Compile", True)
        engine.analyze(Board(), nodes=1)
        before = len(graphs)
        assert engine.analyze(Board(), nodes=100).nodes == 100
        assert "compiled" in engine.info.device and len(graphs) == before > 0


def test_a_failing_gpu_is_an_error_by_name_and_a_note_under_auto(path, monkeypatch, notes):
    def out_of_memory(self):
        raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate")

    install_fake_torch_cuda(monkeypatch)
    monkeypatch.setattr(FakeGraph, "replay", out_of_memory)
    with refused("torch cannot run .*last.pt: CUDA out of memory.$"):
        load_evaluator(path, Request("torch", batch_size=2))
    with load_evaluator(path, Request(batch_size=2)) as evaluator:
        assert evaluator.info.device.startswith("CPU")
    assert [note.split(":")[0] for note in notes] == ["not using torch on cuda"]


def test_weights_that_overflow_fp16_fail_the_self_test(path, monkeypatch):
    install_fake_torch_cuda(monkeypatch)
    network = tiny_network()
    network.norm1.weight.data *= 1e6
    save_checkpoint(path, Checkpoint(network, {}))
    with refused("torch fails its self-test in fp16"):
        load_evaluator(path, Request("torch", batch_size=2))
    load_evaluator(path, Request("torch", "fp32", batch_size=2)).close()


def test_what_does_not_go_together(path):
    with refused("torch back end plays checkpoints"):
        load_evaluator(None, Request("torch"))
    with refused("is a checkpoint, which only the torch back end plays.*export"):
        load_evaluator(path, Request("openvino"))
    with refused("is a checkpoint; for int8.*export"):
        load_evaluator(path, Request(precision="int8"))
    with refused("there is no GPU 99"):
        torch_backend.TorchEvaluator(
            torch_backend.load_weights(path), Request(devices=(99,)), "cuda"
        )


def test_pickled_code_is_not_run(path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (path.with_name("ran"),)

    torch.save(Touch(), path)
    with refused("is damaged, or is not a checkpoint"):
        load_evaluator(path)
    assert not path.with_name("ran").exists()


def test_without_torch_the_remedy_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with refused(r"cannot import torch.*pip install \".\[train\]\""):
        load_evaluator(path)
