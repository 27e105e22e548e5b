"""Transcripts with the real process, driven as ShogiHome drives it."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.searches import CAN_DECLARE, MATE_IN_1, MATE_IN_3, MATED
from support.usi_sequences import run_sequence
from usi_process import OURS, UsiProcess

from dlshogi_py import Board, bundled
from dlshogi_py.engine.options.table import OPTIONS

HOUR = "btime 0 wtime 0 byoyomi 3600000"
INFO = re.compile(
    r"info depth \d+ seldepth \d+ time \d+ nodes (?P<nodes>\d+) nps \d+ hashfull \d+"
    r"(?: multipv (?P<rank>\d+))?(?: score (?P<score>(?:cp|mate) -?\d+))? pv (?P<pv>\S+(?: \S+)*)"
)


@pytest.fixture(scope="module")
def process():
    with UsiProcess() as engine:
        yield engine


@pytest.fixture
def engine(process):
    process.send("stop")
    process.ready(**{option.name: option.default for option in OPTIONS} | {"USI_Hash": 32})
    process.go("startpos", "mate 0")  # the first search after a load repeats what runs
    return process


def answers(lines):
    return [line for line in lines if line.startswith(("bestmove", "checkmate"))]


def errors(lines):
    return [line for line in lines if line.startswith("info string error")]


def still_silent(engine):
    """Gives an early answer time to come, then checks that none did."""
    time.sleep(0.3)
    return answers(engine.ready()) == []


def test_usiok_needs_no_heavy_import():
    command = [sys.executable, "-X", "importtime", "-c", "import dlshogi_py.engine.usi.main"]
    imported = {
        line.split()[-1]
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "dlshogi_py.engine.usi.worker" in imported
    assert not imported & {"numpy", "onnx", "onnxruntime", "openvino", "torch", "rich", "rsshogi"}


@pytest.mark.slow
def test_options_are_declared_as_a_gui_splits_them(engine):
    engine.send("usi")
    *lines, last = engine.until("usiok")
    pattern = (
        r"id (name|author) .+|option name \w+ type (check default (true|false)|"
        r"spin default -?\d+ min -?\d+ max \d+|combo default \w+( var \w+)+|"
        r"(string|filename) default \S+)"
    )
    assert last == "usiok"
    assert [line for line in lines if not re.fullmatch(pattern, line)] == []
    assert {"USI_Hash", "USI_Ponder", "MultiPV", "Threads", "Draw_Ply"} <= {
        x.split()[2] for x in lines
    }


def test_the_first_go_says_again_what_runs_and_every_note(engine, tmp_path):
    shutil.copy(bundled.NETWORK, model := tmp_path / "m.onnx")
    (tmp_path / "m.onnx.ini").write_text("C_init=120")
    engine.ready(Backend="onnxruntime", Precision="fp16")  # never plays, so is not repeated
    at_isready = engine.ready(DNN_Model=model, Backend="native")[:-1]
    said = [line for line in at_isready if not line.endswith(" s)")]  # without progress lines
    assert [line.split()[2] for line in said] == [f"{model}.ini", "native", "backend"]
    engine.ready()
    for expected in (said, []):
        lines = engine.go("startpos", "nodes 5")
        assert sorted(line for line in lines if line.startswith("info string")) == sorted(expected)


def test_isready_says_what_really_runs(engine):
    said = engine.ready()[-2]
    assert re.match(r"info string backend \w+, precision int8, .*sha256 [0-9a-f]{12}", said)
    assert "precision fp32" in engine.ready(Backend="onnxruntime", Precision="fp16")[-2]


@pytest.mark.parametrize(
    "limits",
    [
        "nodes 50",
        "btime 0 wtime 0 byoyomi 200",
        "btime 3600000 wtime 500 binc 100 winc 100",
        "btime 3600000 wtime 0 binc 500 winc 500",
        "btime 3600000 wtime 2000",
        "movetime 200",
    ],
)
def test_the_last_line_of_thought_is_the_move_played(engine, limits):
    *_, info, best = engine.go("startpos moves 7g7f", limits, seconds=20)
    line = INFO.fullmatch(info)["pv"].split()
    assert best.split()[1::2] == line[:2]
    assert Board.from_usi(f"startpos moves 7g7f {' '.join(line)}").moves


@pytest.mark.parametrize("go", ["infinite", f"ponder {HOUR}", "ponder nodes 1"])
@pytest.mark.parametrize(
    ("sfen", "move"), [(MATE_IN_1, "G*5b"), (MATED, "resign"), (CAN_DECLARE, "win")]
)
def test_a_known_answer_waits_for_stop(engine, go, sfen, move):
    engine.send(f"position sfen {sfen}", f"go {go}")
    assert still_silent(engine)
    engine.send("stop")
    assert engine.until("bestmove")[-1] == f"bestmove {move}"


def test_a_book_move_waits_for_ponderhit(engine, tmp_path):
    (tmp_path / "a.db").write_text(f"sfen {Board().sfen()}\n1g1f 1c1d\n")
    engine.ready(OwnBook=True, Book_File=tmp_path / "a.db")
    engine.send("position startpos", f"go ponder {HOUR}")
    assert still_silent(engine)
    engine.send("ponderhit")
    assert engine.until("bestmove")[-1] == "bestmove 1g1f ponder 1c1d"


@pytest.mark.parametrize(
    ("go", "hit"), [("byoyomi 100", ""), ("", "btime 0 wtime 0 byoyomi 100"), (HOUR, "byoyomi 100")]
)
def test_ponderhit_starts_the_clock(engine, go, hit):
    engine.send("position startpos", f"go ponder {go}")
    assert still_silent(engine)
    engine.send(f"ponderhit {hit}")
    assert engine.until("bestmove", 20)[-1].split()[1] in Board().legal_moves()


def ticks_of(engine):
    """The CPU time that it has used, in hundredths of a second."""
    stat = Path(f"/proc/{engine.process.pid}/stat")
    if not stat.exists():
        pytest.skip("needs /proc")
    return sum(map(int, stat.read_text().rpartition(") ")[2].split()[11:13]))


def keeps_working(engine):
    """Whether, unasked, it uses half a second of CPU before it has rested for a fifth of one."""
    first = before = ticks_of(engine)
    while before - first < 50:
        time.sleep(0.2)
        if (now := ticks_of(engine)) == before:
            return False
        before = now
    return True


@pytest.mark.slow
@pytest.mark.parametrize("ending", [["gameover lose"], ["stop", "gameover win"]])
def test_gameover_gets_one_bestmove_and_ends_all_work(engine, ending):
    engine.ready(USI_Ponder=True)
    engine.send("position startpos moves 1g1f", f"go {HOUR}", *ending)
    engine.until("bestmove")
    assert not keeps_working(engine)
    assert answers(engine.ready()) == []


@pytest.mark.slow
@pytest.mark.parametrize("stochastic", [True, False])
def test_pondering_goes_on_until_gameover(engine, stochastic):
    engine.ready(USI_Ponder=True, Stochastic_Ponder=stochastic)
    engine.send("position startpos moves 9g9f 8c8d", f"go ponder {HOUR}")
    assert keeps_working(engine)
    engine.send("gameover draw")
    engine.until("bestmove")
    assert not keeps_working(engine)


@pytest.mark.slow
def test_stochastic_pondering_keeps_to_the_node_limit(engine):
    engine.ready(USI_Ponder=True, Stochastic_Ponder=True, NodesLimit=5)
    engine.send("position startpos moves 9g9f 8c8d", f"go ponder {HOUR}")
    assert not keeps_working(engine) and still_silent(engine)
    engine.send("ponderhit")
    engine.until("bestmove")


def test_multipv_changes_without_isready(engine):
    for count in (3, 1, 2):
        engine.send(f"setoption name MultiPV value {count}", "setoption name PV_Interval value 0")
        lines = engine.go("startpos", "nodes 100")[:-1]
        found = [INFO.fullmatch(line) for line in lines[:count]]
        assert [x["rank"] for x in found] == ([None] if count == 1 else list("123"[:count]))
        assert len({x["pv"].split()[0] for x in found}) == count
        assert lines[count:] == ["info nodes 100"] * (count > 1)
    assert found[0]["nodes"] != found[1]["nodes"]


def test_scores_follow_eval_coef_and_mates_have_a_sign(engine):
    def score(position, **options):
        engine.ready(Threads=1, ReuseSubtree=False, Eval_Cache=False, **options)
        return INFO.fullmatch(engine.go(position, "nodes 30")[-2])["score"].split()

    behind = "startpos moves 7g7f 3c3d 1g1f 2b8h+ 1f1e 8h9i"
    low, high = (int(score(behind, Eval_Coef=scale)[1]) for scale in (300, 600))
    assert high == pytest.approx(2 * low, abs=1)
    assert high < -100
    assert score(f"sfen {MATE_IN_3}") == ["mate", "3"]
    assert score(f"sfen {MATE_IN_3} moves 1f5b+") == ["mate", "-2"]


@pytest.mark.parametrize(
    ("position", "limit", "reply"),
    [
        ("sfen 4k4/9/4P4/9/9/9/9/9/9 b G2r2b3g4s4n4l17p 1", "infinite", "G*5b"),
        ("startpos", "60000", "nomate"),
        ("sfen 4k4/9/9/9/9/9/9/9/9 b B4G2S9P2rb2s4n4l9p 1", "1", "timeout"),
        ("startpos moves 1a1b", "60000", "timeout"),
    ],
)
def test_go_mate(engine, position, limit, reply):
    assert engine.go(position, f"mate {limit}")[-1] == f"checkmate {reply}"


@pytest.mark.parametrize(
    ("position", "cause"),
    [
        ("startpos moves 7g7f 7g7f", "move 2 of the list: 7g7f is illegal"),
        ("sfen 9/9/9 b - 1", "9 ranks"),
        ("", "bad SFEN"),
        ("startpos moves " + "7g7f " * 300_000, "more than 1 MB"),
    ],
    ids=range(4),
)
def test_a_bad_position_is_never_replaced_by_another(engine, position, cause):
    engine.send("position startpos")
    lines = engine.go(position, "nodes 10")
    assert cause in lines[0]
    assert lines[-1] == "bestmove resign"
    assert engine.go("startpos", "nodes 10")[-1] != "bestmove resign"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("setoption name Softmax_Temperature value 1740", "Softmax_Temperature must be"),
        ("setoption name DfPn_Min_Search_Millisecs value 300", "no option 'DfPn_Min_Search_Mil"),
        ("setoption value 3", "expected setoption name"),
        ("将棋", r"unknown command '\u5c06\u68cb'"),
        (b"\xff\xfe\x00 \x80", "unknown command"),
    ],
)
def test_a_bad_command_is_one_line(engine, command, said):
    engine.send(command)
    first, second, _ = engine.ready()
    assert first.startswith("info string ")
    assert said in first
    assert second.startswith("info string backend")


@pytest.mark.parametrize("content", [None, b"not a model"])
def test_a_bad_model_is_never_replaced_by_another(engine, tmp_path, content):
    if content:
        (tmp_path / "m.onnx").write_bytes(content)
    (error,) = errors(engine.ready(DNN_Model=tmp_path / "m.onnx"))
    assert str(tmp_path / "m.onnx") in error
    assert engine.go("startpos", "nodes 10") == [error, "bestmove resign"]
    assert errors(engine.ready(DNN_Model="")) == []
    assert engine.go("startpos", "nodes 10")[-1] != "bestmove resign"


@pytest.mark.parametrize("encoding", ["utf-8", "cp932"])
def test_paths_with_spaces_and_japanese(engine, tmp_path, encoding):
    model = tmp_path / "将棋 ソフト" / "評価  関数.onnx"
    model.parent.mkdir()
    shutil.copy(bundled.NETWORK, model)
    engine.send(f"setoption name DNN_Model value {model}\r".encode(encoding))
    lines = engine.ready()
    assert errors(lines) == []
    assert str(model).encode("ascii", "backslashreplace").decode() in lines[-2]


@pytest.mark.slow
def test_random_command_sequences(engine):
    assert [fault for seed in range(120) if (fault := run_sequence(engine, seed))] == []


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["quit", "close"])
@pytest.mark.parametrize("state", [None, "go infinite", "go mate infinite", f"go ponder {HOUR}"])
def test_the_process_ends_in_any_state(state, ending):
    with UsiProcess(OURS) as engine:
        if state:
            engine.ready(Backend="onnxruntime")
            engine.send("position sfen 4k4/9/9/9/9/9/9/9/9 b B4G2S9P2rb2s4n4l9p 1", state)
        engine.send("quit") if ending == "quit" else engine.process.stdin.close()
        assert engine.process.wait(30) == 0
    assert len(answers(line for _, line in engine.log)) == bool(state)


def test_searchmoves_limits_one_search_and_no_other(engine):
    engine.ready(MultiPV=5, PV_Interval=0)

    def first_moves(position, limits):
        lines = engine.go(position, limits)
        moves = {found["pv"].split()[0] for found in map(INFO.fullmatch, lines) if found}
        assert lines[-1].split()[1] in moves
        return moves

    assert len(first_moves("startpos", "nodes 50")) == 5
    assert first_moves("startpos", "searchmoves 1g1f 9g9f nodes 50") == {"1g1f", "9g9f"}
    assert first_moves("startpos", "nodes 50 searchmoves 1i1h 9i9h 1i1h") == {"1i1h", "9i9h"}
    assert len(first_moves("startpos", "nodes 50")) == 5
    assert first_moves(f"sfen {MATE_IN_1}", "nodes 50 searchmoves 5i5h 5c5b") == {"5i5h", "5c5b"}
    assert first_moves(f"sfen {CAN_DECLARE}", f"{HOUR} searchmoves 5a5b") == {"5a5b"}
    lines = engine.go("startpos", "nodes 5 searchmoves 3c3d 1g1f")
    assert "'3c3d' is not legal" in errors(lines)[0] and lines[-1].split()[1] == "1g1f"


def test_go_depth_ends_by_itself(engine):
    found = INFO.fullmatch(engine.go("startpos", "depth 4")[-2])
    assert int(found["nodes"]) < 8000
    engine.ready(NodesLimit=30)
    assert INFO.fullmatch(engine.go("startpos", "depth 99")[-2])["nodes"] == "30"
    engine.ready(NodesLimit=0)
    assert engine.go(f"sfen {MATE_IN_1}", "depth 99")[-1] == "bestmove G*5b"


def test_go_mate_leaves_out_futile_interpositions_only_in_a_composed_problem(engine):
    problem = "sfen 7l1/7pk/9/9/8+P/9/9/9/{}L b 2r2b4g4s4n2l16p 1"
    assert engine.go(problem.format("8"), "mate infinite")[-1] == "checkmate 1e2d"
    line = engine.go(problem.format("K7"), "mate infinite")[-1].split()[1:]
    assert Board.from_usi(" ".join([problem.format("K7"), "moves", *line])).outcome()
