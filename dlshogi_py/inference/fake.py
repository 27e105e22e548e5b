"""A fake network. It knows no shogi, and gives the same numbers on every computer."""

import zlib

import numpy as np

from dlshogi_py.inference.evaluator import Evaluator, EvaluatorInfo, Slot
from dlshogi_py.rules.features import LABELS
from dlshogi_py.rules.planes import HAND_PLANES

_TABLE_SIZE = 1 << 16


class FakeEvaluator(Evaluator):
    def __init__(self, batch_size: int = 8, lanes: int = 1, slots: int = 1) -> None:
        self.info = EvaluatorInfo("fake", "CPU", "fp32", "none", "0" * 64)
        self.hand_planes = HAND_PLANES
        self.batch_size = batch_size
        self.lanes = [[Slot.allocate(batch_size) for _ in range(slots)] for _ in range(lanes)]
        # The raw stream of a bit generator, unlike NumPy's distributions, never changes.
        noise = np.random.PCG64(0).random_raw(_TABLE_SIZE + LABELS) >> np.uint64(56)
        self._logits = (noise.astype(np.float32) / 256) ** 2 * 12

    def submit(self, slot: Slot, count: int) -> None:
        for row in range(count):
            checksum = zlib.crc32(slot.packed[row].data)
            start = checksum % _TABLE_SIZE
            slot.policy[row] = self._logits[start : start + LABELS]
            slot.value[row] = 0.375 + (checksum >> 24) / 1024
