"""Positions a second of each CPU back end on whole networks, and of each of native's layers.

Rates include unpacking the input. The rounds alternate, and each peer gets its best batch size.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from flags import ratio

from dlshogi_py import bundled, calibrate, export
from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.data.readers import iter_positions
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.fused.steps import Kind
from dlshogi_py.inference.loading.choosing import positions_a_second
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.native.kernel_sets import AMX
from dlshogi_py.inference.native.kernels import CAPABILITIES
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.onnx_model.reference import Reference

_PEER_BATCH_SIZES = (4, 8, 16, 32)
# Two 256-bit multiplications a cycle, or two of 512 bits on Zen 5. Each multiply-add is two
# operations, and F(3x3, 3x3) saves 81 / 25. Zen 5's inner products can pass this by up to 45%.
_FLOATS_A_CYCLE = (32 if {"zen5", "avx512"} <= CAPABILITIES else 16) * 2 * 3.24
_OPERATIONS_A_CYCLE = {Kind.CONV_INT8: 2 * _FLOATS_A_CYCLE, Kind.CONV_FLOAT: _FLOATS_A_CYCLE}


def untrained(name: str, folder: Path) -> Path:
    import torch

    from dlshogi_py.network.checkpoint import Checkpoint, save_checkpoint
    from dlshogi_py.network.names import parse_name
    from dlshogi_py.network.resnet import PolicyValueNetwork
    from dlshogi_py.training.step import unpack

    torch.manual_seed(0)
    network = PolicyValueNetwork(parse_name(name))
    with torch.no_grad():
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.reset_parameters()  # or a block might start as nothing
                module.momentum = 1.0
        network(*unpack(torch.from_numpy(positions(network.hand_planes)[:64]), network.hand_planes))
    save_checkpoint(folder / "untrained.pt", Checkpoint(network, {}))
    export(folder / "untrained.pt", folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def positions(hand_planes: int) -> np.typing.NDArray[np.uint8]:
    return pack_positions(next(iter_positions(bundled.POSITIONS)), hand_planes=hand_planes)


def show_layers(evaluator: NativeEvaluator, gigahertz: float) -> None:
    slot = evaluator.lanes[0][0]
    run = evaluator.runners[slot].run
    times = np.zeros((30, len(evaluator.steps)))
    for row in times:  # in order, so that each layer finds the caches as it does in play
        for index in range(len(row)):
            started = time.perf_counter()
            run(evaluator.batch_size, index, 1)
            row[index] = (time.perf_counter() - started) / evaluator.batch_size
    each = dict(zip(evaluator.steps, np.median(times, axis=0), strict=True))
    if trunk := sum(seconds for step, seconds in each.items() if step.kind in _OPERATIONS_A_CYCLE):
        print(f"  the 3x3 layers alone: {1 / trunk:,.0f} a second, on a {evaluator.info.device}")
    for step, seconds in each.items():
        line = f"  {step.kind.name.lower():<12}{step.channels:>5} {1e6 * seconds:8.1f} us"
        if step.kind in _OPERATIONS_A_CYCLE and step.weights is not None:
            speed = 2 * 81 * step.weights.size / seconds / 1e9
            share = speed / (_OPERATIONS_A_CYCLE[step.kind] * gigahertz)
            line += f" {speed:6.0f} GOP/s"
            if evaluator.info.device != AMX.device:
                line += f", {share:.0%} of the method's limit"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=bundled.NETWORK)
    parser.add_argument("--untrained", metavar="NAME", help="instead, such as resnet10x192_swish")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--ghz", type=float, default=3.0, help="the clock, for the method's limit")
    arguments = parser.parse_args()
    cores = arguments.threads

    def load(path: Path, backend: str, size: int = 0, threads: int = cores) -> Evaluator:
        precision = "fp32" if path == model else "int8"
        return load_evaluator(path, Request(backend, precision, size, threads=threads))

    def best(*loaders: Callable[[int], Evaluator]) -> Evaluator:
        each = (loader(size) for loader in loaders for size in _PEER_BATCH_SIZES)
        return max(each, key=lambda evaluator: positions_a_second(evaluator, arguments.seconds))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = untrained(arguments.untrained, folder) if arguments.untrained else arguments.model
        int8, plain = folder / "int8.onnx", folder / "plain.onnx"
        calibrate(model, int8, positions=128)
        # This form may suit OpenVINO better.
        symmetric = quantize(
            load_model(model), CalibrationSettings(positions=128), form="symmetric"
        )
        plain.write_bytes(symmetric.SerializeToString())
        contenders = {
            "onnxruntime fp32": best(partial(load, model, "onnxruntime")),
            "openvino int8": best(*(partial(load, file, "openvino") for file in (int8, plain))),
            "native fp32": load(model, "native"),
            "native int8": load(int8, "native"),
            "native int8, one core": load(int8, "native", threads=1),
            "native int8, batches of 2": load(int8, "native", 2),
        }
        packed = positions(contenders["native fp32"].hand_planes)[:64]
        expected = Reference(load_model(model).proto).run(packed)
    rates: dict[str, list[float]] = {label: [] for label in contenders}
    for _ in range(arguments.rounds):
        for label, evaluator in contenders.items():
            rates[label].append(positions_a_second(evaluator, arguments.seconds))

    print(f"{model.name}, {cores} cores")
    for label, evaluator in contenders.items():
        median = statistics.median(rates[label])
        print(f"{label:<26}{median:>9,.0f} a second, batch {evaluator.batch_size}")
    for ours, theirs in (
        ("native int8", "onnxruntime fp32"),
        ("native int8", "openvino int8"),
        ("native fp32", "onnxruntime fp32"),
        ("native int8", "native int8, one core"),
    ):
        print(f"{ours} / {theirs}: {ratio(rates[ours], rates[theirs])}")
    pairs = zip(contenders["native fp32"].run(packed), expected, strict=True)
    print(
        f"native fp32 is within {max(np.abs(a - b).max() for a, b in pairs):.1e} of the reference"
    )
    for label in ("native int8", "native fp32"):
        evaluator = contenders[label]
        assert isinstance(evaluator, NativeEvaluator)
        print(f"{label}, for each position:")
        show_layers(evaluator, arguments.ghz)


if __name__ == "__main__":
    main()
