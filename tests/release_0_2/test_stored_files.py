"""What release 0.2 stored opens whole, and its unfinished runs go on where they stopped."""

import json
from pathlib import Path

import pytest
from support import release
from support.commands import result

from dlshogi_py import Board, Engine


@pytest.fixture
def go_on(old_folder, two_cores):
    return lambda name, *finished: release.repeat(release.RUNS[name], finished)


def test_training(go_on):
    printed = go_on("train")
    assert (printed["resumed_from"], printed["samples"]) == (32, 48)


@pytest.mark.slow
def test_a_match(go_on):
    printed = go_on("match", "match/games/00001.csa")
    assert (printed["games"], printed["endings"]) == (4, {"move_limit": 4})
    assert len(list(Path("match/games").glob("*.csa"))) == 4


@pytest.mark.slow
def test_a_study(go_on):
    printed = go_on("compare", "study/model.int8.onnx", "study/equal_nodes/games/00001.csa")
    assert (printed["equal_nodes"]["games"], printed["equal_time"]["games"]) == (2, 2)
    assert printed["calibration"]["made_by"] == "dlshogi-py 0.2.0"
    assert Path("study/report.html").is_file()


@pytest.mark.slow
def test_a_study_that_has_moved(old_folder, two_cores):
    Path("study").rename("moved")
    printed = result(release.RUNS["compare"].replace("-o study", "-o moved"))
    assert (printed["equal_nodes"]["games"], printed["equal_time"]["games"]) == (2, 2)


def test_self_play(go_on):
    printed = go_on("selfplay", "selfplay/*.hcpe3")
    assert (printed["resumed_from"], printed["games"]) == (2, 6)
    assert result("convert selfplay -o all.usi")["games"] == 6


@pytest.mark.slow
def test_a_loop(go_on):
    finished = ("games/*.hcpe3", "train/last.pt", "*.onnx", "gate/games/00001.csa")
    printed = go_on("loop", *(f"loop/gen-0001/{pattern}" for pattern in finished))
    assert printed["generations"] == 1
    assert len(list(Path("loop/gen-0001/gate/games").glob("*.csa"))) == 2


@pytest.mark.parametrize("backend", ["native", "onnxruntime"])
def test_an_int8_file_gives_what_it_gave(old_folder, backend):
    old = json.loads(Path(__file__).with_name("answers.json").read_bytes())
    with Engine("model.int8.onnx", options={"Backend": backend, "USI_Hash": 8}) as engine:
        assert engine.info.precision == "int8"
        priors = {x.move: x.prior for x in engine.analyze(Board(), nodes=1).candidates}
    assert priors == pytest.approx(old["priors"], rel=0.01)
    command = f"evaluate --model model.int8.onnx --backend {backend} --data games.hcpe3"
    printed = result(command)
    for loss in ("policy_loss", "value_loss"):
        assert printed[loss] == pytest.approx(old[loss], abs=1e-3)
