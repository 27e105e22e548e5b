"""AobaZero's 86 planes of input2."""

import numpy as np
import pytest
from support.models import make_network, save

from dlshogi_py import Board, Engine
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.planes import unpack_planes

KINGS = "4k4/9/9/9/9/9/9/9/4K4"


def set_planes(sfen, max_moves=0):
    packed = np.frombuffer(game_of(Board(sfen)).packed_features(86, max_moves), np.uint8)
    return np.flatnonzero(unpack_planes(packed[None], 86)[1][0, :, 0, 0]).tolist()


def test_hands_have_eighteen_pawns_and_the_side_to_move_comes_first():
    assert set_planes(f"{KINGS} b 10Pr 1") == [*range(10), 38 + 36]
    assert set_planes(f"{KINGS} w 10Pr 1") == [36, *range(38, 48), 77]
    assert set_planes("4k4/9/9/9/9/9/9/4p4/4K4 b - 1") == [76]
    assert Board(f"{KINGS} w - 1").features(aobazero=True)[1][77].all()


@pytest.mark.parametrize(
    ("number", "limit", "planes"),
    [
        *[(190, 0, []), (191, 0, [78]), (229, 0, [78]), (230, 0, [79]), (900, 0, [85])],
        # Half-way through the last 160 moves before 320 is half-way from 160 to 513.
        *[(160, 320, []), (240, 320, [81]), (320, 320, [85])],
    ],
)
def test_the_length_of_the_game(number, limit, planes):
    assert set_planes(f"{KINGS} b - {number}", limit) == planes


@pytest.mark.parametrize("backend", ["native", "onnxruntime"])
def test_a_search_gives_each_position_its_own_move_number(tmp_path, backend):
    path = save(make_network(channels=4, hand_planes=86), tmp_path / "m.onnx")
    options = {"Backend": backend, "Precision": "fp32", "Threads": 1, "Mate_Root_Search": 0}
    with Engine(path, options=options) as engine:
        early, earlier, crossing = (
            engine.analyze(Board(f"{KINGS} b Pp {number}"), nodes=20).win_rate
            for number in (100, 50, 190)
        )
    assert early == pytest.approx(earlier, abs=1e-6) and abs(crossing - early) > 1e-4
