"""The root rules on a real tree, with a fake network whose answers the test chooses."""

from itertools import pairwise

import numpy as np
import pytest
from support.searches import MATE_IN_3

from dlshogi_py import Board, UserError
from dlshogi_py.engine.batched.game_batch import GameBatch
from dlshogi_py.engine.batched.root_search import RootSearch
from dlshogi_py.engine.search.report import root_moves
from dlshogi_py.engine.search.search import Search
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import parse_move

PRIORS = {"7g7f": 0.6, "2g2f": 0.3, "5g5f": 0.1}


def searched(
    gumbel, playouts, count=1, noisy=True, board=None, value=0.5, alpha=0.15, early_stop=0
):
    slot, board = Slot.allocate(count), board or Board()
    slot.policy[:], slot.value[:] = -15, value
    for move, prior in PRIORS.items():
        slot.policy[:, Board().move_label(move)] = np.log(prior)
    roots = [RootSearch(Search(1 << 17), gumbel, 16, alpha, 0.25, early_stop) for _ in range(count)]
    for seed, root in enumerate(roots):
        root.begin(game_of(board), SearchSettings(temperature=1), playouts, noisy, seed << 20)
    games = GameBatch(slot, roots)
    while games.gather() is not None and games.count:
        games.apply()
    return roots


def shares(moves):
    return [moves.count(parse_move(move)) / len(moves) for move in PRIORS]


def test_gumbel_draws_from_the_prior_when_the_moves_are_as_good():
    results = [root.result(0) for root in searched(True, 8, 1000)]
    assert shares([move for move, _, _ in results]) == pytest.approx([0.6, 0.3, 0.1], abs=0.04)
    expected = {parse_move(move): pytest.approx(10_000 * p, abs=3) for move, p in PRIORS.items()}
    assert dict(results[0][2]) == expected
    assert shares([root.result(0)[0] for root in searched(True, 8, 20, noisy=False)]) == [1, 0, 0]


@pytest.mark.parametrize("alpha", [0.15, 2])
def test_the_noise_is_dirichlets(alpha):
    roots = searched(False, 1, 1000, alpha=alpha)
    priors = [{x.move: x.prior for x in root_moves(root.search)} for root in roots]
    noise = np.array([[row[move] for move in sorted(row)] for row in priors]) / 0.25
    for move, prior in PRIORS.items():
        noise[:, sorted(priors[0]).index(parse_move(move))] -= 3 * prior
    assert noise.sum(axis=1) == pytest.approx(1, abs=0.002)
    assert noise.var() == pytest.approx(29 / 900 / (30 * alpha + 1), rel=0.08)


def test_puct_plays_by_its_visits_and_the_temperature():
    roots = searched(False, 40, 600, noisy=False)
    best, win_rate, target = roots[0].result(0)
    visits = np.array([dict(target)[parse_move(move)] for move in PRIORS])
    assert (best, win_rate, visits.sum()) == (parse_move("7g7f"), 0.5, 40)
    for temperature in (1, 0.5):
        weights = visits ** (1 / temperature)
        drawn = shares([root.result(temperature)[0] for root in roots])
        assert drawn == pytest.approx(weights / weights.sum(), abs=0.05)


@pytest.mark.parametrize(("playouts", "step"), [(20, 4), (64, 8), (400, 50)])
@pytest.mark.parametrize("limit", [1e-9, 0.003, 0.03])
def test_a_search_stops_at_the_first_look_that_finds_its_visits_settled(playouts, step, limit):
    def visits(roots):
        return [{x.move: x.visits for x in root_moves(root.search)} for root in roots]

    def divergence(before, now):
        old, new = sum(before.values()), sum(now.values())
        return sum(n / old * np.log(n / old * new / now[move]) for move, n in before.items() if n)

    # A shorter search is the start of a longer one.
    looks = [visits(searched(False, n, 12)) for n in range(step, playouts + 1, step)]
    expected = [
        next((now for before, now in pairwise(each) if divergence(before, now) < limit), each[-1])
        for each in zip(*looks, strict=True)
    ]
    assert visits(searched(False, playouts, 12, early_stop=limit)) == expected
    assert limit < 0.03 or expected != looks[-1]


def test_gumbel_never_stops_early():
    (early,), (whole,) = (searched(True, 64, early_stop=x) for x in (1, 0))
    assert early.search.playouts == whole.search.playouts == 64


@pytest.mark.parametrize("gumbel", [False, True])
def test_a_proved_win_ends_the_search(gumbel):
    board = Board("8k/9/8P/9/9/9/9/9/K8 b G 1" if gumbel else MATE_IN_3)
    root = next(x for x in searched(gumbel, 2000, 12, board=board) if x.result(1)[1] == 1)
    move, _, target = root.result(1)
    assert target == [(move, 1)] and root.search.playouts < 2000


def test_a_nan_is_an_error():
    with pytest.raises(UserError, match="NaN"):
        searched(True, 8, value=np.nan)
