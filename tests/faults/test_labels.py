"""A label is true, or it is unknown."""

import json
import pickle
import random
import shutil
import struct
from pathlib import Path

import cshogi
import numpy as np
import pytest
from support.commands import command, refusal, result
from support.games import hcp_of, hcpe3_game, hcpe_records, random_game
from support.refusals import refused

from dlshogi_py import Board, Network, Samples, bundled, read_games
from dlshogi_py.data.record import Record
from dlshogi_py.engine.search.report import root_moves
from dlshogi_py.generate.selfplay import network_play

TINY = "--network resnet1x16_fcl4 --batch-size 8 --samples 16 --device cpu"

# Its win rates are near 0.6.
MODEL = Path(__file__).parents[1] / "release_0_3/files/model.int8.onnx"


def records(path, size):
    return np.fromfile(path, np.uint8).reshape(-1, size)


def save_games(name, seeds, plies=50):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(b"".join(hcpe3_game(random_game(seed, plies)) for seed in seeds))


def scored_positions(count, factor):
    """hcpe records whose results follow their scores on the scale 756 times `factor`."""
    chance, start = random.Random(0), hcpe_records(["7g7f"])
    scores = [chance.randint(-2000, 2000) for _ in range(count)]
    won = [chance.random() < 1 / (1 + np.exp(-x / 756)) for x in scores]
    return b"".join(
        start[:32] + struct.pack("<h", round(x * factor) or 1) + start[34:36] + bytes([2 - w, 0])
        for x, w in zip(scores, won, strict=True)
    )


@pytest.mark.slow
def test_relabelled_bare_positions_keep_the_teachers_win_rates():
    hcps = records(bundled.POSITIONS, 32)[:300]
    np.tile(hcps, (100, 1)).tofile("bare.hcp")
    result(f"relabel bare.hcp --model {MODEL} -o labelled.hcpe3")
    result("convert labelled.hcpe3 -o other.hcpe")
    result("convert other.hcpe -o other.psv")
    with Network(MODEL) as network:
        wanted = network.evaluate(hcps)[1]
    for name in ("labelled.hcpe3", "other.hcpe", "other.psv"):
        found = Samples(name)[:300]
        assert found["value"] == pytest.approx(wanted, abs=0.005)
        assert not found["has_result"].any() and (found["result"] == found["value"]).all()
        assert next(read_games(name)).result is None


@pytest.mark.slow
def test_train_learns_no_result_from_them():
    records(bundled.POSITIONS, 32)[:64].tofile("bare.hcp")
    result("relabel bare.hcp -o labelled.hcpe3")
    losses = []
    for weight in (0, 1):
        Path("r.toml").write_text(f"score_weight = {weight}")
        losses.append(
            result(f"train r.toml --data labelled.hcpe3 {TINY} -o {weight}")["value_loss"]
        )
    assert losses[0] == losses[1] > 0
    assert result("evaluate --data labelled.hcpe3")["value_accuracy"] is None


@pytest.mark.slow
def test_a_position_with_no_score_and_no_result_teaches_only_its_move():
    Path("moves.hcpe3").write_bytes(hcpe3_game(random_game(0, 20), score=0, result=0x20))
    trained = result(f"train --data moves.hcpe3 {TINY} -o run")
    assert trained["value_loss"] == 0 < trained["policy_loss"]


def test_a_file_of_nothing_but_draws_has_no_results():
    rows = np.frombuffer(scored_positions(21_000, 1), np.uint8).reshape(-1, 38).copy()
    rows[:, 36] = 0
    rows.tofile("old.hcpe")
    scores = rows[:50, 32:34].copy().view("<i2")[:, 0]
    found = Samples("old.hcpe")[:50]
    assert found["result"] == pytest.approx(1 / (1 + np.exp(-scores / 756)), abs=0.001)


@pytest.mark.slow
def test_a_networks_win_rates_are_not_fitted_to_other_players_results():
    Path("games.hcpe").write_bytes(scored_positions(21_000, 1))
    result(f"relabel games.hcpe --model {MODEL} -o labelled.hcpe3")
    with Network(MODEL) as network:
        wanted = network.evaluate([Board()])[1][0]
    assert Samples("labelled.hcpe3")[0]["value"] == pytest.approx(wanted, abs=0.0005)


