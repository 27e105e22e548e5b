import pickle
import subprocess
import sys

import cshogi
import numpy as np
import onnxruntime
import pytest
from cshogi.dlshogi import make_input_features
from support.games import hcpe3_game, random_game
from support.refusals import refused
from support.searches import CAN_DECLARE, MATE_IN_1, MATED

from dlshogi_py import Board, Engine, Network, Samples, bundled, play_match, read_games

IN_WORKERS = """
import sys, torch, dlshogi_py
samples = dlshogi_py.Samples(sys.argv[1])
loader = torch.utils.data.DataLoader(samples, 8, num_workers=1, multiprocessing_context="spawn")
print(torch.cat([batch["policy"].argmax(1) for batch in loader]).tolist())
"""
MOVES = random_game(0, 60)
BOARDS = [Board.from_usi(" ".join(["startpos moves", *MOVES[:ply]])) for ply in range(len(MOVES))]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["native", "onnxruntime", "openvino"])
def test_a_network_agrees_with_onnx_runtime_on_cshogis_planes(backend):
    planes = [np.zeros((len(BOARDS), count, 9, 9), np.float32) for count in (62, 57)]
    for row, board in enumerate(BOARDS):
        make_input_features(cshogi.Board(board.sfen()), planes[0][row], planes[1][row])
    session = onnxruntime.InferenceSession(bundled.NETWORK)
    logits, win_rates = session.run(None, {"input1": planes[0], "input2": planes[1]})
    hcps = [board.hcp() for board in BOARDS]
    with Network(backend=backend, precision="fp32") as network:
        for given in (
            BOARDS,
            iter(BOARDS),
            hcps,
            np.frombuffer(b"".join(hcps), np.uint8).reshape(-1, 32),
        ):
            found = network.evaluate(given)
            np.testing.assert_allclose(found[0], logits, atol=2e-3)
            np.testing.assert_allclose(found[1], win_rates[:, 0], atol=1e-4)
        assert [x.shape for x in network.evaluate([])] == [(0, 2187), (0,)]


def test_a_network_refuses_what_is_no_position():
    with Network() as network:
        for given, cause in (
            (Board(), "a list of Boards"),
            ([Board().sfen()], "a position must be a Board"),
            (np.zeros((2, 62, 9, 9), np.float32), "not float32"),
            (np.full((1, 32), 255, np.uint8), "position 1 is not a valid hcp"),
        ):
            with refused(cause):
                network.evaluate(given)
    with refused("closed"):
        network.evaluate(BOARDS)


def test_boards_compare_by_position_and_history():
    one, other = (
        Board.from_usi(f"startpos moves {x}") for x in ("7g7f 3c3d 2g2f", "2g2f 3c3d 7g7f")
    )
    assert one.sfen() == other.sfen()
    assert len({one, one.copy(), pickle.loads(pickle.dumps(one)), other, Board(one.sfen())}) == 3
    assert one == one.copy() != one.sfen()


def test_games_are_read_with_their_labels(tmp_path):
    (tmp_path / "a.csa").write_text(
        "N+A\nN-B\nPI\n+\n+7776FU\n'** 30\n-3334FU\n'** 40\n+2726FU\n%TORYO\n"
    )
    (tmp_path / "b.usi").write_text("startpos moves 7g7f 7g7f\nstartpos moves 1g1f\n")
    notes = []
    first, second = read_games(tmp_path, notify=notes.append)
    assert (first.start, first.moves, first.result) == (
        Board().sfen(),
        ("7g7f", "3c3d", "2g2f"),
        "black",
    )
    assert (first.scores, first.candidates[1], first.names) == (
        (30, -40, None),
        {"3c3d": 1},
        ("A", "B"),
    )
    assert (second.result, len(notes)) == (None, 1)
    with refused("no such file"):
        read_games(tmp_path / "c.kif")


@pytest.mark.slow
def test_samples_by_index_by_slice_and_in_a_data_loaders_workers(tmp_path):
    (tmp_path / "a.hcpe3").write_bytes(hcpe3_game(MOVES[:20]))
    samples = Samples(str(tmp_path / "a.hcpe3"))
    assert len(samples) == len(list(samples)) == 20
    assert np.array_equal(samples[-1]["input1"], BOARDS[19].features()[0])
    assert np.array_equal(samples[np.int64(3)]["input2"], BOARDS[3].features()[1])
    labels = [board.move_label(move) for board, move in zip(BOARDS[:20], MOVES, strict=False)]
    assert samples[2:9:3]["policy"].argmax(1).tolist() == labels[2:9:3]
    assert samples[5:5]["value"].shape == (0,)
    for index in (20, -21):
        with pytest.raises(IndexError):
            samples[index]
    # In a process of its own, since a DataLoader leaves its signal handlers behind.
    command = [sys.executable, "-c", IN_WORKERS, tmp_path / "a.hcpe3"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == f"{labels}\n"
    with Network() as network:
        assert np.array_equal(
            network.evaluate(samples[:]["packed"])[1], network.evaluate(BOARDS[:20])[1]
        )


def test_many_positions_are_each_searched_as_if_alone():
    boards = [*BOARDS[:20], Board(MATE_IN_1), Board(MATED), Board(CAN_DECLARE)]
    with Engine(options={"USI_Hash": 32}) as engine:
        found = engine.analyze_many(boards, nodes=40)
        (alone,) = engine.analyze_many(boards[7:8], nodes=40)
        assert engine.analyze(boards[0], nodes=10).nodes == 10
    assert (found[7].candidates, found[7].nodes) == (alone.candidates, 40)
    assert [x.sfen for x in found] == [board.sfen() for board in boards]
    assert [(x.best_move, x.win_rate) for x in found[-3:]] == [
        ("G*5b", 1),
        ("resign", 0),
        ("win", 1),
    ]


@pytest.mark.slow
def test_a_match_from_python(tmp_path):
    (tmp_path / "o.usi").write_text("startpos")
    settings = {"games": 2, "nodes": 4, "max_moves": 6, "openings": tmp_path / "o.usi"}
    result = play_match({"c_init": 90}, "name=b", tmp_path / "m", sprt=(0, 5), **settings)
    assert (result["draws"], result["differences"]) == (2, {"C_init": ["90", None]})
    assert result["sprt"]["accepted"] is None and (tmp_path / "m/games/00002.csa").exists()
    for changes, cause in (({"node": 1}, "unknown setting"), ({"nodes": 0}, "need a limit")):
        with refused(cause):
            play_match({}, {}, **settings | changes)
