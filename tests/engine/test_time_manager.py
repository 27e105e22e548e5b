import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlshogi_py.engine.limits import Clock
from dlshogi_py.engine.search.results import Proven, RootMove
from dlshogi_py.engine.time_manager import TimeBudget, plan

seconds = st.one_of(st.just(0.0), st.floats(0.001, 10), st.floats(10, 30_000))


def leaders(first, second, rates=(0.6, 0.5), proven=None):
    return [RootMove(1, first, rates[0], 0.5, proven), RootMove(2, second, rates[1], 0.5, None)]


@given(seconds, seconds, st.booleans(), st.integers(1, 600), st.floats(0, 3), st.integers(0, 512))
def test_the_deadline_is_inside_the_clock(remaining, extra, byoyomi, move, margin, limit):
    clock = Clock((0, remaining), (0, 0 if byoyomi else extra), extra if byoyomi else 0)
    margins = {"byoyomi_margin": margin, "time_margin": margin, "delay": move % 2 / 2}
    budget = plan(clock, 1, move, max_moves=limit, **margins)
    assert 0 <= budget.minimum <= budget.target * (1 + budget.may_extend) <= budget.deadline
    if clock.byoyomi:
        assert budget.deadline <= max(remaining + extra - margin, 0)
    else:
        assert budget.deadline <= (remaining or extra)


def test_byoyomi_alone_is_used_up_less_the_margins():
    budget = plan(Clock(byoyomi=10), 0, 50, byoyomi_margin=0.5)
    assert (budget.minimum, budget.target, budget.deadline) == pytest.approx((9.42,) * 3)


def test_each_side_budgets_from_its_own_clock():
    clock = Clock((141, 15), (2, 3))
    assert plan(clock, 0, 40, time_margin=1).target == pytest.approx(140 / 14 + 2)
    assert plan(clock, 1, 40, time_margin=1).target == pytest.approx(14 / 14 + 3)


def test_a_near_move_limit_frees_time():
    assert plan(Clock((60, 60)), 0, 253, max_moves=256).target == pytest.approx(20)


@pytest.mark.parametrize(("start", "increment"), [(60, 0), (600, 0), (1, 0.1), (0, 1), (10, 2)])
def test_a_clock_lasts_a_long_game_with_every_extension_taken(start, increment):
    remaining = start
    for move in range(1, 256, 2):
        budget = plan(Clock((remaining, 0), (increment, 0)), 0, move, time_margin=1)
        remaining += increment - budget.target * (1 + budget.may_extend) - 0.002
        assert remaining > 0


def test_it_stops_when_the_lead_cannot_be_caught():
    budget = TimeBudget(minimum=1, target=10, deadline=50, may_extend=True)
    assert not budget.enough(0.9, 100, leaders(10_000, 0))
    assert not budget.enough(6, 100, leaders(490, 100))
    assert budget.enough(6, 100, leaders(510, 100))
    assert budget.enough(2, 100, leaders(1, 100, proven=Proven("win", "entering", 3)))


@pytest.mark.parametrize("doubt", [leaders(140, 100), leaders(900, 100, rates=(0.5, 0.6))])
def test_doubt_doubles_the_target_once(doubt):
    budget = TimeBudget(minimum=1, target=10, deadline=50, may_extend=True)
    assert not budget.enough(10, 100, doubt)
    assert budget.target == 20
    assert budget.enough(20, 100, doubt)
