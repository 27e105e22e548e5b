"""Mixed precision: leaves in floating point the fewest layers that an error budget allows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlshogi_py.onnx_model.measure import Errors
from dlshogi_py.onnx_model.qdq import Layer
from dlshogi_py.util.errors import UserError


@dataclass(frozen=True)
class ErrorBudget:
    """A limit of 0 is no limit."""

    policy_kl: float
    value_error_p99: float

    def used(self, errors: Errors) -> float:
        """The share of the budget that `errors` take. It adds up over layers, as variances do."""
        return max(
            errors.policy_kl / self.policy_kl if self.policy_kl else 0,
            (errors.value_error_p99 / self.value_error_p99) ** 2 if self.value_error_p99 else 0,
        )


def layers_within(
    layers: Sequence[Layer],
    used: float,
    alone: Callable[[Layer], float],
    together: Callable[[Sequence[Layer]], float],
) -> list[Layer]:
    """The most layers that fit, dropping first those that hurt most when quantised alone.

    `used`, which is over 1, is the share of the budget that all of them take. The functions give
    the share of one, roughly, and of several. `together` is slow, and is last called on the result.
    """
    costs = {layer: alone(layer) for layer in layers}
    kept = sorted(layers, key=costs.__getitem__)
    while used > 1:
        # The layers' own shares add up to about their share together, times a factor that the
        # last measurement gives. So one try is usually enough.
        allowed = sum(map(costs.__getitem__, kept)) / used
        kept.pop()
        while len(kept) > 1 and sum(map(costs.__getitem__, kept)) > allowed:
            kept.pop()
        if not kept:
            raise UserError("even one INT8 layer exceeds the error budget; raise it, or use fp16")
        used = together([layer for layer in layers if layer in kept])
    return [layer for layer in layers if layer in kept]
