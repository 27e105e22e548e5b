import json

import cshogi
import pytest
from support.games import random_game
from support.searches import MATE_IN_3

from dlshogi_py import Board
from dlshogi_py.engine.mates import MateSearch
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.dfpn import MAX_PLIES, MIN_BYTES, Solver
from dlshogi_py.rules.notation import format_move


def solved(position, solver=None, plies=MAX_PLIES, nodes=3_000_000):
    found = MateSearch(solver or Solver(8 << 20), game_of(Board.from_usi(position)), plies)
    while not found.done and found.nodes < nodes:
        found.step()
    return found


def line_of(found):
    return [format_move(move) for move in found.mate.line]


def assert_mates(sfen, line):
    oracle = cshogi.Board(sfen)
    for ply, usi in enumerate(line):
        assert usi in map(cshogi.move_to_usi, oracle.legal_moves)
        oracle.push_usi(usi)
        assert ply % 2 or oracle.is_check()
    assert len(line) % 2
    assert not list(oracle.legal_moves)


def late_positions(games):
    for seed in range(games):
        board = Board()
        for move in random_game(seed, 220):
            board.push(move)
            if board.move_number > 80:
                yield Board(board.sfen())


@pytest.mark.parametrize("size", [MIN_BYTES, 8 << 20])
def test_limited_searches_agree_with_the_exact_one(size):
    solver, mates = Solver(size), 0
    for board in late_positions(14):
        game = game_of(board)
        for depth in (5, 1, 3):
            exact = game.short_mate(depth)
            verdict, _, plies = solver.solve(game, depth, 10**7)
            assert (verdict == "mate") == (exact is not None), (board, depth)
            assert verdict != "unknown"
            assert exact is None or exact[1] <= plies <= depth
            mates += exact is not None
    assert mates > 100


@pytest.mark.slow
def test_verdicts_on_random_games_hold():
    solver, verdicts = Solver(8 << 20), []
    for board in list(late_positions(20))[::5]:
        found = solved(board.sfen(), solver, nodes=5000)
        if found.mate is not None:
            assert_mates(board.sfen(), line_of(found))
        elif found.refuted:
            assert not cshogi.DfPn(15, 5000).search(cshogi.Board(board.sfen()))
        verdicts.append("mate" if found.mate else found.refuted)
    assert min(verdicts.count("mate"), verdicts.count(True)) > 20


@pytest.mark.parametrize("plies", [3, 5, 7, 9, 11])
def test_real_problems_get_their_shortest_mate(test_data, plies):
    solver = Solver(16 << 20)
    for text in (test_data / f"mates/mate{plies}.jsonl").read_text().splitlines()[:40]:
        sfen = json.loads(text)["sfen"]
        found = solved(sfen, solver)
        assert found.mate.plies == len(found.mate.line) == plies
        assert_mates(sfen, line_of(found))


def test_a_tsume_position_has_one_king():
    found = solved("3sks3/9/4S4/9/9/8B/9/9/9 b S2rb4g4n4l18p 1")
    assert line_of(found)[0] == "1f5b+"
    assert found.mate.plies == 3


@pytest.mark.parametrize(
    "position",
    [
        "startpos",
        "4k4/9/9/9/9/9/9/9/K2R5 b - 1",  # checks for ever
        "7nk/9/7G1/9/9/9/9/9/K8 b P 1",  # only a pawn drop would mate
        "4k4/9/9/9/9/9/9/9/9 w r 1",  # no king to mate
    ],
)
def test_no_mate_is_proved(position):
    found = solved(position)
    assert found.refuted
    assert found.mate is None


def test_a_limit_on_length_or_nodes_is_not_a_refutation():
    assert not solved(MATE_IN_3, plies=1).refuted
    game = game_of(Board("4k4/9/9/9/9/9/9/9/9 b 2R2G2S2b2g2s4n4l18p 1"))
    assert Solver(1 << 20).solve(game, MAX_PLIES, 3)[0] == "unknown"


def test_a_mate_through_a_fourth_repetition_is_not_claimed():
    start, cycle = "5+R2k/9/9/6G2/5+B3/9/9/9/K8 w - 1", "1a1b 4a4c 1b1a"
    solver = Solver(1 << 20)
    assert line_of(solved(f"{start} moves {cycle} 4c4a {cycle}", solver, plies=3))[0] == "4c4a"
    for table in (solver, Solver(1 << 20)):
        assert (
            solved(f"{start} moves {cycle} 4c4a {cycle} 4c4a {cycle}", table, plies=3).mate is None
        )


@pytest.mark.parametrize(
    ("sfen", "plies"),
    [
        # Positions that were reported to cshogi, dlshogi and YaneuraOu as answered wrongly.
        ("2+P5+N/5P1B1/p2sg2p+P/2p2s1P1/8R/5KP1s/P3+BNN1g/1S4+p1g/+p1R1Lk2+l b NL4Pgl3p 1", 0),
        ("8l/9/2k1p1npp/2g6/3p5/2pnP3P/SP1N3P1/pG7/KN+r6 b r2b2g3s3l8p 98", 0),
        ("l5p1k/3+R1p3/3p1g+N2/p1S1p2S1/1p5Kp/5PP2/PP2P1sPP/2P2GG2/L5+r1L b L2P2bgs3np 1", 7),
        ("ln3kp1+R/3grp3/3p1sGSp/p1N1p1bp1/9/PP2L2K1/1s+pS1P2P/3b1+n3/L+p5NL w 2g5p 112", 5),
        ("lr5nl/6k2/6bpp/p1p1S1R2/1P1np2P1/P1P1P3P/3K5/1S3G3/LN5NL b 2G6Pbg2sp 95", 17),
        ("5B1n1/8k/6Rpp/9/9/9/1+p7/9/K8 b rb4g4s3n4l15p 1", 5),  # a bishop declines to promote
        ("7nk/9/7Gp/6+RP1/9/9/1+p7/9/K8 b Pr2b3g4s3n4l14p 1", 9),
        ("4+P+P+P+P1/+P1+P5+P/7kP/PP5pp/1+P2+P1pP1/6+P1+P/9/9/9 b 2r2b4g4s4n4l 1", 71),
    ],
)
def test_positions_that_other_solvers_got_wrong(sfen, plies):
    found = solved(sfen, Solver(64 << 20))
    assert found.refuted == (plies == 0)
    if plies:
        assert len(found.mate.line) == plies
        assert_mates(sfen, line_of(found))


@pytest.mark.slow
@pytest.mark.parametrize(
    "sfen",
    [
        "7k1/5+Bp2/7Ss/9/9/9/1n7/9/9 b 2rb4g2s3n4l17p 1",
        "1+P2l4/2P6/9/p5+R2/2k6/B3+P3B/9/9/9 b r4g4s4n3l14p 1",
    ],
)
def test_long_mates_through_many_cycles_are_never_called_none(sfen):
    assert not solved(sfen, nodes=300_000).refuted
