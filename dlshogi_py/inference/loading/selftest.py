"""Compares a loaded evaluator's answers with the reference's, on every slot."""

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.errors import UserError
from dlshogi_py.inference.evaluator import Evaluator, Slot
from dlshogi_py.inference.loading.expected import Expected, probe_positions
from dlshogi_py.onnx_model.measure import Outputs

# The logits may be off by a share of how much they differ between positions, which is what a fault
# disturbs, plus a share of their size, which is what floats lose. The last is for the win rate.
# FP32's leave room for TF32.
_TOLERANCES = {
    "fp32": (0.02, 0.002, 0.005),
    "fp16": (0.03, 0.004, 0.01),
    "int8": (0.03, 0.004, 0.01),
}
# One value rounded the other way changes the rounding of many after it. So sound INT8 kernels may
# stray from the exact graph up to sqrt(2) times as far as that does from FP32, however far.
_ROUNDING_ERRORS = 1.5
_SMALLEST_LOGIT_ERROR = 1e-4


def answers_of(evaluator: Evaluator) -> list[Outputs]:
    """Each slot's answers. Slots get the positions in different orders, so that a mix-up shows."""
    packed = probe_positions(evaluator.nyugyoku)
    slots = [slot for lane in evaluator.lanes for slot in lane]
    results = [Slot.allocate(len(packed)) for _ in slots]
    for start in range(0, len(packed), evaluator.batch_size):
        count = min(evaluator.batch_size, len(packed) - start)
        orders = [(np.arange(count) + start + n) % len(packed) for n in range(len(slots))]
        for slot, rows in zip(slots, orders, strict=True):
            slot.packed[:count] = packed[rows]
            evaluator.submit(slot, count)
        for slot, rows, result in zip(slots, orders, results, strict=True):
            evaluator.wait(slot)
            result.policy[rows], result.value[rows] = slot.policy[:count], slot.value[:count]
    return [(result.policy, result.value) for result in results]


def _size(values: NDArray[np.floating]) -> float:
    """The root mean square of the row where it is largest."""
    return float(np.sqrt(np.square(values, dtype=np.float64).mean(axis=1).max()))


def _errors(first: Outputs, second: Outputs) -> NDArray[np.float64]:
    # The median, because a steep value head can turn a small error into a large one anywhere.
    return np.array([_size(first[0] - second[0]), np.median(np.abs(first[1] - second[1]))])


def _is_finite(outputs: Outputs) -> bool:
    return all(np.isfinite(values).all() for values in outputs)


def judge(evaluator: Evaluator, answers: list[Outputs], expected: Expected) -> float:
    """Raise if an answer is wrong. Returns the largest error, as a share of its tolerance."""
    info = evaluator.info
    target = expected.integers or expected.floats
    if not _is_finite(target):
        raise UserError(f"{info.model} gives NaN or infinity for ordinary positions")
    failure = f"{info.backend} fails its self-test in {info.precision} on {info.device}"
    remedy = "try another Precision or Backend; `dlshogi-py doctor` tests each"
    if not all(map(_is_finite, answers)):
        raise UserError(f"{failure}: it gives NaN or infinity; {remedy}")

    of_spread, of_size, win_rate = _TOLERANCES["int8" if expected.integers else info.precision]
    logits = of_spread * _size(target[0] - target[0].mean(axis=0)) + of_size * _size(target[0])
    allowed = np.array([logits + _SMALLEST_LOGIT_ERROR, win_rate])
    if expected.integers and _is_finite(expected.floats):
        allowed += _ROUNDING_ERRORS * _errors(expected.integers, expected.floats)
    errors = np.max([_errors(answer, target) for answer in answers], axis=0)
    for name, error, limit in zip(("logits", "win rates"), errors, allowed, strict=True):
        if error > limit:
            raise UserError(
                f"{failure}: its {name} are {error:.3g} from the reference's, where {limit:.3g} "
                f"is allowed; {remedy}"
            )
    return float((errors / allowed).max())
