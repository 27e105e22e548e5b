from math import log

import numpy as np
import pytest

from dlshogi_py.data.readers import read_samples
from dlshogi_py.inference.api import measure_accuracy
from dlshogi_py.inference.evaluator import Evaluator, Slot
from dlshogi_py.rules.board import Board
from dlshogi_py.rules.notation import parse_move

HCPE = np.dtype([("hcp", "V32"), ("score", "<i2"), ("move", "<u2"), ("result", "<u2")])
DRAW, BLACK_WINS, WHITE_WINS = range(3)


class FixedAnswer(Evaluator):
    """Gives 7g7f a probability of a half, and the side to move a win rate of 0.8."""

    hand_planes, batch_size = 57, 100

    def __init__(self):
        self.lanes = [[Slot.allocate(self.batch_size)]]

    def submit(self, slot, count):
        slot.policy[:count, Board().move_label("7g7f")] = log(2186)
        slot.value[:count] = 0.8

    def wait(self, slot):
        pass


def test_accuracy_by_hand(tmp_path):
    games = [("7g7f", BLACK_WINS), ("2g2f", BLACK_WINS), ("2g2f", WHITE_WINS), ("5g5f", DRAW)]
    records = [(Board().hcp(), 0, parse_move(move), result) for move, result in games]
    path = tmp_path / "games.hcpe"
    np.array(records * 150, HCPE).tofile(path)  # more than one chunk
    assert measure_accuracy(FixedAnswer(), read_samples([path])) == pytest.approx(
        {
            "policy_accuracy": 0.25,
            "value_accuracy": 0.75,
            "policy_loss": (log(2) + 3 * log(2 * 2186)) / 4,
            "value_loss": -(2.5 * log(0.8) + 1.5 * log(0.2)) / 4,
        }
    )
