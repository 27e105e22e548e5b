import json
import pickle
import random
import sys
from pathlib import Path

import pytest

from dlshogi_py import Board
from dlshogi_py.arena.spsa import Spsa, parse_range
from dlshogi_py.arena.stats import expected_score
from dlshogi_py.cli.main import run
from dlshogi_py.engine.options.values import read_option_file
from dlshogi_py.jobs.tasks import Task

SCRIPT = Path(__file__).parents[1] / "support/scripted_engine.py"
# A fake that resigns at move ViceAt, so the greater value always wins.
RESIGNING = f"cmd={sys.executable} arg={SCRIPT} option.Vice=sayresign"


@pytest.fixture
def tune(tmp_path, capsys):
    (tmp_path / "openings.txt").write_text(
        "\n".join(f"startpos moves {x}" for x in Board().legal_moves())
    )

    def play(flags, engine=RESIGNING, games=40):
        files = ["--openings", str(tmp_path / "openings.txt"), "-o", str(tmp_path / "t")]
        limits = ["--games", str(games), "--nodes", "1", "--json"]
        code = run(["tune", "--engine", engine, *flags.split(), *limits, *files])
        out, err = capsys.readouterr()
        assert code == 0 or (code, err.count("error")) == (2, 1), err
        return json.loads(out) if code == 0 else err

    return play


@pytest.mark.parametrize("seed", range(3))
def test_spsa_finds_a_simulated_optimum_through_the_noise(seed):
    def elo(values):
        return -600 * ((values["a"] - 80) / 100) ** 2 - 600 * (values["b"] - 0.25) ** 2

    spsa = Spsa(list(map(parse_range, ["a=0:100", "b=0:1.0"])), 6000, seed)
    chance, before = random.Random(seed), elo(spsa.values)
    for number in range(1, 6001):
        first, second = spsa.perturbed(number)
        spsa.add(number, 2 * (chance.random() < expected_score(elo(first) - elo(second))))
    assert before < -90 < -15 < elo(spsa.values)


def test_perturbed_values_differ_and_stay_whole_and_in_range():
    spsa = Spsa([parse_range("a=0:2"), parse_range("b=-1.5:1.5")], 200, 0)
    for number in range(1, 201):
        first, second = spsa.perturbed(number)
        assert {first["a"], second["a"]} in ({0, 1}, {1, 2}, {0, 2})
        assert first["b"] == -second["b"] and 0 < abs(first["b"]) <= 1.5


@pytest.mark.slow
def test_the_value_moves_towards_the_winners(tune, tmp_path):
    result = tune("--parameter ViceAt=0:20", f"{RESIGNING} option.viceat=5")
    assert (result["games"], result["start"], result["tuned"]) == (
        40,
        {"ViceAt": 5},
        {"ViceAt": 20},
    )
    assert (tmp_path / "t/tuned.ini").read_text() == "ViceAt=20\n"
    values = [
        [x for x in (tmp_path / f"t/games/0000{n}.csa").read_text().splitlines() if " had " in x]
        for n in (1, 2)
    ]
    assert values[0] == values[1] and len(values[0]) == 2  # a pair has the same two engines


@pytest.mark.slow
def test_other_ranges_are_refused(tune):
    tune("--parameter ViceAt=0:60", games=2)
    assert "other settings" in tune("--parameter ViceAt=10:50", games=2)


@pytest.mark.slow
def test_this_engine_reads_the_result_as_a_preset(tune, tmp_path):
    flags = "--parameter c_init=100:200 --max-moves 6"
    result = tune(flags, "option.Precision=fp32 option.Backend=native", games=2)
    assert dict(read_option_file(tmp_path / "t/tuned.ini")) == result["tuned"]
    assert (result["tuned"], result["draws"], result["faults"]) == ({"C_init": 144}, 2, {})


@pytest.mark.parametrize(
    ("flags", "engine", "message"),
    [
        ("", "", "give --parameter"),
        ("--parameter C_init", "", "NAME=MIN:MAX"),
        ("--parameter C_init=nan:3", "", "NAME=MIN:MAX"),
        ("--parameter C_init=9:9", "", "least value"),
        ("--parameter C_init=1:900", "", "from 0 to 500"),
        ("--parameter C_init=0.5:2.5", "", "whole number"),
        ("--parameter C_init=1:9 --parameter c_init=1:9", "", "twice"),
        ("--parameter C_int=1:9", "", "nearest is C_init"),
        ("--parameter OwnBook=0:1", "", "not a number"),
        ("--parameter C_init=1:9", "option.C_init=144", "not in its range"),
        ("--parameter Absent=1:9", RESIGNING, "has no option"),
    ],
)
def test_mistakes_are_named_before_any_game(tune, tmp_path, flags, engine, message):
    assert message in tune(flags, engine)
    assert not (tmp_path / "t/tune.json").exists()


def test_a_games_options_survive_the_way_to_a_cluster():
    game = pickle.loads(pickle.dumps(Task(3, [{"a": "1"}, {"a": "2"}])))
    assert (game, game.load) == (3, [{"a": "1"}, {"a": "2"}])
