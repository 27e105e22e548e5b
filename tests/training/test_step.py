import numpy as np
import pytest
import torch
from support.games import MATSURI, hcpe3_game, random_game
from support.networks import tiny_network

from dlshogi_py import Board, UserError
from dlshogi_py.data.batches import make_batch
from dlshogi_py.data.readers import read_samples
from dlshogi_py.network.checkpoint import Checkpoint
from dlshogi_py.rules.planes import unpack_planes
from dlshogi_py.training.devices import pick_device
from dlshogi_py.training.distributed import Ranks
from dlshogi_py.training.learner import Learner
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.training.step import rate_share


@pytest.mark.parametrize("planes", [57, 119])
def test_losses_equal_the_formula_on_the_planes_used_in_play(tmp_path, planes):
    path, visits = (
        tmp_path / "a.hcpe3",
        dict(zip(Board(MATSURI).legal_moves(), (1, 2, 5), strict=False)),
    )
    path.write_bytes(
        hcpe3_game(random_game(0, 8, MATSURI), MATSURI, score=-900, visits={0: visits})
    )
    batch = make_batch(read_samples([path]), np.arange(8), hand_planes=planes)
    network = tiny_network(hand_planes=planes).train()
    with torch.no_grad():
        logits, logit = network(*map(torch.from_numpy, unpack_planes(batch.packed, planes)))
    learner = Learner(Checkpoint(network, {}), TrainingSettings(), pick_device("cpu"), Ranks())
    rate = logit[:, 0].sigmoid().numpy()

    def entropy(target):
        return -(target * np.log(rate) + (1 - target) * np.log(1 - rate)).mean()

    policy = -(batch.policy * logits.log_softmax(1).numpy()).sum(axis=1).mean()
    value = 0.7 * entropy(batch.value) + 0.3 * entropy(batch.result)
    assert learner.step(batch, 0, 0.1).tolist() == pytest.approx([policy, value], abs=1e-5)


def test_the_rate_rises_holds_and_falls():
    shares = [rate_share(step, 1000, 30, 0.6) for step in (0, 14, 29, 400, 700, 999)]
    assert shares == pytest.approx([1 / 30, 0.5, 1, 1, 0.5, 1 / 600])
    assert rate_share(0, 1, 0.03, 0.6) == rate_share(0, 9, 0, 0) == rate_share(8, 9, 0, 0) == 1


@pytest.mark.parametrize("name", ["gpu", "", "cuda:99", "meta", "hpu"])
def test_a_device_that_cannot_train(name):
    with pytest.raises(UserError, match=f"cannot train on '{name}'"):
        pick_device(name)
