import csv
import json
import shutil
from pathlib import Path

import pytest
from support.models import make_network, save
from support.refusals import refused

from dlshogi_py import UserError
from dlshogi_py.arena import game, match_play
from dlshogi_py.training.loop.elo_history import FIRST, best_of, next_row
from dlshogi_py.training.loop.run import loop
from dlshogi_py.util.notes import reporting

RECIPE = """
generations = 2
[selfplay]
games = 4
nodes = 2
root = "gumbel"
max_moves = 24
backend = "native"
threads = 1
[train]
network = "resnet1x16_fcl4"
samples = 16
batch_size = 8
device = "cpu"
[calibrate]
positions = 8
[gate]
games = 2
nodes = 2
concurrency = 1
"""


def quick_export(run, target):
    """A fake, since a real export takes seconds. tests/test_resuming.py has a loop with those."""
    save(make_network(channels=8, seed=int(run.parent.name[-4:])), target)


@pytest.mark.slow
def test_two_generations_and_then_nothing_more(tmp_path, monkeypatch, notes):
    monkeypatch.setattr("dlshogi_py.training.loop.run.export", quick_export)
    (recipe := tmp_path / "loop.toml").write_text(RECIPE)
    result = loop(recipe, folder := tmp_path / "run")
    stages = [line.split()[4] for line in notes if line.startswith("generation 1 of")]
    assert stages[:5] == ["self-play", "training", "exporting", "calibrating", "gating"]
    rows = list(csv.DictReader((folder / "elo.csv").read_text().splitlines()))
    assert [row["generation"] for row in rows] == ["0", "1", "2"]
    best = folder / f"gen-{result['best_generation']:04}"
    assert (folder / "best.onnx").read_bytes() == (best / "model.onnx").read_bytes()
    assert (folder / "elo.png").read_bytes().startswith(b"\x89PNG")
    gate = json.loads((folder / "gen-0002/gate/result.json").read_text())
    assert "precision int8" in gate["engines"][0]["runs"]
    with reporting(notify=pytest.fail):
        assert loop(recipe, folder) == result
    recipe.write_text(RECIPE.replace("1x16", "2x16"))
    with refused(r"other settings \(network\)"):
        loop(recipe, folder)


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """A loop of one generation in floats, which is always accepted."""
    folder = tmp_path_factory.mktemp("gated")
    recipe = RECIPE.replace("generations = 2", "generations = 1\nint8 = false")
    (folder / "loop.toml").write_text(f"{recipe}least_score = 0\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dlshogi_py.training.loop.run.export", quick_export)
        loop(folder / "loop.toml", folder / "run")
    return folder


@pytest.fixture
def before_the_gate(gated, tmp_path):
    shutil.copytree(gated, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "run/gen-0001/gate")
    stored = json.loads((tmp_path / "run/loop.json").read_text())
    del stored["gated"]
    (tmp_path / "run/loop.json").write_text(json.dumps(stored | {"rows": [FIRST]}))
    return lambda: loop(tmp_path / "loop.toml", tmp_path / "run")


CHANGES = {"replaced": lambda model: save(make_network(channels=4), model), "deleted": Path.unlink}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_a_model_that_changes_stops_the_gate(before_the_gate, tmp_path, monkeypatch, change):
    def play_game(*arguments):
        game.play_game(*arguments)
        CHANGES[change](tmp_path / "run/gen-0000/model.onnx")

    monkeypatch.setattr(match_play, "play_game", play_game)
    with refused(
        "generation 0" + {"replaced": " no longer runs", "deleted": ": cannot read"}[change]
    ):
        before_the_gate()
    assert len(list(tmp_path.glob("run/gen-0001/gate/games/*"))) == 1
    assert json.loads((tmp_path / "run/loop.json").read_text())["rows"] == [FIRST]


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_the_best_model_may_not_change_after_its_gate(gated, tmp_path, change):
    shutil.copytree(gated, tmp_path, dirs_exist_ok=True)
    CHANGES[change](tmp_path / "run/gen-0001/model.onnx")
    for generations in (1, 2):
        with refused("model.onnx has been replaced or deleted"):
            loop(tmp_path / "loop.toml", tmp_path / "run", generations=generations)
    assert (tmp_path / "run/best.onnx").read_bytes() == (gated / "run/best.onnx").read_bytes()


def test_a_gate_on_a_gpu_starts_few_engines(before_the_gate, tmp_path, monkeypatch):
    recipe = tmp_path / "loop.toml"
    recipe.write_text(recipe.read_text().replace("concurrency = 1", ""))
    monkeypatch.setattr("dlshogi_py.jobs.gpu_sharing.GPU_BACKENDS", ("native",))
    monkeypatch.setattr("dlshogi_py.training.loop.run.own_cores", lambda: range(64))
    monkeypatch.setattr("dlshogi_py.jobs.gpu_sharing.usable_gpus", lambda: 1)

    def match(settings, *_):
        raise UserError(f"{settings.concurrency} games at a time")

    monkeypatch.setattr("dlshogi_py.training.loop.run.Match", match)
    with refused("^4 games at a time"):
        before_the_gate()


def test_a_users_own_best_model_is_left_alone(tmp_path):
    (tmp_path / "loop.toml").write_text(RECIPE)
    (tmp_path / "best.int8.onnx").write_text("mine")
    with refused("best.int8.onnx is there already"):
        loop(tmp_path / "loop.toml", tmp_path)
    assert (tmp_path / "best.int8.onnx").read_text() == "mine"


def test_elo_is_summed_along_the_accepted_generations():
    def match(wins, elo):
        return {
            "pentanomial": [10 - wins, 0, 0, 0, wins],
            "wins": wins,
            "draws": 0,
            "losses": 10 - wins,
            "elo": elo,
            "elo_error": 30,
        }

    rows = [FIRST]
    for number, result in enumerate((match(7, 147), match(4, -70), match(5, 0)), 1):
        rows.append(next_row(best_of(rows), number, result, 0.5))
    found = [(row["elo"], row["elo_error"], row["accepted"], row["against"]) for row in rows[1:]]
    assert found == [(147, 30, True, 0), (77, 42.4, False, 1), (147, 42.4, True, 1)]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("nodes = 2\nroot", 'model = "m.onnx"\nroot', r"take it out of \[selfplay\]"),
        ("samples", "epochs", "unknown setting 'epochs'"),
        ("games = 2", "games = 1", r"in \[gate\], games must be from 2"),
        ("generations = 2", "generations = 0", "generations must be"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_work(tmp_path, old, new, cause):
    (tmp_path / "loop.toml").write_text(RECIPE.replace(old, new))
    with refused(cause):
        loop(tmp_path / "loop.toml", tmp_path / "run")
    assert not (tmp_path / "run").exists()
