"""What a player saw in a GUI, and read in a review."""

import json
import re
import shutil
import sys
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text
from review_marks import OPENINGS, reviewed
from support.searches import MATE_IN_3, load_engine
from usi_process import UsiProcess

from dlshogi_py import Analysis, Board, Candidate, UserError, bundled
from dlshogi_py.cli.main import run
from dlshogi_py.engine import stopper
from dlshogi_py.engine.limits import GUI_DELAY_SECONDS, Clock, Control
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.player import decide
from dlshogi_py.engine.time_manager import plan
from dlshogi_py.engine.tools import review_picture
from dlshogi_py.engine.tools.review import Verdict, read_game, review
from dlshogi_py.engine.tools.wording import Wording
from dlshogi_py.engine.usi.commands import Job, parse_go
from dlshogi_py.engine.usi.replies import identity, info_lines
from dlshogi_py.engine.usi.worker import Worker

ROOT = Path(__file__).parents[2]
LANCE_ODDS = "lnsgkgsn1/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1"


def game(position):
    Path("game.usi").write_text(f"position {position}\n")
    return read_game(Path("game.usi"), None)


def reviewed_text(position, *flags, source="game.usi"):
    game(position)
    assert run(["analyze", source, "--nodes", "30", "--threads", "1", "-o", "a.kifu", *flags]) == 0
    return Path("a.kifu").read_text("utf-8")


def test_multipv_lines_have_their_own_nodes_and_follow_their_scores():
    found = [("a", 500, 0.55, None), ("b", 300, 0.45, None), ("c", 150, 0.52, None)]
    found += [("d", 0, None, None), ("e", 9, 0.0, -2), ("f", 8, 0.0, -6)]
    moves = tuple(Candidate(m, visits, 0.1, rate, mate, (m,)) for m, visits, rate, mate in found)
    analysis = Analysis("", "a", 0.55, None, moves, 968, 900, 1.0, 968, 5, 0)
    *lines, total = info_lines(analysis, 600, numbered=True)
    shown = [re.search(r"nodes (\d+) .* multipv (\d) .*pv (\w)$", x).groups() for x in lines]
    assert [" ".join(x) for x in shown] == [
        *("500 1 a", "150 2 c", "300 3 b", "8 4 f", "9 5 e", "0 6 d")
    ]
    assert total == "info nodes 968"


@pytest.mark.slow
@pytest.mark.parametrize("stochastic", [{}, {"Stochastic_Ponder": True}])
def test_pondering_names_its_move_and_shows_lines_that_shogihome_can_read(stochastic):
    with UsiProcess() as engine:
        engine.ready(USI_Ponder=True, USI_Hash=32, Threads=1, PV_Interval=20, **stochastic)
        board = Board()
        for ending in ("ponderhit", "stop"):
            _, move, _, expected = engine.go(board.usi()[9:], "nodes 200")[-1].split()
            board.push(move)
            shown_from = board.copy()
            board.push(expected)
            engine.send(board.usi(), "go ponder btime 0 wtime 0 byoyomi 100")
            shown_from = shown_from if stochastic else board.copy()
            for move in engine.until("info depth")[-1].partition(" pv ")[2].split():
                shown_from.push(move)  # which refuses an illegal move
            engine.send(ending)
            assert engine.until("bestmove")[-1].split()[1] in board.legal_moves()


@pytest.mark.parametrize(
    ("driven", "byoyomi", "margin", "deadline"),
    [
        *((False, 1000, 0, 0.6), (False, 30_000, 0, 29.5), (False, 100, 0, 0.07)),
        *((False, 30_000, 1000, 28.92), (True, 1000, 0, 0.92), (True, 100, 0, 0.07)),
    ],
)
def test_room_is_left_for_a_guis_delay_but_not_in_a_match(
    monkeypatch, driven, byoyomi, margin, deadline
):
    budgets = []
    monkeypatch.setattr(
        stopper, "plan", lambda *args, **more: budgets.append(plan(*args, **more)) or budgets[-1]
    )
    loaded = load_engine(Byoyomi_Margin=margin)
    worker = Worker(lambda _: None, Options(), (), driven=driven)
    monkeypatch.setattr(worker, "_loaded_engine", lambda: loaded)
    monkeypatch.setattr(stopper.Stopper, "_should_end", lambda _: True)
    worker.go(Job(parse_go(f"btime 0 wtime 0 byoyomi {byoyomi}".split())))
    loaded.threads.join()
    assert [budget.deadline for budget in budgets] == [pytest.approx(deadline)]


