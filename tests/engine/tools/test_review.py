import json
from pathlib import Path

from dlshogi_py.cli.main import run
from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.skips import refuse
from dlshogi_py.engine.tools.review import Verdict

# White leaves its bishop to be taken for nothing.
GAME = "position startpos moves 7g7f 3c3d 2g2f 3a4b 8h2b+\n"


def test_a_blunder_is_marked_in_a_kif_that_reads_back(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "game.usi").write_text(GAME)
    assert run(["analyze", "game.usi", "--nodes", "200", "--threads", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [move["mark"] for move in report["moves"]] == [None, None, None, "blunder", None]
    assert report["moves"][2]["black_win_rate"] < 0.65 < report["moves"][3]["black_win_rate"]
    ((*_, written),) = iter_records(tmp_path / "game.analysis.kif", refuse)
    assert written.length == 5 and written.scores[3] < -400 < 400 < written.scores[4]
    assert "*【悪手】blunder" in (tmp_path / report["output"]).read_text("cp932")
    assert (tmp_path / report["picture"]).read_bytes().startswith(b"\x89PNG")

    first = tmp_path / report["output"]
    first.write_text(first.read_text("cp932").replace("*【悪手】", "*mine\n*【悪手】"), "cp932")
    assert run(["analyze", str(first), "--nodes", "200", "--threads", "1", "-o", "again.kif"]) == 0
    again = (tmp_path / "again.kif").read_text("cp932")
    assert [again.count(x) for x in ("Black's win rate", "【悪手】", "Better", "*mine")] == [
        5,
        1,
        1,
        1,
    ]


def test_a_diagram_alone_is_a_position_and_its_moves_keep_their_numbers(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    case = Path(__file__).parents[2] / "data/cases/move-count-line.kif"
    (tmp_path / "a.bod").write_text(case.read_text("utf-8").partition("手数--")[0], "utf-8")
    flags = ["--nodes", "20", "--threads", "1", "--json"]
    assert run(["analyze", "a.bod", *flags]) == 0
    assert "3c3d" in [x["move"] for x in json.loads(capsys.readouterr().out)["candidates"]]
    assert run(["analyze", "a.bod", "-o", "a.kif"]) == 2
    assert "has no moves to mark" in capsys.readouterr().err
    assert run(["analyze", str(case), "-o", "a.kif", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["moves"][0]["number"] == 2
    assert "   2 ３四歩" in (tmp_path / "a.kif").read_text("cp932")


def test_refusals(tmp_path, capsys):
    (path := tmp_path / "games.usi").write_text(2 * GAME)
    for arguments, cause in (
        ([path], "choose one with --game"),
        ([path, "--game", "3"], "has no game 3: it holds 2"),
        ([path, "--game", "2", "-o", "a.csa"], "the output is a .kif"),
        ([tmp_path / "missing.kif"], "cannot be read"),
        (["startpos", "-o", "a.kif"], "go with a record"),
        ([tmp_path], "is a folder"),
    ):
        assert run(["analyze", *map(str, arguments)]) == 2
        assert cause in capsys.readouterr().err


def test_the_points_shown_stay_below_the_next_mark():
    losses = (0.05, 0.099, 0.1, 0.199, 0.2)
    points = [Verdict(1, "black", "7g7f", 0.5, loss, None, ()).points for loss in losses]
    assert points == [5, 9, 10, 19, 20]
