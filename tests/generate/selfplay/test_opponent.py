import sys
from pathlib import Path

import pytest
from support.commands import refusal, result
from support.replay_selfplay import replay_folder

from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.skips import refuse
from dlshogi_py.generate.selfplay.game_state import GameState
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.inference.fake import FakeEvaluator

SCRIPT = Path(__file__).parents[2] / "support/scripted_engine.py"
OPPONENT = f"--opponent cmd={sys.executable} arg={SCRIPT} option.Score=77"
PLAY = "selfplay --nodes 4 --max-moves 10 --openings o.usi --threads 1 --shard-games 2"
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def fake_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("o.usi").write_text("startpos moves 7g7f 3c3d\nstartpos moves 2g2f 8c8d\n")
    monkeypatch.setattr("dlshogi_py.generate.teacher.load_evaluator", lambda *_: FakeEvaluator(2))


def games(folder):
    return [
        x for path in sorted(Path(folder).glob("*.hcpe3")) for *_, x in iter_records(path, refuse)
    ]


@pytest.mark.parametrize("flag", ["", "--opponent-targets"])
def test_colours_take_turns_and_its_moves_are_targets_only_if_asked(flag):
    summary = result(f"{PLAY} {OPPONENT} {flag} --games 4 -o run")
    assert summary["against_opponent"] == {"drawn": 4} and "scripted" in summary["runs"][0]
    assert replay_folder(Path("run"), 10) == {"move_limit": 4}
    played = games("run")
    assert [game.opponent for game in played] == [2, 1, 2, 1]
    assert played[0].moves[:2] == played[1].moves[:2] != played[2].moves[:2]
    for game in played:
        theirs = slice(1 + game.opponent, None, 2)
        assert game.targets[theirs] == [bool(flag)] * 4 and game.scores[theirs] == [0] * 4
        assert all(game.scores[4 - game.opponent :: 2])


def test_its_resignation_is_the_networks_win():
    summary = result(f"{PLAY} {OPPONENT} option.Vice=say:resign option.ViceAt=4 --games 2 -o run")
    assert summary["against_opponent"] == {"won": 2}
    assert (summary["black_wins"], summary["white_wins"]) == (1, 1)


def test_a_crash_costs_no_game(monkeypatch):
    # With no turn between the crash and the game's end, the count must come with the game.
    monkeypatch.setattr("dlshogi_py.jobs.tasks.TURN_SECONDS", 600)
    Path("once.py").write_text(
        "import os, runpy, sys\n"
        "def lines(stdin=sys.stdin, flag=__file__ + '.crashed'):\n"
        "    for line in stdin:\n"
        "        if len(line.split()) > 8 and not os.path.exists(flag):\n"
        "            open(flag, 'w').close()\n"
        "            os._exit(3)\n"
        "        yield line\n"
        f"sys.stdin = lines()\nrunpy.run_path({str(SCRIPT)!r})\n"
    )
    crashing = f"--opponent cmd={sys.executable} arg={Path('once.py').absolute()}"
    assert result(f"{PLAY} {crashing} --games 1 -o broken")["teacher_faults"] == 1
    assert result(f"{PLAY} {crashing} --games 4 -o broken")["teacher_faults"] == 0
    result(f"{PLAY} {OPPONENT} --games 2 -o whole")
    assert result(f"{PLAY} {OPPONENT} --games 4 -o whole")["resumed_from"] == 2
    assert games("broken") == games("whole")
    assert "other settings (opponent)" in refusal(f"{PLAY} {crashing} --games 6 -o whole")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"{OPPONENT} option.Vice=crash", "scripted failed 3 times, last by a crash"),
        (f"{OPPONENT} --engine", "give --engine or --opponent"),
        ("--opponent-targets", "need --opponent"),
    ],
)
def test_refusals(flags, cause):
    assert cause in refusal(f"{PLAY} {flags} --games 2 -o run")


def test_random_openings_are_played_with_both_colours():
    settings = SelfplaySettings(opponent="name=a")
    first, second, third = (GameState(n, settings, ()).board.moves for n in range(3))
    assert first == second != third and len(first) >= 4
