import errno
import json
import sys
from pathlib import Path

import pytest
from support.games import random_game
from support.models import make_network, save
from support.refusals import refused
from support.replay_selfplay import replay_folder
from support.searches import CAN_DECLARE

from dlshogi_py import Board, bundled, self_play
from dlshogi_py.data.readers import iter_records, read_samples
from dlshogi_py.data.record import DRAW, WHITE_WON
from dlshogi_py.data.skips import refuse
from dlshogi_py.generate.engine_teacher import soft_target
from dlshogi_py.generate.selfplay.game_state import GameState
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.jobs import run_folder
from dlshogi_py.rules.notation import format_move, parse_move

SCRIPT = Path(__file__).parents[2] / "support/scripted_engine.py"


@pytest.fixture
def play(tmp_path, monkeypatch):
    """With a fake network, in `layout`: batch size, lanes, slots."""

    def play(folder="run", layout=(4, 1, 1), **changes):
        monkeypatch.setattr(
            "dlshogi_py.generate.teacher.load_evaluator",
            lambda *_: FakeEvaluator(*layout),
        )
        settings = {"games": 10, "nodes": 6, "shard_games": 4, "max_moves": 200}
        return self_play(tmp_path / folder, **settings | changes)

    return play


def shards(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*.hcpe3"))}


def games_in(folder):
    return [record for name in shards(folder) for *_, record in iter_records(folder / name, refuse)]


@pytest.mark.slow
@pytest.mark.parametrize("root", ["puct", "gumbel"])
def test_the_seed_alone_decides_the_shards(play, tmp_path, root):
    summary = play(root=root)
    play("wide", (3, 2, 2), root=root, options="Eval_Cache=false")
    play("other", root=root, seed=1)
    assert list(shards(tmp_path / "run")) == [f"games-00000{n}.hcpe3" for n in range(3)]
    assert shards(tmp_path / "run") == shards(tmp_path / "wide") != shards(tmp_path / "other")
    assert replay_folder(tmp_path / "run", 200) == summary["endings"]
    assert summary["black_wins"] + summary["white_wins"] + summary["draws"] == 10
    assert (
        0.95 * summary["positions"] < len(read_samples([tmp_path / "run"])) <= summary["positions"]
    )


def test_only_full_searches_are_targets(play):
    summary = play(fast_nodes=2, full_share=0.25, resign=0)
    assert 0.18 < summary["positions"] / (10 * summary["mean_length"]) < 0.28


@pytest.mark.slow
def test_a_longer_run_equals_one_that_was_long_from_the_start(play, tmp_path):
    play(games=6)
    summary, whole = play(), play("whole")
    assert shards(tmp_path / "run") == shards(tmp_path / "whole")
    assert (summary["resumed_from"], summary["endings"]) == (6, whole["endings"])
    assert play()["resumed_from"] == 10
    for change, cause in (
        ({"games": 9}, "raise --games"),
        ({"nodes": 7}, r"other settings \(nodes 6"),
    ):
        with refused(cause):
            play(**change)
    (tmp_path / "run/games-000001.hcpe3").write_bytes(b"x")
    with refused("games-000001.hcpe3 has changed"):
        play()


def test_another_programs_manifest_is_left_alone(play, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "mine"}')
    with refused("manifest.json is damaged, or is not ours"):
        play(".")
    assert (tmp_path / "manifest.json").read_text() == '{"name": "mine"}'


def test_emptied_facts_are_named(play, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "dlshogi_py.generate.selfplay.shards._MAX_BYTES", 1 << 60
    )  # more than any memory
    play(games=1, max_moves=12)
    (tmp_path / "run/.facts/000000.json").write_bytes(b"")
    with refused("000000.json has"):
        play(games=1, max_moves=12)


@pytest.mark.slow
def test_a_full_disk_loses_only_the_unfinished_shard(play, tmp_path, monkeypatch):
    replace = Path.replace

    def full(self, target):
        if target.name == "games-000001.hcpe3":
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(self, target)

    with monkeypatch.context() as patch, refused("games-000001.hcpe3: No space left"):
        patch.setattr(Path, "replace", full)
        play(layout=(1, 1, 1))
    assert play()["resumed_from"] == 4
    play("whole")
    assert shards(tmp_path / "run") == shards(tmp_path / "whole")


def test_the_manifest_names_the_bundled_network(tmp_path):
    self_play(tmp_path, games=1, nodes=2, max_moves=20, threads=1, backend="native")
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["format_version"] == 1
    assert manifest["settings"]["model_sha256"] == bundled.sha256()
    assert bundled.sha256()[:12] in manifest["runs"][0]


def test_the_solver_plays_mates_out_and_declarations_are_flagged(play, tmp_path):
    mate = "3sks3/9/4S4/9/9/8B/9/9/K8 b S 1"
    (tmp_path / "o.sfen").write_text(f"{mate}\n{CAN_DECLARE}\n")
    summary = play(games=4, openings=tmp_path / "o.sfen", resign=0)
    assert (summary["endings"], summary["duplicates"]) == ({"checkmate": 2, "declaration": 2}, 2)
    assert (
        sorted((game.length, game.flags) for game in games_in(tmp_path / "run"))
        == [(0, 8)] * 2 + [(3, 0)] * 2
    )


def state(moves="", opening="startpos", **settings):
    told = GameState(0, SelfplaySettings(**settings), [opening])
    for move in moves.split():
        assert told.end is None
        told.play(parse_move(move), 1, ())
    return told


def test_true_endings():
    assert state("5i5h 5a5b 5h5i 5b5a " * 3).played().hcpe3[34] == DRAW | 0x04
    assert state("7g7f 3c3d", max_moves=2).played().hcpe3[34] == DRAW | 0x10
    checks = state("2i1i 1a2a 1i2i 2a1a " * 3, "8k/9/9/9/9/9/9/9/K6R1 b - 1")
    assert (checks.end, checks.played().hcpe3[34]) == (("perpetual_check", WHITE_WON), WHITE_WON)


def test_resignation_and_its_check():
    resigning = state(play_out_share=0)
    assert not resigning.resigns_at(0.03) and resigning.resigns_at(0.01)
    assert (resigning.end, resigning.played().facts.resignation_was_right) == (
        ("resignation", WHITE_WON),
        None,
    )
    for moves, right in (("", True), ("7g7f", False)):
        going_on = state(play_out_share=1)
        assert not going_on.resigns_at(0.01)
        for move in moves.split():
            going_on.play(parse_move(move), 1, ())
        going_on.resign()
        assert going_on.played().facts.resignation_was_right is right


def test_the_false_resignation_rate_is_reported(play):
    summary = play(resign=0.49, play_out_share=0.5)
    assert summary["resignations_checked"] == 10 - summary["endings"]["resignation"] > 0
    assert summary["false_resignation_rate"] > 0  # the fake's win rates mean nothing


def teacher(**options):
    return " ".join(
        [f"cmd={sys.executable} arg={SCRIPT}", *(f"option.{k}={v}" for k, v in options.items())]
    )


def test_a_teacher_plays_and_its_lines_are_a_soft_target(play, tmp_path):
    opening = random_game(0, 3)
    (tmp_path / "o.usi").write_text(f"startpos moves {' '.join(opening)}")
    play(
        engine=teacher(Score=40),
        multipv=2,
        games=2,
        max_moves=9,
        openings=tmp_path / "o.usi",
        workers=1,
    )
    game, samples = games_in(tmp_path / "run")[0], read_samples([tmp_path / "run"])
    assert [format_move(move) for move in game.moves[:3]] == opening
    assert game.scores == [0] * 3 + [40] * 6
    assert samples.candidates["visits"][:2].tolist() == [10_000, 3679]
    assert samples.candidates["move"][0] == game.moves[3]
    assert soft_target({"7g7f": 30_000, "2g2f": 0}, 100) == [(parse_move("7g7f"), 10_000)]


@pytest.mark.slow
def test_a_teacher_whose_model_was_replaced_adds_no_games(play, tmp_path):
    model = save(make_network(channels=4), tmp_path / "m.onnx")
    spec = f"option.DNN_Model={model} option.Backend=native option.Precision=fp32"
    settings = {"engine": spec, "max_moves": 12, "workers": 1}
    play(games=1, **settings)
    assert play(games=2, **settings)["resumed_from"] == 1
    before = shards(tmp_path / "run")
    save(make_network(channels=8), model)
    with refused("no longer runs the model"):
        play(games=3, **settings)
    assert shards(tmp_path / "run") == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda model: save(make_network(channels=8), model), "no longer runs the model"),
        (Path.unlink, "cannot read"),
    ],
    ids=["replaced", "deleted"],
)
def test_a_teachers_model_that_changes_stops_the_run(play, tmp_path, monkeypatch, change, cause):
    model, played = save(make_network(channels=4), tmp_path / "m.onnx"), GameState.played
    monkeypatch.setattr(GameState, "played", lambda state: (change(model), played(state))[1])
    spec = f"option.DNN_Model={model} option.Backend=native option.Precision=fp32"
    with refused(cause):
        play(engine=spec, games=3, max_moves=12, workers=1, shard_games=1)
    assert list(shards(tmp_path / "run")) == ["games-000000.hcpe3"]


