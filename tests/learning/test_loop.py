import csv
import json

import pytest
from support.refusals import refused

from dlshogi_py.learning.elo_history import FIRST, best_of, next_row
from dlshogi_py.learning.loop import loop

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


def test_it_goes_on_from_each_stage_and_does_none_twice(tmp_path):
    (recipe := tmp_path / "loop.toml").write_text(RECIPE)
    folder, stamps, said = tmp_path / "run", {}, []

    def stop_at_each_new_stage(line):
        if line.startswith("generation 1 of") and line not in said:
            said.append(line)
            raise KeyboardInterrupt

    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            loop(recipe, folder, notify=stop_at_each_new_stage)
        for path in folder.glob("gen-*/**/*"):
            if path.suffix in (".hcpe3", ".pt", ".onnx"):
                assert stamps.setdefault(path, path.stat().st_mtime_ns) == path.stat().st_mtime_ns
    stages = ["self-play", "training", "exporting", "calibrating", "gating"]
    assert [line.split()[4] for line in said] == stages

    result = loop(recipe, folder)
    rows = list(csv.DictReader((folder / "elo.csv").read_text().splitlines()))
    assert [row["generation"] for row in rows] == ["0", "1", "2"]
    best = folder / f"gen-{result['best_generation']:04}"
    assert (folder / "best.onnx").read_bytes() == (best / "model.onnx").read_bytes()
    assert (folder / "elo.png").read_bytes().startswith(b"\x89PNG")
    gate = json.loads((folder / "gen-0002/gate/result.json").read_text())
    assert "precision int8" in gate["engines"][0]["runs"]
    assert loop(recipe, folder, notify=pytest.fail) == result
    recipe.write_text(RECIPE.replace("1x16", "2x16"))
    with refused(r"other settings \(network\)"):
        loop(recipe, folder)


def test_elo_is_summed_along_the_accepted_generations():
    def match(wins, elo):
        return {
            "games": 10,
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
        ("games = 2", "games = 1", "the gate's games"),
        ("generations = 2", "generations = 0", "generations must be"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_work(tmp_path, old, new, cause):
    (tmp_path / "loop.toml").write_text(RECIPE.replace(old, new))
    with refused(cause):
        loop(tmp_path / "loop.toml", tmp_path / "run")
    assert not (tmp_path / "run").exists()
