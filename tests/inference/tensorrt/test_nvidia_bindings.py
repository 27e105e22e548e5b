"""Our calls, recorded on the FAKE, against the names and signatures of NVIDIA's real bindings.

Standard TensorRT's bindings load here on stub libraries, whose functions all return null.
"""

import enum
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import fake_tensorrt as fakes
from support.models import make_network, save
from support.refusals import refused

from dlshogi_py.gpu_check.checks import check_streams
from dlshogi_py.inference.cuda import driver, runtime
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.util.errors import UserError

BINDINGS = Path(sys.prefix, "tensorrt-bindings")  # `make test` installs them
LIBRARIES = [("tensorrt", "10.16.1.11"), ("tensorrt", "11.4.0.106"), ("tensorrt_rtx", "1.7.1.116")]
SYMBOLS = [
    *(f"createInfer{name}_INTERNAL" for name in ("Builder", "Refitter", "Runtime")),
    *(f"createNvOnnxParser{name}_INTERNAL" for name in ("", "Refitter")),
    *("getBuilderPluginRegistry", "getPluginRegistry"),
    *("getNvOnnxParserVersion", "initLibNvInferPlugins"),
]
REAL_NAMES = {
    fakes.FakeBuilder: "Builder",
    fakes.FakeConfig: "IBuilderConfig",
    fakes.FakeContext: "IExecutionContext",
    fakes.FakeEngine: "ICudaEngine",
    fakes.FakeLogger: "ILogger",
    fakes.FakeNetwork: "INetworkDefinition",
    fakes.FakeParser: "OnnxParser",
    fakes.FakeParserError: "ParserError",
    fakes.FakeProfile: "IOptimizationProfile",
    fakes.FakeRuntime: "Runtime",
    fakes.FakeRuntimeCache: "IRuntimeCache",
    fakes.FakeRuntimeConfig: "IRuntimeConfig",
    fakes.FakeTensor: "ITensor",
    fakes.FakeTimingCache: "ITimingCache",
}
# Parts of the fake that serve only the other product.
NOT_IN = {
    "tensorrt": r"compute_capabilit|RuntimeCache|IRuntimeConfig|create_runtime_config",
    "tensorrt_rtx": r"timing_cache|ITimingCache|clear_flag",
}
PYTHON_TYPES = {
    bool: "bool",
    int: "int|SupportsInt",
    str: "str",
    bytes: "[Bb]uffer|IHostMemory",
    tuple: "tuple|Dims",
    list: "Dims",
    type(None): "None",
}


def stub_folder(folder, version):
    if not (BINDINGS / version).is_dir() or not shutil.which("cc"):
        pytest.skip(f"the bindings of TensorRT {version} are not installed; `make test` adds them")
    source = "".join(f"void *{name}(void) {{ return 0; }}\n" for name in SYMBOLS)
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "stub.so"]
    subprocess.run(command, input=source, text=True, check=True)
    for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        shutil.copy(folder / "stub.so", folder / f"lib{name}.so.{version.split('.')[0]}")
    (folder / "tensorrt.py").write_text(
        "from tensorrt_bindings import *\nfrom tensorrt_bindings import __version__\n"
    )
    paths = [folder, BINDINGS / version, os.environ.get("PYTHONPATH", "")]
    return {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": os.pathsep.join(map(str, paths))}


@pytest.fixture(scope="module", params=LIBRARIES, ids="-".join)
def real(request, tmp_path_factory):
    product, version = request.param
    environment = {}
    if product == "tensorrt":
        environment = stub_folder(tmp_path_factory.mktemp("stubs"), version)
    elif not importlib.util.find_spec(product):
        pytest.skip("TensorRT-RTX is not installed")
    probe = Path(fakes.__file__).with_name("tensorrt_probe.py")
    command = [sys.executable, "-P", probe, product]
    output = subprocess.check_output(command, env=os.environ | environment)
    return {"product": product, **json.loads(output)}


def public(kind):
    return [name for name in vars(kind) if not name.startswith("_")]


def record(monkeypatch, kinds):
    """Each call of a fake's method, as (class, name, arguments, result)."""
    calls = []

    def watch(kind, name, method):
        def watched(self, *arguments):
            result = method(self, *arguments)
            calls.append((kind, name, arguments, result))
            return result

        monkeypatch.setattr(kind, name, watched)

    for kind in kinds:
        for name in public(kind):
            if type(vars(kind)[name]) is type(record):
                watch(kind, name, vars(kind)[name])
    return calls


def exercise(fake, monkeypatch, tmp_path):
    """A model that is refused, a build, a start from the cache, and the check of streams."""
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path))
    path, request = (
        save(make_network(channels=4), tmp_path / "m.onnx"),
        Request("tensorrt", "fp16", 2),
    )
    fake.fail["parse"] = 1
    with refused("read the model"):
        load_evaluator(path, request)
    monkeypatch.setattr(
        runtime, "sys", SimpleNamespace(platform="win32")
    )  # which makes one call more
    for _ in range(2):
        load_evaluator(path, request).close()
    check_streams((0,), 2)


def fits(value, annotation):
    if isinstance(value, enum.Enum):
        pattern = type(value).__name__
    else:
        pattern = REAL_NAMES.get(type(value)) or PYTHON_TYPES[type(value)]
    return re.search(rf"\bI?({pattern})\b", annotation) is not None