@pytest.mark.parametrize(("start", "increment"), [(60, 0), (180, 0), (600, 0), (0, 1), (10, 1)])
def test_a_clock_lasts_240_plies_when_a_gui_adds_100_ms_to_each_move(start, increment):
    remaining = start
    for move in range(1, 240, 2):
        clock = Clock((remaining, 0), (increment, 0))
        budget = plan(clock, 0, move, time_margin=1, delay=GUI_DELAY_SECONDS)
        remaining += increment - budget.target - 0.1
        assert remaining > 0


@pytest.mark.parametrize("level", range(1, 11))
def test_only_full_strength_resigns_before_the_mate(level):
    loaded = load_engine(Level=level, Resign_Threshold=1000)
    for position in ("startpos", f"sfen {MATE_IN_3} moves 1f5b+"):
        move = decide(loaded, Board.from_usi(position), Control(nodes=1000)).move
        loaded.threads.join()
        if level < 10:
            assert move != "resign"
        elif position == "startpos":
            assert move == "resign"


@pytest.mark.parametrize(
    ("page", "button"),
    [
        ("README.md", "Show All Options"),
        ("docs/playing.md", "Show All Options"),
        ("README.ja.md", "全てのオプションを表示"),
    ],
)
def test_the_manual_names_the_button_that_shows_the_hidden_options(page, button):
    assert button in (ROOT / page).read_text("utf-8")


def test_models_in_the_folder_are_offered_and_the_chosen_one_is_played(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "zip/python"))
    names = ["zip/beside.ONNX", "zip/models/a.onnx", "zip/models/強い の/b%.onnx"]
    Path("zip/models/強い の").mkdir(parents=True)
    for name in [*names, "zip/models/a.onnx.ini"]:
        Path(name).touch()
    (line,) = (x for x in identity(Options()) if "Folder_Model type combo default none" in x)
    none, *choices = line.split(" var ")[1:]
    assert line.isascii() and " " not in "".join(choices)
    models = [Options({"Folder_Model": x, "DNN_Model": "other.onnx"}).model for x in choices]
    assert sorted(models) == [tmp_path / name for name in names]
    assert Options({"Folder_Model": none}).model is None
    with pytest.raises(UserError, match="Folder_Model must be"):
        Options({"Folder_Model": "%00.onnx"})


