"""Real ranks on gloo. One process with as many micro-batches has the same batch norm groups."""

import json
import os
import socket
import subprocess
import sys

import pytest
from support.games import hcpe3_game, random_game

from dlshogi_py import train
from dlshogi_py.network.checkpoint import load_checkpoint
from dlshogi_py.training import trainer

RANK = """
import json, sys, dlshogi_py
from dlshogi_py.training import trainer
trainer.SAVE_SECONDS = -1
for folder, settings in json.loads(sys.argv[1]).items():
    assert dlshogi_py.train(folder, **settings)["ranks"] > 1
"""


def run_ranks(count, runs):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    common = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(count)}
    common |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", RANK, json.dumps(runs)],
            env=os.environ | common | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
        )
        for rank in range(count)
    ]
    try:
        assert [rank.wait(200) for rank in ranks] == [0] * count
    finally:
        for rank in ranks:
            rank.kill()


def interrupt_at(samples):
    def progress(task, done, total):
        if task.startswith("training") and done == samples:
            raise KeyboardInterrupt

    return progress


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.parametrize(("ranks", "shard"), [(2, 1), (4, 2)])
def test_ranks_go_on_from_one_process_and_match_it(tmp_path, monkeypatch, ranks, shard):
    (tmp_path / "a.hcpe3").write_bytes(hcpe3_game(random_game(0, 60)))
    # SGD, because Adam turns the rounding of a gradient near zero into a whole step.
    settings = {"data": [str(tmp_path / "a.hcpe3")], "network": "resnet1x16_fcl4_swish"}
    settings |= {"samples": 128, "batch_size": 16, "device": "cpu", "optimizer": "sgd"}
    settings |= {"learning_rate": 0.05, "average": 3, "clip": 1}
    settings |= {"teacher": "bundled", "logit_loss_weight": 1}
    train(tmp_path / "alone", micro_batches=ranks, **settings)
    monkeypatch.setattr(trainer, "SAVE_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "together", micro_batches=ranks, progress=interrupt_at(48), **settings)
    early = load_checkpoint(tmp_path / "together/last.pt")
    run_ranks(ranks, {str(tmp_path / "together"): settings | {"shard": shard}})

    alone, together = (
        load_checkpoint(tmp_path / name / "last.pt") for name in ("alone", "together")
    )
    assert (early.training["step"], together.training["step"]) == (2, 8)
    assert together.training["losses"] == pytest.approx(alone.training["losses"], abs=1e-5)

    def distance(first, second):
        a, b = first.network.state_dict(), second.network.state_dict()
        return max(float((a[key] - b[key]).abs().max()) for key in a if "batches" not in key)

    print(f"{ranks} ranks differ from one process by {distance(alone, together):.1e}")
    assert distance(alone, together) < 1e-5 < 1e-2 < distance(alone, early)
    moments = [x.training["optimizer"]["state"][0]["momentum_buffer"] for x in (alone, together)]
    assert (moments[0] - moments[1]).abs().max() < 1e-5
