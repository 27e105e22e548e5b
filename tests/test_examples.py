"""The scripts, recipes and launchers in training/, calibration/ and engine/."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.games import hcpe3_game, random_game
from support.models import make_network, save
from usi_process import UsiProcess

from dlshogi_py import Board
from dlshogi_py.calibration.pipeline import CalibrationSettings
from dlshogi_py.study.measurements import CompareSettings
from dlshogi_py.training.loop.recipe import load_recipe
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.util.recipes import load_settings

ROOT = Path(__file__).parents[1]


def script(name, *arguments):
    done = subprocess.run([sys.executable, ROOT / name, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("[tc]*/*.toml")), ids=lambda path: path.name)
def test_recipes_are_valid(recipe):
    if recipe.name.startswith("loop"):
        assert load_recipe(recipe, {"generations": 7}).loop.generations == 7
        return
    kind = {"training": TrainingSettings, "calibration": CalibrationSettings}[recipe.parent.name]
    kind = CompareSettings if recipe.name.startswith("compare") else kind
    teacher = {"teacher": "teacher.onnx"} if "distil" in recipe.name else {}
    settings = load_settings(kind, recipe, {"data": ["games.hcpe3"]} | teacher)
    settings.check()
    assert settings.data == (Path("games.hcpe3"),)


@pytest.mark.slow
def test_the_training_script(tmp_path):
    (tmp_path / "g.hcpe3").write_bytes(hcpe3_game(random_game(0, 20)))
    (tmp_path / "r.toml").write_text('network = "resnet1x8_fcl8"\nbatch_size = 8\n')
    script("training/train_and_export.py", tmp_path / "r.toml", tmp_path, tmp_path / "g.hcpe3")
    assert (tmp_path / "model.onnx").exists()


@pytest.mark.slow
def test_the_calibration_script(tmp_path):
    model = save(make_network(channels=8), tmp_path / "m.onnx")
    assert "precision int8" in script("calibration/to_int8.py", model, tmp_path / "m.int8.onnx")


@pytest.mark.slow
def test_the_script_that_makes_the_bundled_positions(tmp_path):
    script("training/bundled_positions.py", tmp_path / "p.hcp", "1", "8")
    assert Board.from_hcp((tmp_path / "p.hcp").read_bytes()[-32:]).sfen()


@pytest.mark.slow
def test_the_script_that_makes_the_bundled_network_s_openings(tmp_path):
    # The black king reaches the fourth rank with the third move. Then 16 moves are left out.
    board = Board("k8/9/9/9/9/8K/9/9/9 b Gg 1")
    for move in ("1f1e", "9a8a", "1e1d"):
        board.push(move)
    entered = board.sfen()
    for white, black in zip("87654321", "12345678", strict=False):
        to = max(1, int(white) - 1)
        board.push(f"{white}a{to}{'a' if white != '1' else 'b'}")
        board.push(f"{black}d{int(black) + 1}d")
    (tmp_path / "a.usi").write_text(board.usi())
    script("training/bundled_openings.py", "1", tmp_path, tmp_path / "a.usi")
    even, entering, handicap = (
        (tmp_path / f"{kind}.sfen").read_text().splitlines()
        for kind in ("even", "entering", "handicap")
    )
    assert (len(even), entering) == (3, [entered])
    assert len(handicap) > 1000 and Board().sfen() not in handicap


@pytest.mark.slow
def test_the_engine_script():
    assert len(script("engine/best_moves.py", "startpos moves 7g7f").splitlines()) == 3


def test_the_launcher(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    launcher = ROOT / "engine" / ("dlshogi-py.bat" if os.name == "nt" else "dlshogi-py.sh")
    with UsiProcess([launcher], cwd=tmp_path) as engine:
        engine.send("usi")
        assert engine.until("usiok")[0].startswith("id name dlshogi-py")
