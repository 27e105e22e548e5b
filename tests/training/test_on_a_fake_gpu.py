"""The trainer's CUDA paths on CPU tensors, with torch's real fused optimisers and a FAKE graph."""

from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch
from support.fake_training_gpu import Operations, install_fake_training_gpu
from support.games import hcpe3_game, random_game
from support.networks import same_weights, tiny_network

from dlshogi_py import train
from dlshogi_py.data.batches import make_batch
from dlshogi_py.data.readers import read_samples
from dlshogi_py.network.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from dlshogi_py.training import cuda_graph, trainer
from dlshogi_py.training.distributed import Ranks
from dlshogi_py.training.learner import Learner
from dlshogi_py.training.settings import Optimizer, TrainingSettings


@pytest.fixture
def data(tmp_path):
    (tmp_path / "a.hcpe3").write_bytes(hcpe3_game(random_game(0, 30)))
    return tmp_path / "a.hcpe3"


@pytest.fixture
def run(tmp_path, data, monkeypatch):
    install_fake_training_gpu(monkeypatch)

    def run(folder, **changes):
        settings = {"network": "resnet2x8_fcl4", "samples": 28, "batch_size": 4, "device": "cuda"}
        return train(tmp_path / folder, data=data, cpu_kernels=False, **settings | changes)

    return run


@pytest.fixture
def learner(data, monkeypatch):
    """A learner's network, the learner, and a function that takes a step."""
    gpu, batch = (
        install_fake_training_gpu(monkeypatch),
        make_batch(read_samples([data]), np.arange(2)),
    )

    def make(name="resnet2x8_fcl4", precision="fp32", **settings):
        network, chosen = tiny_network(name), TrainingSettings(cpu_kernels=False, **settings)
        made = Learner(Checkpoint(network, {}), chosen, gpu(precision), Ranks())
        return network, made, lambda: made.step(batch, 9, 0.01)

    return make


def network_of(report):
    return load_checkpoint(Path(report["checkpoint"])).network


def operations_of(step):
    for _ in range(4):
        step()
    with Operations() as operations:
        step()
    return operations.seen


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"average": 3, "micro_batches": 2},
        {"optimizer": "muon", "network": "senet1x16_fcl4_swish"},
        {"optimizer": "sgd", "precision": "fp16"},
        {"teacher": "bundled", "logit_loss_weight": 9, "micro_batches": 2},
    ],
    ids=["adamw", "muon", "sgd-fp16", "teacher"],
)
def test_replays_train_the_same_weights_as_eager_steps(run, settings):
    graphed, eager = run("graph", **settings), run("eager", cuda_graph=False, **settings)
    assert (graphed["cuda_graph"], eager["cuda_graph"]) == (True, False)
    assert graphed["policy_loss"] == eager["policy_loss"]
    assert same_weights(network_of(graphed), network_of(eager))


@pytest.mark.slow
def test_a_capture_that_fails_costs_only_speed(run, monkeypatch):
    whole, notes = run("whole"), []
    install_fake_training_gpu(monkeypatch, capture_fails_after=70)  # in the backward pass
    failed = run("failed", notify=notes.append)
    assert failed["cuda_graph"] is False and not cuda_graph.memory.open_pools
    assert sum("without a CUDA graph" in note for note in notes) == 1
    assert same_weights(network_of(failed), network_of(whole))


@pytest.mark.parametrize(("optimizer", "most"), [("adamw", 30), ("sgd", 30), ("muon", 250)])
def test_a_deeper_network_adds_no_launch_and_no_step_waits(learner, optimizer, most):
    shallow, deep = (
        operations_of(learner(name, "fp16", optimizer=optimizer, average=5, clip=0)[2])
        for name in ("resnet1x8_fcl4", "resnet3x8_fcl4")
    )
    assert len(shallow) == len(deep) <= most
    assert torch.ops.aten._local_scalar_dense.default not in deep


@pytest.mark.parametrize("optimizer", get_args(Optimizer))
def test_an_overflow_of_fp16_changes_no_weight_and_no_moment(learner, optimizer):
    network, made, step = learner(precision="fp16", optimizer=optimizer)
    made.restore(made.state() | {"scaler": made.state()["scaler"] | {"scale": 1e30}})
    before = [parameter.clone() for parameter in network.parameters()]
    step()
    assert all(map(torch.equal, before, network.parameters()))
    moments = [x for entry in made.state()["optimizer"]["state"].values() for x in entry.values()]
    assert moments and not any(x.any() for x in moments)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", get_args(Optimizer))
def test_a_run_goes_between_a_cpu_and_a_gpu(run, monkeypatch, optimizer):
    """A fused optimiser pairs weights and moments by address, so both must be channels-last."""

    def stop_at(samples):
        def progress(task, done, total):
            if task.startswith("training") and done == samples:
                raise KeyboardInterrupt

        return progress

    settings = {"optimizer": optimizer, "average": 3}
    unbroken = network_of(run("unbroken", device="cpu", **settings))
    monkeypatch.setattr(trainer, "SAVE_SECONDS", -1)
    for device, samples in (("cpu", 12), ("cuda", 24)):
        with pytest.raises(KeyboardInterrupt):
            run("moved", device=device, progress=stop_at(samples), **settings)
    moved = run("moved", device="cpu", **settings)
    assert moved["resumed_from"] == 20
    torch.testing.assert_close(
        network_of(moved).state_dict(), unbroken.state_dict(), atol=1e-4, rtol=0
    )


def test_weights_are_channels_last_but_are_saved_in_the_usual_order(learner):
    network, made, _ = learner(average=2)
    assert network.blocks[0].conv1.weight.stride() == (72, 1, 24, 8)
    assert all(x.is_contiguous() for x in (made.weights() | made.state()["average"]).values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "tf32"), [({"qat": True}, False), ({"precision": "bf16"}, True)]
)
def test_qat_is_not_given_tf32(run, tmp_path, settings, tf32):
    save_checkpoint(tmp_path / "float.pt", Checkpoint(tiny_network("resnet2x8_fcl4"), {}))
    allowed = set()

    def progress(task, done, total):
        allowed.add(torch.backends.cudnn.allow_tf32)

    run("run", init=tmp_path / "float.pt", progress=progress, **settings)
    assert (allowed, torch.backends.cudnn.allow_tf32) == ({tf32}, True)
