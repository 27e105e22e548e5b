"""Chooses each activation tensor's range, from a histogram of its magnitudes in the FP32 graph."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
from numpy.typing import NDArray

from dlshogi_py.onnx_model.qdq import LEVELS
from dlshogi_py.onnx_model.reference import BATCH_SIZE, Reference
from dlshogi_py.util.errors import UserError

# A bin is the top 16 bits of a float after its sign: 256 bins an octave, whatever the scale.
# That needs neither a first pass for the maximum nor memory for the values.
_BINS = 1 << 16
_SHIFT = 15
_FIRST_INFINITE = 255 << 8
_EDGES = (np.arange(_FIRST_INFINITE, dtype=np.uint32) << _SHIFT).view(np.float32).astype(float)
_WIDTH_PERCENTILE = 99.5


class Histogram:
    def __init__(self) -> None:
        self.counts = np.zeros(_BINS, np.int64)

    def add(self, values: NDArray[np.float32]) -> None:
        bins = (values.reshape(-1).view(np.uint32) >> _SHIFT).astype(np.uint16)
        self.counts += np.bincount(bins, minlength=_BINS)

    def occupied(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The upper edge and the count of each bin in use, leaving out zero."""
        bins = np.flatnonzero(self.counts[1:]) + 1
        return _EDGES[bins + 1], self.counts[bins]


def _minmax(edges: NDArray[np.float64], counts: NDArray[np.int64]) -> float:
    return float(edges[-1])


def _percentile(edges: NDArray[np.float64], counts: NDArray[np.int64]) -> float:
    return float(edges[np.searchsorted(np.cumsum(counts), 0.99999 * counts.sum())])


def _headroom(edges: NDArray[np.float64], counts: NDArray[np.int64]) -> float:
    """Leaves room for positions whose values are larger than any that calibration saw."""
    return 2 * _percentile(edges, counts)


def _least_squares(edges: NDArray[np.float64], counts: NDArray[np.int64]) -> float:
    """Balances the error of clipping against that of rounding, which is step^2 / 12 a value."""
    limits = edges[-1] * np.geomspace(1 / 32, 1, 160)[:, None]
    rounding = np.minimum((limits / LEVELS) ** 2 / 12, edges**2)
    errors = np.where(edges > limits, (edges - limits) ** 2, rounding) @ counts
    return float(limits[errors.argmin(), 0])


def _entropy(edges: NDArray[np.float64], counts: NDArray[np.int64]) -> float:
    """The limit that loses least information (KL divergence), as TensorRT's calibrator did."""
    grid = np.linspace(0, edges[-1], 2049)
    linear = np.diff(np.interp(grid, np.r_[0, edges], np.r_[0, np.cumsum(counts)]))
    best, best_size = np.inf, len(linear)
    for size in range(LEVELS + 1, len(linear) + 1, 8):
        kept = linear[:size]
        clipped = np.r_[kept[:-1], linear[size - 1 :].sum()]
        level = np.arange(size) * (LEVELS + 1) // size
        spread = np.bincount(level, kept) / np.maximum(np.bincount(level, kept > 0), 1)
        coarse = np.maximum(spread[level] * (kept > 0), 1e-9)
        used = clipped > 0
        p, q = clipped[used] / clipped.sum(), coarse[used] / coarse.sum()
        divergence = float(p @ np.log(p / q))
        if divergence <= best:
            best, best_size = divergence, size
    return float(grid[best_size])


METHODS: dict[str, Callable[[NDArray[np.float64], NDArray[np.int64]], float]] = {
    "minmax": _minmax,
    "percentile": _percentile,
    "headroom": _headroom,
    "entropy": _entropy,
    "mse": _least_squares,
}


def choose_range(histogram: Histogram, method: str) -> float:
    edges, counts = histogram.occupied()
    return METHODS[method](edges, counts) if len(edges) else 0.0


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
