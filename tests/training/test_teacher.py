import numpy as np
import pytest
from support.games import hcpe3_game, random_game

from dlshogi_py import Board
from dlshogi_py.data.dataset import Dataset
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.rules.board import game_of
from dlshogi_py.training.loader import Loader
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.training.teacher import Teacher


@pytest.mark.slow
@pytest.mark.parametrize("planes", [57, 119])
def test_the_targets_are_the_teachers_for_the_position_as_the_student_sees_it(tmp_path, planes):
    moves, boards = random_game(0, 16), {}
    (tmp_path / "a.hcpe3").write_bytes(hcpe3_game(moves))
    for ply in range(len(moves)):
        board = Board.from_usi(" ".join(["startpos moves", *moves[:ply]]))
        rows, *rest = board.sfen().split()
        assert "+" not in rows  # so that a row can be mirrored letter by letter
        mirrored = Board(" ".join(["/".join(row[::-1] for row in rows.split("/")), *rest]))
        for flag, seen in enumerate((board, mirrored)):
            boards[game_of(seen).packed_features(planes)] = flag, game_of(seen)
    dataset, settings = (
        Dataset([tmp_path / "a.hcpe3"]),
        TrainingSettings(batch_size=16),
    )
    own, flags = Loader(dataset, settings, hand_planes=planes).batch(0), set()
    with load_evaluator() as evaluator:
        batch = Loader(
            dataset, settings, hand_planes=planes, teacher=Teacher(evaluator, 0.75)
        ).batch(0)
        for row, packed in enumerate(batch.packed):
            flag, game = boards[packed.tobytes()]
            flags.add(flag)
            (logits,), (win_rate,) = evaluator.run(
                np.frombuffer(game.packed_features(57), np.uint8)[None]
            )
            labels, policy = [game.label(move) for move in game.useful_moves()], np.zeros(2187)
            policy[labels] = np.exp(logits[labels]) / np.exp(logits[labels]).sum()
            assert batch.policy[row] == pytest.approx(
                0.75 * policy + 0.25 * own.policy[row], abs=1e-5
            )
            assert batch.logits[row] == pytest.approx(logits, abs=1e-4)
            assert batch.value[row] == pytest.approx(0.75 * win_rate + 0.25 * own.value[row])
            assert batch.result[row] == pytest.approx(0.75 * win_rate + 0.25 * own.result[row])
    assert flags == {0, 1}
