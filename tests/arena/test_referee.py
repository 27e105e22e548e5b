import cshogi
import pytest
from rsshogi.record import Record
from support.replay_match import rules_verdict
from support.searches import CAN_DECLARE, MATE_IN_1

from dlshogi_py import Board
from dlshogi_py.arena.game_files import csa_record
from dlshogi_py.arena.referee import GameRules, Referee, Result
from dlshogi_py.rules.notation import START_SFEN
from dlshogi_py.usi_client.spec import Limit

NODES = (Limit(nodes=1),) * 2


def refereed(position, moves, limits=NODES, **rules):
    referee = Referee(Board.from_usi(position), limits, GameRules(**rules))
    for move in moves.split():
        assert referee.result is None
        referee.play(move)
    return referee


@pytest.mark.parametrize(
    ("position", "moves", "rules", "result", "csa"),
    [
        (MATE_IN_1, "G*5b", {}, Result(0, "checkmate"), "%TORYO"),
        (MATE_IN_1, "G*5b", {"max_moves": 1}, Result(None, "move_limit"), "%JISHOGI"),
        ("startpos", "7g7f resign", {}, Result(0, "resignation"), "%TORYO"),
        ("startpos", "7g7f 7g7f", {}, Result(0, "illegal_move"), "%ILLEGAL_MOVE"),
        ("startpos", "5i5h 5a5b 5h5i 5b5a " * 3, {}, Result(None, "repetition"), "%SENNICHITE"),
        ("startpos", "win", {}, Result(1, "false_declaration"), "%ILLEGAL_MOVE"),
        (CAN_DECLARE, "win", {}, Result(0, "declaration"), "%KACHI"),
        (
            CAN_DECLARE,
            "win",
            {"entering_king_rule": "CSARule24"},
            Result(None, "declaration"),
            "%JISHOGI",
        ),
        (
            "4k4/9/9/9/9/9/9/9/K2R5 b - 1",
            "6i5i 5a6a 5i6i 6a5a " * 3,
            {},
            Result(1, "perpetual_check"),
            "%+ILLEGAL_ACTION",
        ),
    ],
)
def test_endings_and_their_records(position, moves, rules, result, csa):
    referee = refereed(position, moves, **rules)
    assert referee.result == result
    text = csa_record(referee, ["先手, 甲", "b"], "e", ["c"]).decode("cp932")
    assert text.splitlines()[-1] == csa
    record = Record.from_csa_str(text)
    assert [entry.move.to_usi() for entry in record.moves] == referee.board.moves
    assert record.init_position_sfen == Board.from_usi(position).sfen()
    winner = 0 if record.result.is_black_win() else 1 if record.result.is_white_win() else None
    assert winner == result.winner


def test_clocks():
    referee = refereed("startpos", "", (Limit(time=10, increment=2), Limit(byoyomi=1)), grace=0.1)
    referee.play("7g7f", 11.5)
    assert referee.go_arguments(1) == "btime 500 wtime 0 byoyomi 1000"
    referee.play("3c3d", 1.09)
    assert referee.go_arguments(0) == "btime 500 wtime 0 binc 2000 winc 0"
    assert referee.result is None
    referee.play("2g2f", 2.61)
    assert referee.result == Result(1, "time")


@pytest.mark.parametrize(
    ("scores", "result"),
    [
        ((900, -900), Result(0, "adjudication")),
        ((-900, 900), Result(1, "adjudication")),
        ((900, 900), None),
        ((900, None), None),
    ],
)
def test_adjudication_needs_both_sides_to_agree(scores, result):
    referee = refereed("startpos", "", adjudication=900)
    for ply, move in enumerate(["1g1f", "1c1d", "2g2f", "2c2d", "3g3f", "3c3d"]):
        assert referee.result is None
        referee.play(move, score=scores[ply % 2])
    assert referee.result == result


@pytest.mark.parametrize(
    ("name", "rules", "result"),
    [
        ("jishogi_kachi", {}, Result(1, "declaration")),
        ("max_moves_draw", {"max_moves": 256}, Result(None, "move_limit")),
        ("not_sennichite", {}, None),
        ("not_uchifuzume", {}, None),
        ("oute_sennichite", {}, Result(1, "perpetual_check")),
        ("oute_sennichite2", {}, Result(0, "perpetual_check")),
        ("oute_sennichite3", {}, Result(1, "perpetual_check")),
        ("uchifuzume", {}, Result(0, "illegal_move")),
    ],
)
def test_a_servers_rule_tests(test_data, name, rules, result):
    text = (test_data / f"server-games/shogi-server__{name}.csa").read_text("cp932")
    moves = [entry.move.to_usi() for entry in Record.from_csa_str(text).moves]
    moves += ["P*6d"] * (name == "uchifuzume")  # the server did not record the move that it refused
    referee = Referee(Board(), NODES, GameRules(**{"max_moves": 512} | rules))
    for move in [*moves, *["win"] * ("%KACHI" in text)]:
        if referee.result is None:
            referee.play(move)
    assert referee.result == result
    # The other libraries' view of the same final position.
    theirs = rules_verdict(START_SFEN, referee.board.moves, referee.rules.max_moves)
    by_rule = result and result.reason != "illegal_move"
    assert theirs == ((result.reason, result.winner) if by_rule else None)
    if result and result.reason == "illegal_move":
        legal = map(cshogi.move_to_usi, cshogi.Board(referee.board.sfen()).legal_moves)
        assert moves[len(referee.board.moves)] not in legal
