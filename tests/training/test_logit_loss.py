import pytest
import torch
from torch.nn import functional

from dlshogi_py.training.logit_loss import logit_loss


def normal(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def reference(trunk, logits):
    """Least squares on the channels and a bias for each square, differentiated right through."""
    x = trunk.double().permute(0, 2, 3, 1).flatten(0, 2)
    x = torch.cat([x, torch.eye(81).repeat(len(trunk), 1)], 1)
    planes = logits.double().view(-1, 27, 81)
    y = planes.mT.flatten(0, 1)
    error = x @ torch.linalg.solve(x.mT @ x, x.mT @ y) - y
    return error.square().mean() / planes.var(0, correction=0).mean()


def test_the_loss_and_its_gradient_are_those_of_least_squares():
    trunk = normal(0, 6, 8, 9, 9).requires_grad_()
    logits = functional.conv2d(trunk.detach(), normal(1, 27, 8, 1, 1)).flatten(1)
    logits += 3 * normal(2, 6, 2187)
    ours, wanted = logit_loss(trunk, logits), reference(trunk, logits)
    assert 0.3 < wanted.item() < 0.7
    assert ours.item() == pytest.approx(wanted.item(), rel=1e-4)
    (gradient,), (wanted_gradient,) = (torch.autograd.grad(x, trunk) for x in (ours, wanted))
    assert (gradient - wanted_gradient).norm() < 0.01 * wanted_gradient.norm()


def test_any_policy_head_on_the_same_trunk_costs_nothing_though_a_channel_is_silent():
    trunk = normal(0, 6, 8, 9, 9).relu()
    trunk[:, 3] = 0
    logits = functional.conv2d(trunk, normal(1, 27, 8, 1, 1)).flatten(1) + normal(2, 2187)
    assert logit_loss(trunk, logits) < 1e-4
    assert logit_loss(torch.zeros_like(trunk), logits) == pytest.approx(1)


def test_a_wide_trunk_whose_channels_are_nearly_alike_is_solved_as_well():
    trunk = functional.conv2d(normal(0, 16, 12, 9, 9), normal(1, 256, 12, 1, 1))
    trunk += 0.3 * normal(2, 16, 256, 9, 9)
    logits = functional.conv2d(trunk, normal(3, 27, 256, 1, 1)).flatten(1)
    logits += 50 * normal(4, 16, 2187)
    assert logit_loss(trunk, logits).item() == pytest.approx(
        reference(trunk, logits).item(), rel=0.01
    )


def test_a_batch_of_one_has_no_variance_to_explain():
    trunk = normal(0, 1, 8, 9, 9).requires_grad_()
    loss = logit_loss(trunk, normal(1, 1, 2187))
    assert loss == 0 and not torch.autograd.grad(loss, trunk)[0].any()
