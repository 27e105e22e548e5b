"""Whole matches, mostly between fakes that play at random or misbehave on purpose."""

import json
import os
import signal
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest
from support.models import make_network, save
from support.refusals import refused
from support.replay_match import check_game

from dlshogi_py import Board
from dlshogi_py.arena import game, match_play
from dlshogi_py.arena.match import share_cores
from dlshogi_py.arena.openings import make_openings, read_openings
from dlshogi_py.arena.referee import GameRules
from dlshogi_py.cli.main import run
from dlshogi_py.engine.identity import Identity
from dlshogi_py.inference.request import available_cores
from dlshogi_py.jobs.run_folder import RunFolder
from dlshogi_py.usi_client.spec import Limit, parse_spec

SCRIPT = Path(__file__).parents[1] / "support/scripted_engine.py"
linux = pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")
two_cores = pytest.mark.skipif(available_cores() < 2, reason="needs two cores")


def fake(**options):
    return " ".join(
        [f"cmd={sys.executable} arg={SCRIPT}", *(f"option.{k}={v}" for k, v in options.items())]
    )


@pytest.fixture
def arguments(tmp_path):
    def of(first, second, flags="", openings="startpos"):
        (tmp_path / "openings.txt").write_text(openings)
        limit = [] if {"--tc", "--byoyomi"} & {*flags.split()} else ["--nodes", "1"]
        return [
            *("match", "--engine", first, "--engine", second, "--games", "2", *limit, "--json"),
            *(
                "--openings",
                str(tmp_path / "openings.txt"),
                "-o",
                str(tmp_path / "m"),
                *flags.split(),
            ),
        ]

    return of


@pytest.fixture
def match(arguments, capsys):
    def play(*given, **named):
        code = run(arguments(*given, **named))
        out, err = capsys.readouterr()
        assert code == 0 or (code, err.count("\n")) == (2, 1), err
        return json.loads(out) if code == 0 else err

    return play


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def logged_processes(log):
    rows = [line.split() for line in log.read_text().splitlines()]
    return {row[0] for row in rows} | {row[2] for row in rows if row[1] == "child"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("vice", "flags", "cause"),
    [
        ("crash", "", "crash"),
        ("stall", "--timeout 2", "hang"),
        ("stall", "--byoyomi 300 --grace 200", "hang"),
        ("only_on_stop", "--byoyomi 300 --grace 200", "time"),
        ("flood", "", "flood"),
        ("long_line", "", "flood"),
        ("say 1a9i", "", "illegal_move"),
        ("say 歩", "", "illegal_move"),
        ("say", "", "illegal_move"),
        ("say win", "", "false_declaration"),
    ],
)
def test_a_fault_loses_the_game_and_the_engine_is_started_again(
    match, tmp_path, monkeypatch, vice, flags, cause
):
    monkeypatch.setattr(game, "_STOP_SECONDS", 1)
    result = match(fake(), fake(Vice=vice, ViceAt=2, Log=tmp_path / "log"), flags)
    assert (result["wins"], result["faults"]) == (2, [{}, {cause: 2}])
    assert result["elo"] > 200
    assert len(logged_processes(tmp_path / "log")) == 2


def test_perpetual_check_loses_with_either_engine(match):
    script = "6i5i 5a6a 5i6i 6a5a " * 3
    result = match(
        fake(Script=script), fake(Script=script), openings="4k4/9/9/9/9/9/9/9/K2R5 b - 1"
    )
    assert (result["pentanomial"], result["endings"]) == ([0, 0, 1, 0, 0], {"perpetual_check": 2})
    assert result["duplicates"] == 1


