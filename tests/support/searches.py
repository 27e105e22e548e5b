"""Runs searches on the fake network, which knows no shogi."""

import threading

from dlshogi_py import Board
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.resources import Resources
from dlshogi_py.engine.search.batch import Batch
from dlshogi_py.engine.search.report import root_moves
from dlshogi_py.engine.search.search import Search
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import format_move

MATSURI = "l6nl/5+P1gk/2np1S3/p1p4Pp/3P2Sp1/1PPb2P1P/P5GS1/R8/LN4bKL w RGgsn5p 1"
MATE_IN_1 = "4k4/9/4P4/9/9/9/9/9/4K4 b G 1"
MATE_IN_3 = "3sks3/9/4S4/9/9/8B/9/9/K8 b S 1"
MATED = "4k4/4G4/4P4/9/9/9/9/9/4K4 w - 2"
ONE_MOVE = "8k/7G1/9/9/9/9/9/9/4K4 w - 2"
CAN_DECLARE = "+R+R+B+BKGGGG/SSSS5/9/9/9/9/9/9/4k4 b - 1"


def run(search, evaluator=None):
    evaluator = evaluator or FakeEvaluator()
    slot = evaluator.lanes[0][0]
    batch = Batch(slot)
    while not search.finished:
        if search.gather(batch, batch.capacity):
            evaluator.submit(slot, batch.count)
            search.apply(batch)
    return search


def searched(position, playouts, *, search=None, batch_size=8, **settings):
    search = search or Search(32 << 20)
    search.begin(game_of(Board.from_usi(position)), SearchSettings(**settings), playouts)
    return run(search, FakeEvaluator(batch_size))


def by_move(search):
    return {format_move(found.move): found for found in root_moves(search)}


def visits(search):
    return {move: found.visits for move, found in by_move(search).items() if found.visits}


def load_engine(evaluator=None, **options):
    resources = Resources(load=lambda *_: evaluator or FakeEvaluator())
    return resources.loaded(Options({"USI_Hash": 32, **options}))


class GatedEvaluator(FakeEvaluator):
    """A fake slow device: once `free_batches` are used up, `wait` blocks until `gate` is set."""

    def __init__(self, **sizes):
        super().__init__(**sizes)
        self.free_batches = float("inf")
        self.gate, self.blocked = threading.Event(), threading.Event()
        self.sizes = []

    def submit(self, slot, count):
        self.sizes.append(count)
        super().submit(slot, count)

    def wait(self, slot):
        self.free_batches -= 1
        if self.free_batches < 0:
            self.blocked.set()
            assert self.gate.wait(60)
