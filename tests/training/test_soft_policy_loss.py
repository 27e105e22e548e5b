import math

import pytest
import torch

from dlshogi_py.training.soft_policy_loss import soft_policy_loss
from dlshogi_py.training.teacher import TEACHER_MOVES


def targets(moves, data_move):
    """As a teacher makes them: its moves, padded with label 0, and then the data's own move."""
    labels, shares = torch.zeros(1, TEACHER_MOVES + 1), torch.zeros(1, TEACHER_MOVES + 1)
    labels[0, : len(moves)] = torch.tensor([*moves])
    shares[0, : len(moves)] = torch.tensor([*moves.values()])
    labels[0, -1], shares[0, -1] = data_move, 1 - shares.sum()
    return labels, shares


def test_both_policies_are_flattened():
    logits = torch.zeros(1, 2187)
    logits[0, 5] = math.log(9)
    loss = soft_policy_loss(logits, *targets({5: 0.72, 7: 0.18}, 9))
    assert loss == pytest.approx(-2 / 3 * math.log(3 / 4) - 1 / 3 * math.log(1 / 4))


def test_only_the_teachers_moves_count_and_its_policy_is_the_best_answer():
    logits = torch.randn(1, 2187, generator=torch.Generator().manual_seed(0))
    logits[0, 5], logits[0, 7] = math.log(4) + 3, 3
    logits.requires_grad_()
    soft_policy_loss(logits, *targets({5: 0.72, 7: 0.18}, 9)).backward()
    assert logits.grad.abs().max() < 1e-6


def test_a_teacher_of_no_weight_adds_nothing():
    assert soft_policy_loss(torch.zeros(1, 2187), *targets({5: 0.0}, 9)) == 0
