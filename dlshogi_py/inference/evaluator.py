"""The seam between the search and whatever runs the network."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dlshogi_py.inference.direct import DirectRunner
from dlshogi_py.onnx_model.measure import Errors
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.rules.features import LABELS, PACKED_BYTES


@dataclass(frozen=True)
class EvaluatorInfo:
    """What really runs, which may differ from what was asked for."""

    backend: str
    device: str
    precision: str
    model: str
    model_sha256: str
    form: str | None = None  # of INT8; docs/int8.md names them
    errors: Errors | None = None  # that form's against FP32, if they are known

    def __str__(self) -> str:
        text = (
            f"backend {self.backend}, precision {self.precision}, device {self.device}, "
            f"model {self.model} (sha256 {self.model_sha256[:12]})"
        )
        return f"{text}, form {self.form} ({self.errors or 'error unknown'})" if self.form else text


@dataclass(frozen=True, eq=False)
class Slot:
    """The buffers of one batch. They belong to the evaluator between `submit` and `wait`."""

    packed: NDArray[np.uint8]  # [capacity, 664], laid out as in rules/features.pxd
    policy: NDArray[Any]  # [capacity, 2187] logits, in FP32 or, to halve a GPU's copy, in FP16
    value: NDArray[np.float32]  # [capacity] win rates of the side to move

    @classmethod
    def allocate(cls, capacity: int, logits: DTypeLike = np.float32) -> Self:
        return cls(
            np.zeros((capacity, PACKED_BYTES), np.uint8),
            np.zeros((capacity, LABELS), logits),
            np.zeros(capacity, np.float32),
        )


class Evaluator(ABC):
    """Each lane is the slots for one thread: two where a device works while the thread gathers."""

    info: EvaluatorInfo
    hand_planes: int  # of input2: 57, 86 or 119
    batch_size: int  # the preferred size, and the capacity of each slot
    lanes: Sequence[Sequence[Slot]]
    padded_sizes: Sequence[int] = ()  # if each batch is run as the next larger of a few sizes
    rows_as_quick_as_one = 1  # of a direct runner: no batch need have fewer
    precision_note: str | None = None  # if `auto` has left some layers out of INT8
    rewritten: Model | None = None  # the graph that it computes, if not the one that it was given
    on_gpu = False
    simulated = False  # integers imitated in floats, or an interpreter: its speed shows nothing
    self_test: float | None = None  # its error as a share of the tolerance, once it is tested

    @abstractmethod
    def submit(self, slot: Slot, count: int) -> None:
        """Start on the first `count` rows, from 1 to `batch_size`."""

    def wait(self, slot: Slot) -> None:  # noqa: B027 (on a CPU, `submit` may do all the work)
        """Return once the slot's results are in place."""

    def direct_runner(self, slot: Slot) -> DirectRunner | None:
        """What does `submit` and `wait` without Python, if the back end has such a thing."""
        return None

    def close(self) -> None:  # noqa: B027 (most back ends have nothing to free)
        """Free device memory. The slots must not be used afterwards."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, packed: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Logits and win rates for any number of positions, with a thread for each lane."""
        results = Slot.allocate(len(packed))
        starts = range(0, len(packed), self.batch_size)
        lanes, pending = self.lanes[: len(starts)], iter(starts)

        def collect(slot: Slot, start: int, count: int) -> None:
            self.wait(slot)
            results.policy[start : start + count] = slot.policy[:count]
            results.value[start : start + count] = slot.value[:count]

        def work(lane: Sequence[Slot]) -> None:
            busy = deque[tuple[Slot, int, int]]()
            try:
                for slot, start in zip(cycle(lane), pending):
                    if len(busy) == len(lane):
                        collect(*busy.popleft())
                    count = min(self.batch_size, len(packed) - start)
                    slot.packed[:count] = packed[start : start + count]
                    self.submit(slot, count)
                    busy.append((slot, start, count))
            finally:
                while busy:
                    collect(*busy.popleft())

        if len(lanes) == 1:
            work(lanes[0])
        elif lanes:
            with ThreadPoolExecutor(len(lanes), "lane") as pool:
                try:
                    list(pool.map(work, lanes))
                finally:
                    deque(pending, 0)  # leaves the threads nothing more to take after Ctrl-C
        return results.policy, results.value
