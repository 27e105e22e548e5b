import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import release
from support.games import hcpe3_game, random_game
from support.models import make_network, save
from usi_process import UsiProcess

from dlshogi_py import Board, bundled
from dlshogi_py.cli.main import cli, run

ROOT = Path(__file__).parents[2]


@pytest.fixture
def result(capsys):
    def of(*arguments):
        assert run([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return of


@pytest.fixture
def games(tmp_path):
    paths = [tmp_path / f"{seed}.hcpe3" for seed in range(2)]
    for seed, path in enumerate(paths):
        path.write_bytes(hcpe3_game(random_game(seed, 40)))
    return paths


@pytest.mark.parametrize("name", cli.commands)
def test_each_commands_help_has_an_example_that_parses(name, capsys):
    assert run([name, "--help"]) == 0
    example = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert example[:2] == ["dlshogi-py", name]
    cli.commands[name].make_context(name, example[2:])


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("calibrate", "m.onnx -o x", "--model m.onnx -o x"),
        ("calibrate", "m.onnx --data a -o x", "--data a --model=m.onnx -o x"),
        ("train", "r.toml --data a b -o x", "--data a b --recipe r.toml -o x"),
        ("selfplay", "r.toml --engine -o x", "--engine --recipe=r.toml -o x"),
        ("loop", "r.toml -o x", "--recipe r.toml -o x"),
        ("compare", "--test-data a --test-data b -o x", "--test-data a b -o x"),
        ("analyze", "--lines 3", "--multipv 3"),
        ("match", "--games 2 --concurrency 2 -o x", "--games 2 --workers 2 -o x"),
    ],
)
def test_a_flag_of_one_command_is_understood_by_the_others(name, one, other):
    first, second = (cli.commands[name].make_context(name, x.split()) for x in (one, other))
    assert first.params == second.params


def test_build_takes_options_as_play_does(result, monkeypatch):
    def prebuild(path, request):
        return {"asked": [path and path.name, request.batch_size, request.lanes, request.devices]}

    monkeypatch.setattr("dlshogi_py.inference.loading.prebuild.prebuild", prebuild)
    assert result("build")["asked"] == [None, 0, 0, [0]]
    options = ["DNN_Model=m.onnx", "dnn_batch_size=4", "UCT_Threads=3", "Devices=1,2"]
    asked = result("build", "--search-threads", 2, *(f"--option={x}" for x in options))["asked"]
    assert asked == ["m.onnx", 4, 2, [1, 2]]


@pytest.mark.slow
def test_games_in_int8_engine_out(tmp_path, games, result):
    folder, model, int8 = tmp_path / "run", tmp_path / "m.onnx", tmp_path / "m.int8.onnx"
    trained = result(
        *("train", ROOT / "training/quick.toml", "--data", *games),
        *("--samples", 2000, "--batch-size", 32, "-o", folder),
    )
    assert trained["positions"] == 80
    assert result("export", folder / "last.pt", "-o", model)["network"] == trained["network"]
    assert result("calibrate", model, "--data", *games, "-o", int8)["errors"]["policy_kl"] < 0.05
    assert result("build", int8)["precision"] == "int8"
    scores = result("evaluate", "--data", *games, "--model", int8)
    assert scores["policy_accuracy"] > 0.5  # it has learnt these games by heart
    analysis = result("analyze", "--model", int8, "--nodes", 50)
    assert (analysis["precision"], analysis["nodes"]) == ("int8", 50)


@pytest.mark.slow
def test_analyze_prints_a_table_or_json(capsys, result):
    assert run(["analyze", "startpos", "moves", "7g7f", "--nodes", "60", "--lines", "2"]) == 0
    text = capsys.readouterr().out
    assert "White to play" in text
    table, _, form = text.partition("form accurate (policy KL")
    assert table.count("%") == 4 and "same best move" in form
    found = result("analyze", Board().sfen(), "--nodes", 60, "--option", "usi_hash=8")
    assert set(found["candidates"][0]) == {"move", "visits", "prior", "win_rate", "mate", "line"}
    assert len(found["candidates"]) == 30


