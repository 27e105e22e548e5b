import signal
import subprocess
import sys

import pytest
from support.games import MATSURI, MOST_MOVES, START, flip_sfen

from dlshogi_py import Board, UserError
from dlshogi_py.rules.board import game_of


@pytest.mark.parametrize(
    ("sfen", "counts"),
    [
        (START, [1, 30, 900, 25_470, 719_731, 19_861_490]),
        (MATSURI, [1, 207, 28_684, 4_809_015]),
        (flip_sfen(MATSURI), [1, 207, 28_684, 4_809_015]),
        (MOST_MOVES, [1, 593, 105_677, 53_393_368]),
        (flip_sfen(MOST_MOVES), [1, 593, 105_677]),
    ],
)
def test_all_legal_moves(sfen, counts):
    board = Board(sfen)
    before = board.sfen()
    assert [game_of(board).perft(depth) for depth in range(len(counts))] == counts
    assert board.sfen() == before


def useful_leaves(game, depth):
    moves = game.useful_moves()
    if depth == 1:
        return len(moves)
    leaves = 0
    for move in moves:
        game.push(move)
        leaves += useful_leaves(game, depth - 1)
        game.pop()
    return leaves


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sfen", "counts"),
    [
        (START, [30, 900, 25_440, 718_565, 19_778_301]),
        (MATSURI, [198, 27_185, 4_280_496]),
        (MOST_MOVES, [562, 99_892, 47_480_517]),
    ],
)
def test_dlshogis_reduced_generator(sfen, counts):
    game = game_of(Board(sfen))
    assert [useful_leaves(game, depth + 1) for depth in range(len(counts))] == counts


@pytest.mark.parametrize("depth", [-1, 64, 10**6, 10**30])
def test_a_depth_that_would_overflow_the_stack_is_refused(depth):
    game = game_of(Board())
    for search in (game.perft, game.short_mate):
        with pytest.raises(UserError, match="from 0 to 63"):
            search(depth)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_a_signal_stops_a_long_count_and_leaves_the_board_whole():
    # In a process of its own, so that a stray signal cannot end the test runner.
    program = """
import signal
from dlshogi_py.rules.board import Board, game_of
board = Board()
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    game_of(board).perft(12)
except KeyboardInterrupt:
    print(board.sfen(), game_of(board).perft(2))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert done.stdout.decode() == f"{START} 900\n"
