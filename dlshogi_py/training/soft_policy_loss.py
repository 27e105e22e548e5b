"""A further loss for distilling, on the teacher's policy as flat as a search uses it.

A search flattens its priors, so it spends many playouts on moves that the policy target barely
counts. This loss flattens the teacher's policy and the student's alike, and compares them.
"""

from torch import Tensor

from dlshogi_py.training.teacher import TEACHER_MOVES

_TEMPERATURE = 2  # near the default of the search's Softmax_Temperature, 1.74
_EXCLUDED = -1e4  # a logit with no share of a softmax; -inf would make NaN of 0 times its log
_TINY = 1e-12


def soft_policy_loss(logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
    """Cross-entropy over the teacher's moves, which come first in a taught batch's targets."""
    labels, shares = labels[:, :TEACHER_MOVES], shares[:, :TEACHER_MOVES]
    target = shares ** (1 / _TEMPERATURE)
    target = target / target.sum(1, keepdim=True).clamp(min=_TINY)
    chosen = logits.float().gather(1, labels.long()) / _TEMPERATURE
    return -(chosen.masked_fill(shares == 0, _EXCLUDED).log_softmax(1) * target).sum(1).mean()
