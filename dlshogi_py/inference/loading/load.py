"""`load_evaluator`: from a model file and a request to something that runs, and is tested."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from dlshogi_py.inference.choices import BACKENDS, MAX_BATCH_SIZE, MAX_THREADS, PRECISIONS
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.loading.cpu_ways import cpu_attempts
from dlshogi_py.inference.loading.expected import Expected, probe_positions
from dlshogi_py.inference.loading.gpu_ways import gpu_attempts
from dlshogi_py.inference.loading.gpus import GPU_MODULES
from dlshogi_py.inference.loading.precision import Forms
from dlshogi_py.inference.loading.ranking import Attempt
from dlshogi_py.inference.loading.selftest import tested
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import Model, load_model, zipped_name
from dlshogi_py.util.errors import UserError, install_command, is_installed, quoted, require
from dlshogi_py.util.files import StrPath, weights_file
from dlshogi_py.util.notes import each_note_once, notify
from dlshogi_py.util.recipes import check_range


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


@each_note_once()  # a way may be loaded twice, to be timed and to play
def load_evaluator(path: StrPath | None = None, request: Request | None = None) -> Evaluator:
    """Load `path`, or the bundled network. Only `auto` falls back, and it says when it does."""
    request = request or Request()
    check_request(request)
    path = None if path is None else weights_file(Path(path))
    if path is not None and is_checkpoint(path):
        attempts = _checkpoint_attempts(Path(path).absolute(), request)
    else:
        attempts = _onnx_attempts(load_model(path), request)
    evaluator = _first_that_works(attempts, request)
    info = evaluator.info
    if evaluator.precision_note:
        notify(evaluator.precision_note)
    last_resort = (request.backend, info.backend) == ("auto", "onnxruntime")
    if last_resort and request.precision in ("auto", "int8") and not is_installed("openvino"):
        notify(
            f"for real INT8 on this model, {install_command('openvino')}; "
            "with an NVIDIA GPU, install the extra tensorrt instead"
        )
    if request.precision not in ("auto", info.precision):
        notify(f"{info.backend} has no {request.precision} here, and runs {info.precision}")
        if request.precision == "fp16" and info.backend != "torch":
            evaluator.info = dataclasses.replace(info, device=f"{info.device} (FP16 weights)")
    return evaluator


def _first_that_works(attempts: Iterator[Attempt], request: Request) -> Evaluator:
    """Attempts are drawn one at a time, since preparing the later ones can be slow."""
    failures: dict[str, UserError] = {}
    for name, attempt in attempts:
        try:
            evaluator = attempt()
        except UserError as error:
            failures[f"not using {name}: {error}"] = last = error
            continue
        for line in failures:
            notify(line)
        return evaluator
    for line in (line for line, error in failures.items() if str(error) != str(last)):
        notify(line)
    raise last


def _onnx_attempts(source: Model, request: Request) -> Iterator[Attempt]:
    if request.backend == "torch":
        raise UserError(
            f"the torch back end plays checkpoints, and {source.path} is an ONNX model; "
            "give a checkpoint of `dlshogi-py train`, or another back end"
        )
    forms = Forms(source, request)
    if request.backend in ("auto", *GPU_MODULES):
        yield from gpu_attempts(forms, request)
    if request.backend not in GPU_MODULES:
        yield from cpu_attempts(forms, request)


def _checkpoint_attempts(path: Path, request: Request) -> Iterator[Attempt]:
    if request.backend not in ("auto", "torch"):
        raise UserError(
            f"{path} is a checkpoint, which only the torch back end plays; "
            f"for {request.backend}, `dlshogi-py export` makes it a model"
        )
    if request.precision == "int8":
        raise UserError(f"{path} is a checkpoint; for int8, `dlshogi-py export` makes it a model")
    require("torch", "train")
    from dlshogi_py.inference.torch.backend import TorchEvaluator, best_device, load_weights
    from dlshogi_py.inference.torch.network import reference_outputs

    weights = load_weights(path)

    def load(kind: str) -> Evaluator:
        evaluator = TorchEvaluator(weights, request, kind)
        packed = probe_positions(evaluator.hand_planes)
        return tested(
            evaluator, lambda: Expected(reference_outputs(weights.network, packed)), request
        )

    best = best_device()
    for kind in dict.fromkeys([best, "cpu" if request.backend == "auto" else best]):
        yield f"torch on {kind}", partial(load, kind)
