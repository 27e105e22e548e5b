"""Short matches with shogiarena as client and referee, through tests/support/outside_match.py."""

import importlib.util
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "support" / "outside_match.py"
# The referee gives no grace, so a wide margin keeps a busy computer from losing on time.
MARGIN = "--option Byoyomi_Margin=600"
MOCK_ENGINE = """
import sys
for line in sys.stdin:
    command = line.split()[0]
    if command == "usi":
        print("id name mock")
        print("option name USI_Ponder type check default false")
        for name in ("Draw_Ply", "Random_Ply"):
            print(f"option name {name} type spin default 0 min 0 max 1000")
        print("usiok")
    elif command == "isready":
        print("readyok")
    elif command == "go":
        print("bestmove", sys.argv[1])
    elif command == "quit":
        break
"""

pytestmark = [
    pytest.mark.skipif(
        importlib.util.find_spec("shogiarena") is None, reason="shogiarena is not installed"
    ),
    pytest.mark.skipif(os.name == "nt", reason="the mocks and the ponder switch need a shell"),
]


def mock_engine(folder, answer):
    """A mock that gives one answer to every `go`."""
    path = folder / f"mock-{answer}"
    command = shlex.join([sys.executable, "-u", "-c", MOCK_ENGINE, answer])
    path.write_text(f"#!/bin/sh\nexec {command}\n")
    path.chmod(0o755)
    return path


def play(folder, *arguments):
    command = [sys.executable, SCRIPT, "--json", "-o", folder / "match", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opponent", "clock", "sent"),
    [
        ("fairy-stockfish", f"--byoyomi 800 {MARGIN}", "byoyomi 800"),
        ("gpsusi", "--tc 3+0.2", "inc 200"),
    ],
    ids=["byoyomi", "increment"],
)
def test_two_games_without_a_fault(tmp_path, opponent, clock, sent):
    if not (shutil.which(opponent) or shutil.which(opponent, path="/usr/games")):
        pytest.skip(f"{opponent} is not installed")
    arguments = f"--opponent {opponent} {clock} --games 2 --max-moves 4 --option Threads=1"
    status, summary = play(tmp_path, *arguments.split())
    assert (status, summary["our_faults"], summary["opponent_faults"]) == (0, 0, 0), summary
    assert sorted(game["colour"] for game in summary["games"]) == ["black", "white"]
    assert [len(game["moves"]) for game in summary["games"]] == [4, 4]
    transcripts = [path.read_text() for path in tmp_path.glob("match/run/transcripts/*.log")]
    assert len(transcripts) == 4
    assert all(sent in text for text in transcripts if "# engine: dlshogi-py" in text)
    assert not any("go ponder" in text for text in transcripts)


@pytest.mark.slow
def test_the_referee_tells_our_engine_from_one_that_moves_illegally(tmp_path):
    mock = mock_engine(tmp_path, "1a1i")
    status, summary = play(tmp_path, "--opponent", mock, "--byoyomi", "800", *MARGIN.split())
    assert (status, summary["our_faults"], summary["opponent_faults"]) == (0, 0, 2), summary
    assert {game["ending"] for game in summary["games"]} == {"illegal move"}
    assert summary["wins"] == 0  # a fault is no evidence of strength
