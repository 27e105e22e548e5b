"""How a batch grows with the tree, and what fills the rest of it."""

import pytest
from support.models import make_network, save
from support.searches import MATSURI, by_move, searched, visits

from dlshogi_py import Board
from dlshogi_py.engine.search.audit import check_tree
from dlshogi_py.engine.search.batch import Batch
from dlshogi_py.engine.search.cache import Cache
from dlshogi_py.engine.search.report import statistics
from dlshogi_py.engine.search.search import Search
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.inference.batch_sizes import batch_plan, rows_at
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.rules.board import game_of


def batches(search, playouts, size, *plan, evaluator=None):
    """Each batch's rows, after the playouts that had finished before it."""
    evaluator, found = evaluator or FakeEvaluator(size), []
    slot = evaluator.lanes[0][0]
    batch = Batch(slot)
    search.begin(game_of(Board(MATSURI)), SearchSettings(leaf_mate_depth=1), playouts)
    while not search.finished:
        before = search.playouts
        if search.gather(batch, size, *plan):
            found.append((before, batch.count))
            evaluator.submit(slot, batch.count)
            search.apply(batch)
    return found


def test_a_batch_grows_as_the_square_root_of_the_tree():
    found = batches(Search(32 << 20), 9000, 64, 4096)
    assert all(rows <= min(64, round((before + 1) ** 0.5)) for before, rows in found)
    assert max(rows for before, rows in found if 900 <= before < 1050) in (30, 31, 32)
    assert max(rows for _, rows in found) == 64


def test_a_large_size_only_lets_a_direct_back_ends_batches_grow_for_longer():
    small, large = (
        batches(Search(32 << 20), 9000, size, *batch_plan(size, 1, padded=False, direct=True))
        for size in (8, 128)
    )
    assert [x for x in small if x[0] < 3000] == [x for x in large if x[0] < 3000]
    assert [max(rows for _, rows in found) for found in (small, large)] == [8, 12]


@pytest.mark.parametrize("size", [4, 16])
def test_batches_grow_at_one_pace_on_native_and_as_auto_times_them(tmp_path, size):
    model = load_model(save(make_network(), tmp_path / "m.onnx"))
    evaluator = NativeEvaluator(model, Request(threads=1, batch_size=size))
    expected = [rows_at(evaluator, visits) for visits in (1, 143, 144, 400, 784, 20_000)]
    assert expected == [1, 1, 2, 3, 4, size]
    found = batches(Search(32 << 20), 1200, size, *batch_plan(size, 1, padded=False, direct=True))
    assert sum(rows == rows_at(evaluator, before) for before, rows in found) > 0.9 * len(found)


def test_prefetching_fills_the_rows_and_saves_batches():
    plain, prefetching = (Search(32 << 20, Cache(8 << 20)) for _ in range(2))
    without, found = batches(plain, 600, 128, 16_384), batches(prefetching, 600, 128, 16_384, 32)
    assert sorted(rows for _, rows in found)[len(found) // 2] == 32
    assert len(found) < 0.7 * len(without)
    assert prefetching.playouts == sum(visits(prefetching).values()) == 600
    assert statistics(prefetching).cache_hits > statistics(plain).cache_hits + 150
    check_tree(prefetching, False)


def test_prefetching_leaves_a_search_of_single_playouts_as_it_is():
    search = Search(32 << 20, Cache(8 << 20))
    batches(search, 500, 16, 1e12, 16)
    assert by_move(search) == by_move(searched(MATSURI, 500, batch_size=1, leaf_mate_depth=1))


def test_nothing_is_prefetched_without_a_cache():
    assert batches(Search(1 << 20), 200, 16, 1e12, 16) == batches(Search(1 << 20), 200, 16, 1e12)


@pytest.mark.parametrize("at_once", [1, 50])
def test_calling_the_network_directly_gives_the_same_search(tmp_path, at_once):
    model = load_model(save(make_network(), tmp_path / "model.onnx"))
    evaluator = NativeEvaluator(model, Request(threads=1))
    slot, stepped, direct = evaluator.lanes[0][0], Search(1 << 20), Search(1 << 20)
    rows = sum(count for _, count in batches(stepped, 400, 8, 256, evaluator=evaluator))
    direct.begin(game_of(Board(MATSURI)), SearchSettings(leaf_mate_depth=1), 400)
    while not direct.finished:
        rows -= direct.run(Batch(slot), evaluator.direct_runner(slot), at_once, 8, 256)
    assert (by_move(direct), rows) == (by_move(stepped), 0)


@pytest.mark.parametrize(("channels", "rows"), [(8, 1), (256, 2)])
def test_a_large_networks_batches_start_at_two_rows(tmp_path, channels, rows):
    model = load_model(save(make_network(channels=channels), tmp_path / "m.onnx"))
    evaluator = NativeEvaluator(model, Request("native", "fp32", 4, threads=1))
    slot, search = evaluator.lanes[0][0], Search(32 << 20)
    search.begin(game_of(Board()), SearchSettings(hand_planes=evaluator.hand_planes))
    plan = Batch(slot), evaluator.direct_runner(slot), 1, 4, 2048, evaluator.rows_as_quick_as_one
    assert [search.run(*plan) for _ in range(3)] == [1, rows, rows]  # the root is alone at first
