"""Mixed precision: leaves in floating point the fewest layers that an error budget allows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlshogi_py.errors import UserError
from dlshogi_py.onnx_model.measure import Errors
from dlshogi_py.onnx_model.qdq import Layer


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
    budget: ErrorBudget,
    layers: Sequence[Layer],
    alone: Callable[[Layer], Errors],
    together: Callable[[Sequence[Layer]], Errors],
) -> list[Layer]:
    """The most layers that fit, dropping first those that hurt most when quantised alone.

    All of them together are known not to fit.
    """
    mildest_first = sorted(layers, key=lambda layer: budget.used(alone(layer)))

    def mildest(count: int) -> list[Layer]:
        return [layer for layer in layers if layer in mildest_first[:count]]

    fits, too_many = 0, len(layers)
    while too_many - fits > 1:
        middle = (fits + too_many) // 2
        if budget.used(together(mildest(middle))) <= 1:
            fits = middle
        else:
            too_many = middle
    if fits == 0:
        raise UserError("even one INT8 layer exceeds the error budget; raise it, or use fp16")
    return mildest(fits)
