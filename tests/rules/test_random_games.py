"""Seeded random games, against two other implementations and against our own invariants."""

import cshogi
import cshogi.dlshogi
import numpy as np
import pytest
import shogi
from support.games import MATSURI, MOST_MOVES, START, TWO_PIECE_HANDICAP, hcp_of, random_game

from dlshogi_py import Board
from dlshogi_py.rules.board import game_of

SPARSE = "4k4/9/9/9/9/9/9/9/4K4 b RBGSNL2Prbgsnl2p 1"
GAMES = list(enumerate([START] * 4 + [MATSURI, MOST_MOVES, TWO_PIECE_HANDICAP, SPARSE] * 2))


@pytest.fixture
def cshogi_planes():
    def planes(board, nyugyoku):
        cshogi.dlshogi.use_nyugyoku_features(nyugyoku)
        input1 = np.zeros((62, 9, 9), np.float32)
        input2 = np.zeros((119 if nyugyoku else 57, 9, 9), np.float32)
        cshogi.dlshogi.make_input_features(board, input1, input2)
        return input1, input2

    yield planes
    cshogi.dlshogi.use_nyugyoku_features(False)


@pytest.mark.parametrize(("seed", "sfen"), GAMES)
def test_agrees_with_cshogi(seed, sfen, cshogi_planes):
    ours, theirs = Board(sfen), cshogi.Board(sfen)
    for usi in random_game(seed, 200, sfen):
        assert ours.sfen() == theirs.sfen()
        assert ours.in_check() == theirs.is_check()
        assert ours.hcp() == hcp_of(theirs)
        expected = sorted(
            (cshogi.move_to_usi(move), cshogi.dlshogi.make_move_label(move, theirs.turn))
            for move in theirs.legal_moves
        )
        assert sorted((move, ours.move_label(move)) for move in ours.legal_moves()) == expected
        for nyugyoku in (False, True):
            planes = zip(
                ours.features(nyugyoku=nyugyoku), cshogi_planes(theirs, nyugyoku), strict=True
            )
            assert all(np.array_equal(*pair) for pair in planes), ours.sfen()
        ours.push(usi)
        theirs.push_usi(usi)
    assert bool(ours.legal_moves()) == bool(len(theirs.legal_moves))


@pytest.mark.parametrize(("seed", "sfen"), GAMES[:8])
def test_our_games_replay_in_python_shogi(seed, sfen):
    rng = np.random.default_rng(seed)
    ours, theirs = Board(sfen), shogi.Board(sfen)
    while len(ours.moves) < 150 and (legal := ours.legal_moves()):
        usi = legal[rng.integers(len(legal))]
        assert theirs.is_legal(shogi.Move.from_usi(usi)), f"{usi} in {ours.sfen()}"
        ours.push(usi)
        theirs.push_usi(usi)
        assert ours.sfen() == theirs.sfen()
    assert theirs.is_checkmate() == (ours.in_check() and not ours.legal_moves())


def snapshot(board):
    game = game_of(board)
    return board.sfen(), game.key, game.legal_moves(), game.packed_features(119)


@pytest.mark.parametrize(("seed", "sfen"), GAMES)
def test_making_and_unmaking_equal_a_fresh_board(seed, sfen):
    board = Board(sfen)
    trail = []
    for usi in random_game(seed, 200, sfen):
        trail.append((usi, snapshot(board)))
        board.push(usi)
        assert snapshot(board) == snapshot(Board(board.sfen()))
    for usi, before in reversed(trail):
        assert board.pop() == usi
        assert snapshot(board) == before


def test_keys_are_equal_exactly_when_positions_are():
    pairs = set()
    for seed, sfen in GAMES:
        board = Board(sfen)
        for usi in random_game(seed, 200, sfen):
            board.push(usi)
            pairs.add((game_of(board).key, board.sfen().rsplit(" ", 1)[0]))
    for rest in ("b P", "w P", "b p", "b 2P", "b Pp", "b L", "b -"):
        sfen = f"4k4/9/9/9/9/9/9/9/4K4 {rest}"
        pairs.add((game_of(Board(sfen)).key, sfen))
    keys, positions = zip(*pairs, strict=True)
    assert len(set(keys)) == len(set(positions)) == len(pairs) > 1000