@pytest.mark.slow
def test_random_games_replay_in_other_libraries_with_scores_for_black(match, tmp_path):
    openings = "\n".join(f"startpos moves {move}" for move in Board().legal_moves())
    result = match(fake(Score=40, Seed=1), fake(Score=-15), "--games 11 --max-moves 250", openings)
    paths = sorted(tmp_path.glob("m/games/*.csa"))
    endings = [check_game(path, 250) for path in paths]
    assert {name: endings.count(name) for name in endings} == result["endings"]
    assert {"checkmate", "move_limit"} <= set(endings)
    assert (result["games"], sum(result["pentanomial"]), result["duplicates"]) == (11, 5, 0)
    for path, scores in zip(paths, (["15", "40"], ["-40", "-15"]), strict=False):
        assert [x[4:] for x in path.read_text().splitlines() if x[:3] == "'**"][:2] == scores


def test_each_side_has_its_own_limit_and_is_told_the_rules(match, tmp_path):
    first, second = (fake(Log=tmp_path / name) for name in "ab")
    match(f"{first} nodes=9", second, "--tc 30+2 --max-moves 4")
    assert "go nodes 9\n" in (tmp_path / "a").read_text()
    assert "go btime 0 wtime 30000 binc 0 winc 2000\n" in (tmp_path / "b").read_text()
    stored = json.loads((tmp_path / "m/match.json").read_text())
    assert [engine["name"] for engine in stored["engines"]] == ["scripted (1)", "scripted (2)"]


@two_cores
@pytest.mark.parametrize(("seed", "signal_sent"), [("", "ponderhit"), ("other", "stop")])
def test_pondering(match, tmp_path, seed, signal_sent):
    result = match(fake(Log=tmp_path / "log"), fake(Seed=seed), "--ponder --tc 60 --max-moves 20")
    assert result["endings"] == {"move_limit": 2}
    words = [line.split()[1:3] for line in (tmp_path / "log").read_text().splitlines()]
    assert words.count([signal_sent]) > 12
    assert words.count(["go", "ponder"]) == words.count(["stop"]) + words.count(["ponderhit"])


@pytest.mark.slow
@linux
@two_cores
def test_games_side_by_side_share_no_core(match, tmp_path):
    match(
        fake(Log=tmp_path / "log", Delay=0.05), fake(), "--concurrency 2 --games 4 --max-moves 20"
    )
    lines = {
        x.split(" ", 1)[1] for x in (tmp_path / "log").read_text().splitlines() if " cores " in x
    }
    first, second = (set(json.loads(x[6:].split(" threads")[0])) for x in lines)
    assert not first & second
    assert all(line.endswith(f"threads {len(first)}") for line in lines)


def test_sharing_out_cores():
    assert share_cores(range(5), 2, False) == [[range(2)] * 2, [range(2, 4)] * 2]
    assert share_cores(range(4), 1, True) == [[range(2), range(2, 4)]]
    with refused("need 4 cores, and there are 3"):
        share_cores(range(3), 2, True)


@pytest.mark.slow
def test_an_sprt_stops_the_match_for_good(match):
    for _ in range(2):
        openings = "\n".join(f"startpos moves {move}" for move in Board().legal_moves())
        result = match(fake(), fake(Vice="say resign"), "--games 1000 --sprt 0 50", openings)
        assert result["sprt"]["accepted"] == "H1"
        assert 10 <= result["games"] < 60
    assert result["runner_cpu_share"] is None


