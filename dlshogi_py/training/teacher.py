"""Distillation: another network's answers as the targets, worked out for each batch."""

import threading

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.batches import SampleBatch
from dlshogi_py.engine.search.search import BAD_OUTPUTS
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.util.errors import UserError

_MOVES = 64  # of a position; a fixed number, since XLA and CUDA graphs want fixed shapes


def _scores(
    logits: NDArray[np.float32], rows: NDArray[np.intp], labels: NDArray[np.int16]
) -> NDArray[np.float32]:
    return np.where(labels >= 0, logits[rows[:, None], labels], -np.inf)


class Teacher:
    def __init__(self, evaluator: Evaluator, weight: float) -> None:
        """`weight` is its share of each target. The rest is the data's own."""
        self.evaluator, self._weight = evaluator, weight
        self._lock = threading.Lock()

    def taught(
        self, batch: SampleBatch, packed: NDArray[np.uint8], legal: NDArray[np.int16]
    ) -> SampleBatch:
        """`packed` is its input, mirrored as `batch` is. `legal` has labels, then -1s."""
        with self._lock:
            logits, win_rates = self.evaluator.run(packed)
        if not (np.isfinite(logits).all() and ((win_rates >= 0) & (win_rates <= 1)).all()):
            raise UserError(f"the teacher: {BAD_OUTPUTS}")
        # A teacher may rate an illegal move well, since no search asks it. The student's softmax
        # spans every label, so with none of them in its target it learns to rate them low.
        labels = legal[:, :_MOVES].copy()
        if len(crowded := np.flatnonzero(legal[:, _MOVES] >= 0)):  # only these need sorting
            moves = legal[crowded, : (legal >= 0).any(axis=0).sum()]
            best = np.argpartition(-_scores(logits, crowded, moves), _MOVES - 1)[:, :_MOVES]
            labels[crowded] = np.take_along_axis(moves, np.sort(best), 1)
        scores = _scores(logits, np.arange(len(logits)), labels)
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        shares *= self._weight / shares.sum(axis=1, keepdims=True)
        labels, rest = labels.clip(0), 1 - self._weight
        value = np.where(np.isnan(batch.value), win_rates, batch.value)
        return SampleBatch(
            batch.packed,
            np.hstack([labels, batch.labels]),
            np.hstack([shares, rest * batch.shares]),
            self._weight * win_rates + rest * batch.result,
            self._weight * win_rates + rest * value,
            logits,
        )
