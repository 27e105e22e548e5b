"""What `auto` makes of a GPU, on a FAKE one whose times the tests set."""

import pytest
from support.fake_tensorrt import FakeMachine
from support.models import make_network, save

from dlshogi_py.calibration.equalize import has_scaled_swish
from dlshogi_py.inference.loading import gpu_ways, precision, ranking
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request


@pytest.fixture
def fake(monkeypatch, tmp_path):
    """`seconds` is by precision. An INT8 graph with no Mul inside its swish is "plain"."""
    machine = FakeMachine(monkeypatch)
    machine.seconds, machine.timed = {}, []
    tested = gpu_ways.tested_against

    def labelled(evaluator, source, model, request):
        plain = model.is_int8 and not has_scaled_swish(model.proto)
        evaluator.label = "plain" if plain else evaluator.info.precision
        return tested(evaluator, source, model, request)

    def seconds(evaluator):
        machine.timed.append(evaluator.label)
        return machine.seconds.get(evaluator.label, 1)

    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(gpu_ways, "tested_against", labelled)
    monkeypatch.setattr(ranking, "seconds_a_position", seconds)
    settings = precision.CalibrationSettings
    monkeypatch.setattr(precision, "CalibrationSettings", lambda **x: settings(positions=64, **x))
    return machine


@pytest.fixture
def load(tmp_path):
    path = save(make_network("swish", channels=4), tmp_path / "m.onnx")

    def chosen():
        notes = []
        with load_evaluator(path, Request(batch_size=2, lanes=1, notify=notes.append)) as evaluator:
            return evaluator.label, notes

    return chosen


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        ({"int8": 0.97}, "fp16"),  # a near tie goes to the more exact
        ({"int8": 0.6, "plain": 0.59}, "int8"),
        ({"int8": 0.9, "plain": 0.6}, "plain"),
    ],
)
def test_the_card_decides_and_is_asked_once(fake, load, seconds, expected):
    fake.seconds = seconds
    assert load() == load() == (expected, [])
    assert fake.timed == ["fp16", "int8", "plain"]


def test_another_card_is_timed_again(fake, load):
    load()
    fake.gpus[0], fake.seconds = ("Fake GPU C", 8, 9), {"int8": 0.5}
    assert load() == ("int8", [])


def test_a_failure_in_one_precision_leaves_the_others_on_the_gpu(fake, load):
    fake.fail["build_serialized_network"], fake.seconds = 2, {"int8": 0.5}
    label, (note,) = load()
    assert label == "fp16" and note.startswith(
        "not using tensorrt in int8: TensorRT could not build"
    )
    assert load() == ("int8", [])  # it is tried again at the next load


def test_a_gpu_with_no_back_end_is_pointed_out(tmp_path, monkeypatch):
    FakeMachine(monkeypatch)
    monkeypatch.setattr(gpu_ways, "installed_gpu_backends", list)
    path, notes = save(make_network(channels=4), tmp_path / "m.onnx"), []
    assert not load_evaluator(path, Request(precision="fp32", notify=notes.append)).on_gpu
    assert notes[0].startswith("not using Fake GPU A: no GPU back end is installed")
