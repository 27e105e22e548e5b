"""Every check that needs an NVIDIA GPU, then evaluations a second by batch size.

It checks the CUDA code around a stand-in, and then each GPU back end that is installed.
"""

import argparse
import importlib.util
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dlshogi_py import UserError, bundled, export
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.inference.cuda.batches import padded_sizes
from dlshogi_py.inference.cuda.driver import Driver
from dlshogi_py.inference.cuda.lane import ROW_BYTES, Lane, Launch
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.loading.throughput import positions_a_second
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.onnx_model.measure import Outputs, legal_labels, measure_errors
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.onnx_model.reference import Reference
from dlshogi_py.rules.features import PACKED_BYTES

# The most that a position's logits may differ from FP32's, as a share of how much they differ
# from one position to another. Another position's answer is off by more than 1.
_LIMITS = {"fp32": 0.02, "fp16": 0.05, "int8": 0.4}


class CheckFailed(Exception):
    pass


class EchoNetwork:
    """A stand-in for a network, which copies each position's bytes to both outputs."""

    scratch_bytes = 0
    captures_itself = False

    def __init__(self, cuda: Cuda) -> None:
        self._cuda = cuda

    def prepare(self, rows: int, buffers: dict[str, int], scratch: int, stream: int) -> Launch:
        kind = self._cuda.api.cudaMemcpyKind.cudaMemcpyDeviceToDevice

        def launch() -> None:
            for name in OUTPUTS:
                target = buffers[name], ROW_BYTES[name]
                source = buffers[PACKED_INPUT], PACKED_BYTES
                width = min(PACKED_BYTES, ROW_BYTES[name])
                self._cuda.call("cudaMemcpy2DAsync", *target, *source, width, rows, kind, stream)

        return launch

    def release(self) -> None:
        """It holds nothing."""


def check_stand_in(devices: tuple[int, ...], batch_size: int) -> str:
    """Streams, pinned copies, events and graphs: every count, from two threads a GPU."""
    cuda = Cuda()
    cuda.check_driver(Driver())

    def drive(seed: int, lane: Lane) -> None:
        if lane.capture_fault:
            raise CheckFailed(lane.capture_fault)
        generator = np.random.default_rng(seed)
        for count in range(1, batch_size + 1):
            work = list(zip(lane.slots, (count, batch_size + 1 - count), strict=True))
            for slot, rows in work:
                slot.packed[:] = generator.integers(0, 256, slot.packed.shape, np.uint8)
                lane.submit(slot, rows)
            for slot, rows in work:
                lane.wait(slot)
                for output in (slot.policy, slot.value[:, None]):
                    echo = output[:rows].view(np.uint8)[:, :PACKED_BYTES]
                    if not np.array_equal(echo, slot.packed[:rows, : echo.shape[1]]):
                        raise CheckFailed(f"a batch of {rows} came back changed")

    with ExitStack() as stack:
        lanes = []
        for device in devices * 2:
            lanes.append(Lane(cuda, EchoNetwork(cuda), device, batch_size))
            stack.callback(lanes[-1].close)
        with ThreadPoolExecutor(len(lanes)) as pool:
            list(pool.map(drive, range(len(lanes)), lanes))
    return f"{len(lanes)} streams, batches of 1 to {batch_size}"


def some_positions(count: int = 256) -> NDArray[np.uint8]:
    return np.fromfile(bundled.POSITIONS, np.uint8).reshape(-1, 32)[:count]


def check_answers(evaluator: Evaluator, hcps: NDArray[np.uint8], reference: Outputs) -> str:
    """Against FP32, with every lane at once, both slots in flight, and each padded size."""
    packed = pack_positions(hcps, nyugyoku=evaluator.nyugyoku)
    spread = float((reference[0] - reference[0].mean(axis=0)).std())
    limit = _LIMITS[evaluator.info.precision]
    sizes = padded_sizes(evaluator.batch_size)
    counts = sorted({1, *sizes, *(size + 1 for size in sizes[:-1])})

    def drive(number: int) -> None:
        generator, lane = np.random.default_rng(number), evaluator.lanes[number]
        for count in counts:
            chosen = [generator.integers(0, len(packed), count) for _ in lane]
            for slot, rows in zip(lane, chosen, strict=True):
                slot.packed[:count] = packed[rows]
                evaluator.submit(slot, count)
            for slot, rows in zip(lane, chosen, strict=True):
                evaluator.wait(slot)
                logits = np.sqrt(np.square(slot.policy[:count] - reference[0][rows]).mean(axis=1))
                win_rates = np.abs(slot.value[:count] - reference[1][rows])
                if not (logits.max() <= limit * spread and win_rates.max() <= limit):
                    raise CheckFailed(
                        f"in a batch of {count}, logits are off by {logits.max() / spread:.3f} of "
                        f"their spread and win rates by {win_rates.max():.3f}; the limit is {limit}"
                    )

    with ThreadPoolExecutor(len(evaluator.lanes)) as pool:
        list(pool.map(drive, range(len(evaluator.lanes))))
    errors = measure_errors(reference, evaluator.run(packed), legal_labels(hcps))
    return (
        f"best move {errors.best_move_agreement:.1%}, KL {errors.policy_kl:.2g}, "
        f"largest win-rate error {errors.value_error_max:.4f}"
    )


