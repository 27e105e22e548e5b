"""`--set KEY=VALUE`, on each command that takes a recipe."""

from pathlib import Path

import pytest
from support.commands import refusal, result
from support.refusals import refused

from dlshogi_py.cli.main import cli
from dlshogi_py.training.loop.recipe import load_recipe
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.util.recipes import Assignments, load_settings


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("loop.toml").write_text("window = 3\n[selfplay]\ngames = 4\nnodes = 8\n")


def given(*words):
    return {"assignments": Assignments.parse(words)}


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("samples=2e6", 2_000_000),
        ("samples = 150_000", 150_000),
        ("learning-rate=.5", 0.5),
        ("qat=True", True),
        ("qat=false", False),
        ("optimizer=sgd", "sgd"),
        ('optimizer="sgd"', "sgd"),
        ("device=1", "1"),
        (r"data=C:\temp\a=b.hcpe", (Path(r"C:\temp\a=b.hcpe"),)),
        ("data=['a', 'b c']", (Path("a"), Path("b c"))),
        ("data=[ab].hcpe", (Path("[ab].hcpe"),)),
        ("data=", ()),
    ],
)
def test_a_value_is_read_as_its_settings_type(word, value):
    settings = load_settings(TrainingSettings, None, given(word))
    assert getattr(settings, word.split("=")[0].strip().replace("-", "_")) == value


def test_it_overrides_the_recipe_and_files_add_up():
    Path("in").mkdir()
    Path("in/a.toml").write_text("samples = 5\nseed = 3\ndata = 'old'")
    words = given("samples=6", "samples=7", "data=a", "data=b")
    settings = load_settings(TrainingSettings, "in/a.toml", words)
    assert (settings.samples, settings.seed, settings.data) == (7, 3, (Path("a"), Path("b")))


def test_a_loops_tables_are_reached_by_a_dot():
    words = given("window=2", "selfplay.nodes=9", "gate.nodes=7", "train.score_scale=600")
    recipe = load_recipe(Path("loop.toml"), words | {"generations": 5})
    assert (recipe.loop.window, recipe.loop.generations, recipe.train.score_scale) == (2, 5, 600)
    assert (recipe.selfplay.games, recipe.selfplay.nodes, recipe.gate.nodes) == (4, 9, 7)
    with refused("chooses train.data itself"):
        load_recipe(Path("loop.toml"), given("train.data=a"))
    with refused("no table is 'gates'"):
        load_recipe(Path("loop.toml"), given("gates.nodes=1"))


@pytest.mark.parametrize(
    "name", [n for n, x in cli.commands.items() if any(p.name == "recipe" for p in x.params)]
)
def test_every_command_with_a_recipe_checks_it(name):
    line = f"{name} {'loop.toml' * (name == 'loop')} -o out"
    assert "seed must be from 0 to" in refusal(f"{line} --set seed=-1")
    assert "seed must be a whole number" in refusal(f"{line} --set seed=nan")
    assert "takes KEY=VALUE" in refusal(f"{line} --set seed")
    assert "both by its flag and by --set" in refusal(f"{line} --seed 1 --set seed=2")
    for key in ("colour", "recipe", "output", "progress", "assignments"):
        assert f"unknown setting '{key}'" in refusal(f"{line} --set {key}=1")
    assert not Path("out").exists()


def test_it_overrides_a_quick_study():
    assert "rounds must be from 1" in refusal("compare --quick --set rounds=0 -o out")


@pytest.mark.slow
def test_it_reaches_a_run():
    played = result("selfplay --nodes 2 --set games=3 --set max_moves=12 --set resign=0 -o out")
    assert played["games"] == 3 and played["endings"] == {"move_limit": 3}