@pytest.mark.slow
@linux
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT", "SIGTERM"])
def test_a_match_that_is_stopped_leaves_no_process_and_blames_no_engine(arguments, tmp_path, stop):
    log = tmp_path / "log"
    words = arguments(fake(Log=log, Child=1), fake(Log=log, Vice="stall"))
    with subprocess.Popen(
        [sys.executable, "-m", "dlshogi_py", *words],
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A test runner in the background passes on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        eventually(lambda: log.exists() and log.read_text().count(" go ") == 2)
        os.killpg(process.pid, getattr(signal, stop))
        assert b"Traceback" not in process.stderr.read()
    eventually(lambda: not any(map(is_alive, logged_processes(log))))
    assert not list(tmp_path.glob("m/games/*"))


def test_a_folder_serves_one_command_and_one_run(match, tmp_path):
    assert match(fake(), fake(), "--max-moves 4")["games"] == 2
    assert "other settings (games 2)" in match(fake(), fake(), "--max-moves 4 --games 1")
    assert "(engines)" in match(fake(), fake(Seed=2), "--max-moves 4")
    assert "(openings)" in match(fake(), fake(), "--max-moves 4", "startpos moves 7g7f")
    with RunFolder(tmp_path / "m/match.json"):
        assert "another run is using" in match(fake(), fake(), "--max-moves 4")
    (tmp_path / "m/games/00002.csa").write_text("V2.2\n")
    assert "00002.csa is damaged" in match(fake(), fake(), "--max-moves 4")
    (tmp_path / "m/match.json").write_text('{"format_version": 2, "settings": {}}')
    assert "format version 2" in match(fake(), fake(), "--max-moves 4")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "flags", "openings", "message"),
    [
        ("cmd=./missing", "", "startpos", "not a program"),
        ("cmd=~nobody-of-that-name/engine", "", "startpos", "not a program"),
        ("./engine", "", "startpos", "KEY=VALUE"),
        ("model.onnx", "", "startpos", "option.DNN_Model=PATH"),
        ("option.C_int=1", "", "startpos", "nearest is C_init"),
        ("option.DNN_Model=missing.onnx", "", "startpos", "missing.onnx"),
        (fake(Hash=1), "", "startpos", "has no option 'Hash'"),
        (f"cmd={sys.executable} arg=-c arg=print('no eval file')", "", "startpos", "no eval file"),
        (fake(Vice="unready", Script="."), "", "startpos", "give Script as a full path"),
        (fake(), "--tc fast", "startpos", "SECONDS+INCREMENT"),
        (fake(), "--tc 1 --nodes 1", "startpos", "only one of"),
        (fake(), "--games 0", "startpos", "games must be"),
        (fake(), "", "# none\n", "is not a game record"),
        (fake(), "", "\nstartpos moves 7g7e", "line 2: move 1"),
        (fake(), "--max-moves 1", "startpos moves 7g7f", "move limit of 1"),
        (fake(), "", "startpos\n" * 9 + "hello", "line 10"),
    ],
    ids=range(16),
)
def test_a_mistake_is_one_line_and_does_not_claim_the_folder(match, spec, flags, openings, message):
    assert message in match(spec, fake(), flags, openings)
    assert match(fake(), fake(), "--max-moves 2")["games"] == 2


@pytest.fixture
def ours(tmp_path):
    """The SPEC of this engine with a tiny model, m.onnx."""
    model = save(make_network(channels=8), tmp_path / "m.onnx")
    return (
        f"option.DNN_Model={model} option.Backend=native option.Precision=fp32 option.USI_Hash=16"
    )


@pytest.mark.slow
def test_a_spec_wins_over_the_ini_which_may_not_change_once_games_exist(match, ours, tmp_path):
    ini, spec = tmp_path / "m.onnx.ini", f"{ours} option.C_init_root=116"
    ini.write_text("C_init=120\nC_init_root=50\nDraw_Ply=1")
    assert match(spec, fake(), "--max-moves 2")["engines"][0]["identity"]["ini"] == {"C_init": 120}
    ini.write_text("C_init=130")
    (tmp_path / "m/games/00002.csa").unlink()
    assert ".ini has changed" in match(spec, fake(), "--max-moves 2")
    (tmp_path / "m/games/00001.csa").unlink()
    assert match(spec, fake(), "--max-moves 2")["engines"][0]["identity"]["ini"] == {"C_init": 130}


