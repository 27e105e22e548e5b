import copy
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.games import MATSURI, START, TWO_PIECE_HANDICAP, flip_sfen

from dlshogi_py import Board, Outcome, UserError
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.game import MAX_PLIES

KINGS = "4k4/9/9/9/9/9/9/9/4K4"


@pytest.mark.parametrize(
    ("sfen", "cause"),
    [
        ("", "expected a board"),
        (f"{KINGS} b", "expected a board"),
        (f"{KINGS} b - 1 7g7f", "expected a board"),
        (f"{KINGS} B - 1", "not b or w"),
        (f"{KINGS} b - -3", "move number"),
        (f"{KINGS} b - 99999999999", "move number"),
        (f"{KINGS} b - \uff11", "move number"),
        (f"{KINGS}/9 b - 1", "9 ranks"),
        ("4k4/9/4K4 b - 1", "9 ranks"),
        ("4k5/9/9/9/9/9/9/9/4K4 b - 1", "rank 1 does not have 9"),
        ("4k4/9/9/9/9/9/9/9/4K3 b - 1", "rank 9 does not have 9"),
        ("4k4/9/4x4/9/9/9/9/9/4K4 b - 1", "'x' in rank 3"),
        ("4k4/9/+G8/9/9/9/9/9/4K4 b - 1", r"'\+G' in rank 3"),
        ("4k4/9+/9/9/9/9/9/9/4K4 b - 1", r"'\+' in rank 2"),
        (f"{KINGS} b K 1", "hands"),
        (f"{KINGS} b 0P 1", "hands"),
        (f"{KINGS} b P2 1", "hands"),
        (f"{KINGS} b 256P 1", "hands"),
        (f"{KINGS} b 99P99P99P 1", "more pieces"),
        (f"{KINGS} b 10P9p 1", "more pieces"),
        ("+R3k4/9/9/9/9/9/9/9/4K4 w Rr 1", "more pieces"),
        ("9/9/9/9/9/9/9/9/9 b - 1", "no king"),
        ("4k4/9/9/9/9/9/9/9/3KK4 b - 1", "two kings"),
        ("4k4/9/P8/9/P8/9/9/9/4K4 b - 1", "two unpromoted pawns"),
        ("P3k4/9/9/9/9/9/9/9/4K4 b - 1", "never move"),
        ("4k4/N8/9/9/9/9/9/9/4K4 b - 1", "never move"),
        ("4k4/9/9/9/9/9/9/9/l3K4 b - 1", "never move"),
        ("4k4/4G4/9/9/9/9/9/9/4K4 b - 1", "not to move is in check"),
        ("4k4/4K4/9/9/9/9/9/9/9 b - 1", "not to move is in check"),
        ("R3k3R/4G4/9/9/9/9/9/9/4K4 w - 1", "more than two"),
    ],
)
def test_a_bad_sfen_is_refused_with_its_cause(sfen, cause):
    with pytest.raises(UserError, match=f"^bad SFEN .*: .*{cause}"):
        Board(sfen)


@pytest.mark.parametrize(
    ("written", "read"),
    [("b -", "b - 1"), ("b - 0", "b - 1"), ("\tw  pP1GP 007\r\n", "w G2Pp 7")],
)
def test_loose_sfen(written, read):
    assert Board(f"{KINGS} {written}").sfen() == f"{KINGS} {read}"


def assert_playable(board):
    sfen = board.sfen()
    assert Board(sfen).sfen() == sfen
    for usi in board.legal_moves():
        board.push(usi)
        assert game_of(Board(board.sfen())).key == game_of(board).key
        board.pop()
    assert board.sfen() == sfen


@given(
    st.integers(0, len(MATSURI)), st.integers(0, 2), st.text("PLNKRpnkb+/129 w-\0\n", max_size=2)
)
def test_an_edited_sfen_is_playable_or_a_one_line_error(place, cut, text):
    try:
        board = Board(MATSURI[:place] + text + MATSURI[place + cut :])
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert_playable(board)


@pytest.mark.slow
@given(st.text())
def test_arbitrary_text_is_a_short_error(text):
    for read in (Board, Board.from_usi, Board().push):
        with pytest.raises(UserError) as caught:
            read("?" + text * 50)
        assert "\n" not in str(caught.value)
        assert len(str(caught.value)) < 3000


def test_every_hcp_one_bit_away_is_playable_or_an_error():
    number = int.from_bytes(Board(MATSURI).hcp(), "little")
    refused = 0
    for bit in range(256):
        try:
            board = Board.from_hcp((number ^ 1 << bit).to_bytes(32, "little"))
        except UserError:
            refused += 1
        else:
            assert Board.from_hcp(board.hcp()).sfen() == board.sfen() != MATSURI
    assert 0 < refused < 256


@pytest.mark.parametrize("hcp", [b"", bytes(31), bytes(32), b"\xff" * 32, bytes(33)])
def test_a_bad_hcp(hcp):
    with pytest.raises(UserError, match="hcp"):
        Board.from_hcp(hcp)


def test_published_encodings():
    assert Board().hcp().hex() == "58a449210cd757217e8e4d212caf427814c2ab109e4d212cd75f213e8e49210c"
    assert [Board().move_label(usi) for usi in ("7g7f", "2h7h")] == [59, 304]
    board = Board("R8/9/9/9/9/9/9/8k/4K4 b BG 1")
    assert [board.move_label(usi) for usi in ("9a1a+", "B*5e", "G*5e")] == [1134, 1984, 2146]


@pytest.mark.parametrize("usi", ["", "7g7", "7G7F", "7g7f ", "7g7f\n", "0a1a", "K*5e", "P*5e+"])
def test_text_that_is_no_move(usi):
    with pytest.raises(UserError, match="not a USI move"):
        Board().push(usi)


