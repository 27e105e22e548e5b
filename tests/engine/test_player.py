"""Decisions on the fake network. Where a clock is an hour long, a wrong wait is a hang."""

import random
import threading

import pytest
from support.refusals import refused
from support.searches import (
    CAN_DECLARE,
    MATE_IN_1,
    MATE_IN_3,
    MATED,
    MATSURI,
    ONE_MOVE,
    GatedEvaluator,
    load_engine,
    visits,
)

from dlshogi_py import Board, Candidate, UserError
from dlshogi_py.engine.limits import Clock, Control
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.player import decide, should_resign, vary
from dlshogi_py.inference.fake import FakeEvaluator

HOUR = Clock(byoyomi=3600)
MATE_IN_5 = "4k4/9/9/9/9/9/9/9/K8 b 2R2G2S 1"


def move_for(position, control=None, evaluator=None, **options):
    loaded = load_engine(evaluator, **options)
    decision = decide(loaded, Board.from_usi(position), control or Control(nodes=200))
    loaded.threads.join()
    return decision


@pytest.mark.parametrize(
    ("position", "move"),
    [(ONE_MOVE, "1a2b"), (MATE_IN_1, "G*5b"), (MATED, "resign"), (CAN_DECLARE, "win")],
)
def test_a_settled_move_does_not_wait_for_the_clock(position, move):
    assert move_for(position, Control(clock=HOUR)).move == move


@pytest.mark.parametrize(
    ("position", "rule", "declares"),
    [
        (CAN_DECLARE, "CSARule27", True),  # 28 points
        (CAN_DECLARE.replace("SSSS5", "SSS6"), "CSARule27", False),
        ("4K4/9/9/9/9/9/9/sss6/+r+r+b+bkgggg w - 1", "CSARule27", True),  # 27 do for White
        (CAN_DECLARE, "CSARule24", False),
        (CAN_DECLARE.replace(" - ", " 3P "), "CSARule24", True),
        (CAN_DECLARE, "NoEnteringKing", False),
    ],
)
def test_declaring_follows_the_rule_option(position, rule, declares):
    assert (move_for(position, EnteringKingRule=rule).move == "win") == declares


@pytest.mark.parametrize("root_depth", [0, 33])
def test_a_mate_outranks_visits_after_one_playout(root_depth):
    found = move_for(MATE_IN_3, Control(nodes=1), Mate_Root_Search=root_depth)
    assert (found.move, found.analysis.mate, found.analysis.win_rate) == ("1f5b+", 3, 1)


def test_the_solver_sees_past_the_leaf_search_and_the_mate_is_played_out():
    assert (
        move_for(MATE_IN_5, Control(nodes=20), Mate_Root_Search=0, Leaf_Mate_Depth=1).analysis.mate
        is None
    )
    loaded, board, lengths = (
        load_engine(Resign_Threshold=0, Leaf_Mate_Depth=1),
        Board(MATE_IN_5),
        [],
    )
    while board.outcome() is None:
        decision = decide(loaded, board, Control(nodes=2000))
        loaded.threads.join()
        lengths += [decision.analysis.mate] if board.turn == "black" else []
        board.push(decision.move)
    assert board.outcome().winner == "black"
    assert lengths == [5, 3, 1]


@pytest.mark.parametrize("limit", [5, 6, 7])
def test_play_passes_the_move_limit_with_the_tree_kept(limit):
    loaded, board = load_engine(Draw_Ply=limit), Board()
    for _ in range(9):
        decision = decide(loaded, board, Control(nodes=100))
        assert (decision.analysis.win_rate == 0.5) == (board.move_number >= limit)
        board.push(decision.move)


@pytest.mark.parametrize(
    ("options", "control", "nodes"),
    [
        ({"NodesLimit": 70}, Control(clock=HOUR), 70),
        ({"Const_Playout": 300}, Control(clock=Clock()), 300),
        ({"NodesLimit": 70}, Control(nodes=90), 90),
    ],
)
def test_node_limits(options, control, nodes):
    assert move_for("startpos", control, **options).analysis.nodes == nodes


@pytest.mark.parametrize(("lanes", "slots"), [(4, 1), (3, 2)])
def test_several_threads_lose_no_playout_in_a_full_tree(lanes, slots):
    loaded = load_engine(
        FakeEvaluator(16, lanes, slots), USI_Hash=8, Leaf_Mate_Depth=1, Mate_Root_Search=0
    )
    analysis = decide(loaded, Board(MATSURI), Control(nodes=25_000)).analysis
    assert analysis.nodes == sum(visits(loaded.search).values()) == 25_000
    assert analysis.hashfull > 800


def test_one_thread_is_repeatable():
    first, second = (move_for(MATSURI, Control(nodes=1500), MultiPV=9).analysis for _ in range(2))
    assert first.candidates == second.candidates


