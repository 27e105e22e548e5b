import json
from functools import cache

import pytest
from support.games import random_game

from dlshogi_py import Board
from dlshogi_py.cli.main import run
from dlshogi_py.engine.mate_problems import solve_problem
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.dfpn import Solver
from dlshogi_py.rules.game import Game
from dlshogi_py.rules.notation import format_move

LANCE = "7l1/7pk/9/9/8+P/9/9/9/8L b 2r2b4g4s4n2l16p 1"
LONG = "4k4/9/9/9/9/9/9/9/9 b B4G2S9P2rb2s4n4l9p 1"


def solved(sfen, solver=None, nodes=10**6, **rules):
    game = game_of(Board(sfen))
    return solve_problem(solver or Solver(4 << 20), game, lambda done: done < nodes, **rules)


def text(solution):
    return " ".join(map(format_move, solution.line))


def test_futile_interpositions_are_left_out():
    assert (text(solved(LANCE)), solved(LANCE).shortest) == ("1e2d", True)
    assert len(solved(LANCE, composed=False).line) == 13


@cache
def attacker_mates(setup, plies):
    """The slow reference for composers' rules."""
    game = Game(*setup)
    return plies >= 1 and any(
        defender_loses(after(setup, move), plies - 1) for move in game.checking_moves()
    )


def after(setup, move):
    game = Game(*setup)
    game.push(move)
    return (*game.setup()[:3], 1)


@cache
def defender_loses(setup, plies):
    board, _, side, _ = setup
    for reply in Game(*setup).legal_moves():
        answered, square = after(setup, reply), reply & 127
        if attacker_mates(answered, plies - 1):
            continue
        if board[square] or answered[0][square] & 15 == 8:  # a capture, or the king's move
            return False
        hands = bytearray(answered[1])
        hands[7 * side + (answered[0][square] & 7) - 1] += 1  # the defender gets its piece back
        king = board.index(8 + 16 * side)

        def is_behind(origin, square=square, king=king):
            a, b = ((x // 9 - king // 9, x % 9 - king % 9) for x in (origin, square))
            return a[0] * b[1] == a[1] * b[0] and a[0] * b[0] + a[1] * b[1] > b[0] ** 2 + b[1] ** 2

        captures = [
            move
            for move in Game(*answered).checking_moves()
            if move & 127 == square and is_behind(move >> 7 & 127)
        ]
        if not any(
            defender_loses((after(answered, move)[0], bytes(hands), side, 1), plies)
            for move in captures
        ):
            return False
    return True


def test_composers_lengths_agree_with_the_reference():
    solver, differences = Solver(4 << 20), 0
    for seed in range(40):
        board = Board()
        for move in random_game(seed, 200):
            board.push(move)
            if board.move_number < 100:
                continue
            game = game_of(Board(board.sfen()))
            for plies in (1, 3) if board.move_number % 16 == 0 else (1,):
                verdict = solver.solve(game, plies, 10**7, composed=True)[0]
                assert (verdict == "mate") == attacker_mates(game.setup(), plies), board
                differences += verdict == "mate" and not game.short_mate(plies)
    assert differences > 3


def test_a_line_does_not_depend_on_earlier_problems(test_data):
    lines = (test_data / "mates/mate9.jsonl").read_text().splitlines()[:15]
    sfens, solver = [json.loads(line)["sfen"] for line in lines], Solver(4 << 20)
    forwards = [solved(sfen, solver, 20_000) for sfen in sfens]
    assert forwards == [solved(sfen, solver, 20_000) for sfen in sfens[::-1]][::-1]
    assert sum(found.result == "mate" for found in forwards) > 10


@pytest.mark.parametrize("plies", [3, 7, 11])
def test_real_mates_are_proved_shortest(test_data, plies):
    for line in (test_data / f"mates/mate{plies}.jsonl").read_text().splitlines()[:15]:
        found = solved(sfen := json.loads(line)["sfen"], composed=False)
        assert (len(found.line), found.shortest) == (plies, True)
        assert Board.from_usi(f"{sfen} moves {text(found)}").outcome().reason == "checkmate"


def mate(capsys, *arguments):
    assert run(["mate", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(("name", "plies"), [("kifu_for_iphone", 3), ("taichitsume", 7)])
def test_composed_problems_get_their_composers_lengths(test_data, capsys, name, plies):
    found = mate(capsys, test_data / f"records/kifu-for-js/{name}.kif")
    assert (len(found["line"]), found["shortest"]) == (plies, True)


def test_a_line_that_is_not_proved_shortest_says_so(test_data, capsys):
    path = test_data / "records/kifu-for-js/shogidokoro.kifu"
    assert run(["mate", str(path), "--nodes", "700000"]) == 0
    assert "(not proved shortest)" in capsys.readouterr().out


def test_the_command(tmp_path, capsys):
    assert mate(capsys, LANCE)["line"] == mate(capsys, *LANCE.split())["line"] == ["1e2d"]
    assert mate(capsys, "startpos")["result"] == "nomate"
    assert mate(capsys, LONG, "--nodes", "2000")["result"] == "timeout"
    (tmp_path / "a.sfen").write_text(f"{LANCE}\nposition startpos moves 7g7f\n")
    (tmp_path / "b.kif").write_text("not a record")
    found = mate(capsys, tmp_path)
    assert [(x["result"], x["sfen"][-5:]) for x in found["problems"]] == [
        ("mate", "16p 1"),
        ("nomate", "w - 2"),
    ]
    assert len(found["skipped"]) == 1
    assert run(["mate", LANCE, "--language", "ja"]) == 0
    assert capsys.readouterr().out.endswith("1手詰み: ▲２四と\n")
    for bad in (["7g7f"], [tmp_path / "b.kif"], [LANCE, "--seconds", "nan"]):
        assert run(["mate", *map(str, bad)]) == 2


def test_analyze_sends_a_problem_to_the_solver(capsys):
    assert run(["analyze", LANCE]) == 0
    assert capsys.readouterr().out.endswith("mate in 1: 1e2d\n")
    assert run(["analyze", LANCE, "--nodes", "10", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["best_move"], found["mate"], found["line"]) == ("1e2d", 1, ["1e2d"])
