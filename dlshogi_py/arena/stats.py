"""Elo from pairs of games. A pair shares its opening, so pairs are what is independent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from dlshogi_py.util.errors import UserError

# How many pairs scored 0, 0.5, 1, 1.5 and 2 points.
Pentanomial = Sequence[int]
_MAX_ELO = 1200.0  # where an interval is cut when every game went one way
_Z = NormalDist().inv_cdf(0.975)
# A few pairs often end alike, which would make their variance 0. So it is estimated as if this
# many pairs of coin tosses came first.
PRIOR_PAIRS = 8


@dataclass(frozen=True)
class Estimate:
    elo: float
    low: float  # the 95% interval
    high: float
    superiority: float  # the likelihood that the first engine is stronger


def elo_of(score: float) -> float:
    edge = expected_score(-_MAX_ELO)
    score = min(max(score, edge), 1 - edge)
    return 400 * math.log10(score / (1 - score))


def expected_score(elo: float) -> float:
    return float(1 / (1 + 10 ** (-elo / 400)))


def _moments(counts: Pentanomial) -> tuple[int, float, float]:
    """The number of pairs, their mean score from 0 to 1, and their summed squared deviation."""
    pairs = sum(counts)
    mean = sum(count * points / 4 for points, count in enumerate(counts)) / pairs
    return pairs, mean, sum(count * (points / 4 - mean) ** 2 for points, count in enumerate(counts))


def estimate(counts: Pentanomial) -> Estimate | None:
    """Wilson's interval, for as many single decisive games as would vary like these pairs."""
    if not any(counts):
        return None
    pairs, mean, squares = _moments(counts)
    single_game = (pairs - 1) * mean * (1 - mean) + PRIOR_PAIRS / 4
    games = pairs * single_game / (squares + PRIOR_PAIRS / 8)
    centre = (mean + _Z**2 / (2 * games)) / (1 + _Z**2 / games)
    half = _Z * math.sqrt(mean * (1 - mean) * games + _Z**2 / 4) / (games + _Z**2)
    edge = 1 / (4 * pairs + 2)  # a clean sweep counts as if one more game had been drawn
    return Estimate(
        elo_of(min(max(mean, edge), 1 - edge)),
        elo_of(centre - half),
        elo_of(centre + half),
        NormalDist().cdf((2 * mean - 1) * math.sqrt(games)),
    )


def _pair_variance(counts: Pentanomial) -> float:
    pairs, _, squares = _moments(counts)
    return (squares + PRIOR_PAIRS / 8) / (pairs + PRIOR_PAIRS)


def _score_a_normalized_elo(counts: Pentanomial) -> float:
    """Fishtest's unit, in which a test's length does not depend on the draws or the openings."""
    return math.sqrt(2 * _pair_variance(counts)) * math.log(10) / 800


def normalized_elo(counts: Pentanomial) -> float | None:
    return (_moments(counts)[1] - 0.5) / _score_a_normalized_elo(counts) if any(counts) else None


def games_to_resolve(counts: Pentanomial, elo: float) -> int:
    """After how many games like these the 95% interval of a difference of `elo` leaves out 0."""
    return 2 * math.ceil(_Z**2 * _pair_variance(counts) / (expected_score(elo) - 0.5) ** 2)


@dataclass(frozen=True)
class Sprt:
    """A sequential test of H0, that the difference is `elo0`, against H1, that it is `elo1`."""

    elo0: float
    elo1: float
    alpha: float = 0.05
    beta: float = 0.05
    normalized: bool = False  # the two are in normalised Elo

    def __post_init__(self) -> None:
        if not -_MAX_ELO < self.elo0 < self.elo1 < _MAX_ELO:
            raise UserError(f"an SPRT needs ELO0 below ELO1, both within {_MAX_ELO:.0f} of 0")
        if not (0 < self.alpha < 0.5 and 0 < self.beta < 0.5):
            raise UserError("an SPRT's alpha and beta must be between 0 and 0.5")

    @property
    def bounds(self) -> tuple[float, float]:
        """A little wider than Wald's, which only approximate the error rates."""
        return math.log(self.beta), -math.log(self.alpha)

    def log_likelihood_ratio(self, counts: Pentanomial) -> float:
        if not any(counts):
            return 0.0
        (pairs, mean, _), variance = _moments(counts), _pair_variance(counts)
        low, high = expected_score(self.elo0), expected_score(self.elo1)
        if self.normalized:
            low, high = (0.5 + x * _score_a_normalized_elo(counts) for x in (self.elo0, self.elo1))
        return pairs * (high - low) * (2 * mean - low - high) / (2 * variance)

    def decision(self, counts: Pentanomial) -> Literal["H0", "H1"] | None:
        ratio, (low, high) = self.log_likelihood_ratio(counts), self.bounds
        return "H0" if ratio <= low else "H1" if ratio >= high else None
