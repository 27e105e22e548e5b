"""Sixteen threads on one tree. `make races` runs this file under ThreadSanitizer."""

import threading
import time

import pytest
from support.models import make_network, save
from support.searches import MATSURI, load_engine, visits

from dlshogi_py import Board
from dlshogi_py.engine.running_search import RunningSearch
from dlshogi_py.engine.search.audit import check_tree
from dlshogi_py.engine.search.batch import Batch
from dlshogi_py.engine.search.cache import Cache
from dlshogi_py.engine.search.report import best_line, root_moves, statistics
from dlshogi_py.engine.search.search import Search
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.engine.search_threads import SearchThreads
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import format_move

THREADS = 16
MANY_MATES = "3sks3/9/4S4/9/9/8B/9/4p4/K8 w Srg 1"


class FakeDevice(FakeEvaluator):
    """A fake GPU: it pads its batches, and waiting for it releases the GIL."""

    on_gpu, padded_sizes = True, (4, 16)

    def wait(self, slot):
        time.sleep(1e-4)


@pytest.fixture(params=["native", "device"])
def evaluator(request, tmp_path):
    if request.param == "device":
        return FakeDevice(16, THREADS, 2)
    model = load_model(save(make_network(), tmp_path / "model.onnx"))
    return NativeEvaluator(model, Request(threads=THREADS))


def search_while_reading(search, evaluator):
    threads = SearchThreads(evaluator, 1e-6)
    threads.start(search, evaluator.batch_size, lambda: None)
    while threads.running:
        for found in root_moves(search, 3):
            assert 0 <= (found.win_rate or 0) <= 1
            best_line(search, found.move)
        time.sleep(0.001)
    threads.join()


@pytest.mark.slow
@pytest.mark.parametrize("position", ["startpos", MATSURI, MANY_MATES])
@pytest.mark.parametrize(("size", "pruned"), [(64 << 20, False), (1 << 19, True)])
def test_the_tree_stays_sound(evaluator, position, size, pruned):
    search, board = Search(size, Cache(size // 4)), Board.from_usi(position)
    for _ in range(2):  # the second search frees the first one's nodes as it goes
        search.begin(game_of(board), SearchSettings(leaf_mate_depth=1), 6000)
        before = sum(visits(search).values())
        search_while_reading(search, evaluator)
        check_tree(search, pruned)
        assert sum(visits(search).values()) - before == search.playouts
        assert search.playouts == 6000 or all(move.proven for move in root_moves(search))
        assert pruned or statistics(search).hashfull < 900
        open_moves = [move for move in root_moves(search) if not move.proven]
        if not open_moves:
            break
        board.push(format_move(open_moves[0].move))


@pytest.mark.slow
def test_the_solvers_thread_runs_beside_them(monkeypatch):
    monkeypatch.setattr("dlshogi_py.engine.running_search.available_cores", lambda: THREADS + 1)
    loaded = load_engine(FakeDevice(16, THREADS, 2), Threads=THREADS + 1, USI_Hash=8)
    with RunningSearch(loaded, Board(MATSURI), 0, lambda: None) as running:
        while loaded.search.playouts < 5000:
            assert not running.over()
            time.sleep(0.01)
        assert f"search-{THREADS}" in [thread.name for thread in threading.enumerate()]
    loaded.threads.join()
    check_tree(loaded.search, True)


def test_the_check_notices_a_playout_in_flight():
    search, batch = Search(1 << 20), Batch(FakeEvaluator().lanes[0][0])
    search.begin(game_of(Board()), SearchSettings())
    search.gather(batch, 8)
    with pytest.raises(AssertionError, match="in flight"):
        check_tree(search, False)
    search.abandon(batch)
    check_tree(search, False)
