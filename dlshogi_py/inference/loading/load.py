"""`load_evaluator`: from a model file and a request to something that runs, and is tested."""

import dataclasses
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from dlshogi_py.errors import UserError, quoted
from dlshogi_py.extras import require
from dlshogi_py.files import StrPath
from dlshogi_py.inference.choices import BACKENDS, MAX_BATCH_SIZE, MAX_THREADS, PRECISIONS
from dlshogi_py.inference.cuda.driver import Driver
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.loading.expected import Expected, expected_of, probe_positions
from dlshogi_py.inference.loading.precision import with_half_weights, with_precision
from dlshogi_py.inference.loading.ranking import Way, fastest_first
from dlshogi_py.inference.loading.selftest import answers_of, judge
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes.onnxruntime_backend import OnnxRuntimeEvaluator
from dlshogi_py.onnx_model.model import Model, load_model, zipped_name
from dlshogi_py.recipes import check_range

# One way to run a model: its name in messages, and a function that gives the tested evaluator.
_Attempt = tuple[str, Callable[[], Evaluator]]


def _load_tensorrt(model: Model, request: Request) -> tuple[Evaluator, Model]:
    driver = Driver()
    gpus = driver.select(request.devices)  # before the slower imports
    from dlshogi_py.inference.cuda.runtime import Cuda
    from dlshogi_py.inference.tensorrt.backend import TensorRtEvaluator
    from dlshogi_py.inference.tensorrt.module import import_tensorrt
    from dlshogi_py.inference.tensorrt.plan import runs_int8

    trt, cuda = import_tensorrt(), Cuda()
    cuda.check_driver(driver)
    int8 = all(runs_int8(trt, gpu) for gpu in gpus)
    model = with_precision(model, request, int8_is_faster=int8)
    return TensorRtEvaluator(model, request, trt, cuda, gpus), model


def _load_native(model: Model, request: Request) -> tuple[Evaluator, Model]:
    return NativeEvaluator(model, request), model


def _load_openvino(model: Model, request: Request) -> tuple[Evaluator, Model]:
    require("openvino", "openvino")
    from dlshogi_py.inference.runtimes.openvino_backend import OpenVinoEvaluator

    evaluator = OpenVinoEvaluator(model, request)
    return evaluator, evaluator.form


def _load_onnxruntime(model: Model, request: Request) -> tuple[Evaluator, Model]:
    return OnnxRuntimeEvaluator(model, request), model


# The back ends for ONNX files. Each also returns the graph that it computes, with
# dlshogi's inputs, which the self-test holds it to.
_LOADERS: dict[str, Callable[[Model, Request], tuple[Evaluator, Model]]] = {
    "tensorrt": _load_tensorrt,
    "native": _load_native,
    "openvino": _load_openvino,
    "onnxruntime": _load_onnxruntime,
}


def check_request(request: Request) -> None:
    for name, value, allowed in (
        ("backend", request.backend, BACKENDS),
        ("precision", request.precision, PRECISIONS),
    ):
        if value not in allowed:
            raise UserError(f"unknown {name} {quoted(value)}; use one of {', '.join(allowed)}")
    check_range("the batch size", request.batch_size, 0, MAX_BATCH_SIZE)
    check_range("the number of threads", request.threads, 0, MAX_THREADS)
    check_range("the number of search threads", request.lanes, 0, MAX_THREADS)
    devices = request.devices
    if not devices or min(devices) < 0 or len(set(devices)) < len(devices):
        raise UserError(f"devices must be different GPU numbers, from 0, not {list(devices)}")


def is_checkpoint(path: StrPath | None) -> bool:
    """Whether it starts as torch's files do. One that cannot be read is left to its loader."""
    try:
        if path is None or not Path(path).is_file():  # looking would eat a pipe's first bytes
            return False
        with Path(path).open("rb") as stream:
            return stream.read(2) == b"PK" and not zipped_name(Path(path), ".onnx", ".npy")
    except (OSError, ValueError):
        return False


