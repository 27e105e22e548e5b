"""Fits the scale of scores: the `a` for which sigmoid(score / a) is nearest to the results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.samples import POINTS, SCORE_SCALE, WIN_RATE

# Results come a game at a time, so a fit needs far more positions than it would seem to.
_ENOUGH_SCORES = 20_000
# With fewer, a fit counts only if it is off by more than chance explains. On engines' games, the
# logarithm of a fit to n scores deviates by about 23 / sqrt(n). This is over three times that.
_CHANCE = 75
OWN_SPAN = 1000  # positions; files with fewer are only judged together with their neighbours
_SCALES = np.geomspace(30, 10_000, 1200)
_BINS = 512
_LAST = 8000  # larger scores are mostly mates, on a scale of their own
Tally = NDArray[np.int64]


@dataclass(frozen=True)
class Scale:
    """How to read the labels of a source."""

    scores: float = SCORE_SCALE
    win_rates: float = SCORE_SCALE  # of scores that are marked as a network's win rates
    has_results: bool = True


@dataclass
class Span:
    """Samples that follow one another: those of a file, or of small files in one folder."""

    name: str  # of the first file
    count: int
    decided: int  # how many are of games that somebody won
    tally: Tally

    @classmethod
    def of(cls, name: str, positions: NDArray[np.void]) -> "Span":
        points, size = positions["marks"] & POINTS, np.abs(positions["score"].astype(np.int64))
        used = (size > 0) & (size < _LAST) & (points <= 2) & (positions["marks"] & WIN_RATE == 0)
        ahead = np.where(positions["score"] > 0, points, 2 - points)[used]
        bins = size[used] * _BINS // _LAST
        # Positions by the size of their score, and the half points of the side that is ahead.
        tally = np.array([np.bincount(bins, weights, _BINS) for weights in (None, ahead)], np.int64)
        return cls(name, len(positions), int(np.sum(points % 2 == 0)), tally)

    def extend(self, other: "Span") -> None:
        self.count, self.decided = self.count + other.count, self.decided + other.decided
        self.tally = self.tally + other.tally

    @property
    def folder(self) -> str:
        return str(PurePath(self.name).parent)

    @property
    def has_results(self) -> bool:
        """Programs that know no result write a draw, and then nobody ever wins."""
        return self.decided > 0 or self.count < OWN_SPAN


def add_span(spans: list[Span], span: Span) -> None:
    if spans and spans[-1].name == span.name:
        spans[-1].extend(span)
    else:
        join_small(spans)
        spans.append(span)


def join_small(spans: list[Span]) -> None:
    """Once the last file is whole. A span of several files has the name of all in their folder."""
    if spans and spans[-1].count < OWN_SPAN:
        spans[-1].name = str(PurePath(spans[-1].folder, "*"))
        if len(spans) > 1 and spans[-2].name == spans[-1].name:
            last = spans.pop()
            spans[-1].extend(last)


def bin_rates(scale: float | NDArray[np.float64]) -> NDArray[np.float64]:
    """The win rate in the middle of each bin of a tally."""
    return np.asarray(1 / (1 + np.exp(-(np.arange(_BINS) + 0.5) * _LAST / _BINS / scale)))


@cache
def _rates() -> NDArray[np.float64]:
    return bin_rates(_SCALES[:, None])


def _best(tally: Tally) -> float | None:
    """None if the scores do not foretell the results at all."""
    best = ((_rates() ** 2) @ tally[0] - _rates() @ tally[1]).argmin()  # the squared error's
    return float(_SCALES[best]) if tally.any() and best < len(_SCALES) - 1 else None


def _own_fit(tally: Tally, others: Tally | None = None) -> float | None:
    """If it has enough scores, or is clearly not on the scale of `others`, or else dlshogi's."""
    count = tally[0].sum()
    if count < 2 * OWN_SPAN or (fit := _best(tally)) is None:
        return None
    usual, variance = SCORE_SCALE, 1 / count
    if others is not None:
        usual, variance = _best(others) or fit, variance + 1 / max(others[0].sum(), 1)
    differs = abs(math.log(fit / usual)) > _CHANCE * math.sqrt(variance)
    return fit if count >= _ENOUGH_SCORES or differs else None


def fit_scales(spans: Sequence[Span]) -> list[tuple[str, float]]:
    """For each span, its source and that source's scale.

    A source is a file that has a fit of its own, else the rest of its folder, else all the rest.
    """
    tallies = [span.tally * span.has_results for span in spans]
    folders: dict[str, list[int]] = {}
    for index, span in enumerate(spans):
        folders.setdefault(span.folder, []).append(index)
    found: dict[int, tuple[str, float]] = {}
    for folder, indices in folders.items():
        whole = np.sum([tallies[i] for i in indices], axis=0)
        for i in indices:
            if fit := _own_fit(tallies[i], whole - tallies[i]):
                found[i] = spans[i].name, fit
        alike = whole - sum(tallies[i] for i in indices if i in found)
        if fit := _own_fit(alike) or _own_fit(whole):
            name = folder if len(indices) > 1 else spans[indices[0]].name
            found |= {i: (name, fit) for i in indices if i not in found}
    rest = [tally for index, tally in enumerate(tallies) if index not in found]
    fit = (_own_fit(np.sum(rest, axis=0)) if rest else None) or SCORE_SCALE
    return [found.get(i) or (span.folder, fit) for i, span in enumerate(spans)]