@pytest.mark.slow
@pytest.mark.parametrize("root", ["puct", "gumbel"])
def test_self_play_draws_only_among_moves_close_to_the_best(root, monkeypatch):
    take_result, gaps = network_play._Player.take_result, []

    def watched(player):
        moves = {x.move: x for x in root_moves(player.root.search, 600) if x.visits}
        state = player._state
        take_result(player)
        target = Record.from_hcpe3(state.game.hcp() + b"\1\0\0\0" + state._plies[-1])
        best = max(target.candidates[0], key=lambda x: x[1])[0]
        if best in moves:
            gaps.append(moves[best].win_rate - moves[target.moves[0]].win_rate)

    monkeypatch.setattr(network_play._Player, "take_result", watched)
    flags = f"--games 30 --nodes 32 --root {root} --random-moves 0 --max-moves 24 --resign 0"
    assert result(f"selfplay {flags} -o games")["duplicates"] <= 1
    assert len(gaps) > 600 and 0 < max(gaps) < 0.05


def test_each_source_has_a_scale_of_its_own():
    for name, factor in (("a", 1), ("b", 0.3)):
        Path(name).mkdir()
        data = scored_positions(12_000, factor)
        for shard in range(4):
            Path(name, f"{shard}.hcpe").write_bytes(data[38 * 3000 * shard :][: 38 * 3000])
    notes = []
    samples = Samples(["a", "b"], notify=notes.append)
    assert samples[:200]["value"] == pytest.approx(samples[12_000:12_200]["value"], abs=0.02)
    assert [Path(note.split()[2]).name for note in notes] == ["a", "b"]


def test_an_engines_own_move_has_the_largest_share(scripted):
    result(
        f"relabel two-moves.usi --engine {scripted('old-lines')} --nodes 10 --multipv 3 -o x.hcpe3"
    )
    (game,) = read_games("x.hcpe3")
    assert [max(x, key=x.get) for x in game.candidates] == ["9g9f", "9c9d"]


def test_a_bound_is_no_score(scripted):
    result(f"relabel two-moves.usi --engine {scripted('bounds')} --nodes 10 -o x.hcpe3")
    assert next(read_games("x.hcpe3")).scores == (10, 10)
    engines = f"--engine {scripted('bounds')} " * 2
    match = result(
        f"match {engines} --games 2 --nodes 1 --openings start.txt --adjudicate 2000 -o m"
    )
    assert match["endings"] == {"resignation": 2}
    Path("g.kifu").write_text(
        "1 ７六歩(77)\n**対局 時間 00:01.0 深さ 9 評価値 900↑\n2 投了\n", "utf-8"
    )
    assert next(read_games("g.kifu")).scores == (None,)


def test_text_in_an_info_line_is_no_score(scripted):
    script = Path("scripted-engine.py")
    script.write_text(
        script.read_text().replace(
            "[*lines, f", '[*lines, "info depth 7 string was score cp 9000", f'
        )
    )
    result(f"relabel two-moves.usi --engine {scripted('plain')} --nodes 10 -o x.hcpe3")
    assert next(read_games("x.hcpe3")).scores == (10, 10)


@pytest.mark.slow
def test_a_position_with_no_move():
    assert result("relabel scores-only.psv --value-weight 0 -o x.hcpe3")["positions"] == 6
    assert [game.scores[0] for game in read_games("x.hcpe3")] == [-40, 49, -58, 67, -76, 85]
    assert result("calibrate --data scores-only.psv --positions 6 -o x.onnx")["positions"] == 6
    result("convert scores-only.psv -o same.psv")
    assert Path("same.psv").read_bytes() == Path("scores-only.psv").read_bytes()
    assert result("evaluate --data scores-only.psv x.hcpe3")["positions"] == 6
    assert result("convert scores-only.psv x.hcpe3 -o y.hcpe3")["skipped"] == {"no_move": 6}


@pytest.mark.slow
def test_a_game_and_its_review_are_learnt_once():
    save_games("g.hcpe3", [0], 10)
    result("convert g.hcpe3 -o games/g.csa")
    result("analyze games/g.csa --nodes 2 -o games")
    trained = result(f"train --data games {TINY} -o run")
    assert (trained["positions"], trained["skipped"]) == (10, {"duplicate": 1})
    assert (Samples("games")[:]["value"] == Samples("g.hcpe3")[:]["value"]).all()
    assert result("evaluate --data games")["positions"] == 10