@pytest.mark.slow
def test_a_chosen_model_that_has_gone_is_not_replaced_by_another(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "python"))
    command = ["analyze", "--option", "Folder_Model=a.onnx", "--precision", "fp32", "--nodes", "1"]
    assert run(command) == 2
    shutil.copy(bundled.NETWORK, "a.onnx")
    assert run([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["model"] == str(tmp_path / "a.onnx")


class ScriptedSearch:
    """A fake engine that prefers 2g2f, and gives White a win rate by the move and the nodes."""

    def __init__(self, rates):
        self.rates, self.asked = rates, []

    def analyze(self, board, *, nodes, seconds):
        self.asked.append((*board.moves, nodes))
        best = "8c8d" if board.moves else "2g2f"
        return SimpleNamespace(
            best_move=best,
            win_rate=self.rates.get(self.asked[-1], 0.5),
            mate=None,
            candidates=[SimpleNamespace(line=(best,))],
        )


@pytest.mark.parametrize(
    ("played", "best", "mark"), [(0.8, 0.5, "blunder"), (0.55, 0.5, None), (0.8, 0.75, None)]
)
def test_a_mark_stands_only_if_longer_searches_of_both_moves_bear_it_out(played, best, mark):
    engine = ScriptedSearch({("7g7f", 10): 0.8, ("7g7f", 20): played, ("2g2f", 20): best})
    (verdict,) = review(engine, game("startpos moves 7g7f"), 10, None)
    assert engine.asked == [(10,), ("7g7f", 10), ("2g2f", 20), ("7g7f", 20)]
    assert (verdict.mark, verdict.loss) == (mark, pytest.approx(played - best))
    assert verdict.best_line == ("2g2f", "8c8d")


@pytest.mark.slow
def test_a_ranging_rook_gets_no_mark_and_a_blunder_as_early_does():
    opening = OPENINGS["Black's fourth-file rook"].split()[:5]
    sound, unsound = reviewed([opening, ["7g7f", "3c3d", "8h5e"]])
    assert [move["mark"] for move in sound + unsound] == [None] * 7 + ["blunder"]


@pytest.mark.slow
@pytest.mark.parametrize(("language", "winner"), [("ja", "先手の勝ち"), ("en", "Black wins")])
def test_a_proved_mate_is_counted_down_and_written_once(language, winner):
    position = f"sfen {MATE_IN_3} moves 1f5b+ 4a5b S*4b"
    for source in ("game.usi", "first.kifu"):
        text = reviewed_text(position, "--language", language, source=source)
        assert re.findall(rf"【(\d+)手詰み】{winner}", text) == ["3", "1", "1"]
        Path("a.kifu").rename("first.kifu")


@pytest.mark.slow
def test_a_handicap_game_has_its_own_titles(capsys):
    text = reviewed_text(f"sfen {LANCE_ODDS} moves 3c3d 7g7f", "--language", "ja")
    assert run(["analyze", f"{LANCE_ODDS} moves 3c3d", "--nodes", "1", "--language", "ja"]) == 0
    out = capsys.readouterr().out
    assert text.count("下手の勝率") == 2 and "上手の持駒" in out and "2手目 下手番" in out
    assert not re.search("[先後]手", text + out)


@pytest.mark.slow
@pytest.mark.parametrize("japanese", [False, True])
def test_the_pictures_text_is_level_dark_and_apart(monkeypatch, japanese):
    if japanese and not review_picture._japanese_font():
        pytest.skip("needs a Japanese font")
    record = game("startpos moves " + "2h1h 8b9b 1h3h 9b7b 3h4h 7b6b 4h2h 6b8b " * 3)
    moves = Board.from_usi(Path("game.usi").read_text()).moves
    verdicts = [  # the worst case: every move is marked, at one height
        Verdict(n, ("white", "black")[n % 2], move, 0.5, 0.13, "inaccuracy", ())
        for n, move in enumerate(moves, 1)
    ]
    drawn, save = [], Figure.savefig

    def watch(figure, *arguments, **keywords):
        save(figure, *arguments, **keywords)
        for text in figure.findobj(Text):
            if text.get_visible() and text.get_text() and not text.get_text().isdigit():
                drawn.append((text, Text.get_window_extent(text)))

    monkeypatch.setattr(Figure, "savefig", watch)
    review_picture.draw_review(record, verdicts, Path("a.png"), Wording(japanese))
    assert sum("\n" in text.get_text() for text, _ in drawn) == 10
    assert {(x.get_rotation(), x.get_color(), x.get_size()) for x, _ in drawn} <= {
        (0, "black", size) for size in (12, 12 * 1.2)
    }
    assert not any(a.overlaps(b) for (_, a), (_, b) in combinations(drawn, 2))


def test_a_font_installed_after_matplotlibs_first_run_is_found(monkeypatch):
    monkeypatch.setattr(review_picture, "_JAPANESE_FONTS", ("DejaVu Serif",))
    manager = font_manager.fontManager
    path = next(x.fname for x in manager.ttflist if x.name == "DejaVu Serif")
    monkeypatch.setattr(manager, "ttflist", [x for x in manager.ttflist if "Serif" not in x.name])
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [path, __file__])
    assert review_picture._japanese_font() == ["DejaVu Serif"]
