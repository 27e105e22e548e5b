import json
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from dlshogi_py.arena.ratings import ratings
from dlshogi_py.arena.stats import elo_of, estimate, expected_score
from dlshogi_py.cli.main import run

SCRIPT = Path(__file__).parents[1] / "support/scripted_engine.py"


def fake(name, **options):
    words = [f"cmd={sys.executable}", f"arg={SCRIPT}", f"name={name}" * bool(name)]
    return ["--engine", " ".join([*words, *(f"option.{k}={v}" for k, v in options.items())])]


@pytest.fixture
def arguments(tmp_path):
    (tmp_path / "openings.txt").write_text("startpos moves 7g7f\nstartpos moves 2g2f\nstartpos\n")

    def of(*engines, flags="--games 2"):
        fixed = ["--nodes", "1", "--max-moves", "8", "--openings", str(tmp_path / "openings.txt")]
        words = [word for engine in engines for word in engine]
        return ["tournament", *words, *fixed, *flags.split(), "-o", str(tmp_path / "t"), "--json"]

    return of


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engines", "pairs", "gauntlet", "draws"),
    [(4, 10, False, 0.05), (6, 25, True, 0.3), (3, 100, False, 0.0)],
)
def test_the_intervals_cover_the_truth(engines, pairs, gauntlet, draws):
    """A pair's opening favours one colour, which makes its two games depend on each other."""
    rng, covered = np.random.default_rng(0), []
    pairings = [x for x in combinations(range(engines), 2) if x[0] == 0 or not gauntlet]
    for _ in range(1000):
        truth = rng.normal(0, 80, engines)
        matches = {}
        for first, second in pairings:
            score = expected_score(truth[first] - truth[second])
            room = min(score, 1 - score)
            bias = rng.uniform(-0.7, 0.7, pairs) * room
            chances = np.array([score + bias, score - bias])
            drawn = draws * 2 * np.minimum(chances, 1 - chances)
            dice = rng.random((2, pairs))
            halves = (dice < chances - drawn / 2).astype(int) + (dice < chances + drawn / 2)
            matches[first, second] = np.bincount(halves.sum(axis=0), minlength=5).tolist()
        found = ratings(engines, matches)
        covered += [
            x.low <= elo <= x.high for x, elo in zip(found, truth - truth.mean(), strict=True)
        ]
    print(f"covered: {np.mean(covered):.1%}")
    assert 0.93 <= np.mean(covered) <= 0.97


def test_a_few_split_pairs_give_no_narrower_ratings_than_their_match_has():
    first, second = ratings(2, {(0, 1): [0, 0, 6, 0, 0]})
    assert first.high - second.low == pytest.approx(estimate([0, 0, 6, 0, 0]).high, rel=0.1)


def test_two_engines_are_as_far_apart_as_their_match_says_and_a_sweep_is_finite():
    first, second = ratings(2, {(0, 1): [100, 0, 400, 0, 500]})
    assert first.elo == pytest.approx(-second.elo) == pytest.approx(elo_of(0.7) / 2, abs=0.1)
    best, middle, worst = ratings(3, {(0, 1): [0, 0, 0, 0, 5], (1, 2): [0, 0, 0, 0, 5]})
    assert 2000 > best.high > best.elo > middle.elo > worst.elo > worst.low > -2000


@pytest.mark.slow
def test_a_round_robin_and_its_reports(arguments, tmp_path, capsys):
    engines = [
        fake("weak", Vice="say_resign", ViceAt=2),
        fake("<b>&強"),
        fake("middle", Vice="say_9z9z", ViceAt=5),
    ]
    assert run(arguments(*engines)) == 0
    result = json.loads(capsys.readouterr().out)
    assert [(x["name"], x["wins"], x["losses"]) for x in result["ratings"]] == [
        ("<b>&強", 4, 0),
        ("middle", 2, 2),
        ("weak", 0, 4),
    ]
    assert result["ratings"][1]["faults"] == {"illegal_move": 2}
    page = (tmp_path / "t/report.html").read_text("utf-8")
    assert "&lt;b&gt;&amp;強" in page and "<b>" not in page
    assert "2  middle  0-0-2      .  2-0-0" in (tmp_path / "t/result.txt").read_text("utf-8")
    assert run(arguments(*engines, flags="--games 4")) == 0
    assert json.loads(capsys.readouterr().out)["games"] == 12
    assert run(arguments(*engines, flags="--games 4 --gauntlet")) == 2
    assert "other settings (gauntlet" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(("changed", "games"), [(0, 2), (2, 4)])
def test_a_refused_extension_stands_only_if_it_has_played(arguments, tmp_path, changed, games):
    (weights := tmp_path / "nn.bin").write_bytes(b"first")
    engines = [fake(name) for name in "abc"]
    engines[changed] = fake("changed", EvalDir=tmp_path)
    assert run(arguments(*engines)) == 0
    weights.write_bytes(b"the second")
    assert run(arguments(*engines, flags="--games 4")) == 2
    assert json.loads((tmp_path / "t/tournament.json").read_text())["settings"]["games"] == games
    weights.write_bytes(b"first")
    assert run(arguments(*engines, flags=f"--games {games}")) == 0


@pytest.mark.slow
def test_a_gauntlet_and_names_for_engines_that_have_none(arguments, capsys):
    assert run(arguments(fake("a"), fake(""), fake(""), flags="--games 2 --gauntlet")) == 0
    stem = Path(sys.executable).stem
    pairings = [x["engines"] for x in json.loads(capsys.readouterr().out)["pairings"]]
    assert pairings == [["a", f"{stem} (2)"], ["a", f"{stem} (3)"]]


def test_a_mistake_in_the_last_engine_is_refused_before_any_game(arguments, tmp_path, capsys):
    for last, cause in ((fake("c", Nope=1), "has no option"), (fake("a"), "two engines have")):
        assert run(arguments(fake("a"), fake("b"), last)) == 2
        assert cause in capsys.readouterr().err
    assert not list(tmp_path.glob("t/**/*.json"))
