"""The older forms that the runs in tests/release_0_2 and tests/release_0_3 happen to lack."""

import hashlib
import struct
import sys
import zlib
from copy import deepcopy
from functools import partial
from pathlib import Path

import pytest
from support import release
from support.commands import refusal, result
from support.games import hcpe3_game, random_game
from support.refusals import refused

from dlshogi_py.arena.stats import Sprt
from dlshogi_py.data.record import UNKNOWN_RESULT
from dlshogi_py.jobs import migrations
from dlshogi_py.jobs.run_folder import RunFolder, read_run, write_json

# A fake engine, which plays at random.
TEACHER = f"--engine cmd={sys.executable} arg={release.TESTS}/support/scripted_engine.py"
MATCH = Path("match/match.json")


@pytest.fixture(autouse=True)
def old_folder(tmp_path, monkeypatch):
    release.enter_stored("release_0_2", tmp_path, monkeypatch)


def opened(path, migrate, stored):
    write_json(path, stored)
    with RunFolder(path, migrate) as run:
        return run.stored


def test_an_engines_identity_is_read_from_its_sentence():
    stored = read_run(MATCH)
    stored["engines"][1]["runs"] = ""  # as for another program
    ours, theirs = (x["identity"] for x in opened(MATCH, migrations.match, stored)["engines"])
    sha256 = hashlib.sha256(Path("model.int8.onnx").read_bytes()).hexdigest()
    facts = ("backend", "precision", "model_sha256")
    assert [ours[x] for x in facts] == ["native", "int8", sha256[:12]]
    assert [theirs[x] for x in facts] == [None, None, None]


def test_an_sprt_was_never_normalised():
    stored = read_run(MATCH)
    stored["settings"]["sprt"] = {"elo0": 0, "elo1": 5, "alpha": 0.05, "beta": 0.05}
    found = opened(MATCH, migrations.match, stored)["settings"]["sprt"]
    assert found == vars(Sprt(0, 5, 0.05, 0.05, normalized=False))


@pytest.mark.parametrize(
    ("before", "now", "program", "has_games", "goes_on"),
    [
        (b"C_init=1", b"C_init=1", "", True, True),
        (b"C_init=1", b"C_init=2", "", True, False),
        (b"C_init=1", None, "", True, False),
        (None, b"C_init=1", "", True, False),
        (b"C_init=1", b"C_init=2", "", False, True),
        (None, b"C_init=1", "another-engine", True, True),
    ],
)
def test_a_match_goes_on_only_with_its_ini(before, now, program, has_games, goes_on):
    stored = read_run(MATCH)
    stored["ini_sha256"][0] = before and hashlib.sha256(before).hexdigest()
    stored["settings"]["engines"][0]["program"] = program
    if now:
        Path("model.int8.onnx.ini").write_bytes(now)
    if not has_games:
        Path("match/games/00001.csa").unlink()
    if goes_on:
        assert "ini_sha256" not in opened(MATCH, migrations.match, stored)
    else:
        with refused(".ini has changed"):
            opened(MATCH, migrations.match, stored)


@pytest.mark.parametrize(
    ("backend", "precision", "on_gpu", "simulated"),
    [
        ("native", "int8", False, False),
        ("tensorrt", "int8", True, False),
        ("onnxruntime", "int8", False, True),
        ("onnxruntime", "fp32", False, False),
    ],
)
def test_a_studys_sides_are_known_by_their_back_ends(backend, precision, on_gpu, simulated):
    stored = read_run(path := Path("study/study.json"))
    stored["sides"]["int8"] |= {"backend": backend, "precision": precision}
    side = opened(path, migrations.study, stored)["sides"]["int8"]
    assert (side["on_gpu"], side["simulated"], side["form"]) == (on_gpu, simulated, None)


def test_self_play_goes_on_only_with_the_model_of_its_sentence():
    stored = read_run(path := Path("selfplay/manifest.json"))
    stored["runs"] = [stored["runs"][0].replace("(sha256 ", "(sha256 0")]
    write_json(path, stored)
    assert "no longer runs the model" in refusal(release.RUNS["selfplay"])