def accepts(doc, name, arguments, result):
    """Whether one of the overloads that pybind11 lists takes these values and gives that one."""
    for listed, returned in re.findall(rf"(?m)\b{name}\(self: [^,)]*(.*)\) -> (.*)$", doc):
        parameters = re.split(r", \w+: ", listed)[1:]
        required = sum(" = " not in parameter for parameter in parameters)
        if required <= len(arguments) <= len(parameters):
            pairs = [*zip(arguments, parameters, strict=False), (result, returned)]
            if all(fits(value, text.split(" = ")[0]) for value, text in pairs):
                return True
    return False


def test_the_fake_has_no_name_that_the_bindings_lack(real, monkeypatch):
    module = fakes.FakeMachine(monkeypatch, real["product"], real["version"]).module
    enums = [x for x in vars(module).values() if isinstance(x, enum.EnumType)]
    names = [(x.__name__, m) for x in (*enums, fakes.FakeLogger.Severity) for m in x.__members__]
    names += [(REAL_NAMES[kind], name) for kind in REAL_NAMES for name in public(kind)]
    names = [x for x in names if not re.search(NOT_IN[real["product"]], ".".join(x))]
    assert [x for x in names if x[1] not in real["classes"].get(x[0], {})] == []
    assert set(public(module)) <= set(real["classes"])
    assert real["strongly_typed"] == module.NetworkDefinitionCreationFlag.STRONGLY_TYPED
    for kind in (fakes.FakeConfig, fakes.FakeRuntimeConfig):  # the attributes that we assign
        for name in kind.__slots__:
            if (REAL_NAMES[kind], name) in names:
                assert real["classes"][REAL_NAMES[kind]][name]["settable"], name


def test_every_call_fits_a_real_signature(real, monkeypatch, tmp_path):
    fake = fakes.FakeMachine(monkeypatch, real["product"], real["version"])
    methods = {
        f"{REAL_NAMES[kind]}.{name}"
        for kind in REAL_NAMES
        for name in public(kind)
        if type(vars(kind)[name]) is type(record)
    }
    calls = record(monkeypatch, REAL_NAMES)
    exercise(fake, monkeypatch, tmp_path)
    for kind, name, arguments, result in calls:
        doc = real["classes"][REAL_NAMES[kind]][name]["doc"]
        assert accepts(doc, name, arguments, result), (name, list(map(type, arguments)), doc)
    unused = methods - {f"{REAL_NAMES[kind]}.{name}" for kind, name, *_ in calls}
    assert [name for name in unused if not re.search(NOT_IN[real["product"]], name)] == []
    parser = real["classes"]["OnnxParser"]["__init__"]["doc"]
    assert accepts(parser, "__init__", [fakes.FakeNetwork(fake), fakes.FakeLogger()], None)


def test_control_a_wrong_call_does_not_fit(real):
    doc = real["classes"]["IExecutionContext"]["set_device_memory"]["doc"]
    assert accepts(doc, "set_device_memory", (1, 2), None)
    for arguments, result in (((1,), None), ((1, 2, 3), None), ((1, "2"), None), ((1, 2), True)):
        assert not accepts(doc, "set_device_memory", arguments, result)


def test_the_logger_hears_the_bindings_and_no_driver_is_one_line(real):
    assert real["heard"] == ["through C++"]
    if real["product"] == "tensorrt":
        message = "TensorRT could not start (is an NVIDIA driver installed?): it gave no reason"
        assert real["refusals"] == [message] * 2


def test_cudas_bindings_take_every_call(monkeypatch, tmp_path):
    runtime = pytest.importorskip("cuda.bindings.runtime")
    try:
        driver.Driver()
        pytest.skip("a real driver would follow the fake's addresses")
    except UserError:
        pass
    for name in public(fakes.FakeCudaRuntime):
        fake, real = getattr(fakes.FakeCudaRuntime, name), getattr(runtime, name)
        if isinstance(fake, enum.EnumType):
            assert set(fake.__members__) <= set(real.__members__)
        elif isinstance(fake, int) and name != "CUDART_VERSION":
            assert fake == real, name

    def convert(value):
        is_enum = isinstance(value, enum.Enum)
        return getattr(getattr(runtime, type(value).__name__), value.name) if is_enum else value

    calls = record(monkeypatch, [fakes.FakeCudaRuntime])
    exercise(fakes.FakeMachine(monkeypatch), monkeypatch, tmp_path)
    assert len({name for _, name, *_ in calls}) >= 20
    for _, name, arguments, result in calls:
        # The bindings convert the arguments, and only then find that there is no driver.
        answer = getattr(runtime, name)(*map(convert, arguments))
        assert answer[0] == runtime.cudaError_t.cudaErrorInsufficientDriver, name
        assert len(answer) == len(result), name


def test_the_drivers_numbers_are_cudas():
    api = pytest.importorskip("cuda.bindings.driver")
    prefix = "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_"
    numbers = tuple(getattr(api.CUdevice_attribute, prefix + part) for part in ("MAJOR", "MINOR"))
    assert numbers == driver._CAPABILITY and api.CUresult.CUDA_ERROR_NO_DEVICE == driver._NO_DEVICE
    assert set(public(fakes.FakeDriver)) <= set(dir(api))
