import json
import re
import shutil

import pytest
from support.int8 import quantized
from support.models import make_network, save

from dlshogi_py import bundled
from dlshogi_py.cli.main import run
from dlshogi_py.errors import UserError
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.study import compare as comparing
from dlshogi_py.study import measurements as measuring
from dlshogi_py.study.verdict import verdict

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
    assert (
        "FP16 weights run in FP32; at equal time the difference is not resolved by 2 games"
        in study["verdict"]
    )

    page = (tmp_path / "study/report.html").read_text("utf-8")
    assert page.count("<svg") == 4
    assert "Calibrated on 48 positions" in page and "16 positions not calibrated on" in page
    assert all(
        text in page for text in (int8["model_sha256"], fp16["model_sha256"], "a&amp;b.onnx")
    )
    assert not re.search(r'(src|href)="(?!#)', page)
    assert json.loads((tmp_path / "study/report.json").read_text()) == study

    assert compare(model, "--backend", "native")["nps"] == study["nps"]
    assert "other settings (nodes 4)" in compare(model, "--backend", "native", "--nodes", 5)


def test_both_sides_keep_the_same_constants(compare, tmp_path, monkeypatch):
    model = save(make_network(channels=8), tmp_path / "m.onnx")
    ini, folder = tmp_path / "m.onnx.ini", tmp_path / "study"
    copy = folder / "model.int8.onnx.ini"
    ini.write_text("C_init=127\nUCT_NodeLimit=5\n")
    assert f"{ini}, line 2" in compare(model)
    assert not folder.exists()

    def stop(*_):
        raise UserError("stopped before the games")

    monkeypatch.setattr(comparing, "run_match", stop)
    monkeypatch.setattr(comparing, "measure", lambda *_: {"sides": {"int8": {"backend": "native"}}})
    for text in ("C_init=127", "C_init=130"):
        ini.write_text(text)
        assert "stopped" in compare(model)
        assert copy.read_text() == text
    ini.unlink()
    assert "stopped" in compare(model)
    assert not copy.exists()

    (folder / "equal_nodes/games").mkdir(parents=True)
    (folder / "equal_nodes/games/00001.csa").touch()
    ini.write_text("C_init=127")
    assert f"{ini} has changed" in compare(model)


def test_a_back_end_that_cannot_run_is_refused_before_calibrating(compare, tmp_path):
    model = save(make_network(channels=8), tmp_path / "m.onnx")
    assert "plays checkpoints" in compare(model, "--backend", "torch")
    assert not (tmp_path / "study/model.int8.onnx").exists()


def test_two_sides_that_are_one_engine_are_refused(compare, tmp_path, monkeypatch):
    model = make_network(channels=8)
    assert "same engine" in compare(save(quantized(model), tmp_path / "int8.onnx"))

    def load(path, request):
        evaluator = FakeEvaluator()
        evaluator.info = type(evaluator.info)("native", "CPU", "fp32", path, "0")
        return evaluator

    monkeypatch.setattr(measuring, "load_evaluator", load)
    assert "same engine: native runs each in fp32" in compare(save(model, tmp_path / "m.onnx"))


def test_the_verdict():
    def match(elo, **more):
        found = {"games": 200, "elo": elo, "elo_interval": [elo - 40, elo + 40]}
        return found | {"faults": [{}, {}], "duplicates": 0} | more

    study = {"nps": {"ratio": {"median": 1.5}}, "sides": {"fp16": {"precision": "fp16"}}}
    study |= {"equal_time": match(60), "equal_nodes": match(-50, faults=[{"time": 3}, {}])}
    assert verdict(study) == (
        "INT8 searches 1.50 times as fast as FP16; at equal time it is stronger over 200 games "
        "(+60 Elo, 95% interval +20 to +100), and at equal nodes it is weaker over 200 games "
        "(-50 Elo, 95% interval -90 to -10; 3 forfeited)."
    )
