import numpy as np
import pytest
from support.games import hcpe3_game, hcpe_records, random_game

from dlshogi_py.data.batches import make_batch
from dlshogi_py.data.dataset import Dataset
from dlshogi_py.data.readers import read_samples
from dlshogi_py.training.loader import Loader
from dlshogi_py.training.order import shuffle
from dlshogi_py.training.settings import TrainingSettings


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr("dlshogi_py.data.store._GROUP_BELOW", 0)
    records = hcpe_records(random_game(0, 10))
    (tmp_path / "a.hcpe").write_bytes(records[: 3 * 38])
    (tmp_path / "b.hcpe").write_bytes(records[3 * 38 :])
    return [tmp_path / "a.hcpe", tmp_path / "b.hcpe"]


def loader(files, rank=0, ranks=1, **settings):
    return Loader(Dataset(files), TrainingSettings(**settings), rank, ranks)


def drawn(files, start, stop, **settings):
    batches = loader(files, **settings).batches(start, stop, threads=2)
    return [row.tobytes() for batch in batches for row in batch.packed]


def stored(files, mirrored):
    batch = make_batch(read_samples(files), np.arange(10), mirrored=np.full(10, mirrored, np.uint8))
    return [row.tobytes() for row in batch.packed]


@pytest.mark.parametrize(("size", "steps"), [(3, 10), (30, 1)])
def test_each_pass_has_every_sample_once_in_a_new_order(files, size, steps):
    rows = drawn(files, 0, steps, batch_size=size, mirror=False)
    passes = {tuple(rows[start : start + 10]) for start in (0, 10, 20)}
    assert [sorted(each) for each in passes] == [sorted(stored(files, 0))] * 3


def test_batches_depend_on_the_seed_and_step_alone(files):
    rows = drawn(files, 0, 8, batch_size=4)
    assert drawn(files, 5, 8, batch_size=4) == rows[20:]
    assert drawn(files, 0, 8, batch_size=4, seed=1) != rows


def test_ranks_take_disjoint_slices_of_the_same_batch(files):
    slices = [drawn(files, 0, 1, batch_size=8, rank=rank, ranks=4) for rank in range(4)]
    assert [row for rows in slices for row in rows] == drawn(files, 0, 1, batch_size=8)


def test_mirroring_shows_both_forms(files):
    assert set(drawn(files, 0, 4, batch_size=50)) == {*stored(files, 0), *stored(files, 1)}


@pytest.mark.parametrize(("count", "window"), [(1, 4), (257, 10**6), (5000, 1024), (70_001, 999)])
def test_the_order_is_a_permutation(count, window):
    draws = np.arange(count, 2 * count)
    shuffle(draws, count, 7, window)
    assert np.array_equal(np.sort(draws), np.arange(count))


def test_a_window_mixes_blocks_from_all_over_the_data():
    draws = np.arange(1 << 16)
    shuffle(draws, 10**9, 0, 1 << 16)
    assert len(np.unique(draws // 256)) == 256
    assert len(np.unique(draws[:64] // 256)) > 45
    assert np.histogram(draws, 4, (0, 10**9))[0].min() > 10_000


@pytest.mark.parametrize(
    ("temperature", "shares"), [(1, [0.2, 0.8]), (0, [0, 1]), (2, [1 / 3, 2 / 3])]
)
def test_policy_targets(tmp_path, temperature, shares):
    (tmp_path / "a.hcpe3").write_bytes(hcpe3_game(["7g7f"], visits={0: {"7g7f": 1, "2h7h": 4}}))
    settings = {"batch_size": 1, "mirror": False, "policy_temperature": temperature}
    batch = loader([tmp_path / "a.hcpe3"], **settings).batch(0)
    assert batch.policy[0, [59, 304]] == pytest.approx(shares)


def test_each_files_scale_is_fitted(tmp_path):
    record = np.dtype([("hcp", "V32"), ("score", "<i2"), ("move", "<u2"), ("result", "<u2")])
    chance = np.random.default_rng(0)
    for scale in (200, 900):
        records = np.frombuffer(hcpe_records(["7g7f"]), record).repeat(30_000)
        records["score"] = scale * chance.choice([-1, 1], len(records))
        won = chance.random(len(records)) < 1 / (1 + np.exp(-records["score"] / scale))
        records["result"] = 2 - won
        records.tofile(tmp_path / f"{scale}.hcpe")
    values = loader([tmp_path]).batch(0).value
    assert np.maximum(values, 1 - values) == pytest.approx(1 / (1 + np.exp(-1)), abs=0.015)
    fixed = loader([tmp_path], score_scale=900).batch(0).value
    assert np.unique(fixed) == pytest.approx([0.269, 0.445, 0.555, 0.731], abs=0.001)
