import math
from statistics import fmean, pstdev

import numpy as np
import pytest
from support.refusals import refused

from dlshogi_py.arena.standings import GameSummary, Standings
from dlshogi_py.arena.stats import Sprt, elo_of, estimate, expected_score, normalized_elo


def pair_chances(elo, draws, bias):
    """Each side gets the opening once; `bias` is what that is worth in score."""
    games = []
    for score in (expected_score(elo) + bias, expected_score(elo) - bias):
        games.append([1 - score - draws / 2, draws, score - draws / 2])
    return np.convolve(*games)


@pytest.mark.parametrize(
    ("elo", "draws", "bias", "pairs"),
    [
        (0, 0.05, 0, 50),
        (30, 0.1, 0.25, 100),
        (-150, 0.02, 0.1, 300),
        (250, 0.1, 0, 25),
        (10, 0.6, 0.1, 100),
    ],
)
def test_the_interval_covers_the_truth_95_times_in_100(elo, draws, bias, pairs):
    matches = np.random.default_rng(0).multinomial(pairs, pair_chances(elo, draws, bias), 2000)
    covered = np.mean([found.low <= elo <= found.high for found in map(estimate, matches.tolist())])
    print(f"coverage {covered:.4f}")
    assert 0.93 <= covered <= 0.97


@pytest.mark.parametrize("pairs", [3, 6, 10, 20])
def test_a_short_match_of_split_pairs_is_not_taken_for_a_precise_one(pairs):
    """On lopsided openings a much stronger engine still splits most pairs."""
    for swept in np.linspace(0.02, 0.4, 20):
        elo = elo_of(0.5 + swept / 2)
        covered = 0
        for won in range(pairs + 1):
            found = estimate([0, 0, pairs - won, 0, won])
            chance = math.comb(pairs, won) * swept**won * (1 - swept) ** (pairs - won)
            covered += chance * (found.low <= elo <= found.high)
        assert covered > 0.94


@pytest.mark.slow
@pytest.mark.parametrize("sprt", [Sprt(0, 50), Sprt(-60, 20, alpha=0.1, beta=0.02)])
@pytest.mark.parametrize("truth", ["H0", "H1"])
def test_the_sprts_error_rates(sprt, truth):
    chances = pair_chances(sprt.elo0 if truth == "H0" else sprt.elo1, 0.1, 0.15)
    random, wrong, runs = np.random.default_rng(0), 0, 4000
    for _ in range(runs):
        counts = [0] * 5
        for points in np.searchsorted(np.cumsum(chances), random.random(1500)).tolist():
            counts[points] += 1
            if decision := sprt.decision(counts):
                break
        wrong += decision != truth
    print(f"error rate {wrong / runs:.4f}")
    allowed = sprt.alpha if truth == "H0" else sprt.beta
    assert allowed / 3 < wrong / runs <= allowed


def test_an_estimate_by_hand():
    found = estimate([100, 0, 500, 0, 400])  # mean 0.65, variance 0.1025
    error = 1.96 * (0.1025 / 1000) ** 0.5
    assert found.elo == pytest.approx(107.54, abs=0.01)
    assert (found.low, found.high) == pytest.approx(
        (elo_of(0.65 - error), elo_of(0.65 + error)), abs=0.3
    )
    assert estimate([10, 5, 20, 5, 10]).superiority == 0.5


def test_sweeps_and_dead_heats_are_finite_and_not_certain():
    won, lost, level = (
        estimate([0, 0, 0, 0, 5]),
        estimate([5, 0, 0, 0, 0]),
        estimate([0, 0, 5, 0, 0]),
    )
    assert won.low == pytest.approx(elo_of(0.7225), abs=1)  # Wilson's bound for 10 of 10
    assert won.low < won.elo < won.high == pytest.approx(1200)
    assert (lost.elo, lost.high) == pytest.approx((-won.elo, -won.low))
    assert level.low < -50 < level.elo == 0
    assert estimate([0] * 5) is None


def test_the_sprt_takes_pairs_in_order_and_keeps_its_decision():
    standings = Standings(Sprt(0, 100))

    def add(numbers, points):
        for number in numbers:
            standings.add(GameSummary(number, points, "resignation", str(number), (0, 0), (0, 0)))

    add(range(2, 41), 2)
    assert standings.decision is None
    add([1], 2)
    add(range(41, 200), 0)
    assert standings.decision == "H1"
    assert (standings.summary()["games"], standings.pentanomial) == (199, [79, 0, 0, 0, 20])


@pytest.mark.parametrize("arguments", [(5, 0), (0, 5, 0), (0, float("nan"))])
def test_a_senseless_sprt(arguments):
    with refused("SPRT"):
        Sprt(*arguments)


def test_normalised_elo_is_the_lead_in_units_of_a_games_deviation():
    counts = [1000, 2000, 4000, 2200, 1200]
    scores = [half / 4 for half, count in enumerate(counts) for _ in range(count)]
    lead = (fmean(scores) - 0.5) / (2**0.5 * pstdev(scores))
    found = normalized_elo(counts)
    assert found == pytest.approx(lead * 347.44, rel=0.002)
    assert Sprt(0, 2 * found, normalized=True).log_likelihood_ratio(counts) == pytest.approx(0)
    ratio = Sprt(0, found, normalized=True).log_likelihood_ratio(counts)
    assert ratio == pytest.approx(sum(counts) * lead**2, rel=0.002)
