"""What `auto` allows of INT8's error, and how it weighs that error against speed."""

import math

from dlshogi_py.calibration.mixed import ErrorBudget
from dlshogi_py.onnx_model.measure import Errors

# All three come from games; docs/int8.md has the reasoning.
AUTO_BUDGET = ErrorBudget(policy_kl=0.015, value_error_p99=0.075)
_ELO_A_DOUBLING = 200  # of the speed
_ELO_A_KL = 1000


def within_budget(errors: Errors | None) -> bool:
    """None is for floating point, and for an INT8 file that does not state its errors."""
    return errors is None or AUTO_BUDGET.used(errors) <= 1


def slowdown_worth(errors: Errors | None) -> float:
    """The factor in time that would cost as much strength as these errors do."""
    elo = 0.0 if errors is None else min(errors.policy_kl, 10) * _ELO_A_KL  # no overflow
    return math.exp2(elo / _ELO_A_DOUBLING)