@pytest.mark.slow
def test_a_teachers_games_go_on_without_the_settings_that_never_reached_it():
    line = f"selfplay {TEACHER} --nodes 1 --max-moves 20 --shard-games 2 -o new --games"
    result(f"{line} 2")
    stored = read_run(path := Path("new/manifest.json"))
    del stored["settings"]["cutoff"], stored["settings"]["early_stop"]
    stored["settings"] |= {"precision": "int8", "root": "gumbel", "options": {"C_init": 144}}
    write_json(path, stored)
    assert result(f"{line} 4")["resumed_from"] == 2


@pytest.mark.parametrize(("engine", "precision"), [("cmd=other", "auto"), ("", "int8")])
def test_relabelling_keeps_a_precision_only_for_a_network(engine, precision):
    stored = {"settings": {"engine": engine, "precision": "int8"}, "written": {"input_crc": 0}}
    migrations.relabelling(stored, Path("note"), Path("part"), lambda _: iter(()))
    assert stored["settings"] == {"engine": engine, "precision": precision, "marks_scale": False}


@pytest.mark.parametrize("mishap", [None, "other input", "deleted", "cut short"])
def test_relabelling_marks_unknown_results_only_in_an_output_that_is_whole(mishap):
    def game(seed, result):
        content = bytearray(hcpe3_game(random_game(seed, 3)))
        content[34] = result
        return bytes(content)

    def inputs(unknown):
        # The second has no move, and got none, so it is not in the output.
        bare = bytes(32) + struct.pack("<HBB", 0, unknown, 0)
        return [game(0, unknown), bare, game(1, 1), game(2, unknown)]

    old, new = (b"".join(x for x in inputs(mark) if x[32]) for mark in (0, UNKNOWN_RESULT))
    old_crc, new_crc = (zlib.crc32(b"".join(inputs(mark))) for mark in (0, UNKNOWN_RESULT))
    old_crc += mishap == "other input"
    (part := Path("part")).write_bytes(begun := old[:-1] if mishap == "cut short" else old)
    if mishap == "deleted":
        part.unlink()
    written = {"chunks": 1, "size": len(old), "input_crc": old_crc}
    stored = {"settings": {"engine": ""}, "written": written}
    migrations.relabelling(stored, Path("note"), part, lambda _: iter(inputs(UNKNOWN_RESULT)))
    assert written["input_crc"] == (old_crc if mishap else new_crc)
    assert mishap == "deleted" or part.read_bytes() == (begun if mishap else new)


def test_a_loops_gains_are_worked_out_from_its_sums():
    stored = read_run(path := Path("loop/loop.json"))
    stored["rows"] += [
        {"generation": 1, "against": 0, "elo": 100.0, "elo_error": 30.0},
        {"generation": 2, "against": 1, "elo": 80.0, "elo_error": 50.0},
        {"generation": 3, "against": 1, "elo": 160.0, "elo_error": 78.0},
    ]
    gains = opened(path, migrations.loop, stored)["gains"]
    assert {number: tuple(gain.values()) for number, gain in gains.items()} == {
        "1": (100, 30, "gate"),
        "2": (-20, 40, "gate"),
        "3": (60, 72, "gate"),
    }


@pytest.mark.parametrize(
    ("migrate", "stored"),
    [
        (migrations.loop, {"rows": [{}], "gains": {"1": "rated"}, "gated": {"a": "b"}}),
        (partial(migrations.selfplay, unused_by_engines={}), {"runs": []}),
        (partial(migrations.relabelling, part=None, games=None), {"written": {}}),
    ],
)
def test_todays_format_is_left_as_it_is(migrate, stored):
    settings = {"cutoff": 0.1, "marks_scale": True, "opponent": "a", "opponent_targets": True}
    stored = stored | {"settings": settings | {"early_stop": 0.2}}
    migrate(migrated := deepcopy(stored), Path("unused"))
    assert migrated == stored


def test_a_file_that_fits_no_format_is_called_damaged():
    with refused("match.json is damaged"):
        opened(MATCH, migrations.match, read_run(MATCH) | {"engines": [{}]})


def test_a_search_option_that_a_run_predates_has_its_default(tmp_path):
    book = {"settings": {"C_init": 100}}
    games = {"settings": {"cutoff": 1, "early_stop": 0, "options": {"C_init": 100}}, "runs": []}
    migrations.book(book, tmp_path)
    migrations.selfplay(games, tmp_path, {})
    for options in (book["settings"], games["settings"]["options"]):
        assert (options["C_init"], options["C_base"]) == (100, 28_288)
