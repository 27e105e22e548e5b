import hashlib
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.families import make_family
from support.int8 import quantized
from support.models import change_weight, make_network, save, some_packed
from support.refusals import refused

from dlshogi_py.calibration.quantizer import ErrorBudget
from dlshogi_py.inference import forms
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.loading.prebuild import prebuild
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes import openvino_backend
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import reporting


@pytest.fixture(autouse=True)
def no_gpu_back_end(monkeypatch):
    for name in ("tensorrt", "tensorrt_rtx", "triton"):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.fixture
def path(tmp_path):
    return save(make_network(channels=8), tmp_path / "m.onnx")


def load(path, backend="auto", precision="auto"):
    with reporting(notify=(notes := []).append):
        info = load_evaluator(path, Request(backend, precision, threads=1)).info
    return info.backend, info.precision, notes


def test_with_no_option_the_bundled_network_runs_in_int8(private_cache, tmp_path, request):
    load_evaluator(None, Request("native", "int8", threads=1))  # calibrated once for all tests
    shutil.copytree(private_cache, tmp_path / "cache", ignore=shutil.ignore_patterns("*.speeds"))
    request.getfixturevalue("fake_speeds")
    with load_evaluator() as evaluator:
        policy, value = evaluator.run(some_packed())
    assert evaluator.info.precision == "int8"
    assert np.isfinite(policy).all() and ((value >= 0) & (value <= 1)).all()


@pytest.fixture
def fake_speeds(monkeypatch, tmp_path):
    """Seconds by back end and precision; the rest take 1. What was timed is recorded in `timed`."""

    class Speeds(dict):
        timed = []  # noqa: RUF012

    def seconds(evaluator):
        speeds.timed.append((evaluator.info.backend, evaluator.info.precision))
        return speeds.get(speeds.timed[-1], 1)

    speeds = Speeds()
    monkeypatch.setattr("dlshogi_py.inference.loading.choosing.seconds_a_position", seconds)
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    return speeds


@pytest.mark.parametrize(
    "fastest", [("native", "fp32"), ("openvino", "int8"), ("onnxruntime", "fp32")]
)
@pytest.mark.slow
def test_auto_takes_the_fastest_and_times_them_once(path, fake_speeds, fastest):
    fake_speeds[fastest] = 0.5
    assert load(path) == load(path) == (*fastest, [])
    assert len(fake_speeds.timed) == len(set(fake_speeds.timed)) == 5


@pytest.mark.slow
def test_a_near_tie_goes_to_native_int8(path, fake_speeds):
    fake_speeds["openvino", "int8"] = 0.95
    assert load(path) == ("native", "int8", [])


@pytest.mark.slow
def test_auto_takes_int8_only_where_it_is_faster(path, fake_speeds):
    fake_speeds["openvino", "fp32"] = 0.5
    assert load(path, "native") == ("native", "int8", [])
    assert load(path, "openvino") == ("openvino", "fp32", [])
    assert load(path, "onnxruntime") == ("onnxruntime", "fp32", [])
    assert load(path, precision="int8") == ("native", "int8", [])


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.slow
def test_a_back_ends_own_form_is_measured_before_auto_takes_it(
    path, fake_speeds, monkeypatch, is_file
):
    """OpenVINO is told that its kernels saturate, as they do without VNNI."""
    monkeypatch.setattr(openvino_backend, "kernels_saturate", lambda: True)
    path = save(quantized(make_network(channels=8)), path) if is_file else path
    written, own = (load_evaluator(path, Request(x, "int8")).info for x in ("native", "openvino"))
    assert own.form == "7-bit" and own.errors.policy_kl > 1.5 * written.errors.policy_kl

    fake_speeds["openvino", "int8"] = 0.1
    assert load(path) == ("openvino", "int8", [])
    between = (own.errors.policy_kl + written.errors.policy_kl) / 2
    monkeypatch.setattr(forms, "AUTO_BUDGET", ErrorBudget(between, 0))
    backend, precision, (note,) = load(path)
    assert (backend, precision) == ("native", "int8")
    assert note.startswith("not using openvino in int8: its 7-bit form is over the error budget")


def test_another_precision_than_the_one_asked_for_is_announced(path):
    _, precision, (note,) = load(path, precision="fp16")
    assert precision == "fp32" and "has no fp16" in note


