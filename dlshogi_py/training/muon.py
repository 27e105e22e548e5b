"""Muon (Jordan and others, 2024) for the hidden layers, with AdamW for the rest.

torch's own takes only 2-D weights and computes in bfloat16, which most CPUs do slowly.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
# Five rounds of this polynomial bring nearly every singular value to between 0.7 and 1.2.
_POLYNOMIAL, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
# The root mean square of a usual AdamW step at a rate of 1, so that one rate suits both.
_STEP_SIZE = 0.2


def orthogonalized(matrix: Tensor) -> Tensor:
    """About U V', where `matrix` is U S V'."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    a, b, c = _POLYNOMIAL
    x = matrix / matrix.square().sum().sqrt().clamp(min=1e-12)
    for _ in range(_ROUNDS):
        square = x @ x.T
        x = a * x + (b * square + c * square @ square) @ x
    return x


class Muon(torch.optim.AdamW):
    def __init__(
        self, groups: list[dict[str, Any]], hidden: Sequence[Tensor], weight_decay: float
    ) -> None:
        """`hidden` are some of the first group."""
        super().__init__(groups, weight_decay=weight_decay)
        self._hidden = hidden

    def step(self, closure: Any = None) -> Any:
        rate, decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        with torch.no_grad():
            for weight in self._hidden:
                gradient, weight.grad = weight.grad, None  # so AdamW passes it over
                assert gradient is not None
                state = self.state[weight]
                if not state:  # AdamW looks for a step in every entry that it loads
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
                ahead = gradient.lerp(state["momentum"], _MOMENTUM).flatten(1)
                change = orthogonalized(ahead) * (_STEP_SIZE * max(ahead.shape) ** 0.5)
                weight.mul_(1 - rate * decay).sub_(change.reshape(weight.shape) * rate)
        return super().step(closure)
