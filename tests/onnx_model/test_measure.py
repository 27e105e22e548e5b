import dataclasses
from math import log

import numpy as np
import pytest

from dlshogi_py.onnx_model.measure import legal_labels, log_softmax, measure_errors
from dlshogi_py.rules.board import Board


def labels_of(board):
    return legal_labels(np.frombuffer(board.hcp(), np.uint8)[None])


def test_errors_by_hand():
    # The last move is illegal, so its logit must not count. Nor must a shift of a whole row.
    legal = np.array([[True, True, False]] * 2)
    reference = np.log([[0.8, 0.2, 1], [0.6, 0.4, 1]]), np.array([0.5, 0.9])
    other = np.log([[0.4, 0.6, 99], [6, 4, 99]]), np.array([0.6, 0.6])
    assert dataclasses.asdict(measure_errors(reference, other, legal)) == pytest.approx(
        {
            "positions": 2,
            "best_move_agreement": 0.5,
            "policy_kl": (0.8 * log(0.8 / 0.4) + 0.2 * log(0.2 / 0.6)) / 2,
            "value_error_mean": 0.2,
            "value_error_p99": 0.1 + 0.99 * 0.2,
            "value_error_max": 0.3,
        }
    )


def test_log_softmax_takes_huge_logits():
    np.testing.assert_allclose(log_softmax(np.full((1, 2), 1e4, np.float32)), [[-log(2)] * 2])


def test_legal_labels_of_the_start_position():
    board = Board()
    labels = np.flatnonzero(labels_of(board))
    assert len(labels) == 30
    assert set(labels) == {board.move_label(move) for move in board.legal_moves()}


def test_a_mated_position_has_no_policy_error():
    legal = labels_of(Board("4k4/4G4/4P4/9/9/9/9/9/4K4 w 2r2b3g4s4n4l17p 1"))
    logits = np.random.default_rng(0).normal(size=(2, 1, 2187))
    errors = measure_errors((logits[0], np.zeros(1)), (logits[1], np.zeros(1)), legal)
    assert (errors.best_move_agreement, errors.policy_kl) == (1, 0)
