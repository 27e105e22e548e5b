"""Cases worked out from "Policy improvement by planning with Gumbel" (Danihelka et al., 2022)."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlshogi_py.engine.batched.gumbel import run_on_known_values


def test_the_budget_is_shared_as_in_its_first_figure():
    # 16 of the moves and 200 playouts: each phase gives 3, 6, 12 and 25 visits, and 6 are left.
    values = [0.9 - 0.01 * arm for arm in range(20)]
    visited, chosen, _ = run_on_known_values([-3] * 20, [0] * 20, values, 0.5, 200, 16)
    assert (
        np.bincount(visited, minlength=20).tolist()
        == [49] * 2 + [21] * 2 + [9] * 4 + [3] * 8 + [0] * 4
    )
    assert chosen == 0


def test_a_case_by_hand():
    # g + logit is 0.084, -0.204, -1.109 and -2.303. After a visit each, sigma is 51 q, which makes
    # 25.58, 24.28, 26.94 and 27.28. So the last two go on. After three visits each sigma is 53 q:
    # 28.04 and 28.44.
    logits, values = np.log([0.4, 0.3, 0.2, 0.1]), [0.5, 0.48, 0.55, 0.58]
    visited, chosen, target = run_on_known_values(logits, [1, 1, 0.5, 0], values, 0.5, 8, 4)
    assert (visited, chosen) == ([0, 1, 2, 3, 3, 2, 3, 2], 3)
    # The target has no noise: the priors times exp(53 (q - 0.5)).
    weights = np.array([0.4, 0.3 * 0.34646, 0.2 * 14.1540, 0.1 * 69.4079])
    assert target == pytest.approx(weights / weights.sum(), rel=1e-4)


def test_unvisited_moves_are_completed_with_the_mixed_value():
    # v_mix = (0.3 + 2 (0.5 * 0.6 + 0.3 * 0.52) / 0.8) / (1 + 2) = 0.48
    _, _, target = run_on_known_values(np.log([0.5, 0.3, 0.2]), [0] * 3, [0.6, 0.52, 1], 0.3, 2, 16)
    weights = np.array([0.5, 0.3, 0.2]) * np.exp(51 * np.array([0.6, 0.52, 0.48]))
    assert target == pytest.approx(weights / weights.sum())


@pytest.mark.slow
@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 120), st.integers(1, 20))
def test_it_follows_the_papers_algorithm(seed, count, playouts, considered):
    rng = np.random.default_rng(seed)
    logits, gumbels = rng.normal(size=count), rng.gumbel(size=count)
    order = np.argsort(-logits - gumbels)
    logits, gumbels, values = logits[order], gumbels[order], rng.uniform(0.4, 0.6, count)

    left = list(range(min(count, playouts, considered)))
    phases, visits = max(1, math.ceil(math.log2(len(left)))), np.zeros(count, int)

    def ranked(arms):
        return sorted(arms, key=lambda a: -gumbels[a] - logits[a] - (50 + visits.max()) * values[a])

    while playouts - visits.sum() >= len(left) * (each := max(1, playouts // (phases * len(left)))):
        visits[left] += each
        left = ranked(left)[: max(2, len(left) // 2)]
    visited, chosen, target = run_on_known_values(
        logits, gumbels, values, 0.5, playouts, considered
    )
    assert np.array_equal(np.bincount(visited[: visits.sum()], minlength=count), visits)
    assert chosen in left and set(visited[visits.sum() :]) <= set(left)
    assert sum(target) == pytest.approx(1)
