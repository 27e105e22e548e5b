import json

import numpy as np
import pytest
from support.games import MATSURI, hcpe3_game, random_game

from dlshogi_py import Board, UserError
from dlshogi_py.data.batches import make_batch, pack_positions
from dlshogi_py.data.readers import read_samples
from dlshogi_py.data.samples import Samples
from dlshogi_py.rules.board import game_of

MIRRORED_MATSURI = "ln6l/kg1+P5/3S1pn2/pP4p1p/1pS2P3/P1P2bPP1/1SG5P/8R/LKb4NL w RGgsn5p 1"


def whole_batch(path, **options):
    samples = read_samples([path])
    return make_batch(samples, np.arange(len(samples)), **options)


def assert_samples(batch, entries, policies):
    assert len(batch.packed) == len(entries)
    for row, (entry, policy) in enumerate(zip(entries, policies, strict=True)):
        assert batch.packed[row].tobytes() == game_of(Board(entry["sfen"])).packed_features(57)
        assert batch.result[row] == entry["result_target"]
        # dlshogi takes a score of 0 for a level game, and we for no score.
        value = entry["result_target" if entry["value_target"] == 0.5 else "value_target"]
        assert batch.value[row] == pytest.approx(value, abs=1e-6)
        expected = np.zeros(2187)
        for label, share in policy:
            expected[label] = share
        assert np.allclose(batch.policy[row], expected, atol=1e-6)


def test_hcpe_targets_are_dlshogis(test_data):
    entries = json.loads((test_data / "vectors/sample.hcpe.json").read_text())
    batch = whole_batch(test_data / "vectors/sample.hcpe")
    assert_samples(batch, entries, [[(entry["label"], 1)] for entry in entries])


def test_hcpe3_samples_are_dlshogis(test_data):
    entries = json.loads((test_data / "vectors/sample.hcpe3.json").read_text())["training_samples"]
    batch = whole_batch(test_data / "vectors/sample.hcpe3")
    assert_samples(batch, entries, [entry["policy_target"] for entry in entries])


@pytest.fixture
def opening(tmp_path):
    visits = {0: {"7g7f": 60_000, "2h7h": 20_000}}
    path = tmp_path / "a.hcpe3"
    path.write_bytes(hcpe3_game(["7g7f", "3c3d"], score=-756, result=2, visits=visits))
    return read_samples([path])


def test_targets(opening):
    batch = make_batch(opening, np.array([1, 0]))
    assert batch.result.tolist() == [1, 0]
    assert batch.value == pytest.approx([0.26896, 0.26896], abs=1e-5)
    assert batch.policy[0, 59] == 1
    assert batch.policy[1, [59, 304]].tolist() == [0.75, 0.25]
    assert batch.policy.sum() == 2


@pytest.mark.parametrize("hand_planes", [57, 86, 119])
def test_mirroring_equals_the_mirrored_game(tmp_path, hand_planes):
    moves = random_game(3, 60, MATSURI)
    swapped = [usi.translate(str.maketrans("123456789", "987654321")) for usi in moves]
    (tmp_path / "a.hcpe3").write_bytes(hcpe3_game(moves, MATSURI))
    (tmp_path / "b.hcpe3").write_bytes(hcpe3_game(swapped, MIRRORED_MATSURI))
    expected = whole_batch(tmp_path / "b.hcpe3", hand_planes=hand_planes)
    everywhere = np.ones(len(expected.packed), np.uint8)
    batch = whole_batch(tmp_path / "a.hcpe3", hand_planes=hand_planes, mirrored=everywhere)
    assert np.array_equal(batch.packed, expected.packed)
    assert np.array_equal(batch.policy, expected.policy)
    assert batch.packed[0].tobytes() == game_of(Board(MIRRORED_MATSURI)).packed_features(
        hand_planes
    )


@pytest.mark.parametrize("index", [-1, 2, 2**62])
def test_an_index_outside_the_samples(opening, index):
    with pytest.raises(IndexError):
        make_batch(opening, np.array([index]))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("first", 2**63),
        ("count", 600),
        ("hcp", 0),
        ("move", 0x7FFF),
        ("move", 0x6900),
        ("visits", 0),
    ],
)
def test_samples_damaged_in_memory_are_refused(opening, field, value):
    samples = Samples(opening.positions.copy(), opening.candidates.copy())
    (samples.candidates if field in ("move", "visits") else samples.positions)[field] = value
    with pytest.raises(ValueError, match="damaged"):
        make_batch(samples, np.array([0]))


def test_pack_positions():
    boards = [Board(), Board(MATSURI)]
    hcps = np.array([list(board.hcp()) for board in boards], np.uint8)
    expected = b"".join(game_of(board).packed_features(119) for board in boards)
    assert pack_positions(hcps, hand_planes=119).tobytes() == expected
    hcps[1] = 0
    with pytest.raises(UserError, match="position 2 is not a valid hcp"):
        pack_positions(hcps)
