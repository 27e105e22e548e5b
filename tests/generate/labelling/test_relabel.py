import sys
from pathlib import Path

import numpy as np
import pytest
from support.games import hcpe3_game, random_game
from support.refusals import refused
from support.searches import MATE_IN_1, MATED

from dlshogi_py import Board, Network, Samples, read_games, relabel
from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.generate.labelling import run
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import format_move

SCRIPT = Path(__file__).parents[2] / "support/scripted_engine.py"
CSA = "PI\n+\n+7776FU\n'** 300\n-3334FU\n+8822UM\n'** -500\n-3122GI\n'** 9\n%TORYO\n"


def boards_of(game):
    return [
        Board.from_usi(" ".join([game.start, "moves", *game.moves[:n]]))
        for n in range(len(game.moves))
    ]


def win_rate(score):
    return 1 / (1 + np.exp(-score / SCORE_SCALE))


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "value"), [(1, 1), (0.25, 0.5), (0, 0)])
def test_raw_labels_mixed_with_the_old_equal_a_slow_reference(tmp_path, policy, value):
    (tmp_path / "a.csa").write_text(CSA)
    out = tmp_path / "out.hcpe3"
    weights = {"policy_weight": policy, "value_weight": value}
    assert relabel(tmp_path / "a.csa", out, candidates=5, **weights)["positions"] == 4
    ((old,), (new,)) = map(read_games, (tmp_path / "a.csa", out))
    assert (new.start, new.moves, new.result) == (old.start, old.moves, old.result)
    with Network() as network:
        logits, rates = network.evaluate(boards := boards_of(old))
    for ply, board in enumerate(boards):
        moves = map(format_move, game_of(board).useful_moves())
        odds = {move: np.exp(logits[ply, board.move_label(move)]) for move in moves}
        best = sorted(odds, key=odds.get)[-5:]
        shares = {move: policy * odds[move] / sum(map(odds.get, best)) for move in best}
        shares[old.moves[ply]] = shares.get(old.moves[ply], 0) + 1 - policy
        total = sum(new.candidates[ply].values())
        assert new.candidates[ply].keys() <= shares.keys()
        found = {move: new.candidates[ply].get(move, 0) / total for move in shares}
        assert found == pytest.approx(shares, abs=3e-4)
        earlier = rates[ply] if old.scores[ply] is None else win_rate(old.scores[ply])
        expected = value * rates[ply] + (1 - value) * earlier
        assert win_rate(new.scores[ply]) == pytest.approx(expected, abs=1e-3)
    assert len(Samples(out)) == 4 and sorted(
        x.name for x in tmp_path.glob("*.*") if x.suffix != ".lock"
    ) == ["a.csa", "out.hcpe3"]


@pytest.mark.slow
@pytest.mark.parametrize("nodes", [0, 60])
def test_a_position_alone_gets_the_teachers_move(tmp_path, nodes):
    full_set = MATE_IN_1.replace(" G ", " G2r2b3g4s4n4l17p ")
    lines = [Board().sfen(), full_set, MATED.replace(" - ", " 2r2b3g4s4n4l17p ")]
    (tmp_path / "a.sfen").write_text("\n".join(lines))
    settings = {"nodes": nodes, "options": {"USI_Hash": 16}}
    result = relabel(tmp_path / "a.sfen", tmp_path / "out.hcpe3", **settings)
    assert (result["positions"], result["skipped"]) == (2, {"no_move": 1})
    start, mate = read_games(tmp_path / "out.hcpe3")
    assert start.moves[0] == max(start.candidates[0], key=start.candidates[0].get)
    assert len(start.candidates[0]) > 1
    with Network() as network:
        (win_rate,) = network.evaluate([Board()])[1]
    raw_score = SCORE_SCALE * np.log(win_rate / (1 - win_rate))
    wanted = pytest.approx(0, abs=200) if nodes else pytest.approx(raw_score, abs=2)
    assert start.scores[0] == wanted
    assert not nodes or (mate.candidates, mate.scores) == (({"G*5b": 10_000},), (30_000,))


@pytest.mark.slow
def test_an_engines_scores_and_lines(tmp_path):
    (tmp_path / "a.csa").write_text(CSA)
    spec = f"cmd={sys.executable} arg={SCRIPT} option.Score=120 option.Script=2g2f"
    relabel(tmp_path / "a.csa", tmp_path / "out.hcpe3", engine=spec, nodes=5, multipv=2)
    (game,) = read_games(tmp_path / "out.hcpe3")
    assert (game.moves[0], game.scores) == ("7g7f", (120,) * 4)
    assert (game.candidates[0]["2g2f"], sum(game.candidates[0].values())) == (7310, 10_000)
    with refused("failed 3 times, last by a crash"):
        relabel(
            tmp_path / "a.csa", tmp_path / "b.hcpe3", engine=f"{spec} option.Vice=crash", nodes=5
        )


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    path = tmp_path_factory.mktemp("games") / "in.hcpe3"
    path.write_bytes(b"".join(hcpe3_game(random_game(seed, 80)) for seed in range(10)) * 18)
    return path


def test_a_run_that_was_begun_refuses_other_input_and_settings(games, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_RAW_CHUNK", 100)

    def interrupt(task, done, total):
        if task.startswith("labelling") and not task.startswith("labelling: 0 "):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        relabel(games, out := tmp_path / "out.hcpe3", progress=interrupt)
    (tmp_path / "a.csa").write_text(CSA)
    with refused("the input has changed"):
        relabel(tmp_path / "a.csa", out)
    with refused(r"other settings \(value_weight 1"):
        relabel(games, out, value_weight=0.5)
    assert not out.exists()


def test_refusals(games, tmp_path):
    (tmp_path / "empty.kif").touch()
    for inputs, name, settings, cause in (
        (games, "a.hcpe", {}, "ends in .hcpe3"),
        (games, games, {}, "is the input file"),
        (games, "a.hcpe3", {"policy_weight": 2}, "policy_weight must be from 0 to 1"),
        (games, "a.hcpe3", {"engine": "name=a", "model": "m.onnx"}, "not both"),
        (games, "a.hcpe3", {"engine": ""}, "needs --nodes"),
        (tmp_path / "empty.kif", "a.hcpe3", {}, "no position to label"),
    ):
        with refused(cause):
            relabel(inputs, tmp_path / name, **settings)
    assert not list(tmp_path.glob("*.json")) + list(tmp_path.glob("*.part"))
