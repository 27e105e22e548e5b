import pytest
from support.searches import by_move, searched

from dlshogi_py import Board
from dlshogi_py.engine.main_line import MainLineSolver
from dlshogi_py.engine.mate_lines import MateLines
from dlshogi_py.engine.search.audit import check_tree
from dlshogi_py.engine.search.results import Proven
from dlshogi_py.engine.search.solved import add_mate
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.dfpn import Solver
from dlshogi_py.rules.notation import parse_move

LONE_KING = "4k4/9/9/9/9/9/9/9/K8 w 2R2G2S 1"


def solve_main_lines(position, last_move=1000, plies=33):
    search = searched(position, 12, leaf_mate_depth=0)
    assert not any(move.proven for move in by_move(search).values())
    root = game_of(Board(position))
    solver = MainLineSolver(search, Solver(1 << 22), MateLines(), root, plies, last_move)
    while solver.step():
        pass
    check_tree(search, True)
    return {move: found for move, found in by_move(search).items() if found.visits}


def test_each_best_move_in_turn_is_shown_to_lose():
    moves = solve_main_lines(LONE_KING)
    assert len(moves) > 1
    for move, found in moves.items():
        assert found.proven[:2] == ("loss", "mate")
        board = Board(LONE_KING)
        board.push(move)
        assert game_of(board).short_mate(7)[1] + 1 == found.proven.plies


@pytest.mark.parametrize("limit", [{"last_move": 3}, {"plies": 1}])
def test_a_mate_past_the_limits_is_not_entered(limit):
    assert not any(found.proven for found in solve_main_lines(LONE_KING, **limit).values())


def test_a_mate_spreads_upward_and_a_line_outside_the_tree_is_ignored():
    search = searched("startpos", 50)
    move = next(iter(by_move(search)))
    add_mate(search, [parse_move(move), parse_move("1a1i")], 5)
    assert by_move(search)[move].proven is None
    add_mate(search, [parse_move(move)], 5)
    assert by_move(search)[move].proven == Proven("loss", "mate", 6)
    check_tree(search, True)