def speed_table(evaluators: dict[str, Evaluator], seconds: float, rounds: int) -> Iterator[str]:
    """Each round times them all, so that a GPU that heats up does not favour the first."""
    yield f"evaluations a second, and the ratio to {next(iter(evaluators))}"
    yield "batch" + "".join(f"{name:>24}" for name in evaluators)
    for size in padded_sizes(next(iter(evaluators.values())).batch_size):
        runs = [
            [positions_a_second(each, seconds, size) for each in evaluators.values()]
            for _ in range(rounds)
        ]
        yield f"{size:5}" + "".join(
            f"{statistics.median(run[n] for run in runs):16,.0f}"
            f"{statistics.median(run[n] / run[0] for run in runs):7.2f}x"
            for n in range(len(evaluators))
        )


def installed(*modules: str) -> bool:
    return any(importlib.util.find_spec(name) for name in modules)


def untrained_checkpoint(network: str, path: Path) -> Path:
    import torch

    from dlshogi_py.network.checkpoint import Checkpoint, save_checkpoint
    from dlshogi_py.network.names import parse_name
    from dlshogi_py.network.resnet import PolicyValueNetwork

    torch.manual_seed(0)
    save_checkpoint(path, Checkpoint(PolicyValueNetwork(parse_name(network)), {}))
    return path


def run(arguments: argparse.Namespace, folder: Path, stack: ExitStack) -> bool:
    gpus = Driver().select(tuple(arguments.devices))
    devices = tuple(gpu.index for gpu in gpus)
    print(", ".join(gpu.name for gpu in gpus))
    verdicts = []

    def check(name: str, missing: str | None, action: Callable[[], str]) -> None:
        if missing:
            print(f"skipped {name}: {missing}")
            return
        started = time.perf_counter()
        try:
            verdict, text = "passed", action()
        except (CheckFailed, UserError) as error:
            verdict, text = "FAILED", str(error)
        verdicts.append(verdict)
        print(f"{verdict:7} {name}: {text} ({time.perf_counter() - started:.0f} s)", flush=True)

    no_cuda = None if installed("cuda") else "cuda-bindings is not installed"
    no_tensorrt = None if installed("tensorrt", "tensorrt_rtx") else "TensorRT is not installed"
    no_torch = None if installed("torch") else "torch is not installed"
    check("stand-in", no_cuda, lambda: check_stand_in(devices, arguments.batch_size))

    model, checkpoint = arguments.model, None
    if model is not None:
        no_torch = "the model is not a checkpoint"
    elif not no_torch:
        checkpoint = arguments.checkpoint or untrained_checkpoint(
            arguments.network, folder / "n.pt"
        )
        model = folder / "n.onnx"
        export(checkpoint, model)
    source, hcps = load_model(model), some_positions()
    reference = Reference(source.proto).run(pack_positions(hcps, nyugyoku=source.nyugyoku))
    evaluators: dict[str, Evaluator] = {}

    def check_backend(backend: str, precision: str, compiled: bool = False) -> None:
        name = f"{backend} {precision}{' compiled' * compiled}"
        request = Request(
            backend,
            precision,
            arguments.batch_size,
            devices=devices,
            notify=print,
            compile=compiled,
        )

        def action() -> str:
            evaluator = load_evaluator(checkpoint if backend == "torch" else model, request)
            stack.enter_context(evaluator)
            if gpus[0].name not in evaluator.info.device:
                raise CheckFailed(f"it runs on {evaluator.info.device}; see `dlshogi-py doctor`")
            errors = check_answers(evaluator, hcps, reference)
            evaluators[name] = evaluator
            return f"{errors}, on {evaluator.info.device}"

        check(name, no_torch if backend == "torch" else no_tensorrt, action)

    check_backend("tensorrt", "fp16")
    check_backend("tensorrt", "int8")
    check_backend("torch", "fp16")
    if arguments.compile:
        check_backend("torch", "fp16", compiled=True)
    for line in speed_table(evaluators, arguments.seconds, arguments.rounds) if evaluators else []:
        print(line, flush=True)
    return set(verdicts) == {"passed"}


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--network",
        default="resnet10x192_relu",
        help="an untrained network of this shape; without torch, the bundled one is used",
    )
    source.add_argument("--checkpoint", type=Path, help="for every back end")
    source.add_argument("--model", type=Path, help="an FP32 ONNX model, for TensorRT alone")
    parser.add_argument("--devices", type=int, nargs="+", default=[0])
    parser.add_argument("--batch-size", type=int, default=256, help="the largest")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="add torch.compile, which is slow")
    arguments = parser.parse_args(words)
    if min(arguments.batch_size, arguments.rounds) < 1 or min(arguments.devices) < 0:
        parser.error("the batch size and the rounds are counted from 1, and devices from 0")
    try:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            return 0 if run(arguments, Path(folder), stack) else 1
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
