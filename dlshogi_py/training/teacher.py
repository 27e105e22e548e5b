"""Distillation: another network's answers as the targets, worked out for each batch."""

import threading

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.batches import SampleBatch
from dlshogi_py.engine.search.search import BAD_OUTPUTS
from dlshogi_py.errors import UserError
from dlshogi_py.inference.evaluator import Evaluator

_MOVES = 64  # of a position; a fixed number, since XLA and CUDA graphs want fixed shapes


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
        scores = np.where(legal >= 0, np.take_along_axis(logits, legal.astype(np.intp), 1), -np.inf)
        best = np.argsort(-scores, axis=1, kind="stable")[:, :_MOVES]
        scores = np.take_along_axis(scores, best, 1)
        shares = np.exp(scores - scores[:, :1])
        shares *= self._weight / shares.sum(axis=1, keepdims=True)
        labels, rest = np.take_along_axis(legal, best, 1).clip(0), 1 - self._weight
        return SampleBatch(
            batch.packed,
            np.hstack([labels, batch.labels]),
            np.hstack([shares, rest * batch.shares]),
            self._weight * win_rates + rest * batch.result,
            self._weight * win_rates + rest * batch.value,
            logits,
        )
