"""`load_evaluator`: the candidates for a model and a request, and the first that works."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path

from dlshogi_py.inference.choices import (
    BACKENDS,
    CPU_BACKENDS,
    MAX_BATCH_SIZE,
    MAX_THREADS,
    NVIDIA_BACKENDS,
    PRECISIONS,
    PROVIDER_BACKENDS,
)
from dlshogi_py.inference.cuda.driver import Driver, nvidia_state
from dlshogi_py.inference.description import Way, described
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.forms import Forms, is_bundled
from dlshogi_py.inference.fused.patterns import UnknownGraph
from dlshogi_py.inference.loading.choosing import Attempt, cached_rate, failed, strongest_first
from dlshogi_py.inference.loading.selftest import Expected, load_tested, probe_positions, tested
from dlshogi_py.inference.native.kernel_sets import BEST, PORTABLE
from dlshogi_py.inference.native.kernels import CAPABILITIES
from dlshogi_py.inference.providers.description import DESCRIPTIONS as PROVIDERS
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import Model, load_model, zipped_name
from dlshogi_py.util.errors import UserError, install_command, is_installed, quoted, require
from dlshogi_py.util.files import StrPath, weights_file
from dlshogi_py.util.notes import each_note_once, notify
from dlshogi_py.util.recipes import check_range

_TRIAL_CORES = 4  # enough to contend for the memory; each one more has a self-test of its own
_MARGIN = 1.1  # by which each way on the CPU must beat the one before it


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
    evaluator = _first_that_works(attempts)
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
        if request.precision == "fp16" and info.backend in CPU_BACKENDS:
            evaluator.info = replace(info, device=f"{info.device} (FP16 weights)")
    return evaluator


def _first_that_works(attempts: Iterator[Attempt]) -> Evaluator:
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
    """NVIDIA's own back ends outrun all others, so those are prepared only if these fail."""
    forms, backend = Forms(source, request), request.backend
    if backend in NVIDIA_BACKENDS:
        yield from _nvidia_attempts(forms, request)
    elif backend in PROVIDER_BACKENDS:
        yield from _in_order(described(backend).ways(forms, request), source, request)
    elif backend != "auto" or request.cpu_only:
        yield from _cpu_attempts(forms, request)
    else:
        yield from _nvidia_attempts(forms, request)
        yield from _providers_that_beat_the_cpu(forms, request)
        yield from _cpu_attempts(forms, request)


def _candidates(names: Iterable[str], backend: str) -> list[str]:
    return [x for x in names if described(x).is_installed()] if backend == "auto" else [backend]


def usable_gpus() -> int:
    """How many GPUs an ONNX model could run on here. Loading it may still fail."""
    ready = _candidates(NVIDIA_BACKENDS, "auto") and is_installed("cuda")
    return len(nvidia_state()[1]) if ready else 0


def adapter_count(backend: str) -> int:
    """0 unless it is a provider."""
    return sum(len(x.adapters()) for x in PROVIDERS if x.name == backend and x.is_installed())


def _ways_of(
    names: list[str], forms: Forms, request: Request, obstacle: type[UserError]
) -> Generator[Attempt, None, list[Way]]:
    """A back end that meets an `obstacle` is yielded as a failure, and the others go on."""
    ways: list[Way] = []
    for name in names:
        try:
            ways += described(name).ways(forms, request)
        except obstacle as error:
            yield failed(name, error)
    return ways


def _nvidia_attempts(forms: Forms, request: Request) -> Iterator[Attempt]:
    names = _candidates(NVIDIA_BACKENDS, request.backend)
    if request.backend == "auto":  # their libraries are imported only if there is a GPU
        try:
            gpus = Driver().select(request.devices)
        except UserError as error:
            # torch brings Triton with it, so only cuda-bindings shows that a GPU was expected.
            if names and is_installed("cuda"):
                yield failed(" or ".join(names), error)
            return
        if not names:
            missing = f"neither is installed; `dlshogi-py doctor` says which suits {gpus[0].name}"
            yield failed(" or ".join(NVIDIA_BACKENDS), UserError(missing))
    ways = yield from _ways_of(names, forms, request, UserError)
    yield from strongest_first(ways, forms.source, replace(request, lanes=1), request)


