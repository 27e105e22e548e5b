"""Each test runs on a real GPU (`pytest -m gpu`), and on FAKES of one, which test its logic."""

import numpy as np
import pytest
import torch
from support.fake_tensorrt import FakeCudaRuntime, FakeMachine
from support.fake_torch_cuda import install_fake_torch_cuda
from support.models import make_network, run_exactly, save, some_hcps
from support.networks import tiny_network

from dlshogi_py import Board, Engine, UserError, bundled
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.gpu_check import checks
from dlshogi_py.inference.cuda.driver import Driver
from dlshogi_py.inference.forms import Forms
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.torch.backend import reference_outputs
from dlshogi_py.network.checkpoint import Checkpoint, save_checkpoint
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.util.errors import is_installed

HCPS = some_hcps()[-32:]
PACKED = pack_positions(HCPS)


class Machine:
    def __init__(self, real, folder):
        self.real = real
        self.batch_size = 64 if real else 8
        # Two GPUs show all that several do, and each kind of GPU needs a build.
        self.devices = tuple(gpu.index for gpu in Driver().gpus()[:2])
        self.model = bundled.NETWORK if real else save(make_network(channels=4), folder / "m.onnx")
        self.network, self.checkpoint = tiny_network("resnet1x8_fcl8_swish"), folder / "last.pt"
        save_checkpoint(self.checkpoint, Checkpoint(self.network, {}))

    def need(self, backend):
        if self.real and backend == "torch" and not torch.cuda.is_available():
            pytest.skip("this torch is not built for CUDA")
        if backend == "tensorrt" and not is_installed("tensorrt", "tensorrt_rtx"):
            pytest.skip("TensorRT is not installed")
        if backend == "triton" and not (self.real and is_installed("triton")):
            pytest.skip("it needs Triton and a real GPU; triton/ has the tests on a fake")
        return self.checkpoint if backend == "torch" else self.model


@pytest.fixture(params=[pytest.param("real", marks=pytest.mark.gpu), "fake"])
def machine(request, monkeypatch, tmp_path):
    if request.param == "fake":
        FakeMachine(monkeypatch)
        install_fake_torch_cuda(monkeypatch)
    try:
        Driver().select((0,))
    except UserError as error:
        pytest.skip(f"needs a GPU: {error}")
    return Machine(request.param == "real", tmp_path)


def test_streams_pinned_copies_and_graphs_with_no_network(machine):
    if machine.real:
        pytest.importorskip("cuda.bindings.runtime")
    assert checks.check_streams(machine.devices, machine.batch_size)


@pytest.mark.parametrize(
    ("backend", "precision"),
    [
        ("tensorrt", "int8"),
        ("tensorrt", "fp16"),
        ("triton", "int8"),
        ("triton", "fp16"),
        ("torch", "fp16"),
        ("torch", "fp32"),
    ],
)
@pytest.mark.slow
def test_answers_match_the_reference(machine, backend, precision, notes):
    path = machine.need(backend)
    if backend == "torch":
        reference = reference_outputs(machine.network, PACKED)
    else:
        forms = Forms(load_model(path), Request(precision=precision))
        reference = run_exactly((forms.int8() or forms.source).proto, PACKED)
    request = Request(backend, precision, machine.batch_size, 2, devices=machine.devices)
    with load_evaluator(path, request) as evaluator:
        assert evaluator.info.precision == precision and evaluator.self_test is not None
        assert [len(lane) for lane in evaluator.lanes] == [2] * 2 * len(machine.devices)
        checks.check_answers(evaluator, HCPS, reference)
    # Any other note would say that it fell back to something, such as running without graphs.
    assert [note for note in notes if " warns: " not in note] == []


@pytest.mark.parametrize("backend", ["tensorrt", "torch"])
@pytest.mark.slow
def test_a_search(machine, backend):
    options = {"Backend": backend, "Precision": "fp16", "DNN_Batch_Size": machine.batch_size}
    nodes = 5000 if machine.real else 100
    with Engine(machine.need(backend), options={**options, "USI_Hash": 64}) as engine:
        analysis = engine.analyze(Board(), nodes=nodes)
    assert analysis.nodes == nodes and analysis.best_move in Board().legal_moves()


def test_control_the_check_of_streams_sees_a_missing_wait(monkeypatch):
    FakeMachine(monkeypatch)
    monkeypatch.setattr(FakeCudaRuntime, "cudaEventSynchronize", lambda self, event: (0,))
    with pytest.raises(checks.CheckFailed, match="came back changed"):
        checks.check_streams((0,), 4)


def test_control_the_answer_check_sees_a_fault_of_one_size(monkeypatch, tmp_path):
    fake, model = FakeMachine(monkeypatch), make_network(channels=4)
    request = Request("tensorrt", "fp16", batch_size=8)
    with load_evaluator(save(model, tmp_path / "m.onnx"), request) as evaluator:
        fake.spoil = lambda packed: np.roll(packed, 1, axis=0) if len(packed) == 2 else packed
        with pytest.raises(checks.CheckFailed, match="in a batch of 2"):
            checks.check_answers(evaluator, HCPS, run_exactly(model, PACKED))
