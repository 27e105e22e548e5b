"""`evaluate`: a network's accuracy on positions with known moves and results."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.batches import make_batch
from dlshogi_py.data.samples import Samples
from dlshogi_py.onnx_model.measure import Outputs, log_softmax
from dlshogi_py.util.notes import progress

_CHUNK = 512


class Network(Protocol):
    hand_planes: int

    def run(self, packed: NDArray[np.uint8]) -> Outputs: ...


def measure_accuracy(evaluator: Network, samples: Samples) -> dict[str, float | None]:
    """As dlshogi counts them: the best of all 2187 labels, and a draw as a win.

    The value's figures are of the positions whose result is known, and None if there are none.
    """
    sums, known = np.zeros(4), 0
    for start in range(0, len(samples), _CHUNK):
        indices = np.arange(start, min(start + _CHUNK, len(samples)), dtype=np.int64)
        batch = make_batch(samples, indices, hand_planes=evaluator.hand_planes)
        logits, win_rate = evaluator.run(batch.packed)
        policy = batch.policy
        has_result = ~np.isnan(batch.result)
        result, win_rate = batch.result[has_result], win_rate[has_result]
        known += len(result)
        safe = win_rate.astype(np.float64).clip(1e-7, 1 - 1e-7)
        sums += [
            np.sum(logits.argmax(axis=1) == policy.argmax(axis=1)),
            np.sum((win_rate >= 0.5) == (result >= 0.5)),
            -np.sum(policy * log_softmax(logits)),
            -np.sum(result * np.log(safe) + (1 - result) * np.log(1 - safe)),
        ]
        progress("evaluating", start + len(indices), len(samples))
    names = ("policy_accuracy", "value_accuracy", "policy_loss", "value_loss")
    counted = zip(names, sums.tolist(), (len(samples), known) * 2, strict=True)
    return {name: total / count if count else None for name, total, count in counted}
