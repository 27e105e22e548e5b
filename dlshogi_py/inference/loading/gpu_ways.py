"""The ways of running an ONNX model on a GPU. Their libraries are imported only if there is one."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial

from dlshogi_py.inference.cuda.driver import Driver, Gpu
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.loading.gpus import OLDEST_FOR_TRITON, installed_gpu_backends
from dlshogi_py.inference.loading.libraries import version_of
from dlshogi_py.inference.loading.precision import Forms
from dlshogi_py.inference.loading.ranking import Attempt, Way, failed, strongest_first
from dlshogi_py.inference.loading.selftest import tested_against
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.util.errors import UserError, install_command, is_installed, require

_Open = Callable[[Model, Request], Evaluator]


def _ways(backend: str, open_: _Open, source: Model, models: dict[str, Model | None]) -> list[Way]:
    """`models` are by their precisions, as messages name them."""

    def load(model: Model, request: Request) -> Evaluator:
        return tested_against(open_(model, request), source, model, request)

    return [Way(backend, name, partial(load, model)) for name, model in models.items() if model]


def _tensorrt_models(forms: Forms, request: Request, *, int8: bool) -> dict[str, Model | None]:
    floats = "fp32" if request.precision == "fp32" else "fp16"
    models = {floats: None if forms.int8_only else forms.source}
    # TensorRT may not fuse the accurate form into its convolutions. Only the card can tell.
    return models | {"int8": forms.int8(), "symmetric int8": forms.symmetric()} if int8 else models


def _tensorrt_ways(forms: Forms, request: Request, driver: Driver, gpus: list[Gpu]) -> list[Way]:
    from dlshogi_py.inference.tensorrt.backend import TensorRtEvaluator
    from dlshogi_py.inference.tensorrt.module import import_tensorrt
    from dlshogi_py.inference.tensorrt.plan import check_gpu, runs_int8

    trt, cuda = import_tensorrt(), Cuda("tensorrt")
    cuda.check_driver(driver)
    for gpu in gpus:
        check_gpu(trt, gpu, int8=forms.int8_only)
    open_ = partial(TensorRtEvaluator, trt=trt, cuda=cuda, gpus=gpus)
    models = _tensorrt_models(forms, request, int8=all(runs_int8(trt, gpu) for gpu in gpus))
    return _ways("tensorrt", open_, forms.source, models)


def _triton_ways(forms: Forms, request: Request, driver: Driver, gpus: list[Gpu]) -> list[Way]:
    for gpu in gpus:
        if gpu.capability < OLDEST_FOR_TRITON:
            raise UserError(
                f"triton needs a GPU from Ampere (RTX 30, A100) on, and {gpu.name} is older; "
                f"use TensorRT: {install_command('tensorrt')}"
            )
    if request.precision == "fp32" and request.backend == "auto":
        raise UserError("it has no fp32")
    if _interprets():
        raise UserError("TRITON_INTERPRET is set, and its interpreter runs only by name")
    from dlshogi_py.inference.triton.backend import TritonEvaluator
    from dlshogi_py.inference.triton.compiler import fit_assembler

    cuda = Cuda("triton")
    cuda.check_driver(driver)
    for gpu in gpus:
        fit_assembler(driver.cuda[0], gpu.capability)
    open_ = partial(TritonEvaluator, cuda=cuda, gpus=gpus)
    models = {"fp16": None if forms.int8_only else forms.source}
    models["int8"] = forms.int8(own_kernels=True)
    return _ways("triton", open_, forms.source, models)


def _interprets() -> bool:
    return bool(require("triton", "triton").knobs.runtime.interpret)


def _interpreted(forms: Forms, request: Request) -> Evaluator:
    """Its times mean nothing, so the precision `auto` is INT8 wherever that is exact enough."""
    from dlshogi_py.inference.triton.interpreter import InterpretedEvaluator

    model = forms.int8(own_kernels=True) or forms.source
    return tested_against(InterpretedEvaluator(model, request), forms.source, model, request)


def gpu_attempts(forms: Forms, request: Request) -> Iterator[Attempt]:
    if request.backend == "triton" and _interprets():
        yield "triton", partial(_interpreted, forms, request)
        return
    names = installed_gpu_backends() if request.backend == "auto" else [request.backend]
    try:
        driver = Driver()
        gpus = driver.select(request.devices)
    except UserError as error:
        if request.backend == "triton":
            hint = "with TRITON_INTERPRET=1 its kernels run on the CPU, slowly"
            yield failed("triton", UserError(f"{error}; {hint}"))
        # torch brings Triton with it, so only cuda-bindings shows that a GPU was expected.
        elif request.backend != "auto" or (names and is_installed("cuda")):
            yield failed(" or ".join(names), error)
        return
    if not names:
        missing = UserError("no GPU back end is installed; `dlshogi-py doctor` names one that fits")
        yield failed(gpus[0].name, missing)

    ways: list[Way] = []
    for name in names:
        try:
            find = _tensorrt_ways if name == "tensorrt" else _triton_ways
            ways += find(forms, request, driver, gpus)
        except UserError as error:
            yield failed(name, error)
    if ways:
        # The trial keeps `notify`, since a build's warnings come only once.
        trial = dataclasses.replace(request, lanes=1)
        about = [forms.source.sha256, request.batch_size, driver.cuda, version_of("tensorrt-rtx")]
        yield from strongest_first(ways, [*about, [gpu.name for gpu in gpus]], trial, request)
