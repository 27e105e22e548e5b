"""Elo ratings of several engines from their matches, with 95% intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dlshogi_py.arena.stats import PRIOR_PAIRS, Pentanomial

_ELO_A_LOGIT = 400 / math.log(10)
_Z = NormalDist().inv_cdf(0.975)
# Each match counts as if it had so many more games, drawn. That keeps a clean sweep finite.
_PRIOR_GAMES = 0.5
_NEWTON_STEPS = 50


@dataclass(frozen=True)
class Rating:
    elo: float  # the mean of all the engines is 0
    low: float
    high: float


def _points_and_variance(counts: Pentanomial) -> tuple[float, float]:
    """Of the first engine's total. A pair's games share an opening, so pairs are counted."""
    pairs, points = sum(counts), sum(count * half / 2 for half, count in enumerate(counts))
    squares = sum(count * (half / 2 - points / pairs) ** 2 for half, count in enumerate(counts))
    # The mean was fitted, which hides one pair's variance. A pair of coin tosses stands in for it.
    squares += 0.5
    # A few pairs that end alike understate the variance, so pairs of independent games are mixed
    # in. They may only raise it: in a clean sweep they would have none.
    score = points / (2 * pairs)
    independent = 2 * score * (1 - score)
    mixed = pairs * (squares + PRIOR_PAIRS * independent) / (pairs + PRIOR_PAIRS)
    return points, max(squares, mixed)


def ratings(engines: int, matches: Mapping[tuple[int, int], Pentanomial]) -> list[Rating]:
    """Bradley and Terry's model, by maximum likelihood. The matches must link all the engines.

    The intervals use the variance that the pairs really had (the sandwich estimate), so draws
    and one-sided openings narrow them as they should.
    """
    design = np.zeros((len(matches), engines))
    for row, (first, second) in enumerate(matches):
        design[row, first], design[row, second] = 1, -1
    points, variance = np.array(list(map(_points_and_variance, matches.values()))).T
    games = np.array([2 * sum(counts) for counts in matches.values()]) + _PRIOR_GAMES
    points = points + _PRIOR_GAMES / 2
    logits = np.zeros(engines)
    for _ in range(_NEWTON_STEPS):
        expected = 1 / (1 + np.exp(-design @ logits))
        information = design.T * (games * expected * (1 - expected)) @ design
        # The pseudo-inverse keeps the mean at 0, since only differences are known.
        inverse = np.linalg.pinv(information, 1e-12, hermitian=True)
        step = inverse @ design.T @ (points - games * expected)
        logits += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    errors = _Z * np.sqrt(np.diag(inverse @ (design.T * variance @ design) @ inverse))
    return [
        Rating(elo, elo - error, elo + error)
        for elo, error in (_ELO_A_LOGIT * np.column_stack([logits, errors])).tolist()
    ]
