"""`evaluate`: a network's accuracy on positions with known moves and results."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.batches import make_batch
from dlshogi_py.data.samples import Samples
from dlshogi_py.onnx_model.measure import Outputs, log_softmax
from dlshogi_py.progress import Progress, silent

_CHUNK = 512


class Network(Protocol):
    hand_planes: int

    def run(self, packed: NDArray[np.uint8]) -> Outputs: ...


def measure_accuracy(
    evaluator: Network, samples: Samples, progress: Progress = silent
) -> dict[str, float]:
    """As dlshogi counts them: the best of all 2187 labels, and a draw as a win."""
    sums = np.zeros(4)
    for start in range(0, len(samples), _CHUNK):
        indices = np.arange(start, min(start + _CHUNK, len(samples)), dtype=np.int64)
        batch = make_batch(samples, indices, hand_planes=evaluator.hand_planes)
        logits, win_rate = evaluator.run(batch.packed)
        policy = batch.policy
        safe = win_rate.astype(np.float64).clip(1e-7, 1 - 1e-7)
        sums += [
            np.sum(logits.argmax(axis=1) == policy.argmax(axis=1)),
            np.sum((win_rate >= 0.5) == (batch.result >= 0.5)),
            -np.sum(policy * log_softmax(logits)),
            -np.sum(batch.result * np.log(safe) + (1 - batch.result) * np.log(1 - safe)),
        ]
        progress("evaluating", start + len(indices), len(samples))
    names = ("policy_accuracy", "value_accuracy", "policy_loss", "value_loss")
    return dict(zip(names, (sums / len(samples)).tolist(), strict=True))
