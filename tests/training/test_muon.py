"""Our Muon against the singular value decomposition, and against torch's own on a matrix."""

import pytest
import torch

from dlshogi_py.training.muon import Muon, orthogonalized
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.util.errors import UserError


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_the_directions_stay_and_the_sizes_even_out(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    found = left.T @ orthogonalized((left * torch.logspace(0, -2, 8) @ right)[None])[0] @ right.T
    assert 0.65 < found.diag().min() <= found.diag().max() < 1.25
    assert (found - found.diag().diag()).abs().max() < 1e-3


def test_a_zero_gradient_gives_no_step():
    assert not orthogonalized(torch.zeros(1, 3, 5)).any()


def test_hidden_weights_move_as_in_torch_and_the_rest_as_in_adamw():
    torch.manual_seed(0)
    start = [torch.randn(8, 4, 3, 3), torch.randn(2, 8)]
    ours = [x.clone().requires_grad_() for x in start]
    theirs = [x.flatten(1).clone().requires_grad_() for x in start]
    optimizers = [
        Muon([{"params": ours, "lr": 0.1}], ours[:1], 0.2),
        torch.optim.Muon(theirs[:1], 0.1, 0.2, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[1:], 0.1, weight_decay=0.2),
    ]
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours[0] - start[0] * 0.98**3).abs().max() > 0.1
    torch.testing.assert_close(ours[0].flatten(1), theirs[0], atol=0.005, rtol=0)  # its bfloat16
    torch.testing.assert_close(ours[1], theirs[1])


def test_matrices_taken_together_do_not_affect_each_other():
    torch.manual_seed(0)
    matrices = torch.randn(3, 8, 20) * torch.tensor([1e-3, 1, 1e3])[:, None, None]
    alone = torch.cat([orthogonalized(matrix[None]) for matrix in matrices])
    torch.testing.assert_close(orthogonalized(matrices), alone)
    torch.testing.assert_close(orthogonalized(matrices, torch.bfloat16), alone, atol=0.05, rtol=0)


def test_sharded_weights_are_refused():
    with pytest.raises(UserError, match="muon needs whole weights"):
        TrainingSettings(data=("a.hcpe3",), optimizer="muon", shard=2).check()
