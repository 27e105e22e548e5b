import pytest
from support.searches import MATE_IN_1, MATE_IN_3, MATED, by_move, searched

from dlshogi_py import Board
from dlshogi_py.engine.search.report import best_line, root_moves
from dlshogi_py.engine.search.results import Proven
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import format_move

EVEN = {"temperature": 100.0}  # so that the fake network's random priors hide no move
NEARLY_DECLARING = "+R+R+B+B1GGGG/SSSS5/9/4K4/9/9/9/9/4k4 b - 1"


@pytest.mark.parametrize("depth", [0, 1, 5])
def test_a_mate_in_three_is_proved_with_or_without_leaf_search(depth):
    sfen = "8k/9/p4+R3/6G2/5+B3/9/9/9/K8 b - 1"
    search = searched(sfen, 20_000, leaf_mate_depth=depth, **EVEN)
    best = root_moves(search)[0]
    assert (best.proven, best.win_rate) == (Proven("win", "mate", 3), 1)
    board = Board(sfen)
    for move in best_line(search, best.move):
        board.push(format_move(move))
    if depth:  # the line stops where the leaf search took over
        board.push(format_move(game_of(board).short_mate(1)[0]))
    assert (len(board.moves), board.outcome().reason) == (3, "checkmate")


def test_the_quickest_mate_leads_whatever_the_visits():
    moves = root_moves(searched(MATE_IN_1, 3000))
    assert (format_move(moves[0].move), moves[0].proven) == ("G*5b", Proven("win", "mate", 1))
    assert moves[0].visits < max(move.visits for move in moves)


def test_a_search_ends_by_itself_when_every_move_loses():
    search = searched(f"{MATE_IN_3} moves 1f5b+", 0)
    assert search.playouts == 2
    assert [move.proven for move in root_moves(search)] == [Proven("loss", "mate", 2)] * 2


def test_there_is_nothing_to_search_when_mated():
    assert root_moves(searched(MATED, 0)) == []


def test_a_cycle_inside_the_tree_ends_its_line():
    """Bare kings can draw only so, since no line here is long enough for a fourth occurrence."""
    for_black, for_white = (
        root_moves(searched("8k/9/9/9/9/9/9/9/K8 b - 1", 20_000, draw_values=values))[0].win_rate
        for values in ((1.0, 0.0), (0.0, 1.0))
    )
    assert for_black > for_white + 0.05


def test_a_better_hand_than_before_the_root_proves_nothing():
    position = "8k/9/9/9/9/9/9/9/K8 b P 1 moves P*1b 1a1b 9i9h 1b2a 9h8i 2a2b 8i9i"
    found = by_move(searched(position, 500, **EVEN))["2b1a"]
    assert found.visits and found.proven is None


@pytest.mark.parametrize(("limit", "result"), [(1, "draw"), (2, "win"), (0, "win")])
def test_a_mate_counts_only_before_the_move_limit(limit, result):
    assert by_move(searched(MATE_IN_1, 3000, max_moves=limit))["G*5b"].proven.result == result


@pytest.mark.parametrize(("limit", "mates"), [(3, False), (4, True)])
def test_the_leaf_search_keeps_to_the_move_limit(limit, mates):
    best = root_moves(searched(MATE_IN_3, 3000, max_moves=limit, **EVEN))[0]
    assert (best.proven == Proven("win", "mate", 3)) == mates


@pytest.mark.parametrize(
    ("rule", "wins"), [("CSARule27", True), ("CSARule24", False), ("NoEnteringKing", False)]
)
def test_declarations_end_lines_inside_the_tree(rule, wins):
    best = root_moves(searched(NEARLY_DECLARING, 20_000, entering_king_rule=rule))[0]
    assert (best.proven is not None and best.proven[:2] == ("win", "entering")) == wins


def test_a_try_wins_under_that_rule_only():
    position = "9/4K4/9/9/k8/9/9/9/9 b - 1"
    tried = by_move(searched(position, 500, entering_king_rule="TryRule"))["5b5a"]
    assert tried.proven == Proven("win", "entering", 1)
    assert by_move(searched(position, 500))["5b5a"].proven is None
