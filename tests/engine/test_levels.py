import random
from collections import Counter

import pytest
from support.searches import MATE_IN_1, MATE_IN_3, load_engine

from dlshogi_py import Board, Candidate
from dlshogi_py.engine.levels import Level, choose_at_level
from dlshogi_py.engine.limits import Clock, Control
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.player import decide


def decision(sfen, control, **options):
    loaded = load_engine(**options)
    found = decide(loaded, Board.from_usi(sfen), control, rng=random.Random(0))
    loaded.threads.join()
    return found


def test_each_level_searches_at_least_as_much_as_the_one_below_and_never_waits_for_the_clock():
    hour = Clock(byoyomi=3600)
    nodes = [
        decision("startpos", Control(clock=hour), Level=n).analysis.nodes for n in range(1, 10)
    ]
    assert nodes == sorted(nodes) and nodes[0] == 1 < nodes[-1]
    assert decision("startpos", Control(nodes=5), Level=9).analysis.nodes == 5


def test_analysis_is_at_full_strength():
    assert decision("startpos", Control(nodes=50, infinite=True), Level=1).analysis.nodes == 50


def test_the_lowest_level_sees_only_a_mate_in_one():
    assert decision(MATE_IN_1, Control(), Level=1).move == "G*5b"
    assert decision(MATE_IN_3, Control(), Level=1).analysis.mate is None
    assert decision(MATE_IN_3, Control(), Level=9).analysis.mate == 3


@pytest.mark.parametrize("flattening", [100, 200])
def test_moves_are_drawn_by_the_networks_own_policy_among_its_first_ten(flattening):
    policy = [0.4, 0.2, *[0.04] * 8, *[0.01] * 8]
    moves = [
        Candidate(str(i), 0, p ** (100 / flattening), None, None, ()) for i, p in enumerate(policy)
    ]
    options, rng = Options({"Softmax_Temperature": flattening}), random.Random(0)
    drawn = Counter(choose_at_level(moves, Level(1, 1, 1), options, rng).move for _ in range(3000))
    assert set(drawn) == set("0123456789")
    assert drawn["0"] / 3000 == pytest.approx(0.4 / 0.92, abs=0.03)
