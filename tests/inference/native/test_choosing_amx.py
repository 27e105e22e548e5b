"""How a load comes to take AMX, on a FAKE processor: the twin stands in, and times are set."""

import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from support.int8 import quantized
from support.models import make_network, save

from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.inference.loading import choosing
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.native import description, layout, tile_check
from dlshogi_py.inference.native.kernel_sets import AMX_TWIN, BEST
from dlshogi_py.inference.request import Request

NOT_USING = "not using native in int8 on AMX: "


@pytest.fixture
def seconds(monkeypatch, tmp_path):
    """By device. The twin wins unless a test says otherwise."""
    found = {AMX_TWIN.device: 0.99}
    for name in ("tensorrt", "tensorrt_rtx", "triton", "openvino"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("DLSHOGI_PY_AMX")
    monkeypatch.setattr(choosing, "seconds_a_position", lambda x: found.get(x.info.device, 1))
    tile_check.check_tiles.cache_clear()
    return found


@pytest.fixture
def fake_amx(monkeypatch, seconds):
    monkeypatch.setattr(description, "CAPABILITIES", {"amx"})
    monkeypatch.setattr(description, "AMX", AMX_TWIN)


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    path = save(quantized(make_network(channels=8)), tmp_path_factory.mktemp("amx") / "m.onnx")

    def load(backend="auto"):
        evaluator = load_evaluator(path, Request(backend, threads=1))
        return evaluator.info.device, evaluator.batch_size

    return load


@pytest.mark.parametrize("backend", ["auto", "native"])
@pytest.mark.parametrize(
    ("taken", "expected"), [(0.99, (AMX_TWIN.device, 16)), (1.01, (BEST.device, 8))]
)
def test_amx_must_win_a_timing_and_brings_its_batch(
    fake_amx, seconds, chosen, notes, backend, taken, expected
):
    seconds[AMX_TWIN.device] = taken
    assert (chosen(backend), notes) == (expected, [])


def test_the_twin_is_never_a_candidate(seconds, chosen):
    assert chosen()[0] == BEST.device


def test_refused_tiles_leave_the_other_kernels(fake_amx, chosen, notes, monkeypatch):
    monkeypatch.setattr(description, "AMX", replace(AMX_TWIN, name="refused"))
    assert chosen()[0] == BEST.device
    (note,) = notes
    assert note.startswith(NOT_USING + "the system refuses the tiles")


def test_one_wrong_weight_fails_the_self_test(fake_amx, chosen, notes, monkeypatch):
    rightly = layout.for_tiles

    def wrongly(weights):
        tiles = rightly(weights)
        tiles[0] ^= 1
        return tiles

    monkeypatch.setattr(layout, "for_tiles", wrongly)
    assert chosen()[0] == BEST.device
    (note,) = notes
    assert note.startswith(NOT_USING) and "sums differ" in note


def test_the_self_tests_layers_are_neither_dead_nor_saturated():
    logits = tile_check._logits(BEST)
    assert len(np.unique(logits)) > logits.size / 2


def test_it_can_be_left_out(fake_amx, chosen, notes, monkeypatch):
    monkeypatch.setenv("DLSHOGI_PY_AMX", "0")
    assert (chosen()[0], notes) == (BEST.device, [])


def test_a_cpu_is_timed_on_the_batches_of_a_search(monkeypatch):
    """On a FAKE clock. A batch takes 80 ms whatever its size, so only large ones look quick."""
    evaluator, clock = FakeEvaluator(32), [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(evaluator, "submit", lambda *_: clock.insert(0, clock[0] + 0.08))
    # A second is about 100 playouts, and batches are full from 4,096.
    assert choosing.seconds_a_position(evaluator) == pytest.approx(
        0.08 * (1 / 2 + 1 / 4 + 1 / 5) / 3
    )
