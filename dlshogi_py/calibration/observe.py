"""Runs the FP32 graph over the calibration positions, and keeps statistics of its tensors."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
from numpy.typing import NDArray

from dlshogi_py.calibration.ranges import Histogram
from dlshogi_py.errors import UserError
from dlshogi_py.onnx_model.reference import Reference

_WIDTH_PERCENTILE = 99.5


class Observation:
    def __init__(self) -> None:
        self.histogram = Histogram()
        self.least = 0.0  # of its values and zero
        self._peaks: list[NDArray[np.float32]] = []

    def add(self, values: NDArray[np.float32]) -> None:
        self.histogram.add(values)
        self.least = min(self.least, float(values.min()))
        self._peaks.append(np.abs(values).reshape(*values.shape[:2], -1).max(axis=2))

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
    done = 0
    for tensors in Reference(model, names, threads).batches(packed) if names else []:
        for name, values in tensors.items():
            if not np.abs(values).max() < 1e38:
                raise UserError(f"the model computes infinity or NaN at {name}")
            observations[name].add(values)
        done += len(tensors[names[0]])
        progress(done, len(packed))
    return observations
