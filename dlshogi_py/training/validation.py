"""Work on a copy of the weights: test metrics, and the norms of averaged weights."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray

from dlshogi_py.data.batches import SampleBatch
from dlshogi_py.data.dataset import Dataset
from dlshogi_py.data.samples import Samples
from dlshogi_py.inference.api import measure_accuracy
from dlshogi_py.network.arithmetic import Arithmetic
from dlshogi_py.network.checkpoint import Checkpoint
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.onnx_model.measure import Outputs
from dlshogi_py.training.devices import Device
from dlshogi_py.training.qat import QuantizedArithmetic
from dlshogi_py.training.step import unpack
from dlshogi_py.util.notes import ignore, reporting

TEST_POSITIONS = 10_000


def spaced_samples(dataset: Dataset) -> Samples:
    """At most about TEST_POSITIONS, spread evenly."""
    stride = -(-len(dataset) // TEST_POSITIONS)
    return Samples.join([Samples(x.positions[::stride], x.candidates) for x in dataset.samples])


class _Runner:
    def __init__(self, network: PolicyValueNetwork, device: Device) -> None:
        self._network, self._device = network, device
        self.hand_planes = network.hand_planes

    @torch.no_grad()
    def run(self, packed: NDArray[np.uint8]) -> Outputs:
        planes = unpack(torch.from_numpy(packed).to(self._device.torch), self._network.hand_planes)
        policy, value = self._network(*planes)
        self._device.end_step()
        return policy.cpu().numpy(), value.cpu().sigmoid().flatten().numpy()


def measure(checkpoint: Checkpoint, samples: Samples, device: Device) -> dict[str, float]:
    network = checkpoint.network.to(device.torch).eval()
    if checkpoint.ranges:
        network.arithmetic = QuantizedArithmetic(network, checkpoint.ranges, checkpoint.symmetric)
    with reporting(progress=ignore):  # the bar is the training's
        metrics = measure_accuracy(_Runner(network, device), samples)
    network.cpu().arithmetic = Arithmetic()
    return {f"test_{name}": value for name, value in metrics.items() if value is not None}


def recompute_norms(
    network: PolicyValueNetwork, batches: Iterable[SampleBatch], device: Device
) -> None:
    """The average of several networks has statistics that none of them had."""
    network.to(device.torch).train()
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    # Each batch replaces the statistics. A momentum that changed would make XLA compile again.
    for norm in norms:
        norm.momentum = 1.0
    buffers = [norm.get_buffer(name) for norm in norms for name in ("running_mean", "running_var")]
    runner, seen = _Runner(network, device), []
    for batch in batches:
        runner.run(batch.packed)
        seen.append([buffer.to("cpu", copy=True) for buffer in buffers])
    for buffer, values in zip(buffers, zip(*seen, strict=True), strict=True):
        buffer.copy_(torch.stack(values).mean(0))
    network.cpu()
