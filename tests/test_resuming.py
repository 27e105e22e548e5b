"""A command that is killed, and given again, ends as if nothing had happened."""

import csv
import json
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from support import killing
from support.games import hcpe3_game, random_game
from support.recording import INPUTS

from dlshogi_py import Board
from dlshogi_py.network.checkpoint import read_saved

TESTS = Path(__file__).parent
# A fake engine. It plays at random until its move ViceAt, and then resigns.
FAKE = (
    f"--engine cmd={sys.executable} arg={TESTS}/support/scripted_engine.py option.Vice=sayresign "
    "option.ViceAt="
)
GAMES = "--nodes 2 --max-moves 12 --openings openings.usi --concurrency 1"
NETWORK = "--model model.onnx --backend native --precision fp32 --threads 1"


class Run(NamedTuple):
    line: str
    kills: tuple[str, ...]  # each in a new process, which goes on from the one before
    kept: tuple[str, ...] = ()  # the ends of the names of files that are made only once
    timed: tuple[str, ...] = ()  # keys and files that depend on the computer's speed


RUNS = {
    "match": Run(
        f"match --engine option.DNN_Model=model.onnx option.Backend=native option.Precision=fp32 "
        f"option.USI_Hash=8 {FAKE}8 --games 4 {GAMES} -o out",
        ("after out/match.json", "before out/games/00002.csa", "before out/result.json"),
        kept=(".csa",),
    ),
    "tournament": Run(
        f"tournament {FAKE}4 name=a {FAKE}7 name=b {FAKE}99 name=c --games 2 {GAMES} -o out",
        (
            "after out/tournament.json",
            "before out/matches/1-2/result.json",
            "after out/matches/1-3/games/00001.csa",
            "before out/report.html",
        ),
        kept=(".csa",),
    ),
    "tune": Run(
        f"tune {FAKE}5 --parameter ViceAt=0:40 --games 8 {GAMES} --max-moves 60 -o out",
        ("after out/games/00001.csa", "before out/games/00005.csa", "after out/tuned.ini"),
        kept=(".csa",),
    ),
    "compare": Run(
        "compare model.onnx --recipe study.toml -o out",
        (
            "after out/model.int8.onnx",
            "after out/equal_nodes/games/00001.csa",
            "before out/report.html",
        ),
        kept=(".csa", ".onnx"),
        timed=("batches", "equal_time", "verdict", "cpu_limited", "report.html"),
    ),
    "selfplay": Run(
        f"selfplay {NETWORK} --games 8 --shard-games 2 --nodes 4 --max-moves 16 -o out",
        (
            "after out/manifest.json",
            "after out/games-000000.hcpe3",
            "after out/.facts/000001.json",
            "before out/games-000002.hcpe3",
        ),
        kept=(".hcpe3",),
    ),
    "relabel": Run(
        f"relabel {'games.hcpe3 ' * 100}{NETWORK} -o out/new.hcpe3",
        (
            "after out/.new.hcpe3.json",
            "before out/.new.hcpe3.json #2",
            "after out/.new.hcpe3.json #2",
            "before out/new.hcpe3",
        ),
    ),
    "book": Run(
        f"book {NETWORK} --option DNN_Batch_Size=1 --positions 24 --nodes 16 -o out/book.db",
        ("before out/book.db", "after out/book.db #2", "before out/book.db #2"),
    ),
    "train": Run(
        "train --data games.hcpe3 --test-data test.hcpe3 --network resnet1x4_fcl1 --samples 48 "
        "--batch-size 8 --device cpu -o out",
        (
            "after out/last.pt",
            "before out/last.pt #3",
            "after out/best.pt",
            "after out/last.pt",
            "after out/last.pt #3",
        ),
    ),
    "loop": Run(
        "loop loop.toml -o out",
        (
            "after out/gen-0001/games/games-000000.hcpe3",
            "after out/gen-0001/train/last.pt #2",
            "before out/gen-0001/model.int8.onnx",
            "after out/gen-0001/gate/games/00001.csa",
            "after out/gen-0001/rating/games/00001.csa",
            "before out/best.int8.onnx",
        ),
        kept=(".csa", ".hcpe3", "model.onnx", "model.int8.onnx"),
        timed=("elo.csv.sha256",),
    ),
}
# How long it took, and how much of it the last process did.
_OF_THE_PROCESS = re.compile(
    r"second|nps|cpu_share|batch_fill|evaluator_busy|resumed_from|added|\.lock$|tensorboard"
)


def comparable(value, timed):
    if isinstance(value, dict):
        names = (
            x for x in value if not re.search("|".join([_OF_THE_PROCESS.pattern, *timed]), str(x))
        )
        return {name: comparable(value[name], timed) for name in names}
    if isinstance(value, list | tuple):
        return [comparable(item, timed) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def content(path):
    match path.suffix:
        case ".json":
            return json.loads(path.read_bytes())
        case ".pt":
            return read_saved(path)
        case ".csv":
            return list(csv.DictReader(path.read_text().splitlines()))
        case ".csa":
            return re.sub(r'(?m)^T[\d.]+$|"seconds":\[.*?]', "", path.read_text())
    return path.read_bytes()


def outcome(run):
    printed = killing.finish(run.line)
    files = {
        x.as_posix(): content(x)
        for x in Path("out").rglob("*")
        if x.is_file() and ".lock" not in x.name
    }
    return printed, comparable({"printed": printed} | files, run.timed)


def stamps(endings):
    return {x: x.stat().st_mtime_ns for x in Path("out").rglob("*") if x.name.endswith(endings)}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGKILL")
@pytest.mark.parametrize("name", RUNS)
def test_a_killed_run_ends_as_an_unbroken_one(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, text in INPUTS.items():
        Path(file).write_text(text)
    Path("openings.usi").write_text("".join(f"startpos moves {x}\n" for x in Board().legal_moves()))
    Path("games.hcpe3").write_bytes(hcpe3_game(random_game(0, 64)))
    Path("test.hcpe3").write_bytes(hcpe3_game(random_game(1, 16)))
    shutil.copy(TESTS / "release_0_3/files/model.onnx", tmp_path)
    run, kept = RUNS[name], {}
    _, unbroken = outcome(run)
    Path("out").rename("unbroken")

    for point in run.kills:
        killing.kill(run.line, point)
        kept = stamps(run.kept) | kept
    printed, resumed = outcome(run)

    assert resumed == unbroken
    # Beginning again would also give that result.
    if run.kept:
        assert kept and kept.items() <= stamps(run.kept).items()
    else:
        assert printed.get("resumed_from") or 0 < printed["added"] < printed["positions"]
