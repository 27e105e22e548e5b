"""A position that was played before the root ends a line only where the rules end the game."""

import random
from itertools import islice
from pathlib import Path

import pytest
from support.games import random_game
from support.searches import by_move, load_engine, searched

from dlshogi_py import Board, Engine
from dlshogi_py.engine.limits import Control
from dlshogi_py.engine.player import decide
from dlshogi_py.engine.search.audit import check_tree
from dlshogi_py.engine.search.report import root_moves
from dlshogi_py.generate.selfplay.game_state import GameState
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import format_move

HERE = Path(__file__).parent
HISTORIES = (HERE / "repetitions.usi").read_text().splitlines()
FOURTH_CHECK = (HERE / "fourth-check.usi").read_text().strip()
# White's answer to a check from 6i5i can bring the first position about for the fourth time.
REPLY_COMPLETES = "3k5/9/9/9/9/9/9/9/K3R4 b - 1 moves" + " 5i6i 6a5a 6i5i 5a6a" * 2 + " 5i6i 6a5a"
SHUFFLE = "5i5h 5a5b 5h5i 5b5a"


@pytest.fixture(scope="module")
def engine():
    with Engine(options={"Threads": 1, "USI_Hash": 32, "ReuseSubtree": False}) as made:
        yield made


@pytest.mark.slow
@pytest.mark.parametrize("position", HISTORIES)
def test_a_history_changes_neither_the_score_nor_a_good_move(engine, position):
    board = Board.from_usi(position)
    found, fresh = (engine.analyze(x, nodes=1500) for x in (board, Board(board.sfen())))
    assert found.win_rate == pytest.approx(fresh.win_rate, abs=0.06)
    if position in HISTORIES[:2]:
        assert found.best_move == fresh.best_move
    if position == HISTORIES[0]:
        assert found.best_move == "7h6g"


def checks_and_back():
    """A position with a short mate, and a check, a king's move and a check back that pass it by.

    The fourth move then returns to that position.
    """
    for seed in range(400):
        board = Board()
        for move in random_game(seed, 200):
            board.push(move)
            game = game_of(Board(board.sfen()))
            if board.move_number < 60 or not game.short_mate(3):
                continue
            for check in game.checking_moves():
                game.push(check)
                for reply in game.legal_moves():
                    back = [(x & 127) << 7 | x >> 7 & 127 for x in (check, reply)]
                    trial = game.copy()
                    for step in (reply, *back):
                        if not trial.is_legal(step):
                            break
                        trial.push(step)
                    if trial.key == game_of(board).key and len(trial.history()) == 4:
                        yield board.sfen(), list(map(format_move, trial.history()))
                game.pop()


@pytest.mark.slow
def test_with_and_without_the_history_the_search_agrees_on_who_is_mated():
    cases = list(islice(checks_and_back(), 0, 400, 10))
    assert len(cases) == 40
    for sfen, cycle in cases:
        now = f"{sfen} moves {' '.join(cycle[:3])}"
        kept = None
        for plies in range(3):  # as after pondering, each search is below the last one's root
            kept = searched(f"{sfen} moves {' '.join(cycle[:plies])}", 300, search=kept)
        for search in (
            searched(Board.from_usi(now).sfen(), 1500, temperature=100.0),
            searched(now, 1500, temperature=100.0),
            searched(now, 1500, search=kept),
        ):
            check_tree(search, True)
            back = by_move(search)[cycle[3]]
            assert back.visits == 0 or back.proven[:2] == ("loss", "mate"), now
        allowed = searched(now, 50, root_moves=(back.move,))
        assert root_moves(allowed)[0].proven[:2] == ("loss", "mate"), now


@pytest.mark.slow
def test_a_kept_tree_forgets_a_cycle_that_now_begins_at_its_root():
    start = "3k5/9/9/9/9/9/9/9/K3R4 b - 1"
    search = searched(start, 30_000, temperature=100.0, leaf_mate_depth=0)
    for plies in (1, 2, 3, 4):
        position = f"{start} moves " + " ".join(["5i6i", "6a5a", "6i5i", "5a6a"][:plies])
        searched(position, 20_000, search=search, temperature=100.0, leaf_mate_depth=0)
        check_tree(search, True)
        assert not any(found.proven for found in root_moves(search)), plies


@pytest.mark.parametrize(("cycles", "ends"), [(0, False), (1, False), (2, True)])
def test_only_the_fourth_occurrence_is_a_draw(cycles, ends):
    position = f"startpos moves {f'{SHUFFLE} ' * cycles}5i5h 5a5b 5h5i"
    found = by_move(searched(position, 3000, temperature=100.0, draw_values=(0.9, 0.2)))["5b5a"]
    assert found.visits and (found.proven is not None) == ends
    assert not ends or (found.proven.result, found.win_rate) == ("draw", pytest.approx(0.2))


def test_the_side_that_is_ahead_values_a_repeat_below_the_same_move_afresh(engine):
    board = Board.from_usi(
        "lnsgkgsnl/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1 moves 5a5b 5i5h 5b5a"
    )
    rates = [
        next(x.win_rate for x in engine.analyze(b, nodes=3000).candidates if x.move == "5h5i")
        for b in (board, Board(board.sfen()))
    ]
    assert 0.5 < rates[0] < rates[1] - 0.03


@pytest.mark.parametrize(("position", "foul"), [(FOURTH_CHECK, "2i1i"), (REPLY_COMPLETES, "6i5i")])
def test_no_level_or_random_move_is_a_foul(position, foul):
    board = Board.from_usi(position)
    assert foul in board.legal_moves()
    assert foul not in by_move(searched(position, 1))
    for options in ({"Level": 1}, {"Level": 5}, {"Random_Ply": 99, "Random_Cutoff": 1000}):
        loaded = load_engine(**options, Resign_Threshold=0)
        for seed in range(40):
            assert decide(loaded, board, Control(nodes=4), rng=random.Random(seed)).move != foul


@pytest.mark.parametrize(("position", "foul"), [(FOURTH_CHECK, "2i1i"), (REPLY_COMPLETES, "6i5i")])
def test_no_book_move_is_a_foul(tmp_path, position, foul):
    board, book = Board.from_usi(position), tmp_path / "book.db"
    book.write_text(f"#YANEURAOU-DB2016 1.00\nsfen {board.sfen()}\n{foul} none 0 1 1\n")
    loaded = load_engine(OwnBook=True, Book_File=str(book), Resign_Threshold=0)
    assert decide(loaded, Board(board.sfen()), Control(nodes=4)).note == f"book move {foul}"
    assert decide(loaded, board, Control(nodes=4)).move != foul


def test_no_random_opening_is_a_foul():
    settings = SelfplaySettings(random_moves=1)
    states = [GameState(number, settings, [REPLY_COMPLETES]) for number in range(200)]
    moves = {state.board.moves[-1] for state in states}
    useful = game_of(Board.from_usi(REPLY_COMPLETES)).useful_moves()
    assert moves == set(map(format_move, useful)) - {"6i5i"}
