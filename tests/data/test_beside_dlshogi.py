"""`--unique` and the cache reader against dlshogi's own loader, if that is installed."""

from pathlib import Path

import numpy as np
import pytest
from support.positions import UNKNOWN, plies_in, varied_games

from dlshogi_py import Samples, convert

pytestmark = pytest.mark.slow


@pytest.fixture
def loader(tmp_path):
    """It keeps its positions in the process, and lets go of them when it writes a cache."""
    module = pytest.importorskip("dlshogi.cppshogi", reason="dlshogi is not installed")
    yield module
    module.hcpe3_create_cache(str(tmp_path / "spent"))


def decoded(loader, indices):
    shapes = {"input1": (62, 9, 9), "input2": (57, 9, 9), "policy": (2187,)}
    shapes |= {"result": (), "value": ()}
    arrays = {key: np.empty((len(indices), *shape), np.float32) for key, shape in shapes.items()}
    loader.hcpe3_decode_with_value(np.asarray(indices, np.uint64), *arrays.values())
    return arrays


def index_by_hcp(loader, count):
    hcpe, found = np.zeros(38, np.uint8), {}
    for index in range(count):
        loader.hcpe3_get_hcpe(index, hcpe)
        found[hcpe[:32].tobytes()] = index
    return found


def compare(loader, source, folder):
    """On up to 2,000 positions, the most often repeated first."""
    scales = convert(source, merged := folder / "merged.hcpe3", unique=True)["score_scales"]
    count, _ = loader.load_hcpe3(str(source), True, scales.get(str(source), 0), 1)
    theirs, plies = index_by_hcp(loader, count), [x for x in plies_in(merged) if x.visits]
    assert {x.hcp for x in plies} == theirs.keys() and len(plies) == count
    seen = {}
    for ply in (x for x in plies_in(source) if x.visits):
        seen.setdefault(ply.hcp, []).append(ply)
    chosen = sorted(range(count), key=lambda n: -len(seen[plies[n].hcp]))[:2000]
    indices, groups = zip(
        *((theirs[plies[n].hcp], seen[plies[n].hcp]) for n in chosen), strict=True
    )
    expected, ours = decoded(loader, indices), Samples(merged)[chosen]
    # dlshogi takes a missing score as level and an unknown result as a draw, and it scales mates.
    scored = np.array([all(0 < abs(x.score) < 30_000 for x in group) for group in groups])
    known = ours["has_result"] & [all(x.result != UNKNOWN for x in group) for group in groups]
    repeated = np.array([len(group) > 1 for group in groups])
    assert (repeated & scored).sum() > 50 and (repeated & known).sum() > 10
    assert np.array_equal(ours["input1"], expected["input1"])
    assert np.array_equal(ours["result"][known], expected["result"][known])
    policy = np.abs(ours["policy"] - expected["policy"]).max()
    value = np.abs(ours["value"] - expected["value"])[scored].max()
    print(f"\n{count:,} positions; largest differences: policy {policy:.1e}, win rate {value:.1e}")
    assert policy < 1e-4 and value < 1e-3

    loader.hcpe3_create_cache(str(folder / "cache"))
    cached = Samples(folder / "cache")
    assert len(cached) == count
    cached = cached[indices]
    assert np.abs(cached["policy"] - expected["policy"]).max() < 1e-4
    assert np.abs(cached["value"] - expected["value"])[expected["value"] != 0.5].max() < 1e-3
    told = cached["has_result"]
    assert np.array_equal(cached["result"][told], expected["result"][told])

    assert loader.load_hcpe3(str(merged), False, 0, 1) == (count, count)
    assert np.abs(decoded(loader, chosen)["policy"] - expected["policy"]).max() < 1e-4


def test_on_games_with_labels_of_every_kind(loader, tmp_path):
    (tmp_path / "a.hcpe3").write_bytes(b"".join(varied_games(400)))
    compare(loader, tmp_path / "a.hcpe3", tmp_path)


def test_on_an_engines_games(loader, tmp_path, test_data):
    parts = convert(test_data / "teacher" / "part1.hcpe3.xz", tmp_path / "a.hcpe3", split=8)
    compare(loader, Path(parts["outputs"][0]), tmp_path)
