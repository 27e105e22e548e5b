"""Shuffled batches, decoded ahead of the trainer."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from dlshogi_py.data.batches import SampleBatch
from dlshogi_py.data.dataset import Dataset
from dlshogi_py.rules.planes import HAND_PLANES
from dlshogi_py.training.order import shuffle
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.training.teacher import Teacher

WINDOW = 1 << 23  # samples that are shuffled together
_MOST_MOVES = 593


class Loader:
    """A batch depends only on the seed and its step, so any run of any size sees the same data.

    Of `ranks` loaders, each gives its own slice of every batch.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: TrainingSettings,
        rank: int = 0,
        ranks: int = 1,
        *,
        hand_planes: int = HAND_PLANES,
        teacher: Teacher | None = None,
    ) -> None:
        self._settings, self._dataset, self._count = settings, dataset, len(dataset)
        size = settings.batch_size // ranks
        self._rows = slice(rank * size, (rank + 1) * size)
        # One width for the whole run, since XLA and torch.compile want fixed shapes.
        self._width = dataset.width
        self._decoder = dataset.decoder(
            hand_planes, settings.policy_temperature, settings.score_scale
        )
        self._teacher, self._teachers_decoder = teacher, None
        if teacher and teacher.evaluator.hand_planes != hand_planes:
            self._teachers_decoder = dataset.decoder(teacher.evaluator.hand_planes)

    def batch(self, step: int) -> SampleBatch:
        settings, size = self._settings, self._settings.batch_size
        indices = step * size + np.arange(size, dtype=np.int64)[self._rows]
        shuffle(indices, self._count, settings.seed, WINDOW)
        indices = self._dataset.stored_indices(indices)
        coins = np.random.default_rng([settings.seed, 1, step])
        mirrored = coins.integers(1 + settings.mirror, size=size, dtype=np.uint8)[self._rows]
        batch = SampleBatch.empty(len(indices), self._width)
        if self._teacher is None:
            self._decoder.decode(indices, mirrored, batch)
            return batch
        legal, seen = np.empty((len(indices), _MOST_MOVES), np.int16), batch
        self._decoder.decode(indices, mirrored, batch, legal)
        if self._teachers_decoder:
            seen = SampleBatch.empty(len(indices), self._width)
            self._teachers_decoder.decode(indices, mirrored, seen)
        return self._teacher.taught(batch, seen.packed, legal)

    def batches(self, start: int, stop: int, threads: int = 1) -> Generator[SampleBatch]:
        ahead: deque[Future[SampleBatch]] = deque()
        with ThreadPoolExecutor(threads, "loader") as pool:
            for step in range(start, stop):
                while len(ahead) < min(2 * threads, stop - step):
                    ahead.append(pool.submit(self.batch, step + len(ahead)))
                yield ahead.popleft().result()