@pytest.mark.slow
@pytest.mark.parametrize(("data", "test"), [("hcpe3", "hcpe"), ("hcpe", "csa"), ("csa", "psv")])
def test_test_games_are_left_out_of_training(data, test):
    for name, seeds in (("all", range(6)), ("some", (1, 4)), ("rest", (0, 2, 3, 5))):
        save_games(f"{name}/x.hcpe3", seeds)
        result(f"convert {name} -o {name}.{test if name == 'some' else data}")
    trained = result(f"train --data all.{data} --test-data some.{test} {TINY} -o a")
    apart = result(f"train --data rest.{data} --test-data some.{test} {TINY} -o b")
    assert (trained["skipped"], apart["skipped"]) == ({"test_game": 2}, {})
    assert (trained["positions"], trained["policy_loss"]) == (
        apart["positions"],
        apart["policy_loss"],
    )
    assert "none is left" in refusal(f"train --data some --test-data all {TINY} -o c")


@pytest.mark.parametrize("suffix", ["csa", "kifu", "hcpe", "psv"])
def test_a_random_move_stays_without_a_target(suffix):
    moves = ["9g9f", "1c1d", "7g7f", "3c3d"]
    visits = {0: {}, 1: {"1c1d": 1, "8c8d": 99}}
    Path("g.hcpe3").write_bytes(hcpe3_game(moves, visits=visits))
    result(f"convert g.hcpe3 -o g.{suffix}")
    result(f"convert g.{suffix} -o back.hcpe3")
    targets = [move for game in read_games("back.hcpe3") for x in game.candidates for move in x]
    assert targets == ["8c8d"] * (suffix in ("hcpe", "psv")) + moves[2:]


def test_a_matchs_openings_are_no_targets(scripted):
    Path("start.txt").write_text("startpos moves 9g9f 9c9d")
    engines = f"--engine {scripted('plain')} " * 2
    result(f"match {engines} --games 1 --nodes 1 --openings start.txt -o m")
    assert len(Samples("m")) == 8


def test_convert_counts_what_it_wrote():
    games = (hcpe3_game(random_game(seed, 20), visits={0: {}}) for seed in range(20))
    Path("g.hcpe3").write_bytes(b"".join(games))
    found = result("convert g.hcpe3 -o a.psv --test-output b.hcpe --test-share 0.5")
    assert (found["moves"], found["test_moves"]) == (
        len(records("a.psv", 40)),
        len(records("b.hcpe", 38)),
    )


@pytest.mark.slow
def test_the_loops_winner_plays_as_it_was_gated_and_is_rated_by_other_games():
    tables = (
        'games = 2\nnodes = 2\nmax_moves = 16\n[train]\nnetwork = "resnet1x16_fcl4"\nsamples = 8\n'
    )
    tables += "batch_size = 8\n[gate]\ngames = 2\nnodes = 2\nleast_score = 0\nconcurrency = 1"
    Path("loop.toml").write_text(f"generations = 1\nint8 = false\n[selfplay]\n{tables}")
    looped = result("loop loop.toml -o run")
    played = "analyze --nodes 1 --precision fp32 --model run/best.onnx"
    assert (
        result(played)["candidates"]
        == result(f"{played} --option Softmax_Temperature=100")["candidates"]
    )
    gate, rating = (
        json.loads(Path(f"run/gen-0001/{x}/match.json").read_bytes()) for x in ("gate", "rating")
    )
    assert set(gate["openings"]).isdisjoint(rating["openings"])
    assert looped["elo"] == round(
        json.loads(Path("run/gen-0001/rating/result.json").read_bytes())["elo"], 1
    )
    assert result("evaluate --data run")["positions"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "made"),
    [
        ("selfplay --games 1 --max-moves 12 -o {0}", "{0}/games-000000.hcpe3"),
        ("relabel two-moves.usi -o {0}.hcpe3", "{0}.hcpe3"),
    ],
)
def test_a_models_ini_is_used(line, made):
    def games(name, flags=""):
        result(f"{line.format(name)} --nodes 30 --model m.onnx --precision fp32 {flags}")
        return Path(made.format(name)).read_bytes()

    shutil.copy(bundled.NETWORK, "m.onnx")
    plain, flagged = games("a"), games("b", "--option Softmax_Temperature=400")
    Path("m.onnx.ini").write_text("Softmax_Temperature=400\nTime_Margin=5\n")
    assert games("c") == flagged != plain == games("d", "--option Softmax_Temperature=100")