def load_evaluator(path: StrPath | None = None, request: Request | None = None) -> Evaluator:
    """Load `path`, or the bundled network. Only `auto` falls back, and it says when it does."""
    request = request or Request()
    check_request(request)
    if path is not None and request.backend in ("auto", "torch") and is_checkpoint(path):
        attempts = _checkpoint_attempts(Path(path).absolute(), request)
    else:
        attempts = _onnx_attempts(load_model(path), request)
    evaluator = _first_that_works(attempts, request)
    info = evaluator.info
    if request.precision not in ("auto", info.precision):
        request.notify(f"{info.backend} has no {request.precision} here, and runs {info.precision}")
        if request.precision == "fp16" and info.backend != "torch":
            evaluator.info = dataclasses.replace(info, device=f"{info.device} (FP16 weights)")
    return evaluator


def _first_that_works(attempts: Iterator[_Attempt], request: Request) -> Evaluator:
    """Attempts are drawn one at a time, since preparing the later ones can be slow."""
    failures: dict[str, UserError] = {}
    for name, attempt in attempts:
        try:
            evaluator = attempt()
        except UserError as error:
            failures[f"not using {name}: {error}"] = last = error
            continue
        for line in failures:
            request.notify(line)
        return evaluator
    for line in (line for line, error in failures.items() if str(error) != str(last)):
        request.notify(line)
    raise last


def _onnx_attempts(source: Model, request: Request) -> Iterator[_Attempt]:
    if request.backend == "torch":
        raise UserError(
            f"the torch back end plays checkpoints, and {source.path} is an ONNX model; "
            "give a checkpoint of `dlshogi-py train`, or another back end"
        )
    by_name = request.backend != "auto"
    if request.backend == "openvino":  # ahead of the slow calibration
        require("openvino", "openvino")
    if source.is_int8:  # what is wrong with the precision is wrong on every back end
        with_precision(source, request, int8_is_faster=True)

    def tested(name: str, model: Model, request: Request) -> Evaluator:
        evaluator, running = _LOADERS[name](model, request)
        return _tested(evaluator, lambda: expected_of(source, running, request), request)

    if request.backend == "tensorrt" or (not by_name and _is_installed("tensorrt", "tensorrt_rtx")):
        yield "tensorrt", partial(tested, "tensorrt", source, request)
    if request.backend == "tensorrt":
        return

    names = [request.backend] if by_name else ["native", "openvino", "onnxruntime"]
    if not by_name and not _is_installed("openvino"):
        names.remove("openvino")
    # ONNX Runtime only simulates integers, so it runs them only if nothing else is allowed.
    best = with_precision(source, request, int8_is_faster=names != ["onnxruntime"])
    models = {"int8": best} if best.is_int8 else {}
    if not source.is_int8 and request.precision != "int8":
        models["fp32"] = with_half_weights(source) if request.precision == "fp16" else source
    ways = [(name, precision) for precision in models for name in names]
    ways = [way for way in ways if way != ("onnxruntime", "int8") or len(models) == 1]

    def load(way: Way, request: Request) -> Evaluator:
        return tested(way[0], models[way[1]], request)

    trial = Request(threads=1)
    for way in fastest_first(ways, source.sha256, partial(load, request=trial), request):
        yield way[0], partial(load, way, request)


def _checkpoint_attempts(path: Path, request: Request) -> Iterator[_Attempt]:
    if request.precision == "int8":
        raise UserError(f"{path} is a checkpoint; for int8, `dlshogi-py export` makes it a model")
    require("torch", "train")
    from dlshogi_py.inference.torch.backend import TorchEvaluator, best_device, load_weights
    from dlshogi_py.inference.torch.network import reference_outputs

    weights = load_weights(path)

    def load(kind: str) -> Evaluator:
        evaluator = TorchEvaluator(weights, request, kind)
        packed = probe_positions(evaluator.nyugyoku)
        return _tested(
            evaluator, lambda: Expected(reference_outputs(weights.network, packed)), request
        )

    best = best_device()
    for kind in dict.fromkeys([best, "cpu" if request.backend == "auto" else best]):
        yield f"torch on {kind}", partial(load, kind)


def _tested(evaluator: Evaluator, expect: Callable[[], Expected], request: Request) -> Evaluator:
    try:
        answers = answers_of(evaluator)
        try:
            expected = expect()
        except UserError as error:  # no fault of the back end, which has just run the model
            request.notify(f"{evaluator.info.backend} runs with no self-test: {error}")
        else:
            evaluator.self_test = judge(evaluator, answers, expected)
    except BaseException:
        evaluator.close()
        raise
    return evaluator


def _is_installed(*modules: str) -> bool:
    return any(importlib.util.find_spec(name) for name in modules)
