import json

import pytest
from support.games import MATSURI, MOST_MOVES, START, flip_move, flip_sfen, random_game

from dlshogi_py import Board
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import format_move, parse_move

OPEN_KINGS = "4k4/9/9/9/9/9/9/9/4K4 b RB2G2S2N2L3Prb2g2s2n2l3p 1"


def after(game, move, question, *arguments):
    game.push(move)
    answer = question(game, *arguments)
    game.pop()
    return answer


def slow_checks(game):
    return [move for move in game.legal_moves() if after(game, move, type(game).in_check)]


def slow_mates(game, depth):
    return depth > 0 and any(after(game, move, slow_loses, depth - 1) for move in slow_checks(game))


def slow_loses(game, depth):
    return all(after(game, move, slow_mates, depth - 1) for move in game.legal_moves())


def assert_shortest_mate(game, depth):
    """Compare with the slow search, and return the length of the mate, or 0."""
    plies = next((n for n in range(1, depth + 1, 2) if slow_mates(game, n)), 0)
    mate = game.short_mate(depth)
    assert (mate[1] if mate else 0) == plies
    if mate:
        assert mate[0] in slow_checks(game)
        assert after(game, mate[0], slow_loses, plies - 1)
    return plies


def positions(seeds, plies):
    for seed in seeds:
        sfen = (START, MATSURI, MOST_MOVES, OPEN_KINGS)[seed % 4]
        board = Board(sfen)
        for usi in random_game(seed, plies, sfen):
            board.push(usi)
            yield board


def test_checking_moves_are_the_legal_moves_that_check():
    counter_checks = 0
    for board in positions(range(24), 200):
        game = game_of(board)
        expected = sorted(slow_checks(game))
        assert sorted(game.checking_moves()) == expected, board.sfen()
        counter_checks += board.in_check() and bool(expected)
    assert counter_checks > 0


@pytest.mark.slow
def test_short_mates_of_random_games():
    lengths = {assert_shortest_mate(game_of(board), 3) for board in positions(range(8), 80)}
    assert lengths == {0, 1, 3}


@pytest.mark.slow
def test_mates_in_one_of_many_positions():
    lengths = [assert_shortest_mate(game_of(board), 1) for board in positions(range(40), 200)]
    assert sum(lengths) > 100


def test_a_mate_in_which_the_moved_piece_uncovers_the_attack_on_a_flight():
    # The knight checks from 1c, and only by leaving 2e lets the lance check too and reach 2b.
    game = game_of(Board("6lkl/6p1p/9/9/7N1/9/9/9/K6L1 b - 1"))
    assert assert_shortest_mate(game, 1) == 1


@pytest.mark.slow
@pytest.mark.parametrize("plies", [3, 5])
def test_mate_problems(test_data, plies):
    lines = (test_data / f"mates/mate{plies}.jsonl").read_text().splitlines()
    games = [game_of(Board(json.loads(line)["sfen"])) for line in lines]
    assert len(games) == 500
    assert all(game.short_mate(plies) for game in games)
    assert max(assert_shortest_mate(game, plies) for game in games[::20]) == plies


@pytest.mark.parametrize(("depth", "plies"), [(0, 0), (1, 0), (2, 0), (3, 3), (4, 3), (7, 3)])
def test_depth_bounds_the_mate_and_the_shortest_is_returned(depth, plies):
    mate = game_of(Board("9/4k4/9/4P4/9/9/9/9/9 b 2G 1")).short_mate(depth)
    assert (mate[1] if mate else 0) == plies


def test_a_mate_that_needs_a_pawn_drop_is_none():
    assert game_of(Board("7nk/9/7S1/9/9/9/9/9/K8 b L 1")).short_mate(1)
    assert game_of(Board("7nk/9/7S1/9/9/9/9/9/K8 b P 1")).short_mate(1) is None


@pytest.mark.parametrize("flipped", [False, True])
def test_a_mate_that_only_a_declined_promotion_gives(flipped):
    sfen, usi = "7nk/7bp/9/9/6N2/9/9/9/1K7 b - 1", "3e2c"
    if flipped:
        sfen, usi = flip_sfen(sfen), flip_move(usi)
    move, plies = game_of(Board(sfen)).short_mate(3)
    assert (format_move(move), plies) == (usi, 1)


def test_a_mate_through_a_fourth_repetition_is_none():
    # Every mate starts with the rook's check on the first file, which is also part of the cycle.
    board = Board("6s1k/6l2/6S2/9/9/9/9/9/K7R w S 1")
    cycle = ["1a2a", "1i2i", "2a1a", "2i1i"]
    found = []
    for usi in (cycle * 3)[:-1]:
        board.push(usi)
        if usi == "2a1a":
            found.append(game_of(board).short_mate(3))
    assert found == [(parse_move("2i1i"), 3)] * 2 + [None]
