"""A network on its device with its optimiser: takes steps, and gives and takes its state."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlshogi_py.data.batches import SampleBatch
from dlshogi_py.network.checkpoint import Checkpoint
from dlshogi_py.network.names import Block, Shape
from dlshogi_py.training.cpu.layers import KernelArithmetic, precisions, why_not
from dlshogi_py.training.cpu.process import keep_freed_memory
from dlshogi_py.training.cuda_graph import GraphedPasses, Passes
from dlshogi_py.training.devices import Device
from dlshogi_py.training.distributed import Ranks
from dlshogi_py.training.logit_loss import logit_loss
from dlshogi_py.training.muon import Muon
from dlshogi_py.training.qat import QuantizedArithmetic
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.training.step import Forward, losses, unpack
from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.notes import notify

_POSITION_TABLES = ("absolute_pos_embed", "relative_position_bias_table")


def _is_matrix(name: str, parameter: Tensor) -> bool:
    """The others, which are biases, norms and position tables, take no decay and no Muon."""
    return parameter.ndim > 1 and not name.endswith(_POSITION_TABLES)


def _optimizer(
    named: Sequence[tuple[str, Tensor]], settings: TrainingSettings, device: Device
) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [
        {"params": [p for n, p in named if _is_matrix(n, p)]},
        {"params": [p for n, p in named if not _is_matrix(n, p)], "weight_decay": 0.0},
    ]
    decay = settings.weight_decay
    # A fused step is one kernel, and skips an overflow of FP16 without asking the CPU.
    fused = (device.is_cuda and settings.shard == 1) or None
    if settings.optimizer == "sgd":
        sgd = torch.optim.SGD(groups, momentum=0.9, nesterov=True, weight_decay=decay, fused=fused)
        # If its first step is skipped, fused SGD leaves the buffers that it made uninitialised.
        for _, parameter in named if fused else ():
            sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return sgd
    if settings.optimizer == "muon":
        outputs = ("policy.", "value_fc2.")
        hidden = [p for n, p in named if _is_matrix(n, p) and not n.startswith(outputs)]
        dtype = torch.bfloat16 if device.is_cuda and device.precision == "bf16" else torch.float32
        return Muon(groups, hidden, decay, fused=fused, dtype=dtype)
    return torch.optim.AdamW(groups, weight_decay=decay, fused=fused)


def _to_channels_last(network: torch.nn.Module) -> None:
    """As the inputs are. cuDNN would otherwise copy each weight into that order at every step."""
    for parameter in network.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)


def _native_precision(shape: Shape, settings: TrainingSettings, device: Device) -> str | None:
    """The one that our kernels will train in, if they are to be used."""
    wanted, offered = settings.precision, precisions(shape)
    if device.torch.type != "cpu":
        reason = "the device is no CPU"
    elif settings.compile or not settings.cpu_kernels:
        reason = "compile is on" if settings.compile else "cpu_kernels is off"
    elif set(shape.trunk) <= {Block.ATTENTION, Block.TRANSFORMER}:
        reason = f"{shape.family} has no 3x3 convolution in its trunk"
    elif found := next((p for p in offered if wanted in ("auto", p)), None):
        return found
    else:
        reason = why_not(shape, wanted)
        if wanted != "int16" and precisions(replace(shape, channels=32)):
            notify(f"training with torch's slower kernels: {reason}")
    if wanted == "int16":
        raise UserError(f"int16 needs our CPU kernels, but {reason}; use the precision auto")
    return None


class Learner:
    def __init__(
        self, start: Checkpoint, settings: TrainingSettings, device: Device, ranks: Ranks
    ) -> None:
        """It takes over the network of `start`."""
        self._settings, self._device, self._ranks = settings, device, ranks
        self._network = network = start.network.to(device.torch).train(not settings.qat)
        if device.is_cuda and settings.shard == 1:  # FSDP shards only the usual order
            _to_channels_last(network)
        self.kernels, self.precision = "torch", device.precision
        if settings.qat:
            network.arithmetic = QuantizedArithmetic(network, start.ranges, start.symmetric)
        elif precision := _native_precision(network.shape, settings, device):
            network.arithmetic = KernelArithmetic(precisions(network.shape)[precision])
            self.kernels, self.precision = "native", precision
            keep_freed_memory()
        self._trunks: list[Tensor] = []  # the policy head's input, from one pass to its loss
        if settings.logit_loss_weight:
            network.policy.register_forward_pre_hook(lambda _, x: self._trunks.append(x[0]))
        self._module = ranks.wrap(network)
        self._forward: Forward = self._module
        if settings.compile and device.torch.type != "xla":  # XLA compiles in any case
            self._forward, self.kernels = torch.compile(self._module, dynamic=False), "compiled"

        # The optimiser numbers them in this order, and checkpoints depend on that.
        named = sorted(network.named_parameters(), key=lambda item: not _is_matrix(*item))
        self._names, self._parameters = [n for n, _ in named], [p for _, p in named]
        self._optimizer = _optimizer(named, settings, device)
        scaled = device.precision == "fp16"
        self._scaler = torch.amp.GradScaler(device.torch.type if scaled else "cpu", enabled=scaled)
        self._average = [p.detach().clone() for p in self._parameters if settings.average]
        self._passes: Passes = self._gradients
        # Several ranks exchange gradients during the backward pass, and torch.compile has its own
        # way with a GPU.
        if device.is_cuda and settings.cuda_graph and ranks.size == 1 and not settings.compile:
            self._passes = GraphedPasses(self._gradients, device.torch)

    @property
    def uses_cuda_graph(self) -> bool:
        return isinstance(self._passes, GraphedPasses) and self._passes.captured

    def step(self, batch: SampleBatch, number: int, rate: float) -> Tensor:
        """The policy and value loss, left on the device so that nothing waits for it."""
        settings = self._settings
        value = settings.score_weight * batch.value + (1 - settings.score_weight) * batch.result
        value = np.where(np.isnan(value), batch.value, value)  # with no result, the score alone
        arrays: list[NDArray[Any]] = [batch.packed, batch.labels, batch.shares, value]
        if settings.logit_loss_weight and batch.logits is not None:
            arrays.append(batch.logits)
        size = len(value) // settings.micro_batches
        try:
            starts = range(0, len(value), size)
            both = self._passes(
                [self._device.put(x[at : at + size]) for at in starts for x in arrays]
            )
        except torch.OutOfMemoryError as error:
            raise UserError(
                f"{self._device.torch} has too little memory for a batch of {size}; "
                "raise micro_batches, or lower batch_size"
            ) from error
        except RuntimeError as error:
            if not type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
                raise
            raise UserError(f"torch.compile failed: {first_line(error)}") from error
        self._scaler.unscale_(self._optimizer)
        if settings.clip:
            torch.nn.utils.clip_grad_norm_(self._parameters, settings.clip)
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        self._scaler.step(self._optimizer)
        self._scaler.update()
        if self._average:
            with torch.no_grad():
                share = 1 / min(number + 1, settings.average)
                torch._foreach_lerp_(self._average, [*self._parameters], share)
        self._device.end_step()
        return both

    def _gradients(self, tensors: Sequence[Tensor]) -> Tensor:
        """`tensors` are, for each micro-batch in turn, the arrays that `step` lists."""
        self._optimizer.zero_grad()
        settings, parts = self._settings, []
        each = len(tensors) // settings.micro_batches
        for first in range(0, len(tensors), each):
            packed, labels, shares, value, *logits = tensors[first : first + each]
            with self._ranks.holding_gradients(self._module, first + each < len(tensors)):
                with nullcontext() if self.kernels == "native" else self._device.autocast():
                    outputs = self._forward(*unpack(packed, self._network.hand_planes))
                both = losses(outputs, labels, shares, value) / settings.micro_batches
                total = both[0] + settings.value_loss_weight * both[1]
                if logits:
                    unexplained = logit_loss(self._trunks.pop(), logits[0]) / settings.micro_batches
                    total = total + settings.logit_loss_weight * unexplained
                self._scaler.scale(total).backward()  # type: ignore[no-untyped-call]
            parts.append(both.detach())
        return torch.stack(parts).sum(0)

    def weights(self) -> dict[str, Tensor]:
        """This and `state` are whole and on the CPU, whatever the number of ranks."""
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
        fresh = self._optimizer.state_dict()
        self._optimizer.load_state_dict(fresh | {"state": fresh["state"] | moments})
        if self._average:
            self._average = [placed(state["average"][n], i) for i, n in enumerate(self._names)]
        if state.get("scaler"):
            self._scaler.load_state_dict(state["scaler"])
