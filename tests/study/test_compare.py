import json
import re
import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from support.int8 import quantized
from support.models import make_network, save

from dlshogi_py import bundled, calibrate
from dlshogi_py.arena import game, match_play
from dlshogi_py.cli.main import run
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.study import compare as comparing
from dlshogi_py.study import measurements as measuring
from dlshogi_py.study.charts import CHARTS
from dlshogi_py.study.verdict import verdict
from dlshogi_py.usi_client.spec import parse_spec
from dlshogi_py.util.errors import UserError

TINY = "positions = 64\nnodes = 4\nnode_games = 4\ntime_games = 2\n"
TINY += "max_moves = 20\nrounds = 2\nseconds = 0.01\n"


@pytest.fixture
def compare(tmp_path, capsys):
    def of(model, *flags):
        (tmp_path / "r.toml").write_text(TINY)
        words = [model, "--recipe", tmp_path / "r.toml", "-o", tmp_path / "study", "--json", *flags]
        code = run(["compare", *map(str, words)])
        out, err = capsys.readouterr()
        return json.loads(out) if code == 0 else err

    return of


def stop_before_the_games(*_, **__):
    raise UserError("no games")


@pytest.mark.slow
def test_a_whole_study(compare, tmp_path):
    model = shutil.copy(bundled.NETWORK, tmp_path / "a&b.onnx")
    study = compare(model, "--backend", "native")
    int8, fp16 = study["sides"].values()
    assert (int8["precision"], fp16["precision"]) == ("int8", "fp32")
    assert 1e-9 < fp16["errors"]["policy_kl"] < int8["errors"]["policy_kl"] / 20
    layers = study["calibration"]["layers"]
    assert len(study["layer_errors"]) == sum(layer["precision"] == "int8" for layer in layers) > 0
    assert [study[key]["games"] for key in ("equal_nodes", "equal_time")] == [4, 2]
    assert ["precision int8" in e["runs"] for e in study["equal_time"]["engines"]] == [True, False]
    assert re.match(
        r"On native \(CPU.*FP16 weights run in FP32 \(.*\). At equal time the", study["verdict"]
    )
    assert not (int8["simulated"] or int8["on_gpu"] or int8["cpu_limited"])
    assert int8["evaluations_per_second"].keys() == {"search", "device"}

    page = (tmp_path / "study/report.html").read_text("utf-8")
    assert page.count("<svg") == 4
    assert "Calibrated on 48 positions" in page and "16 positions not calibrated on" in page
    assert all(
        text in page for text in (int8["model_sha256"], fp16["model_sha256"], "a&amp;b.onnx")
    )
    assert "go on with" in study["verdict"] and "go on with" not in page
    assert not re.search(r'(src|href)="(?!#)', page)
    assert json.loads((tmp_path / "study/report.json").read_text()) == study

    stored = json.loads((path := tmp_path / "study/study.json").read_text())
    stored["sides"]["int8"]["simulated"] = True
    path.write_text(json.dumps(stored))
    assert compare(model, "--backend", "native")["nps"] == study["nps"]
    assert "Speed of a simulation" in (tmp_path / "study/report.html").read_text("utf-8")
    assert "other settings (nodes 4)" in compare(model, "--backend", "native", "--nodes", 5)


def test_both_sides_keep_the_same_constants(compare, tmp_path, monkeypatch):
    model = save(make_network(channels=8), tmp_path / "m.onnx")
    ini, folder = tmp_path / "m.onnx.ini", tmp_path / "study"
    copy = folder / "model.int8.onnx.ini"
    ini.write_text("C_init=127\nUCT_NodeLimit=5\n")
    assert f"{ini}, line 2" in compare(model)
    assert not folder.exists()

    monkeypatch.setattr(comparing, "_StudyMatch", stop_before_the_games)
    side = {"backend": "native", "precision": "fp32", "model_sha256": "0", "on_gpu": False}
    monkeypatch.setattr(comparing, "measure", lambda *_: {"sides": {"int8": side, "fp16": side}})
    for text in ("C_init=127", "C_init=130"):
        ini.write_text(text)
        assert "no games" in compare(model)
        assert copy.read_text() == text
    ini.unlink()
    assert "no games" in compare(model)
    assert not copy.exists()
    copy.write_text("C_init=1")
    assert "model.int8.onnx.ini is there already" in compare(model)
    copy.unlink()

    (folder / "equal_nodes/games").mkdir(parents=True)
    (folder / "equal_nodes/games/00001.csa").touch()
    ini.write_text("C_init=127")
    assert f"{ini} has changed" in compare(model)


def test_a_back_end_that_cannot_run_is_refused_before_calibrating(compare, tmp_path):
    model = save(make_network(channels=8), tmp_path / "m.onnx")
    assert "plays checkpoints" in compare(model, "--backend", "torch")
    assert not (tmp_path / "study/model.int8.onnx").exists()


@pytest.mark.slow
def test_two_sides_that_are_one_engine_are_refused(compare, tmp_path, monkeypatch):
    model = make_network(channels=8)
    assert "same engine" in compare(save(quantized(model), tmp_path / "int8.onnx"))

    def load(path, request):
        evaluator = FakeEvaluator()
        evaluator.info = type(evaluator.info)(
            "native", "CPU", "fp32", path, load_model(path).sha256
        )
        return evaluator

    monkeypatch.setattr(measuring, "load_evaluator", load)
    assert "same engine: native runs each in fp32" in compare(save(model, tmp_path / "m.onnx"))


@pytest.fixture
def small(compare, tmp_path, monkeypatch):
    """A study of a tiny model, m.onnx, one game at a time."""
    model = save(make_network(channels=8), tmp_path / "m.onnx")
    (tmp_path / "o.usi").write_text("startpos\nstartpos moves 7g7f")
    monkeypatch.setattr(comparing, "available_cores", lambda: 1)
    return lambda backend="native": compare(
        model, "--backend", backend, "--openings", tmp_path / "o.usi"
    )


