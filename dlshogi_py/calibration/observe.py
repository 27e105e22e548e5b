"""Runs the FP32 graph over the calibration positions, and keeps statistics of its tensors."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
from numpy.typing import NDArray

from dlshogi_py.calibration.ranges import Histogram
from dlshogi_py.onnx_model.reference import BATCH_SIZE, Reference
from dlshogi_py.util.errors import UserError

_WIDTH_PERCENTILE = 99.5


class Observation:
    def __init__(self) -> None:
        self.histogram = Histogram()
        self.least = 0.0  # of its values and zero
        self._peaks: list[NDArray[np.float32]] = []

    def add(self, values: NDArray[np.float32]) -> None:
        self.histogram.add(values)
        self.least = min(self.least, float(values.min()))
        # Only boards are equalised.
        peaks = np.abs(values).max(axis=(2, 3)) if values.ndim == 4 else np.ones((1, 1), "f4")
        self._peaks.append(peaks)

    @property
    def widths(self) -> NDArray[np.float64]:
        """How far each channel reaches, in all but the most extreme positions."""
        return np.asarray(np.percentile(np.concatenate(self._peaks), _WIDTH_PERCENTILE, axis=0))


def observe(
    model: onnx.ModelProto,
    names: Sequence[str],
    packed: NDArray[np.uint8],
    progress: Callable[[int, int], None],
    threads: int = 0,
) -> dict[str, Observation]:
    observations = {name: Observation() for name in names}
    count = -(-len(packed) // BATCH_SIZE)
    batches = Reference(model, names, threads).batches(packed) if names else []
    for done, tensors in enumerate(batches, 1):
        for name, values in tensors.items():
            if not values.size:
                raise UserError(f"some batches never reach {name}, so it has no range for INT8")
            if not np.abs(values).max() < 1e38:
                raise UserError(f"the model computes infinity or NaN at {name}")
            observations[name].add(values)
        progress(done, count)
    return observations
