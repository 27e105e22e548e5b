"""A network on its device with its optimiser: takes steps, and gives and takes its state."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from dlshogi_py.data.batches import SampleBatch
from dlshogi_py.errors import UserError, first_line
from dlshogi_py.network.checkpoint import Checkpoint
from dlshogi_py.network.names import Shape
from dlshogi_py.training.cpu.layers import KernelArithmetic, precisions
from dlshogi_py.training.cpu.process import keep_freed_memory
from dlshogi_py.training.devices import Device
from dlshogi_py.training.distributed import Ranks
from dlshogi_py.training.muon import Muon
from dlshogi_py.training.qat import QuantizedArithmetic
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.training.step import Forward, losses, unpack


def _optimizer(
    named: Sequence[tuple[str, Tensor]], settings: TrainingSettings
) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [
        {"params": [p for _, p in named if p.ndim > 1]},
        {"params": [p for _, p in named if p.ndim == 1], "weight_decay": 0.0},
    ]
    decay = settings.weight_decay
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, nesterov=True, weight_decay=decay)
    if settings.optimizer == "muon":
        outputs = ("policy.", "value_fc2.")
        return Muon(
            groups, [p for n, p in named if p.ndim > 1 and not n.startswith(outputs)], decay
        )
    return torch.optim.AdamW(groups, weight_decay=decay)


def _native_precision(shape: Shape, settings: TrainingSettings, device: Device) -> str | None:
    """The one that our kernels will train in, if they are to be used."""
    if device.torch.type != "cpu" or settings.compile or not settings.cpu_kernels:
        return None
    return next((p for p in precisions(shape) if settings.precision in ("auto", p)), None)


class Learner:
    def __init__(
        self, start: Checkpoint, settings: TrainingSettings, device: Device, ranks: Ranks
    ) -> None:
        """It takes over the network of `start`."""
        self._settings, self._device, self._ranks = settings, device, ranks
        self._network = network = start.network.to(device.torch).train(not settings.qat)
        self.kernels, self.precision = "torch", device.precision
        if settings.qat:
            network.arithmetic = QuantizedArithmetic(network, start.ranges)
        elif precision := _native_precision(network.shape, settings, device):
            network.arithmetic = KernelArithmetic(bf16=precision == "bf16")
            self.kernels, self.precision = "native", precision
            keep_freed_memory()
        self._module = ranks.wrap(network)
        self._forward: Forward = self._module
        if settings.compile and device.torch.type != "xla":  # XLA compiles in any case
            self._forward, self.kernels = torch.compile(self._module, dynamic=False), "compiled"

        # The optimiser numbers them in this order, and checkpoints depend on that.
        named = sorted(network.named_parameters(), key=lambda item: item[1].ndim == 1)
        self._names, self._parameters = [n for n, _ in named], [p for _, p in named]
        self._optimizer = _optimizer(named, settings)
        scaled = device.precision == "fp16"
        self._scaler = torch.amp.GradScaler(device.torch.type if scaled else "cpu", enabled=scaled)
        self._average = [p.detach().clone() for p in self._parameters if settings.average]

    def step(self, batch: SampleBatch, number: int, rate: float) -> Tensor:
        """The policy and value loss, left on the device so that nothing waits for it."""
        settings = self._settings
        self._optimizer.zero_grad()
        size = len(batch.packed) // settings.micro_batches
        try:
            parts = [self._backward(batch, at, size) for at in range(0, len(batch.packed), size)]
        except torch.OutOfMemoryError as error:
            raise UserError(
                f"{self._device.torch} has too little memory for a batch of {size}; "
                "raise micro_batches, or lower batch_size"
            ) from error
        except RuntimeError as error:
            if not type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
                raise
            raise UserError(f"torch.compile failed: {first_line(error)}") from error
        if settings.clip:
            self._scaler.unscale_(self._optimizer)
            torch.nn.utils.clip_grad_norm_(self._parameters, settings.clip)
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        self._scaler.step(self._optimizer)
        self._scaler.update()
        for average, parameter in zip(self._average, self._parameters, strict=False):
            average.add_((parameter.detach() - average) * (1 / min(number + 1, settings.average)))
        both = torch.stack(parts).sum(0)
        self._device.end_step()
        return both

    def _backward(self, batch: SampleBatch, first: int, size: int) -> Tensor:
        weight, rows = self._settings.score_weight, slice(first, first + size)
        value = weight * batch.value + (1 - weight) * batch.result
        arrays = (batch.packed, batch.labels, batch.shares, value)
        packed, *targets = (self._device.put(array[rows]) for array in arrays)
        with self._ranks.holding_gradients(self._module, rows.stop < len(batch.packed)):
            with nullcontext() if self.kernels == "native" else self._device.autocast():
                outputs = self._forward(*unpack(packed, self._network.hand_planes))
            both = losses(outputs, *targets) / self._settings.micro_batches
            self._scaler.scale(both.sum()).backward()  # type: ignore[no-untyped-call]
        return both.detach()

    def weights(self) -> dict[str, Tensor]:
        """This and `state` are whole and on the CPU, whatever the team's size."""
        return {key: self._ranks.whole(x) for key, x in self._network.state_dict().items()}

    def state(self) -> dict[str, Any]:
        whole, optimizer = self._ranks.whole, self._optimizer.state_dict()
        moments = {
            index: {name: whole(tensor) for name, tensor in entry.items()}
            for index, entry in optimizer["state"].items()
        }
        return {
            "optimizer": optimizer | {"state": moments},
            "average": {n: whole(x) for n, x in zip(self._names, self._average, strict=False)},
            "scaler": self._scaler.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        def placed(whole: Tensor, index: int) -> Tensor:
            if whole.shape != self._parameters[index].shape:
                raise ValueError(f"the state of {self._names[index]} has the wrong shape")
            return self._ranks.like(whole, self._parameters[index])

        moments = {
            index: {name: x if name == "step" else placed(x, index) for name, x in entry.items()}
            for index, entry in state["optimizer"]["state"].items()
        }
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        if self._average:
            self._average = [placed(state["average"][n], i) for i, n in enumerate(self._names)]
        if state.get("scaler"):
            self._scaler.load_state_dict(state["scaler"])
