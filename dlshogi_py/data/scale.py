"""Fits the scale of scores: the `a` for which sigmoid(score / a) is nearest to the results."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.samples import SCORE_SCALE

# Results come a game at a time, so a fit needs far more positions than it would seem to.
_MIN_POSITIONS = 20_000
_SCALES = np.geomspace(30, 10_000, 1200)
_BINS = 512
_LAST = 8000  # larger scores are mostly mates, on a scale of their own


def tally_scores(positions: NDArray[np.void]) -> NDArray[np.int64]:
    """[2, bins]: positions by the size of their score, and the half points of the side ahead."""
    size = np.abs(positions["score"].astype(np.int64))
    used = (size > 0) & (size < _LAST)
    points = np.where(positions["score"] > 0, positions["points"], 2 - positions["points"])[used]
    bins = size[used] * _BINS // _LAST
    return np.array([np.bincount(bins, weights, _BINS) for weights in (None, points)], np.int64)


def _fit(tally: NDArray[np.int64], otherwise: float) -> float:
    count, wins = tally[0], tally[1] / 2
    if count.sum() < _MIN_POSITIONS:
        return otherwise
    rates = 1 / (1 + np.exp(-(np.arange(_BINS) + 0.5) * _LAST / _BINS / _SCALES[:, None]))
    squared_error = (rates * (rates * count - 2 * wins)).sum(axis=1)  # less a constant
    return float(_SCALES[squared_error.argmin()])


def fit_scales(tallies: Sequence[NDArray[np.int64]]) -> tuple[float, list[float]]:
    """The scale of all the files together, and of each. A small file takes the former."""
    together = _fit(np.sum(tallies, axis=0), SCORE_SCALE)
    return together, [_fit(tally, together) for tally in tallies]