def _in_order(ways: Iterable[Way], source: Model, request: Request) -> Iterator[Attempt]:
    for way in ways:
        yield f"{way.backend} in {way.precision}", partial(load_tested, way, source, request)


def _providers_that_beat_the_cpu(forms: Forms, request: Request) -> Iterator[Attempt]:
    """The fastest first. A small network may well be quicker on the CPU, in INT8."""

    def rate(name: str, attempts: Iterator[Attempt], *about: object) -> float:
        asked = [forms.source.sha256, astuple(request), request.cores]
        return cached_rate(partial(_first_that_works, attempts), [name, *asked, *about])

    faster = []
    for provider in [] if forms.int8_only else PROVIDERS:
        try:
            if not (provider.is_installed() and provider.adapters()):
                continue
            ways = provider.ways(forms, request)
            attempts = list(_in_order(ways, forms.source, request))
            ours = rate(provider.name, iter(attempts), ways[0].devices, provider.versions())
        except UserError as error:
            yield failed(provider.name, error)
            continue
        versions, cpus = [described(name).versions() for name in CPU_BACKENDS], 0.0
        with suppress(UserError):  # which is told if it comes to the CPU
            cpus = rate("CPU", _cpu_attempts(forms, request), versions)
        if ours > cpus:
            faster.append((ours, attempts))
        else:
            reason = f"it makes {ours:,.0f} positions a second, and the CPU {cpus:,.0f}"
            yield failed(provider.name, UserError(reason))
    for _, attempts in sorted(faster, key=lambda found: -found[0]):
        yield from attempts


def _cpu_attempts(forms: Forms, request: Request) -> Iterator[Attempt]:
    source, names = forms.source, _candidates(CPU_BACKENDS, request.backend)
    ways = yield from _ways_of(names, forms, request, UnknownGraph)
    ways.sort(key=lambda way: not way.precision.startswith("int8"))
    # Two sets of kernels for the same arithmetic share a place.
    kinds = [(way.backend, way.precision.split()[0]) for way in ways]
    places = map(list(dict.fromkeys(kinds)).index, kinds)
    ways = [replace(x, handicap=_MARGIN**place) for x, place in zip(ways, places, strict=True)]
    # Timing would delay a first start, and only AMX or a CPU that we have no kernels for could
    # take the bundled network away from the first way.
    in_doubt = BEST is PORTABLE or "amx" in CAPABILITIES
    is_native_int8 = ways and (ways[0].backend, ways[0].precision) == ("native", "int8")
    if is_bundled(source) and is_native_int8 and not in_doubt:
        yield "native", partial(load_tested, ways.pop(0), source, request)
    trial = Request(batch_size=request.batch_size, threads=min(request.cores, _TRIAL_CORES))
    yield from strongest_first(ways, source, trial, request)


def _checkpoint_attempts(path: Path, request: Request) -> Iterator[Attempt]:
    if request.backend not in ("auto", "torch"):
        raise UserError(
            f"{path} is a checkpoint, which only the torch back end plays; "
            f"for {request.backend}, `dlshogi-py export` makes it a model"
        )
    if request.precision == "int8":
        raise UserError(f"{path} is a checkpoint; for int8, `dlshogi-py export` makes it a model")
    require("torch", "train")
    from dlshogi_py.inference.torch.backend import (
        TorchEvaluator,
        best_device,
        load_weights,
        reference_outputs,
    )

    weights = load_weights(path)

    def load(kind: str) -> Evaluator:
        evaluator = TorchEvaluator(weights, request, kind)
        packed = probe_positions(evaluator.hand_planes)
        return tested(evaluator, lambda: Expected(reference_outputs(weights.network, packed)))

    best = "cpu" if request.cpu_only else best_device()
    for kind in dict.fromkeys([best, "cpu" if request.backend == "auto" else best]):
        yield f"torch on {kind}", partial(load, kind)