@pytest.mark.slow
def test_perft_bench_and_demo(result, tmp_path, monkeypatch):
    assert result("perft", 4)["nodes"] == 719_731
    measured = result("bench", "--nodes", 20)
    assert measured["nodes"] == 20 * measured["positions"]
    monkeypatch.setattr(bundled, "NETWORK", save(make_network(channels=8), tmp_path / "m.onnx"))
    played = result("demo", "--byoyomi", 50, "--max-moves", 6)
    assert (len(played["moves"]), played["precision"]) == (6, "int8")
    assert played["ending"] == "A draw by move limit"
    assert set(release.promised()["json_keys"]["demo"]) <= release.key_paths(played)


@pytest.mark.slow
def test_the_bundled_network_knows_shogi(test_data, result):
    scores = result("evaluate", "--data", test_data / "floodgate-2000.hcpe")
    assert scores["policy_accuracy"] > 0.3
    assert scores["value_accuracy"] > 0.6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("analyze startpos moves 7g7e", "7g7e is illegal"),
        ("analyze --model missing.onnx", "missing.onnx"),
        ("analyze --option MultiPV", "NAME=VALUE"),
        ("analyze --nodes 0", "--nodes"),
        ("perft deep", "perft --help"),
        ("perft 1 --sfen 9", "bad SFEN"),
        ("train -o run", "no training data"),
        ("export missing.pt -o m.onnx", "missing.pt"),
        ("calibrate --method best -o m.onnx", "unknown method"),
        ("evaluate --data missing.hcpe", "missing.hcpe"),
        ("build --batch-size 5000", "DNN_Batch_Size"),
        ("launcher --model missing.onnx -o run", "missing.onnx"),
        ("usi --option Threads=many", "Threads must be"),
        ("build --model missing.onnx", "missing.onnx"),
        ("fly", "No such command"),
    ],
)
def test_a_mistake_is_one_line_and_exit_code_2(arguments, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(arguments.split()) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert cause in err
    assert err.count("\n") == 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_launcher_carries_its_model_and_options_from_any_folder(tmp_path, result, capsys):
    folder = tmp_path / "将棋 $HOME's %dir%"
    folder.mkdir()
    (folder / "m.onnx").write_bytes(bundled.NETWORK.read_bytes())
    preset = ROOT / "engine/analysis.ini"
    script = result(
        "launcher", "--model", folder / "m.onnx", "--options", preset, "-o", folder / "go"
    )
    with UsiProcess([script["launcher"]], cwd=tmp_path) as engine:
        engine.send("usi")
        declared = engine.until("usiok")
        assert "option name MultiPV type spin default 5 min 1 max 593" in declared
        assert "option name DNN_Model type filename default <empty>" in declared
        assert "m.onnx" in engine.ready(DNN_Model="")[-2]
    (folder / "notes.bat").write_text("mine")
    assert run(["launcher", "-o", str(folder / "notes.bat")]) == 2
    assert (folder / "notes.bat").read_text() == "mine"


def test_a_launcher_knows_a_checkpoint_by_its_content(tmp_path, result):
    (tmp_path / "best.ckpt").write_bytes(b"PK\3\4")
    assert result("launcher", "--model", tmp_path / "best.ckpt", "-o", tmp_path / "go")
    (tmp_path / "notes.pt").write_text("no weights")
    assert run(["launcher", "--model", str(tmp_path / "notes.pt"), "-o", str(tmp_path / "x")]) == 2


@pytest.mark.slow
def test_playing_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; from dlshogi_py.cli.main import main; main()"

    def without_torch(*arguments):
        return subprocess.run(
            [sys.executable, "-c", code, *arguments], capture_output=True, text=True
        )

    assert without_torch("analyze", "--nodes", "10").returncode == 0
    assert "install the train extra" in without_torch("export", "a.pt", "-o", "b.onnx").stderr


@pytest.mark.slow
@pytest.mark.parametrize("content", [None, "Threads=two"])
def test_a_launchers_bad_preset_is_told_to_the_gui(tmp_path, content):
    if content:
        (tmp_path / "a.ini").write_text(content)
    command = [sys.executable, "-m", "dlshogi_py", "usi", "--options", str(tmp_path / "a.ini")]
    with UsiProcess(command) as engine:
        said = engine.ready(Book_File="mine.db")
        assert said[0].startswith("info string error: ")
        assert "a.ini" in said[0]
        assert "OwnBook is false" in said[1]