@pytest.mark.slow
def test_only_auto_falls_back_and_it_says_why_every_time(tmp_path, fake_speeds):
    path = save(make_family("attending"), tmp_path / "m.onnx")
    for _ in range(2):
        backend, precision, (note,) = load(path)
        assert (backend, precision) == ("openvino", "int8")
        assert note.startswith("not using native: native and triton do not know")
    with refused("do not know Reshape.*; tensorrt, openvino or onnxruntime may run"):
        load(path, "native")


def test_an_unknown_graph_is_refused_before_it_is_calibrated(tmp_path, monkeypatch):
    monkeypatch.setattr("dlshogi_py.inference.forms.quantize", None)
    with refused("do not know Reshape"):
        load(save(make_family("attending", blocks=1), tmp_path / "m.onnx"), "native", "int8")


@pytest.mark.slow
def test_a_back_end_that_was_mended_is_timed_before_it_is_taken(path, fake_speeds, monkeypatch):
    def broken(*_):
        raise UserError("it is broken")

    with monkeypatch.context() as patch:
        patch.setattr("dlshogi_py.inference.runtimes.description.require", broken)
        assert load(path) == ("native", "int8", ["not using openvino: it is broken"])
    assert load(path) == load(path) == ("native", "int8", [])
    assert len(fake_speeds.timed) == len(set(fake_speeds.timed)) == 5


@pytest.mark.slow
def test_openvino_is_optional(path, fake_speeds, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert load(path) == ("native", "int8", [])
    with refused("install the openvino extra"):
        load(path, "openvino")


def test_a_model_that_cannot_be_calibrated(path, fake_speeds, monkeypatch):
    def fail(*_, **__):
        raise UserError("it has no convolution")

    monkeypatch.setattr("dlshogi_py.inference.forms.quantize", fail)
    assert load(path) == ("native", "fp32", ["not using int8: it has no convolution"])
    with refused("no convolution"):
        load(path, precision="int8")


@pytest.mark.parametrize("precision", ["auto", "fp32", "int8"])
def test_a_model_that_overflows(tmp_path, precision):
    model = change_weight(make_network(channels=8), "stem.b", lambda bias: bias + np.inf)
    with refused("NaN"):
        load(save(model, tmp_path / "m.onnx"), precision=precision)


@pytest.mark.slow
def test_a_start_from_the_cache_imports_no_other_runtime():
    load_evaluator(None, Request("native", threads=1))
    program = """
import sys
from dlshogi_py import Engine
from dlshogi_py.inference.cuda import driver
def no_driver(): raise OSError
driver.open_library = no_driver
Engine(options={"Threads": 1, "Backend": "native"})
print(*sys.modules)
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    loaded = set(run.stdout.split())
    assert "numpy" in loaded
    assert not loaded & {
        "onnxruntime",
        "openvino",
        "torch",
        "tensorrt",
        "tensorrt_rtx",
        "cuda",
        "triton",
        "filelock",
    }


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_an_int8_file_has_no_other_precision(path, precision):
    with refused("is an INT8 file"):
        load(save(quantized(make_network(channels=8)), path), precision=precision)


@pytest.mark.slow
def test_prebuild_reports_what_will_run(path, private_cache):
    result = prebuild(path, Request("native", "int8", threads=1))
    assert result.pop("device") and 0 < result.pop("errors")["policy_kl"] < 0.001
    assert result == {
        "backend": "native",
        "precision": "int8",
        "form": "accurate",
        "model": str(path),
        "model_sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "cache": str(private_cache),
    }


def test_prebuild_without_tensorrt_names_the_remedy(path):
    with refused("cannot import TensorRT .* pip install"):
        prebuild(path, Request("tensorrt"))


@pytest.mark.parametrize("function", [load_evaluator, prebuild])
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"backend": "rocm\n"}, "unknown backend .*; use one of auto, tensorrt"),
        ({"precision": "int4"}, "unknown precision 'int4'"),
        ({"batch_size": -1}, "batch size must be from 0 to 1,024"),
        ({"batch_size": 1025}, "batch size must be from 0 to 1,024"),
        ({"threads": 10**6}, "number of threads"),
        ({"lanes": -1}, "number of search threads"),
        ({"devices": ()}, "devices must be"),
        ({"devices": (-1,)}, "devices must be"),
        ({"devices": (0, 0)}, "devices must be"),
    ],
)
def test_bad_requests(function, fields, message):
    with refused(message):
        function(None, Request(**fields))
