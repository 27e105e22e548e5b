"""A further loss for distilling, which learns from all 2,187 of a teacher's logits.

A policy target says much about a few moves only. But a teacher gives 27 logits for every square,
and a student learns sooner if its trunk must explain them all. They are read from the trunk by
least squares, not by the policy head. So that head need not copy the logits of illegal moves, and
there are no further weights to store.
"""

import torch
from torch import Tensor

_RIDGE = 1e-3  # of the mean variance; a channel that ReLU has silenced would leave no solution
_TINY = 1e-12


def _by_square(planes: Tensor) -> Tensor:
    """[n, channels, 9, 9] as [n * 81, channels], less each square's mean over the batch."""
    rows = planes.float().permute(0, 2, 3, 1)
    return (rows - rows.mean(0)).flatten(0, 2)


def _solve(products: Tensor, targets: Tensor) -> Tensor:
    """Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix.

    torch's own solvers may wait for the GPU, and a CUDA graph cannot hold such a wait.
    """
    rows = torch.cat([products, targets], 1)
    for k in range(len(rows)):
        pivot = rows[k] / rows[k, k]
        rows = torch.addr(rows, rows[:, k], pivot, alpha=-1)
        rows[k] = pivot
    return rows[:, len(rows) :]


def logit_loss(trunk: Tensor, logits: Tensor) -> Tensor:
    """The share of the variance of `logits` that no 1x1 convolution of `trunk` explains."""
    x, y = _by_square(trunk), _by_square(logits.view(len(logits), -1, 9, 9))
    # The error is least at these weights, so a change in them adds nothing to the gradient.
    with torch.no_grad():
        products = x.mT @ x
        products.diagonal().add_(_RIDGE * products.diagonal().mean() + _TINY)
        weights = _solve(products, x.mT @ y)
    return torch.nn.functional.mse_loss(x @ weights, y) / (y.square().mean() + _TINY)
