"""What `auto` makes of a GPU, on a FAKE one whose times the tests set."""

import sys
from dataclasses import replace

import pytest
from support.fake_tensorrt import FakeMachine
from support.int8 import quantized
from support.models import make_network, save

from dlshogi_py.inference import forms
from dlshogi_py.inference.loading import choosing
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.record import record_of
from dlshogi_py.util.notes import reporting


@pytest.fixture
def fake(monkeypatch, tmp_path):
    """`seconds` and `kl` are by the form of INT8, or else the precision."""
    machine = FakeMachine(monkeypatch)
    machine.seconds, machine.kl, machine.timed = {}, {}, []
    tested = choosing.load_tested

    def labelled(*arguments):
        evaluator = tested(*arguments)
        info = evaluator.info
        evaluator.label = info.form or info.precision
        if info.form in machine.kl:
            errors = replace(info.errors, policy_kl=machine.kl[info.form])
            evaluator.info = replace(info, errors=errors)
        return evaluator

    def seconds(evaluator):
        machine.timed.append(evaluator.label)
        return machine.seconds.get(evaluator.label, 1)

    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(choosing, "load_tested", labelled)
    monkeypatch.setattr(choosing, "seconds_a_position", seconds)
    settings = forms.CalibrationSettings
    monkeypatch.setattr(forms, "CalibrationSettings", lambda **x: settings(positions=64, **x))
    return machine


@pytest.fixture
def load(tmp_path):
    path = save(make_network("swish", channels=4), tmp_path / "m.onnx")

    def chosen():
        notes = []
        with (
            reporting(notify=notes.append),
            load_evaluator(path, Request(batch_size=2, lanes=1)) as evaluator,
        ):
            return evaluator.label, notes

    return chosen


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        ({"accurate": 0.99}, "fp16"),  # a KL of 0.004 is worth 1.4% of the speed
        ({"accurate": 0.98}, "accurate"),
        ({"accurate": 0.6, "symmetric": 0.59}, "accurate"),  # and 0.01 more is worth 3.5%
        ({"accurate": 0.6, "symmetric": 0.57}, "symmetric"),
    ],
)
@pytest.mark.slow
def test_the_card_and_the_errors_decide_and_are_asked_once(fake, load, seconds, expected):
    fake.seconds, fake.kl = seconds, {"accurate": 0.004, "symmetric": 0.014}
    assert load() == load() == (expected, [])
    assert fake.timed == ["fp16", "accurate", "symmetric"]


def test_no_speed_makes_up_for_an_error_over_the_budget(fake, load):
    fake.seconds, fake.kl = {"accurate": 0.9, "symmetric": 0.1}, {"symmetric": 0.016}
    label, (note,) = load()
    assert (
        label == "accurate" and "symmetric form is over the error budget (policy KL 0.016" in note
    )


def test_an_int8_file_runs_as_written(fake, tmp_path):
    int8 = quantized(make_network("swish", channels=4))
    with load_evaluator(save(int8, tmp_path / "m.onnx"), Request(batch_size=2)) as evaluator:
        info = evaluator.info
    assert (info.backend, info.form, fake.timed) == ("tensorrt", "accurate", [])
    assert vars(info.errors) == record_of(int8)["errors"]


@pytest.mark.slow
def test_another_card_is_timed_again(fake, load):
    load()
    fake.gpus[0], fake.seconds = ("Fake GPU C", 8, 9), {"accurate": 0.5}
    assert load() == ("accurate", [])


def test_a_failure_in_one_precision_leaves_the_others_on_the_gpu(fake, load):
    fake.fail["build_serialized_network"], fake.seconds = 2, {"accurate": 0.5}
    label, (note,) = load()
    assert label == "fp16" and note.startswith(
        "not using tensorrt in int8: TensorRT could not build"
    )
    assert load() == ("accurate", [])  # it is tried again at the next load


def test_a_gpu_with_no_back_end_is_pointed_out(tmp_path, monkeypatch, notes):
    FakeMachine(monkeypatch)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    path = save(make_network(channels=4), tmp_path / "m.onnx")
    assert not load_evaluator(path, Request(precision="fp32")).on_gpu
    assert notes[0].startswith("not using tensorrt or triton: neither is installed")
    assert notes[0].endswith("suits Fake GPU A")
