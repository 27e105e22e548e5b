"""Search threads and streams, on a FAKE GPU."""

from types import SimpleNamespace

import pytest
from support.fake_tensorrt import FakeMachine
from support.models import make_network, save

from dlshogi_py.inference import request as requests
from dlshogi_py.inference.cuda import batches, runtime
from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request


@pytest.fixture
def load(tmp_path):
    path = save(make_network(channels=4), tmp_path / "m.onnx")
    return lambda **more: load_evaluator(path, Request("tensorrt", "fp16", 1, **more))


@pytest.mark.parametrize(
    ("rate", "settings", "expected"),
    [
        (20_000, {}, 2),
        (400_000, {}, 6),
        (5_000_000, {}, 8),
        (400_000, {"threads": 3}, 3),
        (400_000, {"threads": 1}, 1),
        (400_000, {"threads": 6, "devices": (0, 1)}, 6),
        (20_000, {"lanes": 5}, 5),
        (20_000, {"lanes": 5, "threads": 3}, 3),
    ],
)
def test_threads_follow_the_rate_and_the_cores(load, monkeypatch, rate, settings, expected):
    FakeMachine(monkeypatch)
    monkeypatch.setattr(batches, "measured_rate", lambda lane: rate)
    monkeypatch.setattr(requests, "available_cores", lambda: 16)
    with load(**settings) as evaluator:
        assert len(evaluator.lanes) == expected


def test_the_rate_is_that_of_the_best_round(monkeypatch):
    clock = iter([0, 4, 10, 10.5, 20, 22])
    monkeypatch.setattr(batches, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    slots = [Slot.allocate(8), Slot.allocate(8)]
    lane = SimpleNamespace(slots=slots, submit=lambda *_: None, wait=lambda _: None)
    assert batches.measured_rate(lane) == 32


@pytest.mark.parametrize("platform", ["win32", "linux"])
def test_windows_is_made_to_start_the_work(load, monkeypatch, platform):
    fake = FakeMachine(monkeypatch)
    monkeypatch.setattr(runtime, "sys", SimpleNamespace(platform=platform))
    with load(lanes=1):
        (own,) = (x for x in fake.live.values() if x.kind == "stream")
        assert hasattr(own, "queried") == (platform == "win32")