@pytest.mark.parametrize("flag", ["--backend native", "--precision fp32"])
def test_what_cannot_reach_a_teacher_is_refused(scripted, flag):
    teacher = f"--engine {scripted('plain')} --nodes 1 {flag}"
    assert "a teacher takes no" in refusal(f"relabel two-moves.usi {teacher} -o x.hcpe3")
    assert "a teacher takes no" in refusal(f"selfplay --games 1 --random-moves 0 {teacher} -o x")
    assert "needs --nodes" in refusal("relabel two-moves.usi --option C_init=9 -o x.hcpe3")


def test_a_copy_of_samples_holds_the_same_data_or_none():
    save_games("g.hcpe3", [0])
    copy = pickle.dumps(Samples("g.hcpe3"))
    assert len(pickle.loads(copy)) == 50
    save_games("g.hcpe3", [1])
    with refused("has changed"):
        pickle.loads(copy)


@pytest.mark.slow
def test_weights_are_not_given_the_wrong_activation():
    shutil.copy(bundled.WEIGHTS, "weights.npz")
    for name in ("resnet5x64_fcl64", "resnet5x64_fcl64_relu"):
        assert "trained with swish" in refusal(f"export weights.npz --network {name} -o x.npz")
    assert command("export weights.npz --network resnet5x64_fcl64_swish -o x.npz").status == 0


@pytest.mark.parametrize("suffix", ["csa", "kifu", "hcpe3", "hcpe", "psv"])
def test_a_level_score_is_not_taken_for_none(suffix):
    Path("g.csa").write_text("PI\n+\n+7776FU\n'** 0\n-3334FU\n%TORYO\n")
    result(f"convert g.csa -o other.{suffix}")
    assert Samples(f"other.{suffix}")[:]["value"] == pytest.approx([0.5, 1], abs=0.001)


def test_no_position_of_a_shuffled_file_is_on_both_sides():
    games = b"".join(hcpe_records(random_game(seed, 6)) for seed in range(300))
    rows = np.frombuffer(games, np.uint8).reshape(-1, 38)
    np.random.default_rng(0).permutation(rows).tofile("all.hcpe")
    result("convert all.hcpe -o a.hcpe --test-output b.hcpe --test-share 0.5")
    first, second = ([bytes(row[:32]) for row in records(f"{x}.hcpe", 38)] for x in "ab")
    assert set(first).isdisjoint(second) and len(first) + len(second) == len(rows)
    assert (first + second).count(hcp_of(cshogi.Board())) == 300


@pytest.mark.slow
def test_a_file_with_no_results_gets_no_draws_by_being_split_or_measured():
    games = [random_game(seed, 50) for seed in range(25)]
    Path("a.hcpe").write_bytes(b"".join(hcpe_records(x, result=0) for x in games))
    result("convert a.hcpe -o b.hcpe --test-output c.hcpe --test-share 0.2")
    assert 0 < len(part := Samples("c.hcpe")) < 1000 and not part[0]["has_result"]
    assert result("evaluate --data a.hcpe")["value_accuracy"] is None
    Path("won.hcpe").write_bytes(Path("a.hcpe").read_bytes() + hcpe_records(["7g7f"]))
    result("convert won.hcpe -o same.hcpe")
    assert Path("same.hcpe").read_bytes() == Path("won.hcpe").read_bytes()


def test_a_game_that_lacks_some_positions_is_not_on_both_sides():
    games = [records_of(hcpe_records(random_game(x, 80), result=1 + x % 2))[8:] for x in range(20)]
    games = [[x for ply, x in enumerate(game) if ply % 12 < 9] for game in games]
    Path("a.hcpe").write_bytes(b"".join(x for game in games for x in game))
    result("convert a.hcpe -o b.hcpe --test-output c.hcpe --test-share 0.5")
    tests = set(records_of(Path("c.hcpe").read_bytes()))
    assert {sum(x in tests for x in game) / len(game) for game in games} == {0, 1}


def records_of(content):
    return [content[at : at + 38] for at in range(0, len(content), 38)]


def test_a_repeated_record_is_labelled_once_and_loses_no_result():
    Path("games").mkdir()
    for name, ending in (("1", "CHUDAN"), ("2", "TORYO"), ("3", "TORYO"), ("4", "CHUDAN")):
        Path(f"games/{name}.csa").write_text(f"PI\n+\n+7776FU\n-3334FU\n%{ending}\n")
    assert result("convert games -o all.csa")["filtered"] == {"duplicate": 2}
    assert "%TORYO" in Path("all.csa").read_text()
    assert result("relabel games -o new.hcpe3")["skipped"] == {"duplicate": 2}
