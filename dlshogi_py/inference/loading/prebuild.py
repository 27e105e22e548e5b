"""`build`: does ahead of time what the first `isready` would."""

import dataclasses

from dlshogi_py.inference.cuda.driver import Driver
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.evaluator import EvaluatorInfo
from dlshogi_py.inference.forms import Forms
from dlshogi_py.inference.loading.load import check_request, load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.tensorrt.module import import_tensorrt
from dlshogi_py.inference.tensorrt.plan import Plan
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.onnx_model.record import form_and_errors
from dlshogi_py.util.cache import cache_folder
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import StrPath
from dlshogi_py.util.notes import notify


def prebuild(path: StrPath | None, request: Request) -> dict[str, object]:
    check_request(request)
    info = _build_without_gpu(path, request) if request.backend == "tensorrt" else None
    if info is None:
        with load_evaluator(path, request) as evaluator:
            info = evaluator.info
    return {**dataclasses.asdict(info), "cache": str(cache_folder())}


def _build_without_gpu(path: StrPath | None, request: Request) -> EvaluatorInfo | None:
    """TensorRT-RTX needs no GPU to build, which shows that NVIDIA's compiler takes the model."""
    trt = import_tensorrt()
    try:
        Driver().select((0,))
    except UserError:
        if not trt.is_rtx:
            raise
    else:
        return None
    forms = Forms(load_model(path), request)
    # With no card to time them on, each form is built, and the accurate one is reported.
    models = list(filter(None, [forms.int8(), forms.symmetric()])) or [forms.source]
    plans = [Plan(trt, model, request, None, Cuda().major_version()) for model in models]
    for plan in plans:
        plan.fetch(bytes)
    trt.report_warnings()
    notify("there is no NVIDIA GPU here, so the engine was built but not run")
    for other in models[1:]:
        notify("also built: form {} ({})".format(*form_and_errors(other.proto)))
    model, device = models[0], f"none ({trt.product} {trt.version})"
    form = form_and_errors(model.proto) if model.is_int8 else (None, None)
    path = str(model.path)
    return EvaluatorInfo("tensorrt", device, plans[0].precision, path, model.sha256, *form)