@pytest.mark.parametrize("free_batches", [0, 5])
def test_the_deadline_does_not_wait_for_a_batch_in_flight(free_batches):
    evaluator = GatedEvaluator()
    loaded = load_engine(evaluator)
    evaluator.free_batches = free_batches
    # Pondering holds the clock until the device has stuck, however long that takes here.
    control = Control(clock=Clock(byoyomi=0.05), ponder=True)
    threading.Thread(target=lambda: evaluator.blocked.wait() and control.ponderhit()).start()
    decision = decide(loaded, Board(), control)
    assert bool(decision.analysis) == bool(free_batches)
    assert loaded.threads.running
    evaluator.gate.set()
    loaded.threads.join()
    assert decision.move in Board().legal_moves()


def test_stop_does_not_wait_for_a_batch_in_flight():
    evaluator, control = GatedEvaluator(), Control(infinite=True)
    loaded = load_engine(evaluator)
    evaluator.free_batches = 5
    threading.Thread(target=lambda: evaluator.blocked.wait() and control.stop()).start()
    assert decide(loaded, Board(), control).analysis.nodes > 0
    assert loaded.threads.running
    evaluator.gate.set()


@pytest.mark.slow
def test_batches_shrink_to_the_time_that_a_slow_model_takes():
    class Slow(GatedEvaluator):
        def wait(self, slot):
            threading.Event().wait(0.02 * min(self.sizes[-1], 8))

    evaluator = Slow(batch_size=128)
    loaded = load_engine(evaluator, DNN_Batch_Size=128)
    evaluator.sizes.clear()
    decide(loaded, Board(), Control(clock=Clock(byoyomi=0.6)))
    loaded.threads.join()
    assert 1 <= max(evaluator.sizes) <= 5


@pytest.mark.parametrize("good_batches", [0, 10])
def test_a_failing_device_is_reported_and_the_best_move_so_far_is_played(good_batches, notes):
    class Failing(GatedEvaluator):
        def wait(self, slot):
            self.free_batches -= 1
            if self.free_batches == -1:
                raise UserError("the device is gone")

    loaded = load_engine(evaluator := Failing())
    evaluator.free_batches = good_batches
    if good_batches:
        assert decide(loaded, Board(), Control(clock=HOUR)).move in Board().legal_moves()
        assert "the device is gone" in notes[-1]
    else:
        with refused("the device is gone"):
            decide(loaded, Board(), Control(clock=HOUR))
    assert decide(loaded, Board(), Control(nodes=50)).analysis.nodes == 50


def candidate(win_rate, count=100, mate=None, move="7g7f"):
    return Candidate(move, count, 0.1, win_rate, mate, (move,))


@pytest.mark.parametrize(
    ("best", "threshold", "resigns"),
    [
        (candidate(0.009), 10, True),
        (candidate(0.011), 10, False),
        (candidate(0.009, count=1), 10, False),
        (candidate(0.0, count=1, mate=-4), 10, True),
        (candidate(0.0, mate=-4), 0, False),
        (candidate(0.0), 10, False),
    ],
)
def test_resigning(best, threshold, resigns):
    assert should_resign(best, Options({"Resign_Threshold": threshold})) == resigns


@pytest.mark.parametrize(
    ("position", "resigns"),
    [
        ("startpos", True),
        ("3gkg3/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1", False),
        ("8k/9/7GG/9/9/9/p8/9/4K4 w 2G 1", True),  # mated whatever it plays
    ],
)
def test_a_handicap_game_is_resigned_only_to_a_mate(position, resigns):
    found = move_for(position, Control(nodes=2000), Resign_Threshold=1000)
    assert (found.move == "resign") == resigns
    assert ("Resign_Threshold" in (found.note or "")) == resigns


def test_random_openings_weigh_visits_among_moves_near_the_best():
    moves = [
        candidate(0.5, 900, move="a"),
        candidate(0.49, 100, move="b"),
        candidate(0.48, 99, move="c"),
    ]
    options = Options({"Random_Ply": 9, "Random_Temperature": 2000, "Random_Temperature_Drop": 500})
    rng = random.Random(0)

    def shares(move_number):
        drawn = [vary(moves, move_number, options, rng).move for _ in range(2000)]
        return [drawn.count(name) / 2000 for name in "abc"]

    assert shares(1) == pytest.approx([0.75, 0.25, 0], abs=0.03)
    assert shares(5) == pytest.approx([0.9, 0.1, 0], abs=0.03)
    assert shares(10) == [1, 0, 0]


def test_a_random_move_leads_the_last_analysis():
    loaded = load_engine(Random_Ply=1, Random_Cutoff=500)
    decisions = [
        decide(loaded, Board(), Control(nodes=100), rng=random.Random(i)) for i in range(8)
    ]
    assert len({decision.move for decision in decisions}) > 2
    assert all([c.move for c in d.analysis.candidates] == [d.move] for d in decisions)