def test_a_resignation_for_an_error_is_not_stored(play, tmp_path):
    with refused("the GPU has gone"):
        play(engine=teacher(Vice="error") + " arg=dlshogi-py", workers=1, shard_games=1)
    assert not shards(tmp_path / "run")


def test_a_model_replaced_while_it_loads_is_refused(tmp_path):
    model = save(make_network(channels=4), tmp_path / "m.onnx")
    settings = {"games": 1, "nodes": 1, "backend": "native", "precision": "fp32", "model": model}
    with pytest.MonkeyPatch.context() as patch, refused("was replaced while it was being loaded"):
        begin = run_folder.RunFolder.begin_or_resume
        patch.setattr(
            run_folder.RunFolder,
            "begin_or_resume",
            lambda *x, **named: (save(make_network(channels=8), model), begin(*x, **named))[1],
        )
        self_play(tmp_path / "run", **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("vice", "cause"), [("crash", "a crash"), ("say_1a1a", "the illegal move '1a1a'")]
)
def test_a_teacher_that_keeps_failing_stops_the_run(play, vice, cause):
    with refused(f"scripted failed 3 times, last by {cause}"):
        play(engine=teacher(Vice=vice), workers=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"games": 0}, "needs --games and --nodes"),
        ({"root": "uct"}, "root must be one of"),
        ({"fast_nodes": 7}, "fast_nodes must be from 0 to 6"),
        ({"max_moves": 513}, "max_moves"),
        ({"options": "OwnBook=true"}, "an option must be one of"),
        ({"multipv": 2}, "is for a teacher"),
        ({"engine": "tc=10"}, "by nodes or byoyomi"),
        ({"model": "missing.onnx"}, "cannot read"),
        ({"ray": "nowhere"}, "no Ray cluster at 'nowhere': write HOST:PORT"),
    ],
)
def test_refusals(play, tmp_path, changes, cause):
    with refused(cause):
        play(**changes)
    assert play(games=1, max_moves=12)["games"] == 1  # the folder is still of use


def test_an_opening_that_a_training_file_cannot_hold(play, tmp_path):
    (tmp_path / "o.sfen").write_text(Board("4k4/9/9/9/9/9/9/9/9 b G 1").sfen())
    with refused("one king"):
        play(openings=tmp_path / "o.sfen")
