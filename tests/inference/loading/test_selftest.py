"""The self-test refuses real faults, and never a sound back end."""

import numpy as np
import pytest
from support.fake_tensorrt import FakeMachine
from support.int8 import quantized
from support.models import change_weight, make_network, save
from support.refusals import refused

from dlshogi_py.inference.loading import selftest
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes import openvino_backend
from dlshogi_py.inference.runtimes.cpu import OnnxRuntimeEvaluator
from dlshogi_py.util.errors import UserError

NETWORK = make_network("swish", channels=4)


@pytest.fixture
def path(tmp_path):
    return save(NETWORK, tmp_path / "m.onnx")


def load(path, backend, precision, **more):
    return load_evaluator(path, Request(backend, precision, **{"threads": 1, **more}))


def swap_two_planes(packed):
    bits = np.unpackbits(packed, axis=1, bitorder="little").reshape(-1, 83, 64)
    bits[:, :81, [0, 1]] = bits[:, :81, [1, 0]]
    return np.packbits(bits.reshape(len(packed), -1), axis=1, bitorder="little")


def drop_the_hands(packed):
    return np.where(np.arange(664) < 648, packed, 0)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8", "an int8 file"])
@pytest.mark.parametrize("spoil", [swap_two_planes, drop_the_hands, np.flipud])
@pytest.mark.slow
def test_misread_input_is_refused_and_freed(path, monkeypatch, precision, spoil):
    fake = FakeMachine(monkeypatch)
    fake.spoil = lambda packed: np.ascontiguousarray(spoil(packed))
    if precision == "an int8 file":
        path, precision = save(quantized(NETWORK), path), "int8"
    with refused(f"tensorrt fails its self-test in {precision} on Fake GPU A.*logits.*doctor"):
        load(path, "tensorrt", precision, batch_size=8, lanes=1)
    assert not fake.live


@pytest.mark.slow
def test_a_fault_of_the_second_gpu_alone_and_the_fall_back(path, monkeypatch, notes):
    fake = FakeMachine(monkeypatch)
    fake.spoil = lambda packed: drop_the_hands(packed) if fake.running_on == 1 else packed
    sizes = {"batch_size": 6, "lanes": 1, "devices": (0, 1)}
    assert load(path, "auto", "fp32", batch_size=6).info.backend == "tensorrt"
    assert load(path, "auto", "fp32", **sizes).info.backend != "tensorrt"
    assert notes[0].startswith("not using tensorrt: tensorrt fails its self-test")


@pytest.mark.parametrize("size", [2, 4, 8, 12, 16])
def test_a_fault_in_the_last_row_of_one_padded_size(path, monkeypatch, size):
    def spoil(packed):
        return np.r_[packed[:-1], packed[-1:] * 0] if len(packed) == size else packed

    FakeMachine(monkeypatch).spoil = spoil
    with refused(f"self-test .* in a batch of {size} its logits"):
        load(path, "tensorrt", "fp16", batch_size=16)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda slot: slot.policy[-1].fill(0), "logits"),
        (lambda slot: np.add(0.03, slot.value, out=slot.value), "win rates"),
        (lambda slot: slot.policy[0, :1].fill(np.inf), "NaN or infinity"),
        (lambda slot: slot.value[:1].fill(np.nan), "NaN or infinity"),
    ],
)
def test_bad_outputs(path, monkeypatch, spoil, message):
    monkeypatch.setattr(OnnxRuntimeEvaluator, "wait", lambda self, slot: spoil(slot))
    with refused(f"self-test.*{message}"):
        load(path, "onnxruntime", "int8", batch_size=4)


@pytest.mark.slow
def test_kernels_that_really_saturate(path, monkeypatch):
    if not openvino_backend.kernels_saturate():
        pytest.skip("this CPU's integer kernels do not saturate")
    # The largest sums need weights at full range, as those of one size are, and large unsigned
    # inputs. The symmetric form holds zero as 128; the accurate form's levels are mostly small.
    model = make_network("swish", channels=4)
    change_weight(model, "block0.conv1.w", lambda w: np.sign(w) * np.abs(w).mean())
    save(quantized(model, form="symmetric"), path)
    load(path, "openvino", "int8")
    monkeypatch.setattr(openvino_backend, "kernels_saturate", lambda: False)
    with refused("openvino fails its self-test"):
        load(path, "openvino", "int8")


AWKWARD = {
    "outlying weights": ("block0.conv1.w", lambda w: w * np.where(w == w.max(), 300, 1)),
    "an outlying channel": ("norm.beta", lambda beta: beta + 200 * (np.arange(len(beta)) == 0)),
    "a steep value head": ("fc2.w", lambda w: w * 300),
    "a constant policy": ("policy.w", np.zeros_like),
    "a large bias": ("policy.bias", lambda bias: bias + 500),
    "a dead trunk": ("norm.gamma", np.zeros_like),
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.slow
def test_awkward_models_pass_with_room_to_spare(name, path, monkeypatch):
    FakeMachine(monkeypatch)
    model = change_weight(make_network("swish", channels=8), *AWKWARD[name])
    shares = [load(save(model, path), "tensorrt", "fp16", batch_size=6, lanes=1).self_test]
    save(quantized(model), path)
    shares += [
        load(path, x, "int8", batch_size=6, lanes=1).self_test for x in ("tensorrt", "openvino")
    ]
    assert max(shares) < 0.7


def test_a_model_that_the_reference_cannot_run_plays_with_a_note(tmp_path, monkeypatch, notes):
    def cannot_load(*_, **__):
        raise UserError("ONNX Runtime cannot load the model")

    monkeypatch.setattr(selftest, "Reference", cannot_load)
    path = save(make_network(channels=4, seed=77), tmp_path / "m.onnx")
    assert load(path, "openvino", "fp32").self_test is None
    assert notes == ["openvino runs with no self-test: ONNX Runtime cannot load the model"]
