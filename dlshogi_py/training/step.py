"""One training step's inputs, loss and learning rate."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from dlshogi_py.rules.planes import BOARD_PLANES

Forward = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def rate_share(step: int, steps: int, warm_up_steps: float, decay: float) -> float:
    """The learning rate as a share of its peak: up, level, then straight down to 0."""
    warming = (step + 1) / max(1.0, warm_up_steps)
    return min(1.0, warming, (steps - step) / max(1.0, decay * steps))


def unpack(packed: Tensor, hand_planes: int) -> tuple[Tensor, Tensor]:
    """Unpack on the device: input1 with channels last, and input2 as [n, planes, 1, 1]."""
    masks = (2 ** torch.arange(8, device=packed.device)).to(torch.uint8)
    bits = (packed.unsqueeze(2) & masks).ne(0).view(-1, 83, 64)
    input1 = bits[:, :81, :BOARD_PLANES].float().reshape(-1, 9, 9, BOARD_PLANES)
    input2 = bits[:, 81:].flatten(1)[:, :hand_planes].float()
    return input1.permute(0, 3, 1, 2), input2[:, :, None, None]


def losses(outputs: tuple[Tensor, Tensor], labels: Tensor, shares: Tensor, value: Tensor) -> Tensor:
    """Policy and value cross-entropy. As in dlshogi, the softmax spans all 2187 labels."""
    logits, logit = (output.float() for output in outputs)
    policy = -(logits.log_softmax(1).gather(1, labels.long()) * shares).sum(1).mean()
    known = (~value.isnan()).float()  # a position with no score and no result teaches its move
    win = functional.binary_cross_entropy_with_logits(logit[:, 0], value.nan_to_num(), known)
    return torch.stack([policy, win])