def replace(model):
    save(make_network(channels=4), model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "name", "games", "cause"),
    [
        (replace, "m.onnx", 1, "fp16 no longer runs the model"),
        (Path.unlink, "study/model.int8.onnx", 1, "int8: cannot read"),
        (replace, "m.onnx", 4, "m.onnx has been replaced since the study began"),
    ],
    ids=["replaced", "deleted", "between-matches"],
)
def test_a_model_that_changes_stops_the_study(
    small, tmp_path, monkeypatch, change, name, games, cause
):
    played = []

    def play_game(*arguments):
        played.append(game.play_game(*arguments))
        if len(played) == games:
            change(tmp_path / name)

    monkeypatch.setattr(match_play, "play_game", play_game)
    assert cause in small()
    assert len(list(tmp_path.glob("study/equal_*/games/*"))) == games
    assert not (tmp_path / "study/report.json").exists()


def test_a_model_replaced_between_measurements_leaves_nothing(small, tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "layer_errors", lambda *_, **__: replace(tmp_path / "m.onnx"))
    assert "m.onnx has been replaced" in small()
    assert not list(tmp_path.glob("study/[!.]*"))


@pytest.mark.parametrize("name", ["model.int8.onnx", "model.int8.onnx.ini", "report.html"])
def test_a_users_file_in_the_folder_is_left_alone(small, tmp_path, name):
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / name).write_text("C_init=120")
    assert f"{name} is there already" in small()
    assert [path.read_text() for path in tmp_path.glob("study/[!.]*")] == ["C_init=120"]


@pytest.mark.slow
@pytest.mark.parametrize(("positions", "said"), [(32, "is there already"), (64, "no games")])
def test_an_int8_model_in_the_folder_is_used_only_if_it_is_the_same(
    small, tmp_path, monkeypatch, positions, said
):
    monkeypatch.setattr(comparing, "_StudyMatch", stop_before_the_games)
    calibrate(tmp_path / "m.onnx", int8 := tmp_path / "study/model.int8.onnx", positions=positions)
    before = int8.stat()
    assert said in small()
    assert (int8.stat().st_ino, int8.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@pytest.mark.slow
def test_simulated_int8_is_given_no_speed(small, tmp_path, monkeypatch):
    monkeypatch.setattr(comparing, "_StudyMatch", stop_before_the_games)
    assert "no games" in small("onnxruntime")
    text = verdict(gpu_study(60, -50) | json.loads((tmp_path / "study/study.json").read_text()))
    assert ") is only simulated" in text and "times as fast" not in text
    assert "stronger" not in text and "At equal nodes it is weaker" in text


def test_games_by_nodes_share_any_gpu_back_end(monkeypatch):
    monkeypatch.setattr(comparing, "available_cores", lambda: 16)
    found = [
        comparing.games_at_a_time({"sides": {"int8": {"on_gpu": gpu}}}, [parse_spec(x, None)] * 2)
        for gpu, x in ((True, "nodes=9"), (True, "byoyomi=9"), (False, "byoyomi=9"))
    ]
    assert found == [4, 1, 16]


def gpu_study(time_elo, nodes_elo, search=90):
    def match(elo):
        found = {"games": 200, "elo": elo, "elo_interval": [elo - 48, elo + 48]}
        return found | {"faults": [{}, {}], "repeated_pairs": 0, "pentanomial": [25, 0, 50, 0, 25]}

    def side(precision, search):
        facts = {"backend": "triton", "device": "H100", "on_gpu": True, "simulated": False}
        rates = {"search": search, "device": 100}
        return facts | {"precision": precision, "evaluations_per_second": rates}

    sides = {"int8": side("int8", search), "fp16": side("fp16", 95)}
    matches = {"equal_time": match(time_elo), "equal_nodes": match(nodes_elo)}
    return {"nps": {"ratio": {"median": 1.5, "least": 1.4, "most": 1.7}}, "sides": sides} | matches


def test_the_verdict():
    study = gpu_study(60, -50)
    study["equal_nodes"]["faults"] = [{"time": 2}, {}]
    assert verdict(study) == (
        "On triton (H100), INT8 searches 1.50 times as fast as FP16 (1.40 to 1.70). "
        "At equal time it is stronger (+60 Elo, +12 to +108, 200 games); "
        "at equal nodes it is weaker (-50 Elo, -98 to -2, 200 games, 2 forfeited)."
    )


def test_the_verdict_says_how_many_more_games():
    # For coin tosses, n games resolve a score of 1.96 / (2 * sqrt(n)) above a half: 20 Elo takes
    # 1,162 games, and 10 Elo 4,640.
    study = gpu_study(20, -3)
    study["equal_nodes"] |= {"games": 2000, "pentanomial": [250, 0, 500, 0, 250]}
    assert verdict(study).endswith(
        "--time-games 1200 for 20 Elo either way, and --node-games 4700 for 10 Elo either way."
    )


def test_the_verdict_says_when_the_cpu_was_the_limit():
    assert "the CPU was the limit: it kept the GPU busy 40% in INT8." in verdict(
        gpu_study(0, 0, 40)
    )


def test_the_elo_curve_stays_inside_its_axes():
    study = gpu_study(0, 0)
    for key, sign in (("equal_time", 1), ("equal_nodes", -1)):
        study[key] |= {"limit": key, "history": [[2, sign * 380, -900, 900], [600, 5, -20, 30]]}
    next(iter(CHARTS.values()))(axes := Figure().subplots(), study)
    assert axes.get_ylim()[0] < -380 and axes.get_ylim()[1] > 380
