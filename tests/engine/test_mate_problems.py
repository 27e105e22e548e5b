import json
import os
from pathlib import Path

import cshogi
import pytest
from support import brute_mates
from support.searches import MATE_IN_3

from dlshogi_py import Board
from dlshogi_py.cli.main import run
from dlshogi_py.engine.mate_problems import solve_problem
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.dfpn import Solver
from dlshogi_py.rules.notation import format_move

LANCE = "7l1/7pk/9/9/8+P/9/9/9/8L b 2r2b4g4s4n2l16p 1"
LONG = "4k4/9/9/9/9/9/9/9/9 b B4G2S9P2rb2s4n4l9p 1"


def solved(sfen, solver=None, nodes=10**6, composed=True):
    game = game_of(Board(sfen))
    return solve_problem(
        solver or Solver(4 << 20), game, lambda done: done < nodes, composed=composed
    )


def text(solution):
    return " ".join(map(format_move, solution.line))


def test_futile_interpositions_are_left_out():
    assert (text(solved(LANCE)), solved(LANCE).shortest) == ("1e2d", True)
    assert len(solved(LANCE, composed=False).line) == 13


@pytest.mark.slow
@pytest.mark.parametrize("composed", [True, False])
def test_a_brute_force_search_agrees_on_existence_and_length(composed):
    solver, mates, differences = Solver(4 << 20), 0, 0
    for seed in range(int(os.environ.get("DLSHOGI_PY_TEST_PROBLEMS", 120))):
        sfen = brute_mates.small_problem(seed)
        wanted = brute_mates.attack(sfen, 5, composed)
        found = solved(sfen, solver, 10**7 if wanted <= 5 else 3000, composed)
        if wanted <= 5:
            assert (len(found.line), found.shortest) == (wanted, True), sfen
            mates += 1
            differences += composed and wanted != brute_mates.attack(sfen, 5, False)
        else:
            assert not found.line or len(found.line) > 5, sfen
        if found.result == "nomate":
            assert not cshogi.DfPn(15, 5000).search(cshogi.Board(sfen)), sfen
    assert mates > 20 and (differences > 2 or not composed)


def test_an_interposed_piece_may_be_kept(capsys):
    found = mate(capsys, Path(__file__).with_name("kept-interposition.sfen"))["problems"]
    assert [(x["line"][0], len(x["line"]), x["shortest"]) for x in found] == [
        ("4c2c+", 7, True),
        ("2c1c+", 7, True),
    ]


def test_a_games_position_gets_the_games_rules_and_a_futile_interposition_is_named(capsys):
    sfen = "l+RB5l/4gsG2/2ks1pn2/4p1p1p/p1Pp1P3/1P2P3P/P2PnGN2/1+pGBK4/L7L b R2SN4P 75"
    found = mate(capsys, sfen)
    assert (found["line"], found["rules"]) == (["S*8d", "7c6d", "S*7c"], "game")
    assert not found["futile"]
    assert len(mate(capsys, LANCE, "--rules", "game")["line"]) == 13
    found = mate(capsys, LANCE)
    assert (found["rules"], found["futile"]) == ("composed", True)


def test_a_usi_line_with_its_solution_is_solved_from_the_start(tmp_path, capsys):
    (path := tmp_path / "a.usi").write_text(f"sfen {MATE_IN_3} moves 1f5b+ 4a5b S*4b\n")
    assert len(mate(capsys, path)["line"]) == len(mate(capsys, path.read_text())["line"]) == 3
    path.write_text(f"sfen {MATE_IN_3} moves 1f5b+ 4a5b\n")
    assert run(["mate", str(path)]) == 0
    said = capsys.readouterr()
    assert "mate in 1: S*4b" in said.out and "after a USI line's moves" in said.err


@pytest.mark.slow
def test_the_answer_comes_before_any_shortening(test_data):
    lines = (test_data / "mates/mate11.jsonl").read_text().splitlines()[:100]
    found = [solved(json.loads(line)["sfen"], nodes=10_000, composed=False) for line in lines]
    assert sum(x.result == "mate" for x in found) >= 95


@pytest.mark.slow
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


@pytest.mark.slow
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
    assert capsys.readouterr().out.endswith("1手詰み: ▲２四と (詰将棋のルール: 無駄合いを除く)\n")
    for bad in (["7g7f"], [tmp_path / "b.kif"], [LANCE, "--seconds", "nan"]):
        assert run(["mate", *map(str, bad)]) == 2


def test_analyze_sends_a_problem_to_the_solver(capsys):
    assert run(["analyze", LANCE]) == 0
    assert capsys.readouterr().out.endswith(
        "mate in 1: 1e2d (by composers' rules, without futile interpositions)\n"
    )
    assert run(["analyze", LANCE, "--nodes", "10", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["best_move"], found["mate"], found["line"]) == ("1e2d", 1, ["1e2d"])
