"""How INT8's error grows with depth, on a deep network distilled from a teacher.

The student is a stand-in for the deep networks that people train for weeks. It is trained once,
and kept in the folder.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from dlshogi_py import bundled, export
from dlshogi_py.calibration.pipeline import CalibrationSettings
from dlshogi_py.calibration.quantizer import Quantizer
from dlshogi_py.calibration.sets import draw_positions
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.data.readers import iter_positions
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.network.checkpoint import Checkpoint, save_checkpoint
from dlshogi_py.network.names import parse_name
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.onnx_model.fine_form import to_fine_form
from dlshogi_py.onnx_model.measure import legal_labels, measure_errors
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.onnx_model.qdq import find_layers
from dlshogi_py.onnx_model.reference import Reference
from dlshogi_py.onnx_model.simplify import simplify
from dlshogi_py.progress import silent
from dlshogi_py.training.cpu.layers import KernelArithmetic
from dlshogi_py.training.muon import Muon
from dlshogi_py.training.step import unpack

_BATCH_SIZE, _PEAK_RATE = 128, 0.004


def distil(teacher: Path, games: Path, name: str, minutes: float) -> PolicyValueNetwork:
    """On one core. The learning rate follows the CPU time, so other work does not shorten it."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    hcps, random = np.concatenate(list(iter_positions(games))), np.random.default_rng(0)
    network = PolicyValueNetwork(parse_name(name)).train()
    network.arithmetic = KernelArithmetic()
    named = list(network.named_parameters())
    groups = [{"params": [p for _, p in named if (p.ndim > 1) == wide]} for wide in (True, False)]
    hidden = [p for n, p in named if p.ndim > 1 and not n.startswith(("policy.", "value_fc2."))]
    optimizer, steps, started = Muon(groups, hidden, 0.01), 0, time.process_time()
    with load_evaluator(teacher, Request("native", "fp32", threads=1)) as evaluator:
        while (done := (time.process_time() - started) / 60 / minutes) < 1:
            packed = pack_positions(hcps[random.integers(len(hcps), size=_BATCH_SIZE)])
            logits, win_rates = map(torch.from_numpy, evaluator.run(packed))
            policy, value = network(*unpack(torch.from_numpy(packed), network.hand_planes))
            loss = functional.cross_entropy(policy, logits.softmax(1))
            loss += functional.binary_cross_entropy_with_logits(value[:, 0], win_rates)
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            steps += 1
            for group in optimizer.param_groups:
                group["lr"] = _PEAK_RATE * min(1, steps / 50, 2 * (1 - done))
            optimizer.step()
            if steps % 200 == 0:
                print(f"{steps * _BATCH_SIZE:,} samples, loss {loss.item():.3f}", flush=True)
    print(f"{steps * _BATCH_SIZE:,} samples in {time.process_time() / 60:.0f} CPU minutes")
    return network.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teacher", type=Path, required=True, help="an FP32 ONNX model")
    parser.add_argument("--games", type=Path, required=True, help="positions to distil on")
    parser.add_argument("--data", type=Path, required=True, help="the test positions")
    parser.add_argument("--network", default="resnet20x32_fcl32_swish")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder")
    arguments = parser.parse_args()
    checkpoint, student = arguments.output / "student.pt", arguments.output / "student.onnx"
    if not checkpoint.exists():
        network = distil(arguments.teacher, arguments.games, arguments.network, arguments.minutes)
        save_checkpoint(checkpoint, Checkpoint(network, {}))
    export(checkpoint, student)

    hcps = np.concatenate(list(iter_positions(arguments.data)))
    packed, legal = pack_positions(hcps), legal_labels(hcps)
    plain = simplify(load_model(student).proto)
    expected = Reference(plain).run(packed)
    taught = measure_errors(
        Reference(load_model(arguments.teacher).proto).run(packed), expected, legal
    )
    print(f"the student has its teacher's best move in {taught.best_move_agreement:.1%}")
    settings = CalibrationSettings()
    layers = [layer for layer in find_layers(plain) if layer.obstacle is None]
    quantizer = Quantizer(
        plain,
        layers,
        draw_positions([bundled.POSITIONS], settings.positions, settings.seed, silent),
        hand_planes=57,
        method=settings.method,
        equalized=settings.equalize,
        progress=silent,
        threads=0,
    )
    for blocks in range(5, len(layers) // 2 + 1, 5):
        written = quantizer.fitted(layers[: 1 + 2 * blocks])  # the stem, and two layers a block
        for form, model in (("fine", to_fine_form(written)), ("as written", written)):
            errors = measure_errors(expected, Reference(model).run(packed), legal)
            print(
                f"{blocks} blocks in INT8, {form}: same move {errors.best_move_agreement:.1%}, "
                f"KL {errors.policy_kl:.5f}, p99 {100 * errors.value_error_p99:.2f} points",
                flush=True,
            )


if __name__ == "__main__":
    main()