def after_each_game(monkeypatch, change):
    def play_game(*arguments):
        game.play_game(*arguments)
        change()

    monkeypatch.setattr(match_play, "play_game", play_game)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: save(make_network(channels=4), model), "no longer runs the model"),
        (Path.unlink, "cannot read"),
        (lambda model: Path(f"{model}.ini").write_text("C_init=1"), ".ini has changed"),
    ],
    ids=["replaced", "deleted", "ini"],
)
def test_a_model_that_changes_stops_the_match(
    arguments, ours, tmp_path, monkeypatch, capsys, change, message
):
    after_each_game(monkeypatch, lambda: change(tmp_path / "m.onnx"))
    assert run(arguments(ours, fake(), "--max-moves 2")) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in tmp_path.glob("m/games/*")] == ["00001.csa"]
    assert not (tmp_path / "m/result.json").exists()


@pytest.mark.slow
def test_an_outside_engines_weights_may_not_change_either(match, tmp_path, monkeypatch):
    (weights := tmp_path / "nn.bin").write_bytes(b"first")
    after_each_game(monkeypatch, lambda: weights.write_bytes(b"the second"))
    for _ in ("during the match", "when it goes on"):
        assert "no longer runs the model" in match(fake(EvalDir=tmp_path), fake(), "--max-moves 2")
    weights.write_bytes(b"first")
    assert match(fake(EvalDir=tmp_path), fake(), "--max-moves 2")["games"] == 2


def test_a_resignation_for_an_error_is_not_scored(match, tmp_path):
    assert "the GPU has gone" in match(fake(), fake(Vice="error") + " arg=dlshogi-py")
    assert not list(tmp_path.glob("m/games/*"))


def test_an_engine_that_falls_back_is_another_engine():
    gpu = Identity(model_sha256="a" * 64, backend="triton", precision="int8", on_gpu=True)
    cpu = Identity(model_sha256="a" * 64, backend="native", precision="int8", on_gpu=False)
    assert cpu.change(gpu) == "runs int8 on native, and not int8 on triton with a GPU"
    assert cpu.model_change(gpu) is None


