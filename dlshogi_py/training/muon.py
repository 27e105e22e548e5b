"""Muon (Jordan and others, 2024) for the hidden layers, with AdamW for the rest.

torch's own takes only 2-D weights and computes in bfloat16, which most CPUs do slowly.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
# Five rounds of this polynomial bring nearly every singular value to between 0.7 and 1.2.
_POLYNOMIAL, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
# The root mean square of a usual AdamW step at a rate of 1, so that one rate suits both.
_STEP_SIZE = 0.2


def orthogonalized(matrices: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """About U V' for each U S V' of `matrices`, which is [count, rows, columns]."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT, dtype).mT
    a, b, c = _POLYNOMIAL
    norms = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)
    x: Tensor = (matrices / norms.clamp(min=1e-12)).to(dtype)
    for _ in range(_ROUNDS):
        square = torch.bmm(x, x.mT)
        x = torch.baddbmm(x, torch.baddbmm(square, square, square, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


class Muon(torch.optim.AdamW):
    def __init__(
        self,
        groups: list[dict[str, Any]],
        hidden: Sequence[Tensor],
        weight_decay: float,
        *,
        fused: bool | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        """`hidden` are some of the first group. `dtype` is for orthogonalising their steps."""
        super().__init__(groups, weight_decay=weight_decay, fused=fused)
        self._hidden, self._dtype = hidden, dtype
        # Weights of one shape take each operation together, so a deeper trunk adds no operation.
        self._by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in hidden:
            self._by_shape[weight.shape].append(weight)

    def step(self, closure: Any = None) -> Any:
        """Under a GradScaler, the gradients must have been unscaled."""
        with torch.no_grad():
            for weights in self._by_shape.values():
                self._step_together(weights)
        gradients = [weight.grad for weight in self._hidden]
        for weight in self._hidden:
            weight.grad = None  # so that AdamW passes it over
        try:
            return super().step(closure)
        finally:
            for weight, gradient in zip(self._hidden, gradients, strict=True):
                weight.grad = gradient  # a CUDA graph writes the next one into the same tensor

    def _step_together(self, weights: list[Tensor]) -> None:
        rate, decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        for weight in weights:
            if not (state := self.state[weight]):  # AdamW wants a step in each entry that it loads
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momenta = [self.state[weight]["momentum"] for weight in weights]
        momentum = torch.stack(momenta)
        gradient = torch.stack([x.grad for x in weights if x.grad is not None])
        # A GradScaler leaves it to a fused optimiser to skip a step whose gradients overflowed.
        # Reading its flag would wait for the GPU, so the step is taken, and changes nothing.
        if (overflowed := getattr(self, "found_inf", None)) is not None:
            gradient = torch.where(overflowed > 0, momentum, gradient)
            rate = torch.where(overflowed > 0, 0.0, rate)
        momentum.lerp_(gradient, 1 - _MOMENTUM)
        ahead = gradient.lerp(momentum, _MOMENTUM).flatten(2)
        size = _STEP_SIZE * max(ahead.shape[1:]) ** 0.5
        change = orthogonalized(ahead, self._dtype).reshape(gradient.shape)
        updated = torch.stack(weights) * (1 - rate * decay) - change * (rate * size)
        torch._foreach_copy_(
            [*weights, *momenta], [*_like(updated, weights), *_like(momentum, momenta)]
        )


def _like(stacked: Tensor, targets: Sequence[Tensor]) -> Sequence[Tensor]:
    """Its rows in the memory order of `targets`. Only then does one kernel copy them all."""
    if targets[0].is_contiguous():
        return stacked.contiguous().unbind()
    return stacked.flatten(0, 1).contiguous(memory_format=torch.channels_last).chunk(len(targets))
