import json
import re
import sys

import pytest
from support.fake_tensorrt import FakeMachine
from support.models import change_weight, make_network, save
from support.networks import tiny_network

from dlshogi_py.cli.main import run
from dlshogi_py.inference import description
from dlshogi_py.inference.choices import BACKENDS
from dlshogi_py.inference.cuda import driver
from dlshogi_py.inference.loading import diagnosis
from dlshogi_py.inference.torch import backend as torch_backend
from dlshogi_py.network.checkpoint import Checkpoint, save_checkpoint


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    def no_driver():
        raise OSError

    monkeypatch.setattr(driver, "open_library", no_driver)
    monkeypatch.setattr(torch_backend, "best_device", lambda: "cpu")


@pytest.fixture
def model(tmp_path):
    return str(save(make_network(channels=4), tmp_path / "m.onnx"))


@pytest.fixture
def doctor(capsys, model):
    def report(path=model, status=0):
        assert run(["doctor", "--json", "--model", str(path)]) == status
        result = json.loads(capsys.readouterr().out)
        return result | {found["backend"]: found for found in result["backends"]}

    return report


@pytest.mark.slow
def test_every_back_end_is_tested(doctor, model):
    report = doctor()
    assert [found["backend"] for found in report["backends"]] == list(BACKENDS[1:])
    for name in ("openvino", "onnxruntime", "torch"):
        assert report[name]["works"] and 0 <= report[name]["self_test"] < 1
        assert report[name]["remedy"] is None and report["libraries"][name]
    assert report["openvino"]["model"] == model and "untrained" in report["torch"]["model"]
    assert "no NVIDIA driver" in report["tensorrt"]["problem"] and report["gpus"] == []
    assert "install NVIDIA's current driver" in report["tensorrt"]["remedy"]


@pytest.mark.slow
def test_the_text_on_a_fake_gpu(model, monkeypatch, capsys):
    FakeMachine(monkeypatch)
    monkeypatch.setitem(sys.modules, "triton", None)
    assert run(["doctor", "--model", model]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "CUDA up to 13.0 GPU 0 Fake GPU A, compute capability 8.9 GPU 1 Fake GPU B" in text
    assert re.search("tensorrt passes its self-test in (int8|fp16) on Fake GPU A", text)
    assert 'to mend: pip install ".[triton]"' in text
    assert "to mend: this torch does not use the GPU" in text


@pytest.mark.parametrize(
    ("version", "gpu", "remedy"),
    [
        (13000, ("Fake GPU", 8, 9), 'pip install --upgrade ".[tensorrt]"'),
        (12080, ("Fake GPU", 8, 9), 'pip install "tensorrt-cu12'),
        (11080, ("Fake GPU", 8, 9), "install NVIDIA's current driver"),
        (13000, ("Fake V100", 7, 0), "Turing GPU or newer"),
    ],
)
def test_a_gpu_without_tensorrt(doctor, monkeypatch, version, gpu, remedy):
    fake = FakeMachine(monkeypatch)
    fake.driver_version, fake.gpus = version, [gpu]
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setattr(diagnosis, "BACKENDS", ("auto", "tensorrt", "onnxruntime"))
    found = doctor()["tensorrt"]
    assert not found["works"] and remedy in found["remedy"]


@pytest.mark.slow
def test_libraries_that_are_missing_or_broken(doctor, monkeypatch):
    version = description.version_of
    monkeypatch.setattr(description, "version_of", lambda *x: None if "torch" in x else version(*x))
    for name in ("torch", "openvino"):
        monkeypatch.setitem(sys.modules, name, None)
    report = doctor()
    assert report["openvino"]["remedy"] == "pip install --force-reinstall openvino"
    assert ".[train]" in report["torch"]["remedy"] and report["onnxruntime"]["works"]


def test_a_checkpoint_goes_to_torch_and_a_damaged_one_fails(doctor, tmp_path, monkeypatch):
    monkeypatch.setattr(diagnosis, "BACKENDS", ("auto", "onnxruntime", "torch"))
    path = tmp_path / "last.pt"
    save_checkpoint(path, Checkpoint(tiny_network(), {}))
    assert doctor(path)["torch"]["model"] == str(path)
    path.write_bytes(path.read_bytes()[:100])
    report = doctor(path, status=1)
    assert "damaged" in report["torch"]["problem"] and report["onnxruntime"]["works"]


@pytest.mark.slow
def test_a_model_that_nothing_runs(doctor, tmp_path):
    broken = change_weight(make_network(channels=4), "block0.conv2.w", lambda w: w[:, :3])
    assert not doctor(save(broken, tmp_path / "broken.onnx"), status=1)["plays"]


def test_a_missing_model_is_one_line(capsys):
    assert run(["doctor", "--model", "missing.onnx"]) == 2
    assert capsys.readouterr().err.count("\n") == 1