def test_another_programs_result_is_left_alone(match, tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/result.json").write_text("mine")
    assert "result.json is there already" in match(fake(), fake())
    assert (tmp_path / "m/result.json").read_text() == "mine"


@pytest.mark.slow
def test_a_finished_match_says_that_it_played_nothing(arguments, capsys):
    for said in (False, True):
        assert run(arguments(fake(), fake(), "--max-moves 2")) == 0
        assert ("no game is left" in capsys.readouterr().err) == said


def test_a_value_may_hold_spaces():
    spec = parse_spec(
        "name=my engine option.DNN_Model=C:\\将棋 ソフト\\m.onnx tc=5+.5 ponder=true", None
    )
    assert (spec.name, spec.options) == ("my engine", {"DNN_Model": "C:\\将棋 ソフト\\m.onnx"})
    assert (spec.limit, spec.ponder) == (Limit(time=5, increment=0.5), True)


@pytest.mark.slow
def test_own_openings_are_varied_and_follow_the_seed():
    first, again, other = (make_openings(5, seed, 320) for seed in (0, 0, 1))
    assert first == again
    assert len({*first, *other}) == 10
    assert {len(Board.from_usi(text).moves) for text in first} == {14}


def test_openings_from_lines_and_records(tmp_path, notes):
    def read(path):
        return sorted(
            " ".join(Board.from_usi(x).moves) for x in read_openings(path, 9, 0, GameRules())
        )

    lines = f"# 定跡\r\nposition startpos moves 7g7f\r\n{Board().sfen()}\r\nstartpos # again\r\n"
    (tmp_path / "a.txt").write_bytes(lines.encode("utf-16"))
    assert read(tmp_path / "a.txt") == ["", "7g7f"]
    (tmp_path / "a.CSA").write_text("V2.2\nPI\n+\n+2726FU\n-8384FU\n%TORYO\n")
    kif = "手合割：平手\n手数----指手---------消費時間--\n   1 ５六歩(57)\n&しおり\n   2 投了\n"  # noqa: RUF001
    (tmp_path / "b.kif").write_bytes(kif.encode("cp932"))
    (tmp_path / "c.csa").write_text("V2.2\nPI\n+\n+2725FU\n")
    assert read(tmp_path) == ["2g2f 8c8d", "5g5f"]
    assert "skipped: 1" in notes[0]


def test_a_game_that_ended_in_a_foul_still_gives_its_opening(test_data):
    (path,) = test_data.glob("records/kif-parser/20211002_223506_*.kifu")
    (opening,) = read_openings(path, 1, 0, GameRules())
    assert len(Board.from_usi(opening).moves) == 24


@pytest.mark.slow
def test_a_larger_number_of_games_extends_a_match_and_its_sprt(match, tmp_path):
    openings = "\n".join(f"startpos moves {move}" for move in Board().legal_moves())
    flags = "--max-moves 6 --sprt 0 5 --games"
    assert match(fake(), fake(Seed=1), f"{flags} 3", openings)["games"] == 3
    kept = {path: path.read_bytes() for path in (tmp_path / "m/games").iterdir()}
    assert "seed" in match(fake(), fake(Seed=1), f"{flags} 8 --seed 1", openings)
    result = match(fake(), fake(Seed=1), f"{flags} 8", openings)
    assert (result["games"], result["pentanomial"], result["duplicates"]) == (8, [0, 0, 4, 0, 0], 0)
    assert {path: path.read_bytes() for path in kept} == kept
    stored = json.loads((tmp_path / "m/match.json").read_text())
    expected = read_openings(tmp_path / "openings.txt", 4, 0, GameRules())
    assert (stored["openings"], stored["settings"]["games"]) == (expected, 8)
    assert stored["settings"]["sprt"] == {
        "elo0": 0,
        "elo1": 5,
        "alpha": 0.05,
        "beta": 0.05,
        "normalized": False,
    }


@pytest.mark.slow
def test_a_refused_extension_changes_nothing(match, tmp_path):
    (weights := tmp_path / "nn.bin").write_bytes(b"first")
    engines = fake(EvalDir=tmp_path), fake()
    openings = "startpos\nstartpos moves 7g7f"
    match(*engines, "--max-moves 2 --games 2", openings)
    before = (tmp_path / "m/match.json").read_bytes()
    weights.write_bytes(b"the second")
    assert "no longer runs the model" in match(*engines, "--max-moves 2 --games 4", openings)
    assert (tmp_path / "m/match.json").read_bytes() == before


@pytest.mark.slow
def test_the_log_has_both_engines_traffic_with_times(match, tmp_path):
    match(fake(), fake(), "--max-moves 4 --log")
    rows = [x.split(" ", 2) for x in (tmp_path / "m/logs/00001.log").read_text().splitlines()]
    assert all(datetime.fromisoformat(f"{day} {time}") for day, time, _ in rows)
    said = [text for *_, text in rows]
    assert said.index("1 > usi") < said.index("1 > go nodes 1") < said.index("2 > go nodes 1")
    assert sum(text[2:].startswith("< bestmove") for text in said) == 4
    assert match(fake(), fake(), "--max-moves 4")["games"] == 2  # the flag is no setting


@pytest.mark.parametrize(
    ("second", "advice"),
    [(fake(Score=5), "two games are the same: 1."), (fake(Score=5, Seed=1), "use more openings")],
)
def test_the_summary(arguments, capsys, second, advice):
    games = 2 if "same" in advice else 4
    words = arguments(fake(), second, f"--max-moves 6 --games {games}")
    assert run([word for word in words if word != "--json"]) == 0
    out = capsys.readouterr().out
    assert advice in out and ("more openings" in out) == (games == 4)
    assert "The engines differ in Score: not set against 5" in out
    assert "1.5 and 2 points: 0, 0, 1, 0, 0" in out