@pytest.mark.parametrize(
    "usi",
    [
        pytest.param("5h4h", id="pinned"),
        pytest.param("5i6i", id="into check"),
        pytest.param("9b9a", id="pawn left on the last rank"),
        pytest.param("1d2b", id="knight left on the second rank"),
        pytest.param("5h5g+", id="gold promoting"),
        pytest.param("P*9e", id="second pawn on a file"),
        pytest.param("L*1a", id="lance dropped on the last rank"),
        pytest.param("N*1b", id="knight dropped on the second rank"),
        pytest.param("S*3e", id="not in hand"),
        pytest.param("L*5c", id="drop on a piece"),
        pytest.param("5c5d", id="the opponent's piece"),
        pytest.param("3g3f", id="empty square"),
    ],
)
def test_an_illegal_move_changes_nothing(usi):
    sfen = "4k4/P8/3rr4/8N/9/9/9/4G4/4K4 b NLP 1"
    board = Board(sfen)
    for use in (board.push, board.move_label):
        with pytest.raises(UserError, match="is illegal in 4k4/"):
            use(usi)
    assert (board.sfen(), board.moves) == (sfen, [])


def test_of_all_16_bit_moves_only_the_legal_ones_pass():
    game = game_of(Board(MATSURI))
    assert [move for move in range(1 << 16) if game.is_legal(move)] == sorted(game.legal_moves())
    for use in (game.push, game.label):
        with pytest.raises(UserError, match="illegal"):
            use(0xFFFF)


def test_nothing_to_take_back():
    with pytest.raises(UserError, match="no move to take back"):
        Board().pop()


def test_a_game_has_a_length_limit():
    board = Board.from_usi("startpos moves" + " 2h3h 8b7b 3h2h 7b8b" * (MAX_PLIES // 4))
    with pytest.raises(UserError, match="limited to 10000"):
        board.push("7g7f")
    assert board.move_number == MAX_PLIES + 1


@pytest.mark.parametrize("start", ["position startpos", "startpos", f"sfen {START}", START])
def test_usi_positions(start):
    assert Board.from_usi(start).usi() == Board.from_usi(f"{start} moves").usi()
    board = Board.from_usi(f"{start} moves 7g7f 3c3d 8h2b+")
    assert board.usi() == "position startpos moves 7g7f 3c3d 8h2b+"
    assert (board.turn, board.move_number) == ("white", 4)


def test_usi_errors_name_the_place():
    with pytest.raises(UserError, match="move 2 of the list: 7f7e is illegal"):
        Board.from_usi("startpos moves 7g7f 7f7e")
    with pytest.raises(UserError, match="expected 'moves'"):
        Board.from_usi("startpos 7g7f")


@pytest.mark.parametrize(
    "clone", [Board.copy, copy.copy, copy.deepcopy, lambda b: pickle.loads(pickle.dumps(b))]
)
def test_a_copy_has_its_own_history(clone):
    text = f"position sfen {TWO_PIECE_HANDICAP} moves 6a5b 7g7f"
    board = Board.from_usi(text)
    twin = clone(board)
    board.pop()
    board.push("2g2f")
    assert twin.usi() == text
    assert [twin.pop(), twin.pop(), twin.sfen()] == ["7g7f", "6a5b", TWO_PIECE_HANDICAP]


@pytest.mark.parametrize("flipped", [False, True])
def test_a_problem_with_one_king(flipped):
    sfen = "4k4/9/4P4/9/9/9/9/9/9 b G2r2b3g4s4n4l17p 1"
    board = Board(flip_sfen(sfen) if flipped else sfen)
    assert len(board.legal_moves()) == 79 + 2
    assert_playable(board)
    input1, _ = board.features(nyugyoku=True)
    assert (input1[7].sum(), input1[38].sum()) == (0, 1)
    assert board.declaration() is None
    with pytest.raises(UserError, match="one king"):
        board.hcp()
    attacker = board.turn
    board.push("G*5h" if flipped else "G*5b")
    assert board.outcome() == Outcome(attacker, "checkmate")


def test_a_side_without_a_king_cannot_be_checked():
    game = game_of(Board("9/9/4p4/9/9/9/9/9/4K4 b RGP 1"))
    assert (game.checking_moves(), game.short_mate(3)) == ([], None)
    assert len(game.legal_moves()) == 5 + 79 + 79 + 70


def test_planes_are_the_same_for_either_colour():
    ours, theirs = Board(MATSURI).features(), Board(flip_sfen(MATSURI)).features()
    assert [(planes.shape, planes.dtype) for planes in ours] == [
        ((62, 9, 9), np.float32),
        ((57, 9, 9), np.float32),
    ]
    assert all(np.array_equal(a, b) for a, b in zip(ours, theirs, strict=True))


def test_diagram():
    lines = str(Board(MATSURI)).splitlines()
    assert lines[0] == "White's hand: gsn5p"
    assert lines[1] == "  9  8  7  6  5  4  3  2  1"
    assert lines[3] == "  .  .  .  .  . +P  .  g  k  b"
    assert lines[-2:] == ["Black's hand: RG", "Move 1, White to play"]


@pytest.mark.parametrize(
    "position",
    ["startpos moves 7g7f 3c3d 8h2b+ 3a2b B*4e", "4k4/9/4P4/9/9/9/9/9/9 b G17p 1 moves G*5b"],
)
def test_a_notebook_gets_a_picture_with_the_last_move_marked(position):
    board = Board.from_usi(position)
    assert ElementTree.fromstring(board._repr_svg_()).tag.endswith("svg")
    assert board.svg() != Board(board.sfen()).svg() != Board().svg()
