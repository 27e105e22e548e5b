import json
from pathlib import Path

import pytest
from support.searches import MATE_IN_3

from dlshogi_py import Board
from dlshogi_py.cli.main import run
from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.skips import refuse
from dlshogi_py.data.text.kif_writer import kif_text, with_variations
from dlshogi_py.engine.tools.review import Verdict, read_game, summaries
from dlshogi_py.rules.notation import format_move, parse_move

# White leaves its bishop to be taken for nothing.
GAME = "position startpos moves 7g7f 3c3d 2g2f 3a4b 8h2b+\n"


@pytest.mark.slow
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
    assert again.count("変化：4手") == again.count("*The engine's line") == 1
    assert [again.count(x) for x in ("Black's win rate", "【悪手】", "Better", "*mine")] == [
        5,
        1,
        1,
        1,
    ]


@pytest.mark.slow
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
        ([tmp_path, "--game", "1"], "not a folder"),
        ([tmp_path, "-o", "a.kif"], "the output is a folder too"),
    ):
        assert run(["analyze", *map(str, arguments)]) == 2
        assert cause in capsys.readouterr().err


def test_the_points_shown_stay_below_the_next_mark():
    losses = (0.05, 0.099, 0.1, 0.199, 0.2)
    points = [Verdict(1, "black", "7g7f", 0.5, loss, None, ()).points for loss in losses]
    assert points == [5, 9, 10, 19, 20]


def lines_of(text, folder):
    """Every line of play in a KIF. As in a GUI, a variation branches from the line before it."""
    head, *variations = text.split("\n変化：")
    rows = [row for row in head.splitlines() if not row.startswith(("*", "まで"))][:-1]
    start = next(i for i, row in enumerate(rows) if row.startswith("手数--")) + 1
    lines = []
    for variation in variations:
        number, *moves = (row for row in variation.splitlines() if row[:1] not in ("", "*"))
        rows = rows[: start + int(number[:-1]) - 1] + moves
        (folder / "line.kifu").write_text("\n".join(rows), "utf-8")
        lines.append(" ".join(map(format_move, read_game(folder / "line.kifu", None).moves)))
    return lines


def test_new_variations_go_between_the_records_own(tmp_path):
    (tmp_path / "a.kifu").write_text(
        "手合割：平手\n1 ７六歩(77)\n2 ３四歩(33)\n3 ２二角成(88)\n4 同　銀(31)\n5 投了\n"
        "変化：2手\n2 ８四歩(83)\n3 ２六歩(27)\n変化：3手\n3 ６八銀(79)\n",
        "utf-8",
    )
    ours = {1: ["2g2f"], 2: ["4c4d", "8h4d"], 4: ["8b2b"]}
    ours = {ply: list(map(parse_move, line)) for ply, line in ours.items()}
    text = kif_text(with_variations(read_game(tmp_path / "a.kifu", None), ours, "mine"))
    assert "   4 同　飛(82)" in text
    assert lines_of(text, tmp_path) == [
        "7g7f 3c3d 8h2b+ 8b2b",
        "7g7f 8c8d 2g2f",
        "7g7f 8c8d 7i6h",
        "7g7f 4c4d 8h4d",
        "2g2f",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("move", "missed"), [("9i9h", 3), ("S*5b", 3), ("1f5b+", None)])
def test_a_missed_mate_has_its_length_and_its_line(tmp_path, monkeypatch, capsys, move, missed):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.usi").write_text(f"position sfen {MATE_IN_3} moves {move}")
    assert run(["analyze", "a.usi", "--nodes", "20", "--threads", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["moves"][0]["missed_mate"] == missed
    assert report["players"][0]["missed_mates"] == bool(missed) == bool(report["moves"][0]["mark"])
    text = (tmp_path / "a.analysis.kif").read_text("cp932")
    assert ("misses a mate in 3" in text) == bool(missed)
    for line in lines_of(text, tmp_path):
        assert Board.from_usi(f"{MATE_IN_3} moves {line}").outcome().reason == "checkmate"


@pytest.mark.slow
def test_a_folder_is_reviewed_and_each_player_summed_up(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (games := tmp_path / "games").mkdir()
    moves = "PI\n+\n+7776FU\n-3334FU\n+2726FU\n-3142GI\n+8822UM\n%TORYO\n"
    (games / "a.csa").write_text(f"N+$x^$\nN-Ben\n{moves}")
    (games / "A.usi").write_text(GAME)
    (games / "b.csa").write_text(f"N+Cho\nN-Ben\n{moves}")
    (games / "notes.txt").write_text("to do")
    for _ in range(2):  # the second time, the first reviews are in the folder
        assert run(["analyze", "games", "-o", "games", "--nodes", "60", "--json"]) == 0
        out, err = capsys.readouterr()
        report = json.loads(out)
        names = [Path(game["output"]).name for game in report["games"]]
        assert names == ["A.analysis.kif", "a-2.analysis.kif", "b.analysis.kif"]
        assert err.count("skipped") == 1
    players = {x["name"]: (x["games"], x["moves"], x["blunders"]) for x in report["players"]}
    assert (players["Ben"], players["$x^$"], players["White"]) == ((2, 4, 2), (1, 3, 0), (1, 2, 1))


def test_a_players_figures():
    verdicts = [
        Verdict(1, "black", "7g7f", 0.5, 0.0, None, (), is_best=True),
        Verdict(2, "white", "3c3d", 0.5, 0.06, "inaccuracy", ()),
        Verdict(3, "black", "2g2f", 0.5, 0.3, "blunder", (), missed_mate=5),
    ]
    first, second = summaries([(("A", "B"), verdicts)])
    assert (first.agreement, first.mean_loss, first.blunders, first.missed_mates) == (
        0.5,
        0.15,
        1,
        1,
    )
    assert (second.name, second.agreement, second.inaccuracies) == ("B", 0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("locale", "flags", "japanese"),
    [
        ("ja_JP.UTF-8", [], True),
        ("C", ["--language", "ja"], True),
        ("ja", ["--language=en"], False),
    ],
)
def test_japanese(tmp_path, monkeypatch, capsys, locale, flags, japanese):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LC_ALL", locale)
    assert run(["analyze", "startpos moves 7g7f 3c3d 8h2b+", "--nodes", "20", *flags]) == 0
    out = capsys.readouterr().out
    assert [x in out for x in ("△同　銀", "先手の持駒：角", "最善手")] == [japanese] * 3
    (tmp_path / "game.usi").write_text(GAME)
    assert run(["analyze", "game.usi", "--nodes", "60", *flags]) == 0
    assert ("△４二銀  悪手" in capsys.readouterr().out) == japanese
    assert ("*先手の勝率" in (tmp_path / "game.analysis.kif").read_text("cp932")) == japanese
